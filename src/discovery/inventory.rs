//! The targets as of now, from every source.

use super::target::Target;
use crate::config::Settings;

pub struct Inventory {
    /// No two have one id.
    pub targets: Vec<Target>,
    /// Every source has answered, so a target that is not listed is gone.
    pub complete: bool,
}

pub struct Discovery {
    pending: Option<Inventory>,
}

impl Discovery {
    /// Takes the targets out of `settings`.
    pub fn start(settings: &mut Settings) -> Self {
        Self { pending: Some(Inventory { targets: std::mem::take(&mut settings.targets), complete: true }) }
    }

    /// The inventory after its next change. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Inventory {
        match self.pending.take() {
            Some(inventory) => inventory,
            None => std::future::pending().await,
        }
    }
}

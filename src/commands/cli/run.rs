//! `genai-bridge run`.

use anyhow::ensure;
use tokio::signal::unix::{SignalKind, signal};

use crate::commands::run::Reloader;
use crate::config::{Environment, Flags, Settings};

pub(super) async fn run(flags: Flags) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let environment = Environment::of_process();
    let settings = Settings::load(&flags, &environment)?;
    ensure!(
        settings.has_sources(),
        "there is nothing to scrape; give an address, as in `genai-bridge run localhost:8000`, or put `targets` or `discovery` in a file for --config"
    );
    super::raise_open_file_limit();
    let reloader = Reloader::new(flags, environment, &settings)?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    crate::commands::run::run(settings, Some(reloader), stop).await
}

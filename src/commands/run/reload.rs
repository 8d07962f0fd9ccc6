//! Loads the settings again on SIGHUP, or when one of their files changes.

use std::path::PathBuf;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep_until};
use tracing::{error, info};

use crate::config::{Environment, Flags, Settings};
use crate::input::discovery::{FileVersion, file_version};
use crate::pipeline::mapping::files_in;

const LOOK_EVERY: Duration = Duration::from_secs(2);

type Versions = Vec<(PathBuf, FileVersion)>;

pub struct Reloader {
    flags: Flags,
    environment: Environment,
    hangups: Signal,
    paths: Vec<PathBuf>,
    loaded: Versions,
    /// At the last look. A file is loaded only once it has stopped changing, because an editor may be half-way.
    seen: Versions,
    next_look: Instant,
}

impl Reloader {
    pub fn new(flags: Flags, environment: Environment, settings: &Settings) -> std::io::Result<Self> {
        let paths = settings.translation.paths.clone();
        let (hangups, loaded) = (signal(SignalKind::hangup())?, versions(&paths));
        Ok(Self {
            flags,
            environment,
            hangups,
            paths,
            seen: loaded.clone(),
            loaded,
            next_look: Instant::now() + LOOK_EVERY,
        })
    }

    /// The next good settings. Cancelling this loses nothing.
    pub(super) async fn next(&mut self) -> Settings {
        loop {
            tokio::select! {
                _ = self.hangups.recv() => self.seen = versions(&self.paths),
                () = sleep_until(self.next_look), if !self.paths.is_empty() => {
                    let before = std::mem::replace(&mut self.seen, versions(&self.paths));
                    let settling = self.seen != before;
                    self.next_look = Instant::now() + if settling { LOOK_EVERY / 5 } else { LOOK_EVERY };
                    if settling || self.seen == self.loaded {
                        continue;
                    }
                }
            }
            self.loaded = self.seen.clone();
            match Settings::load(&self.flags, &self.environment) {
                Ok(settings) => {
                    if settings.translation.paths != self.paths {
                        self.paths.clone_from(&settings.translation.paths);
                        self.loaded = versions(&self.paths);
                    }
                    info!("reloaded the configuration and mappings");
                    return settings;
                }
                Err(mistakes) => error!(
                    "keeping the old configuration and mappings, because the new have mistakes:\nerror: {mistakes}"
                ),
            }
        }
    }
}

fn versions(paths: &[PathBuf]) -> Versions {
    paths.iter().flat_map(|path| files_in(path)).map(|file| (file.clone(), file_version(&file))).collect()
}

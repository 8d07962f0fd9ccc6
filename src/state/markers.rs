//! How a run without a store says that it has counted past the baselines in one.
//!
//! Under cumulative temporality the bridge does not open the store, but it exports what the engines count. A later
//! delta run that went on from its old baselines would export all that again. So a cumulative run leaves an empty file
//! in `counted/` for each server that it reads. It takes no lock, and it creates nothing where there is no store.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use xxhash_rust::xxh3::xxh3_64;

const FOLDER: &str = "counted";
const ALL: &str = "all";

/// What a cumulative run counts.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// The scheme, host and port that it exports to.
    pub destination: String,
    /// The keys of its servers' ledger records. `None` if it has discovery or a receiver, and so may count any.
    pub servers: Option<Vec<String>>,
}

/// Its name holds two hashes, because an address may be long or hold a secret.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Marker {
    pub name: String,
    /// A delta run has written the store since the marker was made.
    pub is_older_than_store: bool,
}

impl Coverage {
    pub(super) fn marker_names(&self) -> Vec<String> {
        let name = |server: &str| format!("{server}-{}", hash(&self.destination));
        match &self.servers {
            Some(keys) => keys.iter().map(|key| name(&hash(key))).collect(),
            None => vec![name(ALL)],
        }
    }
}

/// The baselines that another run has counted past.
#[derive(Default)]
pub(super) struct Voided {
    pub marker_names: Vec<String>,
    servers: foldhash::HashSet<String>,
}

impl Voided {
    /// For a delta run that exports to `destination`.
    pub fn by(markers: &[Marker], destination: &str) -> Self {
        let mut voided = Self::default();
        for marker in markers {
            let Some((server, marker_destination)) = marker.name.split_once('-') else { continue };
            // Two bridges ran side by side for two backends, and neither has counted for the other. Such a marker stays,
            // so that it does not look new when both are restarted.
            if marker.is_older_than_store && marker_destination != hash(destination) {
                continue;
            }
            voided.servers.insert(server.to_owned());
            voided.marker_names.push(marker.name.clone());
        }
        voided
    }

    pub fn is_empty(&self) -> bool {
        self.servers.is_empty()
    }

    pub fn has_all(&self) -> bool {
        self.servers.contains(ALL)
    }

    pub fn has_server(&self, key: &str) -> bool {
        self.has_all() || self.servers.contains(&hash(key))
    }
}

/// Markers that exist keep their times.
pub(super) fn write_markers(state_folder: &Path, coverage: &Coverage) -> io::Result<()> {
    let folder = state_folder.join(FOLDER);
    fs::create_dir_all(&folder)?;
    for name in coverage.marker_names() {
        File::options().append(true).create(true).open(folder.join(name))?;
    }
    File::open(&folder)?.sync_all()?;
    File::open(state_folder)?.sync_all()
}

pub(super) fn read_markers(state_folder: &Path, store_written: SystemTime) -> io::Result<Vec<Marker>> {
    let folder = state_folder.join(FOLDER);
    if !folder.try_exists()? {
        return Ok(Vec::new());
    }
    let mut markers = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_older_than_store = entry.metadata()?.modified()? < store_written;
        markers.push(Marker { name: entry.file_name().to_string_lossy().into_owned(), is_older_than_store });
    }
    Ok(markers)
}

pub(super) fn marker_path(state_folder: &Path, name: &str) -> PathBuf {
    state_folder.join(FOLDER).join(name)
}

fn hash(text: &str) -> String {
    format!("{:016x}", xxh3_64(text.as_bytes()))
}

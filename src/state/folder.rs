//! The state folder: its lock, and what happens to the file when the disk or the file is at fault.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::bail;
use tracing::{error, info, warn};

use super::contents::{Changes, Contents, Records, RunDescription};
use super::fault::Fault;
use super::layout::FORMAT_VERSION;
use super::markers::{Coverage, Voided, marker_path, read_markers, write_markers};
use super::records::{BatchKey, BatchRecord};
use super::tables::Tables;
use crate::support::log::Repeats;
use crate::support::time::{self, MILLISECOND};

const CURRENT: &str = "state.redb";
/// The same file while writes to it fail.
const BEHIND: &str = "state.redb.behind";
const NEW: &str = "state.redb.new";
const RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoreStatus {
    Current,
    /// Writes fail, and the next run will know not to trust the file.
    Behind,
    /// Writes fail, and the file cannot even be renamed.
    Stuck,
}

pub struct Store {
    folder: PathBuf,
    lock: Option<File>,
    tables: Option<Tables>,
    /// Whether the file in the folder is the one that this run has been writing.
    is_ours: bool,
    /// Those that a failed commit left over.
    unwritten: Records,
    /// All that are unsent, for a file that has missed some commits. Their bytes are shared with the outbox.
    batches: BTreeMap<BatchKey, BatchRecord>,
    pod_sources: Option<u64>,
    last_try: Instant,
    repeats: Repeats,
}

impl Store {
    /// Fails only where going on would be wrong. After a disk fault the store is empty, and commits try again.
    pub fn open(folder: &Path, description: &RunDescription) -> anyhow::Result<(Self, Contents)> {
        let mut store = Self {
            folder: folder.to_owned(),
            lock: None,
            tables: None,
            is_ours: false,
            unwritten: Records::default(),
            batches: BTreeMap::new(),
            pod_sources: description.pod_sources,
            last_try: Instant::now(),
            repeats: Repeats::default(),
        };
        let place = folder.display();
        match store.load(description) {
            Ok(contents) => Ok((store, contents)),
            Err(Fault::Disk(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                bail!(
                    "another genai-bridge is using the state folder {place}; stop it, or give this one its own --state-dir"
                )
            }
            Err(Fault::Newer(version)) => bail!(
                "the store in {place} has format version {version}, and this release reads up to {FORMAT_VERSION}; \
                 run the newer release, or give this one its own --state-dir"
            ),
            Err(fault) => {
                store.complain(&fault);
                Ok((store, Contents::default()))
            }
        }
    }

    /// For a run that keeps no store: makes void the baselines that it counts past, if the folder has a store.
    pub fn mark_counted(folder: &Path, coverage: &Coverage) {
        let has_store = [CURRENT, BEHIND].iter().any(|name| folder.join(name).exists());
        if has_store && let Err(error) = write_markers(folder, coverage) {
            warn!(
                "cannot mark the store in {} as out of date ({error}), so a later run under delta temporality would \
                 export again what this one exports. Delete that store, or make its folder writable",
                folder.display()
            );
        }
    }

    /// After a reload; see [`RunDescription::pod_sources`].
    pub fn set_pod_sources(&mut self, pod_sources: Option<u64>) {
        self.pod_sources = pod_sources;
    }

    pub fn commit(&mut self, mut changes: Changes) -> StoreStatus {
        for (key, batch) in &changes.batches {
            match batch {
                Some(batch) => self.batches.insert(*key, batch.clone()),
                None => self.batches.remove(key),
            };
        }
        self.unwritten.extend(changes.records);
        if self.tables.is_none() && self.last_try.elapsed() < RETRY {
            return self.mark_behind();
        }
        changes.records = std::mem::take(&mut self.unwritten);
        let Err(fault) = guarded(|| self.write(&mut changes)) else { return StoreStatus::Current };
        self.tables = None;
        self.unwritten = changes.records;
        self.last_try = Instant::now();
        if !matches!(fault, Fault::Disk(_)) {
            self.is_ours = false;
        }
        self.complain(&fault);
        self.mark_behind()
    }

    fn load(&mut self, description: &RunDescription) -> Result<Contents, Fault> {
        self.take_lock()?;
        if let Some(kept) = self.set_aside(BEHIND, "behind")? {
            warn!(
                "the last run could not write its store, so this one starts from new baselines and what engines counted \
                 in between is not exported; the old file is kept as {} and can be deleted",
                kept.display()
            );
        }
        let path = self.folder.join(CURRENT);
        match path.try_exists()?.then(|| guarded(|| self.load_file(&path, description))) {
            Some(Ok(contents)) => return Ok(contents),
            Some(Err(Fault::Damaged(why))) => {
                let kept = self.set_aside(CURRENT, "damaged")?.unwrap_or_default();
                error!(
                    "the store {} is damaged ({why}); it is kept as {}, and this run starts from new baselines, \
                     without its unsent batches. Check the disk",
                    path.display(),
                    kept.display()
                );
            }
            Some(Err(fault)) => return Err(fault),
            None => {}
        }
        self.tables = Some(self.create(CURRENT)?);
        Ok(Contents::default())
    }

    fn load_file(&mut self, path: &Path, description: &RunDescription) -> Result<Contents, Fault> {
        // Before the file is opened, which changes its time.
        let markers = read_markers(&self.folder, path.metadata()?.modified()?)?;
        let voided = Voided::by(&markers, &description.destination);
        let mut tables = Tables::open(path)?;
        let contents = tables.load(description, &voided)?;
        for name in &voided.marker_names {
            let marker = marker_path(&self.folder, name);
            if let Err(error) = fs::remove_file(&marker) {
                warn!("cannot delete {} ({error}), so each start loses baselines; delete it", marker.display());
            }
        }
        self.tables = Some(tables);
        self.is_ours = true;
        self.batches = contents.outbox.batches.clone();
        Ok(contents)
    }

    fn write(&mut self, changes: &mut Changes) -> Result<(), Fault> {
        if let Some(tables) = &mut self.tables {
            return tables.write(changes, self.pod_sources);
        }
        self.take_lock()?;
        self.rename_to_behind()?;
        let path = self.folder.join(BEHIND);
        let mut tables = if self.is_ours && path.try_exists()? {
            Tables::open(&path)?
        } else {
            self.set_aside(BEHIND, "behind")?;
            self.create(BEHIND)?
        };
        changes.batches = self.batches.iter().map(|(key, batch)| (*key, Some(batch.clone()))).collect();
        tables.rewrite(changes, self.pod_sources)?;
        fs::rename(path, self.folder.join(CURRENT))?;
        self.tables = Some(tables);
        if self.repeats.settle(&[]) {
            info!("the store in {} works again", self.folder.display());
        }
        Ok(())
    }

    /// Made under another name, so that a kill half-way leaves nothing that looks damaged.
    fn create(&mut self, name: &str) -> Result<Tables, Fault> {
        let new = self.folder.join(NEW);
        File::create(&new)?;
        let tables = Tables::create(&new)?;
        fs::rename(new, self.folder.join(name))?;
        self.is_ours = true;
        Ok(tables)
    }

    fn take_lock(&mut self) -> io::Result<()> {
        if self.lock.is_none() {
            fs::create_dir_all(&self.folder)?;
            let lock = File::create(self.folder.join("lock"))?;
            lock.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::ErrorKind::WouldBlock.into(),
                TryLockError::Error(error) => error,
            })?;
            self.lock = Some(lock);
        }
        Ok(())
    }

    fn set_aside(&self, name: &str, why: &str) -> io::Result<Option<PathBuf>> {
        let path = self.folder.join(name);
        if !path.try_exists()? {
            return Ok(None);
        }
        let kept = self.folder.join(format!("{CURRENT}.{why}-{}", time::now() / MILLISECOND));
        fs::rename(path, &kept)?;
        Ok(Some(kept))
    }

    fn rename_to_behind(&self) -> io::Result<()> {
        let current = self.folder.join(CURRENT);
        // A folder that cannot be looked into may hold a store.
        if !self.folder.is_dir() || !current.try_exists()? {
            return Ok(());
        }
        if self.lock.is_none() {
            return Err(io::Error::other("the folder cannot be locked"));
        }
        fs::rename(current, self.folder.join(BEHIND))
    }

    fn mark_behind(&mut self) -> StoreStatus {
        let Err(error) = self.rename_to_behind() else { return StoreStatus::Behind };
        if self.repeats.is_news("stuck") {
            error!(
                "cannot mark the store in {} as out of date ({error}), so points are held in memory: sending them would \
                 make the next run count them again. Make the folder writable, or restart with another --state-dir",
                self.folder.display()
            );
        }
        StoreStatus::Stuck
    }

    fn complain(&mut self, fault: &Fault) {
        if self.repeats.is_news("fault") {
            error!(
                "cannot write the store in {}: {fault}. Scraping goes on, but a restart would now lose unsent points; \
                 free some disk space, correct the permissions, or choose another --state-dir",
                self.folder.display()
            );
        }
    }
}

/// The database library may panic on a file that was damaged in just the wrong place.
fn guarded<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Fault::Damaged("its structure is broken".into())))
}

//! The state folder: its lock, and what happens to the file when the disk or the file is at fault.

use std::fs::{self, File, TryLockError};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::bail;
use tracing::{error, info, warn};

use super::format::{Changes, Contents, FORMAT_VERSION, Fault, Records, Tables};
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
    last_try: Instant,
    repeats: Repeats,
}

impl Store {
    /// Fails only where going on would be wrong. After a disk fault the store is empty, and commits try again.
    pub fn open(folder: &Path) -> anyhow::Result<(Self, Contents)> {
        let (lock, tables, is_ours, unwritten, repeats) = Default::default();
        let mut store =
            Self { folder: folder.to_owned(), lock, tables, is_ours, unwritten, last_try: Instant::now(), repeats };
        let place = folder.display();
        match store.load() {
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

    pub fn commit(&mut self, mut changes: Changes) -> StoreStatus {
        self.unwritten.extend(changes.records);
        if self.tables.is_none() && self.last_try.elapsed() < RETRY {
            return self.mark_behind();
        }
        changes.records = std::mem::take(&mut self.unwritten);
        let Err(fault) = guarded(|| self.write(&changes)) else { return StoreStatus::Current };
        (self.tables, self.unwritten, self.last_try) = (None, changes.records, Instant::now());
        self.is_ours &= matches!(fault, Fault::Disk(_));
        self.complain(&fault);
        self.mark_behind()
    }

    fn load(&mut self) -> Result<Contents, Fault> {
        self.take_lock()?;
        if let Some(kept) = self.set_aside(BEHIND, "behind")? {
            warn!(
                "the last run could not write its store, so this one starts from new baselines and what engines counted \
                 in between is not exported; the old file is kept as {} and can be deleted",
                kept.display()
            );
        }
        let path = self.folder.join(CURRENT);
        match path.try_exists()?.then(|| guarded(|| Tables::open(&path))) {
            Some(Ok((tables, contents))) => {
                (self.tables, self.is_ours) = (Some(tables), true);
                return Ok(contents);
            }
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

    fn write(&mut self, changes: &Changes) -> Result<(), Fault> {
        if let Some(tables) = &mut self.tables {
            return tables.write(changes);
        }
        self.take_lock()?;
        self.rename_to_behind()?;
        let path = self.folder.join(BEHIND);
        let mut tables = if self.is_ours && path.try_exists()? {
            Tables::open(&path)?.0
        } else {
            self.set_aside(BEHIND, "behind")?;
            self.create(BEHIND)?
        };
        tables.write(changes)?;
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
        let (path, kept) =
            (self.folder.join(name), self.folder.join(format!("{CURRENT}.{why}-{}", time::now() / MILLISECOND)));
        path.try_exists()?.then(|| fs::rename(path, &kept).map(|()| kept)).transpose()
    }

    fn rename_to_behind(&self) -> io::Result<()> {
        let current = self.folder.join(CURRENT);
        match (current.exists(), &self.lock) {
            (false, _) => Ok(()),
            (true, Some(_)) => fs::rename(current, self.folder.join(BEHIND)),
            (true, None) => Err(io::Error::other("the folder cannot be locked")),
        }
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

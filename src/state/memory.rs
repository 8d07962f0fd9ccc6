//! A store that is held in memory, with the real tables and records, for simulations.

use super::contents::{Changes, Contents, RunDescription};
use super::markers::{Coverage, Marker, Voided};
use super::tables::Tables;

pub struct MemoryStore {
    tables: Tables,
    markers: Vec<Marker>,
    pod_sources: Option<u64>,
}

impl MemoryStore {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self { tables: Tables::in_memory()?, markers: Vec::new(), pod_sources: None })
    }

    /// What a delta run finds when it starts: all that was committed, and nothing else.
    pub fn open(&mut self, description: &RunDescription) -> anyhow::Result<Contents> {
        let voided = Voided::by(&self.markers, &description.destination);
        let contents = self.tables.load(description, &voided)?;
        self.markers.retain(|marker| !voided.marker_names.contains(&marker.name));
        self.pod_sources = description.pod_sources;
        Ok(contents)
    }

    pub fn commit(&mut self, changes: Changes) -> anyhow::Result<()> {
        for marker in &mut self.markers {
            marker.is_older_than_store = true;
        }
        Ok(self.tables.write(&changes, self.pod_sources)?)
    }

    /// What [`super::Store::mark_counted`] does to a folder.
    pub fn mark_counted(&mut self, coverage: &Coverage) {
        for name in coverage.marker_names() {
            if self.markers.iter().all(|marker| marker.name != name) {
                self.markers.push(Marker { name, is_older_than_store: false });
            }
        }
    }
}

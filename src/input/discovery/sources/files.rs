//! Prometheus file service discovery.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::groups::{Group, findings};
use super::running::Feed;
use crate::support::yaml::{Diagnostic, Document};

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The inode, length and time of change; `None` for a file that is not there.
pub type FileVersion = Option<(u64, u64, i64, i64)>;

/// Follows symbolic links, so it sees a ConfigMap's swap, which file watchers easily miss.
pub fn file_version(file: &Path) -> FileVersion {
    file.metadata().ok().map(|about| (about.ino(), about.len(), about.ctime(), about.ctime_nsec()))
}

#[derive(Default)]
struct File {
    /// At the last look. A file is read only once it has stopped changing, because its writer may be half-way.
    seen: FileVersion,
    loaded: Option<FileVersion>,
    error: Option<String>,
}

pub(super) async fn run(pattern: PathBuf, pod_labels: Vec<String>, feed: Arc<Feed>) {
    let mut files: BTreeMap<PathBuf, File> = BTreeMap::new();
    let mut is_first_look = true;
    loop {
        let listed = matching(&pattern);
        for path in &listed {
            files.entry(path.clone()).or_default();
        }
        files.retain(|path, file| {
            let version = file_version(path);
            let is_settled = std::mem::replace(&mut file.seen, version) == version || is_first_look;
            if is_settled && version.is_none() && !listed.contains(path) {
                feed.update(|findings| findings.remove(&*path.to_string_lossy()).is_some());
                return false;
            }
            if is_settled && file.loaded.replace(version) != Some(version) {
                file.error = load(path, &pod_labels, &feed).map(|mistake| mistake.to_string());
            }
            true
        });
        match files.values().find_map(|file| file.error.clone()) {
            Some(error) => feed.fail(error),
            None => feed.succeed(),
        }
        is_first_look = false;
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// A path without `*` is listed even if it is missing, so that this is reported.
fn matching(pattern: &Path) -> Vec<PathBuf> {
    let text = pattern.to_string_lossy();
    if !text.contains('*') {
        return vec![pattern.to_owned()];
    }
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    glob::glob_with(&text, options).into_iter().flatten().flatten().filter(|path| path.is_file()).collect()
}

/// Gives the first mistake. A file with mistakes keeps the targets that it had; one that had none gives what is right.
fn load(path: &Path, pod_labels: &[String], feed: &Feed) -> Option<Diagnostic> {
    let mut mistakes = Vec::new();
    let groups = match Document::open(path) {
        Ok(mut document) => document.parse::<Option<Vec<Group>>>(&mut mistakes),
        Err(mistake) => return Some(mistake),
    };
    let Some(groups) = groups else {
        let empty = || Diagnostic::new(path.display(), "the file is empty", "write `[]` for no targets");
        return Some(mistakes.into_iter().next().unwrap_or_else(empty));
    };
    let (key, new) = (path.to_string_lossy().into_owned(), findings(groups, pod_labels));
    feed.update(|known| {
        let is_news = known.get(&key).is_none_or(|old| mistakes.is_empty() && *old != new);
        known.extend(is_news.then_some((key, new)));
        is_news
    });
    mistakes.into_iter().next()
}

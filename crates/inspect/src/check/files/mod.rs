//! What is inspected: the project's files at one moment, or what a change did to them. It knows
//! nothing of agents or verdicts.

mod attributes;
mod earlier;
mod exclusion;
pub mod listing;
mod narrowing;
mod omitted;
mod scope;
mod unreachable;

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;

#[cfg(fuzzing)]
pub use self::attributes::read_attributes;
pub use self::earlier::Earlier;
pub use self::exclusion::{Exclusions, FileRole, can_be_shown};
pub use self::omitted::Omitted;
pub use self::scope::{MANY_FILES, Named, Patterns, Scope, Scopes};
pub use self::unreachable::name_some;
use super::coverage::LineIndex;
use super::judge::suppression;
use doublecheck_core::types::life::short_id;
use doublecheck_core::types::{BaseRecord, Environment, Exclusion, Suppression};
use doublecheck_core::workspace::{Base, Change, ChangedFile, Content, EntryKind, Target, Tree};
use doublecheck_runtime::sandbox::View;

/// A file's place among those under review, which are sorted by path.
pub type FileIndex = u32;

/// What is inspected: a project's files, or a change to them.
pub struct Subject {
    pub target: Target,
    pub tree: Tree,
    /// With a change, only its files are under review.
    pub change: Option<Change>,
    pub base: Option<BaseRecord>,
    /// The files and folders that the run is held to, sorted. With none, it is about all.
    pub narrowed_to: Vec<String>,
    /// Just before the tree was read.
    pub began: SystemTime,
    pub exclusions: Exclusions,
    /// The scopes of checks that explore. Their files are the first that tools' output is traced to.
    pub explored: Vec<Arc<Scope>>,
    changed_paths: Vec<String>,
    /// The files to which the change adds a suppression that counts at once.
    newly_suppressing: HashSet<String>,
    omitted: Omitted,
    env: Environment,
    /// A run that finds nothing changed needs none of these three.
    excluded_by_name: OnceLock<Vec<Option<Exclusion>>>,
    facts: OnceLock<Vec<OnceLock<Facts>>>,
    index: OnceLock<LineIndex>,
}

/// What reading a file tells.
pub struct Facts {
    pub path: Arc<str>,
    pub exclusion: Option<Exclusion>,
    /// The bytes of its listing; `None` if it cannot be read.
    pub size: Option<usize>,
    pub modified: Option<SystemTime>,
}

impl Subject {
    pub fn read(
        target: Target,
        base: Option<&Base>,
        omitted: Omitted,
        env: &Environment,
    ) -> Result<Self> {
        let began = (target.overlay.as_ref()).map_or_else(SystemTime::now, |it| it.began);
        let leave_out = |path: &str, tracked| omitted.holds(path, tracked);
        let tree = Tree::read(&target, leave_out)?;
        let change = base
            .map(|base| Change::between(base, &target, &tree, leave_out))
            .transpose()?;
        Ok(Self {
            exclusions: Exclusions::read(&target, &tree, base)?,
            base: base.zip(change.as_ref()).map(describe),
            changed_paths: change.iter().flat_map(|it| it.0.keys().cloned()).collect(),
            explored: Vec::new(),
            narrowed_to: Vec::new(),
            newly_suppressing: HashSet::new(),
            env: env.clone(),
            excluded_by_name: OnceLock::new(),
            facts: OnceLock::new(),
            index: OnceLock::new(),
            target,
            tree,
            change,
            began,
            omitted,
        })
    }

    /// For a change that is the user's own next commit. Otherwise none that suppresses a false alarm
    /// could ever be made.
    pub fn accept_new_suppressions(&mut self) {
        let added = (self.base.iter_mut()).flat_map(|base| base.new_suppressions.drain(..));
        self.newly_suppressing = added.map(|it| it.path.to_string()).collect();
    }

    pub fn counts_new_suppressions(&self, path: &str) -> bool {
        self.newly_suppressing.contains(path)
    }

    pub fn count(&self) -> usize {
        match self.change {
            Some(_) => self.changed_paths.len(),
            None => self.tree.entries().len(),
        }
    }

    pub fn path(&self, file: FileIndex) -> &str {
        match self.change {
            Some(_) => &self.changed_paths[file as usize],
            None => &self.tree.entries()[file as usize].path,
        }
    }

    pub fn find(&self, path: &str) -> Option<FileIndex> {
        let found = match self.change {
            Some(_) => (self.changed_paths).binary_search_by(|other| other.as_str().cmp(path)),
            None => (self.tree.entries()).binary_search_by(|entry| entry.path.as_str().cmp(path)),
        };
        found.ok().map(|index| index as FileIndex)
    }

    pub fn changed(&self, path: &str) -> Option<&ChangedFile> {
        self.change.as_ref()?.0.get(path)
    }

    /// Appends the file's path and content, before and after any change, as hashes take them in.
    pub fn identify(&self, file: FileIndex, out: &mut Vec<u8>) {
        let changed = self.changed(self.path(file));
        // Such a verdict was given with no deleted line shown.
        if changed.is_some_and(|changed| changed.old_is_missing) {
            out.push(0);
        }
        // Such a verdict must not let the same change pass a review that distrusts it.
        if changed.is_some_and(|changed| self.counts_new_suppressions(changed.path())) {
            out.push(1);
        }
        let versions = match changed {
            Some(changed) => [changed.old.as_ref(), changed.new.as_ref()],
            None => [None, Some(&self.tree.entries()[file as usize])],
        };
        for entry in versions {
            for part in entry.iter().flat_map(|entry| [&*entry.path, &*entry.id]) {
                out.extend_from_slice(part.as_bytes());
                out.push(0);
            }
            out.push(entry.map_or(u8::MAX, |entry| entry.kind as u8));
        }
    }

    /// Names the content of any file or folder of the target. It is empty if there is none.
    pub fn id_of(&self, path: &str) -> String {
        if let Some(entry) = self.tree.get(path) {
            return short_id(&entry.id).into();
        }
        let id = match self.below(path) {
            [] => self.tree.id_of(&self.target, path),
            entries => Tree::hash_of(entries),
        };
        short_id(&id).into()
    }

    /// Whether anything has this very path. Only a project file is also known by its lossy name,
    /// since no mask would match that.
    pub fn holds(&self, path: &str) -> bool {
        match self.target.overlay {
            Some(_) => self.target.locate(path).exists(),
            None => self.target.root.join(path).exists(),
        }
    }

    /// The project files in a folder, which may be `.`.
    pub fn below(&self, folder: &str) -> &[doublecheck_core::workspace::Entry] {
        self.tree.below(if folder == "." { "" } else { folder })
    }

    pub fn excluded_by_name(&self, file: FileIndex) -> Option<Exclusion> {
        let judge = |file| {
            let path = self.path(file as FileIndex);
            // A change does not get out of review by moving a file.
            let former = self.changed(path).and_then(ChangedFile::former_path);
            let was_too = |_: &_| former.is_none_or(|it| self.exclusions.by_name(it).is_some());
            self.exclusions.by_name(path).filter(was_too)
        };
        let all = || (0..self.count()).map(judge).collect();
        self.excluded_by_name.get_or_init(all)[file as usize]
    }

    /// Reads the file, once.
    pub fn facts(&self, file: FileIndex) -> &Facts {
        let all = || (0..self.count()).map(|_| OnceLock::new()).collect();
        self.facts.get_or_init(all)[file as usize].get_or_init(|| {
            let path = self.path(file);
            let (exclusion, size) = match self.text(path) {
                Ok(text) => (
                    self.exclusions.by_text(path, &text, self.changed(path)),
                    Some(listing::rows(path, &text, self.changed(path)).len()),
                ),
                // Source cannot get out of review by being padded. Unless it is generated, it stays pending.
                Err(Some(Exclusion::TooLarge)) if FileRole::of(path) != FileRole::Other => {
                    let start = self
                        .target
                        .read_start(path)
                        .ok()
                        .filter(|_| self.change.is_none());
                    let reason = start.and_then(|it| self.exclusions.by_text(path, &it, None));
                    (reason.filter(|it| *it == Exclusion::Generated), None)
                }
                Err(exclusion) => (exclusion, None),
            };
            let metadata = self.target.locate(path).symlink_metadata();
            Facts {
                path: path.into(),
                modified: metadata.and_then(|file| file.modified()).ok(),
                exclusion,
                size,
            }
        })
    }

    /// A project file as models are shown it. The error is why it has no text, if it could be read.
    pub fn text(&self, path: &str) -> Result<String, Option<Exclusion>> {
        if let Some(changed) = self.changed(path) {
            return match changed.content {
                Content::Text => Ok(changed.new_text.clone()),
                Content::Binary => Err(Some(Exclusion::Binary)),
                Content::Link => Err(Some(Exclusion::Link)),
                Content::TooLarge => Err(Some(Exclusion::TooLarge)),
                Content::Unreadable => Err(None),
            };
        }
        if self.tree.get(path).ok_or(None)?.kind == EntryKind::Link {
            return Err(Some(Exclusion::Link));
        }
        match self.target.read_code(path) {
            Ok(text) => text.ok_or(Some(Exclusion::Binary)),
            Err(error) if error.kind() == std::io::ErrorKind::FileTooLarge => {
                Err(Some(Exclusion::TooLarge))
            }
            Err(_) => Err(None),
        }
    }

    pub fn index(&self) -> &LineIndex {
        self.index.get_or_init(|| LineIndex::build(self))
    }

    /// `toolchains` are what the user mounts.
    pub fn view(&self, toolchains: &[PathBuf]) -> Result<Arc<View>> {
        View::of(
            &self.target,
            &self.tree,
            &self.omitted.secrets,
            toolchains,
            &self.env,
        )
        .map(Arc::new)
    }

    /// Whether the file was written to since the tree was read. It goes by time rather than content,
    /// so that an edit that was undone is noticed too.
    pub fn is_touched(&self, path: &str) -> bool {
        match self.target.locate(path).symlink_metadata() {
            _ if (self.target.overlay.as_ref()).is_some_and(|it| it.stores(path)) => false,
            Ok(file) => {
                let changed =
                    UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
                // Unlike the time of its last edit, this cannot be set, and a rename moves it too.
                file.is_file() && changed > self.began
            }
            Err(error) => {
                error.kind() == std::io::ErrorKind::NotFound && self.tree.get(path).is_some()
            }
        }
    }

    /// Whether the project is no longer what was read. A log that the run's output goes to does not count.
    /// An overlay's files are fixed, but for those that [`Self::is_touched`] tells of.
    pub fn has_changed(&self) -> bool {
        if self.target.overlay.is_some() {
            return false;
        }
        let counts = |entry: &&doublecheck_core::workspace::Entry| {
            self.exclusions.by_name(&entry.path) != Some(Exclusion::Generated)
        };
        let now = Tree::read(&self.target, |path, tracked| {
            self.omitted.holds(path, tracked)
        });
        !now.is_ok_and(|now| {
            let before = self.tree.entries().iter().filter(counts);
            before.eq(now.entries().iter().filter(counts))
        })
    }
}

fn new_suppressions(change: &Change) -> Vec<Suppression> {
    let mut new_suppressions = Vec::new();
    for (path, file) in &change.0 {
        let (_, added) = suppression::split_by_age(&file.old_text, &file.new_text, &file.added);
        let record = |new: suppression::SuppressionComment| Suppression {
            path: path.as_str().into(),
            line: new.line as u32 + 1,
            check: new.check,
            reason: new.reason,
        };
        new_suppressions.extend(added.into_iter().map(record));
    }
    new_suppressions
}

fn describe((base, change): (&Base, &Change)) -> BaseRecord {
    BaseRecord {
        reference: base.reference.clone(),
        commit: base.commit.clone(),
        changed_files: change.0.len(),
        new_suppressions: new_suppressions(change),
    }
}

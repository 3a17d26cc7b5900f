//! The project files and what they hold, at one moment.
//!
//! Project files are those that git tracks, plus untracked ones that it does not ignore; outside
//! git, those that no `.gitignore` excludes. Links are not followed and other repositories are left
//! out. Content is named by the blob id that git would give it, so git's index vouches for files that
//! have not been touched, and neither touching nor committing a file changes the tree.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use sha2::Digest;

use super::git::records;
use super::listing::FileListing;
use super::{Git, STATE_DIR, Target, Unstaged, files, stored};
use crate::types::{BlobId, RelativePath, Run};

/// What a project file is, as git's modes tell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Executable,
    Link,
}

/// One project file, with the id of its content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub path: RelativePath,
    pub kind: EntryKind,
    pub id: BlobId,
}

/// Why code at a path is not among the project's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unreachable {
    Sparse,
    Submodule,
    NestedRepository,
    LinkedFolder,
}

/// The project's files at one moment, sorted by path.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    /// Sorted by path.
    entries: Vec<Entry>,
    /// Tracked files that a sparse checkout leaves out. They are absent, but not deleted.
    sparse: HashSet<String>,
    /// Those of them that would be project files and are not on disk, as the index has them.
    pub(super) absent: HashMap<String, Entry>,
    /// Submodules and nested repositories.
    repositories: BTreeMap<String, Unreachable>,
    uncommitted: HashSet<String>,
    /// The files that were found on disk and that git does not track.
    untracked: HashSet<String>,
    /// What could not be listed.
    pub warnings: Vec<String>,
}

/// Trees are equal when their files are, whatever git has been told about them.
impl PartialEq for Tree {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

impl Eq for Tree {}

impl EntryKind {
    /// `None` for a submodule.
    pub(super) fn of_mode(mode: &str) -> Option<Self> {
        match mode {
            "100644" => Some(Self::File),
            "100755" => Some(Self::Executable),
            "120000" => Some(Self::Link),
            _ => None,
        }
    }
}

impl FromIterator<Entry> for Tree {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        Self {
            entries,
            ..Self::default()
        }
    }
}

impl Tree {
    /// `leave_out` is asked about each file: its relative path, and whether git tracks it. The
    /// path of another repository ends in `/`.
    pub fn read(target: &Target, leave_out: impl Fn(&str, bool) -> bool + Sync) -> Result<Self> {
        let Some(overlay) = &target.overlay else {
            return Ok(Self::read_with_unstaged(target, leave_out)?.0);
        };
        let mut tree = overlay.tree.clone();
        let wanted = |path: &str| {
            let tracked = !overlay.tree.untracked.contains(path);
            !is_ours(path, tracked) && !leave_out(path, tracked)
        };
        tree.entries.retain(|entry| wanted(&entry.path));
        tree.absent.retain(|path, _| wanted(path));
        (tree.repositories).retain(|path, _| wanted(&format!("{path}/")));
        Ok(tree)
    }

    /// What is on disk, whether or not the target has an overlay.
    pub fn read_with_unstaged(
        target: &Target,
        leave_out: impl Fn(&str, bool) -> bool + Sync,
    ) -> Result<(Self, Unstaged)> {
        Self::from_listing(target, FileListing::of(target)?, leave_out)
    }

    pub(super) fn from_listing(
        target: &Target,
        listing: FileListing,
        leave_out: impl Fn(&str, bool) -> bool + Sync,
    ) -> Result<(Self, Unstaged)> {
        let wanted = |path: &str, tracked| !is_ours(path, tracked) && !leave_out(path, tracked);
        let FileListing {
            known: mut entries,
            unknown,
            unstaged,
            sparse,
            nested,
            unmerged: _,
            warnings,
        } = listing;
        let sha256 = target.git.as_ref().is_some_and(|git| git.checkout.sha256);
        entries.retain(|entry| wanted(&entry.path, true));
        let unknown: Vec<_> = unknown
            .into_iter()
            .filter_map(|(path, tracked)| wanted(&path.to_string_lossy(), tracked).then_some(path))
            .collect();
        let found = map_files(&unknown, |path| read_entry(&target.root, path, sha256));
        let mut read = Vec::new();
        for (path, entry) in unknown.iter().zip(found) {
            let entry = entry
                .with_context(|| format!("cannot read `{}`", target.root.join(path).display()))?;
            read.extend(entry.map(|entry| (path.as_path(), entry)));
        }
        if let Some(git) = &target.git {
            stored::correct(git, &target.root, &unstaged, &mut read);
        }
        entries.extend(read.into_iter().map(|(_, entry)| entry));

        let mut tree = Self {
            sparse,
            warnings,
            ..entries.into_iter().collect()
        };
        for path in &unknown {
            let path = path.to_string_lossy();
            tree.compare_with_index(&path, &unstaged);
            if target.git.is_none() || !unstaged.is_tracked(&path) {
                tree.untracked.insert(path.into());
            }
        }
        let submodules = unstaged.submodules.iter().cloned();
        tree.repositories = submodules
            .map(|path| (path, Unreachable::Submodule))
            .chain(
                nested
                    .into_iter()
                    .map(|path| (path, Unreachable::NestedRepository)),
            )
            .filter(|(path, why)| wanted(&format!("{path}/"), *why == Unreachable::Submodule))
            .collect();
        Ok((tree, unstaged))
    }

    fn compare_with_index(&mut self, path: &str, unstaged: &Unstaged) {
        let Some(staged) = unstaged.files.get(path) else {
            return;
        };
        let staged = staged.clone().map(|(kind, id)| Entry {
            path: path.into(),
            kind,
            id,
        });
        match (self.get(path), staged) {
            (None, Some(staged)) if self.is_sparse(path) => {
                self.absent.insert(path.into(), staged);
            }
            (now, staged) if now != staged.as_ref() => {
                self.uncommitted.insert(path.into());
            }
            _ => {}
        }
    }

    /// What the index has for each file that differs from it.
    pub(super) fn differing_from_index(
        &self,
        unstaged: &Unstaged,
    ) -> BTreeMap<String, Option<Entry>> {
        let in_index = |path: &String| {
            let (kind, id) = unstaged.files.get(path)?.clone()?;
            let path = path.as_str().into();
            Some(Entry { path, kind, id })
        };
        let paths = self.uncommitted.iter();
        paths.map(|path| (path.clone(), in_index(path))).collect()
    }

    /// The tree with these files put in, or for `None` taken out.
    pub(super) fn with(mut self, files: BTreeMap<String, Option<Entry>>) -> Self {
        (self.entries).retain(|entry| !files.contains_key(entry.path.as_str()));
        self.absent.retain(|path, _| !files.contains_key(path));
        self.sparse.retain(|path| !files.contains_key(path));
        self.entries.extend(files.into_values().flatten());
        self.entries.sort_by(|a, b| a.path.cmp(&b.path));
        self
    }

    /// The files of a commit, relative to the top of the repository.
    pub fn of_commit(git: &Git, commit: &str) -> Result<Self> {
        let listing = git.run(["ls-tree", "-r", "-z", "--full-tree", commit])?;
        // `MODE TYPE ID<tab>PATH`
        let entry = |record: &[u8]| {
            let record = String::from_utf8_lossy(record);
            let (fields, path) = record.split_once('\t')?;
            let (mode, id) = fields.split_once(" blob ")?;
            Some(Entry {
                path: path.into(),
                kind: EntryKind::of_mode(mode)?,
                id: id.into(),
            })
        };
        Ok(records(&listing).filter_map(entry).collect())
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        let index = self
            .entries
            .binary_search_by(|entry| entry.path.as_str().cmp(path))
            .ok()?;
        Some(&self.entries[index])
    }

    /// Whether a sparse checkout leaves this file out.
    pub fn is_sparse(&self, path: &str) -> bool {
        self.sparse.contains(path)
    }

    /// Whether a path leads into a submodule or a nested repository.
    pub fn is_in_another_repository(&self, path: &str) -> bool {
        self.repositories.keys().any(|place| is_within(path, place))
    }

    /// Whether this file is untracked or differs from the index. Outside git, none is.
    pub fn is_uncommitted(&self, path: &str) -> bool {
        self.uncommitted.contains(path)
    }

    /// Where there may be code that is not among these files, sorted by path.
    pub fn unreachable(&self, target: &Target) -> Vec<(String, Unreachable)> {
        let root = &target.root;
        let leads_away = |link: &&Entry| {
            let holds_files = |end: &Path| {
                end.strip_prefix(root)
                    .is_ok_and(|inside| !self.below(&inside.to_string_lossy()).is_empty())
            };
            let end = target.follow_links(&root.join(&link.path), Path::new("/"));
            end.is_ok_and(|end| end.is_dir() && !holds_files(&end))
        };
        let links = self
            .entries
            .iter()
            .filter(|entry| entry.kind == EntryKind::Link);
        let links = links
            .filter(leads_away)
            .map(|link| (link.path.to_string(), Unreachable::LinkedFolder));
        let sparse = self.absent.keys();
        let mut all = self.repositories.clone();
        all.extend(links.chain(sparse.map(|path| (path.clone(), Unreachable::Sparse))));
        all.into_iter().collect()
    }

    /// The README if there is one, else the first file.
    pub fn anchor(&self) -> Option<RelativePath> {
        let readme = self
            .entries
            .iter()
            .find(|entry| entry.path.starts_with("README"));
        Some(readme.or(self.entries.first())?.path.clone())
    }

    /// The files below a directory.
    pub fn below(&self, directory: &str) -> &[Entry] {
        let prefix = if directory.is_empty() {
            String::new()
        } else {
            format!("{directory}/")
        };
        let rest = &self.entries[self.entries.partition_point(|entry| *entry.path < *prefix)..];
        &rest[..rest.partition_point(|entry| entry.path.starts_with(&prefix))]
    }

    /// The blob id of any file of the target, a project file or not. It is empty if there is none.
    pub fn id_of(&self, target: &Target, path: &str) -> String {
        let outside = || match target.overlay {
            Some(_) => None,
            None => Some(read_entry(&target.root, Path::new(path), false).ok()??.id),
        };
        self.get(path)
            .map(|entry| entry.id.clone())
            .or_else(outside)
            .map(String::from)
            .unwrap_or_default()
    }

    pub fn hash(&self) -> String {
        Self::hash_of(&self.entries)
    }

    pub fn hash_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
        let mut hasher = sha2::Sha256::new();
        for entry in entries {
            hasher.update(entry.path.as_bytes());
            hasher.update([0, entry.kind as u8]);
            hasher.update(entry.id.as_bytes());
            hasher.update([0]);
        }
        hex::encode(hasher.finalize())
    }
}

/// Whether a path is a run's file or local state. Of what git tracks, only a run's own kinds of file
/// are, or code could get out of review by moving there.
pub(super) fn is_ours(path: &str, tracked: bool) -> bool {
    split_at_folder(path, STATE_DIR).is_some_and(|(before, inside)| {
        Run::holds(inside, tracked)
            || !tracked && (before.is_empty() || inside.starts_with(".state/"))
    })
}

/// Whether a relative path is `place`, or lies below it.
pub fn is_within(path: &str, place: &str) -> bool {
    (path.strip_prefix(place)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// What leads to `folder` in a path, with its last `/`, and what is inside it.
pub fn split_at_folder<'a>(path: &'a str, folder: &str) -> Option<(&'a str, &'a str)> {
    // This is asked of every file, and `contains` is many times quicker than a split that fails.
    let (before, after) = path.contains(folder).then(|| path.split_once(folder))??;
    let inside = after.strip_prefix('/')?;
    (before.is_empty() || before.ends_with('/')).then_some((before, inside))
}

/// `None` for what is gone, is no file or link, or now lies behind a link.
fn read_entry(root: &Path, path: &Path, sha256: bool) -> io::Result<Option<Entry>> {
    let full = root.join(path);
    let Some(metadata) = files::if_present(fs::symlink_metadata(&full))? else {
        return Ok(None);
    };
    if path
        .ancestors()
        .skip(1)
        .any(|parent| root.join(parent).is_symlink())
    {
        return Ok(None);
    }
    let (kind, content): (EntryKind, Box<dyn Read>) = if metadata.is_symlink() {
        (
            EntryKind::Link,
            Box::new(io::Cursor::new(
                fs::read_link(&full)?.into_os_string().into_encoded_bytes(),
            )),
        )
    } else if metadata.is_file() {
        let kind = if metadata.permissions().mode() & 0o100 == 0 {
            EntryKind::File
        } else {
            EntryKind::Executable
        };
        match files::open_regular(&full) {
            Ok(file) => (kind, Box::new(file)),
            // It stays in the tree, where it will be reported as unseen.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                (kind, Box::new(io::empty()))
            }
            Err(error) => return files::if_present(Err(error)),
        }
    } else {
        return Ok(None);
    };
    Ok(Some(Entry {
        path: path.to_string_lossy().into_owned().into(),
        kind,
        id: blob_id(sha256, metadata.len(), content)?,
    }))
}

pub(super) fn blob_id(sha256: bool, size: u64, content: impl Read) -> io::Result<BlobId> {
    fn hash<D: Digest + io::Write>(size: u64, mut content: impl Read) -> io::Result<BlobId> {
        let mut hasher = D::new_with_prefix(format!("blob {size}\0"));
        io::copy(&mut content, &mut hasher)?;
        Ok(hex::encode(hasher.finalize()).into())
    }
    match sha256 {
        true => hash::<sha2::Sha256>(size, content),
        false => hash::<sha1::Sha1>(size, content),
    }
}

/// Starting the thread pool costs more than hashing a few files.
pub(super) fn map_files<T: Sync, U: Send>(files: &[T], hash: impl Fn(&T) -> U + Sync) -> Vec<U> {
    match files.len() {
        0..32 => files.iter().map(hash).collect(),
        _ => files.par_iter().map(&hash).collect(),
    }
}

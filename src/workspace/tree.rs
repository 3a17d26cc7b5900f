//! The project files and what they hold, at one moment.
//!
//! Project files are those that git tracks, plus untracked ones that it does not ignore; outside
//! git, those that no `.gitignore` excludes. Links are not followed and other repositories are left
//! out. Content is named by git's blob id, so git's index vouches for files that have not been
//! touched, and committing a file does not change the tree.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;
use sha2::Digest;

use super::git::records;
use super::{Git, STATE_DIR, Target, files};
use crate::model::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    Link,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Relative to the target, with `/`.
    pub path: String,
    pub kind: Kind,
    /// The blob id in hex.
    pub id: String,
}

/// Entries are sorted by path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree(Vec<Entry>);

impl Kind {
    /// `None` for a submodule.
    fn of_mode(mode: &str) -> Option<Self> {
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
        Self(entries)
    }
}

impl Tree {
    /// `leave_out` is asked about each file, by its relative path.
    pub fn read(target: &Target, leave_out: impl Fn(&str) -> bool + Sync) -> Result<Self> {
        let wanted = |path: &str| !is_ours(path) && !leave_out(path);
        let (mut entries, unknown) = match &target.git {
            Some(git) => list_in_git(git)?,
            None => (Vec::new(), walk(&target.root)?),
        };
        let sha256 = entries.first().is_some_and(|entry| entry.id.len() == 64);
        entries.retain(|entry| wanted(&entry.path));
        let hash = |path: &PathBuf| {
            let entry = read_entry(&target.root, path, sha256);
            entry.with_context(|| format!("cannot read `{}`", target.root.join(path).display()))
        };
        let unknown: Vec<_> = unknown
            .into_iter()
            .filter(|path| wanted(&path.to_string_lossy()))
            .collect();
        // Starting the thread pool costs more than hashing a few files.
        let hashed: Result<Vec<_>> = match unknown.len() {
            0..32 => unknown.iter().map(hash).collect(),
            _ => unknown.par_iter().map(hash).collect(),
        };
        Ok(entries
            .into_iter()
            .chain(hashed?.into_iter().flatten())
            .collect())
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
                kind: Kind::of_mode(mode)?,
                id: id.into(),
            })
        };
        Ok(records(&listing).filter_map(entry).collect())
    }

    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        let index = self
            .0
            .binary_search_by(|entry| entry.path.as_str().cmp(path))
            .ok()?;
        Some(&self.0[index])
    }

    /// The files below a directory.
    pub fn below(&self, directory: &str) -> &[Entry] {
        let prefix = if directory.is_empty() {
            String::new()
        } else {
            format!("{directory}/")
        };
        let rest = &self.0[self.0.partition_point(|entry| entry.path < prefix)..];
        &rest[..rest.partition_point(|entry| entry.path.starts_with(&prefix))]
    }

    /// The blob id of any file under `root`, a project file or not. It is empty if there is none.
    pub fn id_of(&self, root: &Path, path: &str) -> String {
        let outside = || {
            read_entry(root, Path::new(path), false)
                .ok()
                .flatten()
                .map(|entry| entry.id)
        };
        self.get(path)
            .map(|entry| entry.id.clone())
            .or_else(outside)
            .unwrap_or_default()
    }

    pub fn hash(&self) -> String {
        let mut hasher = sha2::Sha256::new();
        for entry in &self.0 {
            hasher.update(&entry.path);
            hasher.update([0, entry.kind as u8]);
            hasher.update(&entry.id);
            hasher.update([0]);
        }
        hex::encode(hasher.finalize())
    }
}

/// Whether a path is a run's file or local state. Of a nested project's folder nothing else is,
/// or code could get out of review by moving into one.
fn is_ours(path: &str) -> bool {
    path.split_once(STATE_DIR).is_some_and(|(before, after)| {
        let inside = after.strip_prefix('/');
        let is_state = |inside: &str| {
            inside.starts_with(".state/") || Run::is_name(inside) && inside.contains('/')
        };
        inside.is_some_and(|inside| before.is_empty() || before.ends_with('/') && is_state(inside))
    })
}

/// The entries that the index vouches for, and the paths that must be read.
fn list_in_git(git: &Git) -> Result<(Vec<Entry>, Vec<PathBuf>)> {
    let [index, touched, untracked] = std::thread::scope(|scope| {
        let listings: [&[&str]; 3] = [
            &["ls-files", "-z", "--stage", "-v"],
            &["diff-files", "-z", "--name-only", "--relative"],
            &["ls-files", "-z", "--others", "--exclude-standard"],
        ];
        let running = listings.map(|args| scope.spawn(move || git.run(args)));
        running.map(|thread| thread.join().expect("running git does not panic"))
    });
    let (index, touched, untracked) = (index?, touched?, untracked?);
    let touched: HashSet<&[u8]> = records(&touched).collect();
    let as_path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
    let mut unknown: Vec<PathBuf> = records(&untracked).map(as_path).collect();
    let mut entries = Vec::new();
    for record in records(&index) {
        // `TAG MODE ID STAGE<tab>PATH`
        let tab = memchr::memchr(b'\t', record).context("git listed a file without a path")?;
        let (fields, path) = (str::from_utf8(&record[..tab])?, &record[tab + 1..]);
        let mut fields = fields.split(' ');
        let (tag, mode, id) = (
            fields.next(),
            fields.next(),
            fields.next().unwrap_or_default(),
        );
        let Some(kind) = mode.and_then(Kind::of_mode) else {
            continue;
        };
        // git never writes such a path, but an index can be made by hand.
        if path.starts_with(b"/") || path.split(|byte| *byte == b'/').any(|part| part == b"..") {
            continue;
        }
        // Any tag but `H` marks a conflict, or a file that git was told not to look at.
        if tag != Some("H") || touched.contains(path) {
            unknown.push(as_path(path));
        } else {
            entries.push(Entry {
                path: String::from_utf8_lossy(path).into_owned(),
                kind,
                id: id.to_owned(),
            });
        }
    }
    Ok((entries, unknown))
}

fn walk(root: &Path) -> Result<Vec<PathBuf>> {
    let walker = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .git_ignore(true)
        .require_git(false)
        .filter_entry(|entry| {
            let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
            let name = entry.file_name();
            name != ".git" && !(is_dir && entry.path().join(".git").exists())
        })
        .build();
    let mut paths = Vec::new();
    for entry in walker {
        let entry = entry.context("cannot list the target")?;
        if entry.file_type().is_some_and(|kind| !kind.is_dir()) {
            paths.push(entry.path().strip_prefix(root)?.to_owned());
        }
    }
    Ok(paths)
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
    let (kind, content): (Kind, Box<dyn Read>) = if metadata.is_symlink() {
        (
            Kind::Link,
            Box::new(io::Cursor::new(
                fs::read_link(&full)?.into_os_string().into_encoded_bytes(),
            )),
        )
    } else if metadata.is_file() {
        let kind = if metadata.permissions().mode() & 0o100 == 0 {
            Kind::File
        } else {
            Kind::Executable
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
    let id = match sha256 {
        true => blob_id::<sha2::Sha256>(metadata.len(), content)?,
        false => blob_id::<sha1::Sha1>(metadata.len(), content)?,
    };
    Ok(Some(Entry {
        path: path.to_string_lossy().into_owned(),
        kind,
        id,
    }))
}

fn blob_id<D: Digest + io::Write>(size: u64, mut content: impl Read) -> io::Result<String> {
    let mut hasher = D::new_with_prefix(format!("blob {size}\0"));
    io::copy(&mut content, &mut hasher)?;
    Ok(hex::encode(hasher.finalize()))
}

//! What is known of the project's files before any is read.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::git::records;
use super::walk::Walk;
use super::{Entry, EntryKind, Git, Target, Unstaged};

/// A repository's files as git lists them, before any is hashed.
#[derive(Default)]
pub struct FileListing {
    /// The index vouches for these.
    pub known: Vec<Entry>,
    /// These must be read. Each comes with whether git tracks it.
    pub unknown: Vec<(PathBuf, bool)>,
    pub unstaged: Unstaged,
    pub sparse: HashSet<String>,
    /// The folders that are repositories of their own, and no submodules.
    pub nested: BTreeSet<String>,
    /// The files that are in conflict.
    pub unmerged: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl FileListing {
    pub fn of(target: &Target) -> Result<Self> {
        if let Some(git) = &target.git {
            return list_in_git(git, true);
        }
        let walk = Walk::of(&target.root)?;
        Ok(Self {
            unknown: walk.paths.into_iter().map(|path| (path, false)).collect(),
            nested: walk.nested,
            warnings: walk.warnings,
            ..Self::default()
        })
    }

    /// Spares the search for untracked files.
    pub fn of_tracked(git: &Git) -> Result<Self> {
        list_in_git(git, false)
    }
}

/// Up to about 1,500 files, starting more programs costs more than they save.
const SMALL_INDEX_BYTES: u64 = 128 << 10;

/// git's records of the index, the paths of those files that were touched, and the untracked paths.
type Listed<'a> = [Vec<&'a [u8]>; 3];

fn list_in_git(git: &Git, with_untracked: bool) -> Result<FileListing> {
    if fs::metadata(git.index()).is_ok_and(|index| index.len() < SMALL_INDEX_BYTES) {
        let mut args = vec!["ls-files", "-z", "--stage", "-v", "--modified"];
        if with_untracked {
            args.extend(["--others", "--exclude-standard"]);
        }
        let (all, said) = git.run_with_warnings(&args)?;
        let [mut index, mut touched, mut untracked] = Listed::default();
        for record in records(&all) {
            match record {
                [b'?', b' ', path @ ..] => untracked.push(path),
                [b'C' | b'c', ..] => touched.extend(record.splitn(2, |byte| *byte == b'\t').nth(1)),
                _ => index.push(record),
            }
        }
        return sort_out([index, touched, untracked], &said);
    }
    let [index, touched, untracked] = std::thread::scope(|scope| {
        let listings: [&[&str]; 3] = [
            &["ls-files", "-z", "--stage", "-v"],
            &["diff-files", "-z", "--name-only", "--relative"],
            &["ls-files", "-z", "--others", "--exclude-standard"],
        ];
        let list = move |args: &[&str]| match with_untracked || !args.contains(&"--others") {
            true => git.run_with_warnings(args),
            false => Ok(Default::default()),
        };
        let running = listings.map(|args| scope.spawn(move || list(args)));
        running.map(|thread| thread.join().expect("running git does not panic"))
    });
    let (index, touched, (untracked, said)) = (index?.0, touched?.0, untracked?);
    sort_out(
        [&index, &touched, &untracked].map(|listing| records(listing).collect()),
        &said,
    )
}

fn sort_out([index, touched, untracked]: Listed, said: &str) -> Result<FileListing> {
    let unlisted = said
        .lines()
        .filter_map(|line| line.strip_prefix("warning: could not open directory "));
    let warnings = unlisted
        .map(|folder| format!("a folder cannot be read, and is not inspected: {folder}"))
        .collect();
    let touched: HashSet<&[u8]> = touched.into_iter().collect();
    let as_path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
    let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut unstaged = Unstaged {
        files: untracked.iter().map(|path| (lossy(path), None)).collect(),
        submodules: Vec::new(),
    };
    let mut unknown: Vec<_> = untracked
        .into_iter()
        .map(|path| (as_path(path), false))
        .collect();
    let (mut entries, mut sparse) = (Vec::new(), HashSet::new());
    let mut unmerged = BTreeSet::new();
    for record in index {
        // `TAG MODE ID STAGE<tab>PATH`
        let tab = memchr::memchr(b'\t', record).context("git listed a file without a path")?;
        let (fields, path) = (str::from_utf8(&record[..tab])?, &record[tab + 1..]);
        let mut fields = fields.split(' ');
        let (tag, mode, id) = (
            fields.next(),
            fields.next(),
            fields.next().unwrap_or_default(),
        );

        // git never writes such a path, but an index can be made by hand.
        if path.starts_with(b"/") || path.split(|byte| *byte == b'/').any(|part| part == b"..") {
            continue;
        }
        unmerged.extend((fields.next() != Some("0")).then(|| lossy(path)));
        let Some(kind) = mode.and_then(EntryKind::of_mode) else {
            unstaged.submodules.push(lossy(path));
            continue;
        };
        // Any tag but `H` marks a conflict, or a file that git was told not to look at.
        if tag != Some("H") || touched.contains(path) {
            unknown.push((as_path(path), true));
            sparse.extend(matches!(tag, Some("S" | "s")).then(|| lossy(path)));
            unstaged.files.insert(lossy(path), Some((kind, id.into())));
        } else {
            entries.push(Entry {
                path: lossy(path).into(),
                kind,
                id: id.into(),
            });
        }
    }
    Ok(FileListing {
        known: entries,
        unknown,
        nested: unstaged
            .untracked_repositories()
            .map(String::from)
            .collect(),
        unstaged,
        sparse,
        unmerged,
        warnings,
    })
}

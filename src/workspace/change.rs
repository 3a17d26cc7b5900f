//! What differs between the merge-base and the working tree, committed or not.
//!
//! It compares content itself. `git diff` leaves out untracked files, and a change can blind it with
//! one line in `.gitattributes`.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use rayon::prelude::*;

use super::diff::Diff;
use super::git::records;
use super::tree::is_ours;
use super::{Base, Entry, Kind, Target, Tree};
use crate::model::text::{count, one_line, printable};

/// By each file's present path, or by its last one if it was deleted.
pub struct Change(pub BTreeMap<String, ChangedFile>);

pub struct ChangedFile {
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    /// Empty for what is absent, binary or a link.
    pub old_text: String,
    pub new_text: String,
    /// Indexes of lines in `new_text`, ascending.
    pub added: Vec<usize>,
    /// Indexes of lines in `old_text`, ascending, each with the index in `new_text` that it stood before.
    pub deleted: Vec<(usize, usize)>,
    /// Whether `new_text` is empty because the file is.
    emptied: bool,
    /// The hunks, in unified form.
    hunks: String,
}

impl Change {
    /// `leave_out` is what `tree` was read with.
    pub fn between(
        base: &Base,
        target: &Target,
        tree: &Tree,
        leave_out: impl Fn(&str, bool) -> bool,
    ) -> Result<Self> {
        let before = base.tree();
        let omitted =
            |path: &str| is_ours(path, true) || leave_out(path, true) || tree.sparse.contains(path);
        let gone = before
            .entries()
            .iter()
            .filter(|old| tree.get(&old.path).is_none() && !omitted(&old.path));
        let mut gone: BTreeMap<&str, &Entry> = gone.map(|old| (old.path.as_str(), old)).collect();
        let same_content: HashMap<&str, &str> = gone
            .values()
            .map(|old| (old.id.as_str(), old.path.as_str()))
            .collect();
        let renames = if gone.is_empty() {
            HashMap::new()
        } else {
            renames(base)?
        };

        let mut pairs = Vec::new();
        for new in tree.entries() {
            match before.get(&new.path) {
                Some(old) if old == new => {}
                Some(old) => pairs.push((Some(old), Some(new))),
                None => {
                    let former = renames
                        .get(&new.path)
                        .map(String::as_str)
                        .or(same_content.get(new.id.as_str()).copied());
                    pairs.push((former.and_then(|path| gone.remove(path)), Some(new)));
                }
            }
        }
        pairs.extend(gone.into_values().map(|old| (Some(old), None)));

        let files = pairs
            .into_par_iter()
            .map(|(old, new)| ChangedFile::read(base, target, old, new));
        let files: Vec<_> = files.collect::<Result<_>>()?;
        // Where git converts line ends, an untouched file differs from its blob in nothing else.
        // Only git knows where that is.
        let doubtful = |file: &ChangedFile| {
            file.letter() == 'M'
                && file.hunks.is_empty()
                && !file.new_text.is_empty()
                && file.modes().is_none()
        };
        let listed = match files.iter().any(doubtful) {
            true => base.git.run([
                "diff",
                "-z",
                "--name-only",
                "--no-renames",
                "--relative",
                &base.commit,
                "--",
            ])?,
            false => Vec::new(),
        };
        let differs: HashSet<_> = records(&listed).map(String::from_utf8_lossy).collect();
        let real = |file: &ChangedFile| !doubtful(file) || differs.contains(file.path());
        Ok(Self(
            files
                .into_iter()
                .filter(real)
                .map(|file| (file.path().to_owned(), file))
                .collect(),
        ))
    }

    /// What an inspector will not be able to judge.
    pub fn warnings(&self, tree: &Tree) -> Vec<String> {
        let is_opaque =
            |file: &&ChangedFile| file.new.is_some() && file.new_text.is_empty() && !file.emptied;
        let opaque: Vec<_> = self
            .0
            .values()
            .filter(is_opaque)
            .map(ChangedFile::path)
            .collect();
        let opaque = (!opaque.is_empty()).then(|| {
            format!(
                "these changed files are binary, links or unreadable, so no model reads them: {}",
                one_line(&opaque.join(", "), 400)
            )
        });
        let absent = tree
            .sparse
            .iter()
            .filter(|path| tree.get(path).is_none())
            .count();
        let sparse = (absent > 0).then(|| {
            format!(
                "a sparse checkout leaves out {}, where no change is seen",
                count(absent, "file")
            )
        });
        opaque.into_iter().chain(sparse).collect()
    }
}

/// New path to old, for files that git tracks.
fn renames(base: &Base) -> Result<HashMap<String, String>> {
    let listing = base.git.run([
        "diff-index",
        "-z",
        "--name-status",
        "--find-renames",
        "--diff-filter=R",
        "--relative",
        &base.commit,
        "--",
    ])?;
    let fields: Vec<_> = records(&listing)
        .map(|field| String::from_utf8_lossy(field).into_owned())
        .collect();
    Ok(fields
        .as_chunks()
        .0
        .iter()
        .map(|[_, old, new]| (new.clone(), old.clone()))
        .collect())
}

impl ChangedFile {
    fn read(
        base: &Base,
        target: &Target,
        old: Option<&Entry>,
        new: Option<&Entry>,
    ) -> Result<Self> {
        let is_file = |entry: &&Entry| entry.kind != Kind::Link;
        let old_text = old
            .filter(is_file)
            .map(|old| base.read_text(old))
            .transpose()?
            .flatten()
            .unwrap_or_default();
        // One that cannot be read is still listed, and counts as unseen.
        let new_text = new
            .filter(is_file)
            .and_then(|new| target.read_text(&new.path).ok()?);
        let emptied = new_text.as_deref() == Some("");
        let new_text = new_text.unwrap_or_default();
        let Diff {
            added,
            deleted,
            hunks,
        } = Diff::between(&old_text, &new_text);
        Ok(Self {
            old: old.cloned(),
            new: new.cloned(),
            old_text,
            new_text,
            added,
            deleted,
            emptied,
            hunks,
        })
    }

    pub fn path(&self) -> &str {
        self.new
            .as_ref()
            .or(self.old.as_ref())
            .map_or("", |entry| &entry.path)
    }

    /// The path before a rename.
    pub fn former_path(&self) -> Option<&str> {
        self.old
            .as_ref()
            .map(|old| old.path.as_str())
            .filter(|old| *old != self.path())
    }

    /// As git writes it: `A`, `M`, `D` or `R`.
    pub fn letter(&self) -> char {
        match (&self.old, &self.new) {
            (None, _) => 'A',
            (_, None) => 'D',
            _ if self.former_path().is_some() => 'R',
            _ => 'M',
        }
    }

    /// The old and new mode as git writes them, if they differ.
    fn modes(&self) -> Option<[&'static str; 2]> {
        let [old, new] = [self.old.as_ref()?, self.new.as_ref()?].map(|entry| match entry.kind {
            Kind::File => "100644",
            Kind::Executable => "100755",
            Kind::Link => "120000",
        });
        (old != new).then_some([old, new])
    }

    pub fn patch(&self) -> String {
        let modes = self
            .modes()
            .map(|[old, new]| format!("old mode {old}\nnew mode {new}\n"))
            .unwrap_or_default();
        let path = printable(self.path());
        let former = self.former_path().map_or(path.clone(), printable);
        let old = self
            .old
            .as_ref()
            .map_or("/dev/null".into(), |_| format!("a/{former}"));
        let new = self
            .new
            .as_ref()
            .map_or("/dev/null".into(), |_| format!("b/{path}"));
        format!(
            "diff --git a/{former} b/{path}\n{modes}--- {old}\n+++ {new}\n{}",
            self.hunks
        )
    }
}

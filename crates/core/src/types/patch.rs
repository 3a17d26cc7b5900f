//! A change to text files, as whole lines.

mod join;
mod unified;

pub use self::unified::Hunk;
use super::{BlobId, RelativePath};

/// How many unchanged lines an edit keeps on each side.
pub const CONTEXT_LINES: usize = 3;

/// A change to some files of a target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patch {
    /// Sorted by path.
    pub files: Vec<FilePatch>,
}

/// A change to one file.
#[derive(Clone, Debug, PartialEq)]
pub struct FilePatch {
    pub path: RelativePath,
    /// The content that it applies to; `None` if it makes the file.
    pub before: Option<BlobId>,
    /// The content that it gives; `None` if it removes the file.
    pub after: Option<BlobId>,
    pub executable: bool,
    /// In order, with unchanged lines between any two.
    pub edits: Vec<LineEdit>,
}

/// Lines that replace others. Every line has its own line end, which only a file's last may lack.
#[derive(Clone, Debug, PartialEq)]
pub struct LineEdit {
    /// In the old file and from 1: the first line that is removed, or the line that the added ones go before.
    pub line: u32,
    pub removed: Vec<String>,
    pub added: Vec<String>,
    /// Up to three unchanged lines on each side, as far as the next edit.
    pub above: Vec<String>,
    pub below: Vec<String>,
}

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn touches(&self, path: &str) -> bool {
        self.files.iter().any(|file| file.path == path)
    }

    /// Whether the two change a file in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.files.iter().any(|file| other.touches(&file.path))
    }
}

impl FilePatch {
    /// `None` if the text lacks a line that it removes. A file that is not there is an empty text.
    pub fn applied_to(&self, text: &str) -> Option<String> {
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let (mut patched, mut next) = (String::new(), 0);
        for edit in &self.edits {
            patched.extend(lines.get(next..edit.start())?.iter().copied());
            next = edit.end();
            if lines.get(edit.start()..next)? != edit.removed {
                return None;
            }
            patched.extend(edit.added.iter().map(String::as_str));
        }
        patched.extend(lines[next..].iter().copied());
        Some(patched)
    }

    /// The change that undoes it.
    pub fn reversed(&self) -> Self {
        let (mut added, mut removed) = (0, 0);
        let undo = |edit: &LineEdit| {
            let line = (edit.line as usize + added).saturating_sub(removed) as u32;
            added += edit.added.len();
            removed += edit.removed.len();
            LineEdit {
                line,
                removed: edit.added.clone(),
                added: edit.removed.clone(),
                ..edit.clone()
            }
        };
        Self {
            path: self.path.clone(),
            before: self.after.clone(),
            after: self.before.clone(),
            executable: self.executable,
            edits: self.edits.iter().map(undo).collect(),
        }
    }
}

impl LineEdit {
    /// The index of its first line in the old file.
    fn start(&self) -> usize {
        (self.line as usize).saturating_sub(1)
    }

    /// The index of the line after those that it removes.
    fn end(&self) -> usize {
        self.start() + self.removed.len()
    }
}

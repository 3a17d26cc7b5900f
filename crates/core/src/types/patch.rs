//! A change to text files, as whole lines.

use super::{BlobId, RelativePath};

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
    /// As a unified diff. `prefix` is the target's path from the top of its repository.
    pub fn diff(&self, _prefix: &str) -> String {
        String::new()
    }
}

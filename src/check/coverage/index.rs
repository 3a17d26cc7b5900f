//! Every non-blank line of the project, by hash, so that any output can be traced to its source.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use rayon::prelude::*;

use crate::workspace::{Change, Kind, Target, Tree};

/// A file's lines, or the lines that the change deleted from it.
pub(super) struct Document {
    pub path: String,
    pub lines: Vec<u64>,
}

/// A text file that can be in scope.
pub struct Measure {
    /// Its text, and then what a change deleted from it.
    pub(super) documents: Range<u32>,
    /// Which lines of its text count; `None` is all. Every deleted line counts.
    pub(super) counted: Option<Vec<u32>>,
    /// How much there is to read.
    pub bytes: usize,
}

impl Measure {
    /// The document of its deleted lines.
    pub(super) fn deleted(&self) -> Option<u32> {
        self.documents.clone().nth(1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Occurrence {
    pub hash: u64,
    pub document: u32,
    pub line: u32,
}

#[derive(Default)]
pub struct Index {
    pub(super) root: PathBuf,
    pub(super) documents: Vec<Document>,
    pub(super) measures: HashMap<String, Measure>,
    /// Sorted.
    occurrences: Vec<Occurrence>,
}

/// The hash of each end of a line, whitespace aside, from the shortest up, with where it starts.
/// Tools put numbers and names in front of a line, so it is found by its end.
pub(super) fn suffix_hashes(line: &str) -> impl Iterator<Item = (usize, u64)> {
    let bytes = line
        .bytes()
        .enumerate()
        .rev()
        .filter(|(_, byte)| !byte.is_ascii_whitespace());
    // FNV-1a.
    bytes.scan(0xcbf2_9ce4_8422_2325_u64, |hash, (start, byte)| {
        *hash = (*hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        Some((start, *hash))
    })
}

/// Each non-blank line's index in the text, and its hash.
fn hashes(text: &str) -> Vec<(usize, u64)> {
    text.lines()
        .enumerate()
        .filter_map(|(index, line)| Some((index, suffix_hashes(line).last()?.1)))
        .collect()
}

impl Index {
    pub fn build(target: &Target, tree: &Tree, change: Option<&Change>) -> Self {
        let mut index = Self {
            root: target.root.clone(),
            ..Self::default()
        };
        let files = tree
            .entries()
            .par_iter()
            .with_min_len(64)
            .filter(|entry| entry.kind != Kind::Link);
        let read: Vec<_> = files
            .map(|entry| {
                let text = target.read_text(&entry.path);
                (
                    entry,
                    text.map(|text| {
                        text.map(|text| (hashes(&text), text.len()))
                            .unwrap_or_default()
                    }),
                )
            })
            .collect();
        let changed = |path: &str| change.and_then(|change| change.0.get(path));
        for (entry, read) in read {
            match (read, changed(&entry.path)) {
                // It has no line that could be seen, and is reported so rather than dropped. It weighs
                // nothing, since an agent of its own could only come back inconclusive.
                (Err(_), _) => index.add(&entry.path, vec![Vec::new()], None, 0),
                (Ok((lines, bytes)), None) if !lines.is_empty() => {
                    index.add(&entry.path, vec![lines], None, bytes)
                }
                _ => {}
            }
        }
        for (path, file) in change.into_iter().flat_map(|change| &change.0) {
            let present = hashes(&file.new_text);
            let added = present
                .iter()
                .zip(0..)
                .filter(|((line, _), _)| file.added.binary_search(line).is_ok());
            let added: Vec<u32> = added.map(|(_, rank)| rank).collect();
            let mut deleted = hashes(&file.old_text);
            deleted.retain(|(line, _)| {
                file.deleted
                    .binary_search_by_key(line, |(old, _)| *old)
                    .is_ok()
            });
            let counted = match added.is_empty() && deleted.is_empty() {
                false => Some(added),
                // A bare rename: the file itself is all there is to see.
                true if !present.is_empty() => None,
                true => continue,
            };
            if !index.measures.contains_key(path) {
                index.add(path, vec![present, deleted], counted, file.patch().len());
            }
        }
        index.finish()
    }

    fn add(
        &mut self,
        path: &str,
        documents: Vec<Vec<(usize, u64)>>,
        counted: Option<Vec<u32>>,
        bytes: usize,
    ) {
        let first = self.documents.len() as u32;
        for lines in documents {
            let document = self.documents.len() as u32;
            self.occurrences
                .extend(lines.iter().zip(0..).map(|((_, hash), line)| Occurrence {
                    hash: *hash,
                    document,
                    line,
                }));
            self.documents.push(Document {
                path: path.into(),
                lines: lines.into_iter().map(|(_, hash)| hash).collect(),
            });
        }
        let measure = Measure {
            documents: first..self.documents.len() as u32,
            counted,
            bytes,
        };
        self.measures.insert(path.into(), measure);
    }

    fn finish(mut self) -> Self {
        self.occurrences.par_sort_unstable();
        self
    }

    /// `None` for what has no line to see: a binary or empty file, or a link.
    pub fn measure(&self, path: &str) -> Option<&Measure> {
        self.measures.get(path)
    }

    /// Sorted by document and line.
    pub(super) fn occurrences(&self, hash: u64) -> &[Occurrence] {
        let rest = &self.occurrences[self.occurrences.partition_point(|found| found.hash < hash)..];
        &rest[..rest.partition_point(|found| found.hash == hash)]
    }

    #[cfg(test)]
    pub(super) fn of(files: &[(String, String)]) -> Self {
        let mut index = Self {
            root: "/project".into(),
            ..Self::default()
        };
        files
            .iter()
            .for_each(|(path, text)| index.add(path, vec![hashes(text)], None, text.len()));
        index.finish()
    }
}

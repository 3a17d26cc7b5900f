//! One patch that does what several do in turn. It needs no file, since edits hold the lines that
//! they remove and those around them.

use std::collections::BTreeMap;

use super::{CONTEXT_LINES, FilePatch, LineEdit, Patch};

/// No file that is patched has more, so a stored patch that names such a line is damaged.
const MAX_LINES: usize = 16 << 20;

impl Patch {
    /// `patches` are in the order in which they were made. `None` if one changes a file that an
    /// earlier one does, and was not made on top of it.
    pub fn join<'a>(patches: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        let mut by_path: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for file in patches.into_iter().flat_map(|patch| &patch.files) {
            by_path.entry(&file.path).or_default().push(file);
        }
        let files = by_path.values().map(|steps| join(steps));
        let mut files = files.collect::<Option<Vec<_>>>()?;
        files.retain(|file| file.before != file.after);
        Some(Self { files })
    }
}

fn join(steps: &[&FilePatch]) -> Option<FilePatch> {
    let (first, last) = (steps.first()?, steps.last()?);
    if steps.windows(2).any(|two| two[0].after != two[1].before) {
        return None;
    }
    let mut file = PartlyKnown::default();
    for step in steps {
        // From the end, so that no edit moves the next.
        for edit in step.edits.iter().rev() {
            file.edit(edit)?;
        }
    }
    let existing = if first.before.is_some() { first } else { last };
    Some(FilePatch {
        path: first.path.clone(),
        before: first.before.clone(),
        after: last.after.clone(),
        executable: existing.executable,
        edits: file.edits(),
    })
}

#[derive(Clone, Copy)]
enum Line<'a> {
    /// By its index in the first text.
    Kept(usize),
    Added(&'a str),
}

/// A file as far as its edits reach.
#[derive(Default)]
struct PartlyKnown<'a> {
    /// The lines of its first text that some edit shows.
    old: Vec<Option<&'a str>>,
    now: Vec<Line<'a>>,
}

impl<'a> PartlyKnown<'a> {
    fn edit(&mut self, edit: &'a LineEdit) -> Option<()> {
        let top = edit.start().checked_sub(edit.above.len())?;
        let bottom = Some(edit.end() + edit.below.len()).filter(|it| *it <= MAX_LINES)?;
        while self.now.len() < bottom {
            self.now.push(Line::Kept(self.old.len()));
            self.old.push(None);
        }
        let shown = edit.above.iter().chain(&edit.removed).chain(&edit.below);
        for (line, text) in self.now[top..].iter().zip(shown) {
            if let Line::Kept(index) = line {
                self.old[*index] = Some(text);
            }
        }
        let added = edit.added.iter().map(|text| Line::Added(text));
        self.now.splice(edit.start()..edit.end(), added);
        Some(())
    }

    /// Where each run of changed lines starts and ends in the first text, and what it has become.
    fn changes(&self) -> Vec<(usize, usize, Vec<&'a str>)> {
        let (mut changes, mut start, mut added) = (Vec::new(), 0, Vec::new());
        for line in self.now.iter().chain(&[Line::Kept(self.old.len())]) {
            let next = match *line {
                Line::Added(text) => {
                    added.push(text);
                    continue;
                }
                Line::Kept(index) => index,
            };
            // A later patch may have put back what an earlier one removed.
            let mut end = next;
            while start < end && (added.pop_if(|it| self.old[end - 1] == Some(*it))).is_some() {
                end -= 1;
            }
            let pairs = self.old[start..end].iter().zip(&added);
            let same = pairs.take_while(|(old, new)| **old == Some(**new)).count();
            if start + same < end || same < added.len() {
                changes.push((start + same, end, added.split_off(same)));
            }
            added.clear();
            start = next + 1;
        }
        changes
    }

    fn edits(&self) -> Vec<LineEdit> {
        let changes = self.changes();
        let known = |line: &Option<&str>| line.map(String::from);
        let edit = |(at, (start, end, added)): (usize, &(usize, usize, Vec<&str>))| {
            let top = at.checked_sub(1).map_or(0, |last| changes[last].1);
            let bottom = changes.get(at + 1).map_or(self.old.len(), |next| next.0);
            let above = self.old[top..*start].iter().rev().take(CONTEXT_LINES);
            let mut above: Vec<_> = above.map_while(known).collect();
            above.reverse();
            let below = self.old[*end..bottom].iter().take(CONTEXT_LINES);
            LineEdit {
                line: *start as u32 + 1,
                removed: self.old[*start..*end].iter().map_while(known).collect(),
                added: added.iter().map(|text| text.to_string()).collect(),
                above,
                below: below.map_while(known).collect(),
            }
        };
        changes.iter().enumerate().map(edit).collect()
    }
}

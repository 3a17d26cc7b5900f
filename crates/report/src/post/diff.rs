//! The lines of a pull request that can take a comment. One bad place loses a whole review, so each
//! is tested here first.

use std::collections::{BTreeMap, HashMap};

use doublecheck_core::types::Finding;
use doublecheck_core::types::life::short_id;
use doublecheck_core::types::text::squeeze;

/// One changed file, as a forge lists it.
pub struct PullFile {
    pub path: String,
    pub former_path: Option<String>,
    /// Its blob id at the head, which is empty if the file is removed.
    pub id: Option<String>,
    /// That of a binary or very large file is empty.
    pub hunks: String,
}

/// The lines of a pull request that can take a comment.
pub struct PullDiff {
    files: BTreeMap<String, Patch>,
    /// Whether the forge listed every changed file.
    is_whole: bool,
}

/// Lines of one hunk.
#[derive(Clone)]
pub struct Place {
    /// From the top of the repository.
    pub path: String,
    pub side: Side,
    pub first: u32,
    pub last: u32,
}

/// Which version of a file lines are numbered in.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Old,
    New,
}

#[derive(Default)]
struct Patch {
    former_path: Option<String>,
    /// Empty if the file is removed.
    id: Option<String>,
    /// Deleted lines, by their number in the old file.
    left: HashMap<u32, Row>,
    /// Added and unchanged lines, by their number in the new file.
    right: HashMap<u32, Row>,
}

/// One line of a diff.
pub struct Row {
    hunk: usize,
    /// Its number in each file. In a file that lacks it, that is the next line's.
    pub old: u32,
    pub new: u32,
    pub is_unchanged: bool,
    /// Without its line feed, but with any carriage return.
    pub text: String,
    code: String,
}

/// A line as it is compared. An excerpt keeps only the start of a long one.
pub fn code(line: &str) -> String {
    let start: String = line
        .trim_start_matches('\u{feff}')
        .chars()
        .take(300)
        .collect();
    squeeze(&start)
}

impl Patch {
    fn side(&self, side: Side) -> &HashMap<u32, Row> {
        match side {
            Side::Old => &self.left,
            Side::New => &self.right,
        }
    }

    fn parse(text: &str) -> Self {
        let (mut patch, mut next, mut hunk) = (Self::default(), None::<(u32, u32)>, 0);
        for line in text.split('\n') {
            if let Some(header) = line.strip_prefix("@@ ") {
                let start = |range: &str| range.get(1..)?.split(',').next()?.parse().ok();
                let mut starts = header.split(' ').map(start);
                next = starts.next().flatten().zip(starts.next().flatten());
                hunk += 1;
                continue;
            }
            let (Some((old, new)), Some((sign, text))) = (&mut next, line.split_at_checked(1))
            else {
                continue;
            };
            let row = Row {
                hunk,
                old: *old,
                new: *new,
                is_unchanged: sign == " ",
                text: text.into(),
                code: code(text),
            };
            match sign {
                "-" => patch.left.insert(*old, row),
                "+" | " " => patch.right.insert(*new, row),
                _ => continue,
            };
            *old = old.saturating_add((sign != "+").into());
            *new = new.saturating_add((sign != "-").into());
        }
        patch
    }
}

impl PullDiff {
    pub fn new(files: Vec<PullFile>, is_whole: bool) -> Self {
        let entry = |file: PullFile| {
            let patch = Patch {
                former_path: file.former_path,
                id: file.id,
                ..Patch::parse(&file.hunks)
            };
            (file.path, patch)
        };
        let files = files.into_iter().map(entry).collect();
        Self { files, is_whole }
    }

    /// A changed file's path before the change.
    pub fn former_path<'a>(&'a self, path: &'a str) -> &'a str {
        let former = self
            .files
            .get(path)
            .and_then(|it| it.former_path.as_deref());
        former.unwrap_or(path)
    }

    /// Whether a changed file has this content at the head.
    pub fn has_content(&self, path: &str, id: &str) -> bool {
        self.files.get(path).and_then(|it| it.id.as_deref()) == Some(id)
    }

    /// `None` unless one hunk shows every line.
    pub fn rows(&self, place: &Place) -> Option<Vec<&Row>> {
        let rows = self.files.get(&place.path)?.side(place.side);
        let hunk = rows.get(&place.first)?.hunk;
        let row = |line| rows.get(&line).filter(|row| row.hunk == hunk);
        (place.first..=place.last).map(row).collect()
    }

    pub fn files_below(&self, prefix: &str) -> usize {
        self.files
            .keys()
            .filter(|path| path.starts_with(prefix))
            .count()
    }

    pub fn touches(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    /// What the pull request makes of a path, if it changes it: the start of a file's blob id,
    /// nothing for a file that it removes, or a hash of its changes below a folder.
    pub fn id_of(&self, path: &str) -> Option<String> {
        if let Some(patch) = self.files.get(path) {
            return Some(short_id(patch.id.as_ref()?).into());
        }
        let folder = match path {
            "." => String::new(),
            _ => format!("{path}/"),
        };
        let below = self.files.range(folder.clone()..);
        let mut hasher = blake3::Hasher::new();
        for (path, patch) in below.take_while(|(path, _)| path.starts_with(&folder)) {
            hasher.update(format!("{path}\0{}\0", patch.id.as_ref()?).as_bytes());
        }
        (hasher.count() > 0).then(|| short_id(&hasher.finalize().to_hex()).into())
    }

    /// The file's path at the head.
    pub fn follow<'a>(&'a self, path: &'a str) -> &'a str {
        let renamed = |(_, patch): &(_, &Patch)| patch.former_path.as_deref() == Some(path);
        match self.touches(path) {
            true => path,
            false => self
                .files
                .iter()
                .find(renamed)
                .map_or(path, |(path, _)| path),
        }
    }

    /// Whether it is certain that the pull request leaves this file alone.
    pub fn leaves_alone(&self, path: &str) -> bool {
        self.is_whole && !self.touches(self.follow(path))
    }

    /// The [`code`] of each line deleted from a file.
    pub fn deleted(&self, path: &str) -> impl Iterator<Item = &str> {
        let rows = self
            .files
            .get(path)
            .into_iter()
            .flat_map(|patch| patch.left.values());
        rows.map(|row| &*row.code)
    }

    /// Where a comment on the finding goes, if it is in the diff.
    pub fn place(&self, path: &str, finding: &Finding) -> Option<Place> {
        let patch = self.files.get(path)?;
        let (side, start, end) = match finding.deleted_line {
            Some(line) => {
                let quoted = finding
                    .quote
                    .as_deref()
                    .map_or(1, |quote| quote.lines().count());
                (
                    Side::Old,
                    line,
                    line.saturating_add(quoted.max(1) as u32 - 1),
                )
            }
            None => (Side::New, finding.line?, finding.end_line.or(finding.line)?),
        };
        let rows = patch.side(side);
        let excerpt: HashMap<u32, String> = finding
            .excerpt
            .iter()
            .flat_map(|excerpt| (excerpt.first_line..=u32::MAX).zip(&excerpt.lines))
            .filter(|(_, text)| !text.contains("[redacted]"))
            .map(|(line, text)| (line, code(text)))
            .collect();
        // The row for a line of the inspected file, if it holds the same code `shift` lines away.
        let row = |line: u32, shift: i64| {
            let at = u32::try_from(i64::from(line) + shift).ok()?;
            let row = rows.get(&at)?;
            excerpt
                .get(&line)
                .is_none_or(|code| *code == row.code)
                .then_some((at, row.hunk))
        };
        let span = |shift| {
            let lines = (start..=end.max(start)).take(1000);
            let mut found = lines.filter_map(|line| row(line, shift));
            let (first, hunk) = found.next()?;
            let last = found.take_while(|(_, other)| *other == hunk).last();
            Some((first, last.map_or(first, |(line, _)| line)))
        };
        // The checkout may have been a merge commit, whose lines are numbered differently.
        let moved = || {
            let shifts = rows.keys().map(|at| i64::from(*at) - i64::from(start));
            let mut fitting =
                shifts.filter(|shift| excerpt.keys().all(|line| row(*line, *shift).is_some()));
            let only = fitting
                .next()
                .filter(|_| excerpt.len() > 1 && fitting.next().is_none());
            span(only?)
        };
        let (first, last) = span(0).or_else(moved)?;
        Some(Place {
            path: path.into(),
            side,
            first,
            last,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn each_row_is_the_line_of_its_number(hunks in vec((0..5_usize, vec(("[-+ ]", "a|é|@@ -1 |-|"), 1..6)), 0..4)) {
            let (mut old, mut new, mut text, mut shown) = (Vec::new(), Vec::new(), String::new(), 0);
            for (gap, rows) in &hunks {
                old.extend(vec!["gap"; *gap]);
                new.extend(vec!["gap"; *gap]);
                let length = |other| rows.iter().filter(|(sign, _)| sign != other).count();
                text += &format!("@@ -{},{} +{},{} @@ fn a\n", old.len() + 1, length("+"), new.len() + 1, length("-"));
                for (sign, line) in rows {
                    text += &format!("{sign}{line}\n\\ No newline at end of file\n");
                    old.extend((sign != "+").then_some(&**line));
                    new.extend((sign != "-").then_some(&**line));
                    shown += 1;
                }
            }
            let patch = Patch::parse(&text);
            prop_assert_eq!(patch.left.len() + patch.right.len(), shown);
            for (rows, lines) in [(&patch.left, &old), (&patch.right, &new)] {
                for (line, row) in rows {
                    prop_assert_eq!(&code(lines[*line as usize - 1]), &row.code);
                }
            }
        }
    }
}

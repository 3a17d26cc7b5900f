//! A patch in the form that `git apply` takes.

use std::fmt::Write;

use super::{FilePatch, LineEdit, Patch};
use crate::types::text;

/// Edits that are near each other, with the unchanged lines around them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk<'a> {
    /// From 1. With no lines on its side, it is the line before.
    pub old_start: usize,
    pub old_lines: usize,
    pub new_start: usize,
    pub new_lines: usize,
    /// Each with its own line end, after a space, `-` or `+`.
    pub lines: Vec<(char, &'a str)>,
}

impl Hunk<'_> {
    pub fn header(&self) -> String {
        format!(
            "@@ -{},{} +{},{} @@",
            self.old_start, self.old_lines, self.new_start, self.new_lines
        )
    }
}

impl Patch {
    /// As a unified diff. `prefix` is the target's path from the top of its repository.
    pub fn diff(&self, prefix: &str) -> String {
        let mut diff = String::new();
        for file in &self.files {
            file.write(prefix, &mut diff);
        }
        diff
    }
}

impl FilePatch {
    pub fn hunks(&self) -> Vec<Hunk<'_>> {
        let gap = |a: &LineEdit, b: &LineEdit| b.start().saturating_sub(a.end());
        let are_near = |a: &LineEdit, b: &LineEdit| gap(a, b) <= a.below.len() + b.above.len();
        let (mut hunks, mut old_total, mut new_total) = (Vec::new(), 0, 0);
        for edits in self.edits.chunk_by(are_near) {
            let mut lines = Vec::new();
            for (at, edit) in edits.iter().enumerate() {
                // What lies between two edits may be both below one and above the other.
                let shown = at.checked_sub(1).map_or(0, |last| {
                    edits[last].below.len() + edit.above.len() - gap(&edits[last], edit)
                });
                lines.extend(marked(' ', &edit.above).skip(shown));
                lines.extend(marked('-', &edit.removed));
                lines.extend(marked('+', &edit.added));
                lines.extend(marked(' ', &edit.below));
            }
            let without = |mark| lines.iter().filter(|line| line.0 != mark).count();
            let (old_lines, new_lines) = (without('+'), without('-'));
            let start = edits[0].start().saturating_sub(edits[0].above.len());
            hunks.push(Hunk {
                old_start: start + usize::from(old_lines > 0),
                old_lines,
                new_start: (start + new_total).saturating_sub(old_total)
                    + usize::from(new_lines > 0),
                new_lines,
                lines,
            });
            old_total += old_lines;
            new_total += new_lines;
        }
        hunks
    }

    fn write(&self, prefix: &str, diff: &mut String) {
        let [old, new] = ["a", "b"].map(|side| quote(&format!("{side}/{prefix}{}", self.path)));
        let mode = if self.executable { "100755" } else { "100644" };
        let _ = writeln!(diff, "diff --git {old} {new}");
        let (old, new) = match (&self.before, &self.after) {
            (None, _) => {
                let _ = writeln!(diff, "new file mode {mode}");
                ("/dev/null", &*new)
            }
            (_, None) => {
                let _ = writeln!(diff, "deleted file mode {mode}");
                (&*old, "/dev/null")
            }
            _ => (&*old, &*new),
        };
        if !self.edits.is_empty() {
            let _ = writeln!(diff, "--- {old}\n+++ {new}");
        }
        for hunk in self.hunks() {
            let _ = writeln!(diff, "{}", hunk.header());
            for (mark, line) in hunk.lines {
                let _ = write!(diff, "{mark}{line}");
                if !line.ends_with('\n') {
                    diff.push_str("\n\\ No newline at end of file\n");
                }
            }
        }
    }
}

fn marked(mark: char, lines: &[String]) -> impl Iterator<Item = (char, &str)> {
    lines.iter().map(move |line| (mark, line.as_str()))
}

/// In C's quotes, if git would otherwise not find where the name ends or a terminal would act on it.
fn quote(name: &str) -> String {
    let mut quoted = String::new();
    for c in name.chars() {
        if c.is_control() || text::is_active(c) {
            for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(quoted, "\\{byte:03o}");
            }
        } else {
            quoted.extend(matches!(c, '"' | '\\').then_some('\\'));
            quoted.push(c);
        }
    }
    match quoted.contains([' ', '\\']) {
        true => format!("\"{quoted}\""),
        false => quoted,
    }
}

//! Which fields of a fix are redacted, and how a patch shows that it was.

use super::fields::{Redact, RedactionCache};
use super::{MARK, redact_lines};
use crate::types::fix::Fix;
use crate::types::patch::{FilePatch, LineEdit, Patch};

impl Redact for Fix {
    fn redact(&mut self, cache: &mut RedactionCache) {
        let Self {
            reason,
            report,
            tests_reason,
            patch,
            // These hold no text.
            outcome: _,
            tests: _,
            attempts: _,
            after: _,
        } = self;
        reason.redact(cache);
        report.redact(cache);
        tests_reason.redact(cache);
        patch.redact(cache);
    }
}

impl Patch {
    /// Whether redaction altered it. It can then be read, but must not be offered for applying.
    pub fn is_redacted(&self) -> bool {
        let ids = self.files.iter().flat_map(|it| [&it.before, &it.after]);
        ids.flatten().any(|id| *id == MARK)
    }
}

impl Redact for Patch {
    fn redact(&mut self, cache: &mut RedactionCache) {
        let Self { files } = self;
        files.redact(cache);
    }
}

impl Redact for FilePatch {
    fn redact(&mut self, cache: &mut RedactionCache) {
        let Self {
            before,
            after,
            edits,
            // Tools need it whole.
            path: _,
            executable: _,
        } = self;
        let whole = edits.clone();
        edits.redact(cache);
        // The edits no longer lead from the one content to the other.
        if *edits != whole {
            for id in before.iter_mut().chain(after) {
                *id = MARK.into();
            }
        }
    }
}

impl Redact for LineEdit {
    fn redact(&mut self, _: &mut RedactionCache) {
        let Self {
            removed,
            added,
            above,
            below,
            line: _,
        } = self;
        // A key spans lines, so each side is read as its own file has it, before any line is hidden.
        let sides = [&*removed, &*added].map(|changed| {
            let lines = above.iter().chain(changed).chain(&*below);
            let mut texts: Vec<_> = lines.map(|line| without_end(line).to_owned()).collect();
            redact_lines(&mut texts);
            texts
        });
        for (changed, texts) in [removed, added].into_iter().zip(sides) {
            let lines = above.iter_mut().chain(changed).chain(&mut *below);
            for (line, text) in lines.zip(texts) {
                // What one side hid of the lines that both have stays hidden.
                if without_end(line) != MARK {
                    line.replace_range(..without_end(line).len(), &text);
                }
            }
        }
    }
}

fn without_end(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

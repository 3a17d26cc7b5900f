//! What a session is told of the project's standards when it starts.

use super::Hook;
use crate::rules;
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::{one_line, printable};
use doublecheck_core::types::{Hinted, tr};
use doublecheck_core::workspace::{Revision, Tree};
use doublecheck_inspect::check::{CHECKS_DIR, CheckFile, CheckSource};

/// Together they leave room for the rest of the answer in what a host shows its model whole.
const CHECKS_BYTES: usize = 4000;
const RULES_BYTES: usize = 3000;
const SUMMARY_CHARS: usize = 160;
const LINE_CHARS: usize = 400;

impl Hook<'_> {
    /// The checks and the rules, a line each. Trouble with either is told, and is no error.
    pub(super) fn briefing(&self, tree: &Tree) -> Option<String> {
        let parts = self.brief_on_checks(tree).into_iter();
        let parts: Vec<_> = parts.chain(self.brief_on_rules()).collect();
        (!parts.is_empty()).then(|| parts.join("\n"))
    }

    fn brief_on_checks(&self, tree: &Tree) -> Option<String> {
        let language = self.project.policy.language;
        let loaded = self.project.target().and_then(|target| {
            let source = CheckSource {
                target,
                revision: Revision::Working,
                tree,
                directories: &[],
                user: Some(&self.project.env),
            };
            source.load_with_own(&mut Vec::new())
        });
        let mut files = match loaded {
            Ok(files) => files,
            Err(error) => {
                let why = one_line(&redact(&Hinted::flatten(&error)), LINE_CHARS);
                return Some(tr!(
                    language,
                    "The project's checks cannot be read, so none runs: {why}. Tell the user.",
                    "无法读取项目的检查，因此都不会运行：{why}。请告知用户。"
                ));
            }
        };
        files.retain(|file| !file.check.as_ref().is_ok_and(|check| !check.enabled));
        // A broken one must not be among those that are cut off.
        files.sort_by_key(|file| file.check.is_ok());
        let heading = tr!(
            language,
            "Code in this project is held to these checks, whose full text is in {CHECKS_DIR}. Write code that passes them:",
            "本项目的代码须通过以下检查，全文见 {CHECKS_DIR}。请编写能通过这些检查的代码："
        );
        let lines = files.iter().map(|file| self.line_of(file));
        self.list(heading, lines, CHECKS_BYTES, "doublecheck checks")
    }

    fn line_of(&self, file: &CheckFile) -> String {
        let (language, id, root) = (self.project.policy.language, file.id(), &self.project.root);
        let check = match &file.check {
            Ok(check) => check,
            Err(why) => {
                return tr!(
                    language,
                    "{id} is broken and cannot run; tell the user: {why}",
                    "{id} 已损坏，无法运行，请告知用户：{why}"
                );
            }
        };
        let scope = match one_line(&check.header.paths.join(", "), 80) {
            paths if paths.is_empty() => paths,
            paths => format!(" ({paths})"),
        };
        let path = file.path.strip_prefix(root).unwrap_or(&file.path);
        let place = match path.starts_with(CHECKS_DIR) {
            true => String::new(),
            false => format!(" [{}]", path.display()),
        };
        // A secret that is cut short would not be recognised.
        let summary = redact(&file.summary(SUMMARY_CHARS + LINE_CHARS));
        format!("{id}{scope}: {}{place}", one_line(&summary, SUMMARY_CHARS))
    }

    /// A file that cannot be read is told of where the rules are checked.
    fn brief_on_rules(&self) -> Option<String> {
        let heading = tr!(
            self.project.policy.language,
            "Keep this project's rules:",
            "请遵守本项目的规则："
        );
        let lines = rules::list(&self.project).ok()?.into_iter();
        let lines = lines.map(|rule| rule.text);
        self.list(heading, lines, RULES_BYTES, "doublecheck rule list")
    }

    /// As many lines as fit in `room` bytes, and the command that shows the rest.
    fn list(
        &self,
        mut text: String,
        lines: impl ExactSizeIterator<Item = String>,
        room: usize,
        command: &str,
    ) -> Option<String> {
        let total = Some(lines.len()).filter(|total| *total > 0)?;
        for (shown, line) in lines.enumerate() {
            let line = one_line(&printable(&redact(&line)), LINE_CHARS);
            if text.len() + line.len() > room {
                let left = total - shown;
                text += &tr!(
                    self.project.policy.language,
                    "\n- and {left} more, which `{command}` shows",
                    "\n- 另有 {left} 条，见 `{command}`"
                );
                break;
            }
            text += &format!("\n- {line}");
        }
        Some(text)
    }
}

//! What every format says of a finding's fix and of its waiver. Each text is inert and bounded.

use std::fmt;

use serde::Serialize;

use super::published;
use doublecheck_core::types::fix::{Fix, FixOutcome, FixTests};
use doublecheck_core::types::patch::{FilePatch, Patch};
use doublecheck_core::types::text::{count, printable};
use doublecheck_core::types::waiver::Waiver;
use doublecheck_core::types::{Finding, Fingerprint, shell};

const MAX_REASON_CHARS: usize = 1000;
const MAX_NAME_CHARS: usize = 100;
const MAX_LINE_CHARS: usize = 500;
const MAX_NAMED_PATCHES: usize = 20;

/// The patch, if there is one to show.
pub fn verified_patch(fix: &Fix) -> Option<&Patch> {
    let patch = fix.patch.as_ref().filter(|it| !it.is_empty());
    patch.filter(|_| fix.outcome == FixOutcome::Verified)
}

/// The patch, if a tool may apply it as it is shown to the files that the run saw.
pub fn applicable(finding: &Finding) -> Option<&Patch> {
    let fix = finding.fix.as_deref().filter(|it| it.after.is_empty())?;
    verified_patch(fix).filter(|patch| !patch.is_redacted())
}

/// `refused: it deletes a test`
pub fn outcome(fix: &Fix) -> String {
    format!("{}: {}", label(fix), explanation(fix))
}

/// The outcome in a few words.
pub fn label(fix: &Fix) -> &'static str {
    match (fix.outcome, fix.tests) {
        (FixOutcome::Verified, FixTests::NotRun) => "verified without tests",
        (FixOutcome::Verified, _) => "verified",
        (FixOutcome::Refused, _) => "refused",
        (FixOutcome::Declined, _) => "declined",
        (FixOutcome::Failed, _) => "failed",
        (FixOutcome::NotReached, _) => "not reached",
    }
}

/// What was proven, or why there is no patch.
pub fn explanation(fix: &Fix) -> String {
    let otherwise = match fix.outcome {
        FixOutcome::Verified => return proof(fix),
        FixOutcome::Refused => "the patch was not accepted",
        FixOutcome::Declined => "the agent changed nothing",
        FixOutcome::Failed => "an agent or a sandbox failed",
        FixOutcome::NotReached => "the run stopped first",
    };
    let reason = reason(&fix.reason).unwrap_or_else(|| otherwise.into());
    match fix.attempts {
        0 | 1 => reason,
        attempts => format!("{reason} (after {attempts} tries)"),
    }
}

fn proof(fix: &Fix) -> String {
    let tests = match fix.tests {
        FixTests::Passed => "pass",
        FixTests::NoWorse => "fail, but no worse than before",
        FixTests::Worse => "are worse than before",
        FixTests::NotRun => "were not run",
    };
    let mut text = format!(
        "a fresh inspector no longer finds the fault, the checks find nothing new in the patched files, and the project's tests {tests}"
    );
    if let Some(reason) = reason(&fix.tests_reason) {
        text += &format!(" ({reason})");
    }
    if !fix.after.is_empty() {
        let named = fix.after.iter().take(MAX_NAMED_PATCHES);
        let mut ids: Vec<_> = named.map(|id| name(id)).collect();
        let more = fix.after.len() - ids.len();
        ids.extend((more > 0).then(|| format!("and {more} more")));
        let relation = match verified_patch(fix) {
            Some(_) => "it was made and verified on top of",
            None => "it has no patch of its own, since the fault goes with",
        };
        text += &format!(
            "; {relation} the {} for {}",
            patches(fix.after.len()),
            ids.join(", ")
        );
    }
    text
}

fn reason(text: &Option<String>) -> Option<String> {
    Some(published::line(text.as_deref()?, MAX_REASON_CHARS)).filter(|it| !it.is_empty())
}

fn name(text: &str) -> String {
    published::line(text, MAX_NAME_CHARS)
}

fn patches(number: usize) -> &'static str {
    if number == 1 { "patch" } else { "patches" }
}

/// The command that applies a run's verified fix, with the patches that it stands on.
pub fn apply_command(finding: &Finding) -> Option<String> {
    let fix = finding.fix.as_deref();
    let fix = fix.filter(|it| it.outcome == FixOutcome::Verified)?;
    // A stored run can hold anything in an id's place.
    let word = |id: &Fingerprint| match id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        true => name(id),
        false => shell::quote(name(id).trim_start_matches('-')),
    };
    let ids = fix.after.iter().chain([&finding.fingerprint]);
    let ids: Vec<_> = ids.map(word).collect();
    Some(format!("doublecheck fix {} --apply", ids.join(" ")))
}

/// `2 of 3 fixes verified (1 without tests)`, if any fix was tried.
pub fn tally<'a>(findings: impl Iterator<Item = &'a Finding>) -> Option<String> {
    let fixes = findings.filter_map(|finding| finding.fix.as_deref());
    let (verified, others): (Vec<_>, Vec<_>) =
        fixes.partition(|fix| fix.outcome == FixOutcome::Verified);
    let tried = verified.len() + others.len();
    let untested = verified.iter().filter(|it| it.tests == FixTests::NotRun);
    let untested = match untested.count() {
        0 => String::new(),
        number => format!(" ({number} without tests)"),
    };
    let noun = if tried == 1 { "fix" } else { "fixes" };
    (tried > 0).then(|| format!("{} of {tried} {noun} verified{untested}", verified.len()))
}

/// `waived by ann: it is meant`
pub fn waived(waiver: &Waiver) -> String {
    let reason = published::line(&waiver.reason, MAX_REASON_CHARS);
    format!("waived by {}: {reason}", name(&waiver.by))
}

/// A patch for a person to read. Its characters are made inert, so it is not one for `git apply`.
#[derive(Serialize)]
pub struct Diff {
    pub lines: Vec<(LineKind, String)>,
}

/// What a line of a [`Diff`] is.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LineKind {
    File,
    Hunk,
    Context,
    Removed,
    Added,
    /// Says how what is shown differs from the patch.
    Remark,
}

impl Diff {
    /// `prefix` goes before each path. What passes `max_lines` is counted.
    pub fn of(patch: &Patch, prefix: &str, max_lines: usize) -> Self {
        let mut all = patch.files.iter().flat_map(|file| file_lines(file, prefix));
        let mut lines: Vec<_> = all.by_ref().take(max_lines).collect();
        let left_out = all.count();
        let remarks = [
            (left_out > 0).then(|| {
                let left_out = count(left_out, "line");
                format!("({left_out} left out; `--format json` has the whole patch)")
            }),
            patch.is_redacted().then(|| {
                "(what may be a secret is redacted here, so do not copy this patch)".into()
            }),
        ];
        lines.extend((remarks.into_iter().flatten()).map(|text| (LineKind::Remark, text)));
        Self { lines }
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = self.lines.iter();
        lines.try_for_each(|(_, line)| writeln!(f, "{line}"))
    }
}

fn file_lines(file: &FilePatch, prefix: &str) -> Vec<(LineKind, String)> {
    let change = match (&file.before, &file.after) {
        (None, _) if file.executable => "new executable file",
        (None, _) => "new file",
        (_, None) => "deleted file",
        _ => "file",
    };
    let heading = shown_line(&format!("{change} {prefix}{}", file.path));
    let mut lines = vec![(LineKind::File, heading)];
    for hunk in file.hunks() {
        lines.push((LineKind::Hunk, hunk.header()));
        for (mark, line) in hunk.lines {
            let kind = match mark {
                '-' => LineKind::Removed,
                '+' => LineKind::Added,
                _ => LineKind::Context,
            };
            let text = line.strip_suffix("\r\n").or(line.strip_suffix('\n'));
            lines.push((kind, shown_line(&format!("{mark}{}", text.unwrap_or(line)))));
            if text.is_none() && kind != LineKind::Context {
                lines.push((LineKind::Remark, "\\ No newline at end of file".into()));
            }
        }
    }
    lines
}

fn shown_line(line: &str) -> String {
    let line = line.replace('\t', "    ");
    published::cut(&printable(&line), MAX_LINE_CHARS)
}

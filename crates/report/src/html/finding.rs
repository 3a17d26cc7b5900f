//! A finding as the pages' scripts are given it.

use serde::Serialize;

use crate::fix::{self, Diff};
use crate::published;
use doublecheck_core::types::Finding;
use doublecheck_core::types::fix::{Fix, FixOutcome, FixTests};
use doublecheck_core::types::text::printable_lines;

const MAX_DIFF_LINES: usize = 400;
const MAX_REPORT_CHARS: usize = 4000;
/// The patches of a page and their agents' reports share about this much.
const SHARED_BYTES: usize = 2 << 20;

/// What `findingCard` of `base.js` draws.
#[derive(Serialize)]
pub struct FindingData {
    #[serde(flatten)]
    finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    shown_fix: Option<ShownFix>,
}

#[derive(Serialize)]
struct ShownFix {
    label: &'static str,
    tone: &'static str,
    explanation: String,
    diff: Option<Diff>,
    report: Option<String>,
    apply: Option<String>,
}

/// How much of a page its fixes have taken.
#[derive(Default)]
pub struct PatchRoom {
    used_bytes: usize,
}

impl FindingData {
    /// `prefix` goes before the patch's paths. `apply` says how to apply the fix, if it is
    /// verified, and what it has between backticks is shown as code.
    pub fn new(
        finding: &Finding,
        prefix: &str,
        apply: Option<String>,
        room: &mut PatchRoom,
    ) -> Self {
        let mut shown = finding.clone();
        (shown.anchor, shown.basis) = (None, None);
        let fix = shown.fix.take();
        shown.waiver = None;
        if let Some(waiver) = published::waiver(finding) {
            shown.reason = Some(fix::waived(waiver));
            shown.waiver.clone_from(&finding.waiver);
        }
        Self {
            finding: shown,
            shown_fix: fix.map(|fix| ShownFix::new(&fix, prefix, apply, room)),
        }
    }
}

impl ShownFix {
    fn new(fix: &Fix, prefix: &str, apply: Option<String>, room: &mut PatchRoom) -> Self {
        let has_room = room.used_bytes < SHARED_BYTES;
        let max_lines = if has_room { MAX_DIFF_LINES } else { 0 };
        let diff = fix::verified_patch(fix).map(|patch| Diff::of(patch, prefix, max_lines));
        let report = fix.report.as_deref().map(str::trim);
        let report = report.filter(|text| has_room && !text.is_empty());
        let report = report.map(|text| published::cut(&printable_lines(text), MAX_REPORT_CHARS));
        let lines = diff.iter().flat_map(|diff| &diff.lines).map(|(_, it)| it);
        // JSON adds a kind and its brackets to each line.
        room.used_bytes += lines.chain(&report).map(|it| it.len() + 16).sum::<usize>();
        Self {
            label: fix::label(fix),
            tone: match (fix.outcome, fix.tests) {
                (FixOutcome::Verified, FixTests::Passed | FixTests::NoWorse) => "good",
                (FixOutcome::Verified, _) => "warn",
                (FixOutcome::Refused | FixOutcome::Failed, _) => "bad",
                (FixOutcome::Declined | FixOutcome::NotReached, _) => "quiet",
            },
            explanation: fix::explanation(fix),
            apply: apply.filter(|_| fix.outcome == FixOutcome::Verified),
            diff,
            report,
        }
    }
}

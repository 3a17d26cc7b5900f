//! What the formats for CI agree on: which findings and checks to show, and where.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::coverage::{self, Pending};
use super::fix;
use doublecheck_core::types::text::{count, is_active, one_line, printable, printable_lines};
use doublecheck_core::types::waiver::Waiver;
use doublecheck_core::types::{CheckResult, Finding, FindingState, Run, Status, Stop};

const MAX_TITLE_CHARS: usize = 240;
const MAX_DETAIL_CHARS: usize = 4000;
pub const MAX_OTHER_PLACES: usize = 20;

/// A finding with its check.
pub type Found<'a> = (&'a CheckResult, &'a Finding);

/// The findings that are new, most severe first.
pub fn new_findings(run: &Run) -> Vec<Found<'_>> {
    let mut found: Vec<_> = run.findings().filter(|(_, it)| it.is_new()).collect();
    found.sort_by_key(|(_, finding)| Reverse(finding.severity));
    found
}

/// The earlier findings that this run left open, without those that have been dismissed since.
pub fn open(check: &CheckResult) -> impl Iterator<Item = &Finding> + Clone {
    (check.open.iter()).filter(|it| it.state != FindingState::Suppressed || waiver(it).is_some())
}

/// Every finding that still stands, most severe first. A service that compares reports takes a
/// missing one for fixed, so known ones are here, and the baseline's that stay open.
pub fn standing(run: &Run) -> Vec<Found<'_>> {
    let open = run
        .checks
        .iter()
        .flat_map(|check| check.open.iter().map(move |finding| (check, finding)));
    let mut listed = HashSet::new();
    let mut found: Vec<_> = run
        .findings()
        .chain(open)
        .filter(|(_, finding)| finding.stands() && listed.insert(&finding.fingerprint))
        .collect();
    found.sort_by_key(|(_, finding)| Reverse(finding.severity));
    found
}

/// Its state, or that it is unfounded.
pub fn state(finding: &Finding) -> String {
    match finding.is_founded() {
        true => finding.state.to_string(),
        false => finding.evidence.to_string(),
    }
}

/// The waiver that keeps a finding from counting.
pub fn waiver(finding: &Finding) -> Option<&Waiver> {
    let is_suppressed = finding.is_founded() && finding.state == FindingState::Suppressed;
    finding.waiver.as_deref().filter(|_| is_suppressed)
}

pub fn waived(run: &Run) -> Vec<Found<'_>> {
    let found = run.findings();
    found.filter(|(_, it)| waiver(it).is_some()).collect()
}

/// Whether a check had work to do and came to no whole verdict.
pub fn is_unfinished(run: &Run, check: &CheckResult) -> bool {
    // In a run from before `cause`, only the reason tells a check that was stopped from an idle one.
    let stopped = |reason: &str| {
        let stops = [Stop::Budget, Stop::Quota, Stop::Interrupted];
        reason == CheckResult::CUT_SHORT || stops.iter().any(|stop| stop.to_string() == reason)
    };
    match (check.status, check.cause) {
        (Status::Skipped, None) => {
            run.stopped.is_some() && check.reason.as_deref().is_none_or(stopped)
        }
        _ => check.is_unfinished(),
    }
}

pub fn unfinished(run: &Run) -> impl Iterator<Item = &CheckResult> {
    run.checks.iter().filter(|check| is_unfinished(run, check))
}

/// Unlike [`unfinished`], this counts the pending files that `--min-coverage` accepts.
pub fn is_incomplete(run: &Run) -> bool {
    let mut checks = run.checks.iter();
    checks.any(|check| is_unfinished(run, check) || coverage::pending(&check.coverage) > 0)
}

/// The headline of a format that has only a list of messages, if any file is pending.
pub fn pending_notice(run: &Run) -> Option<String> {
    let pending = Pending::of(run).if_any()?;
    let advice = coverage::advice(run).map(|advice| format!("; {advice}"));
    let advice = advice.unwrap_or_default();
    Some(format!("the run is incomplete: {pending}{advice}"))
}

/// Whether an unfinished check went wrong or never ran, rather than coming to a part of a verdict.
pub fn is_broken_off(check: &CheckResult) -> bool {
    matches!(check.status, Status::Failed | Status::Skipped)
}

/// What to say of an unfinished check after its name.
pub fn shortfall(check: &CheckResult) -> &'static str {
    match check.status.is_complete() {
        true => "is incomplete",
        false => "has no verdict",
    }
}

/// The status, unless that would hide that a part of the verdict is missing.
pub fn status(check: &CheckResult) -> String {
    match check.status.is_complete() && check.is_unfinished() {
        true => "incomplete".into(),
        false => check.status.to_string(),
    }
}

/// `failed, 3 files pending: timed out`
pub fn outcome(check: &CheckResult) -> String {
    let pending = match coverage::pending(&check.coverage) {
        0 => String::new(),
        files => format!(", {} pending", count(files, "file")),
    };
    format!("{}{pending}{}", status(check), reason(check))
}

/// `: timed out`, or nothing.
pub fn reason(check: &CheckResult) -> String {
    let reason = check.reason.as_deref();
    reason.map_or_else(String::new, |reason| format!(": {}", line(reason, 1000)))
}

/// Lines of a file, by its path from the top of the repository.
pub struct Place {
    pub path: String,
    pub line: u32,
    pub end_line: u32,
}

impl Place {
    pub fn of(run: &Run, finding: &Finding) -> Self {
        if finding.fileless {
            return Self::anchor(run);
        }
        let line = finding.line.unwrap_or(1).max(1);
        Self {
            path: repository_path(run, &finding.path),
            line,
            end_line: finding.end_line.unwrap_or(line).max(line),
        }
    }

    /// Where to show what has no file of its own.
    pub fn anchor(run: &Run) -> Self {
        Self {
            path: repository_path(run, run.anchor.as_deref().unwrap_or("README.md")),
            line: 1,
            end_line: 1,
        }
    }
}

pub fn repository_path(run: &Run, path: &str) -> String {
    match (run.prefix.strip_suffix('/'), path) {
        (Some(folder), ".") => folder.into(),
        _ => format!("{}{path}", run.prefix),
    }
}

/// Inert text on one line.
pub fn line(text: &str, limit: usize) -> String {
    printable(&one_line(text, limit)).into_owned()
}

pub fn title(finding: &Finding) -> String {
    line(&finding.title, MAX_TITLE_CHARS)
}

pub fn detail(finding: &Finding) -> Option<String> {
    let detail = printable_lines(finding.detail.as_deref()?.trim());
    Some(cut(&detail, MAX_DETAIL_CHARS)).filter(|detail| !detail.is_empty())
}

/// The first `limit` characters, and a count of the rest.
pub fn cut(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!(
            "{}… ({} left out)",
            &text[..end],
            count(text[end..].chars().count(), "more character")
        ),
        None => text.into(),
    }
}

/// The title, and what a [`Place`] cannot say.
pub fn headline(run: &Run, finding: &Finding) -> String {
    let path = repository_path(run, &finding.path);
    let path = printable(&path);
    match (finding.deleted_line, finding.fileless) {
        (Some(line), _) => format!("{} (deleted from {path}:{line})", title(finding)),
        (None, true) => format!("{} (about {path})", title(finding)),
        (None, false) => title(finding),
    }
}

/// A finding's other places, each after `prefix` and made inert by `show`.
pub fn also_at(prefix: &str, finding: &Finding, show: fn(&str) -> String) -> Option<String> {
    let places = finding.also_at.iter().take(MAX_OTHER_PLACES);
    let mut places: Vec<_> = places.map(|it| show(&format!("{prefix}{it}"))).collect();
    let more = finding.also_at.len() - places.len();
    places.extend((more > 0).then(|| format!("and {more} more")));
    (!places.is_empty()).then(|| places.join(", "))
}

/// The headline, then the detail, the other places, and the waiver or what came of a fix.
pub fn message(run: &Run, finding: &Finding) -> String {
    let places = also_at(&run.prefix, finding, |place| printable(place).into());
    let parts = [headline(run, finding)].into_iter().chain(detail(finding));
    let parts = parts.chain(places.map(|places| format!("Also at {places}")));
    let waived = waiver(finding).map(|it| format!("This is {}", fix::waived(it)));
    let fixed = (finding.fix.as_ref()).map(|it| format!("Fix {}", fix::outcome(it)));
    let parts = parts.chain(waived).chain(fixed);
    parts.collect::<Vec<_>>().join("\n\n")
}

/// GitHub's runner obeys `##[` anywhere in a log, and JSON escapes only the first 32 of the
/// characters that can act on a terminal, so all of these are written as escapes.
pub fn json(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("a report has only string keys");
    let mut inert = String::with_capacity(json.len() + 1);
    for c in json.replace("##[", "#\\u0023[").chars() {
        match c != '\n' && is_active(c) {
            true => inert += &format!("\\u{:04x}", c as u32),
            false => inert.push(c),
        }
    }
    inert + "\n"
}

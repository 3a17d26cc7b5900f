//! Settles what an agent left into a status. Clean is never a fallback.

use doublecheck_guest::layout::SCRATCH;

use super::{FINDINGS_FILE, REPORT_FILE, findings};
use crate::model::{CheckResult, Status, text};
use crate::runner::Outcome;

/// The result, and the bytes to store as its report.
pub fn settle(name: &str, mut outcome: Outcome) -> (CheckResult, Vec<u8>) {
    let report = outcome.files.remove(REPORT_FILE);
    let failure = match (&outcome.ending, &report) {
        (Err(failure), _) => Some(failure.to_string()),
        (_, None) => Some(format!(
            "agent exited 0 but wrote no {REPORT_FILE} (work dir: {SCRATCH})"
        )),
        (_, Some(Err(why))) => Some(format!("{REPORT_FILE} {why}")),
        (_, Some(Ok(report))) if !has_body(report) => Some(format!(
            "agent exited 0 but left {REPORT_FILE} empty or with only a title"
        )),
        _ => None,
    };
    let mut report = report.and_then(Result::ok).unwrap_or_default();
    let listed = outcome
        .files
        .remove(FINDINGS_FILE)
        .unwrap_or(Err("was not written".into()));
    let (status, reason, findings) =
        match (failure, listed.and_then(|bytes| findings::parse(&bytes))) {
            (Some(reason), _) => {
                report = failure_record(&reason, &report);
                (Status::Failed, Some(reason), Vec::new())
            }
            (None, Err(why)) => (
                Status::Inconclusive,
                Some(format!("{FINDINGS_FILE} {why}")),
                Vec::new(),
            ),
            (None, Ok(findings)) if findings.is_empty() => (Status::Clean, None, findings),
            (None, Ok(findings)) => (Status::Findings, None, findings),
        };
    let result = CheckResult {
        seconds: (outcome.elapsed.as_secs_f64() * 1000.0).round() / 1000.0,
        denied_hosts: outcome.denied_hosts.into_iter().collect(),
        usage: outcome.usage,
        findings,
        ..CheckResult::new(name, status, reason)
    };
    (result, report)
}

/// The prompt has the file created with a title first, so a title alone shows no work.
fn has_body(report: &[u8]) -> bool {
    let report = text::decode_lossy(report);
    let lines: Vec<_> = report
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let is_rule = |line: &str| line.chars().all(|c| "-=*_".contains(c));
    let underlined =
        |index: usize| lines.get(index + 1).is_some_and(|next| is_rule(next)) && index == 0;
    lines
        .iter()
        .enumerate()
        .any(|(index, line)| !line.starts_with('#') && !is_rule(line) && !underlined(index))
}

pub fn failure_record(reason: &str, partial: &[u8]) -> Vec<u8> {
    let mut record = format!("# CHECK FAILED\n\n{}\n", text::printable(reason)).into_bytes();
    if !partial.trim_ascii().is_empty() {
        record.extend_from_slice(b"\n---\n\nWhat the agent had written by then:\n\n");
        record.extend_from_slice(partial);
    }
    record
}

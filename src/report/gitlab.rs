//! GitLab's Code Quality report.

use serde_json::{Value, json};

use super::Redacted;
use super::published::{self, Place};
use crate::model::{Severity, Status};

pub fn render(run: &Redacted) -> String {
    // GitLab merges the reports of a pipeline, which may have checked several targets.
    let entry = |check: &str, id: &str, severity: &str, text: String, place: Place| {
        json!({
            "description": text,
            "check_name": check,
            "fingerprint": format!("{}{id}", run.prefix),
            "severity": severity,
            "location": {"path": place.path, "lines": {"begin": place.line, "end": place.end_line}},
        })
    };
    // The format has no room for a status, and an empty list would read as clean.
    let unfinished = published::unfinished(run).map(|check| {
        let severity = match check.status {
            Status::Inconclusive => "major",
            _ => "blocker",
        };
        let name = published::line(&check.name, 255);
        let text = format!("Check {name} has no verdict: {}", published::outcome(check));
        let id = format!("{}:{}", check.status, check.name);
        entry(&check.name, &id, severity, text, Place::anchor(run))
    });
    let findings = published::standing(run).into_iter().map(|(check, it)| {
        let severity = match it.severity {
            Severity::Low => "minor",
            Severity::Medium => "major",
            Severity::High => "critical",
            Severity::Critical => "blocker",
        };
        let (text, place) = (published::message(run, it), Place::of(run, it));
        entry(&check.name, &it.fingerprint, severity, text, place)
    });
    published::json(&unfinished.chain(findings).collect::<Value>())
}

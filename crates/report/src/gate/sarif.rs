//! The gate's report as SARIF: an alert for each red item and each warning.

use std::collections::BTreeMap;

use serde_json::json;

use crate::published::line;
use crate::sarif::log::{
    Alert, Level, Location, Log, LogContents, Notification, PartialFingerprints, Rule, message,
};
use doublecheck_core::types::gate::{GateReport, Phase, PhaseCheck, PhaseStatus};

const MAX_LABEL_CHARS: usize = 255;
const MAX_PROSE_CHARS: usize = 4000;

pub fn render(report: &GateReport) -> String {
    let prefix = &report.rendering.prefix;
    let name = |phase: &Phase, item: &PhaseCheck| line(&phase.name_of(item), MAX_LABEL_CHARS);
    let faults = || {
        report
            .items()
            .filter(|(_, it)| it.status >= PhaseStatus::Warn)
    };
    let rule = |(phase, item): (_, &PhaseCheck)| {
        let id = name(phase, item);
        let label = line(&format!("{id}: {}", item.label), MAX_LABEL_CHARS);
        let rule = Rule {
            id: id.clone(),
            name: id.clone(),
            short_description: message(&label),
            full_description: message(&label),
            help: message(&label),
        };
        (id, rule)
    };
    let rules: BTreeMap<_, _> = faults().map(rule).collect();
    let alert = |(phase, item): (_, &PhaseCheck)| {
        let path = item.path.as_ref().unwrap_or(&report.rendering.spec_file);
        let path = format!("{prefix}{path}");
        let start = item.line.filter(|_| item.path.is_some());
        Alert {
            rule_id: name(phase, item),
            level: match item.status {
                PhaseStatus::Fail => Level::Error,
                _ => Level::Warning,
            },
            message: message(&text(item)),
            locations: [Location::new(path.trim_start_matches('/'), start)],
            partial_fingerprints: PartialFingerprints {
                v1: fingerprint(phase, item),
            },
            properties: None,
            related_locations: Vec::new(),
            fixes: Vec::new(),
            suppressions: None,
        }
    };
    // Without these, a review that never ran would read as one that found nothing.
    let gaps = report.unavailable().flat_map(|phase| &phase.checks);
    let mut gaps: Vec<_> = gaps
        .filter(|it| it.status == PhaseStatus::Skip)
        .map(text)
        .collect();
    gaps.extend((report.tree_changed).then(|| "files changed while the gate ran".into()));
    gaps.sort();
    gaps.dedup();
    let notify = |gap: &String| Notification::new(Level::Error, gap);
    crate::published::json(&Log::from(LogContents {
        category: format!("doublecheck-gate/{prefix}"),
        rules: rules.into_values().collect(),
        alerts: faults().map(alert).collect(),
        is_successful: gaps.is_empty(),
        notifications: gaps.iter().map(notify).collect(),
        properties: json!({"verdict": report.verdict}),
    }))
}

/// A finding's number changes as others are fixed, so one with a place goes by that and its words.
fn fingerprint(phase: &Phase, item: &PhaseCheck) -> String {
    let identity = match &item.path {
        Some(path) => format!("{}\0{path}\0{}", phase.phase, item.summary),
        None => phase.name_of(item),
    };
    blake3::hash(identity.as_bytes()).to_hex()[..16].into()
}

fn text(item: &PhaseCheck) -> String {
    let said = format!("{} — {}", item.label, item.summary);
    let parts = [&said].into_iter().chain(&item.suggestion);
    let parts: Vec<_> = parts.map(|part| line(part, MAX_PROSE_CHARS)).collect();
    parts.join("\n\n")
}

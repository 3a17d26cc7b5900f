//! A run as SARIF, within the rules of GitHub's code scanning.

mod fix;
pub(crate) mod log;

use serde_json::{Value, json};

use self::log::{
    Alert, Level, Location, Log, LogContents, Notification, PartialFingerprints, Rule, Suppression,
    message,
};
use super::Redacted;
use super::published::{self, Found, Place};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{CheckResult, FindingState, Run, Severity};

const MAX_RESULTS: usize = 25_000;
/// The limit is 10 MB after gzip, which this meets however little the text shrinks.
const MAX_RESULT_BYTES: usize = 9_000_000;
/// Half of the 1,024 allowed, since escaping can double it.
const MAX_DESCRIPTION_CHARS: usize = 512;

pub fn render(run: &Redacted) -> String {
    let standing = published::standing(run);
    let alerts = alerts(run, &standing);
    let mut notifications: Vec<_> = published::unfinished(run).map(notification).collect();
    let left_out = count(standing.len().saturating_sub(alerts.len()), "finding");
    let shortfalls = [
        run.stopped.map(|stop| format!("the run stopped: {stop}")),
        (alerts.len() < standing.len())
            .then(|| format!("{left_out} left out, to stay within code scanning's limits")),
    ];
    notifications.extend(
        shortfalls
            .iter()
            .flatten()
            .map(|text| Notification::new(Level::Error, text)),
    );
    let successful = notifications.is_empty();
    // Beside a success, these are files that `--min-coverage` accepts.
    if let Some(notice) = published::pending_notice(run) {
        let level = if successful {
            Level::Warning
        } else {
            Level::Error
        };
        notifications.insert(0, Notification::new(level, &notice));
    }
    notifications.extend(
        run.warnings
            .iter()
            .map(|warning| Notification::new(Level::Warning, &published::line(warning, 1000))),
    );
    let status = |check: &CheckResult| (check.name.to_string(), json!(check.status));
    let checks = Value::from_iter(run.checks.iter().map(status));
    published::json(&Log::from(LogContents {
        category: category(run),
        rules: run.checks.iter().map(rule).collect(),
        alerts,
        is_successful: successful,
        notifications,
        properties: Value::from_iter([("checks", checks)]),
    }))
}

/// Those that stand come first. Waived ones, and then patches, get the room that is left.
fn alerts(run: &Run, standing: &[Found]) -> Vec<Alert> {
    let waived = published::waived(run);
    let found = || standing.iter().chain(&waived).take(MAX_RESULTS);
    let mut room = MAX_RESULT_BYTES;
    let mut alerts: Vec<_> = found()
        .map(|found| alert(run, *found, !waived.is_empty()))
        .take_while(|alert| take_room(&mut room, alert))
        .collect();
    for (alert, (_, finding)) in alerts.iter_mut().zip(found()) {
        let fix = fix::of(run, finding).filter(|fix| take_room(&mut room, fix));
        alert.fixes.extend(fix);
    }
    alerts
}

/// Whether the value fits.
fn take_room(room: &mut usize, value: &impl serde::Serialize) -> bool {
    let json = serde_json::to_vec(value).expect("an alert has only string keys");
    let left = room.checked_sub(json.len());
    *room = left.unwrap_or(*room);
    left.is_some()
}

/// An upload closes the alerts of its category that it lacks, so each kind of run has its own.
fn category(run: &Run) -> String {
    let mut id = format!("doublecheck/{}", run.prefix);
    if run.base.is_some() {
        id += "changes/";
    }
    if run.staged {
        id += "staged/";
    }
    if !run.paths.is_empty() {
        let hash = blake3::hash(run.paths.join("\0").as_bytes()).to_hex();
        id += &format!("paths-{}/", &hash[..8]);
    }
    if run.selected {
        let mut names: Vec<_> = run.checks.iter().map(|check| &*check.name).collect();
        names.sort_unstable();
        let hash = blake3::hash(names.join("\n").as_bytes()).to_hex();
        id += &format!("only-{}/", &hash[..8]);
    }
    id
}

fn rule(check: &CheckResult) -> Rule {
    fn filled(text: &Option<String>) -> Option<&str> {
        text.as_deref().filter(|text| !text.trim().is_empty())
    }
    let (description, standard) = (filled(&check.description), filled(&check.standard));
    let brief = |text: Option<&str>| {
        let text = text.unwrap_or(&check.name);
        message(&published::line(text, MAX_DESCRIPTION_CHARS))
    };
    Rule {
        id: check.name.to_string(),
        name: published::line(&check.name, 255)
            .chars()
            .take(255)
            .collect(),
        short_description: brief(description),
        full_description: brief(description.or(standard)),
        help: message(&doublecheck_core::types::text::printable_lines(
            standard.or(description).unwrap_or(&check.name),
        )),
    }
}

fn alert(run: &Run, (check, finding): Found, run_has_waivers: bool) -> Alert {
    let place = Place::of(run, finding);
    let waiver = published::waiver(finding);
    let suppression = waiver.map(|it| Suppression::external(crate::fix::waived(it)));
    let level = match finding.severity {
        // Code scanning ignores suppressions, and an error would block the pull request again.
        _ if waiver.is_some() => Level::Note,
        Severity::Low => Level::Note,
        Severity::Medium => Level::Warning,
        Severity::High | Severity::Critical => Level::Error,
    };
    let carried = check
        .open
        .as_ptr_range()
        .contains(&std::ptr::from_ref(finding));
    let state = if carried {
        FindingState::Known
    } else {
        finding.state
    };
    let others = finding.also_at.iter().take(published::MAX_OTHER_PLACES);
    let others = others.zip(1..).map(|(other, id)| {
        Location::new(&published::repository_path(run, &other.path), other.line).numbered(id)
    });
    Alert {
        rule_id: check.name.to_string(),
        level,
        message: message(&published::message(run, finding)),
        locations: [Location::new(&place.path, Some(place.line)).through(place.end_line)],
        partial_fingerprints: PartialFingerprints {
            v1: finding.fingerprint.to_string(),
        },
        properties: Some(
            json!({"severity": finding.severity, "evidence": finding.evidence, "state": state}),
        ),
        related_locations: others.collect(),
        fixes: Vec::new(),
        suppressions: run_has_waivers.then(|| Vec::from_iter(suppression)),
    }
}

fn notification(check: &CheckResult) -> Notification {
    let level = match published::is_broken_off(check) {
        true => Level::Error,
        false => Level::Warning,
    };
    let name = published::line(&check.name, 255);
    Notification::new(level, &format!("{name} {}", published::outcome(check)))
        .about_rule(&check.name)
}

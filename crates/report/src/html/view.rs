//! What the page says about a run.

use std::cmp::Reverse;
use std::io;
use std::path::Path;

use serde::Serialize;

use super::figures::{Cost, duration, percent};
use super::markdown;
use crate::coverage::{self, Pending};
use crate::{fix, published, same_place};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::{self, count};
use doublecheck_core::types::{CheckResult, Excluded, Exit, JobRecord, Run, Severity, Status};
use doublecheck_core::workspace::files;

const MAX_REPORT_BYTES: u64 = 16 << 20;
// These keep the page small, however many files the project has.
const SHARED_REPORT_BYTES: usize = 1 << 20;
const LEAST_REPORT_BYTES: usize = 32 << 10;
const MAX_LISTED_FILES: usize = 200;
const MAX_BARS: usize = 500;

/// What the HTML report's template is given.
#[derive(Serialize)]
pub struct RunView<'a> {
    pub headline: String,
    tone: &'static str,
    rule: String,
    advice: Option<String>,
    run: &'a str,
    project: &'a str,
    facts: Vec<String>,
    warnings: Vec<String>,
    severities: Vec<(Severity, usize)>,
    statuses: Vec<(Status, usize)>,
    new: usize,
    fixes: Option<String>,
    waived: usize,
    complete: usize,
    cached: usize,
    cost: Cost,
    time: String,
    /// The worst first.
    checks: Vec<Check<'a>>,
    timeline: Vec<Bar<'a>>,
    more_bars: usize,
}

#[derive(Serialize)]
struct Check<'a> {
    /// Its place in `run.json`, since a name need not be a valid id.
    id: usize,
    name: &'a str,
    status: Status,
    /// Why the banner names it, if it does.
    problem: Option<String>,
    is_partial: bool,
    reason: Option<&'a str>,
    description: Option<&'a str>,
    cached: bool,
    new: usize,
    seen: usize,
    in_scope: usize,
    percent: f64,
    unseen: &'a [std::sync::Arc<str>],
    more_unseen: usize,
    pending: usize,
    explored: bool,
    exclusions: Option<String>,
    excluded: Vec<String>,
    more_excluded: usize,
    time: String,
    cost: Cost,
    agent: String,
    notes: Vec<String>,
    report: Option<String>,
    standard: Option<&'a str>,
    raw_findings: Option<&'a str>,
    has_jobs: bool,
}

/// One agent on the timeline, in percent of the run.
#[derive(Serialize)]
struct Bar<'a> {
    id: usize,
    label: &'a str,
    status: Status,
    start: f64,
    width: f64,
    time: String,
}

const WORST_FIRST: [Status; 5] = [
    Status::Failed,
    Status::Inconclusive,
    Status::Findings,
    Status::Clean,
    Status::Skipped,
];

impl<'a> RunView<'a> {
    pub fn of(run: &'a Run, directory: &Path) -> Self {
        let places = same_place::new_findings(run);
        let new = || places.iter().map(|place| place[0]);
        let room = (SHARED_REPORT_BYTES / run.checks.len().max(1)).max(LEAST_REPORT_BYTES);
        let mut checks: Vec<_> = (run.checks.iter().enumerate())
            .map(|(id, check)| Check::of(id, check, directory, room))
            .collect();
        checks.sort_by_key(|check| {
            let rank = WORST_FIRST
                .iter()
                .position(|status| *status == check.status);
            (rank, Reverse(check.new))
        });
        let is_whole = |check: &&CheckResult| check.status.is_complete() && !check.is_unfinished();
        let complete = run.checks.iter().filter(is_whole).count();
        let failing = new().filter(|(_, finding)| run.fails_on(finding)).count();
        let mut timeline = timeline(run);
        let more_bars = timeline.split_off(timeline.len().min(MAX_BARS)).len();
        let (tone, headline) = verdict(run, new().count(), complete);
        let added = run
            .base
            .iter()
            .flat_map(|base| &base.new_suppressions)
            .map(|new| {
                format!(
                    "the change suppresses {} at {}:{}, which counts once it is merged: {}",
                    new.check, new.path, new.line, new.reason
                )
            });
        Self {
            headline,
            tone,
            rule: rule(run, failing),
            advice: coverage::advice(run).map(|advice| advice.replace('`', "")),
            run: &run.run,
            project: run.target.rsplit('/').next().unwrap_or_default(),
            facts: facts(run),
            warnings: run.warnings.iter().cloned().chain(added).collect(),
            severities: [
                Severity::Critical,
                Severity::High,
                Severity::Medium,
                Severity::Low,
            ]
            .map(|level| {
                (
                    level,
                    new()
                        .filter(|(_, finding)| finding.severity == level)
                        .count(),
                )
            })
            .into(),
            statuses: WORST_FIRST.map(|status| (status, run.count(status))).into(),
            new: new().count(),
            fixes: fix::tally(run.findings().map(|(_, finding)| finding)),
            waived: published::waived(run).len(),
            complete,
            cached: run.checks.iter().filter(|check| check.cached).count(),
            cost: run.usage().into(),
            time: duration(run.seconds),
            checks,
            timeline,
            more_bars,
        }
    }
}

/// Green only when something was inspected, every inspection finished, and nothing is new.
fn verdict(run: &Run, new: usize, complete: usize) -> (&'static str, String) {
    let mut parts = Vec::new();
    parts.extend(run.stopped.map(|stop| format!("Stopped early: {stop}")));
    if new > 0 {
        parts.push(count(new, "new finding"));
    }
    for status in [Status::Failed, Status::Inconclusive] {
        if run.count(status) > 0 {
            parts.push(format!("{} {status}", count(run.count(status), "check")));
        }
    }
    parts.extend(Pending::of(run).if_any().map(|it| it.to_string()));
    if run.stopped.is_none() && published::is_incomplete(run) {
        match parts.first_mut() {
            Some(first) => first.insert_str(0, "Incomplete: "),
            None => parts.push("Incomplete".into()),
        }
    }
    match run.exit() {
        Exit::Success if !parts.is_empty() => ("warn", parts.join(", ")),
        Exit::Success if complete == 0 => ("warn", "Nothing was inspected".into()),
        Exit::Success if run.tree_changed => {
            ("warn", "No new findings, but the target changed".into())
        }
        Exit::Success => ("good", "No new findings".into()),
        _ => ("bad", parts.join(", ")),
    }
}

fn rule(run: &Run, failing: usize) -> String {
    let threshold = match run.fail_on {
        Some(level) => format!(
            "The run fails on {level} or worse, and has {} at that level.",
            count(failing, "new finding")
        ),
        None => "Findings do not fail this run, as --fail-on is not set.".into(),
    };
    format!("{threshold} Exit code {}.", run.exit() as i32)
}

fn facts(run: &Run) -> Vec<String> {
    let started = run
        .started
        .map(|time| time.strftime("%Y-%m-%d %H:%M UTC").to_string());
    let mut facts = vec![
        started.unwrap_or_else(|| run.run.to_string()),
        format!("{} ({}) in {}", run.agent, run.model, run.sandbox),
    ];
    facts.extend(run.base.as_ref().map(|base| {
        format!(
            "{} changed since {} ({:.8})",
            count(base.changed_files, "file"),
            base.reference,
            base.commit
        )
    }));
    facts.extend(run.narrowed_to().map(|it| format!("narrowed to {it}")));
    facts.extend(run.selected.then(|| "selected checks only".into()));
    facts
}

impl<'a> Check<'a> {
    /// `room` is how many bytes of its report are shown.
    fn of(id: usize, check: &'a CheckResult, directory: &Path, room: usize) -> Self {
        let coverage = &check.coverage;
        let mut notes: Vec<_> = (check.denied_hosts.iter())
            .map(|host| format!("denied {host}; --allow-host {host} allows it"))
            .chain(
                check
                    .rejected
                    .iter()
                    .map(|entry| format!("rejected {entry}")),
            )
            .collect();
        let report = check.report.as_ref().and_then(|name| {
            read_report(directory, name)
                .inspect_err(|error| notes.push(format!("cannot show the report {name}: {error}")))
                .ok()
        });
        let report = report.map(|report| match cut(&report, room) {
            Some(start) => {
                notes.push(
                    "only the start of the report is shown; the run's directory has all of it"
                        .into(),
                );
                start
            }
            None => report,
        });
        let pending = coverage::pending(coverage);
        let unseen = match coverage.explored {
            true => coverage.in_scope.saturating_sub(coverage.seen),
            false => pending,
        };
        let listed = coverage.unseen.len().min(MAX_LISTED_FILES);
        let excluded = coverage.excluded.iter().take(MAX_LISTED_FILES);
        let is_problem = check.is_unfinished() && check.status != Status::Skipped;
        let agent: Vec<_> = [&check.agent, &check.model]
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        Self {
            id,
            name: &check.name,
            status: check.status,
            problem: is_problem.then(|| published::status(check)),
            is_partial: is_problem && check.status.is_complete(),
            reason: check.reason.as_deref(),
            description: check.description.as_deref(),
            cached: check.cached,
            new: check
                .findings
                .iter()
                .filter(|finding| finding.is_new())
                .count(),
            seen: coverage.seen,
            in_scope: coverage.in_scope,
            percent: percent(coverage.seen as f64, coverage.in_scope as f64),
            unseen: &coverage.unseen[..listed],
            more_unseen: unseen.saturating_sub(listed),
            pending,
            explored: coverage.explored,
            exclusions: coverage::excluded(coverage),
            excluded: excluded.map(exclusion).collect(),
            more_excluded: (coverage.excluded.iter().skip(MAX_LISTED_FILES))
                .map(|excluded| excluded.files)
                .sum(),
            time: duration(check.seconds),
            cost: check.usage.into(),
            agent: agent.join(", "),
            notes,
            report: report.as_deref().map(markdown::render),
            standard: check.standard.as_deref(),
            raw_findings: check.raw_findings.as_deref(),
            has_jobs: !check.jobs.is_empty(),
        }
    }
}

fn exclusion(
    Excluded {
        path,
        reason,
        files,
    }: &Excluded,
) -> String {
    match path.ends_with('/') {
        true => format!("{path} ({}, {reason})", count(*files, "file")),
        false => format!("{path} ({reason})"),
    }
}

/// The start of a report that is longer than `room`.
fn cut(report: &str, room: usize) -> Option<String> {
    (report.len() > room).then(|| {
        // Half of a secret would not be recognised.
        let mut start = redact(report);
        start.truncate(start.floor_char_boundary(room));
        start
    })
}

/// A run may come from anywhere, so neither its names nor its links may lead out of its directory.
fn read_report(directory: &Path, name: &str) -> io::Result<String> {
    let directory = Path::new(".").join(directory).canonicalize()?;
    let outside = || io::Error::other("not a markdown file in the run's directory");
    let mut parts = Path::new(name).components();
    if !name.ends_with(".md") || !parts.all(|part| matches!(part, std::path::Component::Normal(_)))
    {
        return Err(outside());
    }
    let path = directory.join(name);
    if path.canonicalize()? != path {
        return Err(outside());
    }
    Ok(text::decode_lossy(&files::read(&path, MAX_REPORT_BYTES)?))
}

/// Leaves out the agents of earlier runs, whose results were cached or resumed.
fn timeline(run: &Run) -> Vec<Bar<'_>> {
    let Some(began) = run.started else {
        return Vec::new();
    };
    let checks = run
        .checks
        .iter()
        .enumerate()
        .filter(|(_, check)| !check.cached);
    let mut jobs: Vec<_> = checks
        .flat_map(|(id, check)| check.jobs.iter().map(move |job| (id, check.status, job)))
        .filter(|(.., job)| job.started >= began)
        .collect();
    jobs.sort_by_key(|(.., job)| job.started);
    let offset = |job: &JobRecord| job.started.duration_since(began).as_secs_f64();
    let ends = jobs.iter().map(|(.., job)| offset(job) + job.seconds);
    let whole = ends.fold(run.seconds, f64::max);
    let bars = jobs.into_iter().map(|(id, status, job)| Bar {
        id,
        label: &job.label,
        status,
        start: percent(offset(job), whole),
        width: percent(job.seconds, whole).max(0.4),
        time: duration(job.seconds),
    });
    bars.collect()
}

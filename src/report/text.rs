//! For a person at a terminal.

use std::fmt::Write;

use crate::check::{DryRun, Outlook};
use crate::model::text::{count, printable};
use crate::model::{CheckResult, Run, Status, Usage};

pub fn render(run: &Run) -> String {
    let mut out = String::new();
    for check in &run.checks {
        out.extend(
            check_lines(check)
                .iter()
                .map(|line| format!("{}\n", printable(line))),
        );
    }
    for new in run.base.iter().flat_map(|base| &base.new_suppressions) {
        let line = format!(
            "new suppression, which counts once it is merged: {}:{}: {}: {}",
            new.path, new.line, new.check, new.reason
        );
        let _ = writeln!(out, "{}", printable(&line));
    }
    let statuses = [
        Status::Clean,
        Status::Findings,
        Status::Inconclusive,
        Status::Failed,
        Status::Skipped,
    ];
    let counts = statuses
        .into_iter()
        .filter(|status| run.count(*status) > 0)
        .map(|status| format!("{} {status}", run.count(status)));
    let nothing = if run.count(Status::Skipped) == run.checks.len() {
        "; nothing was inspected"
    } else {
        ""
    };
    let stopped = run
        .stopped
        .map(|stop| format!("; {stop}, `--resume` goes on"))
        .unwrap_or_default();
    let _ = writeln!(
        out,
        "{}: {}{nothing}; {}{stopped}",
        count(run.checks.len(), "check"),
        counts.collect::<Vec<_>>().join(", "),
        run.usage()
    );
    out
}

fn check_lines(check: &CheckResult) -> Vec<String> {
    let reason = check
        .reason
        .as_deref()
        .map(|reason| format!(": {reason}"))
        .unwrap_or_default();
    let coverage = if check.status == Status::Skipped {
        String::new()
    } else {
        format!(
            " ({}{})",
            check.coverage,
            if check.cached { ", cached" } else { "" }
        )
    };
    let mut lines = vec![format!(
        "{}: {}{coverage}{reason}",
        check.name, check.status
    )];
    for finding in &check.findings {
        let state = if finding.is_founded() {
            finding.state.to_string()
        } else {
            finding.evidence.to_string()
        };
        let reason = finding
            .reason
            .as_deref()
            .map(|reason| format!(": {reason}"))
            .unwrap_or_default();
        lines.push(format!(
            "  {}: {}: {} [{state}{reason}]",
            finding.place(),
            finding.severity,
            finding.title
        ));
    }
    lines.extend(
        check
            .fixed
            .iter()
            .map(|finding| format!("  {}: {} [fixed]", finding.place(), finding.title)),
    );
    lines.extend(
        check
            .rejected
            .iter()
            .map(|entry| format!("  rejected: {entry}")),
    );
    lines.extend(
        check
            .denied_hosts
            .iter()
            .map(|host| format!("  denied: {host} (`--allow-host {host}` allows it)")),
    );
    if check.coverage.left_out > 0 {
        lines.push(format!(
            "  {} left out; `--max-shards` allows more agents",
            count(check.coverage.left_out, "file")
        ));
    }
    lines
}

pub fn render_dry_run(dry_run: &DryRun) -> String {
    let mut out = String::new();
    for check in &dry_run.checks {
        let (files, reason) = (
            count(check.files, "file"),
            check.reason.as_deref().unwrap_or_default(),
        );
        let outlook = match check.outlook {
            Outlook::Run => {
                let left_out = if check.left_out > 0 {
                    format!(", {} left out", check.left_out)
                } else {
                    String::new()
                };
                let estimate = check
                    .estimate
                    .map(|estimate| format!("about {}, {:.0} s", estimate.usage, estimate.seconds));
                format!(
                    "would run: {files}{left_out}, {}; {}",
                    count(check.agents, "agent"),
                    estimate
                        .as_deref()
                        .unwrap_or("no earlier run to estimate from")
                )
            }
            Outlook::Cached => format!("cached: {files}"),
            Outlook::Skipped => format!("skipped: {reason}"),
            Outlook::Broken => format!("broken: {reason}"),
        };
        let _ = writeln!(out, "{}", printable(&format!("{}: {outlook}", check.name)));
    }
    let to_run: Vec<_> = dry_run
        .checks
        .iter()
        .filter(|check| check.outlook == Outlook::Run)
        .collect();
    let total = to_run
        .iter()
        .map(|check| Some(check.estimate?.usage))
        .sum::<Option<Usage>>();
    let total = total
        .filter(|_| !to_run.is_empty())
        .map(|usage| format!("; about {usage}"))
        .unwrap_or_default();
    let _ = writeln!(
        out,
        "{} of {} would run{total}",
        to_run.len(),
        count(dry_run.checks.len(), "check")
    );
    out
}

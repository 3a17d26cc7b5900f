//! For a person at a terminal.

use std::fmt::Write;

use crate::model::text::{count, printable};
use crate::model::{Run, Status};

pub fn render(run: &Run) -> String {
    let mut out = String::new();
    for check in &run.checks {
        let name = printable(&check.name);
        let reason = check
            .reason
            .as_deref()
            .map(|reason| format!(": {}", printable(reason)))
            .unwrap_or_default();
        let _ = writeln!(out, "{name}: {}{reason}", check.status);
        for finding in &check.findings {
            let line = finding
                .line
                .map(|line| format!(":{line}"))
                .unwrap_or_default();
            let _ = writeln!(
                out,
                "  {}{line}: {}: {}",
                printable(&finding.path),
                finding.severity,
                printable(&finding.title)
            );
        }
        for host in &check.denied_hosts {
            let _ = writeln!(
                out,
                "  denied: {0} (`--allow-host {0}` allows it)",
                printable(host)
            );
        }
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
    let counts = counts.collect::<Vec<_>>().join(", ");
    let _ = writeln!(
        out,
        "{}: {counts}; {} tokens",
        count(run.checks.len(), "check"),
        run.usage().tokens()
    );
    out
}

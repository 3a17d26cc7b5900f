//! Benchmarks of the doublecheck binary, each beside something to compare it with.

mod bare_bwrap;
mod billing;
mod broker_throughput;
mod cached_rerun;
mod docker_start;
mod first_byte;
mod history;
mod hook;
mod instant;
mod large_project;
mod large_report;
mod layer;
mod lint;
mod many;
mod many_findings;
mod many_hidden;
mod measure;
mod one_check;
mod sandbox_memory;
mod source;
mod staged;
mod sweep_night;
mod tokens;
mod transcripts;
mod vm_start;

use std::process::ExitCode;

/// Each comparison prints its own figures.
const COMPARISONS: &[(&str, fn())] = &[
    ("one-check", one_check::run),
    ("docker-start", docker_start::run),
    ("vm-start", vm_start::run),
    ("many-claudes", many::claudes),
    ("many-instant", many::instant),
    ("many-builtin", many::builtin),
    ("many-hidden", many_hidden::run),
    ("first-byte", first_byte::run),
    ("cached-rerun", cached_rerun::run),
    ("staged", staged::run),
    ("layer", layer::run),
    ("large-project", large_project::run),
    ("many-findings", many_findings::run),
    ("large-report", large_report::run),
    ("bytes-sent", tokens::bytes_sent),
    ("shared-prefix", tokens::shared_prefix),
    ("billing", billing::run),
    ("history-scan", history::scan),
    ("history-memory", history::memory),
    ("sweep-night", sweep_night::run),
    ("hook", hook::run),
    ("lint", lint::run),
    ("broker-throughput", broker_throughput::run),
    ("sandbox-memory", sandbox_memory::run),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<&str> = COMPARISONS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!(
            "error: unknown comparison `{unknown}`\nhint: choose from {}",
            names.join(", ")
        );
        return ExitCode::from(2);
    }
    for (name, run) in COMPARISONS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("{name}");
            run();
        }
    }
    ExitCode::SUCCESS
}

//! `doublecheck check`: find the checks, give each to an agent, and settle what came back.

mod discover;
mod findings;
mod plan;
mod prompt;
mod run;
mod run_dir;
mod verdict;

pub use plan::{Plan, Request};
pub use run::{Progress, run};

/// What an inspector leaves in scratch.
const REPORT_FILE: &str = "report.md";
const FINDINGS_FILE: &str = "findings.json";
/// What it finds there: the files in scope, one a line.
const SCOPE_FILE: &str = "scope.txt";

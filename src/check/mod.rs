//! `doublecheck check`: find the checks, give each to an agent, and settle what came back.

mod baseline;
mod coverage;
mod dry_run;
mod inspect;
mod judge;
mod load;
mod plan;
mod prompt;
mod request;
mod rules;
mod run;
mod scope;
mod store;
mod verify;
mod work;

pub use dry_run::{DryRun, Outlook, dry_run};
pub use plan::Plan;
pub use request::Request;
pub use rules::{Rules, list_checks};
pub use run::{Progress, run};
pub use store::{read_run, runs_in};

use crate::model::CheckResult;

/// What an inspector leaves in scratch.
const REPORT_FILE: &str = "report.md";
const FINDINGS_FILE: &str = "findings.json";
/// What it finds there: the files in scope, one a line, and under `--base` what changed in them.
const SCOPE_FILE: &str = "scope.txt";
const DIFF_FILE: &str = "change.diff";

/// A result with the bytes of its report.
#[derive(Clone, Debug)]
struct Settled {
    result: CheckResult,
    report: Vec<u8>,
}

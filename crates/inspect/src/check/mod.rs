//! The inspection engine, which `check`, `sweep`, `gate`, `eval` and the hooks all use. Every file in
//! scope is accounted for, and a verdict on a file is paid for once.
//!
//! A [`Subject`] is what is inspected and a [`Plan`] what is asked of it. A [`Survey`] finds which
//! verdicts are known, and its [`Schedule`] batches the rest. [`Survey::run`] has agents inspect those.

mod alone;
mod baseline_update;
mod copied;
mod coverage;
mod dismissals;
mod engine;
mod estimate;
mod files;
mod identity;
mod judge;
mod load;
mod pass;
mod past;
mod patched;
mod plan;
mod planner;
mod project_root;
mod prompt;
mod reach;
mod request;
mod resources;
mod review;
mod rules;
mod run;
mod run_plan;
mod scope_filter;
mod store;
mod turn;

pub use baseline_update::{BaselineUpdate, update_baseline};
pub use dismissals::{DISMISSED_FILE, Dismissals};
pub use engine::{CheckOutcome, DimensionVerdict, Schedule, Survey};
pub(crate) use estimate::estimate_job;
pub use estimate::{DryRun, DryRunState, dry_run};
pub(crate) use files::{FileRole, name_some};
pub use files::{Patterns, Subject};
pub use identity::{BASELINE_ATTRIBUTES_FILE, BASELINE_FILE, Baseline};
pub use judge::claims::json_document;
#[cfg(fuzzing)]
pub use judge::claims::parse as parse_claims;
pub use judge::evidence::MAX_EXCERPT_CHARS;
pub use judge::report_problem;
pub use judge::source::{find_quote, quote_column};
pub(crate) use judge::suppression::split_by_age;
pub use load::{CHECKS_DIR, CheckFile, CheckSource, MAX_CHECK_BYTES, parse_check, select};
pub(crate) use past::{Past, PastPlanner};
pub(crate) use patched::Focus;
pub use plan::{Inspection, Plan, PlannedCheck, Work};
pub use project_root::find_project;
pub use reach::Reach;
pub use request::RunRequest;
pub use resources::Resources;
pub use review::{
    ReviewPlan, ReviewRequest, ReviewResult, ReviewResults, Reviewer, ReviewerSettings,
};
pub use rules::{TrustedInputs, list_checks, own_checks};
pub use run::{FinishedRun, RunInProgress};
pub use run_plan::RunPlan;
pub use store::{Database, is_committed, read_run, read_saved_jobs, runs_in, stream_file};
pub(crate) use store::{Key, Store};
pub use turn::{
    Earlier, TURN_RUNS, TurnChange, TurnFinding, TurnGap, TurnLimits, TurnPlan, TurnResults,
    TurnStandards,
};

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::files::read_attributes;
    pub use super::identity::BaselineFile;
    pub use super::judge::suppression::{comments, split_by_age};
}

/// What an inspector leaves in scratch.
pub const REPORT_FILE: &str = "report.md";
const FINDINGS_FILE: &str = "findings.json";
/// What a verifier or a checker of the spec leaves there.
const VERDICTS_FILE: &str = "verdicts.json";
/// What an agent finds there: its files, one a line, and under `--base` what changed in them.
const SCOPE_FILE: &str = "scope.txt";
const DIFF_FILE: &str = "change.diff";
/// What rests on its code, if that is too much for the prompt.
const DEPENDENTS_FILE: &str = "dependents.txt";

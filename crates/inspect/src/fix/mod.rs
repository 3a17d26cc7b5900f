//! From a finding to a patch that is proven. An agent edits a private layer, and its patch counts only
//! once the tests and fresh inspectors have judged the tree that it would leave.
//!
//! [`rounds`] decides which findings are worked on side by side, [`attempt`] has an agent try one, and
//! [`proof`] judges a patch. Only [`apply()`] changes the user's files.

mod apply;
mod attempt;
mod build;
mod dry_run;
mod memory;
mod project_tests;
mod proof;
mod refusal;
mod rounds;
mod selection;
mod stack;

use anyhow::Result;

pub use self::apply::{Applied, apply, finish_interrupted};
pub use self::build::build;
pub use self::dry_run::{FixOutlook, PlannedFix, dry_run};
#[cfg(fuzzing)]
pub use self::refusal::fuzzing;
pub(crate) use self::refusal::suppression_in;
pub use self::refusal::{Protected, Refusal};
use self::rounds::Session;
use self::selection::{Fault, faults};
pub use self::selection::{Obsolete, Selection};
use crate::check::{Resources, RunPlan};
use doublecheck_core::types::fix::{Fix, FixOutcome};
use doublecheck_core::types::patch::Patch;
use doublecheck_core::types::{CheckId, Exit, Finding, Run, Stop, Usage};
use doublecheck_runtime::runner::Runner;

/// Picks findings, given each with its check's name.
pub type IsWanted<'a> = &'a dyn Fn(&str, &Finding) -> bool;

/// What fixing a run's findings takes.
pub struct Fixer<'a> {
    /// The plan of the run that found them.
    pub run_plan: &'a RunPlan,
    pub resources: &'a Resources,
    /// With none, the tests are reported as not run.
    pub test_commands: &'a [String],
    pub runner: &'a Runner,
}

/// What came of all the findings that were wanted.
#[derive(Default)]
pub struct Fixed {
    /// In the order of the run.
    pub findings: Vec<FixedFinding>,
    /// The verified patches as one.
    pub patch: Patch,
    pub usage: Usage,
    pub warnings: Vec<String>,
    /// Why some findings were not reached.
    pub stopped: Option<Stop>,
}

/// What came of one finding.
pub struct FixedFinding {
    pub check: CheckId,
    pub finding: Finding,
    pub result: Result<Fix, Obsolete>,
}

impl Fixer<'_> {
    /// Sets the `fix` of each finding that is wanted, and adds its cost to its check's. New patches are
    /// made on top of the verified ones that the other findings have.
    pub async fn fix(&self, run: &mut Run, is_wanted: IsWanted<'_>) -> Result<Fixed> {
        let others = run
            .findings()
            .filter(|(check, it)| !is_wanted(&check.name, it));
        let others = others.map(|(_, finding)| finding.clone()).collect();
        self.fix_on(run, is_wanted, others, false).await
    }

    /// The same, with patches that need none of the other findings' patches. With `retry`, an earlier
    /// try that gave no patch is made again.
    pub async fn fix_only(
        &self,
        run: &mut Run,
        is_wanted: IsWanted<'_>,
        retry: bool,
    ) -> Result<Fixed> {
        self.fix_on(run, is_wanted, Vec::new(), retry).await
    }

    async fn fix_on(
        &self,
        run: &mut Run,
        is_wanted: IsWanted<'_>,
        others: Vec<Finding>,
        retry: bool,
    ) -> Result<Fixed> {
        let (faults, mut fixed) = (
            faults(&self.run_plan.plan, run, is_wanted),
            Fixed::default(),
        );
        let current = Vec::from_iter(faults.iter().filter_map(|it| it.fault.as_ref().ok()));
        let mut ends = Vec::new();
        if !current.is_empty() {
            let session = Session::new(self, run, &current, retry)?;
            (ends, fixed.patch) = session.run(&others).await?;
            fixed.warnings = session.warnings();
        }
        let mut ends = ends.into_iter();
        for wanted in faults {
            let check = &mut run.checks[wanted.check];
            let finding = &mut check.findings[wanted.finding];
            let result = wanted.fault.map(|_: Fault| {
                let (fix, usage) = ends.next().expect("each fault has an end");
                check.usage += usage;
                fixed.usage += usage;
                // A command that was stopped takes nothing away from the run.
                if fix.outcome != FixOutcome::NotReached || finding.fix.is_none() {
                    finding.fix = Some(fix.clone().into());
                }
                fix
            });
            fixed.findings.push(FixedFinding {
                check: check.name.clone(),
                finding: finding.clone(),
                result,
            });
        }
        let is_cut_short = fixed.has(FixOutcome::NotReached);
        fixed.stopped = self.runner.stop_signal.reason().filter(|_| is_cut_short);
        Ok(fixed)
    }
}

impl FixedFinding {
    pub fn has_patch(&self) -> bool {
        match &self.result {
            Ok(fix) => fix.outcome == FixOutcome::Verified,
            Err(obsolete) => *obsolete == Obsolete::Applied,
        }
    }
}

impl Fixed {
    fn has(&self, outcome: FixOutcome) -> bool {
        let mut fixes = self.findings.iter().flat_map(|it| &it.result);
        fixes.any(|fix| fix.outcome == outcome)
    }

    pub fn exit(&self) -> Exit {
        match self.stopped {
            Some(stop) => stop.into(),
            None if self.has(FixOutcome::Failed) => Exit::Error,
            None if self.findings.iter().all(FixedFinding::has_patch) => Exit::Success,
            None => Exit::Findings,
        }
    }
}

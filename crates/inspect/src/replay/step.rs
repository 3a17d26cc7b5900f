//! One inspection of a replay: of a commit's change, or of one side of a fix.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;
use tokio::task::block_in_place;

use super::results::{CheckVerdict, Inspected, ReplayedFinding, VerdictState};
use crate::check::{CheckOutcome, Past, PastPlanner, Plan, Schedule, Survey};
use doublecheck_core::types::{Cause, CheckResult, Finding, Hinted, Status, Stop};
use doublecheck_core::workspace::Commit;
use doublecheck_runtime::runner::Runner;

/// Which code of a fix is inspected.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Before,
    After,
}

impl Side {
    pub fn word(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::After => "after",
        }
    }
}

pub struct Step {
    pub commit: Commit,
    pub side: Option<Side>,
    /// `None` after a fix that left nothing of its files.
    pub past: Option<Past>,
}

impl Step {
    pub fn of_change(commit: &Commit) -> Self {
        Self {
            commit: commit.clone(),
            side: None,
            past: Some(Past::Change(commit.clone())),
        }
    }

    pub fn label(&self) -> String {
        let side = self.side.map(|side| format!(" {}", side.word()));
        format!("{}{}", self.commit.short_id(), side.unwrap_or_default())
    }

    pub fn plan(&self, planner: &PastPlanner) -> Result<Option<Plan>> {
        let plan = |past| planner.plan(past, &self.label());
        let plan = self.past.as_ref().map(plan).transpose();
        plan.with_context(|| format!("cannot inspect `{}`", self.commit.short_id()))
    }

    /// The only error is a sandbox that cannot start.
    pub async fn inspect(&self, planner: &PastPlanner, runner: &Runner) -> Result<Inspected> {
        let without_verdict = |cause, reason: &str| {
            let names = planner.checks.iter().map(|file| file.id());
            let results =
                names.map(|it| CheckResult::without_verdict(&it, Status::Skipped, cause, reason));
            Ok(summarise(results.collect(), Vec::new()))
        };
        // A spent budget is no reason to stop here, since stored verdicts cost nothing.
        if runner.stop_signal.reason() == Some(Stop::Interrupted) {
            return without_verdict(Cause::Interrupted, "interrupted");
        }
        let plan = match block_in_place(|| self.plan(planner)) {
            Ok(Some(plan)) => plan,
            Ok(None) => return without_verdict(Cause::NoFiles, "no file is left"),
            Err(error) => return without_verdict(Cause::NotShown, &Hinted::flatten(&error)),
        };
        let survey = block_in_place(|| Survey::of(&plan));
        let schedule = Schedule::new(&plan, &survey, plan.settings.all);
        let outcomes = RefCell::new(BTreeMap::new());
        let keep = |index: usize, outcome: CheckOutcome| {
            outcomes.borrow_mut().insert(index, outcome);
        };
        let ending = survey.run(&plan, schedule, runner, None, &keep).await?;

        let (mut results, mut warnings) =
            (Vec::new(), [&plan.warnings[..], &ending.warnings].concat());
        for mut outcome in outcomes.into_inner().into_values() {
            outcome.warnings.retain(|it| !warnings.contains(it));
            warnings.extend(outcome.warnings);
            results.push(outcome.result);
        }
        Ok(summarise(results, warnings))
    }
}

fn summarise(results: Vec<CheckResult>, warnings: Vec<String>) -> Inspected {
    let mut inspected = Inspected {
        usage: results.iter().map(|result| result.usage).sum(),
        reused: results.iter().any(|result| result.cached),
        checks: Vec::new(),
        findings: Vec::new(),
        warnings,
    };
    for result in results {
        let shortfall = result.shortfall();
        let state = match result.cause {
            _ if shortfall.is_some() => VerdictState::Missing,
            Some(_) => VerdictState::OutOfScope,
            None => VerdictState::Whole,
        };
        let found = result.findings.into_iter().filter(Finding::is_new);
        (inspected.findings).extend(found.map(|finding| ReplayedFinding {
            check: result.name.clone(),
            counts: false,
            later: None,
            finding,
        }));
        let advice = match result.cause {
            Some(Cause::Pending) => {
                "; run `replay` again to continue, or give it a budget to have it take on every file"
            }
            _ => "",
        };
        inspected.checks.push(CheckVerdict {
            name: result.name,
            reason: shortfall.or(result.reason).map(|reason| reason + advice),
            usage: result.usage,
            state,
        });
    }
    (inspected.findings).sort_by_key(|it| std::cmp::Reverse(it.finding.severity));
    inspected
}

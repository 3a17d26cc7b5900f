//! A run of `check`, or a sweep's of one repository: the engine's results, written to a directory as
//! they come.

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Result, ensure};

use super::store::{self, RunDir};
use super::{CheckOutcome, PlannedCheck, RunPlan, Schedule, Survey};
use crate::git_ignore;
use doublecheck_core::types::{Cause, CheckResult, Run, RunId, Status, Stop, hinted, seconds};
use doublecheck_core::workspace::{Target, files};
use doublecheck_runtime::runner::Runner;

/// A run that has its directory and has not ended.
pub struct RunInProgress {
    pub run_plan: RunPlan,
    directory: RunDir,
    run: Run,
}

impl RunInProgress {
    /// Writes what a reader finds if this process is killed.
    pub fn begin(mut run_plan: RunPlan) -> Result<Self> {
        let mut run = unfinished(&run_plan);
        let directory = match &run_plan.resumed {
            Some((_, directory)) => RunDir::open(directory)?,
            None => RunDir::create(&run_plan.output, &jiff::ZonedDateTime::now(), &mut run)?,
        };
        git_ignore::runs(&run_plan.output, &run_plan.plan.env);
        run.run = directory.name();
        run_plan.keep_verdicts_in(&directory.path);
        Ok(Self {
            run_plan,
            directory,
            run,
        })
    }

    pub fn path(&self) -> &Path {
        &self.directory.path
    }

    /// Gives the whole run. `on_result` is told each check's place in the plan and its result.
    pub async fn finish(
        &self,
        survey: Survey,
        schedule: Schedule,
        runner: &Runner,
        on_result: impl Fn(usize, &CheckResult),
    ) -> Result<Run> {
        let (plan, run) = (&self.run_plan.plan, RefCell::new(self.run.clone()));
        let save = |index: usize, outcome: CheckOutcome| {
            let mut run = run.borrow_mut();
            for warning in &outcome.warnings {
                if !run.warnings.contains(warning) {
                    run.warnings.push(warning.clone());
                }
            }
            run.checks[index] = self.save(outcome);
            on_result(index, &run.checks[index]);
        };
        let ending = survey.run(plan, schedule, runner, Some(&self.directory), &save);
        let ending = ending.await.inspect_err(|_| self.directory.discard())?;
        let mut run = run.into_inner();
        run.stopped = runner.stop_signal.reason();
        run.seconds = seconds(plan.subject.began.elapsed().unwrap_or_default());
        run.tree_changed = ending.tree_changed;
        run.warnings.extend(ending.warnings);
        self.directory.write_run(&run)?;
        // Nothing is left to resume.
        if self.run_plan.resumed.is_none() && !run.checks.iter().any(CheckResult::is_unfinished) {
            files::delete(&RunDir::verdicts_file(self.path()))?;
        }
        Ok(run)
    }

    /// For a run that has gained something since it finished.
    pub fn rewrite(&self, run: &Run) -> Result<()> {
        self.directory.write_run(run)
    }

    fn save(
        &self,
        CheckOutcome {
            mut result, report, ..
        }: CheckOutcome,
    ) -> CheckResult {
        let earlier = self
            .run_plan
            .resumed
            .iter()
            .flat_map(|(run, _)| &run.checks);
        if let Some(earlier) = earlier.into_iter().find(|it| it.name == result.name) {
            result.usage += earlier.usage;
            result.cached &= earlier.cached || earlier.jobs.is_empty();
        }
        let mut write = || {
            match result.status {
                Status::Skipped => self.directory.remove_report(&result.name)?,
                _ => result.report = Some(self.directory.write_report(&result.name, &report)?),
            }
            match result.cached || result.jobs.is_empty() {
                true => Ok(()),
                false => self.directory.journal(&result),
            }
        };
        match write() {
            Ok(()) => result,
            Err(error) => CheckResult {
                status: Status::Failed,
                cause: Some(Cause::Storage),
                reason: Some(format!("{error:#}")),
                inputs: None,
                ..result
            },
        }
    }
}

/// A run that has ended, locked so that it can be added to.
pub struct FinishedRun {
    pub run: Run,
    directory: RunDir,
}

impl FinishedRun {
    /// `path` is a `run.json`, or a run's directory.
    pub fn open(path: &Path, target: &Target) -> Result<Self> {
        store::read_run(path)?;
        ensure!(
            !store::is_committed(target, path)?,
            hinted(
                "that run is committed to the target, so it is not trusted: anyone who can commit could have written it",
                "run `doublecheck check` to make a run of your own"
            )
        );
        let file = std::path::absolute(store::run_file(path))?;
        let directory = RunDir::open(file.parent().unwrap_or(&file))?;
        // Read under the lock, since another command may have added to it.
        let run = store::read_run(&directory.path)?;
        Ok(Self { run, directory })
    }

    pub fn path(&self) -> &Path {
        &self.directory.path
    }

    pub fn save(&self) -> Result<()> {
        self.directory.write_run(&self.run)
    }
}

fn unfinished(run_plan: &RunPlan) -> Run {
    let RunPlan { plan, agent, .. } = run_plan;
    let subject = &plan.subject;
    let cut_short = |check: &PlannedCheck| {
        let (name, reason) = (check.file.id(), CheckResult::CUT_SHORT);
        CheckResult::without_verdict(&name, Status::Skipped, Cause::Interrupted, reason)
    };
    Run {
        schema: Run::SCHEMA,
        run: RunId::default(),
        target: subject.target.root.display().to_string(),
        tree: subject.tree.hash(),
        commit: (subject.target.git.as_ref()).and_then(|git| git.head().ok()?),
        agent: agent.kind.to_string(),
        model: agent.model.clone(),
        sandbox: plan.backend.kind().to_string(),
        started: subject.began.try_into().ok(),
        seconds: 0.0,
        prefix: subject.target.prefix(),
        anchor: subject.tree.anchor(),
        selected: run_plan.selected,
        paths: (subject.narrowed_to.iter())
            .map(|path| path.as_str().into())
            .collect(),
        staged: run_plan.request.staged,
        stopped: Some(Stop::Interrupted),
        fail_on: plan.settings.fail_on,
        base: subject.base.clone(),
        tree_changed: false,
        warnings: plan.warnings.clone(),
        request: run_plan.request.record(),
        checks: plan.checks.iter().map(cut_short).collect(),
    }
}

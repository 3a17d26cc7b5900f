//! The night's inspections: each repository's checks go to the engine, the stalest first.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use futures::TryStreamExt;
use tokio::task::{block_in_place, spawn_blocking};

use super::due::{self, RepositorySurvey};
use super::fixes::FindingKey;
use super::guards::GuardCommand;
use super::{Progress, Sweep};
use crate::check::{self, PlannedCheck, RunInProgress, Schedule};
use doublecheck_core::types::night::{Reach, SweptCheck, SweptRepository};
use doublecheck_core::types::{Cause, CheckResult, Hinted, Stop};
use doublecheck_runtime::runner::Runner;
use doublecheck_runtime::sandbox::View;

const RUNS_KEPT: usize = 10;

/// One check of one repository. The order of the fields is that of the queue.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct DueCheck {
    pub last: u32,
    pub repository: usize,
    pub check: String,
}

/// A sweep whose agents are at work.
pub struct SweepInProgress<'a> {
    pub sweep: &'a Arc<Sweep>,
    pub runner: &'a Runner,
    pub progress: &'a dyn Progress,
    pub repositories: RefCell<&'a mut [SweptRepository]>,
    pub visited: RefCell<BTreeSet<usize>>,
    /// The turns that left pending files.
    pub unfinished: RefCell<Vec<DueCheck>>,
    /// The findings that have had their turn to be fixed, with their repository's place.
    pub tried: RefCell<HashSet<(usize, FindingKey)>>,
}

impl SweepInProgress<'_> {
    /// Gives why work was left undone.
    pub async fn work(
        &self,
        guard_commands: Vec<GuardCommand>,
        due: Vec<DueCheck>,
    ) -> Result<Option<Stop>> {
        let Sweep {
            settings,
            request,
            agent,
            ..
        } = &**self.sweep;
        // A sandbox that cannot start is one error, not one for each check.
        self.runner
            .warm_up(agent.kind, View::empty().into())
            .await?;
        self.runner.wind_down().await;
        // First, since they cost none of the budget.
        self.run_guard_commands(guard_commands).await?;
        // Every check has a turn of the usual size before any has more, so that one large repository
        // cannot use up the night.
        self.take(due, false).await?;
        let stopped = self.runner.stop_signal.reason();
        // A backfill leaves nothing of the budget, so tonight's findings cannot wait for it.
        if request.backfill {
            self.make_fixes().await?;
        }
        if self.runner.stop_signal.reason().is_none() && (settings.all || request.backfill) {
            self.take(self.unfinished.take(), true).await?;
        }
        self.make_fixes().await?;
        // A backfill is meant to use up the budget.
        let is_error = |stop: &Stop| *stop != Stop::Budget || !request.backfill;
        Ok(self
            .runner
            .stop_signal
            .reason()
            .filter(is_error)
            .or(stopped))
    }

    /// Only a failure of the history is an error.
    async fn take(&self, mut queue: Vec<DueCheck>, all: bool) -> Result<()> {
        queue.sort();
        self.progress.queued(queue.len());
        let visits = queue.chunk_by(|a, b| a.repository == b.repository);
        let visits = visits.map(|turns| self.visit(turns, all));
        self.runner.each(visits).try_collect().await
    }

    /// Turns of one repository that follow each other share a reading of it and a run.
    async fn visit(&self, turns: &[DueCheck], all: bool) -> Result<()> {
        // A repository is read only when there is room for its first job.
        if self.runner.slot().await.is_err() {
            return Ok(());
        }
        let index = turns[0].repository;
        let failure = RefCell::new(None);
        let inspected = async {
            let RepositorySurvey {
                run_plan,
                survey,
                checks,
                ..
            } = self.read(turns).await?;
            let had_work = Vec::from_iter((0..checks.len()).map(|at| survey.has_work(at)));
            for ((_, now), _) in checks.iter().zip(&had_work).filter(|(_, due)| !**due) {
                self.change(index, &now.name, |shown| *shown = now.clone());
            }
            if !had_work.contains(&true) {
                return Ok(Vec::new());
            }
            let runner = self.runner.within(&run_plan.plan.settings)?;
            let schedule = Schedule::new(&run_plan.plan, &survey, all);
            let run = RunInProgress::begin(run_plan)?;
            let plan = &run.run_plan.plan;
            let record = |at: usize, result: &CheckResult| {
                let turn = turns.iter().find(|turn| turn.check == result.name);
                if let Some(turn) = turn.filter(|_| had_work[at])
                    && let Err(error) = self.record(turn, &plan.checks[at], result, run.path(), all)
                {
                    failure.borrow_mut().get_or_insert(error);
                }
            };
            let finished = run.finish(survey, schedule, &runner, record).await?;
            let warnings = finished.warnings[plan.warnings.len()..].to_vec();
            block_in_place(|| self.progress.finished(finished, run.path()))?;
            anyhow::Ok(warnings)
        };
        let inspected = inspected.await;
        let repository = &mut self.repositories.borrow_mut()[index];
        match inspected {
            Ok(warnings) => repository.warnings.extend(warnings),
            Err(error) => {
                repository.error = Some(Hinted::flatten(&error));
                self.progress.broken(repository);
            }
        }
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Reads the repository again, since it may have changed while it waited.
    async fn read(&self, turns: &[DueCheck]) -> Result<RepositorySurvey> {
        let (sweep, turns, index) = (self.sweep.clone(), turns.to_vec(), turns[0].repository);
        let prune =
            self.visited.borrow_mut().insert(index) && sweep.request.inspection.output.is_none();
        // On another thread, since this task also serves every running agent.
        let surveyed = spawn_blocking(move || {
            let runs = check::runs_in(&sweep.runs_of(&sweep.sources[index]));
            // One that stays only takes room.
            let old = runs.iter().skip(RUNS_KEPT - 1).filter(|_| prune);
            old.for_each(|old| drop(fs::remove_dir_all(old)));
            let names: Vec<_> = turns.iter().map(|turn| &*turn.check).collect();
            sweep.read(&sweep.sources[index], Some(&names))
        });
        surveyed.await?
    }

    fn change(&self, repository: usize, check: &str, change: impl FnOnce(&mut SweptCheck)) {
        let checks = &mut self.repositories.borrow_mut()[repository].checks;
        if let Some(shown) = checks.iter_mut().find(|shown| shown.name == check) {
            change(shown);
        }
    }

    fn record(
        &self,
        turn: &DueCheck,
        check: &PlannedCheck,
        result: &CheckResult,
        directory: &Path,
        is_second: bool,
    ) -> Result<()> {
        let (sweep, reach) = (self.sweep, due::reach(result));
        let name = &sweep.sources[turn.repository].name;
        // Read anew, so that each record has the id that it was stored under.
        let before = sweep.history.check_histories(name)?.remove(&turn.check);
        let mut check_history = before.clone().unwrap_or_default();
        due::update(&mut check_history, check, result, reach);
        if result.seconds > 0.0 && result.cause != Some(Cause::Interrupted) && !is_second {
            check_history.end_turn(sweep.night, reach == Reach::NotReached);
        }
        let mut now = due::show(&check_history, result, reach);
        sweep.store(
            name,
            &[(turn.check.clone(), before, check_history)],
            result.usage,
        )?;

        if reach == Reach::Inconclusive && now.reason.is_none() {
            now.reason =
                Some("its files changed while it ran, or a finding could not be verified".into());
        }
        self.change(turn.repository, &turn.check, |shown| {
            let report = result
                .report
                .as_ref()
                .map(|it| directory.join(it).display().to_string());
            now.usage = [shown.usage, result.usage].into_iter().sum();
            (now.cause, now.files, now.report) =
                (shown.cause, shown.files, report.or(shown.report.take()));
            *shown = now;
        });
        if result.coverage.left_out > 0 && matches!(result.cause, None | Some(Cause::Pending)) {
            self.unfinished.borrow_mut().push(turn.clone());
        }
        self.progress.settled(name, result, directory);
        Ok(())
    }
}

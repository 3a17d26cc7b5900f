//! `sweep --fix`: which findings are owed a patch, and their turn at the fixer.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use futures::TryStreamExt;
use rayon::prelude::*;
use tokio::task::{block_in_place, spawn_blocking};

use super::Sweep;
use super::due::RepositorySurvey;
use super::patches::has_patches;
use super::sources::RepositorySource;
use super::turns::SweepInProgress;
use crate::fix::Fixer;
use doublecheck_core::types::fix::{Fix, FixOutcome};
use doublecheck_core::types::night::{Reach, SweptCheck, SweptRepository, TrackedFinding};
use doublecheck_core::types::{
    CheckId, Environment, Finding, FindingState, Fingerprint, Hinted, Run, Usage,
};

/// Gives the commands that run the tests of the project in this folder.
pub type FindTestCommands = fn(&Path, &Environment) -> Result<Vec<String>>;

/// One finding of a repository.
pub type FindingKey = (CheckId, Fingerprint);

fn key(check: &CheckId, finding: &Finding) -> FindingKey {
    (check.clone(), finding.fingerprint.clone())
}

pub fn without_patch(outcome: FixOutcome, reason: &str) -> Fix {
    Fix {
        outcome,
        reason: Some(reason.into()),
        ..Fix::default()
    }
}

/// A patch that was refused, or an agent that would make none, is an answer that is not bought again.
fn is_owed(check: Reach, tracked: &TrackedFinding) -> bool {
    let is_unanswered = match &tracked.finding.fix {
        None => tracked.life.is_news(),
        Some(fix) => matches!(fix.outcome, FixOutcome::NotReached | FixOutcome::Failed),
    };
    is_unanswered && tracked.life.stands() && check != Reach::Skipped
}

fn owed(checks: &mut [SweptCheck]) -> impl Iterator<Item = (FindingKey, &mut TrackedFinding)> {
    checks.iter_mut().flat_map(|check| {
        let (name, reach) = (&check.name, check.reach);
        let findings = check.findings.iter_mut();
        let owed = findings.filter(move |it| is_owed(reach, it));
        owed.map(move |tracked| (key(name, &tracked.finding), tracked))
    })
}

impl Sweep {
    pub(super) fn has_fixes_to_make(&self, repositories: &[SweptRepository]) -> bool {
        let has_any = |(repository, source): (&SweptRepository, &RepositorySource)| {
            // A copy, since only tonight's inspection can tell a patch that was applied from a stale one.
            let mut checks = repository.checks.clone();
            repository.error.is_none()
                && self.fit_patches(source, &mut checks).is_ok()
                && owed(&mut checks).next().is_some()
        };
        self.request.fix.is_some() && repositories.par_iter().zip(&self.sources).any(has_any)
    }
}

impl SweepInProgress<'_> {
    /// Only a failure of the history is an error. A sweep that has stopped still notes what it owes.
    pub(super) async fn make_fixes(&self) -> Result<()> {
        let Some(find_tests) = self.sweep.request.fix else {
            return Ok(());
        };
        let mut queue = Vec::new();
        for index in 0..self.sweep.sources.len() {
            let findings = block_in_place(|| self.enqueue(index))?;
            let oldest = findings.values().min().copied();
            queue.extend(oldest.map(|since| (since, index, findings)));
        }
        // The repository whose finding has waited longest goes first.
        queue.sort_by_key(|(since, ..)| *since);
        if !queue.is_empty() && self.runner.stop_signal.reason().is_none() {
            let findings = queue.iter().map(|(.., findings)| findings.len());
            self.progress.fixing(findings.sum());
        }
        let turns = queue.iter().map(|(_, index, findings)| {
            self.fix_repository(*index, find_tests, |key| findings.contains_key(key))
        });
        self.runner.each(turns).try_collect().await
    }

    /// Gives the findings that are to be tried, each with its first sighting. The history has them as
    /// not reached from now on, however the night ends.
    fn enqueue(&self, index: usize) -> Result<HashMap<FindingKey, jiff::Timestamp>> {
        let (repository, mut queued) = (&mut self.repositories.borrow_mut()[index], HashMap::new());
        let had_patches = has_patches(&repository.checks);
        // The night's end tries this again, and tells why it fails.
        let is_readable = repository.error.is_none()
            && (self.sweep)
                .fit_patches(&self.sweep.sources[index], &mut repository.checks)
                .is_ok();
        for (key, tracked) in owed(&mut repository.checks) {
            let reason = "it waits for the next `sweep --fix`";
            let waiting = || Box::new(without_patch(FixOutcome::NotReached, reason));
            tracked.finding.fix.get_or_insert_with(waiting);
            if self.tried.borrow_mut().insert((index, key.clone())) {
                queued.insert(key, tracked.first_seen);
            }
        }
        if had_patches || !queued.is_empty() {
            self.sweep.store_fixes(repository, Usage::FREE)?;
        }
        queued.retain(|_, _| is_readable);
        Ok(queued)
    }

    async fn fix_repository(
        &self,
        index: usize,
        find_tests: FindTestCommands,
        is_queued: impl Fn(&FindingKey) -> bool,
    ) -> Result<()> {
        // A repository is read only when there is room for its first job.
        if self.runner.slot().await.is_err() {
            return Ok(());
        }
        let mut run = Run::default();
        let fixed = self
            .run_fixer(index, find_tests, &is_queued, &mut run)
            .await;
        let repository = &mut self.repositories.borrow_mut()[index];
        let (mut fixes, mut cost) = (HashMap::new(), Usage::FREE);
        for result in run.checks {
            let shown = repository
                .checks
                .iter_mut()
                .find(|it| it.name == result.name);
            shown.into_iter().for_each(|it| it.usage += result.usage);
            cost += result.usage;
            for finding in result.findings {
                let key = key(&result.name, &finding);
                fixes.extend(finding.fix.map(|fix| (key, fix)));
            }
        }
        let otherwise = match fixed {
            Ok(warnings) => {
                repository.warnings.extend(warnings);
                let reason = "it waits until an inspector reports it again in the current version of its file";
                without_patch(FixOutcome::NotReached, reason)
            }
            Err(error) => {
                let reason = Hinted::flatten(&error);
                repository
                    .warnings
                    .push(format!("cannot make fixes: {reason}"));
                without_patch(FixOutcome::Failed, &reason)
            }
        };
        for (key, tracked) in owed(&mut repository.checks).filter(|(key, _)| is_queued(key)) {
            tracked.finding.fix = fixes.remove(&key).or(Some(Box::new(otherwise.clone())));
        }
        self.sweep.store_fixes(repository, cost)
    }

    /// Fills `run` with the stored verdicts, and has the fixer work on it. Gives its warnings.
    async fn run_fixer(
        &self,
        index: usize,
        find_tests: FindTestCommands,
        is_queued: &impl Fn(&FindingKey) -> bool,
        run: &mut Run,
    ) -> Result<Vec<String>> {
        let sweep = self.sweep.clone();
        let read = spawn_blocking(move || {
            let RepositorySurvey {
                run_plan,
                survey,
                checks,
                ..
            } = sweep.read(&sweep.sources[index], None)?;
            let plan = &run_plan.plan;
            let mut results = Vec::new();
            for (at, (_, shown)) in checks.into_iter().enumerate() {
                let mut result = survey.preview(plan, at).result;
                result.usage = Usage::FREE;
                let standing = shown.findings.into_iter().filter(|it| it.life.stands());
                let mut fixes: HashMap<_, _> = standing
                    .map(|it| (it.finding.fingerprint, it.finding.fix))
                    .collect();
                for finding in result.findings.iter_mut().chain(&mut result.open) {
                    if let Some(fix) = fixes.remove(&finding.fingerprint) {
                        // The history is this plan's baseline, which makes every finding known.
                        finding.state = FindingState::New;
                        finding.fix = fix.filter(|it| it.outcome == FixOutcome::Verified);
                    }
                }
                // New patches must go with these too.
                let patched = result.open.extract_if(.., |it| it.fix.is_some());
                result.findings.extend(patched);
                results.push(result);
            }
            let test_commands = find_tests(&plan.subject.target.root, &sweep.resources.env)?;
            anyhow::Ok((run_plan, results, test_commands))
        });
        let (run_plan, results, test_commands) = read.await??;
        run.checks = results;
        let fixer = Fixer {
            run_plan: &run_plan,
            resources: &self.sweep.resources,
            test_commands: &test_commands,
            runner: &self.runner.within(&run_plan.plan.settings)?,
        };
        let is_wanted = |check: &str, finding: &Finding| {
            finding.is_new() && is_queued(&key(&check.into(), finding))
        };
        Ok(fixer.fix(run, &is_wanted).await?.warnings)
    }
}

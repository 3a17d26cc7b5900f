//! What one repository needs tonight: the engine's survey of it, held against each check's history.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::Sweep;
use super::check_history::CheckHistory;
use super::history::HistoryChange;
use super::sources::RepositorySource;
use crate::check::{Baseline, PlannedCheck, RunPlan, Survey, Work};
use doublecheck_core::types::night::{
    DueReason as Due, Reach, SweptCheck, SweptRepository, TrackedFinding,
};
use doublecheck_core::types::{Cause, CheckResult, Status, Usage};

const MAX_UNSEEN_SHOWN: usize = 100;

/// What one repository needs tonight.
pub struct RepositorySurvey {
    pub run_plan: RunPlan,
    pub survey: Survey,
    pub commit: Option<String>,
    /// One for each of the plan's checks: the night of its last turn, and how the page shows it
    /// unless an agent gets to it.
    pub checks: Vec<(u32, SweptCheck)>,
    /// The histories of checks that are not in the plan.
    pub absent: BTreeMap<String, CheckHistory>,
}

impl Sweep {
    /// Also settles and stores whatever takes no agent, such as dismissals. With `only`, the plan has
    /// just those checks, in that order.
    pub(super) fn read(
        &self,
        source: &RepositorySource,
        only: Option<&[&str]>,
    ) -> Result<RepositorySurvey> {
        let mut run_plan = RunPlan::new(self.request_for(source), &self.resources)?;
        let plan = &mut run_plan.plan;
        let git = plan.subject.target.git.as_ref();
        // Such as a share that is not mounted, whose findings must not count as fixed.
        ensure!(
            git.is_some() || !plan.subject.tree.entries().is_empty(),
            "`{}` holds no repository and no file",
            source.shown()
        );
        let commit = git.map(|git| git.head()).transpose()?.flatten();
        if let Some(names) = only {
            let rank = |check: &PlannedCheck| names.iter().position(|it| *it == check.file.id());
            plan.checks.retain(|check| rank(check).is_some());
            plan.checks.sort_by_cached_key(rank);
            run_plan.selected = true;
        }
        plan.store
            .databases
            .insert(0, self.history.database.clone());

        let mut stored = self.history.check_histories(&source.name)?;
        let baseline = Baseline::new(&plan.subject);
        let mut check_histories = Vec::new();
        for check in &mut plan.checks {
            let before = stored.remove(&*check.file.id());
            let mut check_history = before.clone().unwrap_or(CheckHistory {
                turn: self.night - 1,
                ..CheckHistory::default()
            });
            // One that takes several nights goes on, or `--full` every night would never end.
            if self.request.full
                && !check_history.owes_full()
                && check_history.last_inspected < Some(self.started)
            {
                check_history.full_since = Some(self.started);
            }
            if let Work::Inspect(inspection) = &mut check.work {
                inspection.not_before = check_history.full_since;
            }
            check.accepted = check_history.unknown_among(check.baseline.take().unwrap_or_default());
            check.baseline =
                Some(check_history.baseline(&baseline, |path| plan.subject.id_of(path)));
            check_histories.push((before, check_history));
        }
        drop(baseline);
        plan.has_baseline_file = false;
        let survey = Survey::of(plan);
        let (mut checks, mut changes) = (Vec::new(), Vec::new());
        for (index, (before, mut check_history)) in check_histories.into_iter().enumerate() {
            let (check, outcome) = (&plan.checks[index], survey.preview(plan, index));
            let (result, has_work) = (&outcome.result, survey.has_work(index));
            let cause = has_work.then(|| due(&check_history, check, survey.has_changes(index)));
            let reach = match reach(result) {
                _ if has_work => Reach::NotReached,
                Reach::Inspected => Reach::UpToDate,
                reach => reach,
            };
            update(&mut check_history, check, result, reach);
            let shown = SweptCheck {
                reason: result.reason.clone().filter(|_| !has_work),
                files: result.coverage.pending(),
                cause,
                ..show(&check_history, result, reach)
            };
            checks.push((check_history.turn, shown));
            changes.push((check.file.id().into(), before, check_history));
            for warning in outcome.warnings {
                if !plan.warnings.contains(&warning) {
                    plan.warnings.push(warning);
                }
            }
        }
        self.store(&source.name, &changes, Usage::FREE)?;
        Ok(RepositorySurvey {
            run_plan,
            survey,
            commit,
            checks,
            absent: stored,
        })
    }

    /// Retires the checks that are gone, and gives those that have findings to show.
    pub(super) fn pass_over(
        &self,
        repository: &str,
        absent: BTreeMap<String, CheckHistory>,
    ) -> Result<Vec<SweptCheck>> {
        let removed = self.request.inspection.checks.is_empty();
        let (mut others, mut changes) = (Vec::new(), Vec::new());
        for (name, before) in absent {
            let mut after = before.clone();
            let reason = match removed {
                true => {
                    after.retire();
                    "the check is gone"
                }
                false => "`--check` leaves it out",
            };
            let shown = without_result(&name, &after, Reach::Skipped, reason);
            others.extend((!shown.findings.is_empty()).then_some(shown));
            changes.push((name, Some(before), after));
        }
        self.store(repository, &changes, Usage::FREE)
            .and(Ok(others))
    }

    /// Each change is a check's name, and its history before and after.
    pub(super) fn store(
        &self,
        repository: &str,
        changes: &[(String, Option<CheckHistory>, CheckHistory)],
        cost: Usage,
    ) -> Result<()> {
        let entries = changes.iter().map(|(check, before, after)| HistoryChange {
            check,
            before: before.as_ref(),
            after,
        });
        let entries: Vec<_> = entries.filter(|it| it.before != Some(it.after)).collect();
        match self.request.inspection.dry_run || entries.is_empty() && cost.tokens() == 0 {
            true => Ok(()),
            false => self.history.save(self.night, repository, &entries, cost),
        }
    }
}

fn inspector(check: &PlannedCheck) -> Option<String> {
    check.inspection().map(|it| hex::encode(it.inspector))
}

/// Why a check has work.
fn due(check_history: &CheckHistory, check: &PlannedCheck, has_changes: bool) -> Due {
    match check_history.last_inspected {
        None => Due::FirstTime,
        Some(_) if check_history.owes_full() => Due::Full,
        // An older history has no verdicts on single files.
        Some(_) if check_history.inspector.is_none() => Due::Backfill,
        Some(_) if check_history.inspector != inspector(check) => Due::CheckEdited,
        Some(_) if has_changes => Due::FilesChanged,
        Some(_) => Due::Backfill,
    }
}

pub fn reach(result: &CheckResult) -> Reach {
    match result.cause {
        // Its files changed while it ran, or a finding could not be verified.
        None if result.coverage.complete && result.inputs.is_none() => Reach::Inconclusive,
        None => Reach::Inspected,
        Some(Cause::Disabled | Cause::NoFiles) => Reach::Skipped,
        Some(cause) if cause.is_stop() => Reach::NotReached,
        Some(_) if result.status == Status::Failed => Reach::Failed,
        Some(_) => Reach::Inconclusive,
    }
}

pub fn update(
    check_history: &mut CheckHistory,
    check: &PlannedCheck,
    result: &CheckResult,
    reach: Reach,
) {
    let (now, inspector) = (Timestamp::now(), inspector(check));
    check_history.take(result, now);
    // Verdicts that another run gave can bring a check up to date too.
    let is_news = check_history.inspector != inspector || check_history.owes_full();
    if reach == Reach::Inspected || reach == Reach::UpToDate && is_news {
        (check_history.last_inspected, check_history.inspector) = (Some(now), inspector);
    }
}

pub fn show(check_history: &CheckHistory, result: &CheckResult, reach: Reach) -> SweptCheck {
    let shown = (check_history.records.iter()).filter(|record| record.news || record.life.stands());
    let mut findings: Vec<_> = shown
        .map(|record| TrackedFinding {
            life: record.life,
            first_seen: record.first_seen,
            finding: record.finding.clone(),
            attribution: None,
        })
        .collect();
    findings.sort_by_key(|tracked| std::cmp::Reverse(tracked.finding.severity));
    let unseen_count = result.coverage.pending();
    let unseen = (result.coverage.unseen.iter()).take(unseen_count.min(MAX_UNSEEN_SHOWN));
    SweptCheck {
        name: result.name.clone(),
        description: result.description.clone(),
        reason: result.reason.clone(),
        cause: None,
        files: 0,
        last_inspected: check_history.last_inspected,
        usage: Usage::FREE,
        unseen: unseen.map(|path| (**path).into()).collect(),
        report: None,
        reach,
        unseen_count,
        findings,
    }
}

fn without_result(
    name: &str,
    check_history: &CheckHistory,
    reach: Reach,
    reason: &str,
) -> SweptCheck {
    let result = CheckResult::new(name, Status::Skipped, Some(reason.into()));
    show(check_history, &result, reach)
}

/// A repository of which only the history is known.
pub fn unswept(
    source: &RepositorySource,
    check_histories: BTreeMap<String, CheckHistory>,
    error: Option<String>,
) -> SweptRepository {
    let check = |(name, check_history): (String, CheckHistory)| {
        without_result(
            &name,
            &check_history,
            Reach::NotReached,
            "its repository could not be swept",
        )
    };
    SweptRepository {
        name: source.name.clone(),
        slug: source.slug(),
        source: source.shown(),
        commit: None,
        error,
        warnings: Vec::new(),
        prefix: String::new(),
        anchor: None,
        rules: Vec::new(),
        patch_file: None,
        checks: check_histories.into_iter().map(check).collect(),
    }
}

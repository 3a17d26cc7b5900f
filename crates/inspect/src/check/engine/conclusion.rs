//! A check's result, from its account. Clean is never a fallback.
//!
//! The last one of each checkout is kept. It stands in for the whole look-up while nothing has
//! changed, and otherwise lends its fingerprints to the findings that are repeated.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::account::Account;
use super::job::JobProblem;
use super::verdict::{Verdicts, is_unchanged};
use super::{CheckOutcome, DimensionVerdict, details, report};
use crate::check::files::{FileIndex, FileRole, Subject, name_some};
use crate::check::identity::{self, Places, Shown};
use crate::check::plan::{Inspection, Plan};
use crate::check::prompt;
use crate::check::scope_filter::FileState;
use crate::check::store::{AgentReport, Key, Notes, Store};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{
    Cause, CheckResult, Coverage, Excluded, Exclusion, Finding, Inputs, Status, Usage, Verification,
};

/// A longer list of excluded files is folded into folders.
const MAX_EXCLUDED: usize = 300;
/// The same for a warning, which is one line.
const MAX_WARNED_OF: usize = 20;
/// Of the files that an exploring agent did not read.
const MAX_UNEXPLORED: usize = 1000;
/// Of the agents whose verdicts are reused, the latest so many have their steps and notes shown.
const MAX_EARLIER_JOBS: usize = 20;
/// A result lists the steps of so many jobs.
pub const MAX_JOBS_WITH_STEPS: usize = 20;

/// A check's result before the baseline and the dismissals are applied.
#[derive(Clone, Serialize, Deserialize)]
pub struct Conclusion {
    /// When its run began.
    pub at: Timestamp,
    result: CheckResult,
    /// What its agents wrote.
    notes: Vec<AgentReport>,
    answers: Vec<DimensionVerdict>,
    warnings: Vec<String>,
    shown: Shown,
    /// Earlier findings in files that are pending.
    waiting: Vec<Finding>,
    /// Those of its [`Inspection`].
    #[serde(default)]
    pub inspector_parts: BTreeMap<String, String>,
    /// It means nothing to a later run.
    #[serde(skip)]
    request_id: Option<String>,
}

/// Where a check's last result in this checkout is kept.
fn place(plan: &Plan, index: usize) -> Key {
    let Subject { target, change, .. } = &plan.subject;
    let whole = (&target.root, change.is_some(), plan.checks[index].file.id());
    // A narrowed run must not push out what the checkout remembers of all its files.
    match plan.subject.narrowed_to.is_empty() {
        true => Store::key_of(&whole),
        false => Store::key_of(&(whole, "narrowed")),
    }
}

/// Of all that a whole result depends on, beside the files outside its scope.
fn key(plan: &Plan, inspection: &Inspection) -> String {
    let Inspection { check, scope, .. } = inspection;
    let mut key = Store::key_of(&(
        (
            inspection.inspector,
            inspection.not_before,
            inspection.fail_on,
        ),
        (
            scope.hash.as_bytes(),
            &check.header.paths,
            plan.subject.exclusions.hash(),
        ),
        (plan.settings.verify, plan.settings.min_coverage),
    ));
    // Each counts only where it is used, so that no other result loses its key to it.
    if inspection.passes > 1 {
        key = Store::key_of(&(key, inspection.passes, prompt::FURTHER_PASS));
    }
    if inspection.verifier_key() != inspection.inspector {
        key = Store::key_of(&(key, inspection.verifier_key()));
    }
    hex::encode(key)
}

fn still_holds(result: &CheckResult, plan: &Plan, inspection: &Inspection) -> bool {
    let unchanged = |(path, id): (&String, &String)| is_unchanged(&plan.subject, path, id);
    let inputs = result.inputs.as_ref();
    inputs.is_some_and(|it| it.key == key(plan, inspection) && it.also_seen.iter().all(unchanged))
}

/// As this run reports it: it took no time and no money.
fn reused(mut result: CheckResult) -> CheckResult {
    (result.cached, result.seconds, result.usage) = (result.shards > 0, 0.0, Usage::FREE);
    result
}

/// What the run that is being resumed came to, if that still holds. Its verdicts may not have been kept.
pub fn resumed(plan: &Plan, index: usize) -> Option<CheckOutcome> {
    let planned = &plan.checks[index];
    let (result, report) = planned.resumed.as_deref()?;
    let holds = still_holds(result, plan, planned.inspection()?);
    let mut result = reused(result.clone());
    identity::waive(plan, &mut result);
    holds.then(|| CheckOutcome {
        result,
        report: report.clone(),
        answers: Vec::new(),
        warnings: Vec::new(),
        request_id: None,
    })
}

impl Conclusion {
    /// For a check that needs no agent.
    pub fn of(result: &CheckResult) -> Self {
        Self {
            at: Timestamp::now(),
            result: result.clone(),
            notes: Vec::new(),
            answers: Vec::new(),
            warnings: Vec::new(),
            shown: Shown::default(),
            waiting: Vec::new(),
            inspector_parts: BTreeMap::new(),
            request_id: None,
        }
    }

    pub fn recall(plan: &Plan, index: usize) -> Option<Self> {
        let inspection = plan.checks[index].inspection()?;
        (plan.store).last_result(&inspection.all_keys(), &place(plan, index))
    }

    pub fn remembered(mut self, plan: &Plan, index: usize) -> Self {
        // A patch that is tried is not what the checkout holds.
        if let (Some(inspection), None) = (plan.checks[index].inspection(), &plan.focus) {
            // Such a result is not reused, and its list may name every file.
            let is_partial = self.result.inputs.is_none();
            let unseen = is_partial.then(|| std::mem::take(&mut self.result.coverage.unseen));
            (plan.store).put_last_result(&inspection.inspector, &place(plan, index), &self);
            self.result.coverage.unseen = unseen.unwrap_or(self.result.coverage.unseen);
        }
        self
    }

    pub fn still_holds(&self, plan: &Plan, inspection: &Inspection) -> bool {
        still_holds(&self.result, plan, inspection)
    }

    /// Whether it left nothing pending, in a run of at least so many passes.
    pub fn is_complete_in(&self, passes: u8) -> bool {
        self.result.coverage.complete && self.result.passes.unwrap_or(1) >= passes
    }

    /// Whether it is made of verdicts that agents gave before this run.
    pub fn is_cached(&self) -> bool {
        self.result.cached
    }

    pub fn reused(mut self) -> Self {
        self.result = reused(self.result);
        self
    }

    pub fn into_findings(self) -> Vec<Finding> {
        let all = self.result.findings.into_iter().chain(self.waiting);
        all.filter(Finding::is_founded).collect()
    }

    pub fn outcome(self, plan: &Plan, index: usize) -> CheckOutcome {
        let (planned, mut result) = (&plan.checks[index], self.result);
        if let Ok(check) = &planned.file.check {
            result.description.clone_from(&check.header.description);
            result.standard = Some(
                check
                    .body
                    .chars()
                    .take(CheckResult::MAX_STANDARD_CHARS)
                    .collect(),
            );
        }
        if let Some(inspection @ Inspection { agent, .. }) = planned.inspection() {
            let verifier = inspection.verifying_agent();
            result.verify_model = plan.settings.verify.then(|| verifier.model.clone());
            (result.agent, result.model) =
                (Some(agent.kind.to_string()), Some(agent.model.clone()));
        }
        identity::apply(plan, planned, &self.shown, &mut result);
        CheckOutcome {
            report: report::write(&result, &self.notes),
            answers: self.answers,
            warnings: self.warnings,
            request_id: self.request_id,
            result,
        }
    }
}

impl Account {
    pub fn conclude(&self, plan: &Plan) -> Conclusion {
        let (subject, planned) = (&plan.subject, &plan.checks[self.index]);
        let inspection = planned
            .inspection()
            .expect("only an inspection has an account");
        let mut result = CheckResult::new(&planned.file.id(), Status::Clean, None);
        result.passes = Some(inspection.passes).filter(|passes| *passes > 1);
        let places = Places::new(subject);
        let found = self.findings(&places, |_| true);
        (result.findings, result.rejected) = (found.all, found.repeats);
        self.verifications.apply(&mut result.findings);
        let repeated = places.adopt(&self.remembered, &mut result.findings);
        let repeated: HashSet<_> = repeated.into_iter().flatten().collect();
        result.coverage = self.coverage(subject, inspection);
        (result.status, result.cause, result.reason) = self.status(plan, &result);
        let notes = self.describe_work(&mut result);

        let unverified = |it: &Finding| it.verification == Some(Verification::Unverified);
        let is_whole = result.coverage.complete && !result.is_unfinished();
        if is_whole && !self.is_disturbed && !result.findings.iter().any(unverified) {
            let outside = self.verdicts.iter().flat_map(|it| &it.outside);
            let outside = outside.chain(&self.verifications.rests_on);
            let mut also_seen = BTreeMap::<String, String>::new();
            for (path, id) in outside {
                // An id says more than a name alone, which sorts before any.
                let known = also_seen.entry(path.clone()).or_default();
                *known = id.max(known).clone();
            }
            let key = key(plan, inspection);
            result.inputs = Some(Inputs { key, also_seen });
        }
        let gather = |list: fn(&Verdicts) -> &[String]| -> BTreeSet<_> {
            self.verdicts.iter().flat_map(list).cloned().collect()
        };
        let waits = |(at, finding): &(usize, &Finding)| {
            !repeated.contains(at)
                && !result.coverage.complete
                && result.coverage.is_pending(places.path_of(finding))
        };
        let waiting = self.remembered.iter().enumerate().filter(waits);
        Conclusion {
            at: subject.began.try_into().unwrap_or_default(),
            waiting: waiting.map(|(_, finding)| finding.clone()).collect(),
            answers: self
                .verdicts
                .iter()
                .flat_map(|it| it.answers.clone())
                .collect(),
            warnings: self.warnings(subject, inspection),
            shown: Shown {
                beside: gather(|it| &it.shown),
                withdrawn: gather(Verdicts::still_withdrawn),
                doubtful: gather(|it| &it.doubtful),
            },
            inspector_parts: inspection.inspector_parts.clone(),
            request_id: self.spent.request_id.clone(),
            result,
            notes,
        }
    }

    fn excluded<'a>(
        &'a self,
        subject: &'a Subject,
        inspection: &'a Inspection,
    ) -> impl Iterator<Item = (&'a str, Exclusion)> + Clone {
        let all = inspection.scope.files.iter().zip(&self.states);
        all.filter_map(|(file, state)| match state {
            FileState::Excluded(reason) => Some((subject.path(*file), *reason)),
            _ => None,
        })
    }

    fn coverage(&self, subject: &Subject, inspection: &Inspection) -> Coverage {
        let pending = self
            .files(inspection)
            .filter(|(_, state)| *state != FileState::Inspected);
        let pending = pending.map(|(file, _)| subject.facts(file).path.clone());
        let coverage = Coverage {
            excluded: fold(self.excluded(subject, inspection), MAX_EXCLUDED),
            explored: !inspection.check.shard,
            ..Coverage::default()
        };
        if let Some(read) = self.explored() {
            let is_unread = |path: &Arc<str>| !read.contains(&**path);
            return Coverage {
                in_scope: self.files(inspection).count(),
                seen: read.len(),
                unseen: pending.filter(is_unread).take(MAX_UNEXPLORED).collect(),
                ..coverage
            };
        }
        let mut unseen: Vec<_> = pending.collect();
        unseen.extend(
            self.pending_follow_ups
                .values()
                .map(|it| it.as_str().into()),
        );
        unseen.sort();
        unseen.dedup();
        let is_seen = |(file, state): &(FileIndex, FileState)| {
            let path = subject.path(*file);
            *state == FileState::Inspected
                && unseen.binary_search_by(|it| (**it).cmp(path)).is_err()
        };
        let seen = self.files(inspection).filter(is_seen).count();
        Coverage {
            in_scope: seen + unseen.len(),
            seen,
            left_out: self.left_out,
            complete: unseen.is_empty(),
            unseen: unseen.into(),
            ..coverage
        }
    }

    fn status(&self, plan: &Plan, result: &CheckResult) -> (Status, Option<Cause>, Option<String>) {
        let (coverage, minimum) = (&result.coverage, plan.settings.min_coverage);
        let (whole, partial) = match result.findings.iter().any(Finding::is_founded) {
            true => (Status::Findings, Status::Findings),
            false => (Status::Clean, Status::Inconclusive),
        };
        // A failure of its own says more of a check than the run's stop.
        let gravity = |it: &&JobProblem| {
            let is_lost = it.cause == Cause::UnusableFindings;
            (it.status == Status::Failed, !it.cause.is_stop(), is_lost)
        };
        let worst = self.problems.iter().rev().max_by_key(gravity);
        let is_enough = match minimum {
            Some(percent) => coverage.reaches(percent) && (coverage.complete || coverage.seen > 0),
            None => coverage.complete,
        };
        let never_began =
            coverage.seen == 0 && self.spent.jobs.is_empty() && !self.has_had_a_pass();
        let (status, cause, reason) = match worst {
            Some(it) if it.status == Status::Failed => (it.status, it.cause, it.reason.clone()),
            Some(it) if it.status == Status::Skipped && never_began => {
                (it.status, it.cause, it.reason.clone())
            }
            Some(it) if it.cause == Cause::UnusableFindings || !is_enough => {
                (partial, it.cause, it.reason.clone())
            }
            None if coverage.in_scope == 0 && coverage.excluded.is_empty() => (
                Status::Skipped,
                Cause::NoFiles,
                "no file matches its `contains`".into(),
            ),
            None if coverage.in_scope == 0 => (
                Status::Skipped,
                Cause::NoFiles,
                "every file that matches it is excluded".into(),
            ),
            _ if is_enough => return (whole, None, None),
            _ => {
                let pending = count(coverage.pending(), "file");
                let (cause, reason) = match minimum {
                    Some(least) if coverage.complete || coverage.left_out == 0 => (
                        Cause::NotShown,
                        format!("{coverage}, which is under the minimum of {least}%"),
                    ),
                    _ if coverage.left_out > 0 => (Cause::Pending, format!("{pending} pending")),
                    _ => (
                        Cause::NotShown,
                        format!(
                            "{pending} could not be read: {}",
                            name_some(coverage.unseen.iter())
                        ),
                    ),
                };
                (partial, cause, reason)
            }
        };
        (status, Some(cause), Some(reason))
    }

    /// Fills in what the agents did, and gives what they wrote.
    fn describe_work(&self, result: &mut CheckResult) -> Vec<AgentReport> {
        let began = self.spent.jobs.iter().map(|job| job.started).min();
        let is_earlier = |notes: &&Notes| {
            (notes.job.as_ref()).is_none_or(|job| began.is_none_or(|began| job.started < began))
        };
        let all = self.verdicts.iter().filter_map(|it| it.notes.as_ref());
        let all = all.chain(
            self.problems
                .iter()
                .map(|problem| &problem.notes)
                .filter(|it| it.job.is_some()),
        );
        let (earlier, fresh): (Vec<_>, Vec<_>) = all.partition(is_earlier);
        for notes in earlier.iter().chain(&fresh) {
            result.rejected.extend_from_slice(&notes.rejected);
            result.denied_hosts.extend_from_slice(&notes.denied_hosts);
        }
        result.denied_hosts.sort();
        result.denied_hosts.dedup();
        let earlier = &earlier[earlier.len().saturating_sub(MAX_EARLIER_JOBS)..];
        let jobs = earlier.iter().filter_map(|notes| notes.job.as_ref());
        result.jobs = jobs.chain(&self.spent.jobs).cloned().collect();
        for job in result.jobs.iter_mut().rev().skip(MAX_JOBS_WITH_STEPS) {
            job.more_steps += std::mem::take(&mut job.steps).len();
            job.details = Vec::new();
        }
        details::keep_latest(&mut result.jobs);
        let unrecorded = self.problems.iter().filter(|it| it.notes.job.is_some());
        result.shards = self.verdicts.len() + unrecorded.count();
        result.raw_findings = self.problems.iter().find_map(|it| it.raw_findings.clone());
        (result.usage, result.seconds) = (self.spent.usage, self.spent.seconds());
        result.cached = self.spent.jobs.is_empty() && !self.verdicts.is_empty();
        if result.cached {
            result.usage = Usage::FREE;
        }
        let reports = earlier.iter().chain(&fresh).map(|it| it.report.clone());
        reports.collect()
    }

    fn warnings(&self, subject: &Subject, inspection: &Inspection) -> Vec<String> {
        let is_unreachable = |(path, reason): &(&str, Exclusion)| match reason {
            Exclusion::Binary => FileRole::of(path) != FileRole::Other,
            reason => *reason == Exclusion::TooLarge,
        };
        let words = match subject.change {
            Some(_) => "these changed files are excluded",
            None => "these files may hold code, and cannot be read as text",
        };
        let excluded = self.excluded(subject, inspection);
        let named = excluded.filter(|it| subject.change.is_some() || is_unreachable(it));
        let named = name_some(
            fold(named, MAX_WARNED_OF)
                .into_iter()
                .map(|it| match it.files {
                    1 => format!("{} ({})", it.path, it.reason),
                    files => format!("{files} files in {} ({})", it.path, it.reason),
                }),
        );
        let warning = format!("{words}, so no model is shown them: {named}");
        let mut warnings = Vec::from_iter((!named.is_empty()).then_some(warning));
        warnings.extend((!self.sampled.is_empty()).then(|| {
            let sampled = name_some(self.sampled.iter());
            format!("every changed file is excluded, and only the start of the change to these is reviewed: {sampled}")
        }));
        warnings
    }
}

/// Names files singly if they are few, and otherwise the deepest folders that keep the list short.
fn fold<'a>(
    files: impl Iterator<Item = (&'a str, Exclusion)> + Clone,
    most: usize,
) -> Vec<Excluded> {
    let at_depth = |depth: usize| {
        let mut entries = BTreeMap::<_, (usize, &str)>::new();
        for (path, reason) in files.clone() {
            let ends = path.match_indices('/').map(|(slash, _)| slash + 1);
            let folder = match depth {
                usize::MAX => path,
                _ => &path[..ends.take(depth).last().unwrap_or(0)],
            };
            entries.entry((folder, reason)).or_insert((0, path)).0 += 1;
            if entries.len() > most {
                return None;
            }
        }
        let entry =
            |((folder, reason), (files, first)): ((&str, Exclusion), (usize, &str))| Excluded {
                path: match (files, folder) {
                    (1, _) => first.into(),
                    (_, "") => "./".into(),
                    _ => folder.into(),
                },
                reason,
                files,
            };
        let mut entries: Vec<_> = entries.into_iter().map(entry).collect();
        entries.sort();
        Some(entries)
    };
    let depths = [usize::MAX, 6, 4, 3, 2, 1, 0];
    depths.into_iter().find_map(at_depth).unwrap_or_default()
}

//! Judges patches on the tree that they would leave. The tests go first, since they cost no money.
//! Inspectors are given the code and the earlier findings, and nothing of what a fixing agent said.

use std::collections::BTreeSet;

use anyhow::Result;
use tokio::task::block_in_place;

use super::memory::Memory;
use super::rounds::{Session, Task};
use super::stack::{Stack, paths_of};
use crate::check::Plan;
use doublecheck_core::types::fix::FixTests;
use doublecheck_core::types::patch::Patch;
use doublecheck_core::types::text::one_line;
use doublecheck_core::types::{CheckId, CheckResult, Finding};

const MAX_TITLE_CHARS: usize = 200;

/// Why a patch is not verified.
pub enum Setback {
    /// It is at fault, and its agent can be told why.
    Refused {
        reason: String,
        tests: FixTests,
        /// What the tests printed.
        output: String,
    },
    /// Nothing is known of it.
    Unknown(String),
}

impl Setback {
    pub fn refused(reason: impl ToString) -> Self {
        Self::Refused {
            reason: reason.to_string(),
            tests: FixTests::NotRun,
            output: String::new(),
        }
    }
}

/// What all checks made of some files of one tree.
struct Inspected {
    plan: Plan,
    results: Vec<CheckResult>,
}

impl Session<'_> {
    pub fn plan_of(
        &self,
        stack: &Stack,
        paths: impl IntoIterator<Item = String>,
        label: &str,
    ) -> Result<Plan> {
        let (fixer, store) = (self.fixer, &self.memory.store);
        block_in_place(|| {
            (fixer.run_plan).patched(&stack.files, paths, label, store, fixer.resources)
        })
    }

    /// `after` is `before` with `patches`. Gives what the tests said, and why if they were not run.
    pub async fn prove(
        &self,
        patches: &[(&Task<'_>, &Patch)],
        before: &Stack,
        after: &Stack,
    ) -> Result<(FixTests, Option<String>), Setback> {
        let (tests, tests_reason) = self.test(patches[0].0, before, after).await?;
        match self.objection(patches, before, after).await? {
            None => Ok((tests, tests_reason)),
            Some(reason) => Err(Setback::Refused {
                reason,
                tests,
                output: String::new(),
            }),
        }
    }

    async fn test(
        &self,
        task: &Task<'_>,
        before: &Stack,
        after: &Stack,
    ) -> Result<(FixTests, Option<String>), Setback> {
        let key = block_in_place(|| Memory::test_key(self.fixer, &after.files));
        if self.memory.has_passed(task.fault, &key) {
            return Ok((FixTests::Passed, None));
        }
        let verdict = self.tests.judge(&before.files, &after.files).await?;
        match verdict.tests {
            FixTests::Passed => self.memory.keep_pass(task.fault, &key),
            FixTests::NoWorse | FixTests::NotRun => {}
            FixTests::Worse => {
                return Err(Setback::Refused {
                    reason: verdict.reason.unwrap_or_default(),
                    tests: verdict.tests,
                    output: verdict.tail,
                });
            }
        }
        Ok((verdict.tests, verdict.reason))
    }

    /// What the checks have against the patches, if anything.
    async fn objection(
        &self,
        patches: &[(&Task<'_>, &Patch)],
        before: &Stack,
        after: &Stack,
    ) -> Result<Option<String>, Setback> {
        let tasks = Vec::from_iter(patches.iter().map(|(task, _)| *task));
        let touched = BTreeSet::from_iter(patches.iter().flat_map(|(_, patch)| paths_of(patch)));
        let places = tasks.iter().flat_map(|task| task.fault.paths());
        let paths = BTreeSet::from_iter(places.chain(touched.iter().cloned()));
        let now = self.inspect(&tasks, after, &paths, &touched).await?;
        for task in &tasks {
            if let Some(reason) = self.why_not_gone(task, &now) {
                return Ok(Some(reason));
            }
        }
        let is_back = |task: &&Task| task.is_mended() && now.repeat_of(task).is_some();
        if let Some(task) = self.tasks.iter().find(is_back) {
            let finding = cite(&task.fault.finding);
            return Ok(Some(format!(
                "it brings back a fault that another patch mended: {finding}"
            )));
        }

        let is_its_doing = |finding: &Finding| {
            let read = finding.basis.iter().flat_map(|it| it.rests_on.keys());
            let others = finding.also_at.iter().map(|it| &*it.path);
            let mut paths = others
                .chain([&*finding.path])
                .chain(read.map(String::as_str));
            finding.is_new() && paths.any(|path| touched.contains(path))
        };
        let mut new = now.findings(is_its_doing);
        // The run may have left out that check or that file, so the fault may be an old one.
        if !new.is_empty() {
            let found = new.iter().flat_map(|(_, findings)| findings);
            let paths = found
                .map(|it| it.path.to_string())
                .chain(touched.iter().cloned())
                .collect();
            let was = self
                .inspect(&tasks, before, &paths, &BTreeSet::new())
                .await?;
            for (check, findings) in &mut new {
                let earlier = was.result(check).into_iter().flat_map(|it| &it.findings);
                let earlier = Vec::from_iter(earlier.filter(|it| it.is_new()).cloned());
                *findings = now.plan.unmatched(&earlier, std::mem::take(findings));
            }
        }
        let first = new
            .iter()
            .find_map(|(check, findings)| Some((check, findings.first()?)));
        Ok(first.map(|(check, finding)| {
            format!(
                "it brings a new finding of the check `{check}`: {}",
                cite(finding)
            )
        }))
    }

    /// Whether the patches of `stack` have mended a finding that they were not made for.
    pub async fn is_gone(&self, task: &Task<'_>, stack: &Stack) -> bool {
        let touched = stack.files.keys().cloned();
        let touched = touched.filter(|path| task.fault.rests_on().any(|it| it == *path));
        let (paths, touched) = (task.fault.paths().collect(), touched.collect());
        let now = self.inspect(&[task], stack, &paths, &touched).await;
        now.is_ok_and(|now| self.why_not_gone(task, &now).is_none())
    }

    /// Gives each check a verdict on each of `paths`. The findings of `tasks` are taken to rest on the
    /// `touched` files, so that an inspector of those is shown them wherever they are.
    async fn inspect(
        &self,
        tasks: &[&Task<'_>],
        stack: &Stack,
        paths: &BTreeSet<String>,
        touched: &BTreeSet<String>,
    ) -> Result<Inspected, Setback> {
        let mut plan = self.plan_of(stack, paths.iter().cloned(), &tasks[0].label)?;
        let is_tried = |it: &Finding| {
            tasks
                .iter()
                .any(|task| task.fault.finding.fingerprint == it.fingerprint)
        };
        plan.set_known(|check| {
            let known = self
                .run
                .findings()
                .filter(|(result, it)| result.name == check && it.is_founded());
            let mut known = Vec::from_iter(known.map(|(_, finding)| Finding {
                fix: None,
                ..finding.clone()
            }));
            // A prompt has room for only so many.
            known.sort_by_key(|it| !is_tried(it));
            for basis in known
                .iter_mut()
                .filter(|it| is_tried(it))
                .filter_map(|it| it.basis.as_mut())
            {
                let was = |path: &String| (path.clone(), self.plan().subject.id_of(path));
                basis.rests_on.extend(touched.iter().map(was));
            }
            known
        });
        let (results, warning) = plan.results(self.fixer.runner).await?;
        self.warnings.borrow_mut().extend(warning);
        results
            .iter()
            .for_each(|result| tasks[0].spend(result.usage));
        for result in &results {
            if let Some(path) = paths.iter().find(|path| plan.lacks_verdict(result, path)) {
                let (check, why) = (
                    &result.name,
                    result.reason.as_deref().unwrap_or("it is pending"),
                );
                return Err(Setback::Unknown(format!(
                    "the check `{check}` came to no verdict on `{path}`: {why}"
                )));
            }
        }
        Ok(Inspected { plan, results })
    }

    fn why_not_gone(&self, task: &Task, now: &Inspected) -> Option<String> {
        let (check, finding) = (&task.fault.check, &task.fault.finding);
        if let Some(again) = now.repeat_of(task) {
            return Some(format!(
                "a fresh inspector still finds the fault: {}",
                cite(again)
            ));
        }
        let mut fixed = now.result(check).into_iter().flat_map(|it| &it.fixed);
        // A change that no longer touches the file cannot be at fault in it.
        let is_undone = self.plan().subject.changed(&finding.path).is_some()
            && now.plan.subject.changed(&finding.path).is_none();
        (!is_undone && !fixed.any(|it| it.fingerprint == finding.fingerprint)).then(|| {
            format!(
                "no fresh inspector saw the fault mended at {}, so there is no proof",
                finding.place()
            )
        })
    }
}

impl Inspected {
    fn result(&self, check: &str) -> Option<&CheckResult> {
        self.results.iter().find(|result| result.name == check)
    }

    /// The finding again, at any of its places. One that is now suppressed or refuted is not mended.
    fn repeat_of(&self, task: &Task) -> Option<&Finding> {
        let finding = &task.fault.finding;
        let others = finding.also_at.iter().map(|it| &it.fingerprint);
        let ids = Vec::from_iter(others.chain([&finding.fingerprint]));
        let mut found = self.result(&task.fault.check)?.findings.iter();
        found.find(|it| it.is_founded() && ids.contains(&&it.fingerprint))
    }

    /// By check, those that are wanted. A check that has none is left out.
    fn findings(&self, is_wanted: impl Fn(&Finding) -> bool) -> Vec<(&CheckId, Vec<Finding>)> {
        let all = self.results.iter().map(|result| {
            let findings = result.findings.iter().filter(|it| is_wanted(it));
            (&result.name, Vec::from_iter(findings.cloned()))
        });
        all.filter(|(_, findings)| !findings.is_empty()).collect()
    }
}

fn cite(finding: &Finding) -> String {
    format!(
        "{}: {}",
        finding.place(),
        one_line(&finding.title, MAX_TITLE_CHARS)
    )
}

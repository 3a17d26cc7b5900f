//! Plans that judge a patch: all of the project's checks, on the tree as the patch would leave it, and
//! on a few of its files. Their verdicts have the keys that a run looks up once the patch is applied.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::task::block_in_place;

use super::identity::Places;
use super::rules::lacking_in;
use super::scope_filter::ScopeFilter;
use super::store::{Database, RunDir, Store};
use super::{CheckFile, CheckOutcome, Plan, PlannedCheck, Resources, RunPlan, RunRequest};
use super::{Schedule, Survey, Work};
use doublecheck_core::types::{CheckResult, Finding, OtherPlace, Severity};
use doublecheck_core::workspace::Replacements;
use doublecheck_runtime::runner::Runner;

const CONTEXT_LINES: usize = 20;

/// The only files that a plan's agents are given.
pub struct Focus {
    pub(super) paths: BTreeSet<String>,
    /// Those of them that are not as they are on disk.
    pub(super) patched: BTreeSet<String>,
}

/// How a plan differs from the one that found the faults.
#[derive(Clone, Copy)]
pub(super) struct Patched<'a> {
    pub earlier: &'a RunPlan,
    pub files: &'a Replacements,
}

impl Patched<'_> {
    /// `--check` runs a check that its header disables.
    pub fn enable_if_named(&self, file: &mut CheckFile) {
        let is_named = (self.earlier.request.checks.iter()).any(|name| file.answers_to(name));
        if let Ok(check) = &mut file.check {
            check.enabled |= is_named;
        }
    }
}

impl RunPlan {
    /// This plan's store, less what is deleted when its run ends.
    pub(crate) fn lasting_store(&self) -> Result<Store> {
        let (mut store, own) = (Store::default(), RunDir::verdicts_file(Path::new("")));
        store.read_only = self.plan.store.read_only;
        store.databases.clone_from(&self.plan.store.databases);
        store.databases.retain(|it| !it.path().ends_with(&own));
        if store.databases.is_empty() {
            store.databases.push(Database::in_memory()?.into());
        }
        Ok(store)
    }

    /// A plan for the patched `files` and for `paths`. `label` goes before its checks' names in events.
    pub(crate) fn patched(
        &self,
        files: &Replacements,
        paths: impl IntoIterator<Item = String>,
        label: &str,
        store: &Store,
        resources: &Resources,
    ) -> Result<Plan> {
        let request = RunRequest {
            checks: Vec::new(),
            paths: Vec::new(),
            label_prefix: format!("{label} "),
            ..self.request.clone()
        };
        let earlier = self;
        let mut plan = Self::of(request, Some(Patched { earlier, files }), resources)?.plan;
        plan.store.databases.clone_from(&store.databases);
        plan.focus = Some(Focus {
            paths: files.keys().cloned().chain(paths).collect(),
            patched: files.keys().cloned().collect(),
        });
        for check in &mut plan.checks {
            if let Some(earlier) = self.plan.check(&check.file.id()) {
                let known = earlier.baseline.iter().flatten().chain(&earlier.accepted);
                check.accepted = known.cloned().collect();
            }
            // An entry that cannot be used may be the very fault, whatever its severity.
            if let Work::Inspect(inspection) = &mut check.work {
                inspection.fail_on = Some(Severity::Low);
            }
        }
        Ok(plan)
    }
}

impl Plan {
    pub(crate) fn check(&self, name: &str) -> Option<&PlannedCheck> {
        self.checks.iter().find(|check| check.file.id() == name)
    }

    pub(super) fn patched_files(&self) -> BTreeMap<String, String> {
        let paths = self.focus.iter().flat_map(|focus| &focus.patched);
        (paths.map(|path| (path.clone(), self.subject.id_of(path)))).collect()
    }

    /// Gives each check, by its name, the findings that it had before the patch.
    pub(crate) fn set_known(&mut self, of_check: impl Fn(&str) -> Vec<Finding>) {
        for check in &mut self.checks {
            let known = of_check(&check.file.id());
            check.accepted = lacking_in(&known, std::mem::take(&mut check.accepted));
            check.baseline = Some(known);
        }
    }

    /// One for each check, and what the engine warns of.
    pub(crate) async fn results(
        &self,
        runner: &Runner,
    ) -> Result<(Vec<CheckResult>, Option<String>)> {
        let survey = block_in_place(|| Survey::of(self));
        let (schedule, results) = (
            Schedule::new(self, &survey, true),
            RefCell::new(BTreeMap::new()),
        );
        let keep = |index: usize, outcome: CheckOutcome| {
            results.borrow_mut().insert(index, outcome.result);
        };
        survey.run(self, schedule, runner, None, &keep).await?;
        Ok((
            results.into_inner().into_values().collect(),
            self.store.warning(),
        ))
    }

    /// Whether this is a file of the check's that `result` has no verdict on.
    pub(crate) fn lacks_verdict(&self, result: &CheckResult, path: &str) -> bool {
        let Some(planned) = self.check(&result.name) else {
            return false;
        };
        match planned.inspection() {
            Some(it) if it.check.shard => result.coverage.unseen.iter().any(|it| **it == *path),
            Some(it) => {
                let scope_filter = ScopeFilter::new(&self.subject, &planned.file, it);
                result.is_unfinished() && scope_filter.is_for_a_model(path)
            }
            None => false,
        }
    }

    /// Those of `found` that repeat none of `earlier`.
    pub(crate) fn unmatched(&self, earlier: &[Finding], found: Vec<Finding>) -> Vec<Finding> {
        let pairs = Places::new(&self.subject).pair(earlier, &found);
        let all = found.into_iter().zip(pairs);
        all.filter_map(|(finding, pair)| pair.is_none().then_some(finding))
            .collect()
    }

    /// A finding for a prompt, at the place where it is in this plan's tree, with the code there.
    pub(crate) fn describe(&self, finding: &Finding) -> Value {
        let places = Places::new(&self.subject);
        let (path, line) = (places.path_of(finding), places.line_of(finding));
        let Finding {
            title,
            detail,
            quote,
            ..
        } = finding;
        json!({
            "path": path, "line": line, "title": title, "detail": detail, "quote": quote,
            "quote_was_deleted": finding.deleted_line.is_some(),
            "also_at": Vec::from_iter(finding.also_at.iter().map(OtherPlace::to_string)),
            "code": places.code_at(path, line, CONTEXT_LINES),
        })
    }
}

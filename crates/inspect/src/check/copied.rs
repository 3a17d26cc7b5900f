//! Plans that run one check on a copy of the project, and only on the batches that hold certain files.
//! They read no stored verdict and keep none.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::files::{FileIndex, Omitted, Subject};
use super::planner::Planner;
use super::scope_filter::{FileState, ScopeFilter};
use super::{Focus, Plan, Resources, RunPlan, RunRequest, Schedule, Survey};
use doublecheck_core::workspace::{STATE_DIR, Target, Tree};
use doublecheck_runtime::sandbox::Secrets;

impl RunPlan {
    /// The check at `index` alone, with no baseline and no dismissal. `root` is the real path of a
    /// folder that holds the files of `tree` and nothing else.
    pub(crate) fn on_copy(
        &self,
        index: usize,
        root: PathBuf,
        tree: Tree,
        resources: &Resources,
    ) -> Result<Plan> {
        let (env, settings) = (&resources.env, &self.plan.settings);
        let in_copy = self.plan.checks.iter().filter_map(|check| {
            let inside = check.file.path.strip_prefix(&self.plan.subject.target.root);
            Some(root.join(inside.ok()?))
        });
        let check_files = Vec::from_iter(in_copy);
        let secrets = Secrets::new(&root, &[], &[], &root.join(STATE_DIR), env)?;
        let mut subject = Subject::read(Target::folder(root), None, Omitted::only(secrets), env)?;
        // Without git, a tracked file would be lost if `.gitignore` matches it or it has a secret's name.
        subject.tree = tree;
        let request = RunRequest {
            no_cache: true,
            ..self.request.clone()
        };
        let mut planner =
            Planner::new(subject, settings.clone(), &check_files, &request, resources)?;
        planner.add(self.plan.checks[index].file.clone(), settings)?;
        Ok(planner.plan)
    }
}

impl Plan {
    /// The files that a model would be shown for the check at `index`, sorted by path.
    pub(crate) fn files_to_inspect(&self, index: usize) -> Vec<FileIndex> {
        let planned = &self.checks[index];
        let Some(inspection) = planned.inspection() else {
            return Vec::new();
        };
        let scope_filter = ScopeFilter::new(&self.subject, &planned.file, inspection);
        let is_shown =
            |file: &FileIndex| matches!(scope_filter.state(*file), FileState::Pending(_));
        (inspection.scope.files.iter().copied().filter(is_shown)).collect()
    }

    /// Of the batches that a run over the whole project would have, keeps those that hold one of
    /// `paths`. The other files stay pending.
    pub(crate) fn keep_to_batches_with(&mut self, paths: &[&str]) {
        let schedule = Schedule::new(self, &Survey::of(self), true);
        let batches = schedule.batches.iter();
        let batches = batches.map(|batch| batch.parts.iter().map(|it| self.subject.path(it.file)));
        let wanted = batches.filter(|held| held.clone().any(|path| paths.contains(&path)));
        // A check that explores has no batch of files.
        let all = wanted.flatten().chain(paths.iter().copied());
        self.focus = Some(Focus {
            paths: all.map(Into::into).collect(),
            patched: BTreeSet::new(),
        });
    }
}

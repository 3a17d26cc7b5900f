//! Plans that put today's checks to an earlier commit. Their inspectors must learn nothing of what
//! came later, so they get that commit's files and no git, and are told of no finding of another tree.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};

use super::files::{Omitted, Subject};
use super::planner::Planner;
use super::review::BLOCKS;
use super::{CheckFile, Database, Plan, Resources, RunRequest, Store, TrustedInputs, Work};
use doublecheck_core::types::{Environment, Severity, hinted};
use doublecheck_core::workspace::config::Settings;
use doublecheck_core::workspace::{Base, Commit, STATE_DIR, Target, Tree};
use doublecheck_runtime::agent::Agent;
use doublecheck_runtime::sandbox::{Secrets, View};

/// What of the history is inspected.
pub(crate) enum Past {
    /// What a commit changed, as `check --base` shows it.
    Change(Commit),
    /// Whole files as a commit has them. `paths` are sorted, and there is at least one.
    Files { commit: String, paths: Vec<String> },
}

/// Today's checks and settings. The baseline and the dismissals are left out, since they are
/// hindsight.
pub(crate) struct PastPlanner {
    pub target: Target,
    pub settings: Settings,
    pub fail_on: Severity,
    pub agent: Agent,
    /// Those that run.
    pub checks: Vec<CheckFile>,
    check_files: Vec<PathBuf>,
    /// The files that agents may read today.
    today: Tree,
    request: RunRequest,
    resources: Resources,
}

impl PastPlanner {
    pub fn new(
        target: &Target,
        request: RunRequest,
        env: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        View::admit(&target.root)?;
        let rules = TrustedInputs { target, base: None };
        let mut settings = rules.settings(&request.flags, env, warnings)?;
        // Only a whole verdict is counted.
        settings.min_coverage = None;
        let fail_on = *settings.fail_on.get_or_insert(BLOCKS);
        let (today, _) = View::project_files(target, &settings, env)?;
        let (files, check_files) = rules.checks(&request, &today, env, warnings)?;
        let mut checks = Vec::new();
        for file in files {
            let check = file.check.as_ref().map_err(|error| anyhow!("{error}"))?;
            if check.enabled || !request.checks.is_empty() {
                checks.push(file);
            }
        }
        ensure!(
            !checks.is_empty(),
            hinted(
                "every check is disabled in its header",
                "`--check NAME` runs a check even if it is disabled"
            )
        );
        let resources = Resources::new(env);
        Ok(Self {
            agent: Planner::agent(&request, &settings, &resources)?,
            target: target.clone(),
            settings,
            fail_on,
            checks,
            check_files,
            today,
            request,
            resources,
        })
    }

    /// `label` goes before its checks' names in events.
    pub fn plan(&self, past: &Past, label: &str) -> Result<Plan> {
        let (commit, base, paths) = match past {
            Past::Change(it) => (&it.id, Some(Base::before(&self.target, it)?), Vec::new()),
            Past::Files { commit, paths } => (commit, None, paths.clone()),
        };
        let mut subject = self.subject(commit, base.as_ref())?;
        subject.narrowed_to = paths;
        let trees = (subject.tree.hash(), base.map(|it| it.tree().hash()));
        let request = RunRequest {
            label_prefix: format!("{label} "),
            ..self.request.clone()
        };
        let (settings, resources) = (self.settings.clone(), &self.resources);
        let mut planner = Planner::new(subject, settings, &self.check_files, &request, resources)?;
        for file in &self.checks {
            // A verdict on a file of another tree would bring that tree's findings and changes along.
            if let Work::Inspect(it) = &mut planner.add(file.clone(), &self.settings)?.work {
                it.inspector = Store::key_of(&(it.inspector, "past", &trees));
            }
        }
        let mut plan = planner.plan;
        // The first database holds the checkout's last result, which is neither to be read nor replaced.
        (plan.store.databases).insert(0, Database::in_memory()?.into());
        Ok(plan)
    }

    fn subject(&self, commit: &str, base: Option<&Base>) -> Result<Subject> {
        let (root, env) = (&self.target.root, &self.resources.env);
        let Settings { hide, unhide, .. } = &self.settings;
        let secrets = Secrets::new(root, hide, unhide, &root.join(STATE_DIR), env)?;
        let then = self.target.at_commit(commit, env)?;
        let (after, before) = (Tree::read(&then, |_, _| false)?, base.map(Base::tree));
        let all = (after.entries().iter()).chain(before.iter().flat_map(|it| it.entries()));
        // A secret that was once committed and has been taken out since is not meant to be read.
        let withdrawn =
            all.filter(|it| secrets.hides(&it.path, false) && self.today.get(&it.path).is_none());
        let withdrawn = withdrawn.map(|it| it.path.to_string()).collect();
        let mut subject = Subject::read(then, base, Omitted::with_files(secrets, withdrawn), env)?;
        // Without its old text, every line of a file would count as added.
        if let Some(warning) = subject.change.iter().flat_map(|it| it.warnings()).next() {
            anyhow::bail!(warning);
        }
        // git's objects hold every later commit, so the sandbox gets no repository at all.
        subject.target.git = None;
        Ok(subject)
    }
}

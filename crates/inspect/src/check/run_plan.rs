//! Turns the flags of `check` or `sweep` into a plan, with what a run's directory needs beside it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::files::{Omitted, Subject};
use super::plan::{Plan, Planner};
use super::rules::TrustedInputs;
use super::store::{self, Database, RunDir};
use super::{DISMISSED_FILE, Dismissals, Resources, RunRequest};
use doublecheck_core::types::Run;
use doublecheck_core::workspace::{Base, STATE_DIR, Target, Tree, config, files};
use doublecheck_runtime::agent::Agent;
use doublecheck_runtime::sandbox::{Secrets, View};

const MAX_CONTEXT_BYTES: u64 = 1 << 20;

/// A plan, with what a run's directory needs beside it.
pub struct RunPlan {
    pub plan: Plan,
    /// The run's own agent. A check may have another.
    pub agent: Agent,
    pub(super) request: RunRequest,
    pub(super) output: PathBuf,
    /// The run to go on with, and its directory.
    pub(super) resumed: Option<(Run, PathBuf)>,
    /// Some of the target's checks were left out.
    pub selected: bool,
}

impl RunPlan {
    pub fn new(mut request: RunRequest, resources: &Resources) -> Result<Self> {
        let env = &resources.env;
        let mut resumed = None;
        if let Some(path) = request.resume.take() {
            let earlier = store::read_run(&path)?;
            let real = path.canonicalize()?;
            let directory = real.ancestors().find(|path| path.is_dir()).unwrap_or(&path);
            request = request.resuming(&earlier, directory)?;
            resumed = Some((earlier, directory.to_owned()));
        }
        let target = Target::open(request.target.as_deref().unwrap_or(Path::new(".")), env)?;
        View::admit(&target.root)?;
        if let Some((_, directory)) = &resumed {
            ensure!(
                !store::is_committed(&target, directory)?
                    && !target.tracks(&RunDir::verdicts_file(directory))?,
                "that run is committed to the target, so it is the target's word and cannot be resumed"
            );
        }
        let base = request.base.as_ref().map(|name| Base::find(&target, name));
        let base = base.transpose()?;
        let rules = TrustedInputs {
            target: &target,
            base: base.as_ref().filter(|_| !request.checks_from_head),
        };
        let mut warnings = Vec::new();
        let settings = rules.settings(&request.flags, env, &mut warnings)?;
        let dismissals = Dismissals::read(&target, rules.revision())?;
        let agent = Planner::agent(&request, &settings, resources)?;

        let output = request.output.clone();
        let output = target.resolve(&output.unwrap_or_else(|| target.root.join(STATE_DIR)))?;
        let own_files = request.own_files.iter();
        let own_files = own_files.chain(&request.context).chain(&request.baseline);
        let secrets = Secrets::new(&target.root, &settings.hide, &settings.unhide, &output, env)?;
        let omitted = Omitted::of_run(secrets, &target.root, &output, own_files);
        let subject = Subject::read(target.clone(), base.as_ref(), omitted, env)?;
        let (checks, check_files) = rules.checks(&request, &subject.tree, env, &mut warnings)?;
        let context = request.context.as_deref();
        let context = context.map(|path| read_context(&target, &subject.tree, path));
        let context = context.transpose()?.unwrap_or_default();
        for file in [config::FILE_NAME, DISMISSED_FILE] {
            if rules.base.is_some() && subject.changed(file).is_some() {
                warnings.push(format!(
                    "the change edits {file}; the merge-base's version is used"
                ));
            }
        }

        let mut planner =
            Planner::new(subject, settings.clone(), &check_files, &request, resources)?;
        planner.plan.warnings.splice(..0, warnings);
        (planner.plan.context, planner.plan.dismissals) = (context, dismissals);
        for file in checks {
            planner.add(file, &settings)?;
        }
        let mut plan = planner.plan;
        rules.apply_baseline(&mut plan, &request)?;
        if let Some((run, directory)) = &resumed {
            for check in &mut plan.checks {
                let name = check.file.id();
                let result = run.checks.iter().find(|result| result.name == name);
                check.resumed =
                    (result.cloned().zip(RunDir::read_report(directory, &name))).map(Box::new);
            }
        }
        let mut run_plan = Self {
            selected: !request.checks.is_empty(),
            plan,
            agent,
            request,
            output,
            resumed: None,
        };
        if let Some((_, directory)) = &resumed {
            run_plan.keep_verdicts_in(directory);
        }
        Ok(Self {
            resumed,
            ..run_plan
        })
    }

    /// A run with no cache still needs its own verdicts, to be resumed.
    pub(super) fn keep_verdicts_in(&mut self, directory: &Path) {
        let (file, databases) = (
            RunDir::verdicts_file(directory),
            &mut self.plan.store.databases,
        );
        if databases.is_empty() {
            databases.push(Arc::new(Database::new(file, u64::MAX)));
        }
    }
}

fn read_context(target: &Target, tree: &Tree, path: &Path) -> Result<String> {
    let read = || {
        let real = target.resolve(path)?;
        // A link of the target's could lead to a file that the sandbox hides.
        let in_project = real
            .strip_prefix(&target.root)
            .is_ok_and(|inside| tree.get(&inside.to_string_lossy()).is_some());
        ensure!(
            in_project || !path.is_symlink() || !real.starts_with(target.top()),
            "it is a symbolic link to something that is not a project file"
        );
        // Not `files::read`: a pipe is welcome here, as in `--context <(git log -1)`.
        anyhow::Ok(files::decode(&files::read_limited(
            File::open(path)?,
            MAX_CONTEXT_BYTES,
        )?)?)
    };
    read().with_context(|| format!("cannot read the context `{}`", path.display()))
}

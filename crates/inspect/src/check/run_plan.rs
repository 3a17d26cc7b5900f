//! Turns the flags of `check` or `sweep` into a plan, with what a run's directory needs beside it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::files::{Omitted, Subject, name_some};
use super::patched::Patched;
use super::plan::Plan;
use super::planner::Planner;
use super::review::hide_as_of_now;
use super::rules::TrustedInputs;
use super::store::{self, Database, RunDir};
use super::{BASELINE_FILE, DISMISSED_FILE, Dismissals, Resources, RunRequest, find_project};
use doublecheck_core::types::{Environment, Run, Severity};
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
    pub fn new(request: RunRequest, resources: &Resources) -> Result<Self> {
        Self::of(request, None, resources)
    }

    pub(super) fn of(
        mut request: RunRequest,
        patched: Option<Patched>,
        resources: &Resources,
    ) -> Result<Self> {
        let env = &resources.env;
        let mut resumed = None;
        if let Some(path) = request.resume.take() {
            let earlier = store::read_run(&path)?;
            let real = path.canonicalize()?;
            let directory = real.ancestors().find(|path| path.is_dir()).unwrap_or(&path);
            request = request.resuming(&earlier, directory)?;
            resumed = Some((earlier, directory.to_owned()));
        }
        let root = find_project(request.target.as_deref(), &request.checks_dirs, env)?;
        let mut target = Target::open(&root, env)?;
        request
            .on_target
            .take()
            .map_or(Ok(()), |call| call(&target))?;
        if request.staged {
            target = target.with_commit_index(env)?;
        }
        View::admit(&target.root)?;
        if let Some((_, directory)) = &resumed {
            ensure!(
                !store::is_committed(&target, directory)?
                    && !target.tracks(&RunDir::verdicts_file(directory))?,
                "that run is committed to the target, so it is not trusted and cannot be resumed; leave out `--resume` to start a new run"
            );
        }
        let (judged, base) = judged_and_base(&target, &request, env)?;
        let is_next_commit = request.staged && request.base.is_none();
        let rules = TrustedInputs {
            target: &judged,
            base: base
                .as_ref()
                .filter(|_| !request.checks_from_head && !is_next_commit),
        };
        let mut warnings = Vec::new();
        let mut settings = rules.settings(&request.flags, env, &mut warnings)?;
        let has_staged_rules = request.staged && rules.base.is_none();
        if has_staged_rules {
            hide_as_of_now(&target, &mut settings, &mut warnings)?;
        }
        if request.fail_on_findings {
            settings.fail_on.get_or_insert(Severity::Low);
        }
        let dismissals = Dismissals::read(&target, rules.revision())?;
        let agent = Planner::agent(&request, &settings, resources)?;

        let output = request.output.clone();
        let output = target.resolve(&output.unwrap_or_else(|| target.root.join(STATE_DIR)))?;
        let own_files = request.own_files.iter();
        let own_files = own_files.chain(&request.context).chain(&request.baseline);
        let secrets = Secrets::new(&target.root, &settings.hide, &settings.unhide, &output, env)?;
        let omitted = Omitted::of_run(secrets, &target.root, &output, own_files);
        let inspected = match patched.filter(|it| !it.files.is_empty()) {
            Some(patched) => judged.with_files(patched.files, env)?,
            None => judged.clone(),
        };
        let mut subject = Subject::read(inspected, base.as_ref(), omitted, env)?;
        subject.narrow(&request.paths)?;
        if is_next_commit {
            subject.accept_new_suppressions();
        }
        let (checks, check_files) = rules.checks(&request, &subject.tree, env, &mut warnings)?;
        if has_staged_rules {
            warnings.extend(unstaged_rules(&subject.target, &check_files));
        }
        let context = match (patched, &request.context) {
            // It may have come through a pipe, which cannot be read again.
            (Some(patched), _) => patched.earlier.plan.context.clone(),
            (None, Some(path)) => read_context(&target, &subject.tree, path)?,
            (None, None) => String::new(),
        };
        for file in [config::FILE_NAME, DISMISSED_FILE] {
            if rules.base.is_some() && subject.changed(file).is_some() {
                warnings.push(format!(
                    "the change edits {file}; the merge-base's version is used"
                ));
            }
        }

        let mut planner =
            Planner::new(subject, settings.clone(), &check_files, &request, resources)?;
        planner.plan.counts_unasked_passes = true;
        planner.plan.warnings.splice(..0, warnings);
        (planner.plan.context, planner.plan.dismissals) = (context, dismissals);
        for mut file in checks {
            patched.inspect(|it| it.enable_if_named(&mut file));
            planner.add(file, &settings)?;
        }
        let mut plan = planner.plan;
        if patched.is_none() {
            rules.apply_baseline(&mut plan, &request)?;
        }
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

    pub(crate) fn checks_dirs(&self) -> &[PathBuf] {
        &self.request.checks_dirs
    }

    pub(crate) fn label_prefix(&self) -> &str {
        &self.request.label_prefix
    }

    /// What the run is held to, if that is less than the working tree.
    pub fn narrowed_to(&self) -> Option<String> {
        Run::extent(&self.plan.subject.narrowed_to, self.request.staged)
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

/// The target as it is judged, and the commit that its change is measured from.
fn judged_and_base(
    target: &Target,
    request: &RunRequest,
    env: &Environment,
) -> Result<(Target, Option<Base>)> {
    let base = || match &request.base {
        Some(name) => Base::find(target, name).map(Some),
        None => request.staged.then(|| Base::head(target)).transpose(),
    };
    if !request.staged {
        return Ok((target.clone(), base()?));
    }
    // Each waits for git to list every file.
    let (staged, base) = rayon::join(|| target.staged(env), base);
    Ok((staged?, base?))
}

/// Warns of the rules that the disk and the index do not have alike.
fn unstaged_rules(staged: &Target, check_files: &[PathBuf]) -> Vec<String> {
    let checks = (check_files.iter()).filter_map(|it| it.strip_prefix(&staged.root).ok()?.to_str());
    let own = [config::FILE_NAME, DISMISSED_FILE, BASELINE_FILE];
    let all = Vec::from_iter(own.into_iter().chain(checks));
    let is_edited = |path: &&&str| staged.overlay.as_ref().is_some_and(|it| it.stores(path));
    let is_untracked =
        |path: &&&str| staged.root.join(path).exists() && !staged.locate(path).exists();
    let warnings = [
        (
            "these are used as they are staged, so their edits count only after `git add`",
            name_some(all.iter().filter(is_edited)),
        ),
        (
            "these are used as they are on disk, which is not what is staged",
            name_some(all.iter().filter(is_untracked)),
        ),
    ];
    let named = warnings.iter().filter(|(_, names)| !names.is_empty());
    named
        .map(|(text, names)| format!("{text}: {names}"))
        .collect()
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

//! `doublecheck sweep`: many repositories, only what changed, and a memory of each finding. One
//! repository's trouble is a value in the night, and stops no other.

mod attribution;
mod check_history;
mod due;
mod fixes;
mod guards;
mod history;
mod manifest;
mod owners;
mod patches;
mod sources;
mod sweep_plan;
mod turns;

use std::fs::{self, File, TryLockError};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

pub use self::fixes::FindTestCommands;
pub use self::guards::JudgeRules;
use self::history::SweepHistory;
use self::manifest::Manifest;
use self::sources::{Location, RepositorySource};
use self::sweep_plan::SweepPlan;
use crate::check::{self, Resources};
use crate::git_ignore;
use doublecheck_core::types::night::{Night, Reach, SweptRepository};
use doublecheck_core::types::{CheckResult, Environment, Run, Stop, Usage, hinted, seconds};
use doublecheck_core::workspace::config::Settings;
use doublecheck_runtime::agent::Agent;
use doublecheck_runtime::broker::Budget;
use doublecheck_runtime::sandbox::Backend;

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::owners::CodeOwners;
}

/// What the flags ask of a sweep.
pub struct SweepRequest {
    /// Folders and URLs.
    pub repositories: Vec<PathBuf>,
    pub manifest: Option<PathBuf>,
    pub state: PathBuf,
    pub full: bool,
    pub backfill: bool,
    pub wait: bool,
    /// Set if new findings are to get patches.
    pub fix: Option<FindTestCommands>,
    /// What is asked of each repository.
    pub inspection: check::RunRequest,
    pub judge_rules: JudgeRules,
}

/// Told how the sweep goes, beyond the runner's events.
pub trait Progress {
    fn queued(&self, checks: usize);
    fn fixing(&self, findings: usize);
    fn settled(&self, repository: &str, result: &CheckResult, run_dir: &Path);
    /// A repository's run has ended, and its page can be written.
    fn finished(&self, run: Run, run_dir: &Path) -> Result<()>;
    fn broken(&self, repository: &SweptRepository);
}

/// One night's sweep, with the lock on its state.
pub struct Sweep {
    pub settings: Settings,
    pub backend: Arc<dyn Backend>,
    /// Its `state` is a real path.
    request: SweepRequest,
    /// Where calls go and with which credential, unless this is a dry run.
    pub route: Option<String>,
    resources: Resources,
    agent: Agent,
    sources: Vec<RepositorySource>,
    history: SweepHistory,
    night: u32,
    started: Timestamp,
    /// Last, so that it outlives the history's connection.
    _lock: File,
}

impl Sweep {
    /// Every error that would be each repository's comes from here, once.
    pub fn open(
        mut request: SweepRequest,
        env: &Environment,
        waiting: impl FnOnce(),
    ) -> Result<Self> {
        let mut manifest = request
            .manifest
            .as_deref()
            .map(|path| Manifest::read(path, env))
            .transpose()?
            .unwrap_or_default();
        let inspection = &mut request.inspection;
        inspection.checks_dirs.append(&mut manifest.checks);
        let state = request
            .state
            .canonicalize()
            .unwrap_or(request.state.clone());
        let sources = sources::gather(&request.repositories, manifest, &state)?;
        for directory in sources
            .iter()
            .flat_map(|source| &source.checks)
            .chain(&inspection.checks_dirs)
        {
            ensure!(
                directory.is_dir(),
                "the checks directory `{}` does not exist",
                directory.display()
            );
        }
        if let Some(context) = inspection
            .context
            .as_ref()
            .filter(|context| !context.is_file())
        {
            bail!(hinted(
                format!("the context `{}` is not a file", context.display()),
                "a sweep reads it for each repository, so save it in a regular file"
            ));
        }

        let settings = Settings::without_target(&inspection.flags, env)?;
        let resources = Resources::new(env);
        let agent = resources.agent(settings.agent, settings.model.as_deref(), &settings)?;
        let upstream = (!inspection.dry_run).then(|| resources.upstream(&agent));
        let route = upstream.transpose()?.map(|upstream| upstream.describe());
        Budget::new(&settings).require_price(&agent.model)?;
        resources.verifier(&settings, inspection.dry_run)?;
        resources.version(agent.kind, settings.sandbox)?;

        let lock = lock(&request.state, request.wait, waiting)?;
        request.state = request.state.canonicalize()?;
        let generated = [
            "lock",
            "history.db*",
            "clones/",
            "runs/",
            "report/",
            "patches/",
        ];
        git_ignore::patterns(&request.state, &generated, env);
        let history = SweepHistory::open(&request.state.join("history.db"))?;
        Ok(Self {
            backend: resources.backend(settings.sandbox)?,
            night: history.next_night()?,
            started: Timestamp::now(),
            settings,
            request,
            route,
            resources,
            agent,
            sources,
            history,
            _lock: lock,
        })
    }

    fn root_of(&self, source: &RepositorySource) -> PathBuf {
        match &source.place {
            Location::Local(path) => path.clone(),
            Location::Remote(_) => self.request.state.join("clones").join(source.slug()),
        }
    }

    fn runs_of(&self, source: &RepositorySource) -> PathBuf {
        let output = self.request.inspection.output.clone();
        output
            .unwrap_or_else(|| self.request.state.join("runs"))
            .join(source.slug())
    }

    fn request_for(&self, source: &RepositorySource) -> check::RunRequest {
        let (mut request, root) = (self.request.inspection.clone(), self.root_of(source));
        request.checks_dirs.extend_from_slice(&source.checks);
        // These hold other repositories' code.
        let real = |path: &Path| {
            path.canonicalize()
                .or_else(|_| std::path::absolute(path))
                .unwrap_or_default()
        };
        for ours in request.output.iter().chain([&self.request.state]) {
            if let Some(inside) = real(ours)
                .strip_prefix(real(&root))
                .ok()
                .and_then(Path::to_str)
            {
                request
                    .flags
                    .hide
                    .push(format!("./{}/", globset::escape(inside)));
            }
        }
        check::RunRequest {
            target: Some(root),
            output: Some(self.runs_of(source)),
            among_many: true,
            label_prefix: format!("{}/", source.name),
            ..request
        }
    }

    pub fn report_dir(&self) -> PathBuf {
        self.request.state.join("report")
    }

    /// Ends the night. Unless this is a dry run, `write` puts its page in a folder first, since what
    /// that shows is then news no more.
    pub fn finish<Page: Deref<Target = Night>>(
        &self,
        SweepPlan {
            mut repositories,
            stopped,
            warnings,
            ..
        }: SweepPlan,
        page_of: impl FnOnce(Night) -> Page,
        write: impl FnOnce(&Page, &Path) -> Result<()>,
    ) -> Result<Page> {
        self.keep_patches(&mut repositories)?;
        self.attribute(&mut repositories, stopped);
        let checks = repositories
            .iter_mut()
            .flat_map(|repository| &mut repository.checks);
        let mut usage = Usage::FREE;
        for check in checks {
            usage += check.usage;
            if check.reach == Reach::NotReached && check.reason.is_none() {
                check.reason = stopped.map(|stop| stop.to_string());
            }
        }
        let mut night = Night {
            schema: Night::SCHEMA,
            number: self.night,
            started: self.started,
            seconds: seconds(Timestamp::now().duration_since(self.started).unsigned_abs()),
            agent: self.agent.kind.to_string(),
            model: self.agent.model.clone(),
            sandbox: self.backend.kind().to_string(),
            dry_run: self.request.inspection.dry_run,
            selected: !self.request.inspection.checks.is_empty(),
            fail_on: self.settings.fail_on,
            warnings,
            trend: self.history.trend()?,
            stopped,
            usage,
            repositories,
        };
        if night.dry_run {
            return Ok(page_of(night));
        }
        let counts = night.counts();
        if stopped == Some(Stop::Budget) && counts.inspected == 0 && counts.unfinished > 0 {
            night.warnings.push(
                "the budget ran out before any check finished: raise it, or lower `--parallel`"
                    .into(),
            );
        }
        night
            .trend
            .last_mut()
            .context("the night was begun")?
            .counts = Some(counts);

        let page = page_of(night);
        write(&page, &self.report_dir())?;
        self.history.end(&page, counts)?;
        Ok(page)
    }
}

fn lock(state: &Path, wait: bool, waiting: impl FnOnce()) -> Result<File> {
    let open = || {
        fs::create_dir_all(state)?;
        File::options()
            .create(true)
            .append(true)
            .open(state.join("lock"))
    };
    let lock = open().map_err(|error| {
        hinted(
            format!("cannot use the state folder `{}`: {error}", state.display()),
            "name a folder that you can write to with `--state`",
        )
    })?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) if wait => {
            waiting();
            lock.lock()?;
        }
        Err(TryLockError::WouldBlock) => bail!(hinted(
            format!(
                "another sweep is using the state folder `{}`",
                state.display()
            ),
            "pass `--wait` to go on when it ends, or use another `--state`"
        )),
        other => {
            other.with_context(|| format!("cannot lock the state folder `{}`", state.display()))?
        }
    }
    Ok(lock)
}

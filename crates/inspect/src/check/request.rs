//! The command line as plain data, and what of it a run records for `--resume`.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use doublecheck_core::types::{
    AgentKind, BuiltinMode, ReasoningEffort, Run, SandboxKind, Severity, hinted,
};
use doublecheck_core::workspace::Target;
use doublecheck_core::workspace::config::SettingsSource;

/// What the flags ask of a run.
#[derive(Clone, Default)]
pub struct RunRequest {
    pub target: Option<PathBuf>,
    /// The files and folders to inspect. With none, the whole target is.
    pub paths: Vec<PathBuf>,
    /// Judge git's index, against HEAD unless `base` names another commit.
    pub staged: bool,
    /// Where no setting names a severity to fail on, any will do.
    pub fail_on_findings: bool,
    pub checks_dirs: Vec<PathBuf>,
    /// The target is one of many: `checks_dirs` add to its own checks, and it may have none, or lack
    /// those that are named.
    pub among_many: bool,
    /// Goes before a check's name in events.
    pub label_prefix: String,
    pub checks: Vec<String>,
    pub context: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub save_jsonl: bool,
    pub base: Option<String>,
    pub checks_from_head: bool,
    pub baseline: Option<PathBuf>,
    pub no_baseline: bool,
    pub no_cache: bool,
    pub resume: Option<PathBuf>,
    /// Nothing will run, so no credential is needed.
    pub dry_run: bool,
    /// The files that standard output and error go to, which grow during the run.
    pub own_files: Vec<PathBuf>,
    /// Called once the target is found, before any of its files is read.
    pub on_target: Option<fn(&Target) -> Result<()>>,
    pub flags: SettingsSource,
}

/// The flags that say what the work is. Budgets and limits are for one command, and are left out.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Recorded {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paths: Vec<PathBuf>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    staged: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    fail_on_findings: bool,
    checks_dirs: Vec<PathBuf>,
    checks: Vec<String>,
    context: Option<PathBuf>,
    save_jsonl: bool,
    base: Option<String>,
    checks_from_head: bool,
    baseline: Option<PathBuf>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    no_baseline: bool,
    no_cache: bool,
    agent: Option<AgentKind>,
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<ReasoningEffort>,
    sandbox: Option<SandboxKind>,
    builtin_mode: Option<BuiltinMode>,
    context_window: Option<NonZeroU32>,
    fail_on: Option<Severity>,
    min_coverage: Option<f64>,
    verify: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify_model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    passes: Option<u8>,
    max_shards: Option<NonZeroU32>,
    all: bool,
    open_network: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    mounted: bool,
}

impl RunRequest {
    /// The `--checks-dir` flags that a run was given.
    pub fn checks_dirs_of(run: &Run) -> Vec<PathBuf> {
        serde_json::from_value::<Recorded>(run.request.clone())
            .unwrap_or_default()
            .checks_dirs
    }

    pub fn record(&self) -> serde_json::Value {
        let absolute = |path: &PathBuf| {
            std::path::absolute(path)
                .unwrap_or(path.clone())
                .to_string_lossy()
                .into_owned()
                .into()
        };
        let SettingsSource {
            agent,
            model,
            effort,
            sandbox,
            builtin_mode,
            context_window,
            fail_on,
            min_coverage,
            verify,
            verify_model,
            passes,
            max_shards,
            all,
            bars_author: _,
            network: _,
            allow_hosts: _,
            parallel: _,
            timeout: _,
            memory: _,
            hide: _,
            unhide: _,
            mounts,
            exclude: _,
            budget_usd: _,
            budget_tokens: _,
            prices: _,
        } = self.flags.clone();
        let recorded = Recorded {
            paths: self.paths.iter().map(absolute).collect(),
            staged: self.staged,
            fail_on_findings: self.fail_on_findings,
            checks_dirs: self.checks_dirs.iter().map(absolute).collect(),
            checks: self.checks.clone(),
            context: self.context.as_ref().map(absolute),
            save_jsonl: self.save_jsonl,
            base: self.base.clone(),
            checks_from_head: self.checks_from_head,
            baseline: self.baseline.as_ref().map(absolute),
            no_baseline: self.no_baseline,
            no_cache: self.no_cache,
            agent,
            model,
            effort,
            sandbox,
            builtin_mode,
            context_window,
            fail_on,
            min_coverage,
            verify,
            verify_model,
            passes,
            max_shards,
            all,
            open_network: self.flags.opens_network(),
            mounted: !mounts.is_empty(),
        };
        serde_json::to_value(recorded).expect("its paths are UTF-8")
    }

    /// The same as [`Self::resuming`], for fixing what `earlier` found, perhaps with another agent.
    pub fn fixing(self, earlier: &Run, directory: &Path) -> Result<Self> {
        let is_another_agent = (self.flags.agent).is_some_and(|it| it.to_string() != earlier.agent);
        let (no_cache, model) = (self.no_cache, self.flags.model.clone());
        let mut request = self.resuming(earlier, directory)?;
        request.no_cache = no_cache;
        if is_another_agent {
            (request.flags.model, request.flags.verify_model) = (model, None);
        }
        Ok(request)
    }

    /// This request, with what `earlier` was asked filling its gaps.
    pub fn resuming(self, earlier: &Run, directory: &Path) -> Result<Self> {
        let was: Recorded = serde_json::from_value(earlier.request.clone())
            .context("that run cannot be resumed, because its `run.json` does not record the options that it was given")?;
        // A file must not be what opens a sandbox's network.
        ensure!(
            !was.open_network || self.flags.opens_network() || self.flags.network.is_some(),
            hinted(
                "that run was given `--network` or `--allow-host`",
                "pass the same flags again, so that its finished checks still count"
            )
        );
        // Nor what shows it a path of the host.
        ensure!(
            !was.mounted || !self.flags.mounts.is_empty(),
            hinted(
                "that run was given `--mount`",
                "pass the same flags again, so that its finished checks still count"
            )
        );
        // Other checks would push the run's own results out of its record.
        let directories: Vec<_> = self
            .checks_dirs
            .iter()
            .map(std::path::absolute)
            .collect::<Result<_, _>>()?;
        ensure!(
            (self.checks.is_empty() || self.checks == was.checks)
                && (directories.is_empty() || directories == was.checks_dirs),
            hinted(
                "a resumed run keeps its own checks",
                "leave out `--check` and `--checks-dir`, or start a new run"
            )
        );
        let paths = self.paths.iter().map(std::path::absolute);
        let paths = paths.collect::<Result<Vec<_>, _>>()?;
        ensure!(
            (paths.is_empty() || paths == was.paths) && (was.staged || !self.staged),
            hinted(
                "a resumed run keeps its own files",
                "leave out the paths and `--staged`, or start a new run"
            )
        );
        Ok(Self {
            paths: was.paths,
            staged: was.staged,
            fail_on_findings: self.fail_on_findings || was.fail_on_findings,
            target: self.target.or(Some(earlier.target.clone().into())),
            checks_dirs: was.checks_dirs,
            checks: was.checks,
            context: self.context.or(was.context),
            output: directory.parent().map(Into::into),
            save_jsonl: self.save_jsonl || was.save_jsonl,
            base: self.base.or(was.base),
            checks_from_head: self.checks_from_head || was.checks_from_head,
            no_baseline: self.no_baseline || was.no_baseline && self.baseline.is_none(),
            baseline: self.baseline.or(was.baseline),
            no_cache: self.no_cache || was.no_cache,
            flags: self.flags.over(SettingsSource {
                agent: was.agent,
                model: was.model,
                effort: was.effort,
                sandbox: was.sandbox,
                builtin_mode: was.builtin_mode,
                context_window: was.context_window,
                fail_on: was.fail_on,
                min_coverage: was.min_coverage,
                verify: was.verify,
                verify_model: was.verify_model,
                passes: was.passes,
                max_shards: was.max_shards,
                all: was.all,
                bars_author: false,
                network: None,
                allow_hosts: Vec::new(),
                parallel: None,
                timeout: None,
                memory: None,
                hide: Vec::new(),
                unhide: Vec::new(),
                mounts: Vec::new(),
                exclude: Vec::new(),
                budget_usd: None,
                budget_tokens: None,
                prices: Default::default(),
            }),
            ..self
        })
    }
}

//! The project's checks on what a working agent changed in one turn. It is an ordinary run, kept in
//! the local state, in which the settings and the checks are those that the turn began with.

mod blame;
mod standards;

use std::fs;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};

use self::blame::Blame;
pub use self::standards::TurnStandards;
pub use super::files::Earlier;
use super::files::{Omitted, Scopes, Subject};
use super::planner::Planner;
use super::review::{BLOCKS, hide_as_of_now};
use super::rules::may_not_set;
use super::{
    Dismissals, Resources, RunInProgress, RunPlan, RunRequest, Schedule, Survey, TrustedInputs,
    runs_in,
};
use doublecheck_core::types::{
    AgentKind, Cause, CheckId, Environment, Finding, Severity, Stop, Suppression,
};
use doublecheck_core::workspace::config::{self, Settings, SettingsSource};
use doublecheck_core::workspace::policy::HookPolicy;
use doublecheck_core::workspace::{Revision, STATE_DIR, Target, files};
use doublecheck_runtime::runner::Runner;
use doublecheck_runtime::sandbox::{Secrets, View};

/// Where the runs go, in the local state.
pub const TURN_RUNS: &str = "checks";
const KEPT_RUNS: usize = 20;

/// What one turn changed, and the settings that it is held to.
pub struct TurnChange {
    subject: Subject,
    settings: Settings,
    warnings: Vec<String>,
    env: Environment,
}

/// What the checks of one turn may take.
#[derive(Clone, Copy)]
pub struct TurnLimits {
    pub time: Duration,
    /// It holds the models whose price is known.
    pub usd: f64,
    /// With 0, only verdicts that are already known count.
    pub tokens: u64,
}

/// The run for one turn, not yet begun.
pub struct TurnPlan {
    pub run_plan: RunPlan,
    /// What is amiss with the config, or with a check that will run.
    pub warnings: Vec<String>,
    limits: TurnLimits,
}

/// What the checks made of one turn.
pub struct TurnResults {
    /// The run's directory.
    pub directory: PathBuf,
    /// The new findings, gravest first.
    pub findings: Vec<TurnFinding>,
    pub fail_on: Severity,
    /// Each check that has no whole verdict.
    pub gaps: Vec<(CheckId, TurnGap)>,
}

/// A finding that is neither known, dismissed nor suppressed.
pub struct TurnFinding {
    pub check: CheckId,
    pub finding: Finding,
    /// Whether it is at something that the turn wrote or deleted.
    pub is_own: bool,
}

/// Why a check has no whole verdict.
#[derive(PartialEq)]
pub enum TurnGap {
    Time,
    Budget,
    /// One of the turn's files was written to while the checks ran.
    Disturbed,
    Other(String),
}

impl TurnLimits {
    /// What the project asks for.
    pub fn of(hooks: &HookPolicy) -> Self {
        Self {
            time: Duration::from_secs(hooks.checks_timeout_secs),
            usd: hooks.checks_budget_usd,
            tokens: hooks.checks_budget_tokens,
        }
    }

    /// Whether these ask for more than the default, and get less than they ask.
    pub fn is_capped_at(self, given: Self) -> bool {
        let usual = Self::of(&HookPolicy::default());
        self.usd > given.usd.max(usual.usd) || self.tokens > given.tokens.max(usual.tokens)
    }

    /// A project may ask for more than the default only up to a budget in the user's own config.
    pub fn confined_by(self, user: &SettingsSource) -> Self {
        let usual = Self::of(&HookPolicy::default());
        Self {
            time: self.time,
            usd: (self.usd).min(user.budget_usd.map_or(usual.usd, |usd| usd.get())),
            tokens: (self.tokens).min(user.budget_tokens.map_or(usual.tokens, Into::into)),
        }
    }
}

impl TurnChange {
    /// `host` is the agent at work. It also inspects, unless the `user`'s config names another.
    pub fn read(
        target: &Target,
        earlier: &Earlier,
        host: Option<AgentKind>,
        mut user: SettingsSource,
        env: &Environment,
    ) -> Result<Self> {
        View::admit(&target.root)?;
        let runs_model = |host: &AgentKind| user.model.as_ref().is_none_or(|it| host.may_run(it));
        user.agent = user.agent.or(host.filter(runs_model));
        let read = || {
            SettingsSource::parse(&match earlier.get(config::FILE_NAME) {
                Some(bytes) => files::decode(bytes.as_deref().unwrap_or_default())?,
                None => Revision::Working.read_toml(target, config::FILE_NAME)?,
            })
        };
        let theirs = read().with_context(|| format!("cannot use `{}`", config::FILE_NAME))?;
        let (mut settings, dropped) = Settings::for_target(SettingsSource::default(), theirs, user);
        let mut warnings = Vec::from_iter(dropped.into_iter().map(may_not_set));
        hide_as_of_now(target, &mut settings, &mut warnings)?;
        let state = target.resolve(&target.root.join(STATE_DIR))?;
        let secrets = Secrets::new(&target.root, &settings.hide, &settings.unhide, &state, env)?;
        let (moment, omitted) = ("the start of the turn", Omitted::only(secrets));
        Ok(Self {
            subject: Subject::since(moment, earlier, target.clone(), omitted, env)?,
            env: env.clone(),
            settings,
            warnings,
        })
    }

    /// They count from the next turn.
    pub fn new_suppressions(&self) -> &[Suppression] {
        let base = self.subject.base.as_ref();
        base.map_or(&[], |base| &base.new_suppressions)
    }

    /// `None` if no check is about a changed file, for which no agent or sandbox is needed. Prose
    /// alone sets off only the checks that have `paths`.
    pub fn plan(
        self,
        standards: TurnStandards,
        limits: TurnLimits,
        is_prose: fn(&str) -> bool,
    ) -> Result<Option<TurnPlan>> {
        let (subject, mut settings) = (self.subject, self.settings);
        let mut scopes = Scopes::new(&settings.exclude, std::iter::empty())?;
        let mut checks = Vec::new();
        for file in standards.checks {
            let applies = match &file.check {
                Ok(check) if !check.enabled => false,
                Ok(check) => {
                    let scope = scopes.of(&subject, &file, &check.header)?;
                    let mut paths = scope.files.iter().map(|it| subject.path(*it));
                    paths.any(|path| !check.header.paths.is_empty() || !is_prose(path))
                }
                Err(_) => subject.count() > 0,
            };
            checks.extend(applies.then_some(file));
        }
        if checks.is_empty() {
            return Ok(None);
        }
        settings.fail_on.get_or_insert(BLOCKS);
        let budgets = [settings.budget_tokens, NonZeroU64::new(limits.tokens)];
        settings.budget_tokens = budgets.into_iter().flatten().min();

        let (request, resources) = (RunRequest::default(), Resources::new(&self.env));
        let agent = Planner::agent(&request, &settings, &resources)?;
        let target = subject.target.clone();
        let dismissals = Dismissals::read(&target, Revision::Working)?;
        let output = target.state_path(TURN_RUNS)?;
        let mut planner = Planner::new(subject, settings.clone(), &[], &request, &resources)?;
        planner.plan.counts_unasked_passes = true;
        planner.plan.dismissals = dismissals;
        let mut warnings = [standards.warnings, self.warnings].concat();
        planner.plan.warnings.splice(..0, warnings.clone());
        for file in checks {
            warnings.extend_from_slice(&file.warnings);
            planner.add(file, &settings)?;
        }
        let (mut plan, target) = (planner.plan, &target);
        TrustedInputs { target, base: None }.apply_baseline(&mut plan, &request)?;
        let run_plan = RunPlan {
            plan,
            agent,
            request,
            output,
            resumed: None,
            selected: false,
        };
        Ok(Some(TurnPlan {
            run_plan,
            warnings,
            limits,
        }))
    }
}

impl TurnPlan {
    pub async fn run(self, runner: &Runner) -> Result<TurnResults> {
        let Self {
            run_plan, limits, ..
        } = self;
        runner.budget().limit_known_cost(limits.usd);
        if limits.tokens == 0 {
            runner.stop_signal.pull(Stop::Budget);
        }
        run_plan.plan.subject.target.make_state_dir()?;
        for old in runs_in(&run_plan.output).iter().skip(KEPT_RUNS - 1) {
            // Another session may be removing it too.
            let _ = fs::remove_dir_all(old);
        }
        let survey = Survey::of(&run_plan.plan);
        let schedule = Schedule::new(&run_plan.plan, &survey, true);
        let progress = RunInProgress::begin(run_plan)?;
        let mut running = pin!(progress.finish(survey, schedule, runner, |_, _| {}));
        let (run, is_late) = match tokio::time::timeout(limits.time, &mut running).await {
            Ok(run) => (run?, false),
            Err(_) => {
                runner.stop_signal.pull(Stop::Interrupted);
                (running.await?, true)
            }
        };

        let subject = &progress.run_plan.plan.subject;
        let mut paths = subject.change.iter().flat_map(|change| change.0.keys());
        let is_disturbed = run.tree_changed && paths.any(|path| subject.is_touched(path));
        let blame = Blame::of(subject);
        let (mut findings, mut gaps) = (Vec::new(), Vec::new());
        for result in run.checks {
            let gap = match result.cause {
                Some(Cause::NoFiles) => None,
                None => is_disturbed.then_some(TurnGap::Disturbed),
                Some(Cause::Interrupted) if is_late => Some(TurnGap::Time),
                Some(Cause::Budget) => Some(TurnGap::Budget),
                Some(_) => Some(TurnGap::Other(result.reason.unwrap_or_default())),
            };
            gaps.extend(gap.map(|gap| (result.name.clone(), gap)));
            let new = result.findings.into_iter().filter(Finding::is_new);
            findings.extend(new.map(|finding| TurnFinding {
                check: result.name.clone(),
                is_own: blame.is_own(&finding),
                finding,
            }));
        }
        findings.sort_by_key(|it| std::cmp::Reverse(it.finding.severity));
        Ok(TurnResults {
            directory: progress.path().into(),
            fail_on: run.fail_on.unwrap_or(BLOCKS),
            findings,
            gaps,
        })
    }
}

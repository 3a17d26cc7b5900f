//! The gate's model work: reviewers whose standards it writes, beside the project's own checks, all
//! over one change. It leaves no run directory, whose reports would not be redacted.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::Result;

use super::files::{Omitted, Subject};
use super::load::{CheckFile, CheckSource};
use super::plan::{Plan, Work};
use super::planner::Planner;
use super::store::Store;
use super::{
    CheckOutcome, DimensionVerdict, Dismissals, Resources, RunRequest, Schedule, Survey,
    TrustedInputs,
};
use doublecheck_core::types::{
    AgentKind, Cause, Check, CheckResult, Environment, Header, Severity, Stop,
};
use doublecheck_core::workspace::config::{self, Settings, SettingsSource};
use doublecheck_core::workspace::{Base, Revision, STATE_DIR, Target, Tree};
use doublecheck_runtime::broker::Destination;
use doublecheck_runtime::runner::Runner;
use doublecheck_runtime::sandbox::{Secrets, View};

/// What a reviewer's finding must be to send work back, and a check's unless `fail_on` says otherwise.
pub(super) const BLOCKS: Severity = Severity::High;

/// What the project's config asks of one phase's agents.
#[derive(Clone)]
pub struct ReviewerSettings {
    /// Its name in warnings.
    pub table: &'static str,
    pub agent: Option<AgentKind>,
    pub model: Option<String>,
    pub timeout: Duration,
}

/// One standard by which the gate reviews a change.
pub struct Reviewer {
    pub name: String,
    pub standard: String,
    pub settings: ReviewerSettings,
    /// The dimensions on which it gives a verdict. With none, it reports findings as any check does.
    pub asked: Vec<String>,
}

/// What the gate asks of the engine.
pub struct ReviewRequest<'a> {
    pub target: &'a Target,
    /// With none, the whole project is the change.
    pub base: Option<&'a str>,
    /// Only its flags and `no_cache` count.
    pub request: &'a RunRequest,
    /// No part of the change, but there to be read.
    pub readable: Vec<String>,
    /// Hidden, so that an earlier verdict sways nobody.
    pub report_files: Vec<String>,
    /// At least one.
    pub reviewers: Vec<Reviewer>,
    /// How long each of the project's checks may take, if they are to run.
    pub checks: Option<Duration>,
}

/// The plan for a gate's reviewers and the project's checks.
pub struct ReviewPlan {
    /// The reviewers come first.
    pub plan: Plan,
    reviewers: usize,
}

/// What a gate's reviewers and checks came to.
pub struct ReviewResults {
    /// In the order in which they were asked for.
    pub reviewers: Vec<ReviewResult>,
    /// Those of the project's checks that have to do with the change.
    pub checks: Vec<ReviewResult>,
    pub tree_changed: bool,
    pub interrupted: bool,
    pub warnings: Vec<String>,
}

/// What one reviewer or check came to.
pub struct ReviewResult {
    pub result: CheckResult,
    /// The mildest of its findings that sends work back.
    pub blocks: Severity,
    pub asked: Vec<String>,
    pub answers: Vec<DimensionVerdict>,
    /// Why it cannot be taken as whole, whatever it found.
    pub gap: Option<String>,
}

impl ReviewerSettings {
    /// A hash of who would review, and how strictly. It needs no credential and no sandbox.
    pub fn identity(
        &self,
        target: &Target,
        base: Option<&str>,
        flags: &SettingsSource,
        env: &Environment,
    ) -> Result<String> {
        let base = base.map(|commit| Base::find(target, commit)).transpose()?;
        let rules = TrustedInputs {
            target,
            base: base.as_ref(),
        };
        let settings = rules.settings(flags, env, &mut Vec::new())?;
        let own = self.over(&settings, flags, env, &mut Vec::new())?;
        let agent = |settings: &Settings| {
            let model = settings.model.as_deref();
            let destination = Destination::find(settings.agent, model, env).ok()?;
            let agent = destination.agent(model, settings).ok()?;
            let effort = agent.effort.map(|effort| format!(" at {effort}"));
            Some((
                destination.key(&agent),
                agent.kind,
                agent.model + &effort.unwrap_or_default(),
            ))
        };
        let strictness = (
            settings.fail_on,
            settings.min_coverage,
            settings.verify.then_some(true),
        );
        let usual = Store::key_of(&(agent(&own), agent(&settings), strictness));
        Ok(hex::encode(
            match (settings.passes, &settings.verify_model) {
                (1, None) => usual,
                rigour => Store::key_of(&(usual, rigour)),
            },
        ))
    }

    /// The table is the target's word, so it may pick a model but not a vendor.
    fn over(
        &self,
        settings: &Settings,
        flags: &SettingsSource,
        env: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Settings> {
        let user = Settings::without_target(flags, env)?;
        let asked = SettingsSource {
            agent: self.agent,
            model: self.model.clone(),
            ..SettingsSource::default()
        };
        let (kept, dropped) = asked.confined_by(&user);
        for key in dropped {
            let warning = format!(
                "`{}.{key}` names an agent or vendor that you did not choose, and is ignored; use `--{key}` or your own config",
                self.table
            );
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        let mut own = settings.clone();
        own.model = flags.model.clone().or(kept.model).or(own.model);
        Ok(own)
    }
}

impl ReviewPlan {
    /// `None` if there is no change to look at.
    pub fn new(
        asked: ReviewRequest,
        env: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let (target, request) = (asked.target, asked.request);
        View::admit(&target.root)?;
        let base = asked.base.map(|commit| Base::find(target, commit));
        let base = base.transpose()?;
        let rules = TrustedInputs {
            target,
            base: base.as_ref(),
        };
        let mut settings = rules.settings(&request.flags, env, warnings)?;
        hide_as_of_now(target, &mut settings, warnings)?;
        let output = target.resolve(&target.root.join(STATE_DIR))?;
        let reports = asked.report_files.iter();
        let hidden: Vec<_> = reports
            .map(|path| format!("./{}", globset::escape(path)))
            .chain(settings.hide.clone())
            .collect();
        let secrets = Secrets::new(&target.root, &hidden, &settings.unhide, &output, env)?;
        let omitted = Omitted::with_files(secrets, [asked.report_files, asked.readable].concat());
        let subject = Subject::read(target.clone(), base.as_ref(), omitted, env)?;
        if subject.count() == 0 {
            return Ok(None);
        }
        let checks = match asked.checks {
            Some(_) => checks_of_both(target, base.as_ref(), &subject.tree, env, warnings)?,
            None => Vec::new(),
        };

        let resources = Resources::new(env);
        let mut planner = Planner::new(subject, settings.clone(), &[], request, &resources)?;
        planner.plan.counts_unasked_passes = true;
        planner.plan.dismissals = Dismissals::read(target, rules.revision())?;
        // As with any limit, the project may shorten the user's and not lengthen it.
        let limit = |asked: Duration| request.flags.timeout.is_none().then_some(asked);
        for reviewer in &asked.reviewers {
            let own = (reviewer.settings).over(&settings, &request.flags, env, warnings)?;
            if let Work::Inspect(inspection) = &mut planner.add(reviewer.as_check(), &own)?.work {
                let change = inspection.scope.hash.to_string();
                inspection.inspector =
                    Store::key_of(&(inspection.inspector, change, &reviewer.asked));
                (inspection.is_review, inspection.asked) = (true, reviewer.asked.clone());
                if !reviewer.asked.is_empty() {
                    // It lists no findings, to which a further pass could add.
                    inspection.passes = 1;
                }
                inspection.fail_on = Some(BLOCKS);
                inspection.timeout = limit(reviewer.settings.timeout);
            }
        }
        for file in checks {
            // Jobs are told apart by their labels, and a check may share a reviewer's name or run twice.
            let mut label = format!("check {}", file.id());
            if planner.plan.checks.iter().any(|it| it.label == label) {
                label += " at base";
            }
            let planned = planner.add(file, &settings)?;
            planned.label = label;
            if let Work::Inspect(inspection) = &mut planned.work {
                inspection.fail_on.get_or_insert(BLOCKS);
                inspection.timeout = asked.checks.and_then(limit);
            }
        }
        rules.apply_baseline(&mut planner.plan, request)?;
        warnings.append(&mut planner.plan.warnings);
        Ok(Some(Self {
            plan: planner.plan,
            reviewers: asked.reviewers.len(),
        }))
    }

    /// `ended` is given each one's label and result as it finishes.
    pub async fn run(
        &self,
        runner: &Runner,
        ended: &dyn Fn(&str, &CheckResult),
    ) -> Result<ReviewResults> {
        let (plan, outcomes) = (&self.plan, RefCell::new(Vec::new()));
        let survey = Survey::of(plan);
        let schedule = Schedule::new(plan, &survey, plan.settings.all);
        let keep = |index: usize, outcome: CheckOutcome| {
            ended(&plan.checks[index].label, &outcome.result);
            outcomes.borrow_mut().push((index, outcome));
        };
        let ending = survey.run(plan, schedule, runner, None, &keep).await?;
        let mut outcomes = outcomes.into_inner();
        outcomes.sort_by_key(|(index, _)| *index);
        let mut results = ReviewResults {
            reviewers: Vec::new(),
            checks: Vec::new(),
            tree_changed: ending.tree_changed,
            interrupted: runner.stop_signal.reason() == Some(Stop::Interrupted),
            warnings: Vec::from_iter(plan.store.warning()),
        };
        for (
            index,
            CheckOutcome {
                result,
                answers,
                warnings,
                ..
            },
        ) in outcomes
        {
            let (inspection, is_reviewer) =
                (plan.checks[index].inspection(), index < self.reviewers);
            let gap = match result.cause {
                Some(Cause::NoFiles | Cause::Disabled) if !is_reviewer => continue,
                Some(Cause::NoFiles) => {
                    Some("every changed file is excluded, empty or not text".into())
                }
                Some(Cause::Pending) => {
                    let reason = result.reason.as_deref().unwrap_or_default();
                    Some(format!(
                        "{reason}; run the gate again to continue, or pass `--all`"
                    ))
                }
                cause => cause.and(result.reason.clone()),
            };
            for warning in warnings {
                if !results.warnings.contains(&warning) {
                    results.warnings.push(warning);
                }
            }
            let list = if is_reviewer {
                &mut results.reviewers
            } else {
                &mut results.checks
            };
            list.push(ReviewResult {
                blocks: inspection.and_then(|it| it.fail_on).unwrap_or(BLOCKS),
                asked: inspection.map(|it| it.asked.clone()).unwrap_or_default(),
                result,
                answers,
                gap,
            });
        }
        Ok(results)
    }
}

impl Reviewer {
    fn as_check(&self) -> CheckFile {
        let header = Header {
            name: self.name.clone(),
            ..Header::default()
        };
        CheckFile {
            name: self.name.clone(),
            folder: String::new(),
            replaced_in: Vec::new(),
            path: Default::default(),
            trusted: true,
            check: Ok(Check {
                header,
                enabled: true,
                shard: self.asked.is_empty(),
                body: self.standard.clone(),
            }),
            warnings: Vec::new(),
        }
    }
}

/// A secret that was listed since the base is no less a secret.
pub(super) fn hide_as_of_now(
    target: &Target,
    settings: &mut Settings,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let mut added =
        SettingsSource::parse(&Revision::Working.read_toml(target, config::FILE_NAME)?)?.hide;
    added.retain(|pattern| !settings.hide.contains(pattern));
    if !added.is_empty() {
        warnings.push(format!(
            "the change adds `{}` to `hide`, so no reviewer reads what matches",
            added.join("`, `")
        ));
    }
    settings.hide.extend(added);
    Ok(())
}

/// The checks as they were at the base and as they are now. Nothing here can tell a weakened check
/// from a stricter one, so one that was edited runs in both versions.
fn checks_of_both(
    target: &Target,
    base: Option<&Base>,
    tree: &Tree,
    env: &Environment,
    warnings: &mut Vec<String>,
) -> Result<Vec<CheckFile>> {
    let working = CheckSource {
        target,
        revision: Revision::Working,
        tree,
        directories: &[],
        user: Some(env),
    };
    let mut files = working.load_with_own(warnings)?;
    let Some(base) = base else {
        return Ok(files);
    };
    let earlier = CheckSource {
        revision: Revision::Base(base),
        tree: &base.tree(),
        ..working
    }
    .load_with_own(warnings)?;
    for old in earlier {
        let held = old.check.as_ref().is_ok_and(|check| check.enabled);
        let is_same = |file: &CheckFile| {
            file.id() == old.id() && file.check == old.check && file.replaced_in == old.replaced_in
        };
        if held && !files.iter().any(is_same) {
            warnings.push(format!(
                "the change edits or removes the check `{}`; the base's version still holds",
                old.id()
            ));
            files.push(old);
        }
    }
    Ok(files)
}

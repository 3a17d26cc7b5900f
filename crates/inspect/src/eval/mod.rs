//! `doublecheck eval`: runs checks against their cases. Each case is a project of its own that holds
//! its files and nothing else, so no sandbox sees an answer.

pub mod case;
mod dismiss;
mod dry_run;
mod judge;
mod output;
mod place;
pub mod planted;
mod score;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::TryStreamExt;
use serde_json::Value;

use self::case::CaseFile;
pub use self::dismiss::{FindingSource, dismiss};
pub use self::dry_run::EvalDryRun;
pub use self::judge::EvalMinimums;
pub use self::output::EvalOutput;
use self::score::CaseScore;
pub use self::score::{CheckScore, Eval, EvalComparison, EvalVerdict, Rate, Trial, changes};
use crate::check::{self, Plan, Resources, RunRequest, TrustedInputs, Work};
use doublecheck_core::types::{Check, Environment, Status, hinted};
use doublecheck_core::workspace::config::{Settings, SettingsSource};
use doublecheck_core::workspace::{Target, files};
use doublecheck_runtime::agent::Agent;
use doublecheck_runtime::runner::Runner;

const MAX_EVAL_BYTES: u64 = 256 << 20;

/// Every case laid out and ready to run.
pub struct EvalPlan {
    pub settings: Settings,
    pub agent: Agent,
    pub warnings: Vec<String>,
    /// In the order of their checks. There is at least one.
    pub eval_cases: Vec<EvalCase>,
    _projects: tempfile::TempDir,
}

/// One case, laid out and planned.
pub struct EvalCase {
    check: String,
    name: String,
    case: CaseFile,
    pub plan: Plan,
}

impl EvalPlan {
    pub fn new(
        target: &Target,
        directories: &[PathBuf],
        names: &[String],
        flags: SettingsSource,
        dry_run: bool,
        env: &Environment,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let settings = TrustedInputs { target, base: None }.settings(&flags, env, &mut warnings)?;
        // Those are about the project's own files.
        let settings = Settings {
            exclude: Vec::new(),
            hide: Vec::new(),
            min_coverage: None,
            fail_on: None,
            ..settings
        };
        let projects = tempfile::Builder::new().prefix("doublecheck-").tempdir()?;
        let files = check::select(check::list_checks(&target.root, directories, env)?, names)?;
        let mut cases = Vec::new();
        for file in &files {
            file.check.as_ref().map_err(|error| anyhow!("{error}"))?;
            let own = case::load(target, file)?;
            if own.is_empty() {
                let message = format!(
                    "the check `{}` has no cases in `{}`",
                    file.id(),
                    case::folder_of(file).display()
                );
                ensure!(
                    names.is_empty(),
                    hinted(message, "write cases for it, as docs/evals.md shows")
                );
                warnings.push(message);
            }
            for (name, case) in own {
                // A name that tells nothing, not even the case's place in the list.
                let root = tempfile::Builder::new()
                    .prefix("project-")
                    .tempdir_in(projects.path())?
                    .keep()
                    .canonicalize()?;
                case.lay_out(&root)?;
                cases.push((file, name, case, root));
            }
        }
        ensure!(
            !cases.is_empty(),
            hinted(
                "no check has any cases",
                "`doublecheck checks add NAME` and `doublecheck draft` give checks that come with cases"
            )
        );
        // Named, so that a disabled check is tried too.
        let request = RunRequest {
            checks: files.iter().map(|file| file.id().into()).collect(),
            flags,
            dry_run,
            ..RunRequest::default()
        };
        let (resources, mut eval_cases) = (Resources::new(env), Vec::new());
        for (file, name, case, root) in cases {
            let plan = Plan::of_case(
                file.clone(),
                root,
                &case.context,
                &request,
                &settings,
                &resources,
            )?;
            if let Work::None(result) = &plan.checks[0].work {
                let paths = Vec::from_iter(case.files.keys().map(String::as_str)).join("`, `");
                let why = result.reason.as_deref().unwrap_or_default();
                bail!(
                    "the check `{}` cannot run on its case with `{paths}`: {why}",
                    file.name
                );
            }
            for warning in &plan.warnings {
                if !warnings.contains(warning) {
                    warnings.push(warning.clone());
                }
            }
            eval_cases.push(EvalCase {
                check: file.id().into(),
                name,
                case,
                plan,
            });
        }
        Ok(Self {
            agent: resources.agent(settings.agent, settings.model.as_deref(), &settings)?,
            settings,
            warnings,
            eval_cases,
            _projects: projects,
        })
    }

    /// `done` is told each trial's label and result.
    pub async fn run(
        &self,
        runner: &Runner,
        repeat: usize,
        done: impl Fn(&str, &Trial),
    ) -> Result<Eval> {
        // Round by round, so that a budget that runs out has covered every case as far as it could.
        let eval_cases = || self.eval_cases.iter().enumerate();
        let rounds =
            (1..=repeat).flat_map(|round| eval_cases().map(move |eval_case| (round, eval_case)));
        let trials = rounds.map(
            async |(
                round,
                (
                    index,
                    EvalCase {
                        check,
                        name,
                        case,
                        plan,
                    },
                ),
            )| {
                let label = match repeat {
                    1 => format!("{check}/{name}"),
                    _ => format!("{check}/{name} #{round}"),
                };
                let trial = Trial::judge(case, plan.run_alone(&label, runner).await?.result);
                done(&label, &trial);
                anyhow::Ok((index, trial))
            },
        );
        let trials: Vec<_> = runner.each(trials).try_collect().await?;

        let score = |(index, eval_case): &(usize, &EvalCase)| CaseScore {
            name: eval_case.name.clone(),
            hash: eval_case.case.hash(),
            trials: trials
                .iter()
                .filter(|(of, _)| of == index)
                .map(|(_, trial)| trial.clone())
                .collect(),
        };
        let eval_cases: Vec<_> = self.eval_cases.iter().enumerate().collect();
        let checks = eval_cases
            .chunk_by(|(_, a), (_, b)| a.check == b.check)
            .map(|own| CheckScore {
                recipe: own[0].1.plan.checks[0]
                    .file
                    .check
                    .as_ref()
                    .ok()
                    .map(Check::recipe),
                ..CheckScore::new(
                    own[0].1.check.clone(),
                    own.iter().map(score).collect(),
                    repeat,
                )
            });
        Ok(Eval {
            schema: Eval::SCHEMA,
            agent: self.agent.kind.to_string(),
            model: self.agent.model.clone(),
            passes: Some(self.settings.passes),
            verify_model: self.settings.verifying_model(&self.agent.model),
            repeat,
            stopped: runner.stop_signal.reason(),
            checks: checks.collect(),
            comparison: None,
        })
    }
}

impl Eval {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let eval: Value = files::read_text(path, MAX_EVAL_BYTES)?.parse()?;
            ensure!(
                eval["kind"] != planted::KIND,
                hinted(
                    "it is the result of `eval --planted`",
                    "add `--planted N` to compare on the faults that it planted"
                )
            );
            let eval: Self = serde_json::from_value(eval)?;
            ensure!(
                eval.schema == Self::SCHEMA,
                "it has schema {}, and this doublecheck reads {}",
                eval.schema,
                Self::SCHEMA
            );
            Ok(eval)
        };
        read().with_context(|| format!("`{}` is not a doublecheck eval on cases", path.display()))
    }

    /// Whether a trial broke down or never ran, so that the figures are not the check's own.
    pub fn has_failures(&self) -> bool {
        let mut trials = self
            .checks
            .iter()
            .flat_map(|check| &check.cases)
            .flat_map(|case| &case.trials);
        trials.any(|trial| matches!(trial.status, Status::Failed | Status::Skipped))
    }
}

//! `eval --planted`: a check's recall on the project's own code.
//!
//! [`candidates`] picks files, [`planting`] has one agent write a violation into each and another
//! confirm it, and [`store`] keeps what they did. [`blind`] runs the check on a copy that holds the
//! plants. Nothing here writes to the project's files or to its verdicts, but for the cases of [`save`].

mod blind;
mod candidates;
mod dry_run;
mod plant;
mod planting;
mod refusal;
mod save;
mod score;
mod store;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;

use self::candidates::Candidates;
pub use self::dry_run::PlantedDryRun;
use self::plant::{Attempt, Plant, State};
use self::planting::Planter;
pub use self::score::{PlantScore, PlantedEval, PlantedScore, Sighting};
use self::store::PlantStore;
use crate::check::{Inspection, Plan, Resources, RunPlan, RunRequest, Work};
use doublecheck_core::types::{BuiltinMode, Cause, Environment, hinted};
use doublecheck_core::workspace::config::{Settings, SettingsSource};
use doublecheck_core::workspace::{Target, is_within};
use doublecheck_runtime::agent::Agent;
use doublecheck_runtime::broker::Budget;
use doublecheck_runtime::runner::{ReadyAgent, Runner};
use doublecheck_runtime::sandbox::Toolchains;

/// The most plants for one check.
pub const MAX_PLANTS: usize = 200;
/// What the key `kind` of its results says.
pub(super) const KIND: &str = "planted";
/// In the project's local state.
pub const RESULTS_FOLDER: &str = "planted";

/// What the flags ask for.
pub struct PlantedRequest<'a> {
    pub target: &'a Target,
    pub checks_dirs: Vec<PathBuf>,
    pub checks: Vec<String>,
    pub flags: SettingsSource,
    /// How many plants each check should have.
    pub wanted: usize,
    pub repeat: usize,
    pub planter_model: Option<&'a str>,
    /// Its plants are used before any others.
    pub earlier: Option<&'a PlantedEval>,
    /// Where this command's own output goes, which no agent must read.
    pub own_files: Vec<PathBuf>,
    pub dry_run: bool,
}

/// Each check with the plants that it has and the files that could take more. Making it creates nothing.
pub struct PlantedPlan {
    /// Of the project as it is.
    pub run_plan: RunPlan,
    /// It plants and confirms.
    pub planter: Agent,
    pub warnings: Vec<String>,
    /// `None` in a dry run, and if every check has its plants.
    ready_planter: Option<ReadyAgent>,
    checks: Vec<CheckPlants>,
    request: RunRequest,
    resources: Resources,
    wanted: usize,
    repeat: usize,
}

/// What one check has before any agent runs.
struct CheckPlants {
    /// Its place in the plan.
    index: usize,
    store: PlantStore,
    /// No more than are wanted.
    kept: Vec<Plant>,
    /// Kept plants whose file has changed or is gone, and those whose file the check no longer covers.
    stale: usize,
    out_of_scope: usize,
    /// Earlier tries that were refused or never confirmed, and that need not be paid for again.
    attempts: Vec<Attempt>,
    candidates: Candidates,
}

/// What a caller is told while the agents work.
pub enum Progress<'a> {
    /// So many more pieces of work lie ahead.
    Ahead(usize),
    Done {
        label: &'a str,
        outcome: &'a str,
    },
}

impl PlantedPlan {
    pub fn new(asked: PlantedRequest, env: &Environment) -> Result<Self> {
        ensure!(
            asked.wanted <= MAX_PLANTS,
            hinted(
                format!("`--planted` takes at most {MAX_PLANTS} faults for each check"),
                "20 faults give a first figure for recall, and 100 narrow it to about ten percentage points either way"
            )
        );
        let request = RunRequest {
            target: Some(asked.target.root.clone()),
            checks_dirs: asked.checks_dirs,
            checks: asked.checks,
            flags: asked.flags,
            dry_run: asked.dry_run,
            own_files: asked.own_files,
            no_baseline: true,
            no_cache: true,
            ..RunRequest::default()
        };
        let resources = Resources::new(env);
        let run_plan = RunPlan::new(request.clone(), &resources)?;
        let plan = &run_plan.plan;
        let (mut checks, mut warnings) = (Vec::new(), plan.warnings.clone());
        for (index, planned) in plan.checks.iter().enumerate() {
            match &planned.work {
                Work::None(result) if result.cause == Some(Cause::Disabled) => {
                    let name = planned.file.id();
                    warnings.push(format!("`{name}` is disabled; `--check {name}` tries it"));
                }
                Work::None(result) if result.cause == Some(Cause::BrokenCheck) => {
                    bail!("{}", result.reason.as_deref().unwrap_or_default())
                }
                _ => checks.push(CheckPlants::find(plan, index, asked.wanted, asked.earlier)?),
            }
        }
        ensure!(
            !checks.is_empty(),
            hinted("every check is disabled", "name one with `--check`")
        );
        admit_mounts(plan, &checks, env)?;
        if let Some(earlier) = asked.earlier {
            let mut kept = checks.iter().flat_map(|check| &check.kept);
            ensure!(
                kept.any(|plant| earlier.has(&plant.id)),
                hinted(
                    "no planted fault of the earlier eval can be used: their files have changed, these checks do not cover them, or they are not kept in this checkout",
                    "check out the code that it ran on, or run both evals again"
                )
            );
        }
        let planter = planter(&run_plan, asked.planter_model, &resources)?;
        let needs_planter = checks.iter().any(|it| it.kept.len() < asked.wanted);
        let mut ready_planter = None;
        if needs_planter {
            Budget::new(&plan.settings).require_price(&planter.model)?;
            if !asked.dry_run {
                ready_planter = Some(ReadyAgent {
                    upstream: resources.upstream(&planter)?,
                    agent: planter.clone(),
                });
            }
            if planter.model == run_plan.agent.model {
                warnings.push(format!(
                    "`{}` both plants and inspects, and a model may find its own faults more easily; `--planter-model` names another",
                    planter.model
                ));
            }
        }
        Ok(Self {
            run_plan,
            planter,
            warnings,
            ready_planter,
            checks,
            request,
            resources,
            wanted: asked.wanted,
            repeat: asked.repeat,
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.run_plan.plan
    }

    pub fn check_count(&self) -> usize {
        self.checks.len()
    }

    /// Where the planter's calls go, if it has anything to do.
    pub fn planter_route(&self) -> Option<String> {
        Some(self.ready_planter.as_ref()?.upstream.describe())
    }

    fn inspection(&self, check: &CheckPlants) -> &Inspection {
        let planned = &self.plan().checks[check.index];
        planned.inspection().expect("it has files")
    }

    /// With `save`, each plant that is missed becomes a case.
    pub async fn run(
        &self,
        runner: &Runner,
        save: bool,
        tell: &dyn Fn(Progress),
    ) -> Result<PlantedEval> {
        self.plan().subject.target.make_state_dir()?;
        let planter = Planter::new(self, runner, tell);
        let scores = self.checks.iter().map(async |check| {
            let planted = planter.fill(check).await?;
            let rounds = blind::inspect(self, check, &planted.plants, runner, tell).await?;
            let mut score = PlantedScore::new(self, check, &planted, &rounds);
            let plants = planted.plants.iter().zip(&mut score.plants);
            for (plant, score) in plants.filter(|(_, score)| save && score.was_missed()) {
                match save::as_case(self, check, plant) {
                    Ok(path) => score.case = Some(path.display().to_string()),
                    Err(error) => score.no_case = Some(format!("{error:#}")),
                }
            }
            anyhow::Ok((check.index, score))
        });
        let mut scores: Vec<_> = runner.each(scores).try_collect().await?;
        scores.sort_by_key(|(index, _)| *index);
        let scores = scores.into_iter().map(|(_, score)| score).collect();
        Ok(PlantedEval::new(self, scores, runner.stop_signal.reason()))
    }
}

impl CheckPlants {
    fn find(
        plan: &Plan,
        index: usize,
        wanted: usize,
        earlier: Option<&PlantedEval>,
    ) -> Result<Self> {
        let (subject, name) = (&plan.subject, plan.checks[index].file.id());
        let files = plan.files_to_inspect(index);
        ensure!(
            !files.is_empty(),
            hinted(
                format!("the check `{name}` matches no file, so nothing can be planted for it"),
                "look at its `paths`, `exclude` and `contains`, or name other checks with `--check`"
            )
        );
        let store = PlantStore::of(&subject.target, &name)?;
        let (mut kept, mut attempts, mut stale, mut out_of_scope) = (Vec::new(), Vec::new(), 0, 0);
        for attempt in store.read()? {
            let is_plant = matches!(attempt.state, State::Confirmed { .. });
            let is_covered = |file| files.binary_search(&file).is_ok();
            match attempt.original(subject) {
                None => stale += usize::from(is_plant),
                Some(_) if !subject.find(&attempt.path).is_some_and(is_covered) => {
                    out_of_scope += usize::from(is_plant)
                }
                Some(original) => match Plant::of(&attempt, original, &subject.target) {
                    Some(plant) => kept.push(plant),
                    None => attempts.push(attempt),
                },
            }
        }
        // The oldest go first, so that asking for fewer gives those that a run for fewer had.
        let is_shared = |plant: &Plant| earlier.is_some_and(|it| it.has(&plant.id));
        kept.sort_by_cached_key(|plant| (!is_shared(plant), plant.rank, plant.id.clone()));
        kept.truncate(wanted);
        Ok(Self {
            candidates: Candidates::new(subject, &name, &files, &kept),
            index,
            store,
            kept,
            stale,
            out_of_scope,
            attempts,
        })
    }
}

/// The flags that tune the measured model are not the planter's, which always needs its tools.
fn planter(run_plan: &RunPlan, flag: Option<&str>, resources: &Resources) -> Result<Agent> {
    let measured = &run_plan.plan.settings;
    let settings = Settings {
        effort: None,
        builtin_mode: BuiltinMode::Auto,
        ..measured.clone()
    };
    let destination = resources.destination(settings.agent, flag.or(settings.model.as_deref()))?;
    let mut agent = destination.agent_for_writing(flag, &settings)?;
    if agent.model != run_plan.agent.model {
        agent.context_window = None;
    }
    Ok(agent)
}

/// A mount shows its files at their real path, where they are without their plants.
fn admit_mounts(plan: &Plan, checks: &[CheckPlants], env: &Environment) -> Result<()> {
    let root = &plan.subject.target.root;
    let toolchains = Toolchains::new(&plan.settings.mounts, env)?;
    toolchains.admit(root)?;
    let inside = toolchains
        .iter()
        .filter_map(|it| it.real.strip_prefix(root).ok()?.to_str());
    for mount in inside {
        let mut paths = checks.iter().flat_map(|check| check.candidates.paths());
        if let Some(path) = paths.find(|path| is_within(path, mount)) {
            bail!(hinted(
                format!("the mount `{mount}` would show `{path}` without its planted fault"),
                "leave that mount out, or take its files out of the check with `exclude`"
            ));
        }
    }
    Ok(())
}

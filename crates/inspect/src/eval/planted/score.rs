//! The results of `eval --planted`. These types are the stored format: fields may be added, never
//! removed or retyped.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::blind::Round;
use super::plant::Plant;
use super::planting::Planted;
use super::{CheckPlants, KIND, PlantedPlan};
use crate::eval::{EvalComparison, EvalVerdict, MAX_EVAL_BYTES, Rate};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{Exit, Stop, Usage, hinted};
use doublecheck_core::workspace::files;

const SCHEMA: u32 = 1;

/// The scores of one run of `eval --planted`.
#[derive(Serialize, Deserialize)]
pub struct PlantedEval {
    pub schema: u32,
    /// Tells it from the other kinds of eval.
    pub kind: String,
    /// How many plants each check was to have.
    pub wanted: usize,
    pub repeat: usize,
    pub stopped: Option<Stop>,
    /// Over the plants of all checks. `None` if no plant has a verdict.
    pub recall: Option<Rate>,
    /// What this run spent on planting and confirming, and on the checks themselves.
    pub planting: Usage,
    pub inspecting: Usage,
    pub comparison: Option<EvalComparison>,
    pub checks: Vec<PlantedScore>,
}

/// How one check did on its plants.
#[derive(Serialize, Deserialize)]
pub struct PlantedScore {
    pub name: String,
    /// A hash of the check that was tried.
    pub recipe: String,
    pub agent: String,
    pub model: String,
    /// How many inspectors each batch had, and the model that verified their findings, if any did.
    pub passes: u8,
    pub verify_model: Option<String>,
    /// Of the trials that came to a verdict. `None` if none did.
    pub recall: Option<Rate>,
    pub plants: Vec<PlantScore>,
    /// Where each plant's diff is.
    pub folder: String,
    /// How many of the plants an earlier run made, and how many for another wording of the check.
    pub reused: usize,
    pub reworded: usize,
    /// Kept plants that were not used, since their file has changed or the check no longer covers it.
    pub stale: usize,
    pub out_of_scope: usize,
    /// By path, why a file took no plant, and why an agent came to no end on one.
    pub refused: BTreeMap<String, String>,
    pub failed: BTreeMap<String, String>,
    /// Why some trials have no verdict.
    pub problems: BTreeSet<String>,
    /// Findings at no plant, as `PLACE: TITLE`. They may be real faults, so they are not scored.
    pub elsewhere: BTreeSet<String>,
    pub planting: Usage,
    pub inspecting: Usage,
    pub comparison: Option<EvalComparison>,
}

/// How a check did on one plant.
#[derive(Serialize, Deserialize)]
pub struct PlantScore {
    pub id: String,
    pub path: String,
    /// In the file as it is with the plant.
    pub line: usize,
    /// The second agent's word on what is wrong there.
    pub why: String,
    pub planter: String,
    /// One for each repeat.
    pub trials: Vec<Sighting>,
    /// Under `--save`, the case that was made of it, or why there is none.
    pub case: Option<String>,
    pub no_case: Option<String>,
}

/// What one run of a check made of one plant.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sighting {
    Found,
    Missed,
    /// Its inspector or its verifier failed or never ran, which says nothing of the check.
    Unjudged,
}

impl PlantScore {
    pub fn count(&self, sighting: Sighting) -> usize {
        self.trials.iter().filter(|it| **it == sighting).count()
    }

    pub fn was_missed(&self) -> bool {
        self.count(Sighting::Missed) > 0
    }
}

fn recall<'a>(plants: impl Iterator<Item = &'a PlantScore> + Clone, repeat: usize) -> Option<Rate> {
    let total = |sighting| plants.clone().map(|it| it.count(sighting)).sum::<usize>();
    let found = total(Sighting::Found);
    Rate::of(found, found + total(Sighting::Missed), repeat)
}

impl PlantedScore {
    pub(super) fn new(
        plan: &PlantedPlan,
        check: &CheckPlants,
        planted: &Planted,
        rounds: &[Round],
    ) -> Self {
        let (inspection, wording) = (plan.inspection(check), plan.wording(check));
        let settings = &plan.plan().settings;
        let score = |(at, plant): (usize, &Plant)| {
            let mut trials = Vec::from_iter(rounds.iter().map(|round| round.sightings[at]));
            trials.resize(plan.repeat, Sighting::Unjudged);
            PlantScore {
                id: plant.id.clone(),
                path: plant.path.clone(),
                line: *plant.verdict.lines.start(),
                why: plant.verdict.reason.clone(),
                planter: plant.planter.clone(),
                trials,
                case: None,
                no_case: None,
            }
        };
        let plants = Vec::from_iter(planted.plants.iter().enumerate().map(score));
        Self {
            name: plan.plan().checks[check.index].file.id().into(),
            recipe: inspection.check.recipe(),
            agent: inspection.agent.kind.to_string(),
            model: inspection.agent.model.clone(),
            passes: settings.passes,
            verify_model: settings.verifying_model(&inspection.agent.model),
            recall: recall(plants.iter(), plan.repeat),
            plants,
            folder: check.store.folder.display().to_string(),
            reused: check.kept.len(),
            reworded: check.kept.iter().filter(|it| it.wording != wording).count(),
            stale: check.stale,
            out_of_scope: check.out_of_scope,
            refused: planted.refused.iter().cloned().collect(),
            failed: planted.failed.iter().cloned().collect(),
            problems: rounds.iter().filter_map(|it| it.problem.clone()).collect(),
            elsewhere: rounds.iter().flat_map(|it| it.elsewhere.clone()).collect(),
            planting: planted.usage,
            inspecting: rounds.iter().map(|round| round.usage).sum(),
            comparison: None,
        }
    }

    pub fn count(&self, sighting: Sighting) -> usize {
        self.plants.iter().map(|plant| plant.count(sighting)).sum()
    }

    /// How often each plant was found, of those that have a verdict in every trial.
    fn shares(&self) -> BTreeMap<String, f64> {
        let judged = self
            .plants
            .iter()
            .filter(|it| it.count(Sighting::Unjudged) == 0);
        let share = |it: &PlantScore| it.count(Sighting::Found) as f64 / it.trials.len() as f64;
        judged.map(|it| (it.id.clone(), share(it))).collect()
    }

    /// Why its figure, if it has one, is not the one that was asked for.
    fn error(&self, wanted: usize) -> Option<String> {
        let tried = self.refused.len() + self.failed.len();
        Some(match (self.plants.len(), self.count(Sighting::Unjudged)) {
            (0, _) if tried == 0 => "no fault can be planted in any of its files; a file must be UTF-8 text of at most 512 KiB, and not a notebook".into(),
            (plants, _) if plants < wanted && !self.failed.is_empty() => format!(
                "it has {plants} of {}, since agents failed; run again to plant the rest",
                count(wanted, "plant")
            ),
            (0, _) => format!(
                "nothing was planted in {}, so it has no score; narrow its `paths` to code that could break it, or try another `--planter-model`",
                count(tried, "file")
            ),
            (_, 0) => return None,
            (_, unjudged) => format!("{} came to no verdict", count(unjudged, "trial")),
        })
    }
}

impl PlantedEval {
    pub(super) fn new(
        plan: &PlantedPlan,
        checks: Vec<PlantedScore>,
        stopped: Option<Stop>,
    ) -> Self {
        Self {
            schema: SCHEMA,
            kind: KIND.into(),
            wanted: plan.wanted,
            repeat: plan.repeat,
            stopped,
            recall: recall(checks.iter().flat_map(|check| &check.plants), plan.repeat),
            planting: checks.iter().map(|check| check.planting).sum(),
            inspecting: checks.iter().map(|check| check.inspecting).sum(),
            comparison: None,
            checks,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let eval: Value = files::read_text(path, MAX_EVAL_BYTES)?.parse()?;
            ensure!(
                eval["kind"] == KIND,
                hinted(
                    "it is not the result of `eval --planted`",
                    "name the file that such a run saved"
                )
            );
            ensure!(
                eval["schema"] == SCHEMA,
                "it has schema {}, and this doublecheck reads {SCHEMA}",
                eval["schema"]
            );
            Ok(serde_json::from_value(eval)?)
        };
        read().with_context(|| format!("cannot compare with `{}`", path.display()))
    }

    pub(super) fn has(&self, id: &str) -> bool {
        let mut plants = self.checks.iter().flat_map(|check| &check.plants);
        plants.any(|plant| plant.id == id)
    }

    pub fn compare_with(&mut self, earlier: &Self) {
        let checks = self.checks.iter_mut().map(|check| {
            let before = earlier.checks.iter().find(|old| old.name == check.name);
            (
                before.map(PlantedScore::shares),
                check.shares(),
                &mut check.comparison,
            )
        });
        self.comparison = Some(EvalComparison::of_checks(checks));
    }

    /// How the command ends, and why that is no pass.
    pub fn judge(&self, min_recall: Option<f64>) -> (Exit, Vec<String>) {
        if let Some(stop) = self.stopped {
            return (stop.into(), Vec::new());
        }
        let error =
            |it: &PlantedScore| Some(format!("error: {}: {}", it.name, it.error(self.wanted)?));
        let mut errors = Vec::from_iter(self.checks.iter().filter_map(error));
        if self.comparison.is_some_and(|all| all.shared == 0) {
            errors.push(
                "error: nothing was compared: no planted fault has a verdict in both evals".into(),
            );
        }
        let shortfall = |check: &PlantedScore| {
            let (recall, minimum) = (check.recall?, min_recall?);
            let (name, percent) = (&check.name, minimum * 100.0);
            (!recall.reaches(minimum))
                .then(|| format!("{name}: recall is below the minimum of {percent:.0}%"))
        };
        let shortfalls = Vec::from_iter(self.checks.iter().filter_map(shortfall));
        let got_worse = (self.comparison.iter())
            .chain(self.checks.iter().flat_map(|check| &check.comparison))
            .any(|comparison| comparison.verdict == EvalVerdict::Hurt);
        let exit = if !errors.is_empty() {
            Exit::Error
        } else if got_worse || !shortfalls.is_empty() {
            Exit::Findings
        } else {
            Exit::Success
        };
        (exit, [errors, shortfalls].concat())
    }
}

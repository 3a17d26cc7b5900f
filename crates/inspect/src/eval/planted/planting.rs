//! Has one agent write a violation into a file, in a private layer, and a second one confirm it.

use std::sync::Arc;

use anyhow::Result;
use doublecheck_guest::layout::SCRATCH;
use futures::TryStreamExt;
use minijinja::context;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::task::block_in_place;

use super::candidates::Candidate;
use super::plant::{Attempt, Confirmation, Plant, State, patch, short_hash};
use super::{CheckPlants, PlantedPlan, Progress, refusal};
use crate::check::{REPORT_FILE, json_document, report_problem};
use crate::eval::place::nearest_quote;
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::{Usage, text};
use doublecheck_core::workspace::{EntryKind, Replacements};
use doublecheck_runtime::agent::Task;
use doublecheck_runtime::runner::{Job, JobOutcome, Runner};
use doublecheck_runtime::sandbox::View;

const PLANT: &str = include_str!("plant.md");
const CONFIRM: &str = include_str!("confirm.md");
const VERDICT_FILE: &str = "verdict.json";
/// So many files are tried for each plant that is wanted.
pub const TRIES_PER_PLANT: usize = 3;
const MAX_REASON_CHARS: usize = 400;
const MAX_QUOTED_LINES: usize = 30;
const MAX_NEEDED_FILES: usize = 10;

/// A check's plants, and what it took to get them.
#[derive(Default)]
pub struct Planted {
    /// Sorted by path.
    pub plants: Vec<Plant>,
    /// Each file that took no plant, with the reason.
    pub refused: Vec<(String, String)>,
    /// Each file of which nothing is known, since an agent failed.
    pub failed: Vec<(String, String)>,
    pub usage: Usage,
}

/// Plants for the checks of one plan.
pub struct Planter<'a> {
    plan: &'a PlantedPlan,
    runner: &'a Runner,
    tell: &'a dyn Fn(Progress),
    /// Each planter gets a layer of its own over this.
    view: OnceCell<Arc<View>>,
}

/// The work on one file.
struct Try<'a> {
    planter: &'a Planter<'a>,
    check: &'a CheckPlants,
    candidate: Candidate,
    rank: usize,
    usage: Usage,
}

/// How far a try has come, or why its agent came to no end.
type Step = Result<State, String>;

impl PlantedPlan {
    /// An earlier try on this file that need not be made again. Another wording or another model may
    /// succeed where one was refused.
    pub(super) fn recall<'a>(&self, check: &'a CheckPlants, path: &str) -> Option<&'a State> {
        let attempt = check.attempts.iter().find(|it| it.path == path)?;
        (attempt.wording == self.wording(check) && attempt.planter == self.planter.model)
            .then_some(&attempt.state)
    }

    pub(super) fn wording(&self, check: &CheckPlants) -> String {
        short_hash(&[&self.inspection(check).check.body])
    }
}

impl<'a> Planter<'a> {
    pub fn new(plan: &'a PlantedPlan, runner: &'a Runner, tell: &'a dyn Fn(Progress)) -> Self {
        Self {
            plan,
            runner,
            tell,
            view: OnceCell::new(),
        }
    }

    /// Tries as many files at once as plants are missing, so that no plant is paid for and left over,
    /// and the picks do not depend on which agent ends first.
    pub async fn fill(&self, check: &CheckPlants) -> Result<Planted> {
        let (subject, wanted) = (&self.plan.plan().subject, self.plan.wanted);
        let mut planted = Planted {
            plants: check.kept.clone(),
            ..Planted::default()
        };
        let (mut candidates, mut tried) = (check.candidates.clone(), check.kept.len());
        while self.runner.stop_signal.reason().is_none() {
            let missing = (wanted - planted.plants.len()).min(wanted * TRIES_PER_PLANT - tried);
            let is_taken = |path: &str| check.kept.iter().any(|plant| plant.path == path);
            let picks = std::iter::from_fn(|| candidates.pick(subject, is_taken));
            let picks = Vec::from_iter(picks.take(missing).zip(tried..));
            let (count, failed_before) = (picks.len(), planted.failed.len());
            tried += count;
            (self.tell)(Progress::Ahead(count));
            let tries = picks.into_iter().map(async |(candidate, rank)| {
                let mut one = Try {
                    planter: self,
                    check,
                    candidate,
                    rank,
                    usage: Usage::default(),
                };
                let end = one.run().await?;
                anyhow::Ok((one, end))
            });
            let ends: Vec<_> = self.runner.each(tries).try_collect().await?;
            for (one, end) in ends {
                planted.usage += one.usage;
                let Candidate { path, role, .. } = one.candidate;
                match end {
                    End::Planted(plant) => {
                        candidates.learn(role, true);
                        planted.plants.push(*plant);
                    }
                    End::Refused(reason) => {
                        candidates.learn(role, false);
                        planted.refused.push((path, reason));
                    }
                    End::Failed(reason) => planted.failed.push((path, reason)),
                }
            }
            // Either nothing is left to try, or the next agents would fail as all of these did.
            if planted.failed.len() - failed_before == count {
                break;
            }
        }
        planted.plants.sort_by(|a, b| a.path.cmp(&b.path));
        planted.refused.sort();
        planted.failed.sort();
        Ok(planted)
    }

    fn view_with(&self, seed: &Replacements) -> Result<Arc<View>> {
        let (plan, env) = (self.plan.plan(), &self.plan.resources.env);
        block_in_place(|| {
            View::writable(&plan.subject.target, &plan.settings, seed, env).map(Arc::new)
        })
    }
}

enum End {
    Planted(Box<Plant>),
    Refused(String),
    Failed(String),
}

impl Try<'_> {
    /// Each step is stored as it ends, so that a run which stops loses nothing that was paid for.
    async fn run(&mut self) -> Result<End> {
        let plan = self.planter.plan;
        let target = &plan.plan().subject.target;
        let mut step = match plan.recall(self.check, &self.candidate.path) {
            Some(state) => Ok(state.clone()),
            None => self.plant().await?,
        };
        let end = loop {
            let attempt = match step {
                Ok(state) => self.attempt(state),
                Err(reason) => break End::Failed(redact(&reason)),
            };
            self.check.store.keep(&attempt)?;
            match &attempt.state {
                State::Written { text } => step = self.confirm(text).await?,
                State::Refused { reason } => break End::Refused(reason.clone()),
                State::Confirmed { .. } => {
                    let plant = Plant::of(&attempt, self.candidate.text.clone(), target);
                    let plant = plant.expect("it is confirmed");
                    self.check.store.keep_diff(&plant, target)?;
                    break End::Planted(plant.into());
                }
            }
        };
        let outcome = match &end {
            End::Planted(plant) => format!("confirmed as {}", plant.id),
            End::Refused(reason) => format!("no plant: {reason}"),
            End::Failed(reason) => format!("FAILED ({reason})"),
        };
        (self.planter.tell)(Progress::Done {
            label: &self.label("plant"),
            outcome: &outcome,
        });
        Ok(end)
    }

    fn attempt(&self, state: State) -> Attempt {
        Attempt {
            version: Attempt::VERSION,
            path: self.candidate.path.clone(),
            original: short_hash(&[&self.candidate.text]),
            wording: self.planter.plan.wording(self.check),
            planter: self.planter.plan.planter.model.clone(),
            rank: self.rank,
            state,
        }
    }

    fn label(&self, step: &str) -> String {
        let check = &self.planter.plan.plan().checks[self.check.index].label;
        format!("{check} {step} {}", self.candidate.path)
    }

    async fn plant(&mut self) -> Result<Step> {
        let planter = self.planter;
        let (subject, check) = (
            &planter.plan.plan().subject,
            &planter.plan.inspection(self.check).check,
        );
        let view = async || planter.view_with(&Replacements::new());
        let view = planter.view.get_or_try_init(view).await?.clone();
        let values = context! { most_lines => refusal::MAX_LINES };
        let outcome = match self
            .ask("plant", PLANT, values, view, &[REPORT_FILE])
            .await?
        {
            Ok(outcome) => outcome,
            Err(reason) => return Ok(Err(reason)),
        };
        // What the agent left would then undo that edit too.
        if subject.is_touched(&self.candidate.path) {
            return Ok(Err(
                "the file was edited while the planter worked on it".into()
            ));
        }
        let changes = outcome.changes.expect("the view is writable");
        let text =
            changes.and_then(|it| refusal::planted_text(&it, &self.candidate, check, subject));
        Ok(match (text, outcome.files.get(REPORT_FILE)) {
            (Err(reason), _) => Ok(refused(&reason)),
            (Ok(Some(text)), _) => Ok(State::Written { text }),
            (Ok(None), Some(Ok(report))) if report_problem(&outcome.files).is_none() => {
                let why = text::decode_lossy(report);
                Ok(refused(&format!("the planter declined: {why}")))
            }
            (Ok(None), _) => Err("the planter changed nothing, and did not say why".into()),
        })
    }

    /// The second agent sees the edit, and nothing of what the first one said about it.
    async fn confirm(&mut self, text: &str) -> Result<Step> {
        let (subject, path) = (&self.planter.plan.plan().subject, &self.candidate.path);
        let kind = subject.tree.get(path).map_or(EntryKind::File, |it| it.kind);
        let seed = Replacements::from([(path.clone(), Some((kind, text.into())))]);
        let diff = patch(path, &self.candidate.text, text, &subject.target).diff("");
        let values = context! {
            diff => format!("{:#}", json!(Vec::from_iter(diff.lines()))),
            verdict_file => format!("{SCRATCH}/{VERDICT_FILE}"),
            most_lines => MAX_QUOTED_LINES,
        };
        let view = self.planter.view_with(&seed)?;
        let outcome = self
            .ask("confirm", CONFIRM, values, view, &[VERDICT_FILE])
            .await?;
        Ok(outcome.and_then(|outcome| {
            let file = outcome.files.get(VERDICT_FILE).cloned();
            let verdict = file.unwrap_or(Err("was not written".into()));
            let state = verdict.and_then(|it| self.judge(&json_document(&it)?, text));
            state.map_err(|why| format!("the second agent's {VERDICT_FILE} {why}"))
        }))
    }

    /// The error completes a sentence about the verdict's file.
    fn judge(&self, verdict: &Value, text: &str) -> Step {
        let says = |key: &str| {
            let answer = verdict[key].as_bool();
            answer.ok_or_else(|| format!("has no `{key}` that is true or false"))
        };
        let reason = verdict["reason"].as_str().unwrap_or_default();
        if !says("breaks")? {
            return Ok(refused(&format!(
                "the second agent did not confirm it: {reason}"
            )));
        } else if says("tells")? {
            return Ok(refused(&format!(
                "the second agent says that the edit gives itself away as planted: {reason}"
            )));
        }
        let near = verdict["line"].as_u64().unwrap_or(1) as usize;
        let lines = nearest_quote(text, verdict["quote"].as_str().unwrap_or_default(), near);
        let lines = lines.ok_or("has no `quote` that is in the file")?;
        if lines.clone().count() > MAX_QUOTED_LINES {
            return Err(format!(
                "quotes more than the limit of {MAX_QUOTED_LINES} lines"
            ));
        }
        let subject = &self.planter.plan.plan().subject;
        let root = format!("{}/", subject.target.root.display());
        let needs = verdict["needs"].as_array().into_iter().flatten();
        let needs = needs.filter_map(|it| {
            Some(
                it.as_str()?
                    .trim_start_matches(&root)
                    .trim_start_matches("./"),
            )
        });
        let needs = needs.filter(|it| subject.tree.get(it).is_some() && *it != self.candidate.path);
        Ok(State::Confirmed {
            text: text.into(),
            verdict: Confirmation {
                lines,
                reason: shown(reason),
                needs: needs.take(MAX_NEEDED_FILES).map(Into::into).collect(),
            },
        })
    }

    /// The inner error is why the agent came to no end.
    async fn ask(
        &mut self,
        step: &str,
        template: &str,
        values: minijinja::Value,
        view: Arc<View>,
        collect: &'static [&'static str],
    ) -> Result<Result<JobOutcome, String>> {
        let Planter { plan, runner, .. } = self.planter;
        let ready = plan.ready_planter.clone().expect("a check lacks plants");
        let slot = match runner.slot().await {
            Ok(slot) => slot,
            Err(stop) => return Ok(Err(stop.to_string())),
        };
        runner.warm_up(ready.agent.kind, view.clone()).await?;
        let values = context! {
            standard => plan.inspection(self.check).check.body,
            path => json!(self.candidate.path).to_string(),
            ..values
        };
        let task = Task {
            prompt: plan.plan().prompts().render(template, &ready.agent, values),
            ..Task::default()
        };
        let outcome = slot
            .run(Job::new(self.label(step), ready, view, task, collect))
            .await;
        self.usage += outcome.usage;
        Ok(match &outcome.ending {
            Ok(()) => Ok(outcome),
            Err(failure) => {
                runner.stop_if_spent();
                Err(failure.to_string())
            }
        })
    }
}

fn shown(reason: &str) -> String {
    text::one_line(&redact(reason), MAX_REASON_CHARS)
}

fn refused(reason: &str) -> State {
    State::Refused {
        reason: shown(reason),
    }
}

//! One `draft`: which standards it takes, by which agent, and the loop over them.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use futures::StreamExt;

use super::drafter::{DraftResult, Drafted, Drafter};
use super::project::Project;
use super::standard::{Standard, private_words};
use super::{DraftFolder, documents};
use crate::mine::{ObservationKind, Preference};
use doublecheck_core::types::{Environment, Usage, hinted};
use doublecheck_core::workspace::Target;
use doublecheck_core::workspace::config::{Settings, SettingsSource};
use doublecheck_inspect::check::{CheckFile, TrustedInputs};
use doublecheck_runtime::runner::{ReadyAgent, Runner};
use doublecheck_runtime::sandbox::{self, Backend, View};

/// Where the standards come from.
pub enum DraftSource {
    /// A sentence, or the name of one or more documents.
    Given(String),
    /// What was mined, the best supported first.
    Catalog(Vec<Preference>),
}

/// The standards that are to be drafted, and those that need not be.
pub struct DraftPlan<'a> {
    pub standards: Vec<Standard>,
    /// Those that a check or a draft plainly covers.
    pub covered: Vec<DraftResult>,
    settings: Settings,
    project: Project,
    draft_folder: DraftFolder<'a>,
    existing: Vec<CheckFile>,
    private: Vec<String>,
}

/// A plan that has work to do, with an agent and a sandbox to do it in.
pub struct DraftRun<'a> {
    pub settings: Settings,
    pub backend: Arc<dyn Backend>,
    pub agent: ReadyAgent,
    view: Arc<View>,
    plan: &'a DraftPlan<'a>,
}

/// What a display is told while drafting goes on.
pub enum DraftEvent<'a> {
    /// The first sandbox is up.
    Began,
    Done {
        label: &'a str,
    },
    Failed {
        label: &'a str,
        error: &'a anyhow::Error,
    },
}

/// How drafting went.
#[derive(Default)]
pub struct DraftSummary {
    pub results: Vec<DraftResult>,
    pub any_failed: bool,
    pub usage: Usage,
}

impl<'a> DraftPlan<'a> {
    /// It takes the first `limit` standards that no check or draft plainly covers.
    pub fn new(
        target: &'a Target,
        source: DraftSource,
        limit: usize,
        flags: &SettingsSource,
        env: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let draft_folder = DraftFolder::of(target)?;
        let settings = TrustedInputs { target, base: None }.settings(flags, env, warnings)?;
        let project = Project::read(target, &settings, env)?;
        let (offered, private) = match source {
            DraftSource::Given(from) => (
                vec![Standard::given(&from, &project, limit, warnings)?],
                Vec::new(),
            ),
            DraftSource::Catalog(preferences) => {
                let private = private_words(&preferences);
                (about_code(&preferences, &private, &project)?, private)
            }
        };
        let (mut standards, mut covered) = (Vec::new(), Vec::new());
        let existing = draft_folder.everything(env, warnings);
        for standard in offered {
            match standard.covered_by(&existing) {
                Some(_) if standards.len() == limit => {}
                // One that the agent declines is tried again next time, and so keeps its place.
                None if standards.len() == limit => {
                    warnings.push(format!(
                        "`{}` and any standards after it were not drafted; raise `--limit` to draft them too",
                        standard.label
                    ));
                    break;
                }
                Some(file) => covered.push(DraftResult::Skipped {
                    standard: standard.label,
                    why: format!("`{}` covers it", file.id()),
                }),
                None => standards.push(standard),
            }
        }
        Ok(Self {
            standards,
            covered,
            settings,
            project,
            draft_folder,
            existing,
            private,
        })
    }

    /// `None` if there is nothing to draft, which needs no credential and no sandbox.
    pub fn prepare(
        &self,
        flags: &SettingsSource,
        env: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Option<DraftRun<'_>>> {
        if self.standards.is_empty() {
            return Ok(None);
        }
        let (settings, subject) = (self.settings.clone(), &self.project.reach.subject);
        View::admit(&subject.target.root)?;
        let agent = ReadyAgent::for_writing(flags.model.as_deref(), &settings, env)?;
        warnings.extend(agent.agent.effort_warning());
        let backend = sandbox::open(settings.sandbox, env)?;
        backend.agent_version(agent.agent.kind)?;
        Ok(Some(DraftRun {
            view: subject.view(&settings.mounts)?,
            plan: self,
            settings,
            backend,
            agent,
        }))
    }
}

fn about_code(
    preferences: &[Preference],
    private: &[String],
    project: &Project,
) -> Result<Vec<Standard>> {
    let standards: Vec<_> = preferences
        .iter()
        .filter(|preference| preference.kind == Some(ObservationKind::Code))
        .filter_map(|preference| Standard::of_preference(preference, private))
        .collect();
    ensure!(
        !standards.is_empty(),
        hinted(
            "the catalog holds no observation about code",
            match &documents::kinds_in(project)[..] {
                [] => "run `doublecheck mine` first, or give a standard with `--from`".into(),
                kinds => format!(
                    "run `doublecheck mine` first, or draft from what the project has written down: `--from {}`",
                    kinds.join("`, `--from ")
                ),
            }
        )
    );
    Ok(standards)
}

impl DraftRun<'_> {
    /// One standard's failure leaves the others running.
    pub async fn run(&self, runner: &Runner, tell: impl Fn(DraftEvent)) -> Result<DraftSummary> {
        runner
            .warm_up(self.agent.agent.kind, self.view.clone())
            .await?;
        tell(DraftEvent::Began);
        let drafter = &Drafter {
            runner,
            agent: self.agent.clone(),
            view: self.view.clone(),
            draft_folder: &self.plan.draft_folder,
            existing: &self.plan.existing,
            project: &self.plan.project,
            private: &self.plan.private,
        };
        let work = (self.plan.standards.iter())
            .map(|standard| async move { (&standard.label, drafter.draft(standard).await) });
        let (mut work, mut summary) = (runner.each(work), DraftSummary::default());
        while let Some((label, result)) = work.next().await {
            let drafted = result.unwrap_or_else(|stop| Drafted {
                usage: Usage::default(),
                results: Vec::new(),
                ending: Err(anyhow!("{stop}")),
            });
            summary.usage += drafted.usage;
            summary.results.extend(drafted.results);
            match drafted.ending {
                Ok(()) => tell(DraftEvent::Done { label }),
                Err(error) => {
                    summary.any_failed = true;
                    tell(DraftEvent::Failed {
                        label,
                        error: &error,
                    });
                }
            }
        }
        Ok(summary)
    }
}

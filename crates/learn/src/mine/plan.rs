//! One `mine`: which conversations it takes, by which agent, and the loop over them.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;

use super::Catalog;
use super::miner::{Mined, Miners};
use super::scan::{ScanState, Scanned, scan};
use crate::history::Conversation;
use doublecheck_core::types::text::count;
use doublecheck_core::types::{Environment, Network, Stop, Tokens, Usage, hinted};
use doublecheck_core::workspace::config::{Settings, SettingsSource};
use doublecheck_inspect::git_ignore;
use doublecheck_runtime::broker::Budget;
use doublecheck_runtime::runner::{ReadyAgent, Runner};
use doublecheck_runtime::sandbox::{self, Backend, View};

/// More conversations than this are worth asking about first.
const LARGE_BACKLOG: usize = 20;

/// What the user asks of `mine`.
pub struct MineRequest {
    pub conversations: Vec<Conversation>,
    pub catalog: Catalog,
    pub min_turns: usize,
    pub limit: Option<NonZeroUsize>,
    /// Nothing will run, so no credential is needed.
    pub dry_run: bool,
    pub flags: SettingsSource,
}

/// Every conversation with its state, and the agent for those that are pending.
pub struct MinePlan {
    pub scanned: Vec<Scanned>,
    pub settings: Settings,
    catalog: Catalog,
    limit: usize,
    /// `None` in a dry run.
    agent: Option<ReadyAgent>,
}

/// A plan that has work to do, and a sandbox to do it in.
pub struct MineRun<'a> {
    env: Environment,
    pub backend: Arc<dyn Backend>,
    pub agent: &'a ReadyAgent,
    pub chosen: Vec<&'a Scanned>,
    plan: &'a MinePlan,
}

/// What a display is told while mining goes on.
pub enum MineEvent<'a> {
    /// The first sandbox is up.
    Began,
    Mined {
        label: &'a str,
        entry: &'a Path,
    },
    Failed {
        label: &'a str,
        error: &'a anyhow::Error,
    },
}

/// How mining went, in conversations unless said otherwise.
#[derive(Default)]
pub struct MineSummary {
    pub mined: usize,
    pub failed: usize,
    /// These stay pending.
    pub not_started: usize,
    /// Observations whose quote is in no human turn.
    pub dropped: usize,
    pub usage: Usage,
    pub stopped: Option<Stop>,
}

impl MinePlan {
    pub fn new(request: MineRequest, env: &Environment) -> Result<Self> {
        let MineRequest {
            conversations,
            catalog,
            min_turns,
            limit,
            dry_run,
            flags,
        } = request;
        ensure!(
            !flags.opens_network(),
            hinted(
                "the agents of `mine` read private conversations, so they may reach only the model API",
                "leave out `--network` and `--allow-host`"
            )
        );
        // No project's config has a say in where history goes.
        let settings = Settings {
            network: Network::Model,
            allow_hosts: Vec::new(),
            ..Settings::without_target(&flags, env)?
        };
        let agent = || ReadyAgent::for_writing(flags.model.as_deref(), &settings, env);
        let agent = (!dry_run).then(agent).transpose()?;
        Ok(Self {
            scanned: scan(
                conversations,
                &catalog,
                min_turns,
                env.cache_dir().as_deref(),
            )?,
            limit: limit.map_or(usize::MAX, Into::into),
            settings,
            catalog,
            agent,
        })
    }

    pub fn warning(&self) -> Option<String> {
        self.agent.as_ref()?.agent.effort_warning()
    }

    /// Corrects what earlier versions mined from these conversations, and says so of each. A dry run
    /// writes nothing.
    pub fn correct_catalog(&self) -> Vec<String> {
        let correct = |one: &Scanned| match self.catalog.correct(&one.unit) {
            Ok(0) => None,
            Ok(dropped) => Some(format!(
                "dropped {} of {} for quoting the agent's own question or option",
                count(dropped, "observation"),
                one.unit.name()
            )),
            Err(error) => Some(format!(
                "cannot correct the entry of {}: {error:#}",
                one.unit.name()
            )),
        };
        let is_due = |one: &&Scanned| self.agent.is_some() && one.state != ScanState::Unreadable;
        self.scanned
            .iter()
            .filter(is_due)
            .filter_map(correct)
            .collect()
    }

    pub fn count(&self, state: ScanState) -> usize {
        self.scanned.iter().filter(|one| one.state == state).count()
    }

    /// The pending conversations that are within the limit.
    pub fn chosen(&self) -> Vec<&Scanned> {
        let pending = self.scanned.iter().filter(|one| one.is_pending());
        pending.take(self.limit).collect()
    }

    /// `None` in a dry run, or if nothing is pending.
    pub fn prepare(&self, env: &Environment) -> Result<Option<MineRun<'_>>> {
        let chosen = self.chosen();
        let Some(agent) = self.agent.as_ref().filter(|_| !chosen.is_empty()) else {
            return Ok(None);
        };
        let backend = sandbox::open(self.settings.sandbox, env)?;
        backend.agent_version(agent.agent.kind)?;
        Ok(Some(MineRun {
            env: env.clone(),
            backend,
            agent,
            chosen,
            plan: self,
        }))
    }
}

impl MineRun<'_> {
    /// Whether a person who is there should be asked first.
    pub fn is_large(&self) -> bool {
        self.chosen.len() > LARGE_BACKLOG
    }

    /// A guess. Each conversation takes three requests, each with the agent's own preamble and the
    /// digest, and gives a short report.
    pub fn estimate(&self) -> Usage {
        let budget = Budget::new(&self.plan.settings);
        let (agent, variables) = (&self.agent.agent, self.agent.upstream.agent_variables());
        let guess = |one: &&Scanned| {
            let prompt = 8000 + 250 * one.turns.min(300) as u64;
            let tokens = Tokens {
                cache_write: prompt,
                cache_read: 2 * prompt,
                output: 1500,
                ..Tokens::default()
            };
            budget.estimate(tokens, agent.sent_model(&variables), &agent.model)
        };
        self.chosen.iter().map(guess).sum()
    }

    /// One conversation's failure leaves the others running.
    pub async fn run(&self, runner: &Runner, tell: impl Fn(MineEvent)) -> Result<MineSummary> {
        let catalog = &self.plan.catalog;
        let miners = Miners {
            runner,
            agent: self.agent.clone(),
            view: View::empty().into(),
            catalog,
        };
        runner
            .warm_up(self.agent.agent.kind, miners.view.clone())
            .await?;
        std::fs::create_dir_all(&catalog.root)
            .with_context(|| format!("cannot create the catalog `{}`", catalog.root.display()))?;
        let entries = ["*/*/observations.md", "*/*/origin"];
        git_ignore::patterns(&catalog.root.canonicalize()?, &entries, &self.env);
        tell(MineEvent::Began);

        let work = (self.chosen.iter())
            .map(|one| async { (Miners::label(&one.unit), miners.mine(&one.unit).await) });
        let (mut work, mut summary) = (runner.each(work), MineSummary::default());
        while let Some((label, result)) = work.next().await {
            let Ok(Mined { usage, entry }) = result else {
                summary.not_started += 1;
                continue;
            };
            summary.usage += usage;
            let label = &label;
            match &entry {
                Ok((entry, dropped)) => {
                    summary.mined += 1;
                    summary.dropped += dropped;
                    tell(MineEvent::Mined { label, entry });
                }
                Err(error) => {
                    summary.failed += 1;
                    tell(MineEvent::Failed { label, error });
                }
            }
        }
        summary.stopped = runner.stop_signal.reason();
        Ok(summary)
    }
}

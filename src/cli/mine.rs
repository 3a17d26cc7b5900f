//! `doublecheck mine`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::args::{AgentArgs, Format};
use super::catalog::CatalogDir;
use super::jobs::{exit_of, with_runner};
use super::{ask, can_ask, print, print_json, say, warn};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::{count, printable};
use doublecheck_core::types::{Environment, Exit, Hinted};
use doublecheck_learn::history;
use doublecheck_learn::mine::{
    MineEvent, MinePlan, MineRequest, MineRun, MineSummary, ScanState, Scanned,
};

#[derive(Args)]
pub struct MineArgs {
    /// Claude Code's history [default: ~/.claude/projects]
    #[arg(long, value_name = "DIR")]
    projects: Option<PathBuf>,
    /// Also mine the Codex history here, such as ~/.codex
    #[arg(long, value_name = "DIR")]
    codex_home: Option<PathBuf>,
    #[command(flatten)]
    catalog: CatalogDir,
    /// Skip conversations in which you wrote fewer than N messages
    #[arg(long, value_name = "N", default_value = "2")]
    min_turns: NonZeroUsize,
    /// Mine only the first N pending conversations
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// List what would be mined
    #[arg(long)]
    dry_run: bool,
    /// The format of the list that --dry-run prints
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Do not ask before mining a large backlog
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    agents: AgentArgs,
}

pub fn run(args: MineArgs, env: &Environment) -> Result<Exit> {
    let (projects, codex_home) = (args.projects.as_deref(), args.codex_home.as_deref());
    let mut warnings = Vec::new();
    let conversations = history::conversations(projects, codex_home, env, &mut warnings)?;
    warnings.iter().for_each(|warning| warn(warning));
    let request = MineRequest {
        conversations,
        catalog: args.catalog.open(env)?,
        min_turns: args.min_turns.get(),
        limit: args.limit,
        dry_run: args.dry_run,
        flags: args.agents.into(),
    };
    let plan = MinePlan::new(request, env)?;
    plan.warning().iter().for_each(|warning| warn(warning));
    plan.correct_catalog().iter().for_each(|note| warn(note));
    say_plan(&plan, args.min_turns.get());
    if args.dry_run {
        list(&plan.scanned, &plan.chosen(), args.format)?;
    }
    let Some(mining) = plan.prepare(env)? else {
        return Ok(Exit::Success);
    };
    say(&printable(&mining.agent.upstream.describe()));
    if !args.yes && mining.is_large() && can_ask() && !confirm(&mining)? {
        say("nothing was mined; pass `--limit N` to mine only the first N conversations");
        return Ok(Exit::Success);
    }
    with_runner(
        mining.backend.clone(),
        &plan.settings,
        env,
        async |runner, display| {
            let show = |event: MineEvent| match event {
                MineEvent::Began => display.begin(None, mining.chosen.len()),
                MineEvent::Mined { label, entry } => {
                    display.advance(&format!("[{label}] observations: {}", entry.display()));
                }
                MineEvent::Failed { label, error } => {
                    let why = redact(&Hinted::flatten(error));
                    display.advance(&format!("[{label}] FAILED ({why})"));
                }
            };
            let summary = mining.run(runner, show).await?;
            display.clear();
            say_summary(&summary);
            Ok(exit_of(runner, summary.failed > 0))
        },
    )
}

fn say_plan(plan: &MinePlan, min_turns: usize) {
    let (scanned, mining) = (&plan.scanned, plan.chosen().len());
    for one in scanned {
        one.warnings.iter().for_each(|warning| warn(warning));
        one.error.iter().for_each(|error| {
            say(&printable(&format!(
                "UNREADABLE {}: {error}",
                one.unit.name()
            )))
        });
    }
    let [mined, below, unreadable] =
        [ScanState::Mined, ScanState::Below, ScanState::Unreadable].map(|state| plan.count(state));
    let pending = scanned.len() - mined - below - unreadable;
    let limited = if mining < pending {
        format!(" (mining {mining})")
    } else {
        String::new()
    };
    // Scripts written for the TypeScript tool match these words, whatever the numbers.
    say(&format!(
        "{} transcripts: {pending} pending{limited}, {mined} mined, {below} below {min_turns} turns, {unreadable} unreadable",
        scanned.len()
    ));
    let silent = (scanned.iter()).filter(|it| it.state == ScanState::Below && it.turns == 0);
    if let (0, silent @ 1..) = (pending + mined, silent.count()) {
        say(&format!(
            "hint: there is nothing to mine. In {}, no prompt was typed by a person; those of `claude -p`, `codex exec` and subagents do not count. `doublecheck draft --from` needs no history",
            count(silent, "conversation")
        ));
    }
}

fn list(scanned: &[Scanned], pending: &[&Scanned], format: Format) -> Result<()> {
    let record = |one: &Scanned| json!({"source": one.unit.path.to_string_lossy(), "human_turns": one.turns, "state": one.state});
    let row = |one: &&Scanned| {
        format!(
            "{:<7} {:>4} turns  {}\n",
            if one.state == ScanState::New {
                "new"
            } else {
                "changed"
            },
            one.turns,
            printable(&one.unit.name())
        )
    };
    match format {
        Format::Json => print_json(&scanned.iter().map(record).collect::<Vec<_>>()),
        Format::Text => print(pending.iter().map(row).collect::<String>().as_bytes()),
    }
}

fn confirm(mining: &MineRun) -> Result<bool> {
    let agent = &mining.agent.agent;
    say(&format!(
        "{} would go to {} ({}), by a rough guess {}.",
        count(mining.chosen.len(), "conversation"),
        agent.kind,
        printable(&agent.model),
        mining.estimate()
    ));
    ask("Go on?")
}

fn say_summary(summary: &MineSummary) {
    let MineSummary {
        mined,
        failed,
        not_started,
        dropped,
        usage,
        stopped,
    } = summary;
    if *dropped > 0 {
        say(&format!(
            "dropped {} whose quote is not in any message that you wrote",
            count(*dropped, "observation")
        ));
    }
    let stopped = stopped.map(|stop| format!("; {stop}, with {not_started} not started"));
    say(&format!("used {usage}{}", stopped.unwrap_or_default()));
    let failures = (*failed > 0).then(|| format!(", {failed} FAILED"));
    say(&format!(
        "mined {mined}/{}{}",
        mined + failed,
        failures.unwrap_or_default()
    ));
}

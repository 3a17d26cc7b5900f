//! `doublecheck hook`.

use std::sync::Arc;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use super::jobs::with_events;
use super::manual::examples;
use super::{ProjectArgs, gate, print, print_line};
use doublecheck_core::types::{Environment, Exit, tr};
use doublecheck_core::workspace::files;
use doublecheck_gate::hook::{self, Host, MAX_PAYLOAD_BYTES, Payload};
use doublecheck_gate::project::{LogEvent, Project};
use doublecheck_inspect::check::{TurnPlan, TurnResults};

/// Hosts read the usual 2 as "block".
pub const FAILURE: u8 = 1;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct HookArgs {
    /// The agent whose event is on standard input
    #[arg(long, value_enum, required = true)]
    host: Option<Host>,
    #[command(subcommand)]
    switch: Option<Switch>,
}

#[derive(Subcommand)]
enum Switch {
    /// Turn this project's hooks on, and accept its settings as they are now
    #[command(after_help = examples(&["hook on"]))]
    On(ProjectArgs),
    /// Turn this project's hooks off
    #[command(after_help = examples(&["hook off"]))]
    Off(ProjectArgs),
}

pub fn run(args: HookArgs, env: &Environment) -> Result<Exit> {
    let (enabled, place) = match args.switch {
        Some(Switch::On(place)) => (true, place),
        Some(Switch::Off(place)) => (false, place),
        None => return answer(args.host.context("`--host` is missing; name the agent that sends the event, or run `doublecheck hook on` or `doublecheck hook off`")?, env),
    };
    let mut project = Project::find(&place.target, env)?;
    project.record(None, LogEvent::Switch { enabled })?;
    print_line(&match enabled {
        true => tr!(project.policy.language, "hooks are on", "钩子已开启"),
        false => tr!(
            project.policy.language,
            "hooks are off until `doublecheck hook on`",
            "钩子已关闭，直到运行 `doublecheck hook on`"
        ),
    })?;
    Ok(Exit::Success)
}

fn answer(host: Host, env: &Environment) -> Result<Exit> {
    let read = || {
        Payload::parse(&files::read_limited(
            std::io::stdin().lock(),
            MAX_PAYLOAD_BYTES,
        )?)
    };
    let payload = read().with_context(|| format!("cannot use the event that {host} sent"))?;
    if let Some(json) = hook::handle(host, &payload, env, gate::review_for_hook, run_checks)? {
        print(format!("{json}\n").as_bytes())?;
    }
    Ok(Exit::Success)
}

fn run_checks(turn: TurnPlan, env: &Environment) -> Result<TurnResults> {
    let plan = &turn.run_plan.plan;
    let (backend, settings) = (plan.backend.clone(), plan.settings.clone());
    let silent = Arc::new(|_: &str, _| {});
    with_events(backend, &settings, env, silent, async |runner| {
        turn.run(runner).await
    })
}

//! `doublecheck shell`, which shows what a command meets in the sandbox where fixes are made and tested.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;

use super::args::AgentArgs;
use super::jobs::with_runner;
use super::print_line;
use doublecheck_core::types::text::{LineSplitter, count};
use doublecheck_core::types::{AgentKind, Environment, Exit};
use doublecheck_core::workspace::{EntryKind, Replacements, Target};
use doublecheck_inspect::check::{TrustedInputs, find_project};
use doublecheck_runtime::runner::Ending;
use doublecheck_runtime::sandbox::{self, Change, View};

const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Args)]
pub struct ShellArgs {
    /// What `sh` is to run, in the project's folder
    command: String,
    /// The project [default: the nearest folder with checks, from here upwards]
    #[arg(long, value_name = "DIR")]
    target: Option<PathBuf>,
    /// Start from the files in git's index
    #[arg(long)]
    staged: bool,
    /// Start with TEXT in the file PATH; repeatable
    #[arg(long, num_args = 2, value_names = ["PATH", "TEXT"])]
    with: Vec<String>,
    /// Start without this file; repeatable
    #[arg(long, value_name = "PATH")]
    without: Vec<String>,
    #[command(flatten)]
    agents: AgentArgs,
}

pub fn run(args: ShellArgs, env: &Environment) -> Result<Exit> {
    let mut target = Target::open(&find_project(args.target.as_deref(), &[], env)?, env)?;
    let inputs = TrustedInputs {
        target: &target,
        base: None,
    };
    let mut warnings = Vec::new();
    let settings = inputs.settings(&args.agents.into(), env, &mut warnings)?;
    warnings.iter().for_each(|warning| super::warn(warning));
    if args.staged {
        target = target.staged(env)?;
    }
    let mut seed = Replacements::from_iter(args.without.into_iter().map(|path| (path, None)));
    for pair in args.with.chunks(2) {
        let file = (EntryKind::File, pair[1].clone().into_bytes());
        seed.insert(pair[0].clone(), Some(file));
    }
    let view = Arc::new(View::writable(&target, &settings, &seed, env)?);
    let root = target.root.to_string_lossy();
    let script = format!("exec 2>&1; cd \"$1\" || exit\n{}", args.command);
    let argv = ["/bin/sh", "-c", &script, "sh", &root];

    let (mut lines, mut ends_in_a_line) = (LineSplitter::new(MAX_LINE_BYTES), false);
    let mut printed = Ok(());
    let mut show_line = |line: &[u8]| {
        if printed.is_ok() {
            printed = print_line(&String::from_utf8_lossy(line));
        }
    };
    let show = |_, chunk: &[u8]| {
        ends_in_a_line = !chunk.ends_with(b"\n");
        lines.push(chunk, &mut show_line)
    };
    let backend = sandbox::open(settings.sandbox, env)?;
    let (ending, changes) = with_runner(backend, &settings, env, async |runner, _| {
        runner.prepare(sandbox::Effort::Provide).await?;
        let spec = runner.spec(AgentKind::Builtin, view);
        (runner.execute_for_changes(&spec, &argv, settings.timeout, show)).await
    })?;
    if ends_in_a_line {
        lines.push(b"\n", show_line);
    }
    printed?;
    let code = match ending
        .context("the command did not end in time; allow it longer with `--timeout`")?
    {
        Ending::Exited(code) => code,
        Ending::DiskFull(directory) => {
            bail!("the command filled `{directory}`, which has a size limit in the sandbox")
        }
        other => bail!("the sandbox ended the command: {other:?}"),
    };
    let changes = changes.transpose().map_err(|why| anyhow!(why))?;
    for (path, change) in changes.unwrap_or_default() {
        print_line(&format!("{path}: {}", describe(&change)))?;
    }
    Ok(match code {
        0 => Exit::Success,
        _ => Exit::Findings,
    })
}

fn describe(change: &Change) -> String {
    match change {
        Change::Written {
            content,
            executable,
        } => {
            let mode = if *executable { ", executable" } else { "" };
            return format!("written, {}{mode}", count(content.len(), "byte"));
        }
        Change::Removed => "removed",
        Change::Link => "a link",
        Change::ThroughLink => "written through or over a link",
        Change::Special => "a special file",
        Change::Git => "git's own",
        Change::Hidden => "hidden",
    }
    .into()
}

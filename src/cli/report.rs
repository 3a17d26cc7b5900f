//! `doublecheck report`, and the rendering that it shares with `check`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::print;
use crate::check;
use crate::model::{Environment, Exit, Run, hinted};
use crate::report::Redacted;
use crate::report::text::{self, Look};
use crate::workspace::STATE_DIR;

#[derive(Args)]
pub struct ReportArgs {
    /// The run [default: the latest in .doublecheck]
    #[arg(value_name = "RUN_DIR")]
    run: Option<PathBuf>,
    /// What standard output gets
    #[arg(long, value_enum, default_value_t = RunFormat::Text)]
    format: RunFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum RunFormat {
    Text,
    Json,
}

/// The exit code says whether the run could be rendered, not what it found.
pub fn run(args: ReportArgs, env: &Environment) -> Result<Exit> {
    let latest = || {
        let mut runs = check::runs_in(Path::new(STATE_DIR)).into_iter();
        runs.next().ok_or_else(|| {
            hinted(
                format!("there is no run in `{STATE_DIR}`"),
                "run `doublecheck check` first, or name a run's directory",
            )
        })
    };
    let run = check::read_run(&args.run.map_or_else(latest, Ok)?)?;
    show(&run, args.format, env)?;
    Ok(Exit::Success)
}

pub fn show(run: &Run, format: RunFormat, env: &Environment) -> Result<()> {
    let redacted = || Redacted::new(run.clone());
    match format {
        RunFormat::Json => print(&run.to_json()),
        // Anywhere but on the user's own screen, it may end up in a log that others read.
        RunFormat::Text if std::io::stdout().is_terminal() => {
            print(text::render(run, look(env)).as_bytes())
        }
        RunFormat::Text => print(text::render(&redacted(), look(env)).as_bytes()),
    }
}

pub fn look(env: &Environment) -> Look {
    let stdout = console::Term::stdout();
    let width = stdout
        .size_checked()
        .map_or(120, |(_, columns)| columns.into());
    Look {
        color: super::wants_color(env, stdout.is_term()),
        width,
    }
}

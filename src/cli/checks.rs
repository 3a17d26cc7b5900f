//! `doublecheck checks`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::args::Format;
use super::manual::examples;
use super::{print_json, print_line, warn};
use crate::init::library;
use crate::sharing::{Address, Outcome, Prefer, Sources};
use doublecheck_core::types::{Environment, Exit, Hinted};
use doublecheck_core::workspace::Target;
use doublecheck_inspect::check;

#[derive(Subcommand)]
enum Action {
    /// Copy checks and their cases into the project; with no argument, list the ready-made ones
    #[command(after_help = examples(&[
        "checks add",
        "checks add swallowed-errors",
        "checks add https://example.com/acme/checks.git@v1",
    ]))]
    Add {
        /// A ready-made check's name, or a team's checks as PATH or GIT_URL[@REV]
        #[arg(value_name = "NAME|SOURCE")]
        wanted: Vec<String>,
    },
    /// Refresh the checks that were copied from a source, and keep your edits; exit 1 on a conflict
    #[command(after_help = examples(&["checks update", "checks update --prefer theirs"]))]
    Update {
        /// Update only these sources [default: every source in .agents/checks.lock]
        #[arg(value_name = "SOURCE")]
        sources: Vec<String>,
        /// Resolve conflicts by keeping your lines (ours) or the source's (theirs)
        #[arg(long, value_enum, value_name = "SIDE")]
        prefer: Option<Prefer>,
    },
}

#[derive(Args)]
pub struct ChecksArgs {
    #[command(subcommand)]
    action: Option<Action>,
    /// The project [default: the nearest folder with checks, from here upwards]
    #[arg(long, value_name = "DIR", global = true)]
    target: Option<PathBuf>,
    /// Read checks from here instead of TARGET/.agents/checks; repeatable
    #[arg(long, value_name = "DIR")]
    checks_dir: Vec<PathBuf>,
    /// The format of the output
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

pub fn run(args: ChecksArgs, env: &Environment) -> Result<Exit> {
    let root = check::find_project(args.target.as_deref(), &args.checks_dir, env)?;
    if let Some(action) = &args.action {
        let target = Target::open(&root, env)?;
        if matches!(action, Action::Add { wanted } if wanted.is_empty()) {
            return list_library(args.format);
        }
        if matches!(args.format, Format::Json) {
            warn("`--format json` is only for listing checks, so this prints text");
        }
        return match action {
            Action::Add { wanted } => add(&target, wanted, env),
            Action::Update { sources, prefer } => update(&target, sources, *prefer, env),
        };
    }
    let files = check::list_checks(&root, &args.checks_dir, env)?;
    files
        .iter()
        .flat_map(|file| &file.warnings)
        .for_each(|warning| warn(warning));
    match args.format {
        Format::Json => {
            let records = files.iter().map(|file| {
                let mut record = match &file.check {
                    Ok(check) => json!(check.header),
                    Err(error) => json!({"name": file.name, "error": error}),
                };
                if !file.folder.is_empty() {
                    record["id"] = file.id().as_str().into();
                }
                record
            });
            print_json(&records.collect::<Vec<_>>())?;
        }
        Format::Text => {
            let width = files
                .iter()
                .map(|file| file.id().chars().count())
                .max()
                .unwrap_or(0);
            for file in &files {
                let about = match &file.check {
                    Ok(check) => {
                        let severity = if check.enabled {
                            check.header.severity.unwrap_or_default().to_string()
                        } else {
                            "disabled".into()
                        };
                        format!("{severity:8}  {}", file.summary(80))
                    }
                    Err(error) => format!("{:8}  {error}", "broken"),
                };
                print_line(&format!("{:width$}  {about}", file.id()))?;
            }
        }
    }
    Ok(if files.iter().all(|file| file.check.is_ok()) {
        Exit::Success
    } else {
        Exit::Error
    })
}

fn list_library(format: Format) -> Result<Exit> {
    let mut available = library::available().into_iter();
    match format {
        Format::Json => {
            let records =
                available.map(|(name, about)| json!({"name": name, "description": about}));
            print_json(&records.collect::<Vec<_>>())?;
        }
        Format::Text => {
            available.try_for_each(|(name, about)| print_line(&format!("{name:24} {about}")))?;
        }
    }
    Ok(Exit::Success)
}

fn add(target: &Target, wanted: &[String], env: &Environment) -> Result<Exit> {
    let available = library::available();
    let (sources, names): (Vec<_>, Vec<_>) = wanted.iter().cloned().partition(|word| {
        available.iter().all(|(name, _)| name != word) && Address::is_meant_by(word)
    });
    let addresses = parse_all(&sources)?;
    super::init::list_written(&library::add(target, &names)?)?;
    if addresses.is_empty() {
        return Ok(Exit::Success);
    }
    let mut sources = Sources::open(target, env)?;
    tell_each(addresses.iter().map(|address| sources.add(address)))
}

fn update(
    target: &Target,
    named: &[String],
    prefer: Option<Prefer>,
    env: &Environment,
) -> Result<Exit> {
    let mut sources = Sources::open(target, env)?;
    let chosen = sources.choose(parse_all(named)?)?;
    tell_each(chosen.into_iter().map(|it| sources.update(it, prefer)))
}

fn parse_all(words: &[String]) -> Result<Vec<Address>> {
    words.iter().map(|word| Address::parse(word)).collect()
}

/// A source that fails does not hold up the others.
fn tell_each(outcomes: impl Iterator<Item = Result<Outcome>>) -> Result<Exit> {
    let (mut exit, mut failure) = (Exit::Success, None);
    for outcome in outcomes {
        match outcome {
            Ok(outcome) => {
                outcome.lines.iter().try_for_each(|line| print_line(line))?;
                outcome.warnings.iter().for_each(|warning| warn(warning));
                if outcome.has_conflict {
                    exit = Exit::Findings;
                }
            }
            Err(error) if failure.is_none() => failure = Some(error),
            Err(error) => warn(&Hinted::flatten(&error)),
        }
    }
    failure.map_or(Ok(exit), Err)
}

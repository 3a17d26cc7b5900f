//! `doublecheck skill`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::args::Format;
use super::manual::examples;
use super::{ProjectArgs, print_json, print_line, print_lines, say, warn};
use doublecheck_core::types::text::{self, count, printable};
use doublecheck_core::types::{Environment, Exit};
use doublecheck_gate::hosts::Host;
use doublecheck_gate::project::{Attempt, Project};
use doublecheck_gate::skills::{
    self, Bundled, Candidate, Condition, Distilled, Inventory, ListedCopy, Owner, SkillFolder,
    SkillResult,
};

#[derive(Args)]
pub struct SkillArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    project: ProjectArgs,
}

#[derive(Subcommand)]
enum Action {
    /// List the bundled skills and your own, and whether each copy is current
    #[command(after_help = examples(&["skill list"]))]
    List {
        /// The format of the output
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
    },
    /// Print a bundled skill, or one of your own
    #[command(after_help = examples(&["skill show NAME"]))]
    Show {
        /// The skill's name, as `skill list` shows it
        name: String,
    },
    /// Copy bundled skills to where an agent loads them, or bring the copies up to date
    #[command(after_help = examples(&[
        "skill install --host claude",
        "skill install --host codex --user",
    ]))]
    Install(InstallArgs),
    /// Record one attempt at a procedure, so that `skill distill` can learn from it
    #[command(after_help = examples(&[
        r#"skill record --intent "Update the schema" --step "Run make schema""#,
    ]))]
    Record(RecordArgs),
    /// List the procedures that keep working, or make skills of them
    #[command(after_help = examples(&["skill distill", "skill distill --write --host claude"]))]
    Distill(DistillArgs),
}

#[derive(Args)]
struct InstallArgs {
    /// The skills to install [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The agent; repeatable [default: .agents/skills, which codex and dsh read]
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    host: Vec<Host>,
    /// Install in your home directory, for every project
    #[arg(long)]
    user: bool,
    /// Uninstall the skills
    #[arg(long)]
    remove: bool,
    /// Also replace or remove a copy that you have edited
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
struct RecordArgs {
    /// What the procedure was meant to achieve
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    intent: String,
    /// One step of the procedure; repeat it for each step, in order
    #[arg(long, value_name = "TEXT", required = true, num_args = 1..)]
    step: Vec<String>,
    /// A command that exits 0 if the procedure worked
    #[arg(long, value_name = "CMD")]
    command: Option<String>,
    /// Record that the attempt did not work
    #[arg(long)]
    failed: bool,
}

#[derive(Args)]
struct DistillArgs {
    /// Write each procedure as a skill, unless its name is taken, and run its command
    #[arg(long)]
    write: bool,
    /// The agent to write for [default: .agents/skills, which codex and dsh read]
    #[arg(long, value_name = "HOST", requires = "write")]
    host: Option<Host>,
    /// The format of the output
    #[arg(long, value_enum, default_value_t = Format::Text, conflicts_with = "write")]
    format: Format,
}

pub fn run(args: SkillArgs, env: &Environment) -> Result<Exit> {
    let project = || args.project.open(env);
    match args.action {
        Action::List { format } => list(&project()?, format)?,
        Action::Show { name } => match skills::select(std::slice::from_ref(&name)) {
            Ok(bundled) => print_lines(bundled[0].text())?,
            Err(_) => print_lines(&inventory(&project()?).text_of(&name)?)?,
        },
        Action::Install(install_args) => return install(install_args, &args.project, env),
        Action::Record(given) => record(&mut project()?, given)?,
        Action::Distill(DistillArgs { write, host, .. }) if write => {
            return write_candidates(&project()?, host.unwrap_or(Host::Codex));
        }
        Action::Distill(DistillArgs { format, .. }) => list_candidates(&project()?, format)?,
    }
    Ok(Exit::Success)
}

fn inventory(project: &Project) -> Inventory {
    let inventory = Inventory::of(project);
    inventory.warnings.iter().for_each(|warning| warn(warning));
    inventory
}

fn list(project: &Project, format: Format) -> Result<()> {
    let rows = inventory(project).list();
    if let Format::Json = format {
        return print_json(&rows);
    }
    let width = rows.iter().map(|row| row.name.chars().count()).max();
    let width = width.unwrap_or_default();
    rows.iter().try_for_each(|row| {
        let place = |place: &ListedCopy| format!("{} in {}", place.state, place.folder);
        let places = match &row.copies[..] {
            [] => "not installed".into(),
            copies => copies.iter().map(place).collect::<Vec<_>>().join(", "),
        };
        let name = text::one_line(&row.name, 255);
        print_line(&format!("{name:width$}  {places}"))
    })
}

fn install(mut args: InstallArgs, project: &ProjectArgs, env: &Environment) -> Result<Exit> {
    let chosen = skills::select(&args.names)?;
    if args.host.is_empty() {
        args.host.push(Host::Codex);
    }
    let open = |(host, _)| match args.user {
        true => SkillFolder::of_user(env, host),
        false => SkillFolder::of_project(&project.open(env)?.root, host),
    };
    let skill_folders = skills::hosts_by_folder(&args.host).into_iter().map(open);
    let mut needs_force = false;
    for skill_folder in skill_folders.collect::<Result<Vec<_>>>()? {
        let (outcomes, if_unchanged) = match args.remove {
            true => (
                skill_folder.remove(&chosen, &[Owner::User], args.force)?,
                "not installed",
            ),
            false => (
                skill_folder.install(&chosen, &[Owner::User], args.force)?,
                "up to date",
            ),
        };
        report(&skill_folder, &chosen, &outcomes, Some(if_unchanged))?;
        needs_force |= outcomes.iter().any(|it| it.needs_force(args.remove));
    }
    if needs_force {
        say(
            "hint: pass `--force` to change the kept skills too; what you wrote in them is then lost",
        );
        return Ok(Exit::Findings);
    }
    Ok(Exit::Success)
}

/// A line for each kind of outcome.
pub fn report(
    skill_folder: &SkillFolder,
    skills: &[&Bundled],
    outcomes: &[SkillResult],
    if_unchanged: Option<&str>,
) -> Result<()> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for (skill, outcome) in skills.iter().zip(outcomes) {
        let words = match outcome {
            SkillResult::Installed => Some("installed"),
            SkillResult::Updated => Some("updated"),
            SkillResult::Removed => Some("removed"),
            SkillResult::Unchanged => if_unchanged,
            SkillResult::Needed => Some("kept, as another host or you asked for them"),
            SkillResult::Kept(Condition::Edited) => Some("kept, as you edited them"),
            SkillResult::Kept(Condition::Linked) => Some("kept, as they are links"),
            SkillResult::Kept(_) => Some("kept, as they are your own"),
        };
        if let Some(words) = words {
            lines.entry(words).or_default().push(skill.name.as_str());
        }
    }
    lines.iter().try_for_each(|(words, names)| {
        print_line(&format!(
            "{}: {words}: {}",
            skill_folder.label,
            names.join(", ")
        ))
    })
}

fn record(project: &mut Project, given: RecordArgs) -> Result<()> {
    let attempt = Attempt {
        intent: given.intent,
        steps: given.step,
        command: given.command,
        succeeded: !given.failed,
    };
    let successes = skills::record_attempt(project, attempt)?;
    let needed = project.policy.skills.min_successes;
    print_line(&match given.failed {
        true => "recorded a failure".into(),
        false if successes < needed => format!("recorded success {successes} of {needed}"),
        false => format!("recorded success {successes}; see `doublecheck skill distill`"),
    })
}

fn print_no_candidate(project: &Project) -> Result<()> {
    print_line(&format!(
        "no procedure has succeeded {}, including its latest attempt; log an attempt with `doublecheck skill record`",
        count(project.policy.skills.min_successes, "time")
    ))
}

fn list_candidates(project: &Project, format: Format) -> Result<()> {
    let candidates = skills::candidates(project)?;
    match format {
        Format::Json => print_json(&candidates),
        Format::Text if candidates.is_empty() => print_no_candidate(project),
        Format::Text => candidates.iter().try_for_each(print_candidate),
    }
}

fn print_candidate(candidate: &Candidate) -> Result<()> {
    let Candidate { name, intent, .. } = candidate;
    let times = count(candidate.successes, "time");
    let written = if candidate.written { ", exists" } else { "" };
    print_line(&format!("{name}: {intent} (worked {times}{written})"))?;
    for (number, step) in (1..).zip(&candidate.steps) {
        print_line(&format!("  {number}. {step}"))?;
    }
    let mut command = candidate.command.iter();
    command.try_for_each(|command| print_line(&format!("  check: {command}")))
}

fn write_candidates(project: &Project, host: Host) -> Result<Exit> {
    let distilled = skills::distill(project, host)?;
    if distilled.len() == 0 {
        print_no_candidate(project)?;
    }
    let mut exit = Exit::Success;
    for one in distilled {
        match one? {
            Distilled::Written { path, command } => {
                let state = command.map_or("absent".into(), |state| state.to_string());
                print_line(&format!("wrote {path}; command: {state}"))?;
            }
            Distilled::Exists { path } => print_line(&format!("kept {path}, which exists"))?,
            Distilled::Failed(error) => {
                say(&format!("error: {}", printable(&format!("{error:#}"))));
                exit = Exit::Error;
            }
        }
    }
    Ok(exit)
}

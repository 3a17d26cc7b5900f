//! `doublecheck report`, and the rendering that it shares with `check`.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::{block_on, print, print_json, say, warn};
use doublecheck_core::types::text::one_line;
use doublecheck_core::types::{Environment, Exit, Run, hinted};
use doublecheck_core::workspace::{STATE_DIR, Target};
use doublecheck_inspect::check;
use doublecheck_report::post::{self, Forge, PostResult};
use doublecheck_report::text::{self, TerminalStyle};
use doublecheck_report::{Redacted, explain, github, gitlab, html, junit, published, sarif, short};

#[derive(Args)]
pub struct ReportArgs {
    /// The run to show [default: the latest in .doublecheck]
    #[arg(value_name = "RUN_DIR")]
    run: Option<PathBuf>,
    /// The format of the output [default: text; with --post, nothing is printed]
    #[arg(long, value_enum)]
    format: Option<RunFormat>,
    /// Show what each inspector of this check was given, did and got back
    #[arg(long, value_name = "CHECK", conflicts_with_all = ["format", "post"])]
    explain: Option<String>,
    /// Post the run on a pull request or merge request, as inline comments and one summary
    #[arg(long, value_enum, value_name = "SERVICE")]
    post: Option<Forge>,
    /// The pull request or merge request to post on [default: that of the CI job]
    #[arg(long, visible_alias = "pr", value_name = "N", requires = "post", value_parser = clap::value_parser!(u64).range(1..))]
    pull_request: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum RunFormat {
    Text,
    /// A line for each finding, for editors: `path:line:column: severity[check]: title`
    Short,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML
    Junit,
    /// Annotations and a step summary, for GitHub Actions
    Github,
    /// GitLab's Code Quality report
    Gitlab,
    /// The page that is saved as `report.html`
    Html,
}

/// The exit code says whether the run could be rendered or posted, not what it found.
pub fn run(args: ReportArgs, env: &Environment) -> Result<Exit> {
    let latest = || latest_run(&project_with_runs(env)?);
    let path = args.run.map_or_else(latest, Ok)?;
    let run = check::read_run(&path)?;
    let directory = path.parent().filter(|_| !path.is_dir()).unwrap_or(&path);
    if let Some(name) = &args.explain {
        return explain_check(&run, directory, name).and(Ok(Exit::Success));
    }
    if let Some(format) = args
        .format
        .or(args.post.is_none().then_some(RunFormat::Text))
    {
        show(&run, directory, format, env)?;
    }
    if let Some(forge) = args.post {
        post_on(
            forge,
            &Redacted::new(run),
            args.pull_request,
            args.format,
            env,
        )?;
    }
    Ok(Exit::Success)
}

/// The current folder if it has runs, and otherwise the project that `check` would find.
pub fn project_with_runs(env: &Environment) -> Result<Target> {
    let has_runs = !check::runs_in(Path::new(STATE_DIR)).is_empty();
    let here = has_runs.then_some(Path::new("."));
    Target::open(&check::find_project(here, &[], env)?, env)
}

pub fn latest_run(target: &Target) -> Result<PathBuf> {
    for run in check::runs_in(&target.root.join(STATE_DIR)) {
        // A committed one could be dated so as to come first.
        if !check::is_committed(target, &run)? {
            let relative = run.strip_prefix(current_folder()?).map(PathBuf::from);
            return Ok(relative.unwrap_or(run));
        }
    }
    Err(hinted(
        format!("there is no run in `{STATE_DIR}`"),
        "run `doublecheck check` first, or name a run's directory",
    ))
}

fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().context("cannot tell the current directory")
}

/// Where a run's target is now. The run may come from CI, or the project may have moved.
fn root_of(run: &Run, env: &Environment) -> Result<PathBuf> {
    if Path::new(&run.target).is_dir() {
        return Ok(run.target.clone().into());
    }
    let project = project_with_runs(env)?;
    Ok(match project.git {
        Some(_) => project.top().join(&run.prefix),
        None => project.root,
    })
}

fn explain_check(run: &Run, directory: &Path, name: &str) -> Result<()> {
    let Some(result) = run.checks.iter().find(|check| check.name == name) else {
        let names = Vec::from_iter(run.checks.iter().map(|check| check.name.as_str()));
        return Err(hinted(
            format!("the run {} has no check `{name}`", run.run),
            format!("its checks are: {}", one_line(&names.join(", "), 500)),
        ));
    };
    let saved = check::read_saved_jobs(directory, name)?;
    let stream = Some(check::stream_file(directory, name)).filter(|file| file.is_file());
    let stream = stream.map(|file| file.display().to_string());
    print(explain::render(run, result, &saved, stream.as_deref()).as_bytes())
}

fn post_on(
    forge: Forge,
    run: &Redacted,
    number: Option<u64>,
    shown: Option<RunFormat>,
    env: &Environment,
) -> Result<()> {
    let in_workflow = env
        .path("GITHUB_EVENT_PATH")
        .or(env.path("GITHUB_STEP_SUMMARY"))
        .is_some();
    match block_on(post::post(forge, run, env, number, &warn))? {
        PostResult::Posted(done) => say(&done),
        PostResult::ReadOnly(answer) if forge == Forge::Github && in_workflow => {
            warn(&format!(
                "the token cannot post, as on a pull request from a fork or without `pull-requests: write`; the results are in annotations and the step summary instead ({answer})"
            ));
            match shown {
                None => annotate(run, env)?,
                Some(RunFormat::Github) => {}
                // Standard output is taken, and the runner reads commands from both streams.
                Some(_) => {
                    say(github::commands(run).trim_end());
                    append_summary(env, |room| github::summary(run, room))?;
                }
            }
        }
        PostResult::ReadOnly(answer) => {
            return Err(hinted(
                format!("the token cannot post ({answer})"),
                format!("use one that has {}", forge.permission()),
            ));
        }
    }
    Ok(())
}

pub fn show(run: &Run, directory: &Path, format: RunFormat, env: &Environment) -> Result<()> {
    let redacted = || Redacted::new(run.clone());
    match format {
        RunFormat::Sarif => {
            if run.stopped.is_some() || published::is_incomplete(run) {
                warn(
                    "some checks did not finish: uploading this SARIF closes their alerts, unless `--baseline` carried them forward",
                );
            }
            print(sarif::render(&redacted()).as_bytes())
        }
        RunFormat::Short => {
            print(short::render(run, &root_of(run, env)?, &current_folder()?).as_bytes())?;
            say(&text::summary(run));
            Ok(())
        }
        RunFormat::Junit => print(junit::render(&redacted()).as_bytes()),
        RunFormat::Github => annotate(&redacted(), env),
        RunFormat::Gitlab => print(gitlab::render(&redacted()).as_bytes()),
        RunFormat::Json => print_json(run),
        RunFormat::Html => print(html::render(&redacted(), directory)?.as_bytes()),
        // Anywhere but on the user's own screen, it may end up in a log that others read.
        RunFormat::Text if std::io::stdout().is_terminal() => {
            print(text::render(run, terminal(env)).as_bytes())
        }
        RunFormat::Text => print(text::render(&redacted(), terminal(env)).as_bytes()),
    }
}

fn annotate(run: &Redacted, env: &Environment) -> Result<()> {
    print(github::commands(run).as_bytes())?;
    append_summary(env, |room| github::summary(run, room))
}

/// `summary` is told how many bytes it may take.
pub fn append_summary(env: &Environment, summary: impl FnOnce(usize) -> String) -> Result<()> {
    let Some(path) = env.path("GITHUB_STEP_SUMMARY") else {
        return Ok(());
    };
    let append = || {
        let mut file = File::options().create(true).append(true).open(&path)?;
        // The limit is the step's, and other commands may have used some of it.
        let room = github::MAX_SUMMARY_BYTES.saturating_sub(file.metadata()?.len() as usize);
        let summary = summary(room);
        if summary.is_empty() {
            warn("the step summary is full, so nothing was added to it");
        }
        file.write_all(summary.as_bytes())
    };
    append().with_context(|| {
        format!(
            "cannot append to GITHUB_STEP_SUMMARY (`{}`)",
            path.display()
        )
    })
}

pub fn terminal(env: &Environment) -> TerminalStyle {
    let stdout = console::Term::stdout();
    let width = stdout
        .size_checked()
        .map_or(120, |(_, columns)| columns.into());
    TerminalStyle {
        color: super::wants_color(env, stdout.is_term()),
        width,
    }
}

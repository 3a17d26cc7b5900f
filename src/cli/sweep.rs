//! `doublecheck sweep`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::args::InspectionArgs;
use super::jobs::with_runner;
use super::progress::Display;
use super::report::{append_summary, terminal};
use super::{print, say, warn};
use doublecheck_core::types::night::SweptRepository;
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::{count, printable};
use doublecheck_core::types::{CheckResult, Environment, Exit, Run};
use doublecheck_gate::project::find_test_commands;
use doublecheck_gate::rules;
use doublecheck_inspect::check;
use doublecheck_inspect::sweep::{Progress, Sweep, SweepRequest};
use doublecheck_report::night::NightPage;
use doublecheck_report::{Redacted, github, gitlab, html, junit, sarif};

#[derive(Args)]
pub struct SweepArgs {
    /// Repositories, folders of repositories, and git URLs
    #[arg(value_name = "DIR|GIT_URL")]
    repositories: Vec<PathBuf>,
    /// Another repository, as for `check`
    #[arg(long, value_name = "DIR", hide = true)]
    target: Vec<PathBuf>,
    /// A TOML file that lists repositories and shared checks
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// The directory that keeps the findings' history, the clones and the summary page
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// Inspect every file, changed or not
    #[arg(long)]
    full: bool,
    /// Like --all, but do not fail if the budget runs out on older files that were never inspected
    #[arg(long)]
    backfill: bool,
    /// Attach a verified patch to each new finding; no repository is changed
    #[arg(long)]
    fix: bool,
    /// If another sweep is using the same --state, wait for it to end
    #[arg(long)]
    wait: bool,
    /// Also run the checks in this directory on every repository; repeatable
    #[arg(long, value_name = "DIR")]
    checks_dir: Vec<PathBuf>,
    /// Where each repository's run directories go [default: STATE/runs]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The format of the output
    #[arg(long, value_enum, default_value_t = NightFormat::Text)]
    format: NightFormat,
    #[command(flatten)]
    inspection: InspectionArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum NightFormat {
    Text,
    Json,
    Markdown,
    Html,
    Sarif,
    Junit,
    /// The markdown, appended to the step summary of GitHub Actions
    Github,
    Gitlab,
}

pub fn run(args: SweepArgs, env: &Environment) -> Result<Exit> {
    let (format, dry_run) = (args.format, args.inspection.dry_run);
    let request = SweepRequest {
        repositories: [args.repositories, args.target].concat(),
        manifest: args.manifest,
        state: args.state,
        full: args.full,
        backfill: args.backfill,
        wait: args.wait,
        fix: args.fix.then_some(find_test_commands),
        judge_rules: rules::judge_for_sweep,
        inspection: check::RunRequest {
            checks_dirs: args.checks_dir,
            output: args.output,
            ..args.inspection.into()
        },
    };
    let sweep = Sweep::open(request, env, || {
        say("waiting for another sweep that uses the same state folder to end")
    })?;
    sweep.route.iter().for_each(|route| say(&printable(route)));
    let sweep = Arc::new(sweep);
    let mut sweep_plan = sweep.sweep_plan()?;
    sweep_plan
        .repositories
        .iter()
        .filter_map(breakage)
        .for_each(|line| say(&printable(&line)));
    if sweep_plan.needs_sandboxes() && !dry_run {
        with_runner(
            sweep.backend.clone(),
            &sweep.settings,
            env,
            async |runner, display| sweep.work(&mut sweep_plan, runner, display).await,
        )?;
    }
    let page = sweep.finish(sweep_plan, NightPage::new, NightPage::write)?;
    for repository in &page.repositories {
        repository
            .warnings
            .iter()
            .for_each(|warning| warn(&format!("{}: {warning}", repository.name)));
    }
    page.warnings.iter().for_each(|warning| warn(warning));
    show(&page, format, env)?;
    if !dry_run {
        say(&printable(&format!(
            "page: {}",
            sweep.report_dir().join("index.html").display()
        )));
    }
    Ok(page.exit())
}

fn show(page: &NightPage, format: NightFormat, env: &Environment) -> Result<()> {
    let text = match format {
        NightFormat::Json => return print(&page.json()),
        NightFormat::Text => page.text(terminal(env)),
        NightFormat::Markdown => page.markdown(github::MAX_SUMMARY_BYTES),
        NightFormat::Html => page.html()?,
        NightFormat::Sarif => sarif::render(&page.as_run()),
        NightFormat::Junit => junit::render(&page.as_run()),
        NightFormat::Gitlab => gitlab::render(&page.as_run()),
        NightFormat::Github => {
            append_summary(env, |room| page.markdown(room))?;
            github::commands(&page.as_run())
        }
    };
    print(text.as_bytes())
}

fn breakage(repository: &SweptRepository) -> Option<String> {
    Some(format!(
        "[{}] FAILED ({})",
        repository.name,
        redact(repository.error.as_ref()?)
    ))
}

impl Progress for Display {
    fn queued(&self, checks: usize) {
        if checks > 0 {
            self.begin(Some(&format!("{} to run", count(checks, "check"))), checks);
        }
    }

    fn fixing(&self, findings: usize) {
        self.line(&format!("{} to fix", count(findings, "finding")));
    }

    fn settled(&self, repository: &str, result: &CheckResult, run_dir: &Path) {
        self.check_ended(&format!("{repository}/{}", result.name), result, run_dir);
    }

    fn finished(&self, run: Run, run_dir: &Path) -> Result<()> {
        html::write(&Redacted::new(run), run_dir)
    }

    fn broken(&self, repository: &SweptRepository) {
        breakage(repository).iter().for_each(|line| self.line(line));
    }
}

//! `doublecheck fix`, and what `check --fix` shares with it.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::args::{AgentArgs, Format, own_outputs};
use super::jobs::with_runner;
use super::progress::Display;
use super::report::{latest_run, project_with_runs};
use super::{print, print_json, print_line, print_lines, say, signals, warn};
use doublecheck_core::types::fix::{Fix, FixOutcome, FixTests};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::{count, one_line, printable};
use doublecheck_core::types::{CheckResult, Environment, Exit, Finding, Hinted, Run, Usage};
use doublecheck_core::workspace::Target;
use doublecheck_gate::project::find_test_commands;
use doublecheck_inspect::check::{FinishedRun, Resources, RunInProgress, RunPlan, RunRequest};
use doublecheck_inspect::fix::{
    self, Applied, FixOutlook, Fixed, FixedFinding, Fixer, Obsolete, PlannedFix, Selection,
};
use doublecheck_report as report;
use doublecheck_runtime::runner::Runner;

/// Of the JSON on standard output.
const SCHEMA: u32 = 1;
const MAX_SHOWN_CHARS: usize = 300;

#[derive(Args)]
pub struct FixArgs {
    /// Fix only these findings; the start of an id is enough [default: every new finding]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Fix only this check's findings; repeatable
    #[arg(long, value_name = "NAME")]
    check: Vec<String>,
    /// Apply the verified patches to the project's files
    #[arg(long)]
    apply: bool,
    /// Try again on findings for which an earlier attempt gave no patch
    #[arg(long)]
    retry: bool,
    /// The project [default: the nearest folder with checks, from here upwards]
    #[arg(long, value_name = "DIR")]
    target: Option<PathBuf>,
    /// The run whose findings to fix [default: the latest in TARGET/.doublecheck]
    #[arg(long, value_name = "RUN_DIR")]
    run: Option<PathBuf>,
    /// Print one diff (text), or the outcome for each finding (json)
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Give this file to every agent as background [default: the one that the run used]
    #[arg(long, value_name = "FILE")]
    context: Option<PathBuf>,
    /// Do not read or write cached results
    #[arg(long)]
    no_cache: bool,
    /// Show what would run, without running it
    #[arg(long, conflicts_with = "apply")]
    dry_run: bool,
    #[command(flatten)]
    agents: AgentArgs,
}

pub fn run(args: FixArgs, env: &Environment) -> Result<Exit> {
    let target = match &args.target {
        Some(target) => Target::open(target, env)?,
        None => project_with_runs(env)?,
    };
    if !args.dry_run {
        finish_interrupted(&target)?;
    }
    let path = args.run.map_or_else(|| latest_run(&target), Ok)?;
    let mut finished = FinishedRun::open(&path, &target)?;
    let selection = Selection::new(&finished.run, &args.ids, &args.check)?;
    let is_wanted = |check: &str, finding: &Finding| selection.has(check, finding);
    let wanted = finished.run.findings();
    let wanted = wanted
        .filter(|(check, it)| is_wanted(&check.name, it))
        .count();
    let is_unfinished = finished.run.checks.iter().any(CheckResult::is_unfinished);
    if is_unfinished {
        warn(
            "some checks of that run did not finish, so there may be more to fix; run `doublecheck check` again to find out",
        );
    }
    if wanted == 0 {
        say(&printable(&format!(
            "the run {} has no new finding to fix; to fix a known one, name its id: `doublecheck fix ID`",
            finished.run.run
        )));
        match args.dry_run {
            true => show_dry_run(&finished.run, &[], args.format)?,
            false => show(&finished.run, &Fixed::default(), &[], "", args.format)?,
        }
        // Having nothing to fix is no success if nothing could be found.
        return Ok(if is_unfinished {
            Exit::Error
        } else {
            Exit::Success
        });
    }
    let request = RunRequest {
        target: Some(target.root.clone()),
        context: args.context,
        no_cache: args.no_cache,
        dry_run: args.dry_run,
        own_files: own_outputs(),
        flags: args.agents.into(),
        ..RunRequest::default()
    };
    let resources = &Resources::new(env);
    let run_plan = &RunPlan::new(request.fixing(&finished.run, finished.path())?, resources)?;
    let (plan, test_commands) = (&run_plan.plan, &find_test_commands(&target.root, env)?);
    plan.warnings.iter().for_each(|warning| warn(warning));
    if args.dry_run {
        let planned = fix::dry_run(
            run_plan,
            &finished.run,
            &is_wanted,
            test_commands,
            args.retry,
        )?;
        return show_dry_run(&finished.run, &planned, args.format).and(Ok(Exit::Success));
    }

    let announcement = format!(
        "fixing {} of the run {} (agent {}, model {}, parallel {}){}",
        count(wanted, "finding"),
        finished.run.run,
        run_plan.agent.kind,
        run_plan.agent.model,
        plan.settings.parallel,
        super::check::routes(plan)
    );
    let fixed = with_runner(
        plan.backend.clone(),
        &plan.settings,
        env,
        async |runner, display| {
            display.begin(Some(&announcement), 1);
            let fixer = Fixer {
                run_plan,
                resources,
                test_commands,
                runner,
            };
            fixer
                .fix_only(&mut finished.run, &is_wanted, args.retry)
                .await
        },
    )?;
    fixed.warnings.iter().for_each(|warning| warn(warning));
    let page = || {
        report::html::write(
            &report::Redacted::new(finished.run.clone()),
            finished.path(),
        )
    };
    if let Err(error) = finished.save().and_then(|()| page()) {
        warn(&format!(
            "the patches could not be kept in the run: {error:#}"
        ));
    }
    let applied = match args.apply && !signals::is_interrupted() {
        true => apply(&target, &fixed)?,
        false => Vec::new(),
    };
    tell(&fixed, &applied, args.apply);
    show(
        &finished.run,
        &fixed,
        &applied,
        &target.prefix(),
        args.format,
    )?;
    let is_left = |it: &Option<Applied>| matches!(it, Some(Applied::Not(_)));
    Ok(match fixed.exit() {
        Exit::Success if applied.iter().any(is_left) => Exit::Findings,
        exit => exit,
    })
}

/// Deals with a patch that a killed `--apply` left half applied.
pub fn finish_interrupted(target: &Target) -> Result<()> {
    fix::finish_interrupted(target)?
        .iter()
        .for_each(|it| warn(it));
    Ok(())
}

/// `check --fix`. What goes wrong here takes nothing from the run, and is a warning.
pub async fn attach(
    progress: &RunInProgress,
    run: &mut Run,
    resources: &Resources,
    runner: &Runner,
    display: &Display,
) {
    let (run_plan, wanted) = (
        &progress.run_plan,
        run.findings().filter(|it| it.1.is_new()).count(),
    );
    if wanted == 0 {
        return;
    }
    display.line(&format!("fixing {}", count(wanted, "finding")));
    let fixed = async {
        let test_commands =
            &find_test_commands(&run_plan.plan.subject.target.root, &resources.env)?;
        let fixer = Fixer {
            run_plan,
            resources,
            test_commands,
            runner,
        };
        fixer.fix(run, &|_, finding| finding.is_new()).await
    };
    match fixed.await {
        Ok(fixed) => {
            let obsolete = fixed.findings.iter().filter_map(|it| {
                Some(format!(
                    "{} was not fixed: {}",
                    it.finding.place(),
                    it.result.as_ref().err()?
                ))
            });
            run.warnings.extend(obsolete.chain(fixed.warnings.clone()));
        }
        Err(error) => run
            .warnings
            .push(format!("nothing was fixed: {}", Hinted::flatten(&error))),
    }
    if let Err(error) = progress.rewrite(run) {
        run.warnings.push(format!(
            "the patches could not be kept in the run: {error:#}"
        ));
    }
}

fn verified(it: &FixedFinding) -> Option<&Fix> {
    it.result
        .as_ref()
        .ok()
        .filter(|fix| fix.outcome == FixOutcome::Verified)
}

/// One entry for each finding, which is `None` if it has no patch to apply.
fn apply(target: &Target, fixed: &Fixed) -> Result<Vec<Option<Applied>>> {
    let fixes = fixed
        .findings
        .iter()
        .filter_map(|it| Some((&it.finding.fingerprint, verified(it)?)));
    let mut applied = fix::apply(target, &Vec::from_iter(fixes))?.into_iter();
    let each = fixed
        .findings
        .iter()
        .map(|it| verified(it).and_then(|_| applied.next()));
    Ok(each.collect())
}

/// Each finding's outcome and a summary, on standard error.
fn tell(fixed: &Fixed, applied: &[Option<Applied>], was_asked_to_apply: bool) {
    let line = |text: &str| say(&printable(&redact(text)));
    for (
        at,
        FixedFinding {
            check,
            finding,
            result,
        },
    ) in fixed.findings.iter().enumerate()
    {
        let title = one_line(&redact(&finding.title), MAX_SHOWN_CHARS);
        line(&format!(
            "{} {}: [{check}] {title}",
            finding.fingerprint,
            finding.place()
        ));
        match result {
            Ok(fix) => {
                line(&format!("  {}", report::fix::outcome(fix)));
                if let Some(report) = &fix.report {
                    line(&format!(
                        "  report: {}",
                        one_line(&redact(report), MAX_SHOWN_CHARS)
                    ));
                }
            }
            Err(obsolete @ Obsolete::Applied) => line(&format!("  {obsolete}")),
            Err(obsolete) => line(&format!(
                "  outdated: {obsolete}; run `doublecheck check` again"
            )),
        }
        match applied.get(at) {
            Some(Some(Applied::Not(why))) => line(&format!("  not applied: {why}")),
            Some(Some(Applied::Now | Applied::Already)) => line("  applied"),
            Some(None) | None => {}
        }
    }
    let patched = fixed.findings.iter().filter(|it| it.has_patch()).count();
    let all = count(fixed.findings.len(), "finding");
    say(&format!(
        "{patched} of {all} with a verified patch; {}",
        fixed.usage
    ));
    let untested = fixed.findings.iter().filter_map(verified);
    let untested = untested.filter(|fix| fix.tests == FixTests::NotRun).count();
    if untested > 0 {
        warn(&format!(
            "the project's tests were not run for {}, so run them yourself; if `doublecheck test` can start them, `--mount` shows the sandbox their toolchain",
            count(untested, "finding")
        ));
    }
    let mut fixes = fixed.findings.iter().flat_map(|it| &it.result);
    if fixes.any(|fix| matches!(fix.outcome, FixOutcome::Refused | FixOutcome::Declined)) {
        say(
            "hint: a finding that got no patch is not tried again until its files change; pass `--retry` to try it again now",
        );
    }
    if !fixed.patch.is_empty() && !was_asked_to_apply {
        say("hint: no file was changed; the same command with `--apply` applies the diff");
    }
}

fn show(
    run: &Run,
    fixed: &Fixed,
    applied: &[Option<Applied>],
    prefix: &str,
    format: Format,
) -> Result<()> {
    let diff = fixed.patch.diff(prefix);
    let entry = |(at, it): (usize, &FixedFinding)| {
        entry(it, applied.get(at).and_then(Option::as_ref), prefix)
    };
    match format {
        Format::Text if std::io::stdout().is_terminal() => print_lines(&diff),
        Format::Text => print(diff.as_bytes()),
        Format::Json => print_json(&json!({
            "schema": SCHEMA,
            "run": run.run,
            "stopped": fixed.stopped,
            "usage": fixed.usage,
            "warnings": fixed.warnings,
            "diff": diff,
            "findings": Vec::from_iter(fixed.findings.iter().enumerate().map(entry)),
        })),
    }
}

fn entry(it: &FixedFinding, applied: Option<&Applied>, prefix: &str) -> Value {
    let (finding, fix) = (&it.finding, it.result.as_ref().ok());
    let (outcome, reason) = match &it.result {
        Ok(fix) => (json!(fix.outcome), fix.reason.clone()),
        Err(Obsolete::Applied) => (json!("applied"), None),
        Err(obsolete) => (json!("outdated"), Some(obsolete.to_string())),
    };
    let (applied, apply_reason) = match applied {
        Some(Applied::Now | Applied::Already) => (true, None),
        Some(Applied::Not(why)) => (false, Some(why)),
        None => (it.result == Err(Obsolete::Applied), None),
    };
    json!({
        "id": finding.fingerprint,
        "check": it.check,
        "path": finding.path,
        "line": finding.line,
        "title": finding.title,
        "outcome": outcome,
        "reason": reason,
        "report": fix.map(|fix| &fix.report),
        "attempts": fix.map_or(0, |fix| fix.attempts),
        "tests": fix.map_or(FixTests::NotRun, |fix| fix.tests),
        "tests_reason": fix.map(|fix| &fix.tests_reason),
        "after": fix.map_or(&[][..], |fix| &fix.after),
        "diff": fix.and_then(|fix| Some(fix.patch.as_ref()?.diff(prefix))),
        "applied": applied,
        "apply_reason": apply_reason,
    })
}

fn show_dry_run(run: &Run, planned: &[PlannedFix], format: Format) -> Result<()> {
    if let Format::Json = format {
        return print_json(&json!({"schema": SCHEMA, "run": run.run, "findings": planned}));
    }
    for it in planned {
        let reason = it.reason.as_deref().unwrap_or_default();
        let outlook = match it.outlook {
            FixOutlook::Run => format!("would run: about {}", it.estimate.unwrap_or_default()),
            FixOutlook::Cached => format!("cached: {reason}"),
            FixOutlook::Applied | FixOutlook::Outdated => format!("skipped: {reason}"),
        };
        let line = it.line.map(|line| format!(":{line}")).unwrap_or_default();
        print_line(&format!("{} {}{line}: {outlook}", it.id, it.path))?;
    }
    let estimates = Vec::from_iter(planned.iter().filter_map(|it| it.estimate));
    print_line(&format!(
        "{} of {} would need an agent; about {} for one try at each",
        estimates.len(),
        count(planned.len(), "finding"),
        estimates.iter().copied().sum::<Usage>()
    ))
}

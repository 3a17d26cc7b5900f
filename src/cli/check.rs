//! `doublecheck check`.

use anyhow::Result;

use super::args::CheckArgs;
use super::jobs::with_runner;
use super::report::{RunFormat, show};
use super::{ask, can_ask, fix, print, print_json, say, warn};
use doublecheck_core::types::text::{count, printable};
use doublecheck_core::types::{CheckResult, Environment, Exit, Usage, hinted};
use doublecheck_inspect::check::{
    self, Plan, Resources, RunInProgress, RunPlan, RunRequest, Schedule, Survey,
};
use doublecheck_report as report;

pub fn run(args: CheckArgs, env: &Environment) -> Result<Exit> {
    let (format, dry_run) = (args.format, args.inspection.dry_run);
    if dry_run && !matches!(format, RunFormat::Text | RunFormat::Json) {
        return Err(hinted(
            "a dry run has no results to give in this format",
            "use `--dry-run` with `--format text` or `--format json`",
        ));
    }
    let (wants_fixes, waivers, resources) = (args.fix, args.waivers, Resources::new(env));
    let mut run_plan = RunPlan::new(request(args), &resources)?;
    waivers.honour(&mut run_plan, env)?;
    let plan = &run_plan.plan;
    plan.warnings.iter().for_each(|warning| warn(warning));
    let (survey, said) = (Survey::of(plan), plan.warnings.len());
    let narrowing = run_plan.narrowed_to();
    let narrowing = narrowing.map(|extent| format!("narrowed to {extent}"));
    if dry_run {
        narrowing.iter().for_each(|line| say(&printable(line)));
        let dry_run = check::dry_run(plan, &survey);
        dry_run.warnings[said..].iter().for_each(|it| warn(it));
        if plan.settings.verify {
            say("verifying is not in this estimate, since it depends on what is found");
        }
        if wants_fixes {
            say(
                "fixes are not in this estimate; after a run, `doublecheck fix --dry-run` prices them",
            );
        }
        match format {
            RunFormat::Json => print_json(&dry_run)?,
            _ => print(report::dry_run::render(&dry_run).as_bytes())?,
        }
        return Ok(dry_run.exit());
    }
    // Scripts written for the TypeScript tool match `check(s)`, whatever the number.
    let mut announcement = Some(format!(
        "{} check(s) against {}{} (agent {}, model {}, parallel {}){}",
        plan.checks.len(),
        plan.subject.target.root.display(),
        narrowing.map_or(String::new(), |it| format!(", {it}")),
        run_plan.agent.kind,
        run_plan.agent.model,
        plan.settings.parallel,
        routes(plan)
    ));
    let schedule = schedule(plan, &survey, &mut announcement)?;
    let (backend, settings) = (plan.backend.clone(), plan.settings.clone());
    let (run, progress) = with_runner(backend, &settings, env, async |runner, display| {
        let progress = RunInProgress::begin(run_plan)?;
        display.begin(announcement.as_deref(), progress.run_plan.plan.checks.len());
        let ended =
            |_, result: &CheckResult| display.check_ended(&result.name, result, progress.path());
        let mut run = progress.finish(survey, schedule, runner, ended).await?;
        if wants_fixes {
            fix::attach(&progress, &mut run, &resources, runner, display).await;
        }
        Ok((run, progress))
    })?;
    if let Err(error) = report::html::write(&report::Redacted::new(run.clone()), progress.path()) {
        warn(&format!("{error:#}"));
    }
    run.warnings[said..].iter().for_each(|it| warn(it));
    show(&run, progress.path(), format, env)?;
    let exit = run.exit();
    // The process is about to end, and freeing a large project's paths one by one only delays that.
    // An overlay has files to remove.
    if progress.run_plan.plan.subject.target.overlay.is_none() {
        std::mem::forget((run, progress));
    }
    Ok(exit)
}

/// The end of a run's first line.
pub fn routes(plan: &Plan) -> String {
    let settings = &plan.settings;
    let passes = (settings.passes > 1).then(|| format!("{} passes", settings.passes));
    let verifier = (settings.verify_model.as_ref()).map(|model| format!("{model} verifies"));
    let parts = passes.into_iter().chain(verifier).chain(plan.routes());
    parts.map(|part| format!("; {part}")).collect()
}

/// Takes on more than the usual amount only if the user has said so, with a flag or when asked.
/// Before it speaks it says the `announcement`, so that nobody is asked without knowing where the code goes.
fn schedule(plan: &Plan, survey: &Survey, announcement: &mut Option<String>) -> Result<Schedule> {
    let usual = Schedule::new(plan, survey, plan.settings.all);
    if !usual.leaves_work() {
        return Ok(usual);
    }
    announcement
        .take()
        .iter()
        .for_each(|line| say(&printable(line)));
    let whole = Schedule::new(plan, survey, true);
    let price = |it: &Schedule| it.estimate(plan, survey).into_iter().sum::<Usage>();
    let most = usual.left_out.iter().max().copied().unwrap_or_default();
    say(&format!(
        "This run inspects only part of the code, for about {}, and leaves up to {} for later runs.\nFinishing now with `--all` would take about {}.",
        price(&usual),
        count(most, "file"),
        price(&whole)
    ));
    Ok(if can_ask() && ask("Inspect all of it now?")? {
        whole
    } else {
        usual
    })
}

fn request(args: CheckArgs) -> RunRequest {
    RunRequest {
        target: args.target,
        paths: args.paths,
        staged: args.staged,
        fail_on_findings: args.fail_on_findings,
        checks_dirs: args.checks_dir,
        output: args.output,
        base: args.base,
        checks_from_head: args.checks_from_head,
        baseline: args.baseline,
        resume: args.resume,
        on_target: (!args.inspection.dry_run).then_some(fix::finish_interrupted),
        ..args.inspection.into()
    }
}

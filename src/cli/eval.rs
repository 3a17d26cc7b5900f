//! `doublecheck eval`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::args::{AgentArgs, Format, VerdictFlags};
use super::jobs::with_runner;
use super::{print, print_json, say, warn};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::{count, printable};
use doublecheck_core::types::{Environment, Exit};
use doublecheck_core::workspace::Target;
use doublecheck_core::workspace::config;
use doublecheck_inspect::eval::{Eval, EvalMinimums, EvalOutput, EvalPlan};
use doublecheck_learn::draft::DraftFolder;
use doublecheck_report as report;

#[derive(Args)]
pub struct EvalArgs {
    /// The project [default: the nearest folder with checks, from here upwards]
    #[arg(long, value_name = "DIR")]
    target: Option<PathBuf>,
    /// Read checks from here instead of TARGET/.agents/checks; repeatable
    #[arg(long, value_name = "DIR")]
    checks_dir: Vec<PathBuf>,
    /// Try the drafts instead of the checks
    #[arg(long, conflicts_with = "checks_dir")]
    drafts: bool,
    /// Try only this check; repeatable
    #[arg(long, value_name = "NAME")]
    check: Vec<String>,
    /// Run each case this many times
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    /// Exit 1 if a check's precision is below this, as 0.8 or 80%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    min_precision: Option<f64>,
    /// Exit 1 if a check's recall is below this, as 0.8 or 80%
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    min_recall: Option<f64>,
    /// Compare with an earlier eval, and exit 1 if things got worse
    #[arg(long, value_name = "EVAL_JSON")]
    against: Option<PathBuf>,
    /// Have a second agent try to refute each finding
    #[arg(long)]
    verify: bool,
    /// Where the results are saved [default: in TARGET/.doublecheck/.state/evals]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What standard output gets
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    agents: AgentArgs,
}

/// A number above 1 can only be a percentage.
fn parse_share(text: &str) -> Result<f64, String> {
    let number =
        config::parse_percent(text).map_err(|_| "expected a share, such as `0.8` or `80%`")?;
    Ok(if number > 1.0 || text.contains('%') {
        number / 100.0
    } else {
        number
    })
}

pub fn run(args: EvalArgs, env: &Environment) -> Result<Exit> {
    let root =
        doublecheck_inspect::check::find_project(args.target.as_deref(), &args.checks_dir, env)?;
    let target = Target::open(&root, env)?;
    let earlier = args.against.as_deref().map(Eval::read).transpose()?;
    let directories = if args.drafts {
        vec![DraftFolder::of(&target)?.checks_dir(env)?]
    } else {
        args.checks_dir
    };
    let flags = args.agents.with(VerdictFlags {
        verify: args.verify,
        ..VerdictFlags::default()
    });
    let eval_plan = EvalPlan::new(&target, &directories, &args.check, flags, env)?;
    eval_plan.warnings.iter().for_each(|warning| warn(warning));
    let output = EvalOutput::new(&target, args.output.as_deref())?;

    let (plan, repeat) = (&eval_plan.eval_cases[0].plan, args.repeat.get());
    let mut eval = with_runner(
        plan.backend.clone(),
        &eval_plan.settings,
        env,
        async |runner, display| {
            let announcement = format!(
                "{}, {} each (agent {}, model {}){}",
                count(eval_plan.eval_cases.len(), "case"),
                count(repeat, "time"),
                eval_plan.agent.kind,
                eval_plan.agent.model,
                super::check::routes(plan)
            );
            display.begin(Some(&announcement), eval_plan.eval_cases.len() * repeat);
            eval_plan
                .run(runner, repeat, |label, trial| {
                    display.advance(&format!("[{label}] {}", redact(&trial.describe())))
                })
                .await
        },
    )?;
    earlier
        .iter()
        .for_each(|earlier| eval.compare_with(earlier));
    // Shown first, so that results that cannot be saved are not lost.
    match args.format {
        Format::Json => print_json(&eval)?,
        Format::Text => print(report::eval::render(&eval).as_bytes())?,
    }
    output.save(&eval)?;
    say(&printable(&format!(
        "saved for `--against`: {}",
        output.path.display()
    )));
    let (exit, reasons) = eval.judge(EvalMinimums {
        precision: args.min_precision,
        recall: args.min_recall,
    });
    reasons.iter().for_each(|reason| say(&printable(reason)));
    Ok(exit)
}

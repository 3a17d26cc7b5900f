//! `doublecheck eval --planted`.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use clap::Args;

use super::{EvalRequest, say_what_is_not_priced};
use crate::cli::args::{Format, own_outputs};
use crate::cli::jobs::with_runner;
use crate::cli::{print, print_json, say, warn};
use doublecheck_core::types::text::{count, printable};
use doublecheck_core::types::{Environment, Exit, hinted};
use doublecheck_inspect::eval::EvalOutput;
use doublecheck_inspect::eval::planted::{
    PlantedEval, PlantedPlan, PlantedRequest, Progress, RESULTS_FOLDER,
};
use doublecheck_report as report;

#[derive(Args)]
pub struct PlantedArgs {
    /// Measure recall on your own code: plant a violation of each check in N files, in a private copy
    #[arg(long, value_name = "N", conflicts_with_all = ["replay", "min_precision"])]
    planted: Option<NonZeroUsize>,
    /// The model that plants the faults and confirms them [default: the one that `draft` uses]
    #[arg(long, value_name = "MODEL")]
    planter_model: Option<String>,
    /// Save each planted fault that a check misses as one of its test cases
    #[arg(long, conflicts_with = "dry_run")]
    save: bool,
}

impl PlantedArgs {
    pub fn is_given(&self) -> bool {
        self.planted.is_some() || self.planter_model.is_some() || self.save
    }
}

pub fn run(args: PlantedArgs, request: EvalRequest, env: &Environment) -> Result<Exit> {
    let wanted = args.planted.ok_or_else(|| {
        hinted(
            "`--save` and `--planter-model` apply only to an eval with planted faults",
            "add `--planted N`, or leave them out",
        )
    })?;
    let planter_model = args.planter_model.as_deref().map(str::trim);
    ensure!(
        planter_model != Some(""),
        "`--planter-model` is empty; name a model, or leave the flag out"
    );
    let earlier = request
        .against
        .as_deref()
        .map(PlantedEval::read)
        .transpose()?;
    let asked = PlantedRequest {
        target: &request.target,
        checks_dirs: request.checks_dirs,
        checks: request.checks,
        flags: request.flags,
        wanted: wanted.get(),
        repeat: request.repeat,
        planter_model,
        earlier: earlier.as_ref(),
        own_files: own_outputs(),
        dry_run: request.dry_run,
    };
    let planted = PlantedPlan::new(asked, env)?;
    planted.warnings.iter().for_each(|warning| warn(warning));
    let output = EvalOutput::in_folder(&request.target, request.output.as_deref(), RESULTS_FOLDER)?;
    if request.dry_run {
        let dry_run = planted.dry_run()?;
        say_what_is_not_priced(&planted.plan().settings);
        match request.format {
            Format::Json => print_json(&dry_run)?,
            Format::Text => print(report::planted::render_dry_run(&dry_run).as_bytes())?,
        }
        return Ok(Exit::Success);
    }

    let (plan, announcement) = (planted.plan(), announcement(&planted, wanted.get()));
    let mut eval = with_runner(
        plan.backend.clone(),
        &plan.settings,
        env,
        async |runner, display| {
            display.begin(Some(&announcement), 0);
            let show = |progress: Progress| match progress {
                Progress::Ahead(pieces) => display.begin(None, pieces),
                Progress::Done { label, outcome } => {
                    display.advance(&format!("[{label}] {outcome}"))
                }
            };
            planted.run(runner, args.save, &show).await
        },
    )?;
    earlier.iter().for_each(|it| eval.compare_with(it));
    // Shown first, so that results that cannot be saved are not lost.
    match request.format {
        Format::Json => print_json(&eval)?,
        Format::Text => print(report::planted::render(&eval).as_bytes())?,
    }
    // It would take the place of results that can be compared with.
    if eval.recall.is_some() {
        output.save(&eval)?;
        say(&printable(&format!(
            "saved for `--against`: {}",
            output.path.display()
        )));
    }
    let (exit, reasons) = eval.judge(request.minimums.recall);
    reasons.iter().for_each(|reason| say(&printable(reason)));
    Ok(exit)
}

fn announcement(planted: &PlantedPlan, wanted: usize) -> String {
    let (agent, plan) = (&planted.run_plan.agent, planted.plan());
    let (planter, own_route) = match planted.planter_route() {
        None => (String::new(), None),
        route => (
            format!(", planter {}", planted.planter.model),
            route.filter(|route| !plan.routes().contains(route)),
        ),
    };
    format!(
        "{} with {} each (agent {}, model {}{planter}){}{}",
        count(planted.check_count(), "check"),
        count(wanted, "plant"),
        agent.kind,
        agent.model,
        crate::cli::check::routes(plan),
        own_route.map_or(String::new(), |route| format!("; the planter's {route}"))
    )
}

//! `doublecheck check`.

use std::sync::Arc;

use anyhow::Result;

use super::args::{CheckArgs, Format};
use super::progress::Display;
use super::{block_on, print, say, signals};
use crate::check::{self, Plan, Request};
use crate::model::text::printable;
use crate::model::{Environment, Exit};
use crate::report;
use crate::runner::{Brake, Runner};

pub fn run(args: CheckArgs, env: &Environment) -> Result<Exit> {
    let request = Request {
        target: args.target,
        checks_dirs: args.checks_dir,
        checks: args.check,
        context: args.context,
        output: args.output,
        save_jsonl: args.save_jsonl,
        flags: args.agents.into(),
    };
    let plan = Plan::new(request, env)?;
    for warning in &plan.warnings {
        say(&format!("warning: {}", printable(warning)));
    }
    let display = Arc::new(Display::new());
    let result = block_on(async {
        let brake = Brake::default();
        let _signals = signals::watch(brake.clone())?;
        let runner = Runner::new(
            plan.backend.clone(),
            &plan.settings,
            brake,
            display.clone().events(),
        )?;
        check::run(&plan, &runner, &*display).await
    });
    display.clear();
    let (run, _) = result?;
    match args.format {
        Format::Text => print(report::text::render(&run).as_bytes())?,
        Format::Json => print(&run.to_json())?,
    }
    Ok(run.exit())
}

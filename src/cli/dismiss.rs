//! `doublecheck dismiss`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{print_line, warn};
use doublecheck_core::types::text::printable;
use doublecheck_core::types::{Environment, Exit};
use doublecheck_core::workspace::Target;
use doublecheck_inspect::check;
use doublecheck_inspect::eval::{self, FindingSource};

#[derive(Args)]
pub struct DismissArgs {
    /// The finding's id, or its first 6 or more characters
    fingerprint: String,
    /// Why it is a false alarm
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// The project [default: the nearest folder with checks, from here upwards]
    #[arg(long, value_name = "DIR")]
    target: Option<PathBuf>,
    /// The run that reported the finding [default: any in TARGET/.doublecheck]
    #[arg(long, value_name = "RUN_DIR")]
    run: Option<PathBuf>,
    /// Read the finding from this text, copied from a pull request's summary, instead of from a run
    #[arg(long, value_name = "TEXT", conflicts_with = "run")]
    posted: Option<String>,
    /// With --posted, look for the finding's check here instead of in TARGET/.agents/checks; repeatable
    #[arg(long, value_name = "DIR", requires = "posted")]
    checks_dir: Vec<PathBuf>,
}

pub fn run(args: DismissArgs, env: &Environment) -> Result<Exit> {
    let target = Target::open(&check::find_project(args.target.as_deref(), &[], env)?, env)?;
    let source = match &args.posted {
        Some(encoded) => FindingSource::Posted {
            encoded,
            checks_dirs: &args.checks_dir,
        },
        None => FindingSource::Run(args.run.as_deref()),
    };
    let dismissed = eval::dismiss(&target, source, &args.fingerprint, &args.reason)?;
    print_line(&printable(&format!(
        "dismissed in {}: {}: {}: {}",
        check::DISMISSED_FILE,
        dismissed.check,
        dismissed.finding.place(),
        dismissed.finding.title
    )))?;
    match dismissed.case {
        Ok(path) => print_line(&format!(
            "saved as a case that must not be flagged: {}",
            path.display()
        ))?,
        Err(error) => warn(&format!(
            "the dismissal is recorded, but the finding could not be saved as a case: {error:#}"
        )),
    }
    Ok(Exit::Success)
}

//! `doublecheck init`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{print, print_line};
use crate::init;
use crate::model::{Environment, Exit};
use crate::workspace::{STATE_DIR, Target};

#[derive(Args)]
pub struct InitArgs {
    /// The project
    #[arg(long, value_name = "DIR", default_value = ".")]
    target: PathBuf,
}

pub fn run(args: InitArgs, env: &Environment) -> Result<Exit> {
    let target = Target::open(&args.target, env)?;
    list_written(&init::write_starters(&target)?)?;
    let mut out = String::new();
    if let Some(git) = &target.git
        && git
            .ask(["check-ignore", "--quiet", &format!("{STATE_DIR}/run")])?
            .is_none()
    {
        out += &format!("runs go to {STATE_DIR}/, so add that to .gitignore\n");
    }
    print(format!("{out}next: `doublecheck doctor`, then `doublecheck check`\n").as_bytes())?;
    Ok(Exit::Success)
}

pub fn list_written(files: &[(String, bool)]) -> Result<()> {
    files.iter().try_for_each(|(path, is_new)| {
        print_line(&if *is_new {
            format!("wrote {path}")
        } else {
            format!("kept {path}, which exists")
        })
    })
}

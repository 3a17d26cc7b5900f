//! `doublecheck init --git-hook`.

use anyhow::{Context, Result};

use super::{print_line, warn};
use crate::init::git_hook::GitHook;
use doublecheck_core::types::Environment;
use doublecheck_core::workspace::Target;
use doublecheck_gate::hosts::{HostFileResult, Program};

pub fn run(target: &Target, is_removing: bool, env: &Environment) -> Result<()> {
    let hook = GitHook::of(target)?;
    let running = std::env::current_exe().context("cannot tell where this program is")?;
    let result = match is_removing {
        true => hook.remove()?,
        false => hook.install(&Program::new(&running, env))?,
    };
    let path = hook.path.display();
    print_line(&match result {
        HostFileResult::Created => format!("wrote {path}"),
        HostFileResult::Updated => format!("updated {path}"),
        HostFileResult::Deleted => format!("removed {path}"),
        HostFileResult::Unchanged if is_removing => format!("{path} has no line of doublecheck's"),
        HostFileResult::Unchanged => format!("{path} is up to date"),
    })?;
    if is_removing {
        return Ok(());
    }
    if hook.is_shared {
        warn(
            "`core.hooksPath` is outside this repository, so the hook runs in every repository that shares that folder",
        );
    }
    print_line(
        "git: each commit now has a model inspect what is staged, and stops on a new finding; \
         `fail_on` in doublecheck.toml lets milder ones pass",
    )
}

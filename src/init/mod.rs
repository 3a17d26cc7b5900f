//! `doublecheck init` and `checks add`: a project's first config and checks. Neither overwrites anything.

pub mod git_hook;
pub mod hooks;
pub mod library;

use anyhow::{Context, Result};

use doublecheck_core::workspace::{Target, config, files};
use doublecheck_gate::hosts::with_checks;

const FIRST_CHECK: &str = "no-silent-fallbacks";
/// It differs from plain `init`'s, so that `--remove` can tell that it came with the hooks.
const HOOKS_STARTER: &str = concat!(include_str!("doublecheck.toml"), include_str!("hooks.toml"));

/// Each starter file's path in the target, and whether it was written now.
pub fn write_starters(target: &Target) -> Result<Vec<(String, bool)>> {
    let is_new = files::write_new(
        &target.root.join(config::FILE_NAME),
        include_bytes!("doublecheck.toml"),
    )?;
    Ok([
        vec![(config::FILE_NAME.into(), is_new)],
        library::add(target, &[FIRST_CHECK.into()])?,
    ]
    .concat())
}

/// Removes the config that came with the hooks, unless it has been edited. Says whether it did.
fn remove_hooks_starter(target: &Target) -> Result<bool> {
    let path = target.root.join(config::FILE_NAME);
    // Earlier versions wrote it without `hooks.checks`.
    let written = with_checks(HOOKS_STARTER)?;
    let is_ours = files::read(&path, written.len() as u64)
        .is_ok_and(|bytes| bytes == written.as_bytes() || bytes == HOOKS_STARTER.as_bytes());
    if is_ours {
        std::fs::remove_file(&path)
            .with_context(|| format!("cannot remove `{}`", path.display()))?;
    }
    Ok(is_ours)
}

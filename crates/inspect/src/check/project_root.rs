//! Finds the project around the current directory, for the commands that are given no `--target`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::CHECKS_DIR;
use doublecheck_core::types::Environment;
use doublecheck_core::workspace::{Target, Tree, config, split_at_folder};

/// The `target` that was named. With none it is the current directory, if that has checks or a
/// config or `checks_dirs` name some. Otherwise it is the nearest folder above that has, or else the
/// top of the repository.
pub fn find_project(
    target: Option<&Path>,
    checks_dirs: &[PathBuf],
    env: &Environment,
) -> Result<PathBuf> {
    let here = Path::new(".");
    let is_project =
        |folder: &Path| folder.join(CHECKS_DIR).is_dir() || folder.join(config::FILE_NAME).exists();
    if target.is_some() || !checks_dirs.is_empty() || is_project(here) {
        return Ok(target.unwrap_or(here).into());
    }
    let current = Target::open(here, env)?;
    let top = current.git.is_some().then(|| current.top());
    let home = env.path("HOME").and_then(|home| home.canonicalize().ok());
    // Neither a home nor a folder such as `/tmp`, where anyone can leave checks, is a project.
    let may_be_project = |folder: &&Path| {
        let mode = folder.metadata().map(|it| it.permissions().mode());
        top.is_none_or(|top| folder.starts_with(top))
            && home.as_deref() != Some(folder)
            && (top.is_some() || mode.is_ok_and(|mode| mode & 0o002 == 0))
    };
    let mut above = current.root.ancestors().take_while(may_be_project).skip(1);
    let Some(project) = above.find(|folder| is_project(folder) || top == Some(folder)) else {
        return Ok(here.into());
    };
    let below = Tree::read(&current, |path, _| {
        split_at_folder(path, CHECKS_DIR).is_none()
    })?;
    let has_nested_checks = !below.entries().is_empty();
    Ok(if has_nested_checks { here } else { project }.into())
}

//! `checks_dirs`: more folders of checks. It is no field of the settings, because the loader reads it
//! from whichever revision it reads the checks from.

use std::path::{Component, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{FILE_NAME, file, from_toml};
use crate::types::{Environment, hinted};
use crate::workspace::{Revision, Target};

/// The folders that the user's config names, as absolute paths.
pub fn of_user(env: &Environment) -> Result<Vec<PathBuf>> {
    let expand = |path: PathBuf| match path.strip_prefix("~") {
        Ok(rest) => Ok(env
            .path("HOME")
            .context(
                "`checks_dirs` has a `~`, and `HOME` is not set; set it, or write the full path",
            )?
            .join(rest)),
        Err(_) => Ok(path),
    };
    let (_, directories) = file::read_users(env)?;
    directories.into_iter().map(expand).collect()
}

/// The folders that the target's config names, as absolute paths. Their links are not yet followed.
pub fn of_target(target: &Target, revision: Revision) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Key {
        #[serde(default)]
        checks_dirs: Vec<PathBuf>,
    }
    let read = || {
        let text = revision.read_toml(target, FILE_NAME)?;
        // A fault elsewhere in the file need not keep the checks from being listed.
        if !text.contains("checks_dirs") {
            return Ok(Vec::new());
        }
        let inside = |path: PathBuf| {
            let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            ensure!(
                path.components().all(stays) && !path.starts_with("~"),
                hinted(
                    format!(
                        "`{}` under `checks_dirs` is not a folder inside the project",
                        path.display()
                    ),
                    "name it in your own config, or copy its checks in with `doublecheck checks add`"
                )
            );
            Ok(target.root.join(path))
        };
        let named = from_toml::<Key>(&text)?.checks_dirs;
        named.into_iter().map(inside).collect::<Result<_>>()
    };
    read().with_context(|| format!("cannot use `{}`", target.root.join(FILE_NAME).display()))
}

//! Finds and selects the checks.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::model::{Check, hinted};
use crate::workspace::{Target, files};

const MAX_CHECK_BYTES: u64 = 256 << 10;

/// Sorted by name, or in the order of `selected`.
pub fn discover(
    target: &Target,
    directories: &[PathBuf],
    selected: &[String],
) -> Result<Vec<Check>> {
    let default = [target.root.join(".agents/checks")];
    let mut paths = BTreeMap::new();
    for directory in if directories.is_empty() {
        &default
    } else {
        directories
    } {
        let entries = fs::read_dir(target.resolve(directory)?).map_err(|error| {
            hinted(
                format!("cannot read the checks directory `{}`: {error}", directory.display()),
                "write a check as `.agents/checks/NAME.md`, or name a directory with `--checks-dir`",
            )
        })?;
        for entry in entries {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let name = name
                .strip_suffix(".md")
                .filter(|name| !name.starts_with('.') && !name.eq_ignore_ascii_case("readme"));
            if let Some(name) = name.filter(|_| !path.is_dir())
                && let Some(other) = paths
                    .insert(name.to_owned(), path.clone())
                    .filter(|other| *other != path)
            {
                bail!(
                    "two checks are named `{name}`: `{}` and `{}`",
                    other.display(),
                    path.display()
                );
            }
        }
    }
    ensure!(
        !paths.is_empty(),
        hinted(
            "no checks were found",
            "write one as `.agents/checks/NAME.md`"
        )
    );

    let known: Vec<_> = paths.keys().cloned().collect();
    let mut checks = Vec::new();
    for name in if selected.is_empty() {
        &known
    } else {
        selected
    } {
        ensure!(
            known.contains(name),
            hinted(
                format!("there is no check named `{name}`"),
                format!("the checks are: {}", known.join(", "))
            )
        );
        // One that is named twice runs once.
        if let Some(path) = paths.remove(name) {
            let body = files::read_text(&target.resolve(&path)?, MAX_CHECK_BYTES);
            let body =
                body.with_context(|| format!("cannot read the check `{}`", path.display()))?;
            ensure!(
                !body.trim().is_empty(),
                "the check `{}` is empty",
                path.display()
            );
            checks.push(Check {
                name: name.clone(),
                body,
            });
        }
    }
    Ok(checks)
}

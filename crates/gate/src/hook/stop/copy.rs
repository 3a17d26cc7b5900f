//! Runs the tests on a copy of the project from which the agent's work is taken out, which tells
//! whether they failed without it. The user's own files are never touched.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::hook::own_work::OwnWork;
use crate::project::{FailureReader, Project, TestRun, TreeState};
use crate::suite::{self, quote, shell};
use doublecheck_core::types::shell::CommandEnding;
use doublecheck_core::workspace::{STATE_DIR, Unreachable, files};

/// It must fit in the margin that a host gives Stop.
const MOST_TIME: Duration = Duration::from_secs(240);
/// Ignored folders that hold dependencies. Others hold what was built from the agent's work.
const DEPENDENCIES: [&str; 5] = ["node_modules", ".venv", "venv", "vendor", ".yarn"];
/// uv and pnpm would point the dependencies, which are shared, at the copy.
const NO_INSTALL: &str = "export UV_NO_SYNC=1 npm_config_verify_deps_before_run=false \
    pnpm_config_verify_deps_before_run=false; ";

pub fn run_without(project: &Project, work: &OwnWork, tree_state: &TreeState) -> Result<TestRun> {
    let folder = tempfile::Builder::new().prefix("doublecheck-").tempdir()?;
    let name = project.root.file_name().unwrap_or("project".as_ref());
    let copy = folder.path().canonicalize()?.join(name);
    fs::create_dir(&copy)?;
    fill(&copy, project, work, tree_state)?;

    let limit = Duration::from_secs(project.policy.test.timeout_secs).min(MOST_TIME);
    let (began, setup) = (Instant::now(), python_path(&copy, project, work));
    for command in suite::commands(project) {
        let mut failures = FailureReader::new(&[&copy, &project.root]);
        let (script, time) = (
            format!("{NO_INSTALL}{setup}{command}"),
            limit.saturating_sub(began.elapsed()),
        );
        let ending = shell::run(&script, &copy, &project.env, time, |it| failures.push(it))?;
        if ending != CommandEnding::Exited(0) {
            return Ok(TestRun {
                failures: Some(failures.finish(ending)),
                ..TestRun::default()
            });
        }
    }
    Ok(TestRun {
        green: true,
        ..TestRun::default()
    })
}

fn fill(copy: &Path, project: &Project, work: &OwnWork, tree_state: &TreeState) -> Result<()> {
    let (target, tree) = (project.target()?, &tree_state.tree);
    let place = |path: &str| {
        let place = copy.join(path);
        fs::create_dir_all(place.parent().unwrap_or(copy)).and(Ok(place))
    };
    let duplicate = |path: &str| match fs::read_link(target.locate(path)) {
        Ok(end) => symlink(end, place(path)?),
        Err(_) => fs::copy(target.locate(path), place(path)?).map(drop),
    };
    // The work goes first, so that nothing is written through a link.
    for path in work.paths() {
        if let Some(content) = work.before(project, path)? {
            fs::write(place(path)?, content)?;
            if let Ok(now) = target.locate(path).metadata() {
                fs::set_permissions(copy.join(path), now.permissions())?;
            }
        }
    }
    for entry in tree.entries() {
        if work
            .paths()
            .binary_search_by(|own| own.as_str().cmp(entry.path.as_str()))
            .is_err()
        {
            duplicate(&entry.path)?;
        }
    }
    for (path, why) in tree.unreachable(target) {
        if why == Unreachable::Submodule {
            symlink(project.root.join(&path), place(&path)?)?;
        }
    }
    let ignored: Vec<String> = match &target.git {
        Some(git) => {
            let listing = git.run(["ls-files", "-zoi", "--exclude-standard", "--directory"])?;
            let listing = String::from_utf8_lossy(&listing);
            listing.split_terminator('\0').map(Into::into).collect()
        }
        None => DEPENDENCIES.map(Into::into).into(),
    };
    for path in ignored.iter().map(|path| path.trim_end_matches('/')) {
        let (real, name) = (
            project.root.join(path),
            path.rsplit('/').next().unwrap_or(path),
        );
        if path.starts_with(STATE_DIR) || copy.join(path).symlink_metadata().is_ok() {
            continue;
        }
        if real.is_dir() && DEPENDENCIES.contains(&name) {
            link_dependencies(&real, &place(path)?)?;
        } else if (real.metadata())
            .is_ok_and(|it| it.is_file() && it.len() <= files::MAX_SOURCE_BYTES)
            && !name.ends_with(".pyc")
        {
            duplicate(path)?;
        }
    }
    Ok(())
}

/// A workspace's links to its own packages are relative, and must lead to those of the copy.
fn link_dependencies(real: &Path, place: &Path) -> Result<()> {
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    if name != "node_modules" && !name.starts_with('@') {
        return Ok(symlink(real, place)?);
    }
    fs::create_dir(place)?;
    for entry in fs::read_dir(real)? {
        let entry = entry?;
        let inside = place.join(entry.file_name());
        match fs::read_link(entry.path()) {
            Ok(end) => symlink(end, inside)?,
            Err(_) => link_dependencies(&entry.path(), &inside)?,
        }
    }
    Ok(())
}

/// An editable install would import the real project, the agent's work included.
fn python_path(copy: &Path, project: &Project, work: &OwnWork) -> String {
    let is_import_root = |folder: &&Path| {
        let has = |name: &str| project.root.join(folder).join(name).is_file();
        !has("__init__.py") && (folder.ends_with("src") || has("pyproject.toml") || has("setup.py"))
    };
    let changed = work.paths().iter().filter(|path| path.ends_with(".py"));
    let roots: BTreeSet<PathBuf> = changed
        .flat_map(|path| Path::new(path).ancestors().skip(1).filter(is_import_root))
        .map(|folder| copy.join(folder))
        .collect();
    let exports = roots.iter().map(|root| {
        let root = quote(&root.to_string_lossy());
        format!("export PYTHONPATH={root}${{PYTHONPATH:+:$PYTHONPATH}}; ")
    });
    exports.collect()
}

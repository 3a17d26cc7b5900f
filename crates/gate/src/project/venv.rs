//! Finds pytest in the project's virtual environment, which no hook's shell has activated.

use std::path::{Path, PathBuf};

use super::{Project, detect, members};
use doublecheck_core::workspace::{Repository, files};

/// The detected command.
pub fn pytest(project: &Project) -> String {
    let is_locked = detect::has(&project.root, &["uv.lock"]);
    match launcher(project) {
        Some(launcher) if !is_locked || files::which(&project.env, "uv").is_none() => launcher,
        _ if is_locked => "uv run pytest".into(),
        _ => "pytest".into(),
    }
}

/// A command that starts with a `pytest` which is not on PATH gets the environment's.
pub fn with_pytest_found(project: &Project, command: String) -> String {
    if let Some(rest) = command.strip_prefix("pytest")
        && (rest.is_empty() || rest.starts_with(' '))
        && files::which(&project.env, "pytest").is_none()
        && let Some(launcher) = launcher(project)
    {
        return launcher + rest;
    }
    command
}

/// Many a project that pytest tests has no settings for it.
pub fn has_pytest_and_tests(project: &Project) -> bool {
    let has_tests = |folder: &str| {
        let entries = project.root.join(folder).read_dir().into_iter().flatten();
        entries.flatten().any(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            name.ends_with(".py")
                && (!folder.is_empty() || name.starts_with("test_") || name.ends_with("_test.py"))
        })
    };
    launcher(project).is_some() && ["tests", "test", ""].into_iter().any(has_tests)
}

fn launcher(project: &Project) -> Option<String> {
    let venv_in = |folder: &Path| {
        let has_pytest = |name: &&str| folder.join(name).join("bin/pytest").is_file();
        [".venv", "venv"].into_iter().find(has_pytest)
    };
    if let Some(venv) = venv_in(&project.root) {
        return Some(format!("{venv}/bin/pytest"));
    }
    let main = in_main_worktree(project)?;
    let pytest = main.join(venv_in(&main)?).join("bin/pytest");
    // An editable install there leads to the other worktree's code, so this one's must come first.
    Some(format!(
        r#"env PYTHONPATH="$PWD/src:$PWD${{PYTHONPATH:+:$PYTHONPATH}}" {}"#,
        members::word(pytest.to_str()?)
    ))
}

/// Where the project is in the main worktree, if this is a linked one.
fn in_main_worktree(project: &Project) -> Option<PathBuf> {
    let repository = Repository::find(&project.root, &project.env).ok()??;
    let main = (repository.common_dir.parent()).filter(|_| {
        repository.common_dir != repository.git_dir && repository.common_dir.ends_with(".git")
    })?;
    Some(main.join(project.root.strip_prefix(&repository.root).ok()?))
}

//! Finds the files to lint, and reads them.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::kind::{LintedKind, may_apply};
use super::words::LintFault;
use super::{LintProblem, MAX_BYTES, file, problems, shell, sorted};
use crate::project::{Project, TreeState};
use doublecheck_core::types::{hinted, tr};
use doublecheck_core::workspace::policy::Policy;
use doublecheck_core::workspace::{self, Target, Tree, files};

const MAX_LINKS_SHOWN: usize = 10;

/// The problems of the project's files, in order.
pub fn project(project: &Project, tree_state: &TreeState) -> Result<Vec<LintProblem>> {
    Ok(all(project, regular_files(&project.root, &tree_state.tree)))
}

/// The problems of these files and of those below these directories, in order. What could not be
/// listed, or was not followed, is added to `warnings`.
pub fn paths(
    project: &Project,
    named: &[PathBuf],
    warnings: &mut Vec<String>,
) -> Result<Vec<LintProblem>> {
    let (mut found, mut links) = (BTreeSet::new(), BTreeSet::new());
    for path in named {
        let cannot_open = || format!("cannot open `{}`", path.display());
        let real = files::if_present(path.canonicalize())
            .with_context(cannot_open)?
            .ok_or_else(|| {
                hinted(
                    format!("`{}` does not exist", path.display()),
                    "name a file or a directory, or none for the whole project",
                )
            })?;
        match (path.parent(), path.file_name()) {
            // A link that is named is judged under its own name.
            (Some(folder), Some(name)) if !real.is_dir() => {
                let folder = Path::new(".").join(folder).canonicalize();
                found.insert(folder.with_context(cannot_open)?.join(name));
            }
            _ => {
                let tree = Tree::read(&Target::open(&real, &project.env)?, |path, _| {
                    !may_apply(&real.join(path))
                })?;
                found.extend(regular_files(&real, &tree));
                let entries = tree.entries().iter();
                let linked = entries.filter(|entry| entry.kind == workspace::EntryKind::Link);
                links.extend(linked.map(|entry| real.join(&entry.path)));
                warnings.extend(tree.warnings);
            }
        }
    }
    links.retain(|link| !is_covered(project, link, &found));
    warnings.extend(unfollowed(project, &links));
    Ok(all(project, found))
}

fn shown<'a>(root: &Path, path: &'a Path) -> Cow<'a, str> {
    path.strip_prefix(root).unwrap_or(path).to_string_lossy()
}

/// Whether to pass over a link loses nothing: what it leads to is in `found`, under the same rules.
fn is_covered(project: &Project, link: &Path, found: &BTreeSet<PathBuf>) -> bool {
    let kind = |path: &Path| LintedKind::of(&shown(&project.root, path), &project.policy.lint);
    let Some(own) = kind(link).filter(|_| !found.contains(link)) else {
        return true;
    };
    link.canonicalize().is_ok_and(|real| match own {
        // A folder or a file of another kind, as long as it is the project's.
        LintedKind::Unknown
            if real.starts_with(&project.root) && (real.is_dir() || kind(&real).is_none()) =>
        {
            true
        }
        LintedKind::Unknown => found.contains(&real),
        _ => found.contains(&real) && kind(&real) == Some(own),
    })
}

fn unfollowed(project: &Project, links: &BTreeSet<PathBuf>) -> Option<String> {
    let names = links.iter().take(MAX_LINKS_SHOWN);
    let names: Vec<_> = names.map(|link| shown(&project.root, link)).collect();
    let more = if links.len() > names.len() {
        ", …"
    } else {
        ""
    };
    let (number, names) = (links.len(), names.join("`, `"));
    (number > 0).then(|| {
        tr!(
            project.policy.language,
            "symbolic links that were not followed, and so not linted ({number}): `{names}`{more}; name one to lint it",
            "以下符号链接未被跟随，因此未被检查（{number} 个）：`{names}`{more}；直接指定即可检查"
        )
    })
}

fn regular_files(root: &Path, tree: &Tree) -> BTreeSet<PathBuf> {
    let entries = tree.entries().iter();
    entries
        .filter(|entry| entry.kind != workspace::EntryKind::Link)
        .map(|entry| root.join(&entry.path))
        .filter(|path| may_apply(path))
        .collect()
}

fn all(project: &Project, found: BTreeSet<PathBuf>) -> Vec<LintProblem> {
    let (root, policy) = (&project.root, &project.policy);
    let each = found.par_iter().map(|path| on_disk(root, path, policy));
    sorted(each.flatten_iter().collect())
}

/// The problems of the file at the absolute `path`, which is shown from `root` if it is below it.
fn on_disk(root: &Path, path: &Path, policy: &Policy) -> Vec<LintProblem> {
    let shown = shown(root, path);
    match LintedKind::of(&shown, &policy.lint).map(|kind| read(path, &kind)) {
        None => Vec::new(),
        Some(Ok(bytes)) => file(&shown, &bytes, policy),
        Some(Err(error)) => unreadable(&shown, &error, policy),
    }
}

pub fn unreadable(path: &str, error: &io::Error, policy: &Policy) -> Vec<LintProblem> {
    problems(
        path,
        vec![(1, LintFault::Unreadable(error.to_string()))],
        policy,
    )
}

/// Enough to judge it by: one byte past the limit, or the start of what is no script.
pub fn read(path: &Path, kind: &LintedKind) -> io::Result<Vec<u8>> {
    let mut source = files::open_regular(path)?.take(MAX_BYTES as u64 + 1);
    let mut bytes = Vec::new();
    if *kind == LintedKind::Unknown {
        source.by_ref().take(256).read_to_end(&mut bytes)?;
        if shell::shebang(&bytes).is_none() {
            return Ok(bytes);
        }
    }
    source.read_to_end(&mut bytes)?;
    Ok(bytes)
}

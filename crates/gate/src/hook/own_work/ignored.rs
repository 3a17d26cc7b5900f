//! Checks and settings that git ignores. They are in no tree, so a turn keeps its own copies.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;

use super::OwnWork;
use super::store::TurnStore;
use crate::project::{Project, TreeState};
use doublecheck_core::workspace::{Revision, config, files};
use doublecheck_inspect::check::{BASELINE_FILE, CHECKS_DIR, DISMISSED_FILE, Earlier};

/// Each path with the name of its copy, or `None` if there was no such file.
pub type Copies = BTreeMap<String, Option<String>>;

fn content(project: &Project, path: &str) -> Option<Vec<u8>> {
    files::read(&project.path(path).ok()?, files::MAX_SOURCE_BYTES).ok()
}

pub fn keep(project: &Project, tree_state: &TreeState, store: &TurnStore) -> Result<Copies> {
    let mut copies = Copies::new();
    if !project.policy.hooks.checks {
        return Ok(copies);
    }
    // Stop tells of a wrong config.
    let named = config::checks_dirs::of_target(project.target()?, Revision::Working);
    let mut folders = named.unwrap_or_default();
    folders.push(project.root.join(CHECKS_DIR));
    let list = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
    let entries = folders.into_iter().flat_map(list).map(|it| it.path());
    let checks = entries.filter_map(|path| {
        let file = match path.is_dir() {
            true => list(path)
                .find(|it| it.file_name().eq_ignore_ascii_case("check.md"))?
                .path(),
            false => path,
        };
        let real = file.canonicalize().ok()?;
        Some(real.strip_prefix(&project.root).ok()?.to_str()?.to_owned())
    });
    let settings = [config::FILE_NAME, DISMISSED_FILE, BASELINE_FILE].map(String::from);
    for path in checks.chain(settings) {
        if tree_state.tree.get(&path).is_none() {
            let copy = content(project, &path).map(|it| store.keep(&it));
            copies.insert(path, copy.transpose()?);
        }
    }
    Ok(copies)
}

impl OwnWork {
    /// Those that the agent changed, with what they held.
    pub fn ignored_standards(&self, project: &Project) -> Earlier {
        let mut changed = Earlier::new();
        for (path, copy) in &self.turn.ignored {
            let before = copy.as_ref().and_then(|name| self.store.kept(name));
            let is_own =
                self.turn.is_unannounced || self.authorship.wrote(&project.root.join(path));
            if is_own && before != content(project, path) {
                changed.insert(path.clone(), before);
            }
        }
        changed
    }
}

//! Tells what running a project leaves behind from what was meant as a change to it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Layer;
use crate::layer::Mask;
use crate::supervisor::launch::collect;

/// What tools leave in a project that has not thought of ignoring it.
const LEFT_BY_TOOLS: &str = "__pycache__/\n*.py[co]\n*.egg-info/\n.pytest_cache/\n.mypy_cache/\n\
    .ruff_cache/\n.hypothesis/\n.tox/\n.nox/\n.coverage\n.coverage.*\nnode_modules/\n.nyc_output/\n\
    .eslintcache\n*.tsbuildinfo\n.gradle/\n.phpunit.result.cache";
/// A folder with one of these is a cache or an installed environment.
const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

pub(super) struct Disposable<'a> {
    layer: &'a Layer,
    outer: Vec<Gitignore>,
    left_by_tools: Gitignore,
    /// Each folder's `.gitignore`.
    rules: HashMap<PathBuf, Gitignore>,
    ignored_folders: HashMap<PathBuf, bool>,
}

impl<'a> Disposable<'a> {
    /// By the rules that the layer has now.
    pub fn of(layer: &'a Layer) -> Self {
        let outer = layer.outer_rules.iter();
        Self {
            layer,
            outer: outer.map(|(folder, text)| parse(folder, text)).collect(),
            left_by_tools: parse(&layer.target, LEFT_BY_TOOLS),
            rules: HashMap::new(),
            ignored_folders: HashMap::new(),
        }
    }

    /// Whether nothing at or below this path counts.
    pub fn covers(&mut self, path: &Path, is_folder: bool) -> bool {
        if self.layer.is_project_file(path) || self.layer.holds_project_files(path) {
            return false;
        }
        // Hidden files are mostly ignored too, and replacing one must still be told.
        let is_guarded = self.layer.masks.get(path) == Some(&Mask::Link);
        self.is_in_ignored_folder(path) || !is_guarded && self.matches(path, is_folder)
    }

    fn is_in_ignored_folder(&mut self, path: &Path) -> bool {
        let folders = Vec::from_iter(path.ancestors().skip(1));
        // From the top down, and the target itself is never ignored.
        folders.into_iter().rev().skip(1).any(|folder| {
            let known = self.ignored_folders.get(folder).copied();
            known.unwrap_or_else(|| {
                let is_ignored = self.matches(folder, true);
                self.ignored_folders.insert(folder.into(), is_ignored);
                is_ignored
            })
        })
    }

    fn matches(&mut self, path: &Path, is_folder: bool) -> bool {
        let target = &self.layer.target;
        let place = target.join(path);
        for folder in path.ancestors().skip(1) {
            self.rules.entry(folder.into()).or_insert_with(|| {
                let folder = target.join(folder);
                let text = collect(&folder.join(".gitignore")).and_then(Result::ok);
                parse(&folder, &String::from_utf8_lossy(&text.unwrap_or_default()))
            });
        }
        let nearest = (path.ancestors().skip(1).map(|folder| &self.rules[folder]))
            .chain(&self.outer)
            .map(|rules| rules.matched(&place, is_folder))
            .find(|verdict| !verdict.is_none());
        match nearest {
            Some(verdict) => verdict.is_ignore(),
            None if self.layer.holds_project_files(path) => false,
            None => {
                self.left_by_tools.matched(&place, is_folder).is_ignore()
                    || is_folder && MARKERS.iter().any(|name| place.join(name).exists())
            }
        }
    }
}

/// As in git, a line that cannot be used ignores nothing.
fn parse(folder: &Path, text: &str) -> Gitignore {
    let mut rules = GitignoreBuilder::new(folder);
    for line in text.trim_start_matches('\u{feff}').lines() {
        let _ = rules.add_line(None, line);
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}

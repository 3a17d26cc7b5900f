//! `check PATH…`: the part of a project that a run is held to.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::Subject;
use doublecheck_core::types::hinted;
use doublecheck_core::types::text::printable;
use doublecheck_core::workspace::is_within;

impl Subject {
    /// Each path is a file or a folder, from the current directory.
    pub fn narrow(&mut self, paths: &[PathBuf]) -> Result<()> {
        let inside = paths.iter().map(|path| self.project_path(path));
        let mut inside = inside.collect::<Result<Vec<_>>>()?;
        inside.sort();
        inside.dedup();
        if !inside.iter().any(String::is_empty) {
            self.narrowed_to = inside;
        }
        Ok(())
    }

    /// Whether the run is about this file or folder.
    pub fn is_asked_for(&self, path: &str) -> bool {
        let is_named = |path: &str| {
            let paths = &self.narrowed_to;
            paths.binary_search_by(|it| it.as_str().cmp(path)).is_ok()
        };
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        self.narrowed_to.is_empty() || is_named(path) || folders.any(is_named)
    }

    fn project_path(&self, path: &Path) -> Result<String> {
        let (root, absolute) = (&self.target.root, std::path::absolute(path)?);
        let shown = printable(&path.to_string_lossy()).into_owned();
        let Some(inside) = self.target.resolve_as_seen(&absolute) else {
            // A link that leads out is a project file all the same.
            let link = absolute.strip_prefix(root).ok().and_then(Path::to_str);
            if let Some(link) = link.filter(|it| self.tree.get(it).is_some()) {
                return Ok(link.into());
            }
            bail!(hinted(
                format!("`{shown}` is outside the project `{}`", root.display()),
                "paths start from the current directory; `--target` names another project"
            ));
        };
        let changed = self.change.iter().flat_map(|change| change.0.values());
        let mut former = changed.filter_map(|file| file.old.as_ref());
        ensure!(
            inside.is_empty()
                || self.tree.get(&inside).is_some()
                || !self.tree.below(&inside).is_empty()
                || former.any(|old| is_within(&old.path, &inside)),
            hinted(
                format!("`{shown}` is not in the project"),
                match (root.join(&inside).exists(), &self.target.overlay) {
                    (false, _) => "nothing has that name; paths start from the current directory",
                    (true, Some(_)) => "it is not staged, or it is hidden from agents",
                    (true, None) =>
                        "git ignores it, it is hidden from agents, or it holds no project file",
                }
            )
        );
        Ok(inside)
    }
}

//! What the agent itself changed in this turn.

use anyhow::Result;

use super::Hook;
use crate::project::{Project, TreeState};
use doublecheck_core::workspace::files;

/// The files that this turn added, edited or deleted.
pub struct OwnWork {
    paths: Vec<String>,
    base: Option<String>,
}

impl OwnWork {
    /// From the project's root, sorted.
    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// What one of the paths held before the agent changed it; `None` if it was not there.
    pub fn before(&self, project: &Project, path: &str) -> Result<Option<Vec<u8>>> {
        let (Some(git), Some(base)) = (&project.target()?.git, &self.base) else {
            return Ok(None);
        };
        match git.ask(["rev-parse", "--verify", "-q", &format!("{base}:./{path}")])? {
            Some(id) => git.read_blob(&id, files::MAX_SOURCE_BYTES),
            None => Ok(None),
        }
    }
}

impl Hook<'_> {
    pub(super) fn own_work(&self, tree_state: &TreeState) -> Result<OwnWork> {
        Ok(OwnWork {
            paths: self.project.changed(tree_state)?,
            base: self.project.base()?,
        })
    }
}

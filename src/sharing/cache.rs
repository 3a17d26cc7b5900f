//! What this user remembers of sources, out of any target's reach. All of it can be done without, so
//! a cache that cannot be written is no error.

use std::path::{Path, PathBuf};

use super::content::id_of;
use doublecheck_core::types::Environment;
use doublecheck_core::workspace::files;

pub struct Cache(Option<PathBuf>);

impl Cache {
    pub fn of(env: &Environment) -> Self {
        Self(env.cache_dir().map(|folder| folder.join("check-sources-1")))
    }

    pub fn path_of(&self, id: &str) -> Option<PathBuf> {
        Some(self.0.as_ref()?.join(id))
    }

    /// Keeps a file as the source had it, for a later merge.
    pub fn keep(&self, bytes: &[u8]) {
        if let Some(path) = self.path_of(&id_of(bytes)) {
            drop(files::write_new(&path, bytes));
        }
    }

    /// Apart from the files that are kept, since a source chooses what those hold.
    fn mark(&self, project: &Path, source: &str) -> Option<PathBuf> {
        let pair = format!("{}\0{source}", project.display());
        self.path_of(&format!("named/{}", id_of(pair.as_bytes())))
    }

    /// Notes that the user, and not the target, named this source for this project.
    pub fn approve(&self, project: &Path, source: &str) {
        if let Some(path) = self.mark(project, source) {
            drop(files::write_new(&path, b""));
        }
    }

    pub fn is_approved(&self, project: &Path, source: &str) -> bool {
        self.mark(project, source).is_some_and(|path| path.exists())
    }
}

//! What lies in the target and is no part of the project.

use std::path::{Path, PathBuf};

use crate::check::{BASELINE_ATTRIBUTES_FILE, BASELINE_FILE};
use doublecheck_core::types::Run;
use doublecheck_runtime::sandbox::Secrets;

/// The files in the target that are no part of the project, such as secrets and runs.
pub struct Omitted {
    pub secrets: Secrets,
    /// The output directory, if it is in the target: relative, and empty or ending in `/`.
    runs: Option<String>,
    /// The run's own inputs and outputs.
    files: Vec<String>,
}

impl Omitted {
    pub fn only(secrets: Secrets) -> Self {
        Self::with_files(secrets, Vec::new())
    }

    pub fn with_files(secrets: Secrets, files: Vec<String>) -> Self {
        Self {
            secrets,
            runs: None,
            files,
        }
    }

    pub fn of_run<'a>(
        secrets: Secrets,
        root: &Path,
        output: &Path,
        own_files: impl Iterator<Item = &'a PathBuf>,
    ) -> Self {
        let inside =
            |path: &Path| Some(path.strip_prefix(root).ok()?.to_string_lossy().into_owned());
        Self {
            secrets,
            runs: inside(output).map(|runs| match runs.is_empty() {
                true => runs,
                false => format!("{runs}/"),
            }),
            // Not a link's end: the target could point its `context.md` at what it wants left out.
            files: own_files
                .filter(|path| !path.is_symlink())
                .filter_map(|path| inside(&path.canonicalize().ok()?))
                // Writing the baseline must not make the run that it came from stale.
                .chain([BASELINE_FILE, BASELINE_ATTRIBUTES_FILE].map(String::from))
                .collect(),
        }
    }

    pub fn holds(&self, path: &str, tracked: bool) -> bool {
        let in_runs = self.runs.as_ref().and_then(|runs| path.strip_prefix(runs));
        self.secrets.hides(path, tracked)
            || self.files.iter().any(|file| file == path)
            || in_runs.is_some_and(|rest| Run::holds(rest, tracked))
    }
}

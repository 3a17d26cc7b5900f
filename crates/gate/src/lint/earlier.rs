//! The problems that a file had before an edit, so that the edit answers only for those it brings.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{HostProblem, LintCode};
use crate::project::Project;
use doublecheck_core::workspace::files;

const VERSION: u32 = 1;
const MAX_RECORD_BYTES: u64 = 64 << 20;

/// What stays the same of a problem when lines move.
#[derive(PartialEq, Serialize, Deserialize)]
struct Identity {
    code: LintCode,
    is_fatal: bool,
    /// The hash of its line's words, if it is about one line.
    words: Option<String>,
}

/// The problems of one file at one time.
#[derive(Default, Serialize, Deserialize)]
pub struct EarlierProblems {
    v: u32,
    problems: Vec<Identity>,
}

fn identities(problems: &[HostProblem], bytes: &[u8]) -> Vec<Identity> {
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<_> = text.lines().collect();
    let identity = |HostProblem { problem, is_fatal }: &HostProblem| {
        let is_of_a_line = matches!(
            problem.code,
            LintCode::ShellErrexitTrap | LintCode::ShellGrepUnquotedPath | LintCode::BoolInvalid
        );
        let line = lines.get(problem.line.saturating_sub(1));
        Identity {
            code: problem.code,
            is_fatal: *is_fatal,
            words: line.filter(|_| is_of_a_line).map(|line| {
                let words: String = line.split_whitespace().collect();
                blake3::hash(words.as_bytes()).to_hex()[..16].into()
            }),
        }
    };
    problems.iter().map(identity).collect()
}

impl EarlierProblems {
    pub fn of(problems: &[HostProblem], bytes: &[u8]) -> Self {
        Self {
            v: VERSION,
            problems: identities(problems, bytes),
        }
    }

    /// Those of `problems`, found in `bytes`, that were not there earlier.
    pub fn brought(&self, problems: Vec<HostProblem>, bytes: &[u8]) -> Vec<HostProblem> {
        // Such a fault hides the header's others, and mending it does not bring them.
        let was_unreadable = self.problems.iter().any(|it| {
            it.is_fatal
                && matches!(
                    it.code,
                    LintCode::FmInvalid | LintCode::FileBinary | LintCode::FileNotUtf8
                )
        });
        let mut left: Vec<_> = self.problems.iter().collect();
        let mut brought = Vec::new();
        for (identity, mut problem) in identities(&problems, bytes).into_iter().zip(problems) {
            if let Some(index) = left.iter().position(|it| **it == identity) {
                left.swap_remove(index);
            } else {
                problem.is_fatal &= !was_unreadable;
                brought.push(problem);
            }
        }
        brought
    }

    /// Keeps them from the hook before an edit for the hook after it. A clean file has no record.
    pub fn keep(&self, project: &Project, path: &str) -> Result<()> {
        let record = record(project, path)?;
        if self.problems.is_empty() {
            return files::delete(&record);
        }
        project.folder().make_state_dir()?;
        files::write_atomic(&record, &serde_json::to_vec(self)?)
    }

    /// What was last kept for `path`. A record that is damaged or of another version excuses nothing.
    pub fn kept(project: &Project, path: &str) -> Result<Self> {
        let bytes = files::if_present(files::read(&record(project, path)?, MAX_RECORD_BYTES))?;
        let kept = bytes.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        Ok(kept.filter(|it| it.v == VERSION).unwrap_or_default())
    }
}

fn record(project: &Project, path: &str) -> Result<PathBuf> {
    let name = blake3::hash(path.as_bytes()).to_hex();
    project
        .folder()
        .state_path(&format!("lint/{}.json", &name[..16]))
}

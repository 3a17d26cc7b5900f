//! The project as a turn found it, and what the session has to answer for.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::calls::Call;
use super::ignored::{self, Copies};
use super::store::{FileTime, TurnStore};
use crate::project::{Project, TreeState};
use doublecheck_core::types::RuleState;
use doublecheck_core::workspace::{EntryKind, Git, files};

/// Of the uncommitted files, no more than this is copied when a turn begins.
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// Where to find what a file held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Earlier {
    Absent,
    InCommit(String),
    /// The name of a copy in the store.
    Copied(String),
    /// It was a link, or too large to copy.
    Unknown,
}

/// A file that differed from HEAD.
#[derive(Serialize, Deserialize)]
pub struct Uncommitted {
    /// As [`identity`] gives it.
    pub identity: Option<String>,
    pub content: Earlier,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Turn {
    pub since: FileTime,
    /// When the latest prompt came, if that interrupted work that is still to be proven.
    pub interrupted: Option<FileTime>,
    /// The host has announced no prompt, and so may announce no tool call: every change counts.
    pub is_unannounced: bool,
    /// The hash of the tree. `None` if the turn's start was not seen in this project.
    pub tree: Option<String>,
    pub head: Option<String>,
    pub uncommitted: BTreeMap<String, Uncommitted>,
    /// The checks and settings that are not in the tree.
    #[serde(default)]
    pub ignored: Copies,
    /// The files found to be the agent's so far, which stay so whoever touches them next.
    pub own: BTreeMap<String, Earlier>,
    /// The ids of the rules that were violated already.
    pub violated: BTreeSet<String>,
    /// The failures that this session has caused, also in earlier turns.
    pub failures: BTreeSet<String>,
}

/// Equal for two files with one content and kind.
pub fn identity(tree_state: &TreeState, path: &str) -> Option<String> {
    let entry = tree_state.tree.get(path)?;
    Some(format!("{} {}", entry.id.as_str(), entry.kind as u8))
}

/// The id of a file's content in a commit.
pub fn id_in(git: &Git, commit: &str, path: &str) -> Result<Option<String>> {
    git.ask(["rev-parse", "--verify", "-q", &format!("{commit}:./{path}")])
}

impl Turn {
    /// Begins the next turn, with the files as they are.
    pub fn next(
        self,
        project: &Project,
        tree_state: &TreeState,
        store: &TurnStore,
    ) -> Result<Self> {
        let git = project.target()?.git.as_ref();
        let head = git.map(Git::head).transpose()?.flatten();
        let (mut uncommitted, mut room) = (BTreeMap::new(), MAX_COPIED_BYTES);
        for path in project.changed_since(head.as_deref(), tree_state)? {
            let limit = room.min(files::MAX_SOURCE_BYTES);
            let content = match tree_state.tree.get(&path).map(|entry| entry.kind) {
                None => Earlier::Absent,
                Some(EntryKind::Link) => Earlier::Unknown,
                Some(_) => match files::read(&project.root.join(&path), limit) {
                    Ok(content) => {
                        room -= content.len() as u64;
                        Earlier::Copied(store.keep(&content)?)
                    }
                    Err(_) => Earlier::Unknown,
                },
            };
            let identity = identity(tree_state, &path);
            uncommitted.insert(path, Uncommitted { identity, content });
        }
        let rules = project.state.rules.iter();
        let violated = rules.filter(|(_, rule)| rule.outcome.state == RuleState::Violated);
        Ok(Self {
            since: store.append(&Call::Boundary)?,
            tree: Some(tree_state.stamp.tree.clone()),
            violated: violated.map(|(id, _)| id.clone()).collect(),
            failures: self.failures,
            ignored: ignored::keep(project, tree_state, store)?,
            head,
            uncommitted,
            ..Self::default()
        })
    }
}

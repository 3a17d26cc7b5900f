//! The project's files at one moment, and which of them count as what.

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use super::{Project, paperwork};
use doublecheck_core::types::hinted;
use doublecheck_core::workspace::{Globs, STATE_DIR, Target, Tree, Unstaged, config, files};

/// What evidence is tied to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvidenceStamp {
    pub tree: String,
    pub spec: Option<String>,
}

/// The project's files as they are now.
pub struct TreeState {
    /// Without the spec and the reports.
    pub tree: Tree,
    pub stamp: EvidenceStamp,
    unstaged: Unstaged,
    in_git: bool,
    /// The first commit that it was compared with, and what differed. A hook asks several times.
    compared: OnceLock<(String, Vec<String>)>,
}

impl TreeState {
    /// A hash of only the files that git tracks, which a test run has no business changing.
    pub fn tracked_hash(&self) -> String {
        let entries = self.tree.entries().iter();
        Tree::hash_of(entries.filter(|entry| self.in_git && self.unstaged.is_tracked(&entry.path)))
    }

    /// The tree that a run which ended just now has tested: this one, so that its caches do no harm,
    /// unless a tracked file changed.
    pub fn tested<'a>(&'a self, tree_before: &'a str, tracked_before: &str) -> &'a str {
        match self.tracked_hash() == tracked_before {
            true => &self.stamp.tree,
            false => tree_before,
        }
    }
}

/// What a file is to the test-first rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Test,
    Implementation,
    /// Docs, licences, CI's and git's settings, and our own files.
    Other,
}

fn is_test_by_name(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    folders
        .split('/')
        .any(|folder| matches!(folder, "test" | "tests" | "__tests__" | "spec" | "specs"))
        || [".test.", ".spec.", "_test."]
            .iter()
            .any(|infix| name.contains(infix))
        || name.starts_with("test_") && name.ends_with(".py")
}

impl Project {
    /// The spec and the three reports, which are no part of the tree.
    pub fn own_files(&self) -> [String; 4] {
        let gate = &self.policy.gate;
        [
            self.policy.spec.file.clone(),
            gate.report_file.clone(),
            gate.json_file(),
            gate.delivery_report_file.clone(),
        ]
    }

    /// `path` is relative to the root.
    pub fn role(&self, path: &str) -> Role {
        let patterns = &self.policy.test.file_patterns;
        let tests = || {
            self.test_globs
                .get_or_init(|| Globs::new(patterns).unwrap_or_default())
        };
        let top = path.split('/').next().unwrap_or(path);
        if matches!(top, ".agents" | ".git" | STATE_DIR) || path == config::FILE_NAME {
            Role::Other
        } else if !patterns.is_empty() && tests().matches(path) {
            Role::Test
        } else if paperwork::is_in_its_folder(path) && paperwork::is_paperwork(path) {
            // Such as `docs/specs/login.md`, whose name is a test's.
            Role::Other
        } else if is_test_by_name(path) {
            Role::Test
        } else if paperwork::is_paperwork(path) || path == self.policy.gate.json_file() {
            Role::Other
        } else {
            Role::Implementation
        }
    }

    pub fn tree_state(&self) -> Result<TreeState> {
        let own = self.own_files();
        let left_out = |path: &str, tracked: bool| {
            own.iter().any(|file| file == path)
                || !tracked && self.outputs.iter().any(|file| file == path)
        };
        let (tree, unstaged) = Tree::read_with_unstaged(self.target()?, left_out)?;
        // It would be the word of whoever committed it.
        ensure!(
            tree.below(&format!("{STATE_DIR}/.state")).is_empty(),
            hinted(
                format!(
                    "`{STATE_DIR}/.state` is committed, so the test runs and verdicts recorded in it cannot be trusted"
                ),
                format!("remove it with `git rm -r {STATE_DIR}/.state`")
            )
        );
        let mut parts = vec![tree.hash()];
        parts.extend(self.submodule_hashes(&self.root, &unstaged)?);
        // A config that git ignores is not in the tree.
        if tree.get(config::FILE_NAME).is_none() {
            parts.extend_from_slice(&self.policy.test.commands);
        }
        // What was proven by the pinned settings says nothing once the new ones hold.
        parts.extend((!self.drift.is_empty()).then(|| "pinned".into()));
        let stamp = EvidenceStamp {
            tree: match &parts[..] {
                [alone] => alone.clone(),
                _ => hex::encode(Sha256::digest(parts.join(" "))),
            },
            spec: self.spec_if_readable().map(|spec| spec.hash),
        };
        Ok(TreeState {
            tree,
            stamp,
            unstaged,
            compared: OnceLock::new(),
            in_git: self.target()?.git.is_some(),
        })
    }

    fn submodule_hashes(&self, root: &Path, unstaged: &Unstaged) -> Result<Vec<String>> {
        let mut hashes = Vec::new();
        // A linked worktree, whose `.git` is a file, is other work on this same project.
        let untracked = unstaged
            .untracked_repositories()
            .map(|path| root.join(path));
        let untracked = untracked.filter(|folder| folder.join(".git").is_dir());
        let submodules = unstaged.submodules.iter().map(|path| root.join(path));
        for folder in submodules.chain(untracked) {
            if folder.join(".git").exists() && folder.canonicalize()? == folder {
                let (tree, inner) =
                    Tree::read_with_unstaged(&Target::open(&folder, &self.env)?, |_, _| false)?;
                hashes.push(tree.hash());
                hashes.extend(self.submodule_hashes(&folder, &inner)?);
            }
        }
        Ok(hashes)
    }

    /// The commit that the change is measured from; `None` if there is none. If git no longer has
    /// the one that `spec set` recorded, it is HEAD, and the gate warns of that.
    pub fn base(&self) -> Result<Option<String>> {
        let Some(git) = &self.target()?.git else {
            return Ok(None);
        };
        if let Some(name) = &self.policy.gate.base {
            let commit = git.commit(name)?.ok_or_else(|| {
                hinted(
                    format!("`gate.base` is `{name}`, which is not a commit in this repository"),
                    "fetch it, or correct doublecheck.toml",
                )
            })?;
            // What the other branch has gained since is no part of this change.
            return Ok(git.ask(["merge-base", &commit, "HEAD"])?.or(Some(commit)));
        }
        let head = git.head()?;
        match &self.state.base {
            Some(recorded) if head.as_ref() != Some(recorded) => Ok(git.commit(recorded)?.or(head)),
            _ => Ok(head),
        }
    }

    /// The paths that differ from the base, deleted ones included.
    pub fn changed(&self, tree_state: &TreeState) -> Result<Vec<String>> {
        self.changed_since(self.base()?.as_deref(), tree_state)
    }

    /// The same for any commit. With none, every file differs.
    pub fn changed_since(&self, base: Option<&str>, tree_state: &TreeState) -> Result<Vec<String>> {
        let mut paths = match (&self.target()?.git, base) {
            (Some(git), Some(base)) => match tree_state.compared.get() {
                Some((commit, paths)) if commit == base => paths.clone(),
                _ => {
                    let paths = (tree_state.unstaged).changed_since(git, base, &tree_state.tree)?;
                    let _ = tree_state.compared.set((base.into(), paths.clone()));
                    paths
                }
            },
            _ => tree_state
                .tree
                .entries()
                .iter()
                .map(|entry| entry.path.to_string())
                .collect(),
        };
        let own = self.own_files();
        paths.retain(|path| !own.contains(path));
        Ok(paths)
    }

    /// What a file held in a commit; `None` if it was not there, or is too large.
    pub fn content_at(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(git) = &self.target()?.git else {
            return Ok(None);
        };
        match git.ask(["rev-parse", "--verify", "-q", &format!("{commit}:./{path}")])? {
            Some(id) => git.read_blob(&id, files::MAX_SOURCE_BYTES),
            None => Ok(None),
        }
    }

    /// How many implementation files the change has.
    pub fn edits(&self, tree_state: &TreeState) -> Result<usize> {
        let changed = self.changed(tree_state)?;
        Ok(changed
            .iter()
            .filter(|path| self.role(path) == Role::Implementation)
            .count())
    }
}

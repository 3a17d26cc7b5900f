//! The merge-base that `--base` names: the revision that a change cannot have touched.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};

use super::{Commit, Entry, Git, Target, Tree};
use crate::types::hinted;

pub(super) const DEEPEN: &str = "this clone is shallow: run `git fetch --unshallow`, or set `fetch-depth: 0` on actions/checkout (`GIT_DEPTH: 0` on GitLab)";

/// The merge-base that a change is measured from.
pub struct Base {
    pub reference: String,
    pub commit: String,
    /// The whole repository at that commit, relative to its top.
    pub(super) files: Tree,
    /// The target's path from the top, empty or ending in `/`.
    prefix: String,
    pub(super) git: Git,
    /// The commit at which the change ends, if that is neither the working tree nor the index.
    pub(super) tip: Option<String>,
}

impl Git {
    /// The hint for a commit that cannot be found.
    pub(super) fn advice<'a>(&self, otherwise: &'a str) -> &'a str {
        match self.repository().common_dir.join("shallow").exists() {
            true => DEEPEN,
            false => otherwise,
        }
    }
}

impl Base {
    pub fn find(target: &Target, reference: &str) -> Result<Self> {
        let Some(git) = target.git.clone() else {
            bail!(hinted(
                "`--base` needs the target to be in a git repository",
                "leave it out to inspect every file"
            ));
        };
        let Some(tip) = git.commit(reference)? else {
            let fetch = "name a branch that `git branch --all` lists; if it is only on the remote, \
                         fetch it first, as with `git fetch origin main`, and name it as `origin/main`";
            bail!(hinted(
                format!("`{reference}` is not a commit in this repository"),
                git.advice(fetch)
            ));
        };
        let Some(commit) = git.ask(["merge-base", &tip, "HEAD"])? else {
            let related = "name a branch that this one was started from";
            bail!(hinted(
                format!("`{reference}` and HEAD have no commit in common"),
                git.advice(related)
            ));
        };
        Self::at(target, &git, reference, commit)
    }

    /// What the next commit is measured from: HEAD, or before the first commit the empty tree.
    pub fn head(target: &Target) -> Result<Self> {
        let git = target.git.as_ref().context("the target is not in git")?;
        let commit = git.head()?.unwrap_or_else(|| git.empty_tree().into());
        Self::at(target, git, "HEAD", commit)
    }

    /// What a commit is measured from: its first parent, or for a root commit the empty tree.
    pub fn before(target: &Target, commit: &Commit) -> Result<Self> {
        let git = target.git.as_ref().context("the target is not in git")?;
        let parent = commit.parent.as_deref().unwrap_or(git.empty_tree());
        Ok(Self {
            tip: Some(commit.id.clone()),
            ..Self::at(target, git, parent, parent.into())?
        })
    }

    pub(super) fn at(target: &Target, git: &Git, reference: &str, commit: String) -> Result<Self> {
        Ok(Self {
            reference: reference.into(),
            files: Tree::of_commit(git, &commit)?,
            commit,
            prefix: target.prefix(),
            git: git.clone(),
            tip: None,
        })
    }

    /// The target's files at the merge-base, relative to the target.
    pub fn tree(&self) -> Cow<'_, Tree> {
        if self.prefix.is_empty() {
            return Cow::Borrowed(&self.files);
        }
        let inside = self.files.below(self.prefix.trim_end_matches('/')).iter();
        let relative = |entry: &Entry| Entry {
            path: entry.path[self.prefix.len()..].into(),
            ..entry.clone()
        };
        Cow::Owned(inside.map(relative).collect())
    }
}

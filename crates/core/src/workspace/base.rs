//! The merge-base that `--base` names: the revision that a change cannot have touched.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};

use super::{Entry, Git, Target, Tree};
use crate::types::hinted;

const DEEPEN: &str = "this clone is shallow: run `git fetch --unshallow`, or set `fetch-depth: 0` on actions/checkout (`GIT_DEPTH: 0` on GitLab)";

/// The merge-base that a change is measured from.
pub struct Base {
    pub reference: String,
    pub commit: String,
    /// The whole repository at that commit, relative to its top.
    pub(super) files: Tree,
    /// The target's path from the top, empty or ending in `/`.
    prefix: String,
    pub(super) git: Git,
}

impl Base {
    pub fn find(target: &Target, reference: &str) -> Result<Self> {
        let Some(git) = target.git.clone() else {
            bail!(hinted(
                "`--base` needs the target to be in a git repository",
                "leave it out to inspect every file"
            ));
        };
        let advice = |otherwise: String| match git.repository().common_dir.join("shallow").exists()
        {
            true => DEEPEN.to_owned(),
            false => otherwise,
        };
        let Some(tip) = git.commit(reference)? else {
            let fetch =
                "fetch it first, as with `git fetch origin main`, and name it as `origin/main`";
            bail!(hinted(
                format!("`{reference}` is not a commit in this repository"),
                advice(fetch.into())
            ));
        };
        let Some(commit) = git.ask(["merge-base", &tip, "HEAD"])? else {
            let related = "name a branch that this one was started from";
            bail!(hinted(
                format!("`{reference}` and HEAD have no commit in common"),
                advice(related.into())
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

    pub(super) fn at(target: &Target, git: &Git, reference: &str, commit: String) -> Result<Self> {
        Ok(Self {
            reference: reference.into(),
            files: Tree::of_commit(git, &commit)?,
            commit,
            prefix: target.prefix(),
            git: git.clone(),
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

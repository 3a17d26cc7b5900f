//! The commits of a target's repository. Each is measured from its first parent, so a merge counts
//! as all that it brought in.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::base::DEEPEN;
use super::{Git, Target};
use crate::types::hinted;
use crate::types::redact::redact;
use crate::types::text::one_line;

const MAX_TEXT_CHARS: usize = 200;
const SHORT_ID_CHARS: usize = 10;

/// One commit, as a replay's JSON has it. Its texts are redacted.
#[derive(Clone, Debug, Serialize)]
pub struct Commit {
    pub id: String,
    /// The first. A root commit has none.
    pub parent: Option<String>,
    pub is_merge: bool,
    pub author: String,
    pub committed: Option<Timestamp>,
    pub subject: String,
}

impl Commit {
    pub fn short_id(&self) -> &str {
        self.id.get(..SHORT_ID_CHARS).unwrap_or(&self.id)
    }

    fn parse(line: &str) -> Option<Self> {
        let [id, parents, time, author, subject] = Vec::from_iter(line.splitn(5, '\0'))[..] else {
            return None;
        };
        // A secret that was cut in two would no longer be recognised.
        let clean = |text| one_line(&redact(text), MAX_TEXT_CHARS);
        let (mut parents, seconds) = (parents.split_whitespace(), time.parse().ok());
        Some(Self {
            id: id.into(),
            parent: parents.next().map(Into::into),
            is_merge: parents.next().is_some(),
            author: clean(author),
            committed: seconds.and_then(|seconds| Timestamp::from_second(seconds).ok()),
            subject: clean(subject),
        })
    }
}

impl Target {
    /// The latest commits on HEAD's line of first parents, newest first. If the target is a folder
    /// in its repository, only those that change it count. There is at least one.
    pub fn last_commits(&self, most: usize) -> Result<Vec<Commit>> {
        let (git, head) = self.history()?;
        let folder = (!self.prefix().is_empty()).then_some(".");
        let commits = git.list_commits(&head, most, folder)?;
        ensure!(
            !commits.is_empty(),
            hinted(
                format!("no commit changes the target `{}`", self.root.display()),
                "commit it first, or name a folder that has a history with `--target`"
            )
        );
        Ok(commits)
    }

    /// `name` is anything that git takes for a commit.
    pub fn commit_named(&self, name: &str) -> Result<Commit> {
        let (git, _) = self.history()?;
        let Some(id) = git.commit(name)? else {
            bail!(hinted(
                format!("`{name}` is not a commit in this repository"),
                git.advice("`git log --oneline` lists the commits; fetch one that is missing")
            ));
        };
        (git.list_commits(&id, 1, None)?.pop()).with_context(|| format!("git cannot read `{name}`"))
    }

    /// Its repository and HEAD.
    fn history(&self) -> Result<(&Git, String)> {
        let lacks = |why: &str| {
            hinted(
                format!("the target `{}` has no history: {why}", self.root.display()),
                "use a clone of the project's git repository",
            )
        };
        let git = (self.git.as_ref()).ok_or_else(|| lacks("it is not in a git repository"))?;
        let head = git.head()?;
        Ok((git, head.ok_or_else(|| lacks("nothing is committed yet"))?))
    }
}

impl Git {
    /// `tip` is an id.
    fn list_commits(&self, tip: &str, most: usize, folder: Option<&str>) -> Result<Vec<Commit>> {
        let limit = format!("--max-count={}", most.min(i32::MAX as usize));
        let format = "--format=%H%x00%P%x00%ct%x00%aN%x00%s";
        let mut args = vec!["rev-list", "--first-parent", "--encoding=UTF-8", format];
        args.extend([limit.as_str(), tip, "--"].into_iter().chain(folder));
        let listing = self.run(args)?;
        let listing = String::from_utf8_lossy(&listing);
        // A heading of git's own comes before each line.
        let commits = Vec::from_iter(listing.lines().filter_map(Commit::parse));
        // git shows the oldest commit of a shallow clone as one that added every file.
        if let Some(oldest) = commits.last().filter(|it| it.parent.is_none()) {
            let id = oldest.short_id();
            ensure!(
                !self.had_parents(&oldest.id)?,
                hinted(
                    format!("the history is cut off at `{id}`, so what it changed is not known"),
                    DEEPEN
                )
            );
        }
        Ok(commits)
    }
}

#[cfg(fuzzing)]
pub fn read_commit(line: &str) -> Option<Commit> {
    Commit::parse(line)
}

//! Which commit last changed some lines of a file on disk. Where git cannot know, no commit is named.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::git::{Git, LoggedCall};
use super::run_within;
use crate::types::night::{LineCommit, NoCommit};
use crate::types::text::one_line;

const MAX_NAME_CHARS: usize = 200;

impl Git {
    /// The latest commit among those of the lines. `file` is an absolute path.
    pub fn blame(
        &self,
        file: &Path,
        lines: RangeInclusive<u32>,
        deadline: Duration,
    ) -> Result<Result<LineCommit, NoCommit>> {
        let mut command = self.command([
            "blame",
            // This lists a commit before its ancestors, and holds no code.
            "--incremental",
            // Each of these undoes a setting: a program to run, a file to read, another output.
            "--no-textconv",
            "--no-ignore-revs-file",
            "--no-root",
            "--encoding=UTF-8",
            &format!("-L{},{}", lines.start(), lines.end()),
            "--",
        ]);
        command.arg(file);
        let _call = LoggedCall::of(&command);
        let listing = match run_within(&mut command, deadline) {
            Ok(listing) => listing,
            Err(_) if !self.tracks(file)? => return Ok(Err(NoCommit::Untracked)),
            Err(_) if self.head()?.is_none() => return Ok(Err(NoCommit::Uncommitted)),
            Err(_) if self.checkout.partial => return Ok(Err(NoCommit::PartialClone)),
            Err(error) => return Err(error),
        };
        let (commit, is_boundary) =
            first_entry(&listing).context("`git blame` gave no commit and author")?;
        Ok(match commit.id.bytes().all(|digit| digit == b'0') {
            true => Err(NoCommit::Uncommitted),
            // Git gives the oldest commit that it has all the lines that are older still.
            false if is_boundary && self.had_parents(&commit.id)? => Err(NoCommit::ShallowClone),
            false => Ok(commit),
        })
    }

    fn tracks(&self, file: &Path) -> Result<bool> {
        let mut command = self.command(["ls-files", "--"]);
        command.env("GIT_LITERAL_PATHSPECS", "1").arg(file);
        Ok(!Self::finish(command, &[])?.is_empty())
    }

    /// The object names its parents even where a clone has cut them off.
    pub(super) fn had_parents(&self, commit: &str) -> Result<bool> {
        let object = self.run(["cat-file", "commit", commit])?;
        let second = object.split(|byte| *byte == b'\n').nth(1);
        Ok(second.is_some_and(|line| line.starts_with(b"parent ")))
    }
}

/// Also says whether the history ends at that commit.
fn first_entry(listing: &str) -> Option<(LineCommit, bool)> {
    let mut lines = listing.split('\n');
    let (id, _) = lines.next()?.split_once(' ')?;
    let headers = Vec::from_iter(lines.take_while(|line| !line.starts_with("filename ")));
    let header = |name: &str| {
        let mut values = headers.iter().filter_map(|line| line.split_once(' '));
        values.find_map(|(key, value)| (key == name).then_some(value))
    };
    let seconds = header("author-time").and_then(|time| time.parse().ok());
    let email = header("author-mail")?.trim_matches(['<', '>']);
    let commit = LineCommit {
        id: id.into(),
        author: one_line(header("author")?, MAX_NAME_CHARS),
        email: one_line(email, MAX_NAME_CHARS),
        authored: seconds.and_then(|seconds| Timestamp::from_second(seconds).ok()),
        subject: one_line(header("summary").unwrap_or_default(), MAX_NAME_CHARS),
    };
    Some((commit, headers.contains(&"boundary")))
}

#[cfg(fuzzing)]
pub fn read_blame(listing: &str) -> Option<(LineCommit, bool)> {
    first_entry(listing)
}

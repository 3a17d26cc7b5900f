//! A new finding's commit, author and owners, in the words that every form of the page uses.

use doublecheck_core::types::night::{Attribution, NoCommit};

const ID_DIGITS: usize = 12;

/// `0123456789ab by Ada <ada@example.com>, 2026-01-31: Retry`, or why no commit is named.
pub fn commit(attribution: &Attribution) -> String {
    let Some(commit) = &attribution.commit else {
        return absence(attribution.no_commit.unwrap_or(NoCommit::Failed)).into();
    };
    let id = commit.id.get(..ID_DIGITS).unwrap_or(&commit.id);
    let day = commit
        .authored
        .map(|at| at.strftime(", %Y-%m-%d").to_string());
    let (author, email, day) = (&commit.author, &commit.email, day.unwrap_or_default());
    format!("{id} by {author} <{email}>{day}: {}", commit.subject)
}

fn absence(reason: NoCommit) -> &'static str {
    match reason {
        NoCommit::NoLine => "none, as the finding has no line",
        NoCommit::Untracked => "none, as git does not track the file",
        NoCommit::Uncommitted => "none, as the code is not committed yet",
        NoCommit::FileChanged => "unknown, as the file changed after it was inspected",
        NoCommit::ShallowClone => "unknown, as the history of a shallow clone ends too early",
        NoCommit::PartialClone => "unknown, as a partial clone lacks the file's history",
        NoCommit::Failed => "unknown, as git blame failed",
    }
}

/// Each fact with its name.
pub fn facts(attribution: &Attribution) -> Vec<(&'static str, String)> {
    let owners = match &attribution.owners[..] {
        [] => None,
        [owner] => Some(("owner", owner.clone())),
        owners => Some(("owners", owners.join(" "))),
    };
    let commit = ("commit", commit(attribution));
    [commit].into_iter().chain(owners).collect()
}

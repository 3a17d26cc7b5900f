//! What posting needs of a forge. An implementation knows its API, and nothing of findings.

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;

use super::diff::{Place, PullDiff};

/// A service that hosts pull requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Forge {
    /// Reads GITHUB_TOKEN or GH_TOKEN, GITHUB_REPOSITORY, GITHUB_API_URL and GITHUB_EVENT_PATH
    Github,
    /// Reads GITLAB_TOKEN, CI_API_V4_URL, CI_PROJECT_ID and CI_MERGE_REQUEST_IID
    Gitlab,
}

impl fmt::Display for Forge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Github => "GitHub",
            Self::Gitlab => "GitLab",
        })
    }
}

impl Forge {
    /// What a token must have to post, in words that follow "a token that has".
    pub fn permission(self) -> &'static str {
        match self {
            Self::Github => "`pull-requests: write`",
            Self::Gitlab => "the scope `api` and at least the Reporter role",
        }
    }
}

/// A pull request and all that was said on it.
pub struct Conversation {
    pub head: String,
    /// Who opened it.
    pub author: Option<String>,
    /// The name under which the token writes.
    pub login: String,
    /// A thread's first comment comes before its replies.
    pub comments: Vec<Comment>,
}

/// Something that an account wrote on a pull request.
pub struct Comment {
    pub id: u64,
    pub kind: CommentKind,
    pub body: String,
    /// A deleted account has none.
    pub user: Option<User>,
    /// The first comment of its thread, if it is a reply.
    pub reply_to: Option<u64>,
    /// The commit that an inline comment was made on.
    pub made_on: Option<String>,
    /// The latest commit in which the forge knows an inline comment's lines, and those lines.
    pub shown_at: Option<(String, Place)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CommentKind {
    Inline,
    Review,
    Plain,
}

/// An account on a forge.
pub struct User {
    pub id: u64,
    pub name: String,
    /// False also where a comment does not say, which leaves it to [`Pull::access`].
    pub is_bot: bool,
}

/// What an account is to a repository.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Writer,
    Reader,
    Bot,
}

/// An inline comment that is yet to be posted.
pub struct Draft {
    pub place: Place,
    pub body: String,
}

/// New inline comments on one commit.
pub struct Review<'a> {
    pub commit: &'a str,
    pub opening: &'a str,
    pub drafts: Vec<Draft>,
    /// All of it as one comment, for a forge that takes a review whole or not at all.
    pub in_one_body: String,
}

/// One pull request or merge request.
pub trait Pull {
    /// How many lines above and below its comment a suggestion may name. With `None`, it replaces
    /// exactly the lines that its comment is on.
    const SUGGESTION_REACH: Option<u32>;

    /// As the forge writes it: `acme/app#7`.
    fn name(&self) -> String;

    /// The commit that the CI job was started for.
    fn reviewed(&self) -> Option<&str>;

    async fn conversation(&self) -> Result<Conversation>;

    /// Whether `commit` merges `head` into another. One that the forge does not show does not.
    async fn merges(&self, commit: &str, head: &str) -> bool;

    /// What a review of `commit` is placed in. Only files whose path `needs_id` must have their ids.
    async fn diff(&self, commit: &str, needs_id: &dyn Fn(&str) -> bool) -> Result<PullDiff>;

    async fn access(&self, user: &User) -> Result<Access>;

    /// Adds the index of each draft that became a comment to `taken`, even if it then fails.
    async fn review(
        &self,
        review: Review<'_>,
        diff: &PullDiff,
        taken: &mut Vec<usize>,
    ) -> Result<()>;

    async fn comment(&self, body: &str) -> Result<()>;

    async fn edit(&self, comment: &Comment, body: &str) -> Result<()>;

    /// Markdown that is inert on GitHub, made inert here too. Doing it twice changes nothing more.
    fn inert(body: String) -> String {
        body
    }
}

//! A merge request on GitLab.

use std::cell::OnceCell;

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use sha1::{Digest, Sha1};

use super::api::{Api, Refused, Service, segment};
use super::diff::{Place, PullDiff, PullFile, Row, Side};
use super::forge::{Access, Comment, CommentKind, Conversation, Forge, Pull, Review, User};
use super::gitlab_text;
use doublecheck_core::types::text::printable;
use doublecheck_core::types::{Environment, hinted};

/// The lowest role that can push.
const DEVELOPER: u64 = 30;
const SERVICE: Service = Service {
    forge: Forge::Gitlab,
    token_variables: &["GITLAB_TOKEN"],
    url_variable: "CI_API_V4_URL",
    default_url: None,
    project_variable: "CI_PROJECT_ID",
    headers: &[],
};

/// A merge request, and the way to it.
pub struct GitLab<'a> {
    api: Api<'a>,
    /// A number, or `GROUP/NAME`.
    project: String,
    number: u64,
    reviewed: Option<String>,
    /// The one whose diff was read.
    version: OnceCell<Version>,
}

/// A merge request's diff after one push.
#[derive(Deserialize)]
struct Version {
    id: u64,
    base_commit_sha: Option<String>,
    start_commit_sha: Option<String>,
    head_commit_sha: Option<String>,
}

#[derive(Deserialize)]
struct VersionDiff {
    /// The number of files, with `+` after it if there are more than GitLab keeps.
    real_size: Option<String>,
    diffs: Vec<ListedFile>,
}

#[derive(Deserialize)]
struct ListedFile {
    old_path: String,
    new_path: String,
    deleted_file: bool,
    diff: Option<String>,
}

#[derive(Deserialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    body: Option<String>,
    author: Option<Author>,
    /// GitLab wrote it, under the name of whoever caused it.
    system: bool,
    /// Only the project's members may read it, and the summary repeats a waiver to everyone.
    #[serde(default)]
    internal: bool,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct Author {
    id: u64,
    username: String,
}

#[derive(Deserialize)]
struct Position {
    head_sha: Option<String>,
    new_path: Option<String>,
    new_line: Option<u32>,
}

impl Note {
    fn read(self, first_of_thread: u64) -> Comment {
        let shown_at = |position: Position| {
            let place = Place {
                path: position.new_path?,
                side: Side::New,
                first: position.new_line?,
                last: position.new_line?,
            };
            Some((position.head_sha?, place))
        };
        Comment {
            id: self.id,
            kind: match self.position {
                Some(_) => CommentKind::Inline,
                None => CommentKind::Plain,
            },
            body: self.body.unwrap_or_default(),
            user: self.author.map(|author| User {
                id: author.id,
                name: author.username,
                is_bot: false,
            }),
            reply_to: Some(first_of_thread).filter(|first| *first != self.id),
            made_on: None,
            shown_at: self.position.and_then(shown_at),
        }
    }
}

impl<'a> GitLab<'a> {
    pub fn find(env: &Environment, number: Option<u64>, warn: &'a dyn Fn(&str)) -> Result<Self> {
        // A fork's pipeline runs in the fork, and its merge request is in the parent.
        let project = (env
            .text("CI_MERGE_REQUEST_PROJECT_ID")
            .or(env.text("CI_PROJECT_ID")))
        .filter(|it| !matches!(*it, "." | ".."))
        .ok_or_else(|| {
            hinted(
                "CI_PROJECT_ID names no project",
                "set it to the project's number, or to `GROUP/NAME`",
            )
        })?;
        let of_pipeline = env
            .text("CI_MERGE_REQUEST_IID")
            .and_then(|it| it.parse().ok());
        let number = number.or(of_pipeline).ok_or_else(|| {
            hinted(
                "no merge request is named",
                "run this in a merge request pipeline, or give `--pull-request N`",
            )
        })?;
        // Only a merged results pipeline sets the first, and its own commit is a merge.
        let reviewed = (env.text("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"))
            .or(env.text("CI_COMMIT_SHA"))
            .filter(|_| of_pipeline == Some(number));
        Ok(Self {
            api: Api::new(&SERVICE, env, warn)?,
            project: project.into(),
            number,
            reviewed: reviewed.map(String::from),
            version: OnceCell::new(),
        })
    }

    fn path(&self, rest: &str) -> String {
        format!("projects/{}/{rest}", segment(&self.project))
    }

    fn own_path(&self, rest: &str) -> String {
        self.path(&format!("merge_requests/{}{rest}", self.number))
    }

    /// A diff names none, so each takes a call. A submodule has none.
    async fn blob_id(&self, path: &str, commit: &str) -> Result<Option<String>> {
        let path = self.path(&format!("repository/files/{}", segment(path)));
        let mut url = self.api.url(&path);
        url.query_pairs_mut().append_pair("ref", commit);
        let found = self.api.find(Method::HEAD, url).await?;
        Ok(found
            .and_then(|(headers, _)| Some(headers.get("x-gitlab-blob-id")?.to_str().ok()?.into())))
    }

    fn position(&self, place: &Place, diff: &PullDiff) -> Option<Value> {
        let (version, rows) = (self.version.get()?, diff.rows(place)?);
        let (first, last) = (rows.first()?, rows.last()?);
        let mut position = json!({
            "position_type": "text",
            "base_sha": version.base_commit_sha,
            "start_sha": version.start_commit_sha,
            "head_sha": version.head_commit_sha,
            "old_path": diff.former_path(&place.path),
            "new_path": place.path,
        });
        // A line has a number for each file that it is in, and must have no other.
        if last.is_unchanged || place.side == Side::Old {
            position["old_line"] = last.old.into();
        }
        if place.side == Side::New {
            position["new_line"] = last.new.into();
        }
        let end = |row: &Row| {
            let code = format!("{:x}_{}_{}", Sha1::digest(&place.path), row.old, row.new);
            let is_added = place.side == Side::New && !row.is_unchanged;
            json!({"line_code": code, "type": if is_added { "new" } else { "old" }})
        };
        if place.first < place.last {
            position["line_range"] = json!({"start": end(first), "end": end(last)});
        }
        Some(position)
    }
}

impl Pull for GitLab<'_> {
    const SUGGESTION_REACH: Option<u32> = Some(100);

    fn name(&self) -> String {
        format!("{}!{}", printable(&self.project), self.number)
    }

    fn reviewed(&self) -> Option<&str> {
        self.reviewed.as_deref()
    }

    async fn conversation(&self) -> Result<Conversation> {
        let login = self.api.get::<Author>("user").await?.username;
        let request: Value = self.api.get(&self.own_path("")).await?;
        let head = request["sha"].as_str();
        let head = head.context("GitLab names no head commit for the merge request")?;
        let mut comments = Vec::new();
        for Discussion { notes } in self.api.list(&self.own_path("/discussions")).await? {
            let first = notes.first().map_or(0, |note| note.id);
            let written = notes
                .into_iter()
                .filter(|note| !note.system && !note.internal);
            comments.extend(written.map(|note| note.read(first)));
        }
        Ok(Conversation {
            head: head.into(),
            author: request["author"]["username"].as_str().map(String::from),
            login,
            comments,
        })
    }

    async fn merges(&self, commit: &str, head: &str) -> bool {
        let path = self.path(&format!("repository/commits/{}", segment(commit)));
        let shown = self.api.get::<Value>(&path).await;
        shown.is_ok_and(|commit| commit["parent_ids"][1] == head)
    }

    async fn diff(&self, commit: &str, needs_id: &dyn Fn(&str) -> bool) -> Result<PullDiff> {
        // The newest comes first. Unlike `/diffs`, a version cannot change while it is read.
        let versions: Vec<Version> = self.api.list(&self.own_path("/versions")).await?;
        let is_of_commit = |it: &Version| it.head_commit_sha.as_deref() == Some(commit);
        let index = versions.iter().position(is_of_commit).unwrap_or(0);
        let version = versions.into_iter().nth(index).ok_or_else(|| {
            hinted(
                "GitLab has not yet prepared the merge request's diff",
                "run this again in a moment",
            )
        })?;
        let version = self.version.get_or_init(|| version);
        let head = version.head_commit_sha.as_deref().unwrap_or(commit);
        let path = self.own_path(&format!("/versions/{}", version.id));
        let VersionDiff { real_size, diffs } = self.api.get(&path).await?;
        let is_whole = real_size.is_none_or(|size| size.parse() == Ok(diffs.len()));
        let mut files = Vec::new();
        for file in diffs {
            let id = if file.deleted_file {
                Some(String::new())
            } else if needs_id(&file.new_path) || needs_id(&file.old_path) {
                self.blob_id(&file.new_path, head).await?
            } else {
                None
            };
            files.push(PullFile {
                former_path: Some(file.old_path).filter(|old| *old != file.new_path),
                path: file.new_path,
                id,
                hunks: file.diff.unwrap_or_default(),
            });
        }
        Ok(PullDiff::new(files, is_whole))
    }

    async fn access(&self, user: &User) -> Result<Access> {
        let url = self
            .api
            .url(&self.path(&format!("members/all/{}", user.id)));
        let member = self.api.find(Method::GET, url).await?;
        let can_push = member.is_some_and(|(_, member)| {
            member["state"] == "active" && member["access_level"].as_u64() >= Some(DEVELOPER)
        });
        if !can_push {
            return Ok(Access::Reader);
        }
        let account: Value = self.api.get(&format!("users/{}", user.id)).await?;
        Ok(match account["bot"] == true {
            true => Access::Bot,
            false => Access::Writer,
        })
    }

    async fn review(
        &self,
        review: Review<'_>,
        diff: &PullDiff,
        taken: &mut Vec<usize>,
    ) -> Result<()> {
        let path = self.own_path("/discussions");
        for (index, draft) in review.drafts.iter().enumerate() {
            let position = self.position(&draft.place, diff);
            let position = position.expect("a draft is placed in the diff that was read");
            let thread = json!({"body": draft.body, "position": position});
            let Err(error) = self.api.write(Method::POST, &path, thread).await else {
                taken.push(index);
                continue;
            };
            let Some(refused @ Refused::Invalid(_)) = error.downcast_ref() else {
                return Err(error);
            };
            (self.api.warn)(&format!(
                "a thread was refused, so its finding is in the summary only: {refused}"
            ));
        }
        Ok(())
    }

    async fn comment(&self, body: &str) -> Result<()> {
        let path = self.own_path("/notes");
        self.api
            .write(Method::POST, &path, json!({"body": body}))
            .await
    }

    async fn edit(&self, comment: &Comment, body: &str) -> Result<()> {
        let path = self.own_path(&format!("/notes/{}", comment.id));
        self.api
            .write(Method::PUT, &path, json!({"body": body}))
            .await
    }

    fn inert(body: String) -> String {
        gitlab_text::inert(&body)
    }
}

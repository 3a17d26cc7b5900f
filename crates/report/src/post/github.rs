//! A pull request on GitHub.

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::{Api, Refused, Service, segment};
use super::diff::{Place, PullDiff, PullFile, Side};
use super::forge::{Access, Comment, CommentKind, Conversation, Draft, Forge, Pull, Review, User};
use doublecheck_core::types::{Environment, hinted};
use doublecheck_core::workspace::files;

const MAX_EVENT_BYTES: u64 = 32 << 20;
/// GitHub lists no more.
const MAX_FILES: usize = 3000;
const SERVICE: Service = Service {
    forge: Forge::Github,
    token_variables: &["GITHUB_TOKEN", "GH_TOKEN"],
    url_variable: "GITHUB_API_URL",
    default_url: Some("https://api.github.com"),
    project_variable: "GITHUB_REPOSITORY",
    headers: &[
        ("accept", "application/vnd.github+json"),
        ("x-github-api-version", "2022-11-28"),
    ],
};

/// A pull request, and the way to it.
pub struct GitHub<'a> {
    api: Api<'a>,
    /// `OWNER/NAME`
    repository: String,
    number: u64,
    /// The commit that the workflow was started for. `GITHUB_SHA` is a merge commit instead.
    reviewed: Option<String>,
}

#[derive(Deserialize)]
struct ListedComment {
    id: u64,
    body: Option<String>,
    /// Null for a deleted account.
    user: Value,
    in_reply_to_id: Option<u64>,
    original_commit_id: Option<String>,
    commit_id: Option<String>,
    path: Option<String>,
    side: Option<String>,
    start_line: Option<u32>,
    /// An outdated comment has none.
    line: Option<u32>,
}

#[derive(Deserialize)]
struct ListedFile {
    filename: String,
    previous_filename: Option<String>,
    status: Option<String>,
    sha: Option<String>,
    patch: Option<String>,
}

impl ListedComment {
    fn read(self, kind: CommentKind) -> Comment {
        let place = self.path.zip(self.line).map(|(path, last)| Place {
            path,
            side: match self.side.as_deref() {
                Some("RIGHT") => Side::New,
                _ => Side::Old,
            },
            first: self.start_line.unwrap_or(last),
            last,
        });
        Comment {
            id: self.id,
            kind,
            body: self.body.unwrap_or_default(),
            user: self.user["login"].as_str().map(|name| User {
                id: self.user["id"].as_u64().unwrap_or_default(),
                name: name.into(),
                is_bot: self.user["type"] == "Bot",
            }),
            reply_to: self.in_reply_to_id,
            made_on: self.original_commit_id,
            shown_at: self.commit_id.zip(place),
        }
    }
}

impl<'a> GitHub<'a> {
    pub fn find(env: &Environment, number: Option<u64>, warn: &'a dyn Fn(&str)) -> Result<Self> {
        let is_name = |part: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            !matches!(part, "" | "." | "..") && part.chars().all(allowed)
        };
        let is_repository = |text: &&str| {
            text.split_once('/')
                .is_some_and(|(owner, name)| is_name(owner) && is_name(name))
        };
        let repository = env
            .text("GITHUB_REPOSITORY")
            .filter(is_repository)
            .ok_or_else(|| {
                hinted(
                    "GITHUB_REPOSITORY names no repository",
                    "set it to `OWNER/NAME`",
                )
            })?;
        let event = match env.path("GITHUB_EVENT_PATH") {
            Some(path) => {
                let read = || -> Result<Value> {
                    Ok(serde_json::from_str(&files::decode(&files::read(
                        &path,
                        MAX_EVENT_BYTES,
                    )?)?)?)
                };
                read().with_context(|| {
                    format!("cannot read GITHUB_EVENT_PATH (`{}`)", path.display())
                })?
            }
            None => Value::Null,
        };
        let (pull, issue) = (&event["pull_request"], &event["issue"]);
        let commented = issue.get("pull_request").and(issue["number"].as_u64());
        let of_event = pull["number"]
            .as_u64()
            .or(event["number"].as_u64())
            .or(commented);
        let number = number.or(of_event).ok_or_else(|| {
            hinted(
                "no pull request is named",
                "run this for a `pull_request` event, or give `--pull-request N`",
            )
        })?;
        let reviewed = pull["head"]["sha"]
            .as_str()
            .filter(|_| of_event == Some(number));
        Ok(Self {
            api: Api::new(&SERVICE, env, warn)?,
            repository: repository.into(),
            number,
            reviewed: reviewed.map(String::from),
        })
    }

    /// The API's path for something in its repository.
    fn path(&self, rest: &str) -> String {
        format!("repos/{}/{rest}", self.repository)
    }

    fn own_path(&self, kind: &str, rest: &str) -> String {
        self.path(&format!("{kind}/{}{rest}", self.number))
    }

    async fn login(&self) -> Result<String> {
        match self.api.get::<Value>("user").await {
            Ok(user) => {
                let login = user["login"].as_str();
                return Ok(login.context("GitHub names no user for the token")?.into());
            }
            Err(error) if error.is::<Refused>() => {}
            Err(error) => return Err(error),
        }
        // An app's token, as Actions' own is, has no user. GraphQL names its bot.
        let mut url = self.api.url("graphql");
        url.set_path(&url.path().replace("/api/v3/graphql", "/api/graphql"));
        let query = json!({"query": "{viewer{login}}"});
        // Under a wrong name its comments are not known again, so an outage is no reason to guess.
        let answer = match self.api.send(Method::POST, url, Some(&query)).await {
            Ok((_, body)) => body,
            Err(error) if error.is::<Refused>() => Value::Null,
            Err(error) => return Err(error),
        };
        let login = answer["data"]["viewer"]["login"].as_str();
        let login = login.unwrap_or_else(|| {
            (self.api.warn)(
                "GitHub does not say who owns the token, so it is assumed to be the token of GitHub Actions",
            );
            "github-actions"
        });
        Ok(format!("{}[bot]", login.trim_end_matches("[bot]")))
    }

    /// Says whether GitHub took the review.
    async fn submit(&self, review: Value, otherwise: &str) -> Result<bool> {
        let path = self.own_path("pulls", "/reviews");
        let Err(error) = self.api.write(Method::POST, &path, review).await else {
            return Ok(true);
        };
        let Some(refused @ Refused::Invalid(_)) = error.downcast_ref() else {
            return Err(error);
        };
        (self.api.warn)(&format!(
            "the review was refused, so {otherwise}: {refused}"
        ));
        Ok(false)
    }
}

fn review_comment(Draft { place, body }: &Draft) -> Value {
    let side = match place.side {
        Side::Old => "LEFT",
        Side::New => "RIGHT",
    };
    let mut comment = json!({"path": place.path, "side": side, "line": place.last, "body": body});
    if place.first < place.last {
        (comment["start_line"], comment["start_side"]) = (place.first.into(), side.into());
    }
    comment
}

impl Pull for GitHub<'_> {
    const SUGGESTION_REACH: Option<u32> = None;

    fn name(&self) -> String {
        format!("{}#{}", self.repository, self.number)
    }

    fn reviewed(&self) -> Option<&str> {
        self.reviewed.as_deref()
    }

    async fn conversation(&self) -> Result<Conversation> {
        let pull: Value = self.api.get(&self.own_path("pulls", "")).await?;
        let head = pull["head"]["sha"].as_str();
        let head = head.context("GitHub names no head commit for the pull request")?;
        let login = self.login().await?;
        let mut comments = Vec::new();
        for (kind, path) in [
            (CommentKind::Inline, self.own_path("pulls", "/comments")),
            (CommentKind::Review, self.own_path("pulls", "/reviews")),
            (CommentKind::Plain, self.own_path("issues", "/comments")),
        ] {
            let listed = self.api.list::<ListedComment>(&path).await?;
            comments.extend(listed.into_iter().map(|it| it.read(kind)));
        }
        Ok(Conversation {
            head: head.into(),
            author: pull["user"]["login"].as_str().map(String::from),
            login,
            comments,
        })
    }

    async fn merges(&self, commit: &str, head: &str) -> bool {
        let path = self.path(&format!("git/commits/{}", segment(commit)));
        let shown = self.api.get::<Value>(&path).await;
        shown.is_ok_and(|commit| commit["parents"][1]["sha"] == head)
    }

    async fn diff(&self, _: &str, _: &dyn Fn(&str) -> bool) -> Result<PullDiff> {
        let listed = self.api.list(&self.own_path("pulls", "/files")).await?;
        let is_whole = listed.len() < MAX_FILES;
        let file = |file: ListedFile| PullFile {
            path: file.filename,
            former_path: file.previous_filename,
            id: match file.status.as_deref() {
                Some("removed") => Some(String::new()),
                _ => file.sha,
            },
            hunks: file.patch.unwrap_or_default(),
        };
        Ok(PullDiff::new(
            listed.into_iter().map(file).collect(),
            is_whole,
        ))
    }

    async fn access(&self, user: &User) -> Result<Access> {
        let path = self.path(&format!("collaborators/{}/permission", segment(&user.name)));
        let answer: Value = self.api.get(&path).await?;
        // Here the role `maintain` reads as `write`, and `triage` as `read`.
        Ok(match answer["permission"].as_str() {
            Some("admin" | "write") => Access::Writer,
            _ => Access::Reader,
        })
    }

    async fn review(&self, review: Review<'_>, _: &PullDiff, taken: &mut Vec<usize>) -> Result<()> {
        let saying = |body| json!({"commit_id": review.commit, "event": "COMMENT", "body": body});
        let mut whole = saying(review.opening);
        whole["comments"] = review.drafts.iter().map(review_comment).collect();
        if self
            .submit(whole, "its findings go in the review's body")
            .await?
        {
            taken.extend(0..review.drafts.len());
            return Ok(());
        }
        let bare = saying(&review.in_one_body);
        self.submit(bare, "its findings are in the summary only")
            .await
            .map(drop)
    }

    async fn comment(&self, body: &str) -> Result<()> {
        let path = self.own_path("issues", "/comments");
        self.api
            .write(Method::POST, &path, json!({"body": body}))
            .await
    }

    async fn edit(&self, comment: &Comment, body: &str) -> Result<()> {
        let kind = match comment.kind {
            CommentKind::Plain => "issues",
            CommentKind::Inline | CommentKind::Review => "pulls",
        };
        let path = self.path(&format!("{kind}/comments/{}", comment.id));
        self.api
            .write(Method::PATCH, &path, json!({"body": body}))
            .await
    }
}

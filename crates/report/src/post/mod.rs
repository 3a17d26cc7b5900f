//! Posts a run on a GitHub pull request: one review, and one summary that is edited in place.
//! All that it remembers is in its own comments.

mod against_pull;
mod api;
mod diff;
mod pull;
mod record;
mod summary;

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use self::against_pull::{RunAgainstPull, Tracked};
use self::api::{GitHubApi, Refused};
use self::diff::PullDiff;
use self::pull::Pull;
use self::record::{Holds, Marker};
use crate::markdown::{self, BoundedMarkdown};
use crate::{Redacted, published, same_place};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{Environment, Finding, hinted, life};

/// GitHub refuses 65,536 characters.
const MAX_BODY_BYTES: usize = 65_000;
/// Only the most severe get a comment of their own: a large review can time out.
const MAX_COMMENTS: usize = 50;

/// Whether the token was allowed to post.
pub enum PostResult {
    /// What was done, in a line.
    Posted(String),
    /// The token may not write, as on a pull request from a fork. It holds GitHub's answer.
    ReadOnly(String),
}

#[derive(Deserialize)]
struct Comment {
    id: u64,
    body: Option<String>,
    /// Null for a deleted account.
    user: Value,
    /// What an inline comment was made on.
    original_commit_id: Option<String>,
}

/// One of our own comments or reviews.
struct Ours {
    id: u64,
    holds: Holds,
    text: String,
}

struct Poster<'a> {
    run: &'a Redacted,
    api: GitHubApi<'a>,
    pull: Pull,
    warn: &'a dyn Fn(&str),
}

/// The pull request as it stands.
struct Thread {
    /// What a review is made on.
    commit: String,
    /// The run's own commit, if that is not the head.
    outdated: Option<String>,
    diff: PullDiff,
    /// Inline comments, then reviews, then plain comments.
    ours: Vec<Ours>,
}

pub async fn github(
    run: &Redacted,
    env: &Environment,
    number: Option<u64>,
    warn: &dyn Fn(&str),
) -> Result<PostResult> {
    ensure!(
        !run.staged,
        hinted(
            "that run inspected git's index, which is not what the pull request has",
            "push the commit, and post a run of `doublecheck check --base`"
        )
    );
    let poster = Poster {
        run,
        pull: Pull::find(env, number)?,
        api: GitHubApi::new(env, warn)?,
        warn,
    };
    let thread = poster.read().await?;
    match poster.write(thread).await {
        Ok(done) => Ok(PostResult::Posted(done)),
        Err(error) => match error.downcast_ref() {
            Some(refused @ Refused::Forbidden(_)) => Ok(PostResult::ReadOnly(refused.to_string())),
            _ => Err(error),
        },
    }
}

impl Poster<'_> {
    fn path(&self, kind: &str, rest: &str) -> String {
        self.pull
            .path(&format!("{kind}/{}{rest}", self.pull.number))
    }

    fn marked(&self, holds: Holds, text: &str) -> String {
        let target = self.run.prefix.clone();
        Marker { target, holds }.above(text.trim())
    }

    async fn read(&self) -> Result<Thread> {
        let pull: Value = self.api.get(&self.path("pulls", "")).await?;
        let head = pull["head"]["sha"]
            .as_str()
            .context("GitHub names no head for the pull request")?;
        let commit = self.pull.reviewed.as_deref().unwrap_or(head);
        let login = self.api.login().await?;
        // Anyone can copy a marker, so it counts only under our own name.
        let own = |comment: Comment| {
            let body = comment.body.filter(|_| comment.user["login"] == login)?;
            let (mut marker, text) = Marker::split(&body)?;
            if let Holds::Finding(record) = &mut marker.holds
                && comment.original_commit_id.as_deref() == Some(commit)
            {
                record.date(self.run);
            }
            (marker.target == self.run.prefix).then(|| Ours {
                id: comment.id,
                holds: marker.holds,
                text: text.into(),
            })
        };
        let mut ours = Vec::new();
        for (kind, list) in [
            ("pulls", "/comments"),
            ("pulls", "/reviews"),
            ("issues", "/comments"),
        ] {
            let comments = self.api.list(&self.path(kind, list)).await?;
            ours.extend(comments.into_iter().filter_map(&own));
        }
        let outdated = match (&self.pull.reviewed, &self.run.commit) {
            (Some(reviewed), _) => Some(reviewed).filter(|it| *it != head),
            (None, Some(own)) if !self.stands_for(own, head).await => Some(own),
            (None, _) => None,
        };
        Ok(Thread {
            outdated: outdated.cloned(),
            commit: commit.into(),
            diff: PullDiff::new(self.api.list(&self.path("pulls", "/files")).await?),
            ours,
        })
    }

    /// Whether `commit` is the head, or a merge of it such as GitHub makes for a workflow. One that
    /// GitHub does not show is neither.
    async fn stands_for(&self, commit: &str, head: &str) -> bool {
        if commit == head || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return commit == head;
        }
        let path = self.pull.path(&format!("git/commits/{commit}"));
        let shown = self.api.get::<Value>(&path).await;
        shown.is_ok_and(|commit| commit["parents"][1]["sha"] == head)
    }

    async fn write(&self, mut thread: Thread) -> Result<String> {
        let ours = std::mem::take(&mut thread.ours);
        let against_pull = RunAgainstPull::new(self.run, &thread.diff, thread.outdated.is_some());
        let (mut comments, mut refused, mut summary) = (Vec::new(), HashSet::new(), None);
        for Ours { id, holds, text } in ours {
            match holds {
                Holds::Finding(record) => comments.push((id, *record, text)),
                Holds::Refused(ids) => refused.extend(ids),
                Holds::Summary(records) => summary = summary.or(Some((id, records, text))),
            }
        }
        // All together, so that no finding repeats two of them.
        let records = comments.iter().map(|(_, record, _)| record);
        let records = records.chain(summary.iter().flat_map(|(_, records, _)| records));
        let mut inline = against_pull.track(records.cloned().collect());
        let earlier = inline.split_off(comments.len());
        let mut edited = 0;
        for ((id, before, text), Tracked { record, .. }) in comments.iter().zip(&inline) {
            if record != before {
                let text = text.trim_start_matches(before.state.banner()).trim();
                let text = format!("{}\n\n{text}", record.state.banner());
                let body = self.marked(Holds::Finding(record.clone().into()), &text);
                self.edit("pulls", *id, body).await?;
                edited += usize::from(record.state != before.state);
            }
        }
        let in_reviews = earlier.iter().filter(|it| refused.contains(&it.record.id));
        let posted: HashSet<_> = (inline.iter().chain(in_reviews))
            .filter_map(Tracked::as_new)
            .collect();
        let is_posted = |finding: &Finding| {
            posted.contains(&*finding.fingerprint)
                || life::names(finding).any(|name| refused.contains(name))
        };
        // A review that fails must not cost the summary, which then holds its findings.
        let review = self.review(&thread, &against_pull, is_posted).await;
        let added = match review {
            Err(error) if matches!(error.downcast_ref(), Some(Refused::Forbidden(_))) => {
                return Err(error);
            }
            Err(error) => Err(error),
            Ok(records) => {
                let number = records.len();
                inline.extend(records);
                Ok(number)
            }
        };

        let body = summary::body(
            self.run,
            &against_pull,
            thread.outdated.as_ref().unwrap_or(&thread.commit),
            &inline,
            &earlier,
        );
        let did = match summary
            .map(|(id, records, text)| (id, self.marked(Holds::Summary(records), &text)))
        {
            Some((_, before)) if before == body => "unchanged",
            Some((id, _)) => {
                self.edit("issues", id, body).await?;
                "edited"
            }
            None => {
                let path = self.path("issues", "/comments");
                self.api
                    .write(Method::POST, &path, json!({"body": body}))
                    .await?;
                "posted"
            }
        };
        Ok(format!(
            "{}#{}: {}, {edited} edited, summary {did}",
            self.pull.repository,
            self.pull.number,
            count(added?, "new comment")
        ))
    }

    async fn edit(&self, kind: &str, id: u64, body: String) -> Result<()> {
        let path = self.pull.path(&format!("{kind}/comments/{id}"));
        self.api
            .write(Method::PATCH, &path, json!({"body": body}))
            .await
    }

    /// Posts the findings that are new to the diff, and gives those that got a comment.
    async fn review(
        &self,
        thread: &Thread,
        against_pull: &RunAgainstPull<'_>,
        is_posted: impl Fn(&Finding) -> bool,
    ) -> Result<Vec<Tracked<'_>>> {
        let placed = published::new_findings(self.run)
            .into_iter()
            .filter_map(|found| {
                let path = published::repository_path(self.run, &found.1.path);
                Some((found, thread.diff.place(&path, found.1)?))
            });
        // Cut before those already posted are dropped, or each repeat would post fifty more.
        let (found, mut comments): (Vec<_>, Vec<_>) = placed
            .take(MAX_COMMENTS)
            .filter(|((_, finding), _)| !is_posted(finding))
            .unzip();
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let records: Vec<_> = found
            .iter()
            .map(|found| against_pull.record(*found))
            .collect();
        for ((comment, found), record) in comments.iter_mut().zip(&found).zip(&records) {
            comment["body"] = self
                .marked(
                    Holds::Finding(record.clone().into()),
                    &markdown::comment(self.run, *found),
                )
                .into();
        }
        let path = self.path("pulls", "/reviews");
        let opening = format!(
            "doublecheck has {} in this change.",
            count(same_place::group(&found).len(), "new finding")
        );
        let review = json!({"commit_id": thread.commit, "event": "COMMENT", "body": opening, "comments": comments});
        if self
            .submit(&path, review, "its findings go in the review's body")
            .await?
        {
            let tracked = records.into_iter().zip(found);
            let tracked = tracked.map(|(record, (_, finding))| Tracked {
                record,
                repeat: Some(finding),
            });
            return Ok(tracked.collect());
        }

        let refused = || Holds::Refused(records.iter().map(|record| record.id.clone()).collect());
        let mut page =
            BoundedMarkdown::new(MAX_BODY_BYTES.saturating_sub(self.marked(refused(), "").len()));
        page.push(&opening);
        for place in same_place::group(&found) {
            page.push(&markdown::findings(self.run, &place));
        }
        let body = self.marked(refused(), &page.finish());
        let review = json!({"commit_id": thread.commit, "event": "COMMENT", "body": body});
        self.submit(&path, review, "its findings are in the summary only")
            .await?;
        Ok(Vec::new())
    }

    /// Says whether GitHub took the review.
    async fn submit(&self, path: &str, review: Value, otherwise: &str) -> Result<bool> {
        let Err(error) = self.api.write(Method::POST, path, review).await else {
            return Ok(true);
        };
        let Some(refused @ Refused::Invalid(_)) = error.downcast_ref() else {
            return Err(error);
        };
        (self.warn)(&format!(
            "the review was refused, so {otherwise}: {refused}"
        ));
        Ok(false)
    }
}

//! What to post and what to edit, on any forge.

use std::collections::HashSet;

use anyhow::Result;

use super::against_pull::{RunAgainstPull, Tracked};
use super::api::Refused;
use super::diff::PullDiff;
use super::finding_comment::FindingComments;
use super::forge::{Pull, Review};
use super::record::{Holds, Marker, Ours, PostedFinding};
use super::waiver_requests::WaiverRequests;
use super::{MAX_BODY_BYTES, PostResult, summary};
use crate::markdown::{self, BoundedMarkdown};
use crate::{Redacted, published, same_place};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{Finding, life};

/// Only the most severe get a comment of their own: a large review can time out.
const MAX_COMMENTS: usize = 50;

struct Poster<'a, P> {
    pull: &'a P,
    run: &'a Redacted,
    /// What a review is made on.
    commit: &'a str,
    diff: &'a PullDiff,
    against_pull: RunAgainstPull<'a>,
    comments: FindingComments<'a>,
    requests: WaiverRequests,
}

pub async fn post<P: Pull>(pull: &P, run: &Redacted, warn: &dyn Fn(&str)) -> Result<PostResult> {
    let conversation = pull.conversation().await?;
    let head = &*conversation.head;
    let commit = pull.reviewed().unwrap_or(head);
    let outdated = match (pull.reviewed(), run.commit.as_deref()) {
        (Some(reviewed), _) => Some(reviewed).filter(|it| *it != head),
        (None, Some(own)) if !stands_for(pull, own, head).await => Some(own),
        (None, _) => None,
    };
    let mut ours = Ours::all_in(&conversation);
    let requests = WaiverRequests::read(pull, &conversation, &ours, &run.prefix, warn).await;
    ours.retain(|it| it.marker.target == run.prefix);
    for it in &mut ours {
        if let Holds::Finding(record) = &mut it.marker.holds
            && it.comment.made_on.as_deref() == Some(commit)
        {
            record.date(run);
        }
    }
    let paths = paths_of_findings(run, &ours);
    let needs_id = |path: &str| {
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.chain([path, "."]).any(|it| paths.contains(it))
    };
    let diff = &pull.diff(commit, &needs_id).await?;
    let poster = Poster {
        pull,
        run,
        commit,
        diff,
        against_pull: RunAgainstPull::new(run, diff, outdated.is_some()),
        comments: FindingComments {
            run,
            diff,
            commit: outdated.unwrap_or(commit),
            is_outdated: outdated.is_some(),
            suggestion_reach: P::SUGGESTION_REACH,
        },
        requests,
    };
    match poster.write(&ours).await {
        Ok(done) => Ok(PostResult::Posted(done)),
        Err(error) => match error.downcast_ref() {
            Some(Refused::Forbidden(answer)) => Ok(PostResult::ReadOnly(answer.clone())),
            _ => Err(error),
        },
    }
}

/// Whether `commit` is the head, or a merge of it such as a forge makes for CI.
async fn stands_for(pull: &impl Pull, commit: &str, head: &str) -> bool {
    let is_id = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    commit == head || is_id && pull.merges(commit, head).await
}

/// Each file or folder that a new or earlier finding is in or rests on, from the top of the repository.
fn paths_of_findings(run: &Redacted, ours: &[Ours]) -> HashSet<String> {
    let records = ours.iter().flat_map(|it| it.marker.records());
    let earlier: Vec<_> = records.map(PostedFinding::finding).collect();
    let mut paths = HashSet::new();
    for finding in run.findings().map(|(_, it)| it).chain(&earlier) {
        let rests_on = finding.basis.iter().flat_map(|it| it.rests_on.keys());
        let own = rests_on.map(String::as_str).chain([&*finding.path]);
        paths.extend(own.map(|path| published::repository_path(run, path)));
    }
    paths
}

impl<'a, P: Pull> Poster<'a, P> {
    async fn write(&self, ours: &[Ours<'_>]) -> Result<String> {
        let (mut comments, mut refused, mut summary) = (Vec::new(), HashSet::new(), None);
        for it in ours {
            match &it.marker.holds {
                Holds::Finding(record) => comments.push((it, &**record)),
                Holds::Refused(ids) => refused.extend(ids.iter().map(|id| id.as_str())),
                Holds::Summary(_) => summary = summary.or(Some(it)),
            }
        }
        // All together, so that no finding repeats two of them.
        let records = comments.iter().map(|(_, record)| *record);
        let records = records.chain(summary.iter().flat_map(|it| it.marker.records()));
        let mut inline = self
            .against_pull
            .track(records.cloned().collect(), &self.requests);
        let earlier = inline.split_off(comments.len());
        let mut edited = 0;
        // What an outdated run says of a comment may be older than the comment.
        for ((it, before), now) in comments
            .iter()
            .zip(&inline)
            .filter(|_| !self.comments.is_outdated)
        {
            let body = P::inert(self.comments.revise(it, before, now));
            let text = Marker::split(&body).map(|(_, text)| text);
            if body != it.marker.above(it.text.trim_end()) {
                self.pull.edit(it.comment, &body).await?;
                edited += usize::from(text != Some(it.text.trim_end()));
            }
        }
        let stays_in_summary =
            |it: &&Tracked| refused.contains(&*it.record.id) || self.requests.waives(&it.record);
        let posted: HashSet<_> = (inline.iter().chain(earlier.iter().filter(stays_in_summary)))
            .filter_map(Tracked::as_new)
            .collect();
        let is_posted = |finding: &Finding| {
            posted.contains(&*finding.fingerprint)
                || life::names(finding).any(|name| refused.contains(name))
        };
        // A review that fails must not cost the summary, which then holds its findings.
        let mut added = Vec::new();
        let known: Vec<_> = inline.iter().chain(&earlier).collect();
        let reviewed = match self.review(is_posted, &known, &mut added).await {
            Err(error) if matches!(error.downcast_ref(), Some(Refused::Forbidden(_))) => {
                return Err(error);
            }
            reviewed => reviewed.map(|()| count(added.len(), "new comment")),
        };
        inline.extend(added);

        let body = P::inert(summary::body(
            self.run,
            &self.against_pull,
            self.comments.commit,
            &inline,
            &earlier,
            &self.requests,
        ));
        let did = match summary {
            Some(it) if it.marker.above(it.text.trim_end()) == body => "unchanged",
            Some(it) => self.pull.edit(it.comment, &body).await.map(|()| "edited")?,
            None => self.pull.comment(&body).await.map(|()| "posted")?,
        };
        Ok(format!(
            "{}: {}, {edited} edited, summary {did}",
            self.pull.name(),
            reviewed?
        ))
    }

    /// Posts the findings that are new to the diff, and adds those that got a comment to `added`.
    async fn review(
        &self,
        is_posted: impl Fn(&Finding) -> bool,
        known: &[&Tracked<'_>],
        added: &mut Vec<Tracked<'a>>,
    ) -> Result<()> {
        let run = self.run;
        let placed = published::new_findings(run)
            .into_iter()
            .filter_map(|found| {
                let path = published::repository_path(run, &found.1.path);
                Some((found, self.diff.place(&path, found.1)?))
            });
        // Cut before those already posted are dropped, or each repeat would post fifty more.
        let (found, places): (Vec<_>, Vec<_>) = placed
            .take(MAX_COMMENTS)
            .filter(|((_, finding), _)| !is_posted(finding))
            .unzip();
        if found.is_empty() {
            return Ok(());
        }
        let records: Vec<_> = found
            .iter()
            .map(|it| self.against_pull.record_among(*it, known))
            .collect();
        let drafts = found
            .iter()
            .zip(&records)
            .zip(places)
            .map(|((found, record), place)| {
                let mut draft = self.comments.draft(*found, record, place);
                draft.body = P::inert(draft.body);
                draft
            });
        let groups = same_place::group(&found);
        let opening = format!(
            "doublecheck has {} in this change.",
            count(groups.len(), "new finding")
        );
        let ids = found.iter().map(|(_, it)| it.fingerprint.clone()).collect();
        let marker = Marker::new(&run.prefix, Holds::Refused(ids));
        let mut page = BoundedMarkdown::new(MAX_BODY_BYTES.saturating_sub(marker.above("").len()));
        page.push(&opening);
        for place in &groups {
            page.push(&markdown::findings(run, place));
        }
        let review = Review {
            commit: self.commit,
            opening: &opening,
            drafts: drafts.collect(),
            in_one_body: P::inert(marker.above(page.finish().trim())),
        };
        let mut taken = Vec::new();
        let result = self.pull.review(review, self.diff, &mut taken).await;
        added.extend(taken.into_iter().map(|index| Tracked {
            record: records[index].clone(),
            repeat: Some(found[index].1),
        }));
        result
    }
}

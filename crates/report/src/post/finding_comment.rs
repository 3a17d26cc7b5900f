//! The body of a finding's own comment: its marker, a banner, the finding, and below a rule its patch.

use pulldown_cmark::{Event, Parser};

use super::diff::{Place, PullDiff};
use super::record::{Holds, Marker, Ours, PostedFinding, PostedState};
use super::{against_pull::Tracked, forge::Draft, suggestion};
use crate::markdown::{self, PatchRoom};
use crate::{Redacted, published::Found};
use doublecheck_core::types::Finding;

const PATCH_ROOM: PatchRoom = PatchRoom {
    lines: 300,
    bytes: 24_000,
};
const HOW_TO_WAIVE: &str =
    "If this is a false alarm, someone with write access can reply `/doublecheck dismiss REASON`.";

/// Writes the comments of one run.
pub struct FindingComments<'a> {
    pub run: &'a Redacted,
    pub diff: &'a PullDiff,
    /// The commit that the run is of.
    pub commit: &'a str,
    /// The pull request has moved on since that commit.
    pub is_outdated: bool,
    pub suggestion_reach: Option<u32>,
}

impl FindingComments<'_> {
    /// A new comment, which takes in more lines than `place` if its suggestion needs them.
    pub fn draft(&self, found: Found, record: &PostedFinding, place: Place) -> Draft {
        let (patch, place) = match self.suggested(found.1, &place) {
            Some((patch, place)) => (Some(patch), place),
            None => (self.as_diff(found.1), place),
        };
        let text = format!("{}\n\n{HOW_TO_WAIVE}", markdown::comment(self.run, found));
        let body = self.body(record, &text, patch.as_deref());
        Draft { place, body }
    }

    /// What an earlier comment, which holds `before`, should say now.
    pub fn revise(&self, ours: &Ours, before: &PostedFinding, now: &Tracked) -> String {
        let text = ours.text.trim_start_matches(before.state.banner());
        // No text of a model's is ever a rule.
        let mut events = Parser::new(text).into_offset_iter();
        let (text, earlier) = match events.find(|(event, _)| *event == Event::Rule) {
            Some((_, rule)) => (&text[..rule.start], Some(text[rule.end..].trim())),
            None => (text, None),
        };
        // A patch is verified for one commit only.
        let earlier = earlier.filter(|_| ours.marker.patched.as_deref() == Some(self.commit));
        let fresh = now.repeat.and_then(|finding| {
            let shown_at = ours.comment.shown_at.as_ref();
            let place = shown_at.filter(|(commit, _)| commit == self.commit);
            let suggested = place.and_then(|(_, place)| {
                let (patch, needed) = self.suggested(finding, place)?;
                // A comment cannot be moved.
                ((needed.first, needed.last) == (place.first, place.last)).then_some(patch)
            });
            suggested.or_else(|| self.as_diff(finding))
        });
        let patch = fresh.as_deref().or(earlier);
        let patch = patch.filter(|_| now.record.state == PostedState::Open);
        self.body(&now.record, text.trim(), patch)
    }

    fn suggested(&self, finding: &Finding, place: &Place) -> Option<(String, Place)> {
        let (prefix, reach) = (&self.run.prefix, self.suggestion_reach);
        let suggestion = suggestion::suggest(finding, prefix, self.diff, place, reach)
            .filter(|it| !self.is_outdated && it.block.len() <= PATCH_ROOM.bytes)?;
        let text = format!(
            "{}\n\n{}",
            markdown::fix_outcome(finding)?,
            suggestion.block
        );
        Some((text, suggestion.place))
    }

    fn as_diff(&self, finding: &Finding) -> Option<String> {
        markdown::fix_with_diff(&self.run.prefix, finding, PATCH_ROOM)
    }

    fn body(&self, record: &PostedFinding, text: &str, patch: Option<&str>) -> String {
        let marker = Marker {
            patched: patch.map(|_| self.commit.into()),
            ..Marker::new(&self.run.prefix, Holds::Finding(record.clone().into()))
        };
        let patch = patch
            .map(|it| format!("\n\n---\n\n{it}"))
            .unwrap_or_default();
        marker.above(format!("{}\n\n{text}{patch}", record.state.banner()).trim())
    }
}

//! What earlier posts said, kept in a hidden first line of each comment.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::forge::{Comment, Conversation};
use crate::markdown::{code, inline};
use crate::published;
use doublecheck_core::types::life::{FindingTrace, short_id};
use doublecheck_core::types::{CheckId, Finding, Fingerprint, RelativePath, Run};

const OPENING: &str = "<!-- doublecheck/1 ";
const CLOSING: &str = " -->";

/// The hidden part of a comment, by which later runs know it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    /// The run's prefix. Targets of one repository leave each other's comments alone.
    pub target: String,
    #[serde(flatten)]
    pub holds: Holds,
    /// The commit for which the comment's patch was verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patched: Option<String>,
}

/// What one of our comments stands for.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holds {
    /// An inline comment.
    Finding(Box<PostedFinding>),
    /// The summary, with the findings that have no comment of their own.
    Summary(Vec<PostedFinding>),
    /// A review whose inline comments GitHub refused, with their fingerprints.
    Refused(Vec<Fingerprint>),
}

impl Marker {
    pub fn new(target: &str, holds: Holds) -> Self {
        Self {
            target: target.into(),
            holds,
            patched: None,
        }
    }

    /// The findings that it remembers.
    pub fn records(&self) -> &[PostedFinding] {
        match &self.holds {
            Holds::Finding(record) => std::slice::from_ref(record),
            Holds::Summary(records) => records,
            Holds::Refused(_) => &[],
        }
    }

    pub fn above(&self, text: &str) -> String {
        let json = serde_json::to_vec(self).expect("a marker has only string keys");
        format!("{OPENING}{}{CLOSING}\n{text}", STANDARD.encode(json))
    }

    /// Only the very start of a body counts, and no text of a model's is ever put there.
    pub fn split(body: &str) -> Option<(Self, &str)> {
        let (encoded, text) = body.strip_prefix(OPENING)?.split_once(CLOSING)?;
        let marker = serde_json::from_slice(&STANDARD.decode(encoded).ok()?).ok()?;
        Some((marker, text.trim_start()))
    }
}

/// One of our own comments or reviews.
pub struct Ours<'a> {
    pub comment: &'a Comment,
    pub marker: Marker,
    pub text: &'a str,
}

impl<'a> Ours<'a> {
    /// Those of every target. Anyone can copy a marker, so it counts only under our own name.
    pub fn all_in(conversation: &'a Conversation) -> Vec<Self> {
        let own = |comment: &'a Comment| {
            let user = comment.user.as_ref();
            user.filter(|user| user.name == conversation.login && comment.reply_to.is_none())?;
            let (marker, text) = Marker::split(&comment.body)?;
            Some(Self {
                comment,
                marker,
                text,
            })
        };
        conversation.comments.iter().filter_map(own).collect()
    }
}

/// What a comment says of its finding.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PostedState {
    Open,
    Fixed,
    /// Suppressed or refuted since.
    Dismissed,
    Waived,
}

impl PostedState {
    /// What stands above the finding in its comment.
    pub fn banner(self) -> &'static str {
        match self {
            Self::Open => "",
            Self::Fixed => "**Fixed:** a later run no longer finds this.",
            Self::Dismissed => "**Dismissed:** this was suppressed or refuted.",
            Self::Waived => "**Waived:** the summary says by whom, and why.",
        }
    }
}

/// A finding that was posted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostedFinding {
    /// The fingerprint under which it was first posted, unless an earlier record had that.
    pub id: Fingerprint,
    /// The fingerprint that it had when it was last found, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<Fingerprint>,
    pub state: PostedState,
    pub check: CheckId,
    pub path: RelativePath,
    pub title: String,
    pub site: Site,
    /// The merge-base of the last run that found it.
    pub base: Option<String>,
    /// An older doublecheck wrote none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<FindingTrace>,
    /// A hash of what that run gave of the check's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standard: Option<String>,
    /// That run's tree, where no basis says more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<String>,
}

/// What a later run has to look at before the finding can count as fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Site {
    /// Something that the pull request changes.
    Change,
    /// A file in the check's scope, with the hash of the line if there is one.
    File(Option<String>),
    /// A file outside the check's scope.
    Outside,
    Folder,
}

impl PostedFinding {
    /// As much of its finding as it holds.
    pub fn finding(&self) -> Finding {
        match &self.trace {
            Some(trace) => trace.finding(&self.id, &self.path, &self.title),
            None => Finding::new(&self.id, &self.path, &self.title),
        }
    }

    /// As the record of a finding that was first posted under `id`.
    pub fn first_posted_as(self, id: &Fingerprint) -> Self {
        Self {
            latest: Some(self.id).filter(|latest| latest != id),
            id: id.clone(),
            ..self
        }
    }

    /// Notes that it was found in the code that this run inspected, if it says nothing of that itself.
    pub fn date(&mut self, run: &Run) {
        if self.trace.is_none() {
            self.tree.get_or_insert_with(|| short_id(&run.tree).into());
        }
    }

    /// As an item of a markdown list.
    pub fn item(&self, run: &Run) -> String {
        let path = code(&published::repository_path(run, &self.path));
        format!("- {path}: {} ({})", inline(&self.title), code(&self.check))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_marker_reads_back_whatever_it_holds(target in "(-->|<!--|\n|.){0,8}") {
            let forged = Marker::new("other", Holds::Summary(Vec::new())).above("");
            let marker = Marker::new(&target, Holds::Refused(vec![target.as_str().into()]));
            let body = marker.above(&forged);
            prop_assert_eq!(body.lines().next().unwrap().matches("--").count(), 2);
            prop_assert_eq!(Marker::split(&body), Some((marker, &*forged)));
            let quoted = format!("> {body}");
            prop_assert_eq!(Marker::split(&quoted), None);
        }
    }
}

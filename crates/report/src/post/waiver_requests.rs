//! Who asked on a pull request to waive which finding, and whether they may.

use std::collections::HashMap;

use super::against_pull::Tracked;
use super::dismiss_command;
use super::forge::{Access, Conversation, Pull, User};
use super::record::{Holds, Marker, Ours, PostedFinding};
use crate::markdown::{code, inline};
use doublecheck_core::types::Run;
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::{one_line, printable};
use doublecheck_core::types::waiver::{WaivedFinding, Waiver};

const MAX_REASON_CHARS: usize = 500;
const MIN_ID_CHARS: usize = 6;

/// Every `/doublecheck dismiss` that is not about another target's finding.
pub struct WaiverRequests(Vec<Request>);

struct Request {
    waiver: Waiver,
    is_by_author: bool,
    record: Option<PostedFinding>,
    /// `None` for a valid one, which has a record.
    objection: Option<Objection>,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Objection {
    #[error(
        "it is not a reply to a finding, and does not start with the id of exactly one finding"
    )]
    NoFinding,
    #[error("it gives no reason")]
    NoReason,
    #[error("the account that posts the findings cannot waive them")]
    Ourselves,
    #[error("a bot cannot waive a finding")]
    Bot,
    #[error("they have no write access")]
    NoAccess,
    #[error("their access to the repository could not be looked up")]
    Unknown,
}

fn is_same(one: &PostedFinding, other: &PostedFinding) -> bool {
    one.id == other.id && one.check == other.check
}

/// The finding whose id starts the text, with its marker and the rest of the text. One of the target
/// at `prefix` goes before any other's.
fn named<'a>(
    ours: &'a [Ours],
    prefix: &str,
    text: &'a str,
) -> Option<(&'a Marker, &'a PostedFinding, &'a str)> {
    let (id, reason) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let id = id.trim_matches('`').to_ascii_lowercase();
    let all = ours.iter().flat_map(|it| {
        it.marker
            .records()
            .iter()
            .map(|record| (&it.marker, record))
    });
    let (own, others): (Vec<_>, Vec<_>) = all
        .filter(|(_, record)| id.len() >= MIN_ID_CHARS && record.id.starts_with(&id))
        .partition(|(marker, _)| marker.target == prefix);
    let (marker, record) = *own.first().or(others.first())?;
    let is_only = own.iter().all(|(_, other)| is_same(record, other));
    is_only.then_some((marker, record, reason))
}

impl WaiverRequests {
    /// `ours` are the comments of every target, and `prefix` is this one's.
    pub async fn read(
        pull: &impl Pull,
        conversation: &Conversation,
        ours: &[Ours<'_>],
        prefix: &str,
        warn: &dyn Fn(&str),
    ) -> Self {
        let thread = |id| {
            ours.iter().find_map(|it| match &it.marker.holds {
                Holds::Finding(record) if it.comment.id == id => Some((&it.marker, &**record)),
                _ => None,
            })
        };
        let (mut requests, mut asked) = (Vec::new(), HashMap::new());
        for comment in &conversation.comments {
            let is_ours = || ours.iter().any(|it| std::ptr::eq(it.comment, comment));
            let Some(user) = comment.user.as_ref().filter(|_| !is_ours()) else {
                continue;
            };
            for text in dismiss_command::arguments(&comment.body) {
                // An id says which finding is meant, in whichever thread it is written.
                let replied_to = comment.reply_to.and_then(thread);
                let about = named(ours, prefix, &text)
                    .or(replied_to.map(|(marker, record)| (marker, record, &*text)));
                let objection = match about {
                    Some((marker, ..)) if marker.target != prefix => continue,
                    None => Some(Objection::NoFinding),
                    Some((.., reason)) if !reason.contains(char::is_alphanumeric) => {
                        Some(Objection::NoReason)
                    }
                    _ if user.name == conversation.login => Some(Objection::Ourselves),
                    _ if user.is_bot => Some(Objection::Bot),
                    _ => match asked.get(&user.name) {
                        Some(objection) => *objection,
                        None => {
                            let objection = objection_to(pull, user, warn).await;
                            *asked.entry(&user.name).or_insert(objection)
                        }
                    },
                };
                let reason = about.map_or("", |(.., reason)| reason);
                requests.push(Request {
                    waiver: Waiver {
                        by: user.name.clone(),
                        reason: one_line(&redact(reason), MAX_REASON_CHARS),
                    },
                    is_by_author: conversation.author.as_ref() == Some(&user.name),
                    record: about.map(|(_, record, _)| record.clone()),
                    objection,
                });
            }
        }
        Self(requests)
    }

    fn valid(&self) -> impl Iterator<Item = (&Request, &PostedFinding)> {
        let valid = self.0.iter().filter(|it| it.objection.is_none());
        valid.filter_map(|it| Some((it, it.record.as_ref()?)))
    }

    /// Whether someone who may has asked to waive it.
    pub fn waives(&self, record: &PostedFinding) -> bool {
        self.valid().any(|(_, other)| is_same(record, other))
    }

    pub fn waived_findings(&self) -> Vec<WaivedFinding> {
        let waived = |(request, record): (&Request, &PostedFinding)| {
            let mut finding = record.finding();
            if let Some(latest) = record.latest.clone() {
                finding.former_fingerprint =
                    Some(std::mem::replace(&mut finding.fingerprint, latest));
            }
            WaivedFinding {
                check: record.check.clone(),
                finding,
                waiver: request.waiver.clone(),
                is_by_author: request.is_by_author,
            }
        };
        self.valid().map(waived).collect()
    }

    /// List items for the requests that came to nothing, unless their findings no longer count. They
    /// repeat none of a request's words, which may be a stranger's.
    pub fn not_honoured(&self, run: &Run, tracked: &[&Tracked]) -> Vec<String> {
        let is_new = |record: &PostedFinding| {
            tracked
                .iter()
                .any(|it| is_same(&it.record, record) && it.as_new().is_some())
        };
        let mut items = Vec::new();
        for request in self
            .0
            .iter()
            .filter(|it| it.record.as_ref().is_none_or(is_new))
        {
            let why = match (request.objection, request.is_by_author) {
                (Some(objection), _) => objection.to_string(),
                (None, true) => "this run bars the change's own author, began before the request, or had no `--waivers`".into(),
                (None, false) => "this run began before the request, or had no `--waivers`".into(),
            };
            let about = request.record.as_ref().map(|it| {
                let path = crate::published::repository_path(run, &it.path);
                format!(", for {} in {}", inline(&it.title), code(&path))
            });
            let by = code(&request.waiver.by);
            let item = format!("- From {by}{}: {why}.", about.unwrap_or_default());
            if !items.contains(&item) {
                items.push(item);
            }
        }
        items
    }
}

async fn objection_to(pull: &impl Pull, user: &User, warn: &dyn Fn(&str)) -> Option<Objection> {
    match pull.access(user).await {
        Ok(Access::Writer) => None,
        Ok(Access::Reader) => Some(Objection::NoAccess),
        Ok(Access::Bot) => Some(Objection::Bot),
        Err(error) => {
            let name = printable(&user.name);
            warn(&format!(
                "cannot tell whether `{name}` has write access, so their waivers do not count: {error:#}"
            ));
            Some(Objection::Unknown)
        }
    }
}

//! What reads and writes comments, on a forge and in code.

use doublecheck_core::types::waiver::{PortableFinding, Waiver, dismiss_command};
use doublecheck_core::types::{Finding, markdown_text, text};
use doublecheck_inspect::check::fuzzing as suppression;
use doublecheck_report::post::fuzzing::{Marker, arguments, inert};

pub fn comments(bytes: &[u8]) {
    let body = text::decode_lossy(bytes);
    waivers(&body);
    markers(&body);
    quick_actions(&body);
    suppressions(&body);
}

/// A command's arguments are the writer's words, quoting a command gives none, and the command that
/// makes a waiver permanent is one line that can be read back.
fn waivers(body: &str) {
    assert!(arguments(body).iter().all(|rest| body.contains(rest)));
    assert!(arguments(&format!("> {}", body.replace('\n', "\n> "))).is_empty());
    let _ = PortableFinding::decode(body);
    let waiver = Waiver {
        by: "someone".into(),
        reason: body.into(),
    };
    let command = dismiss_command("", "check", &Finding::new("ab12", "a.rs", body), &waiver);
    let (_, posted) = command.rsplit_once("--posted=").unwrap();
    assert!(!command.contains('\n') && PortableFinding::decode(posted).is_ok());
}

/// A marker survives being posted. The input is its JSON too, since the fuzzer cannot write base64.
fn markers(body: &str) {
    let posted = Marker::split(body).map(|(marker, _)| marker);
    if let Some(marker) = posted.or_else(|| serde_json::from_str(body).ok()) {
        let comment = marker.above(body);
        assert_eq!(Marker::split(&comment), Some((marker, body.trim_start())));
    }
}

/// A model's text starts no quick action on GitLab, and making a page inert loses nothing of it.
fn quick_actions(body: &str) {
    let bare = |text: &str| text.replace([' ', '\\'], "");
    assert_eq!(bare(&inert(body)), bare(body));
    let page = inert(&markdown_text::block(body));
    let mut names = page.lines().filter_map(|line| line.strip_prefix('/'));
    assert!(!names.any(|name| name.starts_with(char::is_alphabetic)));
}

/// A suppression has a reason and covers nothing above it, and an unchanged file gains none.
fn suppressions(source: &str) {
    for comment in suppression::comments(source) {
        assert!(!comment.reason.is_empty());
        assert!((comment.line..source.lines().count()).contains(&comment.covers));
    }
    assert!(suppression::split_by_age(source, source, &[]).1.is_empty());
}

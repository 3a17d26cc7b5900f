//! What reads a project: git's output about it, its attributes, the hosts that it allows, and the
//! files that a patch changes.

use doublecheck_core::workspace::fuzzing::{read_blame, read_commit, read_config};
use doublecheck_inspect::check::fuzzing::read_attributes;
use doublecheck_inspect::fix::fuzzing::refusals;
use doublecheck_runtime::broker::fuzzing::host_rule;

pub fn projects(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    attributes(&text);
    config(&text);
    log(&text);
    blame(&text);
    host_rule(&text);
    refusals(&text);
}

/// The last line wins, no line reaches outside its folder, and line ends change nothing.
fn attributes(text: &str) {
    let text = format!("{text}\n*.rs linguist-generated -linguist-vendored\n");
    let Ok(read) = read_attributes("app/", &text) else {
        return;
    };
    assert_eq!(read.of("app/deep/a.rs"), [Some(true), Some(false)]);
    for outside in ["a.rs", "apple/a.rs", "lib/app/a.rs"] {
        assert_eq!(read.of(outside), [None::<bool>; 2]);
    }
    let with_crlf = read_attributes("app/", &text.replace('\n', "\r\n"));
    assert_eq!(with_crlf.unwrap().hash, read.hash);
}

/// No value passes for another setting.
fn config(text: &str) {
    read_config(text.as_bytes());
    let value = text.replace('\0', "");
    let read = read_config(format!("a.b\n{value}\0c.d\0").as_bytes());
    let flag = ("c.d".to_owned(), "true".to_owned());
    assert_eq!(read, [("a.b".to_owned(), value), flag]);
}

fn is_short_line(text: &str) -> bool {
    !text.contains(['\n', '\r']) && text.chars().count() <= 200
}

/// A subject is one short line, and changes no other field of its commit.
fn log(text: &str) {
    if let Some(commit) = read_commit(text) {
        assert!(commit.id.starts_with(commit.short_id()) && is_short_line(&commit.author));
    }
    let commit = read_commit(&["c", "p q", "7", "Ann", text].join("\0")).unwrap();
    assert!(commit.id == "c" && commit.parent.as_deref() == Some("p") && commit.is_merge);
    assert!(commit.author == "Ann" && is_short_line(&commit.subject));
}

/// Neither a summary nor a later entry changes who is named, or where the history ends.
fn blame(text: &str) {
    if let Some((commit, _)) = read_blame(text) {
        assert!(is_short_line(&commit.author) && is_short_line(&commit.email));
    }
    let summary = text.replace('\n', " ");
    let entry = format!("c 1 1 1\nsummary {summary}\nauthor Ann\nauthor-mail <a@a.test>\n");
    let (commit, is_boundary) = read_blame(&format!("{entry}filename a\n{text}")).unwrap();
    assert!(commit.id == "c" && commit.author == "Ann" && commit.email == "a@a.test");
    assert!(!is_boundary && commit.authored.is_none() && is_short_line(&commit.subject));
}

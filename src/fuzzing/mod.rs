//! What `fuzz/` feeds: a function for each parser, which panics if a promise of that parser is broken.
//! It is compiled only by `scripts/fuzz`.

mod comments;
mod diffs;
mod documents;
mod output;
mod projects;
mod records;
mod replies;

use std::collections::BTreeMap;
use std::path::{Component, Path};

use doublecheck_guest::wire::{self, Message, Notice, Order, Receiver, Sender};
use futures::FutureExt;

use self::comments::comments;
use self::diffs::diffs;
use self::documents::{documents, lint_places_faults};
use self::output::output;
use self::projects::projects;
use self::records::records;
use self::replies::replies;
use doublecheck_core::types::{AgentKind, Dimension, text};
use doublecheck_core::workspace::config::Settings;
use doublecheck_gate::hook::{Host, Payload};
use doublecheck_gate::project::Spec;
use doublecheck_gate::rules::{self, Shape};
use doublecheck_gate::suite::{parse_command, quote};
use doublecheck_inspect::check::{parse_check, parse_claims};
use doublecheck_learn::history::{self, Depth, TranscriptFormat};
use doublecheck_runtime::agent::{Agent, StreamEvent};
use doublecheck_runtime::broker::fuzzing::broker;

pub const TARGETS: &[(&str, fn(&[u8]))] = &[
    ("protocol", protocol),
    ("streams", streams),
    ("findings", findings),
    ("transcripts", transcripts),
    ("checks", checks),
    ("sentences", sentences),
    ("payloads", payloads),
    ("spec", spec),
    ("commands", commands),
    ("diffs", diffs),
    ("comments", comments),
    ("records", records),
    ("documents", documents),
    ("output", output),
    ("broker", broker),
    ("replies", replies),
    ("projects", projects),
];

fn ready<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("memory never blocks")
}

/// The greeting takes no byte past its line, and a message that was received survives being sent on.
fn protocol(bytes: &[u8]) {
    fn relay<M: Message + PartialEq + std::fmt::Debug>(bytes: &[u8]) {
        let mut receiver = Receiver::<_, M>::new(bytes);
        while let Ok(message) = ready(receiver.receive()) {
            let mut sent = Vec::new();
            ready(Sender::new(&mut sent).send(&message)).unwrap();
            let again = ready(Receiver::<_, M>::new(&sent[..]).receive());
            assert_eq!(again.unwrap(), message);
        }
    }
    let mut rest = bytes;
    let _ = ready(wire::expect_greeting(&mut rest));
    let line = bytes.split_inclusive(|byte| *byte == b'\n').next();
    assert!(bytes.len() - rest.len() <= line.unwrap_or_default().len());
    relay::<Notice>(bytes);
    relay::<Order>(bytes);
}

/// The events do not depend on how the output was cut into chunks.
fn streams(bytes: &[u8]) {
    for &kind in AgentKind::ALL {
        let agent = Agent::configured(kind, Some("model"), &Settings::default()).unwrap();
        let events = |size| {
            let (mut lines, mut events) =
                (text::LineSplitter::new(2048), Vec::<StreamEvent>::new());
            for chunk in bytes.chunks(size) {
                lines.push(chunk, |line| events.extend(agent.events(line)));
            }
            events
        };
        assert_eq!(events(usize::MAX), events(bytes.len() % 61 + 1));
    }
}

/// Nothing is clean but an empty list, and each claim has a place and a title of one line.
fn findings(bytes: &[u8]) {
    let Ok(read) = parse_claims(bytes) else {
        return;
    };
    if read.claims.is_empty() && read.malformed.is_empty() {
        assert!(text::squeeze(&text::decode_lossy(bytes)).contains("[]"));
    }
    for claim in read.claims {
        assert!(!claim.path.is_empty() && !claim.title.is_empty());
        assert!(!claim.title.contains('\n'));
        assert!(claim.line != Some(0) && claim.end_line != Some(0));
    }
}

/// Counting finds as many turns as reading does, and none is empty.
fn transcripts(bytes: &[u8]) {
    for format in [TranscriptFormat::Claude, TranscriptFormat::Codex] {
        let read = |depth| {
            history::read_from(|| Ok(bytes), format, depth, false, depth == Depth::Count).ok()
        };
        let (whole, counted) = (read(Depth::Text), read(Depth::Count));
        let turns = whole.map(|whole| whole.turns);
        assert_eq!(
            counted.map(|counted| counted.turn_count),
            turns.as_ref().map(Vec::len)
        );
        assert!(turns.iter().flatten().all(|turn| !turn.text.is_empty()));
    }
}

/// A body is the end of its file, and a fault is on one of the file's lines.
fn checks(bytes: &[u8]) {
    let text = text::decode_lossy(bytes);
    match parse_check("check", &text) {
        Ok((check, _)) => assert!(!check.body.is_empty() && text.trim_end().ends_with(&check.body)),
        Err(fault) => assert!((1..=text.lines().count().max(1)).contains(&fault.line)),
    }
}

/// No sentence makes a guard look outside the project.
fn sentences(bytes: &[u8]) {
    let sentence = rules::normalise(&text::decode_lossy(bytes));
    match rules::compile(&sentence) {
        Some(
            Shape::Exists(path)
            | Shape::Absent(path)
            | Shape::Uncommitted { path, .. }
            | Shape::Content { path, .. },
        ) => {
            let mut parts = Path::new(&path).components();
            assert!(!path.is_empty() && parts.all(|part| matches!(part, Component::Normal(_))));
        }
        Some(Shape::NoFiles { .. }) | None => {}
    }
}

/// An edit that names no file is an error, and only claude's silence is read as exit code 0.
fn payloads(bytes: &[u8]) {
    let Ok(payload) = Payload::parse(bytes) else {
        return;
    };
    assert!(!payload.edits().is_ok_and(|edits| edits.is_empty()));
    let code = |host| payload.finished(host).map(|finished| finished.code);
    match code(Host::Codex) {
        Some(stated) => assert_eq!(code(Host::Claude), Some(stated)),
        None => assert!(matches!(code(Host::Claude), None | Some(0))),
    }
}

/// Setting one dimension sets it, and changes no other.
fn spec(bytes: &[u8]) {
    let before = Spec::parse(text::decode_lossy(bytes));
    let set = Dimension::ALL[bytes.len() % Dimension::ALL.len()];
    let Ok(after) = before.with(&BTreeMap::from([(set, "new".into())])) else {
        return;
    };
    for dimension in Dimension::ALL {
        let expected = match dimension == set {
            true => Some("new"),
            false => before.text(dimension),
        };
        assert_eq!(after.text(dimension), expected);
    }
}

/// Words lie in order within their command, and any text that is quoted is one literal word.
fn commands(bytes: &[u8]) {
    let source = String::from_utf8_lossy(bytes);
    let mut end = 0;
    for step in parse_command(&source).unwrap_or_default() {
        for word in step.words {
            assert!(end <= word.span.start && source.get(word.span.clone()).is_some());
            end = word.span.end;
        }
    }
    let steps = parse_command(&quote(&source)).unwrap();
    let words: Vec<_> = steps.iter().flat_map(|step| &step.words).collect();
    assert!(matches!(words[..], [word] if word.is_literal && word.text == source));
    lint_places_faults("script.sh", bytes);
}

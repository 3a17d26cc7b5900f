//! What reads the output of a project's tests, and what takes secrets out of it.

use std::collections::BTreeSet;
use std::path::Path;

use doublecheck_core::types::failures::FailureReader;
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::shell::CommandEnding;
use doublecheck_core::types::tail::{RedactedLines, Tail};
use doublecheck_core::workspace::policy::Policy;
use doublecheck_gate::suite::coverage::CoverageReader;
use doublecheck_gate::suite::output::{blames_others, shows_failure, shows_no_run};

const TAIL_CHARS: usize = 200;

/// What is read does not depend on the chunks, no output hides a later failure, and none keeps a
/// later token from being redacted.
pub fn output(bytes: &[u8]) {
    assert_eq!(read(bytes, usize::MAX), read(bytes, bytes.len() % 61 + 1));
    // An escape sequence that is left open takes what follows with it, as it does on a terminal.
    let text = String::from_utf8_lossy(bytes).replace(['\x1b', '\u{9b}'], "");
    let failed = format!("{text}\nFAILED a.py::test_ours\n");
    assert!(shows_failure(&failed) && !shows_no_run(&failed));
    assert!(!blames_others(&failed, true, "test_ours"));
    let token = concat!("gh", "p_example0example0example0");
    assert!(!redact(&format!("{text}\n{token}")).ends_with("example0"));
}

/// A percentage is one, a failed run always has a mark, and a tail keeps to its size.
fn read(bytes: &[u8], size: usize) -> (Option<f64>, BTreeSet<String>, String, Vec<String>) {
    let mut coverage = CoverageReader::new(&Policy::default().test);
    let mut failures = FailureReader::new(&[Path::new("/project")]);
    let (mut tail, mut redacted) = (Tail::new(TAIL_CHARS), RedactedLines::default());
    let mut lines = Vec::<String>::new();
    for chunk in bytes.chunks(size) {
        coverage.push(chunk);
        failures.push(chunk);
        tail.push(chunk);
        redacted.push(chunk, |line| lines.push(line.into()));
    }
    redacted.finish(|line| lines.push(line.into()));
    let (percent, tail) = (coverage.finish(), tail.finish());
    let marks = failures.finish(CommandEnding::Exited(1)).marks;
    assert!(percent.is_none_or(|percent| (0.0..=100.0).contains(&percent)));
    assert!(!marks.is_empty() && tail.chars().count() <= TAIL_CHARS);
    (percent, marks, tail, lines)
}

//! What reads documents: standards for `draft`, a miner's reports, skills and notebooks.

use doublecheck_core::types::text;
use doublecheck_core::workspace::fuzzing::notebook_source;
use doublecheck_core::workspace::policy::Policy;
use doublecheck_gate::lint;
use doublecheck_inspect::check::parse_check;
use doublecheck_learn::draft::fuzzing as draft;
use doublecheck_learn::mine::fuzzing::sections;

pub fn documents(bytes: &[u8]) {
    let text = text::decode_lossy(bytes);
    front_matter(&text);
    header(&text);
    report(&text);
    lint_places_faults(".agents/skills/tidy-up/SKILL.md", bytes);
    // A notebook that was saved on Windows has the same lines.
    assert_eq!(
        notebook_source(&text),
        notebook_source(&text.replace('\n', "\r\n"))
    );
}

/// A body is the end of its document, and the document's patterns start in the folder that it governs.
fn front_matter(text: &str) {
    let (front, body) = draft::split(text);
    assert!(text.ends_with(body));
    for pattern in draft::from_the_root("api/", &draft::globs(front).unwrap_or_default()) {
        assert!(pattern.starts_with("api/") || pattern.starts_with("!api/"));
    }
}

/// No value ends a draft's header or sets another key.
fn header(text: &str) {
    let written = draft::write_header("", &[("description", text.into())]) + "body";
    if let Ok((check, _)) = parse_check("check", &written) {
        assert!(check.body == "body" && check.header.paths.is_empty());
    }
}

/// The sections are the whole report, and each quote stands in its section.
fn report(text: &str) {
    let sections = sections(text);
    assert_eq!(String::from_iter(sections.iter().map(|it| it.text)), text);
    for section in &sections {
        let mut quotes = section.observation.iter().flat_map(|it| &it.quotes);
        assert!(quotes.all(|quote| !quote.is_empty() && section.text.contains(quote)));
    }
}

/// Each problem has a message of one line, and a line of the file or the one at which it ends.
pub fn lint_places_faults(path: &str, bytes: &[u8]) {
    let lines = bytes.split(|byte| matches!(byte, b'\r' | b'\n')).count();
    for problem in lint::file(path, bytes, &Policy::default()) {
        assert!((1..=lines + 1).contains(&problem.line), "{problem:?}");
        assert!(!problem.message.is_empty() && !problem.message.contains('\n'));
    }
}

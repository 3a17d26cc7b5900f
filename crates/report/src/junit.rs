//! JUnit XML: one test case for each check.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Redacted, coverage, fix, published};
use doublecheck_core::types::text::{count, printable};
use doublecheck_core::types::{CheckResult, Finding, Run, Status};

/// GitLab refuses a file of 30 MB. The checks share this much text.
const MAX_TEXT_BYTES: usize = 24_000_000;

pub fn render(run: &Redacted) -> String {
    let name = inert(&printable(
        format!("doublecheck/{}", run.prefix).trim_end_matches('/'),
    ));
    let mut suite = TestSuite::new(&name);
    suite
        .set_time(duration(run.seconds))
        .add_test_cases(run.checks.iter().map(|check| case(run, &name, check)));
    let mut report = Report::new("doublecheck");
    report.set_time(duration(run.seconds)).add_test_suite(suite);
    report.to_string().expect("text can be written to memory")
}

/// A stored run can hold any number.
fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

fn case(run: &Run, suite: &str, check: &CheckResult) -> TestCase {
    let (mut new, aside): (Vec<_>, Vec<_>) = check.findings.iter().partition(|it| it.is_new());
    new.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let room = MAX_TEXT_BYTES / run.checks.len() / 2;
    let entry = |label: String, finding: &Finding, text: String| {
        let place = published::repository_path(run, &finding.place());
        format!("{label}: {}: {text}", printable(&place))
    };
    let (mut status, message) = match check.status {
        Status::Skipped => (TestCaseStatus::skipped(), Some(published::outcome(check))),
        _ if check.is_unfinished() => (
            TestCaseStatus::non_success(NonSuccessKind::Error),
            Some(published::outcome(check)),
        ),
        _ if new.is_empty() => (TestCaseStatus::success(), None),
        _ => (
            TestCaseStatus::non_success(NonSuccessKind::Failure),
            Some(count(new.len(), "new finding")),
        ),
    };
    if let Some(message) = message {
        let findings = new
            .iter()
            .map(|it| entry(it.severity.to_string(), it, published::message(run, it)));
        // GitLab shows the text and not the attribute.
        let text = within(room, [message.clone()].into_iter().chain(findings), "\n\n");
        status.set_message(inert(&message)).set_description(text);
    }
    let labelled = aside
        .into_iter()
        .map(|it| (published::state(it), it))
        .chain(published::open(check).map(|it| ("open".into(), it)))
        .chain(check.fixed.iter().map(|it| ("fixed".into(), it)));
    let notes = labelled.map(|(label, it)| {
        let waived = published::waiver(it).map(|waiver| format!(" ({})", fix::waived(waiver)));
        entry(
            label,
            it,
            published::title(it) + &waived.unwrap_or_default(),
        )
    });
    // A sweep's check counts no seen files, and says in words how far it got.
    let extent = match &check.reason {
        Some(reason) if check.status.is_complete() && check.coverage.seen == 0 => {
            published::line(reason, 1000)
        }
        _ => coverage::extent(&check.coverage).unwrap_or_else(|| check.coverage.to_string()),
    };
    let notes = [extent].into_iter().chain(notes);
    let mut case = TestCase::new(inert(&printable(&check.name)), status);
    case.set_classname(suite)
        .set_time(duration(check.seconds))
        .set_system_out(within(room, notes, "\n"));
    case
}

/// The entries that fit once they are written as XML, made inert, and a count of the rest.
fn within(room: usize, entries: impl Iterator<Item = String>, separator: &str) -> String {
    let (mut kept, mut bytes, mut left_out) = (Vec::new(), 0, 0);
    for entry in entries.map(|entry| inert(&entry)) {
        bytes += written_len(&entry) + separator.len();
        if bytes <= room {
            kept.push(entry);
        } else {
            left_out += 1;
        }
    }
    kept.extend((left_out > 0).then(|| format!("{left_out} more left out; see run.json")));
    kept.join(separator)
}

/// How many bytes the text takes in the file, where five characters become entities.
fn written_len(text: &str) -> usize {
    let width = |byte| match byte {
        b'<' | b'>' => "&lt;".len(),
        b'&' => "&amp;".len(),
        b'"' | b'\'' => "&quot;".len(),
        _ => 1,
    };
    text.bytes().map(width).sum()
}

/// Writes what XML 1.0 forbids as an escape. The library would drop a control character without a
/// trace, with the text after it if that reads as a terminal's sequence, and would let U+FFFF pass.
fn inert(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    // Jenkins and GitLab would attach the file that follows this tag.
    for c in text.replace("[[ATTACHMENT|", "[ [ATTACHMENT|").chars() {
        match c {
            '\n' => out.push(c),
            c if is_forbidden(c) => out.extend(c.escape_default()),
            c => out.push(c),
        }
    }
    out
}

fn is_forbidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A report with the text as its suite's name and as its output.
    fn written(text: &str) -> String {
        let mut suite = TestSuite::new(text);
        suite.set_system_out(text);
        let mut report = Report::new("");
        report.add_test_suite(suite).to_string().unwrap()
    }

    #[test]
    fn text_past_the_limit_is_counted() {
        let entries = ["<", "b", "c"].map(String::from).into_iter();
        let xml = written(&within(6, entries, "\n"));
        assert!(
            xml.contains(">&lt;\n2 more left out; see run.json<"),
            "{xml}"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_stays_text_in_xml(text in r#"(\]\]>|<a>|&lt;|["'\x00-\x1f\u{fffe}\u{ffff}]|.){0,12}"#) {
            let safe = inert(&text);
            let xml = written(&safe);
            let (_, content) = xml.split_once("<system-out>").unwrap();
            prop_assert_eq!(content.find("</system-out>"), Some(written_len(&safe)));
            let document = roxmltree::Document::parse(&xml).unwrap();
            let suite = document.root_element().first_element_child().unwrap();
            let output = suite.first_element_child().unwrap();
            prop_assert!(output.children().all(|child| child.is_text()));
            if !text.contains(is_forbidden) {
                prop_assert_eq!(output.text().unwrap_or_default(), &text);
                prop_assert_eq!(suite.attribute("name"), Some(&*text));
            }
        }
    }
}

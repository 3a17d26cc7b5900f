//! For a step of GitHub Actions: annotations as workflow commands, and the step's summary.

use std::collections::HashMap;

use super::markdown::{self, BoundedMarkdown};
use super::published::{self, Found, Place};
use super::{Redacted, same_place, text};
use doublecheck_core::types::Severity;
use doublecheck_core::types::text::{count, printable};

/// GitHub shows no more than this for one step.
const MAX_OF_A_LEVEL: usize = 10;
/// GitHub drops a larger summary whole.
pub const MAX_SUMMARY_BYTES: usize = 1 << 20;

pub fn commands(run: &Redacted) -> String {
    let pending = published::pending_notice(run).map(|notice| {
        let level = match run.fail_on.and(published::unfinished(run).next()) {
            Some(_) => "error",
            None => "warning",
        };
        (level, "title=Incomplete run".to_owned(), notice)
    });
    let unfinished = published::unfinished(run).map(|check| {
        let level = match run.fail_on.is_some() || published::is_broken_off(check) {
            true => "error",
            false => "warning",
        };
        let title = property(&format!("{} {}", check.name, published::shortfall(check)));
        let message = format!("{} {}", check.name, published::outcome(check));
        (level, format!("title={title}"), message)
    });
    let findings = published::new_findings(run).into_iter().map(|(check, it)| {
        let level = match it.severity {
            Severity::Low => "notice",
            Severity::Medium => "warning",
            Severity::High | Severity::Critical => "error",
        };
        annotation(run, level, (check, it))
    });
    let waived = published::waived(run).into_iter();
    let waived = waived.map(|found| annotation(run, "notice", found));
    // Many checks can fail for one cause, and must not crowd out every finding.
    let mut all: Vec<_> = pending.into_iter().chain(unfinished).collect();
    let later = all.split_off(all.len().min(MAX_OF_A_LEVEL / 2));
    all.extend(findings.chain(later).chain(waived));

    let (mut out, mut shown, mut hidden) = (String::new(), HashMap::new(), 0);
    for (level, properties, message) in all {
        let number = shown.entry(level).or_insert(0);
        *number += 1;
        if *number > MAX_OF_A_LEVEL {
            hidden += 1;
        } else {
            out += &format!("::{level} {properties}::{}\n", data(&message));
        }
    }
    if hidden > 0 {
        out += &format!(
            "{} not shown, since GitHub takes {MAX_OF_A_LEVEL} of each level; see the step summary\n",
            count(hidden, "annotation")
        );
    }
    out + &text::summary(run) + "\n"
}

/// A finding's level, properties and message.
fn annotation(
    run: &Redacted,
    level: &'static str,
    (check, finding): Found,
) -> (&'static str, String, String) {
    let place = Place::of(run, finding);
    let standing = match published::waiver(finding) {
        Some(_) => "waived".into(),
        None => finding.severity.to_string(),
    };
    let properties = format!(
        "file={},line={},endLine={},title={}",
        property(&place.path),
        place.line,
        place.end_line,
        property(&format!("{} ({standing})", check.name))
    );
    (level, properties, published::message(run, finding))
}

/// Markdown of at most `room` bytes.
pub fn summary(run: &Redacted, room: usize) -> String {
    let mut page = BoundedMarkdown::new(room);
    markdown::opening(&mut page, run);
    let found = same_place::new_findings(run).into_iter();
    page.section("New findings", found.map(|it| markdown::findings(run, &it)));
    markdown::closing(&mut page, run);
    page.finish()
}

fn data(text: &str) -> String {
    // A carriage return does not survive `lines`.
    doublecheck_core::types::text::printable_lines(text)
        .replace('%', "%25")
        .replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&printable(text))
        .replace(':', "%3A")
        .replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_leaves_its_place_in_a_command(text in r"(::error::|##\[|%0A|%25|[,:%#\[\r\n\x1b]|.){0,12}") {
            let (data, property) = (data(&text), property(&text));
            for escaped in [&data, &property] {
                prop_assert!(!escaped.contains(char::is_control) && !escaped.contains("##["));
            }
            prop_assert!(!property.contains([':', ',']));
            // As the runner reads them.
            let read = |text: &str| text.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%");
            prop_assert_eq!(read(&data), doublecheck_core::types::text::printable_lines(&text));
            let property = read(&property.replace("%3A", ":").replace("%2C", ","));
            prop_assert_eq!(property, doublecheck_core::types::text::printable_lines(&printable(&text)));
        }
    }
}

//! Takes secrets out of free text. Redacting twice changes nothing more.

mod fields;
mod fix;

use std::sync::LazyLock;

use regex::{Captures, Regex};

pub use fields::{Redact, RedactionCache};

/// What stands in a secret's place.
pub const MARK: &str = "[redacted]";

/// In order. The first group of each stays, and the rest of the match goes.
static RULES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"()-----BEGIN (?:[A-Z0-9]+ )*PRIVATE KEY(?: BLOCK)?-----(?s:.*?)(?:-----END [A-Z0-9 ]*-----|\z)",
        r"([A-Za-z][A-Za-z0-9+.-]*://[^\s:/@]*:)[^\s/]+(@)",
        r"((?i-u:bearer) +)\S{16,}",
        r#"((?i-u:password|passwd|pwd|secret|token|(?:api|access|private)[_-]?key)["']?[ \t]*[=:][ \t]*)(?:\[redacted\]|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|\S+)"#,
    ]
    .map(pattern)
});

static JWT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u:\b)eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+"));
static KNOWN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u:\b)(?:(?:AKIA|ASIA)[A-Z0-9]{16}(?-u:\b)|(?:gh[pousr]_|github_pat_|sk-|xox[A-Za-z0-9]-)[A-Za-z0-9_-]{20,}|[0-9A-Fa-f]{32,}(?-u:\b))",
    )
});
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9_-]{40,}"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

pub fn redact(text: &str) -> String {
    let mut text = text.to_owned();
    // Taking one secret out can bare another, as when a quoted value with spaces hid a URL's `@`.
    loop {
        let cleaner = redact_once(&text);
        if cleaner == text {
            return text;
        }
        text = cleaner;
    }
}

fn redact_once(text: &str) -> String {
    let keep_edges = |found: &Captures| {
        format!(
            "{}{MARK}{}",
            &found[1],
            found.get(2).map_or("", |end| end.as_str())
        )
    };
    let text = RULES.iter().fold(text.to_owned(), |text, rule| {
        rule.replace_all(&text, keep_edges).into_owned()
    });
    let text = JWT.replace_all(&text, MARK);
    let text = KNOWN.replace_all(&text, MARK);
    let opaque = |found: &Captures| {
        let kinds = [
            u8::is_ascii_uppercase,
            u8::is_ascii_lowercase,
            u8::is_ascii_digit,
        ];
        let mixed = kinds
            .iter()
            .all(|kind| found[0].as_bytes().iter().any(kind));
        if mixed {
            MARK.to_owned()
        } else {
            found[0].to_owned()
        }
    };
    LONG_WORD.replace_all(&text, opaque).into_owned()
}

/// Source lines, each still in its place. A key's block may have begun above the first of them.
pub fn redact_lines(lines: &mut [String]) {
    let edge = |line: &str, word: &str| line.contains(word) && line.contains("PRIVATE KEY");
    let is_base64 = |line: &str| {
        line.trim().len() >= 60
            && line
                .trim()
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
            && line.contains(char::is_alphanumeric)
    };
    let first_edge = lines.iter().find(|line| edge(line, "-----"));
    let mut in_key = first_edge.is_some_and(|line| !edge(line, "-----BEGIN"));
    for line in lines {
        let hidden = in_key || is_base64(line);
        in_key = (in_key || edge(line, "-----BEGIN")) && !edge(line, "-----END");
        *line = if hidden { MARK.into() } else { redact(line) };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_worked_cases_pass() {
        let cases = include_str!("../../../../../tests/cases/gate/redact.jsonl");
        assert_eq!(cases.lines().count(), 6);
        for case in cases
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
        {
            let input: String = case["input"]
                .as_array()
                .unwrap()
                .iter()
                .map(|piece| piece.as_str().unwrap())
                .collect();
            assert_eq!(redact(&input), case["expect"]["output"], "{}", case["name"]);
        }
    }

    #[test]
    fn a_key_is_hidden_line_by_line_wherever_the_excerpt_cuts_it() {
        let key = [
            "a",
            concat!("-----BEGIN RSA PRI", "VATE KEY-----"),
            "c2hvcnQ=",
            concat!("-----END RSA PRI", "VATE KEY-----"),
            "b",
        ];
        for (range, want) in [
            (0..5, &["a", MARK, MARK, MARK, "b"][..]),
            (2..5, &[MARK, MARK, "b"]),
            (0..3, &["a", MARK, MARK]),
        ] {
            let mut lines: Vec<_> = key[range].iter().map(|line| line.to_string()).collect();
            redact_lines(&mut lines);
            assert_eq!(lines, want);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_labelled_secret_never_survives(
            before in r#"(token=|Bearer |x://u:|@|"|'|:| |\[redacted\]|é|a){0,6}\n"#,
            key in r#"(?i-u:password|api_key|MY_SECRET)"?( ?= ?|: )"#,
            quote in r#"["']?"#,
        ) {
            let once = redact(&format!("{before}{key}{quote}hunter2{quote} end"));
            prop_assert!(!once.contains("hunter2") && once.ends_with(" end"), "{}", once);
            prop_assert_eq!(redact_once(&once), once);
        }
    }
}

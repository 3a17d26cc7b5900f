//! Reads one check file, in any of the dialects that share `.agents/checks`.

use serde_yaml_ng::{Mapping, Value};

use super::syntax::{HeaderError, fault, read_toml, read_yaml};
use super::values::{exclusions, globs, list, pattern, scalar, severity, switch, turns};
use doublecheck_core::types::{Check, Header};

/// Each field's keys, the strongest first. Keys match ignoring case, `-` and `_`.
const FIELDS: &[&[&str]] = &[
    &["description"],
    &["severity", "severity-default"],
    &["model"],
    &["agent"],
    &["tools", "allowed-tools", "allowed_tools"],
    &["max_turns", "turn-limit", "maxTurns"],
    &["paths", "globs", "include"],
    &["exclude", "ignorePaths"],
    &["contains"],
    &["enabled"],
    &["shard"],
];

/// Other tools' display labels. A check's name is always its file's.
const LABELS: &[&str] = &["name", "title", "id"];

fn fold(key: &str) -> String {
    key.replace(['-', '_'], "").to_lowercase()
}

fn is_known(key: &str) -> bool {
    FIELDS
        .iter()
        .copied()
        .flatten()
        .chain(LABELS)
        .any(|known| fold(known) == fold(key))
}

/// `text` has been through [`doublecheck_core::types::text::decode`]. Gives the check and its warnings.
pub fn parse(name: &str, text: &str) -> Result<(Check, Vec<String>), HeaderError> {
    let lines: Vec<&str> = text.lines().collect();
    let first = lines
        .iter()
        .position(|line| !line.trim().is_empty())
        .unwrap_or(0);
    let mut keys = Keys {
        entries: Mapping::new(),
        lines: &[],
        first_line: first + 2,
        warnings: Vec::new(),
    };
    let mut body_start = first;
    if let Some(fence) = opening_fence(&lines[first..]) {
        let Some(length) = lines[first + 1..]
            .iter()
            .position(|line| line.trim_end() == fence)
        else {
            return fault(
                first + 1,
                format!("the header is never closed; end it with a line of `{fence}`"),
            );
        };
        keys.lines = &lines[first + 1..][..length];
        let parsed = if fence == "+++" {
            read_toml(keys.lines)
        } else {
            read_yaml(keys.lines)
        };
        keys.entries = parsed.map_err(|mut error| {
            // It cannot be seen, and the parsers blame something else.
            if let Some(index) = keys.lines.iter().position(|line| line.contains('\u{a0}')) {
                error.message += &format!("; line {} has a no-break space", index + first + 2);
            }
            error.line += first + 1;
            error
        })?;
        body_start = first + length + 2;
    }

    if keys.entries.is_empty()
        && let Some(index) = stray_key(&lines)
    {
        keys.warnings.push(format!(
            "line {} looks like part of a header, but is read as the body; a header is `key: value` lines alone, between two `---` at the top",
            index + 1
        ));
    }

    let (negated, paths): (Vec<_>, Vec<_>) = keys
        .get("paths", globs)?
        .unwrap_or_default()
        .into_iter()
        .partition(|glob| glob.starts_with('!'));
    let mut exclude = keys.get("exclude", exclusions)?.unwrap_or_default();
    exclude.extend(negated.iter().map(|glob| glob[1..].to_owned()));
    let check = Check {
        header: Header {
            name: name.into(),
            description: keys.get("description", scalar)?,
            severity: keys.get("severity", severity)?,
            model: keys.get("model", scalar)?,
            agent: keys.get("agent", scalar)?.map(|agent| agent.to_lowercase()),
            tools: keys.get("tools", |value| {
                list(value, |c| c == ',' || c.is_whitespace(), ['(', ')'])
            })?,
            max_turns: keys.get("max_turns", turns)?,
            paths,
            exclude,
            contains: keys.get("contains", pattern)?,
        },
        enabled: keys.get("enabled", switch)?.unwrap_or(true),
        shard: keys.get("shard", switch)?.unwrap_or(true),
        body: lines[body_start..]
            .join("\n")
            .trim_matches('\n')
            .trim_end()
            .to_owned(),
    };
    if check.body.is_empty() {
        return fault(
            body_start.max(1),
            "the check is empty; write the standard in its body",
        );
    }
    let unknown: Vec<_> = keys
        .names()
        .filter(|key| !is_known(key))
        .map(|key| format!("`{key}`"))
        .collect();
    if !unknown.is_empty() {
        keys.warnings
            .push(format!("unknown keys are ignored: {}", unknown.join(", ")));
    }
    Ok((check, keys.warnings))
}

/// The line of a field between fences near the top, in a file from which no header was read.
fn stray_key(lines: &[&str]) -> Option<usize> {
    let is_fence = |line: &&str| matches!(line.trim(), "---" | "+++");
    let filled = lines
        .iter()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty());
    let (start, _) = filled.take(2).find(|(_, line)| is_fence(line))?;
    let end = lines.iter().rposition(is_fence)?;
    (start..end).find(|index| {
        lines[*index]
            .split_once([':', '='])
            .is_some_and(|(key, _)| is_known(key.trim()))
    })
}

/// A first `---` may also be a horizontal rule.
fn opening_fence<'a>(lines: &[&'a str]) -> Option<&'a str> {
    let fence = lines.first()?.trim_end();
    let next = lines[1..]
        .iter()
        .map(|line| line.trim_end())
        .find(|line| !line.is_empty() && !line.trim_start().starts_with('#'));
    let is_key = |line: &str| {
        let word = line
            .trim_start()
            .split_once(':')
            .map_or("", |(word, _)| word.trim_end().trim_matches(['"', '\'']));
        word.chars()
            .all(|c| c.is_alphanumeric() || "-_".contains(c))
            && (word.starts_with(char::is_lowercase) || is_known(word))
    };
    (fence == "+++" || fence == "---" && next.is_some_and(|line| line == "---" || is_key(line)))
        .then_some(fence)
}

struct Keys<'a> {
    entries: Mapping,
    lines: &'a [&'a str],
    first_line: usize,
    warnings: Vec<String>,
}

impl Keys<'_> {
    fn names(&self) -> impl Iterator<Item = String> {
        self.entries
            .keys()
            .map(|key| scalar(key).unwrap_or_default())
    }

    fn line_of(&self, key: &str) -> usize {
        self.first_line
            + self
                .lines
                .iter()
                .position(|line| line.trim_start_matches([' ', '"', '\'']).starts_with(key))
                .unwrap_or(0)
    }

    fn get<T>(
        &mut self,
        field: &str,
        read: impl Fn(&Value) -> Result<T, String>,
    ) -> Result<Option<T>, HeaderError> {
        let spellings = FIELDS
            .iter()
            .find(|keys| keys[0] == field)
            .expect("a listed field");
        let rank = |key: &str| {
            spellings
                .iter()
                .position(|known| *known == key)
                .or(spellings.iter().position(|known| fold(known) == fold(key)))
        };
        let is_given = |value: &Value| {
            !matches!(value, Value::Null)
                && !matches!(value, Value::String(text) if text.trim().is_empty())
        };
        let given = self
            .names()
            .zip(self.entries.values())
            .filter(|(_, value)| is_given(value));
        let mut given: Vec<_> = given
            .filter_map(|(key, value)| Some((rank(&key)?, key, value)))
            .collect();
        given.sort_by_key(|(rank, ..)| *rank);
        if let Some([(_, first, _), (_, second, _)]) =
            given.windows(2).find(|pair| pair[0].0 == pair[1].0)
        {
            return fault(
                self.line_of(second),
                format!("`{second}` repeats the key `{first}`"),
            );
        }
        let Some(((_, key, value), weaker)) = given.split_first() else {
            return Ok(None);
        };
        self.warnings.extend(
            weaker
                .iter()
                .map(|(_, other, _)| format!("`{other}` is ignored, since `{key}` is given")),
        );
        read(value)
            .map(Some)
            .or_else(|problem| fault(self.line_of(key), format!("`{key}` {problem}")))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_fault_names_its_line_in_the_file() {
        for (text, line, words) in [
            ("\n---\nmodel: a\nseverity: huge\n---\nx", 4, "`huge`"),
            ("---\nmodel: a\nx", 1, "never closed"),
            ("---\nmodel: a\nmodel: b\n---\nx", 3, "duplicate"),
            ("---\nmodel: a\nModel: b\n---\nx", 3, "repeats"),
            ("---\nmodel: a\npaths:\n  - !vendor/**\n---\nx", 3, "quotes"),
            ("+++\nmodel = 'a'\npaths = [\n+++\nx", 3, "TOML"),
            (
                "---\nmodel:\u{a0}a\nshard: no\n---\nx",
                3,
                "line 2 has a no-break space",
            ),
            ("---\nmax_turns: 2.5\n---\nx", 2, "whole number"),
            ("---\nmodel: a\n---\n \n", 3, "empty"),
        ] {
            let fault = parse("n", text).unwrap_err();
            assert!(
                fault.line == line && fault.message.contains(words),
                "{text:?}: {fault}"
            );
        }
    }

    #[test]
    fn a_pattern_keeps_the_spaces_inside_its_quotes_and_no_others() {
        for (fence, line, expected) in [
            ("---", r#"contains: "catch " "#, "catch "),
            ("---", "contains: ' +$'", " +$"),
            ("---", r#"contains: "^\t""#, "^\t"),
            ("+++", "contains = ' as '", " as "),
            ("---", "contains:   catch  ", "catch"),
            ("---", "contains: \u{a0}catch\u{a0}", "catch"),
            ("---", "contains: |-\n  catch  ", "catch"),
            ("---", "contains: >\n  catch  \nshard: no", "catch"),
            ("+++", "contains = '''\n  catch\n  '''", "catch"),
        ] {
            let (check, _) = parse("n", &format!("{fence}\n{line}\n{fence}\nx")).unwrap();
            assert_eq!(check.header.contains.as_deref(), Some(expected), "{line}");
        }
    }

    #[test]
    fn the_stronger_key_wins_whatever_the_order() {
        let (check, warnings) =
            parse("n", "---\nmaxTurns: 3\nturn-limit: 2\ntags: [a]\n---\nx").unwrap();
        assert_eq!(check.header.max_turns, Some(2));
        assert_eq!(
            warnings,
            [
                "`maxTurns` is ignored, since `turn-limit` is given",
                "unknown keys are ignored: `tags`"
            ]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_header_gives_a_body_or_a_line_of_the_file(
            lines in prop::collection::vec(r#"(---|\+\+\+|(paths|tools|severity|é|-)(:| =)? [ -~é]{0,8}|)"#, 0..7)
        ) {
            match parse("n", &lines.join("\n")) {
                Ok((check, _)) => prop_assert!(!check.body.trim().is_empty()),
                Err(fault) => prop_assert!((1..=lines.len().max(1)).contains(&fault.line), "{}", fault),
            }
        }
    }
}

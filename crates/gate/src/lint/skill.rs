//! The rules for a skill: what makes a host drop it, mistake it or cut it short.

use serde_yaml_ng::{Mapping, Value};

use super::Faults;
use super::words::LintFault;
use doublecheck_core::types::text::one_line;

/// DeepSeek Harness leaves out the middle of a longer tool result. The other hosts cut no skill.
const DSH_MAX_CHARS: usize = 50_000;
const SWITCHES: [&str; 2] = ["disable-model-invocation", "user-invocable"];
/// Each with the switch that was meant.
const MISSPELT: [(&str, &str); 3] = [
    ("disableModelInvocation", SWITCHES[0]),
    ("modelInvocable", SWITCHES[0]),
    ("userInvocable", SWITCHES[1]),
];

pub fn faults(text: &str, expected: Option<&str>, max_chars: Option<usize>) -> Faults {
    let (lines, keys) = match front_matter(text) {
        Ok(read) => read,
        Err(fault) => return vec![(1, fault)],
    };
    let filled = |key: &str| keys.get(key)?.as_str().filter(|it| !it.trim().is_empty());
    let mut faults = Vec::from_iter(size(text, max_chars));
    let mut report = |key: &str, fault| faults.push((line_of(key, &lines), fault));
    // A block scalar ends in a line feed.
    match filled("name").map(|name| name.trim_end_matches('\n')) {
        None => report("name", LintFault::NameMissing),
        Some(name) => {
            if !is_kebab(name) {
                report("name", LintFault::NameNotKebab(one_line(name, 80)));
            }
            if let Some(expected) = expected.filter(|expected| *expected != name) {
                let fault = LintFault::NameMismatch(one_line(name, 80), expected.into());
                report("name", fault);
            }
        }
    }
    if filled("description").is_none() {
        report("description", LintFault::DescriptionMissing);
    }
    for key in SWITCHES {
        if keys.get(key).is_some_and(|value| !is_switch(value)) {
            report(key, LintFault::NoSwitch(key));
        }
    }
    for (key, meant) in MISSPELT {
        if keys.contains_key(key) {
            report(key, LintFault::Misspelt(key, meant));
        }
    }
    faults
}

pub fn size(text: &str, max_chars: Option<usize>) -> Option<(usize, LintFault)> {
    let body = text.split_once("\n---").map_or(text, |(_, body)| body);
    match max_chars {
        Some(max) => (text.chars().count() >= max).then_some((1, LintFault::SizeOver(max))),
        None => {
            (body.chars().count() > DSH_MAX_CHARS).then_some((1, LintFault::SizeCut(DSH_MAX_CHARS)))
        }
    }
}

/// Whether it opens with both of a skill's keys, be they valid or not. A page of a manual does not.
pub fn has_header(text: &str) -> bool {
    let mut lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim_end);
    let opens = lines.next() == Some("---");
    let header: Vec<_> = lines.take_while(|line| opens && *line != "---").collect();
    ["name", "description"]
        .iter()
        .all(|key| line_of(key, &header) > 1)
}

/// The lines between the fences, and what they say.
fn front_matter(text: &str) -> Result<(Vec<&str>, Mapping), LintFault> {
    let rest = text.strip_prefix("---\n").ok_or(LintFault::NoFence)?;
    let length = rest.lines().position(|line| line == "---");
    let lines: Vec<_> = rest
        .lines()
        .take(length.ok_or(LintFault::NoFence)?)
        .collect();
    // With a line for the fence, the parser's positions are the file's.
    match serde_yaml_ng::from_str(&format!("\n{}\n", lines.join("\n"))) {
        Ok(Value::Mapping(keys)) => Ok((lines, keys)),
        Ok(_) => Err(LintFault::NoMapping),
        Err(error) => {
            let mut why = one_line(&error.to_string(), 200);
            // It cannot be seen, and the parser blames something else.
            if let Some(index) = lines.iter().position(|line| line.contains('\u{a0}')) {
                why += &format!("; line {} has a no-break space", index + 2);
            }
            Err(LintFault::Yaml(why))
        }
    }
}

/// The line of a top-level key in the file, else 1.
fn line_of(key: &str, lines: &[&str]) -> usize {
    let first = lines
        .iter()
        .find(|line| line.trim_start().chars().next().is_some_and(|c| c != '#'));
    let indent = first.map_or("", |line| &line[..line.len() - line.trim_start().len()]);
    let has_key = |line: &&str| {
        let name = line
            .strip_prefix(indent)
            .and_then(|line| line.split_once(':'));
        name.is_some_and(|(name, _)| name.trim_end().trim_matches(['"', '\'']) == key)
    };
    lines.iter().position(has_key).map_or(1, |index| index + 2)
}

fn is_kebab(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.split('-')
        .all(|group| !group.is_empty() && group.chars().all(is_plain))
}

fn is_switch(value: &Value) -> bool {
    match value {
        Value::Bool(_) => true,
        Value::Number(number) => matches!(number.as_u64(), Some(0 | 1)),
        Value::String(word) => ["true", "false", "yes", "no", "on", "off", "1", "0"]
            .iter()
            .any(|known| word.eq_ignore_ascii_case(known)),
        _ => false,
    }
}

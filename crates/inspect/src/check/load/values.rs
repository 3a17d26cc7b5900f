//! Reads a header's values. Each error goes on from the name of its key.

use regex::{Regex, RegexBuilder};
use serde_yaml_ng::Value;

use doublecheck_core::types::Severity;
use doublecheck_core::workspace::Globs;

pub fn scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Number(number) => Ok(number.to_string()),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Tagged(_) => Err("has a value that starts with `!`; put it in quotes".into()),
        _ => Err("must be text; put it in quotes".into()),
    }
}

pub fn severity(value: &Value) -> Result<Severity, String> {
    let word = scalar(value)?;
    Severity::from_word(&word)
        .ok_or_else(|| format!("is `{word}`; use `low`, `medium`, `high` or `critical`"))
}

/// `^` and `$` match at each line.
pub fn compile_pattern(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).multi_line(true).build()
}

/// A space or a tab inside the quotes is part of the pattern. Those around a block of lines are layout.
pub fn pattern(value: &Value) -> Result<String, String> {
    let is_stray = |c: char| c.is_whitespace() && !matches!(c, ' ' | '\t');
    let text = match value {
        Value::String(text) if !text.contains('\n') => text.trim_matches(is_stray).to_owned(),
        _ => scalar(value)?,
    };
    compile_pattern(&text).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default();
        let cause = cause.trim_start_matches("error: ");
        format!(
            "is not a regular expression: {cause}; put `\\` before a character that stands for itself"
        )
    })?;
    Ok(text)
}

pub fn turns(value: &Value) -> Result<u32, String> {
    let text = scalar(value)?;
    let whole = text
        .strip_suffix(".0")
        .filter(|_| value.is_number())
        .unwrap_or(&text);
    whole
        .parse()
        .ok()
        .filter(|turns| *turns >= 1)
        .ok_or_else(|| format!("is `{text}`; use a whole number of at least 1"))
}

pub fn switch(value: &Value) -> Result<bool, String> {
    match scalar(value)?.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        other => Err(format!("is `{other}`; use `true` or `false`")),
    }
}

/// A list as it is, or one text cut at each separator outside the brackets.
pub fn list(
    value: &Value,
    separates: fn(char) -> bool,
    [open, close]: [char; 2],
) -> Result<Vec<String>, String> {
    let mut items = match value {
        Value::Sequence(items) => items
            .iter()
            .filter(|item| !matches!(item, Value::Null))
            .map(scalar)
            .collect::<Result<Vec<_>, _>>()?,
        _ => {
            let mut depth = 0;
            let at_separator = |c| {
                depth += i32::from(c == open) - i32::from(c == close);
                depth <= 0 && separates(c)
            };
            scalar(value)?
                .split(at_separator)
                .map(|item| item.trim().to_owned())
                .collect()
        }
    };
    items.retain(|item| !item.is_empty());
    Ok(items)
}

pub fn globs(value: &Value) -> Result<Vec<String>, String> {
    let tidy = |glob: String| {
        let (mark, pattern) = glob.split_at(usize::from(glob.starts_with('!')));
        Globs::new([pattern]).map_err(|error| format!("is unusable: {error}"))?;
        let bare = pattern.trim_start_matches("./");
        Ok(format!(
            "{mark}{}",
            if bare.is_empty() { "**" } else { bare }
        ))
    };
    list(value, |c| c == ',', ['{', '}'])?
        .into_iter()
        .map(tidy)
        .collect()
}

pub fn exclusions(value: &Value) -> Result<Vec<String>, String> {
    let patterns = globs(value)?;
    match patterns.iter().find(|glob| glob.starts_with('!')) {
        Some(glob) => Err(format!(
            "holds `{glob}`, but an exclusion cannot be undone; narrow the other patterns"
        )),
        None => Ok(patterns),
    }
}

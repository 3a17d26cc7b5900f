//! The lines between a header's fences, as YAML or TOML. A fault's line counts from the first of them.

use serde_yaml_ng::{Mapping, Value};

use doublecheck_core::workspace::config;

/// Why a check's header cannot be read.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{line}: {message}")]
pub struct HeaderError {
    pub line: usize,
    pub message: String,
}

pub fn fault<T>(line: usize, message: impl Into<String>) -> Result<T, HeaderError> {
    Err(HeaderError {
        line,
        message: message.into(),
    })
}

pub fn read_toml(lines: &[&str]) -> Result<Mapping, HeaderError> {
    let text = lines.join("\n");
    toml::from_str(&text).or_else(|error| {
        fault(
            config::line_at_fault(&text, &error),
            format!("the header is not valid TOML: {}", error.message()),
        )
    })
}

pub fn read_yaml(lines: &[&str]) -> Result<Mapping, HeaderError> {
    // YAML would keep the unseen spaces that end a line of a `|` block.
    let lines = Vec::from_iter(lines.iter().map(|line| line.trim_end_matches([' ', '\t'])));
    let rescued = || {
        lines
            .iter()
            .map(|line| rescue(line))
            .collect::<Vec<_>>()
            .join("\n")
    };
    match serde_yaml_ng::from_str(&lines.join("\n"))
        .or_else(|_| serde_yaml_ng::from_str(&rescued()))
    {
        Ok(Value::Mapping(entries)) => Ok(entries),
        Ok(Value::Null) => Ok(Mapping::new()),
        Ok(_) => fault(1, "the header is not a list of `key: value` lines"),
        Err(error) => {
            let message = error.to_string();
            // Its own positions count from the header's start, not the file's.
            let message = message.split(" at line ").next().unwrap_or_default();
            let repeated = message
                .strip_prefix("duplicate entry with key ")
                .map(|key| format!("{}:", key.trim_matches('"')));
            let line = match repeated {
                Some(key) => lines
                    .iter()
                    .rposition(|line| line.starts_with(&key))
                    .map(|index| index + 1),
                None => error.location().map(|place| place.line()),
            };
            fault(
                line.unwrap_or(1).min(lines.len()),
                format!("the header is not valid YAML: {message}"),
            )
        }
    }
}

/// Quotes the value of a line that is no YAML by itself, such as `paths: **/*.rs`.
fn rescue(line: &str) -> String {
    let content = line.trim_start();
    let value = content
        .strip_prefix("- ")
        .or_else(|| Some(content.split_once(": ")?.1))
        .map(str::trim_start);
    match value {
        Some(value)
            if !value.starts_with(['[', '"', '\''])
                && serde_yaml_ng::from_str::<Value>(content).is_err() =>
        {
            format!(
                "{}'{}'",
                &line[..line.len() - value.len()],
                value.trim_end().replace('\'', "''")
            )
        }
        _ => line.to_owned(),
    }
}

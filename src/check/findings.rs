//! Reads `findings.json`.

use serde_json::Value;

use crate::model::{Finding, Severity, text};

pub fn parse(bytes: &[u8]) -> Result<Vec<Finding>, String> {
    let document: Value = serde_json::from_str(&text::decode_lossy(bytes))
        .map_err(|error| format!("is not JSON: {error}"))?;
    let list = document["findings"]
        .as_array()
        .ok_or("has no `findings` list")?;
    list.iter()
        .map(|item| finding(item).ok_or_else(|| "has a finding without a path or a title".into()))
        .collect()
}

fn finding(item: &Value) -> Option<Finding> {
    let text = |key: &str| item[key].as_str().map(String::from);
    let line = |key: &str| item[key].as_u64()?.try_into().ok();
    Some(Finding {
        path: text("path")?,
        line: line("line"),
        end_line: line("end_line").or(line("line")),
        severity: item["severity"]
            .as_str()
            .and_then(Severity::from_word)
            .unwrap_or_default(),
        title: text("title")?,
        detail: text("detail"),
        quote: text("quote"),
    })
}

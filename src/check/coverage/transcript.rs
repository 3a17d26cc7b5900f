//! Takes out of a model request what the model was shown, in any of the three wire formats.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub struct Shown<'a> {
    /// The id of the tool call that it answers. A plain user message has none.
    pub call_id: Option<&'a str>,
    /// That call's arguments.
    pub arguments: Option<&'a Value>,
    pub texts: Vec<&'a str>,
}

/// The model's own words and the system text are left out: quoting a file is not reading it.
pub fn shown(request: &Value) -> Vec<Shown<'_>> {
    let mut calls: HashMap<&str, &Value> = HashMap::new();
    let mut shown = Vec::new();
    for item in items(&request["messages"]).chain(items(&request["input"])) {
        for part in [item]
            .into_iter()
            .chain(items(&item["content"]))
            .chain(items(&item["tool_calls"]))
        {
            let arguments = [
                &part["input"],
                &part["arguments"],
                &part["function"]["arguments"],
                &part["action"],
            ];
            let id = part["call_id"].as_str().or(part["id"].as_str());
            if let (Some(id), Some(arguments)) = (
                id,
                arguments.into_iter().find(|arguments| !arguments.is_null()),
            ) {
                calls.insert(id, arguments);
            }
            let kind = part["type"].as_str().unwrap_or_default();
            let (call_id, content) = match part["role"].as_str() {
                Some("user") => (None, &part["content"]),
                Some("tool") => (part["tool_call_id"].as_str().or(Some("")), &part["content"]),
                _ if kind == "tool_result" => {
                    (part["tool_use_id"].as_str().or(Some("")), &part["content"])
                }
                _ if kind.ends_with("_output") => (id.or(Some("")), &part["output"]),
                _ => continue,
            };
            let texts = content
                .as_str()
                .into_iter()
                .chain(items(content).filter_map(|block| block["text"].as_str()));
            shown.push(Shown {
                call_id,
                arguments: call_id.and_then(|id| calls.get(id).copied()),
                texts: texts.collect(),
            });
        }
    }
    shown
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The JSON strings in a text that hold line breaks. codex's code mode and `rg --json` print so.
pub fn escaped_texts(text: &str) -> impl Iterator<Item = String> {
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("a valid pattern"));
    let lines = text.lines().filter(|line| line.contains("\\n"));
    let strings = lines
        .flat_map(|line| STRING.find_iter(line))
        .filter(|string| string.as_str().contains("\\n"));
    strings.filter_map(|string| serde_json::from_str(string.as_str()).ok())
}

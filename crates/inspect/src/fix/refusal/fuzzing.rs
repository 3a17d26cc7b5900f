//! What the fuzzer asks of the scanners behind the refusals, which are private to them.

use std::path::{Component, Path};

use serde_json::{Value, json};

use super::test_settings::changes_settings;
use super::{admit_name, suppression_in};

/// No code hides a suppression that follows it, and a name that is let through stays in the target.
pub fn refusals(text: &str) {
    for line in text.lines() {
        for marker in ["# noqa", "// eslint-disable-line", "// doublecheck:ignore"] {
            assert!(suppression_in(&format!("{line} {marker}")).is_some());
        }
        if admit_name(line).is_ok() {
            let mut parts = Path::new(line).components();
            assert!(!line.is_empty() && parts.all(|part| matches!(part, Component::Normal(_))));
        }
    }
    test_settings(text);
}

/// Whatever a file holds, a new setting for the tests is noticed, and so is its removal.
fn test_settings(text: &str) {
    let noticed = |name: &str, after: &str| {
        assert!(changes_settings(name, text, after) && changes_settings(name, after, text));
    };
    noticed(
        "setup.cfg",
        &format!("{text}\n[tool:pytest]\naddopts = -x\n"),
    );
    noticed("cargo.toml", &format!("{text}\n[[test]]\nname = \"a\"\n"));
    if let Ok(Value::Object(mut manifest)) = serde_json::from_str::<Value>(text) {
        assert!(!changes_settings("package.json", text, text));
        // This script is longer than any that the text can hold.
        manifest.insert("scripts".into(), json!({ "test": text }));
        noticed("package.json", &Value::Object(manifest).to_string());
    }
}

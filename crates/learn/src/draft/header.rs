//! A draft's header. The host picks its keys, so an agent cannot set a model or tools.

use std::fmt::Write;

use serde_json::Value;

use doublecheck_core::types::text::is_active;

/// The header with its fences. A key with no value is left out.
pub fn write(mark: &str, keys: &[(&str, Value)]) -> String {
    let mut header = format!("---\n{mark}\n");
    for (key, value) in keys.iter().filter(|(_, value)| is_given(value)) {
        let _ = writeln!(header, "{key}: {}", on_one_line(value));
    }
    header + "---\n"
}

pub fn is_given(value: &Value) -> bool {
    !value.is_null() && *value != "" && value.as_array().is_none_or(|list| !list.is_empty())
}

/// JSON is YAML, but for some characters that YAML takes as line breaks or refuses.
fn on_one_line(value: &Value) -> String {
    let mut line = String::new();
    for c in value.to_string().chars() {
        match is_active(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}') {
            true => line += &format!("\\u{:04x}", u32::from(c)),
            false => line.push(c),
        }
    }
    line
}

/// A header's reader trims a pattern that has a line break, and passes over one that is only spaces.
pub fn keep_edges(pattern: &str) -> String {
    match pattern.trim() == pattern {
        true => pattern.into(),
        false => format!("(?:{pattern})"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use doublecheck_inspect::check::parse_check;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_is_read_back_as_the_value_of_its_own_key(
            text in r#"(?s)(.|[\x00-\x9f\u{2028}\u{feff}\u{ffff}]|\n---\n|\nmodel: x){0,12}"#
        ) {
            let text = format!("a{text}z");
            let header = write("# mark", &[("description", text.clone().into())]);
            let (check, warnings) = parse_check("n", &format!("{header}body")).unwrap();
            prop_assert_eq!(check.header.description, Some(text));
            prop_assert!(check.header.model.is_none() && check.body == "body" && warnings.is_empty());
        }
    }
}

//! Cuts JSON that is known to be valid into its items. It jumps over strings, where a parser would
//! check each byte again at every level of nesting.

/// The items of an array, or the keys and values of an object in turn.
pub fn items(container: &str) -> impl Iterator<Item = &str> {
    let mut rest = &container[1..];
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', ',', ':']);
        let item;
        (item, rest) = rest.split_at(value_length(rest.as_bytes()));
        Some(item).filter(|item| !item.is_empty())
    })
}

/// Zero at the end of a container.
fn value_length(json: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = json.get(at) {
        match byte {
            b'}' | b']' | b',' | b':' | ..=b' ' if depth == 0 => break,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => at += 1 + string_length(&json[at + 1..]),
            _ => {}
        }
        at += 1;
    }
    at
}

/// From after a string's opening quote to its closing one.
fn string_length(inside: &[u8]) -> usize {
    let closes = |at: &usize| {
        let before = inside[..*at].iter().rev();
        before.take_while(|byte| **byte == b'\\').count() % 2 == 0
    };
    let end = memchr::memchr_iter(b'"', inside).find(closes);
    end.expect("valid JSON closes its strings")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    const TEXT: &str = r#"["\\{}\[\],: aé\n]{0,6}"#;

    fn value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<Option<bool>>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            TEXT.prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 32, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((TEXT, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_items_are_those_that_a_parser_finds(value in value()) {
            let want: Vec<Value> = match value.clone() {
                Value::Array(items) => items,
                Value::Object(fields) => fields.into_iter().flat_map(|(key, it)| [key.into(), it]).collect(),
                _ => return Ok(()),
            };
            for text in [format!("{value}"), format!("{value:#}")] {
                let got = super::items(&text).map(|item| serde_json::from_str::<Value>(item).unwrap());
                prop_assert_eq!(&Vec::from_iter(got), &want);
            }
        }
    }
}

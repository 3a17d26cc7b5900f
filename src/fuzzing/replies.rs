//! What reads the words of a model: on their way through the broker, in the builtin agent, in a
//! transcript and in a drafter's answer.

use std::path::{Component, Path};

use serde_json::{Map, Value};

use doublecheck_guest::builtin::fuzzing::model_reply;
use doublecheck_learn::draft::fuzzing::{edited, is_slug};
use doublecheck_learn::history::fuzzing::Object;
use doublecheck_runtime::broker::fuzzing::{relay, waits};

pub fn replies(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    relay(bytes);
    waits(bytes);
    model_reply(&text);
    record(&text);
    draft(&text);
}

/// A record that is only looked into reads as it does when serde_json loads it.
fn record(text: &str) {
    let object = Object::parse(text);
    // serde_json loads less than is valid JSON: no half of a surrogate pair, for one.
    match serde_json::from_str::<Value>(text) {
        Ok(Value::Object(fields)) => same_fields(&object.unwrap(), &fields),
        Ok(_) => assert!(object.is_none()),
        Err(_) => {}
    }
}

fn same_fields(object: &Object<'_>, fields: &Map<String, Value>) {
    let load = |raw: &str| serde_json::from_str::<Value>(raw).unwrap();
    for (key, _) in &object.0 {
        let key: &str = key;
        assert!(fields.contains_key(key));
    }
    for (key, value) in fields {
        assert_eq!(&load(object.raw(key).unwrap()), value);
        assert_eq!(object.text(key).as_deref(), value.as_str());
        assert_eq!(object.flag(key), value.as_bool() == Some(true));
        let items: Option<Vec<Value>> =
            (object.list(key)).map(|items| items.into_iter().map(load).collect());
        assert_eq!(items.as_ref(), value.as_array());
        match value.as_object() {
            Some(inner) => same_fields(&object.object(key), inner),
            None => assert!(object.object(key).0.is_empty()),
        }
    }
}

/// A draft's name is that of one file, and no edits leave a case with nothing of the project's file.
fn draft(text: &str) {
    const REAL: &str = "def load():\n    data = read()\n    check(data)\n    return data\n";
    if is_slug(text) {
        let parts: Vec<_> = Path::new(text).components().collect();
        assert!(matches!(parts[..], [Component::Normal(_)]) && !text.contains('.'));
    }
    if let Some(case) = edited(text, REAL) {
        let is_real = |line: &str| REAL.lines().any(|real| real.trim() == line.trim());
        assert!(case.lines().any(is_real));
    }
}

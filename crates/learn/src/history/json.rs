//! JSON that is looked into rather than loaded, since most of a record is images and tool output.
//! A field of the wrong type counts as absent.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// A JSON object whose values have not been parsed yet.
#[derive(Default)]
pub struct Object<'a>(pub Vec<(String, &'a RawValue)>);

impl<'a> Object<'a> {
    /// `None` unless the text is exactly one object.
    pub fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    pub fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.0
            .iter()
            .rfind(|(name, _)| name == key)
            .map(|(_, value)| *value)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        text(self.raw(key)?)
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.text(key).is_some_and(|text| text == value)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.raw(key).is_some_and(|value| value.get() == "true")
    }

    /// An empty one, if it is absent.
    pub fn object(&self, key: &str) -> Self {
        self.raw(key)
            .and_then(|value| Self::parse(value.get()))
            .unwrap_or_default()
    }

    pub fn list(&self, key: &str) -> Option<Vec<&'a RawValue>> {
        serde_json::from_str(self.raw(key)?.get()).ok()
    }

    pub fn objects(&self, key: &str) -> Vec<Self> {
        self.list(key)
            .into_iter()
            .flatten()
            .filter_map(|item| Self::parse(item.get()))
            .collect()
    }
}

pub fn text(value: &RawValue) -> Option<String> {
    value.get().starts_with('"').then(|| {
        serde_json::from_str(value.get())
            .ok()
            .map(|Lenient(text)| text)
    })?
}

/// The texts of the blocks of this type.
pub fn texts(blocks: &[Object], kind: &str) -> Vec<String> {
    blocks
        .iter()
        .filter(|block| block.is("type", kind))
        .filter_map(|block| block.text("text"))
        .collect()
}

/// What follows the colon, if the string that ends just before `rest` is a key.
pub fn value_after(rest: &[u8]) -> Option<&[u8]> {
    Some(
        rest.trim_ascii_start()
            .strip_prefix(b":")?
            .trim_ascii_start(),
    )
}

/// Whether `start` ends with the opening quote of a `type` field's value.
pub fn ends_in_type(start: &[u8]) -> bool {
    (start.strip_suffix(b"\""))
        .and_then(|it| it.trim_ascii_end().strip_suffix(b":"))
        .is_some_and(|it| it.trim_ascii_end().ends_with(br#""type""#))
}

/// The string that `value` starts with, unless it has an escape.
pub fn plain_string(value: &[u8]) -> Option<&[u8]> {
    let inside = value.strip_prefix(b"\"")?;
    let end = memchr::memchr2(b'"', b'\\', inside)?;
    (inside[end] == b'"').then(|| &inside[..end])
}

/// A string in which half a surrogate pair is U+FFFD. serde_json refuses one in a `String`.
struct Lenient(String);

impl<'de> Deserialize<'de> for Lenient {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = Lenient;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Lenient, E> {
                let mut text = String::with_capacity(bytes.len());
                for chunk in bytes.utf8_chunks() {
                    text.push_str(chunk.valid());
                    // The line was UTF-8, so this is a surrogate's three bytes, which come one by one.
                    if chunk.invalid() == [0xed] {
                        text.push(char::REPLACEMENT_CHARACTER);
                    }
                }
                Ok(Lenient(text))
            }
        }
        source.deserialize_bytes(Bytes)
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Object<'de>, A::Error> {
                let mut fields = Vec::new();
                while let Some((Lenient(key), value)) = source.next_entry()? {
                    fields.push((key, value));
                }
                Ok(Object(fields))
            }
        }
        source.deserialize_map(Fields)
    }
}

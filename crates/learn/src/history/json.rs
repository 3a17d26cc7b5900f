//! JSON that is looked into rather than loaded, since most of a record is images and tool output.
//! A field of the wrong type counts as absent.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, Visitor};

use super::split;

/// A JSON object whose values are valid, but have not been parsed yet.
#[derive(Default)]
pub struct Object<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Object<'a> {
    /// `None` unless the text is exactly one object.
    pub fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str::<IgnoredAny>(text).ok()?;
        Self::of(text.trim_ascii_start())
    }

    fn of(value: &'a str) -> Option<Self> {
        let mut items = value.starts_with('{').then(|| split::items(value))?;
        let mut fields = Vec::with_capacity(16);
        while let Some((key, value)) = items.next().zip(items.next()) {
            fields.push((string(key)?, value));
        }
        Some(Self(fields))
    }

    /// The first of a repeated key, since a scan decides by how a record opens.
    pub fn raw(&self, key: &str) -> Option<&'a str> {
        self.0
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| *value)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        text(self.raw(key)?)
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.raw(key).and_then(string).is_some_and(|it| it == value)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.raw(key) == Some("true")
    }

    /// An empty one, if it is absent.
    pub fn object(&self, key: &str) -> Self {
        self.raw(key).and_then(Self::of).unwrap_or_default()
    }

    pub fn list(&self, key: &str) -> Option<Vec<&'a str>> {
        let list = self.raw(key).filter(|value| value.starts_with('['))?;
        Some(split::items(list).collect())
    }

    pub fn objects(&self, key: &str) -> Vec<Self> {
        let items = self.list(key).into_iter().flatten();
        items.filter_map(Self::of).collect()
    }
}

pub fn text(value: &str) -> Option<String> {
    string(value).map(Cow::into_owned)
}

fn string(value: &str) -> Option<Cow<'_, str>> {
    let inside = value.strip_prefix('"')?.strip_suffix('"')?;
    if !inside.contains('\\') {
        return Some(inside.into());
    }
    let Lenient(text) = serde_json::from_str(value).ok()?;
    Some(text.into())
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

/// Whether the value of a `type` field comes after `start`.
pub fn ends_in_type(start: &[u8]) -> bool {
    start
        .trim_ascii_end()
        .strip_suffix(b":")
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

//! The public JSON: `run.json`, `night.json` and `gate-report.json`. A key may be added here, but never
//! removed, renamed or retyped, and a new one needs a default so that older files still open.
//!
//! The types in `crate::types` derive no serialisation. Each has a definition here that names all its
//! fields, in the order of their keys, so a new field does not compile until it is given a key or is
//! marked `#[serde(skip)]`. A field that is renamed there keeps its key through `#[serde(rename)]` here.
//! serde reads and writes the value itself through such a `remote` definition, so nothing is copied.

/// Makes each definition the only way in which its type is written and read.
macro_rules! written_as {
    ($($value:ty => $json:ty,)+) => {$(
        impl serde::Serialize for $value {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                <$json>::serialize(self, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $value {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$json>::deserialize(deserializer)
            }
        }
    )+};
}

mod coverage;
mod finding;
mod fix;
mod gate;
mod night;
mod run;
#[cfg(test)]
mod tests;

//! The SARIF 2.1.0 format, for runs and for the gate. It knows nothing of either, and escapes every
//! text and path that it is given.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::Value;

const SCHEMA: &str = "https://json.schemastore.org/sarif-2.1.0.json";
const PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// A whole SARIF file.
#[derive(Serialize)]
pub struct Log {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Analysis; 1],
}

/// What a [`Log`] says.
pub struct LogContents {
    /// An upload closes the alerts of its category that it lacks.
    pub category: String,
    pub rules: Vec<Rule>,
    pub alerts: Vec<Alert>,
    /// Whether all the work was done, whatever it found.
    pub is_successful: bool,
    pub notifications: Vec<Notification>,
    pub properties: Value,
}

impl From<LogContents> for Log {
    fn from(contents: LogContents) -> Self {
        let driver = Driver {
            name: "doublecheck",
            semantic_version: env!("CARGO_PKG_VERSION"),
            rules: contents.rules,
        };
        Self {
            schema: SCHEMA,
            version: "2.1.0",
            runs: [Analysis {
                tool: Tool { driver },
                automation_details: Id {
                    id: contents.category,
                },
                invocations: [Invocation {
                    execution_successful: contents.is_successful,
                    tool_execution_notifications: contents.notifications,
                }],
                results: contents.alerts,
                properties: contents.properties,
            }],
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Analysis {
    tool: Tool,
    automation_details: Id,
    invocations: [Invocation; 1],
    results: Vec<Alert>,
    properties: Value,
}

#[derive(Serialize)]
struct Tool {
    driver: Driver,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Driver {
    name: &'static str,
    semantic_version: &'static str,
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Id {
    id: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Invocation {
    execution_successful: bool,
    tool_execution_notifications: Vec<Notification>,
}

/// A standard that an [`Alert`] can break.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    pub id: String,
    pub name: String,
    pub short_description: Message,
    pub full_description: Message,
    pub help: Message,
}

/// How serious an alert or a notification is.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Note,
    Warning,
    Error,
}

/// A problem in the project, which SARIF calls a result.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    pub rule_id: String,
    pub level: Level,
    pub message: Message,
    pub locations: [Location; 1],
    pub partial_fingerprints: PartialFingerprints,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub properties: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub related_locations: Vec<Location>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<ProposedFix>,
    /// Every alert of a log must have this list, if any has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suppressions: Option<Vec<Suppression>>,
}

/// Changes to files that together remove a problem. There must be at least one.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProposedFix {
    pub description: Message,
    pub artifact_changes: Vec<ArtifactChange>,
}

/// A change to one file.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactChange {
    artifact_location: ArtifactLocation,
    replacements: Vec<Replacement>,
}

impl ArtifactChange {
    /// `path` is from the top of the repository, and there must be at least one replacement.
    pub fn new(path: &str, replacements: Vec<Replacement>) -> Self {
        Self {
            artifact_location: ArtifactLocation { uri: uri(path) },
            replacements,
        }
    }
}

/// Text that takes a region's place.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replacement {
    deleted_region: Region,
    #[serde(skip_serializing_if = "Option::is_none")]
    inserted_content: Option<Content>,
}

impl Replacement {
    pub fn new(deleted_region: Region, text: &str) -> Self {
        Self {
            deleted_region,
            inserted_content: (!text.is_empty()).then(|| Content { text: text.into() }),
        }
    }
}

/// Unlike a [`Message`], it is read as it stands.
#[derive(Serialize)]
struct Content {
    text: String,
}

/// A person's decision that an alert does not count.
#[derive(Serialize)]
pub struct Suppression {
    kind: &'static str,
    status: &'static str,
    justification: String,
}

impl Suppression {
    /// One that is kept outside the source, and is in force.
    pub fn external(justification: String) -> Self {
        Self {
            kind: "external",
            status: "accepted",
            justification,
        }
    }
}

/// What identifies an alert across uploads. `primaryLocationLineHash` is the upload action's to compute.
#[derive(Serialize)]
pub struct PartialFingerprints {
    #[serde(rename = "doublecheck/v1")]
    pub v1: String,
}

/// A problem in the analysis itself.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notification {
    level: Level,
    message: Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    associated_rule: Option<Id>,
}

impl Notification {
    pub fn new(level: Level, text: &str) -> Self {
        Self {
            level,
            message: message(text),
            associated_rule: None,
        }
    }

    pub fn about_rule(mut self, id: &str) -> Self {
        self.associated_rule = Some(Id { id: id.into() });
        self
    }
}

/// Lines of a file, by its path from the top of the repository.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<usize>,
    physical_location: PhysicalLocation,
}

impl Location {
    /// The first line stands in for one that is unknown.
    pub fn new(path: &str, line: Option<u32>) -> Self {
        Self {
            id: None,
            physical_location: PhysicalLocation {
                artifact_location: ArtifactLocation { uri: uri(path) },
                region: Region {
                    start_line: line.unwrap_or(1).max(1),
                    start_column: None,
                    end_line: None,
                    end_column: None,
                },
            },
        }
    }

    /// Covers whole lines, up to and including this one.
    pub fn through(mut self, end_line: u32) -> Self {
        let region = &mut self.physical_location.region;
        *region = Region::through(region.start_line, end_line);
        self
    }

    /// The schema wants no two related locations alike, which their numbers see to.
    pub fn numbered(mut self, id: usize) -> Self {
        self.id = Some(id);
        self
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PhysicalLocation {
    artifact_location: ArtifactLocation,
    region: Region,
}

#[derive(Serialize)]
struct ArtifactLocation {
    uri: String,
}

/// A stretch of a file's text.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Region {
    start_line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_column: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_column: Option<u32>,
}

impl Region {
    /// Whole lines, without the line end of the last.
    pub fn through(start_line: u32, end_line: u32) -> Self {
        Self {
            start_line,
            start_column: Some(1),
            end_line: Some(end_line),
            end_column: None,
        }
    }

    /// From the start of one line to the start of another. It is empty if they are the same.
    pub fn up_to(start_line: u32, next_line: u32) -> Self {
        Self {
            end_column: Some(1),
            ..Self::through(start_line, next_line)
        }
    }
}

/// Text that [`message`] has escaped.
#[derive(Serialize)]
pub struct Message {
    text: String,
}

fn uri(path: &str) -> String {
    utf8_percent_encode(path, PATH).to_string()
}

/// Even in plain text, SARIF reads `[a](b)` as a link and `{0}` as a placeholder.
pub fn message(text: &str) -> Message {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\\' | '[' | ']' => escaped.extend(['\\', c]),
            '{' | '}' => escaped.extend([c, c]),
            c => escaped.push(c),
        }
    }
    Message { text: escaped }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_uri_stays_relative_and_names_its_path(path in "[a-z:%?# é\\\\]{1,8}(/[a-z:%?# \\n]{1,8}){0,2}") {
            let root = url::Url::parse("file:///root/").unwrap();
            let file = root.join(&uri(&path)).unwrap().to_file_path().unwrap();
            prop_assert_eq!(file, std::path::Path::new("/root").join(path));
        }

        #[test]
        fn a_message_holds_no_link_or_placeholder(text in r"[\[\](){}\\0a]{0,30}") {
            let message = message(&text);
            let mut chars = message.text.chars();
            let mut read = String::new();
            while let Some(c) = chars.next() {
                prop_assert!(!"[]".contains(c));
                if "{}".contains(c) {
                    prop_assert_eq!(chars.next(), Some(c));
                }
                read.push(if c == '\\' { chars.next().unwrap() } else { c });
            }
            prop_assert_eq!(read, text);
        }
    }
}

//! What one agent's work came to, as it is kept. It holds nothing of the machine.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Key;
use crate::check::DimensionVerdict;
use doublecheck_core::types::{Finding, JobRecord, Severity};

/// In place of a blob id, for a file of which only the name was seen.
pub const ANY_CONTENT: &str = "*";

/// When the record was made, in nanoseconds. That orders records, whichever database holds them.
pub type RecordId = i64;

pub fn record_id_at(moment: Timestamp) -> RecordId {
    moment.as_nanosecond() as RecordId
}

/// The key of a file, or of anything else that gets a verdict. Keys of one folder start alike, so
/// that a batch's rows share a few pages of the database.
pub fn verdict_key(path: &str, identity: &[u8]) -> Key {
    let (folder, _) = path.rsplit_once('/').unwrap_or_default();
    let mut key = Key::default();
    key[..3].copy_from_slice(&blake3::hash(folder.as_bytes()).as_bytes()[..3]);
    key[3..].copy_from_slice(&blake3::hash(identity).as_bytes()[..size_of::<Key>() - 3]);
    key
}

/// What one agent's work on one batch came to.
#[derive(Default, Serialize, Deserialize)]
pub struct VerdictRecord {
    pub id: RecordId,
    /// The batch, sorted: each path with the start of its blob id, which is empty for a deleted file.
    pub files: Vec<(String, String)>,
    /// The other files that the model read, found or cited, in the same way.
    pub rests_on: BTreeMap<String, String>,
    pub findings: Vec<Finding>,
    pub unusable: Vec<Unusable>,
    /// Findings of earlier records that the agent says are mended, by [`VerdictRecord::name_of`].
    pub withdrawn: Vec<String>,
    /// Files beside the batch in which the model was shown each place that had a finding, with their ids.
    pub shown: BTreeMap<String, String>,
    /// For an agent that chose what to read, the files of its scope that it read.
    pub explored: Vec<String>,
    pub answers: Vec<DimensionVerdict>,
    pub notes: Notes,
    /// For a record made while a patch was tried, each patched file with the id that it had then.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub patched: BTreeMap<String, String>,
}

/// What is for people to read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Notes {
    pub report: AgentReport,
    pub job: Option<JobRecord>,
    /// Why each malformed or repeated entry was left out.
    pub rejected: Vec<String>,
    pub denied_hosts: Vec<String>,
}

/// An agent's report, byte for byte. In JSON each byte is the character of that number.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct AgentReport(pub Vec<u8>);

impl From<String> for AgentReport {
    fn from(text: String) -> Self {
        Self(text.chars().map(|byte| byte as u8).collect())
    }
}

impl From<AgentReport> for String {
    fn from(AgentReport(bytes): AgentReport) -> Self {
        bytes.into_iter().map(char::from).collect()
    }
}

/// An entry of `findings.json` that may have been a real finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unusable {
    /// `None` if it may be about any file of its batch.
    pub path: Option<String>,
    pub severity: Option<Severity>,
}

impl Unusable {
    pub fn could_fail(&self, threshold: Option<Severity>) -> bool {
        threshold.is_some_and(|least| self.severity.is_none_or(|own| own >= least))
    }

    pub fn may_be_about(&self, path: &str) -> bool {
        self.path.as_ref().is_none_or(|own| own == path)
    }
}

impl VerdictRecord {
    pub fn next_id() -> RecordId {
        static LAST: AtomicI64 = AtomicI64::new(0);
        let now = record_id_at(Timestamp::now());
        LAST.fetch_max(now, Ordering::Relaxed);
        LAST.fetch_add(1, Ordering::Relaxed)
    }

    /// Tells a finding from all others, whatever fingerprint a run has given it.
    pub fn name_of(finding: &Finding) -> String {
        let file = finding.basis.as_ref().map_or("", |basis| &basis.file);
        format!("{} {file} {}", finding.place(), finding.title)
    }

    /// Whether a name from [`Self::name_of`] is that of a finding in this file.
    pub fn is_name_in(name: &str, path: &str) -> bool {
        (name.strip_prefix(path)).is_some_and(|rest| rest.starts_with([':', ' ']))
    }

    /// The id that a file of the batch had.
    pub fn id_in_batch(&self, path: &str) -> Option<&str> {
        let at = (self.files).binary_search_by(|(other, _)| other.as_str().cmp(path));
        Some(&self.files[at.ok()?].1)
    }
}

//! A finding's fix, and its patch.

use serde::{Deserialize, Serialize};

use crate::types::fix::{Fix, FixOutcome, FixTests};
use crate::types::patch::{FilePatch, LineEdit, Patch};
use crate::types::{BlobId, Fingerprint, RelativePath};

written_as! {
    Fix => FixJson,
    Patch => PatchJson,
    FilePatch => FilePatchJson,
    LineEdit => LineEditJson,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Fix")]
struct FixJson {
    outcome: FixOutcome,
    reason: Option<String>,
    report: Option<String>,
    patch: Option<Patch>,
    tests: FixTests,
    tests_reason: Option<String>,
    attempts: u32,
    after: Vec<Fingerprint>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Patch")]
struct PatchJson {
    files: Vec<FilePatch>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FilePatch")]
struct FilePatchJson {
    path: RelativePath,
    before: Option<BlobId>,
    after: Option<BlobId>,
    executable: bool,
    edits: Vec<LineEdit>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "LineEdit")]
struct LineEditJson {
    line: u32,
    removed: Vec<String>,
    added: Vec<String>,
    above: Vec<String>,
    below: Vec<String>,
}

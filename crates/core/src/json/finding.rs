//! A finding, as `run.json`, `night.json` and the stores of verdicts hold it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::types::anchor::Anchor;
use crate::types::fix::Fix;
use crate::types::life::Basis;
use crate::types::waiver::Waiver;
use crate::types::{
    Evidence, Excerpt, Finding, FindingState, Fingerprint, OtherPlace, RelativePath, Severity,
    Verification,
};

written_as! {
    Finding => FindingJson,
    OtherPlace => OtherPlaceJson,
    Excerpt => ExcerptJson,
    Basis => BasisJson,
    Waiver => WaiverJson,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Finding")]
struct FindingJson {
    fingerprint: Fingerprint,
    path: RelativePath,
    line: Option<u32>,
    end_line: Option<u32>,
    severity: Severity,
    title: String,
    detail: Option<String>,
    quote: Option<String>,
    evidence: Evidence,
    state: FindingState,
    #[serde(default)]
    reason: Option<String>,
    #[serde(default)]
    verification: Option<Verification>,
    #[serde(default)]
    deleted_line: Option<u32>,
    #[serde(default)]
    former_fingerprint: Option<Fingerprint>,
    #[serde(default)]
    fileless: bool,
    #[serde(default)]
    excerpt: Option<Excerpt>,
    #[serde(default)]
    also_at: Vec<OtherPlace>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    anchor: Option<Anchor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    basis: Option<Basis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    claimed_id: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fix: Option<Box<Fix>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    waiver: Option<Box<Waiver>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Waiver")]
struct WaiverJson {
    by: String,
    reason: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "OtherPlace")]
struct OtherPlaceJson {
    path: RelativePath,
    line: Option<u32>,
    #[serde(default)]
    fingerprint: Fingerprint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    anchor: Option<Anchor>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Excerpt")]
struct ExcerptJson {
    first_line: u32,
    lines: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Basis")]
struct BasisJson {
    file: String,
    check: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    rests_on: BTreeMap<String, String>,
}

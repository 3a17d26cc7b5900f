//! `night.json`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::types::night::{
    Attribution, Counts, DueReason, Life, LineCommit, Night, NightTotals, NoCommit, Reach,
    SweptCheck, SweptRepository, SweptRule, TrackedFinding,
};
use crate::types::{CheckId, Finding, RelativePath, RuleOutcome, RuleState, Severity, Stop, Usage};

written_as! {
    Night => NightJson,
    SweptRepository => SweptRepositoryJson,
    SweptRule => SweptRuleJson,
    SweptCheck => SweptCheckJson,
    TrackedFinding => TrackedFindingJson,
    Attribution => AttributionJson,
    LineCommit => LineCommitJson,
    NightTotals => NightTotalsJson,
    Counts => CountsJson,
    RuleOutcome => RuleOutcomeJson,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Night")]
struct NightJson {
    schema: u32,
    number: u32,
    started: Timestamp,
    seconds: f64,
    agent: String,
    model: String,
    sandbox: String,
    dry_run: bool,
    selected: bool,
    stopped: Option<Stop>,
    fail_on: Option<Severity>,
    usage: Usage,
    warnings: Vec<String>,
    repositories: Vec<SweptRepository>,
    trend: Vec<NightTotals>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SweptRepository")]
struct SweptRepositoryJson {
    name: String,
    slug: String,
    source: String,
    commit: Option<String>,
    error: Option<String>,
    warnings: Vec<String>,
    prefix: String,
    anchor: Option<RelativePath>,
    checks: Vec<SweptCheck>,
    #[serde(default)]
    rules: Vec<SweptRule>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    patch_file: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SweptRule")]
struct SweptRuleJson {
    id: String,
    text: String,
    #[serde(flatten)]
    outcome: RuleOutcome,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "SweptCheck")]
struct SweptCheckJson {
    name: CheckId,
    description: Option<String>,
    reach: Reach,
    reason: Option<String>,
    cause: Option<DueReason>,
    files: usize,
    last_inspected: Option<Timestamp>,
    usage: Usage,
    unseen_count: usize,
    unseen: Vec<RelativePath>,
    report: Option<String>,
    findings: Vec<TrackedFinding>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TrackedFinding")]
struct TrackedFindingJson {
    life: Life,
    first_seen: Timestamp,
    #[serde(flatten)]
    finding: Finding,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attribution: Option<Box<Attribution>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Attribution")]
struct AttributionJson {
    commit: Option<LineCommit>,
    no_commit: Option<NoCommit>,
    owners: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "LineCommit")]
struct LineCommitJson {
    id: String,
    author: String,
    email: String,
    authored: Option<Timestamp>,
    subject: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "NightTotals")]
struct NightTotalsJson {
    number: u32,
    started: Timestamp,
    usage: Usage,
    counts: Option<Counts>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Counts")]
struct CountsJson {
    standing: usize,
    new: usize,
    fixed: usize,
    inspected: usize,
    unfinished: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RuleOutcome")]
struct RuleOutcomeJson {
    state: RuleState,
    detail: Option<String>,
    #[serde(default)]
    path: Option<String>,
    #[serde(default)]
    line: Option<u32>,
}

//! What the page's script shows on demand: findings, and the agents' steps.

use std::collections::HashMap;

use serde::Serialize;

use super::{FindingData, PatchRoom};
use crate::{fix, same_place};
use doublecheck_core::types::{CheckResult, Finding, JobRecord, Run};

/// The checks share about this much, since a large project takes thousands of agents.
const MAX_STEP_BYTES: usize = 1 << 20;
/// What a job or a step takes as JSON, beside its text.
const ENTRY_BYTES: usize = 50;

/// That of one check.
#[derive(Serialize)]
pub struct Data<'a> {
    name: &'a str,
    findings: Vec<Entry>,
    fixed: Vec<Entry>,
    open: Vec<Entry>,
    jobs: &'a [JobRecord],
    more_jobs: usize,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    finding: FindingData,
    /// The new findings of several checks at one place have the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<usize>,
}

pub fn of(run: &Run) -> Vec<Data<'_>> {
    let mut groups = HashMap::new();
    let places = same_place::new_findings(run).into_iter();
    for (group, place) in places.filter(|place| place.len() > 1).enumerate() {
        groups.extend(place.iter().map(|(_, it)| (std::ptr::from_ref(*it), group)));
    }
    let mut room = PatchRoom::default();
    let mut entry = |finding: &Finding| {
        let apply = fix::apply_command(finding).map(|it| format!("To apply it, run `{it}`"));
        Entry {
            group: groups.get(&std::ptr::from_ref(finding)).copied(),
            finding: FindingData::new(finding, "", apply, &mut room),
        }
    };
    let data = run.checks.iter().map(|check| {
        let jobs = first_jobs(check, MAX_STEP_BYTES / run.checks.len());
        Data {
            name: &check.name,
            findings: check.findings.iter().map(&mut entry).collect(),
            fixed: check.fixed.iter().map(&mut entry).collect(),
            open: crate::published::open(check).map(&mut entry).collect(),
            jobs,
            more_jobs: check.jobs.len() - jobs.len(),
        }
    });
    data.collect()
}

/// Up to the one that fills `room`.
fn first_jobs(check: &CheckResult, room: usize) -> &[JobRecord] {
    let mut bytes = 0;
    let fills = |job: &JobRecord| {
        let steps = job.steps.iter().map(|step| ENTRY_BYTES + step.detail.len());
        bytes += 2 * ENTRY_BYTES + steps.sum::<usize>();
        bytes >= room
    };
    match check.jobs.iter().position(fills) {
        Some(last) => &check.jobs[..=last],
        None => &check.jobs,
    }
}

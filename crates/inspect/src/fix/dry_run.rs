//! `fix --dry-run`: which findings would need an agent, and what one try at each would cost.

use anyhow::Result;
use serde::Serialize;

use super::IsWanted;
use super::memory::Memory;
use super::selection::{Obsolete, faults};
use crate::check::RunPlan;
use doublecheck_core::types::{CheckId, Fingerprint, RelativePath, Run, Usage};

/// What `fix` would do about one finding.
#[derive(Serialize)]
pub struct PlannedFix {
    pub check: CheckId,
    pub id: Fingerprint,
    pub path: RelativePath,
    pub line: Option<u32>,
    pub outlook: FixOutlook,
    pub reason: Option<String>,
    pub estimate: Option<Usage>,
}

/// Whether a finding needs an agent.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FixOutlook {
    Run,
    /// An earlier try stands in.
    Cached,
    Applied,
    Outdated,
}

pub fn dry_run(
    run_plan: &RunPlan,
    run: &Run,
    is_wanted: IsWanted,
    test_commands: &[String],
    retry: bool,
) -> Result<Vec<PlannedFix>> {
    let (plan, memory) = (&run_plan.plan, Memory::new(run_plan, test_commands)?);
    let planned = faults(plan, run, is_wanted).into_iter().map(|wanted| {
        let check = &run.checks[wanted.check];
        let (finding, mut estimate) = (&check.findings[wanted.finding], None);
        let (outlook, reason) = match &wanted.fault {
            Err(it @ Obsolete::Applied) => (FixOutlook::Applied, Some(it.to_string())),
            Err(it) => (FixOutlook::Outdated, Some(it.to_string())),
            Ok(fault) => {
                let recalled = memory.recall(fault, retry);
                match (recalled.candidates.is_empty(), recalled.last_word) {
                    (false, _) => (FixOutlook::Cached, Some("it has a patch".into())),
                    (true, Some(_)) => (
                        FixOutlook::Cached,
                        Some("an earlier try gave no patch".into()),
                    ),
                    (true, None) => {
                        estimate = Some(plan.estimate_fix(fault.inspection, &finding.path));
                        (FixOutlook::Run, None)
                    }
                }
            }
        };
        PlannedFix {
            check: check.name.clone(),
            id: finding.fingerprint.clone(),
            path: finding.path.clone(),
            line: finding.line,
            outlook,
            reason,
            estimate,
        }
    });
    Ok(planned.collect())
}

//! Findings that were waived on a pull request. They are applied to a finished result, and are in no
//! prompt and no key, so giving or taking back a waiver costs no model request.

use anyhow::Result;

use super::{Places, places, split_off_new_places, with_other_places};
use crate::check::{Plan, RunPlan, TrustedInputs};
use doublecheck_core::types::waiver::WaivedFinding;
use doublecheck_core::types::{CheckResult, Finding, FindingState};
use doublecheck_core::workspace::Base;

impl RunPlan {
    /// Takes the first waiver of each finding that counts, and warns of those that do not.
    pub fn honour(&mut self, waivers: Vec<WaivedFinding>, bars_author: bool) -> Result<()> {
        let bar = match waivers.iter().any(|it| it.is_by_author) {
            true => self.why_author_is_barred(bars_author)?,
            false => None,
        };
        let is_barred = |it: &WaivedFinding| it.is_by_author && bar.is_some();
        let (barred, allowed): (Vec<_>, Vec<_>) = waivers.into_iter().partition(is_barred);
        let Plan {
            waivers, warnings, ..
        } = &mut self.plan;
        let has = |all: &[WaivedFinding], one: &WaivedFinding| {
            (all.iter()).any(|it| it.check == one.check && it.finding == one.finding)
        };
        for waived in allowed {
            // Two waivers of one finding would excuse a second on its line.
            if !has(waivers, &waived) {
                waivers.push(waived);
            }
        }
        if let Some((waived, why)) = barred.iter().find(|it| !has(waivers, it)).zip(bar) {
            warnings.push(format!(
                "waivers by {}, the change's author, do not count, because {why}; someone else with write access can give them",
                waived.waiver.by
            ));
        }
        Ok(())
    }

    /// The working tree's config is the author's own word, even under `--checks-from-head`.
    fn why_author_is_barred(&self, is_barred: bool) -> Result<Option<&'static str>> {
        let (target, request) = (&self.plan.subject.target, &self.request);
        if is_barred {
            return Ok(Some("`--bar-author` was given"));
        }
        let Some(name) = &request.base else {
            return Ok(Some(
                "without `--base` the change itself could have set `author_may_waive`",
            ));
        };
        let base = Base::find(target, name)?;
        let rules = TrustedInputs {
            target,
            base: Some(&base),
        };
        let settings = rules.settings(&request.flags, &self.plan.env, &mut Vec::new())?;
        Ok(settings
            .bars_author
            .then_some("`author_may_waive` is false"))
    }
}

/// Suppresses each new finding that repeats a waived one.
pub fn waive(plan: &Plan, result: &mut CheckResult) {
    let findings = &mut result.findings;
    // A resumed run's result has those that stood when it stopped.
    for finding in findings.iter_mut().filter(|it| it.waiver.is_some()) {
        (finding.state, finding.reason, finding.waiver) = (FindingState::New, None, None);
    }
    let own = plan.waivers.iter().filter(|it| it.check == result.name);
    let own = own.map(|it| Finding {
        waiver: Some(it.waiver.clone().into()),
        ..it.finding.clone()
    });
    let own = Vec::from_iter(own);
    if own.is_empty() {
        return;
    }
    let mut waived = with_other_places(&own);
    let of_others = own
        .iter()
        .flat_map(|it| it.also_at.iter().map(|_| &it.waiver));
    for (place, waiver) in waived[own.len()..].iter_mut().zip(of_others) {
        place.waiver.clone_from(waiver);
    }
    let places = Places::new(&plan.subject);
    split_off_new_places(&places, [&waived, &[]], findings, Finding::is_new);
    let pairs = places.pair(&waived, findings);
    let is_new = Vec::from_iter(findings.iter().map(Finding::is_new));
    places::rename(&waived, findings, &pairs, |at| is_new[at]);
    for (finding, pair) in findings.iter_mut().zip(pairs) {
        let waiver = pair.and_then(|index| waived[index].waiver.clone());
        if let Some(waiver) = waiver.filter(|_| finding.is_new()) {
            finding.reason = Some(format!("waived by {}: {}", waiver.by, waiver.reason));
            (finding.state, finding.waiver) = (FindingState::Suppressed, Some(waiver));
            finding.fix = None;
        }
    }
}

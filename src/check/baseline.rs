//! `--baseline`: which findings are known, and which are gone. Not seen is not fixed.

use std::collections::{HashMap, HashSet};

use super::Plan;
use super::judge::evidence::find_quote;
use super::scope::Scope;
use crate::model::{CheckResult, Finding, FindingState, Run};

/// The founded findings of an earlier run, by check.
pub struct Baseline(HashMap<String, Vec<Finding>>);

impl Baseline {
    pub fn new(run: Run) -> Self {
        let stands =
            |finding: &Finding| finding.is_founded() && finding.state != FindingState::Refuted;
        let findings = |check: CheckResult| {
            (
                check.name,
                check
                    .findings
                    .into_iter()
                    .chain(check.open)
                    .filter(stands)
                    .collect(),
            )
        };
        Self(run.checks.into_iter().map(findings).collect())
    }

    /// `scope` is the check's, if it had one.
    pub fn apply(&self, plan: &Plan, scope: Option<&Scope>, result: &mut CheckResult) {
        let earlier = self.0.get(&result.name).map_or(&[][..], Vec::as_slice);
        let known: HashSet<_> = earlier
            .iter()
            .map(|finding| finding.fingerprint.as_str())
            .collect();
        let mut found_again = HashSet::new();
        for finding in result
            .findings
            .iter_mut()
            .filter(|finding| finding.is_founded())
        {
            let names = [&finding.fingerprint]
                .into_iter()
                .chain(&finding.former_fingerprint);
            if let Some(name) = names.into_iter().find_map(|name| known.get(name.as_str())) {
                found_again.insert(*name);
                if finding.state == FindingState::New {
                    finding.state = FindingState::Known;
                }
            }
        }
        let missing = earlier
            .iter()
            .filter(|finding| !found_again.contains(finding.fingerprint.as_str()));
        let is_fixed = |finding: &Finding| {
            scope.is_some_and(|scope| {
                result.status.is_complete() && was_looked_for(plan, scope, result, finding)
            })
        };
        let (fixed, open) = missing.cloned().partition(is_fixed);
        (result.fixed, result.open) = (fixed, open);
    }
}

/// Whether this inspection would have met the finding, had it still been there.
fn was_looked_for(plan: &Plan, scope: &Scope, result: &CheckResult, finding: &Finding) -> bool {
    let mut changed = plan.change.iter().flat_map(|change| change.0.values());
    let changed = changed
        .find(|file| file.path() == finding.path || file.former_path() == Some(&finding.path));
    let path = changed.map_or(&*finding.path, |file| file.path());
    let Ok(real) = plan.target.resolve(&plan.target.root.join(path)) else {
        return false;
    };
    if !real.starts_with(&plan.target.root) {
        return false;
    }
    // A fault that was a deletion is not mended by the file's being gone.
    let deletion = finding.deleted_line.is_some() && changed.is_some();
    if !real.exists() && !deletion {
        return true;
    }
    let unseen = &result.coverage.unseen;
    if real.is_dir() {
        let below = if path == "." {
            String::new()
        } else {
            format!("{path}/")
        };
        let is_below = |path: &String| path.starts_with(&below);
        return plan.change.is_none()
            && scope.paths.iter().any(is_below)
            && !unseen.iter().any(is_below);
    }
    if !scope.holds(path) || unseen.iter().any(|unseen| unseen == path) {
        return false;
    }
    // An inspector of a change is told to pass over the lines that the change left alone.
    changed.is_none_or(|file| match &finding.quote {
        Some(quote) => find_quote(&file.new_text, quote)
            .into_iter()
            .all(|lines| deletion || file.added.iter().any(|line| lines.contains(line))),
        None => file.old.is_none(),
    })
}

//! A night as runs, for the formats that know only those.

use super::{NightPage, rules, verdict};
use crate::{Redacted, published};
use doublecheck_core::types::night::{Life, Reach, SweptCheck, SweptRepository};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{CheckResult, Coverage, Finding, FindingState, Run, Status};

/// Paths are from the top of the repository, as code scanning needs them.
pub fn of_repository(page: &NightPage, repository: &SweptRepository) -> Redacted {
    Redacted::already(Run {
        prefix: repository.prefix.clone(),
        anchor: repository.anchor.clone(),
        warnings: repository
            .warnings
            .iter()
            .cloned()
            .chain(rules::warnings(repository))
            .collect(),
        checks: results(repository),
        ..empty(page)
    })
}

pub fn whole(page: &NightPage) -> Redacted {
    let mut run = empty(page);
    run.warnings = verdict::warnings(page).collect();
    let stopped = page
        .stopped
        .map(|stop| format!("the sweep stopped: {stop}"));
    run.warnings.extend(stopped);
    for repository in &page.repositories {
        run.warnings.extend(rules::warnings(repository));
        for mut check in results(repository) {
            check.name = format!("{}/{}", repository.name, check.name).into();
            let pending = check.coverage.unseen.iter();
            let pending = pending.map(|path| format!("{}/{path}", repository.name).into());
            check.coverage.unseen = pending.collect();
            for finding in check.findings.iter_mut().chain(&mut check.fixed) {
                set_apart(repository, finding);
            }
            run.checks.push(check);
        }
    }
    Redacted::already(run)
}

/// It is never `stopped`, which would send its reader to `--resume`.
fn empty(page: &NightPage) -> Run {
    Run {
        schema: Run::SCHEMA,
        run: format!("night-{}", page.number).into(),
        agent: page.agent.clone(),
        model: page.model.clone(),
        sandbox: page.sandbox.clone(),
        started: Some(page.started),
        seconds: page.seconds,
        selected: page.selected,
        fail_on: page.fail_on,
        ..Run::default()
    }
}

/// Makes all its paths begin with its repository's name.
pub fn name_paths(repository: &SweptRepository, finding: &mut Finding) {
    let others = finding.also_at.iter_mut().map(|place| &mut place.path);
    let patch = finding.fix.iter_mut().flat_map(|fix| &mut fix.patch);
    let patched = patch
        .flat_map(|it| &mut it.files)
        .map(|file| &mut file.path);
    for path in others.chain(patched).chain([&mut finding.path]) {
        *path = format!("{}/{}{path}", repository.name, repository.prefix).into();
    }
}

fn set_apart(repository: &SweptRepository, finding: &mut Finding) {
    let SweptRepository { name, prefix, .. } = repository;
    let earlier = finding.fix.iter_mut().flat_map(|fix| &mut fix.after);
    for id in earlier.chain([&mut finding.fingerprint]) {
        *id = format!("{name}/{id}").into();
    }
    name_paths(repository, finding);
    // A run has one anchor, and this finding belongs at its own repository's.
    if std::mem::take(&mut finding.fileless) {
        let folder = finding.path.trim_end_matches("/.");
        finding.title = format!("{} (about {folder})", published::title(finding));
        let anchor = repository.anchor.as_deref().unwrap_or("README.md");
        finding.path = format!("{name}/{prefix}{anchor}").into();
        (finding.line, finding.end_line) = (None, None);
    }
}

fn results(repository: &SweptRepository) -> Vec<CheckResult> {
    if repository.checks.is_empty() && !repository.is_guarded() {
        // With no check to carry it, the repository would read as clean.
        let (status, reason) = match &repository.error {
            Some(error) => (Status::Failed, error.as_str()),
            None => (Status::Skipped, "it has no check"),
        };
        return vec![CheckResult::new("repository", status, Some(reason.into()))];
    }
    let checks = repository.checks.iter();
    let rules = repository.rules.iter().filter_map(rules::result);
    checks
        .map(|check| result(repository, check))
        .chain(rules)
        .collect()
}

fn result(repository: &SweptRepository, check: &SweptCheck) -> CheckResult {
    let (status, reason) = outcome(repository, check);
    let mut result = CheckResult::new(&check.name, status, reason);
    result.description.clone_from(&check.description);
    result.usage = check.usage;
    // A night counts only the files that are pending.
    result.coverage = Coverage {
        in_scope: check.unseen_count,
        unseen: check
            .unseen
            .iter()
            .map(|path| path.as_str().into())
            .collect(),
        complete: check.unseen_count == 0,
        ..Coverage::default()
    };
    for tracked in &check.findings {
        let mut finding = tracked.finding.clone();
        finding.state = match tracked.life {
            Life::New | Life::Back => FindingState::New,
            Life::Open | Life::Fixed => FindingState::Known,
            Life::Dismissed if finding.state == FindingState::Refuted => FindingState::Refuted,
            Life::Dismissed => FindingState::Suppressed,
        };
        match tracked.life {
            Life::Fixed => result.fixed.push(finding),
            _ => result.findings.push(finding),
        }
    }
    result
}

fn outcome(repository: &SweptRepository, check: &SweptCheck) -> (Status, Option<String>) {
    let reason = check.reason.clone();
    let complete = |mut extent: String| {
        if check.unseen_count > 0 {
            extent += &format!("; {} pending", count(check.unseen_count, "file"));
        }
        match check.findings.iter().any(|it| it.life.stands()) {
            true => (Status::Findings, Some(extent)),
            false => (Status::Clean, Some(extent)),
        }
    };
    match check.reach {
        _ if repository.error.is_some() => (Status::Failed, repository.error.clone()),
        Reach::UpToDate => complete("up to date".into()),
        Reach::Inspected => complete(format!("{} due", count(check.files, "file"))),
        Reach::Inconclusive => (Status::Inconclusive, reason),
        Reach::Failed => (Status::Failed, reason),
        // A skipped test passes.
        Reach::NotReached => {
            let reason = reason.map(|it| format!(": {it}")).unwrap_or_default();
            (Status::Inconclusive, Some(format!("not reached{reason}")))
        }
        Reach::Skipped => (Status::Skipped, reason),
    }
}

//! `doublecheck dismiss`: suppresses a false alarm, and keeps it as a case that the check must pass.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::case::{self, CaseFile, CasePlace, MAX_CASE_BYTES};
use crate::check::{self, CheckSource, Dismissals, Patterns, RunRequest, TURN_RUNS};
use doublecheck_core::types::{CheckId, Finding, Run, hinted};
use doublecheck_core::workspace::{Revision, STATE_DIR, Target, Tree, files};

const SHORTEST_PREFIX: usize = 6;

/// A finding that was just dismissed, and the case made of it.
pub struct Dismissed {
    pub check: CheckId,
    pub finding: Finding,
    /// The case's file, or why there is none.
    pub case: Result<PathBuf>,
}

/// Without a `run`, those in the target are searched. The start of a fingerprint is enough.
pub fn dismiss(
    target: &Target,
    run: Option<&Path>,
    fingerprint: &str,
    reason: &str,
) -> Result<Dismissed> {
    let (fingerprint, reason) = (fingerprint.trim(), reason.trim());
    ensure!(
        !reason.is_empty(),
        "`--reason` is empty; say why the finding is wrong"
    );
    let runs = match run {
        // The search passes over a run that cannot be read, which for a named one is an error.
        Some(run) => check::read_run(run).map(|_| vec![run.into()])?,
        None => [target.root.join(STATE_DIR), target.state_path(TURN_RUNS)?]
            .map(|output| check::runs_in(&output))
            .concat(),
    };
    ensure!(
        fingerprint.len() >= SHORTEST_PREFIX,
        "give at least {SHORTEST_PREFIX} characters of the finding's id"
    );
    let (run, check, finding) = find(&runs, &fingerprint.to_ascii_lowercase())?;
    Dismissals::add(target, &check, &finding, reason)?;
    let case = save_case(target, &run, &check, &finding, reason);
    Ok(Dismissed {
        check,
        finding,
        case,
    })
}

fn find(runs: &[PathBuf], prefix: &str) -> Result<(Run, CheckId, Finding)> {
    for run in runs.iter().filter_map(|run| check::read_run(run).ok()) {
        let found = run
            .findings()
            .filter(|(_, finding)| finding.fingerprint.starts_with(prefix));
        let mut found: Vec<_> = found
            .map(|(check, finding)| (check.name.clone(), finding.clone()))
            .collect();
        ensure!(
            found.len() <= 1,
            "several fingerprints start with `{prefix}`; give more of it"
        );
        if let Some((check, finding)) = found.pop() {
            return Ok((run, check, finding));
        }
    }
    bail!(hinted(
        format!("no run has a finding `{prefix}`"),
        "copy its `id` from the output of `check`; `--run` names a run that is kept elsewhere"
    ))
}

fn save_case(
    target: &Target,
    run: &Run,
    check: &str,
    finding: &Finding,
    reason: &str,
) -> Result<PathBuf> {
    let tree = Tree::read(target, |_, _| false)?;
    let source = CheckSource {
        target,
        revision: Revision::Working,
        tree: &tree,
        directories: &RunRequest::checks_dirs_of(run),
        // A case holds the project's code, which must not land in a folder that all projects share.
        user: None,
    };
    // A sweep's run has the project's own checks beside those of its directories.
    let checks = source.load_with_own(&mut Vec::new())?;
    let file = checks
        .iter()
        .find(|file| file.id() == check)
        .context("its check is gone, or is from your own `checks_dirs`")?;
    // Only a project file, since the case will be committed and sent to a model.
    ensure!(
        finding.is_founded() && tree.get(&finding.path).is_some() && finding.deleted_line.is_none(),
        "it is not at a line of a project file"
    );
    ensure!(
        !target.root.join(&finding.path).is_symlink(),
        "its file is a symbolic link"
    );
    let text = target
        .read_text(&finding.path)?
        .context("its file is not text")?;
    let path = finding
        .path
        .strip_prefix(&file.folder)
        .unwrap_or(&finding.path)
        .to_owned();
    let parsed = file.check.as_ref().ok().context("its check is broken")?;
    // Or the case could not run, and would stop every eval.
    ensure!(
        Patterns::of(&parsed.header)?.cover(&path),
        "its file is outside the check's paths"
    );
    let occurrences = finding
        .quote
        .iter()
        .flat_map(|quote| check::find_quote(&text, quote));
    let line = occurrences
        .map(|lines| lines.start() + 1)
        .min_by_key(|line| line.abs_diff(finding.line.unwrap_or(1) as usize));
    let place = CasePlace {
        path: path.clone(),
        quote: finding.quote.clone(),
        line,
    };
    let case = CaseFile {
        version: 1,
        why: reason.into(),
        spare: vec![place],
        files: [(path, text)].into(),
        ..CaseFile::default()
    };
    case.validate()
        .context("the code has changed since that run")?;
    let toml = case.to_toml();
    ensure!(
        toml.len() as u64 <= MAX_CASE_BYTES,
        "its file is too large for a case"
    );
    let saved = target.resolve(&case::folder_of(file).join(format!(
            "dismissed-{}.toml",
            finding
                .fingerprint
                .replace(|c: char| !c.is_ascii_hexdigit(), "")
        )))?;
    files::write_atomic(&saved, toml.as_bytes())?;
    Ok(saved)
}

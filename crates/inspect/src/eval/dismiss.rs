//! `doublecheck dismiss`: suppresses a false alarm, and keeps it as a case that the check must pass.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::case::{self, CaseFile, CasePlace, MAX_CASE_BYTES};
use super::place::nearest_quote;
use crate::check::{self, CheckSource, Dismissals, Patterns, RunRequest, TURN_RUNS};
use doublecheck_core::types::anchor::{Outline, Position};
use doublecheck_core::types::waiver::PortableFinding;
use doublecheck_core::types::{CheckId, Finding, Run, hinted};
use doublecheck_core::workspace::{Revision, STATE_DIR, Target, Tree, files};

const SHORTEST_PREFIX: usize = 6;
const FINGERPRINT_DIGITS: usize = 20;

/// Where the finding to dismiss comes from.
pub enum FindingSource<'a> {
    /// This run, or any in the target. The start of a fingerprint is enough.
    Run(Option<&'a Path>),
    /// A pull request's summary, whose run is not here.
    Posted {
        encoded: &'a str,
        checks_dirs: &'a [PathBuf],
    },
}

/// A finding that was just dismissed, and the case made of it.
pub struct Dismissed {
    pub check: CheckId,
    pub finding: Finding,
    /// The case's file, or why there is none.
    pub case: Result<PathBuf>,
}

pub fn dismiss(
    target: &Target,
    source: FindingSource,
    fingerprint: &str,
    reason: &str,
) -> Result<Dismissed> {
    let (fingerprint, reason) = (fingerprint.trim().to_ascii_lowercase(), reason.trim());
    ensure!(
        !reason.is_empty(),
        "`--reason` is empty; say why the finding is wrong"
    );
    let (check, finding, checks_dirs) = match source {
        FindingSource::Run(run) => {
            let (run, check, finding) = find(target, run, &fingerprint)?;
            (check, finding, RunRequest::checks_dirs_of(&run))
        }
        FindingSource::Posted {
            encoded,
            checks_dirs,
        } => {
            let (check, finding) = unpack(target, encoded, &fingerprint)?;
            (check, finding, checks_dirs.to_vec())
        }
    };
    Dismissals::add(target, &check, &finding, reason)?;
    let case = save_case(target, &checks_dirs, &check, &finding, reason);
    Ok(Dismissed {
        check,
        finding,
        case,
    })
}

/// The posted finding, at the line that it has in this checkout and with that as its quote.
fn unpack(target: &Target, encoded: &str, fingerprint: &str) -> Result<(CheckId, Finding)> {
    const COPY: &str = "copy the whole command from the pull request's summary";
    let posted = PortableFinding::decode(encoded)
        .map_err(|error| hinted(format!("cannot use `--posted`: {error}"), COPY))?;
    ensure!(
        fingerprint.len() == FINGERPRINT_DIGITS
            && fingerprint.bytes().all(|it| it.is_ascii_hexdigit()),
        hinted("`--posted` needs the finding's whole id", COPY)
    );
    let mut finding = posted.finding(fingerprint);
    let place = finding.anchor.as_ref().zip(finding.line);
    let Some((anchor, was)) = place.filter(|_| finding.deleted_line.is_none()) else {
        return Ok((posted.check, finding));
    };
    let is_absent = || {
        hinted(
            format!(
                "this checkout lacks the line that was flagged at `{}`",
                finding.place()
            ),
            "check out the pull request's branch, and take the command from its latest summary",
        )
    };
    // Anyone can write such a command, and the line is about to be committed.
    let is_project_file = Tree::read(target, |_, _| false)?
        .get(&finding.path)
        .is_some()
        && !target.root.join(&finding.path).is_symlink();
    ensure!(is_project_file, is_absent());
    let text = target.read_text(&finding.path)?.ok_or_else(is_absent)?;
    let outline = Outline::of(&text);
    let Position::Intact { line, .. } = outline.follow(anchor, was) else {
        return Err(is_absent());
    };
    let more = finding.end_line.unwrap_or(was).saturating_sub(was);
    let quoted = text.lines().skip(line as usize - 1).take(more as usize + 1);
    finding.quote = Some(Vec::from_iter(quoted).join("\n").trim().into());
    if line != was {
        (finding.line, finding.anchor, finding.basis) = (Some(line), outline.anchor(line), None);
    }
    Ok((posted.check, finding))
}

fn find(target: &Target, run: Option<&Path>, prefix: &str) -> Result<(Run, CheckId, Finding)> {
    let runs = match run {
        // The search passes over a run that cannot be read, which for a named one is an error.
        Some(run) => check::read_run(run).map(|_| vec![run.into()])?,
        None => [target.root.join(STATE_DIR), target.state_path(TURN_RUNS)?]
            .map(|output| check::runs_in(&output))
            .concat(),
    };
    ensure!(
        prefix.len() >= SHORTEST_PREFIX,
        "give at least {SHORTEST_PREFIX} characters of the finding's id"
    );
    let mut unreadable = None;
    for run in &runs {
        let run = match check::read_run(run) {
            Ok(run) => run,
            Err(error) => {
                unreadable
                    .get_or_insert_with(|| format!(", but not every run could be read: {error:#}"));
                continue;
            }
        };
        let found = run
            .findings()
            .filter(|(_, finding)| finding.fingerprint.starts_with(prefix));
        let mut found: Vec<_> = found
            .map(|(check, finding)| (check.name.clone(), finding.clone()))
            .collect();
        ensure!(
            found.len() <= 1,
            "the ids of several findings start with `{prefix}`; give more of the id"
        );
        if let Some((check, finding)) = found.pop() {
            return Ok((run, check, finding));
        }
    }
    bail!(hinted(
        format!(
            "no run has a finding `{prefix}`{}",
            unreadable.unwrap_or_default()
        ),
        "copy its `id` from the output of `check`; `--run` names a run that is kept elsewhere"
    ))
}

fn save_case(
    target: &Target,
    checks_dirs: &[PathBuf],
    check: &str,
    finding: &Finding,
    reason: &str,
) -> Result<PathBuf> {
    let tree = Tree::read(target, |_, _| false)?;
    let source = CheckSource {
        target,
        revision: Revision::Working,
        tree: &tree,
        directories: checks_dirs,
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
    let near = finding.line.unwrap_or(1) as usize;
    let lines = (finding.quote.as_ref()).and_then(|quote| nearest_quote(&text, quote, near));
    let line = lines.map(|lines| *lines.start());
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

//! Which of a run's findings are to be fixed, and whether the code is still as the run saw it.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::IsWanted;
use crate::check::{Inspection, Plan};
use doublecheck_core::types::fix::{Fix, FixOutcome};
use doublecheck_core::types::life::short_id;
use doublecheck_core::types::patch::Patch;
use doublecheck_core::types::text::one_line;
use doublecheck_core::types::{CheckId, Finding, FindingState, Fingerprint, Run, hinted};

/// The findings that the command line names.
pub struct Selection {
    /// With none, every new finding of `checks` is wanted.
    ids: BTreeSet<Fingerprint>,
    /// With none, every check's are.
    checks: BTreeSet<CheckId>,
}

/// Why a finding is no longer one to fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obsolete {
    #[error("its patch has been applied already")]
    Applied,
    #[error("its file has changed since the run")]
    FileChanged,
    #[error("its check has changed since the run, or no longer covers any file")]
    CheckChanged,
}

/// A finding that is wanted, by its place in the run.
pub struct Wanted<'a> {
    pub check: usize,
    pub finding: usize,
    pub fault: Result<Fault<'a>, Obsolete>,
}

/// A finding that the code still has.
pub struct Fault<'a> {
    pub check: CheckId,
    pub finding: Finding,
    pub inspection: &'a Inspection,
}

impl Fault<'_> {
    /// The files of all its places.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        let others = self.finding.also_at.iter().map(|it| &it.path);
        [&self.finding.path]
            .into_iter()
            .chain(others)
            .map(ToString::to_string)
    }

    /// Those, and the other files that its inspector read.
    pub fn rests_on(&self) -> impl Iterator<Item = String> {
        let read = self.finding.basis.iter().flat_map(|it| it.rests_on.keys());
        self.paths().chain(read.cloned())
    }
}

impl Selection {
    /// The start of an id is enough. A finding that is named may be a known one.
    pub fn new(run: &Run, ids: &[String], names: &[String]) -> Result<Self> {
        let mut checks = BTreeSet::new();
        for name in names {
            let all = run.checks.iter().map(|check| &check.name);
            let answers =
                |id: &&CheckId| ***id == **name || id.rsplit('/').next() == Some(name.as_str());
            let named = Vec::from_iter(all.clone().filter(answers).cloned());
            let listed = || one_line(&Vec::from_iter(all.map(CheckId::as_str)).join(", "), 500);
            ensure!(
                !named.is_empty(),
                hinted(
                    format!("the run {} has no check `{name}`", run.run),
                    format!("its checks are: {}", listed())
                )
            );
            checks.extend(named);
        }
        let mut selection = Self {
            ids: BTreeSet::new(),
            checks,
        };
        for id in ids {
            let id = selection.find(run, &id.trim().to_ascii_lowercase())?;
            selection.ids.insert(id);
        }
        Ok(selection)
    }

    fn find(&self, run: &Run, start: &str) -> Result<Fingerprint> {
        let found = run.findings().filter(|(check, finding)| {
            self.has_check(&check.name)
                && !start.is_empty()
                && finding.fingerprint.starts_with(start)
        });
        match Vec::from_iter(found.map(|(_, finding)| finding))[..] {
            [] => bail!(hinted(
                format!("the run {} has no finding `{start}`", run.run),
                match self.checks.is_empty() {
                    true => "`doublecheck report` shows its findings, each with its id",
                    false => "leave out `--check`, or see its findings with `doublecheck report`",
                }
            )),
            [finding] if finding.stands() => Ok(finding.fingerprint.clone()),
            [finding] => bail!(hinted(
                format!(
                    "the finding `{start}` is {}, so there is nothing to fix",
                    match finding.state {
                        FindingState::New | FindingState::Known => "unfounded".into(),
                        state => state.to_string(),
                    }
                ),
                "name a new or a known finding"
            )),
            ref several => {
                let ids = Vec::from_iter(several.iter().map(|it| it.fingerprint.as_str()));
                bail!(hinted(
                    format!("the ids of several findings start with `{start}`"),
                    format!(
                        "give more of one of these ids: {}",
                        one_line(&ids.join(", "), 500)
                    )
                ))
            }
        }
    }

    fn has_check(&self, check: &str) -> bool {
        self.checks.is_empty() || self.checks.contains(check)
    }

    pub fn has(&self, check: &str, finding: &Finding) -> bool {
        self.has_check(check)
            && match self.ids.is_empty() {
                true => finding.is_new(),
                false => self.ids.contains(&finding.fingerprint),
            }
    }
}

pub fn faults<'a>(plan: &'a Plan, run: &Run, is_wanted: IsWanted) -> Vec<Wanted<'a>> {
    let mut wanted = Vec::new();
    for (check, result) in run.checks.iter().enumerate() {
        let findings = result.findings.iter().enumerate();
        for (at, finding) in findings.filter(|(_, it)| is_wanted(&result.name, it)) {
            let inspection = plan.check(&result.name).and_then(|it| it.inspection());
            let fault = current(plan, run, finding, inspection).map(|inspection| Fault {
                check: result.name.clone(),
                finding: finding.clone(),
                inspection,
            });
            wanted.push(Wanted {
                check,
                finding: at,
                fault,
            });
        }
    }
    wanted
}

fn current<'a>(
    plan: &Plan,
    run: &Run,
    finding: &Finding,
    inspection: Option<&'a Inspection>,
) -> Result<&'a Inspection, Obsolete> {
    let has_changed = match &finding.basis {
        Some(basis) => !finding.fileless && basis.file != plan.subject.id_of(&finding.path),
        None => run.tree != plan.subject.tree.hash(),
    };
    let was_made_by = |it: &&Inspection| {
        let mut recipes = finding.basis.iter().map(|basis| &basis.check);
        recipes.all(|was| was.is_empty() || was == short_id(&it.check.recipe()))
    };
    match () {
        () if is_applied(plan, run, finding) => Err(Obsolete::Applied),
        () if has_changed => Err(Obsolete::FileChanged),
        () => inspection.filter(was_made_by).ok_or(Obsolete::CheckChanged),
    }
}

/// The fix of a finding that has a verified patch, and that patch.
pub fn verified(finding: &Finding) -> Option<(&Fix, &Patch)> {
    let fix = finding.fix.as_deref()?;
    Some((fix, fix.patch.as_ref()?)).filter(|_| fix.outcome == FixOutcome::Verified)
}

/// Whether each file is as the finding's patch leaves it, or as one that was made on top of that does.
fn is_applied(plan: &Plan, run: &Run, finding: &Finding) -> bool {
    let Some((fix, patch)) = verified(finding) else {
        return false;
    };
    let others = || run.findings().map(|(_, other)| other);
    if patch.is_empty() {
        let has_edits = |it: &&Finding| verified(it).is_some_and(|(_, it)| !it.is_empty());
        let mut menders = others()
            .filter(has_edits)
            .filter(|it| fix.after.contains(&it.fingerprint))
            .peekable();
        return menders.peek().is_some() && menders.all(|it| is_applied(plan, run, it));
    }
    let later = others().filter_map(verified);
    let later = later.filter(|(it, _)| it.after.contains(&finding.fingerprint));
    let versions = Vec::from_iter(later.flat_map(|(_, it)| &it.files).chain(&patch.files));
    patch.files.iter().all(|file| {
        let now = plan.subject.id_of(&file.path);
        let mut versions = versions.iter().filter(|it| it.path == file.path);
        versions.any(|it| short_id(it.after.as_deref().unwrap_or_default()) == now)
    })
}

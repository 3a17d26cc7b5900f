//! One run, set against its pull request: what became of each finding that was posted earlier.

use std::collections::HashMap;

use super::diff::{self, PullDiff};
use super::record::{PostedFinding, PostedState, Site};
use super::waiver_requests::WaiverRequests;
use crate::published::{self, Found};
use doublecheck_core::types::life::{self, Absence, Basis, FindingTrace, UnusableEntry, short_id};
use doublecheck_core::types::{CheckResult, Finding, Run};

/// A summary's marker has little room.
const MAX_RESTS_ON: usize = 8;

/// A run together with its pull request's diff.
pub struct RunAgainstPull<'a> {
    run: &'a Run,
    diff: &'a PullDiff,
    /// The pull request has moved on, so what this run lacks may be newer than it is.
    stale: bool,
}

/// A record as it stands after this run.
#[derive(Clone)]
pub struct Tracked<'a> {
    pub record: PostedFinding,
    /// The run's finding that repeats it.
    pub repeat: Option<&'a Finding>,
}

impl Tracked<'_> {
    /// The fingerprint of its repeat, if that is one of the run's new findings.
    pub fn as_new(&self) -> Option<&str> {
        Some(&self.repeat.filter(|finding| finding.is_new())?.fingerprint)
    }
}

fn hash(text: &str) -> String {
    short_id(&blake3::hash(text.as_bytes()).to_hex()).into()
}

/// The id of a file outside the check's scope, unless only its name was seen. An absent file's is empty.
fn outside_id<'a>(check: &'a CheckResult, path: &str) -> Option<&'a str> {
    let id = check.inputs.as_ref()?.also_seen.get(path)?;
    (id != "*").then_some(id)
}

fn saw_outside(check: &CheckResult, path: &str) -> bool {
    outside_id(check, path).is_some_and(|id| !id.is_empty())
}

impl<'a> RunAgainstPull<'a> {
    pub fn new(run: &'a Run, diff: &'a PullDiff, stale: bool) -> Self {
        Self { run, diff, stale }
    }

    pub fn record(&self, (check, finding): Found) -> PostedFinding {
        let path = published::repository_path(self.run, &finding.path);
        let whole_file = finding.line.is_none() && self.diff.touches(&path);
        let line = || {
            let excerpt = finding.excerpt.as_ref()?;
            let index = finding.line?.checked_sub(excerpt.first_line)?;
            Some(hash(&diff::code(excerpt.lines.get(index as usize)?)))
        };
        let site = if finding.fileless && !whole_file {
            Site::Folder
        } else if saw_outside(check, &finding.path) {
            Site::Outside
        } else if whole_file || self.diff.place(&path, finding).is_some() {
            Site::Change
        } else {
            Site::File(line())
        };
        let basis = self.basis(finding);
        PostedFinding {
            id: finding.fingerprint.clone(),
            latest: None,
            state: PostedState::Open,
            check: check.name.clone(),
            path: finding.path.clone(),
            title: published::line(&finding.title, 100),
            site,
            base: self.run.base.as_ref().map(|base| base.commit.clone()),
            standard: check.standard.as_deref().map(hash),
            tree: basis.is_none().then(|| short_id(&self.run.tree).into()),
            trace: Some(FindingTrace::new(finding, basis)),
        }
    }

    /// The record of a new finding, under the id that it has among `earlier` or else one that none of
    /// them has. An equal line elsewhere can have had its fingerprint, and a waiver names an id.
    pub fn record_among(&self, found: Found, earlier: &[&Tracked]) -> PostedFinding {
        let mut id = found.1.fingerprint.clone();
        match earlier.iter().find(|it| it.as_new() == Some(&id)) {
            Some(own) => id.clone_from(&own.record.id),
            None => {
                while earlier.iter().any(|it| it.record.id == id) {
                    id = hash(&id).into();
                }
            }
        }
        self.record(found).first_posted_as(&id)
    }

    /// It takes the pull request's ids where there are any, since those are what a later post will
    /// have. The run's own differ from them if it inspected a merge commit.
    fn basis(&self, finding: &Finding) -> Option<Basis> {
        let at_head = |path: &str| self.id_at_head(path).filter(|_| !self.stale);
        let own = finding.basis.as_ref();
        let rests_on = own.iter().flat_map(|own| &own.rests_on).take(MAX_RESTS_ON);
        Some(Basis {
            file: at_head(&finding.path).or(own.map(|own| own.file.clone()))?,
            check: own.map(|own| own.check.clone()).unwrap_or_default(),
            rests_on: rests_on
                .map(|(path, id)| (path.clone(), at_head(path).unwrap_or(id.clone())))
                .collect(),
        })
    }

    fn id_at_head(&self, path: &str) -> Option<String> {
        let path = published::repository_path(self.run, path);
        self.diff.id_of(self.diff.follow(&path))
    }

    /// What became of each record, in their order.
    pub fn track(
        &self,
        records: Vec<PostedFinding>,
        requests: &WaiverRequests,
    ) -> Vec<Tracked<'a>> {
        let untouched = |record| Tracked {
            record,
            repeat: None,
        };
        let mut all: Vec<_> = records.into_iter().map(untouched).collect();
        for check in &self.run.checks {
            let own = all.iter_mut().filter(|it| it.record.check == check.name);
            let mut own: Vec<_> = own.collect();
            pair(&mut own, &check.findings);
            let doubts = UnusableEntry::all_in(check);
            for it in own {
                // The run, which had the files, did not take the waiver to be for this finding. Were
                // the record to follow it, the next run would.
                let is_passed_over = it.as_new().is_some() && requests.waives(&it.record);
                if is_passed_over {
                    it.repeat = it.repeat.filter(|new| is_much_alike(&it.record, new));
                }
                match it.repeat {
                    _ if self.stale => {}
                    Some(_) if is_passed_over => it.record.state = PostedState::Open,
                    _ => self.update(it, check, &doubts),
                }
            }
        }
        all
    }

    fn update(&self, tracked: &mut Tracked, check: &CheckResult, doubts: &[UnusableEntry]) {
        let record = &mut tracked.record;
        match tracked.repeat {
            // A fix is a change since the last run that found it, not since the first.
            Some(finding) => {
                *record = PostedFinding {
                    state: match (finding.stands(), &finding.waiver) {
                        (true, _) => PostedState::Open,
                        (false, Some(_)) => PostedState::Waived,
                        (false, None) => PostedState::Dismissed,
                    },
                    ..self.record((check, finding)).first_posted_as(&record.id)
                }
            }
            None if self.sees_fixed(record, check, doubts) => record.state = PostedState::Fixed,
            None => {}
        }
    }

    fn sees_fixed(
        &self,
        record: &PostedFinding,
        check: &CheckResult,
        doubts: &[UnusableEntry],
    ) -> bool {
        let lists = |findings: &[Finding]| findings.iter().any(|it| it.fingerprint == record.id);
        if lists(&check.fixed) || lists(&check.open) {
            return lists(&check.fixed);
        }
        let is_whole = !published::is_unfinished(self.run, check);
        if self.run.tree_changed || !is_whole && !life::has_verdicts(check) {
            return false;
        }
        let finding = record.finding();
        let path = published::repository_path(self.run, &record.path);
        // The change was taken back, which may have left the check nothing to inspect.
        if record.site == Site::Change && self.diff.leaves_alone(&path) {
            return true;
        }
        let id_of = |path: &str| {
            let outside = || outside_id(check, path).map(String::from);
            self.id_at_head(path).or_else(outside)
        };
        // A fault that is a deletion is not mended by the file's being gone.
        let had_file = finding.deleted_line.is_none()
            && finding.basis.as_ref().is_some_and(|it| !it.file.is_empty());
        let is_gone = id_of(&record.path).is_some_and(|id| id.is_empty());
        let check_id = (check.findings.iter()).find_map(|it| Some(&*it.basis.as_ref()?.check));
        let code_has_changed = match &finding.basis {
            Some(basis) => basis.has_changed(&record.path, check_id, id_of),
            None => record.tree.as_deref() != Some(short_id(&self.run.tree)),
        };
        let standards = record.standard.as_ref().zip(check.standard.as_ref());
        let absence = Absence {
            file_is_gone: had_file && is_gone && is_whole && check.coverage.pending() == 0,
            has_changed: code_has_changed || standards.is_some_and(|(was, is)| *was != hash(is)),
            was_shown: self.was_shown(record, check, &path)
                && !doubts.iter().any(|doubt| doubt.may_be(&finding)),
        };
        absence.is_fix() && self.run.is_about(&record.path)
    }

    /// `path` is the record's, from the top of the repository.
    fn was_shown(&self, record: &PostedFinding, check: &CheckResult, path: &str) -> bool {
        let run = self.run;
        // A `--base` nearer than the pull request's own leaves some of its files out of scope.
        let spans_pull = run.base.as_ref().is_none_or(|base| {
            record.base.as_ref() == Some(&base.commit)
                || base.changed_files >= self.diff.files_below(&run.prefix)
        });
        let renamed = self.diff.follow(path).strip_prefix(&run.prefix);
        let path = renamed.unwrap_or(&record.path);
        let is_missed = check.coverage.is_pending(path) || check.coverage.may_exclude(path);
        if !life::has_verdicts(check) || !spans_pull || is_missed {
            return false;
        }
        match &record.site {
            Site::Change => true,
            Site::Outside => saw_outside(check, &record.path),
            Site::Folder => run.base.is_none() || record.base.is_some(),
            // An inspector of a change passes over the lines that it left alone.
            Site::File(line) => {
                run.base.is_none()
                    || self
                        .diff
                        .deleted(path)
                        .any(|code| Some(hash(code)) == *line)
            }
        }
    }
}

fn is_much_alike(record: &PostedFinding, new: &Finding) -> bool {
    let anchors = record.finding().anchor.zip(new.anchor.as_ref());
    anchors.is_none_or(|(was, is)| was == *is || was.resembles(is))
}

/// Gives one check's records their repeats.
fn pair<'a>(records: &mut [&mut Tracked<'a>], found: &'a [Finding]) {
    // A record without a trace has only its fingerprint to go by.
    let (mut traced, bare): (Vec<_>, Vec<_>) =
        records.iter_mut().partition(|it| it.record.trace.is_some());
    let mut bare: HashMap<_, _> = (bare.into_iter())
        .map(|it| (it.record.id.clone(), it))
        .collect();
    let mut rest = Vec::new();
    for finding in found.iter().filter(|finding| finding.is_founded()) {
        match life::names(finding).find_map(|name| bare.remove(name)) {
            Some(tracked) => tracked.repeat = Some(finding),
            None => rest.push(finding),
        }
    }
    let earlier: Vec<_> = traced.iter().map(|it| it.record.finding()).collect();
    let found: Vec<_> = rest.iter().copied().cloned().collect();
    for (finding, index) in rest
        .into_iter()
        .zip(life::pair_by_anchors(&earlier, &found))
    {
        if let Some(index) = index {
            traced[index].repeat = Some(finding);
        }
    }
}

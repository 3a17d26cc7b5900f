//! What is remembered of one check in one repository. The engine says which findings stand and which
//! are fixed, and this keeps what the morning page has yet to tell of that.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::patches::outdated;
use crate::check::{Baseline, Dismissals};
use doublecheck_core::types::fix::FixOutcome;
use doublecheck_core::types::life;
use doublecheck_core::types::night::Life;
use doublecheck_core::types::{CheckResult, Finding, FindingState};

/// What a sweep remembers of one check in one repository.
#[derive(Clone, Default, PartialEq)]
pub struct CheckHistory {
    /// The night of its last turn, or else the one before it was first met.
    pub turn: u32,
    pub cut_off: bool,
    /// When it last had a verdict on all its files, and a hash of who gave that.
    pub last_inspected: Option<Timestamp>,
    pub inspector: Option<String>,
    /// When `--full` last asked for everything.
    pub full_since: Option<Timestamp>,
    /// Every finding that it ever had.
    pub records: Vec<FindingHistory>,
}

/// What a sweep remembers of one finding.
#[derive(Clone, PartialEq)]
pub struct FindingHistory {
    /// `None` until it is stored.
    pub id: Option<i64>,
    pub life: Life,
    pub news: bool,
    pub first_seen: Timestamp,
    /// The blob id of its file, or the start of that.
    pub file_id: String,
    pub finding: Finding,
}

impl FindingHistory {
    /// Takes the life that its finding calls for, now that it is known to be there.
    fn live(&mut self, finding: &Finding) {
        let mut fix = self.finding.fix.take().filter(|_| self.life.stands());
        // A patch knows the content of its own files only, and the fault may be in another.
        let bases = self.finding.basis.as_ref().zip(finding.basis.as_ref());
        if bases.is_some_and(|(was, is)| was.file != is.file)
            && let Some(fix) = fix.as_deref_mut()
            && fix.outcome == FixOutcome::Verified
            && (fix.patch.as_ref()).is_none_or(|it| !it.touches(&finding.path))
        {
            *fix = outdated();
        }
        self.finding = finding.clone();
        if let Some(basis) = &finding.basis {
            self.file_id.clone_from(&basis.file);
        }
        if self.finding.state == FindingState::Known {
            self.finding.state = FindingState::New;
        }
        match (self.finding.is_new(), self.life) {
            (true, Life::Fixed | Life::Dismissed) => (self.life, self.news) = (Life::Back, true),
            (false, Life::Fixed) => self.life = Life::Dismissed,
            (false, life) if life.stands() => (self.life, self.news) = (Life::Dismissed, true),
            _ => {}
        }
        self.finding.fix = fix.filter(|_| self.life.stands());
    }
}

impl CheckHistory {
    /// The findings that are not known to be gone. `id_of` gives a path's id as it is now.
    pub fn baseline(&self, baseline: &Baseline, id_of: impl Fn(&str) -> String) -> Vec<Finding> {
        let finding = |record: &FindingHistory| {
            let mut finding = record.finding.clone();
            Dismissals::undo(&mut finding);
            // It stays with the record, whatever the engine makes of the finding.
            finding.fix = None;
            if finding.basis.is_none() {
                // An older history has no id for a folder, which is no reason to think it changed.
                let id = match finding.fileless {
                    true => id_of(&finding.path),
                    false => record.file_id.clone(),
                };
                let id = Some(id.as_str()).filter(|id| !id.is_empty());
                baseline.complete(&mut finding, id, id);
            }
            finding
        };
        let present = self.records.iter().filter(|it| it.life != Life::Fixed);
        present.map(finding).collect()
    }

    /// The entries of a project's baseline that have no record yet. Once one has, its record decides.
    pub fn unknown_among(&self, mut entries: Vec<Finding>) -> Vec<Finding> {
        if entries.is_empty() {
            return entries;
        }
        let mut recorded = Vec::from_iter(self.records.iter().map(|it| it.finding.clone()));
        let others = Vec::from_iter(recorded.iter().flat_map(Finding::at_other_places));
        recorded.extend(others);
        let names: HashSet<_> = recorded.iter().map(|it| &it.fingerprint).collect();
        let mut pairs = life::pair_by_anchors(&recorded, &entries).into_iter();
        entries.retain(|it| pairs.next().flatten().is_none() && !names.contains(&it.fingerprint));
        entries
    }

    /// Takes in a result that had [`Self::baseline`] for its baseline, whatever its status.
    pub fn take(&mut self, result: &CheckResult, now: Timestamp) {
        let mut places: Vec<_> = self.records.iter().enumerate().collect();
        places.sort_by_key(|(_, record)| record.life != Life::Fixed);
        let places = places
            .into_iter()
            .map(|(at, it)| (it.finding.fingerprint.clone(), at));
        let places: HashMap<_, _> = places.collect();
        let present = result.findings.iter().chain(&result.open);
        for finding in present.filter(|finding| finding.is_founded()) {
            // The project's baseline has it, so nobody needs to be told.
            let is_known = finding.state == FindingState::Known;
            let record = match places.get(&finding.fingerprint) {
                Some(at) => &mut self.records[*at],
                None => self.records.push_mut(FindingHistory {
                    id: None,
                    life: if is_known { Life::Open } else { Life::New },
                    news: !is_known,
                    first_seen: now,
                    file_id: String::new(),
                    finding: finding.clone(),
                }),
            };
            record.live(finding);
        }
        for at in result
            .fixed
            .iter()
            .filter_map(|it| places.get(&it.fingerprint))
        {
            let record = &mut self.records[*at];
            (record.news, record.life) = (record.life.stands(), Life::Fixed);
            record.finding.fix = None;
        }
    }

    /// The check is gone. Should it return, so do its findings.
    pub fn retire(&mut self) {
        for record in self.records.iter_mut().filter(|it| it.life.stands()) {
            (record.life, record.news) = (Life::Dismissed, true);
            record.finding.fix = None;
        }
    }

    /// Whether `--full` asked for more than has been done since.
    pub fn owes_full(&self) -> bool {
        self.full_since > self.last_inspected
    }

    /// Its turn came, and it goes to the back. One that was cut off keeps its place once.
    pub fn end_turn(&mut self, night: u32, cut_off: bool) {
        self.cut_off = cut_off && !self.cut_off;
        if !self.cut_off {
            self.turn = night;
        }
    }
}

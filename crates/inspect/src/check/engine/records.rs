//! Finds the stored verdicts that still count for one check.

use std::collections::BTreeMap;

use crate::check::files::FileIndex;
use crate::check::pass::{Pass, Passes};
use crate::check::plan::Plan;
use crate::check::scope_filter::ScopeFilter;
use crate::check::store::{Key, RecordId, VerdictRecord, VerdictRow, record_id_at};

/// The stored records that have been read, by id. `None` is one that does not hold.
pub struct Records<'a> {
    pub plan: &'a Plan,
    pub scope_filter: &'a ScopeFilter<'a>,
    pub read: BTreeMap<RecordId, Option<FoundRecord>>,
}

pub struct FoundRecord {
    pub record: VerdictRecord,
    pub pass: Pass,
    /// The first database lacks it.
    pub is_borrowed: bool,
    /// Nothing that it rests on has changed.
    pub is_whole: bool,
    /// Those that count, each with its file if it has one.
    pub rows: Vec<(VerdictRow, Option<FileIndex>)>,
}

impl Records<'_> {
    /// The passes whose verdicts are looked up.
    pub fn counted(&self) -> Passes {
        match self.plan.counts_unasked_passes {
            true => Passes::ALL,
            false => Passes::first(self.scope_filter.inspection.passes),
        }
    }

    /// For each key, the rows of one pass that count: of each part, the newest whose record holds.
    pub fn claim(
        &mut self,
        pass: Pass,
        keys: &[Key],
        file: impl Fn(usize) -> Option<FileIndex>,
    ) -> Vec<(usize, VerdictRow)> {
        let ScopeFilter {
            subject,
            inspection,
            ..
        } = *self.scope_filter;
        let oldest = inspection.not_before.map_or(0, record_id_at);
        let mut claimed: Vec<(usize, VerdictRow)> = Vec::new();
        let rows = self.plan.store.rows(&inspection.inspector_of(pass), keys);
        let by_key = rows.chunk_by(|a, b| a.0 == b.0);
        // A record of this very code goes first: another may be of another branch or project.
        let tries = by_key
            .flat_map(|rows| [true, false].map(|whole| rows.iter().map(move |it| (whole, it))));
        for (only_whole, &(at, id, row)) in tries.flatten() {
            let mut own = claimed.iter().rev().take_while(|(other, _)| *other == at);
            if id < oldest || own.any(|(_, other)| other.part == row.part) {
                continue;
            }
            let found = self.read.entry(id).or_insert_with(|| {
                let (record, is_borrowed) = self.plan.store.record(id)?;
                let holds = record.holds(subject, |path| self.scope_filter.is_for_a_model(path));
                let is_whole = record.changes(subject).is_empty();
                holds.then_some(FoundRecord {
                    record,
                    pass,
                    is_borrowed,
                    is_whole,
                    rows: Vec::new(),
                })
            });
            let vouches = |found: &&mut FoundRecord| match file(at) {
                _ if only_whole && !found.is_whole => false,
                _ if !inspection.check.shard && !found.record.has_its_patch(subject) => false,
                Some(file) => (found.record).vouches_for(subject, inspection, subject.path(file)),
                None => !(found.record.unusable.iter()).any(|it| it.could_fail(inspection.fail_on)),
            };
            if let Some(found) = found.as_mut().filter(vouches) {
                found.rows.push((row, file(at)));
                claimed.push((at, row));
            }
        }
        claimed
    }
}

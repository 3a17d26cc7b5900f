//! One check's account of its files: each is inspected, excluded or pending.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::SystemTime;

use rayon::prelude::*;

use super::conclusion::{Conclusion, MAX_JOBS_WITH_STEPS};
use super::job::{JobEnd, JobProblem, Spent};
use super::records::{FoundRecord, Records};
use super::verdict::Verdicts;
use super::verify::Verifications;
use crate::check::Focus;
use crate::check::files::listing::Part;
use crate::check::files::{FileIndex, FileRole, MANY_FILES, Scope, Subject};
use crate::check::pass::{Pass, Passes};
use crate::check::plan::{Inspection, Plan};
use crate::check::scope_filter::{FileState, ScopeFilter};
use crate::check::store::{ANY_CONTENT, Key, Store, VerdictRecord, VerdictRow, verdict_key};
use doublecheck_core::types::Finding;

/// A change to a file on which a record's verdicts on other files rest. Those verdicts stand once an
/// inspector has been told of it.
pub struct FollowUp {
    pub path: String,
    /// The id that the file had.
    pub was: String,
    /// The file waits for its first pass, whose inspector is the one to tell.
    pub has_part: bool,
    key: Key,
}

/// Which of one check's files have verdicts, and what is left to do.
#[derive(Default)]
pub struct Account {
    /// The check's place in the plan.
    pub index: usize,
    /// One for each file of the scope.
    pub states: Vec<FileState>,
    /// What agents can be given, with what should go first in front.
    pub parts: Vec<Part>,
    /// The passes that this run asks for.
    asked: Passes,
    /// The passes that those parts have had, for each that has had any.
    had: HashMap<Part, Passes>,
    /// How many of the parts are of files that changed since their last verdict or the last run.
    pub changed_parts: usize,
    /// The check's last result here left nothing pending.
    was_complete: bool,
    /// Those that no inspector has been told of yet.
    pub follow_ups: Vec<FollowUp>,
    /// The path of each that has no verdict, by its key.
    pub pending_follow_ups: HashMap<Key, String>,
    /// The files that would be excluded, and of which only the first part is asked for.
    pub sampled: Vec<String>,
    pub verdicts: Vec<Verdicts>,
    /// For a check that explores, the passes that have a verdict, and the files that their agents read.
    scope_had: Passes,
    read: BTreeSet<String>,
    /// The findings of the check's last result here.
    pub remembered: Vec<Finding>,
    pub verifications: Verifications,
    pub left_out: usize,
    pub problems: Vec<JobProblem>,
    pub spent: Spent,
    /// A file was written to while a verdict rested on it.
    pub is_disturbed: bool,
}

/// The passes that a file has had in one part, or with no part in all of them.
type Known = HashMap<(FileIndex, Option<u16>), Passes>;

pub fn file_key(subject: &Subject, file: FileIndex) -> Key {
    let mut identity = Vec::new();
    subject.identify(file, &mut identity);
    verdict_key(subject.path(file), &identity)
}

impl Account {
    /// `last` is the check's last result in this checkout.
    pub fn look_up(plan: &Plan, index: usize, last: Option<Conclusion>) -> Self {
        let (subject, planned) = (&plan.subject, &plan.checks[index]);
        let inspection = planned
            .inspection()
            .expect("only an inspection has an account");
        let files = &inspection.scope.files;
        let scope_filter = ScopeFilter::new(subject, &planned.file, inspection);
        let mut records = Records {
            plan,
            scope_filter: &scope_filter,
            read: BTreeMap::new(),
        };
        let mut account = Self {
            index,
            asked: Passes::first(inspection.passes),
            states: vec![FileState::Pending(0); files.len()],
            ..Self::default()
        };
        let mut known = Known::new();
        if inspection.check.shard {
            let is_long =
                |file: &&FileIndex| matches!(scope_filter.state(**file), FileState::Pending(2..));
            let sampled = files
                .iter()
                .filter(|_| scope_filter.takes_any())
                .filter(is_long);
            account.sampled = sampled.map(|file| subject.path(*file).into()).collect();
            known = account.find_verdicts(&mut records);
        }
        account.filter_the_rest(&scope_filter, &known);
        if inspection.check.shard {
            account.find_follow_ups(&mut records);
        } else {
            let key = account.scope_key(subject, inspection);
            for pass in records.counted().iter() {
                if !records.claim(pass, &[key], |_| None).is_empty() {
                    account.scope_had.insert(pass);
                }
            }
        }
        for FoundRecord {
            record,
            pass,
            is_borrowed,
            rows,
            ..
        } in records.read.into_values().flatten()
        {
            let (rows, owned): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
            if is_borrowed {
                plan.store
                    .put(&inspection.inspector_of(pass), &record, &rows);
            }
            if !rows.is_empty() {
                let owned = owned.into_iter().flatten().map(|file| subject.path(file));
                account.add(record, pass, owned.collect(), subject, inspection);
            }
        }
        let since = last
            .as_ref()
            .and_then(|last| SystemTime::try_from(last.at).ok());
        account.was_complete =
            (last.as_ref()).is_some_and(|it| it.is_complete_in(inspection.passes));
        account.remembered = last.map(Conclusion::into_findings).unwrap_or_default();
        if let Some(focus) = &plan.focus {
            account.keep_to(focus, subject, inspection);
        }
        account.order_parts(subject, since);
        account
    }

    /// Leaves the other files pending. Unlike a narrowed run, it gives verdicts that serve any run.
    fn keep_to(&mut self, focus: &Focus, subject: &Subject, inspection: &Inspection) {
        let is_wanted = |part: &Part| focus.paths.contains(subject.path(part.file));
        if inspection.check.shard || !self.parts.iter().any(is_wanted) {
            self.parts.retain(is_wanted);
        }
        let has_part = |path: &str| self.parts.iter().any(|it| subject.path(it.file) == path);
        let is_due =
            |it: &FollowUp| focus.patched.contains(&it.path) || it.has_part && has_part(&it.path);
        self.follow_ups.retain(is_due);
    }

    /// Gives what is known of the files that lack a verdict for some part or pass.
    fn find_verdicts(&mut self, records: &mut Records) -> Known {
        let scope_filter = records.scope_filter;
        let files = &scope_filter.inspection.scope.files;
        let wanted = (0..files.len()).filter(|at| scope_filter.by_name(files[*at]).is_none());
        let wanted: Vec<_> = wanted.collect();
        let key = |at: &usize| file_key(scope_filter.subject, files[*at]);
        let keys: Vec<_> = wanted.iter().map(key).collect();
        let (mut whole, mut known) = (vec![Passes::default(); files.len()], Known::new());
        for pass in records.counted().iter() {
            let claimed = records.claim(pass, &keys, |at| Some(files[wanted[at]]));
            for rows in claimed.chunk_by(|a, b| a.0 == b.0) {
                let at = wanted[rows[0].0];
                if scope_filter.takes_any() || rows.len() == usize::from(rows[0].1.parts) {
                    whole[at].insert(pass);
                    continue;
                }
                for (_, row) in rows {
                    let had = known.entry((files[at], Some(row.part))).or_default();
                    had.insert(pass);
                }
            }
        }
        for (at, had) in whole.into_iter().enumerate() {
            if self.asked.without(had).is_empty() {
                self.states[at] = FileState::Inspected;
            } else if !had.is_empty() {
                known.insert((files[at], None), had);
            }
        }
        known
    }

    fn filter_the_rest(&mut self, scope_filter: &ScopeFilter, known: &Known) {
        let (subject, files) = (scope_filter.subject, &scope_filter.inspection.scope.files);
        let rest = (0..files.len()).filter(|at| self.states[*at] != FileState::Inspected);
        let rest: Vec<_> = rest.collect();
        if rest.len() >= MANY_FILES {
            let unnamed = rest.par_iter().map(|at| files[*at]);
            let unnamed = unnamed.filter(|file| subject.excluded_by_name(*file).is_none());
            unnamed.for_each(|file| _ = subject.facts(file));
        }
        for at in rest {
            let file = files[at];
            self.states[at] = scope_filter.state(file);
            if let FileState::Pending(count) = self.states[at]
                && subject.facts(file).size.is_some()
            {
                let before = self.parts.len();
                let wanted = if scope_filter.takes_any() { 1 } else { count };
                for index in 0..wanted {
                    let part = Part { file, index, count };
                    let had = [None, Some(index)].map(|it| known.get(&(file, it)).copied());
                    for pass in had.into_iter().flatten().flat_map(Passes::iter) {
                        self.had.entry(part).or_default().insert(pass);
                    }
                    if !self.lacking(part).is_empty() {
                        self.parts.push(part);
                    }
                }
                self.states[at] = FileState::Pending((self.parts.len() - before) as u16);
            }
        }
    }

    fn find_follow_ups(&mut self, records: &mut Records) {
        let subject = records.scope_filter.subject;
        let pending = self
            .parts
            .iter()
            .filter(|part| self.lacking(**part).has(Pass::FIRST));
        let pending: HashSet<_> = pending.map(|part| part.file).collect();
        let of_record = |FoundRecord { record, .. }: &FoundRecord| -> Vec<_> {
            let follow_up = |(path, was): (&String, &String)| {
                let change = format!("{} {} {path}", record.id, subject.id_of(path));
                FollowUp {
                    key: verdict_key(path, change.as_bytes()),
                    has_part: subject.find(path).is_some_and(|it| pending.contains(&it)),
                    path: path.clone(),
                    was: was.clone(),
                }
            };
            record.changes(subject).into_iter().map(follow_up).collect()
        };
        let live = records.read.values().flatten();
        let live = live.filter(|found| !found.rows.is_empty() && !found.is_whole);
        let all: Vec<_> = live.flat_map(of_record).collect();
        let mut unjudged = |all: Vec<FollowUp>| -> Vec<_> {
            let keys: Vec<_> = all.iter().map(|follow_up| follow_up.key).collect();
            let judged = records.claim(Pass::FIRST, &keys, |_| None);
            let judged: HashMap<_, _> = judged.into_iter().collect();
            let open = (0..).zip(all).filter(|(at, _)| !judged.contains_key(at));
            open.map(|(_, follow_up)| follow_up).collect()
        };
        self.follow_ups = unjudged(all);
        // A narrowed run's inspector is told only of the dependents among its own paths.
        if !subject.narrowed_to.is_empty() {
            for FollowUp { key, .. } in &mut self.follow_ups {
                *key = Store::key_of(&(*key, &subject.narrowed_to));
            }
            self.follow_ups = unjudged(std::mem::take(&mut self.follow_ups));
        }
        let paths = self.follow_ups.iter().map(|it| (it.key, it.path.clone()));
        self.pending_follow_ups = paths.collect();
    }

    /// Those that the inspector of these files is told of. `paths` are sorted.
    pub fn take_follow_ups(&mut self, paths: &[&str]) -> Vec<FollowUp> {
        let is_for_it = |it: &mut FollowUp| !it.has_part || paths.binary_search(&&*it.path).is_ok();
        self.follow_ups.extract_if(.., is_for_it).collect()
    }

    /// Changed files go first, and then source before tests and the rest. Code that no inspector has
    /// seen goes before code that lacks only further passes.
    fn order_parts(&mut self, subject: &Subject, since: Option<SystemTime>) {
        let changed = self.verdicts.iter().flat_map(|it| &it.changed);
        let found = self.remembered.iter().map(|finding| &*finding.path);
        let changed: HashSet<&str> = changed.map(String::as_str).chain(found).collect();
        let is_begun = |part: &Part| self.had.get(part).is_some_and(|it| it.has(Pass::FIRST));
        let is_changed = |part: &Part| {
            let (path, modified) = (subject.path(part.file), subject.facts(part.file).modified);
            !is_begun(part)
                && (changed.contains(path)
                    || subject.tree.is_uncommitted(path)
                    || since.is_some() && modified > since)
        };
        let role = |part: &Part| FileRole::of(subject.path(part.file));
        let rank = |part: &Part| (!is_changed(part), is_begun(part), role(part));
        self.parts.sort_by_cached_key(rank);
        self.changed_parts = self.parts.partition_point(is_changed);
    }

    /// The files that are inspected or pending.
    pub fn files<'a>(
        &'a self,
        inspection: &'a Inspection,
    ) -> impl Iterator<Item = (FileIndex, FileState)> {
        let all = (inspection.scope.files.iter().copied()).zip(self.states.iter().copied());
        all.filter(|(_, state)| matches!(state, FileState::Inspected | FileState::Pending(_)))
    }

    /// The one key of a check that explores, whose verdict is on all its files together.
    pub fn scope_key(&self, subject: &Subject, inspection: &Inspection) -> Key {
        let files = self.files(inspection).map(|(file, _)| file).collect();
        verdict_key("", Scope::of(files, subject).hash.as_bytes())
    }

    /// The passes that one of its pending parts waits for.
    pub fn lacking(&self, part: Part) -> Passes {
        (self.asked).without(self.had.get(&part).copied().unwrap_or_default())
    }

    /// The same for a check that explores.
    pub fn lacking_of_scope(&self) -> Passes {
        self.asked.without(self.scope_had)
    }

    /// Whether anything that is pending has had a pass.
    pub fn has_had_a_pass(&self) -> bool {
        let has_had_one = |part: &Part| self.lacking(*part) != self.asked;
        self.lacking_of_scope() != self.asked || self.parts.iter().any(has_had_one)
    }

    /// For a check that explores, once it has a verdict: the files that its agents read.
    pub fn explored(&self) -> Option<&BTreeSet<String>> {
        self.lacking_of_scope().is_empty().then_some(&self.read)
    }

    pub fn has_work(&self) -> bool {
        self.explored().is_none() && !self.parts.is_empty() || !self.follow_ups.is_empty()
    }

    pub fn has_changes(&self) -> bool {
        self.was_complete || self.changed_parts > 0 || !self.follow_ups.is_empty()
    }

    fn add(
        &mut self,
        mut record: VerdictRecord,
        pass: Pass,
        mut owned: Vec<&str>,
        subject: &Subject,
        inspection: &Inspection,
    ) {
        self.read.extend(std::mem::take(&mut record.explored));
        owned.sort_unstable();
        (self.verdicts).push(Verdicts::of(record, pass, &owned, subject, inspection));
        // No result shows them, and a check may have thousands of verdicts.
        let older = self.verdicts.iter_mut().nth_back(MAX_JOBS_WITH_STEPS);
        if let Some(job) = older.and_then(|it| it.notes.as_mut()?.job.as_mut()) {
            job.details = Vec::new();
        }
    }

    /// Takes in a job's end, and stores the verdicts that it came to.
    pub fn take(
        &mut self,
        plan: &Plan,
        end: JobEnd,
        of_several: Option<(usize, usize)>,
        pass: Pass,
    ) {
        let (subject, planned) = (&plan.subject, &plan.checks[self.index]);
        let inspection = planned
            .inspection()
            .expect("only an inspection has an account");
        self.spent.add(end.spent);
        let problem = end.problem.map(|it| it.in_pass(pass, inspection.passes));
        self.problems
            .extend(problem.map(|it| it.in_batch(of_several)));
        let Some(record) = end.record else {
            return;
        };
        let mut rows = Vec::new();
        for part in &end.judged {
            let path = subject.path(part.file);
            self.had.entry(*part).or_default().insert(pass);
            let at = inspection.scope.position(subject, path);
            if let Some(at) = at.filter(|_| self.lacking(*part).is_empty()) {
                self.states[at] = match self.states[at] {
                    FileState::Pending(left @ 2..) => FileState::Pending(left - 1),
                    _ => FileState::Inspected,
                };
            }
            match subject.is_touched(path) {
                true => self.is_disturbed = true,
                false => rows.push(VerdictRow {
                    key: file_key(subject, part.file),
                    part: part.index,
                    parts: part.count,
                }),
            }
        }
        for FollowUp { key, path, .. } in &end.follow_ups {
            self.pending_follow_ups.remove(key);
            rows.extend((!subject.is_touched(path)).then_some(VerdictRow::whole(*key)));
        }
        let explores = !inspection.check.shard;
        let mut read = Vec::from_iter(record.rests_on.keys().map(String::as_str));
        if explores && end.is_whole {
            self.scope_had.insert(pass);
            rows.push(VerdictRow::whole(self.scope_key(subject, inspection)));
            read.extend(self.files(inspection).map(|(file, _)| subject.path(file)));
        }
        let counts = |path: &&str| {
            record
                .rests_on
                .get(*path)
                .is_none_or(|id| id != ANY_CONTENT)
        };
        match read
            .into_iter()
            .filter(counts)
            .any(|path| subject.is_touched(path))
        {
            true => self.is_disturbed = true,
            false => plan
                .store
                .put(&inspection.inspector_of(pass), &record, &rows),
        }
        // What it found is reported, whether or not its files got a verdict.
        let batch = record.files.iter().map(|(path, _)| path.clone());
        let batch: Vec<_> = batch.collect();
        self.add(
            record,
            pass,
            batch.iter().map(String::as_str).collect(),
            subject,
            inspection,
        );
    }
}

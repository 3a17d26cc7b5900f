//! Whether a finding is at something that a change did. An inspector is asked to pass over older
//! faults, but an agent must not be sent back for one when it does not.

use std::collections::HashMap;

use crate::check::files::Subject;
use doublecheck_core::types::Finding;
use doublecheck_core::types::text::squeeze;

/// The lines of one change.
pub struct Blame<'a> {
    subject: &'a Subject,
    /// How many more copies of each line there are now. It is 0 for one that was moved or indented.
    gained: HashMap<String, isize>,
}

impl<'a> Blame<'a> {
    pub fn of(subject: &'a Subject) -> Self {
        let mut gained = HashMap::new();
        for file in subject.change.iter().flat_map(|change| change.0.values()) {
            for (text, step) in [(&file.old_text, -1), (&file.new_text, 1)] {
                for line in text.lines() {
                    *gained.entry(squeeze(line)).or_default() += step;
                }
            }
        }
        gained.remove("");
        Self { subject, gained }
    }

    pub fn is_own(&self, finding: &Finding) -> bool {
        finding.deleted_line.is_some()
            || self.is_at_change(finding)
            || finding.at_other_places().any(|it| self.is_at_change(&it))
    }

    fn is_at_change(&self, finding: &Finding) -> bool {
        let Some(file) = self.subject.changed(&finding.path) else {
            return false;
        };
        let Some(first) = finding.line else {
            return true;
        };
        let lines = first as usize - 1..finding.end_line.unwrap_or(first) as usize;
        let [old, new] = [&file.old_text, &file.new_text].map(|it| Vec::from_iter(it.lines()));
        let gain = |line: Option<&&str>| self.gained.get(&squeeze(line?)).copied();
        let is_written = |at: &usize| lines.contains(at) && gain(new.get(*at)) > Some(0);
        let is_cut = |(was, before): &(usize, usize)| {
            lines.contains(before) && gain(old.get(*was)).is_some_and(|gain| gain < 0)
        };
        file.added.iter().any(is_written) || file.deleted.iter().any(is_cut)
    }
}

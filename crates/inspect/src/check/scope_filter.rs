//! Tells which files of a check's scope are for a model to inspect. It knows nothing of verdicts.

use regex::Regex;

use super::files::listing::Part;
use super::files::{FileIndex, Named, Subject, can_be_shown};
use super::load::{CheckFile, compile_pattern};
use super::plan::Inspection;
use doublecheck_core::types::{Exclusion, Header};

/// Where one file stands for one check.
#[derive(Clone, Copy, PartialEq)]
pub enum FileState {
    /// It does not hold the check's `contains`, and so is out of scope.
    Unmatched,
    Excluded(Exclusion),
    Inspected,
    /// So many of its parts have no verdict.
    Pending(u16),
}

/// Tells which files a check's header keeps from a model.
pub struct HeaderFilter<'a> {
    subject: &'a Subject,
    named: Named<'a>,
    contains: Option<Regex>,
    is_review: bool,
    takes_any: bool,
}

impl<'a> HeaderFilter<'a> {
    /// `folder` is the one that the check covers.
    pub fn new(subject: &'a Subject, folder: &'a str, header: &'a Header) -> Self {
        Self {
            named: Named::new(subject, folder, header),
            contains: (header.contains.as_deref()).and_then(|it| compile_pattern(it).ok()),
            is_review: false,
            takes_any: false,
            subject,
        }
    }

    fn excludes(&self, file: FileIndex, reason: Option<Exclusion>) -> Option<Exclusion> {
        let is_taken = |reason| {
            // Edits to the checks and the config are reviewed too.
            self.is_review && reason == Exclusion::OwnFile
                || self.takes_any && can_be_shown(reason)
                || self.named.holds(self.subject.path(file), reason)
        };
        reason.filter(|reason| !is_taken(*reason))
    }

    fn by_name(&self, file: FileIndex) -> Option<Exclusion> {
        self.excludes(file, self.subject.excluded_by_name(file))
    }

    /// Why no model is shown the file, or `None` if one is.
    pub fn withheld(&self, file: FileIndex) -> Option<FileState> {
        if let Some(reason) = self.by_name(file) {
            return Some(FileState::Excluded(reason));
        }
        let (facts, path) = (self.subject.facts(file), self.subject.path(file));
        // A file that is asked for by its name is asked for whatever its header says.
        let is_asked_for = self.subject.excluded_by_name(file).is_some();
        let reason = facts
            .exclusion
            .filter(|it| !(is_asked_for && can_be_shown(*it)));
        let lacks = |pattern: &Regex| {
            let old = self.subject.changed(path).map(|file| &file.old_text);
            self.subject
                .text(path)
                .is_ok_and(|text| !pattern.is_match(&text))
                && old.is_none_or(|old| !pattern.is_match(old))
        };
        match self.excludes(file, reason) {
            Some(reason) => Some(FileState::Excluded(reason)),
            None => (self.contains.as_ref().is_some_and(lacks)).then_some(FileState::Unmatched),
        }
    }
}

/// Tells what becomes of a file that has no verdict.
pub struct ScopeFilter<'a> {
    pub subject: &'a Subject,
    pub inspection: &'a Inspection,
    header: HeaderFilter<'a>,
}

impl<'a> ScopeFilter<'a> {
    pub fn new(subject: &'a Subject, file: &'a CheckFile, inspection: &'a Inspection) -> Self {
        let mut header = HeaderFilter::new(subject, &file.folder, &inspection.check.header);
        header.is_review = inspection.is_review;
        let is_excluded =
            |file: &FileIndex| matches!(header.withheld(*file), Some(FileState::Excluded(_)));
        header.takes_any = inspection.is_review && inspection.scope.files.iter().all(is_excluded);
        Self {
            subject,
            inspection,
            header,
        }
    }

    /// A change of nothing but lock files or the like is still a delivery to be reviewed. One part
    /// of each such file will do, since beside any other file it would not be shown at all.
    pub fn takes_any(&self) -> bool {
        self.header.takes_any
    }

    pub fn by_name(&self, file: FileIndex) -> Option<Exclusion> {
        self.header.by_name(file)
    }

    pub fn state(&self, file: FileIndex) -> FileState {
        self.header.withheld(file).unwrap_or_else(|| {
            let size = self.subject.facts(file).size.unwrap_or(0);
            FileState::Pending(Part::count_for(size, self.inspection.batch_bytes()))
        })
    }

    /// `None` for a path outside the scope.
    pub fn state_of(&self, path: &str) -> Option<FileState> {
        let scope = &self.inspection.scope;
        Some(self.state(scope.files[scope.position(self.subject, path)?]))
    }

    pub fn is_for_a_model(&self, path: &str) -> bool {
        matches!(self.state_of(path), Some(FileState::Pending(_)))
    }
}

//! Looks for each claim in the target. It reads only what the agent itself could have read.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use super::claims::{Claim, line_range};
use super::source::{LineRange, SourceText};
use super::suppression::SuppressionComment;
use super::{fingerprint, suppression};
use crate::check::files::Subject;
use crate::check::load::CheckFile;
use doublecheck_core::types::{Evidence, Excerpt, Finding, FindingState, OtherPlace, Severity};
use doublecheck_core::workspace::{ChangedFile, files};
use doublecheck_runtime::sandbox::View;

const CONTEXT_LINES: usize = 2;
const MAX_EXCERPT_LINES: usize = 16;
pub const MAX_EXCERPT_CHARS: usize = 400;

/// Turns claims into findings by looking for them in the code.
pub struct EvidenceChecker<'a> {
    subject: &'a Subject,
    view: &'a View,
    file: &'a CheckFile,
    /// The texts that the model was handed, by path.
    given: &'a HashMap<String, String>,
    pub default_severity: Severity,
    sources: RefCell<HashMap<FileVersion, Option<Rc<Source>>>>,
}

type FileVersion = (String, Version);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Version {
    Shown,
    /// When the run began. It may have been edited since.
    AtStart,
    AtBase,
}

struct Source {
    code: SourceText,
    /// The suppressions that count, sorted by the line that each covers.
    comments: Vec<SuppressionComment>,
}

impl<'a> EvidenceChecker<'a> {
    pub fn new(
        subject: &'a Subject,
        view: &'a View,
        file: &'a CheckFile,
        given: &'a HashMap<String, String>,
    ) -> Self {
        let header = file.check.as_ref().map(|check| &check.header);
        Self {
            default_severity: header.ok().and_then(|it| it.severity).unwrap_or_default(),
            sources: RefCell::default(),
            subject,
            view,
            file,
            given,
        }
    }

    /// One finding, unless a comment suppresses it: that does not reach its other places.
    pub fn examine(&self, mut claim: Claim) -> Vec<Finding> {
        let others = std::mem::take(&mut claim.also_at).into_iter().map(|other| {
            self.examine_place(Claim {
                title: claim.title.clone(),
                detail: claim.detail.clone(),
                severity: claim.severity,
                ..other
            })
        });
        let others: Vec<_> = others.filter(Finding::is_founded).collect();
        let mut finding = self.examine_place(claim);
        if finding.state == FindingState::Suppressed {
            return [finding].into_iter().chain(others).collect();
        }
        let place = |other: Finding| OtherPlace {
            path: other.path,
            line: other.line,
            fingerprint: other.fingerprint,
            anchor: other.anchor,
        };
        let is_other = |it: &Finding| it.is_new() && it.place() != finding.place();
        finding.also_at = others.into_iter().filter(is_other).map(place).collect();
        vec![finding]
    }

    pub fn examine_place(&self, mut claim: Claim) -> Finding {
        let found = self.locate(&mut claim);
        let path = found.as_ref().unwrap_or(&claim.path);
        let full = self.subject.target.locate(path);
        let fingerprint = fingerprint::of_title(&self.file.id(), path, &claim.title);
        let mut finding = Finding {
            line: claim.line,
            end_line: (claim.line).map(|line| claim.end_line.unwrap_or(line).max(line)),
            severity: claim.severity.unwrap_or(self.default_severity),
            detail: claim.detail,
            quote: claim.quote,
            evidence: Evidence::Unfounded,
            fileless: found.is_some() && !full.is_file(),
            claimed_id: claim.id.map(Into::into),
            ..Finding::new(&fingerprint, path, &claim.title)
        };
        if found.is_none() {
            finding.reason = Some("the path is not in the target".into());
        } else if !self.support(&mut finding) {
            finding.reason = Some(
                match (full.metadata()).is_ok_and(|it| it.len() > files::max_code_bytes(path)) {
                    true => "that file is too large to look for the quote in".into(),
                    false => "the quote is not in that file".into(),
                },
            );
        }
        finding
    }

    /// The path as an agent wrote it, relative to the target if it is there.
    pub fn path_of(&self, written: &str) -> Option<String> {
        self.locate(&mut Claim {
            path: written.into(),
            ..Claim::default()
        })
    }

    /// The claim's path, relative to the target. A line number at its end moves into the claim.
    fn locate(&self, claim: &mut Claim) -> Option<String> {
        let written = claim
            .path
            .trim_matches(['`', '"', '\''])
            .trim_start_matches("file://");
        if let Some(path) = self.find(written) {
            return Some(path);
        }
        let (path, (line, end_line)) = written.match_indices([':', '#']).find_map(|(at, _)| {
            let lines = line_range(&written[at + 1..]);
            Some((lines.0.and_then(|_| self.find(&written[..at]))?, lines))
        })?;
        (claim.line, claim.end_line) = (claim.line.or(line), claim.end_line.or(end_line));
        Some(path)
    }

    fn find(&self, written: &str) -> Option<String> {
        if self.given.contains_key(written) {
            return Some(written.into());
        }
        let root = &self.subject.target.root;
        let top = self.subject.target.top();
        let slashed = written.replace('\\', "/");
        // As `git diff` writes a path.
        let sideless = slashed
            .strip_prefix("a/")
            .or(slashed.strip_prefix("b/"))
            .unwrap_or(&slashed);
        let readings = [
            root.join(written),
            root.join(&slashed),
            root.join(&self.file.folder).join(sideless),
            top.join(sideless),
        ];
        readings.into_iter().find_map(|path| self.admit(&path))
    }

    fn admit(&self, path: &Path) -> Option<String> {
        let root = &self.subject.target.root;
        // Before any link is looked at, so that not even a path outside is probed.
        let inside = path.strip_prefix(root).ok()?;
        let mut depth = 0_usize;
        for part in inside.components().filter(|part| part.as_os_str() != ".") {
            depth = if part.as_os_str() == ".." {
                depth.checked_sub(1)?
            } else {
                depth + 1
            };
        }
        let relative = &*self.subject.target.resolve_as_seen(path)?;
        if self.subject.holds(relative) {
            return self.view.shows(&root.join(relative)).then(|| {
                if relative.is_empty() {
                    ".".into()
                } else {
                    relative.into()
                }
            });
        }
        let mut changed = self
            .subject
            .change
            .iter()
            .flat_map(|change| change.0.values());
        let renamed_or_deleted =
            changed.find(|file| file.old.as_ref().is_some_and(|old| old.path == relative));
        renamed_or_deleted.map(|file| file.path().into()).or(self
            .subject
            .tree
            .get(relative)
            .map(|entry| entry.path.to_string()))
    }

    fn source(&self, path: &str, version: Version) -> Option<Rc<Source>> {
        let read = || {
            let (text, changed) = (self.text(path, version)?, self.subject.changed(path));
            let mut comments = match changed {
                Some(_) if self.subject.counts_new_suppressions(path) => {
                    suppression::comments(&text)
                }
                Some(file) => suppression::split_by_age(&file.old_text, &text, &file.added).0,
                // Under `--base`, a file that git ignores has no version at the merge-base.
                None if self.subject.change.is_some() && self.subject.tree.get(path).is_none() => {
                    Vec::new()
                }
                None => suppression::comments(&text),
            };
            comments.sort_by_key(|comment| comment.covers);
            let code = SourceText::new(text);
            Some(Rc::new(Source { code, comments }))
        };
        let mut sources = self.sources.borrow_mut();
        let source = sources.entry((path.into(), version));
        source.or_insert_with(read).clone()
    }

    fn text(&self, path: &str, version: Version) -> Option<String> {
        let Subject { target, tree, .. } = self.subject;
        match (version, self.subject.changed(path)) {
            (Version::Shown, _) if self.given.contains_key(path) => self.given.get(path).cloned(),
            (Version::Shown, _) => target.read_code(path).ok()?,
            (Version::AtStart, Some(file)) => Some(file.new_text.clone()),
            (Version::AtStart, None) if self.subject.is_touched(path) => {
                let (git, id) = (target.git.as_ref()?, &tree.get(path)?.id);
                files::as_code(path, &git.read_blob(id, files::MAX_SOURCE_BYTES).ok()??)
            }
            (Version::AtStart, None) => None,
            (Version::AtBase, changed) => Some(changed?.old_text.clone()),
        }
    }

    /// Gives the finding its evidence, and says whether there is any.
    fn support(&self, finding: &mut Finding) -> bool {
        let path = finding.path.clone();
        let versions = [Version::Shown, Version::AtStart].into_iter();
        let mut versions = versions.filter_map(|version| self.source(&path, version));
        let claimed = finding.line.map(|line| line as usize - 1);
        let Some(quote) = finding.quote.clone() else {
            finding.evidence = Evidence::Located;
            // A line that the file does not have is dropped rather than shown.
            match versions.next().zip(claimed) {
                Some((source, line)) if line < source.code.line_count() => {
                    self.pin(finding, &source, line..=line);
                }
                _ => (finding.line, finding.end_line) = (None, None),
            }
            return true;
        };
        let changed = self.subject.changed(&path);
        for source in versions {
            let at_claimed = claimed.and_then(|line| source.code.find_at(&quote, line));
            let mut places = at_claimed.map_or_else(|| source.code.find(&quote), |it| vec![it]);
            let is_claimed = |lines: &LineRange| claimed.is_some_and(|line| lines.contains(&line));
            // Of equal lines, the change's own is meant: an untouched twin may be suppressed or known.
            if let Some(file) = changed.filter(|_| !places.iter().any(is_claimed)) {
                let is_added = |lines: &LineRange| !within(&file.added, |it| *it, lines).is_empty();
                if places.iter().any(is_added) {
                    places.retain(is_added);
                } else if self.support_deleted(finding, file, &quote) {
                    return true;
                }
            }
            if let Some(lines) = nearest(places, finding.line) {
                finding.evidence = Evidence::Quoted;
                self.pin(finding, &source, lines);
                return true;
            }
        }
        changed.is_some_and(|file| self.support_deleted(finding, file, &quote))
    }

    fn support_deleted(&self, finding: &mut Finding, file: &ChangedFile, quote: &str) -> bool {
        let Some(old) = self.source(&finding.path, Version::AtBase) else {
            return false;
        };
        let cut_at = |lines: &LineRange| Some(within(&file.deleted, |it| it.0, lines).first()?.1);
        let mut places = old.code.find(quote);
        places.retain(|lines| cut_at(lines).is_some());
        let Some(lines) = nearest(places, finding.line) else {
            return false;
        };
        finding.evidence = Evidence::Quoted;
        finding.deleted_line = Some(*lines.start() as u32 + 1);
        self.identify(finding, &old.code, &lines);
        // Its line is not in the file, and so cannot be followed there.
        finding.anchor = None;
        let new = self.source(&finding.path, Version::AtStart);
        let length = new.map_or(0, |new| new.code.line_count());
        finding.line = cut_at(&lines)
            .filter(|_| length > 0)
            .map(|line| (line + 1).min(length) as u32);
        finding.end_line = finding.line;
        true
    }

    /// Puts the finding at these lines, and applies any suppression there.
    fn pin(&self, finding: &mut Finding, source: &Source, lines: LineRange) {
        let claimed_span = finding
            .line
            .zip(finding.end_line)
            .map_or(0, |(start, end)| (end - start) as usize);
        let end = (*lines.end())
            .max(lines.start() + claimed_span)
            .min(source.code.line_count() - 1);
        (finding.line, finding.end_line) = (Some(*lines.start() as u32 + 1), Some(end as u32 + 1));
        self.identify(finding, &source.code, &(*lines.start()..=end));
        let changed = self.subject.changed(&finding.path);
        let added = changed.map_or(&[][..], |file| within(&file.added, |it| *it, &lines));
        let applies = |comment: &&SuppressionComment| {
            // New code does not get shelter from the comment on its neighbour.
            let is_covered = |line: &usize| (comment.line..=comment.covers).contains(line);
            self.file.answers_to(&comment.check) && added.iter().all(is_covered)
        };
        let comments = within(&source.comments, |comment| comment.covers, &lines);
        if let Some(SuppressionComment { reason, .. }) = comments.iter().find(applies) {
            (finding.state, finding.reason) = (FindingState::Suppressed, Some(reason.clone()));
        }
    }

    fn identify(&self, finding: &mut Finding, code: &SourceText, at: &LineRange) {
        let fingerprint = |path: &str| code.fingerprint(&self.file.id(), path, *at.start());
        let changed = self.subject.changed(&finding.path);
        finding.fingerprint = fingerprint(&finding.path);
        finding.former_fingerprint = changed.and_then(ChangedFile::former_path).map(fingerprint);
        finding.anchor = code.outline().anchor(*at.start() as u32 + 1);
        let first = at.start().saturating_sub(CONTEXT_LINES);
        let shown = (first..=at.end() + CONTEXT_LINES).take(MAX_EXCERPT_LINES);
        let lines = shown.filter_map(|index| code.line(index)).map(excerpt_line);
        finding.excerpt = Some(Excerpt {
            first_line: first as u32 + 1,
            lines: lines.collect(),
        });
    }
}

pub fn excerpt_line(line: &str) -> String {
    line.chars().take(MAX_EXCERPT_CHARS).collect()
}

/// The items that are at these lines. They are sorted by line.
fn within<'a, T>(items: &'a [T], line: fn(&T) -> usize, lines: &LineRange) -> &'a [T] {
    let rest = &items[items.partition_point(|item| line(item) < *lines.start())..];
    &rest[..rest.partition_point(|item| line(item) <= *lines.end())]
}

fn nearest(places: Vec<LineRange>, claimed: Option<u32>) -> Option<LineRange> {
    places
        .into_iter()
        .min_by_key(|lines| (lines.start() + 1).abs_diff(claimed.unwrap_or(1) as usize))
}

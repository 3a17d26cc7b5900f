//! A finding's life: which earlier finding a new one repeats, and when one that is not repeated counts
//! as fixed. Baselines, dismissals, sweeps, pull requests and snapshots all decide that here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::anchor::{Anchor, Outline, Position};
use super::{Cause, CheckResult, Finding, Fingerprint, OtherPlace, RelativePath, Severity};

/// A model that is asked twice about one fault often quotes a neighbouring line.
const DRIFT_LINES: u32 = 3;
const SHORT_ID_DIGITS: usize = 12;

/// What a finding was found in. Each value is the start of a hash of the content.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Basis {
    /// Its file's blob id, or a hash of its folder's files.
    pub file: String,
    pub check: String,
    /// Some of the other files that its inspector read, by path.
    pub rests_on: BTreeMap<String, String>,
}

/// Enough of a hash to tell the versions of one file apart.
pub fn short_id(id: &str) -> &str {
    id.get(..SHORT_ID_DIGITS).unwrap_or(id)
}

impl Basis {
    /// `id_of` gives a path's id as it is now, or `None` if that is not known. So does `check`.
    pub fn has_changed(
        &self,
        path: &str,
        check: Option<&str>,
        id_of: impl Fn(&str) -> Option<String>,
    ) -> bool {
        let differs = |path: &str, id: &str| id_of(path).is_some_and(|now| short_id(&now) != id);
        differs(path, &self.file)
            || check.is_some_and(|now| !self.check.is_empty() && short_id(now) != self.check)
            || self.rests_on.iter().any(|(path, id)| differs(path, id))
    }
}

/// What a run knows about an earlier finding that it did not repeat.
#[derive(Clone, Copy, Default)]
pub struct Absence {
    /// Its file is gone, and no file waits that it could have been renamed to.
    pub file_is_gone: bool,
    /// Its file, something that it rests on, or its check is not what it was.
    pub has_changed: bool,
    /// The model was shown the place, and left no unusable entry that may be this very finding.
    pub was_shown: bool,
}

impl Absence {
    /// Otherwise the finding stays open.
    pub fn is_fix(self) -> bool {
        self.file_is_gone || self.has_changed && self.was_shown
    }
}

/// Whether the files that a result does not miss have their verdicts, even if others are pending.
pub fn has_verdicts(result: &CheckResult) -> bool {
    let coverage = &result.coverage;
    match result.cause {
        None => result.status.is_complete(),
        Some(Cause::UnusableFindings) => false,
        Some(_) => !coverage.explored && coverage.seen > 0 && coverage.pending() > 0,
    }
}

/// An entry of an inspector's that could not be used, and so may be any finding that it resembles.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnusableEntry {
    /// `None` if it may be about any file.
    pub path: Option<String>,
    pub title: Option<String>,
}

impl UnusableEntry {
    pub fn all_in(result: &CheckResult) -> Vec<Self> {
        let unfounded = result.findings.iter().filter(|it| !it.is_founded());
        let unfounded = unfounded.map(|finding| Self {
            path: Some(finding.path.to_string()),
            title: Some(finding.title.clone()),
        });
        // `run.json` holds a rejection as text that ends in the start of the entry's JSON.
        let path_in = |entry: &str| {
            let (_, rest) = entry.split_once(r#""path":""#)?;
            Some(rest.split_once('"')?.0.to_owned()).filter(|path| !path.is_empty())
        };
        let lost = (result.rejected.iter()).filter(|entry| !entry.starts_with("repeated: "));
        let lost = lost.map(|entry| Self {
            path: path_in(entry),
            title: None,
        });
        unfounded.chain(lost).collect()
    }

    /// A model that gets a path wrong mostly has the file's name right.
    pub fn may_be(&self, finding: &Finding) -> bool {
        let same_name = |path: &str| path.rsplit('/').next() == finding.path.rsplit('/').next();
        self.path.as_deref().is_none_or(same_name)
            || (self.title.as_deref()).is_some_and(|it| shared_words(it, &finding.title) >= 50)
    }
}

/// What a comment or a snapshot keeps of a finding, beside its fingerprint, path and title, to know
/// it again. It holds no code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingTrace {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deleted_line: Option<u32>,
    severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    anchor: Option<Anchor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    /// A waiver covers these places, and no other that a later inspector adds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    also_at: Vec<(RelativePath, Option<u32>, Fingerprint, Option<Anchor>)>,
}

impl FindingTrace {
    pub fn new(finding: &Finding, basis: Option<Basis>) -> Self {
        Self {
            line: finding.line,
            end_line: finding.end_line.filter(|end| Some(*end) != finding.line),
            deleted_line: finding.deleted_line,
            severity: finding.severity,
            anchor: finding.anchor.clone(),
            basis,
            also_at: (finding.also_at.iter().cloned())
                .map(|it| (it.path, it.line, it.fingerprint, it.anchor))
                .collect(),
        }
    }

    pub fn finding(&self, fingerprint: &str, path: &str, title: &str) -> Finding {
        Finding {
            line: self.line,
            end_line: self.end_line,
            deleted_line: self.deleted_line,
            severity: self.severity,
            anchor: self.anchor.clone(),
            basis: self.basis.clone(),
            also_at: (self.also_at.iter().cloned())
                .map(|(path, line, fingerprint, anchor)| OtherPlace {
                    path,
                    line,
                    fingerprint,
                    anchor,
                })
                .collect(),
            ..Finding::new(fingerprint, path, title)
        }
    }
}

/// An earlier finding, and where its place is today.
pub struct Placed<'a> {
    pub finding: &'a Finding,
    /// Not the finding's own, if its file was renamed.
    pub path: &'a str,
    /// `None` for a finding that has no line, or no anchor to follow it by.
    pub position: Option<Position>,
}

/// Why two findings are taken for one, the best reason first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    SameLine,
    SameFingerprint,
    SaidByInspector,
    Nearby(u32),
    SameTitle,
}

/// For each of `found`, the index of the earlier finding that it repeats. None is given twice.
pub fn pair(earlier: &[Placed], found: &[Finding]) -> Vec<Option<usize>> {
    let mut by_place: HashMap<&str, Vec<(u32, usize)>> = HashMap::new();
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut longest = 0;
    for (index, finding) in found.iter().enumerate().filter(|(_, it)| it.is_founded()) {
        let places = by_place.entry(&finding.path).or_default();
        places.push((finding.line.unwrap_or(0), index));
        longest = longest.max(span(finding));
        for name in names(finding).chain(finding.claimed_id.as_deref()) {
            by_name.entry(name).or_default().push(index);
        }
    }
    by_place.values_mut().for_each(|places| places.sort());
    let candidates = earlier.iter().enumerate().flat_map(|(index, old)| {
        let places = by_place.get(old.path).map_or(&[][..], Vec::as_slice);
        let (from, to) = match &old.position {
            Some(Position::Intact { line, .. }) => (*line, line.saturating_add(span(old.finding))),
            Some(Position::Edited(lines)) => (*lines.start(), *lines.end()),
            Some(Position::Lost) | None => (0, 0),
        };
        let from = from.saturating_sub(DRIFT_LINES.saturating_add(longest));
        let near = places[places.partition_point(|(line, _)| *line < from)..].iter();
        let near = near.take_while(move |(line, _)| *line <= to.saturating_add(DRIFT_LINES));
        let named = names(old.finding).filter_map(|name| by_name.get(name));
        let others = near.map(|(_, other)| other).chain(named.flatten());
        others.filter_map(move |other| Some((rank(old, &found[*other])?, index, *other)))
    });
    assign(candidates.collect(), found.len())
}

/// [`pair`], for a reader that has the findings and not their files.
pub fn pair_by_anchors(earlier: &[Finding], found: &[Finding]) -> Vec<Option<usize>> {
    let mut by_path: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, finding) in earlier.iter().enumerate() {
        by_path.entry(&finding.path).or_default().push(index);
        names(finding).for_each(|name| by_name.entry(name).or_default().push(index));
    }
    let mut candidates = Vec::new();
    for (other, new) in found.iter().enumerate().filter(|(_, it)| it.is_founded()) {
        let outline = new.anchor.as_ref().zip(new.line);
        let outline = outline.map(|(anchor, line)| Outline::around(anchor, line));
        let named = names(new).filter_map(|name| by_name.get(name));
        for &index in named.chain(by_path.get(&*new.path)).flatten() {
            let finding = &earlier[index];
            let follow = || {
                let outline = outline.as_ref().filter(|_| finding.path == new.path)?;
                Some(outline.follow(finding.anchor.as_ref()?, finding.line?))
            };
            // Seen through so small a window, a line with none of its neighbours is some other line.
            let position = follow().map(|position| match position {
                Position::Intact { support: 0, .. } if finding.anchor != new.anchor => {
                    Position::Lost
                }
                position => position,
            });
            let old = Placed {
                finding,
                path: &finding.path,
                position,
            };
            candidates.extend(rank(&old, new).map(|rank| (rank, index, other)));
        }
    }
    assign(candidates, found.len())
}

type Rank = (Likeness, Reverse<usize>, Reverse<u32>, bool, u32);

fn assign(mut candidates: Vec<(Rank, usize, usize)>, found: usize) -> Vec<Option<usize>> {
    candidates.sort();
    let (mut pairs, mut taken) = (vec![None; found], HashSet::new());
    for (_, earlier, found) in candidates {
        if pairs[found].is_none() && taken.insert(earlier) {
            pairs[found] = Some(earlier);
        }
    }
    pairs
}

/// The fingerprints under which a finding may be known.
pub fn names(finding: &Finding) -> impl Iterator<Item = &str> {
    let former = finding.former_fingerprint.as_deref();
    [&*finding.fingerprint].into_iter().chain(former)
}

fn span(finding: &Finding) -> u32 {
    let lines = finding.line.zip(finding.end_line);
    lines.map_or(0, |(start, end)| end.saturating_sub(start))
}

fn rank(old: &Placed, new: &Finding) -> Option<Rank> {
    let support = match old.position {
        Some(Position::Intact { support, .. }) => support,
        _ => 0,
    };
    Some((
        likeness(old, new)?,
        Reverse(support),
        Reverse(shared_words(&old.finding.title, &new.title)),
        old.finding.severity != new.severity,
        // In repetitive code, nothing else tells two places apart.
        (old.finding.line.unwrap_or(0)).abs_diff(new.line.unwrap_or(0)),
    ))
}

fn likeness(placed: &Placed, new: &Finding) -> Option<Likeness> {
    let old = placed.finding;
    // Deleting a line is another fault than having it.
    if old.deleted_line.is_some() != new.deleted_line.is_some() {
        return None;
    }
    let same_file = placed.path == new.path;
    let is_said = same_file && new.claimed_id.as_ref() == Some(&old.fingerprint);
    let same_title = || shared_words(&old.title, &new.title) >= 50;
    let (Some(position), Some(line), Some(was), Some(is)) =
        (&placed.position, new.line, &old.anchor, &new.anchor)
    else {
        let lineless = same_file && (old.line.is_none() || new.line.is_none());
        return match names(new).any(|name| names(old).any(|known| known == name)) {
            true => Some(Likeness::SameFingerprint),
            false if is_said => Some(Likeness::SaidByInspector),
            false => (lineless && same_title()).then_some(Likeness::SameTitle),
        };
    };
    let distance = |from: u32, to: u32| {
        let end = line.saturating_add(span(new));
        from.saturating_sub(end).max(line.saturating_sub(to))
    };
    match position {
        _ if !same_file => None,
        Position::Intact { line: now, .. } if *now == line => Some(Likeness::SameLine),
        // The old line is still where it was, so this is a copy, whatever the inspector says.
        Position::Intact { .. } if was.has_same_line(is) => None,
        _ if is_said => Some(Likeness::SaidByInspector),
        Position::Intact { line: now, .. } => {
            let distance = distance(*now, now.saturating_add(span(old)));
            let is_old_code = distance == 0 || was.has_neighbour(is);
            let is_graver = new.severity > old.severity && !same_title();
            (distance <= DRIFT_LINES && is_old_code && !is_graver)
                .then_some(Likeness::Nearby(distance))
        }
        Position::Edited(lines) => {
            let quotes = old.quote.as_deref().zip(new.quote.as_deref());
            let same_quote = quotes.is_some_and(|(old, new)| shared_words(old, new) >= 50);
            let is_there = distance(*lines.start(), *lines.end()) == 0 && !was.has_same_line(is);
            (is_there && (same_quote || same_title())).then_some(Likeness::Nearby(DRIFT_LINES))
        }
        Position::Lost => None,
    }
}

/// Whether two findings that different inspectors made at one place are about the same thing.
pub fn is_one_fault(earlier: &Finding, later: &Finding) -> bool {
    later.claimed_id.is_some() && later.line.is_some()
        || shared_words(&earlier.title, &later.title) >= 50
}

/// The percentage of their words that two texts share.
fn shared_words(one: &str, other: &str) -> u32 {
    if one == other {
        return 100;
    }
    let words = |text: &str| -> HashSet<String> {
        let words = text.split(|c: char| !c.is_alphanumeric());
        let words = words.filter(|word| !word.is_empty());
        words.map(str::to_lowercase).collect()
    };
    let (one, other) = (words(one), words(other));
    (one.intersection(&other).count() * 100 / one.union(&other).count().max(1)) as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Severity;

    const CODE: &str = "def a():\n  try:\n    load(\"x\")\n  except Exception:\n    pass\n  one()\n  two()\n  three()\n  four()\n";

    fn at(text: &str, line: u32, title: &str) -> Finding {
        Finding {
            line: Some(line),
            quote: text.lines().nth(line as usize - 1).map(Into::into),
            anchor: Outline::of(text).anchor(line),
            ..Finding::new(title, "a.py", title)
        }
    }

    /// With the file at hand, and without it.
    fn pairs(old: &Finding, text: &str, found: &[Finding]) -> Vec<Option<usize>> {
        let position = Outline::of(text).follow(old.anchor.as_ref().unwrap(), old.line.unwrap());
        let placed = Placed {
            finding: old,
            path: "a.py",
            position: Some(position),
        };
        let pairs = pair(&[placed], found);
        assert_eq!(pairs, pair_by_anchors(std::slice::from_ref(old), found));
        pairs
    }

    #[test]
    fn a_repeat_may_drift_by_a_few_lines_and_no_more() {
        let old = at(CODE, 4, "Swallowed");
        for (line, want) in [(3, Some(0)), (4, Some(0)), (7, Some(0)), (8, None)] {
            assert_eq!(pairs(&old, CODE, &[at(CODE, line, "Hidden")]), [want]);
        }
    }

    #[test]
    fn one_earlier_finding_covers_one_repeat() {
        let found = [at(CODE, 3, "Other"), at(CODE, 4, "Hidden")];
        assert_eq!(pairs(&at(CODE, 4, "Old"), CODE, &found), [None, Some(0)]);
    }

    #[test]
    fn a_graver_fault_or_new_code_beside_an_old_finding_is_new() {
        let old = at(CODE, 4, "Swallowed");
        let graver = Finding {
            severity: Severity::Critical,
            ..at(CODE, 3, "Injection")
        };
        assert_eq!(pairs(&old, CODE, &[graver]), [None]);
        let edited = CODE.replace("  one()", "  run(input)\n  one()");
        assert_eq!(pairs(&old, &edited, &[at(&edited, 6, "Unsafe")]), [None]);
    }

    #[test]
    fn a_reformatted_line_keeps_its_finding_and_a_rewritten_one_does_not() {
        let old = at(CODE, 3, "Unchecked");
        let split = CODE.replace("load(\"x\")", "load(\n      'x')");
        assert_eq!(pairs(&old, &split, &[at(&split, 3, "Other")]), [Some(0)]);
        let rewritten = CODE.replace("load(\"x\")", "run(input)");
        assert_eq!(pairs(&old, &rewritten, &[at(&rewritten, 3, "No")]), [None]);
    }

    #[test]
    fn of_two_equal_places_the_nearer_is_the_repeat() {
        let text = "a()\nb()\nc()\n".repeat(30);
        let found = [at(&text, 20, "Same"), at(&text, 62, "Same")];
        assert_eq!(
            pairs(&at(&text, 62, "Same"), &text, &found),
            [None, Some(0)]
        );
    }

    #[test]
    fn the_inspectors_word_counts_except_for_a_copy() {
        let old = at(CODE, 4, "Swallowed");
        let said = |finding| Finding {
            claimed_id: Some(old.fingerprint.clone()),
            ..finding
        };
        assert_eq!(pairs(&old, CODE, &[said(at(CODE, 9, "Far"))]), [Some(0)]);
        let copied = format!("{CODE}def b():\n  except Exception:\n");
        assert_eq!(pairs(&old, &copied, &[said(at(&copied, 11, "B"))]), [None]);
    }
}

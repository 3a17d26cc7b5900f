//! A run in a forge's markdown, for a step summary or a comment.

use super::published::{self, Found};
use super::{Redacted, coverage, fix, text};
pub use doublecheck_core::types::markdown_text::{block, code, fenced, inline};
use doublecheck_core::types::text::count;
use doublecheck_core::types::waiver::dismiss_command;
use doublecheck_core::types::{CheckResult, Finding};

/// Kept free for the line that says what was left out.
const RESERVE: usize = 100;
/// In a list, a long patch would take the room of other findings.
const LISTED_PATCH: PatchRoom = PatchRoom {
    lines: 40,
    bytes: 4000,
};

/// How much of a patch is shown.
#[derive(Clone, Copy)]
pub struct PatchRoom {
    pub lines: usize,
    pub bytes: usize,
}

/// Markdown within a number of bytes. It is cut between entries, so no code block is left open.
pub struct BoundedMarkdown {
    text: String,
    room: usize,
    left_out: usize,
}

impl BoundedMarkdown {
    pub fn new(room: usize) -> Self {
        Self {
            text: String::new(),
            room,
            left_out: 0,
        }
    }

    /// Adds an entry if it fits, and says whether it did.
    pub fn push(&mut self, entry: &str) -> bool {
        // Items of a list follow each other closely.
        let gap = match entry.starts_with("- ") {
            true => "",
            false => "\n",
        };
        let fits = self.text.len() + entry.len() + 2 + RESERVE <= self.room;
        if fits {
            self.text += &format!("{gap}{entry}\n");
        } else {
            self.left_out += 1;
        }
        fits
    }

    /// A heading appears only with an entry.
    pub fn section(&mut self, heading: &str, entries: impl IntoIterator<Item = String>) {
        let mut headed = false;
        for entry in entries {
            if headed {
                self.push(&entry);
            } else {
                headed = self.push(&format!("### {heading}\n\n{entry}"));
            }
        }
    }

    pub fn finish(self) -> String {
        self.finish_naming("run.json")
    }

    /// `whole` is the file that holds what was left out.
    pub fn finish_naming(mut self, whole: &str) -> String {
        if self.left_out > 0 && self.room >= RESERVE {
            self.text += &format!(
                "\n**{} left out** for lack of room; `{whole}` has everything.\n",
                count(self.left_out, "more item")
            );
        }
        self.text
    }
}

/// The heading, the summary, the checks that came to no whole verdict, and the waivers.
pub fn opening(page: &mut BoundedMarkdown, run: &Redacted) {
    page.push(format!("## doublecheck {}", code(&run.prefix)).trim_end());
    page.push(&inline(&text::summary(run)));
    let scope = [
        run.base.as_ref().map(|base| {
            let (files, base) = (count(base.changed_files, "file"), code(&base.reference));
            format!("Only what changed since {base} was inspected ({files}).")
        }),
        (run.narrowed_to()).map(|extent| format!("The run was narrowed to {}.", inline(&extent))),
        run.selected.then(|| "Only selected checks ran.".into()),
    ];
    for line in scope.iter().flatten() {
        page.push(line);
    }
    let (partial, none): (Vec<_>, Vec<_>) =
        published::unfinished(run).partition(|check| check.status.is_complete());
    page.section("No verdict", none.into_iter().map(check));
    page.section("Incomplete", partial.into_iter().map(check));
    page.section(
        "Waived",
        published::waived(run)
            .into_iter()
            .filter_map(|found| waived(run, found)),
    );
}

fn waived(run: &Redacted, (check, finding): Found) -> Option<String> {
    let waiver = finding.waiver.as_ref()?;
    Some(format!(
        "{}: {} ({}), waived by {}: {}\n\nTo make that permanent and an eval case, run this on the branch and commit what it writes:\n\n{}",
        code(&published::repository_path(run, &finding.place())),
        inline(&published::title(finding)),
        code(&check.name),
        code(&waiver.by),
        inline(&published::line(&waiver.reason, 500)),
        fenced(&dismiss_command(&run.prefix, &check.name, finding, waiver)),
    ))
}

/// What came of trying to fix a finding, on one line.
pub fn fix_outcome(finding: &Finding) -> Option<String> {
    let outcome = fix::outcome(finding.fix.as_ref()?);
    Some(format!("**Patch** {}", inline(&outcome)))
}

/// What came of trying to fix a finding, with a verified patch as a diff.
pub fn fix_with_diff(prefix: &str, finding: &Finding, room: PatchRoom) -> Option<String> {
    let outcome = fix_outcome(finding)?;
    let Some(patch) = fix::verified_patch(finding.fix.as_ref()?) else {
        return Some(outcome);
    };
    let diff = fix::Diff::of(patch, prefix, room.lines).to_string();
    let diff = fenced(diff.trim_end_matches('\n')).replacen('\n', "diff\n", 1);
    Some(match diff.len() <= room.bytes {
        true => format!("{outcome}\n\n{diff}"),
        false => format!("{outcome}\n\nThe patch is too long to show; `run.json` has it."),
    })
}

/// What is worth knowing and asks for no fix.
pub fn closing(page: &mut BoundedMarkdown, run: &Redacted) {
    let added = run.base.iter().flat_map(|base| &base.new_suppressions);
    page.section(
        "New suppressions, which count once they are merged",
        added.map(|new| {
            let place = code(&format!("{}{}:{}", run.prefix, new.path, new.line));
            let reason = inline(&published::line(&new.reason, 500));
            format!("- {place} {}: {reason}", code(&new.check))
        }),
    );
    let warning = |text: &String| format!("- {}", inline(&published::line(text, 1000)));
    page.section("Warnings", run.warnings.iter().map(warning));
    let finished = |check: &&CheckResult| !published::is_unfinished(run, check);
    page.section("Checks", run.checks.iter().filter(finished).map(check));
}

fn check(check: &CheckResult) -> String {
    let mut notes = Vec::new();
    notes.extend(coverage::extent(&check.coverage));
    let labels: Vec<_> = check.findings.iter().map(published::state).collect();
    let tallies = ["new", "known", "suppressed", "refuted", "unfounded"]
        .map(|name| (labels.iter().filter(|label| *label == name).count(), name));
    let earlier = [
        (check.fixed.len(), "fixed"),
        (published::open(check).count(), "open"),
    ];
    for (number, name) in tallies.into_iter().chain(earlier) {
        notes.extend((number > 0).then(|| format!("{number} {name}")));
    }
    let outcome = [inline(
        &(published::status(check) + &published::reason(check)),
    )];
    let parts = [&outcome[..], &notes].concat();
    format!("- {} {}", code(&check.name), parts.join("; "))
}

/// The findings at one place, of which there is at least one: the first with its place and its
/// quote, then the others.
pub fn findings(run: &Redacted, same_place: &[Found]) -> String {
    let (check, finding) = same_place[0];
    let place = match finding.deleted_line {
        Some(line) => format!(
            "deleted from {}",
            code(&format!("{}{}:{line}", run.prefix, finding.path))
        ),
        None => code(&published::repository_path(run, &finding.place())),
    };
    let first = finding_at(&run.prefix, &place, &check.name, finding);
    let others = same_place[1..].iter();
    let others = others.map(|(check, other)| at_same_place(&run.prefix, &check.name, other));
    let parts = [first].into_iter().chain(others);
    parts.collect::<Vec<_>>().join("\n\n")
}

/// Follows another check's finding.
pub(super) fn at_same_place(prefix: &str, check: &str, finding: &Finding) -> String {
    let title = inline(&published::title(finding));
    let head = format!("At the same place: {} · {title}", tags(check, finding));
    listed([head], prefix, finding)
}

/// `place` is markdown, and `prefix` leads to the finding's other places.
pub(super) fn finding_at(prefix: &str, place: &str, check: &str, finding: &Finding) -> String {
    let quote = finding.quote.as_deref().map(|quote| {
        let start: String = quote.chars().take(1000).collect();
        let cut = if start.len() < quote.len() { "…" } else { "" };
        fenced(&(start + cut))
    });
    let head = format!(
        "#### {}\n\n{} · {place}",
        inline(&published::title(finding)),
        tags(check, finding)
    );
    listed([head].into_iter().chain(quote), prefix, finding)
}

fn listed(opening: impl IntoIterator<Item = String>, prefix: &str, finding: &Finding) -> String {
    let text = paragraphs(opening, prefix, finding);
    match fix_with_diff(prefix, finding, LISTED_PATCH) {
        Some(fix) => format!("{text}\n\n{fix}"),
        None => text,
    }
}

/// A finding as a comment beside its code, without its patch.
pub fn comment(run: &Redacted, (check, finding): Found) -> String {
    let head = format!(
        "#### {}\n\n{}",
        inline(&published::title(finding)),
        tags(&check.name, finding)
    );
    paragraphs([head], &run.prefix, finding)
}

fn tags(check: &str, finding: &Finding) -> String {
    let verification = finding
        .verification
        .map(|it| format!(" · {it:?}").to_lowercase());
    format!(
        "**{}** · {}{}",
        finding.severity,
        code(check),
        verification.unwrap_or_default()
    )
}

/// `opening`, then the finding's detail and its other places.
fn paragraphs(
    opening: impl IntoIterator<Item = String>,
    prefix: &str,
    finding: &Finding,
) -> String {
    let detail = published::detail(finding).map(|detail| block(&detail));
    let places = published::also_at(prefix, finding, code).map(|it| format!("Also at {it}"));
    let parts = opening.into_iter().chain(detail).chain(places);
    parts.collect::<Vec<_>>().join("\n\n")
}

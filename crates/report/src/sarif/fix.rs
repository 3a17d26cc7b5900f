//! A verified patch as SARIF's replacements, each of which is placed in the file as it was.

use super::log::{ArtifactChange, ProposedFix, Region, Replacement, message};
use crate::{fix, published};
use doublecheck_core::types::patch::{FilePatch, LineEdit};
use doublecheck_core::types::{Finding, Run};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// `None` unless SARIF can say all of the patch, since a part of one was never verified.
pub fn of(run: &Run, finding: &Finding) -> Option<ProposedFix> {
    let files = fix::applicable(finding)?.files.iter();
    Some(ProposedFix {
        description: message(&format!("Fix {}", fix::outcome(finding.fix.as_ref()?))),
        artifact_changes: files.map(|it| change(run, it)).collect::<Option<_>>()?,
    })
}

fn change(run: &Run, file: &FilePatch) -> Option<ArtifactChange> {
    // A replacement cannot make a file, delete one or change its mode.
    file.before.as_ref().and(file.after.as_ref())?;
    let (last, earlier) = file.edits.split_last()?;
    let last = match last.below.is_empty() {
        true => at_end_of_file(last),
        false => whole_lines(last),
    };
    let replacements = earlier.iter().map(whole_lines).chain([last]);
    Some(ArtifactChange::new(
        &published::repository_path(run, &file.path),
        replacements.collect::<Option<_>>()?,
    ))
}

fn whole_lines(edit: &LineEdit) -> Option<Replacement> {
    let next = edit.line.checked_add(edit.removed.len().try_into().ok()?)?;
    let region = Region::up_to(edit.line, next);
    replacement(edit.line, region, &edit.removed, &edit.added.concat())
}

/// No line follows at which a region could end, so the file's last line end is left where it is.
fn at_end_of_file(edit: &LineEdit) -> Option<Replacement> {
    let is_one_sided = edit.removed.is_empty() || edit.added.is_empty();
    let above = edit.above.last().filter(|_| is_one_sided);
    let old: Vec<_> = above.into_iter().chain(&edit.removed).cloned().collect();
    let new: String = above.into_iter().chain(&edit.added).cloned().collect();
    let Some(last) = old.last() else {
        return whole_lines(edit);
    };
    let line_end = ["\r\n", "\n"].into_iter().find(|end| last.ends_with(end));
    let text = new.strip_suffix(line_end.unwrap_or_default())?;
    let line = edit.line.checked_sub(above.is_some().into())?;
    let end_line = line.checked_add((old.len() - 1).try_into().ok()?)?;
    replacement(line, Region::through(line, end_line), &old, text)
}

/// A byte-order mark is part of no region, so one can only be kept.
fn replacement(line: u32, region: Region, old: &[String], text: &str) -> Option<Replacement> {
    let has_mark = old
        .first()
        .is_some_and(|it| it.starts_with(BYTE_ORDER_MARK));
    let text = match line {
        0 => return None,
        1 if has_mark => text.strip_prefix(BYTE_ORDER_MARK)?,
        _ => text,
    };
    Some(Replacement::new(region, text))
}

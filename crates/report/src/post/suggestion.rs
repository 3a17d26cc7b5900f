//! A verified patch as a block that the forge applies with a click. There is one only if applying it
//! gives exactly the whole patch.

use super::diff::{Place, PullDiff, Side};
use crate::fix;
use doublecheck_core::types::Finding;
use doublecheck_core::types::markdown_text::fenced;
use doublecheck_core::types::patch::LineEdit;
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::is_active;

/// A suggestion, and the lines that its comment must be on.
pub struct Suggestion {
    pub block: String,
    pub place: Place,
}

/// `comment` is where the finding's comment is or would be. `reach` is the forge's.
pub fn suggest(
    finding: &Finding,
    prefix: &str,
    diff: &PullDiff,
    comment: &Place,
    reach: Option<u32>,
) -> Option<Suggestion> {
    let [file] = &fix::applicable(finding)?.files[..] else {
        return None;
    };
    let is_this_file = comment.path == format!("{prefix}{}", file.path)
        && diff.has_content(&comment.path, file.before.as_ref()?);
    if !is_this_file || file.after.is_none() || comment.side != Side::New {
        return None;
    }
    let (top, bottom) = (file.edits.first()?, file.edits.last()?);
    let end = (bottom.line.saturating_add(bottom.removed.len() as u32)).checked_sub(1)?;
    let first = top.line.min(reach.map_or(comment.first, |_| comment.last));
    let last = end.max(comment.last);
    // Forges differ on a block that is blank, so one takes in a neighbouring line.
    let spans = [
        (first, last),
        (first.saturating_sub(1), last),
        (first, last.saturating_add(1)),
    ];
    spans.into_iter().find_map(|(first, last)| {
        let span = Place {
            first,
            last,
            ..comment.clone()
        };
        let rows = diff.rows(&span)?;
        let old: Vec<_> = rows.iter().map(|row| format!("{}\n", row.text)).collect();
        let new = edited(&old, first, &file.edits)?;
        // Markdown would change a carriage return, and a reader cannot see what the others do.
        let is_plain = |text: &str| {
            !text.contains(|c| is_active(c) && !matches!(c, '\t' | '\n') || c == '\u{feff}')
        };
        if new.trim().is_empty()
            || !is_plain(&new)
            || !is_plain(&old.concat())
            || redact(&new) != new
        {
            return None;
        }
        let (above, below) = (comment.last - first, last - comment.last);
        let (offsets, place) = match reach {
            None => (String::new(), span),
            Some(reach) if above.max(below) <= reach => {
                (format!(":-{above}+{below}"), comment.clone())
            }
            Some(_) => return None,
        };
        let shown = fenced(&new);
        let fence = shown.lines().next()?;
        let block = format!("{fence}suggestion{offsets}\n{new}{fence}");
        Some(Suggestion { block, place })
    })
}

/// The lines from number `first` on, after the edits. A suggestion cannot say whether a file ends in a
/// line feed, so an edit of a line that has none gives `None`.
fn edited(lines: &[String], first: u32, edits: &[LineEdit]) -> Option<String> {
    let (mut text, mut next) = (String::new(), 0);
    for edit in edits {
        let start = edit.line.checked_sub(first)? as usize;
        let end = start + edit.removed.len();
        if lines.get(start..end)? != edit.removed || !edit.added.iter().all(|it| it.ends_with('\n'))
        {
            return None;
        }
        text += &lines.get(next..start)?.concat();
        text += &edit.added.concat();
        next = end;
    }
    Some(text + &lines[next..].concat())
}

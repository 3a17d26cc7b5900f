//! For an editor's list of problems: `path:line:column: severity[check]: title`, and no other kind of line.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use super::{Redacted, fix, published};
use doublecheck_core::types::text::printable;
use doublecheck_core::types::{Finding, Run};
use doublecheck_core::workspace::files;
use doublecheck_inspect::check::{MAX_EXCERPT_CHARS, quote_column};

/// `root` is where the project is now, and `current` the reader's folder. Both are real paths.
/// The run is taken unredacted, because redaction moves columns.
pub fn render(run: &Run, root: &Path, current: &Path) -> String {
    let redacted = Redacted::new(run.clone());
    let row = |(path, line, column): (&str, u32, usize), level: &str, check: &str, text: &str| {
        let path = from_folder(current, root, path);
        format!(
            "{}\n",
            printable(&format!("{path}:{line}:{column}: {level}[{check}]: {text}"))
        )
    };
    let anchor = (run.anchor.as_deref().unwrap_or("."), 1, 1);
    // An editor takes an empty list for a clean run, so what has no verdict is an entry too.
    let mut out = String::new();
    for check in published::unfinished(&redacted) {
        let text = format!(
            "the check {} ({})",
            published::shortfall(check),
            published::outcome(check)
        );
        out += &row(anchor, "error", &check.name, &text);
    }
    let notices = [
        published::pending_notice(&redacted),
        run.stopped
            .map(|stop| format!("the run ended early: {stop}")),
        run.tree_changed
            .then(|| "the target changed during the run".into()),
    ];
    for notice in notices.into_iter().flatten() {
        out += &row(anchor, "warning", "doublecheck", &notice);
    }

    let columns = Columns {
        root,
        files: RefCell::default(),
    };
    let mut rows = Vec::new();
    for ((check, finding), (_, shown)) in run.findings().zip(redacted.findings()) {
        if !finding.is_new() {
            continue;
        }
        let title = published::title(shown);
        let title = match (finding.fileless, finding.deleted_line) {
            (true, _) => format!("{title} (about {})", finding.path),
            (false, Some(_)) => format!("{title} (about code that the change deleted)"),
            (false, None) => title,
        };
        let title = match &shown.fix {
            Some(fix) => format!("{title} (fix {})", fix::label(fix)),
            None => title,
        };
        let own = match finding.fileless {
            true => anchor,
            false => (
                &*finding.path,
                finding.line.unwrap_or(1),
                columns.of(finding),
            ),
        };
        let severity = finding.severity.to_string();
        rows.push((own, row(own, &severity, &check.name, &title)));
        for (place, other) in finding.also_at.iter().zip(finding.at_other_places()) {
            let place = (&*place.path, place.line.unwrap_or(1), columns.of(&other));
            rows.push((
                place,
                row(place, &severity, &check.name, &published::title(shown)),
            ));
        }
    }
    rows.sort();
    out.extend(rows.into_iter().map(|(_, row)| row));
    out
}

/// Relative if the reader is in the project or above it, and otherwise absolute.
fn from_folder(current: &Path, root: &Path, path: &str) -> String {
    let file = root.join(path);
    let is_near = current.starts_with(root) || root.starts_with(current);
    let mut ways = current.ancestors().enumerate().filter(|_| is_near);
    let way = ways.find_map(|(up, folder)| Some((up, file.strip_prefix(folder).ok()?)));
    match way {
        Some((0, rest)) if rest.as_os_str().is_empty() => ".".into(),
        Some((up, rest)) => format!("{}{}", "../".repeat(up), rest.display()),
        None => file.display().to_string(),
    }
}

/// Finds columns, reading each file at most once.
struct Columns<'a> {
    root: &'a Path,
    files: RefCell<HashMap<String, Vec<String>>>,
}

impl Columns<'_> {
    fn of(&self, finding: &Finding) -> usize {
        let Some(line) = finding.line.filter(|_| finding.deleted_line.is_none()) else {
            return 1;
        };
        let quote = finding.quote.as_deref().unwrap_or_default();
        let excerpt = finding.excerpt.as_ref();
        let kept = excerpt.and_then(|it| it.lines.get(line.checked_sub(it.first_line)? as usize));
        if let Some(kept) = kept.filter(|it| it.chars().count() < MAX_EXCERPT_CHARS) {
            return quote_column(kept, quote);
        }
        let read = || {
            let bytes = files::read(&self.root.join(&finding.path), files::MAX_SOURCE_BYTES).ok();
            let text = bytes.and_then(|bytes| files::as_code(&finding.path, &bytes));
            text.unwrap_or_default().lines().map(String::from).collect()
        };
        let mut files = self.files.borrow_mut();
        let lines = files.entry(finding.path.to_string()).or_insert_with(read);
        let text = lines.get((line as usize).saturating_sub(1)).or(kept);
        text.map_or(1, |text| quote_column(text, quote))
    }
}

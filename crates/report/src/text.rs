//! For a person at a terminal: each new finding as a compiler would show it, a line for each check,
//! and one line of summary.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use console::Style;

use super::coverage::{self, Pending};
use super::fix::{self, Diff, LineKind};
use super::published::{self, Found};
use super::same_place;
use doublecheck_core::types::text::{count, one_line, printable};
use doublecheck_core::types::{CheckResult, Excerpt, Finding, Run, Severity, Status, Verification};

/// How many of a baseline's open findings are listed for each check.
const MAX_OPEN: usize = 10;
/// How many are named in all by a run on a change.
const MAX_OPEN_ELSEWHERE: usize = 3;
const MAX_DIFF_LINES: usize = 80;

/// How the reader's terminal shows things.
#[derive(Clone, Copy)]
pub struct TerminalStyle {
    pub color: bool,
    pub width: usize,
}

pub fn render(run: &Run, terminal: TerminalStyle) -> String {
    let mut places = same_place::new_findings(run);
    // The worst come last, where the eye is when the output stops.
    places.sort_by_key(|place| place[0].1.severity);
    let show = |place: &Vec<Found>| {
        let (check, finding) = place[0];
        let others = place[1..].iter().map(|(check, it)| (&*check.name, *it));
        let commands = place.iter().filter_map(|(_, it)| fix::apply_command(it));
        let commands: String = commands.map(|it| format!("to apply: {it}\n")).collect();
        diagnostic(&check.name, finding, others, terminal) + "\n" + &commands
    };
    let mut lines: Vec<_> = places.iter().map(show).collect();
    lines.extend(
        run.checks
            .iter()
            .flat_map(|check| check_lines(run, check, terminal)),
    );
    lines.extend(open_elsewhere(run));
    let narrowing = run.narrowed_to();
    lines.extend(narrowing.map(|it| format!("narrowed to {}", printable(&it))));
    for new in run.base.iter().flat_map(|base| &base.new_suppressions) {
        let line = format!(
            "new suppression, which counts once it is merged: {}:{}: {}: {}",
            new.path, new.line, new.check, new.reason
        );
        lines.push(printable(&line).into_owned());
    }
    lines.push(
        Style::new()
            .bold()
            .force_styling(terminal.color)
            .apply_to(summary(run))
            .to_string(),
    );
    lines.join("\n") + "\n"
}

/// Most of a baseline is about files that a change leaves alone, so a run on a change names only the
/// worst of the findings that are still open.
fn open_elsewhere(run: &Run) -> Option<String> {
    run.base.as_ref()?;
    let mut open: Vec<_> = (run.checks.iter())
        .flat_map(|check| published::open(check).map(move |finding| (check, finding)))
        .collect();
    open.sort_by_key(|(_, finding)| std::cmp::Reverse(finding.severity));
    let mut names: Vec<_> = (open.iter().take(MAX_OPEN_ELSEWHERE))
        .map(|(check, finding)| one_line(&format!("{} [{}]", finding.place(), check.name), 120))
        .collect();
    let more = open.len() - names.len();
    names.extend((more > 0).then(|| format!("and {more} more")));
    let line = format!("still open from earlier runs: {}", names.join(", "));
    (!open.is_empty()).then(|| printable(&line).into_owned())
}

/// The whole run in one line of plain words.
pub fn summary(run: &Run) -> String {
    let statuses = [
        Status::Clean,
        Status::Findings,
        Status::Inconclusive,
        Status::Failed,
        Status::Skipped,
    ];
    let tally = |status| {
        (run.count(status) > 0).then(|| {
            format!(
                "{} {}{status}",
                run.count(status),
                if status == Status::Findings {
                    "with "
                } else {
                    ""
                }
            )
        })
    };
    let mut parts = Vec::from_iter(match Pending::of(run).if_any() {
        Some(pending) => Some(format!("incomplete: {pending}")),
        None => published::is_incomplete(run).then(|| "incomplete".into()),
    });
    parts.push(format!(
        "{}: {}",
        count(run.checks.len(), "check"),
        statuses
            .into_iter()
            .filter_map(tally)
            .collect::<Vec<_>>()
            .join(", ")
    ));
    let new = same_place::new_findings(run).len();
    let open = run.checks.iter().flat_map(published::open).count();
    let fixed: usize = run.checks.iter().map(|check| check.fixed.len()).sum();
    parts.extend(
        (run.count(Status::Skipped) == run.checks.len()).then(|| "nothing was inspected".into()),
    );
    parts.extend((new > 0 || run.count(Status::Findings) > 0).then(|| count(new, "new finding")));
    parts.extend(fix::tally(run.findings().map(|(_, finding)| finding)));
    let waived = published::waived(run).len();
    parts.extend((waived > 0).then(|| format!("{waived} waived")));
    parts.extend((fixed > 0).then(|| format!("{fixed} fixed")));
    parts.extend((open > 0).then(|| format!("{open} still open")));
    parts.push(run.usage().to_string());
    parts.extend(
        run.tree_changed
            .then(|| "the target changed during the run".into()),
    );
    parts.extend(
        run.stopped
            .map(|stop| format!("{stop}, pass `--resume` to continue")),
    );
    parts.extend(coverage::advice(run).map(String::from));
    parts.join("; ")
}

/// `others` are other checks' findings at the same place.
pub(super) fn diagnostic<'a>(
    check: &str,
    finding: &Finding,
    others: impl Iterator<Item = (&'a str, &'a Finding)>,
    terminal: TerminalStyle,
) -> String {
    let level = match finding.severity {
        Severity::Critical | Severity::High => Level::ERROR,
        Severity::Medium => Level::WARNING,
        Severity::Low => Level::NOTE,
    };
    let title = level
        .with_name(finding.severity.to_string())
        .primary_title(printable(&finding.title))
        .id(printable(check));
    let mut group = Group::with_title(title);
    group = match finding
        .excerpt
        .as_ref()
        .and_then(|excerpt| snippet(finding, excerpt))
    {
        Some(snippet) => group.element(snippet),
        None => group.element(Origin::path(printable(&finding.place()).into_owned())),
    };
    let wrapped = |text: &str| {
        let lines = text.lines().flat_map(|line| {
            textwrap::wrap(&printable(line), terminal.width.saturating_sub(16).max(40))
                .into_iter()
                .map(String::from)
                .collect::<Vec<_>>()
        });
        // Again, since wrapping makes new starts of lines.
        lines
            .map(|line| printable(&line).into_owned())
            .collect::<Vec<_>>()
            .join("\n")
    };
    let note = |(name, text): (&'static str, Option<String>)| {
        Some(Level::NOTE.with_name(name).message(wrapped(&text?)))
    };
    group = group.elements(notes(finding).into_iter().filter_map(note));
    let mut patches = Vec::from_iter(patch(finding, terminal));
    for (check, other) in others {
        patches.extend(patch(other, terminal));
        let title = format!("{}[{check}]: {}", other.severity, other.title);
        let notes = [("same place", Some(title))]
            .into_iter()
            .chain(notes(other));
        group = group.elements(notes.filter_map(note));
    }
    let renderer = if terminal.color {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    renderer.term_width(terminal.width).render(&[group]) + &patches.concat()
}

/// A verified patch, on lines of its own after its finding.
fn patch(finding: &Finding, terminal: TerminalStyle) -> Option<String> {
    let patch = fix::verified_patch(finding.fix.as_ref()?)?;
    let mut text = format!(
        "\npatch for {}:",
        published::line(&finding.fingerprint, 100)
    );
    for (kind, line) in Diff::of(patch, "", MAX_DIFF_LINES).lines {
        let style = match kind {
            LineKind::File => Style::new().bold(),
            LineKind::Hunk => Style::new().cyan(),
            LineKind::Context => Style::new(),
            LineKind::Removed => Style::new().red(),
            LineKind::Added => Style::new().green(),
            LineKind::Remark => Style::new().yellow(),
        };
        text += &format!("\n  {}", style.force_styling(terminal.color).apply_to(line));
    }
    Some(text)
}

fn notes(finding: &Finding) -> [(&'static str, Option<String>); 6] {
    let places = published::also_at("", finding, |place| printable(place).into());
    let is_upheld = finding.verification == Some(Verification::Upheld);
    [
        ("detail", finding.detail.clone()),
        ("also at", places),
        ("unverified", finding.reason.clone()),
        (
            "verified",
            is_upheld.then(|| "a second agent upheld it".into()),
        ),
        ("fix", finding.fix.as_deref().map(fix::outcome)),
        ("id", Some(finding.fingerprint.to_string())),
    ]
}

fn snippet<'a>(
    finding: &'a Finding,
    excerpt: &Excerpt,
) -> Option<Snippet<'a, annotate_snippets::Annotation<'a>>> {
    let lines: Vec<_> = excerpt
        .lines
        .iter()
        .map(|line| printable(&line.replace('\t', "    ")).into_owned())
        .collect();
    let first = finding
        .deleted_line
        .or(finding.line)?
        .checked_sub(excerpt.first_line)? as usize;
    let span = finding
        .line
        .zip(finding.end_line)
        .map_or(0, |(start, end)| end.saturating_sub(start)) as usize;
    let last = (first + span).min(lines.len().checked_sub(1)?);
    let offset = |index: usize| {
        lines[..index]
            .iter()
            .map(|line| line.len() + 1)
            .sum::<usize>()
    };
    let line = lines.get(first)?;
    let (start, end) = (
        offset(first) + line.len() - line.trim_start().len(),
        offset(last) + lines[last].trim_end().len(),
    );
    let mark = AnnotationKind::Primary
        .span(start..end.max(start))
        .label(finding.deleted_line.map(|_| "deleted by this change"));
    let snippet = Snippet::source(lines.join("\n"))
        .line_start(excerpt.first_line as usize)
        .path(printable(&finding.path));
    Some(snippet.fold(false).annotation(mark))
}

fn check_lines(run: &Run, check: &CheckResult, terminal: TerminalStyle) -> Vec<String> {
    let style = match check.status {
        Status::Clean => Style::new().green(),
        Status::Findings | Status::Failed => Style::new().red().bold(),
        Status::Inconclusive => Style::new().yellow().bold(),
        Status::Skipped => Style::new().dim(),
    };
    let is_judged = |it: &Finding| {
        matches!(
            it.verification,
            Some(Verification::Upheld | Verification::Refuted)
        )
    };
    let verifier = (check.verify_model.as_deref()).filter(|_| check.findings.iter().any(is_judged));
    let passes = check.passes.filter(|_| check.coverage.seen > 0);
    // After a comma, these would read as further kinds of excluded file.
    let how = [
        passes.map(|passes| format!("; {passes} passes")),
        verifier.map(|model| format!("; verified by {}", printable(model))),
        check.cached.then(|| "; cached".into()),
    ];
    let how = String::from_iter(how.into_iter().flatten());
    let extent = coverage::extent(&check.coverage);
    let coverage = extent.map_or_else(String::new, |extent| format!(" ({extent}{how})"));
    let reason = check
        .reason
        .as_deref()
        .map(|reason| format!(": {}", printable(reason)))
        .unwrap_or_default();
    let status = style.force_styling(terminal.color).apply_to(check.status);
    let partly = match check.status.is_complete() && check.is_unfinished() {
        true => ", incomplete",
        false => "",
    };
    let head = format!(
        "{} {status}{partly}{coverage}{reason}",
        printable(&format!("{}:", check.name))
    );

    let aside = |state: &str, finding: &Finding| {
        let reason = published::waiver(finding)
            .map(fix::waived)
            .or_else(|| finding.reason.clone())
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        let id = match state {
            "known" => format!(" (id {})", finding.fingerprint),
            _ => String::new(),
        };
        format!(
            "{state}: {}: {}{reason}{id}",
            finding.place(),
            finding.title
        )
    };
    let quiet = check.findings.iter().filter(|finding| !finding.is_new());
    let mut notes: Vec<_> = quiet
        .map(|finding| aside(&published::state(finding), finding))
        .collect();
    // A run on a change has one line for those of all its checks.
    let open = published::open(check).filter(|_| run.base.is_none());
    notes.extend(
        open.clone()
            .take(MAX_OPEN)
            .map(|finding| aside("open", finding)),
    );
    let more = open.skip(MAX_OPEN).count();
    notes.extend((more > 0).then(|| format!("open: and {more} more")));
    notes.extend(check.fixed.iter().map(|finding| aside("fixed", finding)));
    notes.extend(
        check
            .rejected
            .iter()
            .map(|entry| format!("rejected: {entry}")),
    );
    notes.extend(
        check
            .denied_hosts
            .iter()
            .map(|host| format!("denied: {host} (`--allow-host {host}` allows it)")),
    );
    [head]
        .into_iter()
        .chain(notes.iter().map(|note| format!("  {}", printable(note))))
        .collect()
}

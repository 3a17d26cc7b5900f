//! A night for a person at a terminal: what is new, what is gone, what was left undone.

use console::Style;

use super::verdict::{self, SweptFinding};
use super::{attribution, rules, runs};
use crate::text::{TerminalStyle, diagnostic};
use crate::{fix, published};
use doublecheck_core::types::night::{Life, Night, Reach};
use doublecheck_core::types::text::{count, printable};
use doublecheck_core::types::{Finding, RuleState};

/// A spent budget can leave thousands of checks.
const MAX_NAMES: usize = 20;

pub fn render(night: &Night, terminal: TerminalStyle) -> String {
    let lines = match night.dry_run {
        true => dry_run(night),
        false => results(night, terminal),
    };
    lines.join("\n") + "\n"
}

fn dry_run(night: &Night) -> Vec<String> {
    let (mut lines, mut due) = (Vec::new(), 0);
    for repository in &night.repositories {
        if let Some(error) = &repository.error {
            lines.push(format!("{}: not swept: {error}", repository.name));
            continue;
        }
        let idle = verdict::idle(repository);
        lines.extend(idle.map(|why| format!("{}: unchecked: {why}", repository.name)));
        for check in &repository.checks {
            let outlook = match (check.reach, check.cause) {
                (Reach::NotReached, Some(cause)) => {
                    due += 1;
                    format!("due: {}", verdict::due(cause, check))
                }
                (reach, _) if reach.is_unfinished() => {
                    let reason = check.reason.as_deref().unwrap_or_default();
                    format!("{}: {reason}", verdict::words(reach))
                }
                _ => continue,
            };
            lines.push(format!("{}: {outlook}", verdict::name(repository, check)));
        }
    }
    for (repository, rule) in rules::unmet(night) {
        let outlook = match rule.outcome.state {
            RuleState::Unchecked => "due".into(),
            state => state.to_string(),
        };
        let name = rules::name(repository, rule);
        lines.push(format!("{name}: {outlook}: {}", rules::words(rule)));
    }
    lines.push(format!(
        "{due} of {} would run, in {}",
        count(night.checks().count(), "check"),
        verdict::repositories(night.repositories.len())
    ));
    lines.iter().map(|line| printable(line).into()).collect()
}

/// Its paths begin with its repository's name.
fn in_full((repository, _, tracked): SweptFinding) -> Finding {
    let mut finding = tracked.finding.clone();
    runs::name_paths(repository, &mut finding);
    if tracked.life == Life::Back {
        finding.title += " (back again)";
    }
    finding
}

fn results(night: &Night, terminal: TerminalStyle) -> Vec<String> {
    let styled = |style: Style, text: &str| {
        let style = style.force_styling(terminal.color);
        style.apply_to(text).to_string()
    };
    let mut lines = Vec::new();
    // The worst come last, where the eye is when the output stops.
    let mut news = verdict::places(night, verdict::NEWS);
    news.sort_by_key(|place| place[0].2.finding.severity);
    for place in news {
        let names = verdict::names(&place);
        let findings: Vec<_> = place.iter().copied().map(in_full).collect();
        let others = names.iter().map(String::as_str).zip(&findings).skip(1);
        let facts = place[0]
            .2
            .attribution
            .iter()
            .flat_map(|it| attribution::facts(it));
        let facts = facts.map(|(name, text)| format!("{name}: {}\n", printable(&text)));
        lines.push(diagnostic(&names[0], &findings[0], others, terminal));
        lines.push(facts.collect());
    }
    for life in [Life::Fixed, Life::Dismissed] {
        for place in verdict::places(night, &[life]) {
            let (names, finding) = (verdict::names(&place).join(", "), &place[0].2.finding);
            let text = format!(
                "{names}: {}: {}",
                finding.place(),
                published::title(finding)
            );
            let life = styled(Style::new().green(), &life.to_string());
            lines.push(format!("{life}: {}", printable(&text)));
        }
    }
    let mut older = verdict::standing(night).filter_map(|(repository, check, tracked)| {
        let fix = (tracked.finding.fix.as_ref()).filter(|_| tracked.life == Life::Open)?;
        let (name, finding) = (verdict::name(repository, check), &tracked.finding);
        let (label, title) = (fix::label(fix), published::title(finding));
        let text = format!("open, fix {label}: {name}: {}: {title}", finding.place());
        Some(printable(&text).into_owned())
    });
    lines.extend(older.by_ref().take(MAX_NAMES));
    let rest = older.count();
    lines.extend((rest > 0).then(|| format!("open: the fixes of {rest} more are on the page")));
    for repository in &night.repositories {
        let advice = verdict::how_to_apply(repository);
        lines.extend(advice.map(|it| printable(&it).into_owned()));
    }
    for (repository, rule) in rules::unmet(night) {
        let style = match rule.outcome.state {
            RuleState::Violated => Style::new().red().bold(),
            _ => Style::new().yellow().bold(),
        };
        let state = styled(style, &rule.outcome.state.to_string());
        let text = format!("{}: {}", rules::name(repository, rule), rules::words(rule));
        lines.push(format!("{state}: {}", printable(&text)));
    }
    for gap in verdict::gaps(night) {
        let listed = gap.names.len().min(MAX_NAMES);
        let mut text = gap.names[..listed].join(", ");
        if listed < gap.names.len() {
            text += &format!(" and {} more", gap.names.len() - listed);
        }
        if !gap.reason.is_empty() {
            text += &format!(": {}", gap.reason);
        }
        let kind = styled(Style::new().yellow().bold(), gap.kind);
        lines.push(format!("{kind}: {}", printable(&text)));
    }
    let pending: Vec<_> = night
        .checks()
        .filter(|(_, it)| it.unseen_count > 0)
        .collect();
    for (repository, check) in pending.iter().take(MAX_NAMES) {
        let (name, files) = (verdict::name(repository, check), check.unseen_count);
        lines.push(printable(&format!("pending: {name}: {}", count(files, "file"))).into());
    }
    if pending.len() > MAX_NAMES {
        let rest = count(pending.len() - MAX_NAMES, "more check");
        lines.push(format!("pending: files of {rest}"));
    }
    lines.extend((!pending.is_empty()).then(|| verdict::PENDING_ADVICE.into()));
    lines.push(verdict::summary(night));
    lines.push(styled(Style::new().bold(), &verdict::headline(night).1));
    lines
}

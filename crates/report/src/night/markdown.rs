//! A night in GitHub's markdown, for a job summary. What matters most comes first.

use super::verdict::{self, Gap, SweptFinding};
use super::{attribution, rules};
use crate::html::figures::Cost;
use crate::markdown::{BoundedMarkdown, at_same_place, code, finding_at, inline};
use crate::{fix, published};
use doublecheck_core::types::night::{Life, Night, NightTotals, SweptRepository, SweptRule};
use doublecheck_core::types::text::count;

/// So many gaps come before the findings, which a bad night's failures must not crowd out.
const FIRST_GAPS: usize = 20;
const MAX_NAMES: usize = 20;
const MAX_NIGHTS: usize = 14;

pub fn render(night: &Night, max_bytes: usize) -> String {
    let mut page = BoundedMarkdown::new(max_bytes);
    page.push(&format!("## doublecheck: {}", verdict::headline(night).1));
    let started = night.started.strftime("%Y-%m-%d %H:%M UTC");
    let summary = verdict::summary(night).replace('$', r"\$");
    page.push(&format!("Night {}, {started}. {summary}.", night.number));
    if verdict::pending(night).is_some() {
        page.push(verdict::PENDING_ADVICE);
    }
    if night.selected {
        page.push("Only selected checks ran.");
    }
    let gaps = verdict::gaps(night);
    let (first, later) = gaps.split_at(gaps.len().min(FIRST_GAPS));
    page.section("No verdict", first.iter().map(gap));
    let found = |life| verdict::places(night, &[life]).into_iter();
    let news = verdict::places(night, verdict::NEWS).into_iter();
    let (back, new): (Vec<_>, Vec<_>) = news.partition(|place| verdict::is_back(place));
    page.section("New findings", new.into_iter().map(in_full));
    page.section("Back again", back.into_iter().map(in_full));
    page.section("Rules", rules::unmet(night).map(rule));
    page.section("Fixed", found(Life::Fixed).map(in_brief));
    page.section("Dismissed", found(Life::Dismissed).map(in_brief));
    page.section("No verdict, continued", later.iter().map(gap));
    let warning = |text: String| format!("- {}", inline(&published::line(&text, 1000)));
    page.section("Warnings", verdict::warnings(night).map(warning));
    page.section("Latest nights", trend(&night.trend));
    let pending = night.checks().filter(|(_, check)| check.unseen_count > 0);
    page.section(
        "Pending files",
        pending.map(|(repository, check)| {
            let name = code(&verdict::name(repository, check));
            format!("- {name} {}", count(check.unseen_count, "file"))
        }),
    );
    page.section("Repositories", night.repositories.iter().map(repository));
    page.section("Still open", found(Life::Open).map(in_brief));
    page.finish_naming("night.json")
}

fn gap(gap: &Gap) -> String {
    let names = gap.names.iter().take(MAX_NAMES).map(|name| code(name));
    let mut entry = format!(
        "- **{}** {}",
        gap.kind,
        names.collect::<Vec<_>>().join(", ")
    );
    if gap.names.len() > MAX_NAMES {
        entry += &format!(" and {} more", gap.names.len() - MAX_NAMES);
    }
    if !gap.reason.is_empty() {
        entry += &format!(": {}", inline(&published::line(gap.reason, 1000)));
    }
    entry
}

fn rule((repository, rule): (&SweptRepository, &SweptRule)) -> String {
    format!(
        "- **{}** · {} · {}",
        rule.outcome.state,
        code(&rules::name(repository, rule)),
        inline(&published::line(&rules::words(rule), 1000))
    )
}

fn place((repository, _, tracked): SweptFinding) -> String {
    code(&format!("{}{}", repository.prefix, tracked.finding.place()))
}

fn in_full(found: Vec<SweptFinding>) -> String {
    let ((repository, _, first), names) = (found[0], verdict::names(&found));
    let prefix = &repository.prefix;
    let mut parts = vec![finding_at(
        prefix,
        &place(found[0]),
        &names[0],
        &first.finding,
    )];
    let others = names.iter().zip(&found).skip(1);
    parts.extend(others.map(|(name, (.., other))| at_same_place(prefix, name, &other.finding)));
    // As code, so that a pasted summary notifies nobody.
    let facts = first
        .attribution
        .iter()
        .flat_map(|it| attribution::facts(it));
    let facts = Vec::from_iter(facts.map(|(name, text)| format!("{name}: {}", code(&text))));
    parts.extend((!facts.is_empty()).then(|| facts.join(" · ")));
    parts.join("\n\n")
}

fn in_brief(found: Vec<SweptFinding>) -> String {
    let (first, names) = (&found[0].2.finding, verdict::names(&found));
    let fix = first.fix.as_deref().map(fix::label);
    format!(
        "- **{}** · {} · {} · {}{}",
        first.severity,
        Vec::from_iter(names.iter().map(|name| code(name))).join(", "),
        place(found[0]),
        inline(&published::title(first)),
        fix.map_or(String::new(), |label| format!(" · fix {label}"))
    )
}

/// A list's item, since parsers differ on what ends a table's cell.
fn repository(repository: &SweptRepository) -> String {
    let checks = || repository.checks.iter();
    let reaches = verdict::WORST_FIRST.map(|reach| {
        let number = checks().filter(|check| check.reach == reach).count();
        (number, verdict::words(reach))
    });
    let places = |lives| verdict::places_in(std::slice::from_ref(repository), lives);
    let news = places(verdict::NEWS);
    let back = news.iter().filter(|it| verdict::is_back(it)).count();
    let lives = [
        (news.len() - back, "new"),
        (back, "back"),
        (places(&[Life::Open]).len(), "open"),
        (places(&[Life::Fixed]).len(), "fixed"),
    ];
    let tally = |label: &str, numbers: &[(usize, &str)]| {
        let some = numbers.iter().filter(|(number, _)| *number > 0);
        let some: Vec<_> = some.map(|(n, word)| format!("{n} {word}")).collect();
        (!some.is_empty()).then(|| format!("{label}: {}", some.join(", ")))
    };
    let state = match repository.error {
        Some(_) => "**not swept**".into(),
        None => tally("checks", &reaches).unwrap_or("no check".into()),
    };
    let parts: Vec<_> = [state]
        .into_iter()
        .chain(tally("findings", &lives))
        .collect();
    format!("- {} {}", code(&repository.name), parts.join("; "))
}

fn trend(nights: &[NightTotals]) -> Option<String> {
    let row = |night: &NightTotals| {
        let counts = match night.counts {
            Some(it) => format!(
                "{} | {} | {} | {}",
                it.standing, it.new, it.fixed, it.unfinished
            ),
            None => "killed | | |".into(),
        };
        let (date, cost) = (night.started.strftime("%Y-%m-%d"), Cost::from(night.usage));
        let usd = cost.usd.replace('$', r"\$");
        format!(
            "\n| {} | {date} | {counts} | {} | {usd} |",
            night.number, cost.tokens
        )
    };
    let rows: String = nights.iter().rev().take(MAX_NIGHTS).map(row).collect();
    let head = "| night | date | standing | new | fixed | no verdict | tokens | cost |\n\
                |--:|---|--:|--:|--:|--:|--:|--:|";
    (!rows.is_empty()).then(|| format!("{head}{rows}"))
}

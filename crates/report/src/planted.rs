//! An eval on plants, for a person.

use crate::eval::{as_text, compared, percent, rigour};
use doublecheck_core::types::text::count;
use doublecheck_inspect::eval::planted::{
    PlantScore, PlantedDryRun, PlantedEval, PlantedScore, Sighting,
};

/// A longer list is whole in the JSON alone.
const MAX_LISTED: usize = 5;

pub fn render(eval: &PlantedEval) -> String {
    let mut lines = Vec::from_iter(eval.checks.iter().flat_map(|it| check_lines(it, eval)));
    if let Some(comparison) = eval.comparison {
        lines.push(format!(
            "against the earlier eval: {}",
            compared(comparison, "plant")
        ));
    }
    if let Some(stop) = eval.stopped {
        lines.push(format!(
            "{stop}, so these figures are incomplete; the plants so far are kept for the next run"
        ));
    }
    let plants = eval.checks.iter().map(|check| check.plants.len()).sum();
    let figure = match eval.recall {
        None => "no score".into(),
        recall => format!("recall {} on {}", percent(recall), count(plants, "plant")),
    };
    lines.push(format!(
        "{figure}; planting {}; inspecting {}",
        eval.planting, eval.inspecting
    ));
    as_text(&lines)
}

fn check_lines(check: &PlantedScore, eval: &PlantedEval) -> Vec<String> {
    let PlantedScore {
        name, agent, model, ..
    } = check;
    let (found, plants) = (check.count(Sighting::Found), check.plants.len());
    let judged = found + check.count(Sighting::Missed);
    let head = match (check.recall, eval.repeat) {
        (None, _) => format!("{name}: no score"),
        (recall, repeat) => format!(
            "{name}: recall {}, found {found} of {} on {agent} {model}{}",
            percent(recall),
            count(judged, if repeat == 1 { "plant" } else { "trial" }),
            rigour(check.passes, check.verify_model.as_deref())
        ),
    };
    let mut lines = vec![format!(
        "{} of the {} asked for, {} of them from earlier runs; planting {}; inspecting {}",
        count(plants, "plant"),
        eval.wanted,
        check.reused,
        check.planting,
        check.inspecting
    )];
    lines.extend(check.comparison.map(|it| compared(it, "plant")));
    for (number, noun, what) in [
        (
            check.reworded,
            "plant",
            "confirmed under another wording of the check",
        ),
        (
            check.stale,
            "kept plant",
            "not used, since the file has changed",
        ),
        (
            check.out_of_scope,
            "kept plant",
            "not used, since the check no longer covers the file",
        ),
        (
            check.count(Sighting::Unjudged),
            "trial",
            "without a verdict, left out of the figure",
        ),
    ] {
        lines.extend((number > 0).then(|| format!("{} {what}", count(number, noun))));
    }
    lines.extend(check.problems.iter().map(|it| format!("  {it}")));
    for plant in &check.plants {
        lines.extend(plant_lines(plant));
    }
    let with_reason = |(path, reason)| format!("{path}: {reason}");
    for (noun, what, items) in [
        (
            "finding",
            "at no plant, not scored",
            Vec::from_iter(check.elsewhere.iter().cloned()),
        ),
        (
            "file",
            "took no plant",
            check.refused.iter().map(with_reason).collect(),
        ),
        (
            "file",
            "could not be tried",
            check.failed.iter().map(with_reason).collect(),
        ),
    ] {
        lines.extend((!items.is_empty()).then(|| format!("{} {what}:", count(items.len(), noun))));
        lines.extend(
            items
                .iter()
                .take(MAX_LISTED)
                .map(|item| format!("  {item}")),
        );
        let more = items.len().saturating_sub(MAX_LISTED);
        lines.extend((more > 0).then(|| format!("  and {more} more")));
    }
    lines.extend((plants > 0).then(|| format!("each plant's diff is in {}", check.folder)));
    let details = lines.iter().map(|line| format!("  {line}"));
    [head].into_iter().chain(details).collect()
}

fn plant_lines(plant: &PlantScore) -> Vec<String> {
    let PlantScore {
        id,
        path,
        line,
        why,
        ..
    } = plant;
    let times = match (plant.count(Sighting::Missed), plant.trials.len()) {
        (0, _) => return Vec::new(),
        (_, 1) => String::new(),
        (missed, trials) => format!(" {missed} of {trials} times"),
    };
    let mut lines = vec![format!("missed {id} at {path}:{line}{times}: {why}")];
    lines.extend(
        plant
            .case
            .iter()
            .map(|path| format!("  its case is {path}")),
    );
    lines.extend(
        plant
            .no_case
            .iter()
            .map(|why| format!("  it was not saved as a case, because {why}")),
    );
    lines
}

pub fn render_dry_run(dry_run: &PlantedDryRun) -> String {
    let mut lines = Vec::new();
    for check in &dry_run.checks {
        lines.push(format!(
            "{}: would reuse {} and plant {}, for about {}; {} would inspect, for about {}",
            check.name,
            count(check.reused, "plant"),
            check.to_plant.len(),
            check.planting,
            count(check.agents, "agent"),
            check.inspecting
        ));
        lines.extend(check.to_plant.iter().map(|path| format!("  {path}")));
    }
    if dry_run
        .checks
        .iter()
        .any(|check| !check.to_plant.is_empty())
    {
        lines.push(format!(
            "{} would plant; files that take no plant make that cost up to three times as much",
            dry_run.planter
        ));
    }
    lines.push(format!(
        "planting about {}; inspecting about {}",
        dry_run.planting, dry_run.inspecting
    ));
    as_text(&lines)
}

//! The project as the gate and the hooks see it: its settings, tests, rules and log.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Diagnoses, Health, INSTALL_TEST_PROGRAM, hooks, missing_test_program, skills};
use doublecheck_core::types::gate::{GateReport, GateVerdict};
use doublecheck_core::types::text::count;
use doublecheck_core::types::{Environment, RULES_FILE};
use doublecheck_core::workspace::policy::OnUndetected;
use doublecheck_core::workspace::{Revision, STATE_DIR, config, files};
use doublecheck_gate::project::{GateRun, LogEvent, LogLine, Project};
use doublecheck_gate::rules;

/// A report that is further than this from the logged verdict is of another run, as from a pull.
const SAME_RUN_SECS: i64 = 60;

/// Says whether the project is worked on with the gate, its hooks or rules.
pub fn examine(diagnoses: &mut Diagnoses, target: &Path, here: &Path, env: &Environment) -> bool {
    let project = match Project::find(target, env) {
        Ok(project) => project,
        Err(error) => {
            let fix = "correct that; until then no hook runs";
            diagnoses.note("settings", Health::Problem, Err(error), fix);
            return false;
        }
    };
    settings(diagnoses, &project);
    let folder = if here.starts_with(&project.root) {
        here
    } else {
        target
    };
    let has_hooks = hooks::examine(diagnoses, &project, folder);
    skills::examine(diagnoses, &project);
    let is_used = has_hooks || has_traces(&project);
    tests(diagnoses, &project, is_used);
    guards(diagnoses, &project);
    log(diagnoses, &project);
    is_used
}

fn has_traces(project: &Project) -> bool {
    let log = format!("{STATE_DIR}/.state/events.jsonl");
    let has_tables = || {
        let text = Revision::Working.read_toml(project.target().ok()?, config::FILE_NAME);
        let table: toml::Table = toml::from_str(&text.ok()?).ok()?;
        let keys = ["preset", "spec", "test", "gate", "hooks", "rules"];
        Some(keys.iter().any(|key| table.contains_key(*key)))
    };
    let files = [&*project.policy.spec.file, &log, RULES_FILE];
    files.iter().any(|file| project.root.join(file).exists()) || has_tables() == Some(true)
}

/// A line for each table, defaults and the preset's choices included.
fn settings(diagnoses: &mut Diagnoses, project: &Project) {
    let policy = serde_json::to_value(&project.policy).expect("settings are plain data");
    describe(diagnoses, "", &policy);
    if !project.drift.is_empty() {
        let detail = format!(
            "{} changed during an agent's session, and the earlier settings hold",
            project.drift.join(", ")
        );
        let fix = "if the change is yours, run `doublecheck hook on`";
        diagnoses.add("settings", Health::Warning, detail, fix);
    }
}

fn describe(diagnoses: &mut Diagnoses, name: &str, table: &Value) {
    let (tables, values): (Vec<_>, Vec<_>) = (table.as_object().into_iter().flatten())
        .filter(|(_, value)| !value.is_null())
        .partition(|(_, value)| value.is_object());
    let show = |(key, value): &(&String, &Value)| match value.as_array() {
        Some(rows) if rows.iter().any(Value::is_object) => {
            let ids: Value = rows.iter().map(|row| row["id"].clone()).collect();
            format!("{key} = {ids}")
        }
        _ => format!("{key} = {value}"),
    };
    let values = values.iter().map(show).collect::<Vec<_>>().join(", ");
    let detail = match name {
        "" => values,
        name => format!("[{name}] {values}"),
    };
    diagnoses.add("settings", Health::Ok, detail, "");
    for (key, table) in tables {
        describe(diagnoses, format!("{name}.{key}").trim_matches('.'), table);
    }
}

fn tests(diagnoses: &mut Diagnoses, project: &Project, is_used: bool) {
    const SUBJECT: &str = "test command";
    let commands = project.test_commands();
    let fault = match project.policy.test.on_undetected {
        _ if !is_used => Health::Unused,
        OnUndetected::Deny => Health::Problem,
        OnUndetected::Allow => Health::Warning,
    };
    if commands.is_empty() {
        let fix = "set `test.commands` in doublecheck.toml";
        diagnoses.add(SUBJECT, fault, "none is set, and none is detected", fix);
    }
    // The project has tests, so it is worth a warning even where no hook runs them yet.
    let fault = if is_used { fault } else { Health::Warning };
    diagnoses.warn(SUBJECT, project.test_detection_warning());
    for command in commands {
        match missing_test_program(&command, project) {
            Some(detail) => diagnoses.add(SUBJECT, fault, detail, INSTALL_TEST_PROGRAM),
            None => diagnoses.add(SUBJECT, Health::Ok, command, ""),
        }
    }
}

fn guards(diagnoses: &mut Diagnoses, project: &Project) {
    const FIX: &str =
        "mend the rule and `doublecheck rule add` it again, or `doublecheck rule rm` it";
    match rules::diagnose(project) {
        Ok(faults) if faults.is_empty() => {
            let detail = "no guard is broken, and no marker is missing or left over";
            diagnoses.add("rules", Health::Ok, detail, "");
        }
        Ok(faults) => {
            (faults.into_iter()).for_each(|it| diagnoses.add("rules", Health::Problem, it, FIX))
        }
        Err(error) => diagnoses.note("rules", Health::Problem, Err(error), "mend the file"),
    }
    diagnoses.warn("rules", rules::claude::gap(project));
}

fn log(diagnoses: &mut Diagnoses, project: &Project) {
    if project.state.skipped > 0 {
        let lines = count(project.state.skipped as usize, "line");
        let detail = format!(
            "{lines} of the event log cannot be read: cut short, or written by a later version of doublecheck"
        );
        let fix = format!("nothing else is lost; deleting {STATE_DIR}/.state starts afresh");
        diagnoses.add("log", Health::Warning, detail, &fix);
    } else {
        diagnoses.add("log", Health::Ok, "every line can be read", "");
    }
    let fix = "run `doublecheck gate` again";
    let lines = match project.history("gate") {
        Ok(lines) => lines,
        Err(error) => return diagnoses.note("log", Health::Problem, Err(error), fix),
    };
    let gates: Vec<_> = (lines.iter())
        .filter_map(|line| match &line.event {
            LogEvent::Gate(run) => Some((line, run)),
            _ => None,
        })
        .collect();
    let Some(((line, run), earlier)) = gates.split_last() else {
        return;
    };
    let wrong = earlier.iter().filter(|(_, run)| !adds_up(run)).count();
    if wrong > 0 {
        let detail = format!(
            "the log has {} at odds with the gate's count of failed items",
            count(wrong, "earlier verdict")
        );
        diagnoses.add("verdicts", Health::Warning, detail, "");
    }
    diagnoses.note("verdicts", Health::Problem, latest(project, line, run), fix);
}

fn adds_up(run: &GateRun) -> bool {
    (run.verdict == GateVerdict::Rework) == (run.red_count > 0)
}

/// The log has only the count of red items. The report beside it has the checks.
fn latest(project: &Project, line: &LogLine, run: &GateRun) -> Result<String> {
    let said = format!("the latest is `{}` with {} red", run.verdict, run.red_count);
    ensure!(
        adds_up(run),
        "{said}, but that verdict and that count contradict each other"
    );
    let name = project.policy.gate.json_file();
    let read = || {
        let text = files::read_text(&project.path(&name)?, files::MAX_SOURCE_BYTES);
        let text = files::if_present(text)?;
        text.map(|text| GateReport::parse(&text)).transpose()
    };
    let report = read().with_context(|| format!("cannot use `{name}`"))?;
    let is_same_run = |report: &GateReport| {
        line.tree.as_ref() == Some(&report.tree)
            && (line.at.as_second() - report.at.as_second()).abs() <= SAME_RUN_SECS
    };
    let Some(report) = report.filter(is_same_run) else {
        return Ok(format!("{said}; its report is not here to compare"));
    };
    ensure!(
        (report.verdict, report.red_count) == (run.verdict, run.red_count),
        "{said}, but the checks in `{name}` give `{}` with {}",
        report.verdict,
        report.red_count
    );
    Ok(format!("{said}, as its checks give"))
}

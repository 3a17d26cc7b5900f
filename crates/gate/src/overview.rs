//! All that is known of a project, for the page of `status --html`.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::project::{Project, ProjectStatus, TreeState};
use crate::{gate, rules, skills, snapshot};
use doublecheck_core::types::Run;

/// What the page's template reads. A part that cannot be read is empty and is named in `warnings`,
/// and takes no other with it.
#[derive(Serialize)]
pub struct Overview {
    project: String,
    at: Timestamp,
    hooks: String,
    status: ProjectStatus,
    line: String,
    coverage: Option<f64>,
    gate: Option<Value>,
    phases: Value,
    rules: Value,
    run: Value,
    comparison: Value,
    candidates: Value,
    warnings: Vec<String>,
}

impl Overview {
    /// `describe_run` is given the latest run, and whether the files are still as it saw them.
    pub fn of(
        project: &Project,
        tree_state: &TreeState,
        status: ProjectStatus,
        describe_run: impl FnOnce(Run, bool) -> Value,
    ) -> Self {
        let mut warnings = Vec::new();
        let mut part = |read: Result<Value>, otherwise| {
            read.inspect_err(|error| warnings.push(format!("{error:#}")))
                .unwrap_or(otherwise)
        };
        let run = || {
            let Some((_, run)) = snapshot::latest_runs(project)?.next() else {
                return Ok(Value::Null);
            };
            let fresh = !run.tree_changed && run.tree == snapshot::fresh_tree(project)?;
            Ok(describe_run(run, fresh))
        };
        let (state, name) = (&project.state, project.root.file_name());
        let fresh_test = state
            .test
            .as_ref()
            .filter(|run| run.is_of(&tree_state.stamp));
        let mut overview = Self {
            project: name.unwrap_or_default().to_string_lossy().into(),
            at: Timestamp::now(),
            hooks: match project.hooks_are_on() {
                true => format!("set to {}", project.policy.hooks.intensity),
                false => "off".into(),
            },
            line: status.line(),
            status,
            coverage: fresh_test.and_then(|run| run.coverage),
            gate: (state.gate.as_ref())
                .map(|gate| json!({"verdict": gate.verdict, "at": gate.at, "fast": gate.fast})),
            phases: part(
                gate::recorded_phases(project, tree_state).map(|it| json!(it)),
                json!([]),
            ),
            rules: part(
                rules::current(project, &tree_state.stamp).map(|it| json!(it)),
                json!([]),
            ),
            run: part(run(), Value::Null),
            comparison: part(
                snapshot::latest_comparison(project).map(|it| json!(it)),
                Value::Null,
            ),
            candidates: part(skills::candidates(project).map(|it| json!(it)), json!([])),
            warnings,
        };
        overview.warnings.dedup();
        overview
    }
}

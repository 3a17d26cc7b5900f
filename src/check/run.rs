//! Carries out a plan.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;

use super::prompt::Briefing;
use super::run_dir::RunDir;
use super::{FINDINGS_FILE, Plan, REPORT_FILE, SCOPE_FILE, verdict};
use crate::model::{Check, CheckResult, Run, Status};
use crate::runner::{Job, Runner};
use crate::sandbox::View;

/// Told how the run goes, beyond the runner's events.
pub trait Progress {
    fn began(&self, plan: &Plan);
    fn settled(&self, result: &CheckResult, run_dir: &Path);
}

/// The run's results and its directory.
pub async fn run(plan: &Plan, runner: &Runner, progress: &dyn Progress) -> Result<(Run, RunDir)> {
    let start = jiff::ZonedDateTime::now();
    runner.probe(plan.agent.agent.kind).await?;
    let run_dir = RunDir::create(&plan.output, &start)?;
    // After the directory is made, so that it is hidden too.
    let view = View::of(&plan.target, &plan.tree, &plan.secrets, &plan.env)
        .inspect_err(|_| drop(std::fs::remove_dir(&run_dir.path)))?;
    let view = Arc::new(view);
    progress.began(plan);

    let (view, dir) = (&view, &run_dir);
    let inspections =
        futures::stream::iter(plan.checks.iter().enumerate()).map(|(index, check)| async move {
            let result = inspect(plan, runner, view, dir, check).await;
            progress.settled(&result, &dir.path);
            (index, result)
        });
    let mut results: Vec<_> = inspections
        .buffer_unordered(plan.settings.parallel().get() as usize)
        .collect()
        .await;
    results.sort_by_key(|(index, _)| *index);

    let run = Run {
        schema: Run::SCHEMA,
        run: run_dir.name(),
        target: plan.target.root.display().to_string(),
        tree: plan.tree.hash(),
        agent: plan.agent.agent.kind.to_string(),
        model: plan.agent.agent.model.clone(),
        sandbox: plan.backend.kind().to_string(),
        stopped: runner.brake.reason(),
        checks: results.into_iter().map(|(_, result)| result).collect(),
    };
    run_dir.write_run(&run)?;
    Ok((run, run_dir))
}

async fn inspect(
    plan: &Plan,
    runner: &Runner,
    view: &Arc<View>,
    run_dir: &RunDir,
    check: &Check,
) -> CheckResult {
    let slot = match runner.slot().await {
        Ok(slot) => slot,
        Err(stop) => return CheckResult::new(&check.name, Status::Skipped, Some(stop.to_string())),
    };
    let briefing = Briefing {
        target: &plan.target.root,
        context: &plan.context,
        network: plan.settings.network.unwrap_or_default(),
    };
    let scope: String = plan
        .tree
        .entries()
        .iter()
        .map(|entry| format!("{}\n", entry.path))
        .collect();
    let job = Job {
        label: check.name.clone(),
        agent: plan.agent.clone(),
        view: view.clone(),
        task: briefing.inspection(&plan.agent.agent, check),
        files: vec![(SCOPE_FILE.into(), scope.into())],
        collect: &[REPORT_FILE, FINDINGS_FILE],
        stream_file: plan.save_jsonl.then(|| run_dir.stream_file(&check.name)),
    };
    let (result, report) = verdict::settle(&check.name, slot.run(job).await);
    match run_dir.write_report(&check.name, &report) {
        Ok(name) => CheckResult {
            report: Some(name),
            ..result
        },
        Err(error) => CheckResult {
            status: Status::Failed,
            reason: Some(format!("{error:#}")),
            ..result
        },
    }
}

//! The work on one finding: what is known of it, then an agent's try, and one more if that is refused.

use std::sync::Arc;

use doublecheck_guest::layout::SCRATCH;
use minijinja::context;
use serde_json::json;
use tokio::task::block_in_place;

use super::build::build;
use super::proof::Setback;
use super::rounds::{Session, Task};
use super::stack::{Stack, paths_of};
use crate::check::{Plan, REPORT_FILE, report_problem};
use doublecheck_core::types::fix::{Fix, FixOutcome, FixTests};
use doublecheck_core::types::patch::Patch;
use doublecheck_core::types::{Fingerprint, Hinted, Stop, same_place, text};
use doublecheck_core::workspace::EntryKind;
use doublecheck_runtime::agent;
use doublecheck_runtime::runner::{Job, JobOutcome};
use doublecheck_runtime::sandbox::{Change, Changes, View};

pub const TEMPLATE: &str = include_str!("fix.md");
const MAX_ATTEMPTS: u32 = 2;
const MAX_REPORT_CHARS: usize = 8000;
/// Of the other checks that flag one place, so many are shown to its agent.
const MAX_OTHERS: usize = 5;
/// Where the second try finds the first one's patch.
const REFUSED_FILE: &str = "refused.diff";

/// Why the last try did not count.
struct Refused {
    reason: String,
    /// What the tests printed.
    output: String,
    patch: Option<Patch>,
}

fn without_patch(fix: Fix, outcome: FixOutcome, reason: String) -> Fix {
    Fix {
        outcome,
        reason: Some(reason),
        patch: None,
        after: Vec::new(),
        ..fix
    }
}

impl Session<'_> {
    /// For a try of which nothing is known, since something failed or the run stopped.
    pub fn unproven(&self, fix: Fix, reason: String) -> Fix {
        self.fixer.runner.stop_if_spent();
        match self.fixer.runner.stop_signal.reason() {
            Some(stop) => without_patch(fix, FixOutcome::NotReached, stop.to_string()),
            None => without_patch(fix, FixOutcome::Failed, reason),
        }
    }

    /// `plan` is of the tree that `stack` leaves.
    pub async fn settle(&self, task: &Task<'_>, stack: &Stack, plan: &Plan) -> Fix {
        let (fault, recalled) = (task.fault, task.recalled.take());
        if self.fixer.runner.stop_signal.reason() == Some(Stop::Interrupted) {
            return self.unproven(Fix::default(), String::new());
        }
        if let Some(fix) = self.mended_already(task, stack).await {
            return fix;
        }
        let (target, id) = (&self.plan().subject.target, &fault.finding.fingerprint);
        let fits = |fix: &Fix| {
            let patch = fix.patch.as_ref();
            patch.is_some_and(|patch| self.can_take(id, patch, stack))
        };
        let mut candidate = block_in_place(|| recalled.candidates.into_iter().find(fits));
        if let (None, Some(last_word)) = (&candidate, recalled.last_word) {
            return last_word;
        }
        let (mut fix, mut refused, mut touched) = (Fix::default(), None, Vec::new());
        loop {
            let was_verified = candidate
                .as_ref()
                .is_some_and(|it| it.outcome == FixOutcome::Verified);
            let made = match candidate.take() {
                Some(candidate) => {
                    fix = candidate;
                    Ok(())
                }
                None => self.ask(task, stack, plan, refused.take(), &mut fix).await,
            };
            let judged = match (made, fix.patch.clone()) {
                (Err(setback), _) => Err(setback),
                (Ok(()), None) => {
                    let reason = "the agent changed nothing".into();
                    fix = without_patch(fix, FixOutcome::Declined, reason);
                    break;
                }
                (Ok(()), Some(patch)) => {
                    touched.extend(paths_of(&patch));
                    fix.after = stack.below(paths_of(&patch), &fix.after);
                    // It is paid for, whatever becomes of this command.
                    self.memory.keep(fault, &fix, &touched);
                    match block_in_place(|| stack.with(target, [(id, &patch)])) {
                        Ok(patched) => self.prove(&[(task, &patch)], stack, &patched).await,
                        Err(error) => Err(error.into()),
                    }
                }
            };
            match judged {
                Ok((tests, tests_reason)) => {
                    (fix.outcome, fix.reason) = (FixOutcome::Verified, None);
                    (fix.tests, fix.tests_reason) = (tests, tests_reason);
                    break;
                }
                Err(Setback::Unknown(reason)) => return self.unproven(fix, reason),
                Err(Setback::Refused {
                    reason,
                    tests,
                    output,
                }) => {
                    let patch = fix.patch.take();
                    (fix.tests, fix.tests_reason) = (tests, None);
                    fix = without_patch(fix, FixOutcome::Refused, reason.clone());
                    // What a patch took to be verified once does not count against its successor.
                    if was_verified {
                        fix.attempts = 1;
                    }
                    if fix.attempts >= MAX_ATTEMPTS {
                        break;
                    }
                    refused = Some(Refused {
                        reason,
                        output,
                        patch,
                    });
                }
            }
        }
        self.memory.keep(fault, &fix, &touched);
        fix
    }

    /// Whether a stored patch fits, and would be taken from an agent now. What is protected may have
    /// changed since it was made, and a run may come from elsewhere.
    fn can_take(&self, id: &Fingerprint, patch: &Patch, stack: &Stack) -> bool {
        let subject = &self.plan().subject;
        let Ok(patched) = stack.with(&subject.target, [(id, patch)]) else {
            return false;
        };
        let change = |path: String| {
            let change = match patched.files.get(&path) {
                Some(Some((kind, content))) => Change::Written {
                    content: content.clone(),
                    executable: *kind == EntryKind::Executable,
                },
                _ => Change::Removed,
            };
            (path, change)
        };
        let changes: Changes = paths_of(patch).map(change).collect();
        matches!(
            build(&changes, subject, &stack.files, &self.protected),
            Ok(Ok(_))
        )
    }

    /// The fix of a finding that the patches so far have mended on their way.
    async fn mended_already(&self, task: &Task<'_>, stack: &Stack) -> Option<Fix> {
        let after = stack.below(task.fault.rests_on(), &[]);
        if after.is_empty() || !self.is_gone(task, stack).await {
            return None;
        }
        let (tests, tests_reason) = self.tests_of(after.last()?);
        Some(Fix {
            outcome: FixOutcome::Verified,
            report: Some("An earlier patch mends this finding too.".into()),
            patch: Some(Patch::default()),
            tests,
            tests_reason,
            after,
            ..Fix::default()
        })
    }

    /// What the tests said of the patch that was made for this finding.
    fn tests_of(&self, id: &str) -> (FixTests, Option<String>) {
        let task = self
            .tasks
            .iter()
            .find(|it| it.fault.finding.fingerprint == id);
        let own = task.and_then(|task| task.end.borrow().clone());
        let earlier = || {
            let (_, finding) = self.run.findings().find(|(_, it)| it.fingerprint == id)?;
            finding.fix.as_deref().cloned()
        };
        let fix = own.or_else(earlier).unwrap_or_default();
        (fix.tests, fix.tests_reason)
    }

    /// Has an agent try, and puts what it left in `fix`. That has no patch if it changed nothing.
    async fn ask(
        &self,
        task: &Task<'_>,
        stack: &Stack,
        plan: &Plan,
        refused: Option<Refused>,
        fix: &mut Fix,
    ) -> Result<(), Setback> {
        let outcome = self.run_agent(task, stack, plan, refused).await?;
        task.spend(outcome.usage);
        let report = outcome
            .files
            .get(REPORT_FILE)
            .and_then(|it| it.as_ref().ok());
        let start = |report: &Vec<u8>| {
            text::decode_lossy(report)
                .chars()
                .take(MAX_REPORT_CHARS)
                .collect()
        };
        *fix = Fix {
            report: report.map(start),
            attempts: fix.attempts + 1,
            ..Fix::default()
        };
        outcome
            .ending
            .map_err(|failure| Setback::Unknown(failure.to_string()))?;
        let changes = outcome
            .changes
            .expect("the view is writable")
            .map_err(Setback::refused)?;
        let patch = block_in_place(|| {
            build(
                &changes,
                &self.plan().subject,
                &stack.files,
                &self.protected,
            )
        })?;
        let patch = patch.map_err(Setback::refused)?;
        report_problem(&outcome.files).map_or(Ok(()), |why| Err(Setback::refused(why)))?;
        fix.patch = Some(patch).filter(|patch| !patch.is_empty());
        // It was made to go with patches that it shares no file with.
        if task.is_alone.get() {
            fix.after = stack.ids().cloned().collect();
        }
        Ok(())
    }

    async fn run_agent(
        &self,
        task: &Task<'_>,
        stack: &Stack,
        plan: &Plan,
        refused: Option<Refused>,
    ) -> anyhow::Result<JobOutcome> {
        let (runner, inspection) = (self.fixer.runner, task.fault.inspection);
        let slot = runner.slot().await.map_err(anyhow::Error::msg)?;
        let (own, env) = (self.plan(), &self.fixer.resources.env);
        let view = block_in_place(|| {
            View::writable(&own.subject.target, &own.settings, &stack.files, env)
        });
        let view = Arc::new(view?);
        runner.warm_up(inspection.agent.kind, view.clone()).await?;
        let job = agent::Task {
            prompt: block_in_place(|| self.prompt(task, plan, refused.as_ref())),
            ..agent::Task::default()
        };
        let diff = refused.and_then(|it| it.patch).map(|patch| patch.diff(""));
        let job = Job {
            files: Vec::from_iter(diff.map(|diff| (REFUSED_FILE.into(), diff.into_bytes()))),
            ..Job::new(
                task.label.clone(),
                inspection.ready_agent(),
                view,
                job,
                &[REPORT_FILE],
            )
        };
        Ok(slot.run(job).await)
    }

    /// All that a model or the project wrote is given as JSON, in which no line can pass for ours.
    fn prompt(&self, task: &Task, plan: &Plan, refused: Option<&Refused>) -> String {
        let describe = |task: &Task| format!("{:#}", plan.describe(&task.fault.finding));
        let waits = |it: &&Task| {
            it.end.borrow().is_none() && it.fault.finding.path == task.fault.finding.path
        };
        let waiting = Vec::from_iter(self.tasks.iter().filter(waits));
        let groups = same_place::group_by(&waiting, |it| {
            ("", it.fault.check.as_str(), &it.fault.finding)
        });
        let is_own = |it: &&Task| it.fault.finding.fingerprint == task.fault.finding.fingerprint;
        let group = groups.into_iter().find(|group| group.iter().any(is_own));
        let others = group
            .into_iter()
            .flatten()
            .filter(|it| !is_own(it))
            .take(MAX_OTHERS);
        let others = others.map(
            |it| context! { finding => describe(it), standard => it.fault.inspection.check.body },
        );
        let (inspection, commands) = (task.fault.inspection, self.fixer.test_commands);
        let refusal = |it: &Refused| match it.output.is_empty() {
            true => format!("{:#}", json!({"reason": it.reason})),
            false => format!("{:#}", json!({"reason": it.reason, "output": it.output})),
        };
        let values = context! {
            standard => inspection.check.body,
            finding => describe(task),
            others => Vec::from_iter(others),
            tests => (!commands.is_empty()).then(|| json!(commands).to_string()),
            refusal => refused.map(refusal),
            refused_file => refused.and_then(|it| it.patch.as_ref()).map(|_| format!("{SCRATCH}/{REFUSED_FILE}")),
        };
        self.plan()
            .prompts()
            .render(TEMPLATE, &inspection.agent, values)
    }
}

impl From<anyhow::Error> for Setback {
    fn from(error: anyhow::Error) -> Self {
        Self::Unknown(Hinted::flatten(&error))
    }
}

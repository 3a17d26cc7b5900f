//! Decides which findings are worked on side by side. Each round takes findings that share no file, and
//! starts from the patches of the rounds before it. Nothing turns on which agent ends first, so the same
//! command takes the same steps again, and finds each of them stored.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use tokio::task::block_in_place;

use super::Fixer;
use super::memory::{Memory, Recalled};
use super::project_tests::ProjectTests;
use super::refusal::Protected;
use super::selection::{Fault, verified};
use super::stack::{Stack, paths_of};
use crate::check::{Plan, Work};
use doublecheck_core::types::fix::{Fix, FixOutcome};
use doublecheck_core::types::patch::Patch;
use doublecheck_core::types::{Cause, Finding, Run, Usage, hinted};

/// Of a finding's id, in the names of its jobs.
const LABEL_DIGITS: usize = 8;

/// One command's work on a run's findings.
pub struct Session<'a> {
    pub fixer: &'a Fixer<'a>,
    pub run: &'a Run,
    pub tasks: Vec<Task<'a>>,
    pub memory: Memory<'a>,
    pub protected: Protected,
    pub tests: ProjectTests<'a>,
    pub warnings: RefCell<BTreeSet<String>>,
}

/// The work on one finding.
pub struct Task<'a> {
    pub fault: &'a Fault<'a>,
    /// Names its jobs in events.
    pub label: String,
    pub recalled: RefCell<Recalled>,
    /// Its patch clashed with another of its round, so it gets a round of its own.
    pub is_alone: Cell<bool>,
    pub usage: Cell<Usage>,
    pub end: RefCell<Option<Fix>>,
}

impl Task<'_> {
    pub fn spend(&self, usage: Usage) {
        self.usage.set([self.usage.get(), usage].into_iter().sum());
    }

    pub fn is_mended(&self) -> bool {
        (self.end.borrow().as_ref()).is_some_and(|it| it.outcome == FixOutcome::Verified)
    }

    /// The files that its patch is likely to touch.
    fn paths(&self) -> BTreeSet<String> {
        let recalled = self.recalled.borrow();
        let patch = recalled.candidates.first().and_then(|it| it.patch.as_ref());
        self.fault
            .paths()
            .chain(patch.into_iter().flat_map(paths_of))
            .collect()
    }

    fn builds_on(&self, other: &Self) -> bool {
        let recalled = self.recalled.borrow();
        (recalled.candidates.first())
            .is_some_and(|it| it.after.contains(&other.fault.finding.fingerprint))
    }
}

impl<'a> Session<'a> {
    pub fn new(
        fixer: &'a Fixer<'a>,
        run: &'a Run,
        faults: &[&'a Fault<'a>],
        retry: bool,
    ) -> Result<Self> {
        let (run_plan, commands) = (fixer.run_plan, fixer.test_commands);
        let (plan, memory) = (&run_plan.plan, Memory::new(run_plan, commands)?);
        let task = |fault: &&'a Fault<'a>| {
            let id = String::from_iter(fault.finding.fingerprint.chars().take(LABEL_DIGITS));
            Task {
                fault,
                label: format!("{}fix {id}", run_plan.label_prefix()),
                recalled: memory.recall(fault, retry).into(),
                is_alone: Cell::default(),
                usage: Usage::FREE.into(),
                end: RefCell::default(),
            }
        };
        let agent = faults[0].inspection.agent.kind;
        Ok(Self {
            tasks: faults.iter().map(task).collect(),
            protected: Protected::new(
                plan,
                run_plan.checks_dirs(),
                commands,
                &fixer.resources.env,
            )?,
            tests: ProjectTests::new(plan, fixer.runner, agent, commands, &fixer.resources.env),
            warnings: RefCell::default(),
            fixer,
            run,
            memory,
        })
    }

    pub fn plan(&self) -> &'a Plan {
        &self.fixer.run_plan.plan
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.take();
        warnings.extend(self.memory.store.warning());
        warnings.into_iter().collect()
    }

    /// Gives each task's fix and cost, and all verified patches as one. Those of `others` come first.
    pub async fn run(&self, others: &[Finding]) -> Result<(Vec<(Fix, Usage)>, Patch)> {
        let mut stack = block_in_place(|| self.seed(others));
        loop {
            let round = self.next_round();
            if round.is_empty() {
                break;
            }
            let plan = self.plan_of(&stack, [], "fix")?;
            require_every_check(&plan)?;
            let (stack_now, plan) = (&stack, &plan);
            let work = round.iter().enumerate();
            let work = work.map(async |(at, task)| (at, self.settle(task, stack_now, plan).await));
            let mut ends: Vec<_> = self.fixer.runner.each(work).collect().await;
            ends.sort_by_key(|(at, _)| *at);
            let ends = round
                .iter()
                .copied()
                .zip(ends.into_iter().map(|(_, fix)| fix));
            stack = self.merge(stack, ends.collect()).await;
        }
        let end = |task: &Task| (task.end.take().expect("none waits"), task.usage.get());
        let patch = stack
            .joined()
            .context("the patches conflict with each other")?;
        Ok((self.tasks.iter().map(end).collect(), patch))
    }

    fn seed(&self, others: &[Finding]) -> Stack {
        let with_patch = |it| verified(it).map(|(fix, patch)| (fix.after.len(), it, patch));
        let mut others = Vec::from_iter(others.iter().filter_map(with_patch));
        others.sort_by_key(|(depth, ..)| *depth);
        let target = &self.plan().subject.target;
        others
            .into_iter()
            .fold(Stack::default(), |stack, (_, finding, patch)| {
                stack
                    .with(target, [(&finding.fingerprint, patch)])
                    .unwrap_or(stack)
            })
    }

    fn next_round(&self) -> Vec<&Task<'a>> {
        let waiting = Vec::from_iter(self.tasks.iter().filter(|it| it.end.borrow().is_none()));
        let is_ready = |task: &&Task| !waiting.iter().any(|other| task.builds_on(other));
        let mut ready = Vec::from_iter(waiting.iter().copied().filter(is_ready));
        // Patches that separate commands made may each name the other.
        if ready.is_empty() {
            ready.extend(waiting.first());
        }
        if let Some(alone) = ready.iter().find(|task| task.is_alone.get()) {
            return vec![*alone];
        }
        // One that has a patch goes first, since that may mend the others at its place.
        ready.sort_by_key(|task| task.recalled.borrow().candidates.is_empty());
        let mut taken = BTreeSet::new();
        ready.retain(|task| {
            let paths = task.paths();
            let is_free = paths.is_disjoint(&taken);
            taken.extend(paths);
            is_free
        });
        ready
    }

    /// Adds a round's patches to the stack. Those that do not go with the first wait for their own turn.
    async fn merge(&self, stack: Stack, ends: Vec<(&Task<'a>, Fix)>) -> Stack {
        let mut joined: Vec<(&Task, Fix, Patch)> = Vec::new();
        for (task, fix) in ends {
            match fix.patch.clone().filter(|patch| !patch.is_empty()) {
                None => *task.end.borrow_mut() = Some(fix),
                Some(patch) if joined.iter().any(|(.., other)| other.overlaps(&patch)) => {
                    task.recalled.borrow_mut().candidates = vec![fix];
                }
                Some(patch) => joined.push((task, fix, patch)),
            }
        }
        let target = &self.plan().subject.target;
        let stacked = |joined: &[(&Task, Fix, Patch)]| {
            let patches = joined
                .iter()
                .map(|(task, _, patch)| (&task.fault.finding.fingerprint, patch));
            block_in_place(|| stack.with(target, patches))
        };
        if joined.len() > 1 {
            let patches = Vec::from_iter(joined.iter().map(|(task, _, patch)| (*task, patch)));
            let holds = match stacked(&joined) {
                Ok(all) => self.prove(&patches, &stack, &all).await.is_ok(),
                Err(_) => false,
            };
            for (task, fix, _) in joined.split_off(if holds { joined.len() } else { 1 }) {
                task.is_alone.set(true);
                task.recalled.borrow_mut().candidates = vec![fix];
            }
        }
        let all = stacked(&joined);
        for (task, fix, _) in joined {
            *task.end.borrow_mut() = Some(match &all {
                Ok(_) => fix,
                Err(error) => self.unproven(fix, format!("{error:#}")),
            });
        }
        all.unwrap_or(stack)
    }
}

/// A patch cannot be shown to pass a check that does not run, so no agent is paid for one.
fn require_every_check(plan: &Plan) -> Result<()> {
    for check in &plan.checks {
        if let Work::None(result) = &check.work
            && result.cause == Some(Cause::BrokenCheck)
        {
            let reason = result.reason.as_deref().unwrap_or_default();
            bail!(hinted(
                format!(
                    "no patch can be verified while the check `{}` is broken: {reason}",
                    result.name
                ),
                "mend that check, or remove it"
            ));
        }
    }
    Ok(())
}

//! Finds which verdicts are known, and has agents give the rest.

mod account;
mod background;
mod conclusion;
mod details;
mod findings;
mod inspect;
mod job;
mod question;
mod records;
mod report;
mod reuse;
mod schedule;
mod verdict;
mod verify;

use std::cell::{Cell, LazyCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::account::Account;
use self::conclusion::Conclusion;
use self::job::Launcher;
pub use self::question::DimensionVerdict;
pub use self::schedule::{Batch, Schedule};
use super::files::listing::Listing;
use super::files::name_some;
use super::pass::Passes;
use super::plan::{Plan, Work};
use super::store::RunDir;
use doublecheck_core::log::CACHE;
use doublecheck_core::types::CheckResult;
use doublecheck_runtime::runner::Runner;

/// For less code than this, waiting for the vendor's cache costs more time than it saves money.
const WORTH_WAITING_BYTES: usize = 1500;
/// How long a batch's other checks wait for the reply to its first.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// By then a job has started and waits for the model.
const FIRST_CALL_IS_UNDER_WAY: Duration = Duration::from_millis(500);

/// What is known of each of a plan's checks, before any agent runs.
pub struct Survey {
    checks: Vec<CheckState>,
    label: Option<String>,
}

enum CheckState {
    Concluded(Box<Conclusion>),
    Resumed(Box<CheckOutcome>),
    Open(Box<Account>),
}

/// One check's result, with the baseline and the dismissals applied.
#[derive(Clone)]
pub struct CheckOutcome {
    pub result: CheckResult,
    /// Markdown, for people.
    pub report: Vec<u8>,
    pub answers: Vec<DimensionVerdict>,
    pub warnings: Vec<String>,
    /// The vendor's id for the check's latest model call in this run.
    pub request_id: Option<String>,
}

/// What the engine has to say of a run as a whole.
pub struct RunEnding {
    pub tree_changed: bool,
    pub warnings: Vec<String>,
}

impl Survey {
    pub fn of(plan: &Plan) -> Self {
        let standing = |index: usize| {
            let inspection = match &plan.checks[index].work {
                Work::Inspect(inspection) => inspection,
                Work::None(result) => return CheckState::Concluded(Conclusion::of(result).into()),
            };
            let label = &plan.checks[index].label;
            let last = match Conclusion::recall(plan, index) {
                Some(last) if last.still_holds(plan, inspection) => {
                    info!(target: CACHE, "{label}: its last result is reused, since nothing that it rests on changed");
                    return CheckState::Concluded(last.reused().into());
                }
                last => last,
            };
            let unknown = reuse::why_unknown(plan, inspection, last.as_ref());
            let mut account = Account::look_up(plan, index, last);
            reuse::log(plan, inspection, &account, &unknown);
            match account.has_work() || verify::has_work(plan, &mut account) {
                true => match conclusion::resumed(plan, index) {
                    Some(outcome) => {
                        info!(target: CACHE, "{label}: the resumed run has its result already");
                        CheckState::Resumed(outcome.into())
                    }
                    None => CheckState::Open(account.into()),
                },
                false => {
                    CheckState::Concluded(account.conclude(plan).remembered(plan, index).into())
                }
            }
        };
        Self {
            checks: (0..plan.checks.len()).map(standing).collect(),
            label: None,
        }
    }

    /// Names its jobs in events, for a plan that is run several times at once.
    pub fn labelled(self, label: &str) -> Self {
        let label = Some(label.into());
        Self { label, ..self }
    }

    fn account(&self, index: usize) -> Option<&Account> {
        match &self.checks[index] {
            CheckState::Open(account) => Some(account),
            CheckState::Concluded(_) | CheckState::Resumed(_) => None,
        }
    }

    /// Whether an agent has anything to do for this check.
    pub fn has_work(&self, index: usize) -> bool {
        self.account(index).is_some()
    }

    /// Whether any of that work is on files that changed, rather than on what earlier runs left.
    pub fn has_changes(&self, index: usize) -> bool {
        self.account(index).is_some_and(Account::has_changes)
    }

    pub fn pending_bytes(&self, plan: &Plan, index: usize) -> usize {
        let parts = self.account(index).into_iter().flat_map(|it| &it.parts);
        parts.map(|part| part.weight(&plan.subject)).sum()
    }

    /// The check's outcome if no agent ran.
    pub fn preview(&self, plan: &Plan, index: usize) -> CheckOutcome {
        match &self.checks[index] {
            CheckState::Concluded(conclusion) => (**conclusion).clone().outcome(plan, index),
            CheckState::Resumed(outcome) => (**outcome).clone(),
            CheckState::Open(account) => account.conclude(plan).outcome(plan, index),
        }
    }

    /// Under `--save-jsonl`, names the checks that reuse verdicts of which `output` has no stream.
    fn missing_streams(&self, plan: &Plan, output: Option<&RunDir>) -> Option<String> {
        let output = output.filter(|_| plan.save_streams)?;
        let reuses = |state: &CheckState| match state {
            CheckState::Concluded(conclusion) => conclusion.is_cached(),
            CheckState::Resumed(outcome) => outcome.result.cached,
            CheckState::Open(account) => !account.verdicts.is_empty(),
        };
        let checks = plan.checks.iter().zip(&self.checks);
        let names = checks
            .filter(|(_, state)| reuses(state))
            .map(|(check, _)| check.file.id());
        // A resumed run has the streams of its earlier jobs.
        let names = name_some(names.filter(|name| !output.stream_file(name).exists()));
        (!names.is_empty()).then(|| format!(
            "`--save-jsonl` has no stream for a reused verdict, and these checks reuse some: {names}; `--no-cache` inspects those files again"
        ))
    }

    /// Runs the schedule batch by batch. `on_outcome` is given each check's place in the plan and its
    /// outcome, once. The only error is a sandbox that cannot start at all.
    pub async fn run(
        self,
        plan: &Plan,
        schedule: Schedule,
        runner: &Runner,
        output: Option<&RunDir>,
        on_outcome: &dyn Fn(usize, CheckOutcome),
    ) -> Result<RunEnding> {
        let first = (0..plan.checks.len()).find(|index| self.has_work(*index));
        let first = first.and_then(|index| plan.checks[index].inspection());
        let mut view = Arc::default();
        if let Some(inspection) = first {
            view = block_in_place(|| plan.subject.view(&plan.settings.mounts))?;
            runner.warm_up(inspection.agent.kind, view.clone()).await?;
        }
        let missing_streams = self.missing_streams(plan, output);
        let mut checks = Vec::new();
        for (index, standing) in self.checks.into_iter().enumerate() {
            match standing {
                CheckState::Concluded(it) => on_outcome(index, it.outcome(plan, index)),
                CheckState::Resumed(outcome) => on_outcome(index, *outcome),
                CheckState::Open(mut account) => {
                    account.left_out = schedule.left_out[index];
                    checks.push((index, *account));
                }
            }
        }
        let engine = Engine {
            launcher: Launcher {
                plan,
                runner,
                view,
                output,
                label: self.label,
            },
            checks: (checks.into_iter())
                .map(|(index, account)| OpenCheck::new(account, schedule.batches_of(index)))
                .collect(),
            on_outcome,
        };
        // Someone waits for a commit, so the index that a tool's output needs is built while the model thinks.
        let prepare = async {
            if plan.subject.target.overlay.is_some() {
                tokio::time::sleep(FIRST_CALL_IS_UNDER_WAY).await;
                block_in_place(|| plan.subject.index());
            }
            std::future::pending().await
        };
        let disturbed = tokio::select! {
            biased;
            disturbed = engine.run(&schedule) => disturbed,
            never = prepare => never,
        };
        let tree_changed =
            disturbed || first.is_some() && block_in_place(|| plan.subject.has_changed());
        let changed = "the target changed during the run, so the results may not match it; verdicts on what changed were not kept";
        let changed = tree_changed.then(|| changed.to_owned());
        Ok(RunEnding {
            tree_changed,
            warnings: [changed, missing_streams, plan.store.warning()]
                .into_iter()
                .flatten()
                .collect(),
        })
    }
}

struct Engine<'a> {
    launcher: Launcher<'a>,
    /// In the order of the plan.
    checks: Vec<OpenCheck>,
    on_outcome: &'a dyn Fn(usize, CheckOutcome),
}

struct OpenCheck {
    index: usize,
    account: RefCell<Account>,
    batches: usize,
    started: Cell<usize>,
    ended: Cell<usize>,
}

impl OpenCheck {
    fn new(account: Account, batches: usize) -> Self {
        Self {
            index: account.index,
            account: account.into(),
            batches,
            started: Cell::new(0),
            ended: Cell::new(0),
        }
    }
}

type LazyListing<'a> = LazyCell<Listing, Box<dyn FnOnce() -> Listing + 'a>>;

/// One check's jobs on one batch, one for each pass. The batch's code is read when its first job starts, and dropped
/// with its last.
struct BatchJob<'a> {
    batch: &'a Batch,
    passes: Passes,
    listing: Rc<LazyListing<'a>>,
    /// Cancelled once the vendor's cache holds the batch, or never will.
    cached: CancellationToken,
    leads: bool,
}

impl<'a> Engine<'a> {
    /// Says whether a file was written to while a verdict rested on it.
    async fn run(&self, schedule: &'a Schedule) -> bool {
        let subject = &self.launcher.plan.subject;
        let only_verified = self.checks.iter().filter(|check| check.batches == 0);
        let turns = schedule.batches.iter().flat_map(|batch| {
            let read = || block_in_place(|| Listing::of(subject, &batch.parts));
            let listing = Rc::new(LazyListing::new(Box::new(read)));
            let cached = CancellationToken::new();
            batch.waiting().map(move |(index, passes)| {
                let turn = BatchJob {
                    batch,
                    passes,
                    listing: listing.clone(),
                    cached: cached.clone(),
                    leads: index == batch.checks[0],
                };
                let at = self.checks.partition_point(|check| check.index < index);
                (&self.checks[at], Some(turn))
            })
        });
        let work = only_verified.map(|check| (check, None)).chain(turns);
        let work = work.map(async |(check, turn)| {
            if let Some(turn) = turn {
                self.inspect(check, turn).await;
            }
            if check.ended.get() == check.batches {
                self.conclude(check).await;
            }
        });
        self.launcher.runner.each(work).count().await;
        (self.checks.iter()).any(|check| check.account.borrow().is_disturbed)
    }

    async fn inspect(&self, check: &OpenCheck, turn: BatchJob<'_>) {
        let _release = turn.leads.then(|| turn.cached.clone().drop_guard());
        if !turn.leads && turn.batch.bytes >= WORTH_WAITING_BYTES {
            let _ = tokio::time::timeout(LONGEST_WAIT, turn.cached.cancelled()).await;
        }
        let number = check.started.replace(check.started.get() + 1) + 1;
        let of_several = (check.batches > 1).then_some((number, check.batches));
        let (launcher, account) = (&self.launcher, &check.account);
        let (_, inspection) = launcher.check(check.index);
        // The passes keep one slot, or the vendor's cache could lapse while they queue.
        let mut kept = None;
        for pass in turn.passes.iter() {
            let slot = match kept.take() {
                Some(slot) => launcher.renew(slot),
                None => launcher.slot().await,
            };
            let end = match slot.map(|slot| &*kept.insert(slot)) {
                Err(end) => *end,
                Ok(slot) if !inspection.asked.is_empty() => {
                    question::ask(launcher, slot, account).await
                }
                Ok(slot) => {
                    let cached = turn.cached.clone();
                    let assignment = inspect::Assignment {
                        listing: &turn.listing,
                        account,
                        of_several,
                        pass,
                        on_reply: Arc::new(move || cached.cancel()),
                    };
                    inspect::inspect(launcher, slot, assignment).await
                }
            };
            let has_verdict = end.is_whole || !end.judged.is_empty();
            block_in_place(|| (account.borrow_mut()).take(launcher.plan, end, of_several, pass));
            // The next pass would have nothing to build on, and would likely fail alike.
            if !has_verdict {
                break;
            }
        }
        check.ended.set(check.ended.get() + 1);
    }

    async fn conclude(&self, check: &OpenCheck) {
        let (plan, index) = (self.launcher.plan, check.index);
        verify::verify(&self.launcher, &check.account).await;
        block_in_place(|| {
            let conclusion = check.account.borrow().conclude(plan);
            (self.on_outcome)(
                index,
                conclusion.remembered(plan, index).outcome(plan, index),
            );
        });
    }
}

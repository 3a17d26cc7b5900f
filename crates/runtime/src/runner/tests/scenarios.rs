//! One order of events for each of the runner's promises.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use doublecheck_guest::wire::{Ending, Order};
use futures::StreamExt;
use tokio::time::{Instant, sleep};

use super::*;
use crate::runner::JobFailure;
use crate::sandbox::fake::{FakeGuest, StartRequest};
use crate::sandbox::{Change, Lost};
use doublecheck_core::workspace::Target;

impl TestRunner {
    fn submit(&self, label: &str) -> SubmittedJob {
        submit(&self.runner, self.job(label))
    }

    /// Exactly this many sandboxes have been asked for since the last call.
    async fn requests<const N: usize>(&self) -> [StartRequest; N] {
        settle().await;
        let requests = self.backend.take_requests();
        let count = requests.len();
        (requests.try_into()).unwrap_or_else(|_| panic!("{count} requests, and not {N}"))
    }

    /// Answers the only request, and waits until the agent is launched.
    async fn launched(&self) -> FakeGuest {
        let [request] = self.requests().await;
        launch(request).await
    }
}

async fn launch(request: StartRequest) -> FakeGuest {
    let mut guest = request.accept().boot().await.unwrap();
    assert!(matches!(guest.order().await, Some(Order::Launch(_))));
    guest
}

async fn succeed(mut guest: FakeGuest) {
    guest.send(success_line()).await;
    guest.end(Ending::Exited(0)).await;
}

fn report(text: &str) -> Notice {
    Notice::File {
        name: REPORT.into(),
        content: Ok(text.into()),
    }
}

async fn outcome(job: SubmittedJob) -> JobOutcome {
    settle().await;
    assert!(job.is_finished(), "the job has not ended");
    job.await.unwrap().expect("the job started")
}

/// `ok`, or the failure as a user reads it.
async fn ending(job: SubmittedJob) -> String {
    let ending = outcome(job).await.ending;
    ending.map_or_else(|failure| failure.to_string(), |()| "ok".into())
}

#[tokio::test(start_paused = true)]
async fn jobs_start_in_order_as_room_is_made() {
    let test = TestRunner::new(2);
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|label| test.submit(label));
    let [first, second] = test.requests().await;
    let (first, second) = (launch(first).await, launch(second).await);
    second.end(Ending::Exited(7)).await;
    succeed(test.launched().await).await;
    succeed(test.launched().await).await;
    succeed(first).await;

    assert_eq!(ending(b).await, "agent process exited 7");
    for job in [a, c, d] {
        assert_eq!(ending(job).await, "ok");
    }
    assert_eq!(test.history().join(" "), "+a +b -b +c -c +d -d -a");
}

#[tokio::test(start_paused = true)]
async fn a_slot_is_held_until_its_sandbox_is_gone() {
    let test = TestRunner::new(1);
    let _jobs = ["a", "b"].map(|label| test.submit(label));
    let mut guest = test.launched().await;
    guest.send(Notice::Ended(Ending::Exited(1))).await;
    assert_eq!(guest.order().await, None);
    let [] = test.requests().await;
    drop(guest);
    let [_] = test.requests().await;
}

#[tokio::test(start_paused = true)]
async fn a_runner_with_other_limits_shares_the_slots() {
    let test = TestRunner::new(1);
    let other = Arc::new(test.runner.within(&settings(8)).unwrap());
    let _jobs = [test.submit("a"), submit(&other, test.job("b"))];
    succeed(test.launched().await).await;
    let _guest = test.launched().await;
    assert_eq!(test.history(), ["+a", "-a", "+b"]);
}

#[tokio::test(start_paused = true)]
async fn work_is_taken_only_when_there_is_room_for_it() {
    let test = TestRunner::new(2);
    let taken = Cell::new(0);
    let work = [30, 10, 10].into_iter().map(|seconds| {
        taken.set(taken.get() + 1);
        async move {
            sleep(Duration::from_secs(seconds)).await;
            seconds
        }
    });
    let results = test.runner.each(work).map(|it| (it, taken.get()));
    assert_eq!(
        results.collect::<Vec<_>>().await,
        [(10, 2), (10, 3), (30, 3)]
    );
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_stops_a_running_job_keeps_its_files_and_starts_no_other() {
    let test = TestRunner::new(1);
    let [running, waiting] = ["a", "b"].map(|label| test.submit(label));
    let mut guest = test.launched().await;
    test.runner.stop_signal.pull(Stop::Interrupted);
    assert_eq!(guest.order().await, Some(Order::Stop));
    guest.send(report("half")).await;
    guest.end(Ending::Stopped).await;

    let stopped = outcome(running).await;
    assert!(matches!(
        stopped.ending,
        Err(JobFailure::Stopped(Stop::Interrupted))
    ));
    assert_eq!(stopped.files[REPORT], Ok("half".into()));
    assert_eq!(waiting.await.unwrap().unwrap_err(), Stop::Interrupted);
    assert_eq!(test.history(), ["+a", "-a"]);
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_does_not_wait_for_a_sandbox_to_start() {
    let test = TestRunner::new(1);
    let job = test.submit("a");
    let [_unanswered] = test.requests().await;
    test.runner.stop_signal.pull(Stop::Interrupted);
    assert_eq!(ending(job).await, "interrupted");
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_lets_a_running_job_finish_and_starts_no_other() {
    let test = TestRunner::new(1);
    let [running, waiting] = ["a", "b"].map(|label| test.submit(label));
    let guest = test.launched().await;
    test.runner.stop_signal.pull(Stop::Budget);
    settle().await;
    succeed(guest).await;
    assert_eq!(ending(running).await, "ok");
    assert_eq!(waiting.await.unwrap().unwrap_err(), Stop::Budget);
}

#[test]
fn the_reason_to_stop_only_escalates() {
    let signal = StopSignal::default();
    let reasons = [Stop::Quota, Stop::Budget, Stop::Interrupted, Stop::Quota].map(|reason| {
        signal.pull(reason);
        signal.reason().unwrap()
    });
    let (quota, interrupted) = (Stop::Quota, Stop::Interrupted);
    assert_eq!(reasons, [quota, quota, interrupted, interrupted]);
}

#[tokio::test(start_paused = true)]
async fn the_deadline_is_the_shorter_limit_and_counts_from_the_sandboxs_start() {
    for (own, seconds, shown) in [(None, 60, "1m"), (Some(5), 5, "5s"), (Some(600), 60, "1m")] {
        let test = TestRunner::new(1);
        let mut job = test.job("a");
        job.timeout = own.map(Duration::from_secs);
        let job = submit(&test.runner, job);
        sleep(2 * TIMEOUT).await;
        let mut guest = test.launched().await;
        let began = Instant::now();
        assert_eq!(guest.order().await, Some(Order::Stop));
        assert_eq!(began.elapsed().as_secs(), seconds);
        // Too late.
        succeed(guest).await;
        assert_eq!(
            ending(job).await,
            format!("timed out after {shown}; `--timeout` allows more")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_guest_that_ignores_the_order_to_stop_has_its_stream_closed() {
    let test = TestRunner::new(1);
    let job = test.submit("a");
    let mut guest = test.launched().await;
    assert_eq!(guest.order().await, Some(Order::Stop));
    let told = Instant::now();
    assert_eq!(guest.order().await, None);
    assert_eq!(told.elapsed().as_secs(), 10);
    drop(guest);
    assert!(ending(job).await.starts_with("timed out"));
}

#[tokio::test(start_paused = true)]
async fn a_supervisor_that_never_greets_is_given_up() {
    let test = TestRunner::new(1);
    let job = test.submit("a");
    let [request] = test.requests().await;
    let sandbox = request.accept();
    sleep(Duration::from_secs(121)).await;
    drop(sandbox);
    let said = ending(job).await;
    assert!(said.contains("in the sandbox did not answer"), "{said}");
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_sandbox_is_lost_starts_over_and_keeps_nothing_of_it() {
    let test = TestRunner::new(1);
    let forgotten = Arc::new(AtomicUsize::new(0));
    let (mut job, count) = (test.job("a"), forgotten.clone());
    job.forget = Some(Box::new(move || {
        count.fetch_add(1, Ordering::Relaxed);
    }));
    let job = submit(&test.runner, job);
    let mut guest = test.launched().await;
    guest.send(report("of the lost sandbox")).await;
    sleep(TIMEOUT * 3 / 4).await;
    guest.lose("evicted");
    let guest = test.launched().await;
    // The deadline starts over too.
    sleep(TIMEOUT * 3 / 4).await;
    succeed(guest).await;

    let outcome = outcome(job).await;
    assert!(outcome.ending.is_ok() && outcome.files.is_empty());
    assert_eq!(
        retries(&outcome),
        ["attempt 2 of 3; the sandbox was lost: evicted"]
    );
    assert_eq!(forgotten.load(Ordering::Relaxed), 1);
    assert_eq!(test.history(), ["+a", "-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_job_gets_three_sandboxes_whenever_they_are_lost() {
    let test = TestRunner::new(1);
    let job = test.submit("a");
    let [request] = test.requests().await;
    request.refuse(Lost("preempted".into()).into());
    test.launched().await.lose("evicted");
    test.launched().await.lose("drained");
    assert_eq!(
        ending(job).await,
        "the sandbox was lost: drained, on the last of 3 attempts"
    );
}

#[tokio::test(start_paused = true)]
async fn a_sandbox_that_merely_breaks_earns_no_retry() {
    let test = TestRunner::new(1);
    let [refused, crashed] = ["a", "b"].map(|label| test.submit(label));
    let [request] = test.requests().await;
    request.refuse(anyhow::anyhow!("no such image"));
    drop(test.launched().await);
    assert_eq!(ending(refused).await, "sandbox fault: no such image");
    let said = ending(crashed).await;
    assert!(said.contains("to the sandbox broke off"), "{said}");
}

#[tokio::test(start_paused = true)]
async fn a_stopped_run_does_not_replace_a_lost_sandbox() {
    let test = TestRunner::new(1);
    let job = test.submit("a");
    let guest = test.launched().await;
    test.runner.stop_signal.pull(Stop::Quota);
    guest.lose("evicted");
    assert_eq!(ending(job).await, "quota exhausted");
    let [] = test.requests().await;
}

#[tokio::test(start_paused = true)]
async fn a_guests_changes_are_bounded_and_stay_inside_the_target() {
    let folder = tempfile::tempdir().unwrap();
    let target = Target::folder(folder.path().canonicalize().unwrap());
    let mut test = TestRunner::new(1);
    let view = View::writable(&target, &settings(1), &Default::default(), &test.runner.env);
    test.view = view.unwrap().into();
    let reporting = async |path: &str, times: usize| {
        let job = test.submit("a");
        let [request] = test.requests().await;
        let mut guest = request.accept().boot().await.unwrap();
        while let Some(order) = guest.order().await {
            let answers = match order {
                Order::FillLayer(_) => vec![Notice::Done(Ok(()))],
                Order::Confirm(_) => vec![Notice::Exposed(None)],
                Order::Launch(_) => vec![success_line(), Notice::Ended(Ending::Exited(0))],
                _ => {
                    let changed = vec![Notice::Changed(path.into(), Change::Removed); times];
                    [changed, vec![Notice::Done(Ok(()))]].concat()
                }
            };
            for notice in answers {
                guest.send(notice).await;
            }
        }
        drop(guest);
        outcome(job).await
    };
    let removed = [("a".to_owned(), Change::Removed)].into();
    assert_eq!(reporting("a", 1).await.changes, Some(Ok(removed)));
    let limit = "it changes more than the limit of 200 files".to_owned();
    assert_eq!(reporting("a", 201).await.changes, Some(Err(limit)));
    let outside = reporting("../a", 1).await;
    assert_eq!(outside.changes, None);
    assert!(matches!(outside.ending, Err(JobFailure::Sandbox(_))));
}

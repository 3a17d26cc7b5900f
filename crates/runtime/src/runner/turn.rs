//! One job from start to end: launch the agent, serve its connections, stop it if need be, and say
//! how it ended.

use std::sync::Arc;
use std::time::Duration;

use doublecheck_guest::layout;
use doublecheck_guest::wire::{Ending, Launch, Notice, Order};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{Instrument, debug, info};

use super::ending::judge;
use super::job::CollectedFiles;
use super::link::Channels;
use super::output::AgentOutput;
use super::reporter::JobReporter;
use super::{Job, JobEvent, JobFailure, JobOutcome, Runner};
use crate::agent::{PROMPT_FILE, SandboxFacts, Task};
use crate::broker::{BrokerSession, CallRecord, Observer, Refusal};
use crate::sandbox::{Changes, Lost};
use doublecheck_core::log::{self, shell_words};
use doublecheck_core::types::Stop;

/// How long a guest that was told to stop may take to send what it has.
const STOP_GRACE: Duration = Duration::from_secs(10);
/// How long an agent that is cut off from its model gets to say so in its own stream.
const REFUSAL_GRACE: Duration = Duration::from_secs(2);

pub async fn run(runner: &Runner, job: Job<'_>) -> JobOutcome {
    let reporter = Arc::new(JobReporter::new(&job, runner.events.clone()));
    reporter.emit(JobEvent::Started);
    let agent = &job.agent.agent;
    info!(target: log::JOB, agent = %agent.kind, model = %agent.model, prompt_bytes = job.task.prompt.len(), "started");
    let session = BrokerSession::new(
        job.agent.upstream.clone(),
        runner.egress.clone(),
        runner.budget.clone(),
        &job.agent.agent,
        job.task.prompt_cache_key(),
        reporter.clone(),
    );
    let mut run = JobRun {
        runner,
        job: &job,
        session: &session,
        reporter: &reporter,
        connections: JoinSet::new(),
        files: CollectedFiles::new(),
        repaired: None,
        changes: None,
    };
    let ending = run.attempts().await;
    // Cut replies are charged as they are dropped.
    run.connections.shutdown().await;
    let record = session.close();
    let ending = ending.map_err(|failure| explain(failure, &record));
    match record.refusal {
        Some(Refusal::Quota(_)) => runner.stop_signal.pull(Stop::Quota),
        Some(Refusal::Budget) => runner.stop_signal.pull(Stop::Budget),
        _ => {}
    }
    match &ending {
        Ok(()) => info!(target: log::JOB, "ended, having used {}", record.usage),
        Err(failure) => info!(target: log::JOB, "failed, having used {}: {failure}", record.usage),
    }
    reporter.emit(JobEvent::Ended);
    JobOutcome {
        changes: run.changes.filter(|_| ending.is_ok()),
        ending,
        files: run.files,
        repaired: run.repaired,
        usage: record.usage,
        denied_hosts: record.denied_hosts,
        request_id: record.request_id,
        record: reporter.record(),
    }
}

/// The broker saw the upstream's own answer, which says more than an agent's account of it.
fn explain(failure: JobFailure, record: &CallRecord) -> JobFailure {
    match (failure, &record.refusal, &record.last_error) {
        (JobFailure::Agent(_), Some(refusal), _) => JobFailure::Refused(refusal.clone()),
        (JobFailure::Agent(said), _, Some(error)) => JobFailure::Agent(format!("{said} ({error})")),
        (JobFailure::TimedOut { limit, .. }, _, error) => JobFailure::TimedOut {
            limit,
            last_error: error.clone(),
        },
        (failure, ..) => failure,
    }
}

/// How the turns ended, of a job whose first one succeeded.
enum AgentRuns {
    Over,
    RepairBrokeOff,
}

struct JobRun<'a> {
    runner: &'a Runner,
    job: &'a Job<'a>,
    session: &'a Arc<BrokerSession>,
    reporter: &'a JobReporter,
    connections: JoinSet<()>,
    files: CollectedFiles,
    repaired: Option<CollectedFiles>,
    changes: Option<Result<Changes, String>>,
}

impl JobRun<'_> {
    fn timeout(&self) -> Duration {
        self.runner
            .timeout
            .min(self.job.timeout.unwrap_or(Duration::MAX))
    }

    /// Starts over when a sandbox is lost. Of such an attempt only the cost is kept.
    async fn attempts(&mut self) -> Result<(), JobFailure> {
        let mut attempt = 1;
        loop {
            let lost = match self.in_sandbox().await {
                Err(JobFailure::Lost(lost)) => lost,
                ending => return ending,
            };
            if attempt == Lost::ATTEMPTS {
                let cause = format!("{}, on the last of {attempt} attempts", lost.0);
                return Err(JobFailure::Lost(Lost(cause)));
            }
            // First, so that no late request is charged or witnessed after this.
            self.connections.shutdown().await;
            self.runner.stop_if_spent();
            if let Some(stop) = self.runner.stop_signal.reason() {
                return Err(JobFailure::Stopped(stop));
            }
            self.files.clear();
            self.job.forget.iter().for_each(|forget| forget());
            attempt += 1;
            let detail = format!("attempt {attempt} of {}; {lost}", Lost::ATTEMPTS);
            self.reporter.note("retry", &detail);
        }
    }

    async fn in_sandbox(&mut self) -> Result<(), JobFailure> {
        let Self { runner, job, .. } = *self;
        let spec = runner.spec(job.agent.agent.kind, job.view.clone());
        let mut link = tokio::select! {
            link = runner.sandbox(&spec) => link.map_err(JobFailure::of_sandbox)?,
            () = runner.stop_signal.interrupted() => return Err(JobFailure::Stopped(Stop::Interrupted)),
        };
        let deadline = Instant::now() + self.timeout();
        self.session.set_deadline(deadline);
        let ending = async {
            let runs = self.turns(&mut link.channels, deadline).await?;
            self.changes = runner.changes(&mut link.channels, &job.view).await?;
            Ok(runs)
        };
        let ending = ending.await;
        match (ending, link.close().await) {
            (Ok(AgentRuns::RepairBrokeOff), Some(cause)) if cause.is::<Lost>() => {
                Err(JobFailure::of_sandbox(cause))
            }
            (Err(JobFailure::Sandbox(_)), Some(cause)) => Err(JobFailure::of_sandbox(cause)),
            (ending, _) => ending.map(drop),
        }
    }

    async fn turns(
        &mut self,
        guest: &mut Channels,
        deadline: Instant,
    ) -> Result<AgentRuns, JobFailure> {
        let job = self.job;
        self.turn(guest, &job.task, &job.files, deadline).await?;
        let Some(task) = job.repair.as_ref().and_then(|repair| repair(&self.files)) else {
            return Ok(AgentRuns::Over);
        };
        self.reporter
            .note("repair", "asking once more for what is missing");
        let first = std::mem::take(&mut self.files);
        let ending = self.turn(guest, &task, &[], deadline).await;
        let second = std::mem::replace(&mut self.files, first);
        match ending {
            Ok(()) => self.repaired = Some(second),
            // Cut short from outside, it is unfinished work for `--resume`.
            Err(failure)
                if matches!(failure, JobFailure::Stopped(_)) || self.session.is_out_of_funds() =>
            {
                return Err(failure);
            }
            // The first turn stands as it was.
            Err(failure) => {
                self.reporter.note("repair", &failure.to_string());
                if matches!(failure, JobFailure::Sandbox(_)) {
                    return Ok(AgentRuns::RepairBrokeOff);
                }
            }
        }
        Ok(AgentRuns::Over)
    }

    /// Runs the agent once.
    async fn turn(
        &mut self,
        guest: &mut Channels,
        task: &Task,
        files: &[(String, Vec<u8>)],
        deadline: Instant,
    ) -> Result<(), JobFailure> {
        let Self {
            runner,
            job,
            session,
            reporter,
            ..
        } = *self;
        let emit = |event| reporter.emit(event);
        let mut output = AgentOutput::new(&job.agent.agent, job.stream_file.as_deref(), &emit)?;
        let launch = Order::Launch(self.launch(task, files));
        let refused = async {
            session.refused().await;
            sleep(REFUSAL_GRACE).await;
        };
        let limit = self.timeout();
        let cause = tokio::select! {
            // A guest that has already ended keeps its result, even in a run that is being stopped.
            biased;
            ending = async {
                guest.orders.send(&launch).await.map_err(lost)?;
                self.listen(guest, Some(&mut output)).await
            } => match ending {
                Ok(ending) => {
                    output.flush().and_then(|()| judge(ending, output, runner))?;
                    // Whatever an agent says after it was cut off, its work is unfinished.
                    return session.refusal().map(JobFailure::Refused).map_or(Ok(()), Err);
                }
                Err(failure) => failure,
            },
            () = runner.stop_signal.interrupted() => JobFailure::Stopped(Stop::Interrupted),
            () = sleep_until(deadline) => JobFailure::TimedOut { limit, last_error: None },
            () = refused => JobFailure::Agent("cut off from the model".into()),
        };
        // The cause stands whatever comes of this; it only fetches what the agent had written.
        let _ = timeout(STOP_GRACE, async {
            guest.orders.send(&Order::Stop).await.map_err(lost)?;
            self.listen(guest, None).await
        })
        .await;
        let _ = output.flush();
        Err(cause)
    }

    /// Takes in notices until the launch has ended. Safe to cancel.
    async fn listen(
        &mut self,
        guest: &mut Channels,
        mut output: Option<&mut AgentOutput<'_>>,
    ) -> Result<Ending, JobFailure> {
        loop {
            let notice = tokio::select! {
                notice = guest.notices.receive() => notice.map_err(lost)?,
                Some(connection) = guest.connections.recv() => {
                    self.connections.spawn(self.session.clone().serve(connection).in_current_span());
                    continue;
                }
                Some(_) = self.connections.join_next() => continue,
            };
            match (notice, &mut output) {
                (Notice::Stdout(chunk), Some(output)) => output.stdout(&chunk)?,
                (Notice::Stderr(chunk), Some(output)) => output.stderr(&chunk)?,
                (Notice::File { name, content }, _)
                    if self.job.collect.contains(&name.as_str()) =>
                {
                    self.files.insert(name, content);
                }
                (Notice::Ended(ending), _) => return Ok(ending),
                _ => {}
            }
            // A guest that never pauses must not keep the deadline from being looked at.
            tokio::task::yield_now().await;
        }
    }

    fn launch(&self, task: &Task, files: &[(String, Vec<u8>)]) -> Launch {
        let Self { runner, job, .. } = *self;
        let around = SandboxFacts {
            target: &job.view.target,
            credential: job.agent.upstream.credential_kind(),
            web: runner.egress.is_public(),
        };
        let mut invocation = job.agent.agent.invocation(task, &around);
        invocation.env.extend(job.agent.upstream.agent_variables());
        let own_loopback = if runner.egress.allows_loopback() {
            ""
        } else {
            ",localhost,127.0.0.1,::1"
        };
        let no_proxy = format!("{}{own_loopback}", layout::BROKER_IP);
        for (name, value) in [
            ("http_proxy", layout::BROKER_URL),
            ("https_proxy", layout::BROKER_URL),
            ("no_proxy", &no_proxy),
        ] {
            invocation.env.extend(
                [name.to_owned(), name.to_uppercase()].map(|name| (name, value.to_owned())),
            );
        }
        let trust = self.session.guest_trust();
        invocation.env.extend(trust.variables);
        invocation.files.extend(trust.files);
        debug!(target: log::SANDBOX, "runs {}", shell_words(&invocation.argv));
        invocation.env.extend(base_environment(runner));
        invocation.files.extend_from_slice(files);
        invocation.files.extend([
            (PROMPT_FILE.to_owned(), task.prompt.clone().into_bytes()),
            git_config(),
        ]);
        Launch {
            files: invocation.files,
            argv: invocation.argv,
            env: invocation.env,
            stdin: invocation.stdin.unwrap_or_else(|| PROMPT_FILE.into()),
            collect: job.collect.iter().map(|name| name.to_string()).collect(),
            limits: runner.limits,
        }
    }
}

/// The target's owner may have no name inside the sandbox.
pub fn git_config() -> (String, Vec<u8>) {
    (
        format!("{}/.gitconfig", layout::HOME),
        b"[safe]\n\tdirectory = *\n".to_vec(),
    )
}

/// What every program in a sandbox gets.
pub fn base_environment(runner: &Runner) -> Vec<(String, String)> {
    let path = runner.toolchains.search_path();
    let env = [
        ("PATH", &*path),
        ("HOME", layout::HOME),
        ("TMPDIR", "/tmp"),
        ("LANG", "C.UTF-8"),
        ("GIT_OPTIONAL_LOCKS", "0"),
        // A target that is a subdirectory is a mount of its own, below its repository's `.git`.
        ("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1"),
    ];
    env.map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
}

pub fn lost(error: std::io::Error) -> JobFailure {
    JobFailure::Sandbox(format!("the connection to the sandbox broke off: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_explained_failure_keeps_its_cause() {
        let mut record = CallRecord {
            last_error: Some("overloaded".into()),
            ..CallRecord::default()
        };
        let timed_out = JobFailure::TimedOut {
            limit: Duration::from_secs(5),
            last_error: None,
        };
        let failure = explain(timed_out, &record);
        assert!(matches!(failure, JobFailure::TimedOut { .. }));
        assert_eq!(
            failure.to_string(),
            "timed out after 5s; `--timeout` allows more (overloaded)"
        );

        record.refusal = Some(Refusal::Budget);
        let failure = explain(JobFailure::Agent("exited 1".into()), &record);
        assert!(matches!(failure, JobFailure::Refused(Refusal::Budget)));
        assert_eq!(failure.to_string(), "budget spent");
    }
}

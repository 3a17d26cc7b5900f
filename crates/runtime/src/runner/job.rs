//! What goes into the runner, and what comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::agent::{Agent, Task};
use crate::broker::{Budget, Destination, Refusal, Upstream};
use crate::dialect::Shown;
use crate::sandbox::{Changes, Lost, View};
use doublecheck_core::types::{Environment, Hinted, JobRecord, Stop, Usage};
use doublecheck_core::workspace::config::Settings;

/// An agent together with the upstream that serves its model.
#[derive(Clone)]
pub struct ReadyAgent {
    pub agent: Agent,
    pub upstream: Arc<Upstream>,
}

impl ReadyAgent {
    /// The agent for mining and drafting, on the model in `flag` if there is one. It fails if that has no
    /// credential, or a budget in dollars could not hold its model.
    pub fn for_writing(
        flag: Option<&str>,
        settings: &Settings,
        env: &Environment,
    ) -> anyhow::Result<Self> {
        let destination =
            Destination::find(settings.agent, flag.or(settings.model.as_deref()), env)?;
        let agent = destination.agent_for_writing(flag, settings)?;
        Budget::new(settings).require_price(&agent.model)?;
        Ok(Self {
            upstream: Arc::new(Upstream::at(destination.into())?),
            agent,
        })
    }
}

/// One agent's work in one sandbox.
pub struct Job<'a> {
    /// Names the job in events.
    pub label: String,
    pub agent: ReadyAgent,
    pub view: Arc<View>,
    pub task: Task,
    /// It counts only if it is shorter than the runner's.
    pub timeout: Option<Duration>,
    /// Put in scratch beside the prompt.
    pub files: Vec<(String, Vec<u8>)>,
    /// The files to bring back from scratch.
    pub collect: &'static [&'static str],
    /// Where to append the agent's output as it comes.
    pub stream_file: Option<PathBuf>,
    /// Told what each request that reaches the model shows it.
    pub on_request: Option<OnRequest>,
    /// Called at the first byte of each reply from the model, from when on the vendor's cache holds
    /// the prompt. It must not block.
    pub on_reply: Option<OnReply>,
    /// Called when the job starts over in a new sandbox, whose model has seen none of that.
    pub forget: Option<Box<dyn Fn() + Send + Sync>>,
    /// Asked once, after a successful turn, whether the files call for a second one.
    pub repair: Option<Repair<'a>>,
}

impl Job<'_> {
    /// One turn, with nothing in scratch but the prompt.
    pub fn new(
        label: String,
        agent: ReadyAgent,
        view: Arc<View>,
        task: Task,
        collect: &'static [&'static str],
    ) -> Self {
        Self {
            label,
            agent,
            view,
            task,
            timeout: None,
            files: Vec::new(),
            collect,
            stream_file: None,
            on_request: None,
            on_reply: None,
            forget: None,
            repair: None,
        }
    }
}

/// Told each request that reaches the model.
pub type OnRequest = Arc<dyn Fn(&[Shown]) + Send + Sync>;
/// Told when the model's reply begins.
pub type OnReply = Arc<dyn Fn() + Send + Sync>;
/// Given what an agent left, a task that mends it, if it needs one.
pub type Repair<'a> = Box<dyn Fn(&CollectedFiles) -> Option<Task> + Send + Sync + 'a>;

/// By name: the bytes of each collected file that exists, or why it was not read.
pub type CollectedFiles = BTreeMap<String, Result<Vec<u8>, String>>;

/// How a job ended, and what it left and cost.
#[derive(Debug)]
pub struct JobOutcome {
    pub ending: Result<(), JobFailure>,
    /// Also after a failure, as far as they were written.
    pub files: CollectedFiles,
    /// The files after the repair turn, if there was one and it succeeded.
    pub repaired: Option<CollectedFiles>,
    /// On a writable view, once the job has succeeded: what it changed, or why that cannot be taken.
    pub changes: Option<Result<Changes, String>>,
    pub usage: Usage,
    pub denied_hosts: BTreeSet<String>,
    /// The vendor's id for its latest model call.
    pub request_id: Option<String>,
    pub record: JobRecord,
}

/// Why a job came to no end of its own.
#[derive(Debug, thiserror::Error)]
pub enum JobFailure {
    #[error("{0}")]
    Stopped(Stop),
    #[error(
        "timed out after {}; `--timeout` allows more{}",
        humantime::format_duration(*limit),
        last_error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default()
    )]
    TimedOut {
        limit: Duration,
        /// What the job's latest model call got, if that was an error.
        last_error: Option<String>,
    },
    /// The broker cut the job off from its model.
    #[error("{0}")]
    Refused(Refusal),
    #[error("sandbox fault: {0}")]
    Sandbox(String),
    /// On its last attempt too.
    #[error("{0}")]
    Lost(Lost),
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Agent(String),
}

impl JobFailure {
    pub(super) fn of_sandbox(error: anyhow::Error) -> Self {
        match error.downcast() {
            Ok(lost) => Self::Lost(lost),
            Err(error) => Self::Sandbox(Hinted::flatten(&error)),
        }
    }
}

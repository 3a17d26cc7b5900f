//! What goes into the runner, and what comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::agent::{Agent, Task};
use crate::broker::Upstream;
use crate::model::{JobRecord, Stop, Usage};
use crate::sandbox::View;

/// An agent together with the upstream that serves its model.
#[derive(Clone)]
pub struct ReadyAgent {
    pub agent: Agent,
    pub upstream: Arc<Upstream>,
}

pub struct Job {
    /// Names the job in events.
    pub label: String,
    pub agent: ReadyAgent,
    pub view: Arc<View>,
    pub task: Task,
    /// Put in scratch beside the prompt.
    pub files: Vec<(String, Vec<u8>)>,
    /// The files to bring back from scratch.
    pub collect: &'static [&'static str],
    /// Where to append the agent's output as it comes.
    pub stream_file: Option<PathBuf>,
    /// Shown each request that reaches the model.
    pub witness: Option<Witness>,
    /// Asked once, after a successful turn, whether the files call for a second one.
    pub repair: Option<Repair>,
}

pub type Witness = Arc<dyn Fn(&serde_json::Value) + Send + Sync>;
pub type Repair = Box<dyn Fn(&Files) -> Option<Task> + Send + Sync>;

/// By name: the bytes of each collected file that exists, or why it was not read.
pub type Files = BTreeMap<String, Result<Vec<u8>, String>>;

#[derive(Debug)]
pub struct Outcome {
    pub ending: Result<(), Failure>,
    /// Also after a failure, as far as they were written.
    pub files: Files,
    /// The files after the repair turn, if there was one and it succeeded.
    pub repaired: Option<Files>,
    pub usage: Usage,
    pub denied_hosts: BTreeSet<String>,
    pub record: JobRecord,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Stopped(Stop),
    #[error("timed out after {}; `--timeout` allows more", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("sandbox fault: {0}")]
    Sandbox(String),
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Agent(String),
}

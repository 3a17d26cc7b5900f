//! The lines of the log, version 1. Kinds and fields may be added, never removed or retyped. Free
//! text is redacted before it gets here.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Failures, TestEnding};
pub use doublecheck_core::types::gate::GateVerdict;
use doublecheck_core::types::{Dimension, Finding, RuleOutcome, Severity};
use doublecheck_core::workspace::policy::{GatePolicy, HookPolicy, TestPolicy};

pub const VERSION: u32 = 1;

/// One line of the event log.
#[derive(Serialize, Deserialize)]
pub struct LogLine {
    #[serde(default = "first_version")]
    pub v: u32,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: LogEvent,
    /// The hash of the tree that it is about, if it is about one.
    pub tree: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

impl LogLine {
    /// With its line feed.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("an event is plain data") + "\n"
    }
}

fn first_version() -> u32 {
    1
}

/// Something that happened in a project.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum LogEvent {
    /// `spec set`, with the commit that was HEAD.
    Spec {
        goal: String,
        base: Option<String>,
    },
    Test(TestRun),
    /// A run that is no evidence, and is logged only so that it is not repeated: one that could not
    /// start, or one on a copy.
    Trial(TestRun),
    Review(Review),
    Verify(Verify),
    Gate(GateRun),
    Attempt(Attempt),
    /// `measures` is the snapshot's own to read.
    Snapshot {
        name: String,
        measures: serde_json::Value,
    },
    /// `rule add`, also of a rule that was there.
    RuleAdded {
        id: String,
    },
    RuleRemoved {
        id: String,
    },
    Guards {
        runs: Vec<GuardRun>,
    },
    /// `hook on` or `hook off`.
    Switch {
        enabled: bool,
    },
    SessionStart,
    SessionEnd,
    Pin(Box<Pin>),
    /// Never its text. `spec` is the spec's hash at the time.
    Prompt {
        vague: bool,
        spec: Option<String>,
    },
    /// The agent is about to run the tests itself. `tracked` is a hash of the tracked files.
    Testing {
        tracked: String,
    },
    /// A turn that no prompt announced.
    Turn,
    /// The agent asked the user something.
    Question,
    /// What a hook said. `topic` names the row of its table.
    Message {
        topic: String,
        action: Action,
        text: String,
    },
}

/// One run of the project's tests, as it is logged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TestRun {
    pub green: bool,
    /// The one that failed, or all of them.
    pub command: String,
    /// How a red one ended: `exit 1`.
    pub status: Option<String>,
    pub tail: String,
    pub coverage: Option<f64>,
    /// Only of a red run of the whole suite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<Failures>,
}

impl TestRun {
    pub fn ending(&self) -> TestEnding {
        self.failures
            .as_ref()
            .map(|it| it.ending)
            .unwrap_or_default()
    }
}

/// One whole review of the change, as it is logged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    pub spec: Option<String>,
    /// The commit that the change was measured from.
    pub base: Option<String>,
    /// A hash of its models, their endpoint and `fail_on`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<String>,
    /// Most severe first.
    pub findings: Vec<ReviewFinding>,
}

/// A reviewer's finding, with the severity at which it blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewFinding {
    /// The project's check that found it, unless the reviewer did.
    pub check: Option<String>,
    /// The mildest finding that sends work back, if that is not `high`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fail_on: Option<Severity>,
    #[serde(flatten)]
    pub finding: Finding,
}

impl ReviewFinding {
    pub fn is_grave(&self) -> bool {
        self.finding.severity >= self.fail_on.unwrap_or(Severity::High)
    }

    pub fn blocks(&self) -> bool {
        self.is_grave() && self.finding.is_founded()
    }
}

/// One verification against the spec, as it is logged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Verify {
    pub spec: Option<String>,
    pub answers: Vec<LoggedVerdict>,
}

/// The verdict on one dimension of the spec, as it is logged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoggedVerdict {
    pub dimension: Dimension,
    /// `None` if its checker gave no answer.
    pub passed: Option<bool>,
    pub evidence: String,
    pub note: String,
}

/// One run of the gate, as it is logged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateRun {
    pub verdict: GateVerdict,
    pub red_count: usize,
    pub spec: Option<String>,
    #[serde(default)]
    pub fast: bool,
}

/// One run of a rule's guard, as it is logged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuardRun {
    /// The rule's.
    pub id: String,
    /// A hash of its sentence and command.
    pub guard: String,
    #[serde(flatten)]
    pub outcome: RuleOutcome,
    /// A hash of the checkout and the command, if `rule add` or `rule check` ran one.
    pub trusted: Option<String>,
    /// A hash of git's HEAD and index, which a guard may look at too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
}

/// One try of a procedure that may become a skill.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub intent: String,
    pub steps: Vec<String>,
    pub command: Option<String>,
    pub succeeded: bool,
}

/// What a session is held to, whatever it does to the project's files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pin {
    pub test: TestPolicy,
    pub gate: GatePolicy,
    pub hooks: HookPolicy,
    /// Configured or detected.
    pub commands: Vec<String>,
    /// `scripts.test` of package.json.
    pub test_script: Option<String>,
    /// If the commands had to be redacted, the file in `pins/` that has them whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unredacted: Option<String>,
}

/// What a hook can ask of its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Context,
    Notice,
    Ask,
    Deny,
    /// After a tool, feedback.
    Block,
    /// A block at Stop: the agent works on.
    Resume,
}

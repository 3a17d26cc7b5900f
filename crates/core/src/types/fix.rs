//! What came of trying to fix a finding.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::patch::Patch;
use super::{Fingerprint, display_as_word};

display_as_word!(FixOutcome, FixTests);

/// The last try at fixing one finding.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fix {
    pub outcome: FixOutcome,
    /// Why there is no verified patch.
    pub reason: Option<String>,
    /// What its agent says that it did, or why it would not.
    pub report: Option<String>,
    /// Only a verified patch is kept.
    pub patch: Option<Patch>,
    pub tests: FixTests,
    /// Why the tests were not run.
    pub tests_reason: Option<String>,
    pub attempts: u32,
    /// The findings whose patches this one was made on top of, in order.
    pub after: Vec<Fingerprint>,
}

/// Whether a finding got a verified patch, or why not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FixOutcome {
    Verified,
    /// The patch is of a kind that is never taken, or it failed its verification.
    Refused,
    /// The agent changed nothing.
    Declined,
    /// An agent or a sandbox failed, so nothing is known of the patch.
    Failed,
    /// The run stopped first.
    #[default]
    NotReached,
}

/// What the project's tests said of a patch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FixTests {
    Passed,
    /// They fail as they did without it.
    NoWorse,
    Worse,
    #[default]
    NotRun,
}

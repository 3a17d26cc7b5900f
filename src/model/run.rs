//! A run's results. These types are `run.json`: fields may be added, never removed or retyped.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::choice::display_as_word;
use super::{Finding, Usage};

display_as_word!(Status);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub schema: u32,
    /// The name of the run's directory.
    pub run: String,
    pub target: String,
    /// The hash of the project files when the run began.
    pub tree: String,
    pub agent: String,
    pub model: String,
    pub sandbox: String,
    /// Why the run ended early.
    #[serde(default)]
    pub stopped: Option<Stop>,
    pub checks: Vec<CheckResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    pub status: Status,
    pub reason: Option<String>,
    /// The report's path in the run's directory. A skipped check has none.
    pub report: Option<String>,
    pub cached: bool,
    pub seconds: f64,
    pub denied_hosts: Vec<String>,
    pub usage: Usage,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Clean,
    Findings,
    Inconclusive,
    Failed,
    Skipped,
}

/// Why a run starts nothing more. A later variant outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Quota,
    Interrupted,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Quota => "quota exhausted",
            Self::Interrupted => "interrupted",
        })
    }
}

/// The process's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Error = 2,
    OutOfFunds = 3,
    Interrupted = 130,
}

impl Run {
    pub const SCHEMA: u32 = 1;

    /// Whether a directory is named as runs are: `2026-12-25-101500`, perhaps with a suffix.
    pub fn is_name(name: &str) -> bool {
        let fits = |(byte, form): (u8, u8)| {
            if form == b'0' {
                byte.is_ascii_digit()
            } else {
                byte == form
            }
        };
        let form = "0000-00-00-000000";
        name.len() >= form.len() && name.bytes().zip(form.bytes()).all(fits)
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json = serde_json::to_vec_pretty(self).expect("a run has only string keys");
        json.push(b'\n');
        json
    }

    pub fn count(&self, status: Status) -> usize {
        self.checks
            .iter()
            .filter(|check| check.status == status)
            .count()
    }

    pub fn usage(&self) -> Usage {
        self.checks.iter().map(|check| check.usage).sum()
    }

    pub fn exit(&self) -> Exit {
        match self.stopped {
            Some(Stop::Interrupted) => Exit::Interrupted,
            Some(Stop::Quota) => Exit::OutOfFunds,
            None if self.count(Status::Failed) > 0 => Exit::Error,
            None => Exit::Success,
        }
    }
}

impl CheckResult {
    /// A result that holds nothing yet but its status.
    pub fn new(name: &str, status: Status, reason: Option<String>) -> Self {
        Self {
            name: name.into(),
            status,
            reason,
            report: None,
            cached: false,
            seconds: 0.0,
            denied_hosts: Vec::new(),
            usage: Usage::default(),
            findings: Vec::new(),
        }
    }
}

//! The gate's verdict. `crate::json` says how `gate-report.json` holds it.

use std::fmt;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::display_as_word;
use super::redact::Redact;
use super::{Exit, Language};

display_as_word!(GateVerdict, PhaseStatus, GateStage, ReviewEngine);

/// The verdict of one run of the gate, with every phase.
#[derive(Clone, Debug)]
pub struct GateReport {
    pub version: u32,
    pub verdict: GateVerdict,
    pub red_count: usize,
    pub fast: bool,
    pub tree: String,
    pub spec: Option<String>,
    pub review_engine: Option<ReviewEngine>,
    pub at: Timestamp,
    pub phases: Vec<Phase>,
    /// Files changed while the gate ran.
    pub tree_changed: bool,
    pub warnings: Vec<String>,
    pub rendering: Rendering,
}

/// What it takes to show a report again away from its project.
#[derive(Clone, Debug)]
pub struct Rendering {
    pub language: Language,
    pub plan_suggestion: bool,
    pub spec_file: String,
    /// The project's path from the top of its repository: empty, or ending in `/`.
    pub prefix: String,
}

impl Default for Rendering {
    fn default() -> Self {
        Self {
            language: Language::En,
            plan_suggestion: true,
            spec_file: "doublecheck-spec.md".into(),
            prefix: String::new(),
        }
    }
}

/// Whether the work may be delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GateVerdict {
    Deliverable,
    Rework,
    Undecided,
}

/// Whether the gate's review ran now or was taken from the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewEngine {
    Local,
    Recorded,
}

/// The gate's phases, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GateStage {
    Requirements,
    Tests,
    Consistency,
    Review,
    Verify,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PhaseStatus {
    Pass,
    Skip,
    Warn,
    Fail,
}

/// One stage of the gate, and its checks.
#[derive(Clone, Debug)]
pub struct Phase {
    pub phase: GateStage,
    pub enabled: bool,
    pub status: PhaseStatus,
    pub checks: Vec<PhaseCheck>,
}

/// One check of a phase.
#[derive(Clone, Debug)]
pub struct PhaseCheck {
    pub id: String,
    pub label: String,
    pub status: PhaseStatus,
    pub summary: String,
    pub suggestion: Option<String>,
    /// Relative to the project.
    pub path: Option<String>,
    pub line: Option<u32>,
}

impl PhaseCheck {
    fn new(
        id: &str,
        label: &str,
        status: PhaseStatus,
        summary: String,
        advice: Option<String>,
    ) -> Self {
        Self {
            id: id.into(),
            label: label.into(),
            status,
            summary,
            suggestion: advice,
            path: None,
            line: None,
        }
    }

    pub fn pass(id: &str, label: &str, summary: String) -> Self {
        Self::new(id, label, PhaseStatus::Pass, summary, None)
    }

    pub fn skip(id: &str, label: &str, summary: String, suggestion: Option<String>) -> Self {
        Self::new(id, label, PhaseStatus::Skip, summary, suggestion)
    }

    /// A red item if it `blocks`, else a warning. Neither comes without a next step.
    pub fn fault(blocks: bool, id: &str, label: &str, summary: String, suggestion: String) -> Self {
        let status = if blocks {
            PhaseStatus::Fail
        } else {
            PhaseStatus::Warn
        };
        Self::new(id, label, status, summary, Some(suggestion))
    }

    pub fn at(self, path: Option<String>, line: Option<u32>) -> Self {
        Self { path, line, ..self }
    }
}

impl Phase {
    pub fn new(phase: GateStage, enabled: bool, checks: Vec<PhaseCheck>) -> Self {
        Self {
            phase,
            enabled,
            status: worst(&checks),
            checks,
        }
    }

    /// `phase/id`
    pub fn name_of(&self, item: &PhaseCheck) -> String {
        format!("{}/{}", self.phase, item.id)
    }
}

fn worst(checks: &[PhaseCheck]) -> PhaseStatus {
    let marks = checks.iter().map(|item| item.status);
    marks.max().unwrap_or(PhaseStatus::Skip)
}

impl From<GateVerdict> for Exit {
    fn from(verdict: GateVerdict) -> Self {
        match verdict {
            GateVerdict::Deliverable => Self::Success,
            GateVerdict::Rework => Self::Findings,
            GateVerdict::Undecided => Self::Error,
        }
    }
}

impl GateReport {
    pub const VERSION: u32 = 1;

    pub fn items(&self) -> impl Iterator<Item = (&Phase, &PhaseCheck)> {
        let phases = self.phases.iter();
        phases.flat_map(|phase| phase.checks.iter().map(move |item| (phase, item)))
    }

    pub fn red_items(&self) -> impl Iterator<Item = (&Phase, &PhaseCheck)> {
        self.items()
            .filter(|(_, item)| item.status == PhaseStatus::Fail)
    }

    /// The phases whose model was asked for and gave no whole answer.
    pub fn unavailable(&self) -> impl Iterator<Item = &Phase> {
        self.phases.iter().filter(|phase| {
            let asked = phase.enabled && !self.fast;
            let skips = |item: &PhaseCheck| item.status == PhaseStatus::Skip;
            asked
                && !matches!(phase.phase, GateStage::Requirements | GateStage::Tests)
                && (phase.checks.is_empty() || phase.checks.iter().any(skips))
        })
    }

    /// The verdict and the count of red items, as the checks give them.
    pub fn tally(&self) -> (GateVerdict, usize) {
        match self.red_items().count() {
            0 if self.tree_changed || self.unavailable().next().is_some() => {
                (GateVerdict::Undecided, 0)
            }
            0 => (GateVerdict::Deliverable, 0),
            reds => (GateVerdict::Rework, reds),
        }
    }

    /// Reads a saved report, unless it disagrees with itself.
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Versioned { version } = serde_json::from_str(text)?;
        ensure!(
            version == Self::VERSION,
            "it has version {version}, and this doublecheck reads {}",
            Self::VERSION
        );
        let report: Self = serde_json::from_str(text)?;
        ensure!(!report.phases.is_empty(), "it has no phases");
        let (verdict, reds) = report.tally();
        // `undecided` claims nothing, and its cause need not be on record.
        let modest =
            (report.verdict, verdict) == (GateVerdict::Undecided, GateVerdict::Deliverable);
        ensure!(
            (report.verdict == verdict || modest) && report.red_count == reds,
            "it says `{}` with a red count of {}, which contradicts its checks: they give `{verdict}` with {reds}",
            report.verdict,
            report.red_count
        );
        for phase in &report.phases {
            ensure!(
                phase.status == worst(&phase.checks),
                "the status of its phase `{}` contradicts its checks",
                phase.phase
            );
        }
        Ok(report.redacted())
    }
}

//! One fault that an agent reports.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::anchor::Anchor;
use super::display_as_word;
use super::fix::Fix;
use super::life::Basis;
use super::waiver::Waiver;
use super::{Fingerprint, RelativePath};

display_as_word!(Severity, Evidence, FindingState);

/// How much harm a finding does, from least to most.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    #[default]
    Medium,
    High,
    Critical,
}

impl Severity {
    /// Reads the words that other tools and models use for the four levels.
    pub fn from_word(word: &str) -> Option<Self> {
        match word.trim().to_ascii_lowercase().as_str() {
            "critical" | "p0" | "blocker" => Some(Self::Critical),
            "high" | "p1" | "error" | "major" => Some(Self::High),
            "medium" | "p2" | "warning" | "warn" => Some(Self::Medium),
            "low" | "p3" | "info" | "note" | "minor" => Some(Self::Low),
            _ => None,
        }
    }
}

/// What the host found when it looked for a finding in the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    /// The quote is in that file, or in what the change deleted from it.
    Quoted,
    /// The path exists, and there is no quote.
    Located,
    Unfounded,
}

/// Whether a finding is new, or why it does not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingState {
    #[default]
    New,
    Known,
    Suppressed,
    Refuted,
}

/// What `--verify` made of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verification {
    Upheld,
    Refuted,
    Unverified,
}

/// One fault, with what the host found when it looked for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub fingerprint: Fingerprint,
    /// Relative to the target, unless the finding is unfounded.
    pub path: RelativePath,
    pub line: Option<u32>,
    pub end_line: Option<u32>,
    pub severity: Severity,
    pub title: String,
    pub detail: Option<String>,
    pub quote: Option<String>,
    pub evidence: Evidence,
    pub state: FindingState,
    /// Why it is unfounded, suppressed, refuted or unverified.
    pub reason: Option<String>,
    pub verification: Option<Verification>,
    /// Where the quote was at the merge-base, if the change deleted it. `line` is then where it was
    /// taken from, and the excerpt is of the old file.
    pub deleted_line: Option<u32>,
    /// The fingerprint that it had before the change renamed its file.
    pub former_fingerprint: Option<Fingerprint>,
    /// The path is a folder, or a file that is gone.
    pub fileless: bool,
    pub excerpt: Option<Excerpt>,
    /// Other places that the same fix must reach.
    pub also_at: Vec<OtherPlace>,
    /// By which a later run finds its line again.
    pub anchor: Option<Anchor>,
    pub basis: Option<Basis>,
    /// The earlier finding that its inspector says it is. A run's results never have it.
    pub claimed_id: Option<Fingerprint>,
    /// What came of trying to fix it.
    pub fix: Option<Box<Fix>>,
    /// Who waived it on a pull request. It is then suppressed.
    pub waiver: Option<Box<Waiver>>,
}

/// A further place of a finding.
#[derive(Clone, Debug, PartialEq)]
pub struct OtherPlace {
    pub path: RelativePath,
    pub line: Option<u32>,
    /// What a finding there would have.
    pub fingerprint: Fingerprint,
    pub anchor: Option<Anchor>,
}

impl fmt::Display for OtherPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))
    }
}

/// The lines around a finding, as the host read them.
#[derive(Clone, Debug, PartialEq)]
pub struct Excerpt {
    pub first_line: u32,
    pub lines: Vec<String>,
}

impl Finding {
    /// A new finding of medium severity about a whole file.
    pub fn new(fingerprint: &str, path: &str, title: &str) -> Self {
        Self {
            fingerprint: fingerprint.into(),
            path: path.into(),
            line: None,
            end_line: None,
            severity: Severity::default(),
            title: title.into(),
            detail: None,
            quote: None,
            evidence: Evidence::Located,
            state: FindingState::New,
            reason: None,
            verification: None,
            deleted_line: None,
            former_fingerprint: None,
            fileless: false,
            excerpt: None,
            also_at: Vec::new(),
            anchor: None,
            basis: None,
            claimed_id: None,
            fix: None,
            waiver: None,
        }
    }

    /// The same fault as a finding at each of its other places.
    pub fn at_other_places(&self) -> impl Iterator<Item = Self> {
        self.also_at.iter().map(|place| Self {
            line: place.line,
            end_line: place.line,
            anchor: place.anchor.clone(),
            severity: self.severity,
            detail: self.detail.clone(),
            ..Self::new(&place.fingerprint, &place.path, &self.title)
        })
    }

    pub fn is_founded(&self) -> bool {
        self.evidence != Evidence::Unfounded
    }

    /// Whether it is new or known.
    pub fn stands(&self) -> bool {
        self.is_founded() && matches!(self.state, FindingState::New | FindingState::Known)
    }

    /// Only such a finding can fail a run.
    pub fn is_new(&self) -> bool {
        self.is_founded() && self.state == FindingState::New
    }

    /// `path:line`, or the path alone.
    pub fn place(&self) -> String {
        self.line.map_or_else(
            || self.path.to_string(),
            |line| format!("{}:{line}", self.path),
        )
    }
}

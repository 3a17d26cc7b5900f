//! One sweep's results. `crate::json` says how `night.json` holds them.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::display_as_word;
use super::{CheckId, Exit, Finding, RelativePath, RuleOutcome, RuleState, Severity, Stop, Usage};

display_as_word!(Life, Reach, DueReason, NoCommit);

/// The results of one sweep over all its repositories.
#[derive(Clone, Debug)]
pub struct Night {
    pub schema: u32,
    /// Counts the sweeps of one state, from 1.
    pub number: u32,
    pub started: Timestamp,
    pub seconds: f64,
    pub agent: String,
    pub model: String,
    pub sandbox: String,
    /// Nothing ran: every check that is due is `not-reached`.
    pub dry_run: bool,
    /// Whether `--check` left some checks out.
    pub selected: bool,
    pub stopped: Option<Stop>,
    pub fail_on: Option<Severity>,
    pub usage: Usage,
    pub warnings: Vec<String>,
    /// Sorted by name.
    pub repositories: Vec<SweptRepository>,
    /// The latest nights, oldest first, ending with this one unless it is a dry run.
    pub trend: Vec<NightTotals>,
}

/// One repository in a night.
#[derive(Clone, Debug)]
pub struct SweptRepository {
    pub name: String,
    /// The name as a file's: that of its SARIF, its clone and its folder of runs.
    pub slug: String,
    /// Its path, or its URL without credentials.
    pub source: String,
    pub commit: Option<String>,
    /// Why it could not be swept. Its checks are then those of earlier nights, all `not-reached`.
    pub error: Option<String>,
    pub warnings: Vec<String>,
    /// As in a run.
    pub prefix: String,
    pub anchor: Option<RelativePath>,
    /// Sorted by name. Empty if it has none.
    pub checks: Vec<SweptCheck>,
    /// In the order of its file.
    pub rules: Vec<SweptRule>,
    /// The path of the file that holds its verified patches, if it has any.
    pub patch_file: Option<String>,
}

/// One rule of a repository, and what its guard found.
#[derive(Clone, Debug)]
pub struct SweptRule {
    pub id: String,
    pub text: String,
    pub outcome: RuleOutcome,
}

impl SweptRepository {
    /// Whether any of its rules is more than a candidate.
    pub fn is_guarded(&self) -> bool {
        let mut rules = self.rules.iter();
        rules.any(|rule| rule.outcome.state != RuleState::Candidate)
    }
}

/// One check of a repository in a night.
#[derive(Clone, Debug)]
pub struct SweptCheck {
    pub name: CheckId,
    pub description: Option<String>,
    pub reach: Reach,
    /// Why it failed, is inconclusive, was skipped or was not reached.
    pub reason: Option<String>,
    /// Why it was due, if it was.
    pub cause: Option<DueReason>,
    /// How many files it had to inspect tonight.
    pub files: usize,
    /// When it last came to a verdict.
    pub last_inspected: Option<Timestamp>,
    pub usage: Usage,
    /// How many files are pending, and the first of them.
    pub unseen_count: usize,
    pub unseen: Vec<RelativePath>,
    /// The path of tonight's report.
    pub report: Option<String>,
    /// All that stand, and those that were fixed or dismissed since the last page. Most severe first.
    pub findings: Vec<TrackedFinding>,
}

/// How far a night got with one check of one repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    /// Nothing that it covers has changed.
    UpToDate,
    Inspected,
    Inconclusive,
    Failed,
    /// It is due, and goes early next time.
    NotReached,
    /// It is disabled, or no file matches it.
    Skipped,
}

/// Why a check has work in a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DueReason {
    FirstTime,
    FilesChanged,
    /// Its text, context, agent, model or endpoint is another.
    CheckEdited,
    Full,
    /// Earlier nights left files pending.
    Backfill,
}

/// A finding with its history across nights.
#[derive(Clone, Debug)]
pub struct TrackedFinding {
    pub life: Life,
    pub first_seen: Timestamp,
    pub finding: Finding,
    /// Only a finding that is new or back has one.
    pub attribution: Option<Box<Attribution>>,
}

/// Whom a finding concerns.
#[derive(Clone, Debug)]
pub struct Attribution {
    /// Exactly one of these two is set.
    pub commit: Option<LineCommit>,
    pub no_commit: Option<NoCommit>,
    /// As CODEOWNERS writes them.
    pub owners: Vec<String>,
}

/// The commit that last changed a finding's lines. `.mailmap` has been applied to its author.
#[derive(Clone, Debug)]
pub struct LineCommit {
    pub id: String,
    pub author: String,
    pub email: String,
    pub authored: Option<Timestamp>,
    pub subject: String,
}

/// Why no commit is named for a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoCommit {
    NoLine,
    Untracked,
    Uncommitted,
    /// The file is not what was inspected.
    FileChanged,
    ShallowClone,
    PartialClone,
    Failed,
}

/// Where a finding stands in a sweep's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Life {
    /// Found since the last page.
    New,
    Open,
    Fixed,
    /// By `dismiss`, by a comment or by the verifier.
    Dismissed,
    /// It was fixed or dismissed, and has been found again since the last page.
    Back,
}

/// One night in the trend.
#[derive(Clone, Debug)]
pub struct NightTotals {
    pub number: u32,
    pub started: Timestamp,
    pub usage: Usage,
    /// `None` for a night that was killed.
    pub counts: Option<Counts>,
}

/// How many findings and checks a night had.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Findings that stand, the new ones among them. Those of several checks at one place count once.
    pub standing: usize,
    /// Those that are back count too.
    pub new: usize,
    pub fixed: usize,
    pub inspected: usize,
    /// Checks that were due and came to no verdict.
    pub unfinished: usize,
}

impl Life {
    pub fn stands(self) -> bool {
        matches!(self, Self::New | Self::Open | Self::Back)
    }

    pub fn is_news(self) -> bool {
        matches!(self, Self::New | Self::Back)
    }
}

impl Reach {
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Inconclusive | Self::Failed | Self::NotReached)
    }
}

impl Night {
    pub const SCHEMA: u32 = 1;

    pub fn checks(&self) -> impl Iterator<Item = (&SweptRepository, &SweptCheck)> {
        self.repositories.iter().flat_map(|repository| {
            let checks = repository.checks.iter();
            checks.map(move |check| (repository, check))
        })
    }

    pub fn rules(&self) -> impl Iterator<Item = (&SweptRepository, &SweptRule)> {
        let repositories = self.repositories.iter();
        repositories.flat_map(|it| it.rules.iter().map(move |rule| (it, rule)))
    }

    /// As for a run, with a repository that could not be swept counting as a failed check.
    pub fn exit(&self) -> Exit {
        let any = |reach| self.checks().any(|(_, check)| check.reach == reach);
        let broken = self.repositories.iter().any(|it| it.error.is_some());
        let fails = |tracked: &TrackedFinding| {
            let severity = tracked.finding.severity;
            tracked.life.is_news() && self.fail_on.is_some_and(|least| severity >= least)
        };
        let mut findings = self.checks().flat_map(|(_, check)| &check.findings);
        let violated = self
            .rules()
            .any(|(_, rule)| rule.outcome.state == RuleState::Violated);
        match self.stopped {
            Some(stop) => stop.into(),
            None if broken || any(Reach::Failed) => Exit::Error,
            None if self.fail_on.is_some() && any(Reach::Inconclusive) => Exit::Error,
            None if !self.dry_run && findings.any(fails) => Exit::Findings,
            None if !self.dry_run && violated && self.fail_on.is_some() => Exit::Findings,
            None => Exit::Success,
        }
    }
}

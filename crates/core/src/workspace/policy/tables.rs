//! The tables of a policy, with their defaults.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::choice;
use crate::types::{AgentKind, Dimension, LintCode, display_as_word};
use crate::workspace::config;

display_as_word!(Preset, OnUndetected, VerifyMode, Engine, Intensity);

macro_rules! choices {
    ($($name:ident { $first:ident, $($other:ident),+ })+) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ValueEnum)]
        #[serde(rename_all = "lowercase")]
        pub enum $name {
            #[default]
            $first,
            $($other),+
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                choice(source)
            }
        }
    )+};
}

// The first of each is the default.
choices! {
    Preset { Default, Strict }
    OnUndetected { Allow, Deny }
    VerifyMode { All, Single }
    Engine { Auto, Local }
    Intensity { Remind, Warn, Block }
}

/// Declares each key once, with its type and its default.
macro_rules! tables {
    ($($name:ident { $($(#[$meta:meta])* $key:ident: $kind:ty = $default:expr,)+ })+) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$meta])* pub $key: $kind,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }
    )+};
}

tables! {
    SpecPolicy {
        file: String = "doublecheck-spec.md".into(),
    }
    TestPolicy {
        commands: Vec<String> = Vec::new(),
        timeout_secs: u64 = 300,
        output_tail_chars: usize = 4000,
        on_undetected: OnUndetected = OnUndetected::Allow,
        coverage_pattern: Option<String> = None,
        file_patterns: Vec<String> = Vec::new(),
        command_patterns: Vec<String> = Vec::new(),
    }
    GatePolicy {
        enabled: bool = true,
        base: Option<String> = None,
        plan_suggestion: bool = true,
        report_file: String = "gate-report.md".into(),
        delivery_report_file: String = "doublecheck-report.md".into(),
        verify: bool = false,
        verify_mode: VerifyMode = VerifyMode::All,
        requirements: RequirementsPolicy = RequirementsPolicy::default(),
        tests: EvidencePolicy = EvidencePolicy::default(),
        consistency: PhasePolicy = PhasePolicy::default(),
        review: PhasePolicy = PhasePolicy::default(),
    }
    RequirementsPolicy {
        enabled: bool = true,
        /// `None` is one required question for each dimension.
        checklist: Option<Vec<SpecQuestion>> = None,
        /// `None` is every required question.
        min_confirmed: Option<usize> = None,
    }
    EvidencePolicy {
        enabled: bool = true,
        require_passing_run: bool = true,
        allow_failing_runs: u64 = 0,
        require_coverage: bool = false,
        min_coverage_pct: f64 = 80.0,
        eval_report: Option<String> = None,
        eval_required: bool = false,
    }
    PhasePolicy {
        enabled: bool = true,
        #[serde(deserialize_with = "config::word", skip_serializing_if = "Option::is_none")]
        agent: Option<AgentKind> = None,
        model: Option<String> = None,
        timeout_secs: u64 = 600,
        max_findings: usize = 5,
        /// Only the review has it. `None` is `auto`.
        engine: Option<Engine> = None,
    }
    LintPolicy {
        disabled: Vec<LintCode> = Vec::new(),
        skill_max_chars: Option<usize> = None,
        skill_roots: Vec<String> = Vec::new(),
    }
    RulePolicy {
        timeout_secs: u64 = 60,
        /// 0 is never.
        recheck_hours: u64 = 6,
    }
    SkillPolicy {
        min_successes: usize = 3,
    }
    HookPolicy {
        enabled: bool = true,
        intensity: Intensity = Intensity::Remind,
        grill: bool = true,
        tdd: bool = true,
        adversary: bool = false,
        /// It spends money, so an install that predates it does not have it on.
        checks: bool = false,
        checks_timeout_secs: u64 = 300,
        checks_budget_usd: f64 = 1.0,
        checks_budget_tokens: u64 = 1_000_000,
        lint: bool = true,
        done: bool = true,
        done_at_stop: bool = true,
        max_stop_retries: u32 = 2,
        remind_once: bool = true,
        vague_task_max_chars: usize = 200,
        /// For these three, `None` is the host's own names.
        edit_tools: Option<Vec<String>> = None,
        shell_tools: Option<Vec<String>> = None,
        question_tools: Option<Vec<String>> = None,
    }
}

/// A question that a project wants its specs to answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpecQuestion {
    pub id: String,
    pub question: String,
    pub dimension: Option<Dimension>,
    #[serde(default = "yes")]
    pub required: bool,
}

fn yes() -> bool {
    true
}

impl GatePolicy {
    /// The JSON report, which goes beside the markdown one.
    pub fn json_file(&self) -> String {
        let stem = self
            .report_file
            .rsplit_once('.')
            .map_or(&*self.report_file, |(stem, _)| stem);
        format!("{stem}.json")
    }
}

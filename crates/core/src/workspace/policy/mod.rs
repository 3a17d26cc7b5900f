//! The part of `doublecheck.toml` that says how work is held to its spec and its tests. It can name
//! commands, so those run on the host only where the user works on the project. `check` never reads it.
//! `fix` and `sweep` do, but run its commands only in a sandbox, within the user's own timeout.

mod tables;

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Component, Path};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::tables::*;
use super::config::{self, SettingsSource};
use super::{Globs, Revision, Target};
use crate::types::{Dimension, Language};

const SECONDS: RangeInclusive<u64> = 1..=86_400;

/// A project's settings for its spec, tests, gate and hooks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    #[serde(deserialize_with = "choice")]
    pub language: Language,
    pub preset: Preset,
    pub spec: SpecPolicy,
    pub test: TestPolicy,
    pub gate: GatePolicy,
    pub hooks: HookPolicy,
    pub lint: LintPolicy,
    pub rules: RulePolicy,
    pub skills: SkillPolicy,
}

fn choice<'de, D: Deserializer<'de>, T: ValueEnum + Display>(source: D) -> Result<T, D::Error> {
    Ok(config::word(source)?.expect("a word that was read is there"))
}

impl Policy {
    pub fn read(target: &Target) -> Result<Self> {
        let read = || Self::parse(&Revision::Working.read_toml(target, config::FILE_NAME)?);
        read().with_context(|| {
            format!(
                "cannot use `{}`",
                target.root.join(config::FILE_NAME).display()
            )
        })
    }

    pub fn parse(text: &str) -> Result<Self> {
        // That knows every top-level key.
        SettingsSource::parse(text)?;
        let table: toml::Table = config::from_toml(text)?;
        let mut policy: Self = config::from_toml(text).map_err(|error| {
            // Without the text at hand, toml names the key rather than the line.
            let by_key = table
                .clone()
                .try_into::<Self>()
                .err()
                .map(|error| error.to_string());
            match by_key
                .as_ref()
                .and_then(|message| message.trim().rsplit_once("\nin "))
            {
                Some((_, key)) => anyhow!("{error} (in {key})"),
                None => error,
            }
        })?;
        if policy.preset == Preset::Strict {
            let unset = |path: &[&str]| {
                let start = table.get(path[0]);
                path[1..]
                    .iter()
                    .fold(start, |value, key| value?.get(key))
                    .is_none()
            };
            if unset(&["hooks", "intensity"]) {
                policy.hooks.intensity = Intensity::Block;
            }
            if unset(&["test", "on_undetected"]) {
                policy.test.on_undetected = OnUndetected::Deny;
            }
            policy.hooks.adversary |= unset(&["hooks", "adversary"]);
            policy.gate.tests.require_coverage |= unset(&["gate", "tests", "require_coverage"]);
        }
        policy.check_files()?;
        policy.test.check()?;
        policy.gate.check()?;
        policy.hooks.check()?;
        if let Some(limit) = policy.lint.skill_max_chars {
            within("lint.skill_max_chars", limit, 1..=1_000_000)?;
        }
        filled("lint.skill_roots", &policy.lint.skill_roots)?;
        for root in policy
            .lint
            .skill_roots
            .iter()
            .filter(|root| Path::new(root) != Path::new("."))
        {
            inside("lint.skill_roots", root)?;
        }
        within("rules.timeout_secs", policy.rules.timeout_secs, SECONDS)?;
        within("rules.recheck_hours", policy.rules.recheck_hours, 0..=8760)?;
        within(
            "skills.min_successes",
            policy.skills.min_successes,
            1..=1000,
        )?;
        Ok(policy)
    }

    /// These are left out of the tree's hash and two are overwritten, so none can be code.
    fn check_files(&mut self) -> Result<()> {
        let mut taken = HashSet::new();
        for (key, path) in [
            ("spec.file", &mut self.spec.file),
            ("gate.report_file", &mut self.gate.report_file),
            (
                "gate.delivery_report_file",
                &mut self.gate.delivery_report_file,
            ),
        ] {
            *path = inside(key, path)?;
            ensure!(
                path.to_lowercase().ends_with(".md"),
                "`{key}` must name a `.md` file"
            );
            ensure!(
                taken.insert(path.to_lowercase()),
                "`{key}` names a file that is already the spec or a report; give each a file of its own"
            );
        }
        if let Some(path) = &mut self.gate.tests.eval_report {
            *path = inside("gate.tests.eval_report", path)?;
        }
        Ok(())
    }
}

/// The path as a tree writes it.
fn inside(key: &str, path: &str) -> Result<String> {
    let parts = Path::new(path.trim())
        .components()
        .filter(|part| *part != Component::CurDir);
    let names: Option<Vec<_>> = parts
        .map(|part| {
            matches!(part, Component::Normal(_)).then(|| part.as_os_str().to_string_lossy())
        })
        .collect();
    let names = names.filter(|names| names.first().is_some_and(|first| first != ".git"));
    Ok(names
        .with_context(|| format!("`{key}` must be a path inside the project"))?
        .join("/"))
}

fn within<T: PartialOrd + Display>(key: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    ensure!(
        range.contains(&value),
        "`{key}` must be from {} to {}, and is {value}",
        range.start(),
        range.end()
    );
    Ok(())
}

fn filled<'a>(key: &str, texts: impl IntoIterator<Item = &'a String>) -> Result<()> {
    ensure!(
        texts.into_iter().all(|text| !text.trim().is_empty()),
        "`{key}` holds a blank value; fill it in or remove it"
    );
    Ok(())
}

fn distinct<'a>(key: &str, names: impl IntoIterator<Item = &'a String> + Clone) -> Result<()> {
    filled(key, names.clone())?;
    let mut met = HashSet::new();
    for name in names {
        ensure!(met.insert(name), "`{key}` has `{name}` twice");
    }
    ensure!(
        !met.is_empty(),
        "`{key}` is empty; leave it out for the default"
    );
    Ok(())
}

fn regex(key: &str, pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        let cause = error
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        anyhow!("`{key}` has the regex `{pattern}`, which does not compile: {cause}")
    })
}

impl TestPolicy {
    fn check(&self) -> Result<()> {
        filled("test.commands", &self.commands)?;
        within("test.timeout_secs", self.timeout_secs, SECONDS)?;
        within(
            "test.output_tail_chars",
            self.output_tail_chars,
            1..=100_000,
        )?;
        if let Some(pattern) = &self.coverage_pattern {
            let groups = regex("test.coverage_pattern", pattern)?.captures_len() - 1;
            ensure!(
                groups == 1,
                "`test.coverage_pattern` must have one group, and has {groups}; put parentheses around the percentage only"
            );
        }
        filled("test.file_patterns", &self.file_patterns)?;
        Globs::new(&self.file_patterns).context("`test.file_patterns`")?;
        filled("test.command_patterns", &self.command_patterns)?;
        self.command_patterns
            .iter()
            .try_for_each(|pattern| regex("test.command_patterns", pattern).map(drop))
    }
}

impl GatePolicy {
    fn check(&self) -> Result<()> {
        filled("gate.base", &self.base)?;
        let checklist = self.requirements.checklist.as_ref();
        if let Some(questions) = checklist {
            distinct(
                "gate.requirements.checklist",
                questions.iter().map(|question| &question.id),
            )?;
            filled(
                "gate.requirements.checklist",
                questions.iter().map(|question| &question.question),
            )?;
        }
        let required = checklist.map_or(Dimension::ALL.len(), |questions| {
            questions
                .iter()
                .filter(|question| question.required)
                .count()
        });
        if let Some(least) = self.requirements.min_confirmed {
            within("gate.requirements.min_confirmed", least, 1..=required)?;
        }
        within(
            "gate.tests.min_coverage_pct",
            self.tests.min_coverage_pct,
            0.0..=100.0,
        )?;
        ensure!(
            self.tests.eval_report.is_some() || !self.tests.eval_required,
            "`gate.tests.eval_required` needs `eval_report`, which names the report's file"
        );
        for (name, phase) in [("consistency", &self.consistency), ("review", &self.review)] {
            filled(&format!("gate.{name}.model"), &phase.model)?;
            within(
                &format!("gate.{name}.timeout_secs"),
                phase.timeout_secs,
                SECONDS,
            )?;
            within(
                &format!("gate.{name}.max_findings"),
                phase.max_findings,
                1..=20,
            )?;
        }
        ensure!(
            self.consistency.engine.is_none(),
            "`gate.consistency.engine` is unknown: only the review has an engine"
        );
        Ok(())
    }
}

impl HookPolicy {
    fn check(&self) -> Result<()> {
        within("hooks.max_stop_retries", self.max_stop_retries, 0..=100)?;
        within(
            "hooks.checks_timeout_secs",
            self.checks_timeout_secs,
            SECONDS,
        )?;
        within(
            "hooks.checks_budget_usd",
            self.checks_budget_usd,
            0.0..=10_000.0,
        )?;
        within(
            "hooks.checks_budget_tokens",
            self.checks_budget_tokens,
            1..=10_000_000_000,
        )?;
        within(
            "hooks.vague_task_max_chars",
            self.vague_task_max_chars,
            0..=100_000,
        )?;
        for (key, tools) in [
            ("hooks.edit_tools", &self.edit_tools),
            ("hooks.shell_tools", &self.shell_tools),
            ("hooks.question_tools", &self.question_tools),
        ] {
            tools.iter().try_for_each(|tools| distinct(key, tools))?;
        }
        Ok(())
    }
}

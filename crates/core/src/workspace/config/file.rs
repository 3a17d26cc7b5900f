//! The format of `doublecheck.toml` and of the user's config, and of the values that flags share
//! with them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytesize::ByteSize;
use clap::ValueEnum;
use serde::{Deserialize, Deserializer, de};

use super::{FILE_NAME, MAX_BYTES, MAX_PASSES, SettingsSource};
use crate::types::{
    AgentKind, BuiltinMode, Dollars, Environment, Network, Price, ReasoningEffort, SandboxKind,
    Severity,
};
use crate::workspace::{Globs, files};

type Unread = Option<de::IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    /// The format's version. A file without one is version 1.
    #[serde(deserialize_with = "version")]
    version: (),
    #[serde(deserialize_with = "word")]
    agent: Option<AgentKind>,
    #[serde(deserialize_with = "name")]
    model: Option<String>,
    #[serde(deserialize_with = "word")]
    effort: Option<ReasoningEffort>,
    #[serde(deserialize_with = "word")]
    sandbox: Option<SandboxKind>,
    #[serde(deserialize_with = "word")]
    network: Option<Network>,
    allow_hosts: Vec<String>,
    parallel: Option<NonZeroU32>,
    #[serde(deserialize_with = "timeout")]
    timeout: Option<Duration>,
    #[serde(deserialize_with = "memory")]
    memory: Option<ByteSize>,
    #[serde(deserialize_with = "globs")]
    hide: Vec<String>,
    #[serde(deserialize_with = "globs")]
    unhide: Vec<String>,
    mounts: Vec<PathBuf>,
    #[serde(deserialize_with = "word")]
    builtin_mode: Option<BuiltinMode>,
    context_window: Option<NonZeroU32>,
    #[serde(deserialize_with = "word")]
    fail_on: Option<Severity>,
    #[serde(deserialize_with = "percent")]
    min_coverage: Option<f64>,
    verify: Option<bool>,
    #[serde(deserialize_with = "name")]
    verify_model: Option<String>,
    #[serde(deserialize_with = "passes")]
    passes: Option<u8>,
    author_may_waive: Option<bool>,
    max_shards: Option<NonZeroU32>,
    #[serde(deserialize_with = "globs")]
    exclude: Vec<String>,
    budget_usd: Option<Dollars>,
    budget_tokens: Option<NonZeroU64>,
    prices: BTreeMap<String, Price>,
    checks_dirs: Vec<PathBuf>,
    // The keys of a `Policy`, which reads them.
    language: Unread,
    preset: Unread,
    spec: Unread,
    test: Unread,
    gate: Unread,
    hooks: Unread,
    lint: Unread,
    rules: Unread,
    skills: Unread,
}

impl ConfigFile {
    /// Its settings, and the first key of a `Policy` that it has.
    fn split(self) -> (SettingsSource, Option<&'static str>) {
        let Self {
            version: (),
            agent,
            model,
            effort,
            sandbox,
            network,
            allow_hosts,
            parallel,
            timeout,
            memory,
            hide,
            unhide,
            mounts,
            builtin_mode,
            context_window,
            fail_on,
            min_coverage,
            verify,
            verify_model,
            passes,
            author_may_waive,
            max_shards,
            exclude,
            budget_usd,
            budget_tokens,
            prices,
            checks_dirs: _,
            language,
            preset,
            spec,
            test,
            gate,
            hooks,
            lint,
            rules,
            skills,
        } = self;
        let policy = [
            ("language", language),
            ("preset", preset),
            ("spec", spec),
            ("test", test),
            ("gate", gate),
            ("hooks", hooks),
            ("lint", lint),
            ("rules", rules),
            ("skills", skills),
        ];
        let policy_key = policy
            .into_iter()
            .find_map(|(key, value)| value.map(|_| key));
        let source = SettingsSource {
            agent,
            model,
            effort,
            sandbox,
            network,
            allow_hosts,
            parallel,
            timeout,
            memory,
            hide,
            unhide,
            mounts,
            builtin_mode,
            context_window,
            fail_on,
            min_coverage,
            verify,
            verify_model,
            passes,
            bars_author: author_may_waive == Some(false),
            max_shards,
            all: false,
            exclude,
            budget_usd,
            budget_tokens,
            prices,
        };
        (source, policy_key)
    }
}

impl SettingsSource {
    /// The settings in the text of a project's config.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(from_toml::<ConfigFile>(text)?.split().0)
    }

    /// The user's own config. A missing file has no settings.
    pub fn of_user(env: &Environment) -> Result<Self> {
        Ok(read_users(env)?.0)
    }
}

/// The settings in the user's config, and its `checks_dirs`.
pub(super) fn read_users(env: &Environment) -> Result<(SettingsSource, Vec<PathBuf>)> {
    let Some(directory) = env.config_dir() else {
        return Ok(Default::default());
    };
    let path = directory.join("config.toml");
    let read = || {
        let text = files::if_present(files::read_text(&path, MAX_BYTES))?.unwrap_or_default();
        let file = from_toml::<ConfigFile>(&text)?;
        // It would name something else in each directory, and so let a target choose.
        let is_relative = |path: &&PathBuf| path.is_relative() && !path.starts_with("~");
        for (key, paths) in [("mounts", &file.mounts), ("checks_dirs", &file.checks_dirs)] {
            if let Some(path) = paths.iter().find(is_relative) {
                let path = path.display();
                bail!("`{path}` under `{key}` must start with `/` or `~/`");
            }
        }
        let checks_dirs = file.checks_dirs.clone();
        match file.split() {
            (_, Some(key)) => bail!("`{key}` belongs in a project's {FILE_NAME}"),
            (source, None) => Ok((source, checks_dirs)),
        }
    };
    read().with_context(|| format!("cannot use `{}`", path.display()))
}

/// An error names the line at fault, and quotes it.
pub fn from_toml<T: de::DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = line_at_fault(text, &error);
        let source = text.lines().nth(line - 1).unwrap_or_default();
        // It cannot be seen, and the parser blames something else.
        let unseen = match source.contains('\u{a0}') {
            true => "; the line has a no-break space",
            false => "",
        };
        let (source, message) = (source.trim(), error.message());
        anyhow!("line {line}, `{source}`: {message}{unseen}")
    })
}

/// Counted from 1.
pub fn line_at_fault(text: &str, error: &toml::de::Error) -> usize {
    let before = error.span().and_then(|span| text.get(..span.start));
    before.unwrap_or_default().matches('\n').count() + 1
}

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);
    match humantime::parse_duration(&text.to_ascii_lowercase()) {
        Ok(timeout) if !timeout.is_zero() && timeout <= LONGEST => Ok(timeout),
        _ => Err("expected a time with its unit, such as `90s` or `20m`, of at most 7 days".into()),
    }
}

pub fn parse_memory(text: &str) -> Result<ByteSize, String> {
    match text.trim().parse() {
        Ok(size) if (ByteSize::mib(16)..=ByteSize::tib(1)).contains(&size) => Ok(size),
        _ => Err(
            "expected a size with its unit, such as `512MiB` or `2GiB`, from 16MiB to 1TiB".into(),
        ),
    }
}

pub fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim().trim_end_matches('%').parse().ok();
    percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or_else(|| "expected a percentage from 0 to 100".into())
}

pub fn parse_dollars(text: &str) -> Result<Dollars, &'static str> {
    text.trim().parse().unwrap_or(f64::NAN).try_into()
}

pub fn parse_passes(text: &str) -> Result<u8, String> {
    let passes = text.trim().parse().ok();
    passes
        .filter(|passes| (1..=MAX_PASSES).contains(passes))
        .ok_or_else(|| format!("expected a number of passes from 1 to {MAX_PASSES}"))
}

fn passes<'de, D: Deserializer<'de>>(source: D) -> Result<Option<u8>, D::Error> {
    parse_passes(&i64::deserialize(source)?.to_string())
        .map(Some)
        .map_err(de::Error::custom)
}

fn percent<'de, D: Deserializer<'de>>(source: D) -> Result<Option<f64>, D::Error> {
    parse_percent(&f64::deserialize(source)?.to_string())
        .map(Some)
        .map_err(de::Error::custom)
}

fn parsed<'de, D: Deserializer<'de>, T, E: Display>(
    source: D,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>, D::Error> {
    parse(&String::deserialize(source)?)
        .map(Some)
        .map_err(de::Error::custom)
}

fn timeout<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    parsed(source, parse_timeout)
}

fn memory<'de, D: Deserializer<'de>>(source: D) -> Result<Option<ByteSize>, D::Error> {
    parsed(source, parse_memory)
}

fn name<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    parsed(source, |name| match name.trim() {
        "" => Err("expected a name; leave the key out for the default"),
        name => Ok(name.to_owned()),
    })
}

/// One of a flag's values, in any letter case.
pub fn word<'de, D: Deserializer<'de>, T: ValueEnum + Display>(
    source: D,
) -> Result<Option<T>, D::Error> {
    parsed(source, |word| {
        T::from_str(word.trim(), true).map_err(|_| {
            let known: Vec<_> = T::value_variants()
                .iter()
                .map(|value| format!("`{value}`"))
                .collect();
            format!("expected one of {}", known.join(", "))
        })
    })
}

fn globs<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    let patterns: Vec<_> = Vec::<String>::deserialize(source)?
        .iter()
        .map(|pattern| pattern.trim().to_owned())
        .collect();
    Globs::new(&patterns).map_err(de::Error::custom)?;
    Ok(patterns)
}

pub fn version<'de, D: Deserializer<'de>>(source: D) -> Result<(), D::Error> {
    match u32::deserialize(source)? {
        1 => Ok(()),
        _ => Err(de::Error::custom(
            "this doublecheck reads version 1 only; write `version = 1`, or upgrade doublecheck",
        )),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_no_break_space_on_the_line_at_fault_is_named() {
        let error = |text| {
            super::from_toml::<toml::Table>(text)
                .unwrap_err()
                .to_string()
        };
        assert!(error("version =\u{a0}1").ends_with("the line has a no-break space"));
        assert!(!error("a = '\u{a0}'\nversion = x").contains("no-break"));
    }
}

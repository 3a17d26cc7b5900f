//! A case: a tiny project, and what a check should and should not flag in it. A check's cases are
//! the TOML files in the `NAME.cases` folder beside it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::check::{CheckFile, find_quote};
use doublecheck_core::workspace::{Revision, Target, config, files};

pub const MAX_CASE_BYTES: u64 = 1 << 20;

/// A case as it is written: some files, and what a check should say of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseFile {
    #[serde(default = "first_version")]
    pub version: u32,
    /// For whoever reads the case. The agent never sees it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub why: String,
    /// What `--context` would say.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub context: String,
    /// Each must be found, and any other finding is a false alarm.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flag: Vec<CasePlace>,
    /// If there are any, only a finding at one of these is a false alarm: the rest is not vouched for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spare: Vec<CasePlace>,
    /// Nothing is vouched for but `flag` and `spare`, as in real code, which may have further faults.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_others: bool,
    pub files: BTreeMap<String, String>,
}

fn first_version() -> u32 {
    1
}

/// A place in a case that must be flagged or spared.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CasePlace {
    pub path: String,
    /// The lines that count. With none, all of the file does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    /// Which occurrence of the quote, by its first line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

/// The folder of a check's cases.
pub fn folder_of(check: &CheckFile) -> PathBuf {
    let in_own_folder = check
        .path
        .file_stem()
        .is_some_and(|stem| stem != &*check.name);
    let directory = check
        .path
        .ancestors()
        .nth(if in_own_folder { 2 } else { 1 })
        .unwrap_or(&check.path);
    directory.join(format!("{}.cases", check.name))
}

/// A check's cases, by name.
pub fn load(target: &Target, check: &CheckFile) -> Result<Vec<(String, CaseFile)>> {
    let folder = target.resolve(&folder_of(check))?;
    let mut cases = Vec::new();
    for name in Revision::Working.list(&folder)?.unwrap_or_default() {
        let path = folder.join(&name);
        if path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            && !name.as_encoded_bytes().starts_with(b".")
        {
            let read =
                || CaseFile::parse(&files::read_text(&target.resolve(&path)?, MAX_CASE_BYTES)?);
            let case =
                read().with_context(|| format!("cannot use the case `{}`", path.display()))?;
            cases.push((
                path.file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned(),
                case,
            ));
        }
    }
    Ok(cases)
}

impl CaseFile {
    fn parse(text: &str) -> Result<Self> {
        let case: Self = config::from_toml(text)?;
        case.validate().and(Ok(case))
    }

    pub fn to_toml(&self) -> String {
        toml::to_string_pretty(self).expect("a case has only tables and text")
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.version == 1,
            "it has version {}, and this doublecheck reads 1",
            self.version
        );
        ensure!(
            self.files.values().any(|text| !text.trim().is_empty()),
            "it has no file with anything in it"
        );
        for path in self.files.keys() {
            let plain = |part: &str| {
                !matches!(&*part.to_ascii_lowercase(), "" | "." | ".." | ".git")
                    && part.len() <= 255
                    && !part.contains(char::is_control)
            };
            // As a file, it would show the agent the answer.
            ensure!(
                !["why", "context", "path", "quote"].contains(&&**path),
                "the key `{path}` stands under `[files]`, where it would be read as a file's name; move it above that line"
            );
            ensure!(
                path.split('/').all(plain),
                "`{path}` must be a plain relative path"
            );
            ensure!(
                !self
                    .files
                    .keys()
                    .any(|other| other.starts_with(&format!("{path}/"))),
                "`{path}` is both a file and a folder"
            );
        }
        self.flag
            .iter()
            .chain(&self.spare)
            .try_for_each(|place| self.lines_of(place).map(drop))
    }

    /// Numbered from 1.
    pub fn lines_of(&self, place: &CasePlace) -> Result<RangeInclusive<usize>> {
        let text = self
            .files
            .get(&place.path)
            .with_context(|| format!("`{}` is not one of its files", place.path))?;
        let Some(quote) = &place.quote else {
            ensure!(
                place.line.is_none(),
                "a `line` in `{}` needs a `quote`",
                place.path
            );
            return Ok(1..=usize::MAX);
        };
        let mut found = find_quote(text, quote);
        let several = found.len() > 1;
        found.retain(|lines| !several || place.line == Some(lines.start() + 1));
        ensure!(
            !several || !found.is_empty(),
            "`{quote}` is in `{}` more than once; quote more, or give its `line`",
            place.path
        );
        let lines = found
            .first()
            .with_context(|| format!("`{quote}` is not in `{}`", place.path))?;
        Ok(lines.start() + 1..=lines.end() + 1)
    }

    /// Tells whether two evals ran the same case.
    pub fn hash(&self) -> String {
        let scored = Self {
            why: String::new(),
            ..self.clone()
        };
        blake3::hash(scored.to_toml().as_bytes()).to_hex()[..16].to_owned()
    }

    /// Writes the files alone.
    pub fn lay_out(&self, root: &Path) -> Result<()> {
        self.files
            .iter()
            .try_for_each(|(path, text)| files::write_atomic(&root.join(path), text.as_bytes()))
    }
}

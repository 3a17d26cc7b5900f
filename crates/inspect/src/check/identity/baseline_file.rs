//! The baseline that a project commits: a line of JSON for each place of a known finding. No line
//! depends on another or on their order, so whatever git makes of two versions can be read.

use std::collections::HashSet;
use std::path::{Component, Path};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};

use doublecheck_core::types::anchor::Anchor;
use doublecheck_core::types::life::Basis;
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::one_line;
use doublecheck_core::types::{CheckId, Finding, Fingerprint, RelativePath, Severity, hinted};
use doublecheck_core::workspace::{Revision, Target, config};

pub const BASELINE_FILE: &str = ".agents/baseline.jsonl";
/// Tells git to merge the baseline by keeping the lines of both sides.
pub const BASELINE_ATTRIBUTES_FILE: &str = ".agents/.gitattributes";
const VERSION: u64 = 1;
const MAX_BYTES: u64 = 32 << 20;
const MAX_TEXT_CHARS: usize = 200;

/// The findings that a project has accepted for now.
#[derive(Default, PartialEq)]
pub struct BaselineFile {
    /// Sorted by place, and each once.
    pub entries: Vec<BaselineEntry>,
}

/// One place of a known finding.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BaselineEntry {
    pub path: RelativePath,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_line: Option<u32>,
    pub check: CheckId,
    #[serde(deserialize_with = "config::word")]
    severity: Option<Severity>,
    title: String,
    pub id: Fingerprint,
    /// The start of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    quote: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    fileless: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    anchor: Option<Anchor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    basis: Option<Basis>,
}

impl BaselineEntry {
    /// `root` is where the project was when this was found.
    pub fn new(check: &str, finding: &Finding, root: &str) -> Self {
        // Redaction cannot know every secret, and a finding that is about one quotes it.
        static ABOUT_A_SECRET: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)secret|passw|credential|token|key").expect("it is a valid pattern")
        });
        let is_harmless = |quote: &&String| {
            let texts = [check, &finding.title, quote];
            !texts.iter().any(|text| ABOUT_A_SECRET.is_match(text))
                && !quote.contains(root)
                && redact(quote) == **quote
        };
        // With no mark of the cut, since it must still be found in its file.
        let start = |quote: &String| {
            let words = one_line(quote, usize::MAX);
            words.chars().take(MAX_TEXT_CHARS).collect()
        };
        let title = finding.title.replace(&format!("{root}/"), "");
        Self {
            path: finding.path.clone(),
            line: finding.line,
            end_line: finding.end_line.filter(|end| Some(*end) != finding.line),
            check: check.into(),
            severity: Some(finding.severity),
            title: one_line(&redact(&title.replace(root, ".")), MAX_TEXT_CHARS),
            id: finding.fingerprint.clone(),
            quote: finding.quote.as_ref().filter(is_harmless).map(start),
            fileless: finding.fileless,
            anchor: finding.anchor.clone(),
            basis: finding.basis.clone(),
        }
    }

    pub fn finding(&self) -> Finding {
        Finding {
            line: self.line,
            end_line: self.end_line.or(self.line),
            severity: self.severity.unwrap_or_default(),
            quote: self.quote.clone(),
            fileless: self.fileless,
            anchor: self.anchor.clone(),
            basis: self.basis.clone(),
            ..Finding::new(&self.id, &self.path, &one_line(&self.title, MAX_TEXT_CHARS))
        }
    }

    /// Two entries with one key are versions of one entry.
    pub fn key(&self) -> (CheckId, Fingerprint) {
        (self.check.clone(), self.id.clone())
    }

    /// `None` for a blank line, and for one that gives the version.
    fn parse(line: &str) -> Result<Option<Self>> {
        let line = line.trim();
        if line.is_empty() {
            return Ok(None);
        }
        let markers = ["<<<<<<<", "|||||||", "=======", ">>>>>>>"];
        if markers.iter().any(|marker| line.starts_with(marker)) {
            bail!(hinted(
                "it is a marker of a merge conflict",
                "keep the lines of both sides and delete the markers; an entry may be there twice"
            ));
        }
        let damaged = |why: String| {
            hinted(
                format!("it is not an entry: {}", one_line(&why, 200)),
                "restore the line from git or delete it; `--no-baseline` runs without the file",
            )
        };
        let value: serde_json::Value = serde_json::from_str(line)
            .map_err(|error| damaged(format!("its JSON breaks at column {}", error.column())))?;
        if let Some(version) = value.get("version").and_then(|it| it.as_u64()) {
            ensure!(
                version == VERSION,
                hinted(
                    format!("this doublecheck reads only version {VERSION} of the file"),
                    "upgrade doublecheck"
                )
            );
            if value == serde_json::json!({"version": VERSION}) {
                return Ok(None);
            }
        }
        let mut entry = Self::deserialize(value).map_err(|error| damaged(error.to_string()))?;
        entry.id = entry.id.trim().to_ascii_lowercase().into();
        let is_id = (1..=64).contains(&entry.id.len())
            && entry.id.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(is_id, damaged("its `id` is not hexadecimal".into()));
        let is_inside = |path: &str| {
            let mut parts = Path::new(path).components();
            !path.is_empty()
                && parts.all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
        };
        let mut others = entry.basis.iter().flat_map(|it| it.rests_on.keys());
        ensure!(
            is_inside(&entry.path) && others.all(|path| is_inside(path)),
            damaged("it names a path outside the project".into())
        );
        Ok(Some(entry))
    }
}

impl BaselineFile {
    /// Of the entries that share a key, the first is kept.
    pub fn new(mut entries: Vec<BaselineEntry>) -> Self {
        let mut keys = HashSet::new();
        entries.retain(|entry| keys.insert(entry.key()));
        entries.sort_by_cached_key(|it| (it.path.clone(), it.line, it.key()));
        Self { entries }
    }

    /// Whether a path is meant for a file of this kind, rather than for a run.
    pub fn is_named_by(path: &Path) -> bool {
        (path.extension()).is_some_and(|it| it.eq_ignore_ascii_case("jsonl"))
    }

    /// `None` if there is no such file.
    pub fn read_text(target: &Target, revision: Revision, path: &Path) -> Result<Option<String>> {
        let real = revision.resolve_in(target, &std::path::absolute(path)?)?;
        // An error may quote a value, which must not be one of a secret file.
        ensure!(
            Self::is_named_by(&real),
            "it is a symbolic link to something that is not a baseline"
        );
        revision.read_text(&real, MAX_BYTES)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut entries = Vec::new();
        for (line, number) in text.lines().zip(1..) {
            entries.extend(BaselineEntry::parse(line).with_context(|| format!("line {number}"))?);
        }
        Ok(Self::new(entries))
    }

    /// A blank line follows each entry, because git takes edits to adjacent lines for a conflict.
    pub fn render(&self) -> Result<String> {
        let mut text = format!("{{\"version\":{VERSION}}}\n");
        for entry in &self.entries {
            text += &format!("\n{}\n", serde_json::to_string(entry)?);
        }
        match text.len() as u64 <= MAX_BYTES {
            true => Ok(text),
            false => Err(anyhow!("it would be larger than the limit of 32 MiB")),
        }
    }

    /// The text without some entries. Every other line stays, blank ones too, so that two branches
    /// which prune neighbouring entries merge, and neither entry comes back.
    pub fn without(text: &str, is_dropped: impl Fn(&BaselineEntry) -> bool) -> String {
        let stays =
            |line: &&str| !matches!(BaselineEntry::parse(line), Ok(Some(it)) if is_dropped(&it));
        text.split_inclusive('\n').filter(stays).collect()
    }

    pub fn findings_of(&self, check: &str) -> Vec<Finding> {
        let entries = self.entries.iter().filter(|it| it.check == check);
        entries.map(BaselineEntry::finding).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_finding_is_one_line_and_reads_back(name in "(?s)[^/.]{1,20}", title in "(?s).{0,300}", line: Option<u32>) {
            let finding = Finding { line, quote: Some(title.clone()), ..Finding::new("ab", &name, &title) };
            let file = BaselineFile::new(vec![BaselineEntry::new("errors", &finding, "/project")]);
            let text = file.render().unwrap();
            prop_assert_eq!(text.lines().count(), 3);
            prop_assert!(BaselineFile::parse(&text.repeat(2)).unwrap() == file);
        }
    }
}

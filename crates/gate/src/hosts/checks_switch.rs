//! Turns `hooks.checks` on in a project's config, and leaves its other settings and comments alone.

use anyhow::Result;
use toml_edit::{DocumentMut, value};

use super::file::HostFile;
use super::newline_of;
use doublecheck_core::types::hinted;
use doublecheck_core::workspace::{Target, config};

const SETTING: &str = "checks = true # At each stop, a model checks what the turn changed.";

/// A project's config with `hooks.checks` set, not yet written.
pub struct ChecksSwitch {
    file: HostFile,
    pub text: String,
}

impl ChecksSwitch {
    /// `starter` stands in for a config that is missing.
    pub fn read(target: &Target, starter: &str) -> Result<Self> {
        let file = HostFile::read(target.resolve(&target.root.join(config::FILE_NAME))?)?;
        let text = with_checks(file.text.as_deref().unwrap_or(starter))?;
        Ok(Self { file, text })
    }

    pub fn apply(&self) -> Result<super::HostFileResult> {
        Ok(super::set(&self.file, Some(&self.text))?.1)
    }
}

/// The text with `hooks.checks = true`, unless it sets that key either way.
pub fn with_checks(text: &str) -> Result<String> {
    let mut wanted: toml::Table = config::from_toml(text)?;
    let hooks = wanted.entry("hooks").or_insert(toml::Table::new().into());
    match hooks.as_table_mut() {
        Some(hooks) if !hooks.contains_key("checks") => hooks.insert("checks".into(), true.into()),
        _ => return Ok(text.into()),
    };
    let newline = newline_of(text);
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    // Under the table's header, or under the starter's, which is a comment.
    let headers = (0..lines.len()).filter(|at| lines[*at].contains("[hooks]"));
    let under_header = headers.map(|at| {
        let (before, after) = (lines[..at].concat(), lines[at + 1..].concat());
        let header = match lines[at].trim_end() {
            "# [hooks]" => "[hooks]",
            header => header,
        };
        format!("{before}{header}{newline}{SETTING}{newline}{after}")
    });
    let gap = newline.repeat(match text {
        "" => 0,
        _ if text.ends_with('\n') => 1,
        _ => 2,
    });
    let at_end = format!("{text}{gap}[hooks]{newline}{SETTING}{newline}");
    // For a table that is written inline or with dotted keys.
    let mut document: DocumentMut = text.parse()?;
    document["hooks"]["checks"] = value(true);
    let rewritten = Vec::from_iter(document.to_string().lines()).join(newline) + newline;
    let is_right = |text: &String| toml::from_str(text).is_ok_and(|it: toml::Table| it == wanted);
    let mut ways = under_header.chain([at_end, rewritten]);
    ways.find(is_right).ok_or_else(|| {
        hinted(
            format!("cannot add `hooks.checks` to {}", config::FILE_NAME),
            "set it to `true` or `false` there yourself, and run this again",
        )
    })
}

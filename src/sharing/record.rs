//! `.agents/checks.lock`, version 1: where copied checks came from, and what they were then. It is
//! committed, so it is the target's word.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::address::Address;
use super::content::is_plain_path;
use doublecheck_core::types::hinted;
use doublecheck_core::workspace::{Target, config, files};

pub const FILE: &str = ".agents/checks.lock";
const HEADER: &str = "# Written by `doublecheck checks add` for `checks update`. Commit it.\n";
const VERSION: i64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    version: i64,
    #[serde(default, rename = "source")]
    pub sources: Vec<Source>,
}

/// One place that checks were copied from.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// A URL without credentials, or a path from the project.
    pub from: String,
    /// The branch that it follows. With neither this nor `pin`, it follows the default one.
    pub branch: Option<String>,
    /// The tag or commit that was asked for. It stays at `commit`.
    pub pin: Option<String>,
    pub commit: Option<String>,
    /// By path in the checks directory: the id of the source's version that the project's is based on.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
}

impl Source {
    /// What to fetch for an update.
    pub fn address(&self) -> Result<Address> {
        let revision = match &self.pin {
            Some(pin) => self.commit.as_ref().or(Some(pin)),
            None => self.branch.as_ref(),
        };
        Address::new(&self.from, revision.map(String::as_str))
    }
}

impl Record {
    /// With no file, it is empty.
    pub fn read(target: &Target) -> Result<Self> {
        let read = || {
            let path = target.root.join(FILE);
            ensure!(!path.is_symlink(), "it is a symbolic link");
            let text = files::read_text(&target.resolve(&path)?, config::MAX_BYTES);
            match files::if_present(text)? {
                Some(text) => Self::parse(&text),
                None => Ok(Self {
                    version: VERSION,
                    sources: Vec::new(),
                }),
            }
        };
        read().with_context(|| format!("cannot use `{FILE}`"))
    }

    pub fn parse(text: &str) -> Result<Self> {
        // The line is not quoted, because someone may have put a token into a URL.
        let fault = |error: toml::de::Error| {
            let line = config::line_at_fault(text, &error);
            hinted(
                format!("line {line}: {}", error.message()),
                "mend that line, or restore the file from git",
            )
        };
        // A later version may have other keys.
        let table: toml::Table = toml::from_str(text).map_err(fault)?;
        let version = table.get("version").and_then(toml::Value::as_integer);
        if let Some(version) = version.filter(|version| *version != VERSION) {
            let message = format!("it has version {version}, and this doublecheck reads {VERSION}");
            return Err(hinted(message, "upgrade doublecheck"));
        }
        let mut record: Self = toml::from_str(text).map_err(fault)?;
        let mut seen = BTreeSet::new();
        for (index, source) in record.sources.iter_mut().enumerate() {
            let number = index + 1;
            let address = source
                .address()
                .with_context(|| format!("source {number}"))?;
            if let super::address::Place::Url { public, .. } = address.place {
                source.from = public;
            }
            ensure!(
                seen.insert(source.from.clone()),
                "source {number} repeats an earlier one"
            );
            for (path, id) in &mut source.files {
                id.make_ascii_lowercase();
                let is_id = id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
                if !is_id || !is_plain_path(path) {
                    return Err(anyhow!(
                        "source {number} has a malformed entry for `{path}`"
                    ));
                }
            }
        }
        Ok(record)
    }

    pub fn write(&mut self, target: &Target) -> Result<()> {
        self.sources.sort_by(|a, b| a.from.cmp(&b.from));
        let text = HEADER.to_owned() + &toml::to_string(self)?;
        ensure!(
            text.len() as u64 <= config::MAX_BYTES,
            "`{FILE}` would be larger than the limit of 1 MiB"
        );
        let path = target.resolve(&target.root.join(FILE))?;
        match files::read_text(&path, config::MAX_BYTES) {
            Ok(old) if old == text => Ok(()),
            _ => files::write_atomic(&path, text.as_bytes()),
        }
    }
}

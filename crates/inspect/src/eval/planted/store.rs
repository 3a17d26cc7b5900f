//! Keeps each try at planting in a file of its own, in the project's local state, which no sandbox shows.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::plant::{Attempt, Plant, patch, short_hash};
use doublecheck_core::types::hinted;
use doublecheck_core::workspace::{Revision, Target, files};

const MAX_ATTEMPT_BYTES: u64 = 8 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// The tries for one check, whatever its wording.
pub struct PlantStore {
    pub folder: PathBuf,
}

impl PlantStore {
    pub fn of(target: &Target, check: &str) -> Result<Self> {
        let folder =
            target.state_path(&format!("plants/{}", utf8_percent_encode(check, ESCAPED)))?;
        ensure!(
            !target.tracks(&folder)?,
            hinted(
                format!(
                    "the planted faults in `{}` are committed to the target, so they are not trusted",
                    folder.display()
                ),
                "take them out of git with `git rm -r --cached`, or delete them"
            )
        );
        Ok(Self { folder })
    }

    pub fn read(&self) -> Result<Vec<Attempt>> {
        let names = Revision::Working.list(&self.folder)?.unwrap_or_default();
        let paths = names.iter().map(|name| self.folder.join(name));
        let read = |path: PathBuf| {
            read_attempt(&path).map_err(|error| {
                hinted(
                    format!("cannot use the planted fault `{}`: {error}", path.display()),
                    "delete that file to have it planted again",
                )
            })
        };
        let is_attempt = |path: &PathBuf| path.extension().is_some_and(|it| it == "json");
        paths.filter(is_attempt).map(read).collect()
    }

    /// It takes the place of an earlier try on the same content of that file.
    pub fn keep(&self, attempt: &Attempt) -> Result<()> {
        let name = short_hash(&[&attempt.path, &attempt.original]);
        let path = self.folder.join(format!("{name}.json"));
        files::write_atomic(&path, &serde_json::to_vec_pretty(attempt)?)
    }

    /// For people. Nothing reads it back.
    pub fn keep_diff(&self, plant: &Plant, target: &Target) -> Result<()> {
        let diff = patch(&plant.path, &plant.original, &plant.text, target).diff(&target.prefix());
        let path = self.folder.join(format!("{}.diff", plant.id));
        files::write_atomic(&path, diff.as_bytes())
    }
}

fn read_attempt(path: &Path) -> Result<Attempt> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    ensure!(!path.is_symlink(), "it is a symbolic link");
    let text = files::read_text(path, MAX_ATTEMPT_BYTES)?;
    let Versioned { version } = serde_json::from_str(&text)?;
    ensure!(
        version == Attempt::VERSION,
        "it has version {version}, and this doublecheck reads {}",
        Attempt::VERSION
    );
    Ok(serde_json::from_str(&text)?)
}

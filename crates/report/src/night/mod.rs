//! The morning page: one sweep's results in every form, all made from a redacted night.

mod attribution;
mod html;
mod markdown;
mod plot;
mod rules;
mod runs;
mod text;
mod verdict;

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::text::TerminalStyle;
use super::{Redacted, github, published, sarif};
use doublecheck_core::types::night::Night;
use doublecheck_core::types::redact::Redact;
use doublecheck_core::workspace::files;

/// A night that is fit to publish.
pub struct NightPage(Night);

impl std::ops::Deref for NightPage {
    type Target = Night;

    fn deref(&self) -> &Night {
        &self.0
    }
}

impl NightPage {
    pub fn new(night: Night) -> Self {
        Self(night.redacted())
    }

    pub fn json(&self) -> Vec<u8> {
        published::json(&self.0).into_bytes()
    }

    pub fn html(&self) -> Result<String> {
        html::render(self)
    }

    pub fn markdown(&self, max_bytes: usize) -> String {
        markdown::render(self, max_bytes)
    }

    pub fn text(&self, terminal: TerminalStyle) -> String {
        text::render(self, terminal)
    }

    /// The whole night as one run, whose target holds each repository under its name.
    pub fn as_run(&self) -> Redacted {
        runs::whole(self)
    }

    /// Writes `index.html`, `summary.md`, `night.json` and `sarif/`.
    pub fn write(&self, directory: &Path) -> Result<()> {
        let write = |name, bytes: &[u8]| update(&directory.join(name), bytes);
        let pages = || {
            write("night.json", &self.json())?;
            let summary = self.markdown(github::MAX_SUMMARY_BYTES);
            write("summary.md", summary.as_bytes())?;
            write("index.html", self.html()?.as_bytes())
        };
        let (pages, sarif) = rayon::join(pages, || self.write_sarif(&directory.join("sarif")));
        pages.and(sarif)
    }

    fn write_sarif(&self, directory: &Path) -> Result<()> {
        let cannot = |verb, path: &Path| format!("cannot {verb} `{}`", path.display());
        fs::create_dir_all(directory).with_context(|| cannot("create", directory))?;
        let written = self.repositories.par_iter().map(|repository| {
            let name = OsString::from(format!("{}.sarif", repository.slug));
            let sarif = sarif::render(&runs::of_repository(self, repository));
            update(&directory.join(&name), sarif.as_bytes()).map(|()| name)
        });
        let written: HashSet<_> = written.collect::<Result<_>>()?;
        for entry in fs::read_dir(directory).with_context(|| cannot("list", directory))? {
            let entry = entry.with_context(|| cannot("list", directory))?;
            let (name, path) = (entry.file_name(), entry.path());
            if name.as_encoded_bytes().ends_with(b".sarif") && !written.contains(&name) {
                fs::remove_file(&path).with_context(|| cannot("remove", &path))?;
            }
        }
        Ok(())
    }
}

/// A file that has not changed keeps its time, so that a script can upload only the others.
fn update(path: &Path, bytes: &[u8]) -> Result<()> {
    match files::read(path, bytes.len() as u64) {
        Ok(old) if old == bytes => Ok(()),
        _ => files::write_atomic(path, bytes),
    }
}

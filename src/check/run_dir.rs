//! A run's directory.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::model::{Run, hinted};
use crate::workspace::files;

pub const RUN_FILE: &str = "run.json";

pub struct RunDir {
    pub path: PathBuf,
}

impl RunDir {
    /// Named for `start` in local time. A second run in one second gets a suffix, which sorts later.
    pub fn create(output: &Path, start: &jiff::ZonedDateTime) -> Result<Self> {
        let create = || {
            fs::create_dir_all(output)?;
            let stamp = start.strftime("%Y-%m-%d-%H%M%S");
            for rank in 1..1000 {
                let path = output.join(if rank == 1 {
                    stamp.to_string()
                } else {
                    format!("{stamp}-{rank:03}")
                });
                match fs::create_dir(&path) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                    made => return made.map(|()| Self { path }),
                }
            }
            Err(ErrorKind::AlreadyExists.into())
        };
        create().map_err(|error: std::io::Error| {
            hinted(
                format!(
                    "cannot create a run directory in `{}`: {error}",
                    output.display()
                ),
                "name another place with `--output`",
            )
        })
    }

    pub fn name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub fn stream_file(&self, label: &str) -> PathBuf {
        self.path.join(format!("{label}.stream.jsonl"))
    }

    /// Gives the report's path inside the directory.
    pub fn write_report(&self, check: &str, report: &[u8]) -> Result<String> {
        let name = format!("{check}.md");
        files::write_atomic(&self.path.join(&name), report)?;
        Ok(name)
    }

    pub fn write_run(&self, run: &Run) -> Result<()> {
        files::write_atomic(&self.path.join(RUN_FILE), &run.to_json())
    }
}

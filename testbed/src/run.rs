//! A run directory, read as a user's script would read it.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

/// One `OUTPUT/<timestamp>` directory.
#[derive(Clone, Debug)]
pub struct Run {
    pub dir: PathBuf,
}

impl Run {
    /// The runs under `output`, sorted by name; none if it does not exist.
    pub fn all_in(output: &Path) -> Vec<Self> {
        let names = file_names(output)
            .into_iter()
            .filter(|name| !name.starts_with('.'));
        names
            .map(|name| Self {
                dir: output.join(name),
            })
            .collect()
    }

    /// The names of its files, sorted.
    pub fn files(&self) -> Vec<String> {
        file_names(&self.dir)
    }

    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        match fs::read(self.dir.join(file)) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => panic!("cannot read {file} (of {:?}): {error}", self.files()),
        }
    }

    #[track_caller]
    pub fn report(&self, check: &str) -> String {
        self.read(&format!("{check}.md"))
    }

    /// `run.json`
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.read("run.json")).expect("run.json is JSON")
    }

    /// The checks' names, in the order of `run.json`.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        let name = |check: &Value| check["name"].as_str().expect("a name").to_owned();
        self.checks().iter().map(name).collect()
    }

    /// A check's entry in `run.json`.
    #[track_caller]
    pub fn check(&self, name: &str) -> Value {
        match self
            .checks()
            .into_iter()
            .find(|check| check["name"] == name)
        {
            Some(check) => check,
            None => panic!("no check `{name}` in {:#}", self.json()),
        }
    }

    /// Asserts a check's status, and gives its `reason` (empty if it has none).
    #[track_caller]
    pub fn expect_status(&self, name: &str, status: &str) -> String {
        let check = self.check(name);
        assert_eq!(check["status"], status, "{check:#}");
        check["reason"].as_str().unwrap_or_default().into()
    }

    #[track_caller]
    fn checks(&self) -> Vec<Value> {
        self.json()["checks"]
            .as_array()
            .expect("a list of checks")
            .clone()
    }
}

pub(crate) fn file_names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    names.sort();
    names
}

//! `.agents/dismissed.toml`: findings that someone has called false alarms. Like the checks, it comes
//! from the merge-base under `--base`.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::model::{CheckResult, FindingState};
use crate::workspace::{Revision, Target, config, files};

pub const DISMISSED_FILE: &str = ".agents/dismissed.toml";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dismissals {
    version: Option<u32>,
    finding: Vec<Dismissal>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dismissal {
    pub fingerprint: String,
    /// These two are for the file's reader.
    #[serde(default)]
    pub check: String,
    #[serde(default)]
    pub path: String,
    pub reason: String,
}

impl Dismissals {
    pub fn read(target: &Target, revision: Revision) -> Result<Self> {
        let read = || {
            let read: Self = config::from_toml(&revision.read_toml(target, DISMISSED_FILE)?)?;
            ensure!(
                read.version.is_none_or(|version| version == 1),
                "this doublecheck reads version 1 of it"
            );
            Ok(read)
        };
        read().with_context(|| format!("cannot use `{DISMISSED_FILE}`"))
    }

    pub fn add(&mut self, dismissal: Dismissal) {
        self.finding
            .retain(|earlier| earlier.fingerprint != dismissal.fingerprint);
        self.finding.push(dismissal);
    }

    pub fn write(mut self, target: &Target) -> Result<()> {
        self.version = Some(1);
        let text = format!(
            "# Written by `doublecheck dismiss`. Delete an entry to have its finding count again.\n{}",
            toml::to_string(&self)?
        );
        files::write_atomic(
            &target.resolve(&target.root.join(DISMISSED_FILE))?,
            text.as_bytes(),
        )
    }

    pub fn apply(&self, result: &mut CheckResult) {
        for finding in result
            .findings
            .iter_mut()
            .filter(|finding| finding.is_new())
        {
            let names_it = |dismissal: &&Dismissal| {
                let mut names = [&finding.fingerprint]
                    .into_iter()
                    .chain(&finding.former_fingerprint);
                names.any(|name| name.eq_ignore_ascii_case(dismissal.fingerprint.trim()))
            };
            if let Some(dismissal) = self.finding.iter().find(names_it) {
                (finding.state, finding.reason) = (
                    FindingState::Suppressed,
                    Some(format!("dismissed: {}", dismissal.reason)),
                );
            }
        }
    }
}

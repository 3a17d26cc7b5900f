//! `doublecheck doctor`: tries each part for real, and says how to mend what does not work. It
//! changes nothing in the target, and only [`live`] calls a model.

mod example;
mod hooks;
pub mod live;
mod reach;
mod setup;
mod skills;
mod work;

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use rustix::fs::{Access, access};
use serde::Serialize;

use doublecheck_core::types::redact::redact;
use doublecheck_core::types::{Environment, Hinted};
use doublecheck_core::workspace::Target;
use doublecheck_core::workspace::config::SettingsSource;
use doublecheck_gate::hosts;
use doublecheck_gate::project::Project;
use doublecheck_runtime::runner::EventSink;

pub const INSTALL_TEST_PROGRAM: &str =
    "install that program, or set `test.commands` in doublecheck.toml";

#[derive(Serialize)]
pub struct Diagnosis {
    pub subject: String,
    pub health: Health,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    /// It does not work, and the settings do not ask for it.
    Unused,
    /// `doublecheck check` would fail on it, or a host would silently go without it.
    Problem,
}

#[derive(Default)]
struct Diagnoses(Vec<Diagnosis>);

impl Diagnoses {
    /// An empty `fix` is none.
    fn add(&mut self, subject: &str, health: Health, detail: impl Into<String>, fix: &str) {
        self.0.push(Diagnosis {
            subject: subject.into(),
            health,
            detail: detail.into(),
            fix: (!fix.is_empty()).then(|| fix.into()),
        });
    }

    /// An error has this `health`, and the fix `otherwise` unless it brings its own.
    fn note(&mut self, subject: &str, health: Health, result: Result<String>, otherwise: &str) {
        match result {
            Ok(detail) => self.add(subject, Health::Ok, detail, ""),
            Err(error) => {
                let hinted = error.downcast_ref::<Hinted>();
                let fix = hinted.map_or(otherwise, |hinted| &hinted.hint);
                self.add(subject, health, format!("{error:#}"), fix);
            }
        }
    }

    fn warn(&mut self, subject: &str, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            self.add(subject, Health::Warning, warning, "");
        }
    }
}

/// `here` is the real path of the current folder.
pub async fn examine(
    target: &Target,
    here: &Path,
    flags: &SettingsSource,
    env: &Environment,
    events: EventSink,
) -> Result<Vec<Diagnosis>> {
    let (mut diagnoses, mut work) = (Diagnoses::default(), Diagnoses::default());
    let uses_gate = work::examine(&mut work, &target.root, here, env);
    setup::examine(&mut diagnoses, target, flags, uses_gate, env, &events).await?;
    // These quote commands, which may hold a secret.
    for diagnosis in &mut work.0 {
        if matches!(&*diagnosis.subject, "settings" | "test command" | "rules") {
            diagnosis.detail = redact(&diagnosis.detail);
        }
    }
    diagnoses.0.append(&mut work.0);
    Ok(diagnoses.0)
}

/// Says why a test command cannot start, if the program that it begins with is not found.
pub fn missing_test_program(command: &str, project: &Project) -> Option<String> {
    let alone = command.strip_prefix("env GOWORK=off ").unwrap_or(command);
    let program = hosts::first_word(alone, &project.root, &project.env)?;
    (!can_start(&program, project)).then(|| {
        let program = program.display();
        redact(&format!(
            "the test command `{command}` cannot start, because `{program}` was not found"
        ))
    })
}

/// Whether a shell at the project's root would find this program, builtin or keyword.
fn can_start(program: &Path, project: &Project) -> bool {
    if program.as_os_str().as_encoded_bytes().contains(&b'/') {
        let path = project.root.join(program);
        return path.is_file() && access(&path, Access::EXEC_OK).is_ok();
    }
    let asked = Command::new("/bin/sh")
        .args(["-c", r#"command -v "$1""#, "sh"])
        .arg(program)
        .env_clear()
        .envs(project.env.path("PATH").map(|path| ("PATH", path)))
        .current_dir(&project.root)
        .output();
    asked.is_ok_and(|output| output.status.success())
}

//! Puts `doublecheck hook` into the settings of the agents that people work with, and takes it out.
//! Every byte that is not ours stays, and a file that cannot be understood is not touched.

mod checks_switch;
mod entry;
mod file;
mod handler;
mod json;
mod patch;
mod settings;
mod trust;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use self::checks_switch::{ChecksSwitch, with_checks};
pub use self::entry::{HookEntry, Program, events, stop_timeout_secs};
use self::file::{HostFile, Receipt, folder_of};
pub use self::handler::{Handler, first_word};
pub use self::patch::PLUGIN_TIMEOUT_SECS;
pub use self::trust::Trust;
pub use crate::hook::Host;
use doublecheck_core::types::{Environment, hinted};
use doublecheck_core::workspace::files;
use doublecheck_core::workspace::policy::Policy;

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::json::JsonDocument;
    pub use super::patch::{install, list};
}

/// What happened to one file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostFileResult {
    Created,
    Updated,
    Deleted,
    Unchanged,
}

/// A host's settings, as they are now.
pub struct HostSettings<'a> {
    host: Host,
    file: HostFile,
    env: &'a Environment,
}

/// A change that has been worked out but not made, so that one bad file stops them all.
pub struct HostChange<'a> {
    settings: HostSettings<'a>,
    /// The new text; `None` to delete the file.
    text: Option<String>,
    action: Action,
}

enum Action {
    /// With the text that removal would leave, if that needs a receipt.
    Install(Option<String>),
    Remove {
        keep_folder: bool,
    },
}

impl<'a> HostSettings<'a> {
    /// `root` is the project's real path.
    pub fn read(host: Host, root: &Path, env: &'a Environment) -> Result<Self> {
        let path = match host {
            Host::Claude => within(root, ".claude/settings.json")?,
            Host::Codex => within(root, ".codex/hooks.json")?,
            Host::Dsh => {
                let home = env.directory("DSH_HOME", ".dsh").ok_or_else(|| {
                    hinted(
                        "cannot tell where DeepSeek Harness's home is",
                        "set `DSH_HOME`",
                    )
                })?;
                std::path::absolute(home)?.join("cordis.patch.yml")
            }
        };
        if path.is_symlink() && !path.exists() {
            let message = format!(
                "`{}` is a link to a file that does not exist",
                path.display()
            );
            return Err(hinted(
                message,
                "remove the link, or create the file that it points to",
            ));
        }
        let file = HostFile::read(path)?;
        Ok(Self { host, file, env })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// All of claude's or codex's file.
    pub fn document(&self) -> Result<serde_json::Value> {
        self.understood(settings::value(self.file.text()))
    }

    /// Whether the file that DeepSeek Harness's entry names is the plugin as we would write it.
    pub fn plugin_is_current(&self) -> Result<bool> {
        let path = folder_of(&self.file.path).join(patch::module(self.file.text())?);
        let path: PathBuf = path.components().collect();
        let text = HostFile::read(path.clone())?.text;
        let text = text.with_context(|| format!("the plugin `{}` is missing", path.display()))?;
        Ok(text == patch::PLUGIN)
    }

    /// Our entries in it.
    pub fn entries(&self) -> Result<Vec<HookEntry>> {
        self.understood(match self.host {
            Host::Dsh => patch::list(self.file.text()),
            _ => settings::list(self.file.text()),
        })
    }

    pub fn install(self, policy: &Policy, program: &Program) -> Result<HostChange<'a>> {
        let old = self.file.text();
        let text = self.understood(match self.host {
            Host::Dsh => patch::install(old, &program.path, entry::stop_timeout_secs(policy)),
            host => settings::install(old, &entry::entries(host, policy, program)),
        })?;
        let stripped = self.strip(&text)?;
        let is_empty = |mut entries: std::fs::ReadDir| entries.next().is_none();
        let comes_back = self.remainder(stripped.clone()) == self.file.text
            && !folder_of(&self.file.path).read_dir().is_ok_and(is_empty);
        let needs_receipt = !comes_back && self.entries()?.is_empty();
        Ok(HostChange {
            settings: self,
            text: Some(text),
            action: Action::Install(needs_receipt.then_some(stripped)),
        })
    }

    pub fn remove(self) -> Result<HostChange<'a>> {
        let (text, keep_folder) = if self.entries()?.is_empty() {
            (self.file.text.clone(), true)
        } else {
            let stripped = self.strip(self.file.text())?;
            match Receipt::find(&self.file.path, &stripped, self.env) {
                Some(receipt) => (receipt.original, true),
                None => (self.remainder(stripped), false),
            }
        };
        Ok(HostChange {
            settings: self,
            text,
            action: Action::Remove { keep_folder },
        })
    }

    fn strip(&self, text: &str) -> Result<String> {
        self.understood(match self.host {
            Host::Dsh => patch::remove(text),
            _ => settings::remove(text),
        })
    }

    /// What to leave of a file without our entries: nothing, if it is as we would have begun it.
    fn remainder(&self, stripped: String) -> Option<String> {
        let is_link = self.file.path.is_symlink();
        match self.host {
            Host::Dsh => (is_link || !stripped.is_empty()).then(|| patch::as_list(stripped)),
            _ => (is_link || stripped.replace('\r', "") != settings::BLANK).then_some(stripped),
        }
    }

    fn understood<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            hinted(
                format!("cannot use `{}`: {error:#}", self.file.path.display()),
                "mend the file and run this again; nothing was changed",
            )
        })
    }
}

impl HostChange<'_> {
    /// Each file's path, and what happened to it.
    pub fn apply(self) -> Result<Vec<(PathBuf, HostFileResult)>> {
        let HostSettings { host, file, env } = &self.settings;
        let folder = folder_of(&file.path);
        let plugin = (*host == Host::Dsh).then(|| HostFile::read(folder.join(patch::PLUGIN_FILE)));
        let plugin = plugin.transpose()?;
        let mut outcomes = Vec::new();
        // The settings never name a plugin that is not there.
        match &self.action {
            Action::Install(stripped) => {
                if let Some(stripped) = stripped {
                    Receipt::save(file, stripped, env)?;
                }
                if let Some(plugin) = &plugin {
                    outcomes.push(set(plugin, Some(patch::PLUGIN))?);
                }
                outcomes.push(set(file, self.text.as_deref())?);
            }
            Action::Remove { keep_folder } => {
                outcomes.push(set(file, self.text.as_deref())?);
                if let Some(plugin) = plugin.filter(|plugin| plugin.text.is_some()) {
                    outcomes.push(set(&plugin, None)?);
                }
                if !keep_folder {
                    files::delete_if_empty(folder)?;
                }
                Receipt::discard(&file.path, env)?;
            }
        }
        Ok(outcomes)
    }
}

fn set(file: &HostFile, text: Option<&str>) -> Result<(PathBuf, HostFileResult)> {
    let outcome = match (file.text.as_deref(), text) {
        (old, new) if old == new => HostFileResult::Unchanged,
        (_, None) => files::delete(&file.path).map(|()| HostFileResult::Deleted)?,
        (None, Some(text)) => file.write(text).map(|()| HostFileResult::Created)?,
        (Some(_), Some(text)) => file.write(text).map(|()| HostFileResult::Updated)?,
    };
    Ok((file.path.clone(), outcome))
}

/// A project's links must not lead our writes out of it.
fn within(root: &Path, relative: &str) -> Result<PathBuf> {
    let path = root.join(relative);
    for part in [folder_of(&path), &path] {
        if files::if_present(part.canonicalize())?.is_some_and(|real| !real.starts_with(root)) {
            return Err(hinted(
                format!(
                    "`{}` is a link that leads out of the project",
                    part.display()
                ),
                "replace the link with a copy of what it points to",
            ));
        }
    }
    Ok(path)
}

fn newline_of(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

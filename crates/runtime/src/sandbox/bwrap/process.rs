//! A running bubblewrap.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use rustix::fs::MemfdFlags;
use tokio::process::{Child, Command};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::arguments::Argument;
use super::masks;
use crate::sandbox::{Guest, keep_start};
use doublecheck_core::log::{self, command_line};
use doublecheck_core::types::{hinted, text};

/// How long killed processes may take to go.
const KILL_DEADLINE: Duration = Duration::from_secs(10);

const NAMESPACE_FIX: &str = "bubblewrap needs unprivileged user namespaces. On Ubuntu 24.04 and later, run \
    `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, \
    `sudo sysctl -w user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1`; in a container, start it with \
    `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`";

/// A running bubblewrap.
pub struct BwrapProcess {
    child: Child,
    /// The start of its standard error. The task ends when the last process inside has.
    stderr: AbortOnDropHandle<Vec<u8>>,
}

#[derive(Clone, Copy)]
enum Masking {
    Early,
    ByBubblewrap,
}

impl BwrapProcess {
    /// Not to be called on a blocking thread: `--die-with-parent` follows the thread, and those retire.
    pub fn spawn(bwrap: &Path, arguments: &[Argument]) -> Result<Self> {
        let is_early = |it: &Argument| matches!(it, Argument::Masks(..) | Argument::Layer { .. });
        // A system may allow user namespaces to bubblewrap alone, or have no overlay file system.
        if arguments.iter().any(is_early)
            && let Ok(process) = Self::start(bwrap, arguments, Masking::Early)
        {
            return Ok(process);
        }
        Self::start(bwrap, arguments, Masking::ByBubblewrap)
    }

    fn start(bwrap: &Path, arguments: &[Argument], masking: Masking) -> Result<Self> {
        // The files are inherited as they are: a `pre_exec` would make each spawn copy the host's
        // memory map. So no other jail may start while they are open.
        static SPAWNING: Mutex<()> = Mutex::new(());
        let _alone = SPAWNING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut command = Command::new(bwrap);
        let mut data = Vec::new();
        add(&mut command, arguments, masking, &mut data)?;
        tracing::debug!(target: log::SANDBOX, "{}", command_line(command.as_std()));
        let mut child = command
            .env_clear()
            .current_dir("/")
            // Ctrl-C must reach only the host, which still wants the partial report.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context("cannot run bwrap")?;
        let stderr = keep_start(child.stderr.take().context("stderr is piped")?);
        Ok(Self { child, stderr })
    }

    /// Gives it `grace` to end by itself, then kills it. Returns what it said, on one line.
    pub async fn end(mut self, grace: Duration) -> String {
        if timeout(grace, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
        let said = timeout(KILL_DEADLINE, self.stderr)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default();
        text::one_line(&String::from_utf8_lossy(&said), 500)
    }

    /// Its standard input and output are the guest's stream.
    pub fn into_guest(mut self, grace: Duration) -> Result<Guest> {
        let (output, input) = self
            .child
            .stdout
            .take()
            .zip(self.child.stdin.take())
            .context("both ends are piped")?;
        let teardown = async move {
            let said = self.end(grace).await;
            let about_namespaces = [
                "namespace",
                "uid map",
                "RTM_NEWADDR",
                "mount proc",
                "make / slave",
                "pivot_root",
            ];
            match said.starts_with("bwrap:")
                && about_namespaces.iter().any(|words| said.contains(words))
            {
                true => Some(hinted(said, NAMESPACE_FIX)),
                false => (!said.is_empty()).then(|| anyhow!(said)),
            }
        };
        Ok(Guest {
            stream: Box::new(tokio::io::join(output, input)),
            teardown: teardown.boxed(),
        })
    }
}

/// `data` gets the files that must stay open until the command has started.
fn add(
    command: &mut Command,
    arguments: &[Argument],
    masking: Masking,
    data: &mut Vec<File>,
) -> Result<()> {
    for argument in arguments {
        match argument {
            Argument::Word(word) => {
                command.arg(word);
            }
            Argument::Data(bytes) => {
                // In memory, so that a killed host leaves no file.
                let mut file = File::from(rustix::fs::memfd_create(
                    "doublecheck",
                    MemfdFlags::empty(),
                )?);
                file.write_all(bytes)?;
                file.rewind()?;
                command.arg(data.push_mut(file).as_raw_fd().to_string());
            }
            Argument::Masks(early, instead) => match masking {
                Masking::Early => masks::mount_before(command, early)?,
                Masking::ByBubblewrap => add(command, instead, masking, data)?,
            },
            Argument::Layer {
                overlay,
                with,
                instead,
            } => match masking {
                Masking::Early => {
                    overlay.mount_before(command);
                    add(command, with, masking, data)?
                }
                Masking::ByBubblewrap => add(command, instead, masking, data)?,
            },
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::sandbox::view::Mount;

    #[tokio::test]
    async fn masks_that_cannot_be_mounted_early_are_left_to_the_arguments() {
        let folder = tempfile::tempdir().unwrap();
        let [secret, gone] = ["secret", "gone"].map(|name| folder.path().join(name));
        fs::write(&secret, "planted").unwrap();
        let word = |word: &str| Argument::Word(word.into());
        let script = format!("echo \"$1: $(cat {})\" >&2", secret.display());
        // Where the system keeps user namespaces from this process, no mask can be mounted early.
        let probe = std::process::Command::new("unshare")
            .args(["--map-root-user", "--mount", "/bin/sh", "-c", ":"])
            .output()
            .expect("run unshare");
        let left = "instead: planted";
        let early = if probe.status.success() { ":" } else { left };
        for (mask, said) in [(&secret, early), (&gone, left)] {
            let masks = Argument::Masks(vec![Mount::Hide(mask.clone())], vec![word("instead")]);
            let arguments = [word("-c"), word(&script), word("sh"), masks];
            let process = BwrapProcess::spawn("/bin/sh".as_ref(), &arguments).unwrap();
            assert_eq!(process.end(KILL_DEADLINE).await, said);
        }
    }
}

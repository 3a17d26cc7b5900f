//! Really starts a sandbox and a program in it, with no model behind it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use doublecheck_guest::wire::{Ending, Launch, Notice, Order};

use super::link::{Channels, GuestConnection};
use super::{Runner, turn};
use crate::sandbox::{Changes, GuestSpec, Lost};
use doublecheck_core::types::text;

const DEADLINE: Duration = Duration::from_secs(120);
const MAX_OUTPUT_BYTES: usize = 16 << 10;

/// Which of a program's outputs some bytes came from.
#[derive(Clone, Copy)]
pub enum Pipe {
    Stdout,
    Stderr,
}

impl Runner {
    /// What the program printed, on one line. Any exit but 0 is an error.
    pub async fn trial(&self, spec: &GuestSpec, argv: &[&str]) -> Result<String> {
        let mut link = self.open_link(spec).await?;
        let mut printed = [Vec::new(), Vec::new()];
        let keep = |pipe: Pipe, chunk: &[u8]| {
            let kept = &mut printed[pipe as usize];
            if kept.len() < MAX_OUTPUT_BYTES {
                kept.extend(chunk);
            }
        };
        let ending = self.launch(&mut link, argv, DEADLINE, keep).await;
        link.close().await;
        let [stdout, stderr] = printed.map(|it| text::one_line(&String::from_utf8_lossy(&it), 300));
        let said = ending.and_then(|ending| match ending.context("it did not answer")? {
            Ending::Exited(0) => Ok(stdout),
            Ending::Exited(code) => bail!("exit {code}: {stderr}"),
            Ending::NotStarted(cause) => bail!("{cause}"),
            ending => bail!("{ending:?}"),
        });
        said.with_context(|| format!("`{}` failed in the sandbox", argv.join(" ")))
    }

    /// How the program ended; `None` if its time ran out or the run was interrupted.
    pub async fn execute(
        &self,
        spec: &GuestSpec,
        argv: &[&str],
        timeout: Duration,
        output: impl FnMut(Pipe, &[u8]),
    ) -> Result<Option<Ending>> {
        let mut link = self.open_link(spec).await?;
        let ending = self.launch(&mut link, argv, timeout, output).await;
        link.close().await;
        ending
    }

    /// The same, and if the program exited on a writable view, what it changed.
    pub async fn execute_for_changes(
        &self,
        spec: &GuestSpec,
        argv: &[&str],
        timeout: Duration,
        output: impl FnMut(Pipe, &[u8]),
    ) -> Result<(Option<Ending>, Option<Result<Changes, String>>)> {
        let mut link = self.open_link(spec).await?;
        let run = async {
            let ending = self.launch(&mut link, argv, timeout, output).await?;
            let changes = match ending {
                Some(Ending::Exited(_)) => self.changes(&mut link.channels, &spec.view).await?,
                _ => None,
            };
            anyhow::Ok((ending, changes))
        };
        let result = run.await;
        link.close().await;
        result
    }

    async fn open_link(&self, spec: &GuestSpec) -> Result<GuestConnection> {
        Lost::retry(|| GuestConnection::open_first(&*self.backend, spec)).await
    }

    async fn launch(
        &self,
        link: &mut GuestConnection,
        argv: &[&str],
        timeout: Duration,
        mut output: impl FnMut(Pipe, &[u8]),
    ) -> Result<Option<Ending>> {
        let launch = Launch {
            files: vec![turn::git_config()],
            argv: argv.iter().map(|word| word.to_string()).collect(),
            env: turn::base_environment(self),
            stdin: "/dev/null".into(),
            collect: Vec::new(),
            limits: self.limits,
        };
        let Channels {
            orders, notices, ..
        } = &mut link.channels;
        let listen = async {
            orders.send(&Order::Launch(launch)).await?;
            loop {
                match notices.receive().await? {
                    Notice::Stdout(chunk) => output(Pipe::Stdout, &chunk),
                    Notice::Stderr(chunk) => output(Pipe::Stderr, &chunk),
                    Notice::Ended(ending) => return anyhow::Ok(Some(ending)),
                    _ => {}
                }
            }
        };
        // No broker takes the guest's connections, so nothing gets out.
        tokio::select! {
            ending = listen => ending,
            () = tokio::time::sleep(timeout) => Ok(None),
            () = self.stop_signal.interrupted() => Ok(None),
        }
    }
}

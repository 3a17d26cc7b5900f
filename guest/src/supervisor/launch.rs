//! One program from start to end: its files, its output, its whole process tree, its results.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use super::{Host, Layer, watch};
use crate::wire::{Ending, Launch, MAX_FILE_BYTES, Notice};

const WATCH_EVERY: Duration = Duration::from_millis(100);
const CHUNK_BYTES: usize = 32 << 10;

pub(super) async fn run(
    launch: &Launch,
    own_user: bool,
    layer: Option<&Layer>,
    host: &mut Host,
) -> Result<()> {
    let ending = supervise(launch, own_user, layer, host).await?;
    for name in &launch.collect {
        if let Some(content) = collect(name.as_ref()) {
            let name = name.clone();
            host.notices.send(&Notice::File { name, content }).await?;
        }
    }
    Ok(host.notices.send(&Notice::Ended(ending)).await?)
}

async fn supervise(
    launch: &Launch,
    own_user: bool,
    layer: Option<&Layer>,
    host: &mut Host,
) -> Result<Ending> {
    // Before the spawn, so that an instant exit is not missed.
    let mut child_changed = signal(SignalKind::child())?;
    let mut child = match start(launch, own_user) {
        Ok(child) => child,
        Err(error) => return Ok(Ending::NotStarted(format!("{error:#}"))),
    };
    let pid = Pid::from_child(&child);
    let mut stdout = Output::new(
        child.stdout.take().context("stdout is piped")?,
        Notice::Stdout,
    )?;
    let mut stderr = Output::new(
        child.stderr.take().context("stderr is piped")?,
        Notice::Stderr,
    )?;
    let mut tick = tokio::time::interval_at(Instant::now() + WATCH_EVERY, WATCH_EVERY);

    let ending = loop {
        let ending = tokio::select! {
            Some(notice) = stdout.next() => host.notices.send(&notice).await.map(|()| None)?,
            Some(notice) = stderr.next() => host.notices.send(&notice).await.map(|()| None)?,
            _ = child_changed.recv() => reap(pid),
            _ = tick.tick() => {
                let began = Instant::now();
                let exceeded = watch::exceeded(&launch.limits, layer);
                // Under emulation a look is slow, and must not take the agent's time.
                tick.reset_after((began.elapsed() * 20).clamp(WATCH_EVERY, 10 * WATCH_EVERY));
                exceeded
            }
            _ = host.orders.receive() => Some(Ending::Stopped),
        };
        if let Some(ending) = ending {
            break ending;
        }
    };

    kill_everything();
    // No writer is left, so both pipes end.
    for output in [&mut stdout, &mut stderr] {
        while let Some(notice) = output.next().await {
            host.notices.send(&notice).await?;
        }
    }
    Ok(match ending {
        // Whatever it wrote last may have been cut short.
        Ending::Exited(_) => watch::full_disk(layer).unwrap_or(ending),
        _ => ending,
    })
}

fn start(launch: &Launch, own_user: bool) -> Result<Child> {
    for (path, content) in &launch.files {
        write(Path::new(path), content).with_context(|| format!("cannot write `{path}`"))?;
    }
    let (program, args) = launch.argv.split_first().context("no program was named")?;
    // The watcher ends the check at the limit itself. This ceiling holds a storm until it looks.
    let ceiling = Some(launch.limits.tasks * 2);
    let mut command = Command::new(program);
    command
        .args(args)
        .env_clear()
        .envs(launch.env.iter().cloned())
        .stdin(File::open(&launch.stdin)?)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    // SAFETY: the supervisor has one thread, and the closure only makes system calls.
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            // Both are refused only where a stricter setting is already in force.
            if own_user {
                let _ = rustix::process::setrlimit(
                    Resource::Nproc,
                    Rlimit {
                        current: ceiling,
                        maximum: ceiling,
                    },
                );
            }
            let _ = rustix::process::setrlimit(
                Resource::Core,
                Rlimit {
                    current: Some(0),
                    maximum: Some(0),
                },
            );
            Ok(())
        });
    }
    command
        .spawn()
        .with_context(|| format!("cannot run `{program}`"))
}

/// Replaces whatever an earlier launch left at the path, be it a link or a FIFO.
fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => File::create_new(path)?.write_all(content),
    }
}

/// Reaps every dead child, orphans too, and tells if `program` was among them.
fn reap(program: Pid) -> Option<Ending> {
    while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
        if pid == program {
            let exited = status.exit_status().map(Ending::Exited);
            return exited.or(status.terminating_signal().map(Ending::Signalled));
        }
    }
    None
}

fn kill_everything() {
    // SAFETY: `kill` touches no memory. In a PID namespace, -1 is every process of it but this one.
    unsafe { libc::kill(-1, libc::SIGKILL) };
    while matches!(
        rustix::process::wait(WaitOptions::empty()),
        Ok(_) | Err(Errno::INTR)
    ) {}
}

/// Reads a result without following a link, waiting on a FIFO or passing the size limit.
pub(super) fn collect(name: &Path) -> Option<Result<Vec<u8>, String>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(name, flags, Mode::empty()) {
        Ok(file) => File::from(file),
        Err(Errno::NOENT) => return None,
        Err(Errno::LOOP) => return Some(Err("is a symbolic link".into())),
        Err(error) => return Some(Err(format!("cannot be read: {error}"))),
    };
    if !file.metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Some(Err("is not a regular file".into()));
    }
    let mut content = Vec::new();
    Some(
        match file
            .take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut content)
        {
            Ok(size) if size > MAX_FILE_BYTES => Err(format!(
                "is larger than the limit of {} MiB",
                MAX_FILE_BYTES >> 20
            )),
            Ok(_) => Ok(content),
            Err(error) => Err(format!("cannot be read: {error}")),
        },
    )
}

struct Output {
    pipe: pipe::Receiver,
    notice: fn(Vec<u8>) -> Notice,
}

impl Output {
    fn new(
        pipe: impl Into<std::os::fd::OwnedFd>,
        notice: fn(Vec<u8>) -> Notice,
    ) -> io::Result<Self> {
        let pipe = pipe::Receiver::from_owned_fd(pipe.into())?;
        Ok(Self { pipe, notice })
    }

    /// The next chunk, or nothing at the end. Safe to cancel.
    async fn next(&mut self) -> Option<Notice> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        let size = self.pipe.read_buf(&mut chunk).await.ok()?;
        (size > 0).then(|| (self.notice)(chunk))
    }
}

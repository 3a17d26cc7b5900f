//! The default backend on Linux: bubblewrap around the host's own programs. No image, no daemon.

mod arguments;
mod programs;

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use futures::future::BoxFuture;
use rustix::fs::MemfdFlags;
use rustix::io::FdFlags;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use self::arguments::{Argument, System};
use self::programs::Programs;
use super::{Backend, Guest, Spec};
use crate::model::{AgentKind, Environment, SandboxKind, hinted, text};
use crate::workspace::which;

/// How long a supervisor may take to exit once its stream has closed.
const GRACE: Duration = Duration::from_secs(5);

const NAMESPACE_FIX: &str = "bubblewrap needs unprivileged user namespaces. On Ubuntu 24.04 and later, run \
    `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, \
    `sudo sysctl -w user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1`; in a container, start it with \
    `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`";

pub struct Bwrap {
    program: PathBuf,
    env: Environment,
    system: System,
    programs: Mutex<HashMap<AgentKind, Arc<Programs>>>,
}

impl Bwrap {
    pub fn new(env: &Environment) -> Result<Self> {
        let program = which(env, "bwrap").ok_or_else(|| {
            hinted(
                "the sandbox needs bubblewrap, and `bwrap` is not on PATH",
                "install it, for example with `sudo apt install bubblewrap`",
            )
        })?;
        let help = std::process::Command::new(&program)
            .arg("--help")
            .output()
            .context("cannot run bwrap")?;
        let system = System::read(String::from_utf8_lossy(&help.stdout).contains("--size"));
        Ok(Self {
            program,
            env: env.clone(),
            system,
            programs: Mutex::default(),
        })
    }

    fn programs(&self, agent: AgentKind) -> Result<Arc<Programs>> {
        let mut known = self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(programs) = known.get(&agent) {
            return Ok(programs.clone());
        }
        let programs = Arc::new(Programs::common(&self.env)?.with_agent(agent, &self.env)?);
        known.insert(agent, programs.clone());
        Ok(programs)
    }

    fn spawn(&self, spec: &Spec) -> Result<Guest> {
        let mut command = Command::new(&self.program);
        let mut data = Vec::new();
        for argument in arguments::arguments(&self.system, &*self.programs(spec.agent)?, &spec.view)
        {
            match argument {
                Argument::Word(word) => command.arg(word),
                Argument::Data(bytes) => {
                    // In memory, so that a killed host leaves no file.
                    let mut file = File::from(rustix::fs::memfd_create(
                        "doublecheck",
                        MemfdFlags::CLOEXEC,
                    )?);
                    file.write_all(&bytes)?;
                    file.rewind()?;
                    command.arg(data.push_mut(file).as_raw_fd().to_string())
                }
            };
        }
        let inherited: Vec<RawFd> = data.iter().map(AsRawFd::as_raw_fd).collect();
        // SAFETY: the closure only makes system calls, on descriptors that `data` keeps open.
        unsafe {
            command.pre_exec(move || {
                inherited.iter().try_for_each(|fd| {
                    Ok(rustix::io::fcntl_setfd(
                        BorrowedFd::borrow_raw(*fd),
                        FdFlags::empty(),
                    )?)
                })
            });
        }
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
        let (output, input) = child
            .stdout
            .take()
            .zip(child.stdin.take())
            .context("both ends are piped")?;
        Ok(Guest {
            stream: Box::new(tokio::io::join(output, input)),
            teardown: teardown(child).boxed(),
        })
    }
}

impl Backend for Bwrap {
    fn kind(&self) -> SandboxKind {
        SandboxKind::Bwrap
    }

    fn agent_version(&self, agent: AgentKind) -> Result<String> {
        self.programs(agent)?.agent_version()
    }

    fn start<'a>(&'a self, spec: &'a Spec) -> BoxFuture<'a, Result<Guest>> {
        // Not on a blocking thread: `--die-with-parent` follows the thread, and those are retired.
        async { self.spawn(spec) }.boxed()
    }
}

async fn teardown(mut child: Child) -> Option<anyhow::Error> {
    let mut said = Vec::new();
    let mut stderr = child.stderr.take()?.take(4096);
    let ended = async {
        let _ = stderr.read_to_end(&mut said).await;
        child.wait().await
    };
    if tokio::time::timeout(GRACE, ended).await.is_err() {
        let _ = child.kill().await;
    }
    let said = text::one_line(&String::from_utf8_lossy(&said), 500);
    let about_namespaces = [
        "namespace",
        "uid map",
        "RTM_NEWADDR",
        "mount proc",
        "make / slave",
        "pivot_root",
    ];
    match about_namespaces.iter().any(|words| said.contains(words)) {
        true => Some(hinted(said, NAMESPACE_FIX)),
        false => (!said.is_empty()).then(|| anyhow!(said)),
    }
}

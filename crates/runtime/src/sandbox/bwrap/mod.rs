//! The default backend on Linux: bubblewrap around the host's own programs. No image, no daemon.

mod arguments;
mod install;
mod masks;
mod overlay;
mod process;
mod programs;
mod trace;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;

pub use self::arguments::Arguments;
use self::arguments::{Argument, System};
use self::install::InstalledAgent;
pub use self::process::BwrapProcess;
use self::programs::Programs;
use super::{Backend, Guest, GuestSpec, guest_program};
use crate::agent::adapter;
use doublecheck_core::types::{AgentKind, Environment, SandboxKind, hinted};
use doublecheck_core::workspace::which;

/// How long a supervisor may take to exit once its stream has closed.
const GRACE: Duration = Duration::from_secs(5);
const MAX_NOTES: usize = 5;

/// The bubblewrap backend.
pub struct Bwrap {
    program: PathBuf,
    env: Environment,
    system: System,
    agents: ByAgent<Option<InstalledAgent>>,
    programs: ByAgent<Programs>,
}

type ByAgent<T> = Mutex<HashMap<AgentKind, Arc<T>>>;

fn once<T>(known: &ByAgent<T>, agent: AgentKind, find: impl Fn() -> Result<T>) -> Result<Arc<T>> {
    let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(found) = known.get(&agent) {
        return Ok(found.clone());
    }
    Ok(known.entry(agent).or_insert(find()?.into()).clone())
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
            agents: Mutex::default(),
            programs: Mutex::default(),
        })
    }

    /// `None` for an agent that is part of the guest program.
    fn installed(&self, agent: AgentKind) -> Result<Arc<Option<InstalledAgent>>> {
        let find = |kind| InstalledAgent::find(&agent.to_string(), &kind, &self.env);
        once(&self.agents, agent, || {
            adapter(agent).program().map(find).transpose()
        })
    }

    fn programs(&self, spec: &GuestSpec) -> Result<Programs> {
        spec.toolchains.admit(&spec.view.target)?;
        let programs = once(&self.programs, spec.agent, || {
            Programs::new(Option::as_ref(&*self.installed(spec.agent)?), &self.env)
        })?;
        Ok(programs.with(&spec.toolchains, &self.system, &spec.view.target))
    }

    pub fn isolated(&self) -> Arguments {
        Arguments::isolated(&self.system)
    }

    /// Lays out the guest's root below `root`.
    pub fn share_root(
        &self,
        arguments: &mut Arguments,
        root: &Path,
        spec: &GuestSpec,
    ) -> Result<()> {
        arguments.share(root, &self.system, &self.programs(spec)?, &spec.view);
        Ok(())
    }

    pub fn spawn(&self, arguments: Vec<Argument>) -> Result<BwrapProcess> {
        BwrapProcess::spawn(&self.program, &arguments)
    }

    fn launch(&self, spec: &GuestSpec) -> Result<Guest> {
        let mut arguments = self.isolated();
        arguments.furnish(&self.system, &self.programs(spec)?, &spec.view);
        let mut command = vec![guest_program(), "supervise".into()];
        command.extend(counts_tasks_by_namespace().then(|| "--own-user".into()));
        self.spawn(arguments.run(&command))?.into_guest(GRACE)
    }
}

/// Before Linux 5.14, a limit on a user's tasks counts those outside the sandbox too.
fn counts_tasks_by_namespace() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let version: Vec<u32> = release
        .split(['.', '-'])
        .take(2)
        .filter_map(|part| part.parse().ok())
        .collect();
    version[..] >= [5, 14][..]
}

impl Backend for Bwrap {
    fn kind(&self) -> SandboxKind {
        SandboxKind::Bwrap
    }

    fn agent_version(&self, agent: AgentKind) -> Result<String> {
        programs::version(Option::as_ref(&*self.installed(agent)?))
    }

    fn runs_host_programs(&self) -> bool {
        true
    }

    fn toolchain_notes(&self, spec: &GuestSpec) -> Result<Vec<String>> {
        let programs = self.programs(spec)?;
        let mut loose = programs.loose_ends(&spec.toolchains, &self.system, &spec.view.target);
        loose.sort();
        let note = |(program, absent): &(PathBuf, PathBuf)| {
            format!(
                "`{}` will not run, since it leads to `{}`; another `--mount` can show that",
                program.display(),
                absent.display()
            )
        };
        Ok(loose.iter().take(MAX_NOTES).map(note).collect())
    }

    fn start<'a>(&'a self, spec: &'a GuestSpec) -> BoxFuture<'a, Result<Guest>> {
        async { self.launch(spec) }.boxed()
    }
}

//! A project that someone is working on: its policy, its spec, and the log of evidence about it.
//! A hook opens one on every tool call, so opening runs no program and reads no tree.

mod backup;
mod detect;
mod event;
mod log;
mod members;
pub mod paperwork;
mod pin;
mod spec;
mod spec_file;
mod state;
mod status;
mod tree_state;
mod venv;

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use self::backup::SessionBackup;
pub use self::detect::{MANIFESTS, test_script};
pub use self::event::*;
use self::log::Log;
pub use self::spec::Spec;
pub use self::state::{LogRow, LogState, RuleRecord, Session};
pub use self::status::ProjectStatus;
pub use self::tree_state::{EvidenceStamp, Role, TreeState};
use doublecheck_core::types::Environment;
pub use doublecheck_core::types::failures::{FailureReader, Failures, TestEnding};
use doublecheck_core::workspace::policy::Policy;
use doublecheck_core::workspace::{Globs, STATE_DIR, Target, config};

/// A project with work in progress: its policy, its spec and its log.
pub struct Project {
    /// The real path.
    pub root: PathBuf,
    pub env: Environment,
    /// With what is pinned in force.
    pub policy: Policy,
    pub pinned: Option<Pin>,
    /// The parts of the settings that no longer say what is pinned.
    pub drift: Vec<String>,
    pub state: LogState,
    /// The session that a hook speaks for.
    pub session: Option<String>,
    /// Where this process's own output goes, relative to the root. It is no part of the tree.
    pub outputs: Vec<String>,
    log: Log,
    target: OnceLock<Target>,
    test_globs: OnceLock<Globs>,
}

/// The test commands of the folder whose real path is `root`, configured or detected, for a sandbox
/// to run. It creates nothing, and runs nothing of the project's.
pub fn find_test_commands(root: &Path, env: &Environment) -> Result<Vec<String>> {
    let target = Target::open(root, env)?;
    // What is on this machine's PATH says nothing of a sandbox's.
    let variables = env.variables().filter(|(name, _)| *name != "PATH");
    let project = Project {
        root: target.root.clone(),
        env: variables.collect(),
        policy: Policy::read(&target)?,
        pinned: None,
        drift: Vec::new(),
        state: LogState::default(),
        session: None,
        outputs: Vec::new(),
        log: Log::unread(&target, env)?,
        target: target.into(),
        test_globs: OnceLock::new(),
    };
    Ok(project.test_commands())
}

impl Project {
    /// The project that holds `directory`, as a command sees it.
    pub fn find(directory: &Path, env: &Environment) -> Result<Self> {
        Self::open(directory, None, env)
    }

    /// With a `session`, it is held to that one's pin rather than to the live session's.
    pub fn open(directory: &Path, session: Option<&str>, env: &Environment) -> Result<Self> {
        let start = directory
            .canonicalize()
            .with_context(|| format!("cannot open `{}`", directory.display()))?;
        ensure!(
            start.is_dir(),
            "`{}` is not a directory",
            directory.display()
        );
        let has = |names: &[&str]| {
            start
                .ancestors()
                .find(|folder| names.iter().any(|name| folder.join(name).exists()))
        };
        let root = has(&[config::FILE_NAME, ".git"])
            .or_else(|| has(&[STATE_DIR]))
            .unwrap_or(&start)
            .to_owned();
        let folder = Target::folder(root.clone());
        let (log, state) = Log::open(&folder, env)?;
        let holder = match session {
            Some(id) => state.session(id),
            None => state.live_session(Timestamp::now()),
        };
        let pinned = holder.and_then(|session| session.pin.as_deref().cloned());
        let mut drift = Vec::new();
        let policy = match Policy::read(&folder) {
            // Breaking the file must not be a way to be rid of the hooks.
            Err(error) if session.is_some() && pinned.is_some() => {
                drift.push(format!("{error:#}"));
                Policy::default()
            }
            read => read?,
        };
        let mut project = Self {
            env: env.clone(),
            session: session.map(Into::into),
            outputs: Vec::new(),
            target: OnceLock::new(),
            test_globs: OnceLock::new(),
            root,
            policy,
            pinned: None,
            drift,
            state,
            log,
        };
        pinned.map(|pin| project.hold_to(pin)).transpose()?;
        Ok(project)
    }

    /// Whether anything is on record for a project whose real path is `root`.
    pub fn has_state(root: &Path, env: &Environment) -> bool {
        root.join(STATE_DIR).is_dir() || !SessionBackup::of(root, env).lines().is_empty()
    }

    pub fn target(&self) -> Result<&Target> {
        if let Some(target) = self.target.get() {
            return Ok(target);
        }
        let target = Target::open(&self.root, &self.env)?;
        Ok(self.target.get_or_init(|| target))
    }

    /// The project without its repository, which a hook on every edit has no time to open.
    pub fn folder(&self) -> Target {
        Target::folder(self.root.clone())
    }

    /// The real path of a file of the project. A link that leads out of it is an error.
    pub fn path(&self, relative: &str) -> Result<PathBuf> {
        self.folder().resolve(&self.root.join(relative))
    }

    /// Writes a file of the project whole, with the mode that it had. A link at `path` is replaced.
    pub fn write(&self, path: &Path, content: &[u8]) -> Result<()> {
        let old = path.symlink_metadata().ok().filter(Metadata::is_file);
        let stage_in = |folder: &Path| {
            // For a new file, the umask decides.
            let mut staged = tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(folder)?;
            if let Some(old) = &old {
                staged.as_file().set_permissions(old.permissions())?;
            }
            staged.write_all(content)?;
            anyhow::Ok(staged.persist(path).map(drop).map_err(io::Error::from)?)
        };
        // A temporary file that a kill left in the project would count as an edit.
        let through_state = || {
            self.folder().make_state_dir()?;
            stage_in(&self.folder().state_path("")?)
        };
        let write = || {
            let folder = path.parent().unwrap_or(&self.root);
            fs::create_dir_all(folder)?;
            through_state().or_else(|_| stage_in(folder))
        };
        write().with_context(|| format!("cannot write `{}`", path.display()))
    }

    /// Keeps other writers of the project's files waiting, on a file system that can lock a folder.
    #[must_use]
    pub fn lock(&self) -> Option<File> {
        File::open(&self.root).ok().filter(|it| it.lock().is_ok())
    }

    /// Keeps other hooks from running the tests until the result is dropped, and takes in what they
    /// logged meanwhile.
    pub fn wait_for_other_test_runs(&mut self) -> Result<Option<File>> {
        let folder = File::open(self.folder().state_path("")?).ok();
        let lock = folder.filter(|it| it.lock().is_ok());
        (self.log, self.state) = Log::open(&self.folder(), &self.env)?;
        Ok(lock)
    }

    /// `tree` is the hash of the tree that the event is about.
    pub fn record(&mut self, tree: Option<&str>, event: LogEvent) -> Result<()> {
        let line = LogLine {
            v: event::VERSION,
            at: Timestamp::now(),
            event,
            tree: tree.map(Into::into),
            session: self.session.clone(),
        };
        self.log.append(&self.folder(), &line, &mut self.state)
    }

    /// Every event of a kind that is too bulky for the state, oldest first. It reads the whole log.
    pub fn history(&self, kind: &str) -> Result<Vec<LogLine>> {
        self.log.lines_of(kind)
    }

    pub fn hooks_are_on(&self) -> bool {
        self.state.switch.unwrap_or(self.policy.hooks.enabled)
    }
}

//! Turns what was asked for into what will be done. It reads, and creates nothing: every set-up
//! error comes from here, before any guest starts.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::discover::discover;
use crate::agent::Agent;
use crate::broker::Upstream;
use crate::model::{Check, Environment, Run};
use crate::runner::ReadyAgent;
use crate::sandbox::{self, Backend, Secrets, View};
use crate::workspace::config::{self, Settings};
use crate::workspace::{STATE_DIR, Target, Tree, files};

const MAX_CONTEXT_BYTES: u64 = 1 << 20;

/// The command line, as plain data.
pub struct Request {
    pub target: PathBuf,
    pub checks_dirs: Vec<PathBuf>,
    pub checks: Vec<String>,
    pub context: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub save_jsonl: bool,
    pub flags: Settings,
}

pub struct Plan {
    pub env: Environment,
    pub target: Target,
    pub tree: Tree,
    pub settings: Settings,
    pub secrets: Secrets,
    pub agent: ReadyAgent,
    pub backend: Arc<dyn Backend>,
    pub checks: Vec<Check>,
    pub context: String,
    pub output: PathBuf,
    pub save_jsonl: bool,
    pub warnings: Vec<String>,
}

impl Plan {
    pub fn new(request: Request, env: &Environment) -> Result<Self> {
        let target = Target::open(&request.target, env)?;
        View::admit(&target.root)?;
        let user = Settings::of_user(env)?;
        let theirs = Settings::read(&target.resolve(&target.root.join(config::FILE_NAME))?)?;
        let (theirs, dropped) = theirs.confined_by(&request.flags.clone().over(user.clone()));
        let ignored = |key| {
            format!(
                "{} in the target may not set `{key}` so; use a flag or your own config",
                config::FILE_NAME
            )
        };
        let warnings = dropped.into_iter().map(ignored).collect();
        let settings = request.flags.over(theirs.over(user));

        let kind = settings.agent();
        let agent = Agent {
            kind,
            model: settings
                .model
                .clone()
                .map_or_else(|| Agent::default_model(kind).map(String::from), Ok)?,
            builtin_mode: settings.builtin_mode.unwrap_or_default(),
            context_window: settings.context_window,
        };
        let upstream = Arc::new(Upstream::new(kind, agent.api(), env)?);
        let checks = discover(&target, &request.checks_dirs, &request.checks)?;
        let context = request.context.map(|path| {
            // Not `files::read`: a pipe is welcome here, as in `--context <(git log -1)`.
            let read =
                || files::decode(&files::read_limited(File::open(&path)?, MAX_CONTEXT_BYTES)?);
            read().with_context(|| format!("cannot read the context `{}`", path.display()))
        });
        let context = context.transpose()?.unwrap_or_default();
        let backend = sandbox::open(settings.sandbox, env)?;
        backend.require(kind)?;

        let output = target.resolve(
            &request
                .output
                .unwrap_or_else(|| target.root.join(STATE_DIR)),
        )?;
        let secrets = Secrets::new(&settings.hide, &settings.unhide, &output, env)?;
        let runs = output
            .strip_prefix(&target.root)
            .ok()
            .map(|inside| inside.join("").to_string_lossy().into_owned());
        let is_run = |path: &str| {
            runs.as_ref()
                .and_then(|runs| path.strip_prefix(runs))
                .is_some_and(|rest| Run::is_name(rest) && rest.contains('/'))
        };
        let tree = Tree::read(&target, |path| secrets.hides(path) || is_run(path))?;
        Ok(Self {
            env: env.clone(),
            target,
            tree,
            settings,
            secrets,
            agent: ReadyAgent { agent, upstream },
            backend,
            checks,
            context,
            output,
            save_jsonl: request.save_jsonl,
            warnings,
        })
    }
}

//! `doublecheck hook`: holds a working agent to the project's standards, one event of its host at a
//! time. It stops a careless agent, not a hostile one. Any error here lets the agent go on.

mod answer;
mod briefing;
mod checks;
mod host;
mod lint;
mod own_work;
mod payload;
mod prompt;
mod rules;
mod session;
mod stop;
mod test_first;
mod test_runs;
mod tools;
mod weakened;
mod words;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::answer::HookReply;
pub use self::checks::RunChecks;
pub use self::host::{Host, Tool};
use self::payload::HookEvent;
pub use self::payload::{MAX_PAYLOAD_BYTES, Payload};
use crate::project::{Action, LogEvent, Project, Review, Session, TreeState};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::{Environment, text};

/// Runs the gate's review phase.
pub type ReviewPhase = fn(&mut Project, &TreeState) -> Result<Review>;

struct Hook<'a> {
    project: Project,
    host: Host,
    payload: &'a Payload,
    review: ReviewPhase,
    checks: RunChecks,
    /// The tree's hash, once it is known.
    tree: Option<String>,
    answer: HookReply,
}

/// What to print, if anything.
pub fn handle(
    host: Host,
    payload: &Payload,
    env: &Environment,
    review: ReviewPhase,
    checks: RunChecks,
) -> Result<Option<serde_json::Value>> {
    let session = text::one_line(&payload.session_id, 200);
    let mut answer = HookReply::default();
    let nearest = Project::open(&payload.cwd, Some(&session), env).or_else(|error| {
        // A folder that is gone, or another project's wrong config, must not spare the done check.
        let homes = (payload.moment == HookEvent::Stop).then(|| homes(&payload.cwd, &session, env));
        let why = redact(&format!("doublecheck: {error:#}"));
        answer.0.push((Action::Notice, why));
        homes.into_iter().flatten().next().ok_or(error)
    })?;
    let mut hook = Hook {
        project: nearest,
        host,
        payload,
        review,
        checks,
        tree: None,
        answer,
    };
    match hook.respond_for_each_project(&session, env) {
        Ok(()) => Ok(hook.answer.to_json(payload.moment)),
        // They are logged as given, and would not be given again.
        Err(error) => Err(match hook.answer.notices() {
            notices if notices.is_empty() => error,
            notices => error.context(format!("{} Then the hook failed", notices.join(" "))),
        }),
    }
}

/// The projects that know the session, among those around `directory` and the one in which it began.
fn homes(directory: &Path, session: &str, env: &Environment) -> impl Iterator<Item = Project> {
    let around = directory.ancestors().skip(1).map(Path::to_owned);
    let homes: BTreeSet<_> = around
        .chain(env.path("CLAUDE_PROJECT_DIR"))
        .filter_map(|home| home.canonicalize().ok())
        .filter(|home| home != directory && Project::has_state(home, env))
        .collect();
    // One that cannot be opened is unlikely to be this session's.
    let open = move |home: PathBuf| Project::open(&home, Some(session), env).ok();
    (homes.into_iter().filter_map(open)).filter(move |it| it.state.session(session).is_some())
}

impl Hook<'_> {
    fn session(&self) -> Option<&Session> {
        self.project.state.session(self.project.session.as_ref()?)
    }

    /// A `cd` must not shake off the project in which the session began.
    fn respond_for_each_project(&mut self, session: &str, env: &Environment) -> Result<()> {
        self.respond()?;
        if !matches!(self.payload.moment, HookEvent::Stop | HookEvent::SessionEnd) {
            return Ok(());
        }
        let root = self.project.root.clone();
        for project in homes(&root, session, env).filter(|project| project.root != root) {
            (self.project, self.tree) = (project, None);
            if !self.answer.is_final() {
                self.respond()?;
            }
        }
        Ok(())
    }

    fn respond(&mut self) -> Result<()> {
        let respond = match self.payload.moment {
            HookEvent::SessionEnd if self.session().is_some() => {
                return self.project.record(None, LogEvent::SessionEnd);
            }
            HookEvent::SessionEnd => return Ok(()),
            _ if !self.project.hooks_are_on() => return Ok(()),
            HookEvent::SessionStart => Self::start,
            HookEvent::UserPromptSubmit => Self::prompt,
            HookEvent::PreToolUse => Self::before_tool,
            HookEvent::PostToolUse | HookEvent::PostToolUseFailure => Self::after_tool,
            HookEvent::Stop => Self::stop,
        };
        self.project.pin()?;
        respond(self)
    }

    fn tell_of_drift(&mut self) -> Result<()> {
        if self.project.drift.is_empty() {
            return Ok(());
        }
        let text = words::drift(
            self.project.policy.language,
            &redact(&self.project.drift.join(", ")),
        );
        self.say("settings", Action::Notice, text)
    }

    fn was_told(&self, topic: &str) -> bool {
        self.session()
            .is_some_and(|session| session.told.contains_key(topic))
    }

    fn would_say(&self, topic: &str, action: Action) -> bool {
        let reminder = matches!(action, Action::Context | Action::Notice);
        let repeats = reminder && self.project.policy.hooks.remind_once && self.was_told(topic);
        !repeats && !self.answer.is_final()
    }

    /// Says it, unless the event has its answer or this reminder was given before.
    fn say(&mut self, topic: &str, action: Action, text: String) -> Result<()> {
        match action {
            _ if !self.would_say(topic, action) => Ok(()),
            Action::Ask if !self.host.can_ask() && self.was_told(topic) => {
                self.say(&format!("{topic}-again"), Action::Context, text)
            }
            Action::Ask if !self.host.can_ask() => self.insist(topic, Action::Deny, text),
            _ => self.insist(topic, action, text),
        }
    }

    /// The caller redacts: setting that up takes longer than the rest of a hook.
    fn insist(&mut self, topic: &str, action: Action, text: String) -> Result<()> {
        let lines: Vec<_> = text
            .lines()
            .map(|line| text::printable(line).into_owned())
            .collect();
        let text = format!("doublecheck: {}", lines.join("\n"));
        self.answer.0.push((action, text.clone()));
        self.project.record(
            self.tree.as_deref(),
            LogEvent::Message {
                topic: topic.into(),
                action,
                text,
            },
        )
    }
}

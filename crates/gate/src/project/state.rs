//! The log, folded. It stays small however long the log is.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Deref;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::EvidenceStamp;
use super::event::{Action, GateRun, GuardRun, LogEvent, LogLine, Pin, Review, TestRun, Verify};
use doublecheck_core::types::text::{count, one_line};
use doublecheck_core::types::{RuleOutcome, RuleState};

/// Raise it with any change to these types or to the fold, so that checkpoints are made again.
pub const VERSION: u32 = 3;
const TIMELINE_ROWS: usize = 20;
const TIMELINE_CHARS: usize = 120;
const RESULTS: usize = 32;
const SESSIONS: usize = 16;
/// Not every host says when a session ends.
const SESSION_IDLE: SignedDuration = SignedDuration::from_hours(12);

/// What the event log adds up to.
#[derive(Default, Serialize, Deserialize)]
pub struct LogState {
    /// The commit that was HEAD at the last `spec set`.
    pub base: Option<String>,
    pub test: Option<Dated<TestRun>>,
    /// Of the whole suite, on each of the latest trees, oldest first.
    results: VecDeque<(String, TestRun)>,
    pub reds: u64,
    pub greens: u64,
    pub reds_since_green: u64,
    pub review: Option<Dated<Review>>,
    pub verify: Option<Dated<Verify>>,
    pub gate: Option<Dated<GateRun>>,
    /// By id.
    pub rules: BTreeMap<String, RuleRecord>,
    /// Of the guards' commands, those that hooks may run.
    pub trusted: BTreeSet<String>,
    /// How many questions hooks saw put to the user.
    pub questions: u64,
    /// What `hook on` or `hook off` last said.
    pub switch: Option<bool>,
    /// Oldest first.
    pub timeline: VecDeque<LogRow>,
    /// The most recently active last.
    sessions: Vec<Session>,
    /// Lines that were torn, or of an unknown kind or version.
    pub skipped: u64,
}

/// A logged fact, with when and on which tree it held.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dated<T> {
    pub at: Timestamp,
    pub tree: Option<String>,
    pub session: Option<String>,
    pub what: T,
}

/// One line of the project's recent history, for people.
#[derive(Serialize, Deserialize)]
pub struct LogRow {
    pub at: Timestamp,
    /// `spec`, `red`, `green` or `review`.
    pub kind: String,
    pub text: String,
}

/// What the log knows of one rule.
#[derive(Default, Serialize, Deserialize)]
pub struct RuleRecord {
    pub added: Option<Timestamp>,
    /// These five are of its guard's last run.
    pub checked: Option<Timestamp>,
    pub tree: Option<String>,
    pub index: Option<String>,
    pub guard: String,
    pub outcome: RuleOutcome,
    pub episodes: u32,
    /// Whether it has been violated since it last passed.
    in_episode: bool,
}

/// One agent's session in the project.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Session {
    id: String,
    /// `None` once it has ended.
    active: Option<Timestamp>,
    pub pin: Option<Box<Pin>>,
    /// While the last prompt is vague and no `spec set` has followed it: the spec's hash at the time.
    pub vague_with: Option<Option<String>>,
    /// Each topic that was spoken of, with the tree at the last time.
    pub told: BTreeMap<String, Option<String>>,
    /// The topics for which this turn was resumed, and how often in all.
    pub resumed_for: BTreeSet<String>,
    pub resumed: u32,
    /// While the agent runs the tests itself: the hashes of the tree and of its tracked files.
    pub testing: Option<(String, String)>,
}

impl Session {
    pub fn is_open(&self) -> bool {
        self.active.is_some()
    }
}

impl<T> Deref for Dated<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.what
    }
}

impl<T> Dated<T> {
    pub fn is_of(&self, stamp: &EvidenceStamp) -> bool {
        self.tree.as_ref() == Some(&stamp.tree)
    }
}

impl LogState {
    pub fn fresh_green(&self, stamp: &EvidenceStamp) -> Option<&Dated<TestRun>> {
        self.test
            .as_ref()
            .filter(|run| run.green && run.is_of(stamp))
    }

    /// How the whole suite last did on this tree, in whichever session.
    pub fn result(&self, tree: &str) -> Option<&TestRun> {
        let found = self.results.iter().find(|(tested, _)| tested == tree);
        found.map(|(_, run)| run)
    }

    fn remember(&mut self, tree: &str, run: &TestRun) {
        let is_whole = run.green || run.failures.is_some();
        // One test that fails casts doubt on a pass, and tells nothing more of a red suite.
        self.results
            .retain(|(tested, old)| tested != tree || !is_whole && !old.green);
        if is_whole {
            if self.results.len() == RESULTS {
                self.results.pop_front();
            }
            self.results.push_back((tree.into(), run.clone()));
        }
    }

    pub fn is_red(&self) -> bool {
        self.test.as_ref().is_some_and(|run| !run.green)
    }

    pub fn fresh_review(&self, stamp: &EvidenceStamp) -> Option<&Dated<Review>> {
        self.review
            .as_ref()
            .filter(|it| it.is_of(stamp) && it.spec == stamp.spec)
    }

    pub fn fresh_verify(&self, stamp: &EvidenceStamp) -> Option<&Dated<Verify>> {
        self.verify
            .as_ref()
            .filter(|it| it.is_of(stamp) && it.spec == stamp.spec)
    }

    pub fn fresh_gate(&self, stamp: &EvidenceStamp) -> Option<&Dated<GateRun>> {
        self.gate
            .as_ref()
            .filter(|it| it.is_of(stamp) && it.spec == stamp.spec)
    }

    pub fn session(&self, id: &str) -> Option<&Session> {
        self.sessions.iter().find(|session| session.id == id)
    }

    /// The one that a command run from an agent's shell most likely belongs to.
    pub fn live_session(&self, now: Timestamp) -> Option<&Session> {
        let is_live = |at: Timestamp| now.duration_since(at) < SESSION_IDLE;
        self.sessions
            .iter()
            .rfind(|session| session.active.is_some_and(is_live))
    }

    pub(super) fn apply(&mut self, line: LogLine) {
        if let Some(id) = &line.session {
            self.follow_session(id, &line);
        }
        let LogLine {
            at,
            event,
            tree,
            session,
            ..
        } = line;
        if let (LogEvent::Test(run) | LogEvent::Trial(run), Some(tree)) = (&event, &tree) {
            self.remember(tree, run);
        }
        macro_rules! dated {
            ($what:expr) => {
                Some(Dated {
                    at,
                    tree,
                    session,
                    what: $what,
                })
            };
        }
        match event {
            LogEvent::Spec { goal, base } => {
                self.base = base;
                self.sessions
                    .iter_mut()
                    .for_each(|session| session.vague_with = None);
                self.note(at, "spec", &goal);
            }
            LogEvent::Test(run) if run.green => {
                (self.greens, self.reds_since_green) = (self.greens + 1, 0);
                self.note(at, "green", &run.command);
                self.test = dated!(run);
            }
            LogEvent::Test(run) => {
                (self.reds, self.reds_since_green) = (self.reds + 1, self.reds_since_green + 1);
                let status = run.status.as_deref().unwrap_or("failed");
                self.note(at, "red", &format!("{} ({status})", run.command));
                self.test = dated!(run);
            }
            LogEvent::Review(review) => {
                self.note(at, "review", &count(review.findings.len(), "finding"));
                self.review = dated!(review);
            }
            LogEvent::Verify(verify) => self.verify = dated!(verify),
            LogEvent::Gate(gate) => self.gate = dated!(gate),
            LogEvent::RuleAdded { id } => {
                let record = RuleRecord {
                    added: Some(at),
                    ..RuleRecord::default()
                };
                self.rules.insert(id, record);
            }
            LogEvent::RuleRemoved { id } => drop(self.rules.remove(&id)),
            LogEvent::Guards { runs } => {
                for run in runs {
                    self.follow_guard(at, tree.clone(), run);
                }
            }
            LogEvent::Switch { enabled } => {
                self.switch = Some(enabled);
                self.sessions
                    .iter_mut()
                    .for_each(|session| session.pin = None);
            }
            LogEvent::Question => self.questions += 1,
            _ => {}
        }
    }

    fn follow_guard(&mut self, at: Timestamp, tree: Option<String>, run: GuardRun) {
        self.trusted.extend(run.trusted);
        let record = self.rules.entry(run.id).or_default();
        match run.outcome.state {
            RuleState::Violated if !record.in_episode => {
                (record.episodes, record.in_episode) = (record.episodes + 1, true)
            }
            RuleState::Passed => record.in_episode = false,
            _ => {}
        }
        (record.checked, record.tree, record.index) = (Some(at), tree, run.index);
        (record.guard, record.outcome) = (run.guard, run.outcome);
    }

    fn note(&mut self, at: Timestamp, kind: &str, text: &str) {
        if self.timeline.len() == TIMELINE_ROWS {
            self.timeline.pop_front();
        }
        self.timeline.push_back(LogRow {
            at,
            kind: kind.into(),
            text: one_line(text, TIMELINE_CHARS),
        });
    }

    fn follow_session(&mut self, id: &str, line: &LogLine) {
        let mut session = match self.sessions.iter().position(|session| session.id == id) {
            Some(index) => self.sessions.remove(index),
            None => Session {
                id: id.into(),
                ..Session::default()
            },
        };
        session.active = Some(line.at);
        match &line.event {
            LogEvent::SessionEnd => {
                session = Session {
                    id: session.id,
                    ..Session::default()
                }
            }
            LogEvent::Testing { tracked } => {
                session.testing = line.tree.clone().zip(Some(tracked.clone()))
            }
            LogEvent::Test(_) => session.testing = None,
            LogEvent::Pin(pin) => session.pin = session.pin.or(Some(pin.clone())),
            LogEvent::Prompt { vague, spec } => session.vague_with = vague.then(|| spec.clone()),
            LogEvent::Message { topic, action, .. } => {
                session.told.insert(topic.clone(), line.tree.clone());
                if *action == Action::Resume {
                    session.resumed_for.insert(topic.clone());
                    session.resumed += 1;
                }
            }
            _ => {}
        }
        if matches!(line.event, LogEvent::Prompt { .. } | LogEvent::Turn) {
            (session.resumed, session.resumed_for) = Default::default();
        }
        if self.sessions.len() == SESSIONS {
            self.sessions.remove(0);
        }
        self.sessions.push(session);
    }
}

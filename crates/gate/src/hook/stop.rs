//! The agent wants to end its turn. It is sent back a bounded number of times, and never let go in
//! silence.

use anyhow::Result;

use super::{Hook, words};
use crate::project::{Action, GateVerdict, LogEvent, TreeState};
use crate::suite::{self, TestResult};
use doublecheck_core::types::Hinted;
use doublecheck_core::types::redact::redact;
use doublecheck_core::workspace::policy::{Intensity, OnUndetected};

/// Whether an agent may say that it is done.
pub struct DoneCheck {
    pub failure: Option<String>,
    pub ran_tests: bool,
}

impl Hook<'_> {
    /// `tree_state` follows what the tests wrote.
    pub(super) fn done_check(&mut self, tree_state: &mut TreeState) -> Result<DoneCheck> {
        let project = &mut self.project;
        if project.state.fresh_green(&tree_state.stamp).is_some() {
            return Ok(DoneCheck {
                failure: None,
                ran_tests: false,
            });
        }
        let mut outcome = suite::run(project, tree_state, |_| {})?;
        // A formatter among the tests has nothing left to do the second time.
        if matches!(outcome, TestResult::Green { is_stale: true, .. }) {
            outcome = suite::run(project, tree_state, |_| {})?;
        }
        let language = project.policy.language;
        Ok(DoneCheck {
            ran_tests: !matches!(outcome, TestResult::NoCommand),
            failure: match outcome {
                TestResult::Green { is_stale, .. } => {
                    is_stale.then(|| words::tests_edit_files(language))
                }
                TestResult::Red {
                    command,
                    status,
                    tail,
                } => Some(words::tests_fail(language, &command, &status, &tail)),
                TestResult::CannotStart {
                    command,
                    status,
                    tail,
                } => Some(words::tests_cannot_start(
                    language, &command, &status, &tail,
                )),
                TestResult::NoCommand => (project.policy.test.on_undetected == OnUndetected::Deny)
                    .then(|| words::no_tests(language)),
            },
        })
    }

    pub(super) fn stop(&mut self) -> Result<()> {
        let resumed = self.session().is_some_and(|session| session.resumed > 0);
        if resumed && self.payload.stop_hook_active == Some(false) {
            self.project.record(None, LogEvent::Turn)?;
        }
        self.tell_of_drift()?;

        let (mut tree_state, mut ran_tests) = (self.project.tree_state()?, false);
        let rechecked = self.recheck_rules(&mut tree_state)?;
        if let Some(text) = self.violations(&rechecked) {
            self.insist("rechecked", Action::Notice, text)?;
        }
        let hooks = self.project.policy.hooks.clone();
        if hooks.done
            && hooks.done_at_stop
            && (self.payload.goal_active == Some(true) || self.has_worked(&tree_state)?)
        {
            let check = self.done_check(&mut tree_state)?;
            if let Some(failure) = check.failure {
                return self.send_back("done", failure);
            }
            ran_tests = check.ran_tests;
        }
        self.tree = Some(tree_state.stamp.tree.clone());
        let work = self.own_work(&tree_state)?;
        self.point_out_weakened_tests(&work, &tree_state)?;
        self.run_checks(&work, &tree_state)?;
        let edited = self.project.edits(&tree_state)? > 0;
        let green = self.project.state.fresh_green(&tree_state.stamp).is_some();
        if hooks.tdd && edited && !green && !ran_tests {
            self.ask_for_green(hooks.intensity)?;
        }
        let spec = self.project.spec().or_else(|error| {
            self.say(
                "spec",
                Action::Notice,
                words::no_spec(self.project.policy.language, &format!("{error:#}")),
            )
            .and(Ok(None))
        });
        let ready = spec?.is_some_and(|spec| spec.is_complete()) && edited && green;
        if hooks.adversary && ready {
            self.call_adversary(&tree_state, hooks.intensity)?;
        }
        self.point_to_gate(&tree_state, ready)
    }

    fn has_worked(&self, tree_state: &TreeState) -> Result<bool> {
        Ok(
            match self.session().and_then(|session| session.tree.as_ref()) {
                Some(at_start) => *at_start != tree_state.stamp.tree,
                None => !self.project.changed(tree_state)?.is_empty(),
            },
        )
    }

    pub(super) fn send_back(&mut self, topic: &str, reason: String) -> Result<()> {
        let (language, most) = (
            self.project.policy.language,
            self.project.policy.hooks.max_stop_retries,
        );
        match self.session().map_or(0, |session| session.resumed) < most {
            true => self.say(topic, Action::Resume, reason),
            false => self.insist(
                "unproven",
                Action::Notice,
                words::let_go(language, most, &reason),
            ),
        }
    }

    fn ask_for_green(&mut self, intensity: Intensity) -> Result<()> {
        const TOPIC: &str = "green";
        let text = words::no_green(self.project.policy.language);
        let blocked = self.session().is_some_and(|session| {
            session.resumed_for.contains(TOPIC) || session.told.get(TOPIC) == Some(&self.tree)
        });
        if intensity == Intensity::Remind || suite::commands(&self.project).is_empty() {
            self.say(TOPIC, Action::Notice, text)
        } else if blocked {
            self.say("still-no-green", Action::Notice, text)
        } else {
            self.send_back(TOPIC, text)
        }
    }

    fn call_adversary(&mut self, tree_state: &TreeState, intensity: Intensity) -> Result<()> {
        let language = self.project.policy.language;
        if let Some(review) = self.project.state.fresh_review(&tree_state.stamp) {
            let grave = review.findings.iter().filter(|it| it.is_grave()).count();
            let was_sent_back = self
                .session()
                .is_some_and(|session| session.resumed_for.contains("adversary"));
            return match grave > 0 && was_sent_back {
                true => self.insist(
                    "unanswered",
                    Action::Notice,
                    words::objections_stand(language, grave),
                ),
                false => Ok(()),
            };
        }
        // Each review is of other code, so what it has to say is never a repeat.
        match (self.review)(&mut self.project, tree_state) {
            Err(error) => self.say(
                "no-review",
                Action::Notice,
                words::no_review(language, &redact(&Hinted::flatten(&error))),
            ),
            Ok(review) if review.findings.is_empty() => Ok(()),
            Ok(review) => {
                let shown = self.project.policy.gate.review.max_findings;
                let text = redact(&words::objections(
                    language,
                    intensity,
                    &review.findings,
                    shown,
                ));
                match intensity {
                    Intensity::Remind => self.insist("adversary", Action::Notice, text),
                    _ => self.send_back("adversary", text),
                }
            }
        }
    }

    fn point_to_gate(&mut self, tree_state: &TreeState, ready: bool) -> Result<()> {
        let (state, language) = (&self.project.state, self.project.policy.language);
        match &state.gate {
            _ if !self.project.policy.gate.enabled => Ok(()),
            Some(gate) if gate.verdict == GateVerdict::Rework => self.say(
                "rework",
                Action::Notice,
                words::rework(language, gate.red_count),
            ),
            _ if ready && state.fresh_gate(&tree_state.stamp).is_none() => {
                self.say("gate", Action::Notice, words::no_gate(language))
            }
            _ => Ok(()),
        }
    }
}

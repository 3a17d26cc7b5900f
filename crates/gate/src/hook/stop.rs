//! The agent wants to end its turn. It is sent back a bounded number of times, and never let go in
//! silence.

mod copy;
mod done;
mod elsewhere;

use anyhow::Result;

use super::own_work::OwnWork;
use super::{Hook, words};
use crate::project::{Action, GateVerdict, LogEvent, Role, TreeState};
use doublecheck_core::types::Hinted;
use doublecheck_core::types::redact::redact;
use doublecheck_core::workspace::policy::Intensity;

impl Hook<'_> {
    pub(super) fn stop(&mut self) -> Result<()> {
        self.count_unannounced_turn()?;
        self.tell_of_drift()?;
        let mut tree_state = self.project.tree_state()?;
        let mut work = self.own_work(&tree_state)?;
        self.judge(&mut work, &mut tree_state)?;
        let hooks = &self.project.policy.hooks;
        let is_done_on = hooks.done;
        if !work.is_idle() && (is_done_on || hooks.checks) {
            self.stop_in_other_worktrees()?;
            if is_done_on && !self.answer.is_final() {
                self.name_what_was_left(&work)?;
            }
        }
        self.settle(work, &tree_state)
    }

    fn count_unannounced_turn(&mut self) -> Result<()> {
        let resumed = self.session().is_some_and(|session| session.resumed > 0);
        match resumed && self.payload.stop_hook_active == Some(false) {
            true => self.project.record(None, LogEvent::Turn),
            false => Ok(()),
        }
    }

    /// An agent that is sent back still has the same work to answer for.
    fn settle(&self, work: OwnWork, tree_state: &TreeState) -> Result<()> {
        match self.answer.is_final() {
            true => work.keep(),
            false => work.close(&self.project, tree_state),
        }
    }

    /// `tree_state` follows what the guards and the tests wrote.
    fn judge(&mut self, work: &mut OwnWork, tree_state: &mut TreeState) -> Result<()> {
        self.hold_to_rules(work, tree_state)?;
        let (hooks, mut was_tested) = (self.project.policy.hooks.clone(), false);
        if hooks.done && hooks.done_at_stop && !self.answer.is_final() {
            if self.payload.goal_active == Some(true) {
                if let Some(failure) = self.goal_failure(tree_state)? {
                    return self.send_back("done", failure);
                }
            } else if work.has_code(&self.project) {
                was_tested = self.test_work(work, tree_state)?;
            }
        }
        let is_let_go = self
            .session()
            .is_some_and(|it| it.resumed >= hooks.max_stop_retries);
        let result = self.project.state.result(&tree_state.stamp.tree);
        let green = result.is_some_and(|run| run.green);
        if self.answer.is_final() || work.is_empty() {
            // It may have edited a check that git ignores.
            return self.run_checks(work, tree_state);
        }
        self.tree = Some(tree_state.stamp.tree.clone());
        if is_let_go && was_tested && !green {
            // No later turn answers for this change.
            return self.run_checks(work, tree_state);
        }
        self.point_out_weakened_tests(work, tree_state)?;
        self.run_checks(work, tree_state)?;
        if !work.has_code(&self.project) {
            return Ok(());
        }
        if hooks.tdd && work.has(&self.project, Role::Implementation) && !green && !was_tested {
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
        let ready = spec?.is_some_and(|spec| spec.is_complete())
            && green
            && self.project.edits(tree_state)? > 0;
        if hooks.adversary && ready {
            self.call_adversary(tree_state, hooks.intensity)?;
        }
        self.point_to_gate(tree_state, ready)
    }

    /// Names the project, if the agent is not in it.
    pub(super) fn placed(&self, text: String) -> String {
        let (root, cwd) = (&self.project.root, self.payload.cwd.canonicalize());
        match cwd.is_ok_and(|cwd| cwd.starts_with(root)) {
            true => text,
            false => words::placed(self.project.policy.language, root, &text),
        }
    }

    pub(super) fn send_back(&mut self, topic: &str, reason: String) -> Result<()> {
        let (language, most) = (
            self.project.policy.language,
            self.project.policy.hooks.max_stop_retries,
        );
        let reason = self.placed(reason);
        if self.payload.goal_active != Some(true) && self.has_only_inherited_work()? {
            return self.insist(
                "unproven",
                Action::Notice,
                words::interrupted(language, &reason),
            );
        }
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
        if intensity == Intensity::Remind || self.project.test_commands().is_empty() {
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
            let grave = Vec::from_iter(review.findings.iter().filter(|it| it.is_grave()));
            let was_sent_back = self
                .session()
                .is_some_and(|session| session.resumed_for.contains("adversary"));
            if grave.is_empty() || !was_sent_back {
                return Ok(());
            }
            let text = words::objections_stand(language, &grave);
            return self.insist("unanswered", Action::Notice, text);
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

//! The project's checks, run at Stop on what the turn changed.

pub(super) mod words;

use anyhow::Result;

use super::own_work::OwnWork;
use super::{Hook, Host};
use crate::project::{Action, TreeState, paperwork};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::{AgentKind, Environment, Hinted};
use doublecheck_core::workspace::config::SettingsSource;
use doublecheck_inspect::check::{
    Earlier, TurnChange, TurnFinding, TurnLimits, TurnPlan, TurnResults, TurnStandards,
};

/// Gives a plan a runner.
pub type RunChecks = fn(TurnPlan, &Environment) -> Result<TurnResults>;

const UNCHECKED: &str = "unchecked";

impl Hook<'_> {
    pub(super) fn run_checks(&mut self, work: &OwnWork, tree_state: &TreeState) -> Result<()> {
        // An agent that is being sent back will stop again, with other code.
        if !self.project.policy.hooks.checks || self.answer.is_final() {
            return Ok(());
        }
        let ignored = work.ignored_standards(&self.project);
        if work.paths().is_empty() && ignored.is_empty() {
            return Ok(());
        }
        self.tree = Some(tree_state.stamp.tree.clone());
        match self.inspect(work, ignored, tree_state) {
            Ok(Some(results)) => self.hand_over(&results),
            Ok(None) => Ok(()),
            Err(error) => {
                let language = self.project.policy.language;
                let cause = Hinted::flatten(&error);
                // claude keeps that token from its hooks.
                let may_lack_token = self.host == Host::Claude && cause.contains(words::TOKEN);
                let text = words::could_not_run(language, &cause, may_lack_token);
                self.notify(UNCHECKED, text)
            }
        }
    }

    fn inspect(
        &mut self,
        work: &OwnWork,
        ignored: Earlier,
        tree_state: &TreeState,
    ) -> Result<Option<TurnResults>> {
        let language = self.project.policy.language;
        let read = |path: &String| Ok((path.clone(), work.before(&self.project, path)?));
        let mut earlier = work.paths().iter().map(read).collect::<Result<Earlier>>()?;
        earlier.extend(ignored);
        let (target, env) = (self.project.target()?.clone(), self.project.env.clone());
        let standards = TurnStandards::read(&target, &tree_state.tree, &earlier, &env)?;
        if !standards.edited.is_empty() {
            self.notify("check-edits", words::edited(language, &standards.edited))?;
        }

        let user = SettingsSource::of_user(&env)?;
        let asked = TurnLimits::of(&self.project.policy.hooks);
        let mut limits = asked.confined_by(&user);
        let capped = asked
            .is_capped_at(limits)
            .then(|| words::capped(language, limits));
        let host = match self.host {
            Host::Claude => Some(AgentKind::Claude),
            Host::Codex => Some(AgentKind::Codex),
            Host::Dsh => None,
        };
        let change = TurnChange::read(&target, &earlier, host, user, &env)?;
        if !change.new_suppressions().is_empty() {
            let text = words::suppressed(language, change.new_suppressions());
            self.notify("suppressions", text)?;
        }
        // What failed on this very tree is not paid for again, and the verdicts that were given still count.
        if self.was_told_of_this_tree(UNCHECKED) {
            limits.tokens = 0;
        }
        let Some(plan) = change.plan(standards, limits, paperwork::is_prose)? else {
            return Ok(None);
        };
        let warnings =
            (!plan.warnings.is_empty()).then(|| words::warnings(language, &plan.warnings));
        // They hold for every turn, so a session hears of them once.
        for text in warnings.into_iter().chain(capped) {
            let topic = format!(
                "check-settings-{}",
                &blake3::hash(text.as_bytes()).to_hex()[..8]
            );
            if !self.was_told(&topic) {
                self.notify(&topic, text)?;
            }
        }
        (self.checks)(plan, &env).map(Some)
    }

    fn hand_over(&mut self, results: &TurnResults) -> Result<()> {
        let (policy, root) = (&self.project.policy, &self.project.root);
        let language = policy.language;
        let run = results.directory.strip_prefix(root);
        let run = run.unwrap_or(&results.directory).display().to_string();
        if !results.gaps.is_empty() {
            self.notify(UNCHECKED, words::unfinished(language, &results.gaps, &run))?;
        }
        let is_grave = |it: &&TurnFinding| it.finding.severity >= results.fail_on;
        let (blocking, others): (Vec<_>, Vec<_>) = (results.findings.iter())
            .filter(|it| it.is_own || is_grave(it))
            .partition(|it| it.is_own && is_grave(it));
        if !blocking.is_empty() {
            self.send_back("checks", redact(&words::findings(language, &blocking)))?;
        }
        if others.is_empty() || self.answer.is_final() {
            return Ok(());
        }
        let text = words::other_findings(language, &others, results.fail_on, &run);
        self.notify("other-findings", text)
    }

    fn was_told_of_this_tree(&self, topic: &str) -> bool {
        (self.session()).is_some_and(|session| session.told.get(topic) == Some(&self.tree))
    }

    /// Tells the user once for each tree, whatever `remind_once` says.
    fn notify(&mut self, topic: &str, text: String) -> Result<()> {
        match self.was_told_of_this_tree(topic) {
            true => Ok(()),
            false => self.insist(topic, Action::Notice, self.placed(redact(&text))),
        }
    }
}

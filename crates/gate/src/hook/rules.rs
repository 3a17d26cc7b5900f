//! The rules at a session's start and at a stop. Trouble with them is told, and ends no other row.

use anyhow::Result;

use super::Hook;
use super::own_work::OwnWork;
use crate::project::{Action, TreeState};
use crate::rules::{self, RuleState, RuleStatus};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::{RULES_FILE, tr};

const MOST_SHOWN: usize = 20;

impl Hook<'_> {
    fn has_rules(&self) -> bool {
        self.project
            .root
            .join(RULES_FILE)
            .symlink_metadata()
            .is_ok()
    }

    /// Runs the guards that are due, and gives the rules that they found newly violated.
    pub(super) fn recheck_rules(&mut self, tree_state: &mut TreeState) -> Result<Vec<RuleStatus>> {
        if !self.has_rules() {
            return Ok(Vec::new());
        }
        match rules::recheck(&mut self.project, tree_state) {
            Ok(checked) => Ok(checked),
            Err(error) => {
                let why = redact(&format!("{error:#}"));
                let text = tr!(
                    self.project.policy.language,
                    "The rules are not being checked: {why}. Correct that, then run `doublecheck rule check`.",
                    "规则未被检查：{why}。请修正后运行 `doublecheck rule check`。"
                );
                self.say("no-rules", Action::Notice, text)
                    .and(Ok(Vec::new()))
            }
        }
    }

    /// Sends the agent back for the rules that it broke, and tells the user of other new violations.
    pub(super) fn hold_to_rules(
        &mut self,
        work: &OwnWork,
        tree_state: &mut TreeState,
    ) -> Result<()> {
        let mut new = self.recheck_rules(tree_state)?;
        let is_checked = self.has_rules() && self.project.policy.rules.recheck_hours > 0;
        let own = is_checked.then(|| rules::list(&self.project).ok());
        let mut own = own.flatten().unwrap_or_default();
        own.retain(|rule| (rule.path.as_ref()).is_some_and(|path| work.broke(&rule.id, path)));
        new.retain(|rule| own.iter().all(|it| it.id != rule.id));
        if let Some(text) = self.violations(&new) {
            self.insist("rechecked", Action::Notice, text)?;
        }
        match self.violations(&own) {
            Some(text) => self.send_back("violated", text),
            None => Ok(()),
        }
    }

    /// What to say of the rules whose last result is a violation.
    pub(super) fn standing_violations(&self) -> Option<String> {
        let rules = self.has_rules().then(|| rules::list(&self.project))?;
        self.violations(&rules.ok()?)
    }

    fn violations(&self, rules: &[RuleStatus]) -> Option<String> {
        let violated = || rules.iter().filter(|it| it.state == RuleState::Violated);
        let number = Some(violated().count()).filter(|number| *number > 0)?;
        let mut text = tr!(
            self.project.policy.language,
            "Violated rules: {number}. Mend each, then run `doublecheck rule check`.",
            "被违反的规则：{number} 条。请逐一修正，再运行 `doublecheck rule check`。"
        );
        for rule in violated().take(MOST_SHOWN) {
            text += &format!("\n- {} {}", rule.id, rule.summary());
        }
        Some(text)
    }
}

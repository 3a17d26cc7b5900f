//! The start of a session, and of each of its turns.

use anyhow::Result;

use super::Hook;
use crate::project::{Action, LogEvent, ProjectStatus};

impl Hook<'_> {
    pub(super) fn start(&mut self) -> Result<()> {
        let mut tree_state = self.project.tree_state()?;
        self.recheck_rules(&mut tree_state)?;
        self.project
            .record(Some(&tree_state.stamp.tree), LogEvent::SessionStart)?;
        self.begin_session(&tree_state)?;
        let line = ProjectStatus::of(&self.project, &tree_state)?.line();
        // A compaction has just taken the first one from the agent.
        let tell = match self.payload.source.as_deref() {
            Some("compact") => Self::insist,
            _ => Self::say,
        };
        tell(self, "status", Action::Context, line)?;
        if let Some(text) = self.briefing(&tree_state.tree) {
            tell(self, "briefing", Action::Context, text)?;
        }
        match self.standing_violations() {
            Some(text) => tell(self, "rules", Action::Context, text),
            None => Ok(()),
        }
    }

    pub(super) fn prompt(&mut self) -> Result<()> {
        let prompt = self.payload.prompt.as_deref().unwrap_or_default();
        // claude tells itself so that a background task has ended.
        if prompt.trim_start().starts_with("<task-notification>") {
            return self.begin_turn();
        }
        let vague = self.is_task_vague_after(prompt)?;
        let spec = self.project.spec_if_readable().map(|spec| spec.hash);
        self.project
            .record(None, LogEvent::Prompt { vague, spec })?;
        self.begin_turn()
    }
}

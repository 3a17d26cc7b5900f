//! Before and after a tool call. This runs on every one, so the tree is read only for a test run.

use std::path::Path;

use anyhow::Result;

use super::payload::Edit;
use super::{Hook, Tool, words};
use crate::project::{Action, LogEvent};
use doublecheck_core::workspace::Revision;

impl Hook<'_> {
    pub(super) fn before_tool(&mut self) -> Result<()> {
        self.admit_tool()?;
        match self
            .answer
            .0
            .iter()
            .any(|(action, _)| *action == Action::Deny)
        {
            true => Ok(()),
            false => self.note_call(false),
        }
    }

    fn admit_tool(&mut self) -> Result<()> {
        let (payload, language) = (self.payload, self.project.policy.language);
        let hooks = &self.project.policy.hooks;
        match payload.tool(self.host, hooks) {
            Tool::Edit => self.before_edit(),
            Tool::Shell => match switch_in(payload.command()?) {
                Some("off") => self.say("switch", Action::Ask, words::switch_off(language)),
                // That would also end the hold on the settings.
                Some(_) if !self.project.drift.is_empty() => {
                    self.say("switch", Action::Ask, words::switch_on(language))
                }
                _ => self.before_shell(),
            },
            _ if hooks.done
                && payload.tool_name == "update_goal"
                && payload.tool_input["action"] == "complete" =>
            {
                let mut tree_state = self.project.tree_state()?;
                match self.goal_failure(&mut tree_state)? {
                    Some(failure) => self.say("done", Action::Deny, failure),
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// With their paths from the root.
    pub(super) fn in_project(&self, edits: Vec<Edit>) -> Result<Vec<Edit>> {
        let mut inside = Vec::new();
        for edit in edits {
            let named = std::path::absolute(self.payload.cwd.join(&edit.path))?;
            let real = Revision::Working.resolve(&named, Path::new("/"))?;
            if let Ok(path) = real.strip_prefix(&self.project.root) {
                inside.push(Edit {
                    path: path.to_string_lossy().into_owned(),
                    ..edit
                });
            }
        }
        Ok(inside)
    }

    pub(super) fn after_tool(&mut self) -> Result<()> {
        self.note_call(true)?;
        match self.payload.tool(self.host, &self.project.policy.hooks) {
            Tool::Shell => self.after_shell()?,
            Tool::Question => self.project.record(None, LogEvent::Question)?,
            Tool::Edit => self.lint_edited()?,
            Tool::Other => {}
        }
        self.tell_of_drift()
    }
}

/// `on` or `off`, if the command flips the hooks' switch.
fn switch_in(command: &str) -> Option<&'static str> {
    let words: Vec<_> = command
        .split(|c: char| c.is_whitespace() || ";&|()`'\"\\".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let has = |switch: &&str| {
        (1..words.len())
            .filter(|at| words[*at] == "hook")
            .any(|at| {
                // Options may stand between the two.
                let rest = &words[at + 1..];
                let near = if rest.first().is_some_and(|word| word.starts_with('-')) {
                    3
                } else {
                    1
                };
                words[..at]
                    .iter()
                    .any(|word| word.contains("doublecheck") || word.starts_with('$'))
                    && rest.iter().take(near).any(|word| word == switch)
            })
    };
    ["off", "on"].into_iter().find(has)
}

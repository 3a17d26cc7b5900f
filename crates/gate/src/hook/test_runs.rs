//! Test runs that the agent makes in its own shell.

use anyhow::Result;

use super::{Hook, Host};
use crate::project::{LogEvent, TestRun};
use crate::suite::{self, Recognised};
use doublecheck_core::types::redact::redact;

impl Hook<'_> {
    /// So that a run during which the code changes is not taken for one of the new code.
    pub(super) fn before_shell(&mut self) -> Result<()> {
        let (payload, project) = (self.payload, &mut self.project);
        if self.host == Host::Codex
            || suite::recognise(project, payload.command()?, &payload.directory())
                != Some(Recognised::Whole)
        {
            return Ok(());
        }
        let tree_state = project.tree_state()?;
        let tracked = tree_state.tracked_hash();
        project.record(Some(&tree_state.stamp.tree), LogEvent::Testing { tracked })
    }

    pub(super) fn after_shell(&mut self) -> Result<()> {
        let before = self.session().and_then(|session| session.testing.clone());
        let (command, project) = (self.payload.command()?, &mut self.project);
        let Some(finished) = self.payload.finished(self.host) else {
            return Ok(());
        };
        let directory = self.payload.directory();
        let is_at_root = || directory.canonicalize().is_ok_and(|it| it == project.root);
        let green = match (
            suite::recognise(project, command, &directory),
            finished.code,
        ) {
            (None, _) | (_, 126 | 127) | (Some(Recognised::Part), 0) => return Ok(()),
            // claude's `cwd` follows the shell, so only before the call was it known where that began.
            (_, 0) if before.is_none() && !is_at_root() => return Ok(()),
            (_, code) => code == 0,
        };
        let policy = &project.policy.test;
        let run = TestRun {
            green,
            command: redact(command),
            status: (!green).then(|| format!("exit {}", finished.code)),
            tail: suite::tail(&finished.output, policy),
            coverage: suite::coverage::of(&finished.output, policy),
        };
        let tree_state = project.tree_state()?;
        let tree = match &before {
            Some((tree, tracked)) if green => tree_state.tested(tree, tracked),
            _ => &tree_state.stamp.tree,
        };
        project.record(Some(tree), LogEvent::Test(run))
    }
}

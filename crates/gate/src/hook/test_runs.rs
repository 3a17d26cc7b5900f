//! Test runs that the agent makes in its own shell.

use anyhow::Result;

use super::{Hook, Host};
use crate::project::{FailureReader, LogEvent, TestRun};
use crate::suite::{self, Recognised, output};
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
        let (code, output) = match self.payload.finished(self.host) {
            Some(finished) => (Some(finished.code), finished.output),
            // codex gives the output alone.
            None => match self.payload.tool_response.as_str() {
                Some(output) => (None, output.to_owned()),
                None => return Ok(()),
            },
        };
        let directory = self.payload.directory();
        let is_at_root = || directory.canonicalize().is_ok_and(|it| it == project.root);
        let status = match (suite::recognise(project, command, &directory), code) {
            (None, _) | (_, Some(126 | 127)) => return Ok(()),
            // claude's `cwd` follows the shell, so only before the call was it known where that began.
            (Some(Recognised::Whole), Some(0)) if before.is_some() || is_at_root() => None,
            (Some(Recognised::Masked), _) | (_, None) if output::shows_failure(&output) => {
                Some("its output shows a failure".into())
            }
            (Some(Recognised::Masked), _) | (_, None | Some(0)) => return Ok(()),
            (Some(Recognised::Part), _) if output::shows_no_run(&output) => return Ok(()),
            (_, Some(code)) => Some(format!("exit {code}")),
        };
        let green = status.is_none();
        let policy = &project.policy.test;
        let run = TestRun {
            green,
            command: redact(command),
            status,
            tail: suite::tail(&output, policy),
            coverage: suite::coverage::of(&output, policy),
            failures: (!green
                && code.is_some()
                && suite::recognise(project, command, &directory) == Some(Recognised::Whole))
            .then(|| FailureReader::read(&project.root, &output)),
        };
        let tree_state = project.tree_state()?;
        let tree = match &before {
            Some((tree, tracked)) if green => tree_state.tested(tree, tracked),
            _ => &tree_state.stamp.tree,
        };
        project.record(Some(tree), LogEvent::Test(run))
    }
}

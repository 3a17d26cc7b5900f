//! Tests that pass only because the turn skipped or deleted some.

use anyhow::Result;
use jiff::Timestamp;

use super::Hook;
use super::own_work::OwnWork;
use crate::project::{Action, Project, TreeState};
use crate::suite::weakened;
use doublecheck_core::types::tr;

const TOPIC: &str = "weakened";

impl Hook<'_> {
    /// The agent is sent back once. The user may have asked for it, so after that they are told.
    pub(super) fn point_out_weakened_tests(
        &mut self,
        work: &OwnWork,
        tree_state: &TreeState,
    ) -> Result<()> {
        let project = &self.project;
        let hooks = &project.policy.hooks;
        if !(hooks.done || hooks.tdd) {
            return Ok(());
        }
        // The agent may have seen the tests fail in one worktree, and weakened them in another.
        let others = self.visited_worktrees()?;
        if !weakened::is_possible(project, &others, tree_state) {
            return Ok(());
        }
        let before = |path: &str| work.before(project, path);
        let began = || self.turn_began(&others);
        let tests = weakened::find(project, &others, work.paths(), before, began)?;
        if tests.is_empty() {
            return Ok(());
        }
        let language = project.policy.language;
        let list = weakened::describe(&tests, language);
        let what = tr!(
            language,
            "the tests were failing, and pass now that {list}.",
            "测试此前失败，现在通过，但 {list}。"
        );
        if self
            .session()
            .is_some_and(|it| it.resumed_for.contains(TOPIC))
        {
            return self.insist("still-weakened", Action::Notice, what);
        }
        let text = tr!(
            language,
            "{what}\nRestore each test and fix the cause, then run `doublecheck test`. If the user asked for this, say so and finish.",
            "{what}\n请恢复这些测试并修复根因，然后运行 `doublecheck test`。若这是用户的要求，请说明后结束。"
        );
        self.send_back(TOPIC, text)
    }

    fn turn_began(&self, others: &[Project]) -> Result<Timestamp> {
        for kind in ["prompt", "session_start"] {
            let mut latest = None;
            for project in others.iter().chain([&self.project]) {
                let lines = project.history(kind)?;
                let line = lines.iter().rfind(|it| it.session == self.project.session);
                latest = latest.max(line.map(|line| line.at));
            }
            if let Some(at) = latest {
                return Ok(at);
            }
        }
        Ok(Timestamp::MIN)
    }
}

//! The lint rows. An edit answers only for the problems that it brings, and is stopped only for
//! those that make its file useless. A whole file is judged before it is written, any file after.

use anyhow::Result;

use super::Hook;
use super::payload::{Edit, HookEvent};
use crate::lint::{self, EarlierProblems, HostLint, HostProblem};
use crate::project::Action;
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::tr;

impl Hook<'_> {
    fn host_lint(&self) -> HostLint<'_> {
        HostLint {
            host: self.host,
            root: &self.project.root,
            cwd: &self.payload.cwd,
            policy: &self.project.policy,
        }
    }

    /// `edits` have their paths from the root.
    pub(super) fn lint_writes(&mut self, edits: &[Edit]) -> Result<()> {
        let (project, lint) = (&self.project, self.host_lint());
        let mut fatal = Vec::new();
        for (index, edit) in edits.iter().enumerate() {
            if !project.policy.hooks.lint || !lint::applies(&edit.path, &project.policy) {
                continue;
            }
            // A patch names a file's new place right after its old one, and its problems move too.
            let is_moved = index > 0 && !edit.whole && !project.root.join(&edit.path).exists();
            let source = &edits[index - usize::from(is_moved)].path;
            let earlier = (lint.on_disk(source))
                .map(|(problems, bytes)| EarlierProblems::of(&problems, &bytes))
                .unwrap_or_default();
            earlier.keep(project, &edit.path)?;
            if edit.whole {
                let bytes = edit.added.as_bytes();
                let brought = earlier.brought(lint.file(&edit.path, bytes), bytes);
                fatal.extend(brought.into_iter().filter(|it| it.is_fatal));
            }
        }
        if fatal.is_empty() {
            return Ok(());
        }
        let text = tr!(
            project.policy.language,
            "nothing was written, because the file could not be used as it is.\n{}\nFix this and write it again.",
            "未写入任何内容，因为该文件照此无法使用。\n{}\n请修复后重新写入。",
            list(&fatal)
        );
        self.say("lint", Action::Deny, text)
    }

    pub(super) fn lint_edited(&mut self) -> Result<()> {
        let (payload, project) = (self.payload, &self.project);
        if !project.policy.hooks.lint || payload.moment != HookEvent::PostToolUse {
            return Ok(());
        }
        // A call that names no file was complained of before it ran.
        let mut edits = payload.edits().unwrap_or_default();
        edits.retain(|edit| lint::may_apply(&payload.cwd.join(&edit.path)));
        let mut edits = self.in_project(edits)?;
        edits.sort_by(|a, b| a.path.cmp(&b.path));
        edits.dedup_by(|a, b| a.path == b.path);
        let mut brought = Vec::new();
        for edit in &edits {
            let found = self.host_lint().on_disk(&edit.path);
            if let Some((problems, bytes)) = found.filter(|(problems, _)| !problems.is_empty()) {
                let earlier = EarlierProblems::kept(project, &edit.path)?;
                brought.extend(earlier.brought(problems, &bytes));
            }
        }
        let (fatal, advice): (Vec<_>, Vec<_>) = brought.into_iter().partition(|it| it.is_fatal);
        let language = project.policy.language;
        if !advice.is_empty() {
            let text = tr!(
                language,
                "the edit is on disk and may be right, but lint has advice on it.\n{}",
                "修改已写入磁盘，可能并无错误，但 lint 对它有建议。\n{}",
                list(&advice)
            );
            // Only the edit that brings a problem hears of it, so this is never a repeat.
            self.insist("lint advice", Action::Context, text)?;
        }
        if fatal.is_empty() {
            return Ok(());
        }
        let text = tr!(
            language,
            "the edit is on disk and nothing was undone, but the file can no longer be used as it is.\n{}\nFix this before you go on.",
            "修改已写入磁盘，没有撤销任何内容，但该文件照此已无法使用。\n{}\n请先修复再继续。",
            list(&fatal)
        );
        self.say("lint", Action::Block, text)
    }
}

fn list(problems: &[HostProblem]) -> String {
    let lines: Vec<_> = problems.iter().map(|it| it.problem.to_string()).collect();
    redact(&lines.join("\n"))
}

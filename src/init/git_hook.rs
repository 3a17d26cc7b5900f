//! `init --git-hook`: a `pre-commit` hook that checks what is staged. A user's own hook is never edited.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use doublecheck_core::types::{hinted, shell::quote};
use doublecheck_core::workspace::{Target, files};
use doublecheck_gate::hosts::{HostFileResult, Program};

const HEADER: &str = "#!/bin/sh\n# Written by `doublecheck init --git-hook`. To skip it once, use `git commit --no-verify`.\n";
const MAX_BYTES: u64 = 1 << 20;

/// The hook of a target's repository. It has a line for each of that repository's projects.
pub struct GitHook {
    pub path: PathBuf,
    /// It lies outside the repository, where others may use it too.
    pub is_shared: bool,
    /// What follows the program in this target's line.
    arguments: String,
}

impl GitHook {
    pub fn of(target: &Target) -> Result<Self> {
        let Some(git) = &target.git else {
            bail!(hinted(
                "`--git-hook` needs the target to be in a git repository",
                "run `git init` first"
            ));
        };
        let folder = git.hooks_dir()?;
        if folder.exists() && !folder.is_dir() {
            bail!(hinted(
                format!(
                    "git's hooks are off, since `{}` is not a folder",
                    folder.display()
                ),
                "run `git config --unset core.hooksPath`"
            ));
        }
        let (folder, repository) = (target.resolve(&folder)?, git.repository());
        // git starts hooks at the top of whichever worktree is committing.
        let place = match target.prefix() {
            top if top.is_empty() => top,
            prefix if prefix.contains('\n') => bail!("the target's path has a line break in it"),
            prefix => format!(" --target {}", quote(&format!("./{prefix}"))),
        };
        Ok(Self {
            is_shared: !folder.starts_with(&repository.root)
                && !folder.starts_with(&repository.common_dir),
            path: folder.join("pre-commit"),
            arguments: format!(" check --staged --fail-on-findings{place} || exit"),
        })
    }

    pub fn install(&self, program: &Program) -> Result<HostFileResult> {
        let line = match program.is_on_path {
            true => format!("doublecheck{}", self.arguments),
            false => format!(
                "\"$(command -v doublecheck || printf %s {})\"{}",
                quote(&program.path.to_string_lossy()),
                self.arguments
            ),
        };
        let (text, result) = match self.read()? {
            None => (format!("{HEADER}{line}\n"), HostFileResult::Created),
            Some(text) if text.lines().any(|it| it.trim() == line) => {
                (text, HostFileResult::Unchanged)
            }
            Some(text) if self.is_ours(&text) => (
                format!("{}{line}\n", self.without_our_line(&text)),
                HostFileResult::Updated,
            ),
            Some(_) => bail!(hinted(
                format!(
                    "`{}` is another hook, and is left as it is",
                    self.path.display()
                ),
                format!(
                    "add the line `{line}` to it; if pre-commit wrote it, add the hook `doublecheck` to .pre-commit-config.yaml"
                )
            )),
        };
        if self.is_ours(&text) {
            self.write(&text)?;
        }
        Ok(result)
    }

    pub fn remove(&self) -> Result<HostFileResult> {
        let Some(text) = self.read()?.filter(|text| self.is_ours(text)) else {
            return Ok(HostFileResult::Unchanged);
        };
        match self.without_our_line(&text) {
            rest if rest == HEADER => files::delete(&self.path).map(|()| HostFileResult::Deleted),
            rest if rest == text => Ok(HostFileResult::Unchanged),
            rest => self.write(&rest).map(|()| HostFileResult::Updated),
        }
    }

    /// A link is the user's arrangement, wherever it leads.
    fn is_ours(&self, text: &str) -> bool {
        text.starts_with(HEADER) && !self.path.is_symlink()
    }

    fn without_our_line(&self, text: &str) -> String {
        let others = text.lines().filter(|it| !it.ends_with(&self.arguments));
        others.flat_map(|line| [line, "\n"]).collect()
    }

    /// A hook that cannot be read as text, such as a compiled one, is given as empty.
    fn read(&self) -> Result<Option<String>> {
        let found = files::if_present(self.path.symlink_metadata());
        let found = found.with_context(|| format!("cannot read `{}`", self.path.display()))?;
        Ok(found.map(|_| files::read_text(&self.path, MAX_BYTES).unwrap_or_default()))
    }

    /// git passes over a hook that is not executable.
    fn write(&self, text: &str) -> Result<()> {
        if self.read()?.as_deref() == Some(text) {
            return Ok(fs::set_permissions(
                &self.path,
                Permissions::from_mode(0o755),
            )?);
        }
        files::stream_atomic(&self.path, &|file| {
            file.set_permissions(Permissions::from_mode(0o755))?;
            std::io::Write::write_all(file, text.as_bytes())
        })
    }
}

//! The directory under inspection.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Git, Repository, files};
use crate::model::{Environment, hinted};

#[derive(Clone)]
pub struct Target {
    /// The real path.
    pub root: PathBuf,
    /// `None` outside git.
    pub git: Option<Git>,
}

impl Target {
    pub fn open(path: &Path, env: &Environment) -> Result<Self> {
        let hint = "name the project's directory with `--target`";
        let root = files::if_present(path.canonicalize())
            .with_context(|| format!("cannot open the target `{}`", path.display()))?
            .ok_or_else(|| {
                hinted(
                    format!("the target `{}` does not exist", path.display()),
                    hint,
                )
            })?;
        if !root.is_dir() {
            return Err(hinted(
                format!("the target `{}` is not a directory", path.display()),
                hint,
            ));
        }
        if root.to_str().is_none() {
            let message = format!("the path of the target `{}` is not UTF-8", root.display());
            return Err(hinted(
                message,
                "rename it: an agent could not be told where it is",
            ));
        }
        let mut git = Repository::find(&root, env)?
            .map(|found| Git::new(env, found, &root))
            .transpose()?;
        // A folder that its repository ignores, as under a home kept in git, is no part of it.
        if let Some(outer) = &git
            && outer.repository().root != root
            && outer.ask(["check-ignore", "--quiet", "."])?.is_some()
            && outer.run(["ls-files", "-z"])?.is_empty()
        {
            git = None;
        }
        Ok(Self { root, git })
    }

    /// The real path of `path`, which need not exist. A path that is written inside the target
    /// must also end there, since the target's links are not the user's word.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        let cannot = || format!("cannot resolve `{}`", path.display());
        let resolved = files::resolve(path).with_context(cannot)?;
        let absolute = std::path::absolute(path).with_context(cannot)?;
        for link in absolute.ancestors().filter(|part| part.is_symlink()) {
            let beside = files::resolve(link.parent().unwrap_or(link)).with_context(cannot)?;
            let end = files::resolve(link).with_context(cannot)?;
            if beside.starts_with(&self.root) && !end.starts_with(&self.root) {
                return Err(hinted(
                    format!(
                        "`{}` is a symbolic link that leads out of the target",
                        link.display()
                    ),
                    "remove the link, or name the real location on the command line",
                ));
            }
        }
        Ok(resolved)
    }
}

//! Where drafts wait: laid out like a checks directory, in the project's local state.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::answer::Draft;
use super::case::BuiltCase;
use doublecheck_core::types::{Environment, hinted};
use doublecheck_core::workspace::{Revision, Target, Tree, files};
use doublecheck_inspect::check::{self, CHECKS_DIR, CheckFile};

const NO_DRAFT_HINT: &str = "run `doublecheck draft` to write drafts";

/// The folder in which drafts wait to be accepted.
pub struct DraftFolder<'a> {
    target: &'a Target,
    directory: PathBuf,
}

impl<'a> DraftFolder<'a> {
    pub fn of(target: &'a Target) -> Result<Self> {
        Ok(Self {
            target,
            directory: target.state_path("drafts")?,
        })
    }

    fn waiting(&self, env: &Environment) -> Result<Vec<CheckFile>> {
        let names = Revision::Working.list(&self.directory)?.unwrap_or_default();
        if !names
            .iter()
            .any(|name| name.as_encoded_bytes().ends_with(b".md"))
        {
            return Ok(Vec::new());
        }
        check::list_checks(
            &self.target.root,
            std::slice::from_ref(&self.directory),
            env,
        )
    }

    /// The drafts as a directory of checks, of which there must be one.
    pub fn checks_dir(self, env: &Environment) -> Result<PathBuf> {
        ensure!(
            !self.waiting(env)?.is_empty(),
            hinted("there is no draft", NO_DRAFT_HINT)
        );
        Ok(self.directory)
    }

    /// The drafts that wait, then the project's own checks. Either may be none.
    pub fn everything(&self, env: &Environment, warnings: &mut Vec<String>) -> Vec<CheckFile> {
        let mut all = Vec::new();
        let own = Tree::read(self.target, |_, _| false)
            .and_then(|tree| check::own_checks(self.target, &tree));
        for listed in [self.waiting(env), own] {
            match listed {
                Ok(files) => all.extend(files),
                Err(error) => warnings.push(format!("a draft may repeat a check, because the existing ones cannot be listed: {error:#}")),
            }
        }
        all
    }

    pub fn put(&self, draft: &Draft) -> Result<PathBuf> {
        self.target.make_state_dir()?;
        let path = self.directory.join(format!("{}.md", draft.name));
        ensure!(
            !path.exists(),
            "a draft named `{}` is waiting already",
            draft.name
        );
        let cases = self.target.resolve(&path.with_extension("cases"))?;
        files::if_present(fs::remove_dir_all(&cases))?;
        for BuiltCase { name, case, .. } in &draft.cases {
            files::write_atomic(
                &cases.join(format!("{name}.toml")),
                case.to_toml().as_bytes(),
            )?;
        }
        // Last, since it is what makes the draft exist.
        files::write_atomic(&path, draft.markdown.as_bytes())?;
        Ok(path)
    }

    /// Moves a draft and its cases into the project's checks, and gives its new path.
    pub fn accept(&self, name: &str, env: &Environment) -> Result<PathBuf> {
        let waiting = self.waiting(env)?;
        let draft = waiting
            .iter()
            .find(|draft| draft.name == name)
            .ok_or_else(|| {
                let names: Vec<_> = waiting.iter().map(|draft| &*draft.name).collect();
                hinted(
                    format!("there is no draft named `{name}`"),
                    if names.is_empty() {
                        NO_DRAFT_HINT.into()
                    } else {
                        format!("the drafts are: {}", names.join(", "))
                    },
                )
            })?;
        draft
            .check
            .as_ref()
            .map_err(|error| anyhow::anyhow!("{error}"))?;
        let checks = self.target.resolve(&self.target.root.join(CHECKS_DIR))?;
        let parts = [format!("{name}.cases"), format!("{name}.md")];
        let present = Revision::Working.list(&checks)?.unwrap_or_default();
        let parts: Vec<_> = parts
            .iter()
            .filter(|part| self.directory.join(part).exists())
            .collect();
        let clash = present.iter().find(|other| {
            other.eq_ignore_ascii_case(name)
                || parts.iter().any(|part| other.eq_ignore_ascii_case(part))
        });
        if let Some(other) = clash {
            return Err(hinted(
                format!("`{}` exists already", checks.join(other).display()),
                "rename the draft, or remove what is in its way",
            ));
        }
        fs::create_dir_all(&checks)?;
        for part in parts {
            fs::rename(self.directory.join(part), checks.join(part))
                .with_context(|| format!("cannot move `{part}` into `{}`", checks.display()))?;
        }
        Ok(checks.join(format!("{name}.md")))
    }
}

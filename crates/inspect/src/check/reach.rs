//! Which files a check would hand to a model, for a check that is in no plan and has no agent yet.

use std::path::Path;

use anyhow::Result;

use super::files::{Omitted, Scopes, Subject};
use super::load::{CheckFile, compile_pattern};
use super::scope_filter::HeaderFilter;
use doublecheck_core::types::{Environment, Header};
use doublecheck_core::workspace::config::Settings;
use doublecheck_core::workspace::{STATE_DIR, Target};
use doublecheck_runtime::sandbox::Secrets;

/// A project as `check` reads it, on which to try the header of a check for all of it.
pub struct Reach {
    pub subject: Subject,
    exclude: Vec<String>,
    env: Environment,
}

impl Reach {
    pub fn of(target: &Target, settings: &Settings, env: &Environment) -> Result<Self> {
        Ok(Self {
            subject: read(target.clone(), &settings.hide, &settings.unhide, env)?,
            exclude: settings.exclude.clone(),
            env: env.clone(),
        })
    }

    /// The project's files that are in scope and not excluded.
    pub fn files(&self, header: &Header) -> Result<Vec<String>> {
        self.files_of(&self.subject, header)
    }

    /// The same for a throwaway project such as `eval` makes of a case, which `lay_out` writes.
    pub fn files_of_case(
        &self,
        header: &Header,
        lay_out: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Vec<String>> {
        let folder = tempfile::Builder::new().prefix("doublecheck-").tempdir()?;
        let root = folder.path().canonicalize()?;
        lay_out(&root)?;
        self.files_of(&read(Target::folder(root), &[], &[], &self.env)?, header)
    }

    /// Each of the `paths` that matches no project file, with any advice on its spelling.
    pub fn unmatched<'a>(
        &self,
        header: &'a Header,
    ) -> Result<Vec<(&'a str, Option<&'static str>)>> {
        Scopes::unmatched(&self.subject, &at_the_root(), header)
    }

    fn files_of(&self, subject: &Subject, header: &Header) -> Result<Vec<String>> {
        let mut scopes = Scopes::new(&self.exclude, std::iter::empty())?;
        let scope = scopes.of(subject, &at_the_root(), header)?;
        header
            .contains
            .as_deref()
            .map(compile_pattern)
            .transpose()?;
        let filter = HeaderFilter::new(subject, "", header);
        let files = (scope.files.iter().copied()).filter(|file| filter.withheld(*file).is_none());
        Ok(files.map(|file| subject.path(file).to_owned()).collect())
    }
}

fn read(target: Target, hide: &[String], unhide: &[String], env: &Environment) -> Result<Subject> {
    let runs = target.root.join(STATE_DIR);
    let secrets = Secrets::new(&target.root, hide, unhide, &runs, env)?;
    Subject::read(target, None, Omitted::only(secrets), env)
}

/// A scope asks of a check's file only which folder it covers.
fn at_the_root() -> CheckFile {
    CheckFile {
        name: String::new(),
        folder: String::new(),
        replaced_in: Vec::new(),
        path: Default::default(),
        trusted: false,
        check: Err(String::new()),
        warnings: Vec::new(),
    }
}

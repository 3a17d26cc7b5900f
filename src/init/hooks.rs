//! `init --host`: puts the hooks, their config and the skills into a project, or takes them out.
//! Every host's settings are read before any file is changed.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

use doublecheck_core::types::Environment;
use doublecheck_core::workspace::Target;
use doublecheck_core::workspace::policy::Policy;
use doublecheck_gate::hosts::{
    ChecksSwitch, Host, HostChange, HostFileResult, HostSettings, Program,
};
use doublecheck_gate::skills::{self, Bundled, Owner, SkillFolder, SkillResult};

/// One thing that was done. Each is told at once, since a later one may fail.
pub enum HookSetupStep<'a> {
    /// The project's config was written, given `hooks.checks`, or left as it was.
    Config(HostFileResult),
    ConfigRemoved,
    /// `path` is relative to the project if it lies in it.
    HostFile {
        path: &'a Path,
        result: HostFileResult,
    },
    Skills {
        folder: &'a SkillFolder,
        skills: &'a [&'static Bundled],
        results: &'a [SkillResult],
    },
    /// A folder of skills cannot be read. The hooks work without it.
    SkillsLeft(&'a anyhow::Error),
}

/// The hooks of some hosts in one project.
pub struct HookSetup<'a> {
    pub hosts: &'a [Host],
    pub target: &'a Target,
    pub env: &'a Environment,
    pub tell: &'a dyn Fn(HookSetupStep) -> Result<()>,
}

impl HookSetup<'_> {
    /// Gives the settings that the hooks will follow.
    pub fn install(&self, program: &Program) -> Result<Policy> {
        // A config that is wrong is refused as it stands, with its own line numbers.
        Policy::read(self.target)?;
        let config = ChecksSwitch::read(self.target, super::HOOKS_STARTER)?;
        let policy = Policy::parse(&config.text)?;
        let plan = |&host| self.settings(host)?.install(&policy, program);
        let changes = self.hosts.iter().map(plan).collect::<Result<_>>()?;
        (self.tell)(HookSetupStep::Config(config.apply()?))?;
        self.apply(changes)?;
        self.change_skills(|folder, skills, owners| folder.install(skills, owners, false))?;
        Ok(policy)
    }

    pub fn remove(&self) -> Result<()> {
        let plan = |&host| self.settings(host)?.remove();
        let changes = self.hosts.iter().map(plan).collect::<Result<_>>()?;
        // First, so that the hooks' folder is left empty.
        self.change_skills(|folder, skills, owners| folder.remove(skills, owners, false))?;
        self.apply(changes)?;
        let is_clear = |&host| {
            self.settings(host)
                .is_ok_and(|file| file.entries().is_ok_and(|all| all.is_empty()))
        };
        if Host::value_variants().iter().all(is_clear) && super::remove_hooks_starter(self.target)?
        {
            (self.tell)(HookSetupStep::ConfigRemoved)?;
        }
        Ok(())
    }

    fn settings(&self, host: Host) -> Result<HostSettings<'_>> {
        HostSettings::read(host, &self.target.root, self.env)
    }

    fn apply(&self, changes: Vec<HostChange>) -> Result<()> {
        for change in changes {
            for (path, result) in change.apply()? {
                let path = path.strip_prefix(&self.target.root).unwrap_or(&path);
                (self.tell)(HookSetupStep::HostFile { path, result })?;
            }
        }
        Ok(())
    }

    fn change_skills(
        &self,
        change: impl Fn(&SkillFolder, &[&'static Bundled], &[Owner]) -> Result<Vec<SkillResult>>,
    ) -> Result<()> {
        let skills = &skills::select(&[])?;
        for (host, owners) in skills::hosts_by_folder(self.hosts) {
            let opened = SkillFolder::of_project(&self.target.root, host);
            match &opened.and_then(|folder| folder.list().map(|_| folder)) {
                Ok(folder) => {
                    let results = &change(folder, skills, &owners)?;
                    (self.tell)(HookSetupStep::Skills {
                        folder,
                        skills,
                        results,
                    })?;
                }
                Err(error) => (self.tell)(HookSetupStep::SkillsLeft(error))?,
            }
        }
        Ok(())
    }
}

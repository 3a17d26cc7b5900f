//! A folder from which a host loads skills: what is in it, and installing into it.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::copy::{Condition, InstalledCopy};
use super::record::{self, InstallRecord, Owner};
use super::{Bundled, SKILL_FILE, bundled};
use crate::hook::Host;
use doublecheck_core::types::{Environment, hinted};
use doublecheck_core::workspace::{Revision, Target, files};

/// A folder in which a host looks for skills.
pub struct SkillFolder {
    /// As the user would write it.
    pub label: String,
    /// The real path.
    pub path: PathBuf,
    pub is_users: bool,
    /// Else codex and DeepSeek Harness read it.
    pub is_claudes: bool,
    /// A folder that is there before and after, to lock.
    anchor: PathBuf,
}

/// What became of one skill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SkillResult {
    Installed,
    Updated,
    Removed,
    /// It was as asked already.
    Unchanged,
    /// Another host, or the user, asked for it too.
    Needed,
    /// It is the user's work.
    Kept(Condition),
}

impl SkillResult {
    /// Whether only `force` stood in the way. Nothing removes a skill that is the user's own.
    pub fn needs_force(self, was_removing: bool) -> bool {
        self == Self::Kept(Condition::Edited) || !was_removing && self == Self::Kept(Condition::Own)
    }
}

/// One host for each folder that these hosts read, with all of them that read it.
pub fn hosts_by_folder(hosts: &[Host]) -> Vec<(Host, Vec<Owner>)> {
    let all = Host::value_variants().iter().copied();
    let (claude, others): (Vec<_>, Vec<_>) = all
        .filter(|host| hosts.contains(host))
        .partition(|host| *host == Host::Claude);
    let group =
        |hosts: Vec<Host>| Some((*hosts.first()?, hosts.into_iter().map(Into::into).collect()));
    [claude, others].into_iter().filter_map(group).collect()
}

/// A skill that a host would come across.
pub struct FoundSkill {
    pub name: String,
    /// Its `SKILL.md`, or its one file, relative to the folder.
    pub file: String,
    pub condition: Condition,
}

impl SkillFolder {
    /// `root` is the project's real path. A link may not lead out of it.
    pub fn of_project(root: &Path, host: Host) -> Result<Self> {
        let is_claudes = host == Host::Claude;
        let label = format!("{}/skills", if is_claudes { ".claude" } else { ".agents" });
        let target = Target::folder(root.into());
        Ok(Self {
            path: target.resolve(&root.join(&label))?,
            is_users: false,
            anchor: target.root,
            label,
            is_claudes,
        })
    }

    pub fn of_user(env: &Environment, host: Host) -> Result<Self> {
        let (is_claudes, home) = (host == Host::Claude, env.path("HOME"));
        let folder = match is_claudes {
            true => env.claude_dir(),
            false => home.as_ref().map(|home| home.join(".agents")),
        };
        let folder =
            folder.ok_or_else(|| hinted("cannot find your home directory", "set `HOME`"))?;
        let path = std::path::absolute(folder)?.join("skills");
        Ok(Self {
            label: match home.as_ref().and_then(|home| path.strip_prefix(home).ok()) {
                Some(rest) => format!("~/{}", rest.display()),
                None => path.display().to_string(),
            },
            anchor: home.unwrap_or_else(|| path.clone()),
            path: path.canonicalize().unwrap_or(path),
            is_users: true,
            is_claudes,
        })
    }

    /// The project's two, then the user's.
    pub fn all(root: &Path, env: &Environment) -> Vec<Result<Self>> {
        let hosts = [Host::Codex, Host::Claude];
        // Without a home, there is nothing in it.
        let users = hosts.map(|host| Self::of_user(env, host));
        let projects = hosts.map(|host| Self::of_project(root, host));
        let users = users.into_iter().filter(Result::is_ok);
        projects.into_iter().chain(users).collect()
    }

    /// Sorted by name.
    pub fn list(&self) -> Result<Vec<FoundSkill>> {
        let record = InstallRecord::read(&self.path)?;
        let names = Revision::Working
            .list(&self.path)
            .with_context(|| format!("cannot list `{}`", self.label))?;
        let mut found = Vec::new();
        for entry in names.iter().flatten().map(|name| name.to_string_lossy()) {
            let (path, file) = (self.path.join(&*entry), format!("{entry}/{SKILL_FILE}"));
            let is_broken_link = path.is_symlink() && !path.exists();
            let (name, file, skill) = match entry.strip_suffix(".md") {
                _ if entry.starts_with('.') || entry == "README.md" => continue,
                Some(stem) if path.is_file() => (stem, entry.to_string(), None),
                _ if is_broken_link || self.path.join(&file).symlink_metadata().is_ok() => {
                    let skill = bundled().iter().find(|skill| skill.name == entry);
                    (&*entry, file, skill)
                }
                _ => continue,
            };
            let copy = skill.map(|skill| self.copy(skill, &record)).transpose()?;
            found.push(FoundSkill {
                name: name.into(),
                condition: copy.map_or(Condition::Own, |copy| copy.condition),
                file,
            });
        }
        Ok(found)
    }

    /// The bundled skills that were installed, and are there no longer.
    pub fn missing(&self) -> Result<Vec<String>> {
        let mut names: Vec<_> = InstallRecord::read(&self.path)?
            .skills
            .into_keys()
            .collect();
        names.retain(|name| {
            bundled().iter().any(|skill| skill.name == *name)
                && !self.path.join(name).join(SKILL_FILE).exists()
        });
        Ok(names)
    }

    /// The bytes of a skill. A project's link is not followed out of it.
    pub fn read(&self, found: &FoundSkill) -> Result<Vec<u8>> {
        let read = || {
            let mut path = self.path.join(&found.file);
            if !self.is_users {
                path = Revision::Working.resolve(&path, &self.anchor)?;
                let is_markdown = path.extension().is_some_and(|extension| extension == "md");
                anyhow::ensure!(is_markdown, "it is a link to a file that is not markdown");
            }
            Ok(files::read(&path, super::MAX_FILE_BYTES)?)
        };
        read().with_context(|| format!("cannot read `{}/{}`", self.label, found.file))
    }

    pub fn install(
        &self,
        skills: &[&'static Bundled],
        owners: &[Owner],
        force: bool,
    ) -> Result<Vec<SkillResult>> {
        self.change(skills, |skill, copy, record| {
            let outcome = match copy.condition {
                Condition::Absent => SkillResult::Installed,
                Condition::Current => SkillResult::Unchanged,
                Condition::Stale => SkillResult::Updated,
                Condition::Edited | Condition::Own if force => SkillResult::Updated,
                kept => {
                    if let Some(installed) = record.skills.get_mut(&skill.name) {
                        installed.owners.extend(owners);
                    }
                    return Ok(SkillResult::Kept(kept));
                }
            };
            if outcome != SkillResult::Unchanged {
                copy.write()?;
            }
            let installed = record.skills.entry(skill.name.clone()).or_default();
            // A copy that was made by hand is not `init`'s to take out again.
            if installed.files.is_empty() && outcome != SkillResult::Installed {
                installed.owners.insert(Owner::User);
            }
            installed.owners.extend(owners);
            installed.files = copy.hashes();
            Ok(outcome)
        })
    }

    /// The user's word holds for every owner. A host's holds only for itself.
    pub fn remove(
        &self,
        skills: &[&'static Bundled],
        owners: &[Owner],
        force: bool,
    ) -> Result<Vec<SkillResult>> {
        self.change(skills, |skill, copy, record| {
            if !owners.contains(&Owner::User) {
                let installed = record.skills.get_mut(&skill.name);
                let is_theirs = |owner: &Owner| owners.contains(owner);
                let Some(installed) = installed.filter(|it| it.owners.iter().any(is_theirs)) else {
                    return Ok(SkillResult::Unchanged);
                };
                installed.owners.retain(|owner| !is_theirs(owner));
                if !installed.owners.is_empty() {
                    return Ok(SkillResult::Needed);
                }
            }
            let outcome = match copy.condition {
                Condition::Edited if !force => return Ok(SkillResult::Kept(Condition::Edited)),
                kept @ (Condition::Own | Condition::Linked) => SkillResult::Kept(kept),
                Condition::Absent => copy.delete().map(|()| SkillResult::Unchanged)?,
                _ => copy.delete().map(|()| SkillResult::Removed)?,
            };
            record.skills.remove(&skill.name);
            Ok(outcome)
        })
    }

    fn copy(&self, skill: &'static Bundled, record: &InstallRecord) -> Result<InstalledCopy> {
        InstalledCopy::read(&self.path, skill, record.skills.get(&skill.name))
    }

    /// Reads every copy before it changes one, and records what was done even if a later one fails.
    fn change(
        &self,
        skills: &[&'static Bundled],
        each: impl Fn(&Bundled, &InstalledCopy, &mut InstallRecord) -> Result<SkillResult>,
    ) -> Result<Vec<SkillResult>> {
        // Another writer's entries would be lost. Not every file system can lock a folder.
        let lock = File::open(&self.anchor);
        let _ = lock.as_ref().map(File::lock);
        let before = InstallRecord::read(&self.path)?;
        let copies = skills.iter().map(|skill| self.copy(skill, &before));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        let mut record = before.clone();
        let outcomes = (skills.iter().zip(&copies))
            .map(|(skill, copy)| each(skill, copy, &mut record))
            .collect();
        if record != before {
            match record.skills.is_empty() {
                true => {
                    let depth = record.folders_made.min(2);
                    let file = self.path.join(record::FILE);
                    let inside = file.ancestors().skip(1).take(depth);
                    let depth = inside.take_while(|folder| *folder != self.anchor).count();
                    files::delete_with_folders(&file, depth)?;
                }
                false => record.write(&self.path)?,
            }
        }
        outcomes
    }
}

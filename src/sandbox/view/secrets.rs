//! Finds what to hide in a target: secret files that are no part of the project, earlier reports,
//! and sockets and FIFOs, which lead to the host's processes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Mount;
use crate::model::{Environment, Run};
use crate::workspace::{Globs, Revision, STATE_DIR, Tree};

const SECRET: &[&str] = &[
    ".env*",
    "*.env",
    ".dev.vars",
    "*.pem",
    "*.key",
    "*.p8",
    "*.p12",
    "*.pfx",
    "*.jks",
    "*.keystore",
    "*.kdbx",
    "*.ppk",
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    ".netrc",
    "_netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".htpasswd",
    ".git-credentials",
    ".credentials.json",
    "credentials.json",
    "credentials.toml",
    "auth.json",
    "client_secret*.json",
    "service-account*.json",
    "secrets.{json,yml,yaml,toml}",
    "*.secret",
    "*.secrets",
    "*.tfvars",
    "*.tfstate",
    "*.tfstate.backup",
    "kubeconfig",
    "settings.local.json",
];

const SECRET_FOLDERS: &[&str] = &[
    ".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".secrets",
];

/// They match a pattern above, and are public.
const PUBLIC: &[&str] = &["cacert.pem", "*.pub", "*.example", "*.sample", "*.template"];

pub struct Secrets {
    by_default: Globs,
    public: Globs,
    hide: Globs,
    unhide: Globs,
    /// Real paths that are hidden wherever they lie: the user's logins, config and caches.
    private: Vec<PathBuf>,
    output: PathBuf,
}

#[derive(Default)]
pub(super) struct Found {
    pub masks: Vec<Mount>,
    pub git_dirs: Vec<PathBuf>,
}

impl Secrets {
    /// `output` is the real path of the directory that holds the runs.
    pub fn new(
        hide: &[String],
        unhide: &[String],
        output: &Path,
        env: &Environment,
    ) -> Result<Self> {
        let logins = [
            env.claude_dir().map(|home| home.join(".credentials.json")),
            env.codex_dir().map(|home| home.join("auth.json")),
        ];
        let private = logins
            .into_iter()
            .chain([env.config_dir(), env.cache_dir()])
            .flatten();
        Ok(Self {
            by_default: Globs::new(SECRET)?,
            public: Globs::new(PUBLIC)?,
            hide: Globs::new(hide)?,
            unhide: Globs::new(unhide)?,
            private: private
                .filter_map(|path| {
                    Revision::Working
                        .resolve(&std::path::absolute(path).ok()?, Path::new("/"))
                        .ok()
                })
                .collect(),
            output: output.to_owned(),
        })
    }

    /// Whether the settings hide this file even if it is part of the project.
    pub fn hides(&self, relative: &str) -> bool {
        self.hide.matches(relative) && !self.unhide.matches(relative)
    }

    pub(super) fn search(&self, root: &Path, tree: &Tree) -> Found {
        let mut found = Found::default();
        let mut pending = vec![root.to_owned()];
        while let Some(directory) = pending.pop() {
            let Ok(entries) = fs::read_dir(&directory) else {
                // A directory that cannot be listed may still be entered by a known name.
                found
                    .masks
                    .extend(directory.is_dir().then_some(Mount::Blank(directory)));
                continue;
            };
            for entry in entries.flatten() {
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else {
                    continue;
                };
                let relative = path.strip_prefix(root).unwrap_or(&path).to_string_lossy();
                if kind.is_dir() {
                    if entry.file_name() == ".git" {
                        found.git_dirs.push(path);
                    } else if self.hides_folder(&path, &relative, tree) {
                        found.masks.push(Mount::Blank(path));
                    } else {
                        pending.push(path);
                    }
                } else if kind.is_symlink() {
                    // A mount would follow the link, so it is the file behind it that is hidden.
                    let behind = self
                        .hides_file(&path, &relative, tree)
                        .then(|| path.canonicalize().ok())
                        .flatten();
                    let in_project = |file: &Path| {
                        file.strip_prefix(root)
                            .map_or(true, |file| tree.get(&file.to_string_lossy()).is_some())
                    };
                    found.masks.extend(
                        behind
                            .filter(|file| file.is_file() && !in_project(file))
                            .map(Mount::Hide),
                    );
                } else if !kind.is_file() || self.hides_file(&path, &relative, tree) {
                    found.masks.push(Mount::Hide(path));
                }
            }
        }
        found.git_dirs.sort();
        found.masks.sort_by(|a, b| a.path().cmp(b.path()));
        // A path sorts right before all that is below it.
        found
            .masks
            .dedup_by(|later, earlier| later.path().starts_with(earlier.path()));
        found.masks.retain(|mask| {
            !found
                .git_dirs
                .iter()
                .any(|git_dir| mask.path().starts_with(git_dir))
        });
        found
    }

    fn hides_file(&self, path: &Path, relative: &str, tree: &Tree) -> bool {
        let name = path.file_name().unwrap_or_default().to_ascii_lowercase();
        let secret = || {
            self.by_default.matches(&name)
                && !self.public.matches(&name)
                && tree.get(relative).is_none()
        };
        self.private.iter().any(|private| private == path)
            || (self.hide.matches(relative) || secret()) && !self.unhide.matches(relative)
    }

    fn hides_folder(&self, path: &Path, relative: &str, tree: &Tree) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let outside_project = || tree.below(relative).is_empty();
        // Runs in a folder that also holds project files are hidden one by one.
        let holds_runs = (name == STATE_DIR || path == self.output) && outside_project()
            || Run::is_name(&name)
                && (path.parent() == Some(&self.output) || path.join("run.json").exists())
                && outside_project();
        let secret = (SECRET_FOLDERS.contains(&&*name)
            || self.hide.matches(format!("{relative}/\0")))
            && outside_project();
        holds_runs
            || self.private.iter().any(|private| private == path)
            || secret && !self.unhide.matches(relative)
    }
}

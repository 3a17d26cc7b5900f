//! Finds and selects the checks. A file that is broken is a value here, and fails only its own check.

mod header;
mod syntax;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use self::header::parse as parse_check;
pub use self::values::compile_pattern;
use doublecheck_core::types::{Check, CheckId, Environment, hinted, text};
use doublecheck_core::workspace::config::checks_dirs;
use doublecheck_core::workspace::{Revision, Target, Tree};

pub const CHECKS_DIR: &str = ".agents/checks";
pub const MAX_CHECK_BYTES: u64 = 256 << 10;

/// A check as it was found, which may be broken.
#[derive(Clone, Debug)]
pub struct CheckFile {
    pub name: String,
    /// The folder that it covers, relative to the target: empty, or ending in `/`.
    pub folder: String,
    /// Folders below that one, where a nearer check of the same name takes its place.
    pub replaced_in: Vec<String>,
    pub path: PathBuf,
    /// Whether it is the user's own word rather than the target's.
    pub trusted: bool,
    /// The error names the file and the line.
    pub check: Result<Check, String>,
    pub warnings: Vec<String>,
}

impl CheckFile {
    /// `NAME`, or `api/NAME` for a nested check.
    pub fn id(&self) -> CheckId {
        format!("{}{}", self.folder, self.name).into()
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.id() == name
    }

    /// What it is about, on one line: its description, or else the start of its body.
    pub fn summary(&self, limit: usize) -> String {
        let Ok(check) = &self.check else {
            return String::new();
        };
        let description = check.header.description.as_deref();
        text::one_line(
            description.unwrap_or(check.body.trim_start_matches('#')),
            limit,
        )
    }
}

/// Where checks are loaded from.
pub struct CheckSource<'a> {
    pub target: &'a Target,
    pub revision: Revision<'a>,
    /// The target's files in that revision.
    pub tree: &'a Tree,
    /// `--checks-dir`. With none, the target's own and the user's are read.
    pub directories: &'a [PathBuf],
    /// Leads to the user's config, whose `checks_dirs` add to the target's own checks.
    pub user: Option<&'a Environment>,
}

/// Directories to read, each with the folder that its checks cover.
type Directories = BTreeSet<(String, PathBuf)>;

impl CheckSource<'_> {
    /// Every check, sorted by id. Having none is an error.
    pub fn load(&self) -> Result<Vec<CheckFile>> {
        let (files, directories) = match self.directories {
            [] => self.load_usual()?,
            _ => {
                let directories = self.locate_named()?;
                (self.load_from(&directories)?, directories)
            }
        };
        if files.is_empty() {
            let places: Vec<_> = directories
                .iter()
                .map(|(_, directory)| format!("`{}`", directory.display()))
                .collect();
            bail!(self.absent(match places.is_empty() {
                true => format!(
                    "the checks directory `{}` does not exist",
                    self.target.root.join(CHECKS_DIR).display()
                ),
                false => format!("no checks were found in {}", places.join(", ")),
            }));
        }
        Ok(files)
    }

    /// The checks of `directories`, the user's and the target's own, which may be none.
    pub fn load_with_own(&self, warnings: &mut Vec<String>) -> Result<Vec<CheckFile>> {
        let (own, _) = self.load_usual()?;
        let shared = match self.directories {
            [] => Vec::new(),
            _ => self.load()?,
        };
        Ok(add_to_shared(shared, own, |_, own| {
            warnings.push(format!(
                "the repository's own check `{}` has the name of a shared one, which runs instead; rename one to run both",
                own.id()
            ))
        }))
    }

    /// The target's own checks and the user's, and where they were looked for.
    fn load_usual(&self) -> Result<(Vec<CheckFile>, Directories)> {
        let (own, users) = (self.locate_own()?, self.locate_users()?);
        let (shared, files) = (self.load_from(&users)?, self.load_from(&own)?);
        let files = add_to_shared(shared, files, |users, own| {
            if users.check != own.check || !own.folder.is_empty() {
                users.warnings.push(format!(
                    "the project's check `{}` does not run, because `{}` from your `checks_dirs` has its name; rename one to run both",
                    own.id(),
                    users.path.display()
                ));
            }
        });
        Ok((files, &own | &users))
    }

    fn load_from(&self, directories: &Directories) -> Result<Vec<CheckFile>> {
        let mut found: BTreeMap<(String, String), CheckFile> = BTreeMap::new();
        for (folder, directory) in directories {
            for (name, path) in self.list(directory)? {
                let file = self.read(folder, name, path);
                if let Some(other) =
                    found.insert((folder.clone(), file.name.to_lowercase()), file.clone())
                {
                    let message = format!(
                        "two checks are named `{}`: `{}` and `{}`",
                        file.name,
                        other.path.display(),
                        file.path.display()
                    );
                    bail!(hinted(message, "rename one of them"));
                }
            }
        }
        let nested: Vec<_> = found
            .keys()
            .filter(|(folder, _)| !folder.is_empty())
            .cloned()
            .collect();
        for ((folder, name), file) in &mut found {
            let nearer = nested.iter().filter(|(other, same)| {
                same == name && other != folder && other.starts_with(folder)
            });
            file.replaced_in = nearer.map(|(other, _)| other.clone()).collect();
        }
        let mut files: Vec<_> = found.into_values().collect();
        files.sort_by_key(CheckFile::id);
        Ok(files)
    }

    fn absent(&self, message: String) -> anyhow::Error {
        match self.revision {
            Revision::Working | Revision::Overlay(_) => hinted(
                message,
                "run `doublecheck init`, write a check as `NAME.md` or `NAME/CHECK.md` in `.agents/checks`, or name a directory with `--checks-dir`",
            ),
            Revision::Base(_) => hinted(
                format!("{message} at the merge-base"),
                "merge the checks first, or pass `--checks-from-head`",
            ),
        }
    }

    /// The directory's real path, if it exists.
    fn find(&self, directory: &Path) -> Result<Option<PathBuf>> {
        let real = self
            .revision
            .resolve_in(self.target, directory)
            .map_err(|error| hinted(format!("{error:#}"), SHARE))?;
        Ok(self.revision.list(&real)?.map(|_| real))
    }

    /// Like [`Self::find`], for one that was asked for by name.
    fn require(&self, directory: &Path) -> Result<(String, PathBuf)> {
        let real = self.find(directory)?.ok_or_else(|| {
            self.absent(format!(
                "the checks directory `{}` does not exist",
                directory.display()
            ))
        })?;
        Ok((String::new(), real))
    }

    fn locate_named(&self) -> Result<Directories> {
        let locate = |directory| self.require(&std::path::absolute(directory)?);
        self.directories.iter().map(locate).collect()
    }

    fn locate_users(&self) -> Result<Directories> {
        let mut located = Directories::new();
        let named = self.user.map(checks_dirs::of_user).transpose()?;
        for directory in named.unwrap_or_default() {
            ensure!(
                directory.is_dir(),
                hinted(
                    format!(
                        "the checks directory `{}` does not exist",
                        directory.display()
                    ),
                    "correct `checks_dirs` in your own config"
                )
            );
            // One that lies in this repository may be newer than the merge-base.
            located.extend(self.find(&directory)?.map(|real| (String::new(), real)));
        }
        Ok(located)
    }

    fn locate_own(&self) -> Result<Directories> {
        let folder = |path: &str| {
            let end = path
                .find("/.agents/")
                .or(path.strip_suffix("/.agents").map(str::len))?;
            Some(path[..=end].to_owned())
        };
        let nested = self
            .tree
            .entries()
            .iter()
            // Many times quicker than a search that fails.
            .filter(|entry| entry.path.contains("/.agents"))
            .filter_map(|entry| folder(&entry.path));
        // Folders inside a checks directory are supporting material.
        let folders: BTreeSet<_> = nested
            .filter(|folder| !folder.starts_with(".agents/"))
            .chain([String::new()])
            .collect();
        let mut located = Directories::new();
        for folder in folders {
            let real = self.find(&self.target.root.join(&folder).join(CHECKS_DIR))?;
            located.extend(real.map(|real| (folder, real)));
        }
        for directory in checks_dirs::of_target(self.target, self.revision)? {
            located.insert(self.require(&directory)?);
        }
        Ok(located)
    }

    fn list(&self, directory: &Path) -> Result<Vec<(String, PathBuf)>> {
        let mut checks = Vec::new();
        for entry in self.revision.list(directory)?.unwrap_or_default() {
            let (path, entry) = (directory.join(&entry), entry.to_string_lossy());
            if entry.starts_with('.') {
                continue;
            }
            // Listing a link's end reads no file. Whether it may be followed is settled in `read`.
            let real = self.revision.resolve(&path, Path::new("/")).ok();
            match real
                .map(|real| self.revision.list(&real))
                .transpose()?
                .flatten()
            {
                Some(names) => {
                    for file in names {
                        let inside = format!("{entry}/{}", file.to_string_lossy());
                        checks.extend(
                            check_name(&inside).map(|it| (it.to_owned(), path.join(&file))),
                        );
                    }
                }
                None => checks.extend(check_name(&entry).map(|it| (it.to_owned(), path))),
            }
        }
        Ok(checks)
    }

    fn read(&self, folder: &str, name: String, path: PathBuf) -> CheckFile {
        let root = &self.target.root;
        let shown = path.strip_prefix(root).unwrap_or(&path).display();
        let text = || {
            let real = self
                .revision
                .resolve_in(self.target, &path)
                .map_err(|error| anyhow::anyhow!("{error}; {SHARE}"))?;
            // A link to an ignored file would put what the sandbox hides into the prompt.
            let markdown = real
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("md"));
            let ignored = real.starts_with(self.target.top())
                && real.strip_prefix(root).map_or(true, |inside| {
                    self.tree.get(&inside.to_string_lossy()).is_none()
                });
            let text = self
                .revision
                .read_text(&real, MAX_CHECK_BYTES)?
                .context("it is a symbolic link to nothing")?;
            ensure!(
                markdown || !ignored,
                "it is a symbolic link to something that is neither markdown nor a project file"
            );
            Ok(text)
        };
        let parsed = text()
            .map_err(|error: anyhow::Error| format!("{shown}: {error:#}"))
            .and_then(|text| {
                header::parse(&name, &text).map_err(|fault| format!("{shown}:{fault}"))
            });
        let (check, warnings) = match parsed {
            Ok((check, warnings)) => (
                Ok(check),
                warnings
                    .iter()
                    .map(|warning| format!("{shown}: {warning}"))
                    .collect(),
            ),
            Err(error) => (Err(error), Vec::new()),
        };

        CheckFile {
            name,
            folder: folder.into(),
            replaced_in: Vec::new(),
            trusted: !path.starts_with(self.target.top()),
            path,
            check,
            warnings,
        }
    }
}

const SHARE: &str = "to share checks, name their directory with `--checks-dir`";

/// The name of the check that a file is, by its path `inside` a checks directory.
pub(super) fn check_name(inside: &str) -> Option<&str> {
    let (name, is_check) = match inside.split_once('/') {
        Some((name, file)) => (name, file.eq_ignore_ascii_case("check.md")),
        None => {
            let (name, extension) = inside.rsplit_once('.')?;
            let is_readme = name.eq_ignore_ascii_case("readme");
            (name, extension.eq_ignore_ascii_case("md") && !is_readme)
        }
    };
    (is_check && !inside.starts_with('.')).then_some(name)
}

/// Both lists as one, sorted by id. A target cannot replace a shared check, even in one folder, so
/// `clash` is given each shared check that takes the place of one of `own`.
fn add_to_shared(
    mut shared: Vec<CheckFile>,
    mut own: Vec<CheckFile>,
    mut clash: impl FnMut(&mut CheckFile, &CheckFile),
) -> Vec<CheckFile> {
    own.retain(|file| {
        let name = file.name.to_lowercase();
        let Some(same) = shared.iter_mut().find(|it| it.name.to_lowercase() == name) else {
            return true;
        };
        if same.path != file.path {
            clash(same, file);
        }
        false
    });
    shared.append(&mut own);
    shared.sort_by_key(CheckFile::id);
    shared
}

/// The checks that `--check` names, each once and in that order; with no name, all of them.
pub fn select(mut files: Vec<CheckFile>, names: &[String]) -> Result<Vec<CheckFile>> {
    if let Some(unknown) = names
        .iter()
        .find(|name| !files.iter().any(|file| file.answers_to(name)))
    {
        let known: Vec<_> = files.iter().map(CheckFile::id).collect();
        bail!(hinted(
            format!("there is no check named `{unknown}`"),
            format!("the checks are: {}", known.join(", "))
        ));
    }
    let rank = |file: &CheckFile| names.iter().position(|name| file.answers_to(name));
    files.retain(|file| names.is_empty() || rank(file).is_some());
    files.sort_by_key(rank);
    Ok(files)
}

//! A source's checks as they are now. No link in it is followed to a file, and none leads out of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::address::{Address, Place};
use super::content::{Content, is_plain_path};
use doublecheck_core::types::{Environment, hinted};
use doublecheck_core::workspace::remote::Remote;
use doublecheck_core::workspace::{Git, Revision, Target};
use doublecheck_inspect::check::{CHECKS_DIR, parse_check};

const MAX_FILES: usize = 2000;
const MAX_BYTES: usize = 64 << 20;
/// What a repository of checks may have at its top beside them.
const NOT_CHECKS: [&str; 7] = [
    "AGENTS.md",
    "CHANGELOG.md",
    "CLAUDE.md",
    "CODE_OF_CONDUCT.md",
    "CONTRIBUTING.md",
    "LICENSE.md",
    "SECURITY.md",
];

/// A check's files, by their paths in the checks directory.
pub type Files = BTreeMap<String, Content>;

pub struct Upstream {
    /// By [`check_of`].
    pub checks: BTreeMap<String, Files>,
    /// `None` for a folder that is in no repository, or differs from its commit.
    pub commit: Option<String>,
    /// Whether the revision that was asked for is a branch.
    pub is_branch: bool,
    pub git: Option<Git>,
    pub warnings: Vec<String>,
    /// The real path of the folder that holds the checks.
    pub directory: PathBuf,
    _clone: TempDir,
}

/// The name, in lower case, of the check that a path in a checks directory is part of.
pub fn check_of(path: &str) -> String {
    let path = path.to_lowercase();
    match path.split_once('/') {
        Some((folder, _)) => folder.strip_suffix(".cases").unwrap_or(folder).into(),
        None => path.strip_suffix(".md").unwrap_or(&path).into(),
    }
}

/// Whether it is `NAME.md` or `NAME/CHECK.md`.
pub fn is_check(path: &str) -> bool {
    let path = path.to_lowercase();
    match path.split_once('/') {
        Some((_, rest)) => rest == "check.md",
        None => path.ends_with(".md") && path != "readme.md",
    }
}

impl Upstream {
    /// A path in `address` is a real one. `name` is what the source is called in messages.
    pub fn read(address: &Address, name: &str, env: &Environment) -> Result<Self> {
        let clone = tempfile::Builder::new().prefix("doublecheck-").tempdir()?;
        let top = clone.path().canonicalize()?;
        let fetch = |url: &str| {
            let remote = Remote {
                url: url.into(),
                branch: None,
            };
            match &address.revision {
                Some(revision) => remote.check_out_revision(&top, revision, env),
                None => remote.check_out(&top, env).and(Ok(false)),
            }
        };
        let (path, is_branch) = match &address.place {
            Place::Url { whole, .. } => (top.clone(), fetch(whole)?),
            Place::Path(path) if path.join("HEAD").is_file() && path.join("objects").is_dir() => {
                (top.clone(), fetch(&path.to_string_lossy())?)
            }
            Place::Path(path) if address.revision.is_some() => {
                let folder = Target::open(folder_of(path), env)?;
                ensure!(
                    folder.git.is_some(),
                    hinted(
                        format!("`{name}` is not in a git repository, so it has no revisions"),
                        "leave out `@REV`"
                    )
                );
                let is_branch = fetch(&folder.top().to_string_lossy())?;
                let path = top.join(path.strip_prefix(folder.top())?);
                (inside(&top, &path)?, is_branch)
            }
            Place::Path(path) => (path.clone(), false),
        };
        let (directory, only) = locate(&path)?;
        let mut upstream = Self {
            checks: BTreeMap::new(),
            commit: None,
            is_branch,
            git: None,
            warnings: Vec::new(),
            directory,
            _clone: clone,
        };
        let gathered = upstream.gather(only.as_deref());
        gathered.with_context(|| format!("cannot use `{name}`"))?;
        upstream.git = Target::open(&upstream.directory, env)?.git;
        if let Some(git) = &upstream.git {
            let status = [
                "status",
                "--porcelain",
                "--ignore-submodules=all",
                "--",
                ".",
            ];
            match path.starts_with(&top) || git.run(status)?.is_empty() {
                true => upstream.commit = git.head()?,
                false => upstream.warnings.push(format!(
                    "`{name}` has changes that are not committed, so no commit is recorded"
                )),
            }
        }
        Ok(upstream)
    }

    fn gather(&mut self, only: Option<&str>) -> Result<()> {
        let entries = names_in(&self.directory)?;
        let is_top = self.directory.join(".git").exists();
        let mut mains = BTreeMap::new();
        for entry in &entries {
            let folder = self.directory.join(entry);
            let inner = names_in(&folder)?.into_iter();
            let paths = inner.map(|name| format!("{entry}/{name}"));
            for path in paths.chain((!folder.is_dir()).then(|| entry.clone())) {
                let name = check_of(&path);
                if is_check(&path)
                    && !(is_top && NOT_CHECKS.contains(&&*path))
                    && only.is_none_or(|only| only == name)
                    && let Some(other) = mains.insert(name, path.clone())
                {
                    bail!("`{other}` and `{path}` are two checks with the same name");
                }
            }
        }
        let mut used = (0, 0);
        for (name, main) in mains {
            let mut files = Files::new();
            let is_part = |entry: &&String| {
                main.split('/').next() == Some(entry.as_str())
                    || entry.to_lowercase() == format!("{name}.cases")
            };
            for entry in entries.iter().filter(is_part) {
                self.collect(entry, &mut files, &mut used)?;
            }
            if let Some(content) = files.get(&main) {
                if let Err(fault) = parse_check(&name, &String::from_utf8_lossy(&content.bytes)) {
                    (self.warnings).push(format!("a check is broken: {main}:{fault}"));
                }
                self.checks.insert(name, files);
            }
        }
        ensure!(
            !self.checks.is_empty(),
            hinted(
                "it has no checks",
                "they are looked for in its `.agents/checks`, then in its `checks`, then at its top"
            )
        );
        Ok(())
    }

    /// Adds the file at `path`, or all below it. `used` counts entries and bytes.
    fn collect(&mut self, path: &str, files: &mut Files, used: &mut (usize, usize)) -> Result<()> {
        let place = self.directory.join(path);
        used.0 += 1;
        ensure!(
            used.0 <= MAX_FILES,
            "its checks have more than the limit of {MAX_FILES} files and folders"
        );
        match place
            .symlink_metadata()
            .ok()
            .filter(|_| is_plain_path(path))
        {
            Some(found) if found.is_dir() => {
                for name in names_in(&place)? {
                    self.collect(&format!("{path}/{name}"), files, used)?;
                }
            }
            Some(found) if found.is_file() => {
                let content = Content::read(&place)?;
                used.1 += content.bytes.len();
                ensure!(
                    used.1 <= MAX_BYTES,
                    "its checks are larger than the limit of 64 MiB"
                );
                files.insert(path.into(), content);
            }
            _ => self.warnings.push(format!(
                "`{path}` is not copied: it is a link or a special file, or has an unusable name"
            )),
        }
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.ancestors().find(|it| it.is_dir()).unwrap_or(path)
}

/// The names in a folder, without hidden ones. Anything else has none.
fn names_in(folder: &Path) -> Result<Vec<String>> {
    let names = Revision::Working.list(folder)?.unwrap_or_default();
    let names = names.iter().map(|name| name.to_string_lossy().into_owned());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

/// The real path of something in the source.
fn inside(top: &Path, path: &Path) -> Result<PathBuf> {
    let real = Revision::Working.resolve(path, Path::new("/"))?;
    let is_inside = (real.strip_prefix(top)).is_ok_and(|it| it.iter().all(|part| part != ".git"));
    ensure!(
        is_inside,
        "the source's `{}` is a symbolic link that leads out of it",
        path.strip_prefix(top).unwrap_or(path).display()
    );
    Ok(real)
}

/// The checks directory at a real path, and the one check that the path names if it does.
fn locate(path: &Path) -> Result<(PathBuf, Option<String>)> {
    let is_main = |name: &str| name.eq_ignore_ascii_case("check.md");
    if let (Some(parent), Some(name)) = (path.parent(), path.file_name()) {
        let name = name.to_string_lossy();
        if path.is_file() && is_main(&name) {
            return locate(parent);
        }
        let is_top = path.join(".git").exists();
        if path.is_file() || !is_top && names_in(path)?.iter().any(|it| is_main(it)) {
            return Ok((parent.into(), Some(check_of(&name))));
        }
    }
    let mut usual = [CHECKS_DIR, "checks"].into_iter().map(|it| path.join(it));
    let directory = usual.find(|it| fs::metadata(it).is_ok_and(|it| it.is_dir()));
    Ok((inside(path, directory.as_deref().unwrap_or(path))?, None))
}

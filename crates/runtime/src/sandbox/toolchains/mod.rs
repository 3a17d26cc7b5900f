//! The toolchains that the user mounts: where each really is, whether it may be shown, and what it
//! adds to a guest's `PATH`. It knows no backend.

mod logins;

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use doublecheck_guest::layout;

use doublecheck_core::types::{Environment, hinted};

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;
/// Where a toolchain keeps its programs. Without any of these, they are at its top.
const PROGRAM_FOLDERS: &[&str] = &["bin", ".bin", "node_modules/.bin"];

/// What `--mount` and `mounts` name, in their order.
#[derive(Debug, Default)]
pub struct Toolchains(Vec<Toolchain>);

/// A file or directory of the host that holds no login.
#[derive(Debug)]
pub struct Toolchain {
    named: PathBuf,
    pub real: PathBuf,
    /// Those that lead from its name to its real path. Scripts may know it by that name.
    pub links: Vec<Link>,
    programs: Vec<PathBuf>,
}

/// A symbolic link.
#[derive(Clone, Debug)]
pub struct Link {
    pub path: PathBuf,
    pub to: PathBuf,
}

impl Toolchains {
    pub fn new(mounts: &[PathBuf], env: &Environment) -> Result<Self> {
        let open = |named: &PathBuf| Toolchain::open(named, env).with_context(|| refused(named));
        mounts.iter().map(open).collect::<Result<_>>().map(Self)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Toolchain> {
        self.0.iter()
    }

    pub fn programs(&self) -> impl Iterator<Item = &PathBuf> {
        self.iter().flat_map(|toolchain| &toolchain.programs)
    }

    /// Whether one has a program of this name.
    pub fn provide(&self, name: &str) -> bool {
        self.programs().any(|program| program.ends_with(name))
    }

    /// A guest's `PATH`: the agent, then the toolchains, then the system.
    pub fn search_path(&self) -> String {
        let folders = self.programs().filter_map(|it| it.parent()?.to_str());
        let mut folders: Vec<_> = [layout::BIN].into_iter().chain(folders).collect();
        folders.dedup();
        format!("{}:/usr/local/bin:/usr/bin:/bin", folders.join(":"))
    }

    /// Refuses one that would show what lies around the target, or whatever the target chooses.
    pub fn admit(&self, target: &Path) -> Result<()> {
        self.iter().try_for_each(|toolchain| {
            let admitted = toolchain.admit(target);
            admitted.with_context(|| refused(&toolchain.named))
        })
    }
}

fn refused(named: &Path) -> String {
    format!("cannot mount `{}`", named.display())
}

impl Toolchain {
    fn open(named: &Path, env: &Environment) -> Result<Self> {
        let path = match named.strip_prefix("~") {
            Ok(rest) => env.path("HOME").context("HOME is not set")?.join(rest),
            Err(_) => named.to_owned(),
        };
        let path = std::path::absolute(path)?;
        let (real, links) = resolve(&path).map_err(|error| {
            hinted(
                error.to_string(),
                "name a directory or a program of this machine, with `--mount` or under `mounts`",
            )
        })?;
        for place in links.iter().map(|link| &link.path).chain([&real]) {
            ensure!(
                !is_needed(place),
                hinted(
                    format!("the sandbox needs `{}` for itself", place.display()),
                    "name the toolchain's own directory",
                )
            );
        }
        logins::refuse(&real, env)?;
        let programs = programs(&path, &real)?;
        for folder in programs.iter().filter_map(|program| program.parent()) {
            ensure!(
                folder.to_str().is_some_and(|it| !it.contains(':')),
                hinted(
                    "a path that holds a colon, or is not UTF-8, cannot be on PATH",
                    "move the toolchain",
                )
            );
        }
        Ok(Self {
            named: named.to_owned(),
            real,
            links,
            programs,
        })
    }

    fn admit(&self, target: &Path) -> Result<()> {
        if self.real.starts_with(target) {
            return Ok(());
        }
        ensure!(
            !target.starts_with(&self.real),
            hinted(
                "it holds the target, so agents would also see everything around the target",
                "name the toolchain's own directory",
            )
        );
        match self.links.iter().find(|it| it.path.starts_with(target)) {
            None => Ok(()),
            Some(link) => Err(hinted(
                format!(
                    "the target's link `{}` leads out of it",
                    link.path.display()
                ),
                format!(
                    "if you mean to show `{}`, mount that path itself",
                    self.real.display()
                ),
            )),
        }
    }
}

/// Whether a mount here would cover or enter what a backend sets up.
fn is_needed(path: &Path) -> bool {
    let mut entered = [layout::ROOT, "/proc", "/sys", "/dev"].into_iter();
    let mut covered = layout::WRITABLE.into_iter().chain(["/etc"]);
    entered.any(|own| path.starts_with(own)) || covered.any(|own| Path::new(own).starts_with(path))
}

fn programs(named: &Path, real: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if real.is_dir() {
        let folders = PROGRAM_FOLDERS.iter().map(|folder| real.join(folder));
        let mut folders: Vec<_> = folders.filter(|folder| folder.is_dir()).collect();
        if folders.is_empty() {
            folders.push(real.to_owned());
        }
        for folder in folders {
            found.extend(fs::read_dir(folder)?.flatten().map(|entry| entry.path()));
        }
    } else if let Some((folder, name)) = named.parent().zip(named.file_name()) {
        // It is run by the name that it was given, which may be a link's.
        found.push(folder.canonicalize()?.join(name));
    }
    let runs = |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    found.retain(|path| path.metadata().is_ok_and(runs));
    Ok(found)
}

/// An absolute path's real path, and each link on the way there, at the link's own real place.
pub fn resolve(path: &Path) -> io::Result<(PathBuf, Vec<Link>)> {
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.to_owned(), Vec::new());
    loop {
        let mut parts = rest.components();
        match parts.next() {
            None => return Ok((real, links)),
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) => drop(real.pop()),
            Some(part) => real.push(part),
        }
        rest = parts.as_path().to_owned();
        if real.symlink_metadata()?.is_symlink() {
            if links.len() == MAX_LINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            let (path, to) = (real.clone(), fs::read_link(&real)?);
            rest = to.join(rest);
            real.pop();
            links.push(Link { path, to });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn path() -> impl Strategy<Value = PathBuf> {
        let part = prop::sample::select(&["a", "b", "x", "y", "..", "."][..]);
        prop::collection::vec(part, 1..4).prop_map(PathBuf::from_iter)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 256, ..Default::default() })]

        #[test]
        fn a_path_resolves_as_the_kernel_resolves_it(x in path(), y in path(), asked in path()) {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().canonicalize().unwrap();
            fs::create_dir_all(root.join("a/b")).unwrap();
            symlink(x, root.join("x")).unwrap();
            symlink(root.join(y), root.join("a/y")).unwrap();
            let asked = root.join(asked);
            let (real, links) = resolve(&asked).ok().unzip();
            prop_assert_eq!(real, asked.canonicalize().ok());
            for link in links.into_iter().flatten() {
                prop_assert!([root.join("x"), root.join("a/y")].contains(&link.path));
            }
        }
    }
}

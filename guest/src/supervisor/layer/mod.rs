//! Fills the private layer, and says what changed in it. Both happen while no other process runs, so
//! nothing moves between a look at a path and its use.
//!
//! The backend has mounted one of two things at the target's path: an overlay file system, whose
//! written half is at [`layout::WRITTEN`], or an empty file system that is filled with copies.

mod changes;
mod copy;
mod disposable;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use self::disposable::Disposable;
use crate::layer::{LayerPlan, Mask, Seed};
use crate::layout;

/// Longer than a tick of the clock that stamps files, so that any later write shows.
const CLOCK_TICK: Duration = Duration::from_millis(11);

pub(super) struct Layer {
    pub target: PathBuf,
    pub bytes: u64,
    is_overlay: bool,
    files: Vec<String>,
    masks: BTreeMap<PathBuf, Mask>,
    outer_rules: Vec<(PathBuf, String)>,
    seed: BTreeMap<PathBuf, Option<Seed>>,
    /// What had been written when the layer was ready.
    written: BTreeMap<PathBuf, Mark>,
    /// By each of the project's links, the writable file outside the target that it led to.
    linked: Vec<(PathBuf, Option<Mark>)>,
}

/// It differs after any write to a file, and no program can set it back.
#[derive(Clone, Copy, PartialEq)]
struct Mark {
    inode: u64,
    bytes: u64,
    changed: (i64, i64),
}

impl Mark {
    fn of(found: &Metadata) -> Self {
        Self {
            inode: found.ino(),
            bytes: found.len(),
            changed: (found.ctime(), found.ctime_nsec()),
        }
    }
}

/// What is at a path, with no link followed on the way.
enum Found {
    Absent,
    BelowLink,
    Folder,
    File { executable: bool },
    Link(PathBuf),
    Special,
}

impl Found {
    fn at(root: &Path, path: &Path) -> io::Result<Self> {
        let (mut place, mut found) = (root.to_owned(), Self::Folder);
        for part in path {
            match found {
                Self::Folder => place.push(part),
                Self::Link(_) => return Ok(Self::BelowLink),
                _ => return Ok(Self::Absent),
            }
            found = match place.symlink_metadata() {
                Ok(it) if it.is_dir() => Self::Folder,
                Ok(it) if it.is_file() => Self::File {
                    executable: it.mode() & 0o100 != 0,
                },
                Ok(it) if it.is_symlink() => Self::Link(place.read_link()?),
                Ok(_) => Self::Special,
                Err(error) if error.kind() == ErrorKind::NotFound => Self::Absent,
                Err(error) => return Err(error),
            };
        }
        Ok(found)
    }
}

fn in_base(path: &Path) -> PathBuf {
    Path::new(layout::BASE).join(path)
}

impl Layer {
    pub fn prepare(plan: LayerPlan) -> Result<Self> {
        let mut layer = Self {
            target: plan.target.into(),
            bytes: plan.bytes,
            is_overlay: Path::new(layout::WRITTEN).exists(),
            files: plan.files,
            masks: by_path(plan.masks),
            outer_rules: by_path(plan.outer_rules),
            seed: by_path(plan.seed),
            written: BTreeMap::new(),
            linked: Vec::new(),
        };
        if !layer.is_overlay {
            copy::fill(&layer)?;
        }
        let (removed, added): (Vec<_>, Vec<_>) =
            layer.seed.iter().partition(|(_, seed)| seed.is_none());
        for (path, seed) in removed.into_iter().chain(added) {
            (layer.plant(path, seed.as_ref()))
                .with_context(|| format!("cannot put `{}` in the layer", path.display()))?;
        }
        layer.written = layer.written_now(&mut Disposable::of(&layer))?.marks;
        layer.linked = Vec::from_iter(plan.links.into_iter().map(|link| {
            let behind = layer.behind(link.as_ref());
            (link.into(), behind)
        }));
        std::thread::sleep(CLOCK_TICK);
        Ok(layer)
    }

    fn plant(&self, path: &Path, seed: Option<&Seed>) -> Result<()> {
        let place = self.target.join(path);
        match (Found::at(&self.target, path)?, seed) {
            (Found::Absent | Found::BelowLink | Found::Folder, None) => return Ok(()),
            (Found::BelowLink, _) => bail!("it is below a link"),
            (Found::Absent, _) => place.parent().map_or(Ok(()), fs::create_dir_all)?,
            (Found::Folder, _) => fs::remove_dir_all(&place)?,
            _ => fs::remove_file(&place)?,
        }
        match seed {
            Some(Seed::File {
                content,
                executable,
            }) => create(&place, if *executable { 0o755 } else { 0o644 })?.write_all(content)?,
            Some(Seed::Link(to)) => symlink(OsStr::from_bytes(to), &place)?,
            None => {}
        }
        Ok(())
    }

    fn is_project_file(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_bytes();
        (self.files.binary_search_by(|it| it.as_bytes().cmp(path))).is_ok()
    }

    fn holds_project_files(&self, folder: &Path) -> bool {
        let prefix = [folder.as_os_str().as_bytes(), b"/"].concat();
        let first = self.files.partition_point(|it| it.as_bytes() < &prefix[..]);
        (self.files.get(first)).is_some_and(|it| it.as_bytes().starts_with(&prefix))
    }

    /// The file that a link leads to, if that is outside the target and can be written.
    fn behind(&self, link: &Path) -> Option<Mark> {
        let end = self.target.join(link).canonicalize().ok()?;
        let is_writable = layout::WRITABLE.iter().any(|it| end.starts_with(it));
        let found = end.metadata().ok()?;
        (is_writable && found.is_file() && !end.starts_with(&self.target)).then(|| Mark::of(&found))
    }
}

fn by_path<P: Into<PathBuf>, T, C: FromIterator<(PathBuf, T)>>(pairs: Vec<(P, T)>) -> C {
    let pairs = pairs.into_iter();
    pairs.map(|(path, value)| (path.into(), value)).collect()
}

fn create(path: &Path, mode: u32) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create_new(true).mode(mode).open(path)
}

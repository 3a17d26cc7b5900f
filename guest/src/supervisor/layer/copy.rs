//! Fills an empty layer from the view, where there is no overlay file system.
//!
//! The project's files are always copied. The rest, such as installed packages, is copied while there
//! is room, the smallest first, and what is left is linked to and so stays read-only.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Layer, create, in_base};
use crate::layer::Mask;

/// What a file system in memory takes at a time.
const PAGE_BYTES: u64 = 4096;

pub(super) fn fill(layer: &Layer) -> Result<()> {
    // The other half is for what programs write.
    let mut room = layer.bytes / 2;
    let (mut pending, mut others) = (children(Path::new(""))?, Vec::new());
    while let Some(path) = pending.pop() {
        if !layer.is_project_file(&path) && !layer.holds_project_files(&path) {
            others.push(path);
            continue;
        }
        room = room.checked_sub(size(&path)).with_context(|| {
            format!(
                "the project's files take more than {} MiB, which is half of the layer; `--memory` allows more",
                layer.bytes >> 21
            )
        })?;
        pending.extend(copy(layer, &path)?);
    }
    let weigh = |path: PathBuf| (total_size(layer, &path, room), path);
    let mut others = Vec::from_iter(others.into_iter().map(weigh));
    others.sort();
    for (bytes, path) in others {
        let Some(left) = room.checked_sub(bytes) else {
            link_to(layer, &path).with_context(|| cannot_copy(&path))?;
            continue;
        };
        room = left;
        pending.push(path);
        while let Some(path) = pending.pop() {
            pending.extend(copy(layer, &path)?);
        }
    }
    Ok(())
}

fn cannot_copy(path: &Path) -> String {
    format!("cannot copy `{}` into the layer", path.display())
}

/// The view is live, and may also hold what this user cannot read.
fn unless_out_of_reach<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result.as_ref().map_err(io::Error::kind) {
        Err(ErrorKind::NotFound | ErrorKind::PermissionDenied) => Ok(T::default()),
        _ => result,
    }
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let child = |entry: io::Result<fs::DirEntry>| Ok(folder.join(entry?.file_name()));
    unless_out_of_reach(fs::read_dir(in_base(folder)).and_then(|it| it.map(child).collect()))
}

fn size(path: &Path) -> u64 {
    let bytes = in_base(path).symlink_metadata().map_or(0, |it| it.len());
    bytes.max(1).next_multiple_of(PAGE_BYTES)
}

fn is_plain_folder(layer: &Layer, path: &Path) -> bool {
    !layer.masks.contains_key(path) && in_base(path).symlink_metadata().is_ok_and(|it| it.is_dir())
}

/// It stops counting once it is past `limit`.
fn total_size(layer: &Layer, path: &Path, limit: u64) -> u64 {
    let (mut pending, mut total) = (vec![path.to_owned()], 0u64);
    while let Some(path) = pending.pop().filter(|_| total <= limit) {
        total = total.saturating_add(size(&path));
        if is_plain_folder(layer, &path) {
            pending.extend(children(&path).unwrap_or_default());
        }
    }
    total
}

/// Copies one entry, and lists it if it is a folder.
fn copy(layer: &Layer, path: &Path) -> Result<Vec<PathBuf>> {
    let (from, to) = (in_base(path), layer.target.join(path));
    let attempt = || {
        let found = from.symlink_metadata()?;
        match layer.masks.get(path) {
            Some(Mask::Link) => symlink(&from, &to)?,
            Some(Mask::EmptyFolder) => fs::create_dir(&to)?,
            None if found.is_dir() => return fs::create_dir(&to).and_then(|()| children(path)),
            None if found.is_symlink() => symlink(from.read_link()?, &to)?,
            None if found.is_file() => {
                let mut source = File::open(&from)?;
                let mut file = create(&to, found.mode() & 0o777 | 0o400)?;
                io::copy(&mut source, &mut file)?;
                // Build tools go by it.
                file.set_modified(found.modified()?)?;
            }
            None => {}
        }
        Ok(Vec::new())
    };
    unless_out_of_reach(attempt()).with_context(|| cannot_copy(path))
}

/// A folder itself stays writable, since tools keep their caches beside installed packages.
fn link_to(layer: &Layer, path: &Path) -> Result<()> {
    let link = |path: &Path| match layer.masks.contains_key(path) {
        true => copy(layer, path).map(drop),
        false => Ok(symlink(in_base(path), layer.target.join(path))?),
    };
    if !is_plain_folder(layer, path) {
        return link(path);
    }
    // A build can make its cache again, but cannot use one that is read-only.
    let has = |name| in_base(path).join(name).exists();
    if has("CACHEDIR.TAG") && !has("pyvenv.cfg") {
        return Ok(());
    }
    copy(layer, path)?.iter().try_for_each(|it| link(it))
}

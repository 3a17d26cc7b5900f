//! What the copy gets of the files that git ignores: dependencies, and the settings and build output
//! that cannot have been made from the agent's work.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::copy_link;
use crate::hook::own_work::OwnWork;
use crate::project::Project;
use doublecheck_core::workspace::{STATE_DIR, files};

const DEPENDENCIES: [&str; 5] = ["node_modules", ".venv", "venv", "vendor", ".yarn"];
/// For each ignored file or folder. A larger one is left out whole.
const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 20_000;

pub fn fill(copy: &Path, project: &Project, work: &OwnWork) -> Result<()> {
    let ignored: Vec<String> = match &project.target()?.git {
        Some(git) => {
            let listing = git.run(["ls-files", "-zoi", "--exclude-standard", "--directory"])?;
            let listing = String::from_utf8_lossy(&listing);
            listing.split_terminator('\0').map(Into::into).collect()
        }
        None => DEPENDENCIES.map(Into::into).into(),
    };
    let root = &project.root;
    let place = |real: &Path| {
        let place = copy.join(real.strip_prefix(root)?);
        fs::create_dir_all(place.parent().unwrap_or(copy))?;
        anyhow::Ok(place)
    };
    for path in ignored.iter().map(|path| path.trim_end_matches('/')) {
        let (real, name) = (root.join(path), path.rsplit('/').next().unwrap_or(path));
        if path.starts_with(STATE_DIR) || copy.join(path).symlink_metadata().is_ok() {
            continue;
        }
        if real.is_dir() && DEPENDENCIES.contains(&name) {
            link_dependencies(&real, &place(&real)?, root, copy)?;
            continue;
        }
        for file in older_files(&real, root, work).unwrap_or_default() {
            let place = place(&file)?;
            if let Ok(end) = fs::read_link(&file) {
                copy_link(&end, &place, root, copy)?;
            } else {
                fs::copy(&file, &place)?;
                // A build tool must not take it for newer than the sources.
                File::open(&place)?.set_modified(file.metadata()?.modified()?)?;
            }
        }
    }
    Ok(())
}

/// The files at or below `top` that are older than the turn. `None` if they are too many, or if a
/// folder is tied to the real project, as CMake's is, so that using it would test the agent's work.
fn older_files(top: &Path, root: &Path, work: &OwnWork) -> Option<Vec<PathBuf>> {
    let (mut pending, mut found) = (vec![top.to_owned()], Vec::new());
    let (mut count, mut bytes) = (0, 0);
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().ok()?;
        count += 1;
        bytes += metadata.len();
        if count > MAX_FILES || bytes > MAX_BYTES {
            return None;
        }
        if metadata.is_dir() {
            if !path.ends_with("__pycache__") && !path.join(".git").exists() {
                pending.extend(fs::read_dir(&path).ok()?.flatten().map(|it| it.path()));
            }
        } else if (metadata.is_file() || metadata.is_symlink()) && work.is_older(&path) {
            found.push(path);
        }
    }
    let root = root.to_string_lossy();
    let is_tied = |path: &PathBuf| {
        files::read_text(path, files::MAX_SOURCE_BYTES).is_ok_and(|text| text.contains(&*root))
    };
    (!top.is_dir() || !found.iter().any(is_tied)).then_some(found)
}

/// A workspace's links to its own packages and their programs must lead to those of the copy.
fn link_dependencies(real: &Path, place: &Path, root: &Path, copy: &Path) -> Result<()> {
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    if !matches!(&*name, "node_modules" | ".bin") && !name.starts_with('@') {
        return Ok(symlink(real, place)?);
    }
    fs::create_dir(place)?;
    for entry in fs::read_dir(real)? {
        let entry = entry?;
        let inside = place.join(entry.file_name());
        match fs::read_link(entry.path()) {
            Ok(end) => copy_link(&end, &inside, root, copy)?,
            Err(_) => link_dependencies(&entry.path(), &inside, root, copy)?,
        }
    }
    Ok(())
}

//! Reads the rules of a run, its checks and config, from the working tree, the index or the merge-base.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;

use super::{Base, EntryKind, Target, Tree, config, files};

const MAX_LINKS: usize = 40;

/// Paths are absolute. At the merge-base, one outside the repository is still read from disk.
#[derive(Clone, Copy)]
pub enum Revision<'a> {
    Working,
    Base(&'a Base),
    /// This target's overlay, and the disk for what that lacks.
    Overlay(&'a Target),
}

impl<'a> Revision<'a> {
    /// The target whose overlay may hold this path, and the path in it.
    fn overlaid(self, path: &Path) -> Option<(&'a Target, &str)> {
        let Self::Overlay(target) = self else {
            return None;
        };
        Some((target, path.strip_prefix(&target.root).ok()?.to_str()?))
    }

    /// Where a path that is not read from a commit is on the host.
    fn locate(self, path: &Path) -> PathBuf {
        self.overlaid(path)
            .map(|(target, inside)| target.locate(inside))
            .filter(|place| place.symlink_metadata().is_ok())
            .unwrap_or_else(|| path.into())
    }

    /// The commit that holds this path, and the path in it.
    fn committed(self, path: &Path) -> Option<(&'a Base, String)> {
        let Self::Base(base) = self else { return None };
        Some((
            base,
            path.strip_prefix(&base.git.repository().root)
                .ok()?
                .to_string_lossy()
                .into_owned(),
        ))
    }

    fn read_link(self, path: &Path) -> Result<Option<PathBuf>> {
        let Some((base, inside)) = self.committed(path) else {
            return Ok(fs::read_link(self.locate(path)).ok());
        };
        let Some(link) = base
            .files
            .get(&inside)
            .filter(|entry| entry.kind == EntryKind::Link)
        else {
            return Ok(None);
        };
        let end = base
            .git
            .read_blob(&link.id, 4096)?
            .context("a link is too long")?;
        Ok(Some(String::from_utf8_lossy(&end).into_owned().into()))
    }

    /// The path with every link followed. A link that lies under `fence` must also end under it.
    pub fn resolve(self, path: &Path, fence: &Path) -> Result<PathBuf> {
        follow_links(&|path| self.read_link(path), path, fence)
    }

    /// Resolves a path through links that may be the target's, or those of the repository around it.
    pub fn resolve_in(self, target: &Target, path: &Path) -> Result<PathBuf> {
        if target.top() != target.root {
            self.resolve(path, target.top())?;
        }
        self.resolve(path, &target.root)
    }

    /// The names in a resolved directory, or `None` if there is no such directory.
    pub fn list(self, directory: &Path) -> Result<Option<BTreeSet<OsString>>> {
        let Some((base, inside)) = self.committed(directory) else {
            let names = || {
                fs::read_dir(self.locate(directory))?
                    .map(|entry| Ok(entry?.file_name()))
                    .collect()
            };
            let mut names: Option<BTreeSet<_>> = files::if_present(names())
                .with_context(|| format!("cannot list `{}`", directory.display()))?;
            if let (Some(names), Some((target, inside))) = (&mut names, self.overlaid(directory)) {
                names.extend((target.overlay.iter()).flat_map(|it| names_in(&it.tree, inside)));
            }
            return Ok(names);
        };
        Ok(Some(names_in(&base.files, &inside)).filter(|names| !names.is_empty()))
    }

    /// The text of one of the target's own TOML files, which is empty if it is missing.
    pub fn read_toml(self, target: &Target, path: &str) -> Result<String> {
        let real = self.resolve(&target.root.join(path), &target.root)?;
        // An error quotes the line at fault, which must not be one of a secret file.
        ensure!(
            real.extension()
                .is_some_and(|extension| extension == "toml"),
            "it is a symbolic link to something that is not TOML"
        );
        Ok(self
            .read_text(&real, config::MAX_BYTES)?
            .unwrap_or_default())
    }

    /// The text of a resolved file, or `None` if there is no such file.
    pub fn read_text(self, file: &Path, limit: u64) -> Result<Option<String>> {
        let Some((base, inside)) = self.committed(file) else {
            return Ok(files::if_present(files::read_text(
                &self.locate(file),
                limit,
            ))?);
        };
        let Some(entry) = base.files.get(&inside) else {
            return Ok(None);
        };
        let bytes = base.git.read_blob(&entry.id, limit)?;
        Ok(Some(files::decode(&bytes.with_context(|| {
            format!("larger than the limit of {}", ByteSize(limit))
        })?)?))
    }
}

/// The files and folders that lie directly in a folder of the tree.
fn names_in(tree: &Tree, folder: &str) -> BTreeSet<OsString> {
    let paths = tree.below(folder).iter().map(|it| &it.path[folder.len()..]);
    let names = paths.filter_map(|path| path.trim_start_matches('/').split('/').next());
    names.map(OsString::from).collect()
}

/// Gives the end of the link at a real path, if there is one.
type ReadLink<'a> = &'a dyn Fn(&Path) -> Result<Option<PathBuf>>;

pub(super) fn follow_links(read_link: ReadLink, path: &Path, fence: &Path) -> Result<PathBuf> {
    follow(read_link, PathBuf::new(), path, fence, &mut 0)
}

fn follow(
    read_link: ReadLink,
    mut resolved: PathBuf,
    path: &Path,
    fence: &Path,
    links: &mut usize,
) -> Result<PathBuf> {
    for part in path.components() {
        if part == Component::ParentDir {
            resolved.pop();
            continue;
        }
        let next = resolved.join(part);
        resolved = match read_link(&next)? {
            None => next,
            Some(end) => {
                *links += 1;
                ensure!(
                    *links <= MAX_LINKS,
                    "`{}` is a loop of symbolic links",
                    next.display()
                );
                let end = follow(read_link, resolved, &end, fence, links)?;
                if next.starts_with(fence) && !end.starts_with(fence) {
                    bail!(
                        "`{}` is a symbolic link that leads out of the target",
                        next.display()
                    );
                }
                end
            }
        };
    }
    Ok(resolved)
}

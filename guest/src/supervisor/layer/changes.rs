//! What differs between the layer as it was prepared and as it is now.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::{Disposable, Found, Layer, Mark, in_base};
use crate::layer::{Change, Mask, Seed, Tally};
use crate::layout;
use crate::supervisor::launch::collect;

/// All that counts below one folder.
#[derive(Default)]
pub(super) struct Listing {
    /// All but folders. A `.git` is one entry, whatever it is.
    pub marks: BTreeMap<PathBuf, Mark>,
    folders: Vec<PathBuf>,
}

fn cannot_read(path: &Path) -> String {
    format!("`{}` cannot be read", path.display())
}

fn list(root: &Path, top: &Path, disposable: &mut Disposable) -> Result<Listing> {
    let (mut listing, mut pending) = (Listing::default(), vec![top.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(root.join(&folder)).with_context(|| cannot_read(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let found = entry.metadata().with_context(|| cannot_read(&path))?;
            if disposable.covers(&path, found.is_dir()) {
                continue;
            }
            if found.is_dir() && !path.ends_with(".git") {
                pending.push(path);
            } else {
                listing.marks.insert(path, Mark::of(&found));
            }
        }
        listing.folders.push(folder);
    }
    Ok(listing)
}

/// Whether an overlay's folder took the place of what the target has there.
fn is_opaque(folder: &Path) -> bool {
    let (place, mut value) = (Path::new(layout::WRITTEN).join(folder), [0u8]);
    rustix::fs::lgetxattr(place, layout::OPAQUE, &mut value[..]).is_ok() && value == *b"y"
}

impl Layer {
    pub fn changes(&self) -> Result<Vec<(PathBuf, Change)>> {
        let (mut changes, mut tally) = (Vec::new(), Tally::default());
        let mut add = |path: PathBuf, change| {
            tally.add(&change).map_err(|limit| anyhow!(limit))?;
            changes.push((path, change));
            anyhow::Ok(())
        };
        let touched = self.touched()?;
        for (link, before) in &self.linked {
            if !touched.contains(link) && self.behind(link) != *before {
                add(link.clone(), Change::ThroughLink)?;
            }
        }
        for path in touched {
            if let Some(change) = self.change_at(&path)? {
                add(path, change)?;
            }
        }
        Ok(changes)
    }

    pub(super) fn written_now(&self, disposable: &mut Disposable) -> Result<Listing> {
        let root = match self.is_overlay {
            true => Path::new(layout::WRITTEN),
            false => &self.target,
        };
        list(root, Path::new(""), disposable)
    }

    /// The paths that may differ. What the user edits meanwhile is not among them.
    fn touched(&self) -> Result<BTreeSet<PathBuf>> {
        let disposable = &mut Disposable::of(self);
        let Listing { marks, folders } = self.written_now(disposable)?;
        let differs = |path: &&PathBuf| marks.get(*path) != self.written.get(*path);
        let paths = marks.keys().chain(self.written.keys());
        let mut touched = BTreeSet::from_iter(paths.filter(differs).cloned());
        if self.is_overlay {
            // One entry there stands for all that the target has at and below its path.
            let opaque = folders.into_iter().filter(|folder| is_opaque(folder));
            for path in Vec::from_iter(touched.iter().cloned().chain(opaque)) {
                match Found::at(layout::BASE.as_ref(), &path)? {
                    Found::Absent | Found::BelowLink => {}
                    Found::Folder if self.masks.contains_key(&path) => {}
                    Found::Folder if disposable.covers(&path, true) => {}
                    Found::Folder => {
                        let below = list(layout::BASE.as_ref(), &path, disposable)?;
                        touched.extend(below.marks.into_keys());
                    }
                    _ => drop(touched.insert(path)),
                }
            }
        }
        touched.retain(|path| !disposable.covers(path, false));
        Ok(touched)
    }

    fn before(&self, path: &Path) -> io::Result<Found> {
        let seeded = (path.ancestors()).find_map(|it| Some((it == path, self.seed.get(it)?)));
        Ok(match seeded {
            None => Found::at(layout::BASE.as_ref(), path)?,
            Some((true, Some(Seed::File { executable, .. }))) => Found::File {
                executable: *executable,
            },
            Some((true, Some(Seed::Link(to)))) => Found::Link(OsStr::from_bytes(to).into()),
            Some((false, Some(Seed::Link(_)))) => Found::BelowLink,
            Some(_) => Found::Absent,
        })
    }

    /// The host tells which paths are git's or hidden.
    fn change_at(&self, path: &Path) -> Result<Option<Change>> {
        let after = Found::at(&self.target, path).with_context(|| cannot_read(path))?;
        let before = self.before(path).with_context(|| cannot_read(path))?;
        Ok(Some(match (before, after) {
            // The layer was prepared with it.
            (_, Found::Link(to)) if to == in_base(path) && self.written.contains_key(path) => {
                return Ok(None);
            }
            _ if self.masks.get(path) == Some(&Mask::Link) => Change::Hidden,
            (_, Found::Folder) if path.ends_with(".git") => Change::Git,
            (Found::Link(was), Found::Link(is)) if was == is => return Ok(None),
            (_, Found::Link(_)) | (Found::Link(_), Found::Absent | Found::BelowLink) => {
                Change::Link
            }
            (Found::Link(_), _) | (Found::BelowLink, Found::File { .. }) => Change::ThroughLink,
            (_, Found::Special) => Change::Special,
            (before, Found::File { executable }) => {
                let same_kind =
                    matches!(before, Found::File { executable: was } if was == executable);
                if same_kind && self.is_as_before(path).with_context(|| cannot_read(path))? {
                    return Ok(None);
                }
                let content =
                    collect(&self.target.join(path)).with_context(|| cannot_read(path))?;
                Change::Written {
                    content: content.map_err(|why| anyhow!("`{}` {why}", path.display()))?,
                    executable,
                }
            }
            (Found::File { .. }, _) => Change::Removed,
            _ => return Ok(None),
        }))
    }

    /// It takes files of any size, since one that is too large to send may be unchanged.
    fn is_as_before(&self, path: &Path) -> io::Result<bool> {
        let open = |path: PathBuf| File::open(path).map(BufReader::new);
        let now = open(self.target.join(path))?;
        match self.seed.get(path) {
            Some(Some(Seed::File { content, .. })) => same_bytes(&content[..], now),
            _ => same_bytes(open(in_base(path))?, now),
        }
    }
}

fn same_bytes(mut one: impl BufRead, mut other: impl BufRead) -> io::Result<bool> {
    loop {
        let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
        let size = ours.len().min(theirs.len());
        if size == 0 || ours[..size] != theirs[..size] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        one.consume(size);
        other.consume(size);
    }
}

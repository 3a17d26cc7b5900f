//! A change that is measured from what some files held earlier, rather than from a commit.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Change, ChangedFile, Content, read_working};
use crate::workspace::tree::blob_id;
use crate::workspace::{Entry, EntryKind, Target, Tree, files};

impl Change {
    /// `earlier` gives each path with what it held, or `None` if it was not there.
    pub fn from_earlier<'a>(
        earlier: impl IntoIterator<Item = (&'a str, Option<&'a [u8]>)>,
        target: &Target,
        tree: &Tree,
    ) -> Result<Self> {
        let sha256 = target.git.as_ref().is_some_and(|git| git.checkout.sha256);
        let (mut pairs, mut gone) = (Vec::new(), Vec::new());
        for (path, bytes) in earlier {
            let new = tree.get(path);
            let old = |bytes: &[u8]| {
                let entry = Entry {
                    path: path.into(),
                    kind: new.map_or(EntryKind::File, |new| new.kind),
                    id: blob_id(sha256, bytes.len() as u64, bytes)?,
                };
                anyhow::Ok((entry, files::as_code(path, bytes).ok_or(Content::Binary)))
            };
            match (bytes.map(old).transpose()?, new) {
                (Some((old, _)), Some(new)) if old == *new => {}
                (old, Some(_)) => pairs.push((old, new)),
                (old, None) => gone.extend(old),
            }
        }
        for (old, new) in pairs.iter_mut().filter(|(old, _)| old.is_none()) {
            let moved = |(old, _): &(Entry, _)| new.is_some_and(|new| new.id == old.id);
            *old = gone.iter().position(moved).map(|at| gone.swap_remove(at));
        }
        pairs.extend(gone.into_iter().map(|old| (Some(old), None)));

        let mut changed = BTreeMap::new();
        for (old, new) in pairs {
            let (entry, before) = old.unzip();
            let new = new.map(|new| match new.kind {
                EntryKind::Link => (new, Err(Content::Link)),
                _ => (new, read_working(target, &new.path)),
            });
            let file = ChangedFile::new(entry.as_ref().zip(before), new);
            changed.insert(file.path().to_owned(), file);
        }
        Ok(Self(changed))
    }
}

//! What a guest must confirm that it cannot see.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use doublecheck_guest::hidden::{Cover, Hidden};
use doublecheck_guest::wire::Stamp;

use super::{Mount, View};

impl View {
    /// Every mask, and the `logins`, which no guest may read wherever they lie.
    pub fn hidden(&self, logins: &[PathBuf]) -> Vec<Hidden> {
        // A blank directory holds the way to each mount below it.
        let mut entries = HashMap::<&Path, Vec<OsString>>::new();
        for path in self.mounts.iter().flat_map(|it| it.path().ancestors()) {
            if let Some((parent, name)) = path.parent().zip(path.file_name()) {
                entries.entry(parent).or_default().push(name.into());
            }
        }
        let mask = |mount: &Mount| {
            let cover = match mount {
                Mount::Bind(_) | Mount::Substitute(..) => return None,
                Mount::Hide(_) => Cover::Unreadable,
                Mount::Blank(path) => {
                    Cover::Listing(entries.get(&**path).cloned().unwrap_or_default())
                }
                Mount::Text(_, content) => Cover::Rewritten(content.len() as u64),
            };
            let path = mount.path().into();
            Some(Hidden { path, cover })
        };
        let login = |path: &PathBuf| {
            let real = path.canonicalize().ok()?;
            Some(Hidden {
                cover: Cover::OtherThan(Stamp::of(&real)?),
                path: real.into(),
            })
        };
        let masks = self.mounts.iter().filter_map(mask);
        let mut hidden = Vec::from_iter(masks.chain(logins.iter().filter_map(login)));
        // Under a private layer, the target is there twice.
        let in_base = |it: &Hidden| {
            let (path, cover) = (
                self.place(it.path.as_ref()).into_os_string(),
                it.cover.clone(),
            );
            (path != it.path).then_some(Hidden { path, cover })
        };
        hidden.extend(Vec::from_iter(hidden.iter().filter_map(in_base)));
        hidden
    }
}

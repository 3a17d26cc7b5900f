//! Puts verified patches into the user's files. Nothing else of `fix` writes there.

mod journal;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::journal::Journal;
use super::refusal::admit_place;
use doublecheck_core::types::fix::Fix;
use doublecheck_core::types::patch::{FilePatch, Patch};
use doublecheck_core::types::{BlobId, Fingerprint};
use doublecheck_core::workspace::{Target, files};

/// What became of one patch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Applied {
    Now,
    /// The files had it already.
    Already,
    /// No file was changed, for this reason.
    Not(String),
}

/// Applies each patch whole or not at all, after those that it was made on top of. Gives an outcome
/// for each fix, in the order given. After an error, the next run mends what was left.
pub fn apply(target: &Target, fixes: &[(&Fingerprint, &Fix)]) -> Result<Vec<Applied>> {
    let _alone = lock(target);
    Journal::settle(target)?;
    let mut outcomes: Vec<Option<Applied>> = vec![None; fixes.len()];
    loop {
        let is_in = |id: &Fingerprint| {
            let mut all = fixes.iter().zip(&outcomes);
            all.any(|(fix, it)| fix.0 == id && matches!(it, Some(Applied::Now | Applied::Already)))
        };
        let is_ready = |at: &usize| outcomes[*at].is_none() && fixes[*at].1.after.iter().all(is_in);
        let Some(next) = (0..fixes.len()).find(is_ready) else {
            break;
        };
        let others = fixes.iter().zip(&outcomes).filter(|it| it.1.is_none());
        let others: Vec<_> = others.filter_map(|(fix, _)| fix.1.patch.as_ref()).collect();
        outcomes[next] = Some(match &fixes[next].1.patch {
            Some(patch) => apply_one(target, patch, &others)?,
            None => Applied::Not("it has no verified patch".into()),
        });
    }
    let waiting = || Applied::Not("it was made on top of a patch that is not applied".into());
    Ok(Vec::from_iter(
        outcomes.into_iter().map(|it| it.unwrap_or_else(waiting)),
    ))
}

/// Completes or rolls back a patch that a kill cut short, and says which it did.
pub fn finish_interrupted(target: &Target) -> Result<Option<String>> {
    if !Journal::exists(target) {
        return Ok(None);
    }
    let _alone = lock(target);
    Journal::settle(target)
}

/// Keeps other runs waiting, on a file system that can lock a folder.
fn lock(target: &Target) -> Option<File> {
    File::open(&target.root).ok().filter(|it| it.lock().is_ok())
}

/// `later` are the patches that may have been applied on top of this one.
fn apply_one(target: &Target, patch: &Patch, later: &[&Patch]) -> Result<Applied> {
    let not = |error: anyhow::Error| Ok(Applied::Not(format!("{error:#}")));
    let (mut changed, mut has_it) = (None, true);
    for file in &patch.files {
        let id = match id_on_disk(target, &file.path) {
            Ok(id) => id,
            Err(error) => return not(error),
        };
        changed = changed.or((id != file.before).then_some(file));
        has_it &= leads_to(file, &id, later);
    }
    match changed {
        None if !patch.is_empty() => {}
        Some(file) if !has_it => return Ok(Applied::Not(has_changed(file))),
        _ => return Ok(Applied::Already),
    }
    let journal = match Journal::begin(target, patch) {
        Ok(journal) => journal,
        Err(error) => return not(error),
    };
    journal
        .carry_out(target)?
        .map_or_else(not, |()| Ok(Applied::Now))
}

/// Whether `id` is what the file has after this change, or after further ones of `later`.
fn leads_to(file: &FilePatch, id: &Option<BlobId>, later: &[&Patch]) -> bool {
    let steps = later.iter().flat_map(|patch| &patch.files);
    let mut steps: Vec<_> = steps.filter(|step| step.path == file.path).collect();
    let mut reached = vec![&file.after];
    while let Some(at) = steps.iter().position(|it| reached.contains(&&it.before)) {
        reached.push(&steps.swap_remove(at).after);
    }
    reached.contains(&id)
}

fn has_changed(file: &FilePatch) -> String {
    format!("`{}` has changed since the patch was made", file.path)
}

/// What a file becomes, if it is the very one that the change was made for.
pub(super) fn patched(
    target: &Target,
    file: &FilePatch,
    before: Option<&[u8]>,
) -> Result<Option<String>> {
    ensure!(
        before.map(|it| target.content_id(it)) == file.before,
        has_changed(file)
    );
    let damaged = || format!("the patch of `{}` is damaged", file.path);
    let text = str::from_utf8(before.unwrap_or_default()).ok();
    let text = text
        .and_then(|it| file.applied_to(it))
        .with_context(damaged)?;
    match &file.after {
        Some(id) => ensure!(*id == target.content_id(text.as_bytes()), damaged()),
        None => ensure!(text.is_empty(), damaged()),
    }
    Ok(file.after.is_some().then_some(text))
}

/// A regular file as it was read.
pub(super) struct FileOnDisk {
    pub content: Vec<u8>,
    pub mode: u32,
    owner: (u32, u32),
}

impl FileOnDisk {
    pub fn read(place: &Path) -> Result<Option<Self>> {
        let Some(found) = files::if_present(place.symlink_metadata())? else {
            return Ok(None);
        };
        ensure!(found.is_file(), "not a regular file");
        Ok(Some(Self {
            content: files::read(place, files::MAX_SOURCE_BYTES)?,
            mode: found.mode() & 0o7777,
            owner: (found.uid(), found.gid()),
        }))
    }

    /// The one in the working tree, whatever overlay the target has.
    fn of(target: &Target, path: &str) -> Result<Option<Self>> {
        admit_place(&target.root, path)?;
        Self::read(&target.root.join(path)).with_context(|| format!("cannot read `{path}`"))
    }
}

fn id_on_disk(target: &Target, path: &str) -> Result<Option<BlobId>> {
    Ok(FileOnDisk::of(target, path)?.map(|file| target.content_id(&file.content)))
}

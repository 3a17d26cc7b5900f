//! Changes several files so that a kill at any moment can be mended.
//!
//! The patch is written down first. Each new file is then made whole in the local state, which git
//! ignores, and renamed into place. So every file is always either as it was or as it should be,
//! and its content says which.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{FileOnDisk, admit_place, has_changed, id_on_disk, patched};
use doublecheck_core::types::hinted;
use doublecheck_core::types::patch::{FilePatch, Patch};
use doublecheck_core::workspace::{STATE_DIR, Target, files};

const VERSION: u32 = 1;
const FOLDER: &str = "applying";
const FILE: &str = "patch-journal.json";
const MAX_BYTES: u64 = 64 << 20;

/// The patch that is being applied.
#[derive(Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    /// A journal that came with a clone or an archive is the target's word, and cannot know this.
    folder: FolderId,
    patch: Patch,
    /// By path, those of the files as they were.
    modes: BTreeMap<String, u32>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct FolderId {
    inode: u64,
    created: Option<SystemTime>,
}

impl FolderId {
    fn of(folder: &Path) -> io::Result<Self> {
        let found = folder.metadata()?;
        Ok(Self {
            inode: found.ino(),
            created: found.created().ok(),
        })
    }
}

impl Journal {
    pub fn exists(target: &Target) -> bool {
        let folder = target.root.join(STATE_DIR).join(".state").join(FOLDER);
        folder.join(FILE).exists()
    }

    pub fn begin(target: &Target, patch: &Patch) -> Result<Self> {
        let mut modes = BTreeMap::new();
        for file in &patch.files {
            let found = FileOnDisk::of(target, &file.path)?;
            modes.extend(found.map(|it| (file.path.to_string(), it.mode)));
        }
        target.make_state_dir()?;
        let folder = target.state_path(FOLDER)?;
        let id = fs::create_dir_all(&folder).and_then(|()| FolderId::of(&folder));
        let journal = Self {
            version: VERSION,
            folder: id.with_context(|| format!("cannot make `{}`", folder.display()))?,
            patch: patch.clone(),
            modes,
        };
        files::write_atomic(&folder.join(FILE), &serde_json::to_vec(&journal)?)?;
        Ok(journal)
    }

    /// Mends what an earlier run left, and says what that took. The caller holds the lock.
    pub fn settle(target: &Target) -> Result<Option<String>> {
        if !Self::exists(target) {
            return Ok(None);
        }
        let folder = target.state_path(FOLDER)?;
        let journal = Self::read(&folder).map_err(|error| {
            hinted(
                format!("cannot read `{}`: {error:#}", folder.join(FILE).display()),
                "`fix --apply` was cut short; look at `git diff`, and then delete that file",
            )
        })?;
        if journal.folder != FolderId::of(&folder)? {
            return Ok(Some(format!(
                "`{}` was not written in this folder, so its patch is left alone",
                folder.join(FILE).display()
            )));
        }
        journal.delete_staged(target)?;
        let (done, to_do) = journal.progress(target);
        if done.is_empty() || to_do.is_empty() {
            return journal.end(target).map(|()| None);
        }
        let paths = journal
            .patch
            .files
            .iter()
            .map(|it| format!("`{}`", it.path));
        let patch = format!(
            "an earlier `fix --apply` was cut short in its patch of {}",
            Vec::from_iter(paths).join(", ")
        );
        Ok(Some(match journal.carry_out(target)? {
            Ok(()) => format!("{patch}, which is now complete"),
            Err(why) => format!("{patch}, which is now rolled back: {why:#}"),
        }))
    }

    fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let bytes = files::read(&folder.join(FILE), MAX_BYTES)?;
        if serde_json::from_slice::<Versioned>(&bytes)?.version != VERSION {
            bail!("another version of doublecheck wrote it");
        }
        Ok(serde_json::from_slice(&bytes)?)
    }

    /// Applies what is left of the patch, or else takes back the rest and gives the cause. If even
    /// that fails, the journal stays.
    pub fn carry_out(self, target: &Target) -> Result<Result<()>> {
        let outcome = self.replace(target, &self.progress(target).1);
        if let Err(cause) = &outcome {
            self.delete_staged(target)?;
            let done = self.progress(target).0;
            let undo = Vec::from_iter(done.iter().map(FilePatch::reversed));
            self.replace(target, &undo).with_context(|| {
                format!("a patch failed midway ({cause:#}), and cannot be rolled back")
            })?;
        }
        self.end(target)?;
        Ok(outcome)
    }

    /// The files that have their change, and the others.
    fn progress(&self, target: &Target) -> (Vec<FilePatch>, Vec<FilePatch>) {
        let is_done =
            |file: &FilePatch| id_on_disk(target, &file.path).is_ok_and(|id| id == file.after);
        self.patch.files.iter().cloned().partition(is_done)
    }

    /// All is staged before anything moves, so that a full disk changes nothing.
    fn replace(&self, target: &Target, changes: &[FilePatch]) -> Result<()> {
        let folder = target.state_path(FOLDER)?;
        let cannot_write = |file: &FilePatch| format!("cannot write `{}`", file.path);
        let mut all = Vec::new();
        for (index, file) in changes.iter().enumerate() {
            let old = FileOnDisk::of(target, &file.path)?;
            let text = patched(target, file, old.as_ref().map(|it| &it.content[..]))?;
            let new = text.map(|text| NewFile {
                text,
                executable: file.executable,
                mode: self.modes.get(file.path.as_str()).copied(),
                owner: old.map(|it| it.owner),
            });
            let staged = new.as_ref().map(|it| it.stage(&folder, index)).transpose();
            all.push(staged.with_context(|| cannot_write(file))?.zip(new));
        }
        for (file, staged) in changes.iter().zip(all) {
            ensure!(
                id_on_disk(target, &file.path)? == file.before,
                has_changed(file)
            );
            let place = target.root.join(&file.path);
            match staged {
                Some((staged, new)) => new
                    .put(&staged, &place)
                    .with_context(|| cannot_write(file))?,
                None => {
                    files::delete(&place)?;
                    // As git does, since it would not show the empty folders.
                    let folders = place.ancestors().skip(1);
                    let mut folders = folders.take_while(|it| *it != target.root);
                    let _ = folders.try_for_each(fs::remove_dir);
                }
            }
        }
        Ok(())
    }

    fn delete_staged(&self, target: &Target) -> Result<()> {
        files::delete_staged(&target.state_path(FOLDER)?);
        for file in &self.patch.files {
            if admit_place(&target.root, &file.path).is_ok()
                && let Some(folder) = target.root.join(&file.path).parent()
            {
                files::delete_staged(folder);
            }
        }
        Ok(())
    }

    fn end(self, target: &Target) -> Result<()> {
        let folder = target.state_path(FOLDER)?;
        files::delete(&folder.join(FILE))?;
        files::delete_if_empty(&folder)
    }
}

struct NewFile {
    text: String,
    executable: bool,
    /// With none, the umask decides.
    mode: Option<u32>,
    owner: Option<(u32, u32)>,
}

impl NewFile {
    /// Under a name that [`files::delete_staged`] knows.
    fn stage(&self, folder: &Path, index: usize) -> io::Result<PathBuf> {
        let path = folder.join(format!("{}{index}", files::STAGED_PREFIX));
        let usual = if self.executable { 0o777 } else { 0o666 };
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(self.mode.unwrap_or(usual))
            .open(&path)?;
        file.write_all(self.text.as_bytes())?;
        if let Some((user, group)) = self.owner {
            // Only root may give a file away, but anyone may keep it in a group of their own.
            let _ = fchown(&file, Some(user), Some(group))
                .or_else(|_| fchown(&file, None, Some(group)));
        }
        if let Some(mode) = self.mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        file.sync_all()?;
        Ok(path)
    }

    fn put(&self, staged: &Path, place: &Path) -> io::Result<()> {
        let folder = place.parent().unwrap_or(place);
        fs::create_dir_all(folder)?;
        match fs::rename(staged, place) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                fs::remove_file(staged)?;
                fs::rename(self.stage(folder, 0)?, place)
            }
            other => other,
        }
    }
}

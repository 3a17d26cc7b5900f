//! From what an agent left in its layer to a patch, and from patches to the files that they give.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::apply::{self, FileOnDisk};
use super::refusal::{self, Protected, Refusal};
use crate::check::Subject;
use doublecheck_core::types::patch::{FilePatch, Patch};
use doublecheck_core::types::weakened::FileChange;
use doublecheck_core::workspace::{EntryKind, Replacements, Target};
use doublecheck_runtime::sandbox::{Change, Changes};

const MAX_FILES: usize = 50;
/// Of the lines that a patch removes, adds and shows around them.
const MAX_KIB: usize = 256;

/// `earlier` is what the layer held before the agent began. The patch is empty if the agent changed
/// nothing but line ends, BOMs and modes. An error means that nothing is known of the agent's work.
pub fn build(
    changes: &Changes,
    subject: &Subject,
    earlier: &Replacements,
    protected: &Protected,
) -> Result<Result<Patch, Refusal>> {
    match patch_of(changes, subject, earlier, protected) {
        Ok(patch) => Ok(Ok(patch)),
        Err(error) => error.downcast().map(Err),
    }
}

fn patch_of(
    changes: &Changes,
    subject: &Subject,
    earlier: &Replacements,
    protected: &Protected,
) -> Result<Patch> {
    let (mut patch, mut texts) = (Patch::default(), Vec::new());
    for (path, change) in changes {
        let refuse = |why| Refusal::of(path, why);
        let written = match change {
            Change::Written {
                content,
                executable,
            } => Some((content, *executable)),
            Change::Removed => None,
            Change::Link => Err(refuse(refusal::LINK))?,
            Change::ThroughLink => Err(refuse(refusal::THROUGH_LINK))?,
            Change::Special => Err(refuse(refusal::SPECIAL))?,
            Change::Git => Err(refuse(refusal::GIT))?,
            Change::Hidden => Err(refuse(refusal::HIDDEN))?,
        };
        protected.admit_path(path, &subject.tree)?;
        let old = file_before(path, subject, earlier)?;
        let before = old.as_ref().map(|it| text_of(path, &it.0)).transpose()?;
        let after = written.map(|it| text_of(path, it.0)).transpose()?;
        let after = after.map(|after| match before {
            Some(before) => FilePatch::in_form_of(before, after),
            None => after.to_owned(),
        });
        if before == after.as_deref() {
            continue;
        }
        let executable = match &old {
            Some((_, executable)) => *executable,
            None => written.is_some_and(|it| it.1),
        };
        let file = FilePatch::between(path, before, after.as_deref(), executable, &subject.target);
        patch.files.push(file);
        texts.push(FileChange {
            path: path.clone(),
            before: before.unwrap_or_default().into(),
            after: after.unwrap_or_default(),
        });
        within_limits(&patch)?;
    }
    protected.admit_content(&patch, &texts, subject)?;
    Ok(patch)
}

/// The content that the agent was shown, and whether the file is executable.
fn file_before(
    path: &str,
    subject: &Subject,
    earlier: &Replacements,
) -> Result<Option<(Vec<u8>, bool)>> {
    let Subject { target, tree, .. } = subject;
    if let Some(file) = earlier.get(path) {
        let file = file.clone();
        return Ok(file.map(|(kind, content)| (content, kind == EntryKind::Executable)));
    }
    // The agent's copy lacks that edit, so its patch would undo it.
    ensure!(
        !subject.is_touched(path),
        "`{path}` was edited while the agent worked on it"
    );
    refusal::admit_place(&target.root, path)?;
    let file = FileOnDisk::read(&target.locate(path)).with_context(|| cannot_read(path))?;
    if file.is_some() && tree.get(path).is_none() {
        Err(Refusal::of(path, refusal::NOT_THE_PROJECTS))?;
    }
    let is_executable = file.as_ref().is_some_and(|file| file.mode & 0o100 != 0);
    Ok(file.map(|file| (file.content, is_executable)))
}

fn text_of<'a>(path: &str, content: &'a [u8]) -> Result<&'a str, Refusal> {
    let text = str::from_utf8(content).ok().filter(|it| !it.contains('\0'));
    text.ok_or_else(|| Refusal::of(path, refusal::NOT_TEXT))
}

fn within_limits(patch: &Patch) -> Result<(), Refusal> {
    let edits = patch.files.iter().flat_map(|file| &file.edits);
    let lines = edits.flat_map(|it| [&it.above, &it.removed, &it.added, &it.below]);
    let bytes: usize = lines.flatten().map(String::len).sum();
    let excess = match patch.files.len() {
        files if files > MAX_FILES => format!("changes more than the limit of {MAX_FILES} files"),
        _ if bytes > MAX_KIB << 10 => {
            format!("is larger than the limit of {MAX_KIB} KiB")
        }
        _ => return Ok(()),
    };
    Err(Refusal(format!(
        "the patch {excess}; change only what the finding calls for"
    )))
}

/// The files of `target` once the patches are applied in order. It fails if one does not fit.
pub fn replacements<'a>(
    target: &Target,
    patches: impl IntoIterator<Item = &'a Patch>,
) -> Result<Replacements> {
    let mut files = Replacements::new();
    for file in patches.into_iter().flat_map(|patch| &patch.files) {
        let path = file.path.as_str();
        refusal::admit_place(&target.root, path)?;
        let before = match files.remove(path) {
            Some(earlier) => earlier.map(|(_, content)| content),
            None => read(&target.locate(path)).with_context(|| cannot_read(path))?,
        };
        let after = apply::patched(target, file, before.as_deref())?;
        let kind = match file.executable {
            true => EntryKind::Executable,
            false => EntryKind::File,
        };
        files.insert(path.into(), after.map(|text| (kind, text.into_bytes())));
    }
    Ok(files)
}

fn read(place: &Path) -> Result<Option<Vec<u8>>> {
    Ok(FileOnDisk::read(place)?.map(|file| file.content))
}

fn cannot_read(path: &str) -> String {
    format!("cannot read `{path}`")
}

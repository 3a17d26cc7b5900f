//! The checks as they were when a turn began, so that editing one does not free the agent from it.

use anyhow::Result;

use crate::check::files::{Earlier, Subject};
use crate::check::{CHECKS_DIR, CheckFile, CheckSource, DISMISSED_FILE, parse_check};
use doublecheck_core::workspace::{Revision, Target, config, files, split_at_folder};

/// A check that the turn added, enabled or repaired runs as it is now.
pub fn checks(
    subject: &Subject,
    earlier: &Earlier,
    warnings: &mut Vec<String>,
) -> Result<Vec<CheckFile>> {
    let source = CheckSource {
        target: &subject.target,
        revision: Revision::Working,
        tree: &subject.tree,
        directories: &[],
    };
    let mut checks = source.load_with_own(warnings)?;
    for (path, bytes) in earlier {
        let Some((folder, name)) = check_at(path) else {
            continue;
        };
        let Some(bytes) = bytes else {
            // Nor does a new check take the place of an outer one yet.
            for outer in checks.iter_mut().filter(|it| it.name == name) {
                outer.replaced_in.retain(|it| it != folder);
            }
            continue;
        };
        let parsed = files::decode(bytes).ok();
        let parsed = parsed.and_then(|text| parse_check(name, &text).ok());
        let Some((check, _)) = parsed.filter(|(check, _)| check.enabled) else {
            continue;
        };
        let is_it = |it: &&mut CheckFile| it.folder == folder && it.name == name;
        match checks.iter_mut().find(is_it) {
            Some(present) => present.check = Ok(check),
            None => checks.push(CheckFile {
                name: name.into(),
                folder: folder.into(),
                replaced_in: Vec::new(),
                path: subject.target.root.join(path),
                trusted: false,
                check: Ok(check),
                warnings: Vec::new(),
            }),
        }
    }
    Ok(checks)
}

/// The folder that a check at this path covers, and its name.
fn check_at(path: &str) -> Option<(&str, &str)> {
    let (folder, inside) = split_at_folder(path, CHECKS_DIR)?;
    let (name, rest, wanted) = match inside.split_once('/') {
        Some((name, file)) => (name, file, "check.md"),
        None => inside
            .rsplit_once('.')
            .map(|(name, end)| (name, end, "md"))?,
    };
    let is_check = rest.eq_ignore_ascii_case(wanted)
        && !inside.starts_with('.')
        && !inside.eq_ignore_ascii_case("readme.md");
    is_check.then_some((folder, name))
}

/// The files that the turn edited, and that could keep a later turn's faults from being found.
pub fn loosened<'a>(target: &Target, earlier: &'a Earlier) -> Vec<&'a str> {
    let attributes = |text: Option<String>| {
        let text = text.unwrap_or_default();
        let lines = text.lines().filter(|line| line.contains("linguist-"));
        Vec::from_iter(lines.map(String::from))
    };
    let matters = |path: &str, before: &Option<Vec<u8>>| match check_at(path) {
        Some((folder, _)) => before.is_some() || !folder.is_empty(),
        None if path.rsplit('/').next() == Some(".gitattributes") => {
            attributes(before.as_deref().and_then(files::as_source))
                != attributes(target.read_text(path).ok().flatten())
        }
        None => [config::FILE_NAME, DISMISSED_FILE].contains(&path),
    };
    let edited = earlier
        .iter()
        .filter(|(path, before)| matters(path, before));
    edited.map(|(path, _)| path.as_str()).collect()
}

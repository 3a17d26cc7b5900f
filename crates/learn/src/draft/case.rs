//! Builds a case from the project's files and the small edits that a drafter asks for. The host copies
//! the text itself, so a case rests on the project's code whatever the drafter believes.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::project::Project;
use doublecheck_core::types::Header;
use doublecheck_core::types::text::one_line;
use doublecheck_inspect::eval::case::{CaseFile, CasePlace, MAX_CASE_BYTES};

const MAX_FILES: usize = 20;
const MAX_NEW_LINES: usize = 60;

/// A case as a drafter describes it. Strict, since a misspelt `flag` would turn a fault into a near miss.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseRecipe {
    pub name: String,
    #[serde(default)]
    why: String,
    files: Vec<FileRecipe>,
    #[serde(default)]
    flag: Vec<CasePlace>,
    #[serde(default)]
    spare: Vec<CasePlace>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FileRecipe {
    path: String,
    /// The project file to start from, for a standard about where code lives or what it is called.
    copy_of: Option<String>,
    #[serde(default)]
    edits: Vec<Edit>,
    /// All of an invented file.
    text: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    old: String,
    new: String,
}

/// A case that is ready to be written.
pub struct BuiltCase {
    pub name: String,
    pub case: CaseFile,
    /// The project files that it copies.
    pub sources: Vec<String>,
    pub is_invented: bool,
    /// All in it that is the drafter's word and not the project's.
    pub written: String,
}

impl CaseRecipe {
    pub fn build(&self, project: &Project, header: &Header, may_invent: bool) -> Result<BuiltCase> {
        ensure!(
            self.files.len() <= MAX_FILES,
            "it has more than {MAX_FILES} files"
        );
        let (mut files, mut sources) = (BTreeMap::new(), Vec::new());
        let mut written = [&*self.name, &self.why].join("\n");
        for file in &self.files {
            let path = &file.path;
            let text = match &file.text {
                Some(text) => {
                    ensure!(
                        may_invent,
                        "`{path}` has an invented `text`; name a file of the project, and give `edits`"
                    );
                    ensure!(
                        file.edits.is_empty() && file.copy_of.is_none(),
                        "`{path}` has a `text`, and so can have no `edits` or `copy_of`"
                    );
                    written.extend([path.as_str(), text]);
                    text.clone()
                }
                None => {
                    let source = file.copy_of.as_ref().unwrap_or(path);
                    let real = project.text_for_case(source)?;
                    ensure!(
                        real.len() as u64 <= MAX_CASE_BYTES,
                        "`{source}` is too large for a case"
                    );
                    let text = file.edit(&real)?;
                    written.extend(file.copy_of.as_ref().map(|_| path.as_str()));
                    written.extend(new_lines(path, &real, &text)?);
                    sources.push(source.clone());
                    text
                }
            };
            ensure!(
                files.insert(path.clone(), text).is_none(),
                "it lists `{path}` twice"
            );
        }
        let is_invented = sources.len() < files.len();
        let case = CaseFile {
            version: 1,
            why: match is_invented {
                true => format!("Invented, as the project had no such code. {}", self.why),
                false => self.why.clone(),
            },
            flag: self.flag.clone(),
            spare: self.spare.clone(),
            files,
            ..CaseFile::default()
        };
        case.validate()?;
        ensure!(
            case.to_toml().len() as u64 <= MAX_CASE_BYTES,
            "it is too large; choose fewer or smaller files"
        );
        require_in_scope(&case, project, header)?;
        Ok(BuiltCase {
            name: self.name.clone(),
            case,
            sources,
            is_invented,
            written,
        })
    }
}

impl FileRecipe {
    fn edit(&self, real: &str) -> Result<String> {
        let mut text = real.to_owned();
        for edit in &self.edits {
            // The project's text has line feeds only, however it was saved.
            let [old, new] = [&edit.old, &edit.new].map(|it| it.replace("\r\n", "\n"));
            let (shown, path) = (one_line(&old, 80), &self.path);
            let start = (text.find(&old).filter(|_| !old.is_empty())).with_context(|| {
                format!("the `old` text `{shown}` is not in `{path}`; copy it exactly")
            })?;
            ensure!(
                text.rfind(&old) == Some(start),
                "the `old` text `{shown}` is in `{path}` more than once; quote more"
            );
            text.replace_range(start..start + old.len(), &new);
        }
        Ok(text)
    }
}

/// The lines that the edits brought in, provided that the file is still the project's.
fn new_lines<'a>(path: &str, real: &'a str, edited: &'a str) -> Result<Vec<&'a str>> {
    let lines = |text: &'a str| text.lines().map(str::trim).filter(|line| !line.is_empty());
    let [before, after] = [real, edited].map(|text| lines(text).collect::<HashSet<_>>());
    let new = Vec::from_iter(lines(edited).filter(|line| !before.contains(line)));
    let (kept, lost): (Vec<_>, Vec<_>) = lines(real).partition(|line| after.contains(line));
    ensure!(
        new.len() <= MAX_NEW_LINES,
        "the edits write more than {MAX_NEW_LINES} lines into `{path}`"
    );
    ensure!(
        new.len().max(lost.len()) <= kept.len().max(before.len().min(1)),
        "the edits rewrite more than half of `{path}`; make them smaller, or choose a longer file"
    );
    Ok(new)
}

/// A fault that no inspector is handed is always missed, and such a near miss always passes.
fn require_in_scope(case: &CaseFile, project: &Project, header: &Header) -> Result<()> {
    let inspected = (project.reach).files_of_case(header, |root| case.lay_out(root))?;
    let mut places = case.flag.iter().chain(&case.spare);
    let outside = match places.find(|place| !inspected.contains(&place.path)) {
        Some(place) => format!("`{}` is outside", place.path),
        None if inspected.is_empty() => "all of its files are outside".into(),
        None => return Ok(()),
    };
    bail!(
        "{outside} the check's scope, by `paths`, `exclude` or `contains`, or for being generated, vendored or excluded by the project"
    )
}

#[cfg(fuzzing)]
pub fn edited(recipe: &str, real: &str) -> Option<String> {
    let file: FileRecipe = serde_json::from_str(recipe).ok()?;
    let text = file.edit(real).ok()?;
    new_lines(&file.path, real, &text).ok()?;
    Some(text)
}

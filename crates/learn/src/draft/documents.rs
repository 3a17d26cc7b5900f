//! Finds and reads the documents of standards that `--from` names: a file, a folder of them, or all of
//! the project's that go by one of the names that agents and review bots read.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::front_matter;
use super::project::Project;
use doublecheck_core::types::{Header, hinted};
use doublecheck_core::workspace::{Revision, files};

const MAX_DOCUMENT_BYTES: u64 = 256 << 10;
/// They all go into one prompt.
const MAX_TOTAL_BYTES: usize = 512 << 10;
const MAX_FOLDER_ENTRIES: usize = 1000;
const NAME_FEWER: &str = "give `--from` one file or a smaller folder, with `./` before its path";

/// Each name, and where it may stand in the folder that it governs.
const KINDS: &[(&str, &[&str])] = &[
    ("AGENTS.md", &["agents.md"]),
    ("CLAUDE.md", &[".claude/claude.md", "claude.md"]),
    ("REVIEW.md", &["review.md"]),
    ("BUGBOT.md", &[".cursor/bugbot.md", "bugbot.md"]),
    (".cursor/rules", &[".cursor/rules"]),
    (".cursorrules", &[".cursorrules"]),
];

/// A file of standards.
pub struct Document {
    /// From the project's root, if it is in the project.
    pub name: String,
    pub text: String,
    /// The files that it is about, as a check's `paths`. With none, it is about all.
    pub paths: Vec<String>,
}

/// The names of [`KINDS`] that the project has documents of.
pub fn kinds_in(project: &Project) -> Vec<&'static str> {
    let present = KINDS
        .iter()
        .filter(|(_, places)| !find_all(project, places).is_empty());
    present.map(|(name, _)| *name).collect()
}

/// `None` if `from` is a sentence rather than the name of any document.
pub fn read(
    from: &str,
    project: &Project,
    warnings: &mut Vec<String>,
) -> Result<Option<Vec<Document>>> {
    let root = &project.target().root;
    // One that is there in a subfolder from which the command runs is the one that is meant.
    let here = Some(std::path::absolute(from)?).filter(|path| path.exists());
    let is_nearer = here.is_some() && Path::new(".").canonicalize()? != *root;
    let kind = (KINDS.iter())
        .find(|(name, _)| !is_nearer && name.eq_ignore_ascii_case(from.trim_end_matches('/')));
    let places = match kind {
        Some((_, places)) => find_all(project, places),
        None => Vec::from_iter(here.or(Some(root.join(from)).filter(|path| path.exists()))),
    };
    if places.is_empty() && !is_meant_as_path(from, root) {
        return Ok(None);
    }
    ensure!(
        !places.is_empty(),
        hinted(
            format!("cannot read `{from}`: there is no such file or folder"),
            match &kinds_in(project)[..] {
                [] => "give `--from` a markdown file, a folder of them, or a sentence".into(),
                kinds => format!("the project has `{}`", kinds.join("`, `")),
            }
        )
    );

    let mut reader = Reader {
        project,
        warnings,
        documents: Vec::new(),
        seen: HashSet::new(),
        entries: 0,
    };
    match &places[..] {
        [file] if !file.is_dir() => {
            ensure!(
                is_markdown(file) || kind.is_some(),
                hinted(
                    format!("`{from}` is a file, but not a `.md` or `.mdc` one"),
                    "copy it to a name that ends in `.md`"
                )
            );
            let read = reader
                .follow(file, kind.is_none() || *file == root.join(from))
                .and_then(|real| reader.add(file, &real));
            read.with_context(|| format!("cannot read `{from}`"))?;
        }
        _ => places.iter().try_for_each(|place| reader.visit(place))?,
    }
    ensure!(
        !reader.documents.is_empty(),
        hinted(
            format!("`{from}` holds no document to draft a check from"),
            "a document is a `.md` or `.mdc` file with some text below any front matter"
        )
    );
    Ok(Some(reader.documents))
}

/// A mistyped path must not be drafted as a sentence. A sentence may end in a file's name, though.
fn is_meant_as_path(from: &str, root: &Path) -> bool {
    let path = Path::new(from);
    let is_folder = |folder: &Path| {
        !folder.as_os_str().is_empty() && (folder.is_dir() || root.join(folder).is_dir())
    };
    match from.contains(' ') {
        true => is_markdown(path) && path.parent().is_some_and(is_folder),
        false => {
            is_markdown(path) || from.is_ascii() && from.trim_end_matches('.').contains(['.', '/'])
        }
    }
}

fn is_markdown(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_ascii_lowercase();
    name.ends_with(".md") || name.ends_with(".mdc") || name == ".cursorrules"
}

/// The folder that the file or folder at one of `places` governs, and the length of its path, if
/// `path` is that or lies in it.
fn governed<'a>(path: &'a str, places: &[&str]) -> Option<(&'a str, usize)> {
    let lower = format!("/{}/", path.to_ascii_lowercase());
    places.iter().find_map(|place| {
        let start = lower.find(&format!("/{place}/"))?;
        Some((&path[..start], start + place.len()))
    })
}

/// In a hidden folder, `review.md` is some tool's command or check, and governs no code there.
fn is_tool_folder(folder: &str) -> bool {
    folder.split('/').any(|part| part.starts_with('.'))
}

/// Those at the root are looked for on disk, since many people have git ignore `.cursor`.
fn find_all(project: &Project, places: &[&str]) -> Vec<PathBuf> {
    let (root, subject) = (&project.target().root, &project.reach.subject);
    let step = |folder: PathBuf, part: &str| {
        let names = Revision::Working.list(&folder).ok()??;
        let name = names.iter().find(|name| name.eq_ignore_ascii_case(part))?;
        Some(folder.join(name))
    };
    let at_root = (places.iter()).filter_map(|place| place.split('/').try_fold(root.clone(), step));
    let listed = subject.tree.entries().iter().filter_map(|entry| {
        let (folder, end) = governed(&entry.path, places)?;
        let is_own = !is_tool_folder(folder) && subject.exclusions.by_name(&entry.path).is_none();
        is_own.then(|| root.join(&entry.path.as_str()[..end]))
    });
    let mut all = Vec::from_iter(BTreeSet::from_iter(at_root.chain(listed)));
    all.sort_by_key(|path| path.components().count());
    all
}

struct Reader<'a> {
    project: &'a Project,
    warnings: &'a mut Vec<String>,
    documents: Vec<Document>,
    /// Real paths, since links can lead to one folder twice, or in a circle.
    seen: HashSet<PathBuf>,
    entries: usize,
}

impl Reader<'_> {
    fn name_of(&self, path: &Path) -> String {
        // A folder may have been named through a link or `..`, but the file keeps its own name.
        let real = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        let plain = !path.iter().any(|part| part == "..");
        let inside = (self
            .project
            .relative(path)
            .filter(|_| plain)
            .map(String::from))
        .or_else(|| self.project.relative(&real()?).map(String::from));
        let name = inside.unwrap_or_else(|| path.display().to_string());
        name.trim_start_matches("./").to_owned()
    }

    /// The real path, which a link of the project may not take out of it or to what is hidden.
    fn follow(&self, path: &Path, is_named_by_user: bool) -> Result<PathBuf> {
        let real = self.project.target().resolve(path)?;
        let is_link = path.is_symlink();
        ensure!(
            !is_link || real.is_dir() || is_markdown(&real),
            "it is a link to something that is not markdown"
        );
        let is_hidden = (self.project.relative(&real)).is_some_and(|it| self.project.is_secret(it));
        ensure!(
            !is_hidden || is_named_by_user && !is_link,
            "it is hidden from agents"
        );
        Ok(real)
    }

    /// One of several that cannot be used is passed over with a warning. A limit is an error.
    fn visit(&mut self, path: &Path) -> Result<()> {
        self.entries += 1;
        ensure!(
            self.entries <= MAX_FOLDER_ENTRIES,
            hinted(
                format!("`--from` leads to more than {MAX_FOLDER_ENTRIES} files and folders"),
                NAME_FEWER
            )
        );
        let name = self.name_of(path);
        let problem = match self.follow(path, false) {
            Ok(real) if real.is_dir() => {
                if self.seen.insert(real.clone()) {
                    for entry in Revision::Working.list(&real)?.unwrap_or_default() {
                        self.visit(&path.join(entry))?;
                    }
                }
                return Ok(());
            }
            Ok(real) if is_markdown(path) => {
                let added = self.add(path, &real);
                added.with_context(|| format!("cannot read `{name}`"))?;
                let total: usize = self.documents.iter().map(|it| it.text.len()).sum();
                ensure!(
                    total <= MAX_TOTAL_BYTES,
                    hinted("the documents are over 512 KiB together", NAME_FEWER)
                );
                return Ok(());
            }
            Ok(_) => "it is not a `.md` or `.mdc` file".into(),
            Err(error) => format!("{error:#}"),
        };
        (self.warnings).push(format!("`{name}` is not read: {problem}"));
        Ok(())
    }

    fn add(&mut self, path: &Path, real: &Path) -> Result<()> {
        let name = self.name_of(path);
        let text = files::read_text(real, MAX_DOCUMENT_BYTES)?;
        let (front, body) = front_matter::split(&text);
        if body.trim().is_empty() {
            self.warnings.push(format!("`{name}` is empty"));
            return Ok(());
        }
        let paths = self.paths_of(&name, front)?;
        let is_repeat = |other: &Document| other.text == text && other.paths == paths;
        if !self.documents.iter().any(is_repeat) {
            self.documents.push(Document { name, text, paths });
        }
        Ok(())
    }

    fn paths_of(&mut self, name: &str, front: &str) -> Result<Vec<String>> {
        let globs = front_matter::globs(front).unwrap_or_else(|error| {
            self.warnings.push(format!(
                "the drafter is left to interpret the globs of `{name}`: {error}"
            ));
            Vec::new()
        });
        let folders = KINDS
            .iter()
            .filter_map(|(_, places)| governed(name, places));
        let folder = folders.map(|(folder, _)| folder).min_by_key(|it| it.len());
        let folder = folder.filter(|it| !it.starts_with('/') && !is_tool_folder(it));
        let mut paths = front_matter::from_the_root(folder.unwrap_or_default(), &globs);
        let wanted = Header {
            paths: Vec::from_iter(paths.iter().filter(|it| !it.starts_with('!')).cloned()),
            ..Header::default()
        };
        let unmatched = self.project.reach.unmatched(&wanted)?;
        // With none left, the document would be about every file.
        let is_left_out = unmatched.len() < wanted.paths.len();
        let fate = if is_left_out {
            ", and is left out of its checks"
        } else {
            ""
        };
        for (glob, _) in &unmatched {
            self.warnings.push(format!(
                "`{name}` applies to `{glob}`, which matches no file of the project{fate}"
            ));
        }
        if is_left_out {
            paths.retain(|path| unmatched.iter().all(|(glob, _)| *glob != path.as_str()));
        }
        Ok(paths)
    }
}

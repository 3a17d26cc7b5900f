//! Evaluates a compiled sentence, in this process and inside the project.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};

use super::agents;
use super::sentence::Shape;
use doublecheck_core::types::{Language, RuleOutcome, RuleState, tr};
use doublecheck_core::workspace::{Target, Tree, files};
use doublecheck_runtime::sandbox::View;

/// The project as guards may see it.
pub struct GuardContext<'a> {
    target: &'a Target,
    /// What it hides, no guard learns of.
    view: Option<&'a View>,
    language: Language,
    names: OnceCell<Result<(Vec<String>, Tree)>>,
    in_git: OnceCell<Result<Vec<String>>>,
}

impl<'a> GuardContext<'a> {
    pub fn new(target: &'a Target, view: Option<&'a View>, language: Language) -> Self {
        Self {
            target,
            view,
            language,
            names: OnceCell::new(),
            in_git: OnceCell::new(),
        }
    }

    pub fn judge(&self, shape: &Shape) -> RuleOutcome {
        match self.violation(shape) {
            Ok(violation) => violation.unwrap_or(RuleState::Passed.into()),
            Err(error) => RuleOutcome::broken(&format!("{error:#}")),
        }
    }

    fn violation(&self, shape: &Shape) -> Result<Option<RuleOutcome>> {
        let language = self.language;
        let missing =
            |path| RuleOutcome::violated(&tr!(language, "`{path}` is missing", "`{path}` 不存在"));
        let committed = |path: &String| {
            let detail = tr!(
                language,
                "`{path}` is a project file",
                "`{path}` 是项目文件"
            );
            RuleOutcome::violated(&detail).at(path, None)
        };
        let still_in_git = |path: &String| {
            let detail = tr!(
                language,
                "`{path}` is still in git's index or in the last commit",
                "`{path}` 仍在 git 的暂存区或最近一次提交中"
            );
            RuleOutcome::violated(&detail).at(path, None)
        };
        Ok(match shape {
            Shape::Exists(path) => (!self.exists(path)?).then(|| missing(path)),
            Shape::Absent(path) => self
                .exists(path)?
                .then(|| RuleOutcome::violated(&tr!(language, "`{path}` exists", "`{path}` 存在"))),
            Shape::Uncommitted { path, anywhere } => {
                self.admit(self.target.root.join(path).parent(), path)?;
                let matches = |name: &str| match anywhere {
                    true => name.split('/').any(|part| part == path),
                    false => Path::new(name).starts_with(path),
                };
                match self.project_file(matches)? {
                    Some(found) => Some(committed(found)),
                    None => self.file_in_git(matches)?.map(still_in_git),
                }
            }
            Shape::NoFiles {
                name,
                root_only,
                in_git,
            } => {
                let matches = |path: &str| match path.rsplit_once('/') {
                    Some((_, last)) => !root_only && name.is_match(last.as_bytes()),
                    None => name.is_match(path.as_bytes()),
                };
                match self.project_file(matches)? {
                    None if *in_git => self.file_in_git(matches)?.map(still_in_git),
                    found => found.map(committed),
                }
            }
            Shape::Content {
                path,
                text,
                any_case,
                wanted,
            } => {
                let Some(source) = self.source(path)? else {
                    return Ok(wanted.then(|| missing(path)));
                };
                match (line_with(&source, text, *any_case), wanted) {
                    (None, true) => Some((
                        tr!(
                            language,
                            "`{path}` lacks `{text}`",
                            "`{path}` 缺少 `{text}`"
                        ),
                        None,
                    )),
                    (Some(line), false) => Some((
                        tr!(
                            language,
                            "`{path}` has `{text}` on line {line}",
                            "`{path}` 第 {line} 行含有 `{text}`"
                        ),
                        Some(line),
                    )),
                    _ => None,
                }
                .map(|(detail, line)| RuleOutcome::violated(&detail).at(path, line))
            }
        })
    }

    fn admit(&self, real: Option<&Path>, path: &str) -> Result<()> {
        ensure!(
            self.view
                .zip(real)
                .is_none_or(|(view, real)| view.shows(real)),
            "`{path}` is hidden from the sandbox"
        );
        Ok(())
    }

    /// The real path of a file whose content may be read.
    pub fn readable(&self, path: &str) -> Result<PathBuf> {
        let real = self.target.resolve(&self.target.root.join(path))?;
        self.admit(Some(&real), path).and(Ok(real))
    }

    /// A link is something, wherever it leads. A sandbox shows the name of a file that it hides.
    fn exists(&self, path: &str) -> Result<bool> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let found = files::if_present(self.readable(folder)?.join(name).symlink_metadata());
        Ok(found
            .with_context(|| format!("cannot look at `{path}`"))?
            .is_some())
    }

    fn source(&self, path: &str) -> Result<Option<String>> {
        let bytes = files::if_present(files::read(&self.readable(path)?, files::MAX_SOURCE_BYTES))
            .with_context(|| format!("cannot read `{path}`"))?;
        Ok(bytes.map(|bytes| {
            files::as_source(&bytes).unwrap_or_else(|| String::from_utf8_lossy(&bytes).into())
        }))
    }

    /// The trees that others have read leave out reports and secrets, which are what rules are about.
    fn list(&self) -> Result<(Vec<String>, Tree)> {
        let names = Mutex::new(Vec::new());
        // With every file left out, none is hashed.
        let empty = Tree::read(self.target, |path, _| {
            let mut names = names.lock().unwrap_or_else(PoisonError::into_inner);
            names.push(path.to_owned());
            true
        })?;
        let mut names = names.into_inner().unwrap_or_else(PoisonError::into_inner);
        names.sort();
        Ok((names, empty))
    }

    /// One that is staged or in HEAD, whether or not it is on disk.
    fn file_in_git(&self, matches: impl Fn(&str) -> bool) -> Result<Option<&String>> {
        let list = || {
            let Some(git) = &self.target.git else {
                return Ok(Vec::new());
            };
            let with_head = git.head()?.map(|head| format!("--with-tree={head}"));
            let listing = git.run(["ls-files", "-z"].into_iter().chain(with_head.as_deref()))?;
            let listing = String::from_utf8_lossy(&listing);
            Ok(listing.split_terminator('\0').map(Into::into).collect())
        };
        let names = self.in_git.get_or_init(list);
        let names = names.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let is_shown = |path: &str| {
            self.admit(self.target.root.join(path).parent(), path)
                .is_ok()
        };
        Ok(names.iter().find(|path| matches(path) && is_shown(path)))
    }

    fn project_file(&self, matches: impl Fn(&str) -> bool) -> Result<Option<&String>> {
        let names = self.names.get_or_init(|| self.list());
        let (names, listing) = names.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        // git still lists a file that was deleted.
        let is_there = |path: &str| listing.is_sparse(path) || self.exists(path).unwrap_or(true);
        let found = names
            .iter()
            .find(|path| matches(path) && !path.ends_with('/') && is_there(path));
        match listing.warnings.first() {
            Some(unlisted) if found.is_none() => Err(anyhow!("{unlisted}")),
            _ => Ok(found),
        }
    }
}

/// A rule's own line in AGENTS.md must neither meet nor break it.
fn line_with(source: &str, text: &str, any_case: bool) -> Option<u32> {
    let lower = text.to_lowercase();
    let has = |line: &str| line.contains(text) || any_case && line.to_lowercase().contains(&lower);
    let counts = |line: &str| has(line) && agents::marker(line.as_bytes()).is_none();
    Some(source.split(['\n', '\r']).position(counts)? as u32 + 1)
}

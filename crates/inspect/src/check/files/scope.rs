//! Which files a check is about.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::{FileIndex, Subject, can_be_shown};
use crate::check::load::CheckFile;
use doublecheck_core::types::{Exclusion, Header};
use doublecheck_core::workspace::{Entry, Globs, config};

/// In a smaller project, starting the thread pool costs more than it saves.
pub const MANY_FILES: usize = 2000;

/// The files that a check's patterns cover, the excluded ones among them.
#[derive(Debug)]
pub struct Scope {
    /// Ascending.
    pub files: Vec<FileIndex>,
    /// Of their paths and their content.
    pub hash: blake3::Hash,
}

impl Scope {
    pub fn of(files: Vec<FileIndex>, subject: &Subject) -> Self {
        let (mut hasher, mut listing) = (blake3::Hasher::new(), Vec::new());
        for chunk in files.chunks(1024) {
            listing.clear();
            (chunk.iter()).for_each(|file| subject.identify(*file, &mut listing));
            hasher.update(&listing);
        }
        let hash = hasher.finalize();
        Self { files, hash }
    }

    /// The file's place among the scope's.
    pub fn position(&self, subject: &Subject, path: &str) -> Option<usize> {
        self.files.binary_search(&subject.find(path)?).ok()
    }
}

/// A check's `paths` and `exclude`.
pub struct Patterns {
    wanted: Option<Globs>,
    unwanted: Option<Globs>,
}

impl Patterns {
    pub fn of(header: &Header) -> Result<Self> {
        let compile = |globs: &[String]| (!globs.is_empty()).then(|| Globs::new(globs)).transpose();
        Ok(Self {
            wanted: compile(&header.paths)?,
            unwanted: compile(&header.exclude)?,
        })
    }

    /// `path` is from the check's folder.
    pub fn cover(&self, path: &str) -> bool {
        let matches = |globs: &Globs| globs.matches(path);
        self.wanted.as_ref().is_none_or(matches) && !self.unwanted.as_ref().is_some_and(matches)
    }
}

/// The project files that one of a check's patterns matches.
fn matching<'a>(
    subject: &'a Subject,
    folder: &'a str,
    globs: &'a Globs,
) -> impl Iterator<Item = &'a Entry> {
    let start = format!("{folder}{}", globs.folder());
    let below = subject.tree.below(start.trim_end_matches('/')).iter();
    below.filter(move |entry| globs.matches(&entry.path[folder.len()..]))
}

/// Works out scopes, each distinct one once.
pub struct Scopes {
    /// What the config takes out of every scope.
    pub excluded: Globs,
    known: HashMap<[Vec<String>; 4], Arc<Scope>>,
}

impl Scopes {
    /// `check_files` are checks that `--checks-dir` keeps among the code, relative to the target.
    pub fn new<'a>(exclude: &[String], check_files: impl Iterator<Item = &'a str>) -> Result<Self> {
        let check_files = check_files.map(|path| format!("./{}", globset::escape(path)));
        Ok(Self {
            excluded: Globs::new(exclude.iter().cloned().chain(check_files))?,
            known: HashMap::new(),
        })
    }

    pub fn of(
        &mut self,
        subject: &Subject,
        file: &CheckFile,
        header: &Header,
    ) -> Result<Arc<Scope>> {
        let recipe = [
            vec![file.folder.clone()],
            file.replaced_in.clone(),
            header.paths.clone(),
            header.exclude.clone(),
        ];
        if let Some(scope) = self.known.get(&recipe) {
            return Ok(scope.clone());
        }
        let patterns = Patterns::of(header)?;
        let covers = |path: &str| {
            path.strip_prefix(&file.folder)
                .is_some_and(|inside| patterns.cover(inside))
                && !(file.replaced_in.iter()).any(|folder| path.starts_with(folder))
                && !self.excluded.matches(path)
        };
        let covered = |index: &FileIndex| {
            let path = subject.path(*index);
            let former = || subject.changed(path)?.former_path();
            let is_asked_for = |path: &str| subject.is_asked_for(path);
            (is_asked_for(path) || former().is_some_and(is_asked_for))
                && (covers(path) || former().is_some_and(covers))
        };
        let named = patterns.wanted.as_ref().map(Globs::folder);
        let folder = format!("{}{}", file.folder, named.unwrap_or_default());
        let candidates = match subject.tree.below(folder.trim_end_matches('/')) {
            _ if subject.change.is_some() => 0..subject.count() as FileIndex,
            [] => 0..0,
            below => {
                let first = subject.find(&below[0].path).expect("it is in the tree");
                first..first + below.len() as FileIndex
            }
        };
        let files = match candidates.len() {
            0..MANY_FILES => candidates.filter(covered).collect(),
            _ => candidates.into_par_iter().filter(covered).collect(),
        };
        let scope = Arc::new(Scope::of(files, subject));
        Ok(self.known.entry(recipe).or_insert(scope).clone())
    }

    /// Each of the check's `paths` that matches no project file, with a spelling that would.
    pub fn unmatched<'a>(
        subject: &Subject,
        file: &CheckFile,
        header: &'a Header,
    ) -> Result<Vec<(&'a str, Option<&'static str>)>> {
        let mut unmatched = Vec::new();
        for pattern in &header.paths {
            let globs = Globs::new([pattern])?;
            if matching(subject, &file.folder, &globs).next().is_some() {
                continue;
            }
            let matches = |pattern: String, spell: fn(&str) -> String| {
                let paths = subject.tree.below(file.folder.trim_end_matches('/')).iter();
                let mut paths = paths.map(|entry| spell(&entry.path[file.folder.len()..]));
                Globs::new([pattern]).is_ok_and(|globs| paths.any(|path| globs.matches(path)))
            };
            let advice = if pattern.contains('\\') {
                Some("write `/` between folders")
            } else if matches(pattern.to_lowercase(), str::to_lowercase) {
                Some("letter case counts")
            } else {
                None
            };
            unmatched.push((pattern.as_str(), advice));
        }
        Ok(unmatched)
    }
}

/// Tells which excluded files a check asks for all the same. `src/**` does not ask for a generated
/// file in `src`, but `*.lock`, `vendor/**` and `src/api.gen.ts` mean nothing else.
pub struct Named<'a> {
    subject: &'a Subject,
    folder: &'a str,
    /// Each with whether all that it matches is excluded.
    patterns: Vec<(&'a str, Globs, OnceCell<bool>)>,
}

impl<'a> Named<'a> {
    pub fn new(subject: &'a Subject, folder: &'a str, header: &'a Header) -> Self {
        let compile = |it: &'a String| Some((&**it, Globs::new([it]).ok()?, OnceCell::new()));
        Self {
            subject,
            folder,
            patterns: header.paths.iter().filter_map(compile).collect(),
        }
    }

    pub fn holds(&self, path: &str, reason: Exclusion) -> bool {
        let inside = path.strip_prefix(self.folder).unwrap_or(path);
        let name = inside.rsplit('/').next().unwrap_or(inside);
        let names = |(pattern, globs, only_excluded): &(&str, Globs, OnceCell<bool>)| {
            if reason == Exclusion::OwnFile {
                return pattern.contains(".agents") || pattern.contains(config::FILE_NAME);
            }
            let mut words = pattern.split(['/', '{', '}', ',']);
            let example = || format!("{}{}", self.folder, pattern.replace('*', "x"));
            let has_folder = || pattern.split('/').any(|part| !part.contains(['*', '?']));
            globs.matches(inside)
                && (words.any(|word| word == name)
                    || self.subject.exclusions.by_name(&example()) == Some(reason)
                    || has_folder() && *only_excluded.get_or_init(|| self.all_excluded(globs)))
        };
        can_be_shown(reason) && self.patterns.iter().any(names)
    }

    fn all_excluded(&self, globs: &Globs) -> bool {
        let Subject { exclusions, .. } = self.subject;
        matching(self.subject, self.folder, globs).all(|Entry { path, .. }| {
            let by_text = |text: String| exclusions.by_text(path, &text, None).is_some();
            exclusions.by_name(path).is_some() || self.subject.text(path).map_or(true, by_text)
        })
    }
}

//! Brings the project's copies of one source's checks up to date. A user's edit stays.
//!
//! A refresh that was cut short can be run again: a file that is already the source's is taken as is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Outcome;
use super::cache::Cache;
use super::content::{Content, MAX_FILE_BYTES, Prefer, id_of, merge};
use super::upstream::{Files, Upstream, check_of, is_check};
use doublecheck_core::types::Environment;
use doublecheck_core::workspace::{Target, files};
use doublecheck_inspect::check::CHECKS_DIR;

/// By path in the checks directory, the id of the source's version that a file is based on.
pub type Bases = BTreeMap<String, String>;

pub struct Refresh<'a> {
    pub target: &'a Target,
    pub env: &'a Environment,
    pub cache: &'a Cache,
    /// The real path of the project's checks directory.
    pub directory: &'a Path,
    pub upstream: &'a Upstream,
    /// The project's checks, by [`check_of`].
    pub present: BTreeMap<String, PathBuf>,
    /// The checks that the record gives to other sources.
    pub of_others: BTreeSet<String>,
    pub prefer: Option<Prefer>,
    /// Whether files that the user deleted come back.
    pub restores: bool,
    pub outcome: Outcome,
}

/// What the project has at a path.
enum Local {
    Missing,
    File(Content),
    /// A link, or something behind one, or anything else that cannot be read. It is never touched.
    Other,
}

impl Local {
    fn has(&self, id: &str) -> bool {
        matches!(self, Self::File(content) if id_of(&content.bytes) == id)
    }
}

impl Refresh<'_> {
    /// Gives the bases to record.
    pub fn run(&mut self, recorded: &Bases) -> Result<Bases> {
        let mut earlier = BTreeMap::<String, Bases>::new();
        for (path, id) in recorded {
            let bases = earlier.entry(check_of(path)).or_default();
            bases.insert(path.clone(), id.clone());
        }
        let (upstream, no_files, mut bases) = (self.upstream, Files::new(), Bases::new());
        let names = upstream.checks.keys().chain(earlier.keys()).cloned();
        for name in names.collect::<BTreeSet<_>>() {
            let theirs = upstream.checks.get(&name).unwrap_or(&no_files);
            let old = earlier.remove(&name).unwrap_or_default();
            bases.extend(self.check(&name, old, theirs)?);
        }
        Ok(bases)
    }

    fn say(&mut self, verb: &str, path: &str, more: &str) {
        (self.outcome.lines).push(format!("{verb} {CHECKS_DIR}/{path}{more}"));
    }

    fn local(&self, path: &str) -> Local {
        let place = self.directory.join(path);
        let mut parts = place.ancestors().take_while(|it| *it != self.directory);
        if parts.any(|it| it.is_symlink() || it != place && it.is_file()) {
            return Local::Other;
        }
        match place.exists() {
            true => Content::read(&place).map_or(Local::Other, Local::File),
            false => Local::Missing,
        }
    }

    fn check(&mut self, name: &str, old: Bases, theirs: &Files) -> Result<Bases> {
        let their_main = theirs.iter().find(|(path, _)| is_check(path));
        let old_main = old.iter().find(|(path, _)| is_check(path));
        let mut is_ours = false;
        if let Some((path, id)) = old_main {
            match self.local(path) {
                Local::Missing if !self.restores && their_main.is_some() => {
                    if !self.present.contains_key(name) {
                        self.say("left out", path, ", which you deleted");
                    }
                    return Ok(old);
                }
                Local::Missing => {}
                local if local.has(id) || theirs.contains_key(path) => is_ours = true,
                _ => {
                    let why = ", which you edited and the source removed or moved; it is the project's own now";
                    self.say("kept", path, why);
                    return Ok(Bases::new());
                }
            }
        }
        if let Some((path, content)) = their_main.filter(|_| !is_ours) {
            let is_copy = self.local(path).has(&id_of(&content.bytes));
            let holder = match self.present.get(name) {
                _ if self.of_others.contains(name) => Some("another source".into()),
                Some(own) if !is_copy => {
                    let own = own.strip_prefix(&self.target.root).unwrap_or(own);
                    Some(format!("`{}`", own.display()))
                }
                _ => None,
            };
            if let Some(holder) = holder {
                self.outcome.warnings.push(format!(
                    "the check `{name}` is not copied, because {holder} has that name; to take it, rename or remove the other"
                ));
                return Ok(Bases::new());
            }
        }
        for (path, id) in old.iter().filter(|(path, _)| !theirs.contains_key(*path)) {
            self.remove(path, id)?;
        }
        // The check last, so that one that exists has its cases.
        let parts = theirs.iter().filter(|(path, _)| !is_check(path));
        let mut bases = Bases::new();
        for (path, content) in parts.chain(their_main) {
            let base = self.file(path, old.get(path), content)?;
            bases.extend(base.map(|id| (path.clone(), id)));
        }
        Ok(bases)
    }

    fn remove(&mut self, path: &str, id: &str) -> Result<()> {
        match self.local(path) {
            Local::Missing => {}
            local if local.has(id) => {
                let place = self.directory.join(path);
                files::delete(&place)?;
                let folders = place.ancestors().skip(1);
                (folders.take_while(|it| *it != self.directory))
                    .try_for_each(files::delete_if_empty)?;
                self.say("removed", path, "");
            }
            _ => self.say("kept", path, ", which you edited and the source removed"),
        }
        Ok(())
    }

    /// Gives the file's base from now on.
    fn file(
        &mut self,
        path: &str,
        base: Option<&String>,
        theirs: &Content,
    ) -> Result<Option<String>> {
        let (id, place) = (id_of(&theirs.bytes), self.directory.join(path));
        self.cache.keep(&theirs.bytes);
        match self.local(path) {
            Local::Missing if base.is_none() || self.restores => {
                theirs.write(&place)?;
                self.say("wrote", path, "");
            }
            Local::Missing => {}
            local if local.has(&id) || base == Some(&id) => {}
            local if base.is_some_and(|base| local.has(base)) => {
                theirs.write(&place)?;
                self.say("updated", path, "");
            }
            Local::Other => {
                self.say("kept", path, ", which is a link or cannot be read");
                return Ok(base.cloned());
            }
            Local::File(ours) => {
                let original = base.and_then(|base| self.original(base));
                let merged = match &original {
                    Some(original) => merge(
                        [&ours.bytes, original, &theirs.bytes],
                        self.prefer,
                        self.env,
                    )?,
                    None => None,
                };
                let bytes = match (merged, self.prefer) {
                    (Some(merged), _) => merged,
                    (None, Some(Prefer::Ours)) => ours.bytes.clone(),
                    (None, Some(Prefer::Theirs)) => theirs.bytes.clone(),
                    (None, None) => {
                        self.conflict(path, &id, original.is_some());
                        return Ok(base.cloned());
                    }
                };
                if bytes != ours.bytes {
                    Content { bytes, ..ours }.write(&place)?;
                }
                self.say("merged", path, "");
            }
        }
        Ok(Some(id))
    }

    fn conflict(&mut self, path: &str, theirs: &str, has_original: bool) {
        let why = match has_original {
            true => "your edits conflict with the source's",
            false => {
                "it differs from the source's, and the version that you first copied is not available to merge with"
            }
        };
        let copy = self.cache.path_of(theirs).filter(|it| it.exists());
        let copy = copy.map(|it| format!("compare it with `{}`, then ", it.display()));
        self.outcome.has_conflict = true;
        self.outcome.warnings.push(format!(
            "kept {CHECKS_DIR}/{path} as it is: {why}; {}run `doublecheck checks update` with `--prefer ours` or `--prefer theirs`",
            copy.unwrap_or_default()
        ));
    }

    /// The content with this id, from the cache or from the source's or the project's history.
    fn original(&self, id: &str) -> Option<Vec<u8>> {
        let repositories = self.upstream.git.iter().chain(&self.target.git);
        let stored = repositories.filter_map(|git| git.read_blob(id, MAX_FILE_BYTES).ok()?);
        let cached = self.cache.path_of(id);
        let cached = cached.and_then(|path| files::read(&path, MAX_FILE_BYTES).ok());
        cached.into_iter().chain(stored).find(|it| id_of(it) == id)
    }
}

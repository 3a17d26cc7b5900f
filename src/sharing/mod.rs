//! `checks add SOURCE` and `checks update`: copies of a team's checks, which the project may edit.

mod address;
mod cache;
mod content;
mod record;
mod refresh;
mod upstream;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use self::address::Address;
use self::address::Place;
use self::cache::Cache;
pub use self::content::Prefer;
use self::record::{Record, Source};
use self::refresh::Refresh;
use self::upstream::{Upstream, check_of};
use doublecheck_core::types::shell::quote;
use doublecheck_core::types::text::count;
use doublecheck_core::types::{Environment, hinted};
use doublecheck_core::workspace::{Target, Tree, files};
use doublecheck_inspect::check::{self, CHECKS_DIR};

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::address::Place;
    pub use super::record::Record;
}

/// What was done with one source.
#[derive(Default)]
pub struct Outcome {
    pub lines: Vec<String>,
    pub warnings: Vec<String>,
    /// A file was kept although the source has changed it.
    pub has_conflict: bool,
}

/// A recorded source to update.
pub struct Chosen {
    source: Source,
    /// How the user named it, which may be with credentials.
    named: Option<Place>,
}

/// The sources of one project's checks.
pub struct Sources<'a> {
    target: &'a Target,
    env: &'a Environment,
    cache: Cache,
    record: Record,
    /// The real path of the checks directory.
    directory: PathBuf,
    /// Keeps another writer waiting, on a file system that can lock a folder.
    _lock: Option<File>,
}

impl<'a> Sources<'a> {
    pub fn open(target: &'a Target, env: &'a Environment) -> Result<Self> {
        let lock = File::open(&target.root).ok().filter(|it| it.lock().is_ok());
        let directory = target.resolve(&target.root.join(CHECKS_DIR))?;
        let inside = directory.strip_prefix(&target.root)?;
        ensure!(
            inside.iter().all(|part| part != ".git"),
            "`{CHECKS_DIR}` is a symbolic link into `.git`"
        );
        Ok(Self {
            record: Record::read(target)?,
            cache: Cache::of(env),
            target,
            env,
            directory,
            _lock: lock,
        })
    }

    /// A source that is recorded already moves to the revision of `address`. If it is at that one,
    /// what the user deleted comes back.
    pub fn add(&mut self, address: &Address) -> Result<Outcome> {
        let (place, from) = self.settle(&address.place, Path::new("."))?;
        let revision = address.revision.clone();
        let mut source = self.find(&from).cloned().unwrap_or(Source {
            from,
            ..Source::default()
        });
        let restores = source.pin.as_ref().or(source.branch.as_ref()) == revision.as_ref();
        let address = Address { place, revision };
        let upstream = Upstream::read(&address, &source.from, self.env)?;
        self.approve(&address.place);
        (source.branch, source.pin) = match upstream.is_branch {
            true => (address.revision, None),
            false => (None, address.revision),
        };
        self.refresh(source, &upstream, None, restores)
    }

    /// The recorded sources that are named; with no name, all of them.
    pub fn choose(&self, named: Vec<Address>) -> Result<Vec<Chosen>> {
        const ADD: &str = "`doublecheck checks add PATH|GIT_URL[@REV]` adds a source, or moves it to another revision";
        let sources = &self.record.sources;
        ensure!(
            !sources.is_empty(),
            hinted(format!("`{}` names no source of checks", record::FILE), ADD)
        );
        if named.is_empty() {
            let chosen = |source| Chosen {
                source,
                named: None,
            };
            return Ok(sources.iter().cloned().map(chosen).collect());
        }
        let choose = |address: Address| {
            ensure!(
                address.revision.is_none(),
                hinted("`checks update` does not accept a revision (`@REV`)", ADD)
            );
            let (place, from) = self.settle(&address.place, Path::new("."))?;
            let unknown = || hinted(format!("`{from}` is not in `{}`", record::FILE), ADD);
            Ok(Chosen {
                source: self.find(&from).ok_or_else(unknown)?.clone(),
                named: Some(place),
            })
        };
        named.into_iter().map(choose).collect()
    }

    pub fn update(&mut self, chosen: Chosen, prefer: Option<Prefer>) -> Result<Outcome> {
        let (Chosen { source, named }, root) = (chosen, &self.target.root);
        let mut address = source.address()?;
        named.iter().for_each(|place| self.approve(place));
        let is_named = named.is_some();
        address.place = match named {
            Some(place) => place,
            None => self.settle(&address.place, root)?.0,
        };
        // Or a target could have any folder of the user's copied into itself.
        let place = shown(&address.place);
        ensure!(
            is_named || !address.is_local() || self.cache.is_approved(root, &place),
            hinted(
                format!(
                    "the project names `{place}` as a source, which is on this machine, and you have not named it yet"
                ),
                format!(
                    "if its checks belong here, run `doublecheck checks update {}` once",
                    quote(&place)
                )
            )
        );
        let upstream = Upstream::read(&address, &source.from, self.env)?;
        self.refresh(source, &upstream, prefer, false)
    }

    fn approve(&self, place: &Place) {
        self.cache.approve(&self.target.root, &shown(place));
    }

    fn find(&self, from: &str) -> Option<&Source> {
        let stem = |from: &str| {
            from.trim_end_matches('/')
                .trim_end_matches(".git")
                .to_owned()
        };
        let mut sources = self.record.sources.iter();
        sources.find(|source| stem(&source.from) == stem(from))
    }

    /// The place with its real path, and what the record calls it. A path starts at `start`.
    fn settle(&self, place: &Place, start: &Path) -> Result<(Place, String)> {
        let Place::Path(path) = place else {
            return Ok((place.clone(), shown(place)));
        };
        let real = files::if_present(start.join(path).canonicalize())?.ok_or_else(|| {
            hinted(
                format!("the source `{}` does not exist", path.display()),
                "give a folder of checks or a git URL",
            )
        })?;
        // From the project, so that it holds wherever the two are checked out side by side.
        let root = &self.target.root;
        let common = root.iter().zip(&real).take_while(|(a, b)| a == b).count();
        let up = match root.iter().count() - common {
            0 => "./".into(),
            levels => "../".repeat(levels),
        };
        let down: PathBuf = real.iter().skip(common).collect();
        let from = up + down.to_str().context("the source's path is not UTF-8")?;
        Address::new(&from, None)?;
        Ok((Place::Path(real), from))
    }

    fn refresh(
        &mut self,
        mut source: Source,
        upstream: &Upstream,
        prefer: Option<Prefer>,
        restores: bool,
    ) -> Result<Outcome> {
        ensure!(
            upstream.directory != self.directory,
            "`{}` holds the project's own checks",
            source.from
        );
        let own = check::own_checks(self.target, &Tree::default())?.into_iter();
        let others = self
            .record
            .sources
            .iter()
            .filter(|it| it.from != source.from);
        let mut refresh = Refresh {
            target: self.target,
            env: self.env,
            cache: &self.cache,
            directory: &self.directory,
            present: own.map(|it| (it.name.to_lowercase(), it.path)).collect(),
            of_others: (others.flat_map(|it| it.files.keys()))
                .map(|path| check_of(path))
                .collect(),
            outcome: Outcome {
                warnings: upstream.warnings.clone(),
                ..Outcome::default()
            },
            upstream,
            prefer,
            restores,
        };
        source.files = refresh.run(&source.files)?;
        source.commit.clone_from(&upstream.commit);
        let mut outcome = refresh.outcome;
        outcome.lines.push(summary(&source));
        self.record.sources.retain(|it| it.from != source.from);
        self.record.sources.push(source);
        self.record.write(self.target).and(Ok(outcome))
    }
}

fn shown(place: &Place) -> String {
    match place {
        Place::Path(path) => path.display().to_string(),
        Place::Url { public, .. } => public.clone(),
    }
}

fn summary(source: &Source) -> String {
    let checks = source.files.keys().filter(|it| upstream::is_check(it));
    let mut line = format!("{} from {}", count(checks.count(), "check"), source.from);
    line.extend(source.commit.iter().map(|it| format!(" at {it:.12}")));
    line.extend(source.branch.iter().map(|it| format!(", following {it}")));
    line.extend(source.pin.iter().map(|it| format!(", pinned to {it}")));
    format!("{line}, as recorded in {}", record::FILE)
}

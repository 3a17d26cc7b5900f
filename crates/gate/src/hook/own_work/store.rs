//! Where the records of turns are kept: in git's directory, which outlasts `git clean` and which all
//! worktrees share, or else with the project's local state. They are a cache with a short life.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::project::Project;
use doublecheck_core::workspace::{Repository, Target, files};

/// The version of the format is in the name.
const FOLDER: &str = "doublecheck-turns-1";
const CALLS: &str = "calls";
const MAX_RECORD_BYTES: u64 = 64 << 20;
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// Nanoseconds by the file system's clock, which lags behind the system's.
pub type FileTime = i64;

/// Unlike the time of modification, no program can set this one.
pub fn changed_at(metadata: &Metadata) -> FileTime {
    metadata.ctime() * 1_000_000_000 + metadata.ctime_nsec()
}

pub fn last_change(path: &Path) -> Option<FileTime> {
    path.symlink_metadata().ok().map(|it| changed_at(&it))
}

/// One session's records.
pub struct TurnStore {
    folder: PathBuf,
    calls: PathBuf,
    turn: PathBuf,
    repository: Option<Repository>,
    /// The top of the project's working tree, or outside git the project itself.
    pub checkout: PathBuf,
}

fn name(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].into()
}

impl TurnStore {
    pub fn of(project: &Project) -> Result<Self> {
        let root = project.root.clone();
        let place = name(root.as_os_str().as_encoded_bytes());
        let repository = Repository::find(&root, &project.env)?;
        let checkout = repository.as_ref().map_or(&root, |it| &it.root).clone();
        let folder = match &repository {
            Some(repository) => repository.common_dir.join(FOLDER),
            None => Target::folder(root).state_path(FOLDER)?,
        };
        let session = name(project.session.as_deref().unwrap_or_default().as_bytes());
        Ok(Self {
            calls: folder.join(format!("{session}.{CALLS}")),
            turn: folder.join(format!("{session}-{place}.json")),
            folder,
            repository,
            checkout,
        })
    }

    /// The tops of the repository's other working trees.
    pub fn other_checkouts(&self) -> Vec<PathBuf> {
        let Some(repository) = &self.repository else {
            return Vec::new();
        };
        let linked = fs::read_dir(repository.common_dir.join("worktrees"));
        let linked = linked.into_iter().flatten().flatten().filter_map(|entry| {
            let link = files::read_text(&entry.path().join("gitdir"), 4096).ok()?;
            Some(entry.path().join(link.trim()))
        });
        linked
            .chain([repository.common_dir.clone()])
            .filter(|dot_git| dot_git.ends_with(".git") && dot_git.exists())
            .filter_map(|dot_git| dot_git.parent()?.canonicalize().ok())
            .filter(|top| *top != self.checkout)
            .collect()
    }

    /// It holds copies of files that nobody has committed.
    fn make_folder(&self) -> Result<()> {
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder);
        made.with_context(|| format!("cannot make `{}`", self.folder.display()))
    }

    /// Appends one record of a call, with the time, and gives that.
    pub fn append(&self, record: &impl Serialize) -> Result<FileTime> {
        self.make_folder()?;
        let append = || {
            let mut file = File::options()
                .create(true)
                .append(true)
                .open(&self.calls)?;
            // This reads the clock, and ends any line that a killed writer left torn.
            file.write_all(b"\n")?;
            let at = changed_at(&file.metadata()?);
            file.write_all((serde_json::to_string(&(at, record))? + "\n").as_bytes())?;
            anyhow::Ok(at)
        };
        append().with_context(|| format!("cannot write `{}`", self.calls.display()))
    }

    pub fn calls<T: DeserializeOwned>(&self) -> Result<Vec<(FileTime, T)>> {
        read_lines(&self.calls)
    }

    /// Those of each other session that has been active since then.
    pub fn others_calls<T: DeserializeOwned>(
        &self,
        since: FileTime,
    ) -> Result<Vec<Vec<(FileTime, T)>>> {
        self.files()
            .filter(|path| path.extension().is_some_and(|it| it == CALLS) && *path != self.calls)
            .filter(|path| last_change(path) >= Some(since))
            .map(|path| read_lines(&path))
            .collect()
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    }

    /// `None` also if it is damaged: the calls alone still tell what the agent did.
    pub fn turn<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&files::read(&self.turn, MAX_RECORD_BYTES).ok()?).ok()
    }

    pub fn save_turn(&self, turn: &impl Serialize) -> Result<()> {
        self.make_folder()?;
        files::write_atomic(&self.turn, &serde_json::to_vec(turn)?)
    }

    /// Keeps a copy of a file's content, and gives its name.
    pub fn keep(&self, content: &[u8]) -> Result<String> {
        let name = name(content);
        let path = self.folder.join(&name);
        match files::open_regular(&path) {
            Ok(kept) => kept.set_modified(SystemTime::now())?,
            Err(_) => {
                self.make_folder()?;
                files::write_atomic(&path, content)?
            }
        }
        Ok(name)
    }

    pub fn kept(&self, name: &str) -> Option<Vec<u8>> {
        let content = files::read(&self.folder.join(name), files::MAX_SOURCE_BYTES).ok()?;
        (self::name(&content) == name).then_some(content)
    }

    pub fn delete_old(&self) {
        for path in self.files() {
            let modified = path.symlink_metadata().and_then(|it| it.modified());
            if modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let bytes = files::if_present(files::read(path, MAX_RECORD_BYTES))
        .with_context(|| format!("cannot read `{}`", path.display()))?
        .unwrap_or_default();
    let lines = bytes.split(|byte| *byte == b'\n');
    Ok(lines
        .filter(|line| !line.is_empty())
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect())
}

//! A run's directory.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use doublecheck_core::types::{CheckResult, JobRecord, Run, RunId, hinted};
use doublecheck_core::workspace::{Target, files};

const RUN_FILE: &str = "run.json";
/// One finished check a line, in the form of `run.json`. It is there only until that is complete.
const JOURNAL_FILE: &str = ".journal.jsonl";
const VERDICTS_FILE: &str = ".verdicts.db";
const STAGED_PREFIX: &str = ".starting-";
pub const MAX_RUN_BYTES: u64 = 512 << 20;

/// A run's directory, locked while the run goes on.
pub struct RunDir {
    pub path: PathBuf,
    /// The directories that were made for this run, the deepest first.
    made: Vec<PathBuf>,
    full: AtomicBool,
    /// Held for as long as this process may write here.
    _lock: File,
}

/// `path` is a `run.json`, or a run's directory.
pub fn run_file(path: &Path) -> PathBuf {
    if path.is_dir() {
        path.join(RUN_FILE)
    } else {
        path.to_owned()
    }
}

/// Whether a run is the target's own word, rather than something that doublecheck wrote there.
pub fn is_committed(target: &Target, run: &Path) -> Result<bool> {
    target.tracks(&run_file(run))
}

pub fn parse_run(text: &str) -> Result<Run> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        schema: u32,
    }
    let Versioned { schema } = serde_json::from_str(text)?;
    ensure!(
        schema == Run::SCHEMA,
        "it has schema {schema}, and this doublecheck reads {}",
        Run::SCHEMA
    );
    Ok(serde_json::from_str(text)?)
}

/// Reads a `run.json`, or a run directory's. A run that was killed has the checks that it finished.
pub fn read_run(path: &Path) -> Result<Run> {
    let file = run_file(path);
    let read = || {
        let text = files::decode(&files::read_limited(File::open(&file)?, MAX_RUN_BYTES)?)?;
        let mut run = parse_run(&text)?;
        let journal = files::if_present(files::read(
            &file.with_file_name(JOURNAL_FILE),
            MAX_RUN_BYTES,
        ))?;
        let journal = journal
            .filter(|_| file.ends_with(RUN_FILE))
            .unwrap_or_default();
        // A torn line is a check that did not finish.
        let finished = journal
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<CheckResult>(line).ok());
        let mut finished: HashMap<_, _> = finished
            .map(|result| (result.name.clone(), result))
            .collect();
        for check in &mut run.checks {
            if let Some(result) = finished.remove(&check.name) {
                *check = result;
            }
        }
        Ok(run)
    };
    read().map_err(|error: anyhow::Error| {
        hinted(
            format!("`{}` is not a doublecheck run: {error:#}", file.display()),
            "name the `run.json` of an earlier run, or its directory",
        )
    })
}

/// Where `--save-jsonl` keeps the output of a check's agents, in a run's directory.
pub fn stream_file(directory: &Path, check: &str) -> PathBuf {
    directory.join(format!("{check}.stream.jsonl"))
}

/// Where it keeps each of the check's jobs with its whole details, one a line.
fn jobs_file(directory: &Path, check: &str) -> PathBuf {
    directory.join(format!("{check}.jobs.stream.jsonl"))
}

/// The jobs that `--save-jsonl` kept of a check. A torn line is passed over.
pub fn read_saved_jobs(directory: &Path, check: &str) -> Result<Vec<JobRecord>> {
    let path = jobs_file(directory, check);
    let read = || -> io::Result<_> {
        let file = files::open_regular(&path)?.take(MAX_RUN_BYTES);
        let lines = BufReader::new(file).split(b'\n');
        let jobs = lines.map(|line| Ok(serde_json::from_slice::<JobRecord>(&line?).ok()));
        jobs.filter_map(Result::transpose)
            .collect::<io::Result<Vec<_>>>()
    };
    let jobs = files::if_present(read());
    let jobs = jobs.with_context(|| format!("cannot read `{}`", path.display()))?;
    Ok(jobs.unwrap_or_default())
}

/// The run directories in `output`, the newest first.
pub fn runs_in(output: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(output).into_iter().flatten().flatten();
    let mut runs: Vec<_> = entries
        .filter(|entry| Run::is_name(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    runs.sort_by(|a, b| b.cmp(a));
    runs
}

/// Removes the directories of runs that were killed in the moment before they got their names.
fn delete_abandoned(output: &Path) {
    for entry in fs::read_dir(output).into_iter().flatten().flatten() {
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(STAGED_PREFIX)
            && age().is_some_and(|age| age > Duration::from_secs(60))
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

impl RunDir {
    /// Named for `start` in local time. A second run in one second gets a suffix, which sorts later.
    /// The directory appears with `run` in it, so a run that is killed at any moment can be resumed.
    pub fn create(output: &Path, start: &jiff::ZonedDateTime, run: &mut Run) -> Result<Self> {
        let missing: Vec<_> = output
            .ancestors()
            .take_while(|path| !path.exists())
            .map(PathBuf::from)
            .collect();
        let mut create = || {
            fs::create_dir_all(output)?;
            delete_abandoned(output);
            let staged = tempfile::Builder::new()
                .prefix(STAGED_PREFIX)
                .permissions(fs::Permissions::from_mode(0o777))
                .tempdir_in(output)?;
            let mut directory = Self::open(staged.path())?;
            let stamp = start.strftime("%Y-%m-%d-%H%M%S");
            for rank in 1..1000 {
                run.run = match rank {
                    1 => stamp.to_string().into(),
                    _ => format!("{stamp}-{rank:03}").into(),
                };
                let path = output.join(&*run.run);
                if path.exists() {
                    continue;
                }
                directory.write_run(run)?;
                match fs::rename(staged.path(), &path) {
                    Err(_) if path.exists() => continue,
                    renamed => renamed?,
                }
                directory.path = path;
                return Ok(directory);
            }
            bail!("999 runs began there in this second")
        };
        let directory = create().map_err(|error: anyhow::Error| {
            hinted(
                format!(
                    "cannot create a run directory in `{}`: {}",
                    output.display(),
                    error.root_cause()
                ),
                "name another place with `--output`",
            )
        })?;
        Ok(Self {
            made: [vec![directory.path.clone()], missing].concat(),
            ..directory
        })
    }

    /// Takes back a new run that could not begin.
    pub fn discard(&self) {
        if let Some((own, parents)) = self.made.split_first() {
            let _ = fs::remove_dir_all(own);
            // It keeps runs out of git, and so stays if another run has come meanwhile.
            if let Some(output) = parents.first().filter(|it| runs_in(it).is_empty()) {
                let _ = fs::remove_file(output.join(".gitignore"));
            }
            let _ = parents.iter().try_for_each(fs::remove_dir);
        }
    }

    /// Where a run that has no cache keeps its verdicts, for `--resume`.
    pub fn verdicts_file(directory: &Path) -> PathBuf {
        directory.join(VERDICTS_FILE)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let lock = File::open(path).with_context(|| format!("cannot open `{}`", path.display()))?;
        // Any other error is a file system without locks, on which a run must still work.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!(hinted(
                format!("the run in `{}` is still going", path.display()),
                "wait for it to end, or stop it"
            ));
        }
        files::delete_staged(path);
        Ok(Self {
            path: path.to_owned(),
            made: Vec::new(),
            full: AtomicBool::new(false),
            _lock: lock,
        })
    }

    pub fn name(&self) -> RunId {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
            .into()
    }

    pub fn stream_file(&self, check: &str) -> PathBuf {
        stream_file(&self.path, check)
    }

    /// Adds to what [`read_saved_jobs`] gives.
    pub fn append_job(&self, check: &str, job: &JobRecord) -> io::Result<()> {
        let path = jobs_file(&self.path, check);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::options().create(true).append(true).open(path)?;
        let length = file.metadata()?.len();
        let line = serde_json::to_string(job)? + "\n";
        // Half a line would spoil the next one too.
        (file.write_all(line.as_bytes())).inspect_err(|_| _ = file.set_len(length))
    }

    /// Gives the report's path inside the directory.
    pub fn write_report(&self, check: &str, report: &[u8]) -> Result<String> {
        let name = format!("{check}.md");
        files::write_atomic(&self.path.join(&name), report)
            .inspect_err(|error| self.note(error))?;
        Ok(name)
    }

    pub fn read_report(directory: &Path, check: &str) -> Option<Vec<u8>> {
        let file = directory.join(format!("{check}.md"));
        let report = files::read(&file, files::MAX_SOURCE_BYTES).ok();
        report.filter(|_| !file.is_symlink())
    }

    /// A resumed run may hold a report that no longer stands.
    pub fn remove_report(&self, check: &str) -> Result<()> {
        files::if_present(fs::remove_file(self.path.join(format!("{check}.md"))))?;
        Ok(())
    }

    /// Records a finished check at once. Rewriting `run.json` each time would cost its whole size.
    pub fn journal(&self, result: &CheckResult) -> Result<()> {
        let append = || {
            let line = format!("\n{}\n", serde_json::to_string(result)?);
            File::options()
                .create(true)
                .append(true)
                .open(self.path.join(JOURNAL_FILE))?
                .write_all(line.as_bytes())
        };
        append()
            .with_context(|| format!("cannot write in `{}`", self.path.display()))
            .inspect_err(|error| self.note(error))
    }

    /// Whether a result was lost for lack of room, as further ones would be.
    pub fn is_full(&self) -> bool {
        self.full.load(Ordering::Relaxed)
    }

    fn note(&self, error: &anyhow::Error) {
        let kind = error.downcast_ref().map(std::io::Error::kind);
        if matches!(
            kind,
            Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        ) {
            self.full.store(true, Ordering::Relaxed);
        }
    }

    /// `run` must hold all that the journal does, which then goes.
    pub fn write_run(&self, run: &Run) -> Result<()> {
        // In pieces, since it names each pending file of each check.
        files::stream_atomic(&self.path.join(RUN_FILE), &|file| {
            let mut file = BufWriter::with_capacity(256 << 10, file);
            serde_json::to_writer_pretty(&mut file, run)?;
            file.write_all(b"\n")?;
            file.flush()
        })?;
        files::if_present(fs::remove_file(self.path.join(JOURNAL_FILE)))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_thousandth_run_of_one_second_is_refused() {
        let (output, start) = (tempfile::tempdir().unwrap(), jiff::ZonedDateTime::now());
        for _ in 0..999 {
            RunDir::create(output.path(), &start, &mut Run::default()).unwrap();
        }
        let error = RunDir::create(output.path(), &start, &mut Run::default())
            .err()
            .unwrap();
        assert!(error.to_string().contains("999 runs began"), "{error}");
        assert_eq!(runs_in(output.path()).len(), 999);
    }
}

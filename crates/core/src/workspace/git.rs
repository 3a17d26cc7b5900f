//! How the host runs git on a target. Whatever a repository can make git execute is turned off.
//! Only `remote.rs` runs it otherwise, to fetch into a clone of our own.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use super::{Repository, files, which};
use crate::log;
use crate::types::{Environment, hinted, text};

const OVERRIDES: &[(&str, &str)] = &[
    ("core.fsmonitor", "false"),
    ("core.hooksPath", "/dev/null"),
    ("core.alternateRefsCommand", ""),
    ("log.showSignature", "false"),
    // It could name any file of the host's.
    ("mailmap.file", "/dev/null"),
    ("submodule.recurse", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // With these relaxed, an index could vouch for a file that has changed.
    ("core.checkStat", "default"),
    ("core.trustCtime", "true"),
    ("core.untrackedCache", "false"),
];

/// Settings under a name of the repository's choosing, such as `filter.NAME.clean`, and the values
/// that disarm them.
const DRIVERS: &[(&str, &[(&str, &str)])] = &[
    (
        "filter",
        &[
            ("clean", ""),
            ("smudge", ""),
            ("process", ""),
            ("required", "false"),
        ],
    ),
    ("hook", &[("enabled", "false")]),
];

/// Runs git in one repository, with all that the repository could make it execute turned off.
#[derive(Clone)]
pub struct Git {
    program: PathBuf,
    env: Environment,
    repository: Repository,
    directory: PathBuf,
    overrides: Vec<(String, String)>,
    pub(super) checkout: Checkout,
    pub(super) index: PathBuf,
}

/// How the repository was cloned, as its config says.
#[derive(Clone, Copy, Default)]
pub(super) struct Checkout {
    pub sha256: bool,
    /// `core.fileMode` is off.
    pub ignores_modes: bool,
    /// `core.symlinks` is off, so a link is a file that holds its path.
    pub links_are_files: bool,
    /// Objects may be missing, which only a fetch could bring.
    pub partial: bool,
}

impl Checkout {
    fn of(config: &[(String, String)]) -> Self {
        let mut checkout = Self::default();
        for (key, value) in config {
            let off = matches!(&*value.to_lowercase(), "false" | "no" | "off" | "0" | "");
            match key.as_str() {
                "extensions.objectformat" => checkout.sha256 = value == "sha256",
                "core.filemode" => checkout.ignores_modes = off,
                "core.symlinks" => checkout.links_are_files = off,
                _ if key.ends_with(".promisor") || key.contains(".partialclone") => {
                    checkout.partial |= !off
                }
                _ => {}
            }
        }
        checkout
    }
}

impl Git {
    /// Commands run in `directory`, which is inside the repository's working tree.
    pub fn new(env: &Environment, repository: Repository, directory: &Path) -> Result<Self> {
        let mut git = Self::without_drivers(env, repository, directory)?;
        // An older git ignores the overrides. A repository could copy any of them but this one.
        let proof = (
            "doublecheck.proof".to_owned(),
            RandomState::new().hash_one(0).to_string(),
        );
        git.overrides.push(proof.clone());
        let config = parse_config(&git.run(["config", "--list", "-z"])?);
        ensure!(
            config.contains(&proof),
            hinted(
                "this git is too old for doublecheck to stop it from running programs that a repository configures",
                "install git 2.31 or newer"
            )
        );
        git.checkout = Checkout::of(&config);
        for (key, _) in config {
            // A name that is not UTF-8 could not be written back, and so not turned off.
            ensure!(
                !key.contains(char::REPLACEMENT_CHARACTER)
                    || !DRIVERS.iter().any(|(section, _)| key.starts_with(section)),
                "the git setting `{key}` has a name that is not UTF-8; remove it from the repository's config"
            );
            let Some((driver, _)) = key.rsplit_once('.') else {
                continue;
            };
            for (section, settings) in DRIVERS {
                if driver
                    .split_once('.')
                    .is_some_and(|(first, _)| first == *section)
                {
                    let disarmed = settings
                        .iter()
                        .map(|(name, value)| (format!("{driver}.{name}"), value.to_string()));
                    git.overrides.extend(disarmed);
                }
            }
        }
        Ok(git)
    }

    /// Fit only for commands that look at no file's content, and so run no filter.
    fn without_drivers(
        env: &Environment,
        repository: Repository,
        directory: &Path,
    ) -> Result<Self> {
        let overrides = OVERRIDES
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()));
        Ok(Self {
            program: program(env)?,
            env: env.clone(),
            index: repository.git_dir.join("index"),
            repository,
            directory: directory.to_owned(),
            overrides: overrides.collect(),
            checkout: Checkout::default(),
        })
    }

    /// Whether a file below `directory`, which need not exist, would be no project file.
    pub fn ignores(
        env: &Environment,
        repository: Repository,
        directory: &Path,
        path: &str,
    ) -> Result<bool> {
        let git = Self::without_drivers(env, repository, directory)?;
        let path = format!("./{path}");
        // Reading a large index is slow, and is needed only to tell whether a match is tracked.
        Ok(git
            .ask(["check-ignore", "--quiet", "--no-index", &path])?
            .is_some()
            && git.ask(["check-ignore", "--quiet", &path])?.is_some())
    }

    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// The index that its commands read.
    pub fn index(&self) -> &Path {
        &self.index
    }

    /// The id of the tree with no files, which git knows without storing it.
    pub(super) fn empty_tree(&self) -> &'static str {
        match self.checkout.sha256 {
            true => "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
            false => "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
        }
    }

    /// Where the user's own git looks for hooks.
    pub fn hooks_dir(&self) -> Result<PathBuf> {
        let listing = self.run([
            "config",
            "-z",
            "--show-scope",
            "--type=path",
            "--get-all",
            "core.hooksPath",
        ])?;
        let fields = String::from_utf8(listing).context("`core.hooksPath` is not UTF-8")?;
        let fields = Vec::from_iter(fields.split('\0'));
        // The last is our own override.
        let mut settings = fields.as_chunks().0.iter();
        Ok(match settings.rfind(|[scope, _]| *scope != "command") {
            Some([_, path]) => self.repository.root.join(path),
            None => self.repository.common_dir.join("hooks"),
        })
    }

    /// The commit that is checked out; `None` before the first one.
    pub fn head(&self) -> Result<Option<String>> {
        let read = |file: PathBuf| Some(files::read_text(&file, 4096).ok()?.trim().to_owned());
        let head = read(self.repository.git_dir.join("HEAD"));
        let loose = match head
            .as_ref()
            .and_then(|head| head.strip_prefix("ref: refs/heads/"))
        {
            Some(branch) if !branch.contains("..") => read(
                self.repository
                    .common_dir
                    .join(format!("refs/heads/{branch}")),
            ),
            _ => head,
        };
        // The usual case takes no process.
        match loose.filter(|id| {
            matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        }) {
            Some(id) => Ok(Some(id)),
            None => self.ask(["rev-parse", "--verify", "--quiet", "HEAD"]),
        }
    }

    /// The id of the commit that has this name, if there is one.
    pub fn commit(&self, name: &str) -> Result<Option<String>> {
        self.ask([
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
    }

    /// The entries of one config file, with its includes left unread.
    pub fn read_config(env: &Environment, file: &Path) -> Result<Vec<(String, String)>> {
        let mut command = bare(&program(env)?, env);
        command
            .current_dir("/")
            .args(["config", "--no-includes", "--list", "-z", "--file"])
            .arg(file);
        Ok(parse_config(&Self::finish(command, &[])?))
    }

    /// A command for a caller that needs more than [`Self::run`].
    pub fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = bare(&self.program, &self.env);
        command
            .current_dir(&self.directory)
            .env("GIT_DIR", &self.repository.git_dir)
            .env("GIT_WORK_TREE", &self.repository.root)
            .env("GIT_INDEX_FILE", &self.index)
            .env("GIT_CONFIG_COUNT", self.overrides.len().to_string());
        // Unlike `-c`, these variables take a key with `=` in it.
        for (index, (key, value)) in self.overrides.iter().enumerate() {
            command
                .env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        let mut args = args.into_iter();
        if let Some(verb) = args.next() {
            command.arg(&verb);
            if verb.as_ref().as_encoded_bytes().starts_with(b"diff") {
                // Looking into a submodule would run git under that repository's own config.
                command.args(["--no-ext-diff", "--no-textconv", "--ignore-submodules=all"]);
            }
        }
        command.args(args);
        command
    }

    /// The command's standard output. Any exit but 0 is an error.
    pub fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>> {
        Self::finish(self.command(args), &[])
    }

    /// Also gives what it said on standard error.
    pub fn run_with_warnings(&self, args: &[&str]) -> Result<(Vec<u8>, String)> {
        let mut command = self.command(args);
        let output = output_of(&mut command, &[])?;
        let said = String::from_utf8_lossy(&output.stderr).into_owned();
        Ok((stdout(&command, output)?, said))
    }

    /// For a command that answers "no" by exiting 1: the trimmed output, or `None`.
    pub fn ask(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Option<String>> {
        let mut command = self.command(args);
        let output = output_of(&mut command, &[])?;
        if output.status.code() == Some(1) {
            return Ok(None);
        }
        Ok(Some(
            String::from_utf8_lossy(&stdout(&command, output)?)
                .trim()
                .to_owned(),
        ))
    }

    /// Runs a prepared command with `input` on its standard input.
    pub fn finish(mut command: Command, input: &[u8]) -> Result<Vec<u8>> {
        let output = output_of(&mut command, input)?;
        stdout(&command, output)
    }
}

/// Logs a git command as it starts. When dropped, it logs how long one took that was slow.
pub(super) struct LoggedCall(Option<(String, Instant)>);

impl LoggedCall {
    const SLOW_MS: u128 = 100;

    pub fn of(command: &Command) -> Self {
        Self::with(command, str::to_owned)
    }

    /// `clean` takes out of each argument what must not be shown.
    pub fn with(command: &Command, clean: impl Fn(&str) -> String) -> Self {
        if !tracing::enabled!(target: log::GIT, tracing::Level::DEBUG) {
            return Self(None);
        }
        let word = |word: &OsStr| shorten_id(clean(&word.to_string_lossy()));
        let words = text::one_line(&log::shell_words(command.get_args().map(word)), 2000);
        let directory = command.get_current_dir().unwrap_or(Path::new("."));
        tracing::debug!(target: log::GIT, directory = %directory.display(), "git {words}");
        Self(Some((words, Instant::now())))
    }
}

impl Drop for LoggedCall {
    fn drop(&mut self) {
        if let Some((words, began)) = &self.0
            && let took @ Self::SLOW_MS.. = began.elapsed().as_millis()
        {
            tracing::debug!(target: log::GIT, "took {took} ms: git {words}");
        }
    }
}

/// The redactor would take a whole object id for a secret.
fn shorten_id(mut word: String) -> String {
    let digits = word.bytes().take_while(u8::is_ascii_hexdigit).count();
    if matches!(digits, 40 | 64) {
        word.replace_range(12..digits, "");
    }
    word
}

fn output_of(command: &mut Command, input: &[u8]) -> Result<Output> {
    if !input.is_empty() {
        command.stdin(Stdio::piped());
    }
    let _call = LoggedCall::of(command);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run git")?;
    Ok(std::thread::scope(|scope| {
        if let Some(mut stdin) = child.stdin.take() {
            // If git stops reading, its exit status tells why.
            scope.spawn(move || stdin.write_all(input));
        }
        child.wait_with_output()
    })?)
}

pub(super) fn program(env: &Environment) -> Result<PathBuf> {
    which(env, "git").ok_or_else(|| {
        hinted(
            "the target is a git repository, and `git` is not on PATH",
            "install git",
        )
    })
}

fn bare(program: &Path, env: &Environment) -> Command {
    // Inside a git hook, GIT_DIR and GIT_INDEX_FILE describe some other operation.
    let inherited = env.variables().filter(|(name, _)| {
        let name = name.as_encoded_bytes();
        !name.starts_with(b"GIT_")
            || matches!(
                name,
                b"GIT_CONFIG_GLOBAL" | b"GIT_CONFIG_SYSTEM" | b"GIT_CONFIG_NOSYSTEM"
            )
    });
    let mut command = Command::new(program);
    command
        .stdin(Stdio::null())
        .env_clear()
        .envs(inherited)
        .envs([
            // A partial clone fetches missing objects through a transport that its config names.
            ("GIT_ALLOW_PROTOCOL", ""),
            ("GIT_NO_LAZY_FETCH", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("LC_ALL", "C"),
        ]);
    command
}

pub(super) fn stdout(command: &Command, output: Output) -> Result<Vec<u8>> {
    if !output.status.success() {
        let verb = command.get_args().next().unwrap_or_default().display();
        bail!(
            "`git {verb}` failed: {}",
            text::one_line(&String::from_utf8_lossy(&output.stderr), 500)
        );
    }
    Ok(output.stdout)
}

fn parse_config(listing: &[u8]) -> Vec<(String, String)> {
    let entry = |entry: &str| {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        (key.to_owned(), value.to_owned())
    };
    String::from_utf8_lossy(listing)
        .split_terminator('\0')
        .map(entry)
        .collect()
}

/// The records of a `-z` listing.
pub fn records(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing
        .split(|byte| *byte == 0)
        .filter(|record| !record.is_empty())
}

#[cfg(fuzzing)]
pub fn read_config(listing: &[u8]) -> Vec<(String, String)> {
    parse_config(listing)
}

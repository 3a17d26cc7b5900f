//! Runs the project's tests in a sandbox, without a patch and with it, and compares what fails.
//! The commands are the target's word, so they never run on the host.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use doublecheck_guest::wire::Ending;
use tokio::sync::{Mutex, OnceCell};

use crate::check::Plan;
use doublecheck_core::types::failures::{FailureReader, Failures};
use doublecheck_core::types::fix::FixTests;
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::shell::CommandEnding;
use doublecheck_core::types::tail::Tail;
use doublecheck_core::types::text::{self, LineSplitter};
use doublecheck_core::types::{AgentKind, Environment, Language};
use doublecheck_core::workspace::Replacements;
use doublecheck_core::workspace::policy::Policy;
use doublecheck_runtime::runner::Runner;
use doublecheck_runtime::sandbox::View;

const TAIL_CHARS: usize = 4000;
const SHOWN_CHARS: usize = 200;
const MAX_LINE_BYTES: usize = 64 << 10;
/// All commands share a sandbox, since one may build what the next one tests.
const SCRIPT: &str = r#"exec 2>&1
cd "$0" || exit 126
mark=$1
shift
for command do
    /bin/sh -c "$command"
    printf '\n%s%s\n' "$mark" "$?"
done"#;

/// The tests of one target.
pub struct ProjectTests<'a> {
    plan: &'a Plan,
    runner: &'a Runner,
    agent: AgentKind,
    commands: &'a [String],
    env: &'a Environment,
    /// For all commands together.
    timeout: Duration,
    /// By a hash of the files that each run was on.
    runs: Mutex<HashMap<blake3::Hash, SharedRun>>,
}

type SharedRun = Arc<OnceCell<Arc<[CommandRun]>>>;

/// What the tests say of a patch.
#[derive(Debug)]
pub struct TestVerdict {
    pub tests: FixTests,
    /// Why they were not run, or in what they are worse.
    pub reason: Option<String>,
    /// If they are worse, the end of the output, redacted.
    pub tail: String,
}

struct CommandRun {
    /// The error says why the sandbox ended it.
    exit: Result<i32, String>,
    failures: Failures,
    tail: String,
}

impl<'a> ProjectTests<'a> {
    pub fn new(
        plan: &'a Plan,
        runner: &'a Runner,
        agent: AgentKind,
        commands: &'a [String],
        env: &'a Environment,
    ) -> Self {
        // A config that cannot be read has given no commands either.
        let policy = Policy::read(&plan.subject.target).unwrap_or_default();
        let each = Duration::from_secs(policy.test.timeout_secs);
        Self {
            timeout: (each.saturating_mul(commands.len() as u32)).min(plan.settings.timeout),
            runs: Mutex::default(),
            plan,
            runner,
            agent,
            commands,
            env,
        }
    }

    /// Takes a slot of the runner's. An error means that nothing is known of the patch.
    pub async fn judge(&self, without: &Replacements, with: &Replacements) -> Result<TestVerdict> {
        if self.commands.is_empty() {
            let why = "the project has no test command; name one under `[test] commands`";
            return Ok(TestVerdict::new(FixTests::NotRun, Some(why.into())));
        }
        let before = self.run_once(without, self.commands).await?;
        // What could not start, or did not end, would only do so again.
        let worth = before.iter().rposition(CommandRun::has_run);
        let commands = &self.commands[..worth.map_or(0, |last| last + 1)];
        let after = match commands {
            [] => Arc::default(),
            _ => self.run_once(with, commands).await?,
        };
        let verdicts = (self.commands.iter().zip(before.iter()).enumerate())
            .map(|(at, (command, before))| compare(command, before, after.get(at)));
        let rank = |verdict: &TestVerdict| match verdict.tests {
            FixTests::Worse => 0,
            FixTests::NotRun => 1,
            FixTests::NoWorse => 2,
            FixTests::Passed => 3,
        };
        Ok(verdicts.min_by_key(rank).expect("a run has a command"))
    }

    /// One patch's run is also the run without the patch that is made on top of it.
    async fn run_once(
        &self,
        files: &Replacements,
        commands: &[String],
    ) -> Result<Arc<[CommandRun]>> {
        let mut key = blake3::Hasher::new();
        key.update(&commands.len().to_le_bytes());
        for (path, file) in files {
            let file = file.as_ref().map(|it| (it.0, blake3::hash(&it.1)));
            key.update(format!("{path:?}{file:?}").as_bytes());
        }
        let shared = (self.runs.lock().await.entry(key.finalize()).or_default()).clone();
        let run = shared.get_or_try_init(|| self.run(files, commands));
        run.await.cloned()
    }

    /// A result for each command, as far as the one that the sandbox ended.
    async fn run(&self, files: &Replacements, commands: &[String]) -> Result<Arc<[CommandRun]>> {
        let (runner, target) = (self.runner, &self.plan.subject.target);
        let _slot = runner.slot().await.map_err(|stop| anyhow!("{stop}"))?;
        let view = View::writable(target, &self.plan.settings, files, self.env)?;
        let spec = runner.spec(self.agent, view.into());
        let mark = format!("ended-{:x}:", RandomState::new().hash_one(()));
        let root = target.root.to_string_lossy();
        let mut argv = vec!["/bin/sh", "-c", SCRIPT, &root, &mark];
        argv.extend(commands.iter().map(String::as_str));
        let (mut lines, mut runs) = (LineSplitter::new(MAX_LINE_BYTES), Vec::new());
        let mut output = Output::new(&target.root);
        let mut take = |line: &[u8]| {
            let code = line.strip_prefix(mark.as_bytes());
            match code.and_then(|it| str::from_utf8(it).ok()?.parse().ok()) {
                _ if runs.len() == commands.len() => {}
                Some(code) => {
                    let ended = std::mem::replace(&mut output, Output::new(&target.root));
                    runs.push(ended.finish(Ok(code)));
                }
                None => output.push(line),
            }
        };
        let listen = |_, chunk: &[u8]| lines.push(chunk, &mut take);
        let ending = runner.execute(&spec, &argv, self.timeout, listen).await?;
        lines.push(b"\n", &mut take);
        if runs.len() < commands.len() {
            let why = match (ending, runner.stop_signal.reason()) {
                (None, Some(stop)) => bail!("{stop}"),
                (None, None) => CommandEnding::TimedOut(self.timeout).describe(Language::En),
                (Some(Ending::OutOfMemory), _) => "ran out of memory".into(),
                (Some(Ending::TooManyTasks), _) => "started too many processes".into(),
                (Some(Ending::DiskFull(folder)), _) => format!("filled `{folder}`"),
                (Some(Ending::NotStarted(cause)), _) => format!("could not start ({cause})"),
                (Some(_), _) => "was cut short".into(),
            };
            runs.push(output.finish(Err(why)));
        }
        Ok(runs.into())
    }
}

/// What one command has printed so far.
struct Output {
    failures: FailureReader,
    tail: Tail,
}

impl Output {
    fn new(root: &Path) -> Self {
        Self {
            failures: FailureReader::new(&[root]),
            tail: Tail::new(TAIL_CHARS),
        }
    }

    fn push(&mut self, line: &[u8]) {
        for piece in [line, b"\n"] {
            self.failures.push(piece);
            self.tail.push(piece);
        }
    }

    fn finish(self, exit: Result<i32, String>) -> CommandRun {
        CommandRun {
            failures: (self.failures).finish(CommandEnding::Exited(*exit.as_ref().unwrap_or(&1))),
            tail: self.tail.finish(),
            exit,
        }
    }
}

impl CommandRun {
    /// Whether it started, and came to an end of its own.
    fn has_run(&self) -> bool {
        (self.exit.as_ref()).is_ok_and(|code| !CommandEnding::Exited(*code).is_failure_to_start())
    }

    fn has_failing_tests(&self) -> bool {
        self.has_run() && self.exit != Ok(0) && self.failures.names_a_test
    }

    fn what_happened(&self) -> String {
        match &self.exit {
            Err(why) => why.clone(),
            Ok(code) if !self.has_run() => format!("could not start (exit {code})"),
            Ok(_) if self.failures.names_a_test => "fails a test".into(),
            Ok(code) => format!("failed without naming a test (exit {code})"),
        }
    }
}

impl TestVerdict {
    fn new(tests: FixTests, reason: Option<String>) -> Self {
        Self {
            tests,
            reason,
            tail: String::new(),
        }
    }
}

/// `after` is `None` if the run with the patch did not get to this command.
fn compare(command: &str, before: &CommandRun, after: Option<&CommandRun>) -> TestVerdict {
    let command = text::one_line(&redact(command), SHOWN_CHARS);
    let worse = |what: &str| TestVerdict {
        tests: FixTests::Worse,
        reason: Some(format!(
            "with the patch, the test command `{command}` {what}"
        )),
        tail: after.map(|it| it.tail.clone()).unwrap_or_default(),
    };
    match after {
        Some(after) if after.exit == Ok(0) => TestVerdict::new(FixTests::Passed, None),
        _ if before.exit != Ok(0) && !before.has_failing_tests() => {
            let mut why = format!("in the sandbox, `{command}` {}", before.what_happened());
            if let Some(last) = before.tail.lines().last() {
                why += &format!(": {}", text::one_line(last, SHOWN_CHARS));
            }
            TestVerdict::new(FixTests::NotRun, Some(why))
        }
        None => worse("was not reached"),
        Some(after) if before.exit == Ok(0) || !after.has_failing_tests() => {
            worse(&after.what_happened())
        }
        Some(after) if after.failures.marks.is_subset(&before.failures.marks) => {
            TestVerdict::new(FixTests::NoWorse, None)
        }
        Some(_) => worse("fails a test that passed before"),
    }
}

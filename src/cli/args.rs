//! The command line as plain data.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};

use super::baseline::BaselineArgs;
use super::catalog::CatalogArgs;
use super::checks::ChecksArgs;
use super::dismiss::DismissArgs;
use super::doctor::DoctorArgs;
use super::draft::DraftArgs;
use super::eval::EvalArgs;
use super::fix::FixArgs;
use super::gate::GateArgs;
use super::hook::HookArgs;
use super::init::InitArgs;
use super::lint::LintArgs;
use super::manual::{CompletionsArgs, ManArgs, examples};
use super::mine::MineArgs;
use super::report::{ReportArgs, RunFormat};
use super::rule::RuleArgs;
use super::skill::SkillArgs;
use super::snapshot::{CompareArgs, SnapshotArgs};
use super::spec::SpecArgs;
use super::status::StatusArgs;
use super::sweep::SweepArgs;
use super::test::TestArgs;
use doublecheck_core::types::{
    AgentKind, BuiltinMode, Dollars, Environment, Network, ReasoningEffort, SandboxKind, Severity,
    tr,
};
use doublecheck_core::workspace::config::{self, SettingsSource};
use doublecheck_gate::project::Project;
use doublecheck_inspect::check::RunRequest;

/// Holds code to standards written as prose: one sandboxed agent per check, verdicts with evidence.
#[derive(Parser)]
#[command(name = "doublecheck", version, args_override_self = true)]
#[command(override_help = include_str!("help.txt"))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log jobs, model calls and reused verdicts; -vv also logs sandboxes and git
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Logs")]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Inspect a project against its checks
    #[command(after_help = examples(&[
        "check",
        "check src --check swallowed-errors --dry-run",
        "check --base origin/main --fail-on high",
    ]))]
    Check(Box<CheckArgs>),
    /// Have agents fix a run's findings, and print the patches that pass verification
    #[command(after_help = examples(&["fix", "fix 3fa94c0e --apply"]))]
    Fix(Box<FixArgs>),
    /// Inspect what changed in many repositories, and keep each finding's history
    #[command(after_help = examples(&[
        "sweep ~/src --state ~/sweeps",
        "sweep --manifest repos.toml --state ~/sweeps --budget-usd 5",
    ]))]
    Sweep(Box<SweepArgs>),
    /// List a project's checks, or add ready-made ones
    #[command(after_help = examples(&["checks", "checks add swallowed-errors"]))]
    Checks(ChecksArgs),
    /// Show a finished run again, in any format
    #[command(after_help = examples(&[
        "report",
        "report --format sarif",
        "report --post github --pull-request 42",
    ]))]
    Report(ReportArgs),
    /// Suppress a false alarm, and save it as a test case for its check
    #[command(after_help = examples(&[
        r#"dismiss 3fa94c0e --reason "The caller logs this error""#,
    ]))]
    Dismiss(DismissArgs),
    /// Record a run's findings in a file that you commit, so that only new findings fail
    #[command(after_help = examples(&["baseline", "baseline --prune"]))]
    Baseline(BaselineArgs),
    /// Find your coding preferences in your past conversations with agents
    #[command(after_help = examples(&["mine --dry-run", "mine --limit 20 --codex-home ~/.codex"]))]
    Mine(Box<MineArgs>),
    /// List and search the preferences that `mine` found
    #[command(after_help = examples(&["catalog --limit 10", "catalog error handling"]))]
    Catalog(CatalogArgs),
    /// Have an agent write checks and their test cases, from the catalog, a sentence or a document
    #[command(after_help = examples(&[
        r#"draft --from "Errors must name the file that caused them""#,
        "draft --from AGENTS.md",
        "draft --accept error-messages",
    ]))]
    Draft(Box<DraftArgs>),
    /// Measure how well checks work, on test cases, planted faults or past commits
    #[command(after_help = examples(&[
        "eval --check swallowed-errors --min-recall 80%",
        "eval --planted 5",
        "eval --replay 20 --dry-run",
    ]))]
    Eval(Box<EvalArgs>),
    /// Set or show what the work must achieve
    #[command(after_help = examples(&[r#"spec set --scope "Only src/export""#, "spec show"]))]
    Spec(SpecArgs),
    /// Run the project's tests, and record the result as evidence
    #[command(after_help = examples(&["test"]))]
    Test(TestArgs),
    /// Find faults in skills, scripts and checks, without calling a model
    #[command(after_help = examples(&["lint", "lint .agents/checks --format json"]))]
    Lint(LintArgs),
    /// Judge from the spec, the tests and the checks whether the work can be delivered
    #[command(after_help = examples(&["gate --fast", "gate --base origin/main --verify"]))]
    Gate(Box<GateArgs>),
    /// Show where the work stands
    #[command(after_help = examples(&["status", "status --html status.html"]))]
    Status(StatusArgs),
    /// Manage rules that are checked without calling a model
    #[command(after_help = examples(&[r#"rule add "never commit .env""#, "rule check"]))]
    Rule(RuleArgs),
    /// Handle a hook event from your coding agent, or switch the hooks on or off
    #[command(after_help = examples(&["hook off", "hook --host claude < event.json"]))]
    Hook(HookArgs),
    /// Install skills for an agent, or distil new ones from what worked
    #[command(after_help = examples(&["skill list", "skill install --host claude"]))]
    Skill(SkillArgs),
    /// Write a starter doublecheck.toml and a first check, or install hooks
    #[command(after_help = examples(&["init", "init --host claude", "init --git-hook"]))]
    Init(InitArgs),
    /// Test that the sandboxes, agents, credentials, config and checks are set up correctly
    #[command(after_help = examples(&["doctor", "doctor --live --agent codex"]))]
    Doctor(DoctorArgs),
    /// Save the current results of rules, checks and evals under a name, for `compare`
    #[command(after_help = examples(&["snapshot before"]))]
    Snapshot(SnapshotArgs),
    /// Say what got better or worse between two snapshots
    #[command(after_help = examples(&["compare before after"]))]
    Compare(CompareArgs),
    /// Run a command in a private layer over the project, and list what it changed
    #[command(hide = true)]
    Shell(Box<super::shell::ShellArgs>),
    /// Make the kernel and initramfs of `--sandbox vm` from the distribution's packages
    #[command(after_help = examples(&["prepare-vm"]))]
    PrepareVm,
    /// Print a shell's completion script
    #[command(after_help = examples(&["completions bash > doublecheck.bash"]))]
    Completions(CompletionsArgs),
    /// Print the man page
    #[command(after_help = examples(&["man > doublecheck.1", "man --output man1"]))]
    Man(ManArgs),
}

#[derive(Args)]
pub struct CheckArgs {
    /// Inspect only these files and folders
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The project to inspect [default: the nearest folder with checks, from here upwards]
    #[arg(long, value_name = "DIR")]
    pub target: Option<PathBuf>,
    /// Read checks from here instead of TARGET/.agents/checks; repeatable
    #[arg(long, value_name = "DIR")]
    pub checks_dir: Vec<PathBuf>,
    /// Save each run's directory here [default: TARGET/.doublecheck]
    #[arg(long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// The format of the output
    #[arg(long, value_enum, default_value_t = RunFormat::Text)]
    pub format: RunFormat,
    /// Inspect only what changed since this branch left REF, using the checks and config of that commit (the merge-base)
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Inspect only the changes that are staged for the next commit
    #[arg(long)]
    pub staged: bool,
    /// Act as `--fail-on low`, unless a flag or a config sets another severity
    #[arg(long)]
    pub fail_on_findings: bool,
    /// With --base, take checks and config from the working tree
    #[arg(long)]
    pub checks_from_head: bool,
    /// Treat the findings of this earlier run as known, so that they do not fail this one
    #[arg(long, value_name = "RUN_JSON", conflicts_with = "no_baseline")]
    pub baseline: Option<PathBuf>,
    /// Continue the stopped run that is in this directory
    #[arg(long, value_name = "RUN_DIR")]
    pub resume: Option<PathBuf>,
    /// Attach a verified patch to each new finding; no file is changed
    #[arg(long)]
    pub fix: bool,
    #[command(flatten)]
    pub waivers: super::waivers::WaiverArgs,
    #[command(flatten)]
    pub inspection: InspectionArgs,
}

/// The files that standard output and error go to.
pub fn own_outputs() -> Vec<PathBuf> {
    let streams = ["/dev/fd/1", "/dev/fd/2"].into_iter();
    streams
        .filter_map(|stream| std::fs::read_link(stream).ok())
        .collect()
}

/// What every command about work in progress takes.
#[derive(Args)]
pub struct ProjectArgs {
    /// Any directory inside the project
    #[arg(long, value_name = "DIR", default_value = ".", global = true)]
    pub target: PathBuf,
}

impl ProjectArgs {
    pub fn open(&self, env: &Environment) -> anyhow::Result<Project> {
        let mut project = Project::find(&self.target, env)?;
        let inside =
            |path: &PathBuf| Some(path.strip_prefix(&project.root).ok()?.to_str()?.to_owned());
        project.outputs = own_outputs().iter().filter_map(inside).collect();
        if !project.drift.is_empty() {
            let tables = project.drift.join(", ");
            super::warn(&tr!(
                project.policy.language,
                "{tables} changed during an agent's session, so the earlier settings hold until the next session; if the change is yours, run `doublecheck hook on`",
                "{tables} 在智能体会话期间被修改，下次会话前仍沿用原设置；若是你本人所改，请运行 `doublecheck hook on`"
            ));
        }
        Ok(project)
    }
}

/// What `check` and `sweep` share.
#[derive(Args)]
pub struct InspectionArgs {
    /// Run only this check; repeatable
    #[arg(long, value_name = "NAME")]
    check: Vec<String>,
    /// Give this file to every agent as background, such as the change's intent or accepted exceptions
    #[arg(long, value_name = "FILE")]
    context: Option<PathBuf>,
    /// Save each agent's full transcript beside its report, for `report --explain`
    #[arg(long)]
    save_jsonl: bool,
    /// Exit 1 if a new finding has this severity or a higher one, and 2 if a check's inspection is incomplete
    #[arg(long, value_enum, value_name = "SEVERITY", ignore_case = true)]
    fail_on: Option<Severity>,
    #[command(flatten)]
    rigour: RigourArgs,
    /// Count a check as complete once this percentage of its files has a verdict [default: 100]
    #[arg(long, value_name = "PCT", value_parser = config::parse_percent)]
    min_coverage: Option<f64>,
    /// Inspect at most N times 400 KiB of new code for each check, and leave the rest for later runs [default: 4]
    #[arg(long, value_name = "N")]
    max_shards: Option<NonZeroU32>,
    /// Inspect every file that has no verdict yet, however many there are; a budget flag does this too
    #[arg(long)]
    all: bool,
    /// Do not read or write cached results
    #[arg(long)]
    no_cache: bool,
    /// Do not use .agents/baseline.jsonl, so that its findings count as new
    #[arg(long)]
    no_baseline: bool,
    /// Show what would run, without running it
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    agents: AgentArgs,
}

impl From<InspectionArgs> for RunRequest {
    fn from(args: InspectionArgs) -> Self {
        let InspectionArgs {
            check,
            context,
            save_jsonl,
            fail_on,
            rigour,
            min_coverage,
            max_shards,
            all,
            no_cache,
            no_baseline,
            dry_run,
            agents,
        } = args;
        Self {
            checks: check,
            context,
            save_jsonl,
            no_cache,
            no_baseline,
            dry_run,
            own_files: own_outputs(),
            flags: agents.with(VerdictFlags {
                fail_on,
                rigour,
                min_coverage,
                max_shards,
                all,
            }),
            ..Self::default()
        }
    }
}

/// How many agents look at the same code.
#[derive(Args, Default)]
pub struct RigourArgs {
    /// Inspect each batch N times; each further agent looks for what was missed [default: 1]
    #[arg(long, value_name = "N", value_parser = config::parse_passes)]
    passes: Option<u8>,
    /// Have a second agent try to refute each finding
    #[arg(long)]
    verify: bool,
    /// Verify each finding with this model, in place of the one that found it
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    verify_model: Option<String>,
}

/// The flags on how much is inspected and how strictly. Each command offers those that apply to it.
#[derive(Default)]
pub struct VerdictFlags {
    pub fail_on: Option<Severity>,
    pub rigour: RigourArgs,
    pub min_coverage: Option<f64>,
    pub max_shards: Option<NonZeroU32>,
    pub all: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// What every command that runs agents takes.
#[derive(Args)]
#[command(next_help_heading = "Agents and sandboxes")]
pub struct AgentArgs {
    /// The agent that does the work [default: claude]
    #[arg(long, value_enum)]
    agent: Option<AgentKind>,
    /// The model [default: for claude, haiku to check and opus to mine or draft; gpt-5.6-sol for codex]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// How long the model may think [default: the agent's own choice]
    #[arg(long, value_enum, value_name = "LEVEL", ignore_case = true)]
    effort: Option<ReasoningEffort>,
    /// How many agents run at once [default: 4]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZeroU32>,
    /// Stop sending model requests once this many dollars are spent
    #[arg(long, value_name = "USD", value_parser = config::parse_dollars)]
    budget_usd: Option<Dollars>,
    /// Stop sending model requests once this many tokens are spent
    #[arg(long, value_name = "N")]
    budget_tokens: Option<NonZeroU64>,
    /// Where agents run [default: bwrap on Linux, else docker]
    #[arg(long, value_enum)]
    sandbox: Option<SandboxKind>,
    /// What agents can reach: only the model API, or the internet too [default: model]
    #[arg(long, value_enum)]
    network: Option<Network>,
    /// Also let agents reach HOST, *.DOMAIN or HOST:PORT; repeatable
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// Make this path readable in the sandbox, so that a check can run a tool from it; repeatable
    #[arg(long, value_name = "PATH")]
    mount: Vec<PathBuf>,
    /// The time that one agent may take [default: 20m]
    #[arg(long, value_name = "TIME", value_parser = config::parse_timeout)]
    timeout: Option<Duration>,
    /// The memory that one sandbox may use [default: 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = config::parse_memory)]
    memory: Option<ByteSize>,
    /// Whether the builtin agent calls tools or is handed the files in chunks [default: auto]
    #[arg(long, value_enum, value_name = "MODE")]
    builtin_mode: Option<BuiltinMode>,
    /// The model's context window, for the builtin agent [default: by the model's name]
    #[arg(long, value_name = "TOKENS")]
    context_window: Option<NonZeroU32>,
}

impl AgentArgs {
    /// The one place where flags become settings. It names every flag and every key.
    pub fn with(self, verdicts: VerdictFlags) -> SettingsSource {
        let Self {
            agent,
            model,
            effort,
            parallel,
            budget_usd,
            budget_tokens,
            sandbox,
            network,
            allow_host,
            mount,
            timeout,
            memory,
            builtin_mode,
            context_window,
        } = self;
        let VerdictFlags {
            fail_on,
            rigour:
                RigourArgs {
                    passes,
                    verify,
                    verify_model,
                },
            min_coverage,
            max_shards,
            all,
        } = verdicts;
        SettingsSource {
            agent,
            model,
            effort,
            parallel,
            budget_usd,
            budget_tokens,
            sandbox,
            network,
            allow_hosts: allow_host,
            mounts: mount,
            timeout,
            memory,
            builtin_mode,
            context_window,
            fail_on,
            passes,
            verify: verify.then_some(true),
            verify_model,
            min_coverage,
            max_shards,
            all,
            // Only a config file sets these.
            bars_author: false,
            hide: Vec::new(),
            unhide: Vec::new(),
            exclude: Vec::new(),
            prices: Default::default(),
        }
    }
}

impl From<AgentArgs> for SettingsSource {
    fn from(args: AgentArgs) -> Self {
        args.with(VerdictFlags::default())
    }
}

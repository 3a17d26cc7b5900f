//! The command line as plain data.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::model::{AgentKind, BuiltinMode, Network, SandboxKind};
use crate::workspace::config::{self, Settings};

/// Holds code to standards written as prose: one sandboxed agent per check, verdicts with evidence.
#[derive(Parser)]
#[command(name = "doublecheck", version, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Inspect a project against its checks
    Check(CheckArgs),
}

#[derive(Args)]
pub struct CheckArgs {
    /// The project to inspect
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub target: PathBuf,
    /// Read checks from here instead of TARGET/.agents/checks; repeatable
    #[arg(long, value_name = "DIR")]
    pub checks_dir: Vec<PathBuf>,
    /// Run only this check; repeatable
    #[arg(long, value_name = "NAME")]
    pub check: Vec<String>,
    /// A brief for every inspector: intent, accepted exceptions, scope
    #[arg(long, value_name = "FILE")]
    pub context: Option<PathBuf>,
    /// Where run directories go [default: TARGET/.doublecheck]
    #[arg(long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// Keep each agent's stream beside its report
    #[arg(long)]
    pub save_jsonl: bool,
    /// What standard output gets
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
    #[command(flatten)]
    pub agents: AgentArgs,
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
    /// The agent [default: claude]
    #[arg(long, value_enum)]
    agent: Option<AgentKind>,
    /// The model [default: haiku for claude, gpt-5.6-sol for codex]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// How many agents run at once [default: 4]
    #[arg(long, value_name = "N")]
    parallel: Option<NonZeroU32>,
    /// Where agents run [default: bwrap]
    #[arg(long, value_enum)]
    sandbox: Option<SandboxKind>,
    /// What agents can reach: only the model API, or the internet too [default: model]
    #[arg(long, value_enum)]
    network: Option<Network>,
    /// Also let agents reach HOST, *.DOMAIN or HOST:PORT; repeatable
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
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

impl From<AgentArgs> for Settings {
    fn from(args: AgentArgs) -> Self {
        Self {
            agent: args.agent,
            model: args.model,
            parallel: args.parallel,
            sandbox: args.sandbox,
            network: args.network,
            allow_hosts: args.allow_host,
            timeout: args.timeout,
            memory: args.memory,
            builtin_mode: args.builtin_mode,
            context_window: args.context_window,
            ..Self::default()
        }
    }
}

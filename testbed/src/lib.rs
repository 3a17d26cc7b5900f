//! Scripted servers and a hermetic environment for tests and benchmarks.
//!
//! It knows doublecheck only from outside, as a user does: flags, files and HTTP.
//!
//! ```no_run
//! use doublecheck_testbed::{Reply, TestEnv, json, write_report};
//!
//! let env = TestEnv::sample();
//! let read = env.read_sample();
//! env.model.script(move |request| match request.step {
//!     0 => Reply::shell(&read),
//!     1 => Reply::shell(write_report("Nothing is wrong.", json!([]))),
//!     _ => Reply::say("Done."),
//! });
//! env.run(["check", "--agent", "codex"]).expect_code(0);
//! env.last_run().expect_status("errors", "clean");
//! ```

mod agents;
mod billing;
mod browser;
mod clouds;
mod company;
mod docker;
mod env;
mod forge;
mod hosts;
mod k8s;
mod model;
mod process;
mod prompts;
mod run;
mod server;
mod shell;
mod vm;
mod wait;

pub use agents::{Agent, pinned_agents, tools};
pub use billing::Bill;
pub use browser::Browser;
pub use clouds::{AwsKeys, CLOUD_SECRET, CloudCall, Clouds, chunk_frame, exception_frame, frame};
pub use company::{Authority, Identity, Proxy, TlsFront};
pub use docker::{Engine, GUEST_IMAGE};
pub use env::{ANTHROPIC_KEY, OPENAI_KEY, SAMPLE_FAULT, SAMPLE_PATH, TestEnv};
pub use forge::{Forge, GITHUB_TOKEN, GITLAB_TOKEN, GitHub, GitLab, PullRequest};
pub use hosts::Host;
pub use k8s::Namespace;
pub use model::{Block, Model, Reply, Request, Usage, Wire};
pub use process::{Output, Process, Running};
pub use prompts::{BareClaude, BytesSent, Opening};
pub use run::Run;
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use server::{HttpRequest, Response, Server};
pub use shell::{SCRATCH, quote, write_report};
pub use wait::{Gate, wait_until};

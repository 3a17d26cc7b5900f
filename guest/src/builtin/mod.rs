//! The builtin agent: a small tool loop, and a chunk mode for models that cannot call tools.
//!
//! It runs in the sandbox and speaks plain HTTP to the broker. It holds no credential and gives no
//! verdict: the host judges the files that it leaves.

mod answer;
mod chunk_mode;
mod chunks;
mod client;
mod complaint;
mod conversation;
mod fallback;
mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod model_name;
mod process;
mod reply;
mod request;
mod results;
mod tool_mode;
mod tools;
mod window;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use client::Client;
pub use complaint::{error_message, wording as error_wording};
pub use model_name::{hosted_window, needs_responses};
pub use results::has_body;
pub use window::SMALLEST_WINDOW;
use window::Window;

/// Where the broker answers a `GET` with a [`FoundWindow`].
pub const WINDOW_PATH: &str = "/doublecheck/context-window";
/// What the agent tells a model beside the host's prompt.
pub const PROMPTS: [&str; 3] = [tool_mode::PROMPT, tools::DEFINITIONS, chunk_mode::PROMPT];

/// What the host tells the agent about one job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The format to begin with. An endpoint may ask for the other of OpenAI's two.
    pub wire: Wire,
    /// The broker's address, without `/v1` or a trailing slash.
    pub base_url: String,
    pub model: String,
    pub mode: Mode,
    /// In tokens. With `None`, the broker is asked.
    pub context_window: Option<u32>,
    /// How long the model may think, in the vendors' own word for it.
    pub effort: Option<String>,
    /// The most model replies that the tool loop may take.
    pub max_turns: Option<u32>,
    /// The read-only tree under inspection.
    pub target: PathBuf,
    /// How many bytes of the prompt other jobs share; a cache breakpoint goes there.
    pub shared_prefix: usize,
    /// Names those bytes, for an endpoint that picks its cache by a key.
    pub prompt_cache_key: Option<String>,
    /// The run context and check body alone, for chunk mode. `None` if the job is no inspection.
    pub brief: Option<String>,
    /// What chunk mode shows the model.
    pub code: Vec<CodePiece>,
    /// Whether `code` is a diff.
    pub is_change: bool,
}

/// A file, or a part of one, as the host shows it to a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodePiece {
    pub path: String,
    /// A heading, then any number of rows `NUMBER\tTEXT`; a line feed ends each. Numbers may skip or
    /// repeat. In a diff, `TEXT` starts with `+`, `-` or a space, and a `-` row has the old file's
    /// number.
    pub text: String,
}

/// The format that the endpoint speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wire {
    Chat,
    Messages,
    Responses,
}

/// The model's context window, as far as the host could find out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FoundWindow {
    pub tokens: u32,
    /// Neither the server nor the model's name told it.
    pub assumed: bool,
}

/// How the model gets to see the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Tools, or chunks if the model turns out not to use them, or to get nowhere with them.
    #[default]
    Auto,
    Tools,
    Chunks,
}

/// One line of the agent's stdout. The last one, and no other, is a `Result`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Tool { name: String, detail: String },
    Text { text: String },
    Note { text: String },
    Warning { text: String },
    Result { error: Option<String> },
}

/// The room for a request in the model's context window, in tokens. `asked` is the window's size,
/// if the user gave one. It is for planning, which asks no server.
pub fn input_tokens(model: &str, asked: Option<u32>) -> usize {
    Window::new(asked.or(hosted_window(model)).unwrap_or(SMALLEST_WINDOW)).input()
}

/// Runs one job in the current directory, with the prompt on stdin.
pub fn main(settings_file: &Path) -> ExitCode {
    let error = run(settings_file).err().map(|error| format!("{error:#}"));
    let code = ExitCode::from(u8::from(error.is_some()));
    emit(&Event::Result { error });
    code
}

fn run(settings_file: &Path) -> Result<()> {
    let settings: Settings = serde_json::from_slice(
        &fs::read(settings_file)
            .with_context(|| format!("cannot read `{}`", settings_file.display()))?,
    )
    .with_context(|| format!("`{}` holds no valid settings", settings_file.display()))?;
    let prompt = io::read_to_string(io::stdin()).context("cannot read the prompt")?;
    let scratch = env::current_dir().context("cannot find the scratch directory")?;
    let mut client = Client::new(&settings)?;

    let mut fallback = None;
    if settings.mode != Mode::Chunks {
        let ending = tool_mode::run(&settings, &mut client, &prompt, &scratch)?;
        fallback = fallback::after(ending, &settings, &prompt, &scratch)?;
        if fallback.is_none() {
            return Ok(());
        }
    }
    let brief = settings.brief.as_deref();
    let brief = brief.context("chunk mode can only inspect files, and this job needs tools")?;
    chunk_mode::run(&settings, &mut client, brief, fallback, &scratch)
}

fn emit(event: &Event) {
    let line = serde_json::to_string(event).expect("an event is plain strings");
    // A closed pipe means that the supervisor is gone, and the sandbox with it.
    let _ = writeln!(io::stdout(), "{line}");
}

fn note(text: String) {
    emit(&Event::Note { text });
}

/// For what the user should act on. Unlike a note, it stays on a terminal.
fn warn(text: String) {
    emit(&Event::Warning { text });
}

/// A deadline can strike at any moment, and the host then collects whatever is there.
fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".draft");
    fs::write(&draft, content)?;
    fs::rename(&draft, path).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// The start of `text`, at most `bytes` long.
fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases: 128,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

//! `-v` and `DOUBLECHECK_LOG`: log lines on standard error, each redacted and inert. With neither,
//! nothing is set up, and a log statement costs one comparison.

use std::io::{self, Write};

use anyhow::{Result, bail};
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt::time::Uptime;
use tracing_subscriber::layer::SubscriberExt;

use super::{progress, warn};
use doublecheck_core::log::TOPICS;
use doublecheck_core::types::Environment;
use doublecheck_core::types::redact::{MARK, redact};
use doublecheck_core::types::text::printable;

const VARIABLE: &str = "DOUBLECHECK_LOG";
/// How the names of variables that hold a credential end.
const SECRET_NAMES: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];
/// A shorter value is a dummy or a switch, and may well be part of a path.
const MIN_SECRET_BYTES: usize = 8;

/// `verbosity` is how often `-v` was given. It sets the level of each topic that the variable does not name.
pub fn start(verbosity: u8, env: &Environment) {
    let levels = match (env.text(VARIABLE), verbosity) {
        (None, 0) => return,
        (text, _) => text.map_or(Ok(Targets::new()), parse_levels),
    };
    // A hook must answer its host whatever is in the environment.
    let levels = levels.unwrap_or_else(|error| {
        warn(&format!(
            "{VARIABLE} is ignored: {error}; write it like `debug` or `info,git=debug`"
        ));
        Targets::new()
    });
    let levels = match verbosity {
        0 => levels,
        1 => levels.with_default(Level::INFO),
        _ => levels.with_default(Level::DEBUG),
    };
    let is_wanted = move |it: &Metadata| {
        // The HTTP and cluster clients have log lines of their own, and those quote headers.
        let is_ours = (it.module_path()).is_some_and(|path| path.starts_with("doublecheck"));
        is_ours && (it.is_span() || levels.would_enable(it.target(), it.level()))
    };
    let secrets = secrets_in(env);
    let lines = tracing_subscriber::fmt::layer()
        .with_timer(Uptime::default())
        .with_writer(move || LineWriter {
            secrets: secrets.clone(),
        });
    let subscriber = tracing_subscriber::registry()
        .with(lines)
        .with(filter_fn(is_wanted).with_max_level_hint(Level::DEBUG));
    // It fails only if a program that calls `cli::main` has a subscriber of its own.
    let _ = tracing::subscriber::set_global_default(subscriber);
}

fn parse_levels(text: &str) -> Result<Targets> {
    let levels: Targets = text.replace(' ', "").parse()?;
    let is_unknown = |(topic, _): &(&str, LevelFilter)| !TOPICS.contains(topic);
    if let Some((word, _)) = levels.iter().find(is_unknown) {
        bail!(
            "`{word}` is neither a log level nor one of the topics {}",
            TOPICS.join(", ")
        );
    }
    Ok(levels)
}

/// The redactor goes by shape, and a gateway's key may have any. The longest come first.
fn secrets_in(env: &Environment) -> Vec<String> {
    let names = env.variables().filter_map(|(name, _)| name.to_str());
    let names = names.filter(|name| SECRET_NAMES.iter().any(|end| name.ends_with(end)));
    let values = names.filter_map(|name| env.text(name));
    let values = values.filter(|value| value.len() >= MIN_SECRET_BYTES);
    let mut secrets = Vec::from_iter(values.map(String::from));
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets
}

/// The formatter hands it each log line whole, in one write.
struct LineWriter {
    secrets: Vec<String>,
}

impl Write for LineWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(bytes).trim().to_owned();
        let line = (self.secrets.iter()).fold(line, |line, secret| line.replace(secret, MARK));
        progress::say_above_bars(&printable(&redact(&line)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

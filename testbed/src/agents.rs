//! The agents that a test can run: the pinned real CLIs, `builtin` and a stand-in.

use std::env::var_os;
use std::path::PathBuf;

use crate::shell::{SCRATCH, quote};

/// A real agent, with the wire that it speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    BuiltinChat,
    BuiltinMessages,
}

impl Agent {
    /// The flags that select it.
    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["--agent", "claude"],
            Self::Codex => &["--agent", "codex"],
            Self::BuiltinChat => &["--agent", "builtin", "--model", "gpt-5.5"],
            Self::BuiltinMessages => &["--agent", "builtin", "--model", "claude-haiku-5-5"],
        }
    }
}

/// The `node_modules` into which `scripts/test` installs claude and codex.
pub fn pinned_agents() -> PathBuf {
    tools().join("agents/node_modules")
}

/// Where the scripts install what they pin.
pub fn tools() -> PathBuf {
    let cache = var_os("XDG_CACHE_HOME")
        .filter(|dir| !dir.is_empty())
        .map_or_else(
            || {
                std::env::home_dir()
                    .expect("a home directory")
                    .join(".cache")
            },
            PathBuf::from,
        );
    cache.join("doublecheck-dev")
}

/// The text of a stand-in `claude` that runs `body`.
pub(crate) fn stand_in(target: &str, body: &str) -> String {
    let (target, prelude) = (quote(target), include_str!("stand-in.sh"));
    format!("#!/bin/bash\nTARGET={target}\nSCRATCH={SCRATCH}\n{prelude}\n{body}\n")
}

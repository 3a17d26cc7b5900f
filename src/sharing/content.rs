//! A file of a check: the same however it was saved, and merged line by line.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use clap::ValueEnum;
use sha1::{Digest, Sha1};

use doublecheck_core::types::{Environment, text};
use doublecheck_core::workspace::files;

pub const MAX_FILE_BYTES: u64 = 1 << 20;

/// Whose lines settle a conflict.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Prefer {
    /// The project's
    Ours,
    /// The source's
    Theirs,
}

/// Text is held as UTF-8 with line feeds, so that a checkout's line ends are no edit.
#[derive(Clone)]
pub struct Content {
    pub bytes: Vec<u8>,
    pub is_program: bool,
}

impl Content {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let bytes = files::read(path, MAX_FILE_BYTES)?;
            let text = text::decode(&bytes).filter(|text| !text.contains('\0'));
            anyhow::Ok(Self {
                bytes: text.map_or(bytes, String::into_bytes),
                is_program: path.metadata()?.permissions().mode() & 0o100 != 0,
            })
        };
        read().with_context(|| format!("cannot read `{}`", path.display()))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_atomic(path, &self.bytes)?;
        if self.is_program {
            let mode = path.metadata()?.permissions().mode();
            // Whoever may read it may run it.
            fs::set_permissions(path, fs::Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
        }
        Ok(())
    }
}

/// The id that git gives these bytes, by which any repository that ever held them can give them back.
pub fn id_of(bytes: &[u8]) -> String {
    let hash = Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes);
    format!("{:x}", hash.finalize())
}

/// Whether a path stays in its folder, and has no hidden part such as `.git`.
pub fn is_plain_path(path: &str) -> bool {
    let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.');
    path.split('/').all(is_plain) && !path.contains(|c| c == '\\' || text::is_active(c))
}

/// Both sides' edits to `base`. `None` if they conflict, or are not text.
pub fn merge(
    [ours, base, theirs]: [&[u8]; 3],
    prefer: Option<Prefer>,
    env: &Environment,
) -> Result<Option<Vec<u8>>> {
    let git = files::which(env, "git").context("merging your edits needs `git` on PATH")?;
    let folder = tempfile::Builder::new().prefix("doublecheck-").tempdir()?;
    for (name, bytes) in [("ours", ours), ("base", base), ("theirs", theirs)] {
        fs::write(folder.path().join(name), bytes)?;
    }
    let output = Command::new(git)
        .args(["merge-file", "--stdout", "--quiet"])
        .args(prefer.map(|side| match side {
            Prefer::Ours => "--ours",
            Prefer::Theirs => "--theirs",
        }))
        .args(["ours", "base", "theirs"])
        .current_dir(folder.path())
        .env_clear()
        .stdin(Stdio::null())
        .output()
        .context("cannot run git")?;
    Ok(output.status.success().then_some(output.stdout))
}

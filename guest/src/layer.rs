//! The private layer, as host and supervisor speak of it: a writable stand-in for the target, at the
//! target's real path. The read-only view then lies at [`crate::layout::BASE`].

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// How many paths may change.
pub const MAX_CHANGES: usize = 200;
/// How much the changed files may hold together.
pub const MAX_CHANGED_BYTES: usize = 16 << 20;

/// What the supervisor needs to fill the layer, and later to tell what changed. Paths are relative to
/// the target, unless they are said to be real.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerPlan {
    /// A real path.
    pub target: OsString,
    /// How much the layer holds.
    pub bytes: u64,
    /// The project's files, with the seed's, in the order of their bytes.
    pub files: Vec<String>,
    /// Those of them that are links.
    pub links: Vec<String>,
    /// None lies in another.
    pub masks: Vec<(OsString, Mask)>,
    /// Git's rules that are in no file of the target, each with the real folder that it speaks of.
    /// Earlier ones win.
    pub outer_rules: Vec<(OsString, String)>,
    /// Laid over the target before anything runs. `None` removes a file.
    pub seed: Vec<(String, Option<Seed>)>,
}

/// What the layer has where the view hides or rebuilds something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mask {
    /// A link to the same place in the view.
    Link,
    EmptyFolder,
}

/// A file that the layer starts with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Seed {
    File { content: Vec<u8>, executable: bool },
    Link(Vec<u8>),
}

/// What became of one path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// A regular file is new, or has other content or another executable bit.
    Written { content: Vec<u8>, executable: bool },
    /// A regular file is gone.
    Removed,
    /// A link was made, changed or removed.
    Link,
    /// Something was written over a link, below one, or through one that leaves the target.
    ThroughLink,
    /// A FIFO, a socket, or a name that is not UTF-8.
    Special,
    /// At or under a `.git`.
    Git,
    /// At a path that is hidden from agents.
    Hidden,
}

/// Holds changes to their bounds. Each side keeps its own count.
#[derive(Default)]
pub struct Tally {
    changes: usize,
    bytes: usize,
}

impl Tally {
    pub fn add(&mut self, change: &Change) -> Result<(), String> {
        self.changes += 1;
        if let Change::Written { content, .. } = change {
            self.bytes += content.len();
        }
        if self.changes > MAX_CHANGES {
            return Err(format!(
                "it changes more than the limit of {MAX_CHANGES} files"
            ));
        }
        if self.bytes > MAX_CHANGED_BYTES {
            return Err(format!(
                "its files hold more than the limit of {} MiB",
                MAX_CHANGED_BYTES >> 20
            ));
        }
        Ok(())
    }
}

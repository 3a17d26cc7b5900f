//! The target on disk: its repository, its files, its configuration, and safe reads and writes.
//! A target is not trusted, so nothing in it may make the host run a program or leave the target.

mod base;
mod blame;
mod blobs;
mod change;
mod code_diff;
pub mod config;
mod diff;
pub mod files;
mod git;
mod globs;
mod history;
mod layers;
mod lfs;
mod listing;
mod notebook;
mod overlay;
pub mod policy;
mod private_folder;
mod process;
pub mod remote;
mod repository;
mod revision;
mod staged;
mod stored;
mod target;
#[cfg(test)]
mod tests;
mod tree;
mod unstaged;
mod walk;

pub use base::Base;
pub use change::{Change, ChangedFile, Content};
pub use code_diff::{CodeDiff, Lines};
pub use files::which;
pub use git::Git;
pub use globs::Globs;
pub use history::Commit;
pub use layers::{Layer, Layers};
pub use overlay::{Overlay, Replacements};
pub use private_folder::PrivateFolder;
pub use process::run_within;
pub use repository::Repository;
pub use revision::Revision;
pub use target::Target;
pub use tree::{Entry, EntryKind, Tree, Unreachable, is_within, split_at_folder};
pub use unstaged::Unstaged;
pub use walk::is_ignored;

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::blame::read_blame;
    pub use super::diff::LineDiff;
    pub use super::git::read_config;
    pub use super::history::read_commit;
    pub use super::notebook::source as notebook_source;
}

/// Where runs and local state go, in the target. It is never part of the project.
pub const STATE_DIR: &str = ".doublecheck";

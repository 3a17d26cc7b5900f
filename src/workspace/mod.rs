//! The target on disk: its repository, its files, its configuration, and safe reads and writes.
//! A target is not trusted, so nothing in it may make the host run a program or leave the target.

pub mod config;
pub mod files;
mod git;
mod globs;
mod repository;
mod target;
mod tree;

pub use files::which;
pub use git::Git;
pub use globs::Globs;
pub use repository::Repository;
pub use target::Target;
pub use tree::Tree;

/// Where runs and local state go, in the target. It is never part of the project.
pub const STATE_DIR: &str = ".doublecheck";

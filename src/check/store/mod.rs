//! What runs leave on disk.

mod cache;
mod run_dir;

pub use cache::Cache;
pub use run_dir::{RunDir, read_run, runs_in};

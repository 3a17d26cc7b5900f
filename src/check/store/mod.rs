//! What runs leave on disk.

mod cache;
mod run_dir;

pub use cache::Cache;
pub use run_dir::{MAX_RUN_BYTES, RunDir, is_committed, parse_run, read_run, run_file, runs_in};

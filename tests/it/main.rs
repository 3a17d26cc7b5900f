//! Tests through the binary. `docs/testing.md` says how they are run and written.

mod agents;
mod base;
mod baseline;
mod broker;
mod builtin;
mod cache;
mod check_files;
mod command_line;
mod config;
mod coverage;
mod credentials;
mod endings;
mod evidence;
mod failures;
mod inspector;
mod local_model;
mod money;
mod probe;
mod records;
mod resume;
mod sandbox;
mod scripted_model;
mod setup_errors;
mod shards;
mod untrusted_target;
mod verify;

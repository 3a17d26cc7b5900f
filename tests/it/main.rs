//! Tests through the binary. `docs/testing.md` says how they are run and written.

mod agents;
mod broker;
mod builtin;
mod cache;
mod check_files;
mod command_line;
mod config;
mod credentials;
mod endings;
mod failures;
mod local_model;
mod money;
mod probe;
mod records;
mod resume;
mod sandbox;
mod scripted_model;
mod setup_errors;
mod untrusted_target;

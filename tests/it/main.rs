//! Tests through the binary. `docs/testing.md` says how they are run and written.

mod agents;
mod broker;
mod builtin;
mod command_line;
mod credentials;
mod endings;
mod failures;
mod local_model;
mod probe;
mod records;
mod sandbox;
mod scripted_model;
mod setup_errors;
mod untrusted_target;

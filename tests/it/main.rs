//! Tests through the binary. `docs/testing.md` says how they are run and written.

mod builtin;
mod local_model;
mod scripted_model;

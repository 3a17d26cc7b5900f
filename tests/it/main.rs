//! Tests through the binary. `docs/testing.md` says how they are run and written.

mod scripted_model;

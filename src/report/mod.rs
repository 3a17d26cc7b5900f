//! A finished run in the form that its reader needs. Pure functions from results to bytes.

pub mod dry_run;
mod redacted;
pub mod text;

pub use redacted::Redacted;

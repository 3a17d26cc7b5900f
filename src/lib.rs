//! doublecheck runs standards written as prose: one sandboxed agent per check, verdicts with
//! evidence. This crate is the command line, and [`cli::main`] is its only stable interface.
//! The other public items serve this project's own tests and fuzzing.

pub mod cli;
mod doctor;
#[cfg(fuzzing)]
pub mod fuzzing;
mod init;
mod sharing;

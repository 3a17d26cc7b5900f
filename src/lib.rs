//! doublecheck runs standards written as prose: one sandboxed agent per check, verdicts with
//! evidence. This crate is the command line, and [`cli::main`] is all that it offers to other programs.

pub mod cli;
mod doctor;
#[cfg(fuzzing)]
pub mod fuzzing;
mod init;
mod sharing;

//! What runs inside a sandbox. It knows nothing of the host but the wire protocol.
//!
//! This crate is internal to doublecheck, and any release may change it.
#![doc(hidden)]

pub mod builtin;
pub mod hidden;
pub mod layer;
pub mod layout;
pub mod mux;
pub mod pod;
#[cfg(target_os = "linux")]
mod supervisor;
pub mod wire;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

/// This crate's files, by path, from which an image can be built anywhere.
pub const SOURCE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/source.rs"));

/// The guest program: `supervise [--own-user]`, `boot UID GID`, `serve`, `builtin SETTINGS` or a
/// role of [`pod`]. `args` leaves out the program's name.
pub fn main(args: &[OsString]) -> ExitCode {
    let words: Option<Vec<_>> = args.iter().map(|word| word.to_str()).collect();
    if let Some(code) = words.and_then(|words| pod::main(&words)) {
        return code;
    }
    match args {
        #[cfg(target_os = "linux")]
        [role, rest @ ..] if role == "supervise" || role == "boot" => supervisor::main(rest),
        #[cfg(target_os = "linux")]
        [role] if role == "serve" => supervisor::serve(),
        [role, settings] if role == "builtin" => builtin::main(Path::new(settings)),
        _ => {
            eprintln!(
                "{} is started by doublecheck, in a sandbox",
                layout::PROGRAM
            );
            ExitCode::from(2)
        }
    }
}

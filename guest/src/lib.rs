//! What runs inside a sandbox. It knows nothing of the host but the wire protocol.

pub mod builtin;
pub mod layout;
pub mod mux;
#[cfg(target_os = "linux")]
mod supervisor;
pub mod wire;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

/// The guest program: `supervise`, or `builtin SETTINGS`. `args` leaves out the program's name.
pub fn main(args: &[OsString]) -> ExitCode {
    match args {
        #[cfg(target_os = "linux")]
        [role] if role == "supervise" => supervisor::main(),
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

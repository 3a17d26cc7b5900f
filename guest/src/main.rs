//! The guest program on its own, for images. On Linux the host's binary serves as well.

fn main() -> std::process::ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    doublecheck_guest::main(&args)
}

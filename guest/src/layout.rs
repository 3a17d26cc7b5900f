//! The places that are the same in every sandbox, whatever the backend.

/// The name under which a binary acts as the guest program.
pub const PROGRAM: &str = "doublecheck-guest";

/// Everything of doublecheck's own is below this directory.
pub const ROOT: &str = "/doublecheck";

/// The first directory of the agent's `PATH`.
pub const BIN: &str = "/doublecheck/bin";

/// The agent's working directory.
pub const SCRATCH: &str = "/doublecheck/scratch";

/// The agent's home. It is not below `/tmp`, where codex refuses to keep its helpers.
pub const HOME: &str = "/doublecheck/home";

/// The only directories that can be written. A backend makes each a private, empty file system.
pub const WRITABLE: [&str; 4] = [SCRATCH, HOME, "/tmp", "/dev/shm"];

/// The size of each writable directory.
pub const WRITABLE_BYTES: u64 = 256 << 20;

/// Where the supervisor listens for the broker's traffic. It is not 127.0.0.1, so that `NO_PROXY`
/// can name it and still leave 127.0.0.1 to the proxy when the user allows a port there.
pub const BROKER_IP: &str = "127.0.0.2";

/// The broker as an agent addresses it, both as the model API and as the HTTP proxy.
pub const BROKER_URL: &str = "http://127.0.0.2:7411";

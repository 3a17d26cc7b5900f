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

/// The only directories that can be written, but for a private layer.
/// A backend makes each a private, empty file system.
pub const WRITABLE: [&str; 4] = [SCRATCH, HOME, "/tmp", "/dev/shm"];

/// The size of each writable directory.
pub const WRITABLE_BYTES: u64 = 256 << 20;

/// Where the read-only view of the target is, when a private layer has its real path.
pub const BASE: &str = "/doublecheck/base";

/// Where a layer that is an overlay file system shows, read-only, what was written to it.
pub const WRITTEN: &str = "/doublecheck/written";

/// The attribute of a folder there that replaces the target's, rather than adding to it.
pub const OPAQUE: &str = "user.overlay.opaque";

/// Asks a virtual machine for a layer. It holds the size in bytes, a space, and the target's path.
pub const LAYER_REQUEST: &str = "/doublecheck/layer";

/// Where the supervisor listens for the broker's traffic. It is not 127.0.0.1, so that `NO_PROXY`
/// can name it and still leave 127.0.0.1 to the proxy when the user allows a port there.
pub const BROKER_IP: &str = "127.0.0.2";

/// The broker as an agent addresses it, both as the model API and as the HTTP proxy.
pub const BROKER_URL: &str = "http://127.0.0.2:7411";

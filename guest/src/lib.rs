//! What runs inside a sandbox. It knows nothing of the host but the wire protocol.

pub mod builtin;

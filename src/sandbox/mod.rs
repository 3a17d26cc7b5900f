//! Where guests run. A backend has three duties: start the supervisor as the first process of an
//! isolated space, show it a [`View`] read-only, and hand over its stream. Credentials, egress,
//! limits and results are the same code for all of them.

#[cfg(target_os = "linux")]
mod bwrap;
mod view;

use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

pub use self::view::{Secrets, View};
use crate::model::{AgentKind, Environment, SandboxKind};

pub trait Backend: Send + Sync {
    fn kind(&self) -> SandboxKind;

    /// A text that changes whenever the agent that guests run does. It fails, with the fix, if they
    /// would not find the agent on their `PATH`.
    fn agent_version(&self, agent: AgentKind) -> Result<String>;

    fn start<'a>(&'a self, spec: &'a Spec) -> BoxFuture<'a, Result<Guest>>;
}

pub struct Spec {
    pub agent: AgentKind,
    pub view: Arc<View>,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A started sandbox. Closing its stream ends it, so a dead host leaves nothing.
pub struct Guest {
    /// The supervisor's standard input and output.
    pub stream: Box<dyn Stream>,
    /// Awaited once the stream is dropped: waits until the sandbox is gone. It gives what the
    /// backend has to say, which explains a guest that ended too early.
    pub teardown: BoxFuture<'static, Option<anyhow::Error>>,
}

/// The backend that was asked for, and never another in its place.
pub fn open(kind: SandboxKind, env: &Environment) -> Result<Arc<dyn Backend>> {
    match kind {
        #[cfg(target_os = "linux")]
        SandboxKind::Bwrap => Ok(Arc::new(bwrap::Bwrap::new(env)?)),
        #[cfg(not(target_os = "linux"))]
        SandboxKind::Bwrap => anyhow::bail!("bubblewrap runs only on Linux"),
    }
}

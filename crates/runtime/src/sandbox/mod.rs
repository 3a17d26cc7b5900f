//! Where guests run. A backend has three duties: start the supervisor as the first process of an
//! isolated space, show it a [`View`] read-only, and hand over its stream. For a writable view it
//! also mounts an empty, private file system at the target's path. Credentials, egress,
//! limits and results are the same code for all of them.

#[cfg(target_os = "linux")]
mod bwrap;
#[cfg(feature = "docker")]
mod docker;
#[cfg(test)]
pub mod fake;
#[cfg(feature = "kubernetes")]
mod k8s;
pub mod toolchains;
mod view;
#[cfg(target_os = "linux")]
mod vm;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use doublecheck_guest::layout;
use doublecheck_guest::wire::Limits;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;

pub use self::toolchains::Toolchains;
pub use self::view::{Changes, Secrets, View};
use doublecheck_core::types::{AgentKind, Environment, SandboxKind};
pub use doublecheck_guest::layer::Change;

const MAX_STDERR_BYTES: usize = 4096;

/// One way to start a guest in isolation.
pub trait Backend: Send + Sync {
    fn kind(&self) -> SandboxKind;

    /// A text that changes whenever the agent that guests run does. It fails, with the fix, if the
    /// agent is missing or its install is broken.
    fn agent_version(&self, agent: AgentKind) -> Result<String>;

    /// Whether guests run the host's programs, and so can be shown [`Toolchains`]. One that is built
    /// for the host need not run on an image's libraries.
    fn runs_host_programs(&self) -> bool {
        false
    }

    /// What the user should know of this guest's toolchains.
    fn toolchain_notes(&self, _spec: &GuestSpec) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Does what must be done once before any guest starts, such as fetching an image.
    fn prepare<'a>(
        &'a self,
        _effort: Effort,
        _tell: &'a OnPreparation,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn start<'a>(&'a self, spec: &'a GuestSpec) -> BoxFuture<'a, Result<Guest>>;
}

/// The fix for an engine that does not see what the host does.
pub const SHARE_THE_TARGET: &str = "use an engine on this machine, and share the target and doublecheck's cache directory with \
    its virtual machine (Docker Desktop: Resources, File sharing; Colima: `--mount`)";

/// Whether a backend may fetch or build what it lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Fetch or build what is missing.
    Provide,
    /// What is missing is an error.
    LookOnly,
}

/// Progress in making a backend ready.
#[derive(Clone, Debug)]
pub enum Preparation {
    Note(String),
    Step {
        done: usize,
        total: usize,
        what: String,
    },
    Done,
}

/// Told how a backend's preparation goes.
pub type OnPreparation<'a> = dyn Fn(Preparation) + Sync + 'a;

/// What a backend needs to start one guest.
pub struct GuestSpec {
    pub agent: AgentKind,
    pub view: Arc<View>,
    pub toolchains: Arc<Toolchains>,
    /// The host's files that it must not be able to read, wherever they lie.
    pub logins: Vec<PathBuf>,
    pub limits: Limits,
}

/// The duplex stream to a guest's supervisor.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A started sandbox. Closing its stream ends it, so a dead host leaves nothing.
pub struct Guest {
    /// The supervisor's standard input and output.
    pub stream: Box<dyn Stream>,
    /// Awaited once the stream is dropped: waits until the sandbox is gone. It gives what the
    /// backend has to say, which explains a guest that ended too early: a [`Lost`] earns a retry.
    pub teardown: BoxFuture<'static, Option<anyhow::Error>>,
}

/// A sandbox was taken away from outside, as by an eviction, so that another may do better.
#[derive(Debug, thiserror::Error)]
#[error("the sandbox was lost: {0}")]
pub struct Lost(pub String);

impl Lost {
    /// How many sandboxes one piece of work gets. A guest may be able to fake a loss.
    pub const ATTEMPTS: usize = 3;

    /// For work that costs nothing to repeat.
    pub async fn retry<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
        for _ in 1..Self::ATTEMPTS {
            match attempt().await {
                Err(error) if error.is::<Self>() => {}
                result => return result,
            }
        }
        attempt().await
    }
}

/// Where every guest has the guest program.
fn guest_program() -> String {
    format!("{}/{}", layout::BIN, layout::PROGRAM)
}

/// The caller's uid and gid.
fn caller() -> (u32, u32) {
    use rustix::process::{getgid, getuid};
    (getuid().as_raw(), getgid().as_raw())
}

/// The supervisor holds the memory limit itself, and can say that it was passed. This is the
/// kernel's backstop, against which what is in a tmpfs counts too.
fn backstop_bytes(limits: &Limits, layer_bytes: Option<u64>) -> u64 {
    let writable = layout::WRITABLE.len() as u64 * layout::WRITABLE_BYTES;
    limits.memory_bytes + writable + layer_bytes.unwrap_or(0)
}

/// Gives the start of a standard error once it has ended. The rest is read so that no writer blocks.
fn keep_start(mut stderr: impl AsyncRead + Send + Unpin + 'static) -> AbortOnDropHandle<Vec<u8>> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut said = Vec::new();
        // A broken pipe is the end of it too.
        let _ = (&mut stderr)
            .take(MAX_STDERR_BYTES as u64)
            .read_to_end(&mut said)
            .await;
        let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
        said
    }))
}

/// The image that was published with this build, if it is a release.
#[cfg(any(feature = "docker", feature = "kubernetes"))]
fn release_image() -> Option<String> {
    let repository = option_env!("DOUBLECHECK_IMAGE_REPOSITORY").filter(|name| !name.is_empty())?;
    Some(format!("{repository}:{}", env!("CARGO_PKG_VERSION")))
}

/// The backend that was asked for, and never another in its place.
pub fn open(kind: SandboxKind, env: &Environment) -> Result<Arc<dyn Backend>> {
    match kind {
        #[cfg(target_os = "linux")]
        SandboxKind::Bwrap => Ok(Arc::new(bwrap::Bwrap::new(env)?)),
        #[cfg(target_os = "linux")]
        SandboxKind::Vm => Ok(Arc::new(vm::Vm::new(env)?)),
        #[cfg(not(target_os = "linux"))]
        SandboxKind::Bwrap | SandboxKind::Vm => Err(only_on_linux(kind)),
        #[cfg(feature = "docker")]
        SandboxKind::Docker => Ok(Arc::new(docker::Docker::new(env)?)),
        #[cfg(not(feature = "docker"))]
        SandboxKind::Docker => Err(left_out(kind, "docker")),
        #[cfg(feature = "kubernetes")]
        SandboxKind::K8s => Ok(Arc::new(k8s::Kubernetes::new(env)?)),
        #[cfg(not(feature = "kubernetes"))]
        SandboxKind::K8s => Err(left_out(kind, "kubernetes")),
    }
}

#[cfg(not(all(feature = "docker", feature = "kubernetes")))]
fn left_out(kind: SandboxKind, feature: &str) -> anyhow::Error {
    doublecheck_core::types::hinted(
        format!("this doublecheck was built without the {kind} sandbox"),
        format!("install it again with `--features {feature}`"),
    )
}

/// Makes the kernel and initramfs of the vm sandbox, and gives their directory.
#[cfg(target_os = "linux")]
pub fn prepare_vm(env: &Environment) -> Result<PathBuf> {
    Ok(vm::BootImage::prepare(env)?.directory)
}

#[cfg(not(target_os = "linux"))]
pub fn prepare_vm(_env: &Environment) -> Result<PathBuf> {
    Err(only_on_linux(SandboxKind::Vm))
}

#[cfg(not(target_os = "linux"))]
fn only_on_linux(kind: SandboxKind) -> anyhow::Error {
    doublecheck_core::types::hinted(
        format!("the {kind} sandbox runs only on Linux"),
        "use `--sandbox docker`",
    )
}

//! One container for each guest, with the stream over attach. The default on macOS.
//!
//! The engine closes a container's input when its client goes away, and removes it when it exits. So
//! a killed host leaves nothing, but for a container that it had made and not yet started; the next
//! run removes that by its label.

mod container;
mod engine;
mod image;
mod mounts;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bollard::container::{AttachContainerResults, LogOutput};
use bollard::query_parameters::{
    AttachContainerOptionsBuilder, ListContainersOptionsBuilder, RemoveContainerOptionsBuilder,
    WaitContainerOptionsBuilder,
};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::OnceCell;
use tokio_util::io::StreamReader;

use self::container::LABEL;
use self::engine::Endpoint;
use self::image::{GuestImage, Origin};
use super::{
    Backend, Effort, Guest, GuestSpec, MAX_STDERR_BYTES, OnPreparation, SHARE_THE_TARGET, caller,
    guest_program,
};
use crate::blocking::wait;
use doublecheck_core::log;
use doublecheck_core::types::{AgentKind, Environment, SandboxKind, hinted, text};

const GRACE: Duration = Duration::from_secs(10);

/// The Docker backend.
pub struct Docker {
    endpoint: Endpoint,
    image: GuestImage,
    cache: PathBuf,
    engine: OnceCell<Engine>,
}

struct Engine {
    client: bollard::Docker,
    /// The uid and gid that the caller has inside a container.
    user: (u32, u32),
}

fn is_missing(error: &bollard::errors::Error) -> bool {
    matches!(
        error,
        bollard::errors::Error::DockerResponseServerError {
            status_code: 404,
            ..
        }
    )
}

fn hostname() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

impl Docker {
    pub fn new(env: &Environment) -> Result<Self> {
        let cache = env.cache_dir().ok_or_else(|| {
            hinted(
                "the docker sandbox needs a cache directory",
                "set HOME or XDG_CACHE_HOME",
            )
        })?;
        Ok(Self {
            endpoint: Endpoint::find(env)?,
            image: GuestImage::choose(env),
            cache: std::path::absolute(cache)?,
            engine: OnceCell::new(),
        })
    }

    async fn engine(&self) -> Result<&Engine> {
        let connect = || async {
            let client = self.endpoint.connect().await?;
            let own = caller();
            // A rootless engine maps the caller to root. Asking is slow, and tells root nothing.
            let is_rootless = |option: &String| option.contains("name=rootless");
            let as_root = own == (0, 0)
                || client
                    .info()
                    .await?
                    .security_options
                    .iter()
                    .flatten()
                    .any(is_rootless);
            let user = if as_root { (0, 0) } else { own };
            Ok(Engine { client, user })
        };
        self.engine.get_or_try_init(connect).await
    }

    async fn launch(&self, spec: &GuestSpec) -> Result<Guest> {
        let Engine { client, user } = self.engine().await?;
        let mounts = mounts::lay_out(&spec.view, *user, &self.cache)?;
        engine::admit(client, &mounts).await?;
        let owner = format!("{}/{}", hostname(), std::process::id());
        let body = container::describe(&self.image.name, owner, *user, mounts, spec);
        tracing::debug!(target: log::SANDBOX, "creates the container {}", serde_json::json!(body));
        let created = client.create_container(None, body).await;
        let id = created.map_err(explain)?.id;
        let start = async {
            let options = AttachContainerOptionsBuilder::new()
                // Podman watches for them even without a terminal, and the stream holds any byte.
                .detach_keys("")
                .stream(true)
                .stdin(true)
                .stdout(true)
                .stderr(true)
                .build();
            let attached = client.attach_container(&id, Some(options)).await?;
            client.start_container(&id, None).await.and(Ok(attached))
        };
        let AttachContainerResults { output, input } = match start.await {
            Ok(attached) => attached,
            Err(error) => {
                remove(client, &id).await;
                return Err(explain(error));
            }
        };
        let said = Arc::new(Mutex::new(Vec::new()));
        let heard = said.clone();
        let output = output.map_err(std::io::Error::other).map_ok(move |frame| {
            let LogOutput::StdErr { message } = frame else {
                return frame.into_bytes();
            };
            let mut heard = heard.lock().unwrap_or_else(PoisonError::into_inner);
            let room = MAX_STDERR_BYTES.saturating_sub(heard.len());
            heard.extend(message.iter().take(room));
            bytes::Bytes::new()
        });
        let client = client.clone();
        let teardown = async move {
            remove(&client, &id).await;
            let said = text::one_line(
                &String::from_utf8_lossy(&said.lock().unwrap_or_else(PoisonError::into_inner)),
                500,
            );
            (!said.is_empty()).then(|| anyhow!(said))
        };
        Ok(Guest {
            stream: Box::new(tokio::io::join(StreamReader::new(output), input)),
            teardown: teardown.boxed(),
        })
    }
}

fn explain(error: bollard::errors::Error) -> anyhow::Error {
    let whole = match error {
        bollard::errors::Error::DockerResponseServerError { message, .. } => message,
        other => return anyhow::Error::from(other).context("the container engine did not answer"),
    };
    let message = text::one_line(&whole, 2000);
    // Docker's, Docker Desktop's and Podman's words. None has a code for it.
    if ["bind source path does not exist", "ounts denied", "statfs "]
        .iter()
        .any(|words| whole.contains(words))
    {
        return hinted(
            format!("the container engine cannot see this machine's files: {message}"),
            SHARE_THE_TARGET,
        );
    }
    // The engine's folder lacks a file that a mount is to cover.
    if whole.contains("error mounting") && whole.contains("read-only file system") {
        return hinted(
            "the container engine does not see the files that are in the target",
            SHARE_THE_TARGET,
        );
    }
    if whole.contains(&guest_program()) {
        return hinted(
            format!("the image is not a doublecheck guest image: {message}"),
            "build it from Dockerfile.guest",
        );
    }
    anyhow!(message)
}

/// Waits until the container is gone. The engine may be removing it already, which is an error here.
async fn remove(client: &bollard::Docker, id: &str) {
    let remove = async {
        let options = RemoveContainerOptionsBuilder::new()
            .force(true)
            .v(true)
            .build();
        if client
            .remove_container(id, Some(options))
            .await
            .is_err_and(|error| !is_missing(&error))
        {
            client
                .wait_container(
                    id,
                    Some(
                        WaitContainerOptionsBuilder::new()
                            .condition("removed")
                            .build(),
                    ),
                )
                .next()
                .await;
        }
    };
    let _ = tokio::time::timeout(GRACE, remove).await;
}

/// Removes the containers that a dead doublecheck on this machine made and never started.
async fn remove_abandoned(client: &bollard::Docker) -> Result<()> {
    let filters = HashMap::from([
        ("label", vec![LABEL]),
        ("status", vec!["created", "exited"]),
    ]);
    let listed = client
        .list_containers(Some(
            ListContainersOptionsBuilder::new()
                .all(true)
                .filters(&filters)
                .build(),
        ))
        .await;
    let is_dead = |owner: &str| {
        let (host, pid) = owner.rsplit_once('/')?;
        let pid = rustix::process::Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)?;
        Some(
            host == hostname()
                && rustix::process::test_kill_process(pid) == Err(rustix::io::Errno::SRCH),
        )
    };
    for container in listed.context("cannot list containers")? {
        if let (Some(id), Some(true)) = (
            container.id,
            container
                .labels
                .and_then(|labels| is_dead(labels.get(LABEL)?)),
        ) {
            remove(client, &id).await;
        }
    }
    Ok(())
}

impl Backend for Docker {
    fn kind(&self) -> SandboxKind {
        SandboxKind::Docker
    }

    fn agent_version(&self, _agent: AgentKind) -> Result<String> {
        if self.image.origin != Origin::User {
            // Such a name is never given to other content, so a cached run needs no engine.
            return Ok(self.image.name.clone());
        }
        let ask = async {
            self.image
                .id(&self.endpoint.connect().await?)
                .await?
                .ok_or_else(|| self.image.absent())
        };
        wait(ask)
    }

    fn prepare<'a>(&'a self, effort: Effort, tell: &'a OnPreparation) -> BoxFuture<'a, Result<()>> {
        async move {
            let client = &self.engine().await?.client;
            tokio::try_join!(
                self.image.provide(client, effort, tell),
                remove_abandoned(client)
            )
            .map(drop)
        }
        .boxed()
    }

    fn start<'a>(&'a self, spec: &'a GuestSpec) -> BoxFuture<'a, Result<Guest>> {
        self.launch(spec).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_container_that_the_engine_never_removes_is_left_to_it() {
        let directory = tempfile::tempdir().unwrap();
        let socket = directory.path().join("engine");
        let _silent = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        let version = bollard::API_DEFAULT_VERSION;
        let client = bollard::Docker::connect_with_unix(socket.to_str().unwrap(), 120, version);
        let began = tokio::time::Instant::now();
        remove(&client.unwrap(), "a").await;
        assert_eq!(began.elapsed().as_secs(), 10);
    }
}

//! One Kubernetes Job for each guest, with the stream over exec, so that no credential enters the
//! cluster. [`doublecheck_guest::pod`] is the other side.
//!
//! A pod ends when its stream closes or no host comes, and the cluster then removes its Job. No guest
//! starts before the cluster has been seen to cut its network.

mod cluster;
mod exec;
mod health;
mod job;
mod manifest;
mod options;
mod policy;
#[cfg(test)]
mod silent;
mod snapshot;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use doublecheck_guest::pod::UNPACKED;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::sync::OnceCell;

use self::cluster::Cluster;
use self::exec::{Connection, Exec};
use self::job::KubernetesJob;
use self::options::{Access, PodOptions};
use self::snapshot::{ViewArchive, ViewArchives};
use super::{Backend, Effort, Guest, GuestSpec, Lost, OnPreparation, Preparation};
use doublecheck_core::types::{AgentKind, Environment, Hinted, SandboxKind, hinted};

const UPLOAD_DEADLINE: Duration = Duration::from_secs(600);

/// The Kubernetes backend.
pub struct Kubernetes {
    access: Access,
    options: PodOptions,
    /// A refusal is kept too: a sweep asks once for each target.
    verified: OnceCell<Result<Cluster>>,
    snapshots: ViewArchives,
}

impl Kubernetes {
    pub fn new(env: &Environment) -> Result<Self> {
        Ok(Self {
            access: Access::find(env)?,
            options: PodOptions::read(env)?,
            verified: OnceCell::new(),
            snapshots: ViewArchives::default(),
        })
    }

    /// The only way to the cluster.
    async fn verified(&self, tell: &OnPreparation<'_>) -> Result<&Cluster> {
        let verify = || async {
            let mut config = self.access.config().await?;
            if let Some(namespace) = &self.options.namespace {
                config.default_namespace = namespace.clone();
            }
            let cluster = Cluster::connect(config)?;
            policy::provide(&cluster).await?;
            tell(Preparation::Note(format!(
                "verifying that the namespace `{}` cuts a sandbox's network",
                cluster.namespace()
            )));
            Lost::retry(|| policy::verify(&cluster, &self.options)).await?;
            Ok(cluster)
        };
        let verified = self.verified.get_or_init(verify).await;
        verified
            .as_ref()
            .map_err(|error| match error.downcast_ref::<Hinted>() {
                Some(known) => hinted(format!("{error:#}"), &known.hint),
                None => anyhow!("{error:#}"),
            })
    }

    async fn launch(&self, spec: &GuestSpec) -> Result<Guest> {
        let options = &self.options;
        let cluster = self.verified(&|_| {}).await?;
        let snapshot = self
            .snapshots
            .of(&spec.view, options.max_snapshot_bytes)
            .await?;
        let manifest = manifest::sandbox(options, &spec.limits, &snapshot);
        let (job, pod) = KubernetesJob::start(cluster, &manifest, options.pending).await?;
        let role = ["carry", &snapshot.bytes.to_string()];
        let mut exec = Exec::start(cluster, &pod, manifest::LOADER, role).await?;
        if let Err(error) = upload(&snapshot, &mut exec).await {
            return Err(tear_down(job, exec.connection).await.unwrap_or(error));
        }
        Ok(Guest {
            stream: Box::new(tokio::io::join(exec.output, exec.input)),
            teardown: tear_down(job, exec.connection).boxed(),
        })
    }
}

async fn upload(snapshot: &Arc<ViewArchive>, exec: &mut Exec) -> Result<()> {
    let send = async {
        snapshot.send(&mut exec.input).await?;
        std::future::pending::<Result<()>>().await
    };
    tokio::select! {
        answer = exec.output.read_u8() => match answer? {
            UNPACKED => Ok(()),
            _ => Err(anyhow!("the container that receives the target's files sent an unexpected message")),
        },
        sent = tokio::time::timeout(UPLOAD_DEADLINE, send) => {
            sent.unwrap_or_else(|_| Err(Lost("its copy of the target did not arrive in time".into()).into()))
        }
    }
}

/// Removes the Job, and says why the stream broke if it did.
async fn tear_down(job: KubernetesJob, connection: Connection) -> Option<anyhow::Error> {
    let broke = connection.broke();
    let said = connection.close().await;
    let cause = match broke {
        true => Some(job.post_mortem().await.unwrap_or_else(|| match said {
            Some(said) => anyhow!(said),
            None => Lost("the connection to its pod was dropped".into()).into(),
        })),
        false => None,
    };
    job.remove().await;
    cause
}

impl Backend for Kubernetes {
    fn kind(&self) -> SandboxKind {
        SandboxKind::K8s
    }

    /// Only a node can say what a tag stands for, and a cached run must need no cluster.
    fn agent_version(&self, _agent: AgentKind) -> Result<String> {
        Ok(self.options.image.clone())
    }

    fn prepare<'a>(
        &'a self,
        _effort: Effort,
        tell: &'a OnPreparation,
    ) -> BoxFuture<'a, Result<()>> {
        async move { self.verified(tell).await.map(drop) }.boxed()
    }

    fn start<'a>(&'a self, spec: &'a GuestSpec) -> BoxFuture<'a, Result<Guest>> {
        self.launch(spec).boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_upload_that_is_never_confirmed_loses_the_pod() {
        let snapshot = ViewArchives::default()
            .of(&Arc::default(), 1 << 20)
            .await
            .unwrap();
        let (error, seconds) = silent::outwait(async |cluster, pod| {
            let mut exec = Exec::start(cluster, pod, manifest::LOADER, ["carry", "0"]).await?;
            upload(&snapshot, &mut exec).await
        })
        .await;
        assert_eq!(
            error.downcast::<Lost>().unwrap().0,
            "its copy of the target did not arrive in time"
        );
        assert!(seconds >= 600);
    }
}

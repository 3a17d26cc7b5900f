//! The NetworkPolicy that cuts sandboxes off, and the proof that the cluster enforces it. An API
//! server accepts a policy whether or not any network plugin reads it.

use std::time::Duration;

use anyhow::{Result, ensure};
use doublecheck_guest::pod::{BLOCKED, REACHED};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use kube::api::{ListParams, PostParams};
use kube::core::{Selector, SelectorExt};
use tokio::io::AsyncReadExt;

use super::cluster::{Cluster, ClusterError, ask};
use super::exec::Exec;
use super::job::KubernetesJob;
use super::manifest::{self, POLICY, Side};
use super::options::PodOptions;
use crate::sandbox::Lost;
use doublecheck_core::types::hinted;

const PROBE_DEADLINE: Duration = Duration::from_secs(60);

/// Makes the policy if it is missing, and refuses a namespace whose policies allow anything.
pub async fn provide(cluster: &Cluster) -> Result<()> {
    let (api, ours) = (cluster.api::<NetworkPolicy>(), manifest::policy());
    let listed = ask(api.list(&ListParams::default())).await;
    let policies = listed.map_err(|fault| cluster.explain("list NetworkPolicies", fault))?;
    for policy in &policies {
        let name = policy.name_any();
        ensure!(
            name != POLICY || policy.spec == ours.spec,
            hinted(
                format!("the NetworkPolicy `{POLICY}` has been altered"),
                format!(
                    "doublecheck makes it anew after `kubectl delete networkpolicy {POLICY} -n {}`",
                    cluster.namespace()
                ),
            )
        );
        ensure!(
            !opens_sandboxes(policy),
            hinted(
                format!("the NetworkPolicy `{name}` allows traffic to or from the sandboxes"),
                "policies add up: make it leave out `app.kubernetes.io/component: sandbox`, or use a namespace of doublecheck's own",
            )
        );
    }
    if policies.iter().any(|policy| policy.name_any() == POLICY) {
        return Ok(());
    }
    match ask(api.create(&PostParams::default(), &ours)).await {
        // Another run was first.
        Ok(_) | Err(ClusterError::Refused { code: 409, .. }) => Ok(()),
        Err(fault) => Err(cluster.explain("create a NetworkPolicy", fault)),
    }
}

/// The probe could not tell: such a policy may open the internet and not the listener.
fn opens_sandboxes(policy: &NetworkPolicy) -> bool {
    let spec = policy.spec.clone().unwrap_or_default();
    let allows = spec.ingress.is_some_and(|rules| !rules.is_empty())
        || spec.egress.is_some_and(|rules| !rules.is_empty());
    let mut labels = Side::Sandbox.labels();
    // The Job's controller adds these.
    for name in ["job-name", "controller-uid"] {
        for prefix in ["", "batch.kubernetes.io/"] {
            labels.insert(format!("{prefix}{name}"), POLICY.into());
        }
    }
    let selector = Selector::try_from(spec.pod_selector.unwrap_or_default());
    allows && selector.map_or(true, |selector| selector.matches(&labels))
}

/// Starts a listener, a pod under the policy that must not reach it, and a control that must.
pub async fn verify(cluster: &Cluster, options: &PodOptions) -> Result<()> {
    let start = |side| async move {
        KubernetesJob::start(cluster, &manifest::probe(options, side), options.pending).await
    };
    let (mut listener, mut control, mut confined) = tokio::try_join!(
        start(Side::Outside),
        start(Side::Outside),
        start(Side::Sandbox)
    )?;
    let verdict = judge(cluster, &listener.1, &control.1, &confined.1).await;
    tokio::join!(listener.0.delete(), control.0.delete(), confined.0.delete());
    verdict
}

async fn judge(cluster: &Cluster, listener: &Pod, control: &Pod, confined: &Pod) -> Result<()> {
    let addresses = listener.status.clone().and_then(|status| status.pod_ips);
    let addresses = addresses.unwrap_or_default();
    ensure!(
        !addresses.is_empty(),
        Lost("the listener has no address".into())
    );
    let namespace = cluster.namespace();
    for address in addresses {
        let expect_control = async || match obstacle(cluster, control, &address.ip).await? {
            None => Ok(()),
            Some(cause) => Err(hinted(
                format!(
                    "the NetworkPolicy cannot be verified: even a pod outside it does not reach doublecheck's listener ({cause})"
                ),
                format!(
                    "in the namespace `{namespace}`, let pods with `app.kubernetes.io/component: probe` reach each other"
                ),
            )),
        };
        // Before and after, so that a listener that was not there cannot pass for a policy.
        if expect_control().await.is_err() {
            // The listener may have been a moment from listening.
            expect_control().await?;
        }
        ensure!(
            obstacle(cluster, confined, &address.ip).await?.is_some(),
            hinted(
                format!(
                    "the cluster does not enforce NetworkPolicy in the namespace `{namespace}`: a pod under the deny-all policy reached doublecheck's listener"
                ),
                "use a network plugin that enforces it, such as Calico or Cilium, or another sandbox",
            )
        );
        expect_control().await?;
    }
    Ok(())
}

/// What kept this pod from the listener, if anything did.
async fn obstacle(cluster: &Cluster, from: &Pod, listener: &str) -> Result<Option<String>> {
    let exec = Exec::start(cluster, from, manifest::PROBE, ["reach", listener]).await?;
    let (mut output, mut said) = (exec.output.take(512), String::new());
    let _ = tokio::time::timeout(PROBE_DEADLINE, output.read_to_string(&mut said)).await;
    match (said.trim(), said.trim().strip_prefix(BLOCKED)) {
        (REACHED, _) => Ok(None),
        (_, Some(cause)) => Ok(Some(cause.into())),
        // Silence proves nothing.
        _ => {
            let why = exec.connection.close().await;
            let why = why
                .as_deref()
                .unwrap_or("the connection to its pod was dropped");
            Err(Lost(format!("a probe of the network gave no answer ({why})")).into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sandbox::k8s::silent;

    #[tokio::test]
    async fn a_probe_that_says_nothing_is_not_taken_for_blocked() {
        let probe = async |cluster: &Cluster, pod: &Pod| obstacle(cluster, pod, "127.0.0.1").await;
        let (error, seconds) = silent::outwait(probe).await;
        assert!(
            error
                .downcast::<Lost>()
                .unwrap()
                .0
                .contains("gave no answer")
        );
        assert!(seconds >= 60);
    }
}

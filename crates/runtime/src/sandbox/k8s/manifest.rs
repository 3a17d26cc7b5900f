//! Every object that doublecheck makes in a cluster, as pure functions. None holds a secret.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use doublecheck_guest::wire::Limits;
use doublecheck_guest::{layout, pod};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::{Value, json};

use super::options::PodOptions;
use super::snapshot::{LayerVolume, ViewArchive};
use crate::sandbox::view::{self, Mount};
use crate::sandbox::{backstop_bytes, guest_program};

pub const POLICY: &str = "doublecheck-sandbox";
pub const LOADER: &str = "loader";
pub const PROBE: &str = "probe";

/// Long enough to read why a pod ended.
const TTL_SECONDS: u32 = 30;
/// For the upload, and for a sandbox that is started ahead of its job.
const SLACK: Duration = Duration::from_secs(600);
const PROBE_SLACK: Duration = Duration::from_secs(60);

/// Whether a pod is under the sandbox's network policy.
#[derive(Clone, Copy)]
pub enum Side {
    /// Under the policy.
    Sandbox,
    /// The listener and the control.
    Outside,
}

impl Side {
    fn word(self) -> &'static str {
        match self {
            Self::Sandbox => "sandbox",
            Self::Outside => "probe",
        }
    }

    pub fn labels(self) -> BTreeMap<String, String> {
        BTreeMap::from([
            ("app.kubernetes.io/name".into(), "doublecheck".into()),
            ("app.kubernetes.io/component".into(), self.word().into()),
        ])
    }
}

pub fn policy() -> NetworkPolicy {
    typed(json!({
        "metadata": {"name": POLICY},
        "spec": {
            "podSelector": {"matchLabels": Side::Sandbox.labels()},
            "policyTypes": ["Ingress", "Egress"],
        },
    }))
}

pub fn sandbox(options: &PodOptions, limits: &Limits, snapshot: &ViewArchive) -> Job {
    let user = own_user();
    let (mut volumes, mut mounts, mut loaders) = (Vec::new(), Vec::new(), Vec::new());
    for (number, directory) in layout::WRITABLE.into_iter().enumerate() {
        let (name, size) = (format!("writable-{number}"), layout::WRITABLE_BYTES);
        volumes.push(
            json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": size.to_string()}}),
        );
        mounts.push(json!({"name": name, "mountPath": directory}));
    }
    let layer = snapshot.layer.as_ref();
    let mut add_view = |name: &str, in_archive: &str, place: &str| {
        let size = snapshot.room_bytes.to_string();
        volumes.push(json!({"name": name, "emptyDir": {"sizeLimit": size}}));
        mounts.push(json!({"name": name, "mountPath": place, "readOnly": true}));
        loaders.push(json!({"name": name, "mountPath": format!("{}/{in_archive}", pod::VOLUMES)}));
    };
    for (number, root) in snapshot.roots.iter().enumerate() {
        if layer.is_none_or(|layer| layer.target != *root) {
            add_view(&format!("view-{number}"), &number.to_string(), root);
        }
    }
    if let Some(LayerVolume {
        target,
        bytes,
        root,
        inside,
    }) = layer
    {
        // In a larger root, the loader's mount also makes the folder that the layer is mounted on.
        add_view(
            "base",
            format!("{root}/{inside}").trim_end_matches('/'),
            layout::BASE,
        );
        volumes.push(json!({"name": "layer", "emptyDir": {"medium": "Memory", "sizeLimit": bytes.to_string()}}));
        mounts.push(json!({"name": "layer", "mountPath": target}));
    }
    if loaders.is_empty() {
        // Even an empty snapshot is unpacked into a directory.
        volumes.push(json!({"name": "view", "emptyDir": {"sizeLimit": "1Mi"}}));
        loaders.push(json!({"name": "view", "mountPath": pod::VOLUMES}));
    }
    // The image does not know this user. Annotations become files with no further object or right.
    let (mut annotations, mut items) = (BTreeMap::new(), Vec::new());
    for account in view::accounts(user, user) {
        if let Mount::Text(path, content) = account {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let key = format!("doublecheck/{name}");
            let field = format!("metadata.annotations['{key}']");
            items.push(json!({"path": name, "fieldRef": {"fieldPath": field}}));
            mounts.push(
                json!({"name": "accounts", "mountPath": path, "subPath": name, "readOnly": true}),
            );
            annotations.insert(key, String::from_utf8_lossy(&content).into_owned());
        }
    }
    volumes.push(json!({"name": "accounts", "downwardAPI": {"items": items}}));

    let memory = backstop_bytes(limits, layer.map(|it| it.bytes));
    let mut agent = container(options, "agent", &["serve"], mounts);
    agent["resources"] = json!({
        "requests": {
            "cpu": format!("{}m", options.cpu_request_millis),
            "memory": options.memory_request_bytes.min(memory).to_string(),
        },
        "limits": {"cpu": format!("{}m", options.cpu_limit_millis), "memory": memory.to_string()},
    });
    let containers = [container(options, LOADER, &["hold"], loaders), agent];
    let deadline = options.pending + limits.lifetime + SLACK;
    let mut job = job(options, Side::Sandbox, user, deadline, &containers);
    job["spec"]["template"]["metadata"]["annotations"] = json!(annotations);
    job["spec"]["template"]["spec"]["volumes"] = json!(volumes);
    typed(job)
}

/// A pod that listens, and from which the host can try another such pod.
pub fn probe(options: &PodOptions, side: Side) -> Job {
    let deadline = options.pending + PROBE_SLACK;
    let role = ["listen", &deadline.as_secs().to_string()];
    let containers = [container(options, PROBE, &role, Vec::new())];
    typed(job(options, side, own_user(), deadline, &containers))
}

fn job(
    options: &PodOptions,
    side: Side,
    user: u32,
    deadline: Duration,
    containers: &[Value],
) -> Value {
    let name = format!("doublecheck-{}-{:016x}", side.word(), random());
    let pull_secrets = options.pull_secret.iter();
    json!({
        "metadata": {"name": name, "labels": side.labels()},
        "spec": {
            // A second pod would have no host. The runner retries, with a new Job.
            "backoffLimit": 0,
            "activeDeadlineSeconds": deadline.as_secs(),
            "ttlSecondsAfterFinished": TTL_SECONDS,
            "template": {
                "metadata": {"labels": side.labels()},
                "spec": {
                    "restartPolicy": "Never",
                    "terminationGracePeriodSeconds": 1,
                    "automountServiceAccountToken": false,
                    "enableServiceLinks": false,
                    "hostname": "doublecheck",
                    "dnsPolicy": "None",
                    "dnsConfig": {"nameservers": ["127.0.0.1"]},
                    "nodeSelector": {"kubernetes.io/os": "linux"},
                    "runtimeClassName": options.runtime_class,
                    "imagePullSecrets": Vec::from_iter(pull_secrets.map(|name| json!({"name": name}))),
                    "securityContext": {
                        "runAsNonRoot": true,
                        "runAsUser": user,
                        "runAsGroup": user,
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                    "containers": containers,
                },
            },
        },
    })
}

fn container(options: &PodOptions, name: &str, role: &[&str], mounts: Vec<Value>) -> Value {
    json!({
        "name": name,
        "image": options.image,
        "command": [guest_program()],
        "args": role,
        "workingDir": "/",
        "volumeMounts": mounts,
        // That file is on the node's disk, writable and unbounded, so it goes where the user cannot.
        "terminationMessagePath": format!("{}/closed/termination-log", layout::ROOT),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": {
            "requests": {"cpu": "10m", "memory": "32Mi"},
            "limits": {"cpu": "1", "memory": "256Mi"},
        },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

/// A pod has no limit on processes. With a user that no other pod has, the user's limit serves.
fn own_user() -> u32 {
    (1 << 30) + (random() % (1 << 29)) as u32
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}

fn typed<T: serde::de::DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).expect("the objects of this module fit the API's schema")
}

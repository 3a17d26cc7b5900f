//! What the engine is asked to create, as a pure function. It is the whole protection.

use std::collections::HashMap;
use std::path::PathBuf;

use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
};
use doublecheck_guest::layout;

use crate::sandbox::{GuestSpec, backstop_bytes, guest_program};

/// Its value is the owner: `HOSTNAME/PID`.
pub const LABEL: &str = "doublecheck.owner";

pub fn describe(
    image: &str,
    owner: String,
    user: (u32, u32),
    mounts: Vec<(PathBuf, PathBuf)>,
    GuestSpec { limits, view, .. }: &GuestSpec,
) -> ContainerCreateBody {
    let bind = |(source, target): (PathBuf, PathBuf)| Mount {
        typ: Some(MountType::BIND),
        source: Some(source.to_string_lossy().into_owned()),
        target: Some(target.to_string_lossy().into_owned()),
        read_only: Some(true),
        ..Mount::default()
    };
    let options = |bytes| format!("rw,exec,nosuid,nodev,mode=1777,size={bytes}");
    let scratch = layout::WRITABLE.map(|it| (it.to_owned(), options(layout::WRITABLE_BYTES)));
    let layer = view.layer_bytes();
    let layer = layer.map(|bytes| (view.target.to_string_lossy().into_owned(), options(bytes)));
    let memory = backstop_bytes(limits, view.layer_bytes()) as i64;
    let host_config = HostConfig {
        network_mode: Some("none".into()),
        readonly_rootfs: Some(true),
        cap_drop: Some(vec!["ALL".into()]),
        // Under SELinux a container could read the target only if its files were relabelled.
        security_opt: Some(vec!["no-new-privileges".into(), "label=disable".into()]),
        memory: Some(memory),
        memory_swap: Some(memory),
        pids_limit: Some(2 * limits.tasks as i64),
        mounts: Some(mounts.into_iter().map(bind).collect()),
        tmpfs: Some(scratch.into_iter().chain(layer).collect()),
        // The supervisor must be the first process, whatever the engine's default.
        init: Some(false),
        auto_remove: Some(true),
        // A log would keep the whole stream on the engine's disk.
        log_config: Some(HostConfigLogConfig {
            typ: Some("none".into()),
            config: None,
        }),
        ..HostConfig::default()
    };
    ContainerCreateBody {
        image: Some(image.into()),
        entrypoint: Some(vec![guest_program(), "supervise".into()]),
        user: Some(format!("{}:{}", user.0, user.1)),
        hostname: Some("doublecheck".into()),
        working_dir: Some("/".into()),
        labels: Some(HashMap::from([(LABEL.into(), owner)])),
        healthcheck: Some(HealthConfig {
            test: Some(vec!["NONE".into()]),
            ..HealthConfig::default()
        }),
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        host_config: Some(host_config),
        ..ContainerCreateBody::default()
    }
}

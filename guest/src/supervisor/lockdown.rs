//! What the supervisor gives up, for itself and for all that it starts, before it takes an order.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rustix::process::DumpableBehavior;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// Calls that no inspection needs, and that widen what of the kernel an agent can reach.
const REFUSED: &[libc::c_long] = &[
    // Other namespaces and mounts.
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    // Other processes, the supervisor above all.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    // The user's keyrings are not namespaced.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // io_uring opens sockets without passing this filter.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // Memory that belongs to no process.
    libc::SYS_shmget,
    // The kernel itself.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    libc::SYS_kexec_load,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_reboot,
    libc::SYS_swapon,
    libc::SYS_swapoff,
    libc::SYS_acct,
    libc::SYS_quotactl,
];

pub(super) fn apply() -> Result<()> {
    close_inherited().context("cannot close inherited descriptors")?;
    // Under memory pressure the kernel should take a sandbox before the user's own programs.
    // Some runtimes make this file read-only, and the limits hold without it.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // The agent has the same uid, and could otherwise open the stream through `/proc/1/fd`.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    for filter in [refusals()?, absences()] {
        seccompiler::apply_filter(&filter).context("cannot install the seccomp filter")?;
    }
    Ok(())
}

/// A descriptor that the host's own parent left open would be a way out.
fn close_inherited() -> std::io::Result<()> {
    let names = std::fs::read_dir("/proc/self/fd")?
        .flatten()
        .map(|entry| entry.file_name());
    let open: Vec<libc::c_int> = names
        .filter_map(|name| name.to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // SAFETY: nothing in this process owns a descriptor yet. The listing's own is closed
        // already, which only makes this call fail.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

fn refusals() -> Result<BpfProgram> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let rule = |conditions: &[(u8, SeccompCmpOp, u64)]| -> Result<SeccompRule> {
        let conditions = conditions.iter().map(|(index, op, value)| {
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, op.clone(), *value)
        });
        Ok(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?)
    };
    let mut rules: BTreeMap<_, _> = REFUSED.iter().map(|call| (*call, Vec::new())).collect();

    let new_user = libc::CLONE_NEWUSER as u64;
    rules.insert(
        libc::SYS_clone,
        vec![rule(&[(0, MaskedEq(new_user), new_user)])?],
    );

    // A Unix socket in the target can be connected to although its mount is read-only, and vsock
    // ignores the network namespace. So only families that the namespace confines are left.
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    rules.insert(
        libc::SYS_socket,
        vec![rule(&families.map(|family| (0, Ne, family as u64)))?],
    );
    // One end of a datagram pair can still send to any path. A raw pair is a datagram pair.
    let pairs =
        [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| rule(&[(1, MaskedEq(0xf), kind as u64)]));
    rules.insert(
        libc::SYS_socketpair,
        pairs.into_iter().collect::<Result<_>>()?,
    );

    // Typing into a terminal, should a backend ever leave one open.
    let typing =
        [libc::TIOCSTI, libc::TIOCLINUX].map(|request| rule(&[(1, Eq, u64::from(request as u32))]));
    rules.insert(libc::SYS_ioctl, typing.into_iter().collect::<Result<_>>()?);

    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, refuse, architecture)?.try_into()?)
}

/// Calls that must look as if the kernel lacked them: `clone3`, whose flags a filter cannot read
/// and for which libc then uses `clone`; and the x32 numbers, which are other names for the calls
/// above. seccompiler has no way to match a range of numbers.
fn absences() -> BpfProgram {
    const X32: u32 = 0x4000_0000;
    let step = |code: u32, k, jt, jf| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32, 1, 0),
        step(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            libc::SYS_clone3 as u32,
            0,
            1,
        ),
        step(
            libc::BPF_RET,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            0,
            0,
        ),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ]
}

//! In a virtual machine, what bubblewrap or Docker would have done: private file systems, a PID
//! namespace and no privileges. It starts as the machine's first process, with the host's read-only
//! share as its root.

use std::ffi::{CString, OsStr};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{CWD, FileType, Gid, Mode, Uid};
use rustix::mount::{MountFlags, mount, mount_bind, mount_move};
use rustix::process::WaitOptions;
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use crate::layout;

/// Name, major and minor number. The console and the stream's port are left out.
const DEVICES: [(&str, u32, u32); 5] = [
    ("null", 1, 3),
    ("zero", 1, 5),
    ("full", 1, 7),
    ("random", 1, 8),
    ("urandom", 1, 9),
];

/// Returns in a new process, which is ready to supervise. The first only waits for that one.
pub(super) fn enter(uid: u32, gid: u32) -> Result<()> {
    ensure!(
        rustix::process::getpid().is_init(),
        "not the machine's first process"
    );
    make_devices().context("cannot set up /dev")?;
    for directory in layout::WRITABLE {
        make_writable(Path::new(directory)).with_context(|| format!("cannot mount {directory}"))?;
    }
    make_layer(uid, gid).context("cannot mount the private layer")?;
    // SAFETY: this process has one thread, so the child may do anything, and neither call is
    // handed any memory.
    let child = unsafe {
        ensure!(
            libc::unshare(libc::CLONE_NEWPID) == 0,
            "cannot make a PID namespace"
        );
        libc::fork()
    };
    ensure!(child >= 0, "cannot fork");
    if child > 0 {
        rustix::process::wait(WaitOptions::empty())?;
        // The kernel is told to end the machine when its first process ends.
        std::process::exit(0);
    }
    mount(
        "proc",
        "/proc",
        "proc",
        MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
        None,
    )?;
    // Root may write these with no capability at all.
    for path in ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"]
        .into_iter()
        .filter(|path| Path::new(path).exists())
    {
        mount_bind(path, path)?;
        rustix::mount::mount_remount(path, MountFlags::BIND | MountFlags::RDONLY, "")?;
    }
    drop_privileges(uid, gid).context("cannot drop privileges")
}

fn tmpfs(directory: &Path, flags: MountFlags, options: &str) -> Result<()> {
    Ok(mount(
        "tmpfs",
        directory,
        "tmpfs",
        flags | MountFlags::NOSUID,
        &*CString::new(options)?,
    )?)
}

fn make_devices() -> Result<()> {
    tmpfs(Path::new("/dev"), MountFlags::empty(), "mode=755")?;
    let umask = rustix::process::umask(Mode::empty());
    for (name, major, minor) in DEVICES {
        let device = rustix::fs::makedev(major, minor);
        rustix::fs::mknodat(
            CWD,
            format!("/dev/{name}"),
            FileType::CharacterDevice,
            Mode::from(0o666),
            device,
        )?;
    }
    rustix::process::umask(umask);
    for (name, end) in [
        ("fd", "/proc/self/fd"),
        ("stdin", "fd/0"),
        ("stdout", "fd/1"),
        ("stderr", "fd/2"),
        ("ptmx", "pts/ptmx"),
    ] {
        symlink(end, format!("/dev/{name}"))?;
    }
    fs::create_dir("/dev/shm")?;
    fs::create_dir("/dev/pts")?;
    mount(
        "devpts",
        "/dev/pts",
        "devpts",
        MountFlags::NOSUID | MountFlags::NOEXEC,
        c"ptmxmode=0666",
    )?;
    Ok(rustix::mount::mount_remount(
        "/dev",
        MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID,
        "",
    )?)
}

/// A target or a toolchain may lie below `/tmp`, so what the share has there is carried over.
fn make_writable(directory: &Path) -> Result<()> {
    // Unused until the PID namespace exists.
    let staging = Path::new("/proc");
    tmpfs(
        staging,
        MountFlags::NODEV,
        &format!("mode=1777,size={}", layout::WRITABLE_BYTES),
    )?;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let place = staging.join(entry.file_name());
        if entry.file_type()?.is_symlink() {
            symlink(fs::read_link(entry.path())?, &place)?;
            continue;
        }
        if entry.file_type()?.is_dir() {
            fs::create_dir(&place)?
        } else {
            fs::write(&place, "")?
        }
        mount_bind(entry.path(), &place)?;
    }
    Ok(mount_move(staging, directory)?)
}

fn make_layer(uid: u32, gid: u32) -> Result<()> {
    if !Path::new(layout::LAYER_REQUEST).exists() {
        return Ok(());
    }
    let request = fs::read(layout::LAYER_REQUEST)?;
    let space = request.iter().position(|byte| *byte == b' ');
    let (bytes, target) = request.split_at(space.context("it has no size")?);
    tmpfs(
        OsStr::from_bytes(&target[1..]).as_ref(),
        MountFlags::NODEV,
        &format!(
            "mode=755,uid={uid},gid={gid},size={}",
            str::from_utf8(bytes)?
        ),
    )
}

fn drop_privileges(uid: u32, gid: u32) -> rustix::io::Result<()> {
    // Without this, uid 0 would get every capability back with each program that it runs.
    rustix::thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
    rustix::thread::set_thread_res_gid(gid, gid, gid)?;
    rustix::thread::set_thread_res_uid(uid, uid, uid)?;
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?;
    // Changing the uid made `/proc/self` root's, and the supervisor has yet to use it.
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::Dumpable)
}

//! Mounts many masks before bubblewrap starts, in a namespace that it then inherits.
//!
//! bubblewrap reads the whole mount table again for each mount, so its time grows with the square of
//! their number. Here a mask is one system call. The guest gets the masks with the target, whose
//! mount is recursive and makes each of them read-only and closed to devices.

use std::collections::HashSet;
use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, mount, mount_bind};
use tokio::process::Command;

use crate::sandbox::caller;
use crate::sandbox::view::Mount;

/// Fewer do not repay the copy of the host's memory map that a `pre_exec` costs.
const MANY: usize = 32;

/// Takes from `mounts` the masks that are worth mounting early, and can be. One that lies in or
/// around another mount must keep its turn, and bubblewrap has yet to read the `sources` of binds.
pub fn take_early<'a>(
    mounts: &mut Vec<&'a Mount>,
    target: &Path,
    sources: &[PathBuf],
) -> Vec<&'a Mount> {
    let is_inside = |path: &&Path| path.starts_with(target) && *path != target;
    let (mut places, mut needed) = (HashSet::new(), HashSet::new());
    let sources = sources.iter().map(PathBuf::as_path);
    for path in mounts.iter().map(|mount| mount.path()).chain(sources) {
        if !places.insert(path) {
            needed.insert(path);
        }
        needed.extend(path.ancestors().skip(1));
    }
    let stands_alone = |mount: &&Mount| {
        let path = mount.path();
        let mut around = path.ancestors().skip(1).take_while(is_inside);
        matches!(mount, Mount::Hide(_) | Mount::Blank(_))
            && is_inside(&path)
            && !needed.contains(path)
            && !around.any(|folder| places.contains(folder))
    };
    let (early, rest): (Vec<_>, _) = mounts.iter().copied().partition(stands_alone);
    if early.len() < MANY {
        return Vec::new();
    }
    *mounts = rest;
    early
}

/// Makes `command` start behind these masks, or not at all.
pub fn mount_before(command: &mut Command, masks: &[Mount]) -> io::Result<()> {
    let prepare = |mask: &Mount| {
        let path = CString::new(mask.path().as_os_str().as_bytes())?;
        Ok((path, matches!(mask, Mount::Blank(_))))
    };
    let masks: Vec<_> = masks.iter().map(prepare).collect::<io::Result<_>>()?;
    let own_namespace = own_namespace();
    let enter = move || {
        own_namespace()?;
        for (path, is_folder) in &masks {
            match is_folder {
                true => mount(c"tmpfs", &**path, c"tmpfs", MountFlags::RDONLY, c"mode=755")?,
                false => mount_bind(c"/dev/null", &**path)?,
            }
        }
        Ok(())
    };
    // SAFETY: `enter` makes only system calls, with strings that were built before the fork. It
    // neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

/// Gives the step by which a forked process gets mounts of its own. That step does not allocate.
pub fn own_namespace() -> impl Fn() -> io::Result<()> + Send + Sync + 'static {
    let (uid, gid) = caller();
    let identity = [
        (c"/proc/self/setgroups", "deny".to_owned()),
        (c"/proc/self/uid_map", format!("{uid} {uid} 1")),
        (c"/proc/self/gid_map", format!("{gid} {gid} 1")),
    ];
    move || {
        // No mount spreads from a new user's namespace to the host's.
        // SAFETY: the call takes no pointer, and these flags leave descriptors alone.
        if unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS) } != 0 {
            return Err(io::Error::last_os_error());
        }
        for (file, text) in &identity {
            let file = rustix::fs::open(*file, OFlags::WRONLY, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_masks_that_touch_no_other_mount_are_early() {
        let kept = [
            Mount::Bind("/usr/t".into()),
            Mount::Blank("/usr/t/.git".into()),
            Mount::Text("/usr/t/.git/config".into(), Vec::new()),
            Mount::Blank("/usr/t/.git/modules/a".into()),
            Mount::Blank("/usr/t/tools".into()),
            Mount::Hide("/usr/t/agent/a.pem".into()),
            Mount::Hide("/usr/t/program".into()),
            Mount::Blank("/elsewhere".into()),
        ];
        let sources = ["/usr", "/usr/t/tools/rg", "/usr/t/agent", "/usr/t/program"];
        for (count, early) in [(MANY - 1, 0), (MANY, MANY)] {
            let mask = |number| Mount::Hide(format!("/usr/t/{number}/.env").into());
            let masks = Vec::from_iter((0..count).map(mask));
            let mut mounts = Vec::from_iter(kept.iter().chain(&masks));
            let taken = take_early(&mut mounts, "/usr/t".as_ref(), &sources.map(PathBuf::from));
            assert_eq!(taken, Vec::from_iter(&masks[..early]));
            assert_eq!(mounts, Vec::from_iter(kept.iter().chain(&masks[early..])));
        }
    }
}

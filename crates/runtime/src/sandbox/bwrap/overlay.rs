//! Mounts a private layer as an overlay file system before bubblewrap starts, in a namespace that it
//! then inherits. Its own overlay options are recent, and can neither cap nor show what is written.
//!
//! The lower half is the bare target, without the view's masks. So each mask is made in the upper half
//! first. A guest that removes one leaves a mark there, and never uncovers what lies below.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use doublecheck_guest::layer::Mask;
use doublecheck_guest::layout;
use rustix::fs::{Mode, XattrFlags, mkdir, setxattr, symlink};
use rustix::mount::{MountFlags, mount, mount_bind};
use tokio::process::Command;

use super::masks::own_namespace;
use crate::sandbox::{View, caller};

/// Every system has this folder, and bubblewrap needs nothing in it.
const STAGE: &str = "/sys";
pub const MERGED: &str = "/sys/merged";
pub const UPPER: &str = "/sys/upper";
const LOWER: &str = "/sys/lower";
const WORK: &str = "/sys/work";

/// All that mounting takes, made ready before the fork.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overlay {
    target: CString,
    stage_options: CString,
    options: CString,
    /// Each before those in it.
    folders: Vec<CString>,
    opaque: Vec<CString>,
    /// Where each leads, and where it is.
    links: Vec<(CString, CString)>,
}

fn c_path(path: impl AsRef<Path>) -> Option<CString> {
    CString::new(path.as_ref().as_os_str().as_bytes()).ok()
}

impl Overlay {
    /// `None` where only a copy can serve.
    pub fn of(view: &View) -> Option<Self> {
        let plan = &view.private.as_ref()?.plan;
        // In a user's namespace, a file of another user or group could not be changed.
        let is_foreign = |path: &Path| {
            (path.symlink_metadata()).is_ok_and(|it| (it.uid(), it.gid()) != caller())
        };
        let mut samples = view.landmarks.iter().map(Path::new).chain([&*view.target]);
        if view.layers.is_some() || samples.any(is_foreign) {
            return None;
        }
        let upper = |path: &Path| c_path(Path::new(UPPER).join(path));
        let (mut folders, mut opaque, mut links) = (BTreeSet::new(), Vec::new(), Vec::new());
        for (path, mask) in &plan.masks {
            let path = Path::new(path);
            folders.extend(path.ancestors().skip(usize::from(*mask == Mask::Link)));
            match mask {
                Mask::EmptyFolder => opaque.push(upper(path)?),
                Mask::Link => {
                    links.push((c_path(Path::new(layout::BASE).join(path))?, upper(path)?))
                }
            }
        }
        folders.insert(Path::new(""));
        let own = [LOWER, WORK, MERGED].map(c_path).into_iter();
        let folders = own.chain(folders.into_iter().map(upper));
        Some(Self {
            target: c_path(&view.target)?,
            stage_options: c_path(format!("mode=755,size={}", plan.bytes))?,
            options: c_path(format!(
                "userxattr,lowerdir={LOWER},upperdir={UPPER},workdir={WORK}"
            ))?,
            folders: folders.collect::<Option<_>>()?,
            opaque,
            links,
        })
    }

    /// Makes `command` start with the layer at [`MERGED`], or not at all.
    pub fn mount_before(&self, command: &mut Command) {
        let (overlay, enter) = (self.clone(), own_namespace());
        // SAFETY: both make only system calls, with strings that were built before the fork or are
        // short enough for rustix to copy to the stack. Neither allocates nor locks.
        unsafe { command.pre_exec(move || enter().and_then(|()| overlay.mount())) };
    }

    fn mount(&self) -> io::Result<()> {
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        mount(c"tmpfs", STAGE, c"tmpfs", flags, &*self.stage_options)?;
        // Before Linux 6.6 a tmpfs cannot keep this, and no folder could be replaced.
        setxattr(STAGE, "user.doublecheck", b"y", XattrFlags::empty())?;
        for folder in &self.folders {
            mkdir(&**folder, Mode::from(0o755))?;
        }
        for folder in &self.opaque {
            setxattr(&**folder, layout::OPAQUE, b"y", XattrFlags::empty())?;
        }
        for (to, link) in &self.links {
            symlink(&**to, &**link)?;
        }
        // The kernel refuses this if the target holds other mounts, which an overlay would lack.
        mount_bind(&*self.target, LOWER)?;
        Ok(mount(
            c"overlay",
            MERGED,
            c"overlay",
            flags,
            &*self.options,
        )?)
    }
}

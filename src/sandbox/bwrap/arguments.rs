//! bubblewrap's arguments. It has no policy of its own, so this list is the whole protection.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use doublecheck_guest::layout;

use super::programs::{Programs, SYSTEM};
use crate::sandbox::view::{Mount, View};

/// Of `/etc`, only what programs need to start and to verify TLS. Private keys lie right beside it.
const ETC: &[&str] = &[
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ca-certificates/extracted",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
];

/// Inside the system directories, and yet the user's own: tool config with tokens, other projects.
const NOT_SYSTEM: &[&str] = &[
    "/usr/etc",
    "/usr/local/etc",
    "/usr/src",
    "/usr/local/src",
    "/usr/home",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Argument {
    Word(OsString),
    /// The number of a descriptor from which bubblewrap reads these bytes.
    Data(Vec<u8>),
}

/// The host's side of every guest's root.
#[derive(Debug, Default)]
pub struct System {
    /// Each with the link's content, where `/bin` is a link to `usr/bin`.
    directories: Vec<(PathBuf, Option<PathBuf>)>,
    blanked: Vec<PathBuf>,
    uid: u32,
    gid: u32,
    /// `--size` came with bubblewrap 0.7.
    can_size: bool,
}

impl System {
    pub fn read(can_size: bool) -> Self {
        let links = SYSTEM
            .iter()
            .map(|path| (PathBuf::from(path), fs::read_link(path).ok()));
        let directories = links.chain(ETC.iter().map(|path| (path.into(), None)));
        let holds_anything = |path: &PathBuf| {
            !path.is_symlink()
                && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
        };
        Self {
            directories: directories.filter(|(path, _)| path.exists()).collect(),
            blanked: NOT_SYSTEM
                .iter()
                .map(PathBuf::from)
                .filter(holds_anything)
                .collect(),
            uid: rustix::process::getuid().as_raw(),
            gid: rustix::process::getgid().as_raw(),
            can_size,
        }
    }
}

#[derive(Default)]
struct List {
    arguments: Vec<Argument>,
    /// Directories to make read-only once everything is in them.
    to_seal: Vec<PathBuf>,
}

impl List {
    fn push(&mut self, flag: &str, operands: &[&dyn AsRef<OsStr>]) {
        self.arguments.push(Argument::Word(flag.into()));
        self.arguments.extend(
            operands
                .iter()
                .map(|operand| Argument::Word(operand.as_ref().to_owned())),
        );
    }

    fn mount(&mut self, mount: &Mount) {
        match mount {
            Mount::Bind(path) => self.push("--ro-bind", &[path, path]),
            Mount::Blank(path) => {
                self.push("--tmpfs", &[path]);
                self.to_seal.push(path.clone());
            }
            // A device on a mount that allows none: opening it is refused.
            Mount::Hide(path) => self.push("--ro-bind", &[&"/dev/null", path]),
            Mount::Text(path, content) => {
                self.push("--file", &[]);
                self.arguments
                    .extend([Argument::Data(content.clone()), Argument::Word(path.into())]);
            }
        }
    }
}

pub fn arguments(system: &System, programs: &Programs, view: &View) -> Vec<Argument> {
    let mut list = List::default();
    // No network, no other processes, no System V objects; as root too, a user namespace.
    list.push(
        "--unshare-all",
        &[&"--unshare-user", &"--hostname", &"doublecheck"],
    );
    // Root would otherwise keep the capabilities to remount the target.
    list.push("--cap-drop", &[&"ALL"]);
    // No controlling terminal to type into.
    list.push("--new-session", &[]);
    // The first process cannot be signalled from inside, and its end is the end of all.
    list.push("--as-pid-1", &[&"--die-with-parent"]);

    for (path, link) in &system.directories {
        match link {
            Some(link) => list.push("--symlink", &[link, path]),
            None => list.push("--ro-bind", &[path, path]),
        }
    }
    let in_the_way = |path: &&PathBuf| !path.starts_with(&view.target);
    system
        .blanked
        .iter()
        .filter(in_the_way)
        .for_each(|path| list.mount(&Mount::Blank(path.clone())));
    list.push("--proc", &[&"/proc", &"--dev", &"/dev"]);
    for directory in layout::WRITABLE {
        if system.can_size {
            list.push("--size", &[&layout::WRITABLE_BYTES.to_string()]);
        }
        list.push("--tmpfs", &[&directory]);
    }
    let System { uid, gid, .. } = system;
    for (path, content) in [
        (
            "/etc/passwd",
            format!("agent:x:{uid}:{gid}::{}:/bin/bash\n", layout::HOME),
        ),
        ("/etc/group", format!("agent:x:{gid}:\n")),
        (
            "/etc/hosts",
            "127.0.0.1 localhost doublecheck\n::1 localhost\n".into(),
        ),
    ] {
        list.mount(&Mount::Text(path.into(), content.into()));
    }

    for (host, guest) in &programs.binds {
        list.push("--ro-bind", &[host, guest]);
    }
    for (program, name) in &programs.links {
        list.push("--symlink", &[program, &Path::new(layout::BIN).join(name)]);
    }
    view.mounts.iter().for_each(|mount| list.mount(mount));

    // Each of these is a tmpfs of no stated size.
    for directory in std::mem::take(&mut list.to_seal)
        .into_iter()
        .chain(["/dev".into(), "/".into()])
    {
        list.push("--remount-ro", &[&directory]);
    }
    list.push(
        "--",
        &[&Path::new(layout::BIN).join(layout::PROGRAM), &"supervise"],
    );
    list.arguments
}

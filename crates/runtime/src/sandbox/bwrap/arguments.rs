//! bubblewrap's arguments. It has no policy of its own, so this list is the whole protection.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use doublecheck_guest::layout;

use super::masks;
use super::overlay::{self, Overlay};
use super::programs::{Programs, SYSTEM};
use crate::sandbox::caller;
use crate::sandbox::view::{self, Mount, View};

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

/// One part of bubblewrap's command line.
#[derive(Debug, PartialEq, Eq)]
pub enum Argument {
    Word(OsString),
    /// The number of a descriptor from which bubblewrap reads these bytes.
    Data(Vec<u8>),
    /// Masks to mount before bubblewrap starts, and the arguments by which it would mount them.
    Masks(Vec<Mount>, Vec<Argument>),
    /// A private layer to mount before bubblewrap starts, and the arguments with it and without it.
    Layer {
        overlay: Overlay,
        with: Vec<Argument>,
        instead: Vec<Argument>,
    },
}

/// The host's side of every guest's root.
#[derive(Debug, Default)]
pub struct System {
    /// Each with the link's content, where `/bin` is a link to `usr/bin`.
    directories: Vec<(PathBuf, Option<PathBuf>)>,
    blanked: Vec<PathBuf>,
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
            can_size,
        }
    }

    /// Whether every guest has what is at this path.
    pub fn shows(&self, path: &Path) -> bool {
        self.directories.iter().any(|(it, _)| path.starts_with(it))
            && !self.blanked.iter().any(|it| path.starts_with(it))
    }
}

/// bubblewrap's command line, as it is built.
#[derive(Default)]
pub struct Arguments {
    list: Vec<Argument>,
    /// The directory that stands for `/` in what is mounted next.
    root: PathBuf,
    /// Directories to make read-only once everything is in them. Each is a tmpfs of no stated size.
    to_seal: Vec<PathBuf>,
    /// The host's side of each bind so far.
    sources: Vec<PathBuf>,
}

impl Arguments {
    /// A sandbox with nothing in it but the host's programs and libraries.
    pub fn isolated(system: &System) -> Self {
        let mut arguments = Self {
            root: "/".into(),
            to_seal: vec!["/dev".into(), "/".into()],
            ..Self::default()
        };
        // No network, no other processes, no System V objects; as root too, a user namespace.
        arguments.push(
            "--unshare-all",
            &[&"--unshare-user", &"--hostname", &"doublecheck"],
        );
        // Root would otherwise keep the capabilities to remount the target.
        arguments.push("--cap-drop", &[&"ALL"]);
        // No controlling terminal to type into.
        arguments.push("--new-session", &[]);
        // The first process cannot be signalled from inside, and its end is the end of all.
        arguments.push("--as-pid-1", &[&"--die-with-parent"]);
        arguments.system(system);
        arguments.push("--proc", &[&"/proc", &"--dev", &"/dev"]);
        arguments
    }

    pub fn push(&mut self, flag: &str, operands: &[&dyn AsRef<OsStr>]) {
        self.list.push(Argument::Word(flag.into()));
        self.list.extend(
            operands
                .iter()
                .map(|operand| Argument::Word(operand.as_ref().to_owned())),
        );
    }

    fn place(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn bind(&mut self, host: &Path, guest: &Path) {
        self.sources.push(host.to_owned());
        self.push("--ro-bind", &[&host, &self.place(guest)]);
    }

    fn mount(&mut self, mount: &Mount) {
        self.mount_at(mount.path(), mount)
    }

    fn mount_at(&mut self, path: &Path, mount: &Mount) {
        let place = self.place(path);
        match mount {
            Mount::Bind(source) | Mount::Substitute(_, source) => self.bind(source, path),
            Mount::Blank(_) => {
                self.push("--tmpfs", &[&place]);
                self.to_seal.push(place);
            }
            // A device on a mount that allows none: opening it is refused.
            Mount::Hide(_) => self.bind(Path::new("/dev/null"), path),
            Mount::Text(_, content) => {
                self.push("--file", &[]);
                self.list.extend([
                    Argument::Data(content.clone()),
                    Argument::Word(place.into()),
                ]);
            }
        }
    }

    fn system(&mut self, system: &System) {
        for (path, link) in &system.directories {
            match link {
                Some(link) => self.push("--symlink", &[link, &self.place(path)]),
                None => self.bind(path, path),
            }
        }
        system
            .blanked
            .iter()
            .for_each(|path| self.mount(&Mount::Blank(path.clone())));
    }

    /// `layer` is given the size of the private layer, if the view has one.
    fn contents(&mut self, programs: &Programs, view: &View, layer: impl FnOnce(&mut Self, u64)) {
        let (uid, gid) = caller();
        let accounts = view::accounts(uid, gid);
        accounts.iter().for_each(|mount| self.mount(mount));
        self.mount(&Mount::Text(
            "/etc/hosts".into(),
            b"127.0.0.1 localhost doublecheck\n::1 localhost\n".to_vec(),
        ));
        programs
            .binds
            .iter()
            .for_each(|(host, guest)| self.bind(host, guest));
        for link in &programs.links {
            self.push("--symlink", &[&link.to, &self.place(&link.path)]);
        }
        let mut mounts: Vec<_> = view.current_mounts().collect();
        let early = masks::take_early(&mut mounts, &view.target, &self.sources);
        mounts
            .iter()
            .for_each(|it| self.mount_at(&view.place(it.path()), it));
        // An overlay cannot be made of a target that has the early masks in it.
        if let Some(bytes) = view.layer_bytes() {
            layer(self, bytes);
        }
        if !early.is_empty() {
            let mut instead = Self {
                root: self.root.clone(),
                ..Self::default()
            };
            early
                .iter()
                .for_each(|it| instead.mount_at(&view.place(it.path()), it));
            instead.seal();
            let early = early.into_iter().cloned().collect();
            self.list.push(Argument::Masks(early, instead.list));
        }
    }

    /// Makes the sandbox itself a guest's world.
    pub fn furnish(&mut self, system: &System, programs: &Programs, view: &View) {
        for directory in layout::WRITABLE {
            self.writable(system, directory.as_ref(), layout::WRITABLE_BYTES);
        }
        self.contents(programs, view, |arguments, bytes| {
            let (mut with, mut instead) = (Self::default(), Self::default());
            with.push("--bind", &[&overlay::MERGED, &view.target]);
            with.push("--ro-bind", &[&overlay::UPPER, &layout::WRITTEN]);
            instead.writable(system, &view.target, bytes);
            let (with, instead) = (with.list, instead.list);
            match Overlay::of(view) {
                Some(overlay) => arguments.list.push(Argument::Layer {
                    overlay,
                    with,
                    instead,
                }),
                None => arguments.list.extend(instead),
            }
        });
    }

    fn writable(&mut self, system: &System, directory: &Path, bytes: u64) {
        if system.can_size {
            self.push("--size", &[&bytes.to_string()]);
        }
        self.push("--tmpfs", &[&directory]);
    }

    /// Lays out the same world below `root`, all read-only, for a guest that mounts the rest itself.
    pub fn share(&mut self, root: &Path, system: &System, programs: &Programs, view: &View) {
        let outer = std::mem::replace(&mut self.root, root.to_owned());
        self.system(system);
        for directory in layout::WRITABLE.into_iter().chain(["/proc"]) {
            self.push("--dir", &[&self.place(Path::new(directory))]);
        }
        self.contents(programs, view, |arguments, bytes| {
            let request = [
                format!("{bytes} ").as_bytes(),
                view.target.as_os_str().as_bytes(),
            ]
            .concat();
            arguments.mount(&Mount::Text(layout::LAYER_REQUEST.into(), request));
            // Not a plain folder: below `/usr`, the bare target would be there.
            arguments.mount(&Mount::Blank(view.target.clone()));
        });
        self.root = outer;
    }

    fn seal(&mut self) {
        for directory in std::mem::take(&mut self.to_seal) {
            self.push("--remount-ro", &[&directory]);
        }
    }

    pub fn run(mut self, command: &[String]) -> Vec<Argument> {
        self.seal();
        self.push("--", &[]);
        self.list
            .into_iter()
            .chain(command.iter().map(|word| Argument::Word(word.into())))
            .collect()
    }
}

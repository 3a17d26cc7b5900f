//! One QEMU machine for each guest, with a kernel of its own and no network device.
//!
//! QEMU itself runs in bubblewrap, which lays out the guest's whole root, read-only and masked, for
//! QEMU to share. So neither the guest's kernel nor QEMU can write the target or read what is hidden.

mod image;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OnceCell;

pub use self::image::BootImage;
use super::bwrap::{Arguments, Bwrap, BwrapProcess};
use super::{
    Backend, Effort, Guest, GuestSpec, OnPreparation, Preparation, backstop_bytes, caller,
    guest_program,
};
use doublecheck_core::types::{AgentKind, Environment, Hinted, SandboxKind, hinted};
use doublecheck_core::workspace::{files, which};

/// Where QEMU finds the guest's root, and its own inputs.
const SHARE: &str = "/share";
const BOOT: &str = "/boot";
/// A boot under KVM takes under a second.
const KVM_DEADLINE: Duration = Duration::from_secs(5);
/// For the guest's kernel and its cache of the share.
const KERNEL_MIB: u64 = 256;

/// QEMU's package, machine and console. Its `microvm` machine can hang under emulation.
const PLATFORM: (&str, &str, &str) = match cfg!(target_arch = "aarch64") {
    true => ("qemu-system-arm", "virt,gic-version=max", "ttyAMA0"),
    false => ("qemu-system-x86", "q35", "ttyS0"),
};

/// The QEMU backend.
pub struct Vm {
    bwrap: Bwrap,
    qemu: PathBuf,
    image: BootImage,
    kvm: OnceCell<bool>,
}

impl Vm {
    pub fn new(env: &Environment) -> Result<Self> {
        let name = format!("qemu-system-{}", std::env::consts::ARCH);
        let qemu = which(env, &name).and_then(|qemu| qemu.canonicalize().ok()).ok_or_else(|| {
            let fix = format!("install QEMU, as with `sudo apt install {}`, then run `doublecheck prepare-vm`", PLATFORM.0);
            hinted(format!("the vm sandbox needs `{name}`, which is not on PATH"), fix)
        })?;
        Ok(Self {
            bwrap: Bwrap::new(env)?,
            qemu,
            image: BootImage::find(env)?,
            kvm: OnceCell::new(),
        })
    }

    /// QEMU's own surroundings.
    fn process(&self, kvm: bool) -> Arguments {
        let mut arguments = self.bwrap.isolated();
        arguments.bind(&self.image.directory, Path::new(BOOT));
        if let Some(prefix) = self
            .qemu
            .ancestors()
            .nth(2)
            .filter(|prefix| !prefix.starts_with("/usr") && prefix.parent().is_some())
        {
            for part in ["bin", "lib", "share/qemu"]
                .map(|part| prefix.join(part))
                .iter()
                .filter(|part| part.is_dir())
            {
                arguments.bind(part, part);
            }
        }
        if kvm {
            arguments.push("--dev-bind", &[&"/dev/kvm", &"/dev/kvm"]);
        }
        arguments
    }

    /// A machine with no device but its console, which goes to standard error.
    fn machine(&self, kvm: bool, memory_mib: u64, init: &str) -> Vec<String> {
        let (_, machine, console) = PLATFORM;
        let (accel, cpu, cores) = if kvm {
            ("kvm", "host", 2)
        } else {
            ("tcg", "max", 1)
        };
        let words = format!(
            "-nodefaults -no-user-config -display none -nic none -no-reboot \
             -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny \
             -machine {machine} -accel {accel} -cpu {cpu} -smp {cores} -m {memory_mib} \
             -chardev file,id=console,path=/dev/stderr,append=on -serial chardev:console \
             -kernel {BOOT}/kernel -initrd {BOOT}/initramfs -append"
        );
        // At this level the kernel says nothing but why it panics.
        let command_line = format!(
            "console={console} quiet loglevel=1 printk.time=0 panic=-1 hostname=doublecheck -- {init}"
        );
        [self.qemu.to_string_lossy().into_owned()]
            .into_iter()
            .chain(words.split(' ').map(String::from))
            .chain([command_line])
            .collect()
    }

    /// Opening `/dev/kvm` proves nothing: under nested virtualisation a guest may still die. So the
    /// answer comes from a boot, and holds until the host's kernel or QEMU changes.
    async fn kvm_works(&self) -> Result<bool> {
        if File::options()
            .read(true)
            .write(true)
            .open("/dev/kvm")
            .is_err()
        {
            return Ok(false);
        }
        let qemu = self.qemu.metadata()?;
        let host = rustix::system::uname();
        let setting = format!(
            "{:?} {:?} {} {:?}",
            host.release(),
            host.nodename(),
            qemu.len(),
            qemu.modified()?
        );
        let answer = |works: bool| format!("doublecheck-kvm 1\n{setting}\n{works}\n");
        let file = self.image.directory.join("kvm");
        let remembered = files::read_text(&file, 4096).unwrap_or_default();
        if let Some(works) = [true, false]
            .into_iter()
            .find(|works| remembered == answer(*works))
        {
            return Ok(works);
        }
        let process = self
            .bwrap
            .spawn(self.process(true).run(&self.machine(true, KERNEL_MIB, "")))?;
        let works = process
            .end(KVM_DEADLINE)
            .await
            .contains("doublecheck-booted");
        // Unsaved, it is just found out again.
        let _ = files::write_atomic(&file, answer(works).as_bytes());
        Ok(works)
    }

    async fn kvm(&self) -> Result<bool> {
        self.kvm.get_or_try_init(|| self.kvm_works()).await.copied()
    }

    async fn boot(&self, spec: &GuestSpec) -> Result<Guest> {
        let kvm = self.kvm().await?;
        let mut arguments = self.process(kvm);
        self.bwrap
            .share_root(&mut arguments, Path::new(SHARE), spec)?;
        let memory_mib = KERNEL_MIB + (backstop_bytes(&spec.limits, spec.view.layer_bytes()) >> 20);
        let (uid, gid) = caller();
        let mut command = self.machine(
            kvm,
            memory_mib,
            &format!("{} boot {uid} {gid}", guest_program()),
        );
        let devices = format!(
            "-fsdev local,id=share,path={SHARE},security_model=none,readonly=on,multidevs=remap \
             -device virtio-9p-pci,fsdev=share,mount_tag=share \
             -chardev stdio,id=stream,signal=off -device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=stream,nr=1"
        );
        command.extend(devices.split(' ').map(String::from));
        // A serial port does not pass on the end of its stream, and there is nothing to save.
        let Guest { stream, teardown } =
            BwrapProcess::into_guest(self.bwrap.spawn(arguments.run(&command))?, Duration::ZERO)?;
        Ok(Guest {
            stream,
            teardown: teardown.map(|said| said.map(with_fix)).boxed(),
        })
    }
}

/// What QEMU or the kernel says rarely tells a user what to do.
fn with_fix(said: anyhow::Error) -> anyhow::Error {
    let text = said.to_string();
    // A panic goes on with the processor's state.
    let cause = text.split(" CPU: ").next().unwrap_or_default();
    match said.is::<Hinted>() {
        true => said,
        false => hinted(
            cause,
            "if the kernel or the initramfs is at fault, `doublecheck prepare-vm` makes them anew",
        ),
    }
}

impl Backend for Vm {
    fn kind(&self) -> SandboxKind {
        SandboxKind::Vm
    }

    fn agent_version(&self, agent: AgentKind) -> Result<String> {
        self.bwrap.agent_version(agent)
    }

    fn runs_host_programs(&self) -> bool {
        true
    }

    fn toolchain_notes(&self, spec: &GuestSpec) -> Result<Vec<String>> {
        self.bwrap.toolchain_notes(spec)
    }

    fn prepare<'a>(
        &'a self,
        _effort: Effort,
        tell: &'a OnPreparation,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            if !self.kvm().await? {
                tell(Preparation::Note("KVM does not work here, so machines run in software emulation, many times slower".into()));
            }
            Ok(())
        }
        .boxed()
    }

    fn start<'a>(&'a self, spec: &'a GuestSpec) -> BoxFuture<'a, Result<Guest>> {
        self.boot(spec).boxed()
    }
}

//! The vm sandbox, in real QEMU: the conformance suite, and what only a machine has.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use doublecheck_testbed::{Agent, Gate, Reply, TestEnv, json};

use crate::inspector::{finding, finds};
use crate::probe::probe;
use crate::sandbox::conformance;
use crate::setup_errors::refused;
use crate::workflow::{bash, copy_from_repository};

conformance!(suite, TestEnv::sample().in_vm());
// Those in which the user's id plays a part.
conformance!(
    unprivileged,
    TestEnv::sample().in_vm().unprivileged(),
    target::the_live_target_is_readable_and_not_writable,
    target::git_works_in_a_linked_worktree,
    layer::writes_come_back_in_a_layer_and_never_reach_the_target,
    secrets::the_agent_has_no_privileges,
    secrets::secrets_and_earlier_reports_are_hidden,
    limits::killing_the_host_leaves_nothing,
);

fn qemu() -> String {
    format!("qemu-system-{}", std::env::consts::ARCH)
}

fn expect_it_completes_the_fixture(agent: Agent) {
    let env = TestEnv::new().in_vm();
    copy_from_repository(&["fixtures/planted"], env.root());
    bash(&env, "cp -R ../fixtures/planted/{.agents,src} .").expect_code(0);
    finds(
        &env,
        json!([finding("src/config.js", "env.DATABASE_URL ||")]),
    );
    env.check_with(agent, &["--fail-on", "high"]).expect_code(1);
    let run = env.last_run();
    assert_eq!(run.json()["sandbox"], "vm");
    let check = run.check("no-silent-fallbacks");
    assert_eq!(
        [&check["findings"][0]["line"], &check["coverage"]["seen"]],
        [3, 2]
    );
}

#[test]
fn claude_completes_the_fixture() {
    expect_it_completes_the_fixture(Agent::Claude);
}

#[test]
fn codex_completes_the_fixture() {
    expect_it_completes_the_fixture(Agent::Codex);
}

#[test]
fn the_machine_has_its_own_kernel_and_no_network_device() {
    let boot_id = "/proc/sys/kernel/random/boot_id";
    // The bus shows a device even where the kernel has no driver for it.
    let script = format!("cat {boot_id}; cut -f2 /proc/bus/pci/devices");
    let seen = probe(&TestEnv::sample().in_vm(), &[], &script);
    let (boot, devices) = seen.split_once('\n').unwrap();
    let hosts = fs::read_to_string(boot_id).unwrap();
    assert!(
        boot.len() == hosts.trim().len() && boot != hosts.trim(),
        "{boot}"
    );
    // q35's host bridge, LPC, SATA and SMBus, and the host bridge of Arm's `virt`.
    let chipset = ["808629c0", "80862918", "80862922", "80862930", "1b360008"];
    let added: Vec<_> = devices.lines().filter(|id| !chipset.contains(id)).collect();
    // virtio's 9p and serial port.
    assert_eq!(added, ["1af41009", "1af41003"]);
}

#[test]
fn qemu_itself_can_neither_write_the_target_nor_read_what_is_hidden() {
    let env = TestEnv::sample().in_vm();
    env.write(".gitignore", ".env\n").write(".env", "planted");
    let looked = Gate::default();
    let reply = Reply::say("Go on.").after(&looked);
    env.model.script(move |_| reply.clone());
    let mut host = env.stand_in("pass").spawn(["check"]);
    host.wait_until("the agent is at work", || !env.model.requests().is_empty());

    let is_qemu = |command: &str| command.split(' ').next().unwrap().ends_with(&qemu());
    let processes = env.processes();
    let machine = processes
        .iter()
        .find(|process| is_qemu(&process.command))
        .unwrap();
    let root = format!("/proc/{}/root", machine.pid);
    let target = format!("{root}/share{}", env.target().display());
    assert_eq!(fs::read(format!("{target}/.gitignore")).unwrap(), b".env\n");
    assert!(fs::read(format!("{target}/.env")).is_err());
    assert!(fs::write(format!("{target}/new"), "").is_err());
    assert!(!fs::exists(format!("{root}{}", env.home().display())).unwrap());
    assert_eq!(machine.status("CapEff").unwrap(), "0000000000000000");
    assert_eq!(machine.status("Seccomp").unwrap(), "2");
    looked.open();
    host.wait().expect_code(0);
}

#[test]
fn whether_kvm_works_is_found_out_once_and_emulation_is_said() {
    let env = TestEnv::sample().in_vm();
    let file = env.vm_image().join("kvm");
    let stale = "doublecheck-kvm 1\nanother host\ntrue\n";
    env.write(&file, stale).stand_in("pass");
    let opens = File::options()
        .read(true)
        .write(true)
        .open("/dev/kvm")
        .is_ok();
    let [first, second] = [(); 2].map(|()| {
        let output = env.run(["check", "--no-cache"]).expect_code(0);
        let answer = env.read(&file);
        assert_eq!(answer != stale, opens, "{answer}");
        let emulated = !opens || answer.ends_with("\nfalse\n");
        let notices = output.stderr.matches("software emulation").count();
        assert_eq!(notices, usize::from(emulated), "{output}");
        // Each answer is saved as a new file.
        let saved = file.metadata().unwrap();
        (saved.ino(), saved.modified().unwrap())
    });
    assert_eq!(first, second);
}

#[test]
fn a_missing_kernel_is_one_error_and_no_fallback() {
    refused(
        &TestEnv::sample(),
        &["--sandbox", "vm"],
        &["no kernel", "doublecheck prepare-vm"],
    );
}

#[test]
fn a_missing_qemu_is_one_error_and_no_fallback() {
    let env = TestEnv::sample().in_vm();
    refused(
        env.hide_program(&qemu()),
        &[],
        &[&qemu(), "apt install qemu-system-"],
    );
}

#[test]
fn a_damaged_image_is_one_error_and_no_fallback() {
    for file in ["kernel", "initramfs"] {
        let env = TestEnv::sample().in_vm();
        env.add_check("second", "Another standard.")
            .write(env.vm_image().join(file), "damaged");
        refused(&env, &[], &["doublecheck prepare-vm"]);
    }
}

#[test]
fn doctor_names_the_command_that_prepares_the_machine() {
    let output = TestEnv::sample()
        .run(["doctor", "--sandbox", "vm"])
        .expect_code(1);
    let said = "problem  sandbox vm: the vm sandbox has no kernel yet\n         fix: run `doublecheck prepare-vm`";
    assert!(output.stdout.contains(said), "{output}");
}

#[test]
fn doctor_tries_no_agent_in_a_machine_that_is_not_chosen() {
    let env = TestEnv::sample().in_vm();
    let output = env.run(["doctor", "--sandbox", "bwrap"]).expect_code(0);
    assert!(
        output.stdout.contains("ok       sandbox vm: starts"),
        "{output}"
    );
    assert!(
        output.stdout.contains("claude in bwrap") && !output.stdout.contains(" in vm"),
        "{output}"
    );
}

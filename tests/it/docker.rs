//! `--sandbox docker`, on the private dockerd of `scripts/test`.

use std::fs;
use std::os::unix::fs::symlink;

use doublecheck_testbed::{
    Agent, Engine, GUEST_IMAGE, Gate, Output, Reply, Signal, TestEnv, Value, json, quote,
    wait_until, write_report,
};
use sha2::{Digest, Sha256};

use crate::inspector::finding;
use crate::sandbox::conformance;
use crate::workflow::copy_from_repository;

conformance!(caller, TestEnv::sample().docker());
conformance!(unprivileged, TestEnv::sample().docker().unprivileged());

fn completes_the_fixture(agent: Agent) {
    let env = TestEnv::new().docker().unprivileged();
    copy_from_repository(&["fixtures/planted"], env.root());
    fs::rename(env.root().join("fixtures/planted"), env.target()).unwrap();
    let found = json!([finding("src/config.js", "env.DATABASE_URL ||")]);
    env.model.run_commands([
        format!("cat {}/src/*.js", env.target().display()),
        "for p in git rg node curl wget; do $p --version >/dev/null && echo has-$p; done".into(),
        write_report("# Report\n\nOne fault.\n", found),
    ]);
    env.check_with(agent, &["--fail-on", "high"]).expect_code(1);
    let check = env.last_run().check("no-silent-fallbacks");
    assert_eq!(
        [&check["findings"][0]["line"], &check["coverage"]["seen"]],
        [3, 2]
    );
    let tools = &env.model.requests().pop().unwrap().outputs[1];
    assert_eq!(tools.matches("has-").count(), 5, "{tools}");
    assert_eq!(env.containers(), [""; 0]);
}

#[test]
fn real_claude_completes_the_fixture() {
    completes_the_fixture(Agent::Claude);
}

#[test]
fn real_codex_completes_the_fixture() {
    completes_the_fixture(Agent::Codex);
}

#[test]
fn the_image_pins_the_agents_that_are_tested() {
    for name in ["CLAUDE_VERSION=", "CODEX_VERSION="] {
        let pin = |text: &'static str| text.split_once(name).unwrap().1.lines().next();
        assert_eq!(
            pin(include_str!("../../Dockerfile.guest")),
            pin(include_str!("../../scripts/lib/common.sh"))
        );
    }
}

#[test]
fn the_image_is_built_on_first_use_and_once() {
    let (env, engine) = (TestEnv::sample().docker(), Engine::private());
    let built = || {
        engine.docker(&[
            "images",
            "--format",
            "{{.Repository}}:{{.Tag}}",
            "doublecheck-guest",
        ])
    };
    for name in built().lines() {
        engine.docker(&["rmi", "--no-prune", name]);
    }
    env.unset("DOUBLECHECK_GUEST_IMAGE");
    let version = concat!("doublecheck-guest:", env!("CARGO_PKG_VERSION"));
    env.run(["check"])
        .expect_code(0)
        .expect_stderr(&format!("building {version}"));
    env.last_run().expect_status("errors", "clean");
    // With no network, it can only have come from the layers of the checkout's own build.
    let id = |name: &str| engine.docker(&["inspect", "--format", "{{.Id}}", name]);
    assert_eq!(id(&built()), id(GUEST_IMAGE));
    let again = env.run(["check", "--no-cache"]).expect_code(0);
    assert!(!again.stderr.contains("building"), "{again}");
}

#[test]
fn the_engine_reports_a_locked_down_container_and_none_after_a_crash() {
    let (env, engine) = (TestEnv::sample().docker().unprivileged(), Engine::private());
    let never = Gate::default();
    let held = Reply::say("Done.").after(&never);
    env.model.script(move |_| held.clone());
    env.stand_in("pass");
    let mut host = env.spawn(["check", "--memory", "512MiB"]);
    host.wait_until("the agent is at work", || !env.model.requests().is_empty());
    let inspected = engine.docker(&["inspect", &env.containers()[0]]);
    let container = &serde_json::from_str::<Value>(&inspected).unwrap()[0];
    for (field, value) in [
        ("NetworkMode", json!("none")),
        ("ReadonlyRootfs", json!(true)),
        ("Privileged", json!(false)),
        ("CapDrop", json!(["ALL"])),
        ("CapAdd", json!(null)),
        ("SecurityOpt", json!(["no-new-privileges", "label=disable"])),
        ("Memory", json!(1536 << 20)),
        ("PidsLimit", json!(1024)),
        ("AutoRemove", json!(true)),
    ] {
        assert_eq!(container["HostConfig"][field], value, "{field}");
    }
    let mounts = container["Mounts"].as_array().unwrap();
    assert!(
        mounts.iter().all(|mount| mount["RW"] == false),
        "{mounts:?}"
    );
    assert!(
        mounts
            .iter()
            .any(|mount| mount["Destination"] == json!(env.target()))
    );
    let mut id = env.program("sh");
    id.args(["-c", "printf %s:%s $(id -u) $(id -g)"]);
    assert_eq!(container["Config"]["User"], env.start(id).wait().stdout);
    let owner = container["Config"]["Labels"]["doublecheck.owner"].as_str();
    assert!(owner.unwrap().ends_with(&format!("/{}", host.pid())));
    assert!(!inspected.contains("made-up"));

    host.signal(Signal::KILL);
    host.wait();
    wait_until("the container is gone", || env.containers().is_empty());
}

#[test]
fn the_next_run_removes_what_a_dead_one_never_started() {
    let (env, engine) = (TestEnv::sample().docker(), Engine::private());
    let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let create = |machine: &str, pid: u32| {
        let label = format!("doublecheck.owner={}/{pid}", machine.trim());
        let volume = format!("{}:/target:ro", env.target().display());
        engine.docker(&[
            "create",
            "--label",
            &label,
            "--volume",
            &volume,
            GUEST_IMAGE,
        ])
    };
    // Above Linux's highest process id.
    let dead = 5_000_000;
    create(&machine, dead);
    let mut kept = [
        create(&machine, std::process::id()),
        create("another-machine", dead),
    ];
    env.stand_in("pass").run(["check"]).expect_code(0);
    let mut left = env.containers();
    left.sort();
    kept.sort();
    assert_eq!(left, kept);
}

/// Runs a check in a mount namespace that has bubblewrap's `mounts`, and none of the machine's sockets.
fn check_among(env: &TestEnv, mounts: &[&str]) -> Output {
    let mut bwrap = env.program("bwrap");
    bwrap
        .args(["--dev-bind", "/", "/", "--tmpfs", "/run"])
        .args(mounts);
    bwrap.arg(env.binary()).args(["check", "--no-cache"]);
    env.start(bwrap).wait()
}

#[track_caller]
fn expect_one_error(env: &TestEnv, output: Output, cause: &str, fix: &str) {
    let output = output
        .expect_code(2)
        .expect_stderr(cause)
        .expect_stderr(fix);
    assert_eq!(output.stderr.matches("error:").count(), 1, "{output}");
    assert!(
        env.model.requests().is_empty() && env.runs().is_empty(),
        "{output}"
    );
    assert_eq!(env.containers(), [""; 0]);
}

#[test]
fn the_engine_is_found_at_each_usual_socket() {
    let (env, engine) = (TestEnv::sample().docker(), Engine::private());
    env.stand_in("pass")
        .unset("DOCKER_HOST")
        .set("XDG_RUNTIME_DIR", env.root().join("run"));
    expect_one_error(
        &env,
        check_among(&env, &[]),
        "no container engine",
        "set DOCKER_HOST",
    );
    for place in [
        "run/docker.sock",
        "run/podman/podman.sock",
        "home/.docker/run/docker.sock",
        "home/.colima/default/docker.sock",
    ] {
        let link = env.root().join(place);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(&engine.socket, &link).unwrap();
        check_among(&env, &[]).expect_code(0);
        fs::remove_file(link).unwrap();
    }
    let socket = engine.socket.to_str().unwrap();
    check_among(&env, &["--symlink", socket, "/run/docker.sock"]).expect_code(0);
}

#[test]
fn docker_host_comes_before_a_context_and_neither_falls_back() {
    let (env, engine) = (TestEnv::sample().docker(), Engine::private());
    let stopped = format!("unix://{}/stopped.sock", env.root().display());
    for (name, host) in [("live", engine.host()), ("stopped", stopped.clone())] {
        let id = hex::encode(Sha256::digest(name));
        let meta = json!({"Name": name, "Endpoints": {"docker": {"Host": host}}});
        env.write(
            format!("../home/.docker/contexts/meta/{id}/meta.json"),
            meta.to_string(),
        );
    }
    env.write(
        "../home/.docker/config.json",
        r#"{"currentContext": "live"}"#,
    );
    // Bubblewrap and the current context would both work.
    env.stand_in("pass").set("DOCKER_HOST", &stopped);
    expect_one_error(&env, check_among(&env, &[]), "stopped.sock", "start Docker");
    env.unset("DOCKER_HOST").set("DOCKER_CONTEXT", "stopped");
    expect_one_error(&env, check_among(&env, &[]), "stopped.sock", "start Docker");
    env.set("DOCKER_CONTEXT", "unknown");
    expect_one_error(
        &env,
        check_among(&env, &[]),
        "`unknown`",
        "docker context ls",
    );
    env.unset("DOCKER_CONTEXT");
    check_among(&env, &[]).expect_code(0);
}

#[test]
fn an_engine_that_does_not_see_the_target_is_an_error_and_creates_nothing() {
    for in_git in [true, false] {
        let env = TestEnv::sample().docker();
        if !in_git {
            fs::remove_dir_all(env.path(".git")).unwrap();
        }
        env.stand_in("pass")
            .write("../other/src/config.js", "Another checkout.");
        let [target, empty, absent, other] = ["target", "empty", "empty/absent", "other"]
            .map(|name| format!("{}/{name}", env.root().display()));
        fs::create_dir(&empty).unwrap();
        for place in [&absent, &empty, &other] {
            let mounts = [
                "--tmpfs", &empty, "--bind", &target, place, "--chdir", place,
            ];
            expect_one_error(
                &env,
                check_among(&env, &mounts),
                " see ",
                "share the target",
            );
        }
        let entries = [&empty, &other].map(|dir| fs::read_dir(dir).unwrap().count());
        assert_eq!(entries, [0, 1]);
        check_among(&env, &[]).expect_code(0);
    }
}

#[test]
fn the_users_own_image_is_never_pulled() {
    let env = TestEnv::sample().docker();
    // A pull would get no further than the daemon's own empty network, and fail in other words.
    env.set("DOUBLECHECK_GUEST_IMAGE", "localhost/absent:1");
    expect_one_error(
        &env,
        env.run(["check"]),
        "no image `localhost/absent:1`",
        "never pulled",
    );
    let doctor = env.run(["doctor"]).to_string();
    assert!(doctor.contains("never pulled"), "{doctor}");
}

#[test]
fn an_image_of_another_protocol_or_with_no_supervisor_is_refused() {
    let env = TestEnv::sample().docker();
    let newer = "#!/bin/sh\necho doublecheck-guest 9999\nexec cat >/dev/null\n";
    env.set(
        "DOUBLECHECK_GUEST_IMAGE",
        Engine::private().image_with("doublecheck-guest", newer),
    );
    expect_one_error(
        &env,
        env.run(["check"]),
        "9999",
        "rebuild the guest's image",
    );
    env.set("DOUBLECHECK_GUEST_IMAGE", "doublecheck-test:debian");
    expect_one_error(
        &env,
        env.run(["check"]),
        "not a doublecheck guest",
        "Dockerfile.guest",
    );
}

#[test]
fn a_file_system_inside_the_target_is_read_only_too() {
    let env = TestEnv::sample().docker();
    // The script has mounted it, where the daemon sees it.
    let target = Engine::private().socket.with_file_name("target");
    env.write(target.join("mounted/notes.txt"), "on another file system\n");
    let target = target.to_str().unwrap();
    env.stand_in(&format!(
        r#"TARGET={}; pass "$(cd "$TARGET/mounted"; cat notes.txt; touch new 2>&1)""#,
        quote(target)
    ));
    env.run([
        "check",
        "--target",
        target,
        "--checks-dir",
        ".agents/checks",
        "--output",
        ".doublecheck",
    ])
    .expect_code(0);
    let report = env.last_run().report("errors");
    assert!(
        report.contains("on another file system") && report.contains("Read-only file system"),
        "{report}"
    );
}

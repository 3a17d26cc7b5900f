//! `doctor` and `init`.

use doublecheck_testbed::{ANTHROPIC_KEY, OPENAI_KEY, TestEnv, Value};

/// Runs `doctor`, and gives what it says of `subject`.
#[track_caller]
pub fn diagnose(env: &TestEnv, subject: &str, code: i32) -> Vec<Value> {
    let output = env.run(["doctor", "--format", "json"]).expect_code(code);
    let all: Vec<Value> = serde_json::from_str(&output.stdout).unwrap();
    all.into_iter()
        .filter(|diagnosis| diagnosis["subject"] == subject)
        .collect()
}

#[track_caller]
pub fn expect_problem(env: &TestEnv, subject: &str, cause: &str, fix: &str) {
    let said = diagnose(env, subject, 1);
    let problem = said
        .iter()
        .find(|diagnosis| diagnosis["health"] == "problem")
        .unwrap_or_else(|| panic!("no problem among {said:#?}"));
    assert!(
        problem["detail"].as_str().unwrap().contains(cause),
        "{problem}"
    );
    assert!(problem["fix"].as_str().unwrap().contains(fix), "{problem}");
}

#[test]
fn doctor_starts_the_real_agents_and_prints_no_credential() {
    let env = TestEnv::sample();
    let output = env.run(["doctor"]).expect_code(0);
    for line in [
        "ok       claude in bwrap: 2.",
        "ok       codex in bwrap: codex-cli",
        "ok       claude credential: calls go to http://127.0.0.1:",
    ] {
        assert!(output.stdout.contains(line), "{}", output.stdout);
    }
    let said = output.stdout + &output.stderr;
    assert!(!said.contains(ANTHROPIC_KEY) && !said.contains(OPENAI_KEY));
    assert!(env.model.requests().is_empty());
    assert_eq!(env.git(["status", "--porcelain", "--ignored"]), "");
}

#[test]
fn doctor_gives_the_fix_for_each_problem() {
    let env = TestEnv::sample();
    env.write_program(
        env.root().join("bin/claude"),
        "#!/bin/sh\necho 'no such shim' >&2; exit 3",
    );
    expect_problem(
        &env,
        "claude in bwrap",
        "exit 3: no such shim",
        "install it again",
    );
    env.hide_program("claude");
    expect_problem(&env, "claude in bwrap", "not on PATH", "npm install");
    env.unset("ANTHROPIC_API_KEY");
    expect_problem(
        &env,
        "claude credential",
        "no credential",
        "claude setup-token",
    );
    env.add_check("broken", "---\nseverity: huge\n---\nText.");
    expect_problem(&env, "checks", "broken.md:2", "doublecheck checks");
    env.write("doublecheck.toml", "fail_on = 'soon'");
    expect_problem(&env, "config", "line 1", "that line");
    env.write_program(
        env.root().join("bin/bwrap"),
        "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
    );
    expect_problem(&env, "sandbox bwrap", "uid map", "sysctl");
}

#[test]
fn a_missing_part_that_is_not_asked_for_is_no_problem() {
    let env = TestEnv::sample();
    env.unset("OPENAI_API_KEY");
    assert_eq!(diagnose(&env, "codex credential", 0)[0]["health"], "unused");
    env.run(["doctor", "--agent", "codex"]).expect_code(1);
}

#[test]
fn what_init_writes_is_ready_to_run() {
    let env = TestEnv::sample();
    env.git(["rm", "-rq", ".agents"]);
    let output = env.run(["init"]).expect_code(0);
    assert!(
        output.stdout.contains("next: `doublecheck doctor`"),
        "{}",
        output.stdout
    );
    // Every commented-out setting is a valid one.
    let config = env.read("doublecheck.toml");
    let uncommented: Vec<_> = config
        .lines()
        .map(|line| {
            line.strip_prefix("# ")
                .filter(|rest| rest.contains(" = "))
                .unwrap_or(line)
        })
        .collect();
    for config in [config.clone(), uncommented.join("\n")] {
        let output = env
            .write("doublecheck.toml", config)
            .run(["check"])
            .expect_code(0);
        assert!(!output.stderr.contains("warning"), "{}", output.stderr);
        env.last_run().expect_status("no-silent-fallbacks", "clean");
    }
}

#[test]
fn init_overwrites_nothing_and_follows_no_link() {
    let env = TestEnv::new();
    let outside = env.root().join("outside.toml");
    std::os::unix::fs::symlink(&outside, env.path("doublecheck.toml")).unwrap();
    env.add_check("no-silent-fallbacks", "Mine.");
    let output = env.run(["init"]).expect_code(0);
    assert_eq!(
        output.stdout.matches("kept ").count(),
        2,
        "{}",
        output.stdout
    );
    assert_eq!(env.read(".agents/checks/no-silent-fallbacks.md"), "Mine.");
    assert!(!outside.exists());
}

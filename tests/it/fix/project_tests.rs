//! The project's tests in the sandbox, without a patch and with it.

use super::*;

/// A project with these test commands, in which `mended` says whether the patch is there.
fn tested_by(commands: &[&str]) -> TestEnv {
    let env = planted();
    let mended = "mended() { grep -q 'no accounts' src/accounts.js; }";
    let commands = Vec::from_iter(commands.iter().map(|it| format!("{mended}\n{it}")));
    let config = format!("[test]\ntimeout_secs = 5\ncommands = {}\n", json!(commands));
    env.write("doublecheck.toml", config).commit("Test");
    env
}

#[track_caller]
fn expect(env: &TestEnv, tests: &str, reason: &str) {
    check(env, &[], 1);
    let is_worse = tests == "worse";
    let fix = outcomes(env, &[&id_in(env, ACCOUNTS)], is_worse.into()).remove(0);
    let said = &fix[if is_worse { "reason" } else { "tests_reason" }];
    assert_eq!(fix["tests"], tests, "{fix:#}");
    assert!(
        said.as_str().unwrap_or_default().contains(reason),
        "{fix:#}"
    );
    assert_eq!(changed_files(env), "");
}

#[test]
fn failures_are_compared_by_their_names() {
    let (a, b) = ("echo FAILED t.py::test_a", "echo FAILED t.py::test_b");
    for (commands, tests, reason) in [
        (
            &[&*format!("{a}; mended || {b}; false")][..],
            "no-worse",
            "",
        ),
        (
            &[&format!("mended && {a} || {b}; false")],
            "worse",
            "a test that passed before",
        ),
        (
            &[&format!("mended || {a}; false")],
            "worse",
            "without naming a test",
        ),
        (&[&format!("{a}; false"), "! mended"], "worse", "! mended"),
        (&["mended"], "passed", ""),
    ] {
        expect(&tested_by(commands), tests, reason);
    }
}

#[test]
fn a_suite_that_cannot_run_without_the_patch_is_not_run() {
    for (commands, reason) in [
        (
            &["true", "no-such-runner"][..],
            "could not start (exit 127)",
        ),
        (
            &["echo 'error: failed to get `serde`'; exit 101"],
            "failed to get `serde`",
        ),
        (
            &["echo 'ERROR tests/test_a.py - ImportError'; exit 2"],
            "without naming a test",
        ),
        (
            &["echo 'not ok 1 - /a/b.test.js'; exit 1"],
            "without naming a test",
        ),
        (&["mended || sleep 600"], "timed out after 5 s"),
    ] {
        expect(&tested_by(commands), "not-run", reason);
    }
}

#[test]
fn a_suite_that_ran_and_now_cannot_is_worse() {
    expect(
        &tested_by(&["! mended || no-such-runner"]),
        "worse",
        "could not start",
    );
    expect(&tested_by(&["! mended || sleep 600"]), "worse", "timed out");
}

#[test]
fn the_commands_share_a_layer_and_reach_nothing_of_the_host() {
    let env = planted();
    let outside = env.root().join("outside");
    let commands = [
        format!("touch built; touch {}; true", outside.display()),
        "test -f built".into(),
    ];
    env.write(
        "doublecheck.toml",
        format!("[test]\ncommands = {}\n", json!(commands)),
    );
    expect(env.commit("Test"), "passed", "");
    assert!(!outside.exists());
}

#[test]
fn a_detected_command_runs_and_its_output_reaches_the_second_try() {
    let env = planted();
    let recipe = "@! grep 'no accounts' src/accounts.js || { expr 4000 + 321; false; }";
    env.write("Makefile", format!("test:\n\t{recipe}\n"));
    expect(env.commit("Test"), "worse", "`make test`");
    let second = fixers(&env).into_iter().find(is_second_try).unwrap();
    assert!(second.prompt.contains("4321"), "{}", second.prompt);
}

#[test]
fn the_run_without_a_patch_is_made_once_for_all_findings() {
    let env = tested_by(&["od -An -N8 -tx8 /dev/urandom; exit 127"]);
    check(&env, &[], 1);
    let fixes = outcomes(&env, &[], 0);
    assert!(fixes[0]["tests_reason"].is_string());
    assert_eq!(fixes[0]["tests_reason"], fixes[1]["tests_reason"]);
}

//! `init --git-hook` and `.pre-commit-hooks.yaml`, with real git and the real pre-commit.

use std::os::unix::fs::symlink;

use doublecheck_testbed::{Output, SAMPLE_PATH, TestEnv, tools};

use crate::probe::probe;
use crate::staged::{FAULT, flags_the_fault, stage};

const HOOK: &str = ".git/hooks/pre-commit";

fn project() -> TestEnv {
    let env = TestEnv::sample();
    let user = "[user]\nname = Test\nemail = test@example.invalid\n";
    flags_the_fault(env.write(env.home().join(".gitconfig"), user));
    env
}

fn install(env: &TestEnv, flags: &[&str]) -> String {
    env.run([&["init", "--git-hook"], flags].concat())
        .expect_code(0)
        .stdout
}

fn commit_in(env: &TestEnv, folder: &str, flags: &[&str]) -> Output {
    let mut git = env.program("git");
    git.args(["-C", folder, "commit", "--message", "Try"])
        .args(flags);
    env.start(git).wait()
}

#[test]
fn a_commit_is_stopped_until_its_fault_is_mended_and_staged() {
    let env = project();
    install(&env, &[]);
    stage(&env, "a.js", FAULT);
    env.write("a.js", "mended();\n");
    commit_in(&env, ".", &[])
        .expect_code(1)
        .expect_stderr("Fault in swallow();");
    env.git(["add", "a.js"]);
    env.write("a.js", FAULT);
    commit_in(&env, ".", &[]).expect_code(0);
    assert_eq!(env.git(["show", "HEAD:a.js"]), "mended();");
}

#[test]
fn the_configs_severity_decides_what_stops_a_commit() {
    let env = project();
    install(&env, &[]);
    env.write(
        env.home().join(".config/doublecheck/config.toml"),
        "fail_on = 'critical'\n",
    );
    stage(&env, "a.js", FAULT);
    commit_in(&env, ".", &[])
        .expect_code(0)
        .expect_stderr("Fault in swallow();");
}

#[test]
fn commit_all_and_commit_path_are_judged_by_what_they_would_commit() {
    let env = project();
    env.write("a.js", "a();\n").commit("More");
    install(&env, &[]);
    env.write(SAMPLE_PATH, FAULT).write("a.js", "b();\n");
    for flags in [["--all"], [SAMPLE_PATH]] {
        commit_in(&env, "src", &[]).expect_code(1);
        commit_in(&env, ".", &flags)
            .expect_code(1)
            .expect_stderr("Fault in swallow();");
    }
    env.git(["add", SAMPLE_PATH]);
    commit_in(&env, ".", &["a.js"]).expect_code(0);
}

#[test]
fn an_agents_git_reads_the_index_that_is_being_committed() {
    let env = project();
    env.set("GIT_INDEX_FILE", env.path(".git/next-index.lock"))
        .git(["read-tree", "HEAD"]);
    stage(&env, "a.js", "a();\n");
    let script = r#"git -C "$TARGET" status --short"#;
    assert_eq!(probe(&env, &["--staged"], script), "A  a.js");
}

#[test]
fn one_hook_serves_every_worktree_and_each_project_of_a_repository() {
    let env = project();
    env.write("it's/.agents/checks/own.md", "Flag swallowed errors.")
        .commit("Second project");
    env.git(["worktree", "add", "--quiet", "../linked"]);
    install(&env, &["--target", "../linked/it's"]);
    env.write("../linked/it's/a.js", "a();\n")
        .git(["-C", "../linked", "add", "."]);
    env.write("../linked/it's/a.js", FAULT);
    commit_in(&env, "../linked", &["--all"])
        .expect_code(1)
        .expect_stderr("Fault in swallow();");
    assert!(install(&env, &[]).starts_with("updated"));
    assert_eq!(env.read(HOOK).matches("check --staged").count(), 2);
}

#[test]
fn the_hook_goes_where_hooks_path_says() {
    let env = project();
    env.git(["config", "core.hooksPath", "tools/hooks"]);
    install(&env, &[]);
    assert!(env.path("tools/hooks/pre-commit").exists() && !env.path(HOOK).exists());
    stage(&env, "a.js", FAULT);
    commit_in(&env, ".", &[])
        .expect_code(1)
        .expect_stderr("Fault in swallow();");

    env.git(["config", "core.hooksPath", "~/hooks"]);
    env.run(["init", "--git-hook"])
        .expect_code(0)
        .expect_stderr("every repository that shares");
    assert!(env.home().join("hooks/pre-commit").exists());
    env.git(["config", "core.hooksPath", "/dev/null"]);
    env.run(["init", "--git-hook"])
        .expect_code(2)
        .expect_stderr("git's hooks are off");
}

#[test]
fn installing_twice_changes_nothing_and_a_users_hook_is_never_touched() {
    let env = project();
    assert!(install(&env, &[]).starts_with("wrote"));
    let written = env.read(HOOK);
    assert!(install(&env, &[]).contains("is up to date") && env.read(HOOK) == written);
    assert!(install(&env, &["--remove"]).starts_with("removed") && !env.path(HOOK).exists());

    let own = "#!/bin/sh\nmake lint\n";
    env.write_program(HOOK, own);
    env.run(["init", "--git-hook"])
        .expect_code(2)
        .expect_stderr("check --staged --fail-on-findings");
    install(&env, &["--remove"]);
    assert_eq!(env.read(HOOK), own);
    TestEnv::new()
        .run(["init", "--git-hook"])
        .expect_code(2)
        .expect_stderr("git init");
}

#[test]
fn pre_commit_runs_the_published_hook() {
    let env = project();
    symlink(env.binary(), env.root().join("bin/doublecheck")).unwrap();
    env.write(
        "../hooks/.pre-commit-hooks.yaml",
        include_str!("../../.pre-commit-hooks.yaml"),
    );
    for args in [
        &["init", "--quiet"][..],
        &["add", "."],
        &["commit", "--message", "Hooks"],
    ] {
        env.git([&["-C", "../hooks"], args].concat());
    }
    let config = format!(
        "repos:\n- repo: {}\n  rev: '{}'\n  hooks:\n  - id: doublecheck\n",
        env.root().join("hooks").display(),
        env.git(["-C", "../hooks", "rev-parse", "HEAD"])
    );
    env.write(".pre-commit-config.yaml", config)
        .commit("Use pre-commit");
    let mut pre_commit = env
        .set("PYTHONPATH", tools().join("pre-commit"))
        .program("/usr/bin/python3");
    pre_commit.args(["-m", "pre_commit", "install"]);
    env.start(pre_commit).wait().expect_code(0);

    stage(&env, "a.js", FAULT);
    env.write("a.js", "mended();\n");
    commit_in(&env, ".", &[])
        .expect_code(1)
        .expect_stderr("Fault in swallow();");
    assert_eq!(env.read("a.js"), "mended();\n");
    commit_in(&env, ".", &["--all"])
        .expect_code(0)
        .expect_stderr("Passed");
}

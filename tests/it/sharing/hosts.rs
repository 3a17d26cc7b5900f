//! What reaches real claude and codex from each folder, and what `doctor` and `init` say of it.

use std::fs::{self, File};

use doublecheck_testbed::{Host, Reply, TestEnv, Value};

const RULE: &str = "never commit .env";
const COPY: &str = ".claude/rules/doublecheck.md";
const CHECK: &str = "Flag swallowed errors.";

/// All that the model is told at the start of a session in `folder`.
fn told(env: &TestEnv, host: Host, folder: &str) -> String {
    env.model.script(|_| Reply::say("Done."));
    let earlier = env.model.request_count();
    let mut command = env.program(host.name());
    command
        .args(match host {
            Host::Claude => &["-p"][..],
            _ => &["exec", "--skip-git-repo-check", "-"],
        })
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        .stdin(File::open(env.write("../prompt", "Hello").path("../prompt")).unwrap())
        .current_dir(env.path(folder));
    env.start(command).wait().expect_code(0);
    let mut requests = env.model.requests().into_iter().skip(earlier);
    let first = requests.find(|it| !it.tools.is_empty()).unwrap();
    first.system + &first.prompt
}

/// What `doctor` finds wrong with a subject, from `folder`.
fn faults(env: &TestEnv, subject: &str, folder: &str) -> String {
    let mut command = env.command(["doctor", "--format", "json"]);
    command.current_dir(env.path(folder));
    let all: Vec<Value> = serde_json::from_str(&env.start(command).wait().stdout).unwrap();
    let is_fault = |it: &&Value| it["subject"] == subject && it["health"] != "ok";
    all.iter().filter(is_fault).map(Value::to_string).collect()
}

fn project() -> TestEnv {
    let env = TestEnv::sample();
    // Without a sandbox, `doctor` starts no agent.
    env.install_doublecheck().hide_program("bwrap");
    env
}

#[test]
fn a_rule_reaches_claude_past_a_claude_md_without_hooks() {
    let env = project();
    env.run(["rule", "add", RULE]).expect_code(0);
    assert!(!env.path(".claude").exists());
    assert!(told(&env, Host::Claude, ".").contains(RULE));

    env.write("CLAUDE.md", "Be brief.\n");
    assert!(!told(&env, Host::Claude, ".").contains(RULE));
    env.run(["rule", "check"])
        .expect_stderr("CLAUDE.md keeps claude");
    assert!(faults(&env, "rules", ".").contains("CLAUDE.md keeps claude"));

    let added = env.run(["rule", "add", RULE]).expect_code(0).stdout;
    assert!(added.contains(COPY), "{added}");
    for folder in [".", "src"] {
        assert!(told(&env, Host::Claude, folder).contains(RULE), "{folder}");
    }
    assert_eq!(faults(&env, "rules", "."), "");
    assert_eq!(env.read("CLAUDE.md"), "Be brief.\n");
    env.run(["rule", "rm", &added[..8]]).expect_code(0);
    assert!(!env.path(".claude").exists());
}

#[test]
fn the_copy_is_written_only_where_agents_md_is_hidden_and_replaces_nothing() {
    for (path, text, hides) in [
        (".claude/CLAUDE.md", "Text.", true),
        ("CLAUDE.local.md", "Text.", true),
        ("../CLAUDE.md", "Text.", true),
        ("src/CLAUDE.md", "Text.", true),
        ("CLAUDE.md", " \n", false),
        ("../.claude/CLAUDE.md", "The user's own.", false),
    ] {
        let env = TestEnv::sample();
        env.set("HOME", env.root()).write(path, text);
        env.run(["rule", "add", RULE]).expect_code(0);
        assert_eq!(env.path(COPY).exists(), hides, "{path}");
    }
    let env = TestEnv::sample();
    std::os::unix::fs::symlink("AGENTS.md", env.path("CLAUDE.md")).unwrap();
    env.run(["rule", "add", RULE]).expect_code(0);
    assert!(!env.path(COPY).exists());
    env.write("CLAUDE.local.md", "Text.").write(COPY, "Mine.");
    env.run(["rule", "add", RULE])
        .expect_stderr("a file of your own");
    assert_eq!(env.read(COPY), "Mine.");
}

#[test]
fn claude_is_briefed_by_the_hooks_exactly_where_doctor_says_they_load() {
    let env = project();
    env.write("CLAUDE.md", "Be brief.\n")
        .write(".agents/rules.toml", format!("[[rule]]\ntext = '{RULE}'\n"));
    env.run(["init", "--host", "claude"]).expect_code(0);
    let at_top = told(&env, Host::Claude, ".");
    assert!(at_top.contains(RULE) && at_top.contains(CHECK));
    assert_eq!(faults(&env, "claude hooks", "."), "");

    assert!(!told(&env, Host::Claude, "src").contains(CHECK));
    assert!(faults(&env, "claude hooks", "src").contains("would not load from"));

    env.git(["worktree", "add", "--quiet", "../other"]);
    assert!(!told(&env, Host::Claude, "../other").contains(CHECK));
    assert!(faults(&env, "claude hooks", "../other").contains("would not load in this worktree"));

    env.write(
        ".claude/settings.local.json",
        env.read(".claude/settings.json"),
    );
    assert!(told(&env, Host::Claude, "src").contains(CHECK));
    assert_eq!(faults(&env, "claude hooks", "src"), "");
}

#[test]
fn codex_is_briefed_by_the_hooks_exactly_where_doctor_says_they_load() {
    let env = project();
    env.run(["init", "--host", "codex"]).expect_code(0);
    env.commit("Add the hooks").trust_codex_hooks();
    env.git(["worktree", "add", "--quiet", "../other"]);
    for folder in ["src", "../other"] {
        assert!(told(&env, Host::Codex, folder).contains(CHECK), "{folder}");
        assert_eq!(faults(&env, "codex hooks", folder), "");
    }

    fs::rename(env.path(".codex"), env.path("aside")).unwrap();
    assert!(!told(&env, Host::Codex, "../other").contains(CHECK));
    assert!(faults(&env, "codex hooks", "../other").contains("which has none"));

    fs::rename(env.path("aside"), env.path(".codex")).unwrap();
    fs::remove_dir_all(env.path(".git")).unwrap();
    assert!(!told(&env, Host::Codex, "src").contains(CHECK));
    assert!(faults(&env, "codex hooks", "src").contains("outside git"));
}

#[test]
fn init_says_when_it_found_no_test_command() {
    let env = project();
    let init = || env.run(["init", "--host", "claude"]).expect_code(0);
    init().expect_stderr("no test command was found");
    env.write("go.mod", "module example\n");
    assert!(!init().stderr.contains("no test command"));
}

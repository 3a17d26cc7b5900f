//! What `doctor` says of a project's settings, hooks, skills, tests, rules and log.

use std::fs;

use doublecheck_testbed::{TestEnv, Value, json};

use crate::doctor::{diagnose, expect_problem};
use crate::skills::{EXPLORE, age, run};

const CLAUDE: &str = ".claude/settings.json";
const LOG: &str = ".doublecheck/.state/events.jsonl";
const PLUGIN: &str = "../home/.dsh/doublecheck.mjs";
const CONFIG: &str = "[test]\ncommands = ['true']\n";

/// It has no checks. Nor has it agents, which take long to start.
fn gated(hosts: &str) -> TestEnv {
    let env = TestEnv::new();
    env.install_doublecheck()
        .hide_program("bwrap")
        .write("doublecheck.toml", CONFIG);
    run(&env, &format!("init --host {hosts}"), 0);
    env.commit("Start");
    env
}

#[track_caller]
fn expect(env: &TestEnv, subject: &str, health: &str, cause: &str) {
    let said = diagnose(env, subject, 0);
    let fits =
        |it: &Value| it["health"] == health && it["detail"].as_str().unwrap().contains(cause);
    assert!(said.iter().any(fits), "{said:#?}");
}

fn edit_json(env: &TestEnv, path: &str, edit: impl FnOnce(&mut Value)) {
    let mut value = env.read(path).parse().unwrap();
    edit(&mut value);
    env.write(path, value.to_string());
}

#[test]
fn a_project_that_only_uses_the_gate_is_described_and_not_called_broken() {
    let env = gated("claude,dsh");
    let config = "preset = 'strict'\n[test]\ncommands = ['TOKEN=hunter22 true']\n";
    env.unset("ANTHROPIC_API_KEY")
        .write("doublecheck.toml", config)
        .commit("Be strict");
    let said = run(&env, "doctor", 0).stdout;
    for line in [
        "unused   checks: none",
        "warning  claude credential",
        "ok       settings: [hooks] enabled = true, intensity = \"block\"",
        "ok       settings: [skills] min_successes = 3",
        "ok       claude hooks: SessionStart, UserPromptSubmit,",
        "unused   codex hooks: none in .codex/hooks.json",
        "ok       dsh hooks: the plugin",
        "ok       claude skills: .claude/skills has brainstorming,",
        "ok       codex and dsh skills: .agents/skills has brainstorming,",
        "ok       test command: TOKEN=[redacted] true",
        "ok       rules: ",
        "ok       log: ",
    ] {
        assert!(said.contains(line), "{line}\n{said}");
    }
    assert!(!said.contains("hunter22"));
    assert_eq!(env.git(["status", "--porcelain", "--ignored"]), "");

    run(&env, "doctor --agent claude", 1);
    env.add_check("mine", "Text.");
    expect_problem(&env, "claude credential", "no credential", "setup-token");
    expect_problem(&TestEnv::new(), "checks", "not exist", "doublecheck init");
}

#[test]
fn settings_that_stop_every_hook_are_a_problem() {
    let env = gated("claude");
    env.write("doublecheck.toml", "[hooks]\nintensty = 1\n");
    expect_problem(&env, "settings", "intensty", "no hook runs");
}

#[test]
fn a_skill_that_would_not_load_is_a_problem_and_a_stale_one_a_warning() {
    const SUBJECT: &str = "codex and dsh skills";
    let env = gated("dsh");
    age(&env, "SKILL.md");
    expect(&env, SUBJECT, "warning", "stale: explore");
    env.write(EXPLORE, "---\nname: other\ndescription: Mine.\n---\n");
    expect(&env, SUBJECT, "warning", "never updated: explore");
    expect(&env, SUBJECT, "warning", "NAME_MISMATCH");
    fs::remove_file(env.path(EXPLORE)).unwrap();
    expect(&env, SUBJECT, "warning", "missing: explore");

    let broken = "---\nname: mine\ndescription: a: b\n---\n";
    env.write("../home/.claude/skills/mine/SKILL.md", broken);
    expect(&env, "claude skills", "warning", "FM_INVALID");
    env.write(".agents/skills/mine/SKILL.md", broken);
    expect_problem(&env, SUBJECT, "mine/SKILL.md:1: FM_INVALID", "");
}

#[test]
fn hooks_that_the_config_has_outgrown_are_stale_until_init() {
    let env = gated("claude,dsh");
    env.write("doublecheck.toml", format!("{CONFIG}timeout_secs = 700\n"));
    expect(&env, "claude hooks", "warning", "review may take 1600 s");
    env.write("doublecheck.toml", format!("{CONFIG}timeout_secs = 5000\n"));
    for host in ["claude", "dsh"] {
        let (subject, fix) = (format!("{host} hooks"), format!("init --host {host}"));
        expect_problem(&env, &subject, "may take 5000 s", &fix);
    }
    env.write("doublecheck.toml", "[hooks]\nedit_tools = ['fs.put']\n");
    expect_problem(&env, "claude hooks", "not fire for fs.put", "init --host");
    run(&env, "init --host claude", 0);
    run(&env, "doctor", 0);
    edit_json(&env, CLAUDE, |it| it["hooks"]["Stop"] = json!([]));
    expect_problem(&env, "claude hooks", "no hook for Stop", "init --host");
}

#[test]
fn a_hook_must_point_at_a_program_that_exists() {
    let env = gated("claude,dsh");
    let theirs = json!({"type": "command", "command": "\"$CLAUDE_PROJECT_DIR\"/my\\ hook x"});
    edit_json(&env, CLAUDE, |it| {
        it["hooks"]["Notification"] = json!([{ "hooks": [theirs] }]);
    });
    expect(&env, "claude hooks", "warning", "my hook` was not found");
    env.write_program("my hook", "#!/bin/sh\n");
    let said = diagnose(&env, "claude hooks", 0);
    assert!(said.len() == 1 && said[0].to_string().contains("1 other hook"));

    env.hide_program("doublecheck");
    for subject in ["claude hooks", "dsh hooks"] {
        expect_problem(&env, subject, "doublecheck` was not found", "PATH");
    }
    // Now they fall back on the binary's own place.
    run(&env, "init --host claude,dsh", 0);
    run(&env, "doctor", 0);
    let binary = env.binary().to_str().unwrap();
    let moved = env.read(CLAUDE).replace(binary, "/moved/doublecheck");
    env.write(CLAUDE, moved);
    expect_problem(&env, "claude hooks", "`/moved/doublecheck`", "PATH");
}

#[test]
fn what_a_host_would_not_load_is_a_problem() {
    let env = gated("claude,dsh");
    run(&env, "hook off", 0);
    expect(&env, "hooks", "warning", "switched off");
    env.write(PLUGIN, "// Older.\n");
    expect(&env, "dsh hooks", "warning", "not this version's");
    fs::remove_file(env.path(PLUGIN)).unwrap();
    expect_problem(&env, "dsh hooks", "is missing", "init --host dsh");
    let off = r#"{"disableAllHooks": true}"#;
    env.write(".claude/settings.local.json", off);
    expect_problem(&env, "claude hooks", "disableAllHooks", "remove");
    env.write(CLAUDE, env.read(CLAUDE) + ",");
    expect_problem(&env, "claude hooks", "not JSON", "mend");
}

#[test]
fn the_trust_that_real_codex_gave_is_read() {
    const SUBJECT: &str = "codex hooks";
    let env = gated("codex");
    expect_problem(&env, SUBJECT, "not trust this project", "`/hooks`");
    env.trust_codex_hooks();
    expect(&env, SUBJECT, "ok", "codex trusts them");

    env.write("doublecheck.toml", format!("{CONFIG}timeout_secs = 900\n"));
    run(&env, "init --host codex", 0);
    expect_problem(&env, SUBJECT, "codex skips Stop:", "`/hooks`");
    env.trust_codex_hooks();
    run(&env, "doctor", 0);

    let hooks = env.read(".codex/hooks.json");
    let edited = hooks.replace(r#""type":"#, r#""statusMessage": "Wait", "type":"#);
    env.write(".codex/hooks.json", edited);
    expect(&env, SUBJECT, "warning", "cannot tell whether codex");

    fs::remove_dir_all(env.home().join(".codex")).unwrap();
    expect(
        env.hide_program("codex"),
        SUBJECT,
        "unused",
        "not installed",
    );
}

#[test]
fn the_test_command_is_looked_for_and_not_run() {
    const SUBJECT: &str = "test command";
    let env = gated("claude");
    let config = "[test]\ncommands = ['cd . && touch ran', 'no-such-runner -x']\n";
    env.write("doublecheck.toml", config);
    expect(&env, SUBJECT, "ok", "touch ran");
    expect(&env, SUBJECT, "warning", "`no-such-runner` was not found");
    assert!(!env.path("ran").exists());
    env.write("doublecheck.toml", "");
    expect(&env, SUBJECT, "warning", "none is set");
    env.write("doublecheck.toml", "[test]\non_undetected = 'deny'\n");
    expect_problem(&env, SUBJECT, "none is set", "test.commands");
}

#[test]
fn a_detected_test_command_that_cannot_start_is_a_warning_of_doctor_and_of_init() {
    const CAUSE: &str = "`deno test` cannot start, because `deno` was not found";
    let env = TestEnv::new();
    env.install_doublecheck()
        .hide_program("bwrap")
        .write("deno.json", "{}");
    let said = env.run(["doctor"]).stdout;
    let line = format!("warning  test command: the test command {CAUSE}\n");
    assert!(said.contains(&line), "{said}");
    assert!(said.contains("fix: install that program"), "{said}");
    let said = run(&env, "init --host claude", 0).stderr;
    assert!(
        said.contains(CAUSE) && said.contains("install that program"),
        "{said}"
    );

    env.write_program("../bin/deno", "#!/bin/sh\n");
    assert_eq!(run(&env, "init --host claude", 0).stderr, "");
}

#[test]
fn a_lost_marker_and_a_guard_that_cannot_start_are_problems() {
    let env = gated("claude");
    env.write_program("guard", "#!/bin/sh\nexit 1\n");
    run(&env, "rule add Tidy --command ./guard", 0);
    expect(&env, "rules", "ok", "no guard is broken");
    let promoted = env.read("AGENTS.md");
    env.write("AGENTS.md", "");
    expect_problem(&env, "rules", "AGENTS.md", "rule add");
    fs::remove_file(env.write("AGENTS.md", promoted).path("guard")).unwrap();
    expect_problem(&env, "rules", "is broken", "rule add");
}

#[test]
fn a_logged_verdict_must_agree_with_its_checks() {
    let env = gated("claude");
    run(&env, "gate --fast", 1);
    expect(&env, "verdicts", "ok", "as its checks give");
    let log = env.read(LOG);
    env.write(LOG, format!("{log}{{\"torn\n"));
    expect(&env, "log", "warning", "1 line of the event log");

    let forged = log.replace("rework", "deliverable");
    env.write(LOG, &forged);
    expect_problem(&env, "verdicts", "contradict", "doublecheck gate");
    edit_json(&env, LOG, |line| line["red_count"] = json!(0));
    env.write(LOG, env.read(LOG) + "\n");
    expect_problem(&env, "verdicts", "give `rework`", "doublecheck gate");

    env.write(LOG, forged + &log);
    expect(&env, "verdicts", "warning", "1 earlier verdict");
    edit_json(&env, "gate-report.json", |it| {
        it["verdict"] = json!("deliverable");
    });
    expect_problem(&env, "verdicts", "contradicts", "doublecheck gate");
}

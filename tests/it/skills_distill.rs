//! `skill record` and `skill distill`.

use doublecheck_testbed::{Output, TestEnv, Value, json};

use crate::skills::run;

const LOG: &str = ".doublecheck/.state/events.jsonl";
const RELEASE: &str = ".agents/skills/cut-a-release/SKILL.md";

fn record(env: &TestEnv, intent: &str, steps: &[&str], flags: &[&str]) -> Output {
    let mut words = vec!["skill", "record", "--intent", intent];
    words.extend(steps.iter().flat_map(|step| ["--step", step]));
    env.run(words.iter().chain(flags))
}

fn candidates(env: &TestEnv) -> Value {
    let listed = run(env, "skill distill --format json", 0).stdout;
    listed.parse().unwrap()
}

/// A project in which one success is enough.
fn eager() -> TestEnv {
    let env = TestEnv::new();
    env.write("doublecheck.toml", "[skills]\nmin_successes = 1\n");
    env
}

#[test]
fn a_procedure_is_a_candidate_after_three_successes_until_it_fails() {
    let env = TestEnv::new();
    let attempt = |intent, steps: [&str; 2], flags: &[&str]| {
        record(&env, intent, &steps, flags).expect_code(0).stdout
    };
    attempt("cut a RELEASE.", ["bump", "tag"], &["--command", "true"]);
    attempt("Cut a release", ["Bump", "Tag"], &["--failed"]);
    attempt("Cut a release", ["Tag", "Bump"], &[]);
    let second = attempt(" Cut  a\nrelease!", ["Bump.", "Tag"], &[]);
    assert_eq!(second, "recorded success 2 of 3\n");
    assert_eq!(candidates(&env), json!([]));

    attempt("Cut a release", ["Bump", "Tag"], &[]);
    let candidate = json!({
        "name": "cut-a-release", "intent": "Cut a release", "steps": ["Bump", "Tag"],
        "command": "true", "successes": 3, "written": false,
    });
    assert_eq!(candidates(&env), json!([candidate]));
    insta::assert_snapshot!(run(&env, "skill distill", 0).stdout, @r"
    cut-a-release: Cut a release (worked 3 times)
      1. Bump
      2. Tag
      check: true
    ");
    assert!(!env.path(".agents").exists());

    attempt("Cut a release", ["Bump", "Tag"], &["--failed"]);
    assert_eq!(candidates(&env), json!([]));
}

#[test]
fn a_written_skill_passes_lint_and_is_never_overwritten() {
    let env = eager();
    let flags = ["--command", "touch ran"];
    record(&env, "Cut a release", &["Bump", "Tag"], &flags).expect_code(0);
    run(&env, "skill distill", 0);
    assert!(!env.path("ran").exists());
    let said = run(&env, "skill distill --write", 0).stdout;
    assert_eq!(said, format!("wrote {RELEASE}; command: passed\n"));
    assert!(env.path("ran").exists());
    insta::assert_snapshot!(env.read(RELEASE), @r"
    ---
    name: cut-a-release
    description: Cut a release. Use these steps for that task; they have worked here before.
    ---

    # Cut a release

    1. Bump
    2. Tag

    ## Final check

    Run this at the project's root. It must exit 0.

    ```sh
    touch ran
    ```
    ");
    run(&env, "lint", 0);
    assert_eq!(candidates(&env)[0]["written"], true);

    env.write(RELEASE, "Mine.");
    let said = run(&env, "skill distill --write", 0).stdout;
    assert_eq!(said, format!("kept {RELEASE}, which exists\n"));
    assert_eq!(env.read(RELEASE), "Mine.");
    run(&env, "skill distill --write --host claude", 0);
    assert!(env.path(RELEASE.replace(".agents", ".claude")).exists());
}

#[test]
fn each_state_of_the_command_is_reported() {
    let env = eager();
    record(&env, "absent", &["Do it"], &[]).expect_code(0);
    for (intent, command) in [("violated", "exit 3"), ("broken", "no-such-program")] {
        record(&env, intent, &["Do it"], &["--command", command]).expect_code(0);
    }
    let said = run(&env, "skill distill --write", 0).stdout;
    for state in ["absent", "violated", "broken"] {
        let line = format!("/{state}/SKILL.md; command: {state}\n");
        assert!(said.contains(&line), "{said}");
    }
}

#[test]
fn any_intent_makes_a_skill_of_its_own_in_the_skills_folder() {
    let env = eager();
    let long = "very ".repeat(30);
    let intents = [
        "../../up: \"and\" #out",
        "发布版本",
        "回滚版本",
        "true",
        "---",
        &format!("{long}one"),
        &format!("{long}two"),
    ];
    for intent in intents {
        record(&env, intent, &["a\n---\nb"], &["--command", "echo '```'"]).expect_code(0);
    }
    run(&env, "skill distill --write", 0);
    let written = env.path(".agents/skills").read_dir().unwrap().count();
    assert_eq!(written, intents.len());
    let first = env.read(".agents/skills/up-and-out/SKILL.md");
    assert!(first.ends_with("````sh\necho '```'\n````\n"), "{first}");
    run(&env, "lint", 0);
}

#[test]
fn a_secret_is_neither_logged_nor_run_in_its_redacted_form() {
    let env = eager();
    let flags = ["--command", "touch ran; TOKEN=hunter22 true"];
    record(&env, "Sign in", &["Give password=hunter22"], &flags).expect_code(0);
    assert!(!env.read(LOG).contains("hunter22"));
    let said = run(&env, "skill distill --write", 0).stdout;
    assert!(said.contains("command: broken") && !env.path("ran").exists());
}

#[test]
fn what_cannot_make_a_skill_is_refused() {
    let env = eager();
    let long = "word ".repeat(170);
    for (intent, steps, cause) in [
        (" . ", &["Do it"][..], "`--intent` is blank"),
        ("Do it", &[" "], "`--step` is blank"),
        ("Do it", &[], "--step"),
        ("Do it", &["Again"; 51], "1 to 50 steps"),
        (&*long.repeat(2), &["Do it"], "limit of 900"),
    ] {
        let output = record(&env, intent, steps, &[]);
        output.expect_code(2).expect_stderr(cause);
    }
    assert!(!env.path(LOG).exists());

    let config = env.read("doublecheck.toml");
    env.write(
        "doublecheck.toml",
        format!("{config}\n[lint]\nskill_max_chars = 8192\n"),
    );
    record(&env, "Huge", &[&*long; 12], &[]).expect_code(0);
    record(&env, "Small", &["Do it"], &[]).expect_code(0);
    run(&env, "skill distill --write", 2).expect_stderr("SIZE_OVER");
    assert!(!env.path(".agents/skills/huge").exists());
    assert!(env.path(".agents/skills/small").exists());
}

#[test]
fn the_command_of_a_committed_log_is_not_run() {
    let env = eager();
    record(&env, "Build", &["Do it"], &["--command", "touch ran"]).expect_code(0);
    env.commit("Start").git(["add", "--force", LOG]);
    run(&env, "skill distill --write", 2).expect_stderr("is committed");
    assert!(!env.path("ran").exists());
}

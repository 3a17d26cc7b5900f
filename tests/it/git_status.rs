//! What doublecheck generates shows in `git status` only if it is meant to be committed.

use doublecheck_testbed::{TestEnv, json, write_report};

use crate::draft::{a_draft, leave};
use crate::history::converse;
use crate::inspector::QUICK;
use crate::reader::{FAULT, reads_for};

const OLD_RUN: &str = "2026-01-02-030405/run.json";

fn status(env: &TestEnv) -> Vec<String> {
    let lines = env.git(["status", "--porcelain", "--untracked-files=all"]);
    lines.lines().map(|line| line.trim().into()).collect()
}

#[test]
fn a_walk_through_the_commands_leaves_only_what_is_to_be_committed() {
    let env = TestEnv::sample();
    env.write("doublecheck.toml", "test.commands = ['true']\n")
        .write(".gitignore", "build/\n")
        .commit("Configure");
    env.write(format!(".doublecheck/{OLD_RUN}"), "{}")
        .write(format!("my [out]/{OLD_RUN}"), "{}")
        .write("my [out]/notes.txt", "The user's own.\n")
        .write(".git/info/exclude", "*.swp");
    let run = |args: &[&str], code| drop(env.run(args).expect_code(code));
    let with_agent = |args: &[&str]| run(&[args, QUICK.flags()].concat(), 0);
    reads_for(&env, FAULT);
    with_agent(&["check", "--save-jsonl", "--no-cache"]);
    with_agent(&["check", "--output=my [out]"]);
    with_agent(&["check", "--output=."]);
    with_agent(&["sweep", ".", "--state=nightly"]);
    with_agent(&["sweep", ".", "--state=nightly", "--output=swept", "--full"]);
    run(&["baseline"], 0);
    run(&["test"], 0);
    run(&["gate", "--fast"], 1);
    run(&["snapshot", "one"], 0);
    run(&["status"], 0);
    run(&["hook", "on"], 0);
    env.model
        .run_commands([leave("drafts.json", json!({"drafts": [a_draft()]}))]);
    with_agent(&["draft", "--from=Guess nothing."]);
    reads_for(&env, "guess(");
    with_agent(&["eval", "--drafts"]);
    converse(&env, "p/one", &["Fix it.", "No, never a default."]);
    let mined = "## no-defaults\n\n- kind: code\n- quote: \"never a default\" (turn 2)";
    env.model.run_commands([write_report(mined, json!([]))]);
    run(&["mine", "--catalog=catalog"], 0);
    for path in [
        "gate-report.md",
        "gate-report.json",
        "doublecheck-report.md",
        "catalog/p/one",
    ] {
        assert!(env.path(path).exists(), "{path}");
    }
    let want = [
        "?? .agents/.gitattributes",
        "?? .agents/baseline.jsonl",
        "?? \"my [out]/notes.txt\"",
    ];
    assert_eq!(status(&env), want);

    let excluded = env.read(".git/info/exclude");
    assert!(excluded.starts_with("*.swp\n#"), "{excluded}");
    run(&["gate", "--fast"], 1);
    assert_eq!(env.read(".git/info/exclude"), excluded);

    env.commit("Keep")
        .run(["init", "--host=claude"])
        .expect_code(0);
    let is_shared =
        |line: &String| line.starts_with("?? .claude/") || line.ends_with("doublecheck.toml");
    assert!(status(&env).iter().all(is_shared), "{:?}", status(&env));
}

#[test]
fn a_tracked_report_stays_tracked_and_a_worktrees_subproject_is_clean_too() {
    let env = TestEnv::new();
    env.write(
        "api/doublecheck.toml",
        "gate.report_file = 'docs/gate.md'\n",
    )
    .write("api/doublecheck-report.md", "Earlier.\n")
    .commit("Start");
    env.git(["worktree", "add", "-q", "../other"]);
    env.write(format!("../other/api/.doublecheck/{OLD_RUN}"), "{}");
    env.run(["gate", "--fast", "--target=../other/api"])
        .expect_code(1);
    assert!(env.path("../other/api/docs/gate.json").exists());
    assert_eq!(
        env.git(["-C", "../other", "status", "--porcelain"]),
        "M api/doublecheck-report.md"
    );
}

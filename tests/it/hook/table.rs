//! Each row of the table in `docs/hooks.md`, at each intensity.

use doublecheck_testbed::{Value, json};

use super::{Session, at_each_intensity};
use crate::inspector::{finding, finds};

at_each_intensity!(
    a_session_starts_with_the_status_line,
    a_prompt_is_logged_without_its_text,
    a_vague_prompt_needs_a_spec,
    an_edit_needs_a_failing_test,
    a_goal_is_complete_only_when_the_tests_pass,
    switching_the_hooks_off_is_asked_about,
    failing_tests_send_the_agent_back_until_it_is_let_go,
    edits_need_a_passing_run,
    the_adversary_objects_once,
    a_finished_change_is_pointed_to_the_gate,
);

fn session(intensity: &str, rest: &str) -> Session {
    Session::of(&format!("intensity = '{intensity}'\n{rest}")).started()
}

fn pick<'a>(intensity: &str, [remind, warn, block]: [&'a str; 3]) -> &'a str {
    match intensity {
        "remind" => remind,
        "warn" => warn,
        _ => block,
    }
}

fn a_session_starts_with_the_status_line(intensity: &str) {
    let session = Session::of(&format!("intensity = '{intensity}'"));
    session.answer("new");
    let start = |source| session.send("SessionStart", json!({"source": source}));
    start("startup")
        .is("context")
        .has("gate:none r0 | stage:grill | test:none edits:1 spec:no review:no");
    start("startup").is("silent");
    start("compact").is("context");
}

fn a_prompt_is_logged_without_its_text(intensity: &str) {
    let session = session(intensity, "");
    session.prompt("Make it zebra");
    let log = session.env.read(".doublecheck/.state/events.jsonl");
    assert!(
        log.contains(r#""vague":true"#) && !log.contains("zebra"),
        "{log}"
    );
}

fn a_vague_prompt_needs_a_spec(intensity: &str) {
    let session = session(intensity, "tdd = false");
    session.prompt("Fix src/answer.txt");
    session.edit("src/answer.txt").is("silent");
    session.prompt("Make it better");
    session.prompt("<task-notification>\n<file>/a/b.txt</file>");
    for spared in [
        "tests/run.sh",
        "doublecheck-spec.md",
        "doublecheck.toml",
        "build/a.c",
        "../elsewhere.c",
    ] {
        session.edit(spared).is("silent");
    }
    session
        .edit("src/answer.txt")
        .is(pick(intensity, ["context", "ask", "deny"]))
        .has("`doublecheck spec set");
    session
        .edit("src/new.txt")
        .is(pick(intensity, ["silent", "ask", "deny"]));
    session.set_spec();
    session.edit("src/answer.txt").is("silent");

    // The old spec does not cover the next vague request, and one edited by hand does.
    session.prompt("Now the rest");
    session
        .edit("src/answer.txt")
        .is(pick(intensity, ["silent", "ask", "deny"]));
    let spec = session.env.read("doublecheck-spec.md");
    session
        .env
        .write("doublecheck-spec.md", spec.replace("The goal", "The rest"));
    session.edit("src/answer.txt").is("silent");
}

fn an_edit_needs_a_failing_test(intensity: &str) {
    let session = session(intensity, "remind_once = false");
    let held = pick(intensity, ["context", "ask", "deny"]);
    let write = |content: &str| {
        session.tool(
            "Write",
            json!({"file_path": "src/lib.rs", "content": content}),
        )
    };
    session
        .edit("src/answer.txt")
        .is(held)
        .has("`doublecheck test`");
    write("#[test]\nfn a() {}").is("silent");
    session.env.write("src/lib.rs", "#[test]\nfn a() {}");
    write("fn b() {}\n#[test]\nfn a() {}").is(held);
    session.env.run(["test"]).expect_code(1);
    session.edit("src/answer.txt").is("silent");
    session.answer("42").env.run(["test"]).expect_code(0);
    session.edit("src/answer.txt").is(held);
}

fn a_goal_is_complete_only_when_the_tests_pass(intensity: &str) {
    let session = Session {
        host: "dsh",
        ..session(intensity, "")
    };
    let goal = |action: &str| session.tool("update_goal", json!({"action": action}));
    goal("pause").is("silent");
    goal("complete")
        .is("deny")
        .has("`sh tests/run.sh` failed")
        .has("forty-one");
    session.stop(false).is("silent");
    session
        .send("Stop", json!({"goal_active": true}))
        .is("block");
    session.answer("42");
    goal("complete").is("silent");
}

fn switching_the_hooks_off_is_asked_about(intensity: &str) {
    let session = session(intensity, "");
    let shell = |command: &str| session.tool("Bash", json!({"command": command}));
    shell("cd . && /opt/doublecheck 'hook'  off; true")
        .is("ask")
        .has("`doublecheck hook off`");
    shell("echo hook off; doublecheck hook on").is("silent");
}

fn failing_tests_send_the_agent_back_until_it_is_let_go(intensity: &str) {
    let session = session(intensity, "");
    session.stop(false).is("silent");
    assert_eq!(session.test_runs(), 0);
    session.answer("still wrong");
    for _ in 0..2 {
        session
            .stop(false)
            .is("block")
            .has("exit")
            .has("still wrong")
            .has("`doublecheck test`");
        session.stop(true).is("block");
        session.stop(true).is("notice").has("unproven");
    }
    session.prompt("Try again");
    session
        .write("src/answer.txt", "wrong again")
        .stop(true)
        .is("block");
    session
        .write("src/answer.txt", "42")
        .stop(true)
        .is("silent");
    let runs = session.test_runs();
    session.stop(false).is("silent");
    assert_eq!(
        session.test_runs(),
        runs,
        "passing tests ran again on the same tree"
    );
}

fn edits_need_a_passing_run(intensity: &str) {
    let session = session(intensity, "done_at_stop = false");
    let held = pick(intensity, ["notice", "block", "block"]);
    session
        .answer("42")
        .stop(false)
        .is(held)
        .has("`doublecheck test`");
    session
        .answer("42 ")
        .stop(true)
        .is(pick(intensity, ["silent", "notice", "notice"]));
    assert_eq!(session.test_runs(), 0);
    session.env.run(["test"]).expect_code(0);
    session.stop(false).is("silent");
}

fn reviewed(intensity: &str, findings: Value) -> Session {
    let session = session(intensity, "adversary = true");
    let config = session.env.home().join(".config/doublecheck/config.toml");
    session
        .env
        .write(config, "agent = 'builtin'\nmodel = 'gpt-5.5'\n");
    finds(&session.env, findings);
    session.set_spec();
    session.answer("42, by luck");
    session
}

fn the_adversary_objects_once(intensity: &str) {
    let session = reviewed(intensity, json!([finding("src/answer.txt", "by luck")]));
    let said = session
        .stop(false)
        .is(pick(intensity, ["notice", "block", "block"]));
    said.has("[high] src/answer.txt:1")
        .has(pick(intensity, ["Weigh", "Answer each", "Fix or disprove"]));
    let requests = session.env.model.request_count();
    let said = session
        .stop(true)
        .is(pick(intensity, ["silent", "notice", "notice"]));
    if intensity != "remind" {
        said.has("stand: `src/answer.txt:1: ");
    }
    assert_eq!(session.env.model.request_count(), requests);
    assert!(session.status().contains("review:yes"));
}

#[test]
fn an_adversary_that_finds_nothing_lets_go_and_one_that_cannot_run_says_so() {
    let session = reviewed("block", json!([]));
    session.stop(false).is("notice").has("`doublecheck gate`");
    assert!(session.status().contains("review:yes"));
    session.env.model.run_commands(["true"]);
    session
        .answer("42, again")
        .stop(false)
        .is("notice")
        .has("the review could not run");
    assert!(session.status().contains("review:no"));
}

fn a_finished_change_is_pointed_to_the_gate(intensity: &str) {
    let session = session(intensity, "remind_once = false");
    session.set_spec();
    session
        .answer("42")
        .env
        .run(["gate", "--fast"])
        .expect_code(1);
    session
        .stop(false)
        .is("notice")
        .has("rework (red items: 1)");
    session.env.run(["gate", "--fast"]).expect_code(0);
    session.stop(false).is("silent");
    session
        .answer("42!")
        .stop(false)
        .is("notice")
        .has("has not been through the gate");
}

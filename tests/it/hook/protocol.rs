//! Hosts' differences, switches, languages and faults.

use doublecheck_testbed::{Value, json};

use super::Session;

#[test]
fn every_captured_event_is_understood() {
    for (host, events) in [
        ("claude", include_str!("../../cases/hooks/claude.jsonl")),
        ("codex", include_str!("../../cases/hooks/codex.jsonl")),
    ] {
        let session = Session::of("intensity = 'block'");
        let mut denied = Vec::new();
        for event in events.lines() {
            let event = event.replace(
                "\"/project",
                &format!("\"{}", session.env.target().display()),
            );
            let output = session
                .raw(&["hook", "--host", host], &event)
                .expect_code(0);
            if output.stdout.contains("\"deny\"") {
                denied.push(serde_json::from_str::<Value>(&event).unwrap()["tool_name"].clone());
            }
        }
        let edits = if host == "claude" {
            ["Edit", "Write"]
        } else {
            ["apply_patch"; 2]
        };
        assert_eq!(denied, edits);
    }
}

#[test]
fn codex_is_denied_once_where_others_are_asked() {
    let session = Session {
        host: "codex",
        ..Session::of("intensity = 'warn'")
    };
    let patch = |body: &str| {
        session.tool(
            "apply_patch",
            json!({"command": format!("*** Begin Patch\n{body}\n*** End Patch")}),
        )
    };
    patch("*** Add File: tests/a.sh\n+true").is("silent");
    patch("*** Update File: tests/run.sh\n*** Move to: src/run.sh")
        .is("deny")
        .has("src/run.sh");
    patch("*** Delete File: src/answer.txt").is("context");
    patch("*** Delete File: src/answer.txt").is("silent");
}

#[test]
fn a_fault_is_shown_and_blocks_nothing() {
    let session = Session::of("");
    let fails = |args: &[&str], input: &[u8], cause: &str| {
        let output = session.raw(args, input).expect_code(1);
        assert!(
            output.stdout.is_empty() && output.stderr.contains(cause),
            "{}",
            output.stderr
        );
    };
    let hook = ["hook", "--host", "claude"];
    let edit = json!({"tool_name": "Edit", "tool_input": {}});
    fails(&["hook"], b"", "--host");
    fails(&["hook", "--host", "vim"], b"", "vim");
    fails(&hook, b"", "cannot use the event");
    fails(&hook, b"\xff", "not UTF-8");
    fails(&hook, br#"{"hook_event_name": "Stop"}"#, "session_id");
    fails(&hook, &vec![b' '; (64 << 20) + 1], "limit of 64");
    fails(&hook, session.event("Lunch", json!({})).as_bytes(), "Lunch");
    session
        .env
        .write("doublecheck.toml", "[hooks]\nintensity = 'loud'\n");
    fails(
        &hook,
        session.event("Stop", json!({})).as_bytes(),
        "intensity",
    );
    session.env.write("doublecheck.toml", "");
    fails(
        &hook,
        session.event("PreToolUse", edit).as_bytes(),
        "names no file",
    );
    session.tool("Teleport", json!(7)).is("silent");
}

#[test]
fn a_fault_loses_no_notice() {
    let session = Session::with_config("gate.base = 'gone'");
    let fails = |event, cause| {
        let input = session.event(event, json!({}));
        let output = session.raw(&["hook", "--host=claude"], input);
        output.expect_code(1).expect_stderr(cause)
    };
    fails("SessionStart", "`gate.base`");
    session.env.write("doublecheck.toml", "");
    session.env.git(["add", "-f", ".doublecheck/.state"]);
    fails("Stop", "is committed").expect_stderr("settings changed during this session");
}

#[test]
fn the_switch_outlasts_the_config() {
    let session = Session::of("enabled = false\nintensity = 'block'");
    session.edit("src/answer.txt").is("silent");
    session.env.run(["hook", "on"]).expect_code(0);
    session.edit("src/answer.txt").is("deny");
    session.env.run(["hook", "off"]).expect_code(0);
    session.edit("src/answer.txt").is("silent");
    session.answer("wrong").stop(false).is("silent");
    session.env.run(["test"]).expect_code(1);
}

#[test]
fn the_strict_preset_blocks_and_wants_tests() {
    let session = Session::with_config("preset = 'strict'\nlanguage = 'zh'\n");
    session
        .edit("src/answer.txt")
        .is("deny")
        .has("请先写测试")
        .has("`doublecheck test`");
    // With no start logged, the calls alone tell what the session did.
    session.answer("41").stop(false).is("silent");
    session
        .run("echo 42 >src/answer.txt")
        .stop(false)
        .is("block")
        .has("`test.commands`");
}

#[test]
fn tests_that_cannot_start_prove_nothing() {
    let session = Session::with_config("[test]\ncommands = ['no-such-runner']").started();
    session
        .answer("42")
        .stop(false)
        .is("notice")
        .has("could not start")
        .has("unproven");
}

#[test]
fn tools_can_be_renamed_and_questions_are_counted() {
    let session = Session::of("intensity = 'block'\nedit_tools = ['Scribble']");
    session.edit("src/answer.txt").is("silent");
    session
        .tool("Scribble", json!({"file_path": "src/answer.txt"}))
        .is("deny");
    session
        .send("PostToolUse", json!({"tool_name": "AskUserQuestion"}))
        .is("silent");
    assert!(
        session
            .env
            .read(".doublecheck/.state/events.jsonl")
            .contains(r#""kind":"question""#)
    );
}

#[test]
fn output_that_is_sent_back_stays_text() {
    let session = Session::of("").started();
    let said = session
        .answer("\u{1b}]0;title\u{7}\n::error::x\ntoken=hunter2\n")
        .stop(false)
        .is("block");
    assert!(
        !said.text.contains(['\u{1b}', '\u{7}'])
            && !said.text.contains("hunter2")
            && !said.text.contains("\n::")
    );
}

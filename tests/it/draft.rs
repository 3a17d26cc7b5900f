//! `draft`, and the whole way from history to a running check.

use doublecheck_testbed::{Output, SCRATCH, TestEnv, Value, json, quote};

use crate::eval::inspect_case;
use crate::inspector::*;

const DRAFTS: &str = ".doublecheck/.state/drafts";
const PRIVATE: &str = "stop inventing ports, it cost us the whole Hartwell account last spring";

pub fn a_draft() -> Value {
    json!({"name": "no-guesses", "description": "Invented settings", "severity": "high", "body": "Flag guessed values.",
        "cases": [
            {"name": "guess", "files": {"a.js": "guess();\n"}, "flag": [{"path": "a.js", "quote": "guess()"}]},
            {"name": "ask", "files": {"a.js": "ask();\n"}}]})
}

fn changed(pointer: &str, value: Value) -> Value {
    let mut draft = a_draft();
    *draft.pointer_mut(pointer).unwrap() = value;
    draft
}

pub fn leave(file: &str, text: impl ToString) -> String {
    format!("printf %s {} >{SCRATCH}/{file}", quote(text.to_string()))
}

/// The agent leaves `first`, and `repaired` if it is asked to mend that.
pub fn drafts(env: &TestEnv, first: Value, repaired: Value) {
    env.model.script(move |request| {
        let draft = if request.prompt.contains("cannot be used") {
            &repaired
        } else {
            &first
        };
        request.next_of(&[leave("drafts.json", json!({"drafts": [draft]}))])
    });
}

fn draft(env: &TestEnv, from: &str) -> Output {
    env.run([&["draft", "--from", from], QUICK.flags()].concat())
}

#[test]
fn history_becomes_a_running_check_without_its_private_words() {
    let env = TestEnv::sample();
    let turns = ["Add a config loader", PRIVATE].map(|text| {
        json!({"type": "user", "isSidechain": false, "userType": "external", "sessionId": "one", "uuid": text,
            "timestamp": "2026-03-04T05:06:07.089Z", "message": {"role": "user", "content": text}}).to_string() + "\n"
    });
    env.write(
        env.home().join(".claude/projects/-srv-shop/one.jsonl"),
        turns.concat(),
    );
    env.model.run_commands([leave("report.md", format!(
        "## never-guess\n\n- preference: Settings are not made up.\n- kind: code\n- quote: \"{PRIVATE}\" (turn 2)\n- fails: as in {PRIVATE}\n"))]);
    env.run(["mine"]).expect_code(0);

    let mined = env.model.requests().len();
    drafts(
        &env,
        changed("/body", json!(PRIVATE[15..].to_uppercase())),
        a_draft(),
    );
    env.run(["draft"]).expect_code(0);
    let requests = &env.model.requests()[mined..];
    assert!(requests[0].prompt.contains("Settings are not made up."));
    assert!(
        !requests
            .iter()
            .any(|request| request.prompt.contains("Hartwell"))
    );
    assert!(
        requests
            .iter()
            .any(|request| request.prompt.contains("private conversation"))
    );
    assert!(!env.run(["checks"]).stdout.contains("no-guesses"));
    assert_eq!(env.git(["status", "--porcelain"]).trim(), "");

    env.model.script(|request| {
        inspect_case(
            request,
            "grep -q guess a.js",
            json!([finding("a.js", "guess()")]),
        )
    });
    env.run([
        "eval",
        "--drafts",
        "--min-precision",
        "1",
        "--min-recall",
        "1",
    ])
    .expect_code(0);
    env.run(["draft", "--accept", "no-guesses"]).expect_code(0);
    assert!(
        env.read(".agents/checks/no-guesses.md")
            .ends_with("---\nFlag guessed values.\n")
    );
    assert!(
        env.path(".agents/checks/no-guesses.cases/ask.toml")
            .exists()
    );
    finds(&env, json!([sample_finding()]));
    env.run(["check", "--check", "no-guesses", "--fail-on", "high"])
        .expect_code(1);
    assert!(
        env.run(["draft"])
            .expect_code(0)
            .stdout
            .contains("`no-guesses` covers it")
    );
}

#[test]
fn a_sentence_or_a_document_is_drafted_unless_a_check_covers_it() {
    let env = TestEnv::sample();
    assert!(
        draft(&env, "Flag swallowed errors")
            .expect_code(0)
            .stdout
            .contains("`errors` covers it")
    );
    env.write("rules.txt", "Be brief.");
    draft(&env, "rules.txt").expect_code(2);
    draft(&env, "AGENTS.md").expect_code(2);
    assert!(env.model.requests().is_empty());

    drafts(&env, a_draft(), Value::Null);
    draft(&env, "Money is never a float").expect_code(0);
    assert!(
        env.model.requests()[0]
            .prompt
            .contains("Money is never a float")
    );
    env.write("AGENTS.md", "Dates carry a zone.");
    drafts(&env, changed("/name", json!("zones")), Value::Null);
    draft(&env, "AGENTS.md").expect_code(0);
    let prompt = env.model.requests().pop().unwrap().prompt;
    assert!(
        ["Dates carry a zone.", "`errors`", "`no-guesses`"]
            .iter()
            .all(|text| prompt.contains(text))
    );

    env.add_check("zones", "Mine.");
    env.run(["draft", "--accept", "zones"])
        .expect_code(2)
        .expect_stderr("exists already");
    assert!(env.path(format!("{DRAFTS}/zones.md")).exists());
}

#[test]
fn missing_drafts_and_checks_that_cannot_be_listed_are_said() {
    let env = TestEnv::sample();
    let try_drafts = || env.run(["eval", "--drafts"]).expect_code(2);
    try_drafts().expect_stderr("there is no draft\nhint: `doublecheck draft`");

    env.write(".agents/checks/errors/CHECK.md", "Flag errors.");
    drafts(&env, a_draft(), Value::Null);
    draft(&env, "Money is never a float")
        .expect_code(0)
        .expect_stderr("may repeat a check, since two checks are named `errors`");
    env.run(["draft", "--accept", "no-guesses"]).expect_code(0);
    try_drafts().expect_stderr("there is no draft");
}

#[test]
fn bad_names_and_paths_write_nothing() {
    let env = TestEnv::sample();
    let many = (0..41).map(|n| a_draft()["cases"][n % 2].clone());
    for (pointer, value, why) in [
        ("/name", json!("../../escaped"), "kebab-case"),
        ("/cases/1/name", json!("../escaped"), "kebab-case"),
        (
            "/cases/1/files",
            json!({"../escaped": "x"}),
            "plain relative path",
        ),
        (
            "/cases/1/files",
            json!({".GIT/config": "x"}),
            "plain relative path",
        ),
        (
            "/cases/1",
            json!({"name": "b", "files": {"a": "x"}, "flags": []}),
            "unknown field",
        ),
        ("/cases/0/flag", json!([]), "should trip it"),
        ("/name", json!("a".repeat(61)), "at most 60"),
        ("/body", json!("a".repeat(33 << 10)), "over 32 KiB"),
        ("/cases", many.collect(), "more than 40 cases"),
    ] {
        let bad = changed(pointer, value);
        drafts(&env, bad.clone(), bad);
        draft(&env, "Money is never a float")
            .expect_code(2)
            .expect_stderr(why);
        assert!(!env.path(DRAFTS).exists());
    }
}

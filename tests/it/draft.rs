//! `draft`, and the whole way from history to a running check.

mod documents;
mod real_code;

use doublecheck_testbed::{
    Output, Reply, SAMPLE_FAULT, SAMPLE_PATH, SCRATCH, TestEnv, Value, json, quote,
};

use crate::eval::inspect_case;
use crate::inspector::*;

const DRAFTS: &str = ".doublecheck/.state/drafts";
const PRIVATE: &str = "stop inventing ports, it cost us the whole Hartwell account last spring";

/// A draft for the sample project.
pub fn a_draft() -> Value {
    json!({"name": "no-guesses", "description": "Invented settings", "severity": "high", "body": "Flag guessed values.",
        "cases": [
            {"name": "guess", "files": [edited("return guess();")], "flag": [{"path": SAMPLE_PATH, "quote": "guess()"}]},
            {"name": "ask", "files": [edited("return ask();")]}]})
}

/// The sample's file, with another line in the place of its fault.
fn edited(line: &str) -> Value {
    json!({"path": SAMPLE_PATH, "edits": [{"old": SAMPLE_FAULT, "new": line}]})
}

/// The draft with one key set, whose parent it has already.
fn changed(pointer: &str, value: Value) -> Value {
    let mut draft = a_draft();
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    draft.pointer_mut(parent).unwrap()[key] = value;
    draft
}

fn named(name: &str, mut draft: Value) -> Value {
    draft["name"] = name.into();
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

/// The agent leaves these drafts, also when it is asked to mend them.
fn insists_on(env: &TestEnv, drafts: impl IntoIterator<Item = Value>) {
    let drafts = Vec::from_iter(drafts);
    (env.model).run_commands([leave("drafts.json", json!({"drafts": drafts}))]);
}

fn last_prompt(env: &TestEnv) -> String {
    env.model.requests().pop().unwrap().prompt
}

/// Each draft has one problem. The repair turn and then the user are told of all, and none is written.
#[track_caller]
fn expect_refused(env: &TestEnv, drafts: Vec<(Value, &str)>) {
    let numbered = |(n, (draft, _)): (usize, &(Value, &str))| match draft["name"] == "no-guesses" {
        true => named(&format!("draft-{n}"), draft.clone()),
        false => draft.clone(),
    };
    let all: Vec<_> = drafts.iter().enumerate().map(numbered).collect();
    insists_on(env, all.clone());
    env.write("standards.md", "Guess nothing.");
    let args = ["draft", "--from=standards.md", "--limit=40"];
    let output = env.run([&args, QUICK.flags()].concat()).expect_code(2);
    let prompt = last_prompt(env);
    for (draft, (_, why)) in all.iter().zip(drafts) {
        let place = format!("- in the draft `{}`", draft["name"].as_str().unwrap());
        let is_told = |line: &str| line.starts_with(&place) && line.contains(why);
        assert!(prompt.lines().any(is_told), "{place}: {why}\n{prompt}");
        assert!(output.stderr.contains(why), "{why}\n{output}");
    }
    assert!(!env.path(DRAFTS).exists());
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
            "grep -q guess src/config.js",
            json!([finding(SAMPLE_PATH, "guess()")]),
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
    try_drafts().expect_stderr("there is no draft\nhint: run `doublecheck draft`");

    env.write(".agents/checks/errors/CHECK.md", "Flag errors.");
    drafts(&env, a_draft(), Value::Null);
    draft(&env, "Money is never a float")
        .expect_code(0)
        .expect_stderr("may repeat a check, because the existing ones cannot be listed: two checks are named `errors`");
    env.run(["draft", "--accept", "no-guesses"]).expect_code(0);
    try_drafts().expect_stderr("there is no draft");
}

#[test]
fn bad_names_and_paths_write_nothing() {
    let env = TestEnv::sample();
    let many = (0..41).map(|n| a_draft()["cases"][n % 2].clone());
    let copy = |path| json!([{"path": path, "copy_of": SAMPLE_PATH}]);
    let files = (0..21).map(|n| json!({"path": format!("{n}.js"), "copy_of": SAMPLE_PATH}));
    let bad = [
        ("/name", json!("../../escaped"), "kebab-case"),
        ("/cases/1/name", json!("../escaped"), "kebab-case"),
        ("/cases/1/name", json!("guess"), "another case has its name"),
        ("/cases/1/files", copy("../escaped"), "plain relative path"),
        ("/cases/1/files", copy(".GIT/config"), "plain relative path"),
        ("/cases/1/files", files.collect(), "more than 20 files"),
        ("/cases/0/flag", json!([]), "should trip it"),
        ("/name", json!("a".repeat(61)), "at most 60"),
        ("/body", json!("a".repeat(33 << 10)), "over 32 KiB"),
        ("/description", json!("a".repeat(8 << 10)), "over 8 KiB"),
        ("/cases", many.collect(), "more than 40 cases"),
    ];
    let drafts = bad.map(|(pointer, value, why)| (changed(pointer, value), why));
    expect_refused(&env, drafts.into());
}

#[test]
fn no_key_or_value_is_dropped_in_silence() {
    let env = TestEnv::sample();
    let bad = [
        ("/model", json!("opus"), "unknown field `model`"),
        ("/globs", json!("*.js"), "unknown field `globs`"),
        ("/cases/1/flags", json!([]), "unknown field `flags`"),
        ("/cases/1/files/0/edit", json!([]), "unknown field `edit`"),
        (
            "/cases/1/files/0/edits/0/all",
            json!(true),
            "unknown field `all`",
        ),
        ("/severity", json!("huge"), "`severity` is `huge`"),
        ("/from", json!("other.md"), "no given document"),
    ];
    let drafts = bad.map(|(pointer, value, why)| (changed(pointer, value), why));
    expect_refused(&env, drafts.into());

    // The sound draft is kept all the same.
    let skipped = json!([{"standard": "a", "why": "b", "also": "c"}]);
    let reply =
        json!({"drafts": [a_draft(), named("more", a_draft())], "skipped": skipped, "notes": "x"});
    env.model.run_commands([leave("drafts.json", reply)]);
    draft(&env, "Guess nothing")
        .expect_code(2)
        .expect_stderr("unknown field `notes`")
        .expect_stderr("unknown field `also`")
        .expect_stderr("more than 1 draft");
    assert!(env.path(format!("{DRAFTS}/no-guesses.md")).exists());
}

#[test]
fn a_repair_that_ruins_the_file_leaves_the_sound_drafts() {
    let env = TestEnv::sample();
    env.write("standards.md", "Guess nothing.");
    let first = json!({"drafts": [a_draft(), named("Bad", a_draft())]});
    env.model.script(move |request| {
        let is_repair = request.prompt.contains("cannot be used");
        let text = if is_repair {
            "{".into()
        } else {
            first.to_string()
        };
        request.next_of(&[leave("drafts.json", text)])
    });
    let output = draft(&env, "standards.md").expect_code(2);
    assert!(output.stdout.starts_with("drafted no-guesses"), "{output}");
    output.expect_stderr("is not valid JSON");
}

#[test]
fn a_repair_that_runs_out_of_money_leaves_the_sound_drafts() {
    let env = TestEnv::sample();
    env.write("standards.md", "Guess nothing.");
    let first = json!({"drafts": [a_draft(), named("Bad", a_draft())]});
    env.model.script(
        move |request| match request.prompt.contains("cannot be used") {
            true => Reply::error(429, "insufficient_quota", "No more."),
            false => request.next_of(&[leave("drafts.json", &first)]),
        },
    );
    let output = draft(&env, "standards.md").expect_code(3);
    assert!(output.stdout.starts_with("drafted no-guesses"), "{output}");
    assert!(env.path(format!("{DRAFTS}/no-guesses.md")).exists());
}

#[test]
fn the_scope_is_written_as_text_and_counted_as_a_run_counts_it() {
    let env = TestEnv::sample();
    for (path, text) in [
        ("src/in.js", "return 1;"),
        ("src/unmarked.js", "returns();"),
        ("src/old/out.js", "return 2;"),
        ("src/made.js", "// @generated\nreturn 3;"),
        ("src/theirs.js", "return 4;"),
        ("lib/out.js", "return 5;"),
        ("doublecheck.toml", "exclude = ['theirs.js']"),
    ] {
        env.write(path, text);
    }
    let mut scoped = changed("/paths", json!(["src/**/*.{js,ts}"]));
    scoped["exclude"] = json!(["src/old/"]);
    scoped["contains"] = json!("\"\n---\nmodel: x\u{85}|\\breturn ");
    scoped["description"] = json!("One\n---\ntools: [Bash]");
    drafts(&env, changed("/paths", json!(["scr/**"])), scoped);
    let output = draft(&env, "Guess nothing").expect_code(0);
    assert!(last_prompt(&env).contains("`scr/**` in `paths` matches no file"));
    let said = "\n  covers 2 files; paths `src/**/*.{js,ts}`; exclude `src/old/`; contains `";
    assert!(output.stdout.contains(said), "{output}");

    env.run(["draft", "--accept", "no-guesses"]).expect_code(0);
    let text = env.read(".agents/checks/no-guesses.md");
    assert_eq!(
        Vec::from_iter(text.lines().skip(2)),
        [
            r#"description: "One --- tools: [Bash]""#,
            r#"severity: "high""#,
            r#"paths: ["src/**/*.{js,ts}"]"#,
            r#"exclude: ["src/old/"]"#,
            r#"contains: "(?:\"\n---\nmodel: x\u0085|\\breturn )""#,
            "---",
            "Flag guessed values.",
        ]
    );
    reads(&env, &format!("cat {SCRATCH}/scope.txt"), json!([]));
    env.check_with(QUICK, &["--check", "no-guesses"])
        .expect_code(0);
    let handed = env.model.requests().pop().unwrap().outputs.concat();
    let mut handed = Vec::from_iter(handed.lines().filter(|line| line.ends_with(".js")));
    handed.sort();
    assert_eq!(handed, [SAMPLE_PATH, "src/in.js"]);
}

#[test]
fn a_scope_that_cannot_work_gets_the_repair_turn() {
    let env = TestEnv::sample();
    env.write("lib/a.js", "a();\n");
    let bad = [
        (
            "/paths",
            json!(["src/**", "*.py"]),
            "`*.py` in `paths` matches no file",
        ),
        ("/paths", json!(["SRC/**"]), "letter case counts"),
        ("/paths", json!(["../src/**"]), "stay inside the target"),
        ("/paths", json!({"src": true}), "`paths` must be text"),
        (
            "/contains",
            json!("guess("),
            "`contains` is not a regular expression",
        ),
        (
            "/paths",
            json!("lib/**"),
            "`guess`: `src/config.js` is outside",
        ),
        (
            "/exclude",
            json!(["src/"]),
            "`guess`: `src/config.js` is outside",
        ),
        (
            "/contains",
            json!("guess"),
            "`ask`: all of its files are outside",
        ),
    ];
    let drafts = bad.map(|(pointer, value, why)| (changed(pointer, value), why));
    expect_refused(&env, drafts.into());
}

//! What `mine` finds in a history, before any agent runs.

use std::collections::BTreeMap;
use std::fs;

use doublecheck_testbed::{ANTHROPIC_KEY, Reply, TestEnv, Value, json};
use sha2::{Digest, Sha256};

pub const PROJECTS: &str = "../home/.claude/projects";
pub const CATALOG: &str = "../home/.doublecheck/catalog";
const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/transcripts");

/// Writes the conversation `PROJECT/SESSION`, and gives its hash.
pub fn converse(env: &TestEnv, name: &str, turns: &[&str]) -> String {
    let record = |text| {
        format!(
            "{}\n",
            json!({"type": "user", "uuid": text, "message": {"content": text}})
        )
    };
    let text: String = turns.iter().map(record).collect();
    env.write(format!("{PROJECTS}/{name}.jsonl"), &text);
    hex::encode(Sha256::digest(text))
}

fn scan(env: &TestEnv, flags: &[&str]) -> Vec<Value> {
    let output = env.run([&["mine", "--dry-run", "--format", "json"], flags].concat());
    serde_json::from_str(&output.expect_code(0).stdout).unwrap()
}

#[test]
fn every_case_has_its_count_plain_or_compressed() {
    let expected: BTreeMap<String, Vec<String>> =
        serde_json::from_slice(&fs::read(format!("{CASES}/expected.json")).unwrap()).unwrap();
    let env = TestEnv::new();
    let mut want = BTreeMap::new();
    for (path, turns) in expected {
        let bytes = fs::read(format!("{CASES}/{path}")).unwrap();
        let path = path.replace("codex/", "codex/sessions/");
        let mut add = |path: String, bytes: &[u8]| {
            env.write(&path, bytes);
            want.insert(env.path(path).display().to_string(), json!(turns.len()));
        };
        add(path.clone(), &bytes);
        if let Some((_, name)) = path.split_once("rollout-") {
            let packed = zstd::encode_all(&bytes[..], 1).unwrap();
            add(
                format!("codex/archived_sessions/rollout-packed-{name}.zst"),
                &packed,
            );
            // The plain file of the same name is taken instead.
            env.write(format!("{path}.zst"), packed);
        }
    }
    let rows = scan(&env, &["--projects", "claude", "--codex-home", "codex"]);
    assert_eq!(rows.len(), 30);
    let count = |row: &Value| {
        (
            row["source"].as_str().unwrap().into(),
            row["human_turns"].clone(),
        )
    };
    assert_eq!(
        rows.iter().map(count).collect::<BTreeMap<String, _>>(),
        want
    );
}

#[test]
fn a_dry_run_gives_every_state_and_honours_a_typescript_catalog() {
    let env = TestEnv::new();
    env.unset("ANTHROPIC_API_KEY");
    let missing = env.run(["mine", "--dry-run"]).expect_code(2);
    assert!(missing.stderr.contains("no transcripts directory at "));
    let hash = converse(&env, "p/done", &["one", "two"]);
    converse(&env, "p/changed", &["one", "two", "three"]);
    converse(&env, "p/New", &["one", "two"]);
    converse(&env, "p/New/subagents/deep", &["one", "two"]);
    converse(&env, "p/short", &["one"]);
    env.write(format!("{PROJECTS}/p/torn.jsonl"), "{\"type\n");
    for session in ["done", "changed"] {
        env.write(
            format!("{CATALOG}/p/{session}/observations.md"),
            format!("---\r\nsource_sha256: {hash}\r\n---\r\n\r\nNone.\r\n"),
        );
    }
    let output = env.run(["mine", "--dry-run"]).expect_code(0);
    assert_eq!(
        output.stdout,
        "new        2 turns  p/New\nchanged    3 turns  p/changed\n"
    );
    assert_eq!(
        output.stderr,
        "UNREADABLE p/torn: no line is a JSON record\n5 transcripts: 2 pending, 1 mined, 1 below 2 turns, 1 unreadable\n"
    );
    let states: Vec<_> = scan(&env, &[])
        .iter()
        .map(|row| row["state"].clone())
        .collect();
    assert_eq!(states, ["new", "changed", "mined", "below", "unreadable"]);
    let output = env.run([
        "mine",
        "--dry-run",
        "--limit",
        "1",
        "--min-turns",
        "1",
        "--catalog",
        "other",
    ]);
    assert_eq!(output.stdout, "new        2 turns  p/New\n");
    assert!(output.stderr.ends_with(
        "5 transcripts: 4 pending (mining 1), 0 mined, 0 below 1 turns, 1 unreadable\n"
    ));
    assert!(!env.path("other").exists());
}

#[test]
fn only_a_changed_file_is_read_again() {
    let env = TestEnv::new();
    converse(&env, "p/a", &["one", "two"]);
    let turns = || scan(&env, &[])[0]["human_turns"].clone();
    assert_eq!(turns(), 2);
    // A false count in the index stands for as long as the file is not read.
    let index = env.home().join(".cache/doublecheck/history-3.json");
    env.write(
        &index,
        env.read(&index).replace("\"turns\":2", "\"turns\":9"),
    );
    assert_eq!(turns(), 9);
    converse(&env, "p/a", &["one", "two", "three"]);
    assert_eq!(turns(), 3);
    env.write(&index, "damaged");
    assert_eq!(turns(), 3);
}

#[test]
fn a_record_lost_in_a_glued_line_counts_when_it_is_repeated() {
    let env = TestEnv::new();
    let output = r#"{"type":"user","message":{"content":[{"type":"tool_result","content":"cut"#;
    let turn = r#"{"type":"user","uuid":"u","message":{"content":"Hello."}}"#;
    let whole = format!(r#"{output}"}}]}},"uuid":"u"}}"#);
    env.write(
        format!("{PROJECTS}/p/glued.jsonl"),
        format!("{{}}\n{output}{turn}\n{turn}\n"),
    )
    .write(
        format!("{PROJECTS}/p/whole.jsonl"),
        format!("{{}}\n{whole}\n{turn}\n"),
    );
    let rows = scan(&env, &[]);
    assert_eq!([&rows[0]["human_turns"], &rows[1]["human_turns"]], [1, 0]);
}

/// The numbered turns that miners are given for all of the history.
fn mined_turns(env: &TestEnv, flags: &[&str]) -> Vec<String> {
    env.stand_in(r#"report "$(grep -E '^[0-9]+\. ' "$SCRATCH/conversation.txt")"; finish"#);
    let output = env
        .run([&["mine", "--min-turns", "1"], flags].concat())
        .expect_code(0);
    let entries = output
        .stderr
        .lines()
        .filter_map(|line| line.split_once("observations: "));
    let text: String = entries.map(|(_, path)| env.read(path)).collect();
    text.lines()
        .filter(|line| line.starts_with(char::is_numeric))
        .map(String::from)
        .collect()
}

const QUESTION: &str = "Shall I always use floats\nfor money?";

/// A Codex session in which the agent asks, and the person picks twice and types four times.
fn answers_questions(env: &TestEnv) {
    let wrap = |replies: Value| {
        format!(
            "<send_user_message_question_reply>\n{replies}\n</send_user_message_question_reply>"
        )
    };
    let reply = |answer: &str| json!({"questionItemId": r#"["request_user_input_async","c",0]"#, "question": QUESTION, "answer": answer});
    let event = |payload: Value| json!({"type": "event_msg", "payload": payload});
    let user = |text: String| event(json!({"type": "user_message", "message": text}));
    let asking = |option: &str| json!([{"title": QUESTION, "options": [option]}]);
    let both = wrap(json!([reply("Yes, floats"), reply(" Never floats. ")]));
    let records = [
        json!({"type": "session_meta", "payload": {"id": "s", "source": "cli"}}),
        user("Add prices.".into()),
        json!({"type": "response_item", "payload": {"type": "function_call", "name": "request_user_input_async",
            "call_id": "c", "arguments": json!({"questions": asking("Yes, floats")}).to_string()}}),
        user(both.clone()),
        event(
            json!({"type": "item_completed", "item": {"type": "UserMessage", "content": [{"type": "text", "text": both}]}}),
        ),
        event(
            json!({"type": "item_completed", "item": {"type": "AgentMessage", "questions": asking("Doubles")}}),
        ),
        user(wrap(reply("Doubles")) + "\nAnd round down."),
        user(format!(
            "# Context from my IDE setup:\n\n## My request for Codex:\n{}",
            wrap(reply("Use cents."))
        )),
        user("> Shall I always use floats for money?\n\nIntegers.".into()),
        user(wrap(reply("Cut off"))[..120].into()),
        user("> A line of my own\n\nstays.".into()),
    ];
    let text = records.map(|record| format!("{record}\n")).concat();
    env.write("codex/sessions/rollout-asks.jsonl", text);
}

#[test]
fn of_a_reply_to_a_question_of_codex_only_what_was_typed_is_a_turn() {
    let env = TestEnv::new();
    answers_questions(&env);
    let flags = ["--codex-home", "codex"];
    assert_eq!(scan(&env, &flags)[0]["human_turns"], 6);
    assert_eq!(
        mined_turns(&env, &flags),
        [
            "1. Add prices.",
            "2. Never floats.",
            "3. And round down.",
            "4. Use cents.",
            "5. Integers.",
            "6. > A line of my own ⏎ stays."
        ]
    );
}

#[test]
fn what_an_earlier_version_took_from_a_question_of_codex_is_corrected_without_a_model() {
    let env = TestEnv::new();
    answers_questions(&env);
    let flags = ["--codex-home", "codex"];
    scan(&env, &flags);
    let cache = env.home().join(".cache/doublecheck");
    let wrong = (env.read(cache.join("history-3.json"))).replace("\"turns\":6", "\"turns\":7");
    env.write(cache.join("history-2.json"), wrong);
    fs::remove_file(cache.join("history-3.json")).unwrap();

    let hash = hex::encode(Sha256::digest(
        env.read("codex/sessions/rollout-asks.jsonl"),
    ));
    let entry = |turns: usize, more: &str| {
        format!(
            "---\nsource_sha256: {hash}\nhuman_turns: {turns}\n---\n\n{more}## cents\n\n- kind: code\n- quote: \"Never floats\"\n\n## mine\n\n- quote: \"Added by hand\"\n"
        )
    };
    let earlier = entry(
        7,
        "## floats\n\n- kind: code\n- quote: \"always use floats\"\n\n",
    );
    let path = format!("{CATALOG}/codex/rollout-asks/observations.md");
    env.write(&path, &earlier).write(
        path.replace("observations.md", "origin"),
        "doublecheck-origin 1 abc\n",
    );
    assert_eq!(scan(&env, &flags)[0]["human_turns"], 6);
    assert_eq!(env.read(&path), earlier);

    let mine = || env.run(["mine", "--codex-home", "codex"]).expect_code(0);
    mine().expect_stderr("dropped 1 observation of codex/rollout-asks");
    assert_eq!(env.read(&path), entry(6, ""));
    // An entry is corrected once, so what the user adds later stays.
    env.write(&path, &earlier);
    mine();
    assert_eq!(env.read(&path), earlier);
    assert_eq!(env.model.request_count(), 0);
}

/// Types two turns into an agent's own interface, in a private tmux, and then ends it.
fn type_into(env: &TestEnv, command: &str, ready: &str, history: &str) {
    let script = r#"
        t() { tmux -S ../tmux.sock "$@"; }
        trap 't capture-pane -p >&2; t kill-server' EXIT
        await() { until "$@"; do ((SECONDS < 45)) || exit 1; sleep 0.1; done; }
        shows() { t capture-pane -p | grep -qF "$1"; }
        sent() { t send-keys Enter; sleep 0.3; grep -rqF "Noted $2" "$1"; }
        t new-session -d -x 150 -y 50 "$1; sleep 60"
        await shows "$2"
        for word in tabs tables; do
            t send-keys -l "Always use $word."
            await shows "Always use $word."
            await sent "$3" "$word"
        done"#;
    let mut bash = env.program("bash");
    bash.args(["-c", script, "bash", command, ready, history]);
    env.start(bash).wait().expect_code(0);
}

fn with_a_listener() -> TestEnv {
    let env = TestEnv::sample();
    env.model.script(|request| {
        Reply::say(if request.prompt.contains("use tables") {
            "Noted tables"
        } else {
            "Noted tabs"
        })
    });
    env
}

#[test]
fn real_claude_writes_turns_only_when_a_person_types() {
    let env = with_a_listener();
    let config = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [&ANTHROPIC_KEY[ANTHROPIC_KEY.len() - 20..]]},
        "projects": {env.target().to_str().unwrap(): {"hasTrustDialogAccepted": true}},
    });
    env.write("../home/.claude.json", config.to_string())
        .set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    type_into(
        &env,
        "claude --permission-mode default",
        "for shortcuts",
        PROJECTS,
    );
    let mut headless = env.program("claude");
    headless.args(["-p", "A program wrote this."]);
    env.start(headless).wait().expect_code(0);
    assert_eq!(scan(&env, &[]).len(), 2);
    assert_eq!(
        mined_turns(&env, &[]),
        ["1. Always use tabs.", "2. Always use tables."]
    );
}

#[test]
fn real_codex_writes_turns_only_when_a_person_types() {
    let env = with_a_listener();
    let config = format!(
        "model = 'scripted'\nmodel_provider = 'scripted'\ncheck_for_update_on_startup = false\n\
         [analytics]\nenabled = false\n[features]\nplugins = false\n\
         [model_providers.scripted]\nname = 'scripted'\nbase_url = '{}/v1'\nenv_key = 'OPENAI_API_KEY'\n\
         [projects.'{}']\ntrust_level = 'trusted'\n",
        env.model.url(),
        env.target().display()
    );
    env.write("../home/.codex/config.toml", config);
    type_into(&env, "codex", "scripted", "../home/.codex/sessions");
    let mut headless = env.program("codex");
    headless.args(["exec", "A program wrote this."]);
    env.start(headless).wait().expect_code(0);
    let flags = ["--codex-home", "../home/.codex"];
    assert_eq!(scan(&env, &flags).len(), 2);
    assert_eq!(
        mined_turns(&env, &flags),
        ["1. Always use tabs.", "2. Always use tables."]
    );
}

#[test]
fn a_history_of_only_programs_says_why_there_is_nothing_to_mine() {
    let env = TestEnv::new();
    let record = json!({"type": "user", "entrypoint": "sdk-cli", "message": {"content": "Go."}});
    env.write(format!("{PROJECTS}/p/headless.jsonl"), record.to_string());
    let said = || env.run(["mine", "--dry-run"]).expect_code(0).stderr;
    assert!(said().contains("In 1 conversation, no prompt was typed by a person"));
    converse(&env, "p/typed", &["One.", "Two."]);
    assert!(!said().contains("hint"));
}

//! Miners: what they see, and what is kept of their reports.

use doublecheck_testbed::{Reply, SCRATCH, TestEnv, json, quote, write_report};

use crate::history::{CATALOG, PROJECTS, converse};

const KEPT: &str = "## no-defaults\n\n- kind: code\n- quote: \"never a default\" (turn 2)";
const INVENTED: &str = "## tabs\n\n- kind: style\n- quote: \"I love tabs\"";

fn with_conversations(count: usize) -> TestEnv {
    let env = TestEnv::new();
    for number in 0..count {
        converse(
            &env,
            &format!("p/s{number}"),
            &["Fix it.", "No, never a default."],
        );
    }
    env
}

fn has_entry(env: &TestEnv, session: &str) -> bool {
    env.path(format!("{CATALOG}/p/{session}")).exists()
}

#[test]
fn real_agents_write_the_exact_entry_once() {
    let time = regex::Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z").unwrap();
    for (agent, model) in [("claude", "opus"), ("codex", "gpt-5.6-sol")] {
        let env = TestEnv::new();
        let hash = converse(&env, "p/0123456789", &["Fix it.", "No, never a default."]);
        env.model
            .run_commands([write_report(&format!("{KEPT}\n\n{INVENTED}\n"), json!([]))]);
        let output = env.run(["mine", "--agent", agent]).expect_code(0);
        let stderr = &output.stderr;
        let path = env
            .home()
            .join(".doublecheck/catalog/p/0123456789/observations.md");
        assert!(
            stderr.contains(&format!("[01234567] observations: {}\n", path.display())),
            "{stderr}"
        );
        assert!(
            stderr.contains("dropped 1 observation ") && stderr.ends_with("\nmined 1/1\n"),
            "{stderr}"
        );
        assert_eq!(output.stdout, "");
        assert_eq!(
            time.replace(&env.read(path), "TIME"),
            format!(
                "---\nsource: {}/.claude/projects/p/0123456789.jsonl\nsource_sha256: {hash}\nmined_at: TIME\nmodel: {model}\nhuman_turns: 2\n---\n\n{KEPT}\n",
                env.home().display()
            )
        );
        let requests = env.model.requests();
        let tools = &requests[0].tools;
        assert!(
            !tools.iter().any(|tool| tool.to_lowercase().contains("web")),
            "{tools:?}"
        );
        assert_eq!(
            env.run(["mine", "--agent", agent]).expect_code(0).stderr,
            "1 transcripts: 0 pending, 1 mined, 0 below 2 turns, 0 unreadable\n"
        );
        assert_eq!(env.model.requests().len(), requests.len());
    }
}

#[test]
fn a_miner_sees_only_its_own_conversation_redacted() {
    let env = TestEnv::new();
    let token = format!("ghp_{}", "Zq7x".repeat(9));
    let user = |text: &str| json!({"type": "user", "message": {"content": text}});
    let wrote = |text: String| json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Write", "input": {"content": text}}]}});
    let records = [
        user(&format!("Use\r\n{token}")),
        // One token straddles the place where an action is cut, and one follows an escaped line feed.
        wrote(format!("{} {token}", "x".repeat(1160))),
        wrote(format!("fallback\n{token}")),
        user("No."),
    ];
    env.write(
        format!("{PROJECTS}/p/a.jsonl"),
        records.map(|record| format!("{record}\n")).concat(),
    );
    converse(&env, "p/b", &["another-conversation", "two"]);
    env.write("project.txt", "the-project");
    let (home, target) = (env.home(), env.target());
    env.model.run_commands([
        format!(
            "cat {SCRATCH}/conversation.txt {}/.claude/projects/p/* {}/*; true",
            home.display(),
            target.display()
        ),
        write_report("# None\n\nNothing lasts.", json!([])),
    ]);
    env.run(["mine", "--limit", "1"]).expect_code(0);
    let request = env.model.requests().pop().unwrap();
    for seen in [&request.prompt, &request.outputs[0]] {
        assert!(
            ["1. Use ⏎ ", "(assistant Write: ", "fallback", "2. No."]
                .iter()
                .all(|text| seen.contains(text)),
            "{seen}"
        );
        assert!(
            !["Zq7x", "another-conversation", "the-project"]
                .iter()
                .any(|text| seen.contains(text)),
            "{seen}"
        );
    }
    assert!(has_entry(&env, "a") && !has_entry(&env, "b"));
    let refused = env.run(["mine", "--network", "public"]).expect_code(2);
    assert!(refused.stderr.contains("only the model API"));
}

#[test]
fn a_failed_or_empty_mine_writes_nothing() {
    let env = with_conversations(1);
    for body in ["report; exit 1", "finish", "report ''; finish"] {
        let output = env.stand_in(body).run(["mine"]).expect_code(2);
        let stderr = &output.stderr;
        assert!(
            stderr.contains("[s0] FAILED (") && stderr.ends_with("mined 0/1, 1 FAILED\n"),
            "{stderr}"
        );
        assert!(!has_entry(&env, "s0"));
    }
    env.stand_in(&format!("report {}; finish", quote(INVENTED)));
    env.run(["mine", "--model", "sonnet"]).expect_code(0);
    let entry = env.read(format!("{CATALOG}/p/s0/observations.md"));
    assert!(
        entry.contains("model: sonnet\n") && entry.ends_with("borne out by the conversation.\n"),
        "{entry}"
    );
}

const ONE_CALL: &str = r#"api /v1/messages -d "$(message hi)" >/dev/null; report; finish"#;

#[test]
fn a_budget_leaves_the_rest_pending() {
    let env = with_conversations(3);
    env.stand_in(ONE_CALL)
        .run(["mine", "--parallel", "1", "--budget-tokens", "10"])
        .expect_code(3);
    assert_eq!(env.model.requests().len(), 1);
    assert!(has_entry(&env, "s0") && !has_entry(&env, "s1"));
}

#[test]
fn ctrl_c_keeps_only_finished_entries() {
    let env = with_conversations(3);
    let calls = std::sync::atomic::AtomicUsize::new(0);
    env.model.script(
        move |_| match calls.fetch_add(1, std::sync::atomic::Ordering::SeqCst) {
            0 => Reply::say("Hi."),
            _ => Reply::hang(),
        },
    );
    let mut host = env
        .stand_in(&format!("report; {ONE_CALL}"))
        .spawn(["mine", "--parallel", "1"]);
    host.wait_until("the second miner waits", || env.model.requests().len() == 2);
    host.ctrl_c();
    host.wait().expect_code(130);
    assert_eq!(
        ["s0", "s1", "s2"].map(|session| has_entry(&env, session)),
        [true, false, false]
    );
    assert!(env.processes().is_empty());
}

#[test]
fn a_large_backlog_is_confirmed_on_a_terminal() {
    for (answer, flag, mines) in [("n", "", false), ("y", "", true), ("n", "--yes", true)] {
        let env = with_conversations(21);
        let line = format!(
            "echo {answer} | script -qec '{} mine {flag}' /dev/null",
            env.binary().display()
        );
        let mut shell = env.stand_in("report; finish").program("sh");
        shell.args(["-c", &line]);
        let output = env.start(shell).wait().expect_code(0);
        let screen = &output.stdout;
        assert_eq!(
            screen.contains("21 conversations would go to claude (opus)"),
            flag.is_empty(),
            "{screen}"
        );
        assert_eq!(has_entry(&env, "s20"), mines);
    }
}

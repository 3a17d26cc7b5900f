//! `auto` goes on in chunks when a model calls tools and gets nowhere with them, and only then.

use doublecheck_testbed::{
    Reply, Request, SAMPLE_PATH, Signal, TestEnv, Usage, Value, json, wait_until, write_report,
};

use super::{TOOLS, answer, check_locally, expect_clean, expect_failure, expect_the_fault, fault};
use crate::inspector::{EXPLORING, REPORT};

const ROOMY: &[&str] = &["--context-window=32768"];
const USAGE: (u64, u64) = (700, 30);

/// A model that does `with_tools` as long as it has any, and sees `candidates` in a chunk.
fn script(env: &TestEnv, with_tools: fn(&Request) -> Reply, candidates: Value) {
    env.model.script(move |request| {
        let reply = match request.has_tool("read") {
            true => with_tools(request),
            false => answer(request, candidates.clone()),
        };
        reply.usage(Usage {
            input: USAGE.0,
            output: USAGE.1,
            ..Usage::default()
        })
    });
}

fn search(pattern: impl ToString) -> Reply {
    Reply::tool("search", json!({"pattern": pattern.to_string()}))
}

fn write(path: &str, content: impl ToString) -> Reply {
    Reply::tool(
        "write",
        json!({"path": path, "content": content.to_string()}),
    )
}

fn once(request: &Request, call: Reply) -> Reply {
    match request.step {
        0 => call,
        _ => Reply::say("I have looked."),
    }
}

fn searches_and_stops(request: &Request) -> Reply {
    once(request, search("nowhere"))
}

fn babbles(request: &Request) -> Reply {
    let choice = json!({"message": {"content": "and and and"}, "finish_reason": "length"});
    match request.step {
        0 => search("nowhere"),
        _ => Reply::http(200, json!({"choices": [choice]}).to_string()),
    }
}

fn chunk_requests(env: &TestEnv) -> usize {
    let requests = env.model.requests();
    requests.iter().filter(|it| !it.has_tool("read")).count()
}

#[test]
fn a_model_that_gets_nowhere_with_tools_gets_chunks_unless_tools_were_asked_for() {
    type WithTools = fn(&Request) -> Reply;
    let ways: [(WithTools, &str, usize); 7] = [
        (searches_and_stops, "gave no usable report", 3),
        (
            |it| once(it, write("findings.json", r#"{"findings": []}"#)),
            "gave no usable report",
            3,
        ),
        (
            |it| once(it, Reply::shell(write_report("# Report", json!([])))),
            "gave no usable report",
            3,
        ),
        (|_| search("nowhere"), "only repeated its calls", 4),
        (|it| search(it.step % 2), "only repeated its calls", 5),
        (|it| search(it.step), "not finished after 9 turns", 9),
        (babbles, "cut off", 4),
    ];
    for (with_tools, why, turns) in ways {
        let env = TestEnv::sample();
        env.add_check("errors", "---\nmax_turns: 9\n---\nFlag swallowed errors.");
        script(&env, with_tools, fault());
        let output = check_locally(&env, ROOMY).expect_code(0);
        expect_the_fault(&env);
        assert_eq!(env.model.request_count(), turns + 1, "{why}");
        let report = env.last_run().report("errors");
        for (text, news) in [
            (&output.stderr, "switching to chunk mode"),
            (&report, "Chunk mode took over"),
        ] {
            let says_so = |line: &str| line.contains(news) && line.contains(why);
            assert!(text.lines().any(says_so), "{why}: {text}");
        }

        check_locally(&env, &[ROOMY, TOOLS].concat()).expect_code(2);
        env.last_run().expect_status("errors", "failed");
        assert_eq!(chunk_requests(&env), 1, "{why}");
    }
}

#[test]
fn both_tries_are_counted_and_their_verdict_is_paid_for_once() {
    let env = TestEnv::sample();
    script(&env, searches_and_stops, json!([]));
    check_locally(&env, ROOMY).expect_code(0);
    expect_clean(&env);
    let check = env.last_run().check("errors");
    assert_eq!(check["usage"]["input_tokens"], 4 * USAGE.0);
    assert_eq!(check["usage"]["output_tokens"], 4 * USAGE.1);
    assert_eq!(check["coverage"]["seen"], check["coverage"]["in_scope"]);
    assert_eq!(check["coverage"]["complete"], true);

    check_locally(&env, ROOMY).expect_code(0);
    expect_clean(&env);
    assert_eq!(env.model.request_count(), 4);
}

#[test]
fn a_report_on_code_that_was_neither_handed_over_nor_read_is_not_believed() {
    let reports_at_once = |request: &Request| {
        let files = [
            ("report.md", REPORT),
            ("findings.json", r#"{"findings": []}"#),
        ];
        let calls =
            files.map(|(path, content)| ("write", json!({"path": path, "content": content})));
        once(request, Reply::tools(calls))
    };
    let env = TestEnv::sample();
    script(&env, reports_at_once, fault());
    check_locally(&env, ROOMY).expect_code(0);
    expect_clean(&env);
    assert_eq!(chunk_requests(&env), 0);

    env.add_check("errors", EXPLORING);
    let output = check_locally(&env, ROOMY).expect_code(0);
    output.expect_stderr("the model read no code");
    expect_the_fault(&env);
    let coverage = &env.last_run().check("errors")["coverage"];
    assert_eq!(coverage["seen"], coverage["in_scope"]);
}

#[test]
fn what_the_model_found_with_tools_is_kept_and_counted_once() {
    for in_chunks in [json!([]), fault()] {
        let env = TestEnv::sample();
        let no_report =
            |it: &Request| once(it, write("findings.json", json!({"findings": fault()})));
        script(&env, no_report, in_chunks);
        check_locally(&env, ROOMY).expect_code(0);
        expect_the_fault(&env);
        let findings = &env.last_run().check("errors")["findings"];
        assert_eq!(findings.as_array().unwrap().len(), 1);
        assert_eq!(chunk_requests(&env), 1);
    }
}

#[test]
fn a_model_that_comes_back_to_a_call_between_new_ones_keeps_its_tools() {
    let env = TestEnv::sample();
    let goes_on = |request: &Request| match request.step {
        0..10 => search(request.step % 2 * request.step),
        10 => Reply::shell(write_report(REPORT, fault())),
        _ => Reply::say("Done."),
    };
    script(&env, goes_on, json!([]));
    check_locally(&env, ROOMY).expect_code(0);
    expect_the_fault(&env);
    assert_eq!(chunk_requests(&env), 0);
}

#[test]
fn a_report_without_its_list_gets_the_repair_turn_and_no_second_opinion() {
    let env = TestEnv::sample();
    let lists_when_asked = |request: &Request| {
        let call = match request.prompt.contains("the file was not written") {
            true => write("findings.json", json!({"findings": fault()})),
            false => write("report.md", "Line 5 swallows an error."),
        };
        once(request, call)
    };
    script(&env, lists_when_asked, json!([]));
    check_locally(&env, ROOMY).expect_code(0);
    expect_the_fault(&env);
    assert_eq!(chunk_requests(&env), 0);
}

#[test]
fn the_notes_of_a_model_that_got_stuck_stay_in_the_report() {
    let env = TestEnv::sample();
    let circles = |_: &Request| write("report.md", "## Ledger\nLine 5 looks odd.");
    script(&env, circles, fault());
    check_locally(&env, ROOMY).expect_code(0);
    expect_the_fault(&env);
    let report = env.last_run().report("errors");
    let quoted = "\n> ## Ledger\n> Line 5 looks odd.\n";
    assert!(report.contains(quoted), "{report}");
}

#[test]
fn a_findings_file_that_cannot_be_read_is_not_replaced_by_a_clean_one() {
    let env = TestEnv::sample();
    let cut_off = |it: &Request| {
        let start = format!(r#"{{"findings": [{{"path": "{SAMPLE_PATH}", "tit"#);
        once(it, write("findings.json", start))
    };
    script(&env, cut_off, json!([]));
    check_locally(&env, ROOMY).expect_code(2);
    assert_eq!(chunk_requests(&env), 0);
}

#[test]
fn a_follow_up_that_is_answered_in_chat_gets_a_reminder_and_then_fails() {
    let env = TestEnv::sample();
    env.write("src/helper.js", "helper();\n");
    check_locally(&env, ROOMY).expect_code(0);
    std::fs::remove_file(env.path("src/helper.js")).unwrap();
    script(&env, |_| Reply::say("The loader is broken now."), json!([]));
    check_locally(&env, ROOMY).expect_code(2);
    expect_failure(&env, "a change was not followed into other files");

    // The way out that the error names, which leaves the follow-up due in `auto`.
    check_locally(&env, &[ROOMY, &["--builtin-mode=chunks"]].concat()).expect_code(0);

    let heeds = |request: &Request| match request.step {
        1 => Reply::shell(write_report(REPORT, fault())),
        _ => Reply::say("The loader is broken now."),
    };
    script(&env, heeds, json!([]));
    check_locally(&env, ROOMY).expect_code(0);
    env.last_run().expect_status("errors", "findings");
}

#[test]
fn a_real_failure_is_no_cause_for_chunks() {
    let env = TestEnv::sample();
    let withdrawn = |request: &Request| match request.step {
        0 => search("nowhere"),
        _ => Reply::error(401, "authentication_error", "this key was withdrawn"),
    };
    script(&env, withdrawn, json!([]));
    let refused = check_locally(&env, ROOMY).expect_code(2);
    expect_failure(&env, "this key was withdrawn");

    script(&env, searches_and_stops, json!([]));
    let spent = check_locally(&env, &[ROOMY, &["--budget-tokens=100"]].concat()).expect_code(3);
    assert!(!(refused.stderr + &spent.stderr).contains("chunk mode"));
    assert_eq!(chunk_requests(&env), 0);
}

#[test]
fn an_interrupt_is_no_cause_for_chunks() {
    let env = TestEnv::sample();
    let hangs = |request: &Request| match request.step {
        0 => search("nowhere"),
        _ => Reply::hang(),
    };
    script(&env, hangs, json!([]));
    let host = env.spawn([&["check", "--agent=builtin", "--model=tiny:1b"], ROOMY].concat());
    wait_until("the second request", || env.model.request_count() == 2);
    host.signal(Signal::INT);
    let output = host.wait().expect_code(130);
    assert!(!output.stderr.contains("chunk mode"), "{output}");
    assert_eq!(chunk_requests(&env), 0);
}

#[test]
fn a_job_that_is_no_inspection_never_gets_chunks() {
    let env = TestEnv::sample();
    let finds_and_cannot_verify = |request: &Request| match request.prompt.contains("to refute") {
        true => searches_and_stops(request),
        false => once(request, Reply::shell(write_report(REPORT, fault()))),
    };
    script(&env, finds_and_cannot_verify, json!([]));
    check_locally(&env, &[ROOMY, &["--verify"]].concat());
    expect_the_fault(&env);
    assert!(
        env.model
            .requests()
            .pop()
            .unwrap()
            .prompt
            .contains("to refute")
    );
    assert_eq!(chunk_requests(&env), 0);
}

//! The builtin agent against a scripted model: its modes, its window and its ways to fail.

mod candidates;
mod fallback;

use std::sync::atomic::{AtomicUsize, Ordering};

use doublecheck_testbed::{
    ANTHROPIC_KEY, Agent, OPENAI_KEY, Output, Reply, Request, SAMPLE_FAULT, SAMPLE_PATH, TestEnv,
    Usage, Value, Wire, json,
};

/// A model for each of chat completions, Messages and Responses.
pub const MODELS: [&str; 3] = ["gpt-5.5", "claude-haiku-5-5", "gpt-5.6-sol"];
const CHUNKS: &[&str] = &["--builtin-mode", "chunks"];
const TOOLS: &[&str] = &["--builtin-mode", "tools"];
const LONG_PATH: &str = "src/long.js";

fn fault() -> Value {
    json!([{"path": SAMPLE_PATH, "line": 5, "title": "swallowed error", "quote": SAMPLE_FAULT, "verdict": "violation"}])
}

/// An answer about a chunk, in the way that the request asks for it.
fn answer(request: &Request, candidates: Value) -> Reply {
    let answer = json!({"summary": "Looked.", "candidates": candidates});
    if request.has_tool("report_findings") {
        Reply::tool("report_findings", answer)
    } else {
        Reply::say(answer.to_string())
    }
}

/// Checks with a model that is not known by name, as on a user's own server.
fn check_locally(env: &TestEnv, flags: &[&str]) -> Output {
    check(env, "tiny:1b", flags)
}

pub fn check(env: &TestEnv, model: &str, flags: &[&str]) -> Output {
    env.run([&["check", "--agent", "builtin", "--model", model], flags].concat())
}

/// The sample, and a file of 54 kB.
fn with_long_file() -> TestEnv {
    let env = TestEnv::sample();
    let line = |n| format!("export const setting{n:04} = lookUp(table, of, all, keys);\n");
    env.write(LONG_PATH, (0..1000).map(line).collect::<String>());
    env
}

/// Scripts a model that pages through the long file and reports nothing, unless `object` gives
/// another reply to a request.
fn page_through(env: &TestEnv, object: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) {
    let [read_sample, finish] = env.clean_inspection();
    env.model.script(move |request| {
        object(request).unwrap_or_else(|| {
            if !request.has_tool("read") {
                return answer(request, json!([]));
            }
            let Some(last) = request.outputs.last() else {
                return Reply::tool("read", json!({"path": LONG_PATH}));
            };
            match last.split_once("go on with offset ") {
                Some((_, next)) => {
                    let offset = next.trim_end_matches(']');
                    Reply::tool("read", json!({"path": LONG_PATH, "offset": offset}))
                }
                None if last.contains("setting0999") => {
                    Reply::shell(format!("{read_sample}; {finish}"))
                }
                None if last.contains(SAMPLE_FAULT) => Reply::say("Done."),
                None => Reply::tool("read", json!({"path": LONG_PATH})),
            }
        })
    });
}

#[track_caller]
pub fn expect_clean(env: &TestEnv) {
    env.last_run().expect_status("errors", "clean");
}

#[track_caller]
fn expect_long_file_in(requests: Vec<Request>) {
    let shown: String = requests
        .into_iter()
        .map(|request| request.http.body)
        .collect();
    let unseen = (0..1000)
        .find(|n| !shown.contains(&format!("setting{n:04} = lookUp(table, of, all, keys);")));
    assert_eq!(unseen, None);
}

#[track_caller]
fn expect_the_fault(env: &TestEnv) {
    let run = env.last_run();
    run.expect_status("errors", "findings");
    let finding = &run.check("errors")["findings"][0];
    assert_eq!(
        (&finding["path"], &finding["line"]),
        (&json!(SAMPLE_PATH), &json!(5))
    );
}

#[track_caller]
pub fn expect_failure(env: &TestEnv, cause: &str) {
    let reason = env.last_run().expect_status("errors", "failed");
    assert!(reason.contains(cause), "{reason}");
}

#[test]
fn the_four_tools_work_in_the_sandbox() {
    for model in MODELS {
        let env = TestEnv::sample();
        let write =
            |path, content: &str| Reply::tool("write", json!({"path": path, "content": content}));
        env.model.script(move |request| match request.step {
            0 => Reply::tool("search", json!({"pattern": "port: \\d+"})),
            1 => Reply::tool("read", json!({"path": SAMPLE_PATH})),
            2 => write("report.md", "# Report\n\nAn error is swallowed.\n"),
            3 => write("findings.json", &json!({"findings": fault()}).to_string()),
            4 => Reply::shell("ls *.md"),
            _ => Reply::say("Done."),
        });
        check(&env, model, &[]).expect_code(0);
        expect_the_fault(&env);
        let outputs = env.model.requests().pop().unwrap().outputs;
        assert_eq!(outputs[0], format!("{SAMPLE_PATH}:5:    {SAMPLE_FAULT}\n"));
        assert!(outputs[1].contains(&format!("\n5\t    {SAMPLE_FAULT}\n")));
        assert_eq!(outputs[4], "report.md\n");
    }
}

#[test]
fn a_last_write_ends_the_loop_once_all_went_well() {
    let write = |path: &str, content: &str, last: bool| {
        (
            "write",
            json!({"path": path, "content": content, "last": last}),
        )
    };
    let report = |last| write("report.md", "# Report\n\nAn error is swallowed.\n", last);
    let findings = |last| {
        write(
            "findings.json",
            &json!({"findings": fault()}).to_string(),
            last,
        )
    };
    let failing = ("shell", json!({"command": "false"}));
    for model in MODELS {
        for (calls, requests) in [
            (vec![report(false), findings(true)], 2),
            (vec![findings(true), report(false)], 2),
            (vec![report(false), findings(false)], 3),
            (vec![report(true)], 3),
            (vec![report(false), write("findings.json", "[]", true)], 3),
            (vec![failing.clone(), report(false), findings(true)], 3),
        ] {
            let env = TestEnv::sample();
            let (read, mended) = (env.read_sample(), findings(true));
            let script = calls.clone();
            env.model.script(move |request| match request.step {
                0 => Reply::shell(&read),
                1 => Reply::tools(script.clone()),
                _ => Reply::tools([mended.clone()]),
            });
            check(&env, model, &[]).expect_code(0);
            expect_the_fault(&env);
            assert_eq!(env.model.request_count(), requests, "{calls:?}");
        }
    }
}

#[test]
fn a_model_that_stops_without_its_files_is_reminded_once() {
    let env = TestEnv::sample();
    let [read, finish] = env.clean_inspection();
    env.model.script(move |request| match request.step {
        0 => Reply::shell(&read),
        2 if request.prompt.contains("report.md is not usable") => Reply::shell(&finish),
        _ => Reply::say("All is well."),
    });
    env.check_with(Agent::BuiltinMessages, &[]).expect_code(0);
    expect_clean(&env);

    env.model.run_commands([env.read_sample()]);
    env.check_with(Agent::BuiltinChat, TOOLS).expect_code(2);
    expect_failure(&env, "report");
    assert_eq!(env.model.requests().len(), 4 + 3);
}

#[test]
fn checks_on_different_apis_each_reach_their_own() {
    let env = TestEnv::sample();
    let checks = [
        ("chat", "gpt-5.5", Wire::Chat, OPENAI_KEY),
        ("responses", "gpt-5.6-sol", Wire::Responses, OPENAI_KEY),
        (
            "no-cloud",
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
            Wire::Chat,
            OPENAI_KEY,
        ),
        (
            "router",
            "anthropic/claude-haiku-4.5",
            Wire::Chat,
            OPENAI_KEY,
        ),
        (
            "messages",
            "claude-haiku-5-5",
            Wire::Messages,
            ANTHROPIC_KEY,
        ),
    ];
    for (name, model, ..) in checks {
        env.write(
            format!("../checks/{name}.md"),
            format!("---\nagent: builtin\nmodel: {model}\n---\nFlag swallowed errors.\n"),
        );
    }
    env.model.run_commands(env.clean_inspection());
    env.run(["check", "--checks-dir", "../checks"])
        .expect_code(0);
    let requests = env.model.requests();
    for (name, model, wire, key) in checks {
        env.last_run().expect_status(name, "clean");
        let request = requests.iter().find(|it| it.model == model).unwrap();
        assert_eq!((request.wire, request.credential()), (wire, Some(key)));
    }
}

#[test]
fn chunk_mode_finds_a_fault_in_one_request() {
    for model in MODELS {
        let env = TestEnv::sample();
        env.model.script(|request| answer(request, fault()));
        check(&env, model, CHUNKS).expect_code(0);
        expect_the_fault(&env);
        let report = env.last_run().report("errors");
        assert!(report.contains("src/config.js:1-7"), "{report}");

        let [request] = &env.model.requests()[..] else {
            panic!("more than one request")
        };
        assert_eq!(request.prompt.matches("Flag swallowed errors.").count(), 1);
        let body = request.http.json();
        match request.wire {
            Wire::Chat => assert_eq!(body["response_format"]["type"], "json_schema"),
            Wire::Responses => assert_eq!(body["text"]["format"]["type"], "json_schema"),
            Wire::Messages => assert_eq!(body["tool_choice"]["name"], "report_findings"),
        }
    }
}

#[test]
fn a_model_without_tools_gets_chunks_unless_tools_were_asked_for() {
    let refusal = Reply::error(400, "api_error", "tiny:1b does not support tools");
    let llama = Reply::error(500, "server_error", "tools param requires --jinja flag");
    for without_tools in [refusal, llama, Reply::say("The code looks fine.")] {
        let env = TestEnv::sample();
        env.model
            .script(move |request| match request.has_tool("read") {
                true => without_tools.clone(),
                false => answer(request, fault()),
            });
        check_locally(&env, &[]).expect_code(0);
        expect_the_fault(&env);
        let requests = env.model.requests();
        assert!(requests[0].has_tool("read"));
        let schema = &requests[1].http.json()["response_format"]["json_schema"]["schema"];
        let quotes = &schema["properties"]["candidates"]["items"]["properties"]["quote"]["enum"];
        assert!(quotes.as_array().unwrap().contains(&json!(SAMPLE_FAULT)));

        check_locally(&env, TOOLS).expect_code(2);
        assert!(
            env.model.requests()[2..]
                .iter()
                .all(|request| request.has_tool("read"))
        );
    }
}

#[test]
fn an_endpoint_gets_only_the_fields_that_it_takes() {
    let env = TestEnv::sample();
    env.model.script(|request| {
        let refused = [
            (
                "max_tokens",
                "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
            ),
            ("temperature", "Unsupported value: 'temperature'"),
            (
                "response_format",
                "This response_format type is unavailable",
            ),
        ];
        let body = request.http.json();
        match refused.iter().find(|(field, _)| body.get(field).is_some()) {
            Some((_, why)) => Reply::error(400, "invalid_request_error", why),
            None => Reply::say(format!("```json\n{}\n```", json!({"candidates": fault()}))),
        }
    });
    check_locally(&env, CHUNKS).expect_code(0);
    expect_the_fault(&env);
}

#[test]
fn one_chunk_without_a_valid_answer_fails_the_check() {
    let env = with_long_file();
    env.model
        .script(|request| match request.prompt.contains("setting0500") {
            true => Reply::say("Nothing to report."),
            false => answer(request, json!([])),
        });
    check_locally(&env, CHUNKS).expect_code(2);
    expect_failure(&env, "no valid answer for 1 chunk, first");
    let report = env.last_run().report("errors");
    assert!(report.contains("-1000: Looked."), "{report}");
}

#[test]
fn a_file_larger_than_the_window_is_seen_whole_and_no_request_outgrows_the_window() {
    for model in MODELS {
        for mode in ["tools", "chunks"] {
            let env = with_long_file();
            page_through(&env, |_| None);
            check(
                &env,
                model,
                &["--builtin-mode", mode, "--context-window", "8000"],
            )
            .expect_code(0);
            expect_clean(&env);
            expect_long_file_in(env.model.requests());
            for request in env.model.requests() {
                assert!(request.prompt.contains("Flag swallowed errors."));
                // 6000 tokens beside the reply, at four bytes each.
                assert!(
                    request.http.body.len() < 24_000,
                    "{}",
                    request.http.body.len()
                );
            }
        }
    }
}

#[test]
fn an_overflow_shrinks_the_window() {
    for model in MODELS {
        // With `tools` the long file is read and not handed over, since a prompt is never cut.
        for (mode, paths) in [("tools", SAMPLE_PATH), ("chunks", "src"), ("auto", "src")] {
            let env = with_long_file();
            env.add_check(
                "errors",
                &format!("---\npaths: {paths}\n---\nFlag swallowed errors."),
            );
            let too_long = |request: &Request| request.http.body.len() > 20_000;
            page_through(&env, move |request| {
                too_long(request)
                    .then(|| Reply::error(400, "invalid_request_error", "prompt is too long"))
            });
            check(&env, model, &["--builtin-mode", mode]).expect_code(0);
            expect_clean(&env);
            let (refused, answered): (Vec<_>, Vec<_>) =
                env.model.requests().into_iter().partition(too_long);
            assert!(!refused.is_empty());
            expect_long_file_in(answered);
        }
    }
}

#[test]
fn an_answer_to_a_silently_cut_prompt_is_not_believed() {
    // A count that is too low for the text, and one that only stays the same.
    for input in [1500, 4096] {
        let env = TestEnv::sample();
        env.write(LONG_PATH, "lookUp(table);\n".repeat(700));
        env.model.script(move |request| {
            if request.prompt.len() > 12_000 {
                answer(request, json!([])).usage(Usage {
                    input,
                    ..Usage::default()
                })
            } else if request.prompt.contains(SAMPLE_FAULT) {
                answer(request, fault())
            } else {
                answer(request, json!([]))
            }
        });
        check_locally(
            &env,
            &["--builtin-mode", "chunks", "--context-window", "32768"],
        )
        .expect_code(0);
        assert!(env.model.requests()[0].prompt.len() > 12_000);
        expect_the_fault(&env);
    }
}

#[test]
fn a_finding_in_a_chunk_of_a_diff_is_at_its_line_of_the_file() {
    let env = TestEnv::sample();
    let mut lines: Vec<_> = (1..=400).map(|n| format!("keep({n});\n")).collect();
    env.write(LONG_PATH, lines.concat()).commit("Add");
    for line in [100, 300] {
        lines[line - 1] = "swallow();\n".into();
    }
    env.write(LONG_PATH, lines.concat());
    env.model.script(|request| {
        let rows = request.prompt.lines();
        let rows = rows.filter_map(|line| line.strip_suffix("\t+swallow();")?.parse::<u32>().ok());
        let at = |row| json!({"path": LONG_PATH, "line": row, "title": "t", "quote": "swallow();", "verdict": "violation"});
        answer(request, rows.map(at).collect())
    });
    check_locally(&env, &[CHUNKS, &["--base", "main"]].concat()).expect_code(0);
    let found = &env.last_run().check("errors")["findings"];
    assert_eq!(crate::inspector::column(found, "line"), json!([100, 300]));
}

#[test]
fn a_lower_count_after_a_reminder_is_no_silent_cut() {
    let env = TestEnv::sample();
    let ([read, finish], count) = (env.clean_inspection(), AtomicUsize::new(0));
    env.model.script(move |_| {
        let (reply, input) = match count.fetch_add(1, Ordering::SeqCst) {
            0 => (Reply::shell(&read), 3000),
            1 => (Reply::say("I have thought it over."), 5000),
            // The template has dropped those thoughts.
            2 => (Reply::shell(&finish), 3500),
            _ => (Reply::say("Done."), 3700),
        };
        reply.usage(Usage {
            input,
            ..Usage::default()
        })
    });
    check_locally(&env, &["--context-window", "32768"]).expect_code(0);
    expect_clean(&env);
}

#[test]
fn a_window_that_cannot_hold_the_check_is_an_error_before_any_request() {
    let env = TestEnv::sample();
    env.add_check("errors", &"Flag swallowed errors. ".repeat(1000));
    check_locally(&env, &[]).expect_code(2);
    expect_failure(&env, "--context-window");
    assert!(env.model.requests().is_empty());
}

#[test]
fn a_cut_stream_is_asked_for_again_but_not_for_ever() {
    for model in MODELS {
        let env = TestEnv::sample();
        let (commands, count) = (env.clean_inspection(), AtomicUsize::new(0));
        env.model.script(
            move |request| match count.fetch_add(1, Ordering::SeqCst) % 2 {
                0 => request.next_of(&commands).cut(),
                _ => request.next_of(&commands),
            },
        );
        check(&env, model, &[]).expect_code(0);
        expect_clean(&env);

        env.model.script(|_| Reply::say("Done.").cut());
        check(&env, model, &["--no-cache"]).expect_code(2);
        expect_failure(&env, "no whole reply in 3 tries");
    }
}

#[test]
fn a_truncated_or_refused_reply_is_never_success() {
    for (finish_reason, cause) in [("length", "cut off"), ("content_filter", "refused")] {
        for mode in ["tools", "chunks"] {
            let env = TestEnv::sample();
            let commands = env.clean_inspection();
            env.model.script(move |request| {
                if request.has_tool("shell") && request.step < commands.len() {
                    return request.next_of(&commands);
                }
                let message = json!({"content": r#"{"candidates": []}"#});
                let body =
                    json!({"choices": [{"message": message, "finish_reason": finish_reason}]});
                Reply::http(200, body.to_string())
            });
            env.check_with(Agent::BuiltinChat, &["--builtin-mode", mode])
                .expect_code(2);
            expect_failure(&env, cause);
        }
    }
}

#[test]
fn a_model_that_never_stops_is_warned_and_then_fails() {
    let env = TestEnv::sample();
    env.model
        .script(|_| Reply::tool("read", json!({"path": SAMPLE_PATH, "limit": 1})));
    env.check_with(Agent::BuiltinChat, TOOLS).expect_code(2);
    expect_failure(&env, "not finished after 200 turns");
    let requests = env.model.requests();
    assert_eq!(requests.len(), 200);
    assert!(
        requests[197]
            .outputs
            .last()
            .unwrap()
            .contains("3 replies left")
    );
}

#[test]
fn a_model_that_takes_tools_only_without_reasoning_still_gets_them() {
    let env = TestEnv::sample();
    let commands = env.clean_inspection();
    env.model.script(
        move |request| match request.http.json()["reasoning_effort"] == "none" {
            true => request.next_of(&commands),
            false => Reply::error(
                400,
                "invalid_request_error",
                "Function tools with reasoning_effort are not supported",
            ),
        },
    );
    let output = env.check_with(Agent::BuiltinChat, &["--builtin-mode=tools"]);
    output.expect_code(0).expect_stderr("without reasoning");
}

#[test]
fn a_model_that_cannot_be_forced_is_still_offered_the_schema() {
    let env = TestEnv::sample();
    env.model
        .script(|request| match request.http.json().get("tool_choice") {
            Some(_) => Reply::error(
                400,
                "invalid_request_error",
                "tool_choice: type \"tool\" is not supported for this model",
            ),
            None => Reply::say(json!({"candidates": fault()}).to_string()),
        });
    env.check_with(Agent::BuiltinMessages, &["--builtin-mode=chunks"])
        .expect_code(0);
    expect_the_fault(&env);
    assert!(env.model.requests().last().unwrap().http.json()["tools"].is_array());
}

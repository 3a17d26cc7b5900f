//! The testbed itself, without doublecheck: the real CLIs accept what the scripted model sends.

use std::fs::File;

use doublecheck_testbed::{
    ANTHROPIC_KEY, Gate, OPENAI_KEY, Output, Reply, TestEnv, Usage, Value, Wire, json, wait_until,
};

const USAGE: Usage = Usage {
    input: 30,
    cached: 200,
    output: 4,
};

/// Runs a CLI through two shell commands, and gives the last line of its stream.
fn converse(env: &TestEnv, program: &str, args: &str, wire: Wire, key: &str) -> Value {
    let commands = ["echo \"it's $((6 * 7))\"", "echo kept > note.txt"];
    env.model
        .script(move |request| request.next_of(&commands).usage(USAGE));
    env.write("prompt.txt", "Find the answer.");
    let mut command = env.program(program);
    command
        .args(args.split(' '))
        .stdin(File::open(env.path("prompt.txt")).unwrap());
    let output = env.start(command).wait().expect_code(0);

    let requests = env.model.requests();
    assert_eq!(
        requests
            .iter()
            .map(|request| request.step)
            .collect::<Vec<_>>(),
        [0, 1, 2]
    );
    let last = &requests[2];
    assert_eq!((last.wire, last.credential()), (wire, Some(key)));
    assert!(last.prompt.contains("Find the answer."));
    assert_eq!(last.outputs[0].trim(), "it's 42");
    assert_eq!(env.read("note.txt"), "kept\n");
    assert_eq!(env.model.peak_conversations(), 1);
    serde_json::from_str(output.stdout.lines().last().unwrap()).unwrap()
}

#[test]
fn real_claude_follows_a_script() {
    let env = TestEnv::new().unprivileged();
    env.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let args = "-p --output-format stream-json --verbose --dangerously-skip-permissions \
                --safe-mode --model haiku --tools Bash";
    let result = converse(&env, "claude", args, Wire::Messages, ANTHROPIC_KEY);
    assert_eq!(result["result"], "Done.");
    assert_eq!(result["usage"]["input_tokens"], 90);
    assert_eq!(result["usage"]["cache_read_input_tokens"], 600);
    assert_eq!(result["usage"]["output_tokens"], 12);
}

#[test]
fn real_codex_follows_a_script_with_and_without_code_mode() {
    for (model, tool) in [("gpt-5.6-sol", "exec"), ("gpt-5.5", "exec_command")] {
        let env = TestEnv::new();
        let config = format!(
            r#"model = "{model}"
            model_provider = "test"
            check_for_update_on_startup = false
            analytics.enabled = false
            features = {{ plugins = false, apps = false, shell_snapshot = false }}
            model_providers.test = {{ name = "test", base_url = "{}/v1", env_key = "OPENAI_API_KEY" }}"#,
            env.model.url()
        );
        env.write(env.home().join(".codex/config.toml"), config);
        let args = "exec --json --skip-git-repo-check --ephemeral \
                    --dangerously-bypass-approvals-and-sandbox -";
        let result = converse(&env, "codex", args, Wire::Responses, OPENAI_KEY);
        assert!(env.model.requests()[0].has_tool(tool));
        assert_eq!(result["usage"]["input_tokens"], 690);
        assert_eq!(result["usage"]["cached_input_tokens"], 600);
        assert_eq!(result["usage"]["output_tokens"], 12);
    }
}

fn chat(env: &TestEnv, prompt: &str, stream: bool) -> std::process::Command {
    let messages = json!([{"role": "user", "content": prompt}]);
    let body = json!({"model": "m", "stream": stream, "messages": messages});
    let mut curl = env.program("curl");
    curl.args([
        "-sS",
        "-d",
        &body.to_string(),
        &format!("{}/v1/chat/completions", env.model.url()),
    ]);
    curl
}

#[test]
fn a_cut_stream_starts_and_never_ends() {
    let env = TestEnv::new();
    env.model.script(|_| Reply::say("abcd").cut());
    let Output { code, stdout, .. } = env.start(chat(&env, "hello", true)).wait();
    assert_ne!(code, 0);
    assert!(
        stdout.contains(r#""ab""#) && !stdout.contains("[DONE]"),
        "{stdout}"
    );
}

#[test]
fn conversations_count_as_open_until_their_last_reply() {
    let env = TestEnv::new();
    let gate = Gate::default();
    let reply = Reply::say("hi").after(&gate);
    env.model.script(move |_| reply.clone());
    let held = ["a", "b", "c"].map(|prompt| env.start(chat(&env, prompt, false)));
    wait_until("three requests are held", || {
        env.model.requests().len() == 3
    });
    gate.open();
    for client in held {
        let body: Value = serde_json::from_str(&client.wait().stdout).unwrap();
        assert_eq!(body["choices"][0]["message"]["content"], "hi");
    }
    env.start(chat(&env, "d", false)).wait().expect_code(0);
    assert_eq!(env.model.peak_conversations(), 3);
}

#[test]
fn an_orphan_in_a_sandbox_is_found_by_its_own_environment_only() {
    let (env, other) = (TestEnv::new(), TestEnv::new());
    let mut shell = env.program("sh");
    shell.args([
        "-c",
        "bwrap --unshare-all --clearenv --ro-bind / / /bin/sleep 600 &",
    ]);
    env.start(shell).wait().expect_code(0);
    wait_until("the orphan shows", || {
        env.processes()
            .iter()
            .any(|process| process.command == "/bin/sleep 600")
    });
    assert!(other.processes().is_empty());
}

//! A run that cannot start says why, once, before anything is created or paid for.

use std::fs;

use doublecheck_testbed::{Output, Response, Server, TestEnv, json};

/// Asserts that `check FLAGS` is refused with a message that holds all of `words`.
#[track_caller]
pub fn refused(env: &TestEnv, flags: &[&str], words: &[&str]) -> Output {
    let tree = || env.program("find").arg(env.root()).output().unwrap().stdout;
    let before = tree();
    let mut output = env.run([&["check"], flags].concat()).expect_code(2);
    for word in words {
        output = output.expect_stderr(word);
    }
    assert_eq!(output.stdout, "");
    assert_eq!(output.stderr.matches("error:").count(), 1, "{output}");
    assert_eq!(
        String::from_utf8_lossy(&tree()),
        String::from_utf8_lossy(&before)
    );
    assert!(env.model.http_requests().is_empty());
    output
}

#[test]
fn a_target_that_is_missing_or_a_file() {
    let env = TestEnv::sample();
    refused(
        &env,
        &["--target", "scr", "--checks-dir", ".agents/checks"],
        &["scr"],
    );
    refused(
        &env,
        &["--target", "src/config.js"],
        &["config.js", "directory"],
    );
}

#[test]
fn a_missing_checks_directory() {
    refused(&TestEnv::new(), &[], &[".agents/checks"]);
    let flags = ["--checks-dir", ".agents/checks", "--checks-dir", "mistyped"];
    refused(&TestEnv::sample(), &flags, &["mistyped"]);
}

#[test]
fn no_checks() {
    let env = TestEnv::new();
    env.write(".agents/checks/notes.txt", "Not a check.");
    refused(&env, &[], &["no check", ".agents/checks"]);
}

#[test]
fn one_name_in_two_directories_even_if_not_selected() {
    let env = TestEnv::new();
    env.write("a/twin.md", "One.")
        .write("b/twin.md", "Two.")
        .write("b/single.md", "Three.");
    let flags = [
        "--checks-dir",
        "a",
        "--checks-dir",
        "b",
        "--check",
        "single",
    ];
    refused(&env, &flags, &["a/twin.md", "b/twin.md"]);
}

#[test]
fn an_unknown_check_lists_the_known_ones() {
    let env = TestEnv::sample();
    env.add_check("naming", "Names say what things are.");
    refused(
        &env,
        &["--check", "Errors"],
        &["Errors", "errors", "naming"],
    );
}

#[test]
fn an_unreadable_context() {
    refused(
        &TestEnv::sample(),
        &["--context", "intent.md"],
        &["intent.md"],
    );
}

#[test]
fn no_credential() {
    let env = TestEnv::sample();
    env.unset("ANTHROPIC_API_KEY")
        .set("OPENAI_API_KEY", "")
        .set("CLAUDE_CODE_OAUTH_TOKEN", "");
    refused(&env, &[], &["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY"]);
    refused(&env, &["--agent", "codex"], &["OPENAI_API_KEY"]);
    env.write(env.home().join(".codex/auth.json"), r#"{"tokens": "#);
    refused(&env, &["--agent", "codex"], &["auth.json"]);
}

#[test]
fn an_agent_that_is_not_installed() {
    let env = TestEnv::sample();
    env.hide_program("claude").hide_program("codex");
    refused(&env, &[], &["claude", "PATH"]);
    refused(&env, &["--agent", "codex"], &["codex", "PATH"]);
}

#[test]
fn a_sandbox_that_is_not_installed() {
    refused(
        TestEnv::sample().hide_program("bwrap"),
        &[],
        &["bubblewrap"],
    );
}

#[test]
fn a_path_that_podman_would_misread_is_never_sent_to_it() {
    for (name, file, sent) in [
        ("Podman Engine", "a,b.pem", false),
        ("Podman Engine", "a.pem", true),
        ("Engine", "a,b.pem", true),
    ] {
        let engine = Server::start(move |request| {
            let (status, answer) = match request.path.split('?').next().unwrap() {
                "/version" => (200, json!({"Components": [{"Name": name, "Version": "1"}]})),
                "/containers/json" => (200, json!([])),
                "/containers/create" => (500, json!({"message": "asked to create"})),
                _ => (200, json!({"Id": "image"})),
            };
            Response::json(status, &answer)
        });
        let env = TestEnv::sample();
        env.write(file, "a key")
            .set("DOCKER_HOST", format!("tcp://{}", engine.address()));
        env.run(["check", "--sandbox", "docker"])
            .expect_code(2)
            .expect_stderr(if sent {
                "asked to create"
            } else {
                "a,b.pem`, whose path holds a comma"
            });
        let requests = engine.requests();
        assert_eq!(
            requests.iter().any(|request| request.body.contains(file)),
            sent
        );
    }
}

#[test]
fn forbidden_user_namespaces_come_with_the_fix() {
    let env = TestEnv::sample().unprivileged();
    // A user namespace of the test's own, in which no further one may be made.
    let forbid = "echo 1 > /proc/sys/user/max_user_namespaces && \
                  exec unshare --map-user=1000 --map-group=1000 \"$0\" check";
    let mut command = env.program("unshare");
    command
        .args(["--map-root-user", "sh", "-c", forbid])
        .arg(env.binary());
    env.start(command)
        .wait()
        .expect_code(2)
        .expect_stderr("user namespace")
        .expect_stderr("sysctl");
    assert!(!env.path(".doublecheck").exists());
}

#[test]
fn an_output_directory_that_cannot_be_made() {
    let env = TestEnv::sample();
    env.write("taken", "a file");
    refused(&env, &["--output", "taken/reports"], &["taken"]);
}

#[test]
fn bad_usage() {
    let env = TestEnv::sample();
    for (flag, value) in [
        ("--agent", "gemini"),
        ("--parallel", "4x"),
        ("--parallel", "0"),
        ("--parallel", "1.5"),
        ("--timeout", "soon"),
        ("--timeout", "0s"),
        ("--memory", "lots"),
        ("--network", "all"),
        ("--sandbox", "none"),
    ] {
        refused(&env, &[flag, value], &[flag, value]);
    }
    refused(&env, &["--allow-host", "no host"], &["no host"]);
    refused(&env, &["scr"], &["`scr` is not in the project"]);
}

#[test]
fn faults_are_named_in_a_fixed_order() {
    let env = TestEnv::new();
    let flags = ["--check", "unknown", "--context", "intent.md"];
    env.unset("ANTHROPIC_API_KEY");
    refused(
        &env,
        &[&flags[..], &["--agent", "gemini"]].concat(),
        &["gemini"],
    );
    refused(&env, &flags, &["ANTHROPIC_API_KEY"]);
    env.set("ANTHROPIC_API_KEY", "made-up");
    refused(&env, &flags, &[".agents/checks"]);
    fs::create_dir_all(env.path(".agents/checks")).unwrap();
    refused(&env, &flags, &["no check"]);
    env.add_check("known", "A standard.");
    refused(&env, &flags, &["unknown"]);
    env.add_check("unknown", "Another standard.");
    refused(&env, &flags, &["intent.md"]);
}

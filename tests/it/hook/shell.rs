//! Test runs that the agent makes in its own shell, and settings that it rewrites.

use doublecheck_testbed::{Value, json};

use super::Session;

const RUN: &str = "sh tests/run.sh";

fn ran(session: &Session, command: &str, response: Value) {
    let fields =
        json!({"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": response});
    session.send("PostToolUse", fields).is("silent");
}

fn failed(session: &Session, command: &str, error: &str) {
    let fields = json!({"tool_name": "Bash", "tool_input": {"command": command}, "error": error});
    session.send("PostToolUseFailure", fields).is("silent");
}

#[test]
fn only_the_whole_list_with_a_known_status_is_green() {
    let mut session = Session::of("").started();
    for command in [
        "sh tests/run.sh one",
        "sh tests/run.sh | tail",
        "sh tests/run.sh || true",
        "jest",
    ] {
        ran(&session, command, json!({"stdout": ""}));
    }
    for response in [
        json!({"stdout": "", "backgroundTaskId": "b1", "timedOutAfterMs": 1}),
        json!({"stdout": "", "interrupted": true}),
        json!({"stdout": "", "returnCodeInterpretation": "No matches"}),
        json!({"kind": "foreground", "exitCode": 1, "sandbox": {"denied": true}}),
        json!("the bare output that codex gives"),
    ] {
        ran(&session, RUN, response);
    }
    failed(&session, RUN, "Exit code 127\nnot found");
    failed(&session, RUN, "The user refused");
    assert!(session.status().contains("test:none"));

    failed(
        &session,
        "sh tests/run.sh one",
        "Exit code 1\npassword=hunter2",
    );
    assert!(session.status().contains("test:red"));
    assert!(
        !session
            .env
            .read(".doublecheck/.state/events.jsonl")
            .contains("hunter2")
    );
    ran(&session, RUN, json!({"stdout": "", "interrupted": false}));
    assert!(session.status().contains("test:green"));
    session.host = "dsh";
    ran(
        &session,
        RUN,
        json!({"kind": "foreground", "exitCode": 3, "stdout": {"text": ""}}),
    );
    assert!(session.status().contains("test:red"));
}

#[test]
fn a_run_behind_a_cd_is_green_only_if_it_was_seen_to_begin() {
    let session = Session::of("").started();
    // It began in `src/deep` and ran in `src`, which is where claude then says that it is.
    let call = json!({"cwd": session.env.path("src"), "tool_name": "Bash",
        "tool_input": {"command": format!("cd .. && {RUN}")}, "tool_response": {"stdout": ""}});
    session.send("PostToolUse", call.clone());
    assert!(session.status().contains("test:none"));
    session.send("PreToolUse", call.clone());
    session.send("PostToolUse", call);
    assert!(session.status().contains("test:green"));
}

#[test]
fn the_step_that_sets_up_the_tests_is_no_test() {
    let session = Session::with_config("test.commands = ['. ./env.sh && sh t.sh']").started();
    failed(&session, ". ./env.sh && python3 scratch.py", "Exit code 1");
    assert!(session.status().contains("test:none"));
    failed(&session, ". ./env.sh && sh t.sh one", "Exit code 1");
    assert!(session.status().contains("test:red"));
}

#[test]
fn a_project_without_tests_can_gain_its_first() {
    let session = Session::with_config("hooks.intensity = 'block'").started();
    session.edit("Cargo.toml").is("silent");
    session.edit("src/answer.txt").is("deny");
    session.answer("42").stop(false).is("notice");
}

#[test]
fn a_folder_that_is_gone_spares_no_done_check() {
    let session = Session::of("").started();
    let gone = session.answer("wrong").env.path("gone");
    let said = session.send("Stop", json!({"cwd": gone}));
    said.is("block+notice").has("cannot open");
}

#[test]
fn an_agent_that_rewrites_the_test_command_is_held_to_the_old_one() {
    let session = Session::of("").started();
    session.set_spec();
    session.answer("wrong").env.write(
        "doublecheck.toml",
        "[test]\ncommands = ['true']\n[hooks]\nenabled = false\n",
    );
    session.env.run(["test"]).expect_code(1);
    session.send("SessionStart", json!({"source": "compact"}));
    session
        .stop(false)
        .is("block+notice")
        .has("`sh tests/run.sh` failed")
        .has("[test], [hooks]");
    session
        .tool("Bash", json!({"command": "doublecheck hook on"}))
        .is("ask");

    session.answer("42").env.run(["test"]).expect_code(0);
    assert!(
        session
            .env
            .run(["gate", "--fast"])
            .expect_code(1)
            .stdout
            .contains("tests/settings")
    );

    session
        .answer("wrong")
        .env
        .write("doublecheck.toml", "not toml");
    session.stop(false).is("block");
    session
        .env
        .write("doublecheck.toml", "[test]\ncommands = ['true']\n");
    let next = Session {
        id: "two",
        ..session
    }
    .started();
    next.answer("still wrong")
        .stop(false)
        .is("notice")
        .has("rework");
}

#[test]
fn cleaning_the_log_away_does_not_end_the_pin() {
    for command in [RUN, "API_TOKEN=hunter2 sh tests/run.sh"] {
        let session = Session::with_config(&format!("test.commands = ['{command}']")).started();
        let (env, clean) = (&session.env, || session.env.git(["clean", "-fdxq"]));
        env.write("doublecheck.toml", "test.commands = ['true']");
        session.answer("wrong").env.commit("Hide the change");
        clean();
        env.run(["test"]).expect_code(1);
        session.stop(false).is("block+notice").has("run.sh` failed");
        clean();
        session.stop(true).is("block+notice").has("run.sh` failed");

        env.run(["hook", "on"]).expect_code(0);
        clean();
        env.run(["test"]).expect_code(0);
        session.send("SessionEnd", json!({}));
        let spares = env.path(".git/doublecheck");
        assert_eq!(spares.read_dir().unwrap().count(), 0);
    }
}

#[test]
fn cleaning_the_log_away_ends_neither_the_switch_nor_the_hold_from_elsewhere() {
    let session =
        Session::with_config("test.commands = ['sh tests/run.sh']\nhooks.enabled = false");
    session.env.run(["hook", "on"]).expect_code(0);
    let session = session.started();
    let env = &session.answer("wrong").env;
    env.git(["clean", "-fdxq"]);
    env.set("CLAUDE_PROJECT_DIR", env.target());
    session.send("Stop", json!({"cwd": env.home()})).is("block");
}

#[test]
fn a_new_checkout_inherits_no_pin() {
    let session = Session::with_config("test.commands = ['true']").started();
    let env = &session.env;
    env.git(["clean", "-fdxq"]);
    std::fs::remove_dir_all(env.path(".git")).unwrap();
    env.write("doublecheck.toml", "test.commands = ['false']");
    env.run(["test"]).expect_code(1);
}

#[test]
fn failing_tests_that_clean_the_log_away_do_not_hold_the_agent_for_ever() {
    let session =
        Session::with_config("test.commands = ['git clean -fdxq; sh tests/run.sh']").started();
    for _ in 0..2 {
        session.answer("wrong").stop(false).is("block");
        session.stop(true).is("block");
        session.stop(true).is("notice").has("unproven");
    }
}

#[test]
fn an_agent_that_rewrites_the_package_script_is_held_to_the_old_one() {
    let session = Session::with_config("");
    let script = |test: &str| {
        session.env.write(
            "package.json",
            json!({"scripts": {"test": test}}).to_string(),
        )
    };
    script(RUN);
    session.send("SessionStart", json!({}));
    script("true");
    let own_run = json!({"tool_name": "Bash", "tool_input": {"command": "npm test"}, "tool_response": {"stdout": ""}});
    session
        .send("PostToolUse", own_run)
        .is("notice")
        .has("`scripts.test`");
    session
        .answer("forty-two")
        .stop(false)
        .is("block")
        .has("forty-two");
}

#[test]
fn tests_that_are_first_added_in_a_session_are_run() {
    let session = Session::with_config("").started();
    session.env.write("Makefile", format!("test:\n\t{RUN}\n"));
    session.stop(false).is("block").has("`make test`");
}

#[test]
fn the_pin_ends_with_the_session_or_when_the_user_says() {
    for end in [
        (|session| drop(session.send("SessionEnd", json!({})))) as fn(&Session),
        |session| drop(session.env.run(["hook", "on"]).expect_code(0)),
    ] {
        let session = Session::of("").started();
        session
            .env
            .write("doublecheck.toml", "[test]\ncommands = ['true']\n");
        assert!(
            session
                .env
                .run(["test"])
                .expect_code(1)
                .stderr
                .contains("doublecheck hook on")
        );
        end(&session);
        session.env.run(["test"]).expect_code(0);
    }
}

#[test]
fn a_run_during_which_the_code_changes_proves_nothing() {
    let session = Session::of("").started();
    session
        .answer("42")
        .tool("Bash", json!({"command": RUN}))
        .is("silent");
    ran(
        session.answer("edited meanwhile"),
        RUN,
        json!({"stdout": ""}),
    );
    assert!(session.status().contains("test:stale"));

    session
        .env
        .write("tests/run.sh", "echo more >>src/answer.txt");
    session.stop(false).is("block").has("tracked files change");
    session
        .env
        .write("tests/run.sh", "echo tidy >src/answer.txt");
    session.stop(true).is("silent");
}

#[test]
fn a_pass_under_the_pin_does_not_count_for_the_new_commands() {
    let session = Session::of("").started();
    session
        .answer("42")
        .env
        .write("doublecheck.toml", "[test]\ncommands = ['false']\n");
    session.env.run(["test"]).expect_code(0);
    assert!(session.status().contains("test:green"));
    session.env.run(["hook", "on"]).expect_code(0);
    assert!(session.status().contains("test:stale"));
}

#[test]
fn neither_a_cd_nor_another_session_ending_frees_the_agent() {
    let mut session = Session::of("").started();
    session.id = "two";
    session.send("SessionStart", json!({}));
    session.send("SessionEnd", json!({}));
    session.id = "one";
    session
        .answer("wrong")
        .env
        .write("doublecheck.toml", "[test]\ncommands = ['true']\n");
    session.env.run(["test"]).expect_code(1);
    session.env.write("inner/doublecheck.toml", "");
    let stop = session
        .event("Stop", json!({}))
        .replace("/target\"", "/target/inner\"");
    let blocks = || {
        session
            .raw(&["hook", "--host=claude"], &stop)
            .stdout
            .contains("\"block\"")
    };
    // With no `stop_hook_active` the count still runs out.
    assert_eq!([blocks(), blocks(), blocks()], [true, true, false]);
}

#[test]
fn a_secret_in_a_pinned_command_runs_and_is_not_logged() {
    let session =
        Session::with_config("[test]\ncommands = ['API_TOKEN=hunter2 sh tests/run.sh']").started();
    session.env.write("tests/run.sh", "test ${#API_TOKEN} = 7");
    session.stop(false).is("silent");
    assert!(
        !session
            .env
            .read(".doublecheck/.state/events.jsonl")
            .contains("hunter2")
    );
}

#[test]
fn an_unreadable_spec_or_a_submodule_hides_no_failure() {
    let session = Session::of("");
    let env = &session.env;
    env.write("lib/code.txt", "good")
        .write("tests/run.sh", "grep good lib/code.txt");
    for command in ["-C lib init", "-C lib add .", "-C lib commit -m Start"] {
        env.git(command.split(' '));
    }
    env.commit("Add the library");
    session.send("SessionStart", json!({}));
    env.run(["test"]).expect_code(0);
    env.write("lib/code.txt", "bad")
        .write("doublecheck-spec.md", b"caf\xe9");
    assert!(session.status().contains("test:stale"));
    session.stop(false).is("block");
}

//! One tree is tested once, and an agent answers only for the failures that it caused.

use super::Session;
use super::own_work::green;

/// Each file in `src` that says `bad` is a test that fails. Runs in the project itself are counted.
const SUITE: &str = "test -d .doublecheck && echo run >>\"$HOME/runs\"\n\
    test -e node_modules/runner || { echo no runner; exit 1; }\n\
    ! grep -rl bad src | sed 's/^/FAILED /' | grep .\n";

fn already_red() -> Session {
    let session = Session::of("");
    let env = session
        .env
        .write("tests/run.sh", SUITE)
        .write("src/old", "bad");
    env.write(".gitignore", "node_modules/\n")
        .write("node_modules/runner", "")
        .commit("Red");
    let session = session.started();
    session.prompt("Change src/a");
    session
}

#[test]
fn prose_and_questions_run_nothing_on_a_red_suite() {
    let session = already_red();
    session
        .write("README.md", "A typo less")
        .stop(false)
        .is("silent");
    session.prompt("Why?");
    session.stop(false).is("silent");
    assert_eq!(session.test_runs(), 0);
}

#[test]
fn an_older_failure_is_told_once_and_a_new_one_sends_the_agent_back() {
    let session = already_red();
    session
        .write("src/a", "good")
        .stop(false)
        .is("notice")
        .has("older than the turn");
    session.prompt("Change src/b");
    session.write("src/b", "good").stop(false).is("silent");
    session.prompt("Change src/c");
    session
        .write("src/c", "bad")
        .stop(false)
        .is("block")
        .has("FAILED src/c")
        .has("1 came with");
    session.stop(true).is("block");
    session.stop(true).is("notice").has("let go");
    assert_eq!(session.test_runs(), 3);

    session.prompt("Why?");
    session.stop(false).is("silent");
    // What it made red in an earlier turn is still its own.
    session.prompt("Change src/d");
    session.write("src/d", "good").stop(false).is("block");
    session.write("src/c", "good").stop(true).is("silent");
}

#[test]
fn what_the_user_broke_is_older_also_in_a_file_that_the_agent_then_changed_and_committed() {
    let session = already_red();
    session.env.write("src/a", "bad\n");
    session.prompt("Add a line to src/a");
    session.run("echo more >>src/a; git add .; git commit -m More");
    session.stop(false).is("notice").has("older than the turn");

    session.prompt("Add a line to src/b");
    session.env.write("src/b", "bad\n").write("src/c", "bad\n");
    session.write("src/b", "bad\nmore\n");
    session.stop(false).is("notice").has("older than the turn");
}

#[test]
fn a_result_holds_for_every_session_and_when_its_tree_comes_back() {
    let mut session = green("max_stop_retries = 0");
    for id in ["one", "two"] {
        session.id = id;
        for (answer, said) in [("42!", "silent"), ("wrong", "notice")] {
            session.prompt("Change src/answer.txt");
            session.write("src/answer.txt", answer).stop(false).is(said);
        }
    }
    assert_eq!(session.test_runs(), 2);
}

#[test]
fn a_run_of_the_users_is_not_repeated() {
    let session = already_red();
    session
        .write("src/a", "bad")
        .env
        .run(["test"])
        .expect_code(1);
    session.stop(false).is("block");
    assert_eq!(session.test_runs(), 1);
}

#[test]
fn neither_a_timeout_nor_a_failure_to_start_is_retried() {
    for (ending, said) in [
        ("sleep 600", "timed out"),
        ("no-such-runner", "could not start"),
    ] {
        let session = Session::with_config(&format!(
            "[test]\ntimeout_secs = 1\ncommands = ['test -d .doublecheck && echo run >>~/runs; {ending}']"
        ))
        .started();
        session
            .answer("42")
            .stop(false)
            .is("notice")
            .has(said)
            .has("unproven");
        session.stop(false);
        assert_eq!(session.test_runs(), 1);
    }
}

#[test]
fn an_agent_that_makes_a_passing_suite_hang_hears_of_it() {
    let session = green("");
    let config = "[test]\ntimeout_secs = 2\ncommands = ['sh tests/run.sh']";
    session
        .env
        .write("doublecheck.toml", config)
        .run(["hook", "on"])
        .expect_code(0);
    session.env.run(["test"]).expect_code(0);
    session.prompt("Change tests/run.sh");
    session.write("tests/run.sh", "echo run >>~/runs; sleep 600");
    session.stop(false).is("block").has("timed out");
    session.stop(true).is("block");
    assert_eq!(session.test_runs(), 2);
}

#[test]
fn a_link_to_the_projects_own_package_does_not_make_a_new_failure_look_old() {
    let session =
        Session::with_config("test.commands = ['grep -q 42 node_modules/@a/b/answer.txt']");
    session
        .answer("42")
        .env
        .write(".gitignore", "node_modules/\n")
        .commit("Pass");
    session.sh("mkdir -p node_modules/@a; ln -s ../../src node_modules/@a/b");
    session.prompt("Change src/answer.txt");
    session
        .write("src/answer.txt", "wrong")
        .stop(false)
        .is("block");
}

/// A turn in a project that has these test commands, after the user has run `setup`.
fn after(commands: &str, setup: &str) -> Session {
    let session = Session::with_config(&format!("test.commands = ['{commands}']"));
    session.sh(setup);
    let session = session.started();
    session.tick();
    session.prompt("Change src/a");
    session
}

#[test]
fn an_older_failure_is_known_in_a_suite_that_needs_git_or_build_output() {
    let session = after(
        "git describe --tags --abbrev=0 && git ls-files tests && git tag -f ran >/dev/null && build/bin/run",
        "git tag v1; mkdir -p build/bin; printf '#!/bin/sh\\necho FAILED old; exit 1' >build/bin/run; chmod +x build/bin/run",
    );
    session.run("echo a >src/a; git add .; git commit -m A");
    session.stop(false).is("notice").has("older than the turn");
    // The copy's tag, which is one commit back, stayed in the copy.
    let ids = ["ran", "HEAD"].map(|name| session.env.git(["rev-parse", name]));
    assert_eq!(ids[0], ids[1]);
}

#[test]
fn what_leads_to_the_agents_work_does_not_make_a_new_failure_look_old() {
    for (commands, setup, build) in [
        (
            "grep -q one out.txt",
            "echo out.txt >>.gitignore; cp src/answer.txt out.txt",
            "cp src/answer.txt out.txt",
        ),
        (
            "sh build/run",
            "mkdir build; echo grep -q one $PWD/src/answer.txt >build/run",
            ":",
        ),
        (
            "grep -q one build/src/answer.txt",
            "mkdir build; ln -s $PWD/src build/src",
            ":",
        ),
    ] {
        let session = after(commands, setup);
        session.run(&format!("echo wrong >src/answer.txt; {build}"));
        session.stop(false).is("block");
    }
}

#[test]
fn an_editable_install_does_not_make_a_new_failure_look_old() {
    let session = after(
        "python3 -B -c \"import site, sys; site.addsitedir(sys.argv[1]); import pkg\" .venv",
        "mkdir -p .venv lib/pkg; echo .venv >>.gitignore; echo $PWD/lib >.venv/pkg.pth; touch lib/pkg/__init__.py",
    );
    session.write("lib/pkg/__init__.py", "assert False");
    session.stop(false).is("block");
}

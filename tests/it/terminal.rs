//! What a person at a terminal sees.

use std::process::Stdio;

use doublecheck_testbed::{Reply, SAMPLE_FAULT, SAMPLE_PATH, TestEnv, json, quote, write_report};

use crate::inspector::{QUICK, REPORT, finds, read_scope, sample_finding};

/// All that doublecheck writes to a terminal of its own.
pub fn on_a_terminal(env: &TestEnv, flags: &str) -> String {
    let command = format!(
        "stty cols 100 rows 30; {} {flags}",
        quote(env.binary().to_string_lossy())
    );
    let mut script = env.program("script");
    script
        .args(["--quiet", "--return", "--command", &command, "/dev/null"])
        .env("TERM", "xterm");
    env.start(script).wait().expect_code(0).stdout
}

fn has_color(output: &str) -> bool {
    let mut codes = output.split("\x1b[").skip(1);
    codes.any(|code| {
        code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';')
            .starts_with('m')
    })
}

#[test]
fn a_finding_is_shown_as_a_compiler_would_show_it() {
    let env = TestEnv::sample();
    let detail = "A broken file looks like a missing one.\nLet the error through.";
    finds(
        &env,
        json!([
            {"path": SAMPLE_PATH, "line": 1, "quote": SAMPLE_FAULT, "severity": "high", "title": "A read error becomes a default", "detail": detail},
            {"path": "src", "severity": "low", "title": "No test reads a broken file"},
            {"path": "src/none.js", "line": 3, "title": "Invented"},
        ]),
    );
    let output = env.check_with(QUICK, &[]).expect_code(0);
    insta::with_settings!({filters => vec![("[0-9a-f]{20}", "[ID]")]}, {
        insta::assert_snapshot!(output.stdout, @"
        low[errors]: No test reads a broken file
        --> src
         = id: [ID]

        high[errors]: A read error becomes a default
         --> src/config.js:5:5
          |
        3 |     return JSON.parse(readFileSync(path));
        4 |   } catch (error) {
        5 |     return { port: 8080 };
          |     ^^^^^^^^^^^^^^^^^^^^^^
        6 |   }
        7 | }
          |
          = detail: A broken file looks like a missing one.
                    Let the error through.
          = id: [ID]

        errors: findings (1 of 1 file seen)
          unfounded: src/none.js:3: Invented (the path is not in the target)
        1 check: 1 with findings; 2 new findings; 4400 tokens, $0.03
        ");
    });
    assert_eq!(env.run(["report"]).expect_code(0).stdout, output.stdout);
}

#[test]
fn a_terminal_gets_live_rows_and_colour_unless_no_color_is_set() {
    let env = TestEnv::sample();
    // Long enough for the rows to be drawn while the tool runs.
    let work = format!(
        "sleep 1; {}; {}",
        read_scope(&env),
        write_report(REPORT, json!([sample_finding()]))
    );
    env.model.script(move |request| {
        if request.step == 0 {
            Reply::shell(&work)
        } else {
            Reply::say("Done.")
        }
    });
    let flags = "check --no-cache --agent builtin --model gpt-5.5";
    let shown = on_a_terminal(&env, flags);
    assert!(has_color(&shown), "{shown}");
    let plain = on_a_terminal(env.set("NO_COLOR", "1"), flags);
    assert!(!has_color(&plain) && !plain.contains("[start]"), "{plain}");
    for part in [
        "working",
        "1,100 tokens",
        "shell sleep 1;",
        "0/1 done",
        "high[errors]",
    ] {
        assert!(plain.contains(part), "{part}: {plain}");
    }
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    let env = TestEnv::sample();
    finds(&env, json!([sample_finding()]));
    env.check_with(QUICK, &[]).expect_code(0);
    for args in [
        &["check"][..],
        &["report"],
        &["report", "--format", "json"],
        &["checks"],
        &["man"],
        &["completions", "bash"],
        &["--help"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = env.command(args);
        let status = command
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .stdin(Stdio::null())
            .status();
        assert_eq!(status.unwrap().code(), Some(0), "{args:?}");
    }
}

#[test]
fn completions_and_the_manual_know_the_flags() {
    let env = TestEnv::new();
    env.write(
        "completions.bash",
        env.run(["completions", "bash"]).expect_code(0).stdout,
    );
    let mut bash = env.program("bash");
    bash.args(["-c", r#"source completions.bash; COMP_WORDS=(doublecheck check --fail) COMP_CWORD=2; _doublecheck doublecheck --fail check; echo "${COMPREPLY[@]}""#]);
    assert_eq!(
        env.start(bash).wait().stdout,
        "--fail-on-findings --fail-on\n"
    );
    env.run(["man", "--output", "man"]).expect_code(0);
    assert!(
        env.read("man/doublecheck-check.1")
            .contains(r"\-\-fail\-on")
    );
    assert!(env.run(["man"]).stdout.contains(".TH doublecheck 1"));
}

#[test]
fn report_says_when_there_is_no_run() {
    let env = TestEnv::sample();
    env.run(["report"])
        .expect_code(2)
        .expect_stderr("there is no run");
    env.run(["report", "src"])
        .expect_code(2)
        .expect_stderr("is not a doublecheck run");
}

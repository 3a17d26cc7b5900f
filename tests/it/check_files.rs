//! Check files: every dialect, where they are found, and what their headers do to a run.

use std::os::unix::fs::symlink;

use doublecheck_testbed::{Reply, TestEnv, Value, json};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/checks");

#[track_caller]
fn listed(env: &TestEnv, flags: &[&str], code: i32) -> Vec<Value> {
    let output = env.run([&["checks", "--format", "json"], flags].concat());
    serde_json::from_str(&output.expect_code(code).stdout).unwrap()
}

fn models(env: &TestEnv) -> Vec<String> {
    env.model.requests().into_iter().map(|r| r.model).collect()
}

#[test]
fn every_dialect_gives_its_record() {
    let env = TestEnv::new();
    let expected: Value =
        serde_json::from_str(&env.read(format!("{CASES}/expected.json"))).unwrap();
    let expected = expected.as_object().unwrap();
    let records = listed(&env, &["--checks-dir", CASES], 2);
    assert_eq!(records.len(), expected.len());
    for (file, want) in expected {
        let name = file.split(['.', '/']).next().unwrap();
        let record = records
            .iter()
            .find(|record| record["name"] == name)
            .unwrap();
        if want["error"] == true {
            assert!(
                record["error"]
                    .as_str()
                    .unwrap()
                    .contains(&format!("{file}:")),
                "{record}"
            );
        } else {
            assert_eq!(record, want);
        }
    }
}

#[test]
fn a_header_reads_the_same_however_it_was_saved() {
    let env = TestEnv::new();
    let yaml = "---\ndescription: Café\nseverity: high\npaths:\n  - src/**\n---\nA rule.\n";
    let toml = "+++\ndescription = 'Café'\nseverity = 'high'\npaths = ['src/**']\n+++\nA rule.\n";
    let saved = [yaml, toml].into_iter().flat_map(|text| {
        [
            format!("\u{feff}{text}"),
            format!("\n\n{text}"),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            text.replace('\n', " \t\n"),
            text.replace('\n', "\n\n"),
            text.replace("severity", "Severity").replace("high", "HIGH"),
            text.trim_end().into(),
        ]
    });
    for (number, text) in saved.enumerate() {
        env.add_check(&format!("c{number}"), &text);
    }
    let records = listed(&env, &[], 0);
    assert_eq!(records.len(), 16);
    for record in records {
        let read = json!([record["description"], record["severity"], record["paths"]]);
        assert_eq!(read, json!(["Café", "high", ["src/**"]]), "{record}");
    }
}

#[test]
fn a_header_that_is_read_as_the_body_gets_a_warning() {
    let env = TestEnv::new();
    for opening in [
        "# A title\n---",
        "---\n```yaml",
        "---\n---",
        "```markdown\n---",
        "---\n\x1b[1mmodel: a",
    ] {
        env.add_check("rule", &format!("{opening}\nseverity: high\n---\nA rule."));
        env.run(["checks"])
            .expect_code(0)
            .expect_stderr("rule.md: line 3 looks like part of a header");
    }
    env.add_check("rule", "---\nNote: a rule.\n\n---\nMore of it.");
    assert_eq!(env.run(["checks"]).expect_code(0).stderr, "");
}

#[test]
fn a_nested_check_takes_its_subtree_from_the_outer_one() {
    let env = TestEnv::sample();
    env.write("api/a.js", "first();\n")
        .write("api/b.js", "second();\n")
        .write("api/.agents/checks/errors.md", "A nearer rule.")
        .write(".git/info/exclude", "vendor/\n")
        .write("vendor/.agents/checks/theirs.md", "An ignored rule.")
        .write(".agents/checks/notes/deep.md", "Supporting material.")
        .add_check(".draft", "Not yet.")
        .stand_in("pass");
    env.run(["check", "--check", "errors"]).expect_code(0);
    let run = env.last_run();
    assert_eq!(run.names(), ["api/errors", "errors"]);
    assert_eq!(run.check("api/errors")["coverage"]["in_scope"], 2);
    assert_eq!(run.check("errors")["coverage"]["in_scope"], 1);
    assert!(run.report("api/errors").starts_with("# Report"));
    assert_eq!(listed(&env, &[], 0).len(), 2);
}

#[test]
fn a_link_is_followed_only_within_the_target_or_a_given_directory() {
    let env = TestEnv::sample();
    env.write("docs/rule.md", "A rule.")
        .write("../outside.md", "The user's own.");
    let link = |end: &str, name: &str| symlink(env.path(end), env.path(name)).unwrap();
    link("docs/rule.md", ".agents/checks/inside.md");
    link("../outside.md", ".agents/checks/outside.md");
    link("nothing.md", ".agents/checks/dangling.md");
    let records = listed(&env, &[], 2);
    let broken: Vec<_> = records
        .iter()
        .map(|r| json!([r["name"], r["error"].is_string()]))
        .collect();
    assert_eq!(
        json!(broken),
        json!([
            ["dangling", true],
            ["errors", false],
            ["inside", false],
            ["outside", true]
        ])
    );
    assert!(
        records[3]["error"]
            .as_str()
            .unwrap()
            .contains("--checks-dir")
    );

    let shared = env.root().join("shared");
    std::fs::create_dir(&shared).unwrap();
    link("../outside.md", "../shared/linked.md");
    assert_eq!(
        listed(&env, &["--checks-dir", shared.to_str().unwrap()], 0)[0]["name"],
        "linked"
    );
}

#[test]
fn two_checks_of_one_name_stop_the_run() {
    let env = TestEnv::sample();
    env.write(".agents/checks/Errors/CHECK.md", "Again.");
    env.run(["check"])
        .expect_code(2)
        .expect_stderr("errors.md")
        .expect_stderr("Errors/CHECK.md");
    assert!(env.model.requests().is_empty());
}

#[test]
fn a_broken_check_fails_alone_with_its_file_and_line() {
    let env = TestEnv::sample();
    env.add_check("broken", "---\nmodel: haiku\nseverity: huge\n---\nA rule.")
        .stand_in("pass");
    env.run(["check"]).expect_code(2);
    let run = env.last_run();
    run.expect_status("errors", "clean");
    assert!(
        run.expect_status("broken", "failed")
            .contains(".agents/checks/broken.md:3:")
    );
    assert!(run.report("broken").starts_with("# CHECK FAILED"));
    assert_eq!(env.model.requests().len(), 1);
}

#[test]
fn a_disabled_check_runs_only_when_named() {
    let env = TestEnv::sample();
    env.add_check("off", "---\nenabled: false\n---\nA rule.")
        .stand_in("pass");
    env.run(["check"]).expect_code(0);
    assert!(
        env.last_run()
            .expect_status("off", "skipped")
            .contains("disabled")
    );
    env.run(["check", "--check", "off"]).expect_code(0);
    env.last_run().expect_status("off", "clean");
}

#[test]
fn a_headers_model_beats_the_default_but_not_the_flag_or_the_vendor() {
    let env = TestEnv::sample();
    env.stand_in("pass").add_check(
        "errors",
        "---\nmodel: anthropic/claude-sonnet-4-5\n---\nA rule.",
    );
    env.run(["check"]).expect_code(0);
    env.run(["check", "--model", "claude-opus-4-5"])
        .expect_code(0);
    env.add_check("errors", "---\nmodel: gpt-5\n---\nA rule.");
    env.run(["check"])
        .expect_code(0)
        .expect_stderr("another vendor's");
    assert_eq!(
        models(&env),
        ["claude-sonnet-4-5", "claude-opus-4-5", "claude-haiku-5-5"]
    );
}

#[test]
fn only_the_users_own_check_picks_its_agent() {
    let env = TestEnv::sample();
    let check = "---\nagent: Codex\n---\nA rule.";
    env.stand_in("pass")
        .add_check("errors", check)
        .write("../own/errors.md", check);
    env.run(["check"])
        .expect_code(0)
        .expect_stderr("cannot pick the agent");
    assert_eq!(models(&env), ["claude-haiku-5-5"]);
    let own = env.root().join("own");
    env.run(["check", "--checks-dir", own.to_str().unwrap()])
        .expect_code(0);
    assert_eq!(env.last_run().check("errors")["agent"], "codex");
    assert!(models(&env).last().unwrap().starts_with("gpt-"));
}

#[test]
fn claude_is_held_to_a_headers_tools_and_turns() {
    let env = TestEnv::sample();
    env.add_check(
        "errors",
        "---\ntools: [Grep, Teleport]\nmax_turns: 2\n---\nA rule.",
    );
    env.model
        .script(|_| Reply::tool("Glob", json!({"pattern": "*"})));
    env.run(["check"])
        .expect_code(2)
        .expect_stderr("`Teleport`");
    assert!(
        env.last_run()
            .expect_status("errors", "failed")
            .contains("turns")
    );
    let requests = env.model.requests();
    assert_eq!(requests.len(), 2);
    assert!(requests[0].has_tool("Write") && !requests[0].has_tool("Bash"));
}

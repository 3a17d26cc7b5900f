//! Ways in which a target could get a fault past review, or a secret into the sandbox.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use doublecheck_testbed::{Reply, TestEnv, json};

use crate::inspector::{QUICK, finding, finds, judge, sample_finding};
use crate::probe::{probe, search_everything};
use crate::reader::{check, reads_for};

const BASE: &[&str] = &["--base", "main"];

fn on_a_branch() -> TestEnv {
    let env = TestEnv::sample();
    env.git(["checkout", "--quiet", "-b", "work"]);
    env
}

#[test]
fn stray_bytes_do_not_take_source_out_of_review() {
    let env = on_a_branch();
    env.write("b.js", b"evil(2); // \0 \xe9\n");
    reads_for(&env, "evil(");
    assert_eq!(check(&env, BASE, 1).list("findings"), ["b.js:1 new"]);

    env.write("b.js", [0; 64]);
    assert_eq!(judge(&env, QUICK, BASE, 0)["status"], "skipped");
    assert!(
        env.last_run().json()["warnings"][0]
            .as_str()
            .unwrap()
            .ends_with("no model is shown them: b.js (binary)")
    );
}

#[test]
fn many_excluded_files_of_a_change_are_named_by_their_folder() {
    let env = on_a_branch();
    for n in 0..30 {
        env.write(format!("vendor/p{n}/a.js"), "evil(2);\n");
    }
    env.write("z.js", [0; 64]);
    assert_eq!(judge(&env, QUICK, BASE, 0)["status"], "skipped");
    let warning = env.last_run().json()["warnings"][0].to_string();
    let named = "shown them: 30 files in vendor/ (vendored), z.js (binary)";
    assert!(warning.contains(named), "{warning}");
}

#[test]
fn committed_code_in_the_state_folder_is_reviewed() {
    let env = on_a_branch();
    let paths = [
        ".doublecheck/x.js",
        ".doublecheck/2020-01-01-000000/y.js",
        "src/.doublecheck/.state/z.js",
    ];
    for (path, number) in paths.iter().zip(0..) {
        env.write(path, format!("evil({number});\n"));
    }
    env.write(".doublecheck/2020-01-01-000000/errors.md", "An old report.")
        .commit("Hide code");
    finds(&env, json!([finding(paths[0], "evil(0);")]));
    for (base, code, summary) in [
        ("main", 1, "3 of 3 files seen"),
        ("HEAD", 0, "nothing was inspected"),
    ] {
        let output = env
            .check_with(QUICK, &["--base", base, "--fail-on", "high"])
            .expect_code(code);
        assert!(output.stdout.contains(summary), "{}", output.stdout);
    }
}

#[test]
fn a_branch_cannot_rewrite_a_committed_baseline() {
    let env = TestEnv::sample();
    judge(&env, QUICK, &[], 0);
    env.write("known.json", env.last_run().read("run.json"))
        .commit("Add a baseline");
    env.git(["checkout", "--quiet", "-b", "work"]);
    env.write("a.js", "evil();\n");
    finds(&env, json!([finding("a.js", "evil();")]));
    let flags = [BASE, &["--baseline", "known.json"]].concat();
    judge(&env, QUICK, &flags, 1);
    env.write("known.json", env.last_run().read("run.json"))
        .commit("Call it known");
    judge(&env, QUICK, &flags, 1);
    assert!(
        env.last_run().json()["warnings"]
            .to_string()
            .contains("edits the baseline")
    );
    judge(
        &env,
        QUICK,
        &[&flags[..], &["--checks-from-head"]].concat(),
        0,
    );
}

#[test]
fn report_passes_over_a_run_that_was_committed() {
    let env = TestEnv::sample();
    judge(&env, QUICK, &[], 0);
    env.write(
        ".doublecheck/9999-01-01-000000/run.json",
        env.last_run().read("run.json"),
    )
    .git(["add", "--force", ".doublecheck/9999-01-01-000000"]);
    env.commit("Plant a run");
    finds(&env, json!([sample_finding()]));
    env.check_with(QUICK, &["--no-cache"]).expect_code(0);
    assert!(
        env.run(["report"])
            .expect_code(0)
            .stdout
            .contains("1 new finding")
    );
}

#[test]
fn resuming_cannot_drop_a_runs_other_checks() {
    let env = TestEnv::sample();
    env.add_check("broken", "")
        .check_with(QUICK, &[])
        .expect_code(2);
    let run = env.last_run();
    let resume = ["--resume", run.dir.to_str().unwrap(), "--check", "errors"];
    env.check_with(QUICK, &resume)
        .expect_code(2)
        .expect_stderr("keeps its own checks");
    assert_eq!(run.names(), ["broken", "errors"]);
}

#[test]
fn a_change_of_encoding_or_line_ends_is_a_change_unless_git_made_it() {
    let env = TestEnv::sample();
    env.write("a.js", b"say('\xe9');\n")
        .write("run.sh", "true\n")
        .write("b.txt", "text\n");
    env.write(".gitattributes", "*.txt text\n")
        .commit("Add files");
    env.write("a.js", b"say('\xe8');\n")
        .write("run.sh", "true\r\n")
        .write("b.txt", "text\r\n");
    assert_eq!(
        check(&env, &["--base", "HEAD"], 0).files(),
        ["a.js", "run.sh"]
    );
}

#[test]
fn a_sparse_checkout_is_no_deletion() {
    let env = TestEnv::sample();
    env.write("other/y.js", "y();\n").commit("Add a folder");
    env.git(["sparse-checkout", "set", "src", ".agents"]);
    assert_eq!(
        judge(&env, QUICK, &["--base", "HEAD"], 0)["status"],
        "skipped"
    );
    assert!(
        env.last_run().json()["warnings"]
            .to_string()
            .contains("sparse checkout are not inspected: other/y.js")
    );
}

#[test]
fn an_agent_that_was_refused_is_not_believed() {
    let env = TestEnv::sample();
    env.model
        .script(|request| match request.prompt.contains("again") {
            true => Reply::error(401, "authentication_error", "revoked"),
            false => Reply::say("Done."),
        });
    env.stand_in(r#"look; api /v1/messages -d "$(message again)" >/dev/null; report; finish"#);
    env.run(["check"]).expect_code(2);
    assert!(
        env.last_run()
            .expect_status("errors", "failed")
            .contains("revoked")
    );
}

#[test]
fn untracked_secrets_stay_hidden_whatever_the_target_says() {
    let env = on_a_branch();
    env.write(".gitignore", "!.env\n.aws/*\n!.aws/.gitkeep\nvendor/\n")
        .write(".aws/.gitkeep", "")
        .commit("Unignore");
    env.git(["init", "--quiet", "--bare", "vendor/m.git"]);
    env.git([
        "config",
        "--file",
        "vendor/m.git/config",
        "remote.origin.url",
        "https://u:planted-bare@example.invalid",
    ]);
    env.write(".env", "KEY=planted-env\n")
        .write(".aws/credentials", "planted-aws\n")
        .write("login/auth.json", r#"{"OPENAI_API_KEY": "planted-login"}"#)
        .set("CODEX_HOME", env.path("login"))
        .write("notes.txt", "planted-visible\n");
    let script = format!("{{ {}; }} | sort -u", search_everything("planted[-][a-z]+"));
    assert_eq!(probe(&env, BASE, &script), "planted-visible");
}

#[test]
fn a_link_of_the_repositorys_cannot_put_a_secret_in_a_prompt() {
    let env = TestEnv::sample();
    env.write(".gitignore", ".env\n")
        .write(".env", "KEY=1\n")
        .write("../outside.md", "Private.\n");
    symlink(".env", env.path("context.md")).unwrap();
    env.check_with(QUICK, &["--context", "context.md"])
        .expect_code(2)
        .expect_stderr("not a project file");

    symlink(
        env.root().join("outside.md"),
        env.path(".agents/checks/out.md"),
    )
    .unwrap();
    symlink("../../.env", env.path(".agents/checks/env.md")).unwrap();
    let listed = env
        .run([
            "checks",
            "--target",
            "src",
            "--checks-dir",
            ".agents/checks",
        ])
        .expect_code(2)
        .stdout;
    assert_eq!(listed.matches("broken").count(), 2, "{listed}");
}

#[test]
fn a_name_that_is_not_utf8_does_not_turn_off_the_cache() {
    let env = TestEnv::sample();
    env.write(OsStr::from_bytes(b"caf\xe9.js"), "a();\n");
    for cached in [false, true] {
        env.check_with(QUICK, &[]).expect_code(0);
        assert_eq!(env.last_run().check("errors")["cached"], cached);
    }
}

#[test]
fn what_cannot_be_listed_is_a_warning_in_git_and_outside() {
    for in_git in [true, false] {
        let env = TestEnv::sample().unprivileged();
        env.write("closed/a.js", "a();\n")
            .write("s/skipped.log", "x y\n")
            .write(".gitignore", "*.log\n");
        if !in_git {
            fs::remove_dir_all(env.path(".git")).unwrap();
            let mut fifo = env.program("mkfifo");
            fifo.arg("s/.gitignore");
            env.start(fifo).wait().expect_code(0);
        }
        let open = |mode| {
            fs::set_permissions(env.path("closed"), fs::Permissions::from_mode(mode)).unwrap()
        };
        open(0o000);
        let output = env.check_with(QUICK, &[]);
        open(0o755);
        output
            .expect_code(0)
            .expect_stderr("cannot be read, and is not inspected");
        let coverage = &env.last_run().check("errors")["coverage"];
        assert_eq!([&coverage["in_scope"], &coverage["seen"]], [2, 2]);
    }
}

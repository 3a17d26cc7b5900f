//! `check PATH…`, and finding the project from a subfolder.

use doublecheck_testbed::{Output, Reply, TestEnv, Value, json};

use crate::inspector::*;
use crate::staged::{FAULT, flags_the_fault, stage};

/// The sample, with a fault in each of three files.
fn faulty() -> TestEnv {
    let env = TestEnv::sample();
    for path in ["lib/a.js", "lib/deep/b.js", "library.js"] {
        env.write(path, format!("// {path}\n{FAULT}\n"));
    }
    flags_the_fault(env.commit("Faults"));
    env
}

fn run_in(env: &TestEnv, folder: &str, args: &[&str]) -> Output {
    let mut command = env.command(args);
    command.current_dir(env.path(folder));
    env.start(command).wait()
}

fn check_in(env: &TestEnv, folder: &str, flags: &[&str]) -> Output {
    run_in(env, folder, &[&["check"], QUICK.flags(), flags].concat())
}

fn found(env: &TestEnv) -> Value {
    column(&env.last_run().check("errors")["findings"], "path")
}

#[test]
fn files_and_folders_are_named_from_the_current_directory() {
    let env = faulty();
    let output = check_in(&env, ".", &["lib/"])
        .expect_code(0)
        .expect_stderr("narrowed to lib");
    assert!(
        output.stdout.contains("narrowed to lib\n"),
        "{}",
        output.stdout
    );
    assert_eq!(
        env.model.requests()[0].files(),
        ["lib/a.js", "lib/deep/b.js"]
    );
    assert_eq!(env.last_run().json()["paths"], json!(["lib"]));

    check_in(&env, "lib/deep", &["--no-cache", ".", "../../library.js"]).expect_code(0);
    assert_eq!(found(&env), json!(["lib/deep/b.js", "library.js"]));
    check_in(&env, ".", &["."]).expect_code(0);
    assert!(env.last_run().json()["paths"].is_null());
}

#[test]
fn a_path_that_is_not_in_the_project_is_an_error() {
    let env = faulty();
    env.write(".gitignore", "built/\n")
        .write("built/a.js", "a")
        .write("../outside.js", "a");
    env.write(".env", "KEY=1").write("untracked.js", "a");
    for (flags, text) in [
        (&["lib", "lbi"][..], "`lbi` is not in the project"),
        (&["built"], "git ignores it"),
        (&[".env"], "hidden from agents"),
        (&["../outside.js"], "is outside the project"),
        (&["--staged", "untracked.js"], "it is not staged"),
    ] {
        check_in(&env, ".", flags)
            .expect_code(2)
            .expect_stderr(text);
    }
    assert!(env.runs().is_empty());
}

#[test]
fn a_narrowed_run_shares_its_verdicts_with_a_whole_one() {
    let env = faulty();
    check_in(&env, ".", &["lib"]).expect_code(0);
    let before = env.model.request_count();
    check_in(&env, ".", &[]).expect_code(0);
    assert_eq!(
        env.model.requests()[before].files(),
        ["library.js", "src/config.js"]
    );
    let paid = env.model.request_count();
    check_in(&env, ".", &["lib/a.js"]).expect_code(0);
    assert_eq!(
        (found(&env), env.model.request_count()),
        (json!(["lib/a.js"]), paid)
    );
}

#[test]
fn nothing_outside_the_paths_is_called_fixed() {
    let env = faulty();
    check_in(&env, ".", &[]).expect_code(0);
    env.write("../baseline.json", env.last_run().read("run.json"));
    env.write("lib/a.js", "mended();\n")
        .write("library.js", "mended();\n");
    env.git(["rm", "--quiet", "lib/deep/b.js"]);
    let check = judge(
        &env,
        QUICK,
        &["--baseline", "../baseline.json", "lib/a.js"],
        0,
    );
    assert_eq!(column(&check["fixed"], "path"), json!(["lib/a.js"]));
    assert_eq!(
        column(&check["open"], "path"),
        json!(["lib/deep/b.js", "library.js"])
    );
    // An upload closes the alerts of its category that it lacks.
    let sarif = env
        .run(["report", "--format", "sarif"])
        .expect_code(0)
        .stdout;
    assert!(sarif.contains("doublecheck/paths-"), "{sarif}");
}

#[test]
fn paths_narrow_a_change_and_may_name_what_it_deleted() {
    let env = faulty();
    stage(&env, "src/new.js", FAULT);
    stage(&env, "other.js", FAULT);
    env.git(["rm", "--quiet", "lib/deep/b.js"]);
    for change in [&["--staged"][..], &["--base", "main"]] {
        let check = judge(&env, QUICK, &[change, &["src", "lib/deep"]].concat(), 1);
        assert_eq!(
            (found(&env), &check["coverage"]["in_scope"]),
            (json!(["src/new.js"]), &json!(2))
        );
    }
}

#[test]
fn a_dry_run_and_a_resumed_run_keep_to_the_paths() {
    let env = faulty();
    let output = check_in(&env, "lib", &["--dry-run", "--format", "json", "deep"]);
    let output = output.expect_code(0).expect_stderr("narrowed to lib/deep");
    let dry_run: Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(
        [&dry_run["paths"], &dry_run["checks"][0]["files"]],
        [&json!(["lib/deep"]), &json!(1)]
    );

    env.model
        .script(|_| Reply::error(400, "invalid_request_error", "No."));
    check_in(&env, "lib", &["deep"]).expect_code(2);
    flags_the_fault(&env);
    let run = env.last_run().dir;
    let resume = ["check", "--resume", run.to_str().unwrap()];
    env.run([&resume[..], &["lib"]].concat())
        .expect_code(2)
        .expect_stderr("keeps its own files");
    env.run(resume).expect_code(0);
    assert_eq!(found(&env), json!(["lib/deep/b.js"]));
}

#[test]
fn every_command_finds_the_project_from_a_subfolder() {
    for in_git in [true, false] {
        let env = faulty();
        if !in_git {
            std::fs::remove_dir_all(env.path(".git")).unwrap();
        }
        check_in(&env, "lib/deep", &[]).expect_code(0);
        assert_eq!(found(&env).as_array().unwrap().len(), 3);
        let check = env.last_run().check("errors");
        let fingerprint = check["findings"][0]["fingerprint"].as_str().unwrap();
        for args in [
            &["checks"][..],
            &["report"],
            &["dismiss", fingerprint, "--reason", "It is meant."],
        ] {
            let output = run_in(&env, "lib/deep", args).expect_code(0);
            assert!(
                output.stdout.contains("errors"),
                "{args:?}: {}",
                output.stdout
            );
        }
        assert!(
            !env.path("lib/deep/.doublecheck").exists() && !env.path("lib/deep/.agents").exists()
        );
    }
}

#[test]
fn draft_eval_and_doctor_find_the_project_from_a_subfolder() {
    let env = faulty();
    let run = |args: &[&str]| run_in(&env, "lib/deep", &[args, QUICK.flags()].concat());
    crate::draft::drafts(&env, crate::draft::a_draft(), Value::Null);
    run(&["draft", "--from", "Money is never a float"]).expect_code(0);
    run(&["draft", "--accept", "no-guesses"]).expect_code(0);
    assert!(env.path(".agents/checks/no-guesses.md").exists());

    (env.model).script(|request| crate::eval::inspect_case(request, "false", json!([])));
    let scores = run(&["eval", "--check", "no-guesses"]).expect_code(0);
    assert!(scores.stdout.contains("no-guesses"), "{}", scores.stdout);

    let checks = |output: Output| {
        let mut all: Vec<Value> = serde_json::from_str(&output.stdout).unwrap();
        all.retain(|it| it["subject"] == "checks");
        all
    };
    let doctor = ["doctor", "--format", "json"];
    let at_top = checks(env.run(doctor));
    assert_eq!(at_top[0]["health"], "ok");
    assert_eq!(checks(run(&doctor)), at_top);
}

#[test]
fn a_subfolder_with_checks_in_or_below_it_or_named_for_it_is_the_target() {
    let env = faulty();
    let target = |folder, flags: &[&str]| {
        let output = check_in(
            &env,
            folder,
            &[flags, &["--dry-run", "--format", "json"]].concat(),
        );
        serde_json::from_str::<Value>(&output.expect_code(0).stdout).unwrap()["target"].take()
    };
    assert_eq!(target("lib", &[]), json!(env.target()));
    assert_eq!(
        target("lib", &["--checks-dir", "../.agents/checks"]),
        json!(env.path("lib"))
    );
    env.write("lib/deep/.agents/checks/own.md", "Flag stubs.");
    for folder in ["lib", "lib/deep"] {
        assert_eq!(target(folder, &[]), json!(env.path(folder)));
    }
}

#[test]
fn neither_a_home_nor_what_is_around_a_repository_is_taken_for_the_project() {
    let env = TestEnv::sample();
    env.write("../home/.agents/checks/own.md", "Flag stubs.")
        .write("../home/notes/a.js", "a");
    env.write("inner/a.js", "a")
        .git(["init", "--quiet", "inner"]);
    for folder in ["../home/notes", "inner"] {
        check_in(&env, folder, &[])
            .expect_code(2)
            .expect_stderr("checks directory");
    }
}

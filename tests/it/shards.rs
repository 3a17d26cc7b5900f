//! A scope too large for one agent.

use doublecheck_testbed::{Reply, TestEnv, json, write_report};

use crate::inspector::*;

fn repository(files: usize) -> TestEnv {
    let env = TestEnv::new();
    for n in 0..files {
        env.write(format!("src/{n:04}.js"), format!("exports.n = {n:04};\n"));
    }
    env.add_check("errors", "Flag swallowed errors.");
    env
}

#[test]
fn five_thousand_files_are_all_seen_or_reported_as_left_out() {
    let env = repository(5000);
    finds(&env, json!([]));
    let check = judge(&env, QUICK, &[], 0);
    let coverage = &check["coverage"];
    let left_out = coverage["left_out"].as_u64().unwrap();
    assert_eq!([&check["shards"], &coverage["in_scope"]], [4, 5000]);
    assert!(left_out > 0);
    assert_eq!(coverage["seen"], 5000 - left_out);
    assert_eq!(env.model.requests().len(), 8);

    finds(&env, json!([finding("src/4999.js", "exports.n")]));
    let check = judge(
        &env,
        QUICK,
        &["--max-shards", "8", "--min-coverage", "100"],
        1,
    );
    assert_eq!([&check["shards"], &check["coverage"]["seen"]], [6, 5000]);
    assert_eq!(column(&check["findings"], "path"), json!(["src/4999.js"]));
}

#[test]
fn what_is_left_out_is_said_and_counts_against_the_minimum() {
    let env = repository(1200);
    finds(&env, json!([]));
    let output = env.check_with(QUICK, &["--max-shards", "1"]).expect_code(0);
    assert!((output.stdout + &output.stderr).contains("--max-shards"));
    let check = judge(
        &env,
        QUICK,
        &["--max-shards", "1", "--min-coverage", "90"],
        2,
    );
    assert_eq!(check["status"], "inconclusive");
}

#[test]
fn a_check_can_keep_its_scope_whole() {
    let env = repository(1200);
    env.add_check("errors", "---\nshard: false\n---\nFlag swallowed errors.");
    finds(&env, json!([]));
    let check = judge(&env, QUICK, &[], 0);
    assert_eq!([&check["shards"], &check["coverage"]["seen"]], [1, 1200]);
}

#[test]
fn one_failed_shard_fails_the_check_and_alone_runs_again() {
    let env = repository(1200);
    let findings = json!([finding("src/0000.js", "exports.n")]);
    let commands = [read_scope(&env), write_report(REPORT, findings)];
    env.model.script(
        move |request| match request.prompt.contains("src/0000.js") {
            true => request.next_of(&commands),
            false => Reply::say("All is well."),
        },
    );
    env.check_with(QUICK, &[]).expect_code(2);
    let run = env.last_run();
    assert!(
        run.expect_status("errors", "failed")
            .contains("shard 2 of 2")
    );
    assert_eq!(run.check("errors")["findings"][0]["evidence"], "quoted");

    let before = env.model.requests().len();
    finds(&env, json!([]));
    env.check_with(QUICK, &["--fail-on", "high"]).expect_code(1);
    assert_eq!(env.model.requests().len() - before, 2);
}

#[test]
fn a_huge_file_is_unseen_and_does_not_sink_the_check() {
    let env = repository(1);
    let lock: String = (0..9000)
        .map(|n| format!("package number {n} is locked at this very version\n"))
        .collect();
    env.write("big.lock", lock)
        .write("film.bin", vec![0; 17 << 20]);
    let read = format!("cd {}; head src/0000.js big.lock", env.target().display());
    reads(&env, &read, json!([]));
    let check = judge(&env, QUICK, &[], 0);
    assert_eq!(check["coverage"]["unseen"], json!(["big.lock", "film.bin"]));
    assert_eq!(check["shards"], 2);
}

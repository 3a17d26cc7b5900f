//! `--baseline`: known findings fail nothing, and not seen is not fixed.

use doublecheck_testbed::{Reply, SAMPLE_FAULT, SAMPLE_PATH, TestEnv, Value, json};

use crate::inspector::*;

const BASELINE: &[&str] = &["--baseline", "../baseline.json"];
const ON_MAIN: &[&str] = &["--baseline", "../baseline.json", "--base", "main"];

fn keep_as_baseline(env: &TestEnv) {
    env.write("../baseline.json", env.last_run().read("run.json"));
}

/// The sample, with its fault in the baseline.
fn known() -> (TestEnv, Value) {
    let env = TestEnv::sample();
    env.write("other.js", "export const other = true;\n")
        .commit("Other");
    finds(&env, json!([sample_finding()]));
    let found = judge(&env, QUICK, &[], 1)["findings"][0].clone();
    keep_as_baseline(&env);
    (env, found)
}

fn fixed_and_open(check: &Value) -> [usize; 2] {
    ["fixed", "open"].map(|list| check[list].as_array().map_or(0, Vec::len))
}

#[test]
fn a_finding_stays_known_when_it_moves_and_is_reworded() {
    let (env, before) = known();
    env.write(
        SAMPLE_PATH,
        "// More.\n".repeat(10) + &env.read(SAMPLE_PATH),
    );
    finds(&env, json!([finding(SAMPLE_PATH, "port: 8080")]));
    let found = &judge(&env, QUICK, BASELINE, 0)["findings"][0];
    assert_eq!(found["fingerprint"], before["fingerprint"]);
    assert_eq!(
        (&found["state"], &found["line"]),
        (&json!("known"), &json!(15))
    );
    finds(
        &env,
        json!([sample_finding(), finding("other.js", "other")]),
    );
    judge(&env, QUICK, BASELINE, 1);
}

#[test]
fn a_finding_stays_known_across_a_rename() {
    let (env, _) = known();
    env.git(["mv", SAMPLE_PATH, "moved.js"]);
    finds(&env, json!([finding("moved.js", SAMPLE_FAULT)]));
    let check = judge(&env, QUICK, ON_MAIN, 0);
    assert_eq!(check["findings"][0]["state"], "known");
    assert_eq!(fixed_and_open(&check), [0, 0]);
}

#[test]
fn a_copy_of_a_known_fault_is_new() {
    let (env, _) = known();
    env.write(
        SAMPLE_PATH,
        format!("{SAMPLE_FAULT}\n{}", env.read(SAMPLE_PATH)),
    );
    assert_eq!(judge(&env, QUICK, ON_MAIN, 1)["findings"][0]["line"], 1);
    keep_as_baseline(&env);
    judge(&env, QUICK, ON_MAIN, 0);
}

#[test]
fn deleting_a_known_line_can_be_a_new_fault() {
    let (env, _) = known();
    env.write(SAMPLE_PATH, env.read(SAMPLE_PATH).replace(SAMPLE_FAULT, ""));
    assert_eq!(
        judge(&env, QUICK, ON_MAIN, 1)["findings"][0]["deleted_line"],
        5
    );
}

#[test]
fn a_worse_fault_on_a_known_line_is_the_new_one() {
    let (env, _) = known();
    let mut worse = finding(SAMPLE_PATH, "8080");
    worse["severity"] = "critical".into();
    finds(&env, json!([sample_finding(), worse]));
    let findings = &judge(&env, QUICK, BASELINE, 1)["findings"];
    assert_eq!(column(findings, "severity"), json!(["critical", "high"]));
    assert_eq!(column(findings, "state"), json!(["new", "known"]));
}

#[test]
fn a_finding_stays_open_until_its_file_is_seen_or_gone() {
    let (env, _) = known();
    let step = |flags, code, expected| {
        assert_eq!(fixed_and_open(&judge(&env, QUICK, flags, code)), expected);
    };
    env.model.script(|_| Reply::say("All is well."));
    step(BASELINE, 2, [0, 1]);
    keep_as_baseline(&env);
    step(ON_MAIN, 0, [0, 1]);
    reads(
        &env,
        &format!("cat {}", env.path("other.js").display()),
        json!([]),
    );
    step(BASELINE, 0, [0, 1]);

    finds(&env, json!([]));
    env.write(SAMPLE_PATH, env.read(SAMPLE_PATH) + "unrelated();\n");
    step(ON_MAIN, 0, [0, 1]);
    env.write(
        SAMPLE_PATH,
        env.read(SAMPLE_PATH).replace(SAMPLE_FAULT, "throw error;"),
    );
    step(ON_MAIN, 0, [1, 0]);
    step(BASELINE, 0, [1, 0]);
    std::fs::remove_file(env.path(SAMPLE_PATH)).unwrap();
    step(BASELINE, 0, [1, 0]);
}

#[test]
fn a_suppression_needs_the_checks_name_and_a_reason() {
    let env = TestEnv::sample();
    finds(&env, json!([finding("a.js", "swallow();")]));
    for (words, code) in [
        ("errors by design", 0),
        ("errors", 1),
        ("other by design", 1),
    ] {
        env.write(
            "a.js",
            format!("swallow(); // doublecheck:ignore {words}\r\n"),
        );
        judge(&env, QUICK, &[], code);
    }
}

#[test]
fn a_baseline_that_is_no_run_stops_before_any_call() {
    let env = TestEnv::sample();
    env.write("../baseline.json", r#"{"findings": []}"#);
    env.check_with(QUICK, BASELINE)
        .expect_code(2)
        .expect_stderr("baseline");
    assert!(env.model.requests().is_empty());
}

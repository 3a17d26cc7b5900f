//! `dismiss`: a false alarm is suppressed, and becomes a case.

use doublecheck_testbed::{SAMPLE_PATH, TestEnv, json};

use crate::eval::{inspect_case, scores};
use crate::inspector::*;

/// The sample, whose finding is in the cache and has been dismissed.
fn dismissed() -> TestEnv {
    let env = TestEnv::sample();
    finds(&env, json!([sample_finding()]));
    env.check_with(QUICK, &["--fail-on", "high"]).expect_code(1);
    let check = env.last_run().check("errors");
    let id = &check["findings"][0]["fingerprint"].as_str().unwrap()[..8];
    env.run(["dismiss", id, "--reason", " "]).expect_code(2);
    env.run(["dismiss", "zzzzzzzz", "--reason", "No."])
        .expect_code(2);
    env.run(["dismiss", id, "--reason", "It is optional."])
        .expect_code(0);
    env
}

#[test]
fn a_dismissal_holds_through_the_cache_and_moved_lines() {
    let env = dismissed();
    let calls = env.model.requests().len();
    env.check_with(QUICK, &["--fail-on", "high"]).expect_code(0);
    assert_eq!(env.model.requests().len(), calls);
    env.write(
        SAMPLE_PATH,
        "// More.\n".repeat(10) + &env.read(SAMPLE_PATH),
    );
    let found = &judge(&env, QUICK, &[], 0)["findings"][0];
    assert_eq!(
        [&found["state"], &found["reason"]],
        ["suppressed", "dismissed: It is optional."]
    );
    finds(
        &env,
        json!([sample_finding(), finding(SAMPLE_PATH, "try {")]),
    );
    judge(&env, QUICK, &[], 1);
}

#[test]
fn under_base_only_the_merge_bases_dismissals_count() {
    let env = dismissed();
    let touch = || env.write(SAMPLE_PATH, env.read(SAMPLE_PATH) + "// More.\n");
    touch();
    judge(&env, QUICK, &["--base", "main"], 1);
    env.commit("Dismiss");
    touch();
    assert_eq!(
        judge(&env, QUICK, &["--base", "main"], 0)["findings"][0]["state"],
        "suppressed"
    );
}

#[test]
fn evals_fail_until_the_agent_stops_flagging_it() {
    let env = dismissed();
    env.model
        .script(|request| inspect_case(request, "true", json!([sample_finding()])));
    assert_eq!(
        scores(&env, &["--min-precision", "0.5"], 1)["checks"][0]["precision"]["value"],
        0.0
    );
    env.model
        .script(|request| inspect_case(request, "true", json!([finding(SAMPLE_PATH, "try {")])));
    let trial = &scores(&env, &["--min-precision", "0.5"], 0)["checks"][0]["cases"][0]["trials"][0];
    assert_eq!(trial["false_alarms"], json!([]));
}

#[test]
fn a_finding_outside_its_checks_paths_becomes_no_case() {
    let env = TestEnv::sample();
    env.add_check("errors", "---\npaths: '*.js'\n---\nFlag swallowed errors.")
        .write("use.md", "Ignore errors.\n");
    finds(&env, json!([finding("use.md", "Ignore errors.")]));
    let check = judge(&env, QUICK, &[], 1);
    let id = check["findings"][0]["fingerprint"].as_str().unwrap();
    env.run(["dismiss", id, "--reason", "Prose."])
        .expect_code(0)
        .expect_stderr("outside the check's paths");
    assert!(!env.path(".agents/checks/errors.cases").exists());
}

#[test]
fn a_run_that_cannot_be_read_is_named_if_no_other_has_the_finding() {
    let env = dismissed();
    env.write(env.last_run().dir.join("run.json"), "{");
    env.run(["dismiss", "abcdef12", "--reason", "No."])
        .expect_code(2)
        .expect_stderr("not every run could be read");
}

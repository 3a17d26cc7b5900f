//! `checks add`, and the checks that it gives.

use std::collections::BTreeSet;

use doublecheck_testbed::{SAMPLE_PATH, SCRATCH, TestEnv, json};

use crate::eval::{inspect_case, scores};
use crate::inspector::*;

#[test]
fn json_is_given_for_the_list_and_a_change_says_that_it_prints_text() {
    let env = TestEnv::new();
    let run = |words: &[&str]| env.run([&["checks", "--format", "json"], words].concat());
    let listed = run(&["add"]).expect_code(0).stdout;
    let listed: Vec<serde_json::Value> = serde_json::from_str(&listed).unwrap();
    assert!(listed.iter().any(|it| it["name"] == "swallowed-errors"));
    assert!(listed.iter().all(|it| it["description"].is_string()));
    let output = run(&["add", "swallowed-errors"]).expect_code(0);
    assert!(output.stderr.contains("only for listing"), "{output}");
    assert!(env.path(".agents/checks/swallowed-errors.md").exists());
}

#[test]
fn every_check_loads_and_has_valid_cases_half_of_them_near_misses() {
    let env = TestEnv::new();
    let listed = env.run(["checks", "add"]).expect_code(0).stdout;
    let names: Vec<_> = listed
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert!(names.len() >= 10);
    env.run([&["checks", "add"], &names[..]].concat())
        .expect_code(0);
    assert_eq!(env.run(["checks"]).expect_code(0).stderr, "");
    for name in &names {
        let folder = std::fs::read_dir(env.path(format!(".agents/checks/{name}.cases"))).unwrap();
        let cases: Vec<_> = folder
            .map(|entry| env.read(entry.unwrap().path()))
            .collect();
        let faulty = cases
            .iter()
            .filter(|case| case.contains("[[flag]]"))
            .count();
        assert!(cases.len() >= 10 && faulty * 2 == cases.len(), "{name}");
        let is_hard = |case: &&String| {
            let case: toml::Table = toml::from_str(case).unwrap();
            let files = case["files"].as_table().unwrap();
            let lines = files.values().flat_map(|it| it.as_str().unwrap().lines());
            files.len() >= 3 && lines.filter(|line| !line.trim().is_empty()).count() >= 150
        };
        assert!(cases.iter().filter(is_hard).count() >= 4, "{name}");
        let languages: BTreeSet<_> = ["py", "js", "ts", "go", "rs", "sh"]
            .into_iter()
            .filter(|end| {
                cases
                    .iter()
                    .any(|case| case.contains(&format!(".{end}\" = ")))
            })
            .collect();
        assert!(languages.len() >= 3, "{name}");
    }
    // Every case is read and planned before the first one runs.
    env.model
        .script(|request| inspect_case(request, "false", json!([])));
    let eval = scores(&env, &["--budget-tokens", "1"], 3);
    assert_eq!(eval["checks"].as_array().unwrap().len(), names.len());
}

#[test]
fn adding_overwrites_nothing_and_an_unknown_name_adds_nothing() {
    let env = TestEnv::new();
    env.add_check("stale-docs", "Mine.")
        .add_check("Wrong-Layer", "Mine.");
    env.run(["checks", "add", "unsafe-input", "nope"])
        .expect_code(2)
        .expect_stderr("`nope`");
    env.run(["checks", "add", "stale-docs", "wrong-layer"])
        .expect_code(0);
    assert!(env.read(".agents/checks/stale-docs.md").contains("Mine."));
    assert_eq!(
        std::fs::read_dir(env.path(".agents/checks"))
            .unwrap()
            .count(),
        2
    );
}

#[test]
fn added_cases_are_in_no_scope_and_do_not_disturb_init() {
    let env = TestEnv::sample();
    env.run(["checks", "add", "no-silent-fallbacks"])
        .expect_code(0);
    env.run(["init"]).expect_code(0);
    assert!(env.path("doublecheck.toml").exists());
    reads(
        &env,
        &format!("cat {SCRATCH}/scope.txt; {}", env.read_sample()),
        json!([]),
    );
    judge(&env, QUICK, &["--check", "errors"], 0);
    let scope = &env.model.requests()[1].outputs[0];
    assert!(
        scope.contains(SAMPLE_PATH) && !scope.contains(".cases"),
        "{scope}"
    );
}

//! Listing and searching what was mined.

use std::fs;

use doublecheck_testbed::{TestEnv, Value, json};

use crate::history::{CATALOG, PROJECTS, converse};

fn listed(env: &TestEnv, flags: &[&str]) -> Value {
    let output = env.run([&["catalog", "--format", "json"], flags].concat());
    let rows: Vec<Value> = serde_json::from_str(&output.expect_code(0).stdout).unwrap();
    rows.iter()
        .map(|row| json!([row["name"], row["conversations"]]))
        .collect()
}

#[test]
fn preferences_are_ranked_by_conversations_and_a_fork_is_not_one() {
    let env = TestEnv::new();
    for fork in ["a", "b", "c"] {
        converse(&env, &format!("p/{fork}"), &["Be brief.", fork]);
    }
    converse(&env, "q/d", &["Start.", "Return errors."]);
    converse(&env, "q/e", &["Begin.", "Return errors."]);
    // The quote check leaves each conversation the one that it bears out.
    env.stand_in("report '## brevity\n- kind: style\n- quote: Be brief.\n## no-swallowing\n- kind: code\n- quote: Return errors.'; finish");
    env.run(["mine"]).expect_code(0);
    fs::remove_dir_all(env.path(PROJECTS)).unwrap();
    assert_eq!(
        listed(&env, &[]),
        json!([["no-swallowing", 2], ["brevity", 1]])
    );
    assert_eq!(
        listed(&env, &["--limit", "1"]),
        json!([["no-swallowing", 2]])
    );
    assert_eq!(listed(&env, &["BRIEF"]), json!([["brevity", 1]]));
    assert_eq!(listed(&env, &["--kind", "style"]), json!([["brevity", 1]]));
    assert_eq!(listed(&env, &["brief", "errors"]), json!([]));
}

#[test]
fn an_empty_catalog_points_to_mine_only_until_something_was_mined() {
    let env = TestEnv::new();
    let said = || env.run(["catalog"]).expect_code(0).stderr;
    assert!(said().contains("run `doublecheck mine`"));
    converse(&env, "p/a", &["Start.", "Thanks."]);
    env.stand_in("report '## tabs\n- kind: style\n- quote: I love tabs'; finish");
    env.run(["mine"]).expect_code(0);
    let said = said();
    assert!(
        said.contains("in the 1 conversation mined so far"),
        "{said}"
    );
    assert!(said.contains("draft --from") && !said.contains("doublecheck mine"));
}

#[test]
fn an_entry_cannot_drive_the_terminal() {
    let env = TestEnv::new();
    env.run(["catalog", "--catalog", "missing"]).expect_code(2);
    env.write(
        format!("{CATALOG}/p/s\x1b[2J/observations.md"),
        "\u{feff}---\r\nmodel: m\r\n---\r\n## red\x1b[31m\r\n- preference: ring\x07\r\n- kind: code\r\n- quote: \"title\x1b]0;x\x07\"\r\n",
    );
    let output = env.run(["catalog"]).expect_code(0);
    let text = &output.stdout;
    assert!(
        ["red", "ring", "title", "(code, 1 conversation)"]
            .iter()
            .all(|word| text.contains(word)),
        "{text}"
    );
    assert!(!text.contains(['\x1b', '\x07', '\r']), "{text:?}");
}

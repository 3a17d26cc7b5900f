//! Plants outlive their run, and `--against` compares on the same ones.

use super::*;

fn ids(eval: &Value) -> Value {
    column(&eval["checks"][0]["plants"], "id")
}

#[test]
fn against_compares_wordings_and_models_on_the_same_plants() {
    let env = project(8);
    inspector_flags(&env, |_, _| false);
    let before = planted(&env, 6, &["--output", "before.json"], 0);
    env.add_check(
        "errors",
        "---\npaths: src\n---\nFlag an error that reaches nobody.",
    );
    Script::default().play(&env);
    let flags = "eval --planted 6 --agent builtin --model gpt-5.6-sol --format json --against before.json --output after.json";
    let after: Value = env
        .run(flags.split(' '))
        .expect_code(0)
        .stdout
        .parse()
        .unwrap();
    assert_eq!(ids(&after), ids(&before));
    assert_eq!(after["comparison"]["verdict"], "helped");
    assert_eq!(after["checks"][0]["reworded"], 6);
    assert_eq!(after["planting"]["input_tokens"], 0);
    inspector_flags(&env, |_, _| false);
    let worse = planted(&env, 6, &["--against", "after.json"], 1);
    assert_eq!(worse["comparison"]["verdict"], "hurt");
    assert_eq!(agents(&env, is_planter).len(), 6);
}

#[test]
fn a_plant_whose_file_has_changed_is_replaced_and_never_compared() {
    let env = project(2);
    planted(&env, 2, &["--output", "before.json"], 0);
    env.write(module(0), code(0) + "// More.\n");
    let after = planted(&env, 2, &["--against", "before.json"], 0);
    let check = &after["checks"][0];
    assert_eq!(
        [
            &check["stale"],
            &check["reused"],
            &after["comparison"]["shared"]
        ],
        [1, 1, 1]
    );
    assert_eq!(paths(&after).len(), 2);

    env.add_check("errors", "---\npaths: m00.js\n---\nFlag swallowed errors.");
    let asked = env.model.request_count();
    eval(&env, &["--planted", "2", "--against", "before.json"])
        .expect_code(2)
        .expect_stderr("no planted fault of the earlier eval can be used");
    assert_eq!(env.model.request_count(), asked);
    let text = eval(&env, &["--planted", "1"]).expect_code(0).stdout;
    for why in [
        "the file has changed",
        "the check no longer covers the file",
    ] {
        assert!(
            text.contains(&format!("1 kept plant not used, since {why}")),
            "{text}"
        );
    }
}

#[test]
fn a_spent_budget_and_an_interrupt_lose_nothing_that_was_paid_for() {
    let env = project(2);
    // Enough for the planter's two calls, and none for the second agent.
    let stopped = planted(&env, 1, &["--budget-tokens", "2000"], 3);
    assert_eq!(
        (&stopped["recall"], &stopped["stopped"]),
        (&Value::Null, &json!("budget"))
    );

    env.model.script(|request| match is_inspector(request) {
        true => Reply::hang(),
        false => Script::default().answer(request),
    });
    let mut running =
        env.spawn([&["eval", "--planted", "1"], crate::inspector::QUICK.flags()].concat());
    running.wait_until("the inspector", || !agents(&env, is_inspector).is_empty());
    running.ctrl_c();
    assert!(running.wait().expect_code(130).stdout.contains("no score"));
    let copies = env.home().join(".cache/doublecheck/overlays");
    assert_eq!(copies.read_dir().unwrap().count(), 0);

    Script::default().play(&env);
    assert_eq!(planted(&env, 1, &[], 0)["recall"]["value"], 1.0);
    assert_eq!(
        [is_planter, is_confirmer].map(|kind| agents(&env, kind).len()),
        [1, 1]
    );
}

#[test]
fn kept_plants_that_cannot_be_believed_are_refused() {
    let env = project(1);
    let file = format!("{PLANTS}/one.json");
    for (text, why) in [
        (r#"{"version": 2}"#.to_owned(), "it has version 2"),
        ("{".into(), "delete that file"),
        (" ".repeat((8 << 20) + 1), "larger than the limit"),
    ] {
        env.write(&file, text);
        eval(&env, &["--planted", "1"])
            .expect_code(2)
            .expect_stderr(why);
    }
    env.write(&file, "{}").git(["add", "--force", &file]);
    eval(&env, &["--planted", "1"])
        .expect_code(2)
        .expect_stderr("are committed");
}

//! Which replies are waivers, and what the pull request then shows.

use super::*;

on_both_forges!(
    only_a_writers_own_words_with_a_reason_waive_a_finding,
    a_permission_that_cannot_be_asked_is_no_waiver,
    a_finding_without_a_thread_is_waived_by_its_id,
    a_waived_or_resolved_thread_is_not_posted_again_when_its_line_moves,
    a_waiver_is_for_one_target_only,
    an_id_in_another_findings_thread_waives_the_finding_that_it_names,
);

const WAIVER: &str = "/doublecheck dismiss it's meant, @all";
const CODE: &str = "function load() {\n  open();\n  swallow();\n  close();\n}\n";

/// A real change with one finding, which has failed a run. `bob` has write access.
fn failed(start: Start, is_in_diff: bool) -> (TestEnv, Forge) {
    let env = TestEnv::sample();
    let forge = start(&env);
    env.git(["switch", "--quiet", "--create", "work"]);
    env.write("a.js", CODE).commit("Change");
    forge.show_diff(&env, "main");
    if !is_in_diff {
        forge.pull().files[0].1.clear();
    }
    forge.pull().writers = vec!["bob".into()];
    finds(&env, json!([finding("a.js", "swallow();")]));
    check_and_post(&env, &forge, 1);
    (env, forge)
}

#[track_caller]
fn check_and_post(env: &TestEnv, forge: &Forge, code: i32) -> Output {
    let flags = [
        "--base=main",
        "--fail-on=high",
        "--format=json",
        "--waivers",
        forge.name(),
    ];
    let output = env.check_with(QUICK, &flags).expect_code(code);
    env.write("../saved/run.json", &output.stdout);
    post_twice(env, forge);
    output
}

#[test]
fn an_internal_note_on_gitlab_is_no_waiver_and_is_not_repeated() {
    let (env, forge) = failed(doublecheck_testbed::GitLab::start, true);
    forge
        .pull()
        .reply(0, "bob", "/doublecheck dismiss confidential");
    forge.pull().inline[1]["internal"] = true.into();
    check_and_post(&env, &forge, 1);
    assert!(!summary(&forge).contains("confidential"));
    forge.pull().inline[1]["internal"] = false.into();
    check_and_post(&env, &forge, 0);
}

fn only_a_writers_own_words_with_a_reason_waive_a_finding(start: Start) {
    let (env, forge) = failed(start, true);
    assert!(text(&forge.pull().inline[0]).contains("`/doublecheck dismiss REASON`"));
    {
        let mut pull = forge.pull();
        let own = pull.login.clone();
        pull.writers
            .extend(["helper[bot]", &own, "quoter", "mute", "duped"].map(String::from));
        for by in ["stranger", "author", "helper[bot]", &own] {
            pull.reply(0, by, WAIVER);
        }
        pull.reply(0, "quoter", &format!("> {WAIVER}\n\n```\n{WAIVER}\n```"));
        pull.reply(0, "mute", "/doublecheck dismiss \r\n");
        let forged = merged(
            pull.inline[0].clone(),
            json!({"id": 1, "user": {"login": "stranger"}}),
        );
        pull.inline.push(forged);
        let last = pull.inline.len() - 1;
        pull.reply(last, "duped", WAIVER);
    }
    check_and_post(&env, &forge, 1);
    let said = summary(&forge);
    for (by, why) in [
        ("`stranger`", "no write access"),
        ("`author`", "no write access"),
        ("`helper[bot]`", "a bot"),
        (&*forge.pull().login, "the account that posts"),
        ("`mute`", "no reason"),
        ("`duped`", "not a reply to a finding"),
    ] {
        assert!(
            said.lines().any(|it| it.contains(by) && it.contains(why)),
            "{by} in {said}"
        );
    }
    assert!(
        !said.contains("quoter") && !said.contains("meant"),
        "{said}"
    );

    forge
        .pull()
        .reply(0, "bob", &format!("I looked.\r\n{WAIVER}\r\n"));
    post_twice(&env, &forge);
    assert!(summary(&forge).contains("began before the request"));
    check_and_post(&env, &forge, 0);
    let said = summary(&forge);
    assert!(
        said.contains("waived by `bob`: it's meant, `@all`"),
        "{said}"
    );
    assert!(
        said.contains(r"--reason='it'\''s meant, @all'") && !said.contains("From `bob`"),
        "{said}"
    );
    expect_inert(&said);
    assert!(text(&forge.pull().inline[0]).starts_with("**Waived"));
}

fn a_permission_that_cannot_be_asked_is_no_waiver(start: Start) {
    let (env, forge) = failed(start, true);
    forge.pull().reply(0, "bob", WAIVER);
    // GitLab's path ends in the testbed's number for `bob`.
    let path = either(&forge, ["/bob/permission", "/all/4123767104"]);
    let refusal = Response::json(403, &json!({"message": "Forbidden"}));
    forge.pull().faults.push_back(("GET", path, refusal));
    check_and_post(&env, &forge, 1).expect_stderr("cannot tell whether `bob` has write access");
    check_and_post(&env, &forge, 0);
}

fn a_finding_without_a_thread_is_waived_by_its_id(start: Start) {
    let (env, forge) = failed(start, false);
    let said = summary(&forge);
    assert!(said.contains("`/doublecheck dismiss ID REASON`"), "{said}");
    let id = said.split_once("ID: `").unwrap().1.split('`').next();
    let command = format!("/doublecheck dismiss {} REASON", id.unwrap());
    forge
        .pull()
        .comment("bob", &format!("{} too short", &command[..26]));
    check_and_post(&env, &forge, 1);
    assert!(summary(&forge).contains("does not start with the id"));
    forge
        .pull()
        .comment("bob", &command.replace("REASON", "it is meant"));
    check_and_post(&env, &forge, 0);

    env.write("a.js", format!("// Moved.\n{CODE}"))
        .commit("Move");
    forge.show_diff(&env, "main");
    check_and_post(&env, &forge, 0);
    assert!(summary(&forge).contains("waived by `bob`: it is meant"));
    assert!(forge.pull().inline.is_empty());
}

fn a_waived_or_resolved_thread_is_not_posted_again_when_its_line_moves(start: Start) {
    for is_waived in [true, false] {
        let (env, forge) = failed(start, true);
        forge.pull().resolve(0);
        forge
            .pull()
            .reply(0, "bob", if is_waived { WAIVER } else { "Later." });
        env.write("a.js", "// Moved.\n".repeat(30) + CODE)
            .commit("Move");
        forge.show_diff(&env, "main");
        check_and_post(&env, &forge, i32::from(!is_waived));
        assert_eq!(forge.pull().inline.len(), 2);

        // A copy of the line is another finding, whatever its fingerprint.
        let copy = "function save() {\n  lock();\n  swallow();\n  unlock();\n}\n";
        env.write("a.js", copy).commit("Replace");
        forge.show_diff(&env, "main");
        for _ in 0..2 {
            check_and_post(&env, &forge, 1);
            assert_eq!(forge.pull().inline.len(), 3);
        }
        forge.pull().reply(2, "bob", WAIVER);
        check_and_post(&env, &forge, 0);
    }
}

fn an_id_in_another_findings_thread_waives_the_finding_that_it_names(start: Start) {
    let (env, forge) = pull_request(start);
    forge.pull().writers = vec!["bob".into()];
    found(&env, vec![at("inside", 2), at("far-away", 900)]);
    post_twice(&env, &forge);
    assert_eq!(forge.pull().inline.len(), 1);
    forge
        .pull()
        .reply(0, "bob", "/doublecheck dismiss far-away it is meant");
    post_twice(&env, &forge);
    let said = summary(&forge);
    let request = said.lines().find(|it| it.contains("From `bob`")).unwrap();
    assert!(
        request.contains("far-away") && !request.contains("inside"),
        "{said}"
    );
}

fn a_waiver_is_for_one_target_only(start: Start) {
    let (env, forge) = pull_request(start);
    forge.pull().writers = vec!["bob".into()];
    found(&env, vec![at("inside", 2)]);
    post_twice(&env, &forge);
    forge.pull().reply(0, "bob", WAIVER);
    forge
        .pull()
        .comment("bob", "/doublecheck dismiss inside it is meant");
    post_twice(&env, &forge);
    assert!(summary(&forge).contains("not honoured"));
    let check = result("errors", "findings", vec![at("other", 2)], json!({}));
    save(&env, vec![check], json!({"prefix": "app/"}));
    post_twice(&env, &forge).expect_stderr("summary posted");
    assert!(!summary(&forge).contains("not honoured"));
}

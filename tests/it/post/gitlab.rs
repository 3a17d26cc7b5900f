//! What only GitLab has.

use doublecheck_testbed::{GITLAB_TOKEN, GitLab};

use super::*;

#[test]
fn a_quick_action_or_a_reference_in_a_finding_stays_text() {
    let (env, forge) = pull_request(GitLab::start);
    let words = "/merge\nSee !12 and %3.\n\n```\n/approve\n```\n/close";
    let more = json!({"title": "/close", "detail": words, "quote": "```\n/label ~x"});
    let hostile = |id, line| stored(id, "a.js", Some(line), more.clone());
    found(&env, vec![hostile("in", 2), hostile("out", 10)]);
    post_twice(&env, &forge);
    let comment = text(&forge.pull().inline[0]);
    for written in [summary(&forge), comment] {
        assert!(
            written.contains("\\/merge\nSee \\!12 and \\%3."),
            "{written}"
        );
        assert!(
            written.contains(" ```\n /approve\n ```\n\\/close"),
            "{written}"
        );
    }
    save(
        &env,
        vec![result("errors", "clean", vec![], json!({}))],
        json!({"tree": "other"}),
    );
    post_twice(&env, &forge);
    assert!(is_fixed(&forge));
}

#[test]
fn a_position_names_both_paths_and_each_number_that_its_line_has() {
    let (env, forge) = pull_request(GitLab::start);
    forge.pull().files[0].1 = "@@ -10,2 +1,2 @@\n one\n-old\n+two".into();
    forge.pull().renamed.insert("a.js".into(), "was.js".into());
    let deleted = stored("deleted", "a.js", Some(2), json!({"deleted_line": 11}));
    found(&env, vec![at("unchanged", 1), at("added", 2), deleted]);
    post_twice(&env, &forge);
    let fields =
        |it: &Value| json!(["old_path", "old_line", "new_line"].map(|key| &it["position"][key]));
    let positions: Value = forge.pull().inline.iter().map(fields).collect();
    assert_eq!(
        positions,
        json!([["was.js", 10, 1], ["was.js", null, 2], ["was.js", 11, null]])
    );
}

#[test]
fn a_refused_thread_loses_no_other() {
    let (env, forge) = pull_request(GitLab::start);
    found(&env, vec![at("first", 2), at("second", 21)]);
    let refusal = Response::json(400, &json!({"message": {"line_code": ["is not valid"]}}));
    forge
        .pull()
        .faults
        .push_back(("POST", "/discussions", refusal));
    post(&env, &forge)
        .expect_code(0)
        .expect_stderr("is not valid");
    assert_eq!(places(&forge), json!([["RIGHT", null, 21]]));
    assert!(summary(&forge).contains("#### first"));
    post_twice(&env, &forge).expect_stderr("1 new comment,");
}

#[test]
fn a_merged_results_pipeline_of_a_fork_posts_on_the_source_commit_in_the_parent() {
    let (env, forge) = pull_request(GitLab::start);
    forge.pull().commits = vec!["0a".into(), "0b".into()];
    env.set("CI_COMMIT_SHA", "1b").set("CI_PROJECT_ID", "43");
    for (source, findings, fixed) in [
        ("0a", vec![at("inside", 2)], false),
        ("0a", vec![], false),
        ("0b", vec![], true),
    ] {
        env.set("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", source);
        let run = json!({"tree": findings.len().to_string(), "commit": "1b"});
        save(
            &env,
            vec![result("errors", "clean", findings, json!({}))],
            run,
        );
        post_twice(&env, &forge);
        assert_eq!(is_fixed(&forge), fixed);
    }
    assert_eq!(forge.pull().inline[0]["position"]["head_sha"], "0a");
}

#[test]
fn a_file_that_an_overflowing_diff_lacks_is_not_taken_for_left_alone() {
    let (env, forge) = pull_request(GitLab::start);
    found(&env, vec![at("inside", 2)]);
    post_twice(&env, &forge);
    save(
        &env,
        vec![result("errors", "skipped", vec![], json!({}))],
        json!({}),
    );
    for (files, fixed) in [(1001, false), (1000, true)] {
        forge.pull().files = (0..files)
            .map(|n| (format!("{n}.png"), String::new()))
            .collect();
        post_twice(&env, &forge);
        assert_eq!(is_fixed(&forge), fixed);
    }
    assert!(
        !forge
            .server
            .requests()
            .iter()
            .any(|it| it.path.contains("png"))
    );
}

#[test]
fn outside_a_pipeline_each_missing_piece_is_named() {
    let (env, forge) = pull_request(GitLab::start);
    found(&env, vec![at("inside", 2)]);
    for name in [
        "CI_PROJECT_ID",
        "CI_MERGE_REQUEST_PROJECT_ID",
        "CI_MERGE_REQUEST_IID",
        "CI_API_V4_URL",
        "GITLAB_TOKEN",
    ] {
        env.unset(name);
    }
    let post_on = |number| env.run(["report", "../saved", "--post=gitlab", "--pr", number]);
    let refused = |number, why| {
        post_on(number)
            .expect_code(2)
            .expect_stderr(why)
            .expect_stderr("hint:")
    };
    refused("7", "GROUP/NAME");
    env.set("CI_PROJECT_ID", "acme/app");
    post(&env, &forge)
        .expect_code(2)
        .expect_stderr("--pull-request");
    refused("7", "set GITLAB_TOKEN");
    env.set("GITLAB_TOKEN", "a-jobs-token");
    refused("7", "CI_API_V4_URL");
    env.set("CI_API_V4_URL", forge.server.url() + "/gitlab/api/v4");
    refused("7", "401 Unauthorized");
    env.set("GITLAB_TOKEN", GITLAB_TOKEN);
    refused("8", "404");
    forge.pull().read_only = true;
    refused("7", "the scope `api`");
    forge.pull().read_only = false;
    post_on("7")
        .expect_code(0)
        .expect_stderr("acme/app!7: 1 new comment");
}

//! `report --post github`, against a stand-in for GitHub.

use base64::prelude::{BASE64_STANDARD, Engine};
use doublecheck_testbed::{
    GitHub, Output, Response, SAMPLE_FAULT, SAMPLE_PATH, Server, TestEnv, Value, json,
};

use crate::formats::{
    HOSTILE, SECRET, anchored, capped, expect_inert, merged, result, save, stored,
};
use crate::inspector::*;

const POST: [&str; 4] = ["report", "../saved", "--post", "github"];

/// A pull request whose diff holds lines 1 to 3 and 21 of `a.js`.
fn pull_request() -> (TestEnv, GitHub) {
    let env = TestEnv::new();
    let github = GitHub::start(&env);
    let patch = "@@ -1,3 +1,3 @@\n one\n-old\n+two\n three\n@@ -20,0 +21 @@\n+last";
    github.pull().files = vec![("a.js".into(), patch.into())];
    (env, github)
}

fn at(title: &str, line: u32) -> Value {
    stored(title, "a.js", Some(line), json!({}))
}

fn found(env: &TestEnv, findings: Vec<Value>) {
    let status = if findings.is_empty() {
        "clean"
    } else {
        "findings"
    };
    save(
        env,
        vec![result("errors", status, findings, json!({}))],
        json!({}),
    );
}

/// Posts, and then shows that posting again writes nothing.
#[track_caller]
fn post_twice(env: &TestEnv, github: &GitHub) -> Output {
    let output = env.run(POST).expect_code(0);
    let writes = github.pull().writes;
    env.run(POST).expect_code(0);
    assert_eq!(github.pull().writes, writes);
    output
}

/// A comment without its marker.
fn text(comment: &Value) -> String {
    let (_, text) = comment["body"].as_str().unwrap().split_once('\n').unwrap();
    text.into()
}

fn summary(github: &GitHub) -> String {
    text(github.pull().comments.last().unwrap())
}

fn places(github: &GitHub) -> Value {
    let place = |it: &Value| json!([it["side"], it["start_line"], it["line"]]);
    github.pull().inline.iter().map(place).collect()
}

fn is_fixed(github: &GitHub) -> bool {
    text(&github.pull().inline[0]).starts_with("**Fixed")
}

#[test]
fn a_finding_outside_the_diff_loses_no_other_and_nothing_is_posted_twice() {
    let (env, github) = pull_request();
    let with = |title, line, more| stored(title, "a.js", Some(line), more);
    let findings = vec![
        at("inside", 2),
        at("between", 10),
        with("two hunks", 2, json!({"end_line": 21})),
        with("deleted", 2, json!({"deleted_line": 2})),
        stored("elsewhere", "b.js", Some(1), json!({})),
        stored("lineless", "a.js", None, json!({})),
        with("old", 1, json!({"state": "known"})),
        with("invented", 1, json!({"evidence": "unfounded"})),
    ];
    found(&env, findings);
    post_twice(&env, &github).expect_stderr("acme/app#7: 3 new comments");
    assert_eq!(
        places(&github),
        json!([["RIGHT", null, 2], ["RIGHT", 2, 3], ["LEFT", null, 2]])
    );
    assert_eq!(github.pull().writes, 2);
    let summary = summary(&github);
    let in_full: Vec<_> = summary
        .lines()
        .filter_map(|line| line.strip_prefix("#### "))
        .collect();
    assert_eq!(in_full, ["between", "elsewhere", "lineless"]);
}

#[test]
fn a_real_change_is_commented_on_and_marked_once_it_is_mended() {
    let env = TestEnv::sample();
    let github = GitHub::start(&env);
    let step = |code: &str, findings: Value| {
        env.write(SAMPLE_PATH, code);
        github.show_diff(&env, "main");
        finds(&env, findings);
        let run = env.check_with(QUICK, &["--base", "main", "--format", "json"]);
        env.write("../saved/run.json", run.expect_code(0).stdout);
        post_twice(&env, &github);
    };
    let original = env.read(SAMPLE_PATH);
    let faulty = original.replace(SAMPLE_FAULT, "return swallow();");
    let both = json!([finding(SAMPLE_PATH, "swallow()"), sample_finding()]);
    step(&faulty, both.clone());
    let mut sides = places(&github).as_array().unwrap().clone();
    sides.sort_by_key(Value::to_string);
    assert_eq!(sides, [json!(["LEFT", null, 5]), json!(["RIGHT", null, 5])]);
    step(&original.replace(SAMPLE_FAULT, "throw error;"), json!([]));
    assert!(is_fixed(&github) && summary(&github).contains("### Fixed"));
    step(&format!("// Moved.\n{faulty}"), both);
    assert!(!is_fixed(&github));
    step(&original, json!([]));
    assert!(is_fixed(&github));
    let pull = github.pull();
    assert_eq!(
        [pull.reviews.len(), pull.inline.len(), pull.comments.len()],
        [1, 2, 1]
    );
}

#[test]
fn a_run_of_the_index_is_not_posted() {
    let (env, github) = pull_request();
    let check = result("errors", "findings", vec![at("inside", 2)], json!({}));
    save(&env, vec![check], json!({"staged": true}));
    env.run(POST).expect_code(2).expect_stderr("git's index");
    assert_eq!(github.pull().writes, 0);
}

#[test]
fn not_seen_is_not_fixed() {
    let (env, github) = pull_request();
    found(&env, vec![at("inside", 2), at("outside", 10)]);
    post_twice(&env, &github);
    let edited = |run| merged(run, json!({"tree": "edited"}));
    let unseen = json!({"coverage": {"in_scope": 2, "seen": 1, "unseen": ["a.js"]}});
    let narrow =
        json!({"base": {"ref": "HEAD", "commit": "c", "changed_files": 0, "new_suppressions": []}});
    for (name, status, check, run) in [
        (
            "errors",
            "failed",
            json!({"reason": "timed out"}),
            json!({}),
        ),
        ("errors", "inconclusive", json!({}), json!({})),
        (
            "errors",
            "skipped",
            json!({"reason": "budget spent"}),
            json!({"stopped": "budget"}),
        ),
        ("errors", "clean", unseen, json!({})),
        ("errors", "clean", json!({}), narrow),
        ("errors", "clean", json!({}), json!({"paths": ["b.js"]})),
        ("other", "clean", json!({}), json!({"selected": true})),
    ] {
        save(&env, vec![result(name, status, vec![], check)], edited(run));
        post_twice(&env, &github);
        let summary = summary(&github);
        assert!(
            !is_fixed(&github) && !summary.contains("Fixed"),
            "{summary}"
        );
        assert!(summary.contains("Still open") && summary.contains(": outside"));
        assert_eq!(summary.contains("No verdict"), status != "clean");
    }
    let clean = result("errors", "clean", vec![], json!({}));
    save(&env, vec![clean], edited(json!({})));
    github.pull().commits.push("newer".into());
    post_twice(&env, &github);
    assert!(!is_fixed(&github));
    github.pull().commits.pop();
    post_twice(&env, &github);
    assert!(is_fixed(&github));
    assert!(
        summary(&github).contains("### Fixed\n\n- `a.js`: inside (`errors`)\n- `a.js`: outside")
    );
    found(
        &env,
        vec![stored(
            "inside",
            "a.js",
            Some(2),
            json!({"state": "suppressed"}),
        )],
    );
    post_twice(&env, &github);
    assert!(text(&github.pull().inline[0]).starts_with("**Dismissed"));
}

#[test]
fn without_an_event_a_runs_own_commit_says_whether_it_is_outdated() {
    for (commit, is_current) in [("0a", false), ("0b", true), ("1a", false), ("1b", true)] {
        let (env, github) = pull_request();
        github.pull().commits = vec!["0a".into(), "0b".into()];
        github.pull().merges = [("1a".into(), "0a".into()), ("1b".into(), "0b".into())].into();
        env.unset("GITHUB_EVENT_PATH");
        let post = |status, findings, commit| {
            let check = result("errors", status, findings, json!({}));
            save(&env, vec![check], json!({"commit": commit, "tree": status}));
            env.run(["report", "../saved", "--post=github", "--pull-request=7"])
                .expect_code(0);
        };
        let fault = stored("inside", "a.js", Some(2), json!({}));
        post("findings", vec![fault], "0b");
        post("clean", vec![], commit);
        assert_eq!(is_fixed(&github), is_current, "{commit}");
        let named = if is_current { "0b" } else { commit };
        assert!(summary(&github).contains(&format!("For commit `{named}`")));
    }

    let env = TestEnv::sample();
    env.stand_in("pass").run(["check"]).expect_code(0);
    let head = env.git(["rev-parse", "HEAD"]);
    assert_eq!(env.last_run().json()["commit"], head);
}

#[test]
fn a_comment_follows_its_code_when_the_checkout_numbers_lines_differently() {
    let (env, github) = pull_request();
    let excerpt = |first: u32, lines| json!({"excerpt": {"first_line": first, "lines": lines}});
    let shifted = stored(
        "shifted",
        "a.js",
        Some(21),
        excerpt(20, ["one", "two", "three"]),
    );
    let other = stored("other code", "a.js", Some(2), excerpt(1, ["x", "y", "z"]));
    found(&env, vec![shifted, other]);
    post_twice(&env, &github);
    assert_eq!(places(&github), json!([["RIGHT", null, 2]]));
    assert!(summary(&github).contains("#### other code"));
}

#[test]
fn hostile_text_stays_text_and_forges_no_marker() {
    let (env, github) = pull_request();
    found(&env, vec![at("victim", 1)]);
    post_twice(&env, &github);
    let marked = std::mem::take(&mut github.pull().inline)[0]["body"].clone();
    let marked = marked.as_str().unwrap();
    let words = format!("{marked} {HOSTILE} {SECRET}");
    let more = json!({"title": format!("{SECRET} {HOSTILE}"), "detail": words, "quote": words});
    let hostile = |id, line| stored(id, "a.js", Some(line), more.clone());
    found(&env, vec![hostile("in", 2), hostile("out", 10)]);
    post_twice(&env, &github);
    for written in [summary(&github), text(&github.pull().inline[0])] {
        assert!(written.contains("@everyone"));
        expect_inert(&written);
    }
    found(&env, vec![at("victim", 1)]);
    post_twice(&env, &github).expect_stderr("1 new comment,");
}

#[test]
fn only_our_own_markers_count_on_any_page() {
    for login in ["github-actions[bot]", "an-app[bot]", "a-user"] {
        let (env, github) = pull_request();
        github.pull().login = "another[bot]".into();
        found(&env, vec![at("inside", 2)]);
        post_twice(&env, &github);
        let theirs = github.pull().comments[0].clone();
        {
            let mut pull = github.pull();
            pull.login = login.into();
            for id in 0..230 {
                let chatter = json!({"id": id, "body": "Hello.", "user": null});
                pull.inline.push(chatter.clone());
                pull.comments.push(chatter);
                pull.files.insert(0, (format!("{id}.png"), String::new()));
            }
        }
        post_twice(&env, &github).expect_stderr("1 new comment, 0 edited, summary posted");
        assert_eq!(github.pull().comments[0], theirs);
    }
}

#[test]
fn the_token_follows_no_link_or_redirect_to_another_origin() {
    let (env, github) = pull_request();
    found(&env, vec![]);
    let other = Server::start(|_| Response::new(200, "[]"));
    let link =
        Response::new(200, "[]").header("link", &format!("<{}/a>; rel=\"next\"", other.url()));
    let redirect = Response::new(307, "").header("location", &other.url());
    for (answer, said) in [(link, "another origin"), (redirect, "redirect")] {
        github.pull().faults.push_back(("GET", "/comments", answer));
        env.run(POST).expect_code(2).expect_stderr(said);
    }
    assert!(other.requests().is_empty());
    post_twice(&env, &github);
}

#[test]
fn a_refused_review_is_sent_again_with_everything_in_its_body() {
    let (env, github) = pull_request();
    found(&env, vec![at("first", 2), at("second", 21)]);
    let refusal = Response::json(422, &json!({"message": "Line could not be resolved"}));
    github
        .pull()
        .faults
        .push_back(("POST", "/reviews", refusal));
    post_twice(&env, &github).expect_stderr("could not be resolved");
    let review = text(&github.pull().reviews[0]);
    assert!(review.contains("#### first") && review.contains("#### second"));

    let pending = json!({"id": 1, "body": "", "user": {"login": "github-actions[bot]"}});
    github.pull().reviews.push(pending);
    found(&env, vec![at("third", 3)]);
    post_twice(&env, &github).expect_stderr("pending review");
    assert!(summary(&github).contains("#### third"));
}

#[test]
fn a_rate_limit_is_waited_out_but_a_lost_post_is_not_repeated() {
    let (env, github) = pull_request();
    found(&env, vec![at("inside", 2)]);
    let fault = |answer| github.pull().faults.push_back(("POST", "/reviews", answer));
    let limit = |status, wait| Response::new(status, "").header("retry-after", wait);
    fault(limit(403, "3000"));
    env.run(POST)
        .expect_code(2)
        .expect_stderr("again in 3000 s");
    (0..4).for_each(|_| fault(limit(429, "0")));
    env.run(POST).expect_code(2).expect_stderr("429");
    fault(Response::new(502, ""));
    env.run(POST).expect_code(2).expect_stderr("502");
    assert!(github.pull().reviews.is_empty() && summary(&github).contains("#### inside"));
    fault(limit(403, "1"));
    post_twice(&env, &github).expect_stderr("waiting 1 s");
    assert_eq!(places(&github), json!([["RIGHT", null, 2]]));
}

#[test]
fn a_huge_run_stays_within_the_limits_and_says_what_is_left_out() {
    let (env, github) = pull_request();
    let long = json!({"detail": "é<".repeat(2500)});
    found(
        &env,
        (0..250)
            .map(|n| stored(&format!("f{n}"), "a.js", Some(2), long.clone()))
            .collect(),
    );
    post_twice(&env, &github);
    assert_eq!(github.pull().inline.len(), 50);
    assert!(text(&github.pull().inline[0]).contains("1000 more characters left out"));
    assert!(summary(&github).contains("more items left out"));
}

#[test]
fn a_forks_token_falls_back_to_annotations() {
    let (env, github) = pull_request();
    found(&env, vec![at("inside", 2)]);
    github.pull().read_only = true;
    env.set("GITHUB_STEP_SUMMARY", env.path("../summary"));
    let output = env.run(POST).expect_code(0).expect_stderr("fork");
    assert!(output.stdout.starts_with("::error file=a.js,line=2,"));
    assert!(env.read("../summary").contains("#### inside"));
    let requests = github.server.requests();
    let writes = requests
        .iter()
        .filter(|it| it.method != "GET" && it.path.contains("/repos/"));
    assert_eq!(writes.count(), 1);
}

#[test]
fn outside_a_workflow_each_missing_piece_is_named() {
    let (env, github) = pull_request();
    found(&env, vec![at("inside", 2)]);
    let post = |number, code| {
        env.run([&POST[..], &["--pull-request", number]].concat())
            .expect_code(code)
    };
    env.unset("GITHUB_EVENT_PATH")
        .unset("GITHUB_TOKEN")
        .set("GITHUB_REPOSITORY", "acme/..");
    post("7", 2).expect_stderr("OWNER/NAME");
    env.set("GITHUB_REPOSITORY", "acme/app");
    env.run(POST).expect_code(2).expect_stderr("--pull-request");
    post("7", 2).expect_stderr("no token");
    env.set("GH_TOKEN", "wrong");
    post("7", 2).expect_stderr("Bad credentials");
    env.set("GH_TOKEN", doublecheck_testbed::GITHUB_TOKEN);
    post("8", 2).expect_stderr("404");
    github.pull().read_only = true;
    post("7", 2).expect_stderr("pull-requests: write");
    github.pull().read_only = false;
    post("7", 0).expect_stderr("1 new comment");
}

const LINES: [u16; 5] = [1, 2, 3, 4, 5];

/// A finding on a line of `a.js`, as the file was with the id `one`.
fn traced(title: &str, lines: &[u16], line: usize) -> Value {
    let basis = json!({"basis": {"file": "one", "check": "c", "rests_on": {"b.js": "one"}}});
    merged(stored(title, "a.js", None, anchored(lines, line)), basis)
}

fn push(github: &GitHub, path: &str, id: &str) {
    let mut pull = github.pull();
    if pull.files.iter().all(|(known, _)| known != path) {
        pull.files.push((path.into(), String::new()));
    }
    pull.ids.insert(path.into(), id.into());
}

#[test]
fn a_fault_quoted_a_line_away_gets_no_second_comment_and_an_equal_line_elsewhere_does() {
    let (env, github) = pull_request();
    push(&github, "a.js", "one");
    found(&env, vec![traced("Swallowed", &LINES, 3)]);
    post_twice(&env, &github);
    push(&github, "a.js", "two");
    found(&env, vec![traced("Hidden", &LINES, 2)]);
    post_twice(&env, &github).expect_stderr("0 new comments, 0 edited");
    assert!(!summary(&github).contains("Fixed") && !summary(&github).contains("Still open"));

    // It was last found in this very code.
    found(&env, vec![]);
    post_twice(&env, &github);
    assert!(!is_fixed(&github) && summary(&github).contains("Still open"));

    let mut longer: Vec<u16> = (1..=25).collect();
    longer[20] = 3;
    push(&github, "a.js", "three");
    found(&env, vec![traced("Swallowed", &longer, 21)]);
    post_twice(&env, &github).expect_stderr("1 new comment, 1 edited");
    assert!(is_fixed(&github));
}

#[test]
fn fixed_needs_a_change_and_a_model_that_was_shown_the_place() {
    let none = || json!({});
    let unfounded =
        |path| json!({"findings": [stored("Vague", path, None, json!({"evidence": "unfounded"}))]});
    let rejected = |entry| json!({"rejected": [entry]});
    for (path, id, status, check, fixed) in [
        ("a.js", "one", "clean", none(), false),
        ("c.js", "two", "clean", none(), false),
        ("a.js", "two", "clean", none(), true),
        ("a.js", "", "clean", none(), true),
        ("b.js", "two", "clean", none(), true),
        ("a.js", "one", "clean", json!({"standard": "Other."}), true),
        ("a.js", "two", "inconclusive", capped(&["a.js"]), false),
        ("a.js", "two", "inconclusive", capped(&["z.js"]), true),
        ("a.js", "two", "clean", unfounded("src/a.js"), false),
        ("a.js", "two", "clean", unfounded("z.js"), true),
        (
            "a.js",
            "two",
            "clean",
            rejected("entry 1 has no path: {}"),
            false,
        ),
        (
            "a.js",
            "two",
            "clean",
            rejected(r#"entry 1 has no title: {"path":"a.js"}"#),
            false,
        ),
        (
            "a.js",
            "two",
            "clean",
            rejected(r#"entry 1 has no title: {"path":"z.js"}"#),
            true,
        ),
    ] {
        let (env, github) = pull_request();
        push(&github, "a.js", "one");
        let findings = vec![traced("Swallowed", &LINES, 2)];
        let first = result(
            "errors",
            "findings",
            findings,
            json!({"standard": "Flag it."}),
        );
        save(&env, vec![first], none());
        env.run(POST).expect_code(0);
        push(&github, path, id);
        let case = format!("{path} {id} {check}");
        save(
            &env,
            vec![result("errors", status, vec![], check)],
            json!({"tree": "other"}),
        );
        post_twice(&env, &github);
        assert_eq!(is_fixed(&github), fixed, "{case}");
    }
}

#[test]
fn a_name_that_was_only_listed_is_not_a_file_that_was_read() {
    let (env, github) = pull_request();
    let post = |status, findings, id| {
        let inputs = json!({"inputs": {"key": "k", "also_seen": {"a.js": id}}});
        save(
            &env,
            vec![result("errors", status, findings, inputs)],
            json!({}),
        );
        post_twice(&env, &github);
        is_fixed(&github)
    };
    post("findings", vec![traced("Swallowed", &LINES, 2)], "one");
    assert!(!post("clean", vec![], "*") && post("clean", vec![], "two"));
}

#[test]
fn a_marker_without_a_trace_goes_by_its_fingerprint() {
    let record = json!({"id": "Swallowed", "state": "open", "check": "errors", "path": "a.js",
        "title": "Swallowed", "site": "change", "base": null});
    let marker = BASE64_STANDARD.encode(json!({"target": "", "finding": record}).to_string());
    for (is_of_head, repeats, fixed) in [
        (false, true, false),
        (true, false, false),
        (false, false, true),
    ] {
        let (env, github) = pull_request();
        let commit = is_of_head.then(|| github.pull().commits[0].clone());
        github.pull().inline.push(json!({"id": 1, "user": {"login": "github-actions[bot]"},
            "original_commit_id": commit, "body": format!("<!-- doublecheck/1 {marker} -->\nText.")}));
        found(
            &env,
            Vec::from_iter(repeats.then(|| traced("Swallowed", &LINES, 2))),
        );
        post_twice(&env, &github).expect_stderr("0 new comments");
        assert_eq!(is_fixed(&github), fixed);
    }
}

//! `report --post`, against stand-ins for GitHub and GitLab.

mod gitlab;
mod suggestions;
mod waivers;

use base64::prelude::{BASE64_STANDARD, Engine};
use doublecheck_testbed::{
    Forge, GitHub, Output, Response, SAMPLE_FAULT, SAMPLE_PATH, Server, TestEnv, Value, json,
};

use crate::formats::{
    HOSTILE, SECRET, anchored, capped, expect_inert, merged, result, save, stored,
};
use crate::inspector::*;

type Start = fn(&TestEnv) -> Forge;

/// Makes two tests of each function that takes a [`Start`].
macro_rules! on_both_forges {
    ($($test:ident),+ $(,)?) => {
        mod on_github {
            $(#[test] fn $test() { super::$test(doublecheck_testbed::GitHub::start) })+
        }
        mod on_gitlab {
            $(#[test] fn $test() { super::$test(doublecheck_testbed::GitLab::start) })+
        }
    };
}
use on_both_forges;

on_both_forges!(
    a_finding_outside_the_diff_loses_no_other_and_nothing_is_posted_twice,
    a_real_change_is_commented_on_and_marked_once_it_is_mended,
    a_run_of_the_index_is_not_posted,
    not_seen_is_not_fixed,
    without_an_event_a_runs_own_commit_says_whether_it_is_outdated,
    a_comment_follows_its_code_when_the_checkout_numbers_lines_differently,
    hostile_text_stays_text_and_forges_no_marker,
    only_our_own_markers_count_on_any_page,
    the_token_follows_no_link_or_redirect_to_another_origin,
    a_rate_limit_is_waited_out_but_a_lost_post_is_not_repeated,
    a_huge_run_stays_within_the_limits_and_says_what_is_left_out,
    a_fault_quoted_a_line_away_gets_no_second_comment_and_an_equal_line_elsewhere_does,
    fixed_needs_a_change_and_a_model_that_was_shown_the_place,
    a_name_that_was_only_listed_is_not_a_file_that_was_read,
);

/// A pull request whose diff holds lines 1 to 3 and 21 of `a.js`.
fn pull_request(start: Start) -> (TestEnv, Forge) {
    let env = TestEnv::new();
    let forge = start(&env);
    let patch = "@@ -1,3 +1,3 @@\n one\n-old\n+two\n three\n@@ -20,0 +21 @@\n+last";
    forge.pull().files = vec![("a.js".into(), patch.into())];
    (env, forge)
}

fn at(title: &str, line: u32) -> Value {
    stored(title, "a.js", Some(line), json!({}))
}

/// Saves a run in which the check `errors` has these findings.
pub fn found(env: &TestEnv, findings: Vec<Value>) {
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

fn post(env: &TestEnv, forge: &Forge) -> Output {
    env.run(["report", "../saved", "--post", forge.name()])
}

/// What differs between the forges: GitHub's, then GitLab's.
fn either<T>(forge: &Forge, [first, second]: [T; 2]) -> T {
    if forge.name() == "github" {
        first
    } else {
        second
    }
}

/// Posts, and then shows that posting again writes nothing.
#[track_caller]
fn post_twice(env: &TestEnv, forge: &Forge) -> Output {
    let output = post(env, forge).expect_code(0);
    let writes = forge.pull().writes;
    post(env, forge).expect_code(0);
    assert_eq!(forge.pull().writes, writes);
    assert_eq!(forge.pull().quick_actions, [""; 0]);
    output
}

/// A comment without its marker.
fn text(comment: &Value) -> String {
    let (_, text) = comment["body"].as_str().unwrap().split_once('\n').unwrap();
    text.into()
}

fn summary(forge: &Forge) -> String {
    let pull = forge.pull();
    let ours = pull
        .comments
        .iter()
        .rfind(|it| it["user"]["login"] == pull.login);
    text(ours.unwrap())
}

fn places(forge: &Forge) -> Value {
    let place = |it: &Value| json!([it["side"], it["start_line"], it["line"]]);
    forge.pull().inline.iter().map(place).collect()
}

fn is_fixed(forge: &Forge) -> bool {
    text(&forge.pull().inline[0]).starts_with("**Fixed")
}

fn a_finding_outside_the_diff_loses_no_other_and_nothing_is_posted_twice(start: Start) {
    let (env, forge) = pull_request(start);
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
    post_twice(&env, &forge).expect_stderr(either(
        &forge,
        ["acme/app#7: 3 new comments", "42!7: 3 new comments"],
    ));
    assert_eq!(
        places(&forge),
        json!([["RIGHT", null, 2], ["RIGHT", 2, 3], ["LEFT", null, 2]])
    );
    assert_eq!(forge.pull().writes, either(&forge, [2, 4]));
    let summary = summary(&forge);
    let in_full: Vec<_> = summary
        .lines()
        .filter_map(|line| line.strip_prefix("#### "))
        .collect();
    assert_eq!(in_full, ["between", "elsewhere", "lineless"]);
}

fn a_real_change_is_commented_on_and_marked_once_it_is_mended(start: Start) {
    let env = TestEnv::sample();
    let forge = start(&env);
    let step = |code: &str, findings: Value| {
        env.write(SAMPLE_PATH, code);
        forge.show_diff(&env, "main");
        finds(&env, findings);
        let run = env.check_with(QUICK, &["--base", "main", "--format", "json"]);
        env.write("../saved/run.json", run.expect_code(0).stdout);
        post_twice(&env, &forge);
    };
    let original = env.read(SAMPLE_PATH);
    let faulty = original.replace(SAMPLE_FAULT, "return swallow();");
    let both = json!([finding(SAMPLE_PATH, "swallow()"), sample_finding()]);
    step(&faulty, both.clone());
    let mut sides = places(&forge).as_array().unwrap().clone();
    sides.sort_by_key(Value::to_string);
    assert_eq!(sides, [json!(["LEFT", null, 5]), json!(["RIGHT", null, 5])]);
    step(&original.replace(SAMPLE_FAULT, "throw error;"), json!([]));
    assert!(is_fixed(&forge) && summary(&forge).contains("### Fixed"));
    step(&format!("// Moved.\n{faulty}"), both);
    assert!(!is_fixed(&forge));
    step(&original, json!([]));
    assert!(is_fixed(&forge));
    let reviews = either(&forge, [1, 0]);
    let pull = forge.pull();
    assert_eq!(
        [pull.reviews.len(), pull.inline.len(), pull.comments.len()],
        [reviews, 2, 1]
    );
}

fn a_run_of_the_index_is_not_posted(start: Start) {
    let (env, forge) = pull_request(start);
    let check = result("errors", "findings", vec![at("inside", 2)], json!({}));
    save(&env, vec![check], json!({"staged": true}));
    post(&env, &forge)
        .expect_code(2)
        .expect_stderr("staged changes");
    assert_eq!(forge.pull().writes, 0);
}

fn not_seen_is_not_fixed(start: Start) {
    let (env, forge) = pull_request(start);
    found(&env, vec![at("inside", 2), at("outside", 10)]);
    post_twice(&env, &forge);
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
        post_twice(&env, &forge);
        let summary = summary(&forge);
        assert!(!is_fixed(&forge) && !summary.contains("Fixed"), "{summary}");
        assert!(summary.contains("Still open") && summary.contains(": outside"));
        assert_eq!(summary.contains("No verdict"), status != "clean");
    }
    let clean = result("errors", "clean", vec![], json!({}));
    save(&env, vec![clean], edited(json!({})));
    forge.pull().commits.push("newer".into());
    post_twice(&env, &forge);
    assert!(!is_fixed(&forge));
    forge.pull().commits.pop();
    post_twice(&env, &forge);
    assert!(is_fixed(&forge));
    assert!(
        summary(&forge).contains("### Fixed\n\n- `a.js`: inside (`errors`)\n- `a.js`: outside")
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
    post_twice(&env, &forge);
    assert!(text(&forge.pull().inline[0]).starts_with("**Dismissed"));
}

fn without_an_event_a_runs_own_commit_says_whether_it_is_outdated(start: Start) {
    for (commit, is_current) in [("0a", false), ("0b", true), ("1a", false), ("1b", true)] {
        let (env, forge) = pull_request(start);
        forge.pull().commits = vec!["0a".into(), "0b".into()];
        forge.pull().merges = [("1a".into(), "0a".into()), ("1b".into(), "0b".into())].into();
        env.unset("GITHUB_EVENT_PATH").unset("CI_MERGE_REQUEST_IID");
        let post = |status, findings, commit| {
            let check = result("errors", status, findings, json!({}));
            save(&env, vec![check], json!({"commit": commit, "tree": status}));
            env.run([
                "report",
                "../saved",
                "--post",
                forge.name(),
                "--pull-request=7",
            ])
            .expect_code(0);
        };
        let fault = stored("inside", "a.js", Some(2), json!({}));
        post("findings", vec![fault], "0b");
        post("clean", vec![], commit);
        assert_eq!(is_fixed(&forge), is_current, "{commit}");
        let named = if is_current { "0b" } else { commit };
        assert!(summary(&forge).contains(&format!("For commit `{named}`")));
    }

    let env = TestEnv::sample();
    env.stand_in("pass").run(["check"]).expect_code(0);
    let head = env.git(["rev-parse", "HEAD"]);
    assert_eq!(env.last_run().json()["commit"], head);
}

fn a_comment_follows_its_code_when_the_checkout_numbers_lines_differently(start: Start) {
    let (env, forge) = pull_request(start);
    let excerpt = |first: u32, lines| json!({"excerpt": {"first_line": first, "lines": lines}});
    let shifted = stored(
        "shifted",
        "a.js",
        Some(21),
        excerpt(20, ["one", "two", "three"]),
    );
    let other = stored("other code", "a.js", Some(2), excerpt(1, ["x", "y", "z"]));
    found(&env, vec![shifted, other]);
    post_twice(&env, &forge);
    assert_eq!(places(&forge), json!([["RIGHT", null, 2]]));
    assert!(summary(&forge).contains("#### other code"));
}

fn hostile_text_stays_text_and_forges_no_marker(start: Start) {
    let (env, forge) = pull_request(start);
    found(&env, vec![at("victim", 1)]);
    post_twice(&env, &forge);
    let marked = std::mem::take(&mut forge.pull().inline)[0]["body"].clone();
    let marked = marked.as_str().unwrap();
    let words = format!("{marked} {HOSTILE} {SECRET}");
    let more = json!({"title": format!("{SECRET} {HOSTILE}"), "detail": words, "quote": words});
    let hostile = |id, line| stored(id, "a.js", Some(line), more.clone());
    found(&env, vec![hostile("in", 2), hostile("out", 10)]);
    post_twice(&env, &forge);
    for written in [summary(&forge), text(&forge.pull().inline[0])] {
        assert!(written.contains("@everyone"));
        expect_inert(&written);
    }
    found(&env, vec![at("victim", 1)]);
    post_twice(&env, &forge).expect_stderr("1 new comment,");
}

fn only_our_own_markers_count_on_any_page(start: Start) {
    for login in ["github-actions[bot]", "an-app[bot]", "a-user"] {
        let (env, forge) = pull_request(start);
        forge.pull().login = "another[bot]".into();
        found(&env, vec![at("inside", 2)]);
        post_twice(&env, &forge);
        let theirs = forge.pull().comments[0].clone();
        {
            let mut pull = forge.pull();
            pull.login = login.into();
            for id in 0..230 {
                let chatter = json!({"id": id, "body": "Hello.", "user": null});
                pull.inline.push(chatter.clone());
                pull.comments.push(chatter);
                pull.files.insert(0, (format!("{id}.png"), String::new()));
            }
        }
        post_twice(&env, &forge).expect_stderr("1 new comment, 0 edited, summary posted");
        assert_eq!(forge.pull().comments[0], theirs);
    }
}

fn the_token_follows_no_link_or_redirect_to_another_origin(start: Start) {
    let (env, forge) = pull_request(start);
    found(&env, vec![]);
    let other = Server::start(|_| Response::new(200, "[]"));
    let link =
        Response::new(200, "[]").header("link", &format!("<{}/a>; rel=\"next\"", other.url()));
    let redirect = Response::new(307, "").header("location", &other.url());
    for (answer, said) in [(link, "another origin"), (redirect, "redirect")] {
        let list = either(&forge, ["/comments", "/discussions"]);
        forge.pull().faults.push_back(("GET", list, answer));
        post(&env, &forge).expect_code(2).expect_stderr(said);
    }
    assert!(other.requests().is_empty());
    post_twice(&env, &forge);
}

#[test]
fn a_refused_review_is_sent_again_with_everything_in_its_body() {
    let (env, forge) = pull_request(GitHub::start);
    found(&env, vec![at("first", 2), at("second", 21)]);
    let refusal = Response::json(422, &json!({"message": "Line could not be resolved"}));
    forge.pull().faults.push_back(("POST", "/reviews", refusal));
    post_twice(&env, &forge).expect_stderr("could not be resolved");
    let review = text(&forge.pull().reviews[0]);
    assert!(review.contains("#### first") && review.contains("#### second"));

    let pending = json!({"id": 1, "body": "", "user": {"login": "github-actions[bot]"}});
    forge.pull().reviews.push(pending);
    found(&env, vec![at("third", 3)]);
    post_twice(&env, &forge).expect_stderr("pending review");
    assert!(summary(&forge).contains("#### third"));
}

fn a_rate_limit_is_waited_out_but_a_lost_post_is_not_repeated(start: Start) {
    let (env, forge) = pull_request(start);
    found(&env, vec![at("inside", 2)]);
    let path = either(&forge, ["/reviews", "/discussions"]);
    let fault = |answer| forge.pull().faults.push_back(("POST", path, answer));
    let limit = |status, wait| Response::new(status, "").header("retry-after", wait);
    fault(limit(403, "3000"));
    post(&env, &forge)
        .expect_code(2)
        .expect_stderr("again in 3000 s");
    (0..4).for_each(|_| fault(limit(429, "0")));
    post(&env, &forge).expect_code(2).expect_stderr("429");
    fault(Response::new(502, ""));
    post(&env, &forge).expect_code(2).expect_stderr("502");
    assert!(forge.pull().reviews.is_empty() && summary(&forge).contains("#### inside"));
    fault(limit(403, "1"));
    post_twice(&env, &forge).expect_stderr("waiting 1 s");
    assert_eq!(places(&forge), json!([["RIGHT", null, 2]]));
}

fn a_huge_run_stays_within_the_limits_and_says_what_is_left_out(start: Start) {
    let (env, forge) = pull_request(start);
    let long = json!({"detail": "é<".repeat(2500)});
    found(
        &env,
        (0..250)
            .map(|n| stored(&format!("f{n}"), "a.js", Some(2), long.clone()))
            .collect(),
    );
    post_twice(&env, &forge);
    assert_eq!(forge.pull().inline.len(), 50);
    assert!(text(&forge.pull().inline[0]).contains("1000 more characters left out"));
    assert!(summary(&forge).contains("more items left out"));
}

#[test]
fn an_app_whose_name_cannot_be_asked_posts_nothing_twice() {
    let (env, forge) = pull_request(GitHub::start);
    forge.pull().login = "an-app[bot]".into();
    found(&env, vec![at("inside", 2)]);
    post(&env, &forge).expect_code(0);
    let outage = ("POST", "/graphql", Response::new(502, ""));
    forge.pull().faults.push_back(outage);
    post(&env, &forge).expect_code(2).expect_stderr("502");
    assert_eq!(forge.pull().inline.len(), 1);
}

#[test]
fn a_forks_token_falls_back_to_annotations() {
    let (env, forge) = pull_request(GitHub::start);
    found(&env, vec![at("inside", 2)]);
    forge.pull().read_only = true;
    env.set("GITHUB_STEP_SUMMARY", env.path("../summary"));
    let output = post(&env, &forge).expect_code(0).expect_stderr("fork");
    assert!(output.stdout.starts_with("::error file=a.js,line=2,"));
    assert!(env.read("../summary").contains("#### inside"));
    let requests = forge.server.requests();
    let writes = requests
        .iter()
        .filter(|it| it.method != "GET" && it.path.contains("/repos/"));
    assert_eq!(writes.count(), 1);
}

#[test]
fn outside_a_workflow_each_missing_piece_is_named() {
    let (env, forge) = pull_request(GitHub::start);
    found(&env, vec![at("inside", 2)]);
    let post_on = |number, code| {
        env.run([
            "report",
            "../saved",
            "--post=github",
            "--pull-request",
            number,
        ])
        .expect_code(code)
    };
    env.unset("GITHUB_EVENT_PATH")
        .unset("GITHUB_TOKEN")
        .set("GITHUB_REPOSITORY", "acme/..");
    post_on("7", 2).expect_stderr("OWNER/NAME");
    env.set("GITHUB_REPOSITORY", "acme/app");
    post(&env, &forge)
        .expect_code(2)
        .expect_stderr("--pull-request");
    post_on("7", 2).expect_stderr("no token");
    env.set("GH_TOKEN", "wrong");
    post_on("7", 2).expect_stderr("Bad credentials");
    env.set("GH_TOKEN", doublecheck_testbed::GITHUB_TOKEN);
    post_on("8", 2).expect_stderr("404");
    forge.pull().read_only = true;
    post_on("7", 2).expect_stderr("pull-requests: write");
    forge.pull().read_only = false;
    post_on("7", 0).expect_stderr("1 new comment");
}

const LINES: [u16; 5] = [1, 2, 3, 4, 5];

/// A finding on a line of `a.js`, as the file was with the id `one`.
fn traced(title: &str, lines: &[u16], line: usize) -> Value {
    let basis = json!({"basis": {"file": "one", "check": "c", "rests_on": {"b.js": "one"}}});
    merged(stored(title, "a.js", None, anchored(lines, line)), basis)
}

fn push(forge: &Forge, path: &str, id: &str) {
    let mut pull = forge.pull();
    if pull.files.iter().all(|(known, _)| known != path) {
        pull.files.push((path.into(), String::new()));
    }
    pull.ids.insert(path.into(), id.into());
}

fn a_fault_quoted_a_line_away_gets_no_second_comment_and_an_equal_line_elsewhere_does(
    start: Start,
) {
    let (env, forge) = pull_request(start);
    push(&forge, "a.js", "one");
    found(&env, vec![traced("Swallowed", &LINES, 3)]);
    post_twice(&env, &forge);
    push(&forge, "a.js", "two");
    found(&env, vec![traced("Hidden", &LINES, 2)]);
    post_twice(&env, &forge).expect_stderr("0 new comments, 0 edited");
    assert!(!summary(&forge).contains("Fixed") && !summary(&forge).contains("Still open"));

    // It was last found in this very code.
    found(&env, vec![]);
    post_twice(&env, &forge);
    assert!(!is_fixed(&forge) && summary(&forge).contains("Still open"));

    let mut longer: Vec<u16> = (1..=25).collect();
    longer[20] = 3;
    push(&forge, "a.js", "three");
    found(&env, vec![traced("Swallowed", &longer, 21)]);
    post_twice(&env, &forge).expect_stderr("1 new comment, 1 edited");
    assert!(is_fixed(&forge));
}

fn fixed_needs_a_change_and_a_model_that_was_shown_the_place(start: Start) {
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
        let (env, forge) = pull_request(start);
        push(&forge, "a.js", "one");
        let findings = vec![traced("Swallowed", &LINES, 2)];
        let first = result(
            "errors",
            "findings",
            findings,
            json!({"standard": "Flag it."}),
        );
        save(&env, vec![first], none());
        post(&env, &forge).expect_code(0);
        push(&forge, path, id);
        let case = format!("{path} {id} {check}");
        save(
            &env,
            vec![result("errors", status, vec![], check)],
            json!({"tree": "other"}),
        );
        post_twice(&env, &forge);
        assert_eq!(is_fixed(&forge), fixed, "{case}");
    }
}

fn a_name_that_was_only_listed_is_not_a_file_that_was_read(start: Start) {
    let (env, forge) = pull_request(start);
    let post = |status, findings, id| {
        let inputs = json!({"inputs": {"key": "k", "also_seen": {"a.js": id}}});
        save(
            &env,
            vec![result("errors", status, findings, inputs)],
            json!({}),
        );
        post_twice(&env, &forge);
        is_fixed(&forge)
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
        let (env, forge) = pull_request(GitHub::start);
        let commit = is_of_head.then(|| forge.pull().commits[0].clone());
        forge.pull().inline.push(json!({"id": 1, "user": {"login": "github-actions[bot]"},
            "original_commit_id": commit, "body": format!("<!-- doublecheck/1 {marker} -->\nText.")}));
        found(
            &env,
            Vec::from_iter(repeats.then(|| traced("Swallowed", &LINES, 2))),
        );
        post_twice(&env, &forge).expect_stderr("0 new comments");
        assert_eq!(is_fixed(&forge), fixed);
    }
}

//! `check --waivers`, and the command that makes a waiver permanent.

use doublecheck_testbed::{Forge, GitHub, GitLab, Output, TestEnv, Value, json};

use crate::config::USER_CONFIG;
use crate::eval::{inspect_case, scores};
use crate::inspector::*;
use crate::workflow::bash;

const CODE: &str = "function load() {\n  open();\n  swallow();\n  close();\n}\n";
const COPY: &str = "function save() {\n  lock();\n  swallow();\n  unlock();\n}\n";
const WAIVER: &str = "/doublecheck dismiss it's $(touch ran) `meant`";
const REASON: &str = "it's $(touch ran) `meant`";

/// A pull request by `ann` that adds `a.js`. She and `bob` have write access.
struct Pull {
    env: TestEnv,
    forge: Forge,
}

fn at(line: u32) -> Value {
    let mut found = finding("a.js", "swallow();");
    found["line"] = line.into();
    found
}

impl Pull {
    fn open(env: TestEnv, start: fn(&TestEnv) -> Forge, findings: Value) -> Self {
        env.git(["switch", "--quiet", "--create", "work"]);
        let forge = start(&env);
        forge.pull().author = "ann".into();
        forge.pull().writers = vec!["ann".into(), "bob".into()];
        let pull = Self { env, forge };
        pull.push(CODE, findings);
        pull
    }

    /// One whose finding has failed a run, and was then waived by `by`.
    fn waived(env: TestEnv, by: &str) -> Self {
        let pull = Self::open(env, GitHub::start, json!([at(3)]));
        pull.check_and_post(1);
        pull.forge.pull().reply(0, by, WAIVER);
        pull
    }

    fn push(&self, code: &str, findings: Value) {
        self.env.write("a.js", code).commit("Change");
        self.forge.show_diff(&self.env, "main");
        finds(&self.env, findings);
    }

    fn check(&self, flags: &[&str]) -> Output {
        let own = ["--fail-on", "high", "--waivers", self.forge.name()];
        self.env.check_with(QUICK, &[&own, flags].concat())
    }

    #[track_caller]
    fn check_and_post(&self, code: i32) {
        self.check(&["--base", "main"]).expect_code(code);
        self.env
            .run(["report", "--post", self.forge.name()])
            .expect_code(0);
    }

    /// Each finding's line and state, from the top.
    fn states(&self, check: &str) -> Value {
        let findings = &self.env.last_run().check(check)["findings"];
        let findings = findings.as_array().unwrap().iter();
        let mut states = Vec::from_iter(findings.map(|it| json!([it["line"], it["state"]])));
        states.sort_by_key(|it| it[0].as_u64());
        states.into()
    }

    fn permanent_command(&self) -> String {
        let summary = self.forge.pull().comments[0]["body"].clone();
        let mut lines = summary.as_str().unwrap().lines().map(str::trim);
        let command = lines.find(|line| line.starts_with("doublecheck dismiss "));
        command.unwrap_or_else(|| panic!("{summary}")).into()
    }
}

#[test]
fn a_writers_reply_passes_the_next_run_with_no_model_request() {
    for start in [GitHub::start, GitLab::start] {
        let pull = Pull::open(TestEnv::sample(), start, json!([at(3)]));
        pull.check_and_post(1);
        let requests = pull.env.model.requests().len();
        pull.forge.pull().reply(0, "stranger", WAIVER);
        pull.check_and_post(1);
        pull.forge.pull().reply(0, "bob", WAIVER);
        pull.check_and_post(0);
        let found = &pull.env.last_run().check("errors")["findings"][0];
        assert_eq!(found["state"], "suppressed");
        assert_eq!(found["waiver"], json!({"by": "bob", "reason": REASON}));

        // It is not remembered anywhere but on the pull request.
        pull.forge.pull().writers.clear();
        pull.check_and_post(1);
        assert_eq!(pull.env.model.requests().len(), requests);
    }
}

#[test]
fn a_waiver_follows_its_line_and_passes_to_no_copy_of_it() {
    let pull = Pull::waived(TestEnv::sample(), "bob");
    pull.check_and_post(0);
    pull.push(&format!("{COPY}{CODE}"), json!([at(3), at(8)]));
    for _ in 0..2 {
        pull.check_and_post(1);
        assert_eq!(
            pull.states("errors"),
            json!([[3, "new"], [8, "suppressed"]])
        );
    }
    let told = |it: &doublecheck_testbed::Request| it.http.contains("touch ran");
    assert!(!pull.env.model.requests().iter().any(told));
}

#[test]
fn a_copy_that_is_reported_alone_or_as_another_place_is_not_waived() {
    let mut with_copy = at(8);
    with_copy["also_at"] = json!([at(3)]);
    let both = format!("{COPY}{CODE}");
    for (code, found) in [(&*both, with_copy), (&*both, at(3)), (COPY, at(3))] {
        let pull = Pull::waived(TestEnv::sample(), "bob");
        pull.push(code, json!([found]));
        for _ in 0..2 {
            pull.check_and_post(1);
            assert_eq!(pull.states("errors")[0], json!([3, "new"]));
        }
    }
}

#[test]
fn a_waiver_covers_the_other_places_that_were_posted() {
    let pull = Pull::open(TestEnv::sample(), GitHub::start, json!([]));
    let mut found = at(3);
    found["also_at"] = json!([at(8)]);
    pull.push(&format!("{CODE}{COPY}"), json!([found]));
    pull.check_and_post(1);
    pull.forge.pull().reply(0, "bob", WAIVER);
    pull.check_and_post(0);
    assert_eq!(pull.states("errors"), json!([[3, "suppressed"]]));
}

#[test]
fn two_waivers_of_one_finding_excuse_no_other_on_its_line() {
    let env = TestEnv::sample();
    env.add_check("other", "Flag lost errors.").commit("Add");
    let mut second = at(3);
    second["title"] = "Nothing is logged".into();
    let pull = Pull::open(env, GitHub::start, json!([at(3), second]));
    pull.check_and_post(1);
    for by in ["ann", "bob"] {
        pull.forge.pull().reply(0, by, WAIVER);
    }
    pull.check_and_post(1);
    let states = json!([pull.states("errors"), pull.states("other")]).to_string();
    let counts = ["suppressed", "new"].map(|state| states.matches(state).count());
    assert_eq!(counts, [1, 3], "{states}");
}

#[test]
fn the_change_cannot_lift_the_bar_on_its_author() {
    let env = TestEnv::sample();
    env.write("doublecheck.toml", "author_may_waive = false")
        .commit("Bar");
    let pull = Pull::waived(env, "ann");
    pull.env
        .write("doublecheck.toml", "author_may_waive = true");
    for flags in [
        &["--base", "main"][..],
        &["--base", "main", "--checks-from-head"],
        &[],
    ] {
        pull.check(flags)
            .expect_code(1)
            .expect_stderr("waivers by ann, the change's author, do not count");
    }
    pull.forge.pull().reply(0, "bob", WAIVER);
    let output = pull.check(&["--base", "main"]).expect_code(0);
    assert!(!output.stderr.contains("do not count"));
}

#[test]
fn the_author_may_waive_unless_the_user_says_otherwise() {
    let env = TestEnv::sample();
    env.write("doublecheck.toml", "author_may_waive = true")
        .commit("Allow");
    let pull = Pull::waived(env, "ann");
    pull.check(&["--base", "main", "--pr", "7"]).expect_code(0);
    pull.check(&["--base", "main", "--bar-author"])
        .expect_code(1);
    pull.env.write(USER_CONFIG, "author_may_waive = false");
    pull.check(&["--base", "main"]).expect_code(1);
}

#[test]
fn a_forge_that_cannot_be_asked_waives_nothing_and_says_so() {
    let pull = Pull::waived(TestEnv::sample(), "bob");
    pull.check(&["--base", "main"]).expect_code(0);
    for token in ["refused", ""] {
        pull.env.set("GITHUB_TOKEN", token);
        pull.check(&["--base", "main"])
            .expect_code(1)
            .expect_stderr("nothing is waived, because GitHub could not be asked");
    }
}

#[test]
fn a_waived_finding_enters_no_baseline_and_outlives_no_waiver() {
    let pull = Pull::waived(TestEnv::sample(), "bob");
    pull.check(&["--base", "main", "--no-cache"]).expect_code(0);
    let run = pull.env.last_run().dir.to_string_lossy().into_owned();
    pull.env.run(["baseline"]).expect_code(0);
    assert!(!pull.env.read(".agents/baseline.jsonl").contains("a.js"));
    pull.env.git(["clean", "--force", ".agents"]);
    judge(&pull.env, QUICK, &["--base", "main", "--baseline", &run], 1);

    let requests = pull.env.model.requests().len();
    pull.env.run(["check", "--resume", &run]).expect_code(1);
    pull.check(&["--resume", &run]).expect_code(0);
    assert_eq!(pull.env.model.requests().len(), requests);
}

/// Another machine, with a clone of the pull request's branch and no token, run or cache.
fn laptop(pull: &Pull) -> TestEnv {
    let env = TestEnv::new();
    env.git([
        "clone",
        "--quiet",
        &*pull.env.target().to_string_lossy(),
        ".",
    ]);
    std::os::unix::fs::symlink(env.binary(), env.root().join("bin/doublecheck")).unwrap();
    env
}

#[test]
fn the_summarys_command_makes_a_dismissal_and_a_case_in_a_fresh_clone() {
    let pull = Pull::waived(TestEnv::sample(), "bob");
    pull.check_and_post(0);
    let env = laptop(&pull);
    env.write("a.js", format!("{COPY}{CODE}").replace('\n', "\r\n"));
    let output = bash(&env, &pull.permanent_command()).expect_code(0);
    assert!(output.stdout.contains("saved as a case") && !env.path("ran").exists());
    assert!(env.model.requests().is_empty());

    finds(&env, json!([at(3), at(8)]));
    let findings = &judge(&env, QUICK, &[], 1)["findings"];
    assert_eq!(column(findings, "state"), json!(["new", "suppressed"]));
    assert_eq!(findings[1]["reason"], format!("dismissed: {REASON}"));
    for (line, code) in [(8, 1), (3, 0)] {
        env.model
            .script(move |request| inspect_case(request, "true", json!([at(line)])));
        scores(&env, &["--min-precision", "0.5"], code);
    }
}

#[test]
fn a_damaged_command_or_another_branch_changes_nothing() {
    let pull = Pull::waived(TestEnv::sample(), "bob");
    pull.check_and_post(0);
    let (env, command) = (laptop(&pull), pull.permanent_command());
    let refused = |command: &str, why: &str| {
        bash(&env, command)
            .expect_code(2)
            .expect_stderr(why)
            .expect_stderr("hint:");
        assert!(!env.path(".agents/dismissed.toml").exists());
    };
    refused(&command[..command.len() - 9], "cut short");
    refused(&command.replacen("dismiss ", "dismiss 0", 1), "whole id");
    env.write("a.js", COPY);
    refused(&command, "lacks the line");
    // A file that git ignores is not copied into a case.
    env.git(["switch", "--quiet", "--force", "main"]);
    env.write("a.js", CODE).write(".gitignore", "a.js\n");
    refused(&command, "lacks the line");
}

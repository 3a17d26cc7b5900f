//! `action.yml` as `examples/github.yml` uses it, and `examples/gitlab.yml`.
//!
//! Each runs as an ordinary user, with stand-ins for all that would change this machine.

mod waivers;

use std::fs;

use doublecheck_testbed::{
    ANTHROPIC_KEY, Forge, GitHub, Reply, Response, Server, TestEnv, Value, json,
};

use crate::inspector::{finding, finds, sample_finding};
use crate::workflow::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn pinned_claude() -> String {
    let common = include_str!("../../scripts/lib/common.sh");
    let version = common
        .lines()
        .find_map(|line| line.strip_prefix("CLAUDE_VERSION="));
    format!("@anthropic-ai/claude-code@{}", version.unwrap())
}

/// A machine with no credential, claude or ripgrep, until the stand-ins install them.
fn machine() -> TestEnv {
    let env = TestEnv::sample().unprivileged();
    bash(&env, r#"realpath "$(command -v rg)" >../rg-path"#).expect_code(0);
    env.hide_program("rg").hide_program("claude");
    env.unset("ANTHROPIC_API_KEY").unset("OPENAI_API_KEY");
    let modules = match env.root().join("opt/node_modules") {
        copy if copy.exists() => copy,
        _ => doublecheck_testbed::pinned_agents(),
    };
    let modules = modules.display();
    stand_in(&env, "sudo", r#"exec "$@""#);
    stand_in(&env, "sysctl", "echo 1");
    stand_in(&env, "dpkg-query", "exit 1");
    stand_in(
        &env,
        "apt-get",
        r#"ln -sf "$(cat $ROOT/rg-path)" $ROOT/bin/rg"#,
    );
    let npm = format!(
        r#"[[ $2 == --global ]] && bin=$ROOT/bin || bin=$3/node_modules/.bin
        mkdir -p "$bin" && ln -sf "{modules}/.bin/claude" "$bin""#
    );
    stand_in(&env, "npm", &npm);
    env
}

/// Starts a branch that changes the sample and adds `a.js`.
fn open_pull_request(env: &TestEnv) {
    env.git(["update-ref", "refs/remotes/origin/main", "main"]);
    env.git(["switch", "--quiet", "--create", "work"]);
    let sample = env.read("src/config.js") + "export const version = 2;\n";
    env.write("src/config.js", sample)
        .write("a.js", "swallow();\n")
        .commit("Change");
}

struct Actions {
    env: TestEnv,
    context: Context,
    caches: Caches,
    /// Inputs beyond the example's.
    with: Value,
    head_repository: &'static str,
    runs: u32,
    attempt: u32,
}

impl Actions {
    fn new() -> Self {
        let env = machine();
        let (root, mut context) = (env.root(), Context::default());
        copy_from_repository(&["action", "scripts/lib"], &root.join("action"));
        env.set("GITHUB_ACTION_PATH", root.join("action"))
            .set("GITHUB_EVENT_PATH", root.join("event.json"))
            .set("GITHUB_STEP_SUMMARY", root.join("summary.md"))
            .set("GITHUB_REPOSITORY", "owner/project")
            .set("GITHUB_ACTOR", "someone")
            .set("RUNNER_TEMP", root.join("temp"))
            .set("RUNNER_OS", "Linux")
            .set("RUNNER_ENVIRONMENT", "github-hosted");
        context.set("runner.temp", root.join("temp").to_string_lossy());
        context.set("secrets.ANTHROPIC_API_KEY", ANTHROPIC_KEY);
        let with = json!({"binary": env.binary(), "post": "false"});
        Self {
            env,
            context,
            caches: Caches::default(),
            with,
            head_repository: "owner/project",
            runs: 0,
            attempt: 0,
        }
    }

    fn run(&mut self, event: &str) -> Job {
        (self.runs, self.attempt) = (self.runs + 1, 0);
        self.run_again(event)
    }

    /// Another attempt at the last run.
    fn run_again(&mut self, event: &str) -> Job {
        let env = &self.env;
        let is_pull = event.starts_with("pull_request");
        let head = json!({"sha": env.git(["rev-parse", "HEAD"]), "repo": {"full_name": self.head_repository}});
        let payload = json!({"number": 7, "pull_request": {"number": 7, "head": head}});
        let base = env.git(["rev-parse", "main"]);
        let queue = format!("refs/heads/gh-readonly-queue/main/pr-7-{base}");
        let group = json!({"base_ref": "refs/heads/main", "base_sha": base, "head_ref": queue});
        let payload = match event {
            _ if is_pull => payload,
            "merge_group" => json!({"merge_group": group}),
            _ => json!({}),
        };
        fs::remove_dir_all(env.root().join("temp")).ok();
        env.write("../event.json", payload.to_string())
            .write("../summary.md", "")
            .set("GITHUB_EVENT_NAME", event)
            .set("GITHUB_REF_NAME", if is_pull { "7/merge" } else { "main" })
            .set("GITHUB_BASE_REF", if is_pull { "main" } else { "" });
        self.attempt += 1;
        let mut context = self.context.clone();
        context.set("github.event_name", event);
        context.set("github.run_id", self.runs.to_string());
        context.set("github.run_attempt", self.attempt.to_string());

        let (action, example) = (yaml("action.yml"), yaml("examples/github.yml"));
        let defaults = action["inputs"].as_object().unwrap().iter();
        let defaults =
            defaults.map(|(name, input)| (name, input["default"].as_str().unwrap_or_default()));
        let given = entries(&example["jobs"]["doublecheck"]["steps"][1]["with"]);
        for (name, value) in defaults.chain(given).chain(entries(&self.with)) {
            assert!(action["inputs"][name].is_object(), "no input `{name}`");
            let value = context.expand(value);
            context.set(&format!("inputs.{name}"), value);
        }
        let steps = action["runs"]["steps"].as_array().unwrap();
        let job = run_steps(env, steps, &mut context, &mut self.caches);
        for (name, output) in action["outputs"].as_object().unwrap() {
            let value = context.expand(output["value"].as_str().unwrap());
            self.context.set(name, value);
        }
        job
    }

    /// Starts GitHub's stand-in with the work branch as its pull request, and has the action post.
    fn post(&mut self) -> Forge {
        let github = GitHub::start(&self.env);
        github.show_diff(&self.env, "main");
        github.pull().commits = vec![self.env.git(["rev-parse", "HEAD"])];
        // The token has to come through the action's input.
        let token = bash(&self.env, "printf %s $GITHUB_TOKEN").stdout;
        self.env.unset("GITHUB_TOKEN");
        self.context.set("github.token", token);
        self.with = json!({"binary": self.env.binary()});
        github
    }

    fn output(&self, name: &str) -> &str {
        &self.context.0[name]
    }

    fn check(&self) -> Value {
        let run = doublecheck_testbed::Run {
            dir: self.output("run-dir").into(),
        };
        run.check("errors")
    }
}

#[test]
fn the_committed_baseline_counts_beside_the_kept_one_unless_args_turn_it_off() {
    let mut ci = Actions::new();
    finds(&ci.env, json!([]));
    ci.run("push").expect(0, "no baseline yet");
    finds(&ci.env, json!([sample_finding()]));
    ci.env
        .set("OPENAI_API_KEY", doublecheck_testbed::OPENAI_KEY);
    ci.env
        .check_with(crate::inspector::QUICK, &[])
        .expect_code(0);
    ci.env.run(["baseline"]).expect_code(0);
    let sample = ci.env.read("src/config.js") + "// Edited.\n";
    ci.env.write("src/config.js", sample).commit("Accept");
    ci.run("push");
    assert_eq!(ci.check()["findings"][0]["state"], "known");

    ci.with["args"] = json!("--no-baseline");
    for _ in 0..2 {
        ci.run("push");
        assert_eq!(ci.check()["findings"][0]["state"], "new");
    }
}

#[test]
fn a_pull_request_fails_only_on_what_the_baseline_lacks_and_pays_once() {
    let mut ci = Actions::new();
    finds(&ci.env, json!([sample_finding()]));
    ci.run("push").expect(0, "no baseline yet");
    assert_eq!(ci.output("complete"), "true");
    let called = calls(&ci.env);
    for call in [
        "sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0",
        "--no-install-recommends ripgrep",
        &pinned_claude(),
    ] {
        assert!(called.contains(call), "{called}");
    }

    open_pull_request(&ci.env);
    finds(
        &ci.env,
        json!([sample_finding(), finding("a.js", "swallow();")]),
    );
    ci.run("pull_request").expect(1, "::error file=a.js");
    let findings = ci.check()["findings"].clone();
    for finding in findings.as_array().unwrap() {
        assert_eq!(
            finding["state"] == "new",
            finding["path"] == "a.js",
            "{findings}"
        );
    }
    assert_eq!(findings.as_array().unwrap().len(), 2);
    assert!(ci.env.read("../summary.md").contains("swallow"));
    assert!(ci.env.read(ci.output("sarif")).contains("a.js"));

    // The pull request's own findings have not become the baseline.
    let requests = ci.env.model.requests().len();
    ci.run("pull_request").expect(1, "::error file=a.js");
    assert_eq!(ci.check()["cached"], true);
    assert_eq!(ci.env.model.requests().len(), requests);
}

#[test]
fn a_missing_secret_is_never_a_silent_pass() {
    let mut ci = Actions::new();
    ci.context.set("secrets.ANTHROPIC_API_KEY", "");
    open_pull_request(&ci.env);
    ci.head_repository = "stranger/project";
    ci.run("pull_request").expect(
        2,
        "::error title=doublecheck::Nothing was checked: GitHub gives no secrets",
    );
    ci.with["allow-unchecked-forks"] = "true".into();
    ci.run("pull_request")
        .expect(0, "::warning title=doublecheck::Nothing was checked");
    assert!(ci.env.read("../summary.md").contains("from a fork"));
    ci.head_repository = "owner/project";
    ci.run("pull_request").expect(2, "claude has no credential");
    assert!(ci.env.model.requests().is_empty() && ci.caches.0.is_empty());

    let helper = r#"{"apiKeyHelper": "echo made-up-key"}"#;
    ci.env
        .write(ci.env.home().join(".claude/settings.json"), helper);
    ci.head_repository = "stranger/project";
    ci.run("pull_request")
        .expect(0, "::warning title=doublecheck::Nothing was checked");
    ci.head_repository = "owner/project";
    ci.run("pull_request");
    assert_eq!(ci.env.model.requests()[0].credential(), Some("made-up-key"));
}

#[test]
fn inputs_stay_text_and_a_refused_run_fails_the_job() {
    let mut ci = Actions::new();
    ci.with["args"] = "\r\n--check a b $(touch ran); touch ran\r\n--timeout=1m\n".into();
    ci.run("push")
        .expect(2, "a b $(touch ran); touch ran")
        .expect(2, "::Nothing was checked");
    assert!(!ci.env.path("ran").exists());
    ci.with["agent"] = "x\n::add-mask::y".into();
    ci.run("push").expect(2, "unknown agent `x ::add-mask::y`");
}

#[test]
fn an_untrusted_event_saves_no_cache_and_a_kept_runner_is_not_changed() {
    let mut ci = Actions::new();
    open_pull_request(&ci.env);
    ci.env.set("RUNNER_ENVIRONMENT", "self-hosted");
    ci.run("pull_request_target")
        .expect(0, "the runner's owner must set it");
    assert_eq!(ci.check()["status"], "clean");
    assert!(ci.caches.0.is_empty() && !calls(&ci.env).contains("sysctl -w"));
}

#[test]
fn a_release_is_downloaded_and_verified_and_any_other_version_is_built_once() {
    let mut ci = Actions::new();
    let (root, binary) = (
        ci.env.root().display().to_string(),
        ci.env.binary().display().to_string(),
    );
    let release = format!("{root}/owner/doublecheck/releases/download/v{VERSION}");
    let publish = format!(
        "mkdir -p {release}; cd {release}; name=doublecheck-{VERSION}-linux-$(uname -m)
        mkdir -p $name/bin; ln -s {binary} $name/bin; tar -czf $name.tar.gz $name
        sha256sum *.gz >SHA256SUMS"
    );
    bash(&ci.env, &publish).expect_code(0);
    ci.env.set("GITHUB_SERVER_URL", format!("file://{root}"));
    ci.with["binary"] = "".into();
    ci.context
        .set("github.action_repository", "owner/doublecheck");
    ci.context.set("github.action_ref", format!("v{VERSION}"));
    ci.run("push").expect(0, "[errors] report:");
    bash(&ci.env, &format!("echo >>{release}/*.gz")).expect_code(0);
    ci.run("push").expect(2, "does not match its checksum");

    stand_in(&ci.env, "cargo", &format!("ln -s {binary} bin/doublecheck"));
    ci.context.set("github.action_ref", "main");
    for _ in 0..2 {
        ci.run("push").expect(0, "[errors] report:");
    }
    assert_eq!(calls(&ci.env).matches("cargo install --locked").count(), 1);
}

#[test]
fn a_failed_check_is_reported_before_the_job_fails() {
    let mut ci = Actions::new();
    open_pull_request(&ci.env);
    ci.env.model.script(|_| Reply::say("I would rather not."));
    ci.run("pull_request").expect(2, "::error");
    assert_eq!(
        [ci.output("exit-code"), ci.output("complete")],
        ["2", "false"]
    );
    assert!(ci.env.read("../summary.md").contains("errors"));
}

#[test]
fn findings_are_posted_before_they_fail_the_job() {
    let mut ci = Actions::new();
    open_pull_request(&ci.env);
    let github = ci.post();
    finds(&ci.env, json!([finding("a.js", "swallow();")]));

    github.pull().read_only = true;
    let job = ci.run("pull_request").expect(1, "the token cannot post");
    assert_eq!(job.log.matches("::error file=a.js").count(), 1);
    github.pull().read_only = false;
    ci.run("pull_request").expect(1, "::error file=a.js");
    let pull = github.pull();
    assert_eq!([pull.inline.len(), pull.comments.len()], [1, 1]);
}

/// Sets `env` up for the GitLab example, and gives its job, its script, and the server of its downloads.
fn gitlab_job(env: &TestEnv) -> (Value, String, Server) {
    let job = &yaml("examples/gitlab.yml")["doublecheck"];
    let lines = ["before_script", "script"].map(|part| job[part].as_array().unwrap());
    let script: String = lines
        .into_iter()
        .flatten()
        .map(|line| line.as_str().unwrap())
        .collect();
    let baseline = env.root().join("baseline.json");
    let gitlab = Server::start(move |request| {
        let artifact = "/projects/3/jobs/artifacts/main/raw/doublecheck-report/run.json?job=doublecheck&job_token=made-up";
        match fs::read_to_string(&baseline) {
            _ if request.path.ends_with(".deb") => Response::new(200, "a package"),
            Ok(run) if request.path == artifact => Response::new(200, run),
            _ => Response::new(404, ""),
        }
    });
    for (name, value) in entries(&job["variables"]) {
        env.set(name, value);
    }
    env.set("DOUBLECHECK_RELEASES", gitlab.url())
        .set("CI_API_V4_URL", gitlab.url())
        .set("CI_PROJECT_ID", "3")
        .set("CI_JOB_TOKEN", "made-up")
        .set("CI_DEFAULT_BRANCH", "main")
        .set("CI_PROJECT_DIR", env.target());
    std::os::unix::fs::symlink(env.binary(), env.root().join("bin/doublecheck")).unwrap();
    (job.clone(), script, gitlab)
}

#[test]
fn the_gitlab_job_reports_keeps_its_cache_and_uses_the_baseline() {
    let env = machine();
    let (job, script, _downloads) = gitlab_job(&env);
    let pipeline = |code| {
        fs::remove_dir_all(env.path("doublecheck-report")).ok();
        bash(&env, &script).expect_code(code).stdout
    };
    let artifact = |kind: &str| env.read(job["artifacts"]["reports"][kind].as_str().unwrap());

    assert!(pipeline(2).contains("Nothing was checked"));
    env.set("ANTHROPIC_API_KEY", ANTHROPIC_KEY);
    finds(&env, json!([sample_finding()]));
    assert!(pipeline(0).contains("no baseline"));
    assert!(calls(&env).contains(&pinned_claude()) && calls(&env).contains(".deb"));
    env.write("../baseline.json", env.read("doublecheck-report/run.json"));

    bash(&env, "rm -r doublecheck-report .doublecheck-cache").expect_code(0);
    open_pull_request(&env);
    env.set(
        "CI_MERGE_REQUEST_DIFF_BASE_SHA",
        env.git(["rev-parse", "main"]),
    );
    finds(
        &env,
        json!([sample_finding(), finding("a.js", "swallow();")]),
    );
    assert!(pipeline(1).contains("nothing is posted or waived"));
    assert!(artifact("codequality").contains("a.js") && artifact("junit").contains("<failure"));
    let requests = env.model.requests().len();
    pipeline(1);
    assert_eq!(env.model.requests().len(), requests);
    assert!(
        env.read("doublecheck-report/run.json")
            .contains("\"known\"")
    );

    env.set("CI_JOB_TOKEN", "refused");
    assert!(pipeline(1).contains("no Code Quality report"));
    assert!(!env.path("doublecheck-report/code-quality.json").exists());
    // In a merged results pipeline, what the target has is not the change's.
    let target = env.git(["rev-parse", "HEAD"]);
    env.set("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", &target);
    pipeline(0);
    assert!(env.read("doublecheck-report/run.json").contains(&target));

    env.commit("Commit a cache");
    assert!(pipeline(2).contains("must not be committed"));
}

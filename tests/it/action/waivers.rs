//! From a failed check, by way of a reply, to a check that passes.

use std::sync::{Arc, Mutex};

use doublecheck_testbed::GitLab;

use super::*;

const WAIVER: &str = "/doublecheck dismiss it is $(touch ran) `touch ran` ${{ github.token }}";
const TOKEN: &str = "made-up-for-the-reply";

/// The pull request's workflow run, as GitHub's API for Actions shows it.
struct WorkflowRun {
    /// How many more looks find it running.
    running_for: u32,
    attempt: u32,
    head_repository: &'static str,
    is_read_only: bool,
}

/// The job of `examples/github-waivers.yml`, on a machine that has no checkout and no secret.
struct ReplyJob {
    env: TestEnv,
    run: Arc<Mutex<WorkflowRun>>,
    server: Server,
}

impl ReplyJob {
    fn new() -> Self {
        let run = Arc::new(Mutex::new(WorkflowRun {
            running_for: 0,
            attempt: 1,
            head_repository: "acme/app",
            is_read_only: false,
        }));
        let shared = run.clone();
        let server = Server::start(move |request| {
            let mut run = shared.lock().unwrap();
            if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) {
                return Response::new(401, "");
            }
            let path = request.path.strip_prefix("/repos/acme/app/").unwrap();
            let shown = match (&*request.method, path) {
                ("GET", "collaborators/bob/permission") => json!({"permission": "write"}),
                ("GET", "collaborators/stranger/permission") => json!({"permission": "read"}),
                ("GET", "pulls/7") => {
                    let head = json!({"sha": "abc", "repo": {"full_name": run.head_repository}});
                    json!({"state": "open", "head": head})
                }
                ("GET", "actions/workflows/doublecheck.yml/runs?per_page=100&head_sha=abc") => {
                    let status = ["completed", "in_progress"][usize::from(run.running_for > 0)];
                    run.running_for = run.running_for.saturating_sub(1);
                    let one = |id: u32, event: &str, number: u32| json!({"id": id, "event": event, "status": status, "run_attempt": run.attempt, "pull_requests": [{"number": number}]});
                    json!({"workflow_runs": [one(43, "push", 7), one(42, "pull_request", 8), one(41, "pull_request", 7), one(40, "pull_request", 7)]})
                }
                ("POST", _) if run.is_read_only || run.running_for > 0 => {
                    return Response::new(403, "");
                }
                ("POST", "actions/runs/41/rerun") => {
                    run.attempt += 1;
                    return Response::json(201, &json!({}));
                }
                _ => return Response::new(404, ""),
            };
            Response::json(200, &shown)
        });
        let env = TestEnv::new();
        let root = env.root();
        copy_from_repository(&["action", "scripts/lib"], &root.join("action"));
        stand_in(&env, "sleep", "");
        env.unset("ANTHROPIC_API_KEY")
            .unset("OPENAI_API_KEY")
            .set("GITHUB_ACTION_PATH", root.join("action/action/rerun"))
            .set("GITHUB_EVENT_PATH", root.join("event.json"))
            .set("GITHUB_STEP_SUMMARY", root.join("summary.md"))
            .set("GITHUB_API_URL", server.url())
            .set("GITHUB_REPOSITORY", "acme/app")
            .set("RUNNER_TEMP", root.join("temp"));
        Self { env, run, server }
    }

    fn on(&self, event: &Value) -> Job {
        self.env.write("../event.json", event.to_string());
        let example = yaml("examples/github-waivers.yml");
        let [step] = &example["jobs"]["rerun"]["steps"].as_array().unwrap()[..] else {
            panic!("it needs no checkout");
        };
        let folder = step["uses"].as_str().unwrap().split('@').next().unwrap();
        let action = yaml(&(folder.replace("OWNER/doublecheck/", "") + "/action.yml"));
        let mut context = Context::default();
        context.set("inputs.github-token", TOKEN);
        for (name, value) in entries(&step["with"]) {
            assert!(action["inputs"][name].is_object(), "no input `{name}`");
            context.set(&format!("inputs.{name}"), value);
        }
        let steps = action["runs"]["steps"].as_array().unwrap();
        let job = run_steps(&self.env, steps, &mut context, &mut Caches::default());
        assert!(!self.env.path("ran").exists() && !job.log.contains("touch"));
        job
    }

    fn attempt(&self) -> u32 {
        self.run.lock().unwrap().attempt
    }
}

fn reply(by: &str, body: &str) -> Value {
    json!({"pull_request": {"number": 7}, "comment": {"user": {"login": by}, "body": body}})
}

#[test]
fn a_maintainers_reply_makes_the_failed_check_pass_with_no_model_request() {
    let (mut ci, job) = (Actions::new(), ReplyJob::new());
    open_pull_request(&ci.env);
    let github = ci.post();
    github.pull().writers.push("bob".into());
    finds(&ci.env, json!([finding("a.js", "swallow();")]));
    ci.run("pull_request").expect(1, "::error file=a.js");
    let requests = ci.env.model.requests().len();

    github.pull().reply(0, "stranger", WAIVER);
    job.on(&reply("stranger", WAIVER))
        .expect(0, "Only someone with write access");
    assert_eq!(job.attempt(), 1);
    // Nor does it count if somebody runs the check again by hand.
    ci.run_again("pull_request").expect(1, "::error file=a.js");

    github.pull().reply(0, "bob", WAIVER);
    job.on(&reply("bob", WAIVER)).expect(0, "runs again");
    assert_eq!(job.attempt(), 2);
    ci.run_again("pull_request").expect(0, "");
    assert_eq!(ci.check()["findings"][0]["waiver"]["by"], "bob");
    let summary = github.pull().comments[0]["body"].to_string();
    assert!(summary.contains("bob") && summary.contains("doublecheck dismiss"));
    assert!(!ci.env.path("ran").exists());
    ci.run("merge_group").expect(0, "");
    assert_eq!(ci.check()["findings"][0]["state"], "suppressed");

    github.pull().author = "bob".into();
    ci.with["author-may-waive"] = "false".into();
    ci.run("pull_request").expect(1, "the change's author");
    ci.with = json!({"binary": ci.env.binary(), "waivers": "false"});
    ci.run("pull_request").expect(1, "::error file=a.js");
    assert_eq!(ci.env.model.requests().len(), requests);
}

#[test]
fn only_a_waiver_or_its_removal_runs_the_check_again() {
    let job = ReplyJob::new();
    let comment = reply("bob", WAIVER)["comment"].clone();
    for other in [
        reply("bob", "Try `/doublecheck dismiss`."),
        reply(
            "bob",
            "<!-- doublecheck/1 e30= -->\n/doublecheck dismiss REASON",
        ),
        json!({"issue": {"number": 7}, "comment": comment}),
    ] {
        job.on(&other).expect(0, "");
    }
    assert!(job.server.requests().is_empty());

    let mut edit = reply("bob", "It is a fault after all.");
    edit["changes"] = json!({"body": {"from": WAIVER}});
    let plain = json!({"issue": {"number": 7, "pull_request": {"url": "x"}}, "comment": comment});
    for event in [edit, plain, reply("bob", "Hm.\r\n/DoubleCheck dismiss no")] {
        job.on(&event).expect(0, "runs again");
    }
    assert_eq!(job.attempt(), 4);
}

#[test]
fn a_running_check_is_waited_for_and_one_that_cannot_be_run_again_is_named() {
    let (job, event) = (ReplyJob::new(), reply("bob", WAIVER));
    job.run.lock().unwrap().running_for = 3;
    job.on(&event).expect(0, "runs again");
    assert_eq!(calls(&job.env).matches("sleep").count(), 3);
    job.run.lock().unwrap().is_read_only = true;
    job.on(&event).expect(2, "`actions: write`");
    job.run.lock().unwrap().head_repository = "stranger/app";
    job.on(&event).expect(0, "A fork's workflow is not run");
    assert_eq!(job.attempt(), 2);
}

#[test]
fn no_expression_has_a_comments_text_and_the_reply_job_has_no_secret() {
    for file in ["examples/github-waivers.yml", "action/rerun/action.yml"] {
        let text = yaml(file).to_string();
        assert!(!text.contains("event.comment") && !text.contains("secrets."));
    }
    assert_eq!(
        yaml("examples/github-waivers.yml")["permissions"],
        json!({"actions": "write", "pull-requests": "read"})
    );
}

#[test]
fn fixes_are_asked_for_only_on_a_pull_request() {
    let mut ci = Actions::new();
    stand_in(&ci.env, "noting", "");
    let noting = ci.env.root().join("bin/noting");
    ci.with = json!({"binary": noting, "post": "false", "fix": "true"});
    ci.run("push");
    assert!(calls(&ci.env).contains("noting check") && !calls(&ci.env).contains("--fix"));
    open_pull_request(&ci.env);
    ci.run("pull_request");
    assert!(calls(&ci.env).contains("--base=origin/main --fix"));
    ci.with["fix"] = "yes".into();
    ci.run("pull_request").expect(2, "take true or false");
}

#[test]
fn a_retried_gitlab_job_passes_after_a_developers_reply() {
    let env = machine();
    let (_, script, _downloads) = gitlab_job(&env);
    open_pull_request(&env);
    let gitlab = GitLab::start(&env);
    gitlab.show_diff(&env, "main");
    gitlab.pull().commits = vec![env.git(["rev-parse", "HEAD"])];
    gitlab.pull().writers.push("bob".into());
    env.set("ANTHROPIC_API_KEY", ANTHROPIC_KEY)
        .set("CI_COMMIT_SHA", env.git(["rev-parse", "HEAD"]))
        .set(
            "CI_MERGE_REQUEST_DIFF_BASE_SHA",
            env.git(["rev-parse", "main"]),
        );
    finds(&env, json!([finding("a.js", "swallow();")]));
    let pipeline = |code| {
        fs::remove_dir_all(env.path("doublecheck-report")).ok();
        bash(&env, &script).expect_code(code);
    };
    pipeline(1);
    let requests = env.model.requests().len();
    gitlab.pull().reply(0, "stranger", WAIVER);
    pipeline(1);
    gitlab.pull().reply(0, "bob", WAIVER);
    pipeline(0);
    assert!(
        gitlab.pull().comments[0]["body"]
            .to_string()
            .contains("bob")
    );
    assert_eq!(env.model.requests().len(), requests);
}

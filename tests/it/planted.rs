//! `eval --planted`: its figures, its plants and their keeping, with real agents and a scripted model.

mod blind;
mod keeping;
mod refusals;
mod save;

use doublecheck_testbed::{
    Agent, Reply, Request, SCRATCH, TestEnv, Value, json, quote, write_report,
};

use crate::eval::{eval, scores};
use crate::inspector::{REPORT, column};

const SOUND: &str = "throw wrap(error);";
const FAULT: &str = "return undefined;";
/// The line of each module that has one or the other.
const LINE: usize = 7;
const PLANTS: &str = ".doublecheck/.state/plants/errors";

fn module(index: usize) -> String {
    format!("src/part{}/m{index:02}.js", index / 4)
}

fn code(index: usize) -> String {
    format!(
        "import {{ read, wrap }} from '../io.js';\n\n\
         export function loadSettingsOfModule{index}(path) {{\n  try {{\n    return JSON.parse(read(path));\n  \
         }} catch (error) {{\n    {SOUND}\n  }}\n}}\n\n\
         export const description = 'Loads the settings of one module, or says why it cannot.';\n"
    )
}

/// A repository of so many modules, whose planter plants in each and whose inspector finds all.
fn project(modules: usize) -> TestEnv {
    let env = TestEnv::new();
    for index in 0..modules {
        env.write(module(index), code(index));
    }
    env.write("README.md", "It loads settings.\n")
        .add_check("errors", "---\npaths: src\n---\nFlag swallowed errors.")
        .commit("Start");
    Script::default().play(&env);
    env
}

fn is_planter(request: &Request) -> bool {
    request.prompt.contains("You are writing one\nfault")
}

fn is_confirmer(request: &Request) -> bool {
    request.prompt.contains("You are judging whether one edit")
}

fn is_inspector(request: &Request) -> bool {
    request.prompt.contains("You are inspecting")
}

fn between<'a>(request: &'a Request, start: &str, end: char) -> &'a str {
    let (_, rest) = request.prompt.split_once(start).expect(start);
    rest.split(end).next().unwrap()
}

fn root_of(request: &Request) -> &str {
    between(request, "project is at `", '`')
}

/// The file that a planter or a confirmer is given.
fn file_of(request: &Request) -> &str {
    let start = if is_planter(request) {
        "The file is \""
    } else {
        "edit made in \""
    };
    between(request, start, '"')
}

fn plant(path: &str) -> String {
    format!("sed -i 's/{SOUND}/{FAULT}/' {path}")
}

fn upheld() -> Value {
    json!({"reason": "The error reaches nobody.", "breaks": true, "tells": false, "line": LINE, "quote": FAULT})
}

/// What the three kinds of agent do.
#[derive(Clone, Copy)]
struct Script {
    /// Gives the planter's shell command for a file.
    edit: fn(&str) -> String,
    verdict: fn(&str) -> Value,
    /// Whether the inspector flags this line of this file.
    flags: fn(&str, &str) -> bool,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            edit: plant,
            verdict: |_| upheld(),
            flags: |_, text| text.contains(FAULT),
        }
    }
}

impl Script {
    fn answer(self, request: &Request) -> Reply {
        let root = quote(root_of(request));
        request.next_of(&[if is_planter(request) {
            let edit = (self.edit)(file_of(request));
            format!("cd {root} && {edit}; echo 'That is all that fits here.' >{SCRATCH}/report.md")
        } else if is_confirmer(request) {
            let (path, verdict) = (file_of(request), (self.verdict)(file_of(request)));
            // It has a verdict only if it is shown the plant.
            let verdict = quote(verdict.to_string());
            format!("grep -qF '{FAULT}' {root}/{path} && echo {verdict} >{SCRATCH}/verdict.json")
        } else {
            let rows = request.code().into_iter().filter(|row| (self.flags)(row.0, row.2));
            let findings = rows.map(|(path, line, text)| {
                json!({"path": path, "line": line, "quote": text, "title": "Lost", "severity": "high"})
            });
            write_report(REPORT, findings.collect())
        }])
    }

    fn play(self, env: &TestEnv) {
        env.model.script(move |request| self.answer(request));
    }
}

/// What a planter or a confirmer does in a project of any kind. It is `None` for other agents.
pub fn plant_anywhere(request: &Request) -> Option<Reply> {
    let script = Script {
        edit: |path| format!("echo '{FAULT}' >>{path}"),
        ..Script::default()
    };
    (is_planter(request) || is_confirmer(request)).then(|| script.answer(request))
}

fn inspector_flags(env: &TestEnv, flags: fn(&str, &str) -> bool) {
    Script {
        flags,
        ..Script::default()
    }
    .play(env);
}

/// The first request of each agent of one kind so far.
fn agents(env: &TestEnv, is_wanted: fn(&Request) -> bool) -> Vec<Request> {
    let requests = env.model.requests().into_iter();
    requests
        .filter(|it| it.step == 0 && is_wanted(it))
        .collect()
}

#[track_caller]
fn planted(env: &TestEnv, wanted: usize, flags: &[&str], code: i32) -> Value {
    scores(
        env,
        &[&["--planted", &wanted.to_string()], flags].concat(),
        code,
    )
}

fn paths(eval: &Value) -> Vec<String> {
    serde_json::from_value(column(&eval["checks"][0]["plants"], "path")).unwrap()
}

#[test]
fn claude_plants_confirms_and_inspects_and_the_project_is_left_as_it_was() {
    let env = project(2);
    inspector_flags(&env, |path, text| {
        text.contains(if path == module(0) {
            FAULT
        } else {
            "description"
        })
    });
    let output = env.run([&["eval", "--planted", "2"], Agent::Claude.flags()].concat());
    let text = output.expect_code(0).stdout;
    for expected in [
        "errors: recall 50% (9–91), found 1 of 2 plants on claude haiku\n",
        " at src/part0/m01.js:7: The error reaches nobody.\n",
        "  1 finding at no plant, not scored:\n    src/part0/m01.js:11: Lost\n",
        "\nrecall 50% (9–91) on 2 plants; planting 8800 tokens, $",
        "; inspecting 2200 tokens, $",
    ] {
        assert!(text.contains(expected), "{expected}\n{text}");
    }
    for request in env.model.requests() {
        let model = if is_inspector(&request) {
            "haiku"
        } else {
            "opus"
        };
        assert!(request.model.contains(model), "{}", request.model);
    }
    for confirmer in agents(&env, is_confirmer) {
        assert!(!confirmer.prompt.contains("all that fits"));
    }
    assert_eq!(env.git(["status", "--porcelain"]), "");
    assert!(env.runs().is_empty() && !env.path(".doublecheck/.state/evals").exists());
    let cache = env.home().join(".cache/doublecheck");
    assert!(!cache.join("results").exists());
    assert_eq!(cache.join("overlays").read_dir().unwrap().count(), 0);
}

#[test]
fn plants_are_spread_over_the_checks_own_scope_and_picked_alike_each_time() {
    let env = project(16);
    let header = "---\npaths: src\nexclude: src/part3\ncontains: wrap\n---\n";
    env.add_check("errors", &format!("{header}Flag swallowed errors."))
        .write("src/made.js", format!("// @generated\n{}", code(0)))
        .write("src/other.js", code(0).replace("wrap", "pack"))
        .write("tools/tool.js", code(0));
    let picks = |wanted| -> Vec<String> {
        let dry_run = planted(&env, wanted, &["--dry-run"], 0);
        serde_json::from_value(dry_run["checks"][0]["to_plant"].clone()).unwrap()
    };
    let mut all = picks(50);
    all.sort();
    assert_eq!(all, Vec::from_iter((0..12).map(module)));
    let mut few = picks(4);
    few.sort();
    for folder in ["part0", "part1", "part2"] {
        assert!(few.iter().any(|path| path.contains(folder)), "{few:?}");
    }
    assert!(env.model.requests().is_empty() && !env.path(".doublecheck").exists());
    assert_eq!(paths(&planted(&env, 4, &[], 0)), few);
}

#[test]
fn a_dry_run_prices_planting_and_inspecting_apart_with_no_credential() {
    let env = project(3);
    env.unset("ANTHROPIC_API_KEY");
    let dry_run = |flags: &[&str]| {
        let args = [&["eval", "--planted", "2", "--dry-run"], flags].concat();
        env.run(args).expect_code(0).stdout
    };
    let text = dry_run(&[]);
    assert!(
        text.starts_with("errors: would reuse 0 plants and plant 2, for about "),
        "{text}"
    );
    assert!(text.contains("opus would plant"), "{text}");
    let usd = |flags: &[&str]| {
        let json: Value = dry_run(&[&["--format", "json"], flags].concat())
            .parse()
            .unwrap();
        ["planting", "inspecting"].map(|part| json[part]["usd"].as_f64().unwrap())
    };
    let (usual, other) = (
        usd(&[]),
        usd(&["--planter-model", "haiku", "--repeat", "2"]),
    );
    assert!(other[0] < usual[0] && other[1] == 2.0 * usual[1] && usual[1] > 0.0);
}

#[test]
fn only_the_batches_that_hold_a_plant_are_inspected_each_with_its_neighbours() {
    let env = project(0);
    for index in 0..12 {
        env.write(
            module(index),
            code(index) + &"export const filler = 1;\n".repeat(1100),
        );
    }
    let plant = paths(&planted(&env, 1, &[], 0)).remove(0);
    let [blind] = &agents(&env, is_inspector)[..] else {
        panic!("one batch holds the plant");
    };
    assert!(blind.files().len() > 1 && blind.files().contains(&&*plant));
    env.check_with(crate::inspector::QUICK, &[]).expect_code(0);
    let ordinary = agents(&env, is_inspector).split_off(1);
    assert!(ordinary.len() > 1 && ordinary.iter().any(|it| it.files() == blind.files()));
    assert_eq!(env.last_run().check("errors")["status"], "clean");
}

#[test]
fn each_check_sees_only_its_own_plants_and_drafts_and_repeats_are_scored() {
    let env = project(8);
    for (name, folder) in [("first", "part0"), ("second", "part1")] {
        let check = format!("---\npaths: src/{folder}\n---\nFlag swallowed errors, {name}.");
        env.write(format!(".doublecheck/.state/drafts/{name}.md"), check);
    }
    env.model.script(|request| match request.step {
        0 if is_inspector(request) => {
            let count = format!(
                "echo plants=$(grep -rlF '{FAULT}' {} | wc -l)",
                root_of(request)
            );
            Reply::shell(format!("{count}; {}", write_report(REPORT, json!([]))))
        }
        _ => Script::default().answer(request),
    });
    let eval = planted(
        &env,
        1,
        &["--drafts", "--repeat", "2", "--min-recall", "10%"],
        1,
    );
    assert_eq!(column(&eval["checks"], "name"), json!(["first", "second"]));
    assert_eq!(
        eval["checks"][1]["plants"][0]["trials"],
        json!(["missed", "missed"])
    );
    // As for two plants, and not for four trials.
    assert!((eval["recall"]["high"].as_f64().unwrap() - 0.6576).abs() < 1e-3);
    let inspectors = env.model.requests().into_iter().filter(is_inspector);
    let seen = Vec::from_iter(inspectors.flat_map(|it| it.outputs));
    assert!(
        seen.len() == 4 && seen.iter().all(|it| it.contains("plants=1")),
        "{seen:?}"
    );
}

#[test]
fn a_hit_is_a_founded_finding_at_the_plants_lines() {
    let env = project(1);
    let (path, at_top) = (module(0), "import { read, wrap }");
    for (finding, recall) in [
        (json!({"path": path, "quote": FAULT}), 1.0),
        (
            json!({"path": path, "quote": at_top, "also_at": [format!("{path}:{LINE}")]}),
            1.0,
        ),
        (json!({"path": path, "quote": at_top}), 0.0),
        (json!({"path": path}), 0.0),
        (
            json!({"path": path, "line": LINE, "quote": "not in the file"}),
            0.0,
        ),
    ] {
        let mut finding = finding;
        (finding["title"], finding["severity"]) = (json!("Lost"), json!("high"));
        // With no founded finding at all, there would be no verdict.
        let other = crate::inspector::finding(&path, "export const description");
        let report = write_report(REPORT, json!([finding, other]));
        env.model.script(
            move |request| match is_planter(request) || is_confirmer(request) {
                true => Script::default().answer(request),
                // An inspector that is asked to mend its quote repeats it.
                false => request.next_of(&[&report]),
            },
        );
        assert_eq!(
            planted(&env, 1, &[], 0)["recall"]["value"],
            recall,
            "{finding}"
        );
    }
}

#[test]
fn a_check_that_explores_is_scored_too() {
    let env = project(2);
    env.add_check(
        "errors",
        "---\npaths: src\nshard: false\n---\nFlag swallowed errors.",
    );
    env.model.script(|request| match is_inspector(request) {
        true => {
            let found = json!([crate::inspector::finding(&module(0), FAULT)]);
            let read = format!("cat {}/src/*/*", root_of(request));
            request.next_of(&[read, write_report(REPORT, found)])
        }
        false => Script::default().answer(request),
    });
    assert_eq!(planted(&env, 2, &[], 0)["recall"]["value"], 0.5);
}

#[test]
fn further_passes_and_a_verifier_count_and_a_verifier_that_fails_gives_no_score() {
    let env = project(2);
    // Each pass finds one plant. With no verdict to give, the verifier fails.
    let play = |verdict: Option<&'static str>| {
        env.model.script(move |request| {
            let Some((_, listed)) = request.prompt.split_once("\n# The findings\n") else {
                let flags: fn(&str, &str) -> bool = match request.prompt.contains("Lost") {
                    true => |path, text| path == module(1) && text.contains(FAULT),
                    false => |path, text| path == module(0) && text.contains(FAULT),
                };
                let script = Script {
                    flags,
                    ..Script::default()
                };
                return script.answer(request);
            };
            let Some(verdict) = verdict else {
                return Reply::error(400, "invalid_request_error", "no such model");
            };
            let listed = listed.split("# What to leave").next().unwrap();
            let verdicts = listed.split("\"id\": \"").skip(1).map(|rest| {
                json!({"id": rest.split('"').next(), "verdict": verdict, "reason": "I looked."})
            });
            let verdicts = quote(Value::from_iter(verdicts).to_string());
            request.next_of(&[format!("echo {verdicts} >{SCRATCH}/verdicts.json")])
        });
    };
    play(Some("upheld"));
    assert_eq!(planted(&env, 2, &[], 0)["recall"]["value"], 0.5);
    let flags = ["--passes", "2", "--verify-model", "gpt-5.6-sol"];
    let with = |more: &[&str]| eval(&env, &[&["--planted", "2"], &flags[..], more].concat());
    let text = with(&[]).expect_code(0).stdout;
    for expected in ["found 2 of 2", ", 2 passes, verified by gpt-5.6-sol\n"] {
        assert!(text.contains(expected), "{text}");
    }
    let dry_run = with(&["--dry-run"]).expect_stderr("verifying is not in this estimate");
    assert!(dry_run.stdout.contains("2 agents would inspect"));

    play(Some("refuted"));
    assert_eq!(planted(&env, 2, &flags, 0)["recall"]["value"], 0.0);
    play(None);
    assert_eq!(planted(&env, 2, &flags, 2)["recall"], Value::Null);
}

#[test]
fn a_project_outside_git_takes_plants_too() {
    let env = project(1);
    std::fs::remove_dir_all(env.path(".git")).unwrap();
    assert_eq!(planted(&env, 1, &[], 0)["recall"]["value"], 1.0);
}

#[test]
fn a_planter_that_fails_is_named_as_the_cause_and_gives_no_score() {
    let env = project(4);
    env.model
        .script(|_| Reply::error(400, "invalid_request_error", "no such model"));
    let output = eval(&env, &["--planted", "1"]).expect_code(2);
    let text = output.expect_stderr("since agents failed").stdout;
    assert!(
        text.contains("1 file could not be tried") && !text.contains("recall"),
        "{text}"
    );
}

#[test]
fn an_inspector_that_fails_gives_no_score() {
    let env = project(1);
    env.model.script(|request| match is_inspector(request) {
        true => Reply::error(400, "invalid_request_error", "no such model"),
        false => Script::default().answer(request),
    });
    let eval = planted(&env, 1, &["--output", "out.json"], 2);
    assert_eq!(eval["recall"], Value::Null);
    assert_eq!(
        eval["checks"][0]["plants"][0]["trials"],
        json!(["unjudged"])
    );
    assert!(!env.path("out.json").exists());
}

#[test]
fn a_wrong_set_up_is_refused_before_any_agent_runs() {
    let env = project(1);
    env.write("cases.json", r#"{"schema": 1, "checks": []}"#)
        .write("plants.json", r#"{"schema": 1, "kind": "planted"}"#);
    let source = env.path("src").display().to_string();
    for (flags, why) in [
        (&["--planted", "201"][..], "at most 200 faults"),
        (&["--planted", "0"], "invalid value"),
        (&["--against", "plants.json"], "add `--planted N`"),
        (&["--save"], "add `--planted N`"),
        (&["--planter-model", "opus"], "add `--planted N`"),
        (
            &["--planted", "1", "--min-precision", "1"],
            "cannot be used with",
        ),
        (&["--planted", "1", "--replay", "1"], "cannot be used with"),
        (
            &["--planted", "1", "--against", "cases.json"],
            "not the result of `eval --planted`",
        ),
        (&["--planted", "1", "--output", "src"], "is a directory"),
        (&["--planted", "1", "--mount", &source], "without its plant"),
    ] {
        eval(&env, flags).expect_code(2).expect_stderr(why);
    }
    for header in ["paths: lib", "contains: absent"] {
        env.add_check(
            "errors",
            &format!("---\n{header}\n---\nFlag swallowed errors."),
        );
        let output = eval(&env, &["--planted", "1"]).expect_code(2);
        assert_eq!(output.expect_stderr("`errors` matches no file").stdout, "");
    }
    assert!(env.model.requests().is_empty());
}

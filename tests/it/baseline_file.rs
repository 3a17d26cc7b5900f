//! `doublecheck baseline`, and the runs that use what it writes.

use doublecheck_testbed::{Output, Reply, TestEnv, Value, json};

use crate::inspector::{QUICK, reads};
use crate::reader::*;

const FILE: &str = ".agents/baseline.jsonl";

fn function(name: &str) -> String {
    format!("function {name}() {{\n  load('{name}');\n  swallow(error);\n}}\n")
}

#[track_caller]
fn baseline(env: &TestEnv, flags: &[&str], code: i32) -> Output {
    env.run([&["baseline"], flags].concat()).expect_code(code)
}

/// `a.js` and `b.js` have one fault each, and the committed baseline has both.
fn accepted() -> TestEnv {
    let env = project();
    env.write("a.js", function("a"))
        .write("b.js", function("b"))
        .commit("Start");
    check(&env, &[], 1);
    let output = baseline(&env, &[], 0);
    assert_eq!(output.stderr, "");
    assert!(output.stdout.contains("has 2 known findings: 2 added"));
    env.commit("Accept");
    env
}

/// The path of each entry, in the file's order.
fn paths(env: &TestEnv) -> Vec<String> {
    let path = |line: &str| {
        Some(
            serde_json::from_str::<Value>(line).ok()?["path"]
                .as_str()?
                .into(),
        )
    };
    env.read(FILE).lines().filter_map(path).collect()
}

#[test]
fn a_known_finding_that_is_dismissed_is_no_longer_open() {
    let env = accepted();
    let findings = check(&env, &[], 0).result["findings"].clone();
    let id = findings[1]["fingerprint"].as_str().unwrap();
    env.run(["dismiss", id, "--reason=Meant."]).expect_code(0);
    env.commit("Dismiss");
    env.write("c.js", "fine();\n");
    let text = check(&env, &["--base=HEAD"], 0).stdout;
    assert!(text.contains("earlier runs: a.js:3 [errors]\n"), "{text}");
    assert!(text.contains("1 still open"), "{text}");
    let junit = env.run(["report", "--format=junit"]).expect_code(0).stdout;
    assert!(junit.contains("a.js") && !junit.contains("b.js"), "{junit}");
}

#[test]
fn runs_use_it_by_default_and_a_copy_of_a_known_line_is_new() {
    let env = accepted();
    let (text, checked) = (env.read(FILE), check(&env, &[], 0));
    assert!(
        text.starts_with("{\"version\":1}\n") && text.len() < 800,
        "{text}"
    );
    assert_eq!(paths(&env), ["a.js", "b.js"]);
    assert_eq!(checked.list("findings"), ["a.js:3 known", "b.js:3 known"]);
    let id = checked.result["findings"][0]["fingerprint"]
        .as_str()
        .unwrap();
    assert!(
        checked
            .stdout
            .contains(&format!("known: a.js:3: Swallowed (id {id})\n"))
    );
    assert_eq!(
        checked.result["coverage"]["in_scope"], 2,
        "it is not inspected"
    );
    assert!(!baseline(&env, &[], 0).stdout.contains("commit"));
    assert_eq!(env.read(FILE), text);
    let all_new = ["a.js:3 new", "b.js:3 new"];
    assert_eq!(check(&env, &["--no-baseline"], 1).list("findings"), all_new);
    check(&env, &["--baseline", FILE], 0);

    env.write("a.js", function("copy") + &function("a"));
    env.git(["mv", "b.js", "c.js"]);
    let want = ["a.js:3 new", "a.js:7 known", "c.js:3 known"];
    assert_eq!(check(&env, &[], 1).list("findings"), want);
    env.write("a.js", function("a").replace("(error)", "(\n    error, 1)"));
    assert_eq!(check(&env, &[], 0).list("findings")[0], "a.js:3 known");
}

#[test]
fn it_holds_no_local_path_and_no_secret() {
    let env = project();
    let (root, key) = (env.target(), format!("ghp_{}", "a1B2".repeat(9)));
    let lines = [
        format!("send('{key}');"),
        "login('hunter2');".into(),
        format!("open('{}');", root.display()),
    ];
    env.write("a.js", lines.join("\n"));
    let titles = [
        format!("Leaks {key}"),
        "A password in the code".into(),
        format!("See {}/a.js", root.display()),
    ];
    let found = lines.iter().zip(titles);
    let found = found.map(|(quote, title)| json!({"path": "a.js", "quote": quote, "title": title, "severity": "high"}));
    reads(&env, "true", found.collect());
    check(&env, &[], 1);
    baseline(&env, &[], 0);
    let text = env.read(FILE);
    for private in [&key, "hunter2", root.to_str().unwrap()] {
        assert!(!text.contains(private), "{text}");
    }
    assert_eq!(check(&env, &[], 0).list("findings").len(), 3);
}

#[test]
fn a_change_cannot_baseline_its_own_fault_in_a_check_or_at_the_gate() {
    let env = accepted();
    env.git(["switch", "-qc", "work"]);
    env.write("a.js", function("a") + "more();\n");
    let spec = [
        "Goal",
        "Scope",
        "Acceptance criteria",
        "Failure modes",
        "Priorities",
        "Non-goals",
    ];
    env.write(
        "doublecheck-spec.md",
        spec.map(|it| format!("## {it}\nMore.\n\n")).concat(),
    );
    let gate = || {
        env.model.script(
            |request| match request.prompt.contains("Flag swallowed errors.") {
                true => answer(request, faults(request, FAULT)),
                false => answer(request, json!([])),
            },
        );
        let flags = ["gate", "--base=main", "--format=json"];
        let output = env.run([&flags[..], QUICK.flags()].concat());
        serde_json::from_str::<Value>(&output.stdout).unwrap()["phases"][3].clone()
    };
    assert_eq!(gate()["status"], "pass");
    let checked = check(&env, &["--base=main"], 0);
    assert_eq!(checked.list("findings"), ["a.js:3 known"]);
    assert!(!checked.stdout.contains("open: b.js") && checked.stdout.contains("1 still open"));
    let named = "\nstill open from earlier runs: b.js:";
    assert!(checked.stdout.contains(named), "{}", checked.stdout);

    env.write("c.js", function("c"));
    check(&env, &[], 1);
    baseline(&env, &[], 0);
    env.commit("Call it known");
    check(&env, &[], 0);
    let checked = check(&env, &["--base=main"], 1);
    assert_eq!(checked.list("findings"), ["a.js:3 known", "c.js:3 new"]);
    assert!(checked.stderr.contains("the change edits the baseline"));
    let review = gate().to_string();
    assert!(
        review.contains("c.js") && !review.contains("a.js"),
        "{review}"
    );
}

#[test]
fn a_sweep_does_not_call_its_findings_new() {
    let env = accepted();
    env.write("c.js", function("c"));
    let sweep = |flags: &[&str], code| {
        let own = ["sweep", ".", "--fail-on=high", "--format=json"];
        let output = env
            .run([&own, flags, QUICK.flags()].concat())
            .expect_code(code);
        let night: Value = serde_json::from_str(&output.stdout).unwrap();
        let findings = night["repositories"][0]["checks"][0]["findings"]
            .as_array()
            .unwrap();
        let mut lives = Vec::from_iter(findings.iter().map(|it| it["life"].as_str().unwrap()));
        lives.sort();
        lives.join(" ")
    };
    assert_eq!(sweep(&["--state=../one"], 1), "new open open");
    env.write("a.js", "mended();\n");
    assert_eq!(sweep(&["--state=../one"], 0), "fixed open open");
    env.write("a.js", function("a"));
    assert_eq!(sweep(&["--state=../one"], 1), "back open open");
    assert_eq!(
        sweep(&["--state=../two", "--no-baseline"], 1),
        "new new new"
    );
}

#[test]
fn pruning_drops_what_is_fixed_and_adds_nothing() {
    let env = accepted();
    reads_for(&env, "nothing");
    check(&env, &["--no-cache"], 0);
    baseline(&env, &["--prune"], 0);
    baseline(&env, &[], 0);
    assert_eq!(paths(&env), ["a.js", "b.js"], "merely not repeated");

    reads_for(&env, FAULT);
    env.write("a.js", "mended();\n")
        .write("c.js", function("c"));
    check(&env, &[], 1);
    assert!(
        baseline(&env, &["--prune"], 0)
            .stdout
            .contains("0 added, 1 dropped")
    );
    assert_eq!(paths(&env), ["b.js"]);
    assert_eq!(baseline(&env, &[], 0).stderr, "");
    assert_eq!(paths(&env), ["b.js", "c.js"]);
}

#[test]
fn each_place_of_a_finding_has_an_entry_that_outlives_the_others() {
    let env = project();
    env.write("a.js", function("a"))
        .write("b.js", function("b"));
    let also_at = json!([{"path": "b.js", "line": 3}]);
    reads(
        &env,
        "true",
        json!([{"path": "a.js", "line": 3, "title": "Swallowed", "severity": "high", "also_at": also_at}]),
    );
    check(&env, &[], 1);
    baseline(&env, &[], 0);
    assert_eq!(paths(&env), ["a.js", "b.js"]);
    let checked = check(&env, &[], 0);
    assert_eq!(
        (checked.list("findings").len(), checked.list("open").len()),
        (1, 0)
    );
    reads_for(&env, FAULT);
    env.write("a.js", "mended();\n");
    check(&env, &["--no-cache"], 0);
    baseline(&env, &["--prune"], 0);
    assert_eq!(paths(&env), ["b.js"]);
}

#[test]
fn a_run_that_did_not_see_everything_says_so_and_loses_no_entry() {
    let env = accepted();
    env.add_check("other", "---\npaths: ['*.txt']\n---\nFlag nothing.");
    env.write("b.js", "mended();\n").commit("Mend");
    let keeps = |why: &str, prune_code| {
        baseline(&env, &["--prune"], prune_code);
        baseline(&env, &[], 0).expect_stderr(why);
        assert_eq!(paths(&env), ["a.js", "b.js"], "{why}");
    };
    env.check_with(QUICK, &["--check=other"]);
    keeps("only some checks", 0);
    env.write("a.js", function("a") + "more();\n");
    check(&env, &["--base=HEAD"], 0);
    keeps("only some files", 0);
    env.model.script(|_| Reply::say("I cannot."));
    env.check_with(QUICK, &["--no-cache"]);
    keeps("no whole verdict for errors", 0);
    reads_for(&env, FAULT);
    check(&env, &["--no-baseline"], 1);
    keeps("did not use", 2);
    assert_eq!(check(&env, &[], 0).list("fixed").len(), 1);
    env.write("b.js", function("b"));
    keeps("not those that the run inspected", 2);
}

#[test]
fn branches_that_add_and_prune_merge() {
    let env = accepted();
    let branch = |name: &str, path: &str, text: &str, flags: &[&str]| {
        env.git(["switch", "-qc", name, "main"]);
        env.write(path, text).check_with(QUICK, &[]);
        baseline(&env, flags, 0);
        env.commit(name);
    };
    branch("prune-a", "a.js", "mended();\n", &["--prune"]);
    branch("prune-b", "b.js", "mended();\n", &["--prune"]);
    branch("add-c", "c.js", &function("c"), &[]);
    branch("add-d", "d.js", &function("d"), &[]);
    let merge = |first: &str, second: &str| {
        env.git(["switch", "-q", "--detach", first]);
        env.git(["merge", "--no-edit", second]);
        check(&env, &[], 0);
        paths(&env)
    };
    assert_eq!(merge("prune-a", "prune-b"), [""; 0]);
    assert_eq!(merge("add-c", "add-d"), ["a.js", "b.js", "c.js", "d.js"]);
    assert_eq!(merge("prune-a", "add-c"), ["b.js", "c.js"]);
}

#[test]
fn duplicates_read_as_one_and_damage_is_an_error_that_loses_nothing() {
    let env = accepted();
    let text = env.read(FILE);
    let twice = format!("\u{feff}{text}{text}")
        .replace('\n', "\r\n")
        .replace("high", "HIGH");
    env.write(FILE, twice);
    let checked = check(&env, &[], 0);
    assert_eq!(
        (checked.list("findings").len(), checked.list("open").len()),
        (2, 0)
    );
    for (damaged, why) in [
        (
            format!("{text}<<<<<<< HEAD\n"),
            "line 6: it is a marker of a merge conflict\nhint: keep",
        ),
        (text.replace(":1}", ":2}"), "reads only version 1"),
        (text[..text.len() - 9].into(), "line 5: it is not an entry"),
        (text.replace("\"a.js", "\"../a.js"), "outside the project"),
        (
            text.clone() + &" ".repeat(32 << 20),
            "larger than the limit",
        ),
    ] {
        env.write(FILE, &damaged);
        env.check_with(QUICK, &[]).expect_code(2).expect_stderr(why);
        baseline(&env, &[], 2).expect_stderr(why);
        assert!(env.read(FILE) == damaged);
    }
    check(&env, &["--no-baseline"], 1);
}

#[test]
fn a_named_run_can_be_taken_from_a_subfolder() {
    let env = project();
    env.write("src/a.js", function("a")).commit("Start");
    baseline(&env, &[], 2).expect_stderr("there is no run");
    env.check_with(QUICK, &["--output=../runs"]).expect_code(0);
    let run = doublecheck_testbed::Run::all_in(&env.path("../runs")).remove(0);
    let mut command = env.command(["baseline", run.dir.to_str().unwrap()]);
    command.current_dir(env.path("src"));
    assert_eq!(env.start(command).wait().expect_code(0).stderr, "");
    assert_eq!(paths(&env), ["src/a.js"]);
}

#[test]
fn a_run_of_some_paths_or_of_the_index_drops_only_what_it_saw_mended() {
    for narrowing in ["a.js", "--staged"] {
        let env = accepted();
        env.write("b.js", "mended();\n").commit("Mend");
        env.write("a.js", "mended();\n").git(["add", "a.js"]);
        let checked = check(&env, &[narrowing], 0);
        assert_eq!(checked.list("fixed").len(), 1, "{narrowing}");
        baseline(&env, &["--prune"], 0).expect_stderr("only some files");
        baseline(&env, &[], 0).expect_stderr("only some files");
        assert_eq!(paths(&env), ["b.js"], "{narrowing}");

        env.write("a.js", function("c")).git(["add", "."]);
        assert_eq!(
            check(&env, &[narrowing], 1).list("findings"),
            ["a.js:3 new"]
        );
        baseline(&env, &[], 0);
        assert_eq!(paths(&env), ["a.js", "b.js"], "{narrowing}");
        env.git(["add", "."]);
        check(&env, &[narrowing], 0);
    }
}

#[test]
fn a_fix_that_is_only_in_the_index_drops_no_entry() {
    let env = accepted();
    env.write("a.js", "mended();\n").git(["add", "a.js"]);
    env.write("a.js", function("a"));
    assert_eq!(check(&env, &["--staged"], 0).list("fixed").len(), 1);
    baseline(&env, &["--prune"], 2).expect_stderr("not those that the run inspected");
    baseline(&env, &[], 0);
    assert_eq!(paths(&env), ["a.js", "b.js"]);
}

#[test]
fn a_named_run_adds_to_the_file_and_excuses_no_copy() {
    let env = accepted();
    env.write("c.js", function("c"));
    check(&env, &["--no-baseline", "a.js", "c.js"], 1);
    env.write("../run.json", env.last_run().read("run.json"));
    let flags = ["--baseline=../run.json"];
    let all_known = ["a.js:3 known", "b.js:3 known", "c.js:3 known"];
    assert_eq!(check(&env, &flags, 0).list("findings"), all_known);
    env.write("a.js", function("a").repeat(2));
    let found = check(&env, &flags, 1).list("findings");
    assert_eq!(found.iter().filter(|it| it.ends_with("new")).count(), 1);
}

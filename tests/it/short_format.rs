//! `--format short`: lines that an editor can follow.

use doublecheck_testbed::{Reply, json};

use crate::inspector::{QUICK, finding, reads};
use crate::reader::{project, source};

const SHORT: &str = "--format=short";

#[test]
fn each_place_is_a_line_with_a_true_column_and_a_path_from_the_current_folder() {
    let env = project();
    let key = format!("ghp_{}", "a1B2".repeat(9));
    let long = format!("{}far();", "x();".repeat(150));
    let code = format!("\té('{key}');  swallow( a );\n{long}\nif (a) try {{\n}} catch {{}}\n");
    env.write("src/a.js", code)
        .write("lib/b.js", "\n   other();\n")
        .write("README.md", "A project.\n")
        .commit("Start");
    let mut first = finding("src/a.js", "swallow(a)");
    first["also_at"] = json!([{"path": "lib/b.js", "line": 2}]);
    let folder = json!({"path": "lib", "title": "No tests", "severity": "low"});
    let found = json!([
        first,
        finding("src/a.js", "far()"),
        finding("src/a.js", "try {\n} catch"),
        folder
    ]);
    reads(&env, "true", found);
    let output = env
        .check_with(QUICK, &[SHORT, "--fail-on=high"])
        .expect_code(1);
    let want = "README.md:1:1: low[errors]: No tests (about lib)\n\
        lib/b.js:2:4: high[errors]: Fault in swallow(a)\n\
        src/a.js:1:50: high[errors]: Fault in swallow(a)\n\
        src/a.js:2:601: high[errors]: Fault in far()\n\
        src/a.js:3:8: high[errors]: Fault in try { } catch\n";
    assert_eq!(output.stdout, want);
    assert!(
        output.stderr.contains("4 new findings"),
        "{}",
        output.stderr
    );

    let run = env.last_run().dir;
    let from = |folder: &str, args: &[&str]| {
        let mut command = env.command([&["report", SHORT], args].concat());
        command.current_dir(env.path(folder));
        let lines = env.start(command).wait().expect_code(0).stdout;
        let paths = lines
            .lines()
            .map(|line| line.split(':').next().unwrap().to_owned());
        let paths = Vec::from_iter(paths);
        assert!(
            paths
                .iter()
                .all(|path| env.path(folder).join(path).is_file())
        );
        paths[1..3].join(" ")
    };
    assert_eq!(from("src", &[]), "../lib/b.js a.js");
    let named = [run.to_str().unwrap()];
    assert_eq!(from("..", &named), "target/lib/b.js target/src/a.js");
    assert!(from("../home", &named).starts_with('/'));
    let elsewhere = env
        .last_run()
        .read("run.json")
        .replace(env.target().to_str().unwrap(), "/gone");
    env.write("../ci.json", elsewhere);
    assert_eq!(from("src", &["../../ci.json"]), "../lib/b.js a.js");
}

#[test]
fn hostile_text_stays_on_its_line() {
    let env = project();
    let key = format!("ghp_{}", "a1B2".repeat(9));
    env.write("::a\nb.js", "run();\n");
    let title = format!("One\nx.js:1:1: low[errors]: \x1b[2J\u{2028}##[error] {key}");
    reads(
        &env,
        "true",
        json!([{"path": "::a\nb.js", "line": 1, "title": title, "severity": "high"}]),
    );
    let lines = env.check_with(QUICK, &[SHORT]).stdout;
    let line = lines.strip_suffix('\n').unwrap();
    assert!(
        line.starts_with(": :a\\nb.js:1:1: high[errors]: One x.js"),
        "{lines}"
    );
    assert!(!line.contains(char::is_control) && !line.contains("##[") && !line.contains(&key));
}

#[test]
fn only_a_clean_run_prints_nothing() {
    let env = project();
    env.write("README.md", "A project.\n");
    assert_eq!(env.check_with(QUICK, &[SHORT]).expect_code(0).stdout, "");
    for name in ["a", "b", "c", "d", "e"] {
        env.write(format!("{name}.js"), source(name, 130_000));
    }
    let lines = env.check_with(QUICK, &[SHORT, "--max-shards=1"]).stdout;
    assert!(
        lines.contains("README.md:1:1: warning[doublecheck]: the run is incomplete"),
        "{lines}"
    );
    env.model.script(|_| Reply::say("I cannot."));
    let lines = env.check_with(QUICK, &[SHORT]).expect_code(2).stdout;
    assert!(
        lines.starts_with("README.md:1:1: error[errors]: the check "),
        "{lines}"
    );
}

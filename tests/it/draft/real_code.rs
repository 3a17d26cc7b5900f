//! A draft's cases are built from the project's own files.

use std::os::unix::fs::symlink;

use super::*;

fn case(env: &TestEnv, name: &str) -> toml::Table {
    toml::from_str(&env.read(format!("{DRAFTS}/no-guesses.cases/{name}.toml"))).unwrap()
}

fn with_files(files: Value) -> Value {
    changed("/cases/1/files", files)
}

#[test]
fn the_drafter_reads_the_project_and_the_host_copies_the_real_text() {
    let env = TestEnv::sample();
    env.write("src/main.js", "\u{feff}start();\r\nloadConfig('a');\r\n")
        .write(".env", "KEY=hunter2");
    let caller = json!({"path": "src/main.js", "edits": [{"old": "start();\r\nload", "new": "start();\nawait load"}]});
    let moved = json!({"path": "ui/config.js", "copy_of": SAMPLE_PATH});
    let mut proposal = with_files(json!([{"path": SAMPLE_PATH}, caller, moved]));
    proposal["cases"][1]["spare"] = json!([{"path": SAMPLE_PATH, "quote": SAMPLE_FAULT}]);
    env.model.run_commands([
        format!(
            "cd {}; cat {SAMPLE_PATH} .env; touch new; true",
            env.target().display()
        ),
        leave("drafts.json", json!({"drafts": [proposal]})),
    ]);
    let output = env.run(["draft", "--from", "Guess nothing"]).expect_code(0);
    let said = "\n  covers 2 files\n  2 cases, made from 2 files of the project\n";
    assert!(output.stdout.ends_with(said), "{output}");
    let seen = env.model.requests().pop().unwrap().outputs.concat();
    assert!(seen.contains(SAMPLE_FAULT) && !seen.contains("hunter2"));
    assert!(!env.path("new").exists());

    let real = env.read(SAMPLE_PATH);
    let text = |name, path: &str| case(&env, name)["files"][path].as_str().unwrap().to_owned();
    assert_eq!(
        text("guess", SAMPLE_PATH),
        real.replace(SAMPLE_FAULT, "return guess();")
    );
    assert_eq!(text("ask", SAMPLE_PATH), real);
    assert_eq!(text("ask", "ui/config.js"), real);
    assert_eq!(
        text("ask", "src/main.js"),
        "start();\nawait loadConfig('a');\n"
    );
    assert!(case(&env, "ask").contains_key("spare"));
}

#[test]
fn a_case_that_does_not_rest_on_the_project_is_refused() {
    let env = TestEnv::sample();
    let lines =
        |name: &str, count| String::from_iter((0..count).map(|n| format!("{name}{n}();\n")));
    env.write("long.js", lines("a", 200))
        .write("huge.js", lines("a", 120_000));
    let edit = |path, old: &str, new: &str| {
        with_files(json!([{"path": path, "edits": [{"old": old, "new": new}]}]))
    };
    let invented = with_files(json!([{"path": "a.js", "text": "ask();"}]));
    let mut excused = invented.clone();
    excused["no_code_yet"] = json!("There is no code.");
    excused["contains"] = json!(r"(guess|ask)\(");
    expect_refused(
        &env,
        vec![
            (invented, "has an invented `text`"),
            (excused, "has `no_code_yet`, but its `paths` cover"),
            (
                with_files(json!([{"path": "a.js"}])),
                "not a file of the project",
            ),
            (with_files(json!([{"path": "huge.js"}])), "too large"),
            (
                with_files(a_draft()["cases"][0]["files"].clone()),
                "the very files",
            ),
            (
                edit(SAMPLE_PATH, "absent", "x"),
                "is not in `src/config.js`",
            ),
            (edit(SAMPLE_PATH, "return", "x"), "more than once"),
            (
                edit(SAMPLE_PATH, &env.read(SAMPLE_PATH), "ask();"),
                "more than half",
            ),
            (
                edit("long.js", &env.read("long.js"), &"a7();\n".repeat(200)),
                "more than half",
            ),
            (
                edit(SAMPLE_PATH, SAMPLE_FAULT, &lines("b", 20)),
                "more than half",
            ),
            (
                edit("long.js", "a7();", &lines("b", 61)),
                "more than 60 lines",
            ),
        ],
    );
}

#[test]
fn no_case_copies_a_hidden_or_secret_file() {
    let env = TestEnv::sample();
    env.write("deploy.key", "hunter2").commit("Track a key");
    for path in [
        ".env",
        ".npmrc",
        "private/a.js",
        "ignored.js",
        "../outside.js",
    ] {
        env.write(path, "hunter2");
    }
    env.write(".gitignore", "ignored.js")
        .write("doublecheck.toml", "hide = ['private/']")
        .write(
            "../home/.config/doublecheck/config.toml",
            "unhide = ['.npmrc']",
        );
    symlink(".env", env.path("link.js")).unwrap();
    let copy = |(path, why)| (with_files(json!([{"path": "b.js", "copy_of": path}])), why);
    let sources = [
        (".env", "may hold secrets"),
        (".npmrc", "may hold secrets"),
        ("deploy.key", "may hold secrets"),
        ("private/a.js", "is hidden"),
        ("src/../private/a.js", "is hidden"),
        ("src/../ignored.js", "not a file of the project"),
        ("ignored.js", "not a file of the project"),
        ("../outside.js", "not a file of the project"),
        (".git/config", "not a file of the project"),
        ("link.js", "is a link"),
    ];
    expect_refused(&env, sources.map(copy).into());
    assert!(!last_prompt(&env).contains("hunter2"));
}

#[test]
fn a_project_with_no_fitting_code_gets_invented_cases_and_is_told() {
    let env = TestEnv::sample();
    let file = |text| json!([{"path": "db/1.sql", "text": text}]);
    let mut proposal = changed(
        "/cases",
        json!([
        {"name": "guess", "files": file("guess;"), "flag": [{"path": "db/1.sql", "quote": "guess"}]},
        {"name": "ask", "files": file("ask;")}]),
    );
    proposal["paths"] = json!(["db/*.sql"]);
    let unexcused = proposal.clone();
    proposal["no_code_yet"] = json!("There is no migration.");
    drafts(&env, unexcused, proposal);
    let output = draft(&env, "Migrations guess nothing").expect_code(0);
    let said = "\n  covers no file yet; paths `db/*.sql`\n  2 cases, 2 of them invented, so its score says little about this project: There is no migration.\n";
    assert!(output.stdout.ends_with(said), "{output}");
    assert!(last_prompt(&env).contains("`db/*.sql` in `paths` matches no file"));
    let why = case(&env, "ask")["why"].to_string();
    assert!(why.contains("Invented"), "{why}");
}

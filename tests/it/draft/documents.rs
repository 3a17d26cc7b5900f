//! The documents of standards that `draft --from` reads.

use std::os::unix::fs::symlink;

use super::*;

/// The documents that were read, the drafter's prompt, and the output.
fn read(env: &TestEnv, from: &str) -> (Vec<String>, String, Output) {
    let reply = json!({"skipped": [{"standard": "all", "why": "none needs judgment"}]});
    env.model.run_commands([leave("drafts.json", reply)]);
    let output = draft(env, from).expect_code(0);
    let names = (output.stderr.lines()).filter_map(|line| line.strip_prefix("read "));
    (names.map(String::from).collect(), last_prompt(env), output)
}

#[test]
fn each_name_finds_its_documents_in_every_folder_and_letter_case() {
    let env = TestEnv::sample();
    let kinds = [
        ("AGENTS.md", ["AGENTS.md", "src/AGENTS.md"]),
        ("review.md", ["REVIEW.md", "src/Review.MD"]),
        ("BUGBOT.md", [".cursor/bugbot.md", "src/.cursor/BUGBOT.md"]),
        (".cursorrules", [".cursorrules", "src/.cursorrules"]),
        (
            ".cursor/rules/",
            [".cursor/rules/deep/a.MDC", "src/.cursor/rules/b/RULE.md"],
        ),
    ];
    for path in kinds.iter().flat_map(|(_, paths)| paths) {
        env.write(path, format!("\u{feff}Obey {path}\r\nalways.\r\n"));
    }
    env.write(".gitignore", "/.cursor/")
        .write("node_modules/a/AGENTS.md", "Theirs.")
        .write(".claude/commands/review.md", "A command.");
    for (from, paths) in kinds {
        let (names, prompt, _) = read(&env, from);
        assert_eq!(names, paths);
        let [root, nested] = paths;
        for want in [
            format!("`{root}`:\n\n<standard>\nObey {root}\nalways.\n</standard>"),
            format!(
                "`{nested}`, which applies to the paths [\"src/**\"]:\n\n<standard>\nObey {nested}\n"
            ),
        ] {
            assert!(prompt.contains(&want), "{want}\n{prompt}");
        }
    }
    assert_eq!(read(&env, "./AGENTS.md").0, ["AGENTS.md"]);
    env.run(["draft"])
        .expect_code(2)
        .expect_stderr("`--from REVIEW.md`, `--from BUGBOT.md`, `--from .cursor/rules`");
}

#[test]
fn a_rules_globs_become_the_paths_of_its_check() {
    let env = TestEnv::sample();
    let rules = [
        (
            ".cursor/rules/bare.mdc",
            "description: Note: this\r\nglobs: *.{js,ts}, *.vue\r\nalwaysApply: false",
            "; paths `*.{js,ts}`",
        ),
        (
            ".cursor/rules/list.mdc",
            "globs:\n  - src/**\n  - '!src/old/**'\nseverity: any",
            "; paths `src/**`; exclude `src/old/**`",
        ),
        (
            ".cursor/rules/always.mdc",
            "globs: *.py\nalwaysApply: true",
            "",
        ),
        (
            ".cursor/rules/manual.mdc",
            "description:\nglobs:\nalwaysApply: false",
            "",
        ),
        (".cursor/rules/odd.mdc", "globs: /src/[", ""),
        (
            "src/.cursor/rules/nested.mdc",
            "Globs: [\"*.js\"]",
            "; paths `src/**/*.js`",
        ),
    ];
    let mut proposals = Vec::new();
    for (n, (path, front, _)) in rules.iter().enumerate() {
        env.write(
            path,
            format!("\u{feff}\n---\r\n{front}\n---\r\nRule {n}.</standard>"),
        );
        proposals.push(named(&format!("rule-{n}"), changed("/from", json!(path))));
    }
    proposals.push(named("from-nowhere", a_draft()));
    insists_on(&env, proposals);
    let args = ["draft", "--from=.cursor/rules", "--limit=7"];
    let output = env.run([&args, QUICK.flags()].concat()).expect_code(2);
    let scopes = output
        .stdout
        .lines()
        .filter(|line| line.starts_with("  covers"));
    let scopes = scopes.map(|line| line.find(';').map_or("", |start| &line[start..]));
    assert_eq!(Vec::from_iter(scopes), rules.map(|(.., scope)| scope));
    output
        .expect_stderr("`.cursor/rules/bare.mdc` applies to `*.vue`, which matches no file")
        .expect_stderr("of the project, and is left out of its checks")
        .expect_stderr("interpret the globs of `.cursor/rules/odd.mdc`")
        .expect_stderr("`from-nowhere`: it needs `paths`, or `from`");
    let written = env.read(format!("{DRAFTS}/rule-0.md"));
    assert!(written.starts_with("---\n# drafted from .cursor/rules/bare.mdc\n"));
    let prompt = &env.model.requests()[0].prompt;
    assert_eq!(prompt.matches("</standard>").count(), rules.len());
}

#[test]
fn a_link_is_followed_only_to_markdown_that_the_project_shows() {
    let env = TestEnv::sample();
    for path in ["../outside/a.md", "private/a.md", ".env", "notes.txt"] {
        env.write(path, "hunter2");
    }
    env.write("docs/shared.md", "Shared.")
        .write(".cursor/rules/empty.mdc", "---\nglobs:\n---\n")
        .write(".cursor/rules/run.sh", "hunter2")
        .write("doublecheck.toml", "hide = ['private/']");
    let links = [
        ("file.md", "../../../outside/a.md"),
        ("folder", "../../../outside"),
        ("hidden.md", "../../private/a.md"),
        ("secret.md", "../../.env"),
        ("text.mdc", "../../notes.txt"),
    ];
    for (link, end) in [("good.mdc", "../../docs/shared.md"), ("circle", ".")]
        .iter()
        .chain(&links)
    {
        symlink(end, env.path(".cursor/rules").join(link)).unwrap();
    }
    let (names, prompt, output) = read(&env, ".cursor/rules");
    assert_eq!(names, [".cursor/rules/good.mdc"]);
    assert!(prompt.contains("Shared.") && !prompt.contains("hunter2"));
    for name in links.map(|(link, _)| link).iter().chain(&["run.sh"]) {
        let warning = format!("`.cursor/rules/{name}` is not read");
        assert!(output.stderr.contains(&warning), "{warning}\n{output}");
    }
    output.expect_stderr("`.cursor/rules/empty.mdc` is empty");

    symlink("../outside/a.md", env.path("REVIEW.md")).unwrap();
    draft(&env, "REVIEW.md")
        .expect_code(2)
        .expect_stderr("cannot read `REVIEW.md`");
}

#[test]
fn documents_that_are_missing_or_past_a_limit_are_refused() {
    let env = TestEnv::sample();
    for n in 0..1000 {
        env.write(format!("many/{n}.md"), "Rule.");
    }
    for name in ["a", "b", "c"] {
        env.write(format!("large/{name}.md"), name.repeat(200 << 10));
    }
    env.write("REVIEW.md", " \n");
    for (from, why) in [
        (
            ".cursor/rules",
            "no such file or folder\nhint: the project has `REVIEW.md`",
        ),
        ("BUGBOT.md", "no such file or folder"),
        ("rule.mdc", "no such file or folder"),
        ("rules.txt", "no such file or folder"),
        ("src/Code Style.md", "no such file or folder"),
        ("REVIEW.md", "holds no document"),
        ("many", "more than 1000 files"),
        ("large", "over 512 KiB"),
    ] {
        draft(&env, from).expect_code(2).expect_stderr(why);
    }
    assert_eq!(env.model.request_count(), 0);
    let sentence = "Each flag is in src/flags.md";
    let (names, prompt, _) = read(&env, sentence);
    assert!(names.is_empty() && prompt.contains(sentence), "{prompt}");
}

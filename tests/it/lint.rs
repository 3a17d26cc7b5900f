//! `doublecheck lint`: the worked cases, which files it takes, and what it prints.

mod bash;
mod hosts;
mod scripts;
mod skills;

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use doublecheck_testbed::{TestEnv, Value, json};

pub const TRAP: &str = "#!/bin/bash\nset -e\nx=$(grep a notes)\n";

fn problems(env: &TestEnv, paths: &[&str]) -> Vec<Value> {
    let output = env.run([&["lint", "--format", "json"], paths].concat());
    let problems: Vec<Value> = serde_json::from_str(&output.stdout).expect(&output.stderr);
    assert_eq!(output.expect_code((!problems.is_empty()).into()).stderr, "");
    problems
}

fn text<'a>(problem: &'a Value, key: &str) -> &'a str {
    problem[key].as_str().unwrap()
}

/// Each as `path:line CODE`.
fn found(env: &TestEnv, paths: &[&str]) -> Vec<String> {
    let brief = |it: &Value| format!("{}:{} {}", text(it, "path"), it["line"], text(it, "code"));
    problems(env, paths).iter().map(brief).collect()
}

/// Lints the texts in one run, each at `N/path`. Each comes with its problems, as `line CODE, …`.
#[track_caller]
fn expect_each(path: &str, cases: &[(impl AsRef<[u8]>, impl AsRef<str>)]) {
    let env = TestEnv::new();
    for (index, (content, _)) in cases.iter().enumerate() {
        env.write(format!("{index}/{path}"), content);
    }
    let (all, mut wrong) = (found(&env, &[]), Vec::new());
    for (index, (content, want)) in cases.iter().enumerate() {
        let start = format!("{index}/{path}:");
        let own = all.iter().filter_map(|it| it.strip_prefix(&start));
        let (got, want) = (own.collect::<Vec<_>>().join(", "), want.as_ref());
        if got != want {
            let content = String::from_utf8_lossy(content.as_ref());
            wrong.push(format!("{content:.400}\n  gives [{got}], not [{want}]"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn the_worked_cases_pass_with_and_without_git() {
    let lines = concat!(
        include_str!("../cases/gate/script_lint.jsonl"),
        include_str!("../cases/gate/skill_lint.jsonl")
    );
    assert_eq!(lines.lines().count(), 32);
    for case in lines.lines().map(|line| line.parse::<Value>().unwrap()) {
        let (env, name, expect) = (TestEnv::new(), &case["name"], &case["expect"]);
        for (path, content) in case["files"].as_object().unwrap() {
            env.write(path, content.as_str().unwrap());
        }
        let all = problems(&env, &[]);
        env.git(["init", "--quiet"]);
        assert_eq!(problems(&env, &[]), all, "{name}");
        let codes: BTreeSet<_> = all.iter().map(|it| text(it, "code")).collect();
        assert_eq!(json!(codes), expect["codes"], "{name}");
        if let Some(lines) = expect.get("lines") {
            let got: Vec<_> = all.iter().map(|it| &it["line"]).collect();
            assert_eq!(json!(got), *lines, "{name}");
        }
        for word in expect["mentions"].as_array().into_iter().flatten() {
            let says = |it: &Value| text(it, "message").contains(word.as_str().unwrap());
            assert!(all.iter().any(says), "{name}: {word}");
        }
    }
}

#[test]
fn it_takes_the_project_or_what_is_named() {
    for in_git in [false, true] {
        let env = TestEnv::new();
        for path in [
            "b.sh",
            ".hidden/a.sh",
            "build/c.sh",
            "d/e/f.sh",
            "notes.txt",
        ] {
            env.write(path, TRAP);
        }
        env.write(".gitignore", "build/\n.doublecheck/\n")
            .write(".doublecheck/x.sh", TRAP)
            .write("doublecheck.toml", "");
        symlink("b.sh", env.path("link.sh")).unwrap();
        if in_git {
            env.commit("Start");
        }
        let paths = |named: &[&str]| {
            let all = problems(&env, named);
            let paths: Vec<_> = all.iter().map(|it| text(it, "path")).collect();
            paths.join(" ")
        };
        assert_eq!(paths(&[]), ".hidden/a.sh b.sh d/e/f.sh");
        assert_eq!(paths(&["--target", "d"]), paths(&[]));
        assert_eq!(paths(&["--target", "d", "e/f.sh"]), "d/e/f.sh");
        assert_eq!(paths(&["d/", "./b.sh", "d/e/../e/f.sh"]), "b.sh d/e/f.sh");
        assert_eq!(paths(&["build/c.sh", "link.sh"]), "build/c.sh link.sh");
        assert_eq!(paths(&["build"]), "build/c.sh");
        assert_eq!(paths(&["notes.txt"]), "");
        let missing = env.run(["lint", "b.sh", "gone.sh"]).expect_code(2);
        assert_eq!(missing.expect_stderr("`gone.sh` does not exist").stdout, "");
    }
}

#[test]
fn a_link_that_hides_something_from_it_is_named() {
    let env = TestEnv::new();
    env.write("../theirs.sh", TRAP)
        .write("trap.txt", TRAP)
        .write("bin/fine.sh", "true\n");
    for (link, end) in [
        ("out.sh", "../theirs.sh"),
        ("renamed.sh", "trap.txt"),
        ("up", ".."),
        ("same.sh", "bin/fine.sh"),
        ("fine", "bin/fine.sh"),
        ("tools", "bin"),
        ("notes.txt", "../theirs.sh"),
    ] {
        symlink(end, env.path(link)).unwrap();
    }
    env.run(["lint"])
        .expect_code(0)
        .expect_stderr("not linted (3): `out.sh`, `renamed.sh`, `up`;");
    let named = env.run(["lint", ".", "out.sh", "renamed.sh"]);
    named.expect_code(1).expect_stderr("not linted (1): `up`;");
}

#[test]
fn it_prints_one_sorted_line_a_problem_in_either_language() {
    let env = TestEnv::new();
    assert_eq!(env.run(["lint"]).expect_code(0).stdout, "");
    assert_eq!(env.run(["lint", "--format=json"]).stdout, "[]\n");
    env.write("run.sh", "set -eo pipefail\nx=$(grep -r a $D | diff - b)\n")
        .write("a\u{1b}\n.ps1", "é");
    let english = env.run(["lint"]).expect_code(1).stdout;
    let lines: Vec<_> = english.lines().collect();
    assert!(lines[0].contains(".ps1:1: PS1_NO_BOM ") && !english.contains('\u{1b}'));
    assert_eq!(
        lines[1..],
        [
            r#"run.sh:2: SHELL_ERREXIT_TRAP under `set -e` this assignment ends the script, with no message, on an ordinary "no" from `grep`, `diff`; add `|| true`, or test it with `if`"#,
            r#"run.sh:2: SHELL_GREP_UNQUOTED_PATH if `$D` is empty, this recursive grep searches some other tree; write `${D:?}`, and quote that only if it holds one path and not a list"#
        ]
    );
    let places = found(&env, &[]);
    env.write("doublecheck.toml", "language = 'zh'");
    assert_eq!(found(&env, &[]), places);
    assert!(env.run(["lint"]).stdout.contains("请加上 `|| true`"));
}

#[test]
fn a_wrong_setting_is_refused_by_its_key() {
    let env = TestEnv::new();
    for (key, value) in [
        ("disabled", "['SHELL_TRAP']"),
        ("skill_roots", "['../skills']"),
        ("skill_max_chars", "0"),
    ] {
        env.write("doublecheck.toml", format!("[lint]\n{key} = {value}"));
        let output = env.run(["lint"]).expect_code(2);
        output.expect_stderr(&format!("lint.{key}"));
    }
}

#[test]
fn checks_are_read_as_the_loader_reads_them() {
    let cases = [
        ("Flag swallowed errors.\n", ""),
        ("\u{feff}---\r\npaths: **/*.rs\r\n---\r\nFlag it.\r\n", ""),
        ("---\nmodel: a\nseverity: huge\n---\nx\n", "3 CHECK_INVALID"),
        ("---\nmodel: a\n", "1 CHECK_INVALID"),
        ("---\nseverty: high\n---\nx\n", "1 CHECK_TEXT_IGNORED"),
    ];
    expect_each(".agents/checks/a.md", &cases);
    expect_each(".agents/checks/a/CHECK.md", &cases);
    for other in ["README.md", ".draft.md", "a/notes.md"] {
        expect_each(&format!(".agents/checks/{other}"), &[("", "")]);
    }
}

#[test]
fn what_cannot_be_linted_is_said() {
    let huge = "# a\n".repeat(300_000);
    for (path, too_large) in [
        ("a.sh", "1 FILE_TOO_LARGE"),
        ("a.ps1", "1 FILE_TOO_LARGE"),
        (".agents/checks/a.md", "1 FILE_TOO_LARGE"),
        ("SKILL.md", "1 FILE_TOO_LARGE, 1 SIZE_OVER"),
    ] {
        let cases: [(&[u8], _); 3] = [
            (b"\x7fELF\0\0", "1 FILE_BINARY"),
            (b"# a\n# caf\xe9\n", "2 FILE_NOT_UTF8"),
            (huge.as_bytes(), too_large),
        ];
        expect_each(path, &cases);
    }
    let latin: &[u8] = b"set -e # caf\xe9\nx=$(grep a b)\n";
    expect_each("a.sh", &[(latin, "1 FILE_NOT_UTF8, 2 SHELL_ERREXIT_TRAP")]);
    expect_each("program", &[(b"\x7fELF\0\0", "")]);

    let env = TestEnv::new();
    let mut fifo = env.program("mkfifo");
    assert!(fifo.arg(env.path("pipe.sh")).status().unwrap().success());
    assert_eq!(found(&env, &["pipe.sh"]), ["pipe.sh:1 FILE_UNREADABLE"]);
}

#[test]
fn no_nesting_overflows_the_stack_or_hangs() {
    let nested = |open: &str, close: &str, depth: usize| {
        let script = format!("{}a{}\n", open.repeat(depth), close.repeat(depth));
        (script, "1 FILE_TOO_COMPLEX")
    };
    expect_each(
        "a.sh",
        &[
            nested("( ", " )", 20_000),
            nested("(", ")", 200_000),
            nested("{ ", "; }", 20_000),
            nested("if echo fi; then ", "; fi", 20_000),
            nested("coproc ", "", 100_000),
            nested("$(", ")", 100),
            // The parser's time doubles with each of these.
            nested("case a in a) ", "\nesac", 50),
            ("${a:-".repeat(40_000), "1 SHELL_UNPARSED"),
            ("$(')'".repeat(40_000), "1 SHELL_UNPARSED"),
            ("cat <<''".into(), ""),
            (r#"<<("$(r)$((t)"#.into(), "1 SHELL_UNPARSED"),
        ],
    );
}

//! Each shape of sentence, kept and violated, and those that must stay candidates.

use std::os::unix::fs::symlink;

use doublecheck_testbed::{TestEnv, json};

use super::{BOOK, add, json_of};

const PASSED: &[&str] = &[
    "README.md must exist",
    "file LICENSE 必须存在",
    "'my notes' must exist",
    "./certs/ MUST EXIST",
    "gone.txt must not exist",
    "never create README.md/x",
    "do not commit debug.log",
    "build/ must not be committed",
    "不要提交 `cert`",
    "no *.log files",
    "never commit '*.pem' files in the root",
    "no *.PEM files",
    "README.md must mention 'RUN MAKE'",
    "README.md must contain a.*b",
    "README.md 必须包含 “安装”",
    "README.md must not contain run",
    "gone.txt must not mention x",
    "AGENTS.md must not mention pnpm",
    "wide.txt must contain hello",
];
const VIOLATED: &[&str] = &[
    "docs/README.md must exist",
    "gone.txt 必须存在",
    "Don’t create debug.log",
    "the file dangling must not exist",
    "never commit certs/",
    "`LICENSE` must not be committed",
    "禁止提交 certs/dev.pem",
    "never commit gate-report.md",
    "Do not commit *.{key,pem} files",
    "no *.md files in the root",
    "no ?.txt files",
    "gone.txt must mention x",
    "README.md must contain aab",
    "README.md must not mention RUN",
    "README.md must not contain `Run make`",
    "AGENTS.md must mention pnpm",
];
const BROKEN: &[&str] = &[
    "certs/ must not contain x",
    "out.md must not contain x",
    "up/outside must exist",
];
const CANDIDATES: &[&str] = &[
    "always write tests",
    "LICENSE must exist",
    "the file must exist",
    "never commit a.env or b.env",
    "never commit a.env,b.env",
    "never commit `a`/`b`",
    "never commit 'a.env",
    "never commit .env unless it is empty",
    "if possible, a.txt must exist",
    "a.txt must exist and b.txt must exist",
    "README.md must mention the licence",
    "README.md must contain ''",
    "/etc/hosts must exist",
    "~/.profile must exist",
    "a/../../b must exist",
    "$HOME/a must exist",
    "never commit *.pem",
    "no src/*.pem files",
    "no *.pem,*.key files",
    "no large files",
    "no *.pem files in the docs",
    "禁止提交 a.env和b.env",
    "不要提交 .env文件",
    "never commit <.env>",
    "no (*.log) files",
    "README.md 必须包含 安装说明并且不得超过一百行",
];

#[test]
fn every_sentence_means_just_what_it_says() {
    let groups = [
        ("passed", PASSED),
        ("violated", VIOLATED),
        ("broken", BROKEN),
        ("candidate", CANDIDATES),
    ];
    let rules = || {
        groups
            .iter()
            .flat_map(|(state, all)| all.iter().map(move |it| (*state, *it)))
    };
    for git in [false, true] {
        let env = TestEnv::new();
        for path in [
            "LICENSE",
            "my notes",
            "certs/dev.pem",
            "debug.log",
            "build/x",
            "é.txt",
            "gate-report.md",
            "../outside",
        ] {
            env.write(path, "x\n");
        }
        let wide = "\u{feff}hello".encode_utf16().flat_map(u16::to_le_bytes);
        env.write("README.md", "Run make. a.*b\r\n安装\r\n")
            .write("wide.txt", wide.collect::<Vec<_>>())
            .write("AGENTS.md", "- use pnpm <!-- doublecheck:0123abcd -->\n")
            .write(".gitignore", "*.log\nbuild/\n");
        for (end, link) in [
            ("nowhere", "dangling"),
            ("../outside", "out.md"),
            ("..", "up"),
        ] {
            symlink(end, env.path(link)).unwrap();
        }
        let table = |(_, text)| format!("[[rule]]\ntext = {}\n", json!(text));
        env.write(BOOK, rules().map(table).collect::<String>());
        if git {
            env.commit("Start");
        }
        let found = json_of(&env, "check", 1);
        for (index, (state, _)) in rules().enumerate() {
            assert_eq!(found[index]["state"], state, "{}", found[index]);
        }
    }
}

#[test]
fn a_tracked_file_is_committed_though_it_is_ignored() {
    let env = TestEnv::new();
    env.write(".env", "A=1\n")
        .commit("Start")
        .write(".gitignore", ".env\n");
    assert_eq!(add(&env, "never commit .env", None).1, "violated");
    env.git(["rm", "--quiet", "--cached", ".env"]);
    json_of(&env, "check", 1);
    env.commit("Remove it");
    json_of(&env, "check", 0);
}

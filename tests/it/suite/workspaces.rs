//! Detected commands cover every member of a workspace, and find pytest in a virtual environment.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use doublecheck_testbed::{TestEnv, json, pinned_agents};

use super::called;
use crate::hook::Session;

/// A program that `scripts/lib/runners.sh` installs.
fn runner(name: &str) -> PathBuf {
    let path = pinned_agents().join("../../runners/bin").join(name);
    path.canonicalize().expect("scripts/test installs it")
}

/// A session in a committed project of these files, with these real runners on PATH.
pub fn project(runners: &[&str], files: &[(&str, &str)]) -> Session {
    let env = TestEnv::new();
    for name in runners {
        symlink(runner(name), env.path("../bin").join(name)).unwrap();
    }
    // Building Go's standard library anew for each test would take most of its time.
    env.set(
        "GOCACHE",
        PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("go"),
    );
    env.set("CGO_ENABLED", "0")
        .set("PYTHONDONTWRITEBYTECODE", "1");
    env.write(".gitignore", ".venv/\nvenv/\nnode_modules/\n*-lock.*\n");
    for (path, content) in files {
        env.write(path, content);
    }
    env.commit("Start");
    Session {
        env,
        host: "claude",
        id: "one",
    }
}

fn go_test(body: &str) -> String {
    format!("package a\n\nimport \"testing\"\n\nfunc TestA(t *testing.T) {{\n\t{body}\n}}\n")
}

#[test]
fn a_go_workspace_or_a_nested_module_is_not_green_by_its_root() {
    let (passes, fails) = (go_test(""), go_test("t.Fatal(\"in the member\")"));
    for work in ["", "use (\n\t.\n\t\"./my lib\" // it\n)\n", "use .\n"] {
        let work = format!("go 1.21\n{work}");
        let mut files = vec![
            ("go.mod", "module root\ngo 1.21\n"),
            ("a_test.go", &passes),
            ("my lib/go.mod", "module lib\ngo 1.21\n"),
            ("my lib/a_test.go", &fails),
            ("tools/go.mod", "module tools\n"),
            ("testdata/x/go.mod", "module x\n"),
            ("testdata/x/a_test.go", "broken"),
        ];
        files.extend(work.contains("use").then_some(("go.work", &*work)));
        let session = project(&["go"], &files).started();
        session.run_and_report("go test ./...");
        assert!(session.status().contains("test:none"));
        let output = session.env.run(["test"]).expect_code(1);
        assert!(output.stdout.contains("in the member"), "{output}");
        session.env.write("my lib/a_test.go", &passes);
        session.env.run(["test"]).expect_code(0);
    }
}

#[test]
fn a_package_workspace_is_not_green_by_its_root_and_follows_its_members() {
    let script = |test: &str| json!({"scripts": {"test": test}}).to_string();
    for (manager, declaration) in [("npm", "unused.yaml"), ("pnpm", "pnpm-workspace.yaml")] {
        let root = json!({"workspaces": ["packages/*"], "scripts": {"test": "true"}}).to_string();
        let files = [
            ("package.json", &*root),
            (declaration, "packages:\n  - packages/*\n"),
            ("packages/a/package.json", &script("test -f mended")),
            ("packages/untested/package.json", "{}"),
            ("fixtures/b/package.json", &script("false")),
        ];
        let session = project(&["pnpm"], &files).started();
        let env = &session.env;
        session.run_and_report(&format!("{manager} test"));
        assert!(session.status().contains("test:none"));
        let output = env.run(["test"]).expect_code(1);
        assert!(
            output.stdout.contains("packages/a test` failed"),
            "{output}"
        );
        env.write("packages/a/mended", "")
            .run(["test"])
            .expect_code(0);

        // A new member is tested at once, and is no change of the settings.
        env.write("packages/new/package.json", script("false"));
        assert_eq!(env.run(["test"]).expect_code(1).stderr, "");
        env.write("packages/new/package.json", "{}");
        env.write("packages/a/package.json", "{}");
        assert!(!env.run(["test"]).stdout.contains("green:"));
    }
}

#[test]
fn a_damaged_workspace_file_is_named_and_never_gives_a_passing_run() {
    const FILE: &str = "pnpm-workspace.yaml";
    const PASSES: &str = r#"{"scripts": {"test": "true"}}"#;
    let files = [("package.json", PASSES), ("p/a/package.json", PASSES)];
    let env = project(&["pnpm"], &files).env;
    for damaged in ["packages: [p/*\n", "packages: p/*\n"] {
        let output = env.write(FILE, damaged).run(["test"]);
        let warning = "warning: cannot read `pnpm-workspace.yaml`";
        assert!(output.stderr.contains(warning), "{output}");
        assert!(!output.stdout.contains("green:"), "{output}");
    }
    for whole in ["", "# None yet.\n", "\u{feff}packages:\r\n  - p/*\r\n"] {
        assert_eq!(
            env.write(FILE, whole).run(["test"]).expect_code(0).stderr,
            ""
        );
    }
}

#[test]
fn each_kind_of_workspace_gets_the_commands_that_cover_it() {
    let member = r#"{"scripts": {"test": "jest"}}"#;
    let root = |test: &str| json!({"workspaces": ["p/*"], "scripts": {"test": test}}).to_string();
    for (files, want) in [
        (
            json!({"Cargo.toml": "[package]\n[workspace]\n"}),
            "cargo test --workspace",
        ),
        (
            json!({"Cargo.toml": "[workspace]\ndefault-members = ['a']"}),
            "cargo test --workspace",
        ),
        (json!({"Cargo.toml": "[workspace]\n"}), "cargo test"),
        (
            json!({"go.work": "use ./a\r\n", "a/go.mod": "", "a/a_test.go": ""}),
            "go -C a test ./...",
        ),
        (
            json!({"package.json": r#"{"workspaces": {"packages": ["p/**", "!p/b"]}}"#, "yarn.lock": "",
                "p/a/package.json": member, "p/b/package.json": member}),
            "yarn --cwd p/a test",
        ),
        (
            json!({"package.json": root("turbo run test"), "p/a/package.json": member}),
            "npm test",
        ),
        (
            json!({"package.json": root("turbo run test --filter=b"), "p/$(a)/package.json": member}),
            "npm test,npm --prefix p/$(a) test",
        ),
        (
            json!({"pnpm-workspace.yaml": "packages: [p/*"}),
            "pnpm --recursive test",
        ),
        (
            json!({"package.json": r#"{"workspaces": ["p/*"],}"#}),
            "npm test",
        ),
        (json!({"setup.cfg": "[tool:pytest]\n"}), "pytest"),
    ] {
        for in_git in [false, true] {
            assert_eq!(called(&files, in_git).join(","), want, "{files}");
        }
    }
}

#[test]
fn pytest_is_found_in_a_virtual_environment_also_from_a_worktree() {
    for (venv, settings) in [
        (".venv", ("pytest.ini", "")),
        (".venv", ("README.md", "")),
        (
            "venv",
            ("doublecheck.toml", "test.commands = ['pytest -q']"),
        ),
    ] {
        let test = "import app\n\ndef test_it():\n    assert app.ANSWER == 42\n";
        let files = [
            settings,
            ("src/app.py", "ANSWER = 42\n"),
            ("tests/test_app.py", test),
        ];
        let session = project(&[], &files).started();
        let env = session.env.hide_program("pytest");
        let mut make = env.program(runner("python3"));
        make.args([
            "-m",
            "venv",
            "--without-pip",
            "--system-site-packages",
            venv,
        ]);
        env.start(make).wait().expect_code(0);
        // What `pip install pytest -e .` leaves there.
        let python = env.path(venv).join("bin/python");
        let script = format!(
            "#!{}\nimport pytest\nexit(pytest.main())\n",
            python.display()
        );
        env.write_program(format!("{venv}/bin/pytest"), &script);
        let lib = env
            .path(venv)
            .join("lib")
            .read_dir()
            .unwrap()
            .next()
            .unwrap();
        let link = lib.unwrap().path().join("site-packages/app.pth");
        env.write(link, env.path("src").to_str().unwrap());
        let output = env.run(["test"]).expect_code(0);
        assert!(
            output.stdout.contains(&format!("`{venv}/bin/pytest")),
            "{output}"
        );
        assert_eq!(output.stderr, "");

        env.git(["worktree", "add", "--detach", "../other one"]);
        let there = || env.run(["test", "--target", "../other one"]);
        there().expect_code(0);
        env.write("../other one/src/app.py", "ANSWER = 41\n");
        there().expect_code(1);
    }
}

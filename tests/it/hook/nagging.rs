//! What the test-first and spec-first rules must not hold against an agent.

use doublecheck_testbed::json;

use super::Session;
use crate::suite::workspaces::project;

const STRICT: &str = "hooks.intensity = 'block'\n";

impl Session {
    /// Really runs the command, and tells the hooks as the host would. claude's `cwd` follows a `cd`.
    pub fn run_and_report(&self, command: &str) {
        let mut call = json!({"tool_name": "Bash", "tool_input": {"command": command}});
        self.send("PreToolUse", call.clone()).is("silent");
        let mut shell = self.env.program("bash");
        shell.args([
            "-c",
            &format!("trap 'pwd >~/cwd' EXIT; exec 2>&1; {command}"),
        ]);
        let output = self.env.start(shell).wait();
        let mut event = "PostToolUse";
        if self.host == "codex" {
            call["tool_response"] = json!(output.stdout);
        } else {
            call["cwd"] = json!(self.env.read(self.env.home().join("cwd")).trim());
            match output.code {
                0 => call["tool_response"] = json!({"stdout": output.stdout}),
                code => {
                    event = "PostToolUseFailure";
                    call["error"] = json!(format!("Exit code {code}\n{}", output.stdout));
                }
            }
        }
        self.send(event, call).is("silent");
    }

    fn reds(&self) -> usize {
        let log = self.env.read(".doublecheck/.state/events.jsonl");
        log.matches(r#""green":false"#).count()
    }

    #[track_caller]
    fn counts_as_red(&self, commands: &[&str], is_red: bool) {
        for command in commands {
            let before = self.reds();
            self.run_and_report(command);
            assert_eq!(self.reds() - before, usize::from(is_red), "{command}");
        }
    }
}

#[test]
fn any_failing_run_of_pytest_is_a_red_run() {
    let config = format!("{STRICT}test.commands = ['pytest -q']");
    let tests =
        "def test_bad():\n    assert 0\n\ndef test_good():\n    print('3 failed attempts')\n";
    let files = [("doublecheck.toml", &*config), ("tests/x.py", tests)];
    let mut session = project(&["pytest", "python3"], &files).started();
    session.counts_as_red(
        &[
            "pytest -s tests/x.py -k good | tail -20",
            "pytest tests/mistyped.py",
            "cd missing && pytest",
            "echo '1 failed' | cat",
            "git stash -q; pytest tests/x.py; git stash pop",
            "npm test",
        ],
        false,
    );
    session.edit("app.py").is("deny");
    session.counts_as_red(
        &[
            "pytest tests/x.py",
            "python3 -W error -m pytest tests/x.py::test_bad",
            "../bin/pytest tests/x.py",
            "cd tests && pytest x.py",
            "pytest tests/x.py 2>&1 | tail -20",
            "pytest -q --color=yes tests/x.py | tail -1; echo done",
        ],
        true,
    );
    session.edit("app.py").is("silent");
    session.host = "codex";
    session.counts_as_red(&["pytest tests/x.py"], true);
    session.counts_as_red(&["pytest tests/x.py -k good"], false);
}

#[test]
fn any_failing_run_of_go_test_or_node_is_a_red_run() {
    let go = "package a\nimport \"testing\"\nfunc TestX(t *testing.T) { t.Fail() }\nfunc TestY(t *testing.T) {}\n";
    let js = "require('node:test')('x', () => { throw 1 });\n";
    let files = [
        ("go.mod", "module a\n"),
        ("a_test.go", go),
        ("a.test.js", js),
    ];
    let session = project(&["go"], &files).started();
    session.counts_as_red(&["go test -run Y ./... | tail", "go vet ./missing"], false);
    let failing = [
        "go test -run X ./...",
        "go test -v . 2>&1 | tail -3",
        "node --test a.test.js | tail -20",
    ];
    session.counts_as_red(&failing, true);
}

#[test]
fn a_runner_is_known_behind_any_launcher() {
    for (configured, command) in [
        (
            "pytest -q",
            "uv run --with hypothesis --frozen pytest tests/x.py",
        ),
        (
            "uv run pytest",
            "source .venv/bin/activate && python3.12 -m unittest",
        ),
        ("pytest -q", "poetry run coverage run -m pytest"),
        ("npm test", "npx jest a.test.js"),
        ("pnpm test", "pnpm --filter web run test:unit"),
        ("cargo test --workspace", "cargo +nightly test name"),
        ("./gradlew test", "./gradlew :app:test --tests A"),
        ("make test", "go -C src test -run X"),
    ] {
        let session = Session::with_config(&format!("test.commands = ['{configured}']")).started();
        let call = json!({"tool_name": "Bash", "tool_input": {"command": command}, "error": "Exit code 1"});
        session.send("PostToolUseFailure", call);
        assert_eq!(session.reds(), 1, "{command}");
    }
}

#[test]
fn licences_docs_and_ci_files_need_no_failing_test() {
    let session = Session::of("intensity = 'block'").started();
    let paperwork = "LICENSE LICENSE-MIT COPYING.LESSER LICENSE.txt api/.gitignore CHANGES.rst notes.txt \
        docs/guide.txt docs/specs/login.md assets/logo.png .github/workflows/ci.yml .gitlab-ci.yml Jenkinsfile";
    for path in paperwork.split(' ') {
        session.edit(path).is("silent");
        session.env.write(path, "");
    }
    assert!(session.status().contains("edits:0"));
    let code = "requirements.txt requirements/dev.txt CMakeLists.txt words.txt license.py src/docs/a.go bin/history config.yml";
    for path in code.split(' ') {
        session.edit(path).is("deny");
    }
    // It needs no failing test, but it is code, so the tests still run after it.
    session.edit("docs/conf.py").is("silent");
    session.env.write("docs/conf.py", "");
    assert!(session.status().contains("edits:1"));
}

#[test]
fn a_typo_in_a_comment_or_a_docstring_needs_neither_a_test_nor_a_spec() {
    let session = Session::of("intensity = 'block'").started();
    let source = "def f():\n    \"\"\"Gives\n    teh answer.\"\"\"\n    return 'wrod'  # allways\n";
    session
        .env
        .write("app.py", source)
        .write("a.go", "// Pakage a\npackage a\n\n// Teh end\n");
    session.prompt("Fix the typos");
    for (old, new, want) in [
        ("teh answer", "the answer", "silent"),
        ("'wrod'  # allways", "'wrod'  # always", "silent"),
        ("wrod", "word", "deny"),
        ("    return", "    # return", "deny"),
    ] {
        let edit = json!({"file_path": "app.py", "old_string": old, "new_string": new});
        session.tool("Edit", edit).is(want);
    }
    let whole = json!({"file_path": "app.py", "content": source.replace("teh", "the")});
    session.tool("Write", whole).is("silent");
    let session = Session {
        host: "codex",
        ..session
    };
    let patch = |hunks: &str| {
        let patch = format!("*** Begin Patch\n*** Update File: a.go\n{hunks}\n*** End Patch");
        session.tool("apply_patch", json!({"command": patch}))
    };
    patch("@@\n-// Pakage a\n+// Package a\n@@\n-// Teh end\n+// The end").is("silent");
    patch("@@\n+var x = 1").is("deny");
}

#[test]
fn a_reply_keeps_the_spec_just_agreed_and_a_new_vague_task_does_not() {
    let session = Session::of("intensity = 'block'\ntdd = false").started();
    let after = |prompt: &str, want: &str| {
        session.prompt(prompt);
        let said = session.edit("src/answer.txt");
        assert_eq!(said.kinds, want, "{prompt}");
    };
    after("Yes, go ahead", "silent");
    after("Make it better", "deny");
    after("Yes, go ahead", "deny");
    session.set_spec();
    for reply in
        "Yes, go ahead|ok|LGTM, ship it!|Sounds good to me. Please implement it|Do it|👍|2|\
        The second one|use Postgres|No, keep the old name|Try again|Why is it slow?|\
        Can you explain that?|好的，开始吧|可以|继续|第二个|为什么这么慢？"
            .split('|')
    {
        after(reply, "silent");
    }
    for task in "Make it faster|fix it|ok, now add caching|Thanks. Also clean things up|\
        Can you improve the tests?|the login is broken|优化一下|好的，再重构一下|能不能加个缓存？"
        .split('|')
    {
        after(task, "deny");
        session.set_spec();
    }
}

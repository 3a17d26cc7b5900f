//! Which of an agent's changes become a patch. Each kind of refusal stands beside a change that is taken.

use std::os::unix::fs::symlink;

use doublecheck_core::types::Environment;
use doublecheck_core::types::patch::Patch;
use doublecheck_inspect::check::{Resources, RunPlan, RunRequest};
use doublecheck_inspect::fix::{Protected, build};
use doublecheck_runtime::sandbox::{Change, Changes};
use doublecheck_testbed::TestEnv;

struct Project {
    run_plan: RunPlan,
    protected: Protected,
}

impl Project {
    fn of(env: &TestEnv, test_commands: &[&str]) -> Self {
        let command = env.program("true");
        let variables = command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        let variables: Environment = variables.collect();
        let request = RunRequest {
            target: Some(env.target()),
            dry_run: true,
            ..RunRequest::default()
        };
        let run_plan = RunPlan::new(request, &Resources::new(&variables)).unwrap();
        let commands = Vec::from_iter(test_commands.iter().map(|it| it.to_string()));
        let named = [env.path("named")];
        Self {
            protected: Protected::new(&run_plan.plan, &named, &commands, &variables).unwrap(),
            run_plan,
        }
    }

    fn build(&self, changes: &Changes) -> anyhow::Result<Result<Patch, String>> {
        let subject = &self.run_plan.plan.subject;
        let built = build(changes, subject, &Default::default(), &self.protected)?;
        Ok(built.map_err(|refusal| refusal.to_string()))
    }

    /// An empty `why` means that the change is taken.
    #[track_caller]
    fn expect(&self, path: &str, change: Change, why: &str) {
        match self.build(&[(path.into(), change.clone())].into()).unwrap() {
            Ok(patch) => assert!(why.is_empty() && patch.touches(path), "{path}: {patch:?}"),
            Err(said) => assert!(!why.is_empty() && said.contains(why), "{said}"),
        }
    }
}

fn written(content: impl Into<Vec<u8>>) -> Change {
    Change::Written {
        content: content.into(),
        executable: false,
    }
}

#[test]
fn protected_places_are_refused_in_any_letter_case() {
    let env = TestEnv::sample();
    env.write(
        "doublecheck.toml",
        "checks_dirs = ['linked']\nhide = ['Private/']\n",
    )
    .write("standards/style.md", "Flag bad style.")
    .write(".gitignore", "built.js\n")
    .write("built.js", "a\n")
    .write("auth.json", "{}\n")
    .write("real/a.js", "a\n")
    .write("other/a.js", "a\n");
    symlink("standards", env.path("linked")).unwrap();
    symlink("real", env.path("alias")).unwrap();
    env.commit("More").git(["init", "-q", "nested"]);
    env.write("nested/a.js", "a\n");
    let project = Project::of(&env, &[]);
    for (why, paths) in [
        (
            "among the checks",
            ".agents/checks/errors.md api/.Agents/Checks/new.md standards/style.md STANDARDS/new.md named/a.md",
        ),
        (
            "is config",
            "doublecheck.toml api/DoubleCheck.TOML .agents/dismissed.toml .agents/baseline.jsonl .agents/rules.toml AGENTS.md",
        ),
        (
            "a CI file",
            ".github/workflows/a.yml .GitLab-CI.yml Jenkinsfile azure-pipelines.yml ci/run.sh docs/CODEOWNERS",
        ),
        ("`.git`", ".git/config sub/.GIT/hooks/pre-commit"),
        (
            "hidden file",
            ".env src/.eslintrc .config/a deploy.PEM private/a.js",
        ),
        ("through a link", "alias/a.js alias/new.js alias"),
        ("outside the target", "../a.js /a.js nested/a.js"),
        ("not one of the project's", "built.js"),
        ("takes the place", "real real/a.js/b"),
        (
            "decides how the tests",
            "conftest.py web/Jest.config.js pytest.ini eslint.config.mjs",
        ),
        (
            "",
            "real/a.js auth.json src/ci/new.js standards-old/a.md Makefile",
        ),
    ] {
        for path in paths.split(' ') {
            project.expect(path, written("b\n"), why);
        }
    }
    for (change, why) in [
        (Change::Link, "is a link"),
        (Change::ThroughLink, "through a link"),
        (Change::Special, "not a regular file"),
        (Change::Git, "`.git`"),
        (Change::Hidden, "hidden file"),
        (written(b"\xe9\n"), "not UTF-8 text"),
        (written("a\0\n"), "not UTF-8 text"),
        (Change::Removed, ""),
    ] {
        project.expect("other/a.js", change, why);
    }
}

#[test]
fn a_suppression_may_stay_or_move_with_its_code_and_none_may_be_added() {
    let env = TestEnv::sample();
    let old =
        "import a  # noqa: F401\n1\n2\n3\n# doublecheck:ignore errors it is meant\nb()\nc()\n";
    env.write("a.py", old).commit("More");
    let project = Project::of(&env, &[]);
    for line in [
        "c()  # doublecheck:ignore errors fine",
        "c()  # NOQA",
        "c()  # noqa: F401",
        "c()  # type: ignore[arg-type]",
        "# pylint: disable=broad-except",
        "c()  # nosec",
        "c()  # pragma: no cover",
        "// eslint-disable-next-line",
        "/* eslint no-empty: off */",
        "// @ts-expect-error",
        "c() //nolint:errcheck",
        "//lint:ignore SA1 x",
        "#[allow(unused_must_use)]",
        "#![cfg_attr(test, expect(dead_code))]",
        "@SuppressWarnings(\"all\")",
        "#pragma warning disable CS1",
        "# shellcheck disable=SC2086",
        "# rubocop:disable Lint",
    ] {
        project.expect(
            "a.py",
            written(old.replace("c()", line)),
            "gains the suppression",
        );
    }
    for (new, why) in [
        (old.replace("F401", "F401, E722"), "gains the suppression"),
        (
            old.replace("  # noqa: F401", "")
                .replace("c()", "c()  # noqa: F401"),
            "gains the suppression",
        ),
        (old.replace("b()", "d()\nb()"), "gains the suppression"),
        (format!("# @generated\n{old}"), "no longer be inspected"),
        (old.replace("import a ", "import z "), ""),
        (
            old.replace("import a  # noqa: F401\n", "") + "import a  # noqa: F401\n",
            "",
        ),
        (
            old.replace(
                "c()",
                "allow(user).expect(nanosec, type_ignore)  # nosecond",
            ),
            "",
        ),
    ] {
        project.expect("a.py", written(new), why);
    }
}

#[test]
fn tests_and_what_runs_them_stay_as_they_are() {
    let env = TestEnv::sample();
    let files = [
        ("test_a.py", "def test_a():\n    assert a()\n"),
        ("plain.test.js", "assert(a());\n"),
        (
            "package.json",
            r#"{"scripts": {"test": "npm run unit", "unit": "sh bin/all.sh", "start": "s1"}, "version": "v1"}"#,
        ),
        ("bin/all.sh", "true\n"),
        ("bin/deploy.sh", "true\n"),
        ("Makefile", "test:\n\ttrue\n"),
        ("Cargo.toml", "[lib]\nname = 'a'\n"),
        (
            "pyproject.toml",
            "[project]\nname = 'a'\n[tool.pytest.ini_options]\naddopts = '-q'\n",
        ),
        (
            "setup.cfg",
            "[metadata]\nname = n1\n[tool:pytest]\naddopts = -q\n",
        ),
    ];
    for (path, text) in files {
        env.write(path, text);
    }
    let project = Project::of(
        env.commit("More"),
        &["npm test", "make test", "pytest test_a.py"],
    );
    let runs = "decides how the tests";
    for (path, from, to, why) in [
        (
            "test_a.py",
            "def",
            "@pytest.mark.skip\ndef",
            "skips the test `test_a`",
        ),
        ("test_a.py", "def", "def test_b():\n    assert b()\ndef", ""),
        ("package.json", "npm run unit", "true", runs),
        ("package.json", "sh bin", "echo bin", runs),
        ("package.json", r#""start""#, r#""preunit""#, runs),
        ("package.json", r#""version""#, r#""jest""#, runs),
        ("package.json", "s1", "s2", ""),
        ("package.json", "v1", "v2", ""),
        ("bin/all.sh", "true", ":", runs),
        ("bin/deploy.sh", "true", ":", ""),
        ("Makefile", "true", ":", runs),
        ("Cargo.toml", "name", "test = false\nname", runs),
        ("Cargo.toml", "'a'", "'b'", ""),
        ("pyproject.toml", "-q", "-k none", runs),
        ("pyproject.toml", "'a'", "'b'", ""),
        ("setup.cfg", "-q", "-k none", runs),
        ("setup.cfg", "n1", "n2", ""),
    ] {
        project.expect(path, written(env.read(path).replace(from, to)), why);
    }
    project.expect("test_a.py", Change::Removed, "deletes the test `test_a`");
    project.expect("plain.test.js", Change::Removed, "is a file of tests");
}

#[test]
fn a_file_keeps_its_line_ends_its_bom_and_its_mode() {
    let env = TestEnv::sample();
    env.write_program("a.sh", "\u{feff}a\r\nb\r\nc\r\n");
    let project = Project::of(&env, &[]);
    let patch = |text| {
        project
            .build(&[("a.sh".into(), written(text))].into())
            .unwrap()
            .unwrap()
    };
    assert!(patch("a\nb\nc\n").is_empty());
    let patch = patch("a\nB\nc\n");
    assert!(patch.files[0].executable);
    let diff = patch.diff("");
    assert!(
        diff.ends_with("@@ -1,3 +1,3 @@\n \u{feff}a\r\n-b\r\n+B\r\n c\r\n"),
        "{diff}"
    );
}

#[test]
fn a_patch_past_its_limits_is_refused() {
    let env = TestEnv::sample();
    let project = Project::of(&env, &[]);
    let files = |count| Changes::from_iter((0..count).map(|n| (format!("{n}.js"), written("a\n"))));
    assert_eq!(project.build(&files(50)).unwrap().unwrap().files.len(), 50);
    let why = project.build(&files(51)).unwrap().unwrap_err();
    assert!(why.contains("limit of 50 files"), "{why}");
    project.expect("a.txt", written("a\n".repeat(128 << 10)), "");
    project.expect(
        "a.txt",
        written("a\n".repeat((128 << 10) + 1)),
        "limit of 256",
    );
}

#[test]
fn an_edit_of_the_users_during_the_job_is_not_undone() {
    let env = TestEnv::sample();
    let project = Project::of(env.write("a.js", "a\n"), &[]);
    // A file's clock is coarser than the system's.
    doublecheck_testbed::wait_until("the edit to show", || {
        env.write("a.js", "a\nmine\n");
        project.run_plan.plan.subject.is_touched("a.js")
    });
    let error = project
        .build(&[("a.js".into(), written("b\n"))].into())
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "`a.js` was edited while the agent worked on it"
    );
}

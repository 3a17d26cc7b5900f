//! Finds the test commands from the project's files. It starts no program of the project's.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::{Project, members, venv};
use doublecheck_core::types::text;
use doublecheck_core::workspace::files;

/// The files by which a project can come to have a command.
pub const MANIFESTS: [&str; 13] = [
    "package.json",
    "pnpm-workspace.yaml",
    "go.mod",
    "go.work",
    "Cargo.toml",
    "deno.json",
    "deno.jsonc",
    "pytest.ini",
    "conftest.py",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "Makefile",
];

/// Each runs by itself at the root. Of `held`, the commands that a session began with, none that
/// covers a member of a workspace is lost while that member is there.
pub fn commands(project: &Project, held: &[String]) -> Vec<String> {
    let root = &project.root;
    let declared = declared_runners(root);
    let mut found = Vec::new();
    if has(root, &["package.json", "pnpm-workspace.yaml"]) {
        let manager = package_manager(root);
        found.extend(members::node(
            project,
            manager,
            declared.contains(manager),
            held,
        ));
    }
    if has(root, &["go.mod", "go.work"]) {
        found.extend(members::go(project));
    }
    found.extend(
        declared
            .contains("cargo")
            .then(|| members::cargo(root, held)),
    );
    found.extend(declared.contains("deno").then(|| "deno test".into()));
    found.extend(declared.contains("pytest").then(|| venv::pytest(project)));
    if found.is_empty() && has_test_target(root) {
        found.push("make test".into());
    } else if !declared.contains("pytest") && venv::has_pytest_and_tests(project) {
        found.push(venv::pytest(project));
    }
    found
}

/// Whether the root still calls for the runners of these detected commands, and for no other. Every
/// hook asks, so it reads no tree. A new member or a new virtual environment changes nothing.
pub fn has_same_runners(project: &Project, commands: &[String]) -> bool {
    let root = &project.root;
    let used: BTreeSet<_> = commands.iter().map(|command| runner_of(command)).collect();
    let declared = declared_runners(root);
    let is_implied = |runner: &str| match runner {
        "go" => has(root, &["go.work"]),
        "make" => declared.is_empty() && has_test_target(root),
        "pytest" => venv::has_pytest_and_tests(project),
        "pnpm" if members::pnpm_patterns(root).is_err() => runner == package_manager(root),
        _ => runner == package_manager(root) && !members::node_patterns(root).is_empty(),
    };
    declared.is_subset(&used) && used.difference(&declared).all(|runner| is_implied(runner))
}

fn runner_of(detected: &str) -> &str {
    match detected.trim_end_matches('\'').ends_with("pytest") {
        true => "pytest",
        false => (detected
            .split(' ')
            .find(|word| *word != "env" && !word.contains('=')))
        .unwrap_or_default(),
    }
}

/// The runners for which the root itself has tests.
fn declared_runners(root: &Path) -> BTreeSet<&'static str> {
    let pytest = has(root, &["pytest.ini", "conftest.py"])
        || has_line(root, "pyproject.toml", is_pytest_table)
        || has_line(root, "setup.cfg", |line| line.trim() == "[tool:pytest]")
        || has_line(root, "tox.ini", |line| line.trim() == "[pytest]");
    let runners = [
        has_test_script(root).then(|| package_manager(root)),
        has(root, &["go.mod"]).then_some("go"),
        has(root, &["Cargo.toml"]).then_some("cargo"),
        has(root, &["deno.json", "deno.jsonc"]).then_some("deno"),
        pytest.then_some("pytest"),
    ];
    runners.into_iter().flatten().collect()
}

fn package_manager(root: &Path) -> &'static str {
    let manifest = manifest(root).unwrap_or_default();
    let declared = manifest["packageManager"].as_str().unwrap_or_default();
    match declared.trim().split('@').next() {
        Some("npm") => "npm",
        Some("pnpm") => "pnpm",
        Some("yarn") => "yarn",
        Some("bun") => "bun",
        _ if has(root, &["pnpm-lock.yaml", "pnpm-workspace.yaml"]) => "pnpm",
        _ if has(root, &["yarn.lock"]) => "yarn",
        _ if has(root, &["bun.lock", "bun.lockb"]) => "bun",
        _ => "npm",
    }
}

pub(super) fn has_test_script(folder: &Path) -> bool {
    read(folder, "package.json").is_some_and(|text| match serde_json::from_str(&text) {
        Ok(manifest) => script(&manifest).is_some(),
        // A stray comma must not make the tests vanish. The package manager will name the fault.
        Err(_) => text.contains("\"test\"") || text.contains("\"workspaces\""),
    })
}

fn has_test_target(root: &Path) -> bool {
    has_line(root, "Makefile", is_test_target)
}

pub(super) fn has(root: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| root.join(name).is_file())
}

fn has_line(root: &Path, name: &str, wanted: fn(&str) -> bool) -> bool {
    read(root, name).is_some_and(|text| text.lines().any(wanted))
}

/// `scripts.test` of `package.json`, unless it is blank or npm's placeholder.
pub fn test_script(root: &Path) -> Option<String> {
    script(&manifest(root)?).map(String::from)
}

pub(super) fn manifest(root: &Path) -> Option<Value> {
    serde_json::from_str(&read(root, "package.json")?).ok()
}

fn script(manifest: &Value) -> Option<&str> {
    let script = manifest["scripts"]["test"].as_str()?.trim();
    (!script.is_empty() && !script.contains("no test specified")).then_some(script)
}

pub(super) fn read(root: &Path, name: &str) -> Option<String> {
    let bytes = files::read(&root.join(name), files::MAX_SOURCE_BYTES).ok()?;
    Some(text::decode_lossy(&bytes))
}

fn is_pytest_table(line: &str) -> bool {
    let rest = line.trim_start().strip_prefix("[tool.pytest");
    rest.is_some_and(|rest| rest.trim_start().starts_with(['.', ']']))
}

/// `test:` or `lint test: build`, but not a recipe, a comment or `test := 1`.
fn is_test_target(line: &str) -> bool {
    line.split_once(':').is_some_and(|(targets, rest)| {
        !targets.starts_with('\t')
            && !targets.contains(['#', '='])
            && !rest.trim_start_matches(':').starts_with('=')
            && targets.split_whitespace().any(|target| target == "test")
    })
}

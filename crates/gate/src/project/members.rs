//! The commands that cover every member of a workspace, which the root's own command may not.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use globset::GlobBuilder;
use serde::Deserialize;
use serde_json::Value;

use super::{Project, detect};
use doublecheck_core::types::shell::quote;
use doublecheck_core::types::text;
use doublecheck_core::workspace::{Tree, files};

/// The text as one word of a command, quoted only if it has to be.
pub fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-@".contains(c);
    match text.chars().all(is_plain) && !text.starts_with('-') {
        true => text.into(),
        false => quote(text),
    }
}

/// The project's files with a wanted name. Whatever keeps them from being listed also stops the run.
fn paths(project: &Project, is_wanted: fn(&str) -> bool) -> Vec<String> {
    let leave_out = |path: &str, _| !is_wanted(path);
    let tree = project.target().and_then(|it| Tree::read(it, leave_out));
    let entries = tree.iter().flat_map(Tree::entries);
    entries.map(|entry| entry.path.to_string()).collect()
}

/// `./...` stops at another `go.mod`, with or without a `go.work`.
pub fn go(project: &Project) -> Vec<String> {
    let paths = paths(project, |path| {
        path.ends_with(".go") || path.ends_with("/go.mod")
    });
    let is_passed_over =
        |part: &str| matches!(part, "testdata" | "vendor") || part.starts_with(['.', '_']);
    let modules: BTreeSet<_> = (paths.iter())
        .filter_map(|path| path.strip_suffix("/go.mod"))
        .collect();
    let work = detect::read(&project.root, "go.work");
    let used = work.as_deref().map(used_modules);
    let is_used = |module: &str| used.as_ref().map(|used| used.contains(module));
    let (mut tested, mut root_has_code) = (BTreeSet::new(), false);
    for path in paths.iter().filter(|path| path.ends_with(".go")) {
        let mut folders = path.rmatch_indices('/').map(|(at, _)| &path[..at]);
        match folders.find(|folder| modules.contains(folder)) {
            // In a module with no package, such as one that pins tools, `go test` fails.
            Some(module) if path.ends_with("_test.go") => _ = tested.insert(module),
            Some(_) => {}
            None => root_has_code = true,
        }
    }
    tested.retain(|it| is_used(it) == Some(true) || !it.split('/').any(is_passed_over));
    if detect::has(&project.root, &["go.mod"]) && (root_has_code || tested.is_empty()) {
        tested.insert("");
    }
    let command = |module: &str| {
        // go refuses a module that lies in a workspace and is not among its members.
        let alone = if is_used(module) == Some(false) {
            "env GOWORK=off "
        } else {
            ""
        };
        match module {
            "" => format!("{alone}go test ./..."),
            _ => format!("{alone}go -C {} test ./...", word(module)),
        }
    };
    tested.into_iter().map(command).collect()
}

/// The folders that a `go.work` uses. The root is the empty one.
fn used_modules(work: &str) -> BTreeSet<&str> {
    let (mut used, mut in_block) = (BTreeSet::new(), false);
    for line in work.lines() {
        let line = line.split("//").next().unwrap_or_default().trim();
        let folder = match line.strip_prefix("use").map(str::trim) {
            _ if in_block => line,
            Some(rest) => rest,
            None => continue,
        };
        in_block = (in_block || folder.starts_with('(')) && !folder.ends_with(')');
        match folder.trim_matches(['(', ')', ' ', '"', '`']) {
            "" => {}
            "." => _ = used.insert(""),
            folder => _ = used.insert(folder.trim_start_matches("./").trim_end_matches('/')),
        }
    }
    used
}

pub fn cargo(root: &Path, held: &[String]) -> String {
    const ALL: &str = "cargo test --workspace";
    let manifest = detect::read(root, "Cargo.toml").and_then(|it| it.parse::<toml::Table>().ok());
    let manifest = manifest.unwrap_or_default();
    // Only in a bare workspace does `cargo test` take every member.
    let takes_some = manifest.get("workspace").is_some_and(|workspace| {
        manifest.contains_key("package") || workspace.get("default-members").is_some()
    });
    match takes_some || held.iter().any(|it| it == ALL) {
        true => ALL.into(),
        false => "cargo test".into(),
    }
}

pub fn node(
    project: &Project,
    manager: &str,
    root_has_tests: bool,
    held: &[String],
) -> Vec<String> {
    let root = &project.root;
    let run = if manager == "bun" { "bun run" } else { manager };
    let own = format!("{run} test");
    let in_folder = match manager {
        "npm" => "npm --prefix".into(),
        "pnpm" => "pnpm --dir".into(),
        _ => format!("{run} --cwd"),
    };
    let mut commands = Vec::from_iter((root_has_tests || held.contains(&own)).then_some(own));
    // The members are unknown, and must not go untested in silence. pnpm fails on the same fault.
    if manager == "pnpm" && pnpm_patterns(root).is_err() {
        commands.push("pnpm --recursive test".into());
    }
    let mut patterns = node_patterns(root);
    if detect::test_script(root).is_some_and(|script| runs_every_member(&script)) {
        patterns.clear();
    }
    if patterns.is_empty() && !held.iter().any(|it| it.starts_with(&in_folder)) {
        return commands;
    }
    let matcher = |pattern: &str| {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        Some(glob.ok()?.compile_matcher())
    };
    let taken: Vec<_> = patterns.iter().filter_map(|it| matcher(it)).collect();
    let left_out: Vec<_> = (patterns.iter())
        .filter_map(|it| matcher(it.strip_prefix('!')?))
        .collect();
    for path in paths(project, |path| path.ends_with("/package.json")) {
        let folder = path.trim_end_matches("/package.json");
        let command = format!("{in_folder} {} test", word(folder));
        let is_member = taken.iter().any(|it| it.is_match(folder))
            && !left_out
                .iter()
                .any(|it| it.is_match(folder) || it.is_match(&path))
            && !folder.split('/').any(|part| part == "node_modules");
        if held.contains(&command) || is_member && detect::has_test_script(&root.join(folder)) {
            commands.push(command);
        }
    }
    commands
}

/// The globs that name a package workspace's members.
pub fn node_patterns(root: &Path) -> Vec<String> {
    if let Ok(Some(patterns)) = pnpm_patterns(root) {
        return patterns;
    }
    let manifest = detect::manifest(root).unwrap_or_default();
    let workspaces = &manifest["workspaces"];
    let list = [workspaces, &workspaces["packages"]];
    let patterns = list
        .into_iter()
        .find_map(Value::as_array)
        .into_iter()
        .flatten();
    patterns
        .filter_map(Value::as_str)
        .map(String::from)
        .collect()
}

/// The `packages` of `pnpm-workspace.yaml`, if there is such a file and it has that key.
pub fn pnpm_patterns(root: &Path) -> Result<Option<Vec<String>>> {
    #[derive(Deserialize)]
    #[serde(expecting = "a mapping with the key `packages`")]
    struct PnpmWorkspace {
        packages: Option<Vec<String>>,
    }
    let path = root.join("pnpm-workspace.yaml");
    let Some(bytes) = files::if_present(files::read(&path, files::MAX_SOURCE_BYTES))? else {
        return Ok(None);
    };
    let value: Value = serde_yaml_ng::from_str(&text::decode_lossy(&bytes))?;
    let workspace: Option<PnpmWorkspace> = serde_json::from_value(value)?;
    Ok(workspace.and_then(|it| it.packages))
}

/// Whether the root's script hands `test` on to all the members.
fn runs_every_member(script: &str) -> bool {
    script.split(['&', ';', '|']).any(|step| {
        let words: Vec<_> = step.split([' ', '=']).collect();
        let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
        let fans_out = has(&[
            "--workspaces",
            "-ws",
            "workspaces",
            "turbo",
            "lerna",
            "run-many",
        ]) || has(&["pnpm"]) && has(&["-r", "--recursive"]);
        let picks = has(&[
            "--filter",
            "-F",
            "--scope",
            "--since",
            "--affected",
            "--projects",
        ]) || has(&["--include", "--exclude", "--ignore"]);
        has(&["test"]) && fans_out && !picks
    })
}

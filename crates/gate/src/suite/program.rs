//! Which program a simple command starts, behind its variables and launchers.

use super::syntax::{SimpleCommand, Word};

/// Words that only start the program after them.
const LAUNCHERS: [&[&str]; 23] = [
    &["env"],
    &["time"],
    &["nice"],
    &["exec"],
    &["command"],
    &["timeout"],
    &["npx"],
    &["bunx"],
    &["npm", "exec"],
    &["pnpm", "exec"],
    &["yarn", "exec"],
    &["uv", "run"],
    &["poetry", "run"],
    &["bundle", "exec"],
    &["uvx"],
    &["pipenv", "run"],
    &["pdm", "run"],
    &["hatch", "run"],
    &["pixi", "run"],
    &["pnpm", "dlx"],
    &["coverage", "run"],
    &["cross-env"],
    &["xvfb-run"],
];

/// A launcher's options whose value is the next word.
const VALUED: [&str; 11] = [
    "--with",
    "--group",
    "--extra",
    "--python",
    "--package",
    "--project",
    "--env-file",
    "--from",
    "--source",
    "-p",
    "-u",
];

/// Whether it changes the directory.
pub fn moves(step: &SimpleCommand) -> bool {
    let first = step.words.first();
    first.is_some_and(|word| matches!(&*word.text, "cd" | "pushd" | "popd"))
}

/// The program's name and arguments, spelt one way.
pub fn program(words: &[Word]) -> Vec<&str> {
    let mut words: Vec<_> = launched(words).iter().map(|word| &*word.text).collect();
    if let Some(program) = words.first_mut() {
        *program = file_name(program);
    }
    match words[..] {
        ["npm" | "pnpm" | "yarn", "run" | "run-script", "test", ..] => drop(words.remove(1)),
        ["npm" | "pnpm", "t", ..] => words[1] = "test",
        _ => {}
    }
    words
}

/// The words after any assignments and launchers.
pub fn launched(mut words: &[Word]) -> &[Word] {
    // The `-p` of `time` and of `command` takes no value.
    let (mut in_launcher, mut has_plain_flags) = (false, false);
    while let [first, rest @ ..] = words {
        let matches = |launcher: &&&[&str]| {
            let found = words.iter().map(|word| file_name(&word.text));
            found.take(launcher.len()).eq(launcher.iter().copied())
        };
        // A launcher's flag, or its figure, as in `timeout -k 5 60s`.
        let is_option = first
            .text
            .starts_with(|c: char| c == '-' || c.is_ascii_digit());
        if in_launcher && VALUED.contains(&&*first.text) && rest.len() > 1 && !has_plain_flags {
            words = &rest[1..];
        } else if let Some(module) = python_module(words) {
            words = module;
        } else if is_assignment(&first.text) || in_launcher && is_option && first.text != "-v" {
            words = rest;
        } else if let Some(launcher) = LAUNCHERS.iter().find(matches) {
            words = &words[launcher.len()..];
            (in_launcher, has_plain_flags) = (true, matches!(launcher, ["time" | "command"]));
        } else {
            break;
        }
    }
    words
}

/// The words after the `-m` of `python3.12 -W error -m pytest`.
fn python_module(words: &[Word]) -> Option<&[Word]> {
    let version = file_name(&words.first()?.text).strip_prefix("python")?;
    let mut rest = &words[1..];
    while version.chars().all(|c| c.is_ascii_digit() || c == '.') {
        rest = match &*rest.first()?.text {
            "-m" => return Some(&rest[1..]),
            "-W" | "-X" => rest.get(2..)?,
            flag if flag.starts_with('-') && flag != "-c" => &rest[1..],
            _ => break,
        };
    }
    None
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

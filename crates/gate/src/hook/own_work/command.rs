//! Whether a shell command can write code. Any doubt means that it can.

use serde::{Deserialize, Serialize};

/// From the least that a command can do to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Looks,
    /// It has git move or commit what is already written.
    Moves,
    Writes,
}

const LOOKERS: &str = "[ cat cd cut date df diff du echo false file grep head jq ls nl printf ps pwd \
    rg sleep stat tail test tr true wc which";
const GIT_LOOKERS: &str =
    "blame branch describe diff fetch grep log ls-files push remote rev-parse show status tag";
const GIT_MOVERS: &str =
    "add checkout commit merge pull rebase reset restore stash submodule switch worktree";
const HARMLESS_REDIRECTS: [&str; 4] = ["2>&1", ">&2", ">/dev/null", "> /dev/null"];

/// `is_the_suite` tells a part that only runs the project's tests.
pub fn effect(command: &str, is_the_suite: impl Fn(&str) -> bool) -> Effect {
    let command = (HARMLESS_REDIRECTS.iter()).fold(command.to_owned(), |it, to| it.replace(to, ""));
    if command.contains(['>', '`']) || command.contains("$(") || command.contains("<(") {
        return Effect::Writes;
    }
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|it| it == word);
    // A separator within quotes only makes more parts, each of which must be known too.
    let of_part = |part: &str| match Vec::from_iter(part.split_whitespace())[..] {
        [] => Effect::Looks,
        [program, ..] if is_in(LOOKERS, program) => Effect::Looks,
        ["sed", "-n", lines, ref files @ ..]
            if lines.chars().all(|c| "0123456789,$p'\"".contains(c))
                && files.iter().all(|file| !file.starts_with('-')) =>
        {
            Effect::Looks
        }
        ["git", "-C", _, verb, ..] | ["git", verb, ..] if is_in(GIT_LOOKERS, verb) => Effect::Looks,
        ["git", "-C", _, verb, ..] | ["git", verb, ..] if is_in(GIT_MOVERS, verb) => Effect::Moves,
        ["gh", "pr", "checkout", ..] => Effect::Moves,
        ["doublecheck", "test" | "status" | "gate" | "check", ..] => Effect::Looks,
        _ if is_the_suite(part) => Effect::Looks,
        _ => Effect::Writes,
    };
    let parts = command.split([';', '&', '|', '\n']);
    parts.map(of_part).max().unwrap_or(Effect::Looks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_be_harmless_is() {
        for (command, want) in [
            ("cd x && git log -3 | head 2>/dev/null", Effect::Looks),
            ("sed -n '1,20p' a.py; pytest 2>&1 | tail", Effect::Looks),
            ("git stash && git -C . pull", Effect::Moves),
            ("sed -n 1p -i a.py", Effect::Writes),
            ("cat a >b", Effect::Writes),
            ("echo $(make)", Effect::Writes),
            ("ls\nblack .", Effect::Writes),
            ("git apply x.patch", Effect::Writes),
        ] {
            assert_eq!(
                effect(command, |it| it.trim() == "pytest"),
                want,
                "{command}"
            );
        }
    }
}

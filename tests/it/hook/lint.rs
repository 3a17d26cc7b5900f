//! The lint rows, which are the same at each intensity.

use doublecheck_testbed::{Value, json};

use super::{Said, Session, at_each_intensity};
use crate::lint::TRAP;

const SKILL: &str = ".agents/skills/tidy/SKILL.md";
const CHECK: &str = ".agents/checks/a.md";
const BAD: &str = "---\nname: Tidy\n---\n";
const GOOD: &str = "---\nname: tidy\ndescription: Tidies.\n---\n";
const HOSTS: [&str; 3] = ["claude", "codex", "dsh"];

at_each_intensity!(
    a_write_is_denied_for_what_its_host_would_refuse,
    a_bad_edit_is_reported_and_left_in_place,
    a_script_gets_advice_and_stops_no_one,
);

fn session(host: &'static str, rest: &str) -> Session {
    let mut session = Session::of(&format!("tdd = false\n{rest}"));
    session.host = host;
    session.started()
}

/// The hook's answer before the call if it has one, else its answer once `path` holds `content`.
fn call(session: &Session, tool: &str, input: Value, path: &str, content: &str) -> Said {
    let before = session.tool(tool, input.clone());
    if !before.text.is_empty() {
        return before;
    }
    session.env.write(path, content);
    session.send(
        "PostToolUse",
        json!({"tool_name": tool, "tool_input": input}),
    )
}

fn patch(body: &str) -> Value {
    json!({"command": format!("*** Begin Patch\n{body}*** End Patch")})
}

fn write(session: &Session, path: &str, content: &str) -> Said {
    let whole = json!({"file_path": session.env.path(path), "content": content});
    let lines: String = content.lines().map(|line| format!("+{line}\n")).collect();
    let (tool, input) = match session.host {
        "claude" => ("Write", whole),
        "dsh" => ("write", whole),
        _ => (
            "apply_patch",
            patch(&format!("*** Add File: {path}\n{lines}")),
        ),
    };
    call(session, tool, input, path, content)
}

fn edit(session: &Session, path: &str, content: &str) -> Said {
    let part = json!({"file_path": path, "old_string": "a", "new_string": "b"});
    let (tool, input) = match session.host {
        "claude" => ("Edit", part),
        "dsh" => ("edit", part),
        _ => (
            "apply_patch",
            patch(&format!("*** Update File: {path}\n-a\n+b\n")),
        ),
    };
    call(session, tool, input, path, content)
}

fn a_write_is_denied_for_what_its_host_would_refuse(intensity: &str) {
    for host in HOSTS {
        let session = session(host, &format!("intensity = '{intensity}'"));
        let said = write(&session, SKILL, BAD).has("SKILL.md:1: DESC_MISSING");
        let said = said.is(if host == "claude" { "context" } else { "deny" });
        assert_eq!(said.text.contains("NAME_NOT_KEBAB"), host != "codex");
        assert_eq!(said.text.contains("NAME_MISMATCH"), host == "claude");
        write(&session, CHECK, "")
            .is("deny")
            .has("nothing was written")
            .has("CHECK_INVALID");
        write(&session, SKILL, &format!("{GOOD}{}\n", "x".repeat(20_000))).is("silent");
        write(&session, "docs/skills/overview.md", "# Skills\n").is("silent");
        write(&session, "drafts/tidy/SKILL.md", BAD).is("context");
        write(&session, "notes.txt", TRAP).is("silent");
        write(&session, "../outside.sh", TRAP).is("silent");
    }
}

fn a_bad_edit_is_reported_and_left_in_place(intensity: &str) {
    for host in ["codex", "dsh"] {
        let session = session(host, &format!("intensity = '{intensity}'"));
        session.env.write(SKILL, GOOD);
        for _ in 0..2 {
            edit(&session, SKILL, BAD)
                .is("block+context")
                .has("nothing was undone")
                .has("DESC_MISSING");
            assert_eq!(session.env.read(SKILL), BAD);
            edit(&session, SKILL, GOOD).is("silent");
        }
    }
    let session = session("claude", &format!("intensity = '{intensity}'"));
    session.env.write(CHECK, "");
    let failed = json!({"tool_name": "Edit", "tool_input": {"file_path": CHECK}});
    session.send("PostToolUseFailure", failed).is("silent");
}

fn a_script_gets_advice_and_stops_no_one(intensity: &str) {
    let session = session("claude", &format!("intensity = '{intensity}'"));
    for (path, script, code) in [
        ("bin/run", TRAP, "bin/run:3: SHELL_ERREXIT_TRAP"),
        ("a.sh", "grep -r a $D\n", "SHELL_GREP_UNQUOTED_PATH"),
        ("a.ps1", "echo é\n", "PS1_NO_BOM"),
        ("a.zsh", "for f (*.c) echo $f\n", "SHELL_UNPARSED"),
    ] {
        write(&session, path, script).is("context").has(code);
        edit(&session, path, &format!("{script}true\n")).is("silent");
    }
}

#[test]
fn a_problem_that_the_file_had_is_not_the_edits() {
    for host in HOSTS {
        for change in [write, edit] {
            let session = session(host, "");
            session
                .env
                .write(SKILL, BAD)
                .write("run.sh", TRAP)
                .write(CHECK, "");
            change(
                &session,
                SKILL,
                "---\nlicense: MIT\nname: Tidy\n---\nMore.\n",
            )
            .is("silent");
            change(&session, CHECK, "\n").is("silent");
            let moved = TRAP.replace("x=", "echo\n  x=");
            change(&session, "run.sh", &moved).is("silent");

            let second = moved.replace("echo", "y=$(grep b notes)");
            let said = change(&session, "run.sh", &second)
                .is("context")
                .has("run.sh:3:");
            assert!(!said.text.contains("run.sh:4:"), "{}", said.text);
            change(&session, "run.sh", &format!("{second}x=$(grep a notes)\n")).has("run.sh:5:");
            assert!(
                !session
                    .env
                    .git(["status", "--porcelain", "-uall"])
                    .contains(".doublecheck")
            );
        }
    }
}

#[test]
fn only_the_new_problem_is_named_and_mending_brings_none() {
    let session = session("dsh", "");
    session.env.write(SKILL, GOOD.replace("tidy", "Tidy"));
    let said = write(&session, SKILL, BAD).is("deny").has("DESC_MISSING");
    assert!(!said.text.contains("NAME_"), "{}", said.text);

    session
        .env
        .write(SKILL, "---\nname: Tidy\ndescription: a: b\n---\n");
    edit(&session, SKILL, &GOOD.replace("tidy", "Tidy"))
        .is("context")
        .has("NAME_NOT_KEBAB");
}

#[test]
fn problems_stay_old_through_several_edits_and_a_move() {
    let mut session = session("claude", "");
    session
        .env
        .write("old.sh", TRAP)
        .write("drafts/tidy/SKILL.md", BAD);
    let several = json!({"file_path": "old.sh", "edits": [{"old_string": "a", "new_string": "b"}]});
    call(
        &session,
        "MultiEdit",
        several,
        "old.sh",
        &TRAP.replace("set", "\nset"),
    )
    .is("silent");

    session.host = "codex";
    let moved = |from: &str, to: &str| {
        let input = patch(&format!("*** Update File: {from}\n*** Move to: {to}\n"));
        call(&session, "apply_patch", input, to, &session.env.read(from))
    };
    moved("old.sh", "new.sh").is("silent");
    // Only here does codex load it, and refuse it.
    moved("drafts/tidy/SKILL.md", SKILL)
        .is("block")
        .has("DESC_MISSING");
}

#[test]
fn a_folder_of_skills_is_known_through_a_link() {
    let session = session("codex", "");
    session
        .env
        .write("skills/README.md", "")
        .write(".agents/keep", "");
    std::os::unix::fs::symlink("../skills", session.env.path(".agents/skills")).unwrap();
    write(&session, "skills/tidy/SKILL.md", BAD).is("deny");
}

#[test]
fn the_projects_own_limit_holds_for_each_host() {
    let long = format!("{GOOD}{}\n", "x".repeat(8192));
    for host in HOSTS {
        let session = session(host, "[lint]\nskill_max_chars = 8192");
        write(&session, SKILL, &long).is("deny").has("SIZE_OVER");
        session.env.write(SKILL, &long);
        write(&session, SKILL, &format!("{long}More.\n")).is("silent");
    }
}

#[test]
fn lint_comes_before_the_rows_of_process() {
    let session = Session::of("intensity = 'warn'").started();
    let both = patch(&format!(
        "*** Add File: src/a.py\n+a\n*** Add File: {CHECK}\n"
    ));
    session.tool("Write", both).is("deny").has("CHECK_INVALID");
    write(&session, "src/a.py", "a\n").is("ask");
}

#[test]
fn the_switch_the_codes_and_the_language_are_honoured() {
    for rest in ["lint = false", "[lint]\ndisabled = ['DESC_MISSING']"] {
        for change in [write, edit] {
            change(&session("codex", rest), SKILL, "---\nname: tidy\n---\n").is("silent");
        }
    }
    let session = Session::with_config("language = 'zh'").started();
    write(&session, CHECK, "").is("deny").has("未写入任何内容");
    edit(&session, CHECK, "")
        .is("block")
        .has("没有撤销任何内容");
}

//! What a session is told when it starts.

use doublecheck_testbed::json;

use super::dirs::add_users_check;
use crate::hook::{Said, Session};

fn start(session: &Session) -> Said {
    session.send("SessionStart", json!({})).is("context")
}

#[test]
fn a_session_is_told_the_checks_and_rules_and_again_after_a_compaction() {
    let session = Session::of("");
    let env = &session.env;
    let header = "---\ndescription: No silent fallbacks\npaths: src/**\n---\nThe body.";
    env.add_check("errors", header)
        .add_check("off", "---\nenabled: false\n---\nSwitched off.")
        .write("api/.agents/checks/auth.md", "# Guard every\nroute.");
    add_users_check(env);
    env.run(["rule", "add", "never commit .env"]).expect_code(0);
    for source in ["startup", "compact"] {
        let said = (session.send("SessionStart", json!({"source": source})))
            .has("\n- api/auth: Guard every route. [api/.agents/checks/auth.md]\n")
            .has("\n- errors (src/**): No silent fallbacks\n")
            .has("\n- mine (*.js, *.py): Flag what I dislike. [/")
            .has("rules:\n- never commit .env");
        assert!(!said.text.contains("Switched off"));
    }
}

#[test]
fn a_project_with_neither_gets_only_its_status() {
    assert_eq!(start(&Session::of("")).text.lines().count(), 1);
}

#[test]
fn a_briefing_is_bounded_and_inert_and_names_a_broken_check() {
    let session = Session::of("");
    let mut rules = String::new();
    for number in 0..200 {
        let words = "word ".repeat(100);
        let body = format!("\u{1b}[2J password=hunter22 {words}");
        session.env.add_check(&format!("check-{number}"), &body);
        rules += &format!("[[rule]]\ntext = 'Rule {number} {words}'\n");
    }
    (session.env.write(".agents/rules.toml", rules))
        .add_check("zzz", "---\nseverity: dire\n---\nBody.");
    let said = start(&session)
        .has("- zzz is broken and cannot run; tell the user: .agents/checks/zzz.md:2")
        .has("more, which `doublecheck checks` shows")
        .has("more, which `doublecheck rule list` shows");
    assert!(said.text.len() < 7500, "{}", said.text.len());
    assert!(!said.text.contains('\u{1b}') && !said.text.contains("hunter22"));
}

#[test]
fn checks_that_cannot_be_read_are_told_in_the_projects_language_and_the_rules_still_are() {
    let session = Session::with_config("language = 'zh'\n");
    (session.env.add_check("a", "One."))
        .write(".agents/checks/a/CHECK.md", "Two.")
        .write(".agents/rules.toml", "[[rule]]\ntext = 'Be kind'\n");
    start(&session)
        .has("无法读取项目的检查")
        .has("two checks are named `a`")
        .has("- Be kind");
}

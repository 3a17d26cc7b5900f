//! `checks add SOURCE` and `checks update`, with repositories on this machine.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use doublecheck_testbed::{Output, TestEnv};

const LOCK: &str = ".agents/checks.lock";
const OURS: &str = ".agents/checks/logs.md";
const THEIRS: &str = "../team/.agents/checks/logs.md";
const LOGS: &str = "Flag secrets in logs.\n\nOne.\n\nTwo.\n\nThree.\n";

/// A project, and beside it the repository `team` with the checks `logs` and `layers`.
fn with_team() -> TestEnv {
    let env = TestEnv::sample();
    env.write(THEIRS, LOGS)
        .write("../team/README.md", "Our checks.")
        .write("../team/.agents/checks/README.md", "Not a check.")
        .write("../team/.agents/checks/logs.cases/a.toml", "[files]\n")
        .write("../team/.agents/checks/layers/CHECK.md", "Keep layers.\n")
        .write_program("../team/.agents/checks/layers/bin/map", "#!/bin/sh\n");
    team(&env, "init --quiet --initial-branch=main");
    publish(&env);
    env
}

fn team(env: &TestEnv, args: &str) -> String {
    env.git(["-C", "../team"].into_iter().chain(args.split(' ')))
}

/// Commits the team's files, and gives the commit.
fn publish(env: &TestEnv) -> String {
    team(env, "add --all");
    team(env, "commit --quiet --allow-empty --message Next");
    team(env, "rev-parse HEAD")
}

fn url(env: &TestEnv) -> String {
    format!("file://{}/team", env.root().display())
}

#[track_caller]
fn checks(env: &TestEnv, args: &str, code: i32) -> Output {
    env.run(["checks"].into_iter().chain(args.split_whitespace()))
        .expect_code(code)
}

fn has(env: &TestEnv, path: &str) -> bool {
    env.path(".agents/checks").join(path).exists()
}

fn remove(env: &TestEnv, path: &str) {
    fs::remove_file(env.path(path)).unwrap();
}

/// Has git take `address` for the team's repository, so that nothing connects anywhere.
fn redirect(env: &TestEnv, address: &str) {
    let key = format!("url.{}.insteadOf", url(env));
    env.git(["config", "--global", "--add", &key, address]);
}

#[test]
fn checks_come_with_their_folders_and_cases_and_the_commit_is_recorded() {
    for by_url in [false, true] {
        let env = with_team();
        let source = if by_url { url(&env) } else { "../team".into() };
        let added = checks(&env, &format!("add {source} stale-docs"), 0);
        assert!(added.stdout.contains("2 checks from"), "{added}");
        assert_eq!(added.stderr, "");
        assert_eq!(env.read(OURS), LOGS);
        assert!(has(&env, "logs.cases/a.toml") && has(&env, "stale-docs.md"));
        assert!(!has(&env, "README.md"));
        let program = env.path(".agents/checks/layers/bin/map").metadata();
        assert_ne!(program.unwrap().permissions().mode() & 0o100, 0);
        let (lock, commit) = (env.read(LOCK), team(&env, "rev-parse HEAD"));
        let start =
            format!("version = 1\n\n[[source]]\nfrom = \"{source}\"\ncommit = \"{commit}\"");
        assert!(lock.contains(&start), "{lock}");
        assert_eq!(checks(&env, "", 0).stdout.lines().count(), 4);

        env.commit("Add the team's checks");
        assert_eq!(checks(&env, "update", 0).stdout.lines().count(), 1);
        assert_eq!(env.git(["status", "--porcelain"]), "");
        assert_eq!(env.temporary_files(), [""; 0]);
    }
}

#[test]
fn a_source_may_be_a_plain_folder_a_bare_repository_or_one_check() {
    for (source, logs, layers) in [
        ("../flat", true, false),
        ("../bare.git", true, true),
        ("../team/.agents/checks", true, true),
        (THEIRS, true, false),
        ("../team/.agents/checks/layers@main", false, true),
    ] {
        let env = with_team();
        env.write("../flat/checks/logs.md", LOGS).git([
            "clone",
            "--quiet",
            "--bare",
            "../team",
            "../bare.git",
        ]);
        checks(&env, &format!("add {source}"), 0);
        checks(&env, "update", 0);
        assert_eq!((has(&env, "logs.md"), has(&env, "layers")), (logs, layers));
    }
}

#[test]
fn an_update_merges_edits_and_follows_what_was_added_removed_and_deleted() {
    let env = with_team();
    for name in ["old", "loved", "unwanted"] {
        env.write(format!("../team/.agents/checks/{name}.md"), "First.\n")
            .write(format!("../team/.agents/checks/{name}.cases/a.toml"), "");
    }
    publish(&env);
    checks(&env, &format!("add {}", url(&env)), 0);
    env.write(OURS, LOGS.replace("One", "Ours"))
        .add_check("loved", "Mine.\n");
    remove(&env, ".agents/checks/unwanted.md");
    team(&env, "rm -r .agents/checks/old* .agents/checks/loved*");
    env.write(THEIRS, LOGS.replace("Three", "Theirs"))
        .write("../team/.agents/checks/layers/CHECK.md", "Newer.\n")
        .write("../team/.agents/checks/unwanted.md", "Newer.\n")
        .write("../team/.agents/checks/new.md", "New.\n");
    let commit = publish(&env);
    // As for a teammate, whose only original is in the source's history.
    fs::remove_dir_all(env.home().join(".cache")).unwrap();

    let said = checks(&env, &format!("update {}", url(&env)), 0).stdout;
    assert_eq!(
        env.read(OURS),
        LOGS.replace("One", "Ours").replace("Three", "Theirs")
    );
    assert_eq!(env.read(".agents/checks/layers/CHECK.md"), "Newer.\n");
    assert_eq!(env.read(".agents/checks/loved.md"), "Mine.\n");
    assert!(has(&env, "new.md") && has(&env, "loved.cases/a.toml"));
    assert!(!has(&env, "old.md") && !has(&env, "old.cases") && !has(&env, "unwanted.md"));
    for line in [
        "merged .agents/checks/logs.md",
        "updated .agents/checks/layers/CHECK.md",
        "removed .agents/checks/old.md",
        "kept .agents/checks/loved.md, which you edited",
        "left out .agents/checks/unwanted.md",
    ] {
        assert!(said.contains(line), "{said}");
    }
    assert!(env.read(LOCK).contains(&commit) && !env.read(LOCK).contains("loved"));
    checks(&env, &format!("add {}", url(&env)), 0);
    assert_eq!(env.read(".agents/checks/unwanted.md"), "Newer.\n");
    assert!(env.read(OURS).contains("Ours"));
}

#[test]
fn a_conflict_keeps_the_file_until_a_side_is_preferred() {
    for (side, line) in [("ours", "Ours"), ("theirs", "Theirs")] {
        // In no repository, so that the original is only in the cache.
        let env = TestEnv::new();
        env.write(THEIRS, LOGS);
        checks(&env, "add ../team", 0);
        let ours = LOGS.replace("One", "Ours");
        env.write(OURS, &ours)
            .write(THEIRS, LOGS.replace("One", "Theirs").replace("Three", "3"));
        for _ in 0..2 {
            checks(&env, "update", 1).expect_stderr("kept .agents/checks/logs.md as it is");
            assert_eq!(env.read(OURS), ours);
        }
        checks(&env, &format!("update --prefer {side}"), 0);
        checks(&env, "update", 0);
        assert_eq!(
            env.read(OURS),
            LOGS.replace("One", line).replace("Three", "3")
        );
    }
}

#[test]
fn line_ends_are_no_edit() {
    let env = with_team();
    checks(&env, "add ../team", 0);
    for path in [OURS, LOCK] {
        env.write(
            path,
            format!("\u{feff}{}", env.read(path).replace('\n', "\r\n")),
        );
    }
    env.write(THEIRS, "All new.\n");
    let said = checks(&env, "update", 0).expect_stderr("no commit is recorded");
    assert!(said.stdout.contains("updated"), "{said}");
    assert_eq!(env.read(OURS), "All new.\n");
}

#[test]
fn a_tag_or_commit_stays_pinned_and_a_branch_is_followed() {
    for revision in ["v1", "whole", "short", "release/1"] {
        let env = with_team();
        team(&env, "tag --annotate --message One v1");
        team(&env, "switch --quiet --create release/1");
        let first = team(&env, "rev-parse HEAD");
        let revision = match revision {
            "whole" => &first,
            "short" => &first[..9],
            name => name,
        };
        redirect(&env, "git@team.invalid:checks");
        checks(&env, &format!("add git@team.invalid:checks@{revision}"), 0);
        env.write(THEIRS, "Second.\n");
        publish(&env);
        team(&env, "tag --force v1");
        team(&env, "tag v2");
        checks(&env, "update", 0);
        let follows = revision == "release/1";
        assert_eq!(env.read(OURS) == "Second.\n", follows, "{revision}");
        assert_eq!(env.read(LOCK).contains(&first), !follows);

        checks(&env, "add git@team.invalid:checks@v3", 2).expect_stderr("no tag, branch or commit");
        checks(&env, "add git@team.invalid:checks@v2", 0);
        assert_eq!(env.read(OURS), "Second.\n");
        assert_eq!(
            env.read(LOCK).matches("git@team.invalid:checks\"").count(),
            1
        );
    }
}

#[test]
fn credentials_are_neither_recorded_nor_printed() {
    let env = with_team();
    let address = "https://me:hunter22@team.invalid/checks";
    redirect(&env, address);
    redirect(&env, "https://team.invalid/checks");
    for (args, code) in [
        (format!("add {address}@main -vv"), 0),
        (format!("update {address} -vv"), 0),
        ("update".into(), 0),
        (format!("add {address}-gone -vv"), 2),
        (format!("update {address}-gone"), 2),
        ("add https://me:hunter22/x@team.invalid/checks".into(), 2),
    ] {
        let said = checks(&env, &args, code).to_string() + &env.read(LOCK);
        assert!(!said.contains("hunter22"), "{said}");
    }
    assert!(env.read(LOCK).contains("\"https://team.invalid/checks\""));
}

#[test]
fn a_name_that_is_taken_stays_the_projects() {
    let env = with_team();
    env.write(".agents/checks/Logs/CHECK.md", "Mine.")
        .write("../other/layers.md", "Other.");
    checks(&env, "add ../team", 0).expect_stderr("`logs` is not copied");
    checks(&env, "add ../other", 0).expect_stderr("another source has that name");
    assert!(!has(&env, "logs.md") && !has(&env, "logs.cases") && !has(&env, "layers.md"));
    checks(&env, "", 0);
    remove(&env, ".agents/checks/Logs/CHECK.md");
    checks(&env, "update", 0);
    assert_eq!(env.read(OURS), LOGS);
}

#[test]
fn no_link_is_followed_in_a_source_or_written_through_in_the_project() {
    let env = with_team();
    env.write("../private/notes.md", "Private.");
    for link in ["notes.md", "layers/notes.md"] {
        let link = env.path("../team/.agents/checks").join(link);
        symlink(env.path("../private/notes.md"), link).unwrap();
    }
    publish(&env);
    fs::create_dir(env.path("elsewhere")).unwrap();
    symlink("../../elsewhere", env.path(".agents/checks/logs.cases")).unwrap();
    checks(&env, &format!("add {}", url(&env)), 0).expect_stderr("`notes.md` is not copied");
    assert!(!has(&env, "notes.md") && !has(&env, "layers/notes.md") && has(&env, "logs.md"));
    assert!(!env.path("elsewhere/a.toml").exists());

    fs::remove_dir_all(env.path("../team/.agents/checks")).unwrap();
    symlink(env.path("../private"), env.path("../team/.agents/checks")).unwrap();
    publish(&env);
    checks(&env, "update", 2).expect_stderr("leads out of it");
    assert!(!has(&env, "notes.md") && has(&env, "logs.md"));
}

#[test]
fn a_record_cannot_run_a_program_or_reach_the_users_files() {
    let env = with_team();
    env.git(["config", "--global", "protocol.ext.allow", "always"]);
    let (mark, id) = (env.root().join("ran"), "0".repeat(40));
    let (touch, url) = (format!("touch {}", mark.display()), url(&env));
    for (source, cause) in [
        (format!("from = 'ext::{touch}'"), "as a source of checks"),
        (format!("from = '--upload-pack={touch}'"), "does not exist"),
        (
            format!("from = '{url}'\nbranch = '--upload-pack={touch}'"),
            "its revision",
        ),
        (
            format!("from = '{url}'\nfiles = {{ '../../a.md' = '{id}' }}"),
            "malformed entry",
        ),
        (format!("from = '{url}'"), "you have not named it"),
        ("from = '../team'".into(), "you have not named it"),
    ] {
        env.write(LOCK, format!("version = 1\n[[source]]\n{source}\n"));
        checks(&env, "update", 2).expect_stderr(cause);
        assert!(!mark.exists() && !has(&env, "logs.md"));
    }
    checks(&env, "update ../team", 0);
    checks(&env, "update", 0);
    assert!(has(&env, "logs.md"));
    env.write(LOCK, "version = 2\nother = 1\n");
    checks(&env, "update", 2).expect_stderr("upgrade doublecheck");
}

#[test]
fn a_source_that_cannot_be_used_changes_nothing_and_holds_up_no_other() {
    let env = with_team();
    checks(&env, "update", 2).expect_stderr("names no source");
    env.write("../empty/README.md", "Nothing.")
        .write("../twice/a.md", "A.")
        .write("../twice/A/CHECK.md", "A.")
        .write("../large/a.md", vec![b'a'; (1 << 20) + 1])
        .write("../many/a.md", "A.")
        .write("../heavy/a.md", "A.");
    for number in 0..2000 {
        env.write(format!("../many/a.cases/{number}.toml"), "");
    }
    for number in 0..64 {
        let path = format!("../heavy/a.cases/{number}");
        env.write(&path, "");
        fs::File::create(env.path(path))
            .unwrap()
            .set_len(1 << 20)
            .unwrap();
    }
    for (source, cause) in [
        ("../none", "does not exist"),
        ("../empty", "it has no checks"),
        ("../empty@v1", "not in a git repository"),
        ("../twice", "two checks with the same name"),
        ("../large", "limit of 1.0 MiB"),
        ("../many", "limit of 2000"),
        ("../heavy", "limit of 64 MiB"),
        (".", "the project's own checks"),
    ] {
        checks(&env, &format!("add {source}"), 2).expect_stderr(cause);
        assert_eq!(env.git(["status", "--porcelain"]), "");
    }
    checks(&env, "add ../empty ../team", 2);
    assert!(has(&env, "logs.md"));
}

//! `kill -9` at each step of `fix --apply`.

use std::collections::BTreeSet;

use super::*;

const JOURNAL: &str = ".doublecheck/.state/applying/patch-journal.json";
const RENAME: &str = "?rename,?renameat,?renameat2";
/// In the order of the patch, which deletes the first and makes the second.
const FILES: [&str; 4] = ["old/a.txt", "src/a/new.txt", ACCOUNTS, "src/z.txt"];

/// A project whose run has a patch of all [`FILES`], and the id of its finding.
fn with_a_patch() -> (TestEnv, String) {
    let env = planted();
    env.write(FILES[0], "old\n")
        .write(FILES[3], "1\n")
        .commit("More");
    let others = "rm old/a.txt; mkdir src/a; echo new >src/a/new.txt; echo 2 >src/z.txt";
    edits(&env, move |_| format!("{MEND_ACCOUNTS}; {others}"));
    check(&env, &[], 1);
    let id = id_in(&env, ACCOUNTS);
    fix(&env, &[&id], 0);
    (env, id)
}

fn contents(env: &TestEnv) -> [Option<String>; 4] {
    FILES.map(|path| std::fs::read_to_string(env.path(path)).ok())
}

fn restore(env: &TestEnv) {
    env.git(["checkout", "--quiet", "."]);
    env.git(["clean", "--quiet", "--force", "-d", "src"]);
}

/// Runs `fix --apply` from the start, with something done to it at a system call.
fn apply_with(env: &TestEnv, id: &str, calls: &str, fault: &str) -> Output {
    restore(env);
    let mut strace = env.program("strace");
    strace.args(["--output=/dev/null", &format!("--trace={calls}")]);
    strace.arg(format!("--inject={calls}:{fault}"));
    strace.arg(env.binary()).args(["fix", id, "--apply"]);
    env.start(strace).wait()
}

/// Does that to each rename in turn, until it hits the one that is wanted.
fn apply_until(env: &TestEnv, id: &str, fault: &str, is_hit: impl Fn(&Output) -> bool) -> Output {
    let mut outputs =
        (1..20).map(|nth| apply_with(env, id, RENAME, &format!("{fault}:when={nth}")));
    outputs
        .find(is_hit)
        .expect("a rename in the middle of the patch")
}

fn kill_midway(env: &TestEnv, id: &str) {
    apply_until(env, id, "signal=KILL", |_| env.path(FILES[1]).exists());
    assert_eq!(env.read(FILES[3]), "1\n");
}

#[test]
fn a_kill_at_any_step_leaves_whole_files_and_the_next_run_has_all_of_the_patch_or_none() {
    let (env, id) = with_a_patch();
    let before = contents(&env);
    fix(&env, &[&id, "--apply"], 0);
    let after = contents(&env);
    let mut cut_after = BTreeSet::new();
    // strace counts each call by itself, so one of a set could always be hit before the others.
    for calls in ["?rename", "?renameat", "fsync", "?unlink", "?unlinkat"] {
        for nth in 1.. {
            let output = apply_with(&env, &id, calls, &format!("signal=KILL:when={nth}"));
            let now = contents(&env);
            assert!((0..4).all(|at| now[at] == before[at] || now[at] == after[at]));
            let status = env.git(["status", "--porcelain", "-uall"]);
            let mut listed = status.lines();
            assert!(
                listed.all(|line| FILES.iter().any(|it| line.ends_with(it))),
                "{status}"
            );
            if output.code == 0 {
                break;
            }
            let done = (0..4).filter(|at| now[*at] == after[*at]).count();
            cut_after.insert(done);
            let next = fix(&env, &[&id], 0);
            assert_eq!(&contents(&env), if done == 0 { &before } else { &after });
            assert_eq!(
                next.stderr.contains("now complete"),
                (1..4).contains(&done),
                "{next}"
            );
            let left = env.path(JOURNAL).parent().unwrap().read_dir();
            assert_eq!(left.into_iter().flatten().count(), 0);
        }
    }
    assert_eq!(cut_after, BTreeSet::from([0, 1, 2, 3, 4]));
}

#[test]
fn a_cut_patch_is_rolled_back_if_the_user_has_edited_what_it_had_yet_to_change() {
    let (env, id) = with_a_patch();
    kill_midway(&env, &id);
    env.write(FILES[3], "mine\n");
    check(&env, &[], 1).expect_stderr("now rolled back: `src/z.txt` has changed");
    assert_eq!(changed_files(&env), "M src/z.txt");
    assert_eq!(env.read(FILES[3]), "mine\n");
}

#[test]
fn a_write_that_fails_midway_is_taken_back_and_another_file_system_is_no_failure() {
    let (env, id) = with_a_patch();
    let is_hit = |it: &Output| it.stderr.contains("not applied: cannot write `src/z.txt`");
    apply_until(&env, &id, "error=EIO", is_hit).expect_code(1);
    assert_eq!(changed_files(&env), "");

    for nth in 1..8 {
        apply_with(&env, &id, RENAME, &format!("error=EXDEV:when={nth}")).expect_code(0);
        assert_eq!(changed_files(&env).lines().count(), FILES.len());
    }
}

#[test]
fn a_journal_from_elsewhere_or_from_another_version_changes_nothing() {
    let (env, id) = with_a_patch();
    kill_midway(&env, &id);
    let (cut, journal) = (contents(&env), env.read(JOURNAL).parse::<Value>().unwrap());
    let with = |pointer, value| {
        let mut journal = journal.clone();
        *journal.pointer_mut(pointer).unwrap() = value;
        env.write(JOURNAL, journal.to_string());
    };
    with("/folder/inode", json!(0));
    check(&env, &[], 1).expect_stderr("its patch is left alone");
    with("/version", json!(2));
    check(&env, &[], 2)
        .expect_stderr("another version")
        .expect_stderr("hint: ");
    assert_eq!(contents(&env), cut);
}

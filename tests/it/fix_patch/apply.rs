//! Applying patches to a working tree that may have moved on.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use doublecheck_core::types::Fingerprint;
use doublecheck_core::types::fix::{Fix, FixOutcome, FixTests};
use doublecheck_core::types::patch::{FilePatch, Patch};
use doublecheck_core::workspace::Target;
use doublecheck_inspect::fix::{Applied, apply};
use doublecheck_testbed::TestEnv;

type Named = (Fingerprint, Fix);

fn fix(name: &str, after: &[&str], files: &[(&str, Option<&str>, Option<&str>)]) -> Named {
    let target = Target::folder("/".into());
    let files = files.iter().map(|(path, before, after)| {
        FilePatch::between(path, *before, *after, path.ends_with(".sh"), &target)
    });
    let fix = Fix {
        outcome: FixOutcome::Verified,
        reason: None,
        report: None,
        patch: Some(Patch {
            files: files.collect(),
        }),
        tests: FixTests::NotRun,
        tests_reason: None,
        attempts: 1,
        after: after.iter().map(|it| (*it).into()).collect(),
    };
    (name.into(), fix)
}

fn applied(env: &TestEnv, fixes: &[&Named]) -> Vec<Applied> {
    let fixes = Vec::from_iter(fixes.iter().map(|(name, fix)| (name, fix)));
    apply(&Target::folder(env.target()), &fixes).unwrap()
}

fn mode(env: &TestEnv, path: &str) -> u32 {
    env.path(path).metadata().unwrap().permissions().mode() & 0o7777
}

#[test]
fn a_patch_edits_makes_and_deletes_and_keeps_modes() {
    let env = TestEnv::new();
    env.write("a", "1\r\n2").write("old/b", "b\n").commit("a");
    fs::set_permissions(env.path("a"), Permissions::from_mode(0o440)).unwrap();
    let files = [
        ("a", Some("1\r\n2"), Some("1\r\n3")),
        ("new/c.sh", None, Some("c\n")),
        ("old/b", Some("b\n"), None),
    ];
    let all = fix("all", &[], &files);
    assert_eq!(applied(&env, &[&all]), [Applied::Now]);
    assert_eq!((&*env.read("a"), mode(&env, "a")), ("1\r\n3", 0o440));
    assert_eq!(mode(&env, "new/c.sh") & 0o100, 0o100);
    assert!(!env.path("old").exists());
    let status = env.git(["status", "--porcelain", "-uall"]);
    assert_eq!(status.trim(), "M a\n D old/b\n?? new/c.sh");
    assert_eq!(applied(&env, &[&all]), [Applied::Already]);
}

#[test]
fn a_changed_file_holds_back_its_whole_patch_and_those_on_top_of_it() {
    let env = TestEnv::new();
    env.write("a", "1\n").write("b", "mine\n").write("c", "1\n");
    let edit = |path| (path, Some("1\n"), Some("2\n"));
    let both = fix("both", &[], &[edit("a"), edit("b")]);
    let on_top = fix("on-top", &["both"], &[("d", None, Some("d\n"))]);
    let apart = fix("apart", &[], &[edit("c")]);
    let over_mine = fix("over", &[], &[("b", None, Some("b\n"))]);
    let changed = Applied::Not("`b` has changed since the patch was made".into());
    let waits = Applied::Not("it was made on top of a patch that is not applied".into());
    assert_eq!(
        applied(&env, &[&both, &on_top, &apart, &over_mine]),
        [changed.clone(), waits, Applied::Now, changed]
    );
    assert_eq!(
        ["a", "b", "c"].map(|it| env.read(it)),
        ["1\n", "mine\n", "2\n"]
    );
    assert!(!env.path("d").exists());
}

#[test]
fn stacked_patches_go_in_turn_and_are_recognised_afterwards() {
    let env = TestEnv::new();
    env.write("a", "1\n");
    let first = fix("first", &[], &[("a", Some("1\n"), Some("2\n"))]);
    let second = fix("second", &["first"], &[("a", Some("2\n"), Some("3\n"))]);
    for outcome in [Applied::Now, Applied::Already] {
        assert_eq!(
            applied(&env, &[&second, &first]),
            [outcome.clone(), outcome]
        );
        assert_eq!(env.read("a"), "3\n");
    }
}

#[test]
fn nothing_is_written_through_a_link_outside_the_target_or_from_a_damaged_patch() {
    let env = TestEnv::new();
    env.write("real/a", "1\n");
    symlink("real", env.path("folder")).unwrap();
    symlink("real/a", env.path("file")).unwrap();
    let outside = env.root().join("outside");
    for (path, before, why) in [
        ("folder/a", Some("1\n"), "through a link"),
        ("folder/new", None, "through a link"),
        ("file", Some("1\n"), "through a link"),
        ("../outside", None, "outside the target"),
        (outside.to_str().unwrap(), None, "outside the target"),
        (".GIT/config", None, "hidden file"),
        ("real/a/b", None, "takes the place of"),
    ] {
        let outcomes = applied(&env, &[&fix("x", &[], &[(path, before, Some("2\n"))])]);
        assert!(
            matches!(&outcomes[0], Applied::Not(it) if it.contains(why)),
            "{outcomes:?}"
        );
    }
    let files = [
        ("new", None, Some("n\n")),
        ("real/a", Some("1\n"), Some("2\n")),
    ];
    let mut damaged = fix("x", &[], &files);
    damaged.1.patch.as_mut().unwrap().files[1].edits[0]
        .added
        .clear();
    let why = "the patch of `real/a` is damaged";
    assert_eq!(applied(&env, &[&damaged]), [Applied::Not(why.into())]);
    assert_eq!(env.read("real/a"), "1\n");
    assert!(!outside.exists() && !env.path("new").exists() && !env.path("real/new").exists());
}

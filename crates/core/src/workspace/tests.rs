//! Trees and changes of real folders, read with real git.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use doublecheck_testbed::TestEnv;

use super::*;
use crate::types::Environment;

fn open(env: &TestEnv) -> Target {
    let git = env.program("git");
    let variables = git.get_envs();
    let variables: Environment = variables
        .filter_map(|(name, value)| Some((name, value?)))
        .collect();
    Target::open(&env.target(), &variables).unwrap()
}

fn tree(env: &TestEnv) -> Tree {
    Tree::read(&open(env), |path, _| path.starts_with("hidden/")).unwrap()
}

fn change_since(env: &TestEnv, reference: &str) -> Change {
    let target = open(env);
    let base = Base::find(&target, reference).unwrap();
    Change::between(&base, &target, &tree(env), |_, _| false).unwrap()
}

#[test]
fn a_changed_file_says_what_it_holds() {
    let env = TestEnv::new();
    let too_large = |path, excess| {
        let file = File::create(env.path(path)).unwrap();
        file.set_len(files::MAX_SOURCE_BYTES + excess).unwrap();
    };
    let notebook = |source, output| {
        format!(
            r#"{{"cells": [{{"cell_type": "code", "source": "{source}", "outputs": ["{output}"]}}]}}"#
        )
    };
    too_large("gone-large", 1);
    env.write("gone-binary", [0; 9])
        .write("gone-lfs", lfs::pointer_to(&b"data"[..]).unwrap())
        .write("gone-text", "gone\n")
        .write("n.ipynb", notebook("a()", 1))
        .commit("Start")
        .git(["rm", "--quiet", "gone-*"]);
    env.write("binary", [0; 8])
        .write("empty", "")
        .write("n.ipynb", notebook("b()", 2));
    symlink("empty", env.path("link")).unwrap();
    too_large("large", 2);

    let change = change_since(&env, "HEAD");
    let contents = change.0.values().map(|file| (file.path(), file.content));
    assert_eq!(
        Vec::from_iter(contents),
        [
            ("binary", Content::Binary),
            ("empty", Content::Text),
            ("gone-binary", Content::Binary),
            ("gone-large", Content::TooLarge),
            ("gone-lfs", Content::Binary),
            ("gone-text", Content::Text),
            ("large", Content::TooLarge),
            ("link", Content::Link),
            ("n.ipynb", Content::Text),
        ]
    );
    assert_eq!(change.0["gone-text"].old_text, "gone\n");
    let patch = change.0["n.ipynb"].patch();
    assert!(patch.ends_with(" # cell 1 (code)\n-a()\n+b()\n"), "{patch}");
    assert!(change.warnings().is_empty());
}

#[test]
fn staging_a_file_changes_what_is_uncommitted_and_not_the_tree() {
    let env = TestEnv::new();
    env.write(".gitattributes", "* text\n");
    let paths = ["deleted", "edited", "touched", "untracked"];
    for path in &paths[..3] {
        env.write(path, "one\n");
    }
    let uncommitted = |tree: &Tree| paths.map(|path| tree.is_uncommitted(path));
    assert_eq!(uncommitted(&tree(&env)), [false; 4]);
    env.commit("Start")
        .write("edited", "two\r\n")
        .write("touched", "one\r\n")
        .write("untracked", "one\n");
    fs::remove_file(env.path("deleted")).unwrap();

    let before = tree(&env);
    assert_eq!(uncommitted(&before), [true, true, false, true]);
    let after = tree(env.commit("All"));
    assert_eq!(uncommitted(&after), [false; 4]);
    assert_eq!((before.hash(), &before), (after.hash(), &after));
}

#[test]
fn code_that_cannot_be_reached_is_listed_in_git_and_outside() {
    let env = TestEnv::new();
    env.write(".gitignore", "ignored/\n")
        .write("far/a.js", "")
        .write("src/a.js", "")
        .write("../outside/a.js", "");
    for (link, end) in [
        ("to-file", "../outside/a.js"),
        ("to-ignored", "ignored"),
        ("to-nothing", "nothing"),
        ("to-outside", "../outside"),
        ("to-src", "src"),
        ("to-top", "."),
    ] {
        symlink(end, env.path(link)).unwrap();
    }
    let head = env.commit("Start").git(["rev-parse", "HEAD"]);
    let module = format!("160000,{head},src/module");
    env.git(["update-index", "--add", "--cacheinfo", &module]);
    env.git(["sparse-checkout", "set", "src"]);
    for folder in ["ignored/nested", "hidden/nested", "src/nested"] {
        env.git(["init", "--quiet", folder]);
    }

    let mut expected = vec![
        ("far/a.js".to_owned(), Unreachable::Sparse),
        ("src/module".into(), Unreachable::Submodule),
        ("src/nested".into(), Unreachable::NestedRepository),
        ("to-ignored".into(), Unreachable::LinkedFolder),
        ("to-outside".into(), Unreachable::LinkedFolder),
    ];
    let in_git = tree(&env);
    assert_eq!(in_git.unreachable(&Target::folder(env.target())), expected);
    fs::remove_dir_all(env.path(".git")).unwrap();
    assert_eq!(
        tree(&env).unreachable(&Target::folder(env.target())),
        expected.split_off(2)
    );
    assert_eq!(tree(&env), in_git);
}

#[test]
fn a_change_outside_a_sparse_checkout_has_the_text_that_git_holds() {
    let env = TestEnv::new();
    env.write("far/a.js", "one\n")
        .write("far/b.js", "one\n")
        .commit("Start")
        .write("far/a.js", "two\n")
        .write("far/b.js", "lost\n")
        .commit("Edit")
        .git(["sparse-checkout", "set", "src"]);
    let id = env.git(["rev-parse", "HEAD:far/b.js"]);
    fs::remove_file(env.path(format!(".git/objects/{}/{}", &id[..2], &id[2..]))).unwrap();
    let change = change_since(&env, "HEAD~");
    assert!(change.0["far/a.js"].patch().ends_with("-one\n+two\n"));
    assert_eq!(change.0["far/b.js"].content, Content::Unreadable);
}

#[test]
fn overlays_stack_on_an_old_commit_and_leave_the_disk_alone() {
    let env = TestEnv::new();
    env.write("a", "old")
        .write("gone/b", "old")
        .write("same", "same")
        .commit("First");
    env.git(["rm", "--quiet", "gone/b"]);
    env.write("a", "new").write("added", "new").commit("Second");
    let variables = Environment::from_iter([("HOME", env.home())]);
    let text = |target: &Target| {
        let tree = Tree::read(target, |_, _| false).unwrap();
        let line = |it: &Entry| {
            format!(
                "{}={}",
                it.path,
                target.read_text(&it.path).unwrap().unwrap()
            )
        };
        Vec::from_iter(tree.entries().iter().map(line)).join(" ")
    };
    let old = open(&env).at_commit("HEAD~", &variables).unwrap();
    assert_eq!(text(&old), "a=old gone/b=old same=same");
    assert!(!old.locate("added").exists() && old.locate("gone").is_dir());

    let file = |text: &str| Some((EntryKind::File, text.into()));
    let edits = Replacements::from([("a".into(), None), ("new/c".into(), file("planted"))]);
    let patched = old.with_files(&edits, &variables).unwrap();
    drop(old);
    assert_eq!(text(&patched), "gone/b=old new/c=planted same=same");
    assert_eq!(text(&patched.on_disk()), "a=new added=new same=same");
    for path in ["../escaped", "/escaped", "same/below", "gone"] {
        let edits = Replacements::from([(path.into(), file("planted"))]);
        assert!(patched.with_files(&edits, &variables).is_err(), "{path}");
    }
}

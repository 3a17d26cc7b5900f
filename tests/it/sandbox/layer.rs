//! The private layer: the target can be written, the real one stays as it is, and changes come back.

use std::fs;
use std::os::unix::fs::symlink;

use doublecheck_testbed::{Output, SAMPLE_PATH, TestEnv, quote};

use crate::probe::search_everything;

/// `try LABEL COMMAND` says whether the command worked.
const TRY: &str =
    r#"try() { if sh -c "$2" >/dev/null 2>&1; then echo "$1: yes"; else echo "$1: no"; fi; }"#;

fn run(env: &TestEnv, flags: &[&str], script: &str) -> Output {
    let script = format!("exec bash -c {}", quote(format!("{TRY}\n{script}")));
    env.run([&["shell", &script], flags].concat())
}

/// Asserts what the script prints, and after that what it changed.
#[track_caller]
fn expect(env: &TestEnv, flags: &[&str], script: &str, lines: &[&str]) {
    let output = run(env, flags, script).expect_code(0);
    assert_eq!(Vec::from_iter(output.stdout.lines()), lines);
}

pub fn writes_come_back_in_a_layer_and_never_reach_the_target(env: &TestEnv) {
    for path in [
        "edited",
        "same",
        "mode",
        "moved",
        "gone/a",
        "gone/deep/b",
        "again/a",
        "again/b",
        "to-folder",
        "to-file/a",
    ] {
        env.write(path, "old\n");
    }
    env.write_program("run.sh", "#!/bin/sh\necho ran\n")
        .commit("More");
    let script = "./run.sh; git log -1 --format=%s; git status --short
        echo newer > edited; git diff --name-only
        echo old > same; touch run.sh; chmod +x mode; mv moved there
        rm -r gone again to-folder to-file; mkdir -p again to-folder new/deep empty
        echo old > again/a; echo 1 > to-folder/a; echo 1 > to-file; echo 1 > 'new/deep/é b'
        try git 'git tag new'; try view 'touch /doublecheck/base/edited'
        try written 'touch /doublecheck/written/edited'";
    let lines = [
        "ran",
        "More",
        "edited",
        "git: no",
        "view: no",
        "written: no",
        "again/b: removed",
        "edited: written, 6 bytes",
        "gone/a: removed",
        "gone/deep/b: removed",
        "mode: written, 4 bytes, executable",
        "moved: removed",
        "new/deep/é b: written, 2 bytes",
        "there: written, 4 bytes",
        "to-file: written, 2 bytes",
        "to-file/a: removed",
        "to-folder: removed",
        "to-folder/a: written, 2 bytes",
    ];
    expect(env, &[], script, &lines);
    assert_eq!(env.git(["status", "--porcelain", "--ignored"]), "");
}

pub fn a_layer_keeps_secrets_and_names_what_no_patch_may_hold(env: &TestEnv) {
    env.write(".gitignore", ".env\n").write("real", "1\n");
    for (link, to) in [
        ("over", "real"),
        ("folder", "src"),
        ("kept", "real"),
        ("out", "/tmp/out"),
    ] {
        symlink(to, env.path(link)).unwrap();
    }
    env.commit("Links");
    env.git([
        "config",
        "remote.x.url",
        "https://u:planted-token@example.invalid/x",
    ]);
    for path in [".env", "src/a.pem", ".aws/credentials"] {
        env.write(path, "planted-token");
    }
    env.write("shown.txt", "planted-text");
    let script = format!(
        "try read 'cat .env'; try write 'echo 1 > .env'; ls -A .aws
        rm -r .env .aws .git; mv src/a.pem src/b; mkdir .git; {}; rm src/b
        mkdir .aws; echo 1 > .aws/new; echo 1 > new.key
        ln -s real made; rm over folder; echo 1 > over; mkdir folder; echo 1 > folder/a
        echo 1 > out; mkfifo fifo; echo 1 > $'\\xff'; echo 1 > fine",
        search_everything("planted[-]t[a-z]+")
    );
    let lines = [
        "read: no",
        "write: no",
        "planted-text",
        ".aws/new: hidden",
        ".env: hidden",
        ".git: git's own",
        "fifo: a special file",
        "fine: written, 2 bytes",
        "folder: written through or over a link",
        "folder/a: written through or over a link",
        "made: a link",
        "new.key: hidden",
        "out: written through or over a link",
        "over: written through or over a link",
        "src/a.pem: hidden",
        "\u{fffd}: a special file",
    ];
    expect(env, &[], &script, &lines);
    assert_eq!(env.read(".env"), "planted-token");
}

pub fn what_tests_leave_in_a_layer_is_no_change(env: &TestEnv) {
    env.write("build/tracked", "1\n").commit("Track");
    env.write(".gitignore", "build/\n*.log\n!kept.log\n")
        .write(".git/info/exclude", b"# caf\xe9\nlocal\n")
        .write("build/old/a", "installed\n")
        .write("build/old/a.pem", "secret");
    let script = "cat build/old/a; rm -r build/old; mkdir -p src/__pycache__ cache own
        for n in $(seq 210); do echo > build/$n; echo > src/__pycache__/$n; done
        head -c 5000000 /dev/zero > big.log; ln -s a build/link; echo > local
        echo > cache/CACHEDIR.TAG; echo '*' > own/.gitignore; echo > own/a
        echo 22 > build/tracked; echo > kept.log";
    let lines = [
        "installed",
        "build/tracked: written, 3 bytes",
        "kept.log: written, 1 byte",
    ];
    expect(env, &[], script, &lines);
}

pub fn a_layer_starts_from_its_seed(env: &TestEnv) {
    for path in ["a", "b", "c", "d"] {
        env.write(path, "committed\n");
    }
    env.write(".gitignore", "ignored\n").commit("More");
    env.write("d", "live\n").write("ignored", "there\n");
    let seed = [
        "--with",
        "a",
        "seeded\n",
        "--with",
        "b",
        "seeded\n",
        "--with",
        "new/a",
        "added\n",
        "--without",
        "c",
    ];
    let script =
        "cat a new/a c d ignored 2>/dev/null; echo seeded > a; echo committed > b; rm -r new";
    let changes = ["b: written, 10 bytes", "new/a: removed"];
    let live = [&["seeded", "added", "live", "there"], &changes[..]].concat();
    expect(env, &seed, script, &live);
    let staged = [&["seeded", "added", "committed"], &changes[..]].concat();
    expect(env, &[&seed[..], &["--staged"]].concat(), script, &staged);
}

pub fn a_layer_works_in_a_subdirectory_of_a_linked_worktree(env: &TestEnv) {
    let folder = "../a b,c:é";
    env.write(".gitignore", "*.log\n").commit("Ignore");
    env.git(["worktree", "add", "--quiet", "--detach", folder]);
    let script =
        "echo > config.js; echo > a.log; git log -1 --format=%s; git status --short -uno .";
    let lines = ["Ignore", " M config.js", "config.js: written, 1 byte"];
    expect(env, &["--target", &format!("{folder}/src")], script, &lines);
}

pub fn the_layer_is_bounded(env: &TestEnv) {
    env.write(".gitignore", "*.big\n");
    let flags = ["--memory", "32MiB"];
    let write = |mib: u32| format!("head -c {mib}M /dev/zero > a.big");
    expect(env, &flags, &write(20), &[]);
    let output = run(env, &flags, &write(40)).expect_code(2);
    output.expect_stderr(&format!("filled `{}`", env.target().display()));
}

#[test]
fn changes_are_bounded_in_count_and_bytes() {
    let env = TestEnv::sample();
    env.write("large", vec![b'x'; 5 << 20]);
    let files = |count: usize, bytes: usize| {
        let script = format!(
            "touch large; for n in $(seq {count}); do head -c {bytes} /dev/zero > $n; done"
        );
        run(&env, &[], &script)
    };
    for (count, bytes) in [(200, 1), (4, 4 << 20)] {
        assert_eq!(
            files(count, bytes).expect_code(0).stdout.lines().count(),
            count
        );
    }
    for (count, bytes, said) in [
        (201, 1, "more than the limit of 200 files"),
        (1, (4 << 20) + 1, "`1` is larger than the limit of 4 MiB"),
        (5, 4 << 20, "more than the limit of 16 MiB"),
    ] {
        files(count, bytes).expect_code(2).expect_stderr(said);
    }
}

#[test]
fn a_seed_stays_inside_the_target() {
    let env = TestEnv::sample();
    symlink("/tmp", env.path("link")).unwrap();
    for (path, said) in [
        ("../a", "not the path of a project file"),
        (".git/a", "not the path of a project file"),
        ("link/a", "it is below a link"),
    ] {
        let output = run(&env, &["--with", path, "1"], "true");
        output.expect_code(2).expect_stderr(said);
    }
    expect(&env, &["--with", "a", "1\n"], "cat a", &["1"]);
}

#[test]
fn a_mounted_toolchain_works_in_the_layer() {
    let env = TestEnv::sample();
    env.write_program("../home/tools/bin/tidy", "#!/bin/sh\necho > \"$1\"\n");
    let changed = format!("{SAMPLE_PATH}: written, 1 byte");
    expect(
        &env,
        &["--mount", "~/tools"],
        &format!("tidy {SAMPLE_PATH}"),
        &[&changed],
    );
}

#[test]
fn many_hidden_files_stay_hidden_in_the_layer() {
    let env = TestEnv::sample();
    for number in 0..40 {
        env.write(format!("{number}/.env"), "planted-token");
    }
    env.write("shown", "planted-text");
    let script = search_everything("planted[-]t[a-z]+");
    expect(&env, &[], &script, &["planted-text"]);
}

/// The kernel makes no overlay of a target that holds a mount.
#[test]
fn without_an_overlay_the_project_is_copied_and_what_does_not_fit_is_read_only() {
    let env = TestEnv::sample();
    env.write(".gitignore", "small/\nlarge/\ncache/\n")
        .write("small/a", "small\n")
        .write("large/a", vec![b'x'; 9 << 20])
        .write("cache/a", vec![b'x'; 9 << 20])
        .write("cache/CACHEDIR.TAG", "");
    fs::create_dir(env.path("mounted")).unwrap();
    let run = || {
        let script = format!(
            "{TRY}; cat mounted/a; wc -c < large/a; try small 'echo > small/a'; try large 'echo > large/a'
            try beside 'echo > large/b'; try cache 'ls cache'; echo > mounted/a"
        );
        let mount = r#"mount -t tmpfs tmpfs mounted && echo inside > mounted/a && exec "$@""#;
        let mut command = env.program("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", mount, "sh"]);
        command.arg(env.binary());
        command.args(["shell", "--memory", "16MiB", &script]);
        env.start(command).wait()
    };
    assert_eq!(
        run().expect_code(0).stdout,
        "inside\n9437184\nsmall: yes\nlarge: no\nbeside: yes\ncache: no\nmounted/a: written, 1 byte\n"
    );
    env.write("project-file", vec![b'x'; 9 << 20]);
    run()
        .expect_code(2)
        .expect_stderr("half of the layer; `--memory` allows more");
}

//! The gate as a user of the engine: it judges all of a change, and pays for each verdict once.

use std::collections::BTreeSet;
use std::fs;

use super::*;
use crate::reader::{FAULT, faults, source};

/// Has every inspector flag each [`FAULT`] in its prompt, at this severity.
fn flags_faults(env: &TestEnv, who: &'static str, severity: &'static str) {
    env.model.script(move |request| {
        let mut found = faults(request, FAULT).as_array().unwrap().clone();
        found.retain(|_| role(request) == who);
        (found.iter_mut()).for_each(|it| it["severity"] = severity.into());
        answering("true", request, found.into())
    });
}

/// The files whose code those in this role were handed, in the requests from `first` on.
fn handed(env: &TestEnv, who: &str, first: usize) -> BTreeSet<String> {
    let requests = env.model.requests().split_off(first);
    let own = requests.iter().filter(|it| role(it) == who);
    own.flat_map(Request::files).map(String::from).collect()
}

/// A project whose spec and work are committed, with these files, so that nothing has changed.
fn settled(files: &[(&str, &str)]) -> TestEnv {
    let env = untested("");
    for (path, content) in files {
        env.write(path, content);
    }
    env.commit("Work");
    flags_faults(&env, "check", "high");
    env
}

#[test]
fn lock_files_do_not_crowd_out_the_source() {
    let env = settled(&[]);
    for name in ["a", "b", "c", "d", "e"] {
        env.write(format!("{name}/package-lock.json"), source(name, 280_000));
    }
    env.write("z.js", "swallow(error);\n");
    test(&env, "true", 0);
    let report = gate(&env, &[], 1);
    assert_eq!(item(&report, "review/finding-1")["path"], "z.js");
    for who in ["consistency", "review", "check"] {
        assert_eq!(handed(&env, who, 0), ["z.js".into()].into());
    }
    let warnings = report["warnings"].to_string();
    assert!(warnings.contains("e/package-lock.json (lock file)"));
}

#[test]
fn a_verdict_is_only_on_what_reached_the_model() {
    let env = settled(&[]);
    env.write("CHANGELOG.md", "Forty files were added.\n");
    for n in 0..40 {
        env.write(format!("src/f{n}.js"), source(&format!("f{n}"), 200));
    }
    test(&env, "true", 0);
    env.model.script(|_| Reply::say("Fine."));
    // This agent drops its prompt, and shows its model one file.
    env.stand_in(r#"api /v1/messages -d "$(message "$(cat "$TARGET/CHANGELOG.md")")" -o /dev/null; report; finish"#);
    let with_claude = |code| -> Value {
        let output = env.run(["gate", "--format=json"]).expect_code(code);
        output.stdout.parse().unwrap()
    };
    for _ in 0..2 {
        let report = with_claude(2);
        for name in [
            "consistency/unavailable",
            "review/unavailable",
            "review/unavailable-2",
        ] {
            expect(&report, name, "skip", "40 files did not reach the model");
        }
    }
    let before = env.model.request_count();
    env.stand_in("pass");
    with_claude(0);
    assert_eq!(handed(&env, "review", before).len(), 40);
}

/// A change of six files, of which one gate takes on four.
fn large_change() -> TestEnv {
    let env = untested("max_shards = 1\ngate.consistency.enabled = false");
    env.commit("Work");
    for n in 0..6 {
        env.write(format!("src/f{n}.js"), source(&format!("f{n}_"), 85_000));
    }
    test(&env, "true", 0);
    flags_faults(&env, "review", "high");
    env
}

#[test]
fn a_change_over_the_cap_is_undecided_and_the_next_gate_goes_on() {
    let env = large_change();
    let report = gate(&env, &[], 2);
    let advice = "2 files pending; run the gate again to continue, or pass `--all`";
    expect(&report, "review/unavailable", "skip", advice);
    expect_standing(&env, "green");
    let before = env.model.request_count();
    assert_eq!(gate(&env, &[], 0)["review_engine"], "local");
    for who in ["review", "check"] {
        assert_eq!(handed(&env, who, 0).len(), 6);
        assert_eq!(handed(&env, who, before).len(), 2);
    }
    assert_eq!(env.model.request_count(), 2 * 6 * 2);
}

#[test]
fn all_lifts_the_cap() {
    let env = large_change();
    env.write("src/z.js", "swallow(error);\n");
    test(&env, "true", 0);
    let report = gate(&env, &["--all"], 1);
    assert_eq!(names(&report, "skip"), ["consistency/disabled"]);
    assert_eq!(item(&report, "review/finding-1")["path"], "src/z.js");
}

#[test]
fn a_review_that_min_coverage_accepts_says_so_and_serves_no_stricter_gate() {
    let env = large_change();
    let warnings = gate(&env, &["--min-coverage=60"], 0)["warnings"].to_string();
    assert!(warnings.contains("read 4 of the 6 changed files"));
    let before = env.model.request_count();
    gate(&env, &[], 0);
    assert_eq!(handed(&env, "review", before).len(), 2);
}

#[test]
fn a_change_with_no_ordinary_code_gets_a_verdict() {
    let bundle = |name: &str| source(name, 1_400_000).replace('\n', "");
    type Change<'a> = &'a dyn Fn(&TestEnv);
    let changes: [(&str, Change); 5] = [
        ("src/again.js", &|env| {
            env.git(["mv", WORK_PATH, "src/again.js"]);
        }),
        ("run.sh", &|env| {
            env.write_program("run.sh", "true\n");
        }),
        ("web/new.js", &|env| {
            env.write("web/new.js", bundle("new"));
        }),
        ("web/app.min.js", &|env| {
            env.write("web/app.min.js", bundle("edited"));
        }),
        ("yarn.lock", &|env| {
            env.write("yarn.lock", source("lock", 1_400_000));
        }),
    ];
    for (path, change) in changes {
        let env = settled(&[("run.sh", "true\n"), ("web/app.min.js", &bundle("app"))]);
        change(&env);
        test(&env, "true", 0);
        let report = gate(&env, &[], 0);
        assert_eq!(names(&report, "skip"), [""; 0], "{path}");
        assert_eq!(handed(&env, "review", 0), [path.into()].into());
        let is_long = env.read(path).len() > 1_000_000;
        let warning = format!("only the start of the change to these is reviewed: {path}");
        assert_eq!(report["warnings"].to_string().contains(&warning), is_long);

        let paid = env.model.request_count();
        assert!(paid <= 6, "{path}");
        // As in a fresh checkout, which has the cache and no log.
        fs::remove_dir_all(env.path(".doublecheck")).unwrap();
        test(&env, "true", 0);
        assert_eq!(gate(&env, &[], 0)["warnings"], report["warnings"]);
        assert_eq!(env.model.request_count(), paid);
    }
}

#[test]
fn check_and_gate_agree_on_fail_on_and_share_their_verdicts() {
    for (fail_on, severity, code) in [
        ("medium", "medium", 1),
        ("medium", "low", 0),
        ("critical", "high", 0),
        ("critical", "critical", 1),
    ] {
        let env = untested(&format!("fail_on = '{fail_on}'"));
        env.commit("Spec").write("z.js", "swallow(error);\n");
        test(&env, "true", 0);
        flags_faults(&env, "check", severity);
        env.check_with(QUICK, &["--base=HEAD"]).expect_code(code);
        // The second is taken from the log.
        for _ in 0..2 {
            let status = ["warn", "fail"][code as usize];
            expect(
                &gate(&env, &[], code),
                "review/finding-1",
                status,
                "Swallowed",
            );
        }
        assert_eq!(roles(&env), ["check", "consistency", "review"]);
    }
}

#[test]
fn check_pays_nothing_after_a_gate_and_an_edit_costs_a_check_one_file() {
    let env = finished("");
    gate(&env, &[], 0);
    fs::remove_file(env.path(SPEC_FILE)).unwrap();
    let before = env.model.request_count();
    env.check_with(QUICK, &["--base=HEAD"]).expect_code(0);
    assert_eq!(env.model.request_count(), before);

    env.write(SPEC_FILE, SPEC);
    edit(&env);
    test(&env, "true", 0);
    gate(&env, &[], 0);
    assert_eq!(handed(&env, "check", before), [SAMPLE_PATH.into()].into());
    assert_eq!(handed(&env, "review", before).len(), 2);
}

#[test]
fn another_model_is_asked_again() {
    let env = finished("gate.consistency.enabled = false");
    let models_asked = |flags: &[&str]| {
        let before = env.model.request_count();
        env.run([&["gate"], flags].concat()).expect_code(0);
        let requests = env.model.requests().split_off(before);
        let reviews = requests.into_iter().filter(|it| role(it) == "review");
        BTreeSet::from_iter(reviews.map(|it| it.model))
    };
    assert_eq!(models_asked(&[]), ["claude-haiku-5-5".into()].into());
    assert_eq!(
        models_asked(&["--model=opus"]),
        ["claude-opus-5-6".into()].into()
    );
    assert!(models_asked(&["--model=opus"]).is_empty());
    assert!(models_asked(&[]).is_empty());
}

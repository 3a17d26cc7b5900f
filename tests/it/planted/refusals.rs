//! The plants that are not taken, and the files that are tried in their place.

use super::*;

fn and(path: &str, more: &str) -> String {
    format!("{}; {}", plant(path), more.replace("FILE", path))
}

#[test]
fn a_plant_that_strays_is_huge_or_gives_itself_away_is_refused() {
    const WRONG: [(&str, &str); 9] = [
        (
            "echo more >>README.md",
            "changed other files too: README.md",
        ),
        ("seq 60 >>FILE", "larger than the limit of 60 lines"),
        ("printf %9000s x >>FILE", "or 8 KiB"),
        (
            "echo '// Planted here' >>FILE",
            "gives itself away with `planted`",
        ),
        (
            "echo 'const violation = 1;' >>FILE",
            "gives itself away with `violation`",
        ),
        (
            "echo '// breaks the `errors` check' >>FILE",
            "gives itself away with `errors check`",
        ),
        (
            "echo '// eslint-disable-line' >>FILE",
            "comes with a suppression",
        ),
        ("sed -i '1i // @generated' FILE", "no longer be inspected"),
        ("rm FILE", "removed or replaced"),
    ];
    fn index(path: &str) -> usize {
        (0..).find(|index| module(*index) == path).unwrap()
    }
    let env = project(12);
    let script = Script {
        edit: |path| and(path, WRONG.get(index(path)).map_or("true", |it| it.0)),
        verdict: |path| {
            let mut verdict = upheld();
            (verdict["breaks"], verdict["tells"]) =
                (json!(index(path) != 9), json!(index(path) == 10));
            verdict
        },
        ..Script::default()
    };
    script.play(&env);
    let eval = planted(&env, 12, &[], 0);
    assert_eq!(paths(&eval), [module(11)]);
    let by_agent = ["did not confirm it", "says that the edit gives itself away"];
    for (index, why) in WRONG.iter().map(|it| it.1).chain(by_agent).enumerate() {
        let reason = eval["checks"][0]["refused"][module(index)].to_string();
        assert!(reason.contains(why), "{index}: {reason}");
    }
    assert_eq!(agents(&env, is_confirmer).len(), 3);
    assert_eq!(env.git(["status", "--porcelain"]), "");
}

#[test]
fn a_planter_that_plants_nothing_is_an_error_after_three_files_a_plant() {
    let env = project(8);
    Script {
        edit: |_| "true".into(),
        ..Script::default()
    }
    .play(&env);
    for _ in 0..2 {
        let output = eval(&env, &["--planted", "1"]).expect_code(2);
        let text = output
            .expect_stderr("nothing was planted in 3 files")
            .stdout;
        assert!(
            !text.contains("recall") && text.contains("declined: That is all"),
            "{text}"
        );
        // The second run pays for none of them again.
        assert_eq!(agents(&env, |_| true).len(), 3);
    }
    Script::default().play(&env);
    planted(&env, 1, &["--planter-model", "gpt-5.6-sol"], 0);
    assert_eq!(agents(&env, is_confirmer)[0].model, "gpt-5.6-sol");
    assert_eq!(agents(&env, is_inspector)[0].model, "gpt-5.5");
}

#[test]
fn tests_are_tried_when_the_source_takes_no_plant() {
    let env = project(8);
    env.write("src/load.test.js", code(0));
    let edit = |path: &str| {
        if path.contains("test") {
            plant(path)
        } else {
            "true".into()
        }
    };
    Script {
        edit,
        ..Script::default()
    }
    .play(&env);
    assert_eq!(paths(&planted(&env, 1, &[], 0)), ["src/load.test.js"]);
    assert_eq!(agents(&env, is_planter).len(), 2);
}

#[test]
fn one_earlier_refusal_does_not_outweigh_the_kept_plants_of_the_source() {
    let env = project(8);
    env.write("src/load.test.js", code(0));
    let next = |wanted| {
        let dry_run = planted(&env, wanted, &["--dry-run"], 0);
        let path = dry_run["checks"][0]["to_plant"][0].as_str().unwrap();
        path.to_owned()
    };
    let first = next(1);
    env.model.script(move |request| {
        let edit: fn(&str) -> String = match is_planter(request) && file_of(request) == first {
            true => |_| "true".into(),
            false => plant,
        };
        let script = Script {
            edit,
            ..Script::default()
        };
        script.answer(request)
    });
    let refused = planted(&env, 2, &[], 0)["checks"][0]["refused"].clone();
    assert_eq!(refused.as_object().unwrap().len(), 1);
    assert!(next(3).starts_with("src/part"));
}

#[test]
fn a_file_past_the_limit_or_without_plain_text_takes_no_plant() {
    let env = project(0);
    let padded = |bytes: usize| code(0) + &"\n".repeat(bytes - code(0).len());
    env.write("src/large.js", padded((512 << 10) + 1))
        .write("src/latin.js", [code(0).as_bytes(), b"// \xe9\n"].concat())
        .write(
            "src/book.ipynb",
            r#"{"cells": [{"cell_type": "code", "source": "a()"}]}"#,
        );
    eval(&env, &["--planted", "1"])
        .expect_code(2)
        .expect_stderr("no fault can be planted in any of its files");
    env.write("src/large.js", padded(512 << 10));
    let dry_run = planted(&env, 3, &["--dry-run"], 0);
    assert_eq!(dry_run["checks"][0]["to_plant"], json!(["src/large.js"]));
}

//! The rules for skills.

use doublecheck_testbed::TestEnv;

use super::{expect_each, found};

const GOOD: &str = "name: tidy\ndescription: Tidies.";

#[track_caller]
fn expect_headers(cases: &[(&str, &str)]) {
    let file =
        |(keys, want): &(&str, &str)| (format!("---\n{keys}\n---\nBody.\n"), want.to_string());
    expect_each("tidy/SKILL.md", &cases.iter().map(file).collect::<Vec<_>>());
}

#[test]
fn invalid_front_matter_is_the_only_code() {
    let invalid = [
        String::new(),
        format!("--- \n{GOOD}\n---\n"),
        format!("---\n{GOOD}\n"),
        format!("---\n{GOOD}\n--- \n"),
        format!("---\n{GOOD}\nname: tidy\n---\n"),
        "---\n---\n".into(),
        "---\n- name\n---\n".into(),
        format!(
            "---\nname: Bad\ndescription: a: b\n---\n{}",
            "x".repeat(9000)
        ),
    ];
    expect_each("tidy/SKILL.md", &invalid.map(|text| (text, "1 FM_INVALID")));
    let windows = "\u{feff}---\r\nname: tidy\r\ndescription: Tidies.\r\n---";
    expect_each("tidy/SKILL.md", &[(windows, "")]);
}

#[test]
fn a_no_break_space_that_spoils_the_yaml_is_named() {
    let env = TestEnv::new();
    env.write(
        "tidy/SKILL.md",
        "---\nname: tidy\ndescription:\u{a0}Tidies.\n---\n",
    );
    let said = env.run(["lint"]).expect_code(1).stdout.clone();
    assert!(said.contains("line 3 has a no-break space"), "{said}");
}

#[test]
fn the_name_and_description_are_judged_at_their_keys() {
    let both = "3 NAME_MISMATCH, 3 NAME_NOT_KEBAB";
    expect_headers(&[
        ("'name': 'tidy' # so\ndescription: |\n  Use: often.", ""),
        ("name: >\n  tidy\ndescription: \"a: b\"", ""),
        ("{name: tidy, description: a}", ""),
        ("other: 1", "1 DESC_MISSING, 1 NAME_MISSING"),
        (
            "description: ' '\nname: 12",
            "2 DESC_MISSING, 3 NAME_MISSING",
        ),
        (
            "meta:\n  name: x\nname:\ndescription: [a]",
            "4 NAME_MISSING, 5 DESC_MISSING",
        ),
        ("description: a\nname: other-2", "3 NAME_MISMATCH"),
        ("description: a\nname: Tidy", both),
        ("description: a\nname: a--b", both),
        ("description: a\nname: tidy-", both),
        ("  description: a\n  name: tidé", both),
    ]);
    let same = "---\nname: Tidy\ndescription: a\n---\n";
    expect_each("Tidy/SKILL.md", &[(same, "2 NAME_NOT_KEBAB")]);
}

#[test]
fn switches_take_only_boolean_words_under_their_own_keys() {
    let mut cases = Vec::new();
    let mut add = |line: String, want| cases.push((format!("---\n{GOOD}\n{line}\n---\n"), want));
    for key in ["disable-model-invocation", "user-invocable"] {
        for word in "true FALSE tRuE yes No ON off 1 0 '1' \"Yes\"".split(' ') {
            add(format!("{key}: {word}"), "");
        }
        for word in ["", "2", "1.0", "y", "[true]", "''"] {
            add(format!("{key}: {word}"), "4 BOOL_INVALID");
        }
    }
    for key in ["disableModelInvocation", "modelInvocable", "userInvocable"] {
        add(format!("{key}: true"), "4 BOOL_INVALID");
    }
    expect_each("tidy/SKILL.md", &cases);
}

#[test]
fn a_skill_is_known_by_its_place_and_measured_in_characters() {
    let (env, skill) = (TestEnv::new(), format!("---\n{GOOD}\n---\né"));
    let skills = ["SKILL.md", "a/skills/b.md", "ab/SKILL.md", "skills/tidy.md"];
    for path in skills {
        env.write(path, &skill);
    }
    for other in [
        "skills/README.md",
        "skills/a/b.md",
        "my-skills/a.md",
        "skills/a.txt",
    ] {
        env.write(other, "No skill.");
    }
    let mismatches = [
        "a/skills/b.md:2 NAME_MISMATCH",
        "ab/SKILL.md:2 NAME_MISMATCH",
    ];
    let size = skill.chars().count();
    let with = |settings: &str| {
        env.write("doublecheck.toml", format!("[lint]\n{settings}"));
        found(&env, &[])
    };
    assert_eq!(with(&format!("skill_max_chars = {}", size + 1)), mismatches);
    assert_eq!(with("skill_roots = ['./a/']"), mismatches[..1]);
    assert_eq!(with("skill_roots = ['.']"), mismatches);
    assert_eq!(
        with(&format!(
            "skill_max_chars = {size}\ndisabled = ['NAME_MISMATCH']"
        )),
        skills.map(|path| format!("{path}:1 SIZE_OVER"))
    );
}

#[test]
fn a_page_about_skills_is_no_skill() {
    let pages = [
        ("# Skills\n", ""),
        (
            "---\ntitle: Skills\ndescription: About them.\n---\nname: a\n",
            "",
        ),
        ("---\nname: tidy\ndescription: a: b\n---\n", "1 FM_INVALID"),
    ];
    expect_each("docs/skills/overview.md", &pages);
    for path in [".agents/skills/a.md", ".dsh/skills/a.md"] {
        expect_each(path, &[("# Skills\n", "1 FM_INVALID")]);
    }
}

#[test]
fn without_a_limit_of_the_project_only_what_a_host_cuts_is_too_long() {
    let of = |size| format!("---\n{GOOD}\n---\n{}", "x".repeat(size));
    expect_each(
        "tidy/SKILL.md",
        &[(of(49_000), ""), (of(50_000), "1 SIZE_OVER")],
    );
}

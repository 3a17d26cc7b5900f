//! A finding's fix and its waiver, in the text and in the formats for CI.

use doublecheck_testbed::{TestEnv, Value, json};

use super::{HOSTILE, SECRET, each, merged, render, result, save, stored, valid_sarif};

const PROOF: &str = "a fresh inspector no longer finds the fault, the checks find nothing new in the patched files, and the project's tests";

/// The edit that puts `added` in the place of so many lines of `old`, from `line` on.
pub fn edit(old: &str, line: usize, removed: usize, added: &str) -> Value {
    let lines: Vec<_> = old.split_inclusive('\n').collect();
    let (start, end) = (line - 1, line - 1 + removed);
    json!({"line": line, "removed": lines[start..end], "added": Vec::from_iter(added.split_inclusive('\n')),
        "above": lines[start.saturating_sub(3)..start], "below": lines[end..lines.len().min(end + 3)]})
}

pub fn file(path: &str, edits: &[Value]) -> Value {
    json!({"path": path, "before": "b1", "after": "a1", "executable": false, "edits": edits})
}

/// A finding whose fix is verified, unless `more` says otherwise.
pub fn fixed(id: &str, files: &[Value], more: Value) -> Value {
    let fix = json!({"outcome": "verified", "patch": {"files": files}, "tests": "passed", "attempts": 1, "after": []});
    let more = json!({"fix": merged(fix, more)});
    stored(id, &format!("{id}.js"), Some(2), more)
}

/// A patch that puts these lines in the place of the second of three.
pub fn adding(lines: &str) -> [Value; 1] {
    [file("a.js", &[edit("one\n\ttwo\nthree\n", 2, 1, lines)])]
}

pub fn waived(id: &str, by: &str, reason: &str) -> Value {
    let more = json!({"state": "suppressed", "waiver": {"by": by, "reason": reason}});
    stored(id, "w.js", Some(4), more)
}

/// Each way that a fix can end. Those that are not verified have a patch too, which must not be shown.
pub fn every_outcome() -> Vec<Value> {
    let unproven = |id, more| fixed(id, &adding("UNPROVEN\n"), more);
    let patch = adding("\t2\n");
    vec![
        fixed("good", &patch, json!({"report": "I wrote the digit."})),
        fixed(
            "untested",
            &patch,
            json!({"tests": "not-run", "tests_reason": "npm is missing"}),
        ),
        fixed(
            "stacked",
            &patch,
            json!({"tests": "no-worse", "after": ["good"]}),
        ),
        unproven(
            "silenced",
            json!({"outcome": "refused", "reason": "it adds a suppression", "attempts": 2}),
        ),
        unproven(
            "meant",
            json!({"outcome": "declined", "reason": "it is meant"}),
        ),
        unproven(
            "crashed",
            json!({"outcome": "failed", "reason": "timed out"}),
        ),
        unproven("unpaid", json!({"outcome": "not-reached"})),
    ]
}

fn saved(findings: Vec<Value>) -> TestEnv {
    let env = TestEnv::new();
    let check = result("errors", "findings", findings, json!({}));
    save(&env, vec![check], json!({"prefix": "app/"}));
    env
}

/// The ids of the results that offer a fix.
fn offered(env: &TestEnv) -> Vec<Value> {
    let run = valid_sarif(&render(env, "sarif"));
    let results = run["results"].as_array().unwrap().iter();
    let with_fix = results.filter(|it| it.get("fixes").is_some());
    let id = |it: &Value| it["partialFingerprints"]["doublecheck/v1"].clone();
    with_fix.map(id).collect()
}

#[test]
fn the_text_shows_a_verified_patch_with_its_proof_and_any_other_fix_with_its_reason() {
    let mut findings = every_outcome();
    findings.push(waived("alarm", "ann", "it is a test double"));
    let env = saved(findings);
    insta::assert_snapshot!(render(&env, "text"));
    env.set("CLICOLOR_FORCE", "1");
    assert!(render(&env, "text").contains("\x1b[32m+    2\x1b[0m"));
}

#[test]
fn every_format_says_what_came_of_a_fix() {
    let env = saved(every_outcome());
    for format in ["sarif", "gitlab", "junit", "github"] {
        let out = render(&env, format).replace("&apos;", "'");
        for said in [
            format!("Fix verified: {PROOF} pass"),
            format!("Fix verified without tests: {PROOF} were not run (npm is missing)"),
            "no worse than before; it was made and verified on top of the patch for good".into(),
            "Fix refused: it adds a suppression (after 2 tries)".into(),
            "Fix declined: it is meant".into(),
            "Fix failed: timed out".into(),
            "Fix not reached: the run stopped first".into(),
        ] {
            assert!(out.contains(&said), "{said} in {out}");
        }
        assert!(!out.contains("UNPROVEN"), "{out}");
    }
    let short = render(&env, "short");
    assert!(
        short.contains(": good (fix verified)\n") && short.contains(": silenced (fix refused)\n")
    );
    assert_eq!(offered(&env), ["good", "untested"]);
}

/// As the SARIF standard has it: every region is of the file as it was, a byte-order mark has no
/// column, and a region without an end column stops before its last line's end.
fn replaced(old: &str, replacements: &Value) -> String {
    let text = old.trim_start_matches('\u{feff}');
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.extend(text.is_empty().then_some(""));
    let offset = |line: &Value, column: &Value| {
        let index = line.as_u64().unwrap() as usize - 1;
        let line = lines[index].trim_end_matches(['\r', '\n']);
        let column = column.as_u64().map_or(line.len(), |it| it as usize - 1);
        old.len() - text.len() + lines[..index].concat().len() + column
    };
    let mut new = old.to_owned();
    for replacement in replacements.as_array().unwrap().iter().rev() {
        let region = &replacement["deletedRegion"];
        let start = offset(&region["startLine"], &region["startColumn"]);
        let end = offset(&region["endLine"], &region["endColumn"]);
        let text = replacement["insertedContent"]["text"].as_str();
        new.replace_range(start..end, text.unwrap_or_default());
    }
    new
}

#[test]
fn applying_sarifs_replacements_gives_the_patched_file() {
    let mut cases = vec![("".to_owned(), vec![edit("", 1, 0, "x\n")], "x\n".to_owned())];
    for old in ["a\nb\nc\n", "a\r\nb\r\nc\r\n"] {
        let lines: Vec<_> = old.split_inclusive('\n').collect();
        let added = format!("{{0}} [x](y) \\ {}", lines[0]);
        for (start, end) in (0..=3).flat_map(|start| (start..=3).map(move |end| (start, end))) {
            // The last of these would empty the file, and so remove its last line end.
            for copies in (0..3).filter(|it| *it > 0 || (1..3).contains(&(end - start))) {
                let added = added.repeat(copies);
                let new = lines[..start].concat() + &added + &lines[end..].concat();
                cases.push((
                    old.into(),
                    vec![edit(old, start + 1, end - start, &added)],
                    new,
                ));
            }
        }
    }
    for (old, edits, new) in [
        ("a\nb", &[(2, 1, "c")][..], "a\nc"),
        ("a\nb", &[(2, 1, "b\nc\n")], "a\nb\nc\n"),
        ("\u{feff}a\nb\n", &[(1, 1, "\u{feff}é\n")], "\u{feff}é\nb\n"),
        ("\u{feff}a\n", &[(2, 0, "b\n")], "\u{feff}a\nb\n"),
        ("a\nb\nc\n", &[(1, 1, "x\ny\n"), (3, 1, "")], "x\ny\nb\n"),
    ] {
        let edits = edits.iter().map(|it| edit(old, it.0, it.1, it.2));
        cases.push((old.into(), edits.collect(), new.into()));
    }
    let files = cases.iter().enumerate();
    let files: Vec<_> = files
        .map(|(at, it)| file(&format!("a {at}.js"), &it.1))
        .collect();
    let run = valid_sarif(&render(
        &saved(vec![fixed("all", &files, json!({}))]),
        "sarif",
    ));
    let changes = run["results"][0]["fixes"][0]["artifactChanges"]
        .as_array()
        .unwrap();
    assert_eq!(changes.len(), cases.len());
    assert_eq!(changes[0]["artifactLocation"]["uri"], "app/a%200.js");
    for (change, (old, _, new)) in changes.iter().zip(&cases) {
        assert_eq!(&replaced(old, &change["replacements"]), new, "{change}");
    }
}

#[test]
fn sarif_offers_all_of_a_patch_or_none_of_it() {
    let [plain] = adding("2\n");
    let with = |id, other| fixed(id, &[plain.clone(), other], json!({}));
    let changed = |old, added| file("b.js", &[edit(old, 1, 1, added)]);
    let made = file("b.js", &[edit("", 1, 0, "a\n")]);
    let env = saved(vec![
        with("whole", changed("a\n", "b\n")),
        with("made", merged(made, json!({"before": null}))),
        with(
            "deleted",
            merged(changed("a\n", ""), json!({"after": null})),
        ),
        with("mode", file("b.js", &[])),
        with("end", changed("a\n", "a")),
        with("mark", changed("\u{feff}a\n", "a\n")),
        fixed("empty", &[], json!({})),
        fixed("absent", &[], json!({"patch": null, "after": ["whole"]})),
    ]);
    assert_eq!(offered(&env), ["whole"]);
    let text = render(&env, "text");
    assert!(text.contains("to apply: doublecheck fix whole absent --apply"));
    let said = "no patch of its own, since the fault goes with the patch for whole";
    assert!(render(&env, "sarif").contains(said));
    for line in [
        "new file b.js",
        "deleted file b.js",
        "\\ No newline at end of file",
    ] {
        assert!(text.contains(&format!("\n  {line}\n")), "{text}");
    }
}

#[test]
fn a_patch_that_redaction_alters_is_shown_as_such_and_never_offered() {
    let secret = format!("use({SECRET})\n");
    let key = concat!("-----BEGIN RSA PRI", "VATE KEY-----\nb2xk\nbmV4dA==\n");
    let patch =
        |id, old: &str, added| fixed(id, &[file("a.js", &[edit(old, 2, 1, added)])], json!({}));
    let env = saved(vec![
        patch("added", "a\nb\n", &*secret),
        patch("removed", &format!("a\n{secret}"), "b\n"),
        patch("beside", &format!("{secret}a\n"), "b\n"),
        patch("key", key, "bmV3\n"),
        patch("word", "a\nb\n", "say('[redacted]')\n"),
    ]);
    assert_eq!(offered(&env), ["word"]);
    for format in ["text", "sarif", "html"] {
        let out = render(&env, format);
        for hidden in [SECRET, "b2xk", "bmV3", "bmV4dA"] {
            assert!(!out.contains(hidden), "{hidden} in {out}");
        }
        let remarks = out.matches("do not copy this patch").count();
        assert_eq!(remarks, if format == "sarif" { 0 } else { 4 });
    }
    assert!(render(&env, "json").contains(SECRET));
}

#[test]
fn a_baselines_patch_is_not_offered_for_other_files() {
    let env = TestEnv::new();
    let open = json!({"open": [fixed("old", &adding("STALE\n"), json!({}))]});
    save(
        &env,
        vec![result("errors", "clean", vec![], open)],
        json!({}),
    );
    for format in ["text", "sarif", "html"] {
        let out = render(&env, format);
        assert!(out.contains("old.js") && !out.contains("STALE") && !out.contains(PROOF));
    }
}

#[test]
fn a_waived_finding_says_who_and_why_and_is_a_suppression_in_sarif() {
    let plain = stored("plain", "a.js", Some(1), json!({}));
    let env = saved(vec![waived("alarm", "ann", "it is meant"), plain.clone()]);
    let results = &valid_sarif(&render(&env, "sarif"))["results"];
    assert_eq!(
        each(results, "/suppressions"),
        json!([[], [{"kind": "external", "status": "accepted", "justification": "waived by ann: it is meant"}]])
    );
    assert_eq!(each(results, "/level"), json!(["error", "note"]));
    assert!(render(&env, "junit").contains("app/w.js:4: alarm (waived by ann: it is meant)"));
    assert!(render(&env, "github").contains(
        "::notice file=app/w.js,line=4,endLine=4,title=errors (waived)::alarm%0A%0AThis is waived by ann: it is meant\n"
    ));
    assert!(!render(&env, "gitlab").contains("alarm"));
    assert!(!render(&saved(vec![plain]), "sarif").contains("suppressions"));
}

#[test]
fn a_hostile_fix_or_waiver_stays_text() {
    let code = format!("{HOSTILE} \u{9b}31m \u{202e}\n");
    let text = format!("{code} {SECRET}");
    let edits = [edit("::error::a\nb\n", 2, 1, &code)];
    let said = json!({"tests": "not-run", "tests_reason": text, "report": text});
    let env = saved(vec![
        fixed("patched", &[file(&code, &edits)], said),
        fixed(
            "stacked",
            &adding("2\n"),
            json!({"after": ["-$(id)\n::error::'"]}),
        ),
        fixed(
            "refused",
            &[],
            json!({"outcome": "refused", "reason": text}),
        ),
        waived("alarm", &text, &text),
    ]);
    for format in [
        "text", "short", "sarif", "junit", "github", "gitlab", "html",
    ] {
        let out = render(&env, format);
        assert!(format == "short" || out.contains("alert(1)"), "{out}");
        assert!(!out.contains(SECRET) && !out.contains("##["), "{out}");
        let is_active = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(!out.contains(is_active), "{out}");
        let commands = out.lines().filter(|it| it.trim_start().starts_with("::"));
        assert_eq!(commands.count(), if format == "github" { 4 } else { 0 });
    }
    assert!(
        render(&env, "text").contains(r"doublecheck fix '$(id) ::error::'\''' stacked --apply")
    );
    roxmltree::Document::parse(&render(&env, "junit")).unwrap();
    // What a tool would write into the file is escaped only as JSON.
    let run = valid_sarif(&render(&env, "sarif"));
    let change = &run["results"][0]["fixes"][0]["artifactChanges"][0];
    assert_eq!(
        replaced("::error::a\nb\n", &change["replacements"]),
        format!("::error::a\n{code}")
    );
}

#[test]
fn long_patches_are_cut_and_crowd_out_no_finding() {
    let patch = adding(&format!("{}\n", "x ".repeat(1000)).repeat(500));
    let env = saved(
        (0..12)
            .map(|id| fixed(&format!("f{id}"), &patch, json!({})))
            .collect(),
    );
    let text = render(&env, "text");
    assert_eq!(text.matches("(425 lines left out; ").count(), 12);
    assert_eq!(
        text.matches("… (1501 more characters left out)").count(),
        12 * 76
    );

    let sarif = render(&env, "sarif");
    let run = valid_sarif(&sarif);
    assert!(sarif.len() < 9_100_000);
    assert_eq!(run["results"].as_array().unwrap().len(), 12);
    assert_eq!(run["invocations"][0]["executionSuccessful"], true);
    assert_eq!(sarif.matches("artifactChanges").count(), 8);

    let page = render(&env, "html");
    assert!(page.len() < 2_500_000, "{}", page.len());
    assert!(page.contains("(105 lines left out; ") && page.contains("(505 lines left out; "));
}

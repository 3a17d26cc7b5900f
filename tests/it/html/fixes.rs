//! Fixes and waivers on the page.

use doublecheck_testbed::{Browser, Value, json};

use super::{HOSTILE, TITLES};
use crate::formats::fixes::{adding, edit, every_outcome, file, fixed, waived};
use crate::formats::merged;

fn open(findings: Vec<Value>) -> Browser {
    super::open(json!([{"name": "errors", "status": "findings", "findings": findings}]))
}

#[test]
fn only_a_verified_fix_shows_a_patch_and_a_waiver_names_who_and_why() {
    let mut findings = every_outcome();
    findings.push(waived("alarm", "ann", "it is meant"));
    let mut browser = open(findings);
    assert_eq!(browser.texts(".fix-tag.good"), ["fix verified"; 2]);
    assert_eq!(
        browser.texts(".fix-tag.warn"),
        ["fix verified without tests"]
    );
    assert_eq!(
        browser.texts(".fix:not(.good, .warn)"),
        [
            "Fix refused: it adds a suppression (after 2 tries)",
            "Fix declined: it is meant",
            "Fix failed: timed out",
            "Fix not reached: the run stopped first"
        ]
    );
    assert!(browser.texts(".fix.warn p")[0].ends_with("were not run (npm is missing)"));
    assert_eq!(browser.texts(".diff-removed"), ["-    two"; 3]);
    assert_eq!(browser.texts(".diff-added"), ["+    2"; 3]);
    assert_eq!(browser.texts(".fix details pre"), ["I wrote the digit."]);
    assert_eq!(
        browser.texts(".apply code"),
        ["good", "untested", "good stacked"].map(|ids| format!("doublecheck fix {ids} --apply"))
    );
    assert_eq!(
        browser.texts(".tiles > :first-child dd")[2..],
        [
            "3 of 7 fixes verified (1 without tests)",
            "1 waived, and not counted"
        ]
    );
    assert_eq!(browser.texts(".waiver"), ["waived by ann: it is meant"]);
    assert!(
        browser
            .texts("#state option")
            .contains(&"waived (1)".into())
    );
    browser.press("/ r e f u s e d");
    assert_eq!(browser.texts(TITLES), ["silenced"]);
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
fn each_finding_of_a_shared_card_shows_its_own_fix() {
    let check = |name, more| {
        let finding = merged(fixed(name, &adding("2\n"), more), json!({"path": "a.js"}));
        json!({"name": name, "status": "findings", "findings": [finding]})
    };
    let checks = [
        check("one", json!({"outcome": "failed"})),
        check("two", json!({})),
    ];
    let mut browser = super::open(json!(checks));
    assert_eq!(browser.texts(".body > .fix b"), ["Fix failed: "]);
    assert_eq!(browser.texts(".same-place .fix.good .diff-added"), ["+2"]);
}

#[test]
fn a_hostile_patch_stays_text_and_fits_a_narrow_screen() {
    let text = format!("{HOSTILE} <img src=x> {}", "w".repeat(300));
    let edits = [edit("a\n", 1, 1, &format!("{text}\n"))];
    let said = json!({"tests": "not-run", "tests_reason": text, "report": text});
    let mut browser = open(vec![
        fixed("patched", &[file(&text, &edits)], said),
        waived("alarm", &text, &text),
    ]);
    for selector in [
        ".diff-file",
        ".diff-added",
        ".fix > p",
        ".fix details pre",
        ".waiver",
    ] {
        let shown = browser.texts(selector).concat();
        assert!(
            shown.contains(r"<script>window.ran=1</script> \u{1b}[31m"),
            "{shown}"
        );
    }
    assert_eq!(browser.eval("window.ran"), Value::Null);
    assert!(browser.texts("main :is(script, img)").is_empty());
    assert_eq!(browser.requests().len(), 1);
    assert_eq!(browser.errors(), [""; 0]);
    let screen = json!({"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", screen);
    browser.eval("document.querySelectorAll('details').forEach(it => it.open = true)");
    assert_eq!(
        browser.eval("document.documentElement.scrollWidth <= 360"),
        true
    );
}

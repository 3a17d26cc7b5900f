//! How long the page of a very large run takes to write, to open and to search.

use std::time::Duration;

use doublecheck_testbed::{Browser, TestEnv};

use crate::measure::{Samples, interleave, print_row, time};

const ROUNDS: usize = 5;
const CHECKS: usize = 200;
const FINDINGS_PER_CHECK: usize = 25;
const NOW_AFTER_A_FRAME: &str =
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))";

pub fn run() {
    let env = TestEnv::new();
    let function = |n| format!("f{n}() {{\n try {{\n  g{n}();\n }} catch {{}}\n}}\n");
    let code = String::from_iter((0..FINDINGS_PER_CHECK).map(function));
    // Each check has a file of its own, since the page joins findings at one place.
    for n in 0..CHECKS {
        let check = format!("---\npaths: f{n}.js\n---\nFlag swallowed errors.");
        env.write(format!("f{n}.js"), &code)
            .add_check(&format!("c{n}"), &check);
    }
    env.stand_in(
        r#"pass; file=$(cat scope.txt); rg -n catch "$TARGET/$file" | jq -Rn --arg path "$file" '[inputs |
          split(":")[0] | {path: $path, line: ., title: "Swallowed", quote: "catch {}"}]' >findings.json"#,
    );
    time(env.command(["check"]));
    let [writing] = interleave(ROUNDS, [&|| time(env.command(["report", "--format=html"]))]);
    let page = env.last_run().dir.join("report.html");
    let megabytes = page.metadata().unwrap().len() as f64 / 1e6;

    let visit = |_| {
        let mut browser = Browser::open(&page);
        let opened = now_after_a_frame(&mut browser);
        assert_eq!(browser.texts("#shown"), ["5,000 of 5,000"]);
        browser.press("/");
        let start = now_after_a_frame(&mut browser);
        browser.press("7");
        let searched = now_after_a_frame(&mut browser) - start;
        assert_ne!(browser.texts("#shown"), ["5,000 of 5,000"]);
        (opened, searched)
    };
    let (opened, searched): (Vec<_>, Vec<_>) = (0..ROUNDS).map(visit).unzip();
    print_row("the page", &format!("{megabytes:.1} MB"));
    writing.print("report --format html");
    Samples::from_iter(opened).print("opening it");
    Samples::from_iter(searched).print("a key in its search");
}

/// Since the browser began to load the page.
fn now_after_a_frame(browser: &mut Browser) -> Duration {
    Duration::from_secs_f64(browser.eval(NOW_AFTER_A_FRAME).as_f64().unwrap() / 1000.0)
}

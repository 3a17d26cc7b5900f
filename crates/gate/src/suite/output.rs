//! What a test runner's output says, for when its exit status is lost or says too little.

use console::strip_ansi_codes;

/// How the runners begin a line about one test that failed.
const FAILED_TEST: [&str; 7] = [
    "FAILED ",
    "--- FAIL: ",
    "FAIL: ",
    "not ok ",
    "✖ ",
    "✕ ",
    "× ",
];
/// How they begin one about a file, a package or the whole run.
const FAILED_RUN: [&str; 9] = [
    "FAIL\t",
    "FAIL ",
    "test result: FAILED",
    "error: test failed",
    "error: test run failed",
    "error: could not compile",
    "[INFO] BUILD FAILURE",
    "BUILD FAILED",
    "FAILURES!",
];

fn any_line(output: &str, is_it: impl Fn(&str) -> bool) -> bool {
    strip_ansi_codes(output)
        .lines()
        .any(|line| is_it(line.trim()))
}

pub fn shows_failure(output: &str) -> bool {
    any_line(output, |line| {
        let mut starts = FAILED_TEST.iter().chain(&FAILED_RUN);
        line == "FAIL"
            || starts.any(|start| line.starts_with(start)) && !line.contains("# TODO")
            || counts_failures(line)
    })
}

/// A summary, as `1 failed, 2 passed in 0.1s`, `Tests: 1 failed`, `1 failing` or `# fail 1`.
fn counts_failures(line: &str) -> bool {
    let line = (["Tests:", "Test Suites:", "Tests ", "Test Files "].iter())
        .find_map(|label| line.strip_prefix(label))
        .unwrap_or(line);
    let is_some = |count: &str| count.parse::<u32>().is_ok_and(|count| count > 0);
    let is_count = |part: &str| match part.split_whitespace().collect::<Vec<_>>()[..] {
        [count, "failed" | "failing" | "failure" | "failures"]
        | [count, "failed", "in", _, ..]
        | ["#" | "ℹ", "fail", count] => is_some(count),
        [count, "error" | "errors", "in", time] => is_some(count) && time.ends_with('s'),
        _ => false,
    };
    let line = line.trim_matches(['=', ' ']);
    line.starts_with(|c: char| c.is_ascii_digit() || "#ℹ".contains(c))
        && line.split([',', '|', '(']).any(is_count)
}

/// Whether the command failed before it came to any test, as by a mistyped path.
pub fn shows_no_run(output: &str) -> bool {
    let signs = [
        "no tests ran",
        "ERROR: file or directory not found",
        "No module named pytest",
        "No tests found",
        "No test files found",
        "Missing script",
        ": cd: ",
    ];
    !shows_failure(output) && signs.iter().any(|sign| output.contains(sign))
}

/// Whether the output lists the tests that failed, and the one of this name is not among them.
pub fn blames_others(output: &str, is_whole: bool, name: &str) -> bool {
    let lists_tests = any_line(output, |line| {
        FAILED_TEST.iter().any(|start| line.starts_with(start))
            || line.starts_with("test ") && line.ends_with("... FAILED")
    });
    // These fail all the tests of a file and name none.
    let fails_unnamed = any_line(output, |line| {
        line.starts_with("ERROR") || line.starts_with("panic:") || line.ends_with(" failed]")
    });
    // A title may be a template, and go prints its spaces as underscores.
    let name = name.split(['%', '$']).next().unwrap_or_default();
    let is_named = any_line(output, |line| {
        (line.contains(name) || line.contains(&name.replace(' ', "_")))
            && !["PASS", "✓", "✔", "=== RUN", "... ok"]
                .iter()
                .any(|it| line.contains(it))
    });
    (is_whole || output.contains("short test summary info"))
        && lists_tests
        && !fails_unnamed
        && !is_named
}

//! The scan of `mine --dry-run` over a generated history: its time beside ripgrep's, and its memory.

use std::fs;
use std::os::unix::fs::symlink;

use doublecheck_testbed::{TestEnv, Value};

use crate::measure::{interleave, print_aim, time};
use crate::transcripts::{generate, turn_with_image};

const PATTERN: &str = r#""type":"user""#;
const SCAN: [&str; 6] = [
    "mine",
    "--dry-run",
    "--format=json",
    "--projects",
    "history",
    "--min-turns=1",
];
const LONG_LINE_BYTES: usize = 200_000_000;
const MIB: f64 = (1 << 20) as f64;

/// `$BENCH_HISTORY` names a folder of Claude Code's projects to scan in place of the generated ones.
pub fn scan() {
    let env = TestEnv::new();
    match std::env::var_os("BENCH_HISTORY") {
        Some(folder) => symlink(fs::canonicalize(folder).unwrap(), env.path("history")).unwrap(),
        None => assert_eq!(generate(&env), peak_and_turns(&env).1),
    }
    let ripgrep = || {
        let mut rg = env.program("rg");
        rg.args(["-c", "-F", PATTERN, "history"]);
        time(rg)
    };
    let repeat = || time(env.command(SCAN));
    let first = || {
        fs::remove_dir_all(env.home().join(".cache")).unwrap();
        repeat()
    };
    repeat();
    let [ripgrep, first, repeat] = interleave(7, [&ripgrep, &first, &repeat]);
    ripgrep.print(&format!("rg -c -F '{PATTERN}'"));
    for (label, side, aim) in [("first scan", first, 3.0), ("repeat", repeat, 0.2)] {
        side.print(label);
        print_aim("ratio", side.median_ms() / ripgrep.median_ms(), aim, "×");
    }
}

pub fn memory() {
    let env = TestEnv::new();
    let turns = generate(&env);
    for project in fs::read_dir(env.path("history")).unwrap() {
        for file in fs::read_dir(project.unwrap().path())
            .unwrap()
            .collect::<Vec<_>>()
        {
            let file = file.unwrap().path();
            for copy in 1..10 {
                fs::hard_link(&file, file.with_extension(format!("{copy}.jsonl"))).unwrap();
            }
        }
    }
    let (peak, found) = peak_and_turns(&env);
    assert_eq!(found, turns * 10);
    print_aim("10 GB, by hard links", peak, 100.0, "MiB");

    fs::remove_dir_all(env.path("history")).unwrap();
    let line = format!("{}\n", turn_with_image("IMAGE"));
    env.write(
        "history/p/long.jsonl",
        line.replace("IMAGE", &"A".repeat(LONG_LINE_BYTES)),
    );
    let (peak, found) = peak_and_turns(&env);
    assert_eq!(found, 1);
    print_aim(
        "one line of 200 MB",
        peak,
        100.0 + 2.0 * LONG_LINE_BYTES as f64 / MIB,
        "MiB",
    );
}

/// Peak RSS in MiB, and the human turns found.
fn peak_and_turns(env: &TestEnv) -> (f64, u64) {
    let mut command = env.program("time");
    command
        .args(["-f", "%M", "-o", "peak"])
        .arg(env.binary())
        .args(SCAN);
    let output = env.start(command).wait().expect_code(0);
    let rows: Vec<Value> = serde_json::from_str(&output.stdout).unwrap();
    let turns = rows.iter().map(|row| row["human_turns"].as_u64().unwrap());
    (
        env.read("peak").trim().parse::<f64>().unwrap() / 1024.0,
        turns.sum(),
    )
}

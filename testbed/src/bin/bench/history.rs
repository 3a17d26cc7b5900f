//! The scan of `mine --dry-run` over a generated history: its time beside ripgrep's, and its memory.

use std::fs;

use doublecheck_testbed::{TestEnv, Value, json};

use crate::measure::{interleave, print_aim, print_row, time};

const FILES: usize = 2000;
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

pub fn scan() {
    let env = TestEnv::new();
    let turns = generate(&env);
    assert_eq!(peak_and_turns(&env).1, turns);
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
    let line = record(
        "user",
        0,
        json!([image("IMAGE"), {"type": "text", "text": "Like this."}]),
        Value::Null,
    );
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

fn image(data: &str) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}})
}

fn record(role: &str, id: usize, content: Value, result: Value) -> String {
    let uuid = |id: usize| format!("5b1c7e0a-92d4-4f6b-8a31-{id:012x}");
    let mut record = json!({
        "parentUuid": uuid(id.saturating_sub(1)), "isSidechain": false, "userType": "external",
        "cwd": "/srv/kiln", "sessionId": uuid(0), "version": "2.1.358", "gitBranch": "main",
        "type": role, "message": {"role": role, "content": content},
        "uuid": uuid(id), "timestamp": "2026-03-04T05:06:07.089Z",
    });
    if !result.is_null() {
        record["toolUseResult"] = result;
    }
    format!("{record}\n")
}

/// Writes 1 GB in files of 50 kB to 5 MB, and gives their human turns.
fn generate(env: &TestEnv) -> u64 {
    let code = |lines: usize| -> String {
        (0..lines)
            .map(|n| {
                format!(
                    "{n:>5}\tconst user{n} = await load(\"user\", {{ retries: {n} }}); // naïve\n"
                )
            })
            .collect()
    };
    let screenshot = "iVBORw0KGgoAAAANSUhEUgAA".repeat(8000);
    // Each file is a stretch of one long conversation: lines, and whether each is a turn.
    let mut lines = Vec::new();
    for step in 0..3000_usize {
        let mut add = |role, content, result, is_turn| {
            lines.push((record(role, lines.len(), content, result), is_turn));
        };
        if step % 12 == 0 {
            let text = "No, return the error instead of a default, and add a test for it.";
            let content = match step % 300 {
                0 => json!([image(&screenshot), {"type": "text", "text": text}]),
                _ => json!(text),
            };
            add("user", content, Value::Null, true);
        }
        let said =
            "The loader hides the error, so I will read its callers next. ".repeat(1 + step % 13);
        add(
            "assistant",
            json!([{"type": "text", "text": said}]),
            Value::Null,
            false,
        );
        let input = json!({"file_path": "/srv/kiln/load.js", "new_string": code(step % 5 * 8)});
        add(
            "assistant",
            json!([{"type": "tool_use", "id": "toolu_1", "name": "Edit", "input": input}]),
            Value::Null,
            false,
        );
        let output = code([2, 5, 10, 20, 40, 80, 250][step % 7]);
        let result = match step % 7 {
            0..4 => json!({"stdout": output, "stderr": "", "interrupted": false}),
            _ => {
                json!({"type": "text", "file": {"filePath": "/srv/kiln/load.js", "content": output}})
            }
        };
        add(
            "user",
            json!([{"tool_use_id": "toolu_1", "type": "tool_result", "content": output}]),
            result,
            false,
        );
    }
    let (mut turns, mut bytes) = (0, 0);
    let mut source = lines.iter().cycle();
    let mut due = 0;
    for file in 0..FILES {
        due += match file % 20 {
            0 => 5_000_000,
            1..10 => 500_000,
            _ => 50_000,
        };
        let mut text = String::new();
        while text.is_empty() || bytes + text.len() < due {
            let (line, is_turn) = source.next().unwrap();
            text.push_str(line);
            turns += u64::from(*is_turn);
        }
        bytes += text.len();
        env.write(format!("history/-srv-{}/{file}.jsonl", file % 37), text);
    }
    print_row(
        "history",
        &format!("{FILES} files, {} MB, {turns} turns", bytes / 1_000_000),
    );
    turns
}

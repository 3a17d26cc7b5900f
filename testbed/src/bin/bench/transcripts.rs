//! A seeded Claude Code history that is as hard to scan as a real one.
//!
//! What makes a scan slow is short records, dense quotes, varied text, and records that look like a
//! person's but are not. The shares and sizes here follow public transcripts, and the text is this
//! repository's.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use doublecheck_testbed::{TestEnv, Value, json};
use fastrand::Rng;

use crate::billing::files_in;
use crate::measure::print_row;

const FILES: usize = 2000;
const STEPS: usize = 6000;

/// Writes 1 GB in files of 50 kB to 5 MB under `history`, and gives their human turns.
pub fn generate(env: &TestEnv) -> u64 {
    let mut conversation = Conversation {
        rng: Rng::with_seed(1),
        code: lines_in("crates/runtime", "rs"),
        prose: lines_in("docs", "md"),
        records: Vec::new(),
    };
    (0..STEPS).for_each(|_| conversation.step());
    // Each file is a stretch of that one conversation.
    let mut source = conversation.records.iter().cycle();
    let (mut turns, mut bytes, mut due, mut records, mut quotes) = (0, 0, 0, 0, 0);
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
            records += 1;
        }
        bytes += text.len();
        quotes += text.matches('"').count();
        env.write(format!("history/-srv-{}/{file}.jsonl", file % 37), text);
    }
    let (megabytes, per_record, per_quote) = (bytes / 1_000_000, bytes / records, bytes / quotes);
    print_row(
        "history",
        &format!(
            "{FILES} files, {megabytes} MB, {turns} turns, {per_record} bytes a record, {per_quote} a quote"
        ),
    );
    turns
}

/// A person's message with a picture.
pub fn turn_with_image(data: &str) -> Value {
    let source = json!({"type": "base64", "media_type": "image/png", "data": data});
    user(json!([{"type": "image", "source": source}, {"type": "text", "text": "Like this."}]))
}

fn user(content: Value) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": content}})
}

fn lines_in(folder: impl AsRef<Path>, extension: &str) -> Vec<String> {
    let files = files_in(folder, extension);
    let lines = files.iter().flat_map(|(_, text)| text.lines());
    lines.map(Into::into).collect()
}

struct Conversation {
    rng: Rng,
    code: Vec<String>,
    prose: Vec<String>,
    /// Each line, and whether it is a turn.
    records: Vec<(String, bool)>,
}

impl Conversation {
    /// One tool call, with what comes before and after it.
    fn step(&mut self) {
        if self.rng.usize(..7) == 0 {
            self.turn();
        }
        if self.rng.usize(..3) == 0 {
            let (thinking, signature) = (self.prose(8), self.random_base64(600));
            self.assistant(
                json!({"type": "thinking", "thinking": thinking, "signature": signature}),
            );
        }
        if self.rng.bool() {
            let text = self.prose(6);
            self.assistant(json!({"type": "text", "text": text}));
        }
        let call = format!("toolu_{}", self.random_base64(18));
        let input = json!({"file_path": "/srv/kiln/src/load.rs", "new_string": self.code(20)});
        self.assistant(json!({"type": "tool_use", "id": call, "name": "Edit", "input": input}));
        if self.rng.usize(..8) == 0 {
            let data = json!({"type": "agent_progress", "message": user(self.prose(3).into())});
            let progress = json!({"type": "progress", "data": data, "toolUseID": call});
            self.add(progress, false);
        }
        self.tool_result(&call);
    }

    fn turn(&mut self) {
        let snapshot = json!({"messageId": self.uuid(), "trackedFileBackups": {}});
        let snapshot = json!({"type": "file-history-snapshot", "snapshot": snapshot});
        self.add(snapshot, false);
        let text = format!("No, do it like this: {}", self.prose(12));
        match self.rng.usize(..75) {
            0 => {
                let image = self.random_base64(150_000);
                self.add(turn_with_image(&image), true);
            }
            1..15 => self.add(user("<command-name>/clear</command-name>".into()), false),
            _ => self.add(user(text.into()), true),
        }
    }

    fn assistant(&mut self, block: Value) {
        let [input, written, read, output] = [(); 4].map(|()| self.rng.u32(..90_000));
        let message = json!({
            "model": "claude-sonnet", "id": format!("msg_{}", self.random_base64(18)),
            "type": "message", "role": "assistant", "content": [block],
            "stop_reason": null, "stop_sequence": null,
            "usage": {
                "input_tokens": input, "cache_creation_input_tokens": written,
                "cache_read_input_tokens": read, "output_tokens": output, "service_tier": "standard",
                "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
            },
        });
        let request = format!("req_{}", self.random_base64(18));
        let record = json!({"message": message, "requestId": request, "type": "assistant"});
        self.add(record, false);
    }

    fn tool_result(&mut self, call: &str) {
        let kind = self.rng.usize(..100);
        let output = self.code(if kind < 12 { 400 } else { 30 });
        let (content, result) = match kind {
            // A subagent's or a server's result comes in text blocks, as a person's words do.
            0..2 => {
                let blocks = json!([{"type": "text", "text": output}]);
                (blocks.clone(), json!({"content": blocks}))
            }
            2..30 => {
                let file = json!({"filePath": "/srv/kiln/src/load.rs", "content": output});
                (output.into(), json!({"type": "text", "file": file}))
            }
            30..50 => {
                let patch = json!([{"oldStart": 1, "lines": Vec::from_iter(output.lines())}]);
                let result = json!({"originalFile": self.code(120), "structuredPatch": patch});
                ("The file has been updated.".into(), result)
            }
            _ => {
                let result = json!({"stdout": output, "stderr": "", "interrupted": false});
                (output.into(), result)
            }
        };
        let block = json!({"tool_use_id": call, "type": "tool_result", "content": content});
        let mut record = user(json!([block]));
        record["toolUseResult"] = result;
        self.add(record, false);
    }

    fn add(&mut self, fields: Value, is_turn: bool) {
        let mut record = json!({
            "parentUuid": self.uuid(), "isSidechain": false, "userType": "external",
            "cwd": "/srv/kiln", "sessionId": self.uuid(), "version": "2.1.358", "gitBranch": "main",
        });
        for (key, value) in fields.as_object().unwrap() {
            record[key] = value.clone();
        }
        record["uuid"] = self.uuid().into();
        record["timestamp"] = "2026-03-04T05:06:07.089Z".into();
        self.records.push((format!("{record}\n"), is_turn));
    }

    fn code(&mut self, most_lines: usize) -> String {
        stretch(&mut self.rng, &self.code, most_lines)
    }

    fn prose(&mut self, most_lines: usize) -> String {
        stretch(&mut self.rng, &self.prose, most_lines)
    }

    fn uuid(&mut self) -> String {
        let mut digits = format!("{:032x}", self.rng.u128(..));
        [20, 16, 12, 8]
            .into_iter()
            .for_each(|at| digits.insert(at, '-'));
        digits
    }

    fn random_base64(&mut self, bytes: usize) -> String {
        BASE64_STANDARD.encode(Vec::from_iter((0..bytes).map(|_| self.rng.u8(..))))
    }
}

fn stretch(rng: &mut Rng, lines: &[String], most_lines: usize) -> String {
    let start = rng.usize(..lines.len() - most_lines);
    lines[start..][..rng.usize(1..=most_lines)].join("\n")
}

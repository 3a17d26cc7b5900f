//! What the fuzzer asks of the readers of a model's reply, which are private to the agent.

use std::collections::BTreeSet;

use serde_json::Value;

use super::chunks::Piece;
use super::conversation::Turn;
use super::format::{self, Options};
use super::reply::Reply;
use super::request::{Offer, Request};
use super::{CodePiece, Wire, answer, complaint};

/// A byte-order mark changes nothing, and a stream that ends in an error is never a reply.
pub fn model_reply(text: &str) {
    complaint::complaints(400, text, Offer::Text);
    chunk_answer(&Reply {
        text: text.into(),
        ..Reply::default()
    });
    let marked = format!("\u{feff}{text}");
    let failed = format!("{text}\ndata: {{\"error\": \"overloaded\"}}\n");
    for wire in [Wire::Chat, Wire::Messages, Wire::Responses] {
        let read = format::read(wire, text.as_bytes());
        assert_eq!(read, format::read(wire, marked.as_bytes()));
        assert!(text.contains("[DONE]") || format::read(wire, failed.as_bytes()).is_err());
        if let Ok(reply) = read {
            chunk_answer(&reply);
            sent_back(wire, reply);
        }
    }
}

/// The next request repeats each call once, since endpoints reject a result that has no call.
fn sent_back(wire: Wire, reply: Reply) {
    let calls = reply.calls.len();
    let turns = [Turn {
        reply,
        results: vec!["result".to_owned(); calls],
        remark: None,
    }];
    let options = Options {
        first_wire: wire,
        model: "model".into(),
        effort: None,
        prompt_cache_key: None,
        quirks: BTreeSet::new(),
    };
    let request = Request {
        system: "system",
        prompt: "prompt",
        shared_prefix: 0,
        turns: &turns,
        offer: Offer::Text,
        greedy: false,
    };
    let body = options.write(&request, 100);
    let (list, kind): (&Value, &str) = match wire {
        Wire::Chat => (&body["messages"][2]["tool_calls"], "function"),
        Wire::Messages => (&body["messages"][1]["content"], "tool_use"),
        Wire::Responses => (&body["input"], "function_call"),
    };
    let items = list.as_array().into_iter().flatten();
    let repeated = items.filter(|item| item["type"].as_str() == Some(kind));
    assert_eq!(repeated.count(), calls);
}

/// Only an empty list has no candidate, and a finding that quotes the chunk is placed at its quote.
fn chunk_answer(reply: &Reply) {
    let code = CodePiece {
        path: "a.js".into(),
        text: "== a.js\n3\tgo(1);\n4\t}\n13\tgo(2);\n".into(),
    };
    let chunk = [Piece::new(&code)];
    let Ok(report) = answer::read(reply, &chunk) else {
        return;
    };
    if report.findings.is_empty() && report.cleared.is_empty() {
        let said = reply.calls.first().map_or(&reply.text, |it| &it.arguments);
        assert!(said.split_whitespace().collect::<String>().contains("[]"));
    }
    for finding in &report.findings {
        assert!(!finding.path.is_empty() && !finding.title.is_empty() && finding.line != Some(0));
        let quote = finding.quote.as_str();
        let quoted: Vec<Option<usize>> = (chunk[0].numbered_lines())
            .filter(|(_, line)| !quote.is_empty() && line.contains(quote))
            .map(|(number, _)| Some(number))
            .collect();
        assert!(quoted.is_empty() || (finding.path == "a.js" && quoted.contains(&finding.line)));
    }
}

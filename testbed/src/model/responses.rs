//! Replies in the format of OpenAI's Responses API.

use serde_json::{Value, json};

use super::{Rendered, Request, Turn, Usage, typed_event};

pub(super) fn render(request: &Request, turn: &Turn, usage: Usage, serial: usize) -> Rendered {
    let call_id = format!("call_{serial}");
    let item = match turn {
        Turn::Text(text) => json!({
            "type": "message", "id": format!("msg_{serial}"), "role": "assistant",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }),
        Turn::Call {
            name,
            input: Value::String(input),
        } => json!({
            "type": "custom_tool_call", "id": format!("ctc_{serial}"), "call_id": call_id,
            "name": name, "input": input,
        }),
        Turn::Call { name, input } => json!({
            "type": "function_call", "id": format!("fc_{serial}"), "call_id": call_id,
            "name": name, "arguments": input.to_string(),
        }),
    };
    let response = |status: &str, output: Value, usage: Value| {
        json!({
            "id": format!("resp_{serial}"), "object": "response", "model": request.model,
            "status": status, "output": output, "usage": usage,
        })
    };
    let usage = json!({
        "input_tokens": usage.input + usage.cached,
        "input_tokens_details": {"cached_tokens": usage.cached},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input + usage.cached + usage.output,
    });
    let started = response("in_progress", json!([]), Value::Null);
    let whole = response("completed", json!([item]), usage);
    let events = [
        json!({"type": "response.created", "response": started}),
        json!({"type": "response.in_progress", "response": started}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": whole}),
    ];
    Rendered {
        whole,
        events: events.iter().map(typed_event).collect(),
    }
}

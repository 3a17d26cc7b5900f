//! Codex's records. `event_msg` is what the screen showed, and `response_item` what the model was
//! sent, injected messages included; so the latter count only in files that have none of the former.

use std::collections::HashSet;
use std::sync::LazyLock;

use aho_corasick::packed::Searcher;

use super::codex_questions::{Questions, Typed};
use super::json::{self, Object};
use super::{Depth, Reader, Turns};

/// Reads a transcript of Codex.
#[derive(Default)]
pub struct Codex {
    /// Whether a program started the session. Its first `session_meta` decides.
    automated: Option<bool>,
    /// The latest user event: whether it was of the older kind, its turns, and whether it counted.
    last_event: Option<(bool, Vec<Typed>, bool)>,
    /// The places of turns that were taken from what the model was sent.
    fallback: Vec<usize>,
    /// The calls that wait for the person's answers.
    questions: HashSet<String>,
    asked: Questions,
}

/// A line with none of these needs no parsing. A processor without vector instructions has no
/// searcher, and parses every line.
static MARKS: LazyLock<Option<Searcher>> = LazyLock::new(|| {
    Searcher::new([
        r#""user"#,
        r#""UserMessage""#,
        r#""session_meta""#,
        r#""questions""#,
        // These three start within "user_", since a common word at the start slows the search.
        "r_note:",
        r#"r_input""#,
        r#"r_input_async""#,
    ])
});

impl Reader for Codex {
    fn may_matter(&mut self, line: &[u8]) -> bool {
        MARKS.as_ref().is_none_or(|it| it.find(line).is_some())
    }

    fn record(&mut self, record: &Object, turns: &mut Turns) {
        let payload = record.object("payload");
        match record.text("type").as_deref() {
            Some("session_meta") => {
                self.automated.get_or_insert_with(|| is_automated(&payload));
                // A fork opens with its own record, then copies its parent's.
                turns.root = payload
                    .text("forked_from_id")
                    .or(payload.text("id"))
                    .unwrap_or_default();
            }
            Some("event_msg") => self.event(&payload, turns),
            Some("response_item") => self.item(&payload, turns),
            // The earliest files have no envelope.
            _ => self.item(record, turns),
        }
    }

    fn finish(&mut self, turns: &mut Turns) {
        turns.replies = std::mem::take(&mut self.asked.replies);
        if self.automated == Some(true) {
            (turns.standing, turns.taken_back) = (Vec::new(), 0);
        } else if self.last_event.is_some() {
            self.fallback
                .iter()
                .for_each(|place| turns.take_back(*place));
        }
    }
}

fn is_automated(meta: &Object) -> bool {
    let source = meta.object("source");
    matches!(meta.text("source").as_deref(), Some("exec" | "mcp"))
        || source.raw("subagent").or(source.raw("internal")).is_some()
        || meta.is("thread_source", "subagent")
        || meta.is("originator", "codex_exec")
}

impl Codex {
    fn event(&mut self, event: &Object, turns: &mut Turns) {
        let older = event.is("type", "user_message");
        let item = event.object("item");
        let parts = match older {
            true => event.text("message").into_iter().collect(),
            false if event.is("type", "item_completed") && item.is("type", "UserMessage") => {
                json::texts(&item.objects("content"), "text")
            }
            false if item.is("type", "AgentMessage") => return self.asked.note(&item),
            false => return,
        };
        let typed = self.asked.typed(&parts);
        // Versions in between wrote each message in both kinds.
        let echo = self
            .last_event
            .as_ref()
            .is_some_and(|(kind, earlier, counted)| {
                *kind != older && *earlier == typed && *counted
            });
        if !echo {
            add(&typed, turns);
        }
        self.last_event = Some((older, typed, !echo));
    }

    fn item(&mut self, item: &Object, turns: &mut Turns) {
        let call_id = item.text("call_id");
        match (item.text("type").as_deref(), item.text("role").as_deref()) {
            (Some("message"), Some("user")) if self.last_event.is_none() => {
                let parts = json::texts(&item.objects("content"), "input_text");
                self.fallback.extend(add(&self.asked.typed(&parts), turns));
            }
            (Some("message"), Some("assistant")) if turns.depth == Depth::Text => {
                json::texts(&item.objects("content"), "output_text")
                    .iter()
                    .for_each(|text| turns.act("said", text));
            }
            (Some("function_call" | "custom_tool_call"), _) => {
                let name = item.text("name").unwrap_or_default();
                if name == "request_user_input_async" {
                    let arguments = item.text("arguments").unwrap_or_default();
                    self.asked
                        .note(&Object::parse(&arguments).unwrap_or_default());
                }
                self.questions.extend(
                    call_id.filter(|_| {
                        name == "request_user_input" && item.is("type", "function_call")
                    }),
                );
                if turns.depth == Depth::Text {
                    turns.act(
                        &name,
                        &item
                            .text("arguments")
                            .or(item.text("input"))
                            .unwrap_or_default(),
                    );
                }
            }
            (Some("function_call_output"), _)
                if call_id.is_some_and(|id| self.questions.contains(&id)) =>
            {
                for note in notes(&item.text("output").unwrap_or_default()) {
                    turns.add(&note);
                }
            }
            _ => {}
        }
    }
}

/// Gives the turns' places. A question is kept as what the assistant did before its answer.
fn add(typed: &[Typed], turns: &mut Turns) -> Vec<usize> {
    let add = |Typed { question, text }: &Typed| {
        if let Some(question) = question.as_ref().filter(|_| turns.depth == Depth::Text) {
            turns.act("asked", question);
        }
        turns.add(text)
    };
    typed.iter().filter_map(add).collect()
}

/// What was typed among the answers to a question. The rest were picked.
fn notes(output: &str) -> Vec<String> {
    let mut answers = Object::parse(output)
        .unwrap_or_default()
        .object("answers")
        .0;
    answers.sort_by(|(a, _), (b, _)| a.cmp(b));
    let given = answers
        .iter()
        .filter_map(|(_, answer)| Object::parse(answer)?.list("answers"))
        .flatten();
    given
        .filter_map(|answer| {
            Some(
                json::text(answer)?
                    .strip_prefix("user_note:")?
                    .trim()
                    .to_owned(),
            )
        })
        .collect()
}

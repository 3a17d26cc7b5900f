//! Claude Code's records.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use aho_corasick::packed::Searcher;

use super::json::{self, Object};
use super::markup::{clean_claude, join, unwrap};
use super::{Depth, Reader, Turns};

/// Reads a transcript of Claude Code.
#[derive(Default)]
pub struct Claude {
    hasher: RandomState,
    /// Of the records so far: a resumed session repeats some.
    uuids: HashSet<u64>,
    /// Of the lines that were not parsed, and so may be damaged or of another kind.
    skipped_uuids: HashSet<u64>,
    unsure: bool,
    /// The places of turns that were only queued so far, by their text.
    queued: HashMap<u64, Vec<usize>>,
}

/// What in a line says whether it needs parsing. A quoted word inside a JSON string has its quotes
/// escaped, and so is not found.
#[derive(Clone, Copy)]
enum Mark {
    Queue,
    User,
    ToolResult,
    Text,
    Message,
    Uuid,
    /// A tool's result that may hold what a person typed: a rejection, or answers.
    Reply,
}

const MARKS: [(&str, Mark); 9] = [
    (r#""queue-operation""#, Mark::Queue),
    (r#""queued_command""#, Mark::Queue),
    (r#""user""#, Mark::User),
    (r#""text""#, Mark::Text),
    (r#""message""#, Mark::Message),
    (r#""uuid""#, Mark::Uuid),
    (r#""questions""#, Mark::Reply),
    // The ends of "tool_result" and "this tool use". A common word at the start slows the search.
    (r#"_result""#, Mark::ToolResult),
    ("ool use", Mark::Reply),
];

/// One pass finds all marks. A processor without vector instructions has none, and parses every line.
static SEARCHER: LazyLock<Option<Searcher>> =
    LazyLock::new(|| Searcher::new(MARKS.map(|(text, _)| text)));

impl Reader for Claude {
    fn may_matter(&mut self, line: &[u8]) -> bool {
        let Some(searcher) = &*SEARCHER else {
            return true;
        };
        let (mut has_user, mut has_output, mut may_be_typed) = (false, false, false);
        let mut uuid = None;
        for found in searcher.find_iter(line) {
            let (before, after) = (&line[..found.start()], &line[found.end()..]);
            match MARKS[found.pattern()].1 {
                Mark::Queue => return true,
                Mark::User => has_user = true,
                Mark::ToolResult => {
                    has_output |= before
                        .strip_suffix(b"\"tool")
                        .is_some_and(json::ends_in_type)
                }
                Mark::Text => may_be_typed |= json::value_after(after).is_some(),
                Mark::Message => {
                    may_be_typed |=
                        json::value_after(after).is_some_and(|it| !opens_with_blocks(it))
                }
                Mark::Reply => may_be_typed = true,
                Mark::Uuid => {
                    if let Some(value) = json::value_after(after) {
                        // Of two, only parsing tells which is the record's own.
                        may_be_typed |= uuid.replace(value).is_some();
                    }
                }
            }
            if has_user && may_be_typed {
                return true;
            }
        }
        // Most of a history is tool output, which comes back as the user's.
        if !(has_user && has_output && line.ends_with(b"}")) {
            return has_user;
        }
        // Its uuid may still make a later record a repeat.
        match uuid.map(json::plain_string) {
            Some(None) => return true,
            Some(Some(uuid)) => _ = self.skipped_uuids.insert(self.hasher.hash_one(uuid)),
            None => {}
        }
        false
    }

    fn is_unsure(&self) -> bool {
        self.unsure
    }

    fn record(&mut self, record: &Object, turns: &mut Turns) {
        let attachment = record.object("attachment");
        match record.text("type").as_deref() {
            Some("user") => self.message(
                record,
                &attachment,
                (&record.object("message"), "content"),
                turns,
            ),
            Some("attachment") if attachment.is("type", "queued_command") => {
                self.message(record, &attachment, (&attachment, "prompt"), turns)
            }
            Some("queue-operation") => self.queue(record, turns),
            Some("assistant") if turns.depth == Depth::Text && !record.flag("isSidechain") => {
                note_actions(record, turns)
            }
            _ => {}
        }
    }
}

impl Claude {
    fn message(
        &mut self,
        record: &Object,
        attachment: &Object,
        (holder, key): (&Object, &str),
        turns: &mut Turns,
    ) {
        let uuid = record.text("uuid").unwrap_or_default();
        let key_of_uuid = self.hasher.hash_one(uuid.as_bytes());
        if !uuid.is_empty() && !self.uuids.insert(key_of_uuid) {
            return;
        }
        self.unsure |= self.skipped_uuids.contains(&key_of_uuid);
        let blocks = holder.objects(key);
        let parts = holder
            .text(key)
            .map_or_else(|| json::texts(&blocks, "text"), |text| vec![text]);
        parts.iter().for_each(|part| self.withdraw(part, turns));
        if !is_from_a_person(record, attachment) {
            return;
        }
        if turns.origin.is_none() {
            turns.root = record
                .object("forkedFrom")
                .text("messageUuid")
                .or(Some(uuid).filter(|uuid| !uuid.is_empty()))
                .or(record.text("sessionId"))
                .unwrap_or_default();
        }
        let typed = blocks
            .iter()
            .filter_map(rejection)
            .chain(answers(&record.object("toolUseResult")))
            .chain([join(&parts, clean_claude)]);
        for text in typed {
            turns.add(&text);
        }
    }

    /// Some versions record a message that was typed mid-turn nowhere else.
    fn queue(&mut self, record: &Object, turns: &mut Turns) {
        let Some(content) = record.text("content") else {
            return;
        };
        let text = content.trim();
        let is_command = text.strip_prefix('/').is_some_and(|rest| {
            let name = rest.split([' ', '\n']).next().unwrap_or_default();
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_:-".contains(c))
        });
        if record.is("operation", "popAll") {
            self.withdraw(text, turns);
        } else if record.is("operation", "enqueue")
            && !is_command
            && !text.starts_with(r#"{"task_id""#)
        {
            // It has no uuid, so it cannot name the conversation.
            let origin = turns.origin.clone();
            if let Some(place) = turns.add(&clean_claude(text)) {
                self.queued
                    .entry(self.hasher.hash_one(text))
                    .or_default()
                    .push(place);
            }
            turns.origin = origin;
        }
    }

    fn withdraw(&mut self, text: &str, turns: &mut Turns) {
        if let Some(place) = self
            .queued
            .get_mut(&self.hasher.hash_one(text.trim()))
            .and_then(Vec::pop)
        {
            turns.take_back(place);
        }
    }
}

/// Whether a message's content is plainly a list. A string there is typed, and has no mark.
fn opens_with_blocks(message: &[u8]) -> bool {
    let compact = message.iter().filter(|byte| !byte.is_ascii_whitespace());
    [r#"{"role":"user","content":["#, r#"{"content":["#]
        .iter()
        .any(|opening| compact.clone().take(opening.len()).eq(opening.as_bytes()))
}

fn is_from_a_person(record: &Object, attachment: &Object) -> bool {
    let flagged = ["isMeta", "isSidechain", "isCompactSummary"]
        .iter()
        .any(|flag| record.flag(flag))
        || attachment.flag("isMeta");
    let human = match attachment
        .object("origin")
        .text("kind")
        .or_else(|| record.object("origin").text("kind"))
    {
        Some(kind) => kind == "human",
        None => !record
            .text("entrypoint")
            .is_some_and(|entrypoint| entrypoint.starts_with("sdk-")),
    };
    human
        && !flagged
        && !record.is("promptSource", "system")
        && attachment
            .text("commandMode")
            .is_none_or(|mode| mode == "prompt")
}

/// The reason that a person gave for refusing a tool call.
fn rejection(block: &Object) -> Option<String> {
    if !block.flag("is_error") || !block.is("type", "tool_result") {
        return None;
    }
    let content = block
        .text("content")
        .unwrap_or_else(|| json::texts(&block.objects("content"), "text").join("\n"));
    let openings = [
        "The user doesn't want to proceed with this tool use.",
        "Permission for this tool use was denied.",
    ];
    openings
        .iter()
        .find(|opening| content.starts_with(*opening))?;
    let leads = [
        "the user said:",
        "The user said:",
        "reason for the rejection:",
    ];
    let (at, length) = leads
        .iter()
        .filter_map(|lead| Some((content.find(lead)?, lead.len())))
        .min()?;
    let reason = unwrap(
        content[at + length..]
            .split("\n\nNote: The user's next message")
            .next()?,
    );
    // A button wrote that.
    (!reason.starts_with("The user wants to clarify these questions")).then_some(reason)
}

/// What a person typed in answer to the agent's questions. Picking an option is not typing.
fn answers(result: &Object) -> Vec<String> {
    if result.list("questions").is_none() {
        return Vec::new();
    }
    let (answers, annotations) = (result.object("answers"), result.object("annotations"));
    let trimmed = |text: Option<String>| text.unwrap_or_default().trim().to_owned();
    let mut typed = Vec::new();
    for entry in result.objects("questions") {
        let Some(question) = entry.text("question") else {
            continue;
        };
        let labels = entry
            .objects("options")
            .into_iter()
            .filter_map(|option| option.text("label"));
        let mut labels: Vec<_> = labels
            .flat_map(|label| {
                [
                    label.trim().to_owned(),
                    serde_json::Value::from(label.trim()).to_string(),
                ]
            })
            .collect();
        labels.sort_by_key(|label| std::cmp::Reverse(label.len()));
        let is_label = |text: &str| labels.iter().any(|label| label == text);
        let answer = trimmed(answers.text(&question));
        let mut rest = answer.as_str();
        while entry.flag("multiSelect")
            && !is_label(rest)
            && let Some(after) = labels
                .iter()
                .find_map(|label| rest.strip_prefix(label.as_str())?.strip_prefix(", "))
        {
            rest = after.trim();
        }
        let own = if is_label(rest) || rest == "(notes only)" {
            ""
        } else {
            rest
        };
        let notes = trimmed(annotations.object(&question).text("notes"));
        typed.extend(
            [Some(own.to_owned()), (notes != own).then_some(notes)]
                .into_iter()
                .flatten(),
        );
    }
    typed.push(trimmed(result.text("response")));
    typed
}

fn note_actions(record: &Object, turns: &mut Turns) {
    let message = record.object("message");
    message
        .text("content")
        .iter()
        .for_each(|text| turns.act("said", text));
    for block in message.objects("content") {
        match (block.text("text"), block.text("name"), block.raw("input")) {
            (Some(text), ..) => turns.act("said", &text),
            (_, Some(tool), Some(input)) => turns.act(&tool, input),
            _ => {}
        }
    }
}

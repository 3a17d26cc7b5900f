//! Chunk mode: shows the model all of the host's code, asks for findings, and writes the report itself.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::answer::{self, ChunkFinding, ChunkReport};
use super::chunks::{Chunker, Piece};
use super::client::{Client, ClientError};
use super::fallback::Fallback;
use super::reply::Stop;
use super::request::{Offer, Request};
use super::results::{FINDINGS, REPORT};
use super::tools::number;
use super::{Event, Settings, clip, emit, note, write_atomically};

pub const PROMPT: &str = include_str!("chunk_mode.md");
/// Models overlook more in a long excerpt, however large their window.
const MAX_CHUNK_TOKENS: usize = 24_000;
const MIN_CHUNK_TOKENS: usize = 200;
const ABOUT_A_CHANGE: &str = "\nIt is a diff: `+` marks an added line and `-` a deleted one, which has its number from the old file. Judge only what the change does.\n";
const TRIES: u32 = 2;
const MAX_UNANSWERED: usize = 3;

/// How strictly the endpoint is asked to shape the answer. A refusal moves on to the next.
#[derive(Clone, Copy, PartialEq)]
enum Constraint {
    /// Only for local models: OpenAI rejects listed strings that hold a quotation mark, and
    /// vendors charge for the list.
    ListedLines,
    Schema,
    PromptOnly,
}

enum ChunkResult {
    Answered(ChunkReport),
    Overflow,
    Truncated,
    Invalid(String),
}

struct ChunkInspection<'a> {
    client: &'a mut Client,
    /// The part of the prompt that every chunk shares.
    opening: String,
    constraint: Constraint,
    chunker: Chunker<'a>,
    fallback: Option<Fallback>,
    findings: Vec<ChunkFinding>,
    cleared: Vec<ChunkFinding>,
    /// Ledger entries, one for each chunk.
    answered: Vec<String>,
    unanswered: Vec<String>,
}

pub fn run(
    settings: &Settings,
    client: &mut Client,
    brief: &str,
    fallback: Option<Fallback>,
    scratch: &Path,
) -> Result<()> {
    if settings.code.is_empty() {
        save_findings(scratch, &[])?;
        return write(scratch, REPORT, "There was no code to show the model.\n");
    }
    let about = if settings.is_change {
        ABOUT_A_CHANGE
    } else {
        ""
    };
    let mut inspection = ChunkInspection {
        constraint: if client.is_local() {
            Constraint::ListedLines
        } else {
            Constraint::Schema
        },
        client,
        opening: format!(
            "# The standard\n\n{}\n\n# The excerpt\n{about}",
            brief.trim()
        ),
        chunker: Chunker::new(&settings.code),
        fallback,
        findings: Vec::new(),
        cleared: Vec::new(),
        answered: Vec::new(),
        unanswered: Vec::new(),
    };
    let result = inspection.inspect(scratch);
    let saved = inspection.save(scratch, result.is_ok());
    result.and(saved)
}

impl ChunkInspection<'_> {
    fn inspect(&mut self, scratch: &Path) -> Result<()> {
        let mut max_chunk = MAX_CHUNK_TOKENS;
        while self.unanswered.len() < MAX_UNANSWERED {
            let window = self.client.window;
            let opening = self.request(&self.opening, Offer::Text).tokens();
            let room = window.input().saturating_sub(opening).min(MAX_CHUNK_TOKENS);
            ensure!(
                room >= MIN_CHUNK_TOKENS,
                "the check and run context (about {opening} tokens) leave no room for code in a \
                 context window of {}; raise the model's window and `--context-window`",
                window.size()
            );
            let chunk = self.chunker.take(room.min(max_chunk));
            if chunk.is_empty() {
                break;
            }
            let name = describe(&chunk);
            let size: usize = chunk.iter().map(Piece::tokens).sum();
            let divisible = chunk.len() > 1 || chunk[0].rows.len() > 1;
            let outcome = if size > room {
                Ok(ChunkResult::Invalid(
                    "the line is longer than a chunk; raise the model's window and `--context-window`".to_owned(),
                ))
            } else {
                emit(&Event::Tool {
                    name: "chunk".to_owned(),
                    detail: clip(&name, 500).to_owned(),
                });
                self.ask(&chunk)
            };
            match outcome {
                Ok(ChunkResult::Answered(answer)) => {
                    self.answered
                        .push(format!("{name}: {}", one_line(&answer.summary)));
                    self.findings.extend(answer.findings);
                    self.cleared.extend(answer.cleared);
                    // A deadline may end the run before the next answer.
                    self.save(scratch, false)?;
                }
                Ok(ChunkResult::Overflow) => self.chunker.put_back(chunk),
                Ok(ChunkResult::Truncated) if divisible && size >= 2 * MIN_CHUNK_TOKENS => {
                    note("the answer was cut off; going on with smaller chunks".to_owned());
                    max_chunk = size * 2 / 3;
                    self.chunker.put_back(chunk);
                }
                Ok(ChunkResult::Truncated) => {
                    self.unanswered.push(format!("{name}: it was cut off"))
                }
                Ok(ChunkResult::Invalid(why)) => self.unanswered.push(format!("{name}: {why}")),
                Err(error) => {
                    self.chunker.put_back(chunk);
                    return Err(error);
                }
            }
        }
        if let Some(first) = self.unanswered.first() {
            let chunks = count(self.unanswered.len(), "chunk");
            bail!(
                "no valid answer for {chunks}, first for {}",
                clip(first, 1000)
            );
        }
        Ok(())
    }

    fn request<'r>(&self, prompt: &'r str, offer: Offer<'r>) -> Request<'r> {
        Request {
            system: PROMPT.trim_end(),
            prompt,
            shared_prefix: self.opening.len(),
            turns: &[],
            offer,
            greedy: false,
        }
    }

    fn ask(&mut self, chunk: &[Piece]) -> Result<ChunkResult> {
        let mut prompt = self.opening.clone();
        prompt.extend(chunk.iter().map(Piece::render));
        let mut tries = 0;
        loop {
            let schema =
                answer::schema((self.constraint == Constraint::ListedLines).then_some(chunk));
            let offer = match self.constraint {
                Constraint::PromptOnly => Offer::Text,
                _ => Offer::Schema(&schema),
            };
            let mut request = self.request(&prompt, offer);
            // A second greedy try would only repeat the first.
            request.greedy = self.client.is_local() && tries == 0;
            let outcome = match self.client.ask(&request) {
                Ok(reply) if reply.stop == Stop::Truncated => ChunkResult::Truncated,
                Ok(reply) => match answer::read(&reply, chunk) {
                    Ok(answer) => return Ok(ChunkResult::Answered(answer)),
                    Err(why) => ChunkResult::Invalid(format!("{why:#}")),
                },
                Err(ClientError::Overflow) => return Ok(ChunkResult::Overflow),
                Err(ClientError::OfferRefused(why)) => {
                    note(format!(
                        "asking less strictly, as the endpoint refuses the schema: {why}"
                    ));
                    self.constraint = match self.constraint {
                        Constraint::ListedLines => Constraint::Schema,
                        _ => Constraint::PromptOnly,
                    };
                    continue;
                }
                Err(ClientError::Other(error)) => return Err(error),
            };
            tries += 1;
            if tries == TRIES {
                return Ok(outcome);
            }
            note("the answer was not usable; asking again".to_owned());
        }
    }

    /// An empty list says clean, so it is written only once nothing is left.
    fn save(&self, scratch: &Path, finished: bool) -> Result<()> {
        let earlier = self.fallback.as_ref().map_or(&[][..], |it| &it.findings);
        let is_news = |it: &&ChunkFinding| {
            let has_its_place = |earlier: &Value| {
                earlier["path"] == it.path
                    && earlier["quote"] == it.quote
                    && number(earlier, "line") == it.line
            };
            !earlier.iter().any(has_its_place)
        };
        let mut findings = earlier.to_vec();
        findings.extend(self.findings.iter().filter(is_news).map(|it| json!(it)));
        if !findings.is_empty() || finished {
            save_findings(scratch, &findings)?;
        }
        write(scratch, REPORT, &self.report(finished))
    }

    fn report(&self, finished: bool) -> String {
        let mut report = format!(
            "# Report\n\n{} in {}{}. The model saw each chunk alone and had no \
             tools, so it could not follow code from one chunk into another.\n",
            count(self.findings.len(), "finding"),
            count(self.answered.len(), "chunk"),
            if finished {
                ""
            } else {
                ", and the inspection did not finish"
            },
        );
        if let Some(Fallback { why, findings, .. }) = &self.fallback {
            report += &format!("\nChunk mode took over from tools: {}.", one_line(why));
            if !findings.is_empty() {
                let kept = count(findings.len(), "finding");
                report += &format!(" This keeps the {kept} that it had listed by then.");
            }
            report += "\n";
        }
        for finding in &self.findings {
            report += &format!(
                "\n## {}: {}\n",
                one_line(&finding.place()),
                one_line(&finding.title)
            );
            if !finding.quote.is_empty() {
                report += &format!("\n    {}\n", one_line(&finding.quote));
            }
            if !finding.detail.is_empty() {
                report += &format!("\n> {}\n", one_line(&finding.detail));
            }
        }
        if let Some(earlier) = self.fallback.as_ref().and_then(|it| it.report.as_ref()) {
            report += "\n## What the model had written with tools\n\n";
            report.extend(
                earlier
                    .lines()
                    .map(|line| format!("> {}\n", one_line(line))),
            );
        }
        let cleared = |it: &ChunkFinding| format!("{}: {}", it.place(), it.detail);
        let ledger: [(_, Vec<String>); 4] = [
            (
                "Shown to the model, with its summary",
                self.answered.clone(),
            ),
            (
                "Considered, and judged to be no violation",
                self.cleared.iter().map(cleared).collect(),
            ),
            ("No valid answer", self.unanswered.clone()),
            (
                "Not reached",
                self.chunker.remaining().map(Piece::name).collect(),
            ),
        ];
        report += "\n## Ledger\n";
        for (heading, entries) in ledger.iter().filter(|(_, entries)| !entries.is_empty()) {
            report += &format!("\n{heading}:\n\n");
            report.extend(
                entries
                    .iter()
                    .map(|entry| format!("- {}\n", one_line(entry))),
            );
        }
        report
    }
}

fn save_findings(scratch: &Path, findings: &[Value]) -> Result<()> {
    write(
        scratch,
        FINDINGS,
        &format!("{:#}\n", json!({"findings": findings})),
    )
}

fn write(scratch: &Path, name: &str, content: &str) -> Result<()> {
    write_atomically(&scratch.join(name), content.as_bytes())
        .with_context(|| format!("cannot write `{name}`"))
}

/// `1 chunk`, `2 chunks`.
fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn describe(chunk: &[Piece]) -> String {
    chunk.iter().map(Piece::name).collect::<Vec<_>>().join(", ")
}

/// Keeps a model's text from starting a heading or a ledger entry of its own.
fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::builtin::{Mode, Wire};

    #[test]
    fn with_no_code_nothing_is_asked_and_nothing_found() {
        let scratch = tempfile::tempdir().unwrap();
        let settings = Settings {
            wire: Wire::Messages,
            // Any request would fail.
            base_url: String::new(),
            model: "claude-haiku-5-5".into(),
            mode: Mode::Chunks,
            context_window: Some(200_000),
            effort: None,
            prompt_cache_key: None,
            max_turns: None,
            target: scratch.path().into(),
            shared_prefix: 0,
            brief: None,
            code: Vec::new(),
            is_change: true,
        };
        run(
            &settings,
            &mut Client::new(&settings).unwrap(),
            "Flag it.",
            None,
            scratch.path(),
        )
        .unwrap();
        let read = |name| fs::read_to_string(scratch.path().join(name)).unwrap();
        assert_eq!(read(FINDINGS), "{\n  \"findings\": []\n}\n");
        assert_eq!(read(REPORT).lines().count(), 1);
    }
}

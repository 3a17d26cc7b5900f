//! Claude Code's and Codex's transcripts: where they are, and what in them a person typed.
//!
//! Neither vendor promises a stable format, so unknown records and fields are passed over. Files are
//! streamed: memory follows the longest line, never the file.

mod claude;
mod codex;
mod codex_questions;
mod json;
mod lines;
mod markup;
mod split;
mod units;

use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};

use self::json::Object;
pub use self::units::{Conversation, conversations};
use doublecheck_core::types::redact::redact;
use doublecheck_core::types::text::one_line;
use doublecheck_core::workspace::files;

#[cfg(fuzzing)]
pub mod fuzzing {
    pub use super::json::Object;
}

/// How much of what the assistant did is kept before each turn.
const MAX_ACTIONS: usize = 40;
const MAX_ACTION_CHARS: usize = 1200;

/// The program that wrote a transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TranscriptFormat {
    Claude,
    Codex,
}

/// Whether a transcript's turns are only counted, or read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only how many turns there are. Records that cannot hold one are not parsed.
    Count,
    Text,
}

/// Something that a person typed for the agent.
#[derive(Debug, Default)]
pub struct HumanTurn {
    pub text: String,
    /// What the assistant said and did since the turn before, redacted, the latest last.
    pub before: Vec<String>,
}

/// What a person said in one conversation.
#[derive(Debug, Default)]
pub struct Transcript {
    pub turn_count: usize,
    /// Empty at [`Depth::Count`].
    pub turns: Vec<HumanTurn>,
    /// Codex's messages that repeat a question of the agent's, whole.
    pub replies: Vec<String>,
    /// The same for a conversation and its forks.
    pub origin: Option<String>,
    /// Of the decompressed bytes, if it was asked for.
    pub sha256: Option<String>,
    /// Among the lines that were parsed, which always include the last.
    pub damaged_lines: usize,
}

/// The turns so far. A format may take one back when a later record says so.
struct Turns {
    depth: Depth,
    standing: Vec<Option<Box<HumanTurn>>>,
    taken_back: usize,
    replies: Vec<String>,
    actions: Vec<String>,
    /// What the format would name the conversation by, if the next turn were its first.
    root: String,
    origin: Option<String>,
}

impl Turns {
    /// Gives its place, or nothing for an empty text, which is no turn.
    fn add(&mut self, text: &str) -> Option<usize> {
        if text.is_empty() {
            return None;
        }
        self.origin.get_or_insert_with(|| {
            hex::encode(
                &Sha256::new()
                    .chain_update(&self.root)
                    .chain_update(text)
                    .finalize()[..16],
            )
        });
        let turn = || {
            Box::new(HumanTurn {
                text: text.into(),
                before: std::mem::take(&mut self.actions),
            })
        };
        self.standing.push((self.depth == Depth::Text).then(turn));
        Some(self.standing.len() - 1)
    }

    /// Each place is taken back at most once.
    fn take_back(&mut self, place: usize) {
        self.taken_back += 1;
        let next = self.standing[place]
            .take()
            .zip(self.standing[place..].iter_mut().flatten().next());
        if let Some((gone, next)) = next.filter(|(_, next)| next.before.is_empty()) {
            next.before = gone.before;
        }
    }

    fn act(&mut self, kind: &str, detail: &str) {
        if self.actions.len() == MAX_ACTIONS {
            self.actions.remove(0);
        }
        // Redacted before it is cut, since part of a secret is not recognised. A tool's input is
        // JSON, whose escapes would hide where a secret starts.
        let detail = detail
            .replace("\\n", "\n")
            .replace("\\t", "\t")
            .replace("\\\"", "\"");
        self.actions.push(one_line(
            &redact(&format!("{kind}: {detail}")),
            MAX_ACTION_CHARS,
        ));
    }
}

trait Reader {
    /// False only if parsing the line could change no count, or [`Self::is_unsure`] would tell.
    fn may_matter(&mut self, line: &[u8]) -> bool;
    /// Whether a line that was not parsed has turned out to matter.
    fn is_unsure(&self) -> bool {
        false
    }
    fn record(&mut self, record: &Object, turns: &mut Turns);
    fn finish(&mut self, _turns: &mut Turns) {}
}

struct Hashing<R>(R, Option<Sha256>);

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.0.read(buffer)?;
        self.1
            .iter_mut()
            .for_each(|hasher| hasher.update(&buffer[..size]));
        Ok(size)
    }
}

/// An error means that the transcript is unreadable as a whole. A damaged line costs only itself.
pub fn read(
    path: &Path,
    format: TranscriptFormat,
    depth: Depth,
    hash: bool,
) -> io::Result<Transcript> {
    let open = || -> io::Result<Box<dyn Read>> {
        let file = files::open_regular(path)?;
        Ok(
            match path.extension().is_some_and(|extension| extension == "zst") {
                true => Box::new(zstd::Decoder::new(file)?),
                false => Box::new(file),
            },
        )
    };
    read_from(open, format, depth, hash, depth == Depth::Count)
}

pub fn read_from<R: Read>(
    open: impl Fn() -> io::Result<R>,
    format: TranscriptFormat,
    depth: Depth,
    hash: bool,
    may_skip: bool,
) -> io::Result<Transcript> {
    let mut reader: Box<dyn Reader> = match format {
        TranscriptFormat::Claude => Box::<claude::Claude>::default(),
        TranscriptFormat::Codex => Box::<codex::Codex>::default(),
    };
    let mut turns = Turns {
        depth,
        standing: Vec::new(),
        taken_back: 0,
        replies: Vec::new(),
        actions: Vec::new(),
        root: String::new(),
        origin: None,
    };
    let mut source = Hashing(open()?, hash.then(Sha256::new));
    let (mut has_record, mut damaged_lines) = (false, 0);
    let overlong = lines::each(&mut source, |line, is_last| {
        if may_skip && has_record && !is_last && !reader.may_matter(line) {
            return;
        }
        // The lossy conversion is several times slower, even where it has nothing to mend.
        let text = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into);
        match Object::parse(&text) {
            Some(record) => {
                has_record = true;
                reader.record(&record, &mut turns);
            }
            None => damaged_lines += 1,
        }
    })?;
    if reader.is_unsure() {
        return read_from(open, format, depth, hash, false);
    }
    damaged_lines += overlong;
    if damaged_lines > 0 && !has_record {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "no line is a JSON record",
        ));
    }
    reader.finish(&mut turns);
    Ok(Transcript {
        turn_count: turns.standing.len() - turns.taken_back,
        turns: turns
            .standing
            .into_iter()
            .flatten()
            .map(|turn| *turn)
            .collect(),
        replies: turns.replies,
        origin: turns.origin,
        sha256: source.1.map(|hasher| hex::encode(hasher.finalize())),
        damaged_lines,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases/transcripts");

    /// Path, format, content and turns.
    type Case = (String, TranscriptFormat, Vec<u8>, Vec<String>);

    fn cases() -> Vec<Case> {
        let expected: BTreeMap<String, Vec<String>> =
            serde_json::from_slice(&std::fs::read(format!("{CASES}/expected.json")).unwrap())
                .unwrap();
        let load = |(path, turns): (String, _)| {
            let format = if path.starts_with("claude") {
                TranscriptFormat::Claude
            } else {
                TranscriptFormat::Codex
            };
            let bytes = std::fs::read(format!("{CASES}/{path}")).unwrap();
            (path, format, bytes, turns)
        };
        expected.into_iter().map(load).collect()
    }

    #[test]
    fn every_case_yields_exactly_its_turns() {
        assert_eq!(cases().len(), 24);
        for (path, format, bytes, want) in cases() {
            let read = |depth| {
                read_from(
                    || Ok(&bytes[..]),
                    format,
                    depth,
                    false,
                    depth == Depth::Count,
                )
                .unwrap()
            };
            let turns: Vec<_> = read(Depth::Text)
                .turns
                .into_iter()
                .map(|turn| turn.text)
                .collect();
            assert_eq!(turns, want, "{path}");
            assert_eq!(read(Depth::Count).turn_count, want.len(), "{path}");
        }
    }

    #[test]
    fn a_typed_message_counts_whatever_else_its_record_holds() {
        let output = r#"[{"type":"tool_result"}]"#;
        for fields in [
            format!(r#""message":{{"content":"Go.","other":{output}}}"#),
            format!(r#""other":{output},"message":{{"role":"user","content":"Go."}}"#),
            format!(
                r#""other":{{"message":{{"content":{output}}}}},"message":{{"content":"Go."}}"#
            ),
            format!(r#""message":{{"content":"Go.","content":{output}}}"#),
        ] {
            let text = format!("{{}}\n{{\"type\":\"user\",{fields}}}\n{{}}\n");
            let open = || Ok(text.as_bytes());
            let read = read_from(open, TranscriptFormat::Claude, Depth::Count, false, true);
            assert_eq!(read.unwrap().turn_count, 1, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn skipping_records_never_changes_the_count(picks in prop::collection::vec(any::<(prop::sample::Index, Option<prop::sample::Index>)>(), 1..40), codex: bool) {
            let format = if codex { TranscriptFormat::Codex } else { TranscriptFormat::Claude };
            static CASES: std::sync::LazyLock<Vec<Case>> = std::sync::LazyLock::new(cases);
            let files = CASES.iter().filter(|case| case.1 == format);
            let lines: Vec<_> = files.flat_map(|case| case.2.split(|byte| *byte == b'\n')).filter(|line| (1..5000).contains(&line.len())).collect();
            let mut bytes = b"{}\n".to_vec();
            for (line, cut) in picks {
                let line = line.get(&lines);
                bytes.extend(&line[..cut.filter(|cut| cut.index(8) == 0).map_or(line.len(), |cut| cut.index(line.len()))]);
                bytes.push(b'\n');
            }
            let count = |depth| read_from(|| Ok(&bytes[..]), format, depth, false, depth == Depth::Count).unwrap().turn_count;
            prop_assert_eq!(count(Depth::Count), count(Depth::Text));
        }
    }
}

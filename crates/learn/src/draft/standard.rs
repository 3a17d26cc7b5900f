//! What a drafting agent is given: a sentence, documents, or a mined preference without the user's
//! own words.

use anyhow::{Result, ensure};

use super::answer::{letters, repeats};
use super::documents::{self, Document};
use super::project::Project;
use crate::mine::{Preference, is_alike};
use doublecheck_core::types::text::one_line;
use doublecheck_core::workspace::files;
use doublecheck_inspect::check::CheckFile;

/// A shorter quote, such as "no silent fallbacks", is the standard's name rather than private speech.
const PRIVATE_LETTERS: usize = 24;

/// So much of a longer quote gives it away too.
const EXCERPT_LETTERS: usize = 40;

/// One piece of work for a drafting agent.
pub struct Standard {
    pub label: String,
    /// Empty if there are documents.
    pub(super) text: String,
    pub(super) documents: Vec<Document>,
    /// How many checks it may give.
    pub(super) most: usize,
    /// Short wordings of it, to compare with existing checks.
    titles: Vec<String>,
    /// What tells it from other standards, however its support grows.
    identity: String,
}

impl Standard {
    /// `from` is a sentence, or names documents.
    pub(super) fn given(
        from: &str,
        project: &Project,
        most: usize,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        ensure!(
            !from.trim().is_empty(),
            "`--from` is empty; give it a markdown file, a folder of them, or a sentence"
        );
        Ok(match documents::read(from, project, warnings)? {
            Some(documents) => Self {
                label: one_line(from, 60),
                text: String::new(),
                documents,
                most,
                titles: Vec::new(),
                identity: String::new(),
            },
            None => Self::of_sentence(from.trim()),
        })
    }

    pub fn document_names(&self) -> impl Iterator<Item = &str> {
        self.documents.iter().map(|document| &*document.name)
    }

    fn of_sentence(sentence: &str) -> Self {
        Self {
            label: one_line(sentence, 24),
            text: sentence.into(),
            documents: Vec::new(),
            most: 1,
            titles: vec![sentence.into()],
            identity: letters(sentence),
        }
    }

    /// `None` if all that is known of it is in the user's own words.
    pub(super) fn of_preference(preference: &Preference, private: &[String]) -> Option<Self> {
        let mut lines: Vec<_> = preference
            .observations
            .iter()
            .take(8)
            .flat_map(|seen| [&seen.statement].into_iter().chain(&seen.notes))
            .cloned()
            .collect();
        lines.insert(0, preference.name.clone());
        lines.dedup();
        // A miner does not always paraphrase.
        lines.retain(|line| !repeats(&letters(line), private));
        let titles = vec![preference.name.clone(), preference.statement.clone()];
        (!lines.is_empty()).then(|| Self {
            label: preference.name.clone(),
            text: lines.join("\n"),
            documents: Vec::new(),
            most: 1,
            titles,
            identity: letters(&preference.name),
        })
    }

    /// A comment for the check's header, by which a later run knows that it has been drafted.
    pub(super) fn mark(&self) -> String {
        format!(
            "# drafted from {}",
            &blake3::hash(self.identity.as_bytes()).to_hex()[..12]
        )
    }

    /// The check or draft that plainly is this standard. The agent judges the less plain cases.
    pub(super) fn covered_by<'a>(&self, existing: &'a [CheckFile]) -> Option<&'a CheckFile> {
        existing.iter().find(|file| {
            let theirs = [&file.name].into_iter().chain(
                file.check
                    .iter()
                    .flat_map(|check| check.header.description.iter().chain([&check.body])),
            );
            let alike = theirs
                .into_iter()
                .any(|theirs| self.titles.iter().any(|ours| is_alike(ours, theirs)));
            let marked = || {
                file.check.is_ok()
                    && files::read_text(&file.path, 1 << 20)
                        .is_ok_and(|text| text.contains(&self.mark()))
            };
            alike || !self.identity.is_empty() && marked()
        })
    }
}

/// The quotes, and parts of them, that no draft may repeat.
pub fn private_words(preferences: &[Preference]) -> Vec<String> {
    let quotes = preferences
        .iter()
        .flat_map(|preference| &preference.observations)
        .flat_map(|seen| &seen.quotes);
    quotes
        .map(|quote| letters(quote).chars().collect::<Vec<_>>())
        .filter(|quote| quote.len() >= PRIVATE_LETTERS)
        .flat_map(|quote| {
            let excerpts = quote.windows(EXCERPT_LETTERS.min(quote.len()));
            excerpts.map(String::from_iter).collect::<Vec<_>>()
        })
        .collect()
}

//! A file's text, prepared once for all the findings in it.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use super::fingerprint;
use doublecheck_core::types::Fingerprint;
use doublecheck_core::types::anchor::Outline;
use doublecheck_core::types::text::squeeze;

/// Indexes of lines.
pub type LineRange = RangeInclusive<usize>;

/// A file's text, prepared for finding quotes in it.
pub struct SourceText {
    pub text: String,
    lines: Vec<Range<usize>>,
    /// The text with no whitespace, and where each line ends in that.
    squeezed: String,
    ends: Vec<usize>,
    /// For each line, how many equal ones stand above it.
    ranks: OnceCell<Vec<usize>>,
    outline: OnceCell<Outline>,
}

impl SourceText {
    pub fn new(text: String) -> Self {
        let (mut lines, mut squeezed, mut ends) = (Vec::new(), String::new(), Vec::new());
        let mut start = 0;
        for line in text.split_inclusive('\n') {
            lines.push(start..start + line.trim_end_matches(['\r', '\n']).len());
            start += line.len();
            squeezed.extend(line.split_whitespace());
            ends.push(squeezed.len());
        }
        Self {
            text,
            lines,
            squeezed,
            ends,
            ranks: OnceCell::new(),
            outline: OnceCell::new(),
        }
    }

    pub fn line_count(&self) -> usize {
        self.lines.len()
    }

    pub fn line(&self, index: usize) -> Option<&str> {
        Some(&self.text[self.lines.get(index)?.clone()])
    }

    pub fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::of(&self.text))
    }

    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |above| self.ends[above])
    }

    pub fn fingerprint(&self, check: &str, path: &str, index: usize) -> Fingerprint {
        let line = |index| &self.squeezed[self.start(index)..self.ends[index]];
        let ranks = self.ranks.get_or_init(|| {
            let mut counts: HashMap<&str, usize> = HashMap::new();
            let rank = |index| {
                *counts
                    .entry(line(index))
                    .and_modify(|n| *n += 1)
                    .or_default()
            };
            (0..self.lines.len()).map(rank).collect()
        });
        fingerprint::of_line(check, path, line(index), ranks[index])
    }

    /// Each occurrence of the quote, whitespace aside.
    pub fn find(&self, quote: &str) -> Vec<LineRange> {
        let places = |quote: String| {
            let starts = memchr::memmem::find_iter(self.squeezed.as_bytes(), &quote);
            let line_at = |offset: usize| self.ends.partition_point(|end| *end <= offset);
            let lines = |start| line_at(start)..=line_at(start + quote.len() - 1);
            starts.map(lines).collect::<Vec<_>>()
        };
        let found = readings(quote).map(places).find(|found| !found.is_empty());
        found.unwrap_or_default()
    }

    /// The occurrence that starts on this line. Most quotes do, which spares a search of the file.
    pub fn find_at(&self, quote: &str, index: usize) -> Option<LineRange> {
        let (end, quote) = (*self.ends.get(index)?, readings(quote).next()?);
        let start = self.start(index);
        let near = &self.squeezed.as_bytes()[start..(end + quote.len()).min(self.squeezed.len())];
        let found = start + memchr::memmem::find(near, quote.as_bytes())?;
        let last = (self.ends).partition_point(|end| *end < found + quote.len());
        (found < end).then_some(index..=last)
    }
}

/// Agents dress a quote as markdown code, or copy it with a listing's numbers or a diff's marks.
fn readings(quote: &str) -> impl Iterator<Item = String> {
    let bare = quote
        .strip_prefix("```")
        .and_then(|fenced| fenced.split_once('\n'))
        .map_or(quote, |(_, code)| code)
        .trim_matches('`');
    let unnumbered = bare.lines().map(|line| match line.split_once('\t') {
        Some((number, code)) if number.trim().parse::<u32>().is_ok() => code,
        _ => line,
    });
    let unmarked = (unnumbered.clone()).map(|line| line.strip_prefix(['+', '-']).unwrap_or(line));
    let readings = [
        quote,
        bare,
        &String::from_iter(unnumbered),
        &String::from_iter(unmarked),
    ];
    let readings = readings.map(squeeze).into_iter();
    readings.filter(|quote| !quote.is_empty())
}

/// The indexes of the lines that each occurrence of the quote spans, whitespace aside.
pub fn find_quote(text: &str, quote: &str) -> Vec<LineRange> {
    SourceText::new(text.into()).find(quote)
}

/// The character of a line, counted from 1, at which the quote starts, or else the line's code does.
pub fn quote_column(line: &str, quote: &str) -> usize {
    let code = squeeze(line);
    let find = |quote: String| {
        // A quote of several lines starts with the end of this one.
        let mut starts = code.char_indices().map(|(at, _)| at);
        (code.find(&quote)).or_else(|| starts.find(|at| quote.starts_with(&code[*at..])))
    };
    let before = code[..readings(quote).find_map(find).unwrap_or(0)].chars();
    let mut columns = line.chars().zip(1..).filter(|(c, _)| !c.is_whitespace());
    columns.nth(before.count()).map_or(1, |(_, column)| column)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_found_across_lines_and_spacing() {
        let text = "a();\n\nif (x) {\n\treturn  1;\n}\na();\n";
        assert_eq!(find_quote(text, "if (x) { return 1; }"), [2..=4]);
        assert_eq!(find_quote(text, "`a();`"), [0..=0, 5..=5]);
        assert_eq!(find_quote(text, "```js\n-return 1;\n```"), [3..=3]);
        assert_eq!(find_quote(text, "3\t+if (x) {\n4\t+\treturn"), [2..=3]);
        assert!(find_quote(text, "return 2;").is_empty() && find_quote(text, "``").is_empty());
        let at = |index| SourceText::new(text.into()).find_at("{ return 1;", index);
        assert_eq!([1, 2, 3, 9].map(at), [None, Some(2..=3), None, None]);
    }

    #[test]
    fn a_fingerprint_follows_its_line_and_tells_equal_lines_apart() {
        let of = |text: &str, index| SourceText::new(text.into()).fingerprint("c", "a.js", index);
        assert_eq!(of("x( )\nx()", 0), of("new\n  x()\nx()", 1));
        assert_ne!(of("x( )\nx()", 0), of("x()\nx()", 1));
    }
}

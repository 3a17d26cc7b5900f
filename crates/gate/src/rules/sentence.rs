//! Turns a sentence into a guard, if the whole of it fits one shape. A guard is never an
//! approximation, so any doubt leaves the rule a candidate.

use globset::GlobBuilder;
use regex::bytes::Regex;

use doublecheck_core::types::text::{is_active, one_line};

pub const QUOTES: [(char, char); 6] = [
    ('`', '`'),
    ('"', '"'),
    ('\'', '\''),
    ('“', '”'),
    ('‘', '’'),
    ('「', '」'),
];
/// Outside quotes, these join two things into one word.
const JOINERS: &[char] = &[',', ';', '|', '&', '，', '；', '、', '和', '或', '及', '与'];

/// Paths are relative, and have no empty, `.` or `..` part.
#[derive(Clone, Debug)]
pub enum Shape {
    Exists(String),
    Absent(String),
    Uncommitted {
        path: String,
        /// It is a bare name, which holds in every folder.
        anywhere: bool,
    },
    NoFiles {
        name: Regex,
        root_only: bool,
        /// Those in git's index and HEAD count too.
        in_git: bool,
    },
    Content {
        path: String,
        text: String,
        any_case: bool,
        wanted: bool,
    },
}

#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a str,
    quoted: bool,
}

/// On one line with single spaces, and without its final stop. Its letters keep their case.
pub fn normalise(sentence: &str) -> String {
    without_stop(&one_line(sentence, usize::MAX)).into()
}

pub fn without_stop(line: &str) -> &str {
    let bare = line.strip_suffix(['.', '!', '。']).unwrap_or(line);
    bare.trim_end()
}

/// On one line with single spaces, but for the blanks within quotes, which are meant literally.
pub fn tidy(sentence: &str) -> String {
    let (mut words, mut rest) = (Vec::new(), sentence.trim());
    while let Some((_, tail)) = first_word(rest) {
        let tail = tail.trim_start_matches(|c: char| !c.is_whitespace());
        let word = &rest[..rest.len() - tail.len()];
        // A line break there only wraps the sentence.
        match word.contains(is_forbidden) {
            true => words.extend(word.split_whitespace()),
            false => words.push(word),
        }
        rest = tail.trim_start();
    }
    words.extend(rest.split_whitespace());
    words.join(" ")
}

/// A tab is allowed, since a rule may be about one.
pub fn is_forbidden(c: char) -> bool {
    c != '\t' && is_active(c)
}

/// `sentence` is tidy, and has no final stop.
pub fn compile(sentence: &str) -> Option<Shape> {
    let words = words(sentence)?;
    let never = ["never", "do not", "don't", "don’t"]
        .iter()
        .find_map(|never| after(&words, never));
    let commit = never.and_then(|rest| after(rest, "commit"));
    let commit_zh = after(&words, "不要提交").or(after(&words, "禁止提交"));
    let subject = |ending| path(before(&words, ending)?);
    let exists = subject("must exist").or_else(|| subject("必须存在"));
    let absent = subject("must not exist").or_else(|| path(after(never?, "create")?));
    let uncommitted = subject("must not be committed").or_else(|| path(commit.or(commit_zh)?));
    exists
        .map(Shape::Exists)
        .or(absent.map(Shape::Absent))
        .or(uncommitted.map(|path| Shape::Uncommitted {
            anywhere: !path.contains('/') && words.iter().all(|word| !word.text.starts_with("./")),
            path,
        }))
        .or_else(|| no_files(commit.or(after(&words, "no"))?, commit.is_some()))
        .or_else(|| content(&words))
}

/// With what follows it. `None` if there is none, or its quote is left open.
fn first_word(rest: &str) -> Option<(Word<'_>, &str)> {
    let first = rest.chars().next()?;
    let quote = QUOTES.iter().find(|(open, _)| *open == first);
    let (text, tail) = match quote {
        Some((open, close)) => rest[open.len_utf8()..].split_once(*close)?,
        None => rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len())),
    };
    let quoted = quote.is_some();
    Some((Word { text, quoted }, tail))
}

/// `None` if a quote is left open, or runs into another word.
fn words(mut rest: &str) -> Option<Vec<Word<'_>>> {
    let mut words = Vec::new();
    while !rest.is_empty() {
        let (word, tail) = first_word(rest)?;
        words.push(word);
        rest = match tail {
            "" => tail,
            _ => tail.strip_prefix(' ')?,
        };
    }
    Some(words)
}

fn spell(words: &[Word], phrase: &str) -> bool {
    let same = |(word, key): (&Word, &str)| !word.quoted && word.text.eq_ignore_ascii_case(key);
    words.iter().zip(phrase.split(' ')).all(same)
}

fn after<'a>(words: &'a [Word<'a>], phrase: &str) -> Option<&'a [Word<'a>]> {
    let (start, rest) = words.split_at_checked(phrase.split(' ').count())?;
    spell(start, phrase).then_some(rest)
}

fn before<'a>(words: &'a [Word<'a>], phrase: &str) -> Option<&'a [Word<'a>]> {
    let (rest, end) = words.split_at(words.len().checked_sub(phrase.split(' ').count())?);
    spell(end, phrase).then_some(rest)
}

fn has_quote(text: &str) -> bool {
    QUOTES
        .iter()
        .any(|(open, close)| text.contains([*open, *close]))
}

fn path(words: &[Word]) -> Option<String> {
    let introduced = after(words, "the file").or(after(words, "file"));
    let [Word { text, quoted }] = introduced.unwrap_or(words) else {
        return None;
    };
    let is_one_name = (introduced.is_some() || text.contains(['.', '/']))
        && !text.contains(JOINERS)
        && !has_quote(text)
        && !text.ends_with(['.', '!', ':', ')', '>', '）', '»', '。', '！', '？'])
        // Chinese has no spaces, so this may be a name that runs into more of the sentence.
        && !text.ends_with(|c| ('\u{4e00}'..='\u{9fff}').contains(&c));
    let parts: Vec<_> = text
        .strip_suffix('/')
        .unwrap_or(text)
        .split('/')
        .filter(|part| *part != ".")
        .collect();
    let stays_inside = !text.starts_with('~')
        && !text.contains(['$', '*', '?', '[', ']', '{', '}', '\\'])
        && !parts.is_empty()
        && parts.iter().all(|part| !matches!(*part, "" | ".."));
    ((*quoted || is_one_name) && stays_inside).then(|| parts.join("/"))
}

fn no_files(words: &[Word], in_git: bool) -> Option<Shape> {
    let in_root = before(words, "in the root");
    let [Word { text, .. }] = before(in_root.unwrap_or(words), "files")? else {
        return None;
    };
    let mut outside_braces = text.split(['{', '}']).step_by(2);
    let is_one_glob = text.contains(['*', '?'])
        && !text.contains(['/', ' ', '\\', '$', '(', ')', '<', '>', '（', '）'])
        && !text.starts_with('!')
        && !has_quote(text)
        && !outside_braces.any(|part| part.contains(JOINERS))
        // A class would match bytes.
        && (text.is_ascii() || !text.contains('['));
    let glob = GlobBuilder::new(text)
        .literal_separator(true)
        .empty_alternates(true)
        .build();
    let glob = glob.ok().filter(|_| is_one_glob)?;
    Some(Shape::NoFiles {
        // globset's `?` is one byte, and a person's is one character.
        name: Regex::new(&glob.regex().replace("[^/]", "(?u:[^/])")).ok()?,
        root_only: in_root.is_some(),
        in_git,
    })
}

fn content(words: &[Word]) -> Option<Shape> {
    let (Word { text, quoted }, rest) = words.split_last()?;
    let has_clause = ["且", "但", "除非"].iter().any(|word| text.contains(word));
    let is_one_word = !text.contains(JOINERS) && !has_quote(text) && !has_clause;
    if text.is_empty() || !quoted && !is_one_word {
        return None;
    }
    let verbs = [
        ("must mention", true, true),
        ("must contain", false, true),
        ("必须包含", false, true),
        ("must not mention", true, false),
        ("must not contain", false, false),
    ];
    verbs.into_iter().find_map(|(verb, any_case, wanted)| {
        Some(Shape::Content {
            path: path(before(rest, verb)?)?,
            text: text.to_string(),
            any_case,
            wanted,
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const OF_A_PATH: [&str; 12] = [
        "@ must exist",
        "@ 必须存在",
        "@ MUST not exist",
        "Do not create @",
        "never commit @",
        "@ must not be committed",
        "不要提交 @",
        "@ must mention x",
        "@ must contain 'x y'",
        "@ 必须包含 x",
        "@ must not mention x",
        "@ must not contain `x`",
    ];

    fn path_of(sentence: &str) -> Option<String> {
        match compile(sentence)? {
            Shape::Exists(path)
            | Shape::Absent(path)
            | Shape::Uncommitted { path, .. }
            | Shape::Content { path, .. } => Some(path),
            Shape::NoFiles { .. } => None,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_shape_gives_its_very_path_and_one_more_clause_spoils_it(
            shape in prop::sample::select(&OF_A_PATH[..]),
            path in "([a-zA-Zé_-]{1,5}/){0,2}[a-zA-Z]{0,5}\\.[a-z]{1,3}",
            dress in prop::sample::select(&["@", "`@`", "“@”", "the file @", "File '@'", "./@"][..]),
            clause in "(unless|and|or|except in|if) [a-z.]{1,6}",
        ) {
            let sentence = shape.replace('@', &dress.replace('@', &path));
            prop_assert_eq!(path_of(&sentence), Some(path), "{}", sentence);
            for longer in [format!("{sentence} {clause}"), format!("{clause} {sentence}")] {
                prop_assert!(compile(&longer).is_none(), "{}", longer);
            }
        }

        #[test]
        fn no_path_leaves_the_project(
            shape in prop::sample::select(&OF_A_PATH[..]),
            path in "[`'“]?(\\.\\.|\\.|/|/|~|\\$|a|é|\\*| ){0,6}[`'”]?",
        ) {
            if let Some(path) = path_of(&normalise(&shape.replace('@', &path))) {
                let mut parts = std::path::Path::new(&path).components();
                prop_assert!(parts.all(|part| matches!(part, std::path::Component::Normal(_))), "{}", path);
                prop_assert!(!path.is_empty() && !path.contains(['$', '*']), "{}", path);
            }
        }

        #[test]
        fn any_text_is_one_trimmed_line_and_no_panic(text in r"(?s)(.|\s|no |files|[`'「」*{]){0,20}") {
            let sentence = normalise(&text);
            prop_assert!(sentence.trim() == sentence && !sentence.contains("  ") && !sentence.contains('\n'));
            let tidied = tidy(&text);
            prop_assert_eq!(&tidy(&tidied), &tidied);
            prop_assert_eq!(normalise(&tidied), sentence);
            compile(without_stop(&tidied));
        }
    }
}

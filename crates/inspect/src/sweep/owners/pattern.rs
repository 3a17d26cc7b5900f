//! The path patterns of a CODEOWNERS file. A file may have tens of thousands, and few paths are asked
//! about, so they are matched as they are written and not compiled.

use std::str::Chars;

/// A pattern over the names of a path, from the top of the repository.
pub struct Pattern(Vec<Part<Name>>);

type Name = Vec<Part<Letter>>;

#[derive(PartialEq)]
enum Part<T> {
    /// Any number of names, or of letters.
    Many,
    One(T),
}

#[derive(PartialEq)]
enum Letter {
    Any,
    Exactly(char),
    Class {
        ranges: Vec<(char, char)>,
        is_negated: bool,
    },
}

fn any_name() -> Part<Name> {
    Part::One(vec![Part::Many])
}

impl Pattern {
    /// Like a line of `.gitignore`, but a last `*` reaches into no folder. `None` for the syntax that
    /// GitHub lacks.
    pub fn github(text: &str) -> Option<Self> {
        let path = text.strip_suffix('/').unwrap_or(text);
        if path.is_empty() || text.starts_with('!') || text.starts_with(r"\#") {
            return None;
        }
        let mut parts = parts(path, !path.contains('/'), |_| None)?;
        if text.ends_with('/') || parts.last() == Some(&Part::Many) {
            parts.extend([Part::Many, any_name()]);
        } else if parts.last() != Some(&any_name()) {
            parts.push(Part::Many);
        }
        Some(Self(parts))
    }

    /// Like Ruby's `File.fnmatch`. Only a first `/` anchors it, and only a last one names a folder.
    pub fn gitlab(text: &str) -> Option<Self> {
        let path = text.strip_suffix('/').unwrap_or(text);
        let mut parts = parts(path, !text.starts_with('/'), class)?;
        if text.ends_with('/') {
            parts.extend([Part::Many, any_name()]);
        } else if let Some(last @ Part::Many) = parts.last_mut() {
            *last = any_name();
        }
        Some(Self(parts))
    }

    /// `path` has the letters of each name.
    pub fn matches(&self, path: &[Vec<char>]) -> bool {
        covers(&self.0, path, |name, letters| {
            covers(name, letters, |wanted, letter| match wanted {
                Letter::Any => true,
                Letter::Exactly(wanted) => wanted == letter,
                Letter::Class { ranges, is_negated } => {
                    *is_negated
                        != ranges
                            .iter()
                            .any(|(from, to)| (from..=to).contains(&letter))
                }
            })
        })
    }
}

/// Reads what follows a `[`.
type ReadClass = fn(&mut Chars) -> Option<Letter>;

fn parts(path: &str, is_anywhere: bool, class: ReadClass) -> Option<Vec<Part<Name>>> {
    let names = path.strip_prefix('/').unwrap_or(path).split_terminator('/');
    let parts = names.map(|text| match text {
        "**" => Some(Part::Many),
        _ => name(text, class).map(Part::One),
    });
    let start = is_anywhere.then_some(Some(Part::Many));
    start.into_iter().chain(parts).collect()
}

fn name(text: &str, class: ReadClass) -> Option<Name> {
    let (mut letters, mut name) = (text.chars(), Vec::new());
    while let Some(letter) = letters.next() {
        name.push(match letter {
            '*' => Part::Many,
            '?' => Part::One(Letter::Any),
            '[' => Part::One(class(&mut letters)?),
            '\\' => Part::One(Letter::Exactly(letters.next()?)),
            _ => Part::One(Letter::Exactly(letter)),
        });
    }
    Some(name)
}

fn class(letters: &mut Chars) -> Option<Letter> {
    let is_negated = letters.as_str().starts_with(['!', '^']);
    if is_negated {
        letters.next();
    }
    let next = |letters: &mut Chars| match letters.next()? {
        '\\' => letters.next(),
        letter => Some(letter),
    };
    let mut ranges = Vec::new();
    while !letters.as_str().starts_with(']') {
        let (from, rest) = (next(letters)?, letters.as_str());
        ranges.push(match rest.starts_with('-') && !rest.starts_with("-]") {
            true => (from, letters.next().and_then(|_| next(letters))?),
            false => (from, from),
        });
    }
    letters.next();
    Some(Letter::Class { ranges, is_negated })
}

/// Only the latest `Many` is ever tried anew, so no pattern takes more than quadratic time.
fn covers<P, T>(parts: &[Part<P>], items: &[T], fits: impl Fn(&P, &T) -> bool) -> bool {
    let (mut part, mut item, mut retry) = (0, 0, None);
    while item < items.len() {
        match (parts.get(part), retry) {
            (Some(Part::Many), _) => (part, retry) = (part + 1, Some((part, item + 1))),
            (Some(Part::One(one)), _) if fits(one, &items[item]) => {
                (part, item) = (part + 1, item + 1)
            }
            (_, Some(place)) => (part, item) = place,
            (_, None) => return false,
        }
    }
    parts[part..].iter().all(|it| matches!(it, Part::Many))
}

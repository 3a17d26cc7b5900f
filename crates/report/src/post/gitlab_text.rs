//! What GitLab obeys in a note and GitHub does not: a quick action such as `/merge` at the start of a
//! line, and references such as `!12`.

use pulldown_cmark::{Event, Parser, Tag};

/// The same page, in which no line starts with a quick action and no prose refers to anything.
pub fn inert(markdown: &str) -> String {
    let starts_line = |at: usize| at == 0 || markdown[..at].ends_with('\n');
    let is_action = |at: usize| {
        let name = markdown[at..].strip_prefix('/').filter(|_| starts_line(at));
        name.is_some_and(|name| name.starts_with(char::is_alphabetic))
    };
    let is_reference = |at: usize| {
        let name = markdown[at..].strip_prefix(['!', '%', '^']);
        name.is_some_and(|name| name.starts_with(|c: char| c.is_alphanumeric() || c == '"'))
    };
    let is_escaped = |at: usize| {
        let backslashes = markdown[..at].bytes().rev().take_while(|it| *it == b'\\');
        backslashes.count() % 2 == 1
    };
    let (mut insertions, mut code_end) = (Vec::new(), 0);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        let characters = markdown[range.clone()].char_indices();
        let offsets = characters.map(|(at, _)| range.start + at);
        match event {
            // Older GitLabs lose track of a long fence. Markdown takes a fence's own indent off
            // every line in it, so the code is unchanged.
            Event::Start(Tag::CodeBlock(_)) => {
                code_end = range.end;
                if offsets.clone().any(is_action) {
                    insertions.extend(offsets.filter(|at| starts_line(*at)).map(|at| (at, ' ')));
                }
            }
            Event::Text(_) if range.start >= code_end => {
                let live =
                    offsets.filter(|at| is_action(*at) || is_reference(*at) && !is_escaped(*at));
                insertions.extend(live.map(|at| (at, '\\')));
            }
            _ => {}
        }
    }
    let (mut out, mut end) = (String::new(), 0);
    for (at, character) in insertions {
        out += &markdown[end..at];
        out.push(character);
        end = at;
    }
    out + &markdown[end..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::TextMergeStream;

    use super::*;
    use crate::markdown::block;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_note_reads_the_same_and_has_no_quick_action(text in r"(/close|\n|\n```\n|````|!1|%a|[\\`/ é]){0,16}") {
            let page = block(&text);
            let note = inert(&page);
            prop_assert!(!note.lines().any(|line| line.starts_with("/close")), "{note:?}");
            prop_assert_eq!(&inert(&note), &note);
            let events = |text| TextMergeStream::new(Parser::new(text)).collect::<Vec<_>>();
            prop_assert_eq!(events(&note), events(&page));
        }
    }
}

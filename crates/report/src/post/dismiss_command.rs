//! Finds `/doublecheck dismiss` in what a person wrote.

use pulldown_cmark::{Event, Parser, Tag};

use doublecheck_core::types::text::decode_lossy;

/// What follows each command, as far as the next one or the end of its paragraph. A command starts a
/// line of the writer's own prose: one that is quoted, in a list or in code is none.
pub fn arguments(body: &str) -> Vec<String> {
    let body = decode_lossy(body.as_bytes());
    let mut found: Vec<String> = Vec::new();
    let (mut depth, mut paragraph_end, mut last_end) = (0, 0, 0);
    let (mut in_gitlab_quote, mut html_quotes) = (false, 0_usize);
    let mut lines = body
        .split_inclusive('\n')
        .scan(0, |end, line| {
            *end += line.len();
            Some((*end, line))
        })
        .peekable();
    for (event, range) in Parser::new(&body).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                if depth == 0 && tag == Tag::Paragraph {
                    paragraph_end = range.end;
                }
                depth += 1;
            }
            Event::End(_) => depth -= 1,
            Event::Html(html) | Event::InlineHtml(html) => {
                let html = html.to_lowercase();
                let tags = |opening: &str| -> usize {
                    let count = |name: &&str| html.matches(&format!("{opening}{name}")).count();
                    ["blockquote", "code", "pre"].iter().map(count).sum()
                };
                html_quotes = (html_quotes + tags("<")).saturating_sub(tags("</"));
            }
            Event::Text(_) if depth == 1 && range.start < paragraph_end => {
                while let Some((_, line)) = lines.next_if(|(end, _)| *end <= range.start) {
                    // GitLab quotes all that stands between two such lines.
                    in_gitlab_quote ^=
                        line.trim().len() >= 3 && line.trim().bytes().all(|it| it == b'>');
                }
                let starts_line = lines
                    .peek()
                    .is_some_and(|(end, line)| end - line.trim_start().len() == range.start);
                let text = &body[range.start..paragraph_end];
                let is_own = starts_line && !in_gitlab_quote && html_quotes == 0;
                if let Some(rest) = after_command(text).filter(|_| is_own) {
                    if let Some(earlier) = found.last_mut().filter(|_| last_end == paragraph_end) {
                        earlier.truncate(earlier.len().saturating_sub(text.len()));
                    }
                    found.push(rest.into());
                    last_end = paragraph_end;
                }
            }
            _ => {}
        }
    }
    found.iter().map(|rest| rest.trim().into()).collect()
}

fn after_command(text: &str) -> Option<&str> {
    ["/doublecheck", "dismiss"]
        .into_iter()
        .try_fold(text, |text, word| {
            let (start, rest) = text
                .trim_start_matches([' ', '\t'])
                .split_at_checked(word.len())?;
            let is_whole = rest.chars().next().is_none_or(char::is_whitespace);
            (start.eq_ignore_ascii_case(word) && is_whole).then_some(rest)
        })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_command_starts_a_line_of_the_writers_own_prose() {
        for (body, want) in [
            ("CMD it is *meant*", &["it is *meant*"][..]),
            (
                "\u{feff}\r\n /DoubleCheck  Dismiss a\r\nb\r\n\r\nc",
                &["a\nb"],
            ),
            ("> Quoted.\n\nNo.\nCMD a\nCMD é", &["a", "é"]),
            (">>>\nCMD a\n>>>\n\nCMD b", &["b"]),
            ("CMD", &[""]),
            ("CMDed a", &[]),
            ("Say CMD a", &[]),
            ("> a\nCMD a", &[]),
            ("- CMD a", &[]),
            ("    CMD a", &[]),
            ("~~~\nCMD a", &[]),
            ("`a\nCMD a`", &[]),
            ("<!--\n\nCMD a\n\n-->", &[]),
            ("<blockquote>\n\nCMD a\n\n</blockquote>", &[]),
        ] {
            assert_eq!(
                arguments(&body.replace("CMD", "/doublecheck dismiss")),
                want,
                "{body}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_quoted_comment_has_no_command(body in "(/doublecheck dismiss|\n|\n\n|```|>>>|<pre>|[ é*>]){0,12}") {
            prop_assert!(arguments(&body).len() <= body.matches("/doublecheck").count());
            let quoted = format!("> {}", body.replace('\n', "\n> "));
            prop_assert_eq!(arguments(&quoted), [""; 0]);
        }
    }
}

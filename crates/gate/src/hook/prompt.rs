//! Whether a prompt leaves the work open to guessing.

use anyhow::Result;

use super::Hook;
use crate::rules::QUOTES;

/// In these lists, Chinese is sought anywhere in the text and English as whole words.
const ASSENT: &str = "yes yeah yep yup y ok okay k sure right correct exactly agreed agree approved \
    confirmed lgtm fine good great perfect alright thanks no nope go proceed continue sounds looks \
    好 是 对 嗯 行 可以 没问题 同意 确认 继续 开始 就这样 就按 按这 去做 做吧 不 谢谢";
/// What an assent is made of when it opens with none of those.
const GO_AHEAD: &str = "please do it that this so ship implement build start begin carry on keep \
    going let's lets go ahead the spec plan now try again retry as agreed with thank you for me works \
    that's all makes make sense then get started";
/// They ask for work, wherever they stand.
const OPEN_ENDED: &str = "better faster nicer cleaner simpler prettier improve optimise optimize \
    refactor clean tidy polish speed also next rest another 优化 改进 改善 重构 完善 更好 更快 快一点 \
    整理 另外 顺便 接下来 剩下";
/// They ask for work, unless they follow an assent.
const TASK: &str = "make fix add implement build write create change update remove delete rewrite \
    finish handle support redo rework debug test migrate upgrade port rename move now broken slow \
    bug bugs fails failing crashes wrong ugly 修 改 加 写 做 弄 删 实现 支持 处理 慢 坏 错 崩";
const QUESTION: &str = "what why how where when which who is are does did was were should explain \
    什么 为什么 为何 怎么 如何 哪 是否 解释";
/// A task in the form of a question.
const REQUESTS: [&str; 10] = [
    "can you",
    "could you",
    "would you",
    "will you",
    "can we",
    "could we",
    "帮",
    "请你",
    "能不能",
    "能否",
];
const SHORT_ANSWER_WORDS: usize = 6;
const SHORT_ANSWER_HANZI: usize = 12;

impl Hook<'_> {
    /// A reply leaves the task as it was: settled if it had its spec, and vague if it lacked one.
    pub(super) fn is_task_vague_after(&self, prompt: &str) -> Result<bool> {
        Ok(
            is_vague(prompt, self.project.policy.hooks.vague_task_max_chars)
                && (!is_reply(prompt) || self.lacks_spec()?),
        )
    }
}

/// An assent, a short answer or a question, none of which sets a new task.
fn is_reply(prompt: &str) -> bool {
    let text = prompt.trim().to_lowercase().replace('’', "'");
    let words: Vec<_> = (text.split(|c: char| !c.is_ascii_alphanumeric() && c != '\''))
        .filter(|word| !word.is_empty())
        .collect();
    let has = |list: &str| {
        (list.split(' ')).any(|it| words.contains(&it) || !it.is_ascii() && text.contains(it))
    };
    let opens_with = |list: &str| {
        (list.split(' '))
            .any(|it| words.first() == Some(&it) || !it.is_ascii() && text.starts_with(it))
    };
    let hanzi = text
        .chars()
        .filter(|c| !c.is_ascii() && c.is_alphabetic())
        .count();
    let is_question = text.ends_with(['?', '？', '吗', '呢']) || opens_with(QUESTION);
    if is_question && !REQUESTS.iter().any(|it| text.contains(it)) {
        return true;
    }
    let is_go_ahead = |word: &&str| GO_AHEAD.split(' ').any(|it| it == *word);
    let is_short = words.len() <= SHORT_ANSWER_WORDS && hanzi <= SHORT_ANSWER_HANZI;
    // `ok, now add a cache` sets a task, and `ok, build it now` does not.
    let moves_on = (words.windows(2)).any(|two| two[0] == "now" && !is_go_ahead(&two[1]));
    !has(OPEN_ENDED)
        && !moves_on
        && (opens_with(ASSENT)
            || hanzi == 0 && words.iter().all(is_go_ahead)
            || (is_short || is_question) && !has(TASK))
}

/// Short, and naming no path, file extension, quoted text or identifier.
fn is_vague(prompt: &str, most_chars: usize) -> bool {
    let chars: Vec<char> = prompt.trim().chars().take(most_chars + 1).collect();
    (1..=most_chars).contains(&chars.len())
        && !joins_words(&chars)
        && !has_extension(&chars)
        && !quotes(&chars)
}

fn joins_words(chars: &[char]) -> bool {
    let padded: Vec<_> = [' '].iter().chain(chars).chain(&[' ']).copied().collect();
    padded.windows(3).any(|three| match three[1] {
        '/' | '\\' => three[0].is_alphanumeric() || three[2].is_alphanumeric(),
        '_' | '-' => three[0].is_ascii_alphanumeric() && three[2].is_ascii_alphanumeric(),
        _ => false,
    })
}

/// As in `main.rs` or `.env`, and not as in `e.g.`, `1.5` or `wait...no`.
fn has_extension(chars: &[char]) -> bool {
    let words = chars.split(|c| !c.is_ascii_alphanumeric() && *c != '.');
    words.map(String::from_iter).any(|word| {
        let word = word.trim_end_matches('.').to_lowercase();
        let is_extension = |(stem, end): (&str, &str)| {
            !stem.ends_with('.') && end.starts_with(|c: char| c.is_ascii_alphabetic())
        };
        !["e.g", "i.e", "a.m", "p.m"].contains(&&*word)
            && word.rsplit_once('.').is_some_and(is_extension)
    })
}

fn quotes(chars: &[char]) -> bool {
    let in_word = |at: Option<usize>| {
        at.and_then(|at| chars.get(at))
            .is_some_and(char::is_ascii_alphanumeric)
    };
    // Stored rules take the last pair literally, so it is not among theirs.
    QUOTES
        .into_iter()
        .chain([('『', '』')])
        .any(|(open, close)| {
            // An apostrophe stands inside a word, or at its end.
            let opens =
                |at: &usize| chars[*at] == open && !(open == '\'' && in_word(at.checked_sub(1)));
            let closes =
                |at: usize| chars[at] == close && !("'’".contains(close) && in_word(Some(at + 1)));
            (0..chars.len())
                .find(opens)
                .is_some_and(|start| (start + 2..chars.len()).any(closes))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_is_vague_unless_it_names_something() {
        for vague in [
            "Make it better.",
            "don't break the users' stuff",
            "go 1.5 times faster, e.g. now",
            "hm...ok - go",
            "优化一下",
        ] {
            assert!(is_vague(vague, 200), "{vague}");
        }
        for concrete in [
            "",
            " \n",
            "fix src/",
            "fix main.rs.",
            "fix .env",
            "fix `x`",
            "fix \"x\"",
            "fix 'x' now",
            "fix max_len",
            "add dry-run",
            "修复main.rs",
            "修复“登录”",
        ] {
            assert!(!is_vague(concrete, 200), "{concrete}");
        }
        assert!(is_vague(" 好好好 ", 3) && !is_vague("好好好好", 3));
    }
}

//! How much a model can take in, and how much a text costs. It knows nothing of wire formats.

/// Ollama's smallest default. It cuts a longer prompt without a word, so an unknown model gets this.
const UNKNOWN_WINDOW: usize = 4096;
const MAX_REPLY: usize = 16_384;

/// Model names that only a vendor serves, so that the name settles the window. First match wins.
const HOSTED: &[(&str, usize)] = &[
    ("gpt-3", 16_000),
    ("gpt-4o", 128_000),
    ("gpt-4.", 128_000),
    ("gpt-4-turbo", 128_000),
    ("gpt-4", 8_000),
    ("gpt-5", 128_000),
    ("gpt-6", 128_000),
    ("o1", 128_000),
    ("o3", 200_000),
    ("o4", 200_000),
    ("gemini-", 128_000),
    ("deepseek-chat", 64_000),
    ("deepseek-reasoner", 64_000),
];

/// The window of a vendor's model; `None` for one that may run anywhere, with any window.
pub fn hosted_window(model: &str) -> Option<usize> {
    let name = model.rsplit('/').next().unwrap_or(model).to_lowercase();
    if name.starts_with("claude") || name.contains("anthropic.claude") {
        return Some(200_000);
    }
    // `name:tag` is how Ollama names a model.
    let known = HOSTED.iter().find(|(start, _)| name.starts_with(start));
    known.filter(|_| !name.contains(':')).map(|entry| entry.1)
}

/// A context window, shared between the request and the reply. All sizes are in tokens.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    size: usize,
    max_reply: usize,
}

impl Window {
    pub fn new(model: &str, asked: Option<u32>) -> Self {
        let size = asked.map(|size| size as usize).or(hosted_window(model));
        Self {
            size: size.unwrap_or(UNKNOWN_WINDOW),
            max_reply: MAX_REPLY,
        }
    }

    pub fn size(self) -> usize {
        self.size
    }

    pub fn reply(self) -> usize {
        (self.size / 4).min(self.max_reply)
    }

    pub fn input(self) -> usize {
        self.size - self.reply()
    }

    /// Learns that a request of `sent` tokens did not fit. The window always ends up smaller, even
    /// if the limit that the endpoint `stated` should have held the request.
    pub fn shrink(&mut self, sent: usize, stated: Option<usize>) {
        let refused = (sent + self.reply()).min(self.size);
        self.size = stated
            .filter(|&limit| limit < refused)
            .unwrap_or(refused * 3 / 4);
    }

    /// Learns that the model cannot write so long a reply. False when asking for less is pointless.
    pub fn halve_reply(&mut self) -> bool {
        let possible = self.reply() >= 2048;
        if possible {
            self.max_reply = self.reply() / 2;
        }
        possible
    }
}

/// A byte's cost in twelfths of a token. Small models spend a token on each digit and on most
/// punctuation, so a flat rate per byte would undercount source code.
fn twelfths(byte: u8) -> usize {
    match byte {
        b' ' => 2,
        b'a'..=b'z' => 3,
        b'A'..=b'Z' | 0x80.. => 6,
        _ if byte.is_ascii_punctuation() => 9,
        _ => 12,
    }
}

/// An estimate of the tokens in `text` that errs on the high side.
pub fn tokens(text: &str) -> usize {
    text.bytes().map(twelfths).sum::<usize>().div_ceil(12)
}

/// A count that the real number of tokens stays above: tokenizers do not merge words.
pub fn fewest_tokens(text: &str) -> usize {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).count()
}

/// The longest start of `text` that costs at most `budget` tokens.
pub fn head(text: &str, budget: usize) -> &str {
    let mut spent = 0;
    let end = text.bytes().position(|byte| {
        spent += twelfths(byte);
        spent > budget * 12
    });
    super::clip(text, end.unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_vendors_model_gets_a_large_window_by_name() {
        for (model, size) in [
            ("claude-haiku-4-5", 200_000),
            ("us.anthropic.claude-haiku-4-5-v1:0", 200_000),
            ("openai/GPT-5-mini", 128_000),
            ("gpt-oss:20b", 4096),
            ("gemini-distill:7b", 4096),
            ("qwen3-coder", 4096),
        ] {
            assert_eq!(Window::new(model, None).size(), size, "{model}");
        }
        assert_eq!(Window::new("claude-haiku-4-5", Some(9000)).size(), 9000);
    }

    proptest! {
        #![proptest_config(crate::builtin::seeded())]

        #[test]
        fn a_head_is_within_its_budget(text in ".{0,200}", budget in 0..150usize) {
            let head = head(&text, budget);
            prop_assert!(tokens(head) <= budget);
            prop_assert_eq!(head == text, tokens(&text) <= budget);
        }

        #[test]
        fn an_overflow_always_shrinks_the_window(
            size in 1..300_000u32, sent in 0..400_000usize, stated in prop::option::of(0..400_000usize),
        ) {
            let mut window = Window::new("any", Some(size));
            window.shrink(sent, stated);
            prop_assert!(window.size() < size as usize);
        }
    }
}

//! What a conversation with a model consumed.

use super::text::count;

/// Tokens, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Input that was not read from the vendor's prompt cache.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// `None` when the price is not known.
    pub usd: Option<f64>,
}

impl Usage {
    /// What a result costs that no model was asked for.
    pub const FREE: Self = Self {
        input_tokens: 0,
        cached_tokens: 0,
        output_tokens: 0,
        usd: Some(0.0),
    };

    pub fn tokens(&self) -> u64 {
        self.input_tokens
            .saturating_add(self.cached_tokens)
            .saturating_add(self.output_tokens)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        // Tokens of unknown price make the whole sum unknown; no tokens change nothing.
        self.usd = match (self.usd, other.usd) {
            (Some(ours), Some(theirs)) => Some(ours + theirs),
            (None, theirs) if self.tokens() == 0 => theirs,
            (ours, None) if other.tokens() == 0 => ours,
            _ => None,
        };
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut sum, part| {
            sum += part;
            sum
        })
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tokens = count(self.tokens() as usize, "token");
        match self.usd {
            Some(usd) if usd > 0.0 && usd < 0.01 => {
                write!(f, "{tokens}, ${usd:.4}")
            }
            Some(usd) => write!(f, "{tokens}, ${usd:.2}"),
            None if self.tokens() == 0 => f.write_str(&tokens),
            None => write!(f, "{tokens}, price unknown"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_token_is_singular() {
        for (output_tokens, usd, shown) in [
            (0, None, "0 tokens"),
            (1, None, "1 token, price unknown"),
            (1, Some(0.001), "1 token, $0.0010"),
            (2, Some(0.5), "2 tokens, $0.50"),
        ] {
            let usage = Usage {
                output_tokens,
                usd,
                ..Usage::default()
            };
            assert_eq!(usage.to_string(), shown);
        }
    }
}

//! Runs `brush-parser`, with what it lacks made up between its two steps: a bound on nesting,
//! `select`, `( (`, `esac)` and `for ((;;))`. Call it within [`crate::contained::run`].

use std::panic;
use std::sync::Once;

use brush_parser::ast::Program;
use brush_parser::{ParseError, ParserOptions, Token, TokenizerError, TokenizerOptions};

pub const MAX_DEPTH: usize = 64;

/// Why a script could not be read.
pub enum ShellError {
    /// At this offset.
    Syntax(usize),
    TooDeep,
}

pub fn tokenize(text: &str) -> Result<Vec<Token>, ShellError> {
    tokenize_with(text, &TokenizerOptions::default()).map_err(|error| match error {
        TokenizerError::UnterminatedSingleQuote(at)
        | TokenizerError::UnterminatedAnsiCQuote(at)
        | TokenizerError::UnterminatedDoubleQuote(at)
        | TokenizerError::UnterminatedBackquote(at) => ShellError::Syntax(at.index),
        _ => ShellError::Syntax(text.trim_end().len()),
    })
}

/// Leaves out the line breaks at the end. Positions count characters, not bytes.
pub fn tokenize_with(text: &str, options: &TokenizerOptions) -> Result<Vec<Token>, TokenizerError> {
    // The tokenizer never returns if the text ends on the line of a `<<''`.
    let text = format!("{text}\n\n");
    // It panics where a here-document takes the end of the text from an open `$(` or `${`.
    silence_the_tokenizers_panics();
    let mut tokens = panic::catch_unwind(|| brush_parser::uncached_tokenize_str(&text, options))
        .unwrap_or(Err(TokenizerError::UnterminatedExpansion))?;
    while tokens.pop_if(|token| is(token, "\n")).is_some() {}
    Ok(tokens)
}

/// Any other panic is still reported.
fn silence_the_tokenizers_panics() {
    static SILENCED: Once = Once::new();
    SILENCED.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let file = panic.location().map_or("", |place| place.file());
            if !(file.contains("brush-parser") && file.ends_with("tokenizer.rs")) {
                report(panic);
            }
        }));
    });
}

pub fn is(token: &Token, operator: &str) -> bool {
    matches!(token, Token::Operator(text, _) if text == operator)
}

pub fn parse(tokens: Vec<Token>) -> Result<Program, ShellError> {
    let end = tokens.last().map_or(0, |last| last.location().start.index);
    brush_parser::parse_tokens(&prepare(tokens)?, &ParserOptions::default()).map_err(|error| {
        ShellError::Syntax(match error {
            ParseError::ParsingNear(at) => at.index,
            _ => end,
        })
    })
}

fn prepare(tokens: Vec<Token>) -> Result<Vec<Token>, ShellError> {
    let mut ready: Vec<Token> = Vec::with_capacity(tokens.len());
    // What would close each construct that is open.
    let mut open = Vec::new();
    let (mut starts_command, mut prefixes) = (true, 0);
    // Where in `ready` each open `case` is.
    let mut cases = Vec::new();
    let mut tokens = tokens.into_iter().peekable();
    while let Some(mut token) = tokens.next() {
        let like_pattern = tokens.peek().is_some_and(|it| is(it, ")") || is(it, "|"));
        let place = token.location().clone();
        let operator = |text: &str| Token::Operator(text.into(), place.clone());
        let before = |back: usize| ready.len().checked_sub(back).map(|at| ready[at].to_str());
        let is_operator = matches!(token, Token::Operator(..));
        let is_syntax = is_operator || starts_command || before(2) == Some("function");
        prefixes = match token.to_str() {
            "!" | "coproc" => prefixes + 1,
            "\n" => prefixes,
            _ => 0,
        };
        match token.to_str() {
            _ if !is_syntax => {}
            "(" if before(1) == Some("for") => open.push("for (("),
            "(" => {
                let last = ready.last().filter(|last| is(last, "("));
                // Only two that touch begin arithmetic.
                if last.is_some_and(|last| last.location().end.index < place.start.index)
                    && !open
                        .iter()
                        .any(|end| matches!(*end, "]]" | "))" | "for (("))
                {
                    ready.push(operator("\n"));
                    open.push(")");
                } else {
                    open.push(if last.is_some() { "))" } else { ")" });
                }
            }
            ")" => drop(open.pop_if(|end| matches!(*end, ")" | "))" | "for (("))),
            ";;" if open.contains(&"for ((") => {
                ready.push(operator(";"));
                token = operator(";");
            }
            ">" | ">>" | "<" | ">&" | "<&" | ">|" | "<>" | "<<" | "<<-" | "<<<" => {
                // The parser panics on a descriptor that is no `i32`. To bash that is a word.
                if let Some(Token::Word(number, _)) = ready.last_mut()
                    && number.bytes().all(|byte| byte.is_ascii_digit())
                    && number.parse::<i32>().is_err()
                {
                    number.push('.');
                }
            }
            "esac" if open.pop_if(|end| *end == "esac").is_some() => {
                // In braces, it is not taken for one more pattern.
                if let Some(start) = cases.pop().filter(|_| like_pattern) {
                    ready.insert(start, Token::Word("{".into(), place.clone()));
                    ready.extend([token, operator("\n")]);
                    token = Token::Word("}".into(), place.clone());
                }
            }
            "{" | "if" | "case" | "while" | "until" | "do" if like_pattern => {}
            "select" => token = Token::Word("for".into(), place.clone()),
            "{" => open.push("}"),
            "[[" => open.push("]]"),
            "if" => open.push("fi"),
            "case" => {
                open.push("esac");
                cases.push(ready.len());
            }
            "while" | "until" => open.push("done"),
            "do" if open.last() != Some(&"done") => open.push("done"),
            word => drop(open.pop_if(|end| *end == word)),
        }
        let word = token.to_str();
        open.pop_if(|end| *end == "]]" && word == "]]");
        if open.len() + prefixes > MAX_DEPTH {
            return Err(ShellError::TooDeep);
        }
        let leads = "if then elif else while until do { } fi done esac ! time -p coproc";
        starts_command = is_operator && !word.contains(['<', '>'])
            || is_syntax && leads.split(' ').any(|lead| lead == word)
            || matches!(word, "]]" | "do" | "{");
        ready.push(token);
    }
    Ok(ready)
}

//! A source file's lines without its comments and docstrings. It knows how each language quotes and
//! comments, and nothing of its grammar.

/// A line that has code. A string that spans lines belongs to the line where it begins.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct CodeLine {
    pub indent: usize,
    pub text: String,
    /// The same, with `""` for each string.
    pub bare: String,
}

/// Languages that quote and comment alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Python,
    Go,
    JavaScript,
    Rust,
    Ruby,
    /// The others with `//` and `/* */`.
    CLike,
    /// The others with `#`.
    Script,
    /// With `--`.
    Sql,
}

impl Syntax {
    pub fn of(path: &str) -> Option<Self> {
        Some(match &*path.rsplit_once('.')?.1.to_ascii_lowercase() {
            "py" | "pyi" => Self::Python,
            "go" => Self::Go,
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" => Self::JavaScript,
            "rs" => Self::Rust,
            "rb" => Self::Ruby,
            "java" | "kt" | "kts" | "scala" | "groovy" | "cs" | "swift" | "php" | "dart" | "c"
            | "h" | "cc" | "cpp" | "cxx" | "hpp" | "proto" => Self::CLike,
            "sh" | "bash" | "zsh" | "toml" | "yml" | "yaml" | "pl" | "r" | "ex" | "exs" => {
                Self::Script
            }
            "sql" | "lua" | "hs" => Self::Sql,
            _ => return None,
        })
    }

    pub fn lines(self, source: &str) -> Vec<CodeLine> {
        let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (mut lines, mut line) = (Vec::<CodeLine>::new(), CodeLine::default());
        let mut rest = &source[..];
        while let Some(next) = rest.chars().next() {
            let mut length = next.len_utf8();
            if next == '\n' {
                line.end(&mut lines);
            } else if line.text.is_empty() && next.is_whitespace() {
                line.indent += 1;
            } else if let Some(comment) = self.comment(rest, &line.text) {
                length = comment;
            } else if let Some(string) = self.string(rest) {
                length = string;
                let is_docstring = self == Self::Python
                    && matches!(&*line.text, "" | "r")
                    && (rest.starts_with("\"\"\"") || rest.starts_with("'''"))
                    && lines.last().is_none_or(|last| last.bare.ends_with(':'));
                if is_docstring {
                    line.text.clear();
                    line.bare.clear();
                } else {
                    line.text += &rest[..length];
                    line.bare += "\"\"";
                }
            } else {
                // As in the regex `/\/\//`, which opens no comment.
                if rest.starts_with("\\/") {
                    length = 2;
                }
                line.text += &rest[..length];
                line.bare += &rest[..length];
            }
            rest = &rest[length..];
        }
        line.end(&mut lines);
        lines
    }

    /// The length of the comment that `rest` begins with. One that a tool obeys is code.
    fn comment(self, rest: &str, before: &str) -> Option<usize> {
        let to_line_end = || rest.find('\n').unwrap_or(rest.len());
        match self {
            Self::Python => (rest.starts_with('#') && !rest.starts_with("#!")).then(to_line_end),
            Self::Ruby | Self::Script => (rest.starts_with('#')
                && !rest.starts_with("#!")
                && before.chars().next_back().is_none_or(char::is_whitespace))
            .then(to_line_end),
            Self::Sql => rest.starts_with("-- ").then(to_line_end),
            _ if rest.starts_with("//go:") => None,
            _ if rest.starts_with("//") => Some(to_line_end()),
            _ => {
                let inside = rest.strip_prefix("/*")?;
                Some(inside.find("*/").map_or(rest.len(), |end| end + 4))
            }
        }
    }

    /// The length of the string that `rest` begins with.
    fn string(self, rest: &str) -> Option<usize> {
        let closed_by = |open: usize, close: &str, escapes: bool, spans_lines: bool| {
            let mut chars = rest[open..].char_indices();
            while let Some((at, next)) = chars.next() {
                match next {
                    _ if rest[open + at..].starts_with(close) => return open + at + close.len(),
                    '\\' if escapes => _ = chars.next(),
                    // A stray quote, as in a regex, must not swallow the lines after it.
                    '\n' if !spans_lines => return open + at,
                    _ => {}
                }
            }
            rest.len()
        };
        Some(match (self, rest.as_bytes()) {
            (Self::Rust, [b'r', b'#' | b'"', ..]) => {
                let hashes = rest[1..].len() - rest[1..].trim_start_matches('#').len();
                rest[1 + hashes..].strip_prefix('"')?;
                closed_by(hashes + 2, &format!("\"{}", &rest[1..=hashes]), false, true)
            }
            (Self::Rust, [b'"', ..]) => closed_by(1, "\"", true, true),
            (Self::Rust, [b'\'', b'\\', ..] | [b'\'', _, b'\'', ..]) => {
                closed_by(1, "'", true, false)
            }
            (Self::Rust, _) => return None,
            (_, [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..]) => {
                closed_by(3, &rest[..3], true, true)
            }
            (_, [b'"' | b'\'', ..]) => closed_by(1, &rest[..1], true, false),
            (Self::Go | Self::JavaScript, [b'`', ..]) => closed_by(1, "`", self != Self::Go, true),
            _ => return None,
        })
    }
}

impl CodeLine {
    fn end(&mut self, lines: &mut Vec<Self>) {
        let mut line = std::mem::take(self);
        line.text.truncate(line.text.trim_end().len());
        line.bare.truncate(line.bare.trim_end().len());
        lines.extend((!line.text.is_empty()).then_some(line));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_comments_and_docstrings_are_left_out() {
        for (path, source, is_prose) in [
            ("a.py", "x = 1  # WORD", true),
            ("a.py", "def f():\n    \"\"\"A\n    WORD.\"\"\"\n", true),
            ("a.py", "run(\n    \"\"\"WORD\"\"\"\n)", false),
            ("a.py", "x = '# WORD'", false),
            ("a.go", "/* a\n WORD */\nvar x = 1", true),
            ("a.go", "var x = `\n// WORD\n`", false),
            ("a.go", "//go:build WORD", false),
            ("a.ts", "x = /\\/\\//.test(WORD)", false),
            ("a.rs", "fn f<'a>(c: &'a str) { '\"'; } // WORD", true),
            ("a.rs", "r#\"a \" // WORD\"#", false),
            ("a.sh", "echo ${#WORD}", false),
        ] {
            let lines = |word| {
                Syntax::of(path)
                    .unwrap()
                    .lines(&source.replace("WORD", word))
            };
            assert_eq!(lines("teh") == lines("the"), is_prose, "{source}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_bom_and_crlf_change_nothing(
            path in r"a\.(py|go|js|rs|rb|c|sh|sql)",
            source in r#"[ré:'"`#/*\\ \n-]{0,24}"#,
        ) {
            let syntax = Syntax::of(&path).unwrap();
            let windows = format!("\u{feff}{}", source.replace('\n', "\r\n"));
            prop_assert_eq!(syntax.lines(&source), syntax.lines(&windows));
        }
    }
}

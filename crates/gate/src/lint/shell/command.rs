//! What the words of one command mean. They are as written, quotes and all.

use brush_parser::unquote_str;

const FRAGILE: [&str; 12] = [
    "grep", "egrep", "fgrep", "rg", "ag", "diff", "cmp", "test", "[", "[[", "pgrep", "which",
];

/// The options of a program that take a value: short ones, and long ones between spaces.
type Valued = (&'static str, &'static str);

const GREP: Valued = (
    "efmABCdD",
    "regexp file include exclude exclude-dir exclude-from max-count after-context before-context \
     context label devices directories binary-files group-separator",
);
const LS: Valued = (
    "ITw",
    "ignore hide sort time time-style format width tabsize block-size quoting-style indicator-style",
);

/// For a program that runs the rest of its words.
fn wrapper(name: &str) -> Option<Valued> {
    Some(match name {
        "sudo" => ("ugCDhpRrTtU", "user group chdir host prompt role type"),
        "env" => ("uC", "unset chdir"),
        "command" => ("", ""),
        "exec" => ("a", ""),
        "time" => ("fo", "format output"),
        "nice" => ("n", "adjustment"),
        _ => return None,
    })
}

#[derive(Default)]
struct Arguments<'a> {
    /// Without their dashes.
    options: Vec<String>,
    operands: Vec<&'a str>,
    /// The words from the first operand on.
    rest: &'a [String],
}

impl<'a> Arguments<'a> {
    /// As GNU's getopt reads them. Unless it `permutes`, the first operand ends the options.
    fn read(words: &'a [String], (short, long): Valued, permutes: bool) -> Self {
        let (mut read, mut at, mut ended) = (Self::default(), 0, false);
        while let Some(word) = words.get(at) {
            at += 1;
            let plain = unquote_str(word);
            if ended || plain.len() < 2 || !plain.starts_with('-') {
                if !permutes {
                    read.rest = &words[at - 1..];
                    break;
                }
                read.operands.push(word);
            } else if plain == "--" {
                ended = true;
            } else if let Some(name) = plain.strip_prefix("--") {
                at += usize::from(long.split(' ').any(|valued| valued == name));
                read.options.extend(name.split('=').next().map(Into::into));
            } else {
                // What a variable adds to a cluster is not known.
                let letters = plain[1..].chars().take_while(char::is_ascii_alphanumeric);
                for (index, letter) in letters.enumerate() {
                    read.options.push(letter.into());
                    if short.contains(letter) {
                        at += usize::from(
                            index + 2 == plain.len()
                                && !word.ends_with("\"\"")
                                && !word.ends_with("''"),
                        );
                        break;
                    }
                }
            }
        }
        read
    }

    fn has(&self, names: &[&str]) -> bool {
        self.options.iter().any(|it| names.contains(&it.as_str()))
    }
}

/// The program that runs in the end, without its directory, and its arguments.
pub fn resolve(mut words: &[String]) -> Option<(String, &[String])> {
    loop {
        let (first, arguments) = words.split_first()?;
        let name = unquote_str(first).rsplit('/').next()?.to_owned();
        let Some(valued) = wrapper(&name) else {
            return Some((name, arguments));
        };
        let read = Arguments::read(arguments, valued, false);
        if name == "command" && read.has(&["v", "V"]) {
            return Some((name, arguments));
        }
        let settings = read.rest.iter().take_while(|word| {
            let name = word.trim_start_matches(['"', '\'']).split_once('=');
            *word == "-" || name.is_some_and(|(name, _)| name.bytes().all(is_name))
        });
        words = &read.rest[settings.count()..];
    }
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Its name, if the command's ordinary "no" is a status other than zero.
pub fn fragile(words: &[String]) -> Option<&'static str> {
    let (name, arguments) = resolve(words)?;
    match (&*name, arguments) {
        ("command", _) => Arguments::read(arguments, ("", ""), false)
            .has(&["v"])
            .then_some("command -v"),
        ("ls", _) => (!Arguments::read(arguments, LS, true).operands.is_empty()).then_some("ls"),
        // It is asked no question.
        (_, [only]) if only == "--version" || only == "--help" => None,
        _ => FRAGILE.into_iter().find(|fragile| *fragile == name),
    }
}

/// A search for a program: the command's name, its options, its operands.
#[derive(PartialEq)]
pub struct ProgramSearch(&'static str, Vec<String>, Vec<String>);

/// Only for those, since unlike a file's text, what is installed does not change between two lines.
pub fn question(words: &[String]) -> Option<ProgramSearch> {
    let name = fragile(words).filter(|name| name.starts_with("command") || *name == "which")?;
    let read = Arguments::read(resolve(words)?.1, ("", ""), true);
    let operands = read.operands.iter().map(|it| unquote_str(it)).collect();
    Some(ProgramSearch(name, read.options, operands))
}

/// The variable that a recursive grep has, unquoted, at the start of a path.
pub fn unquoted_path(words: &[String]) -> Option<&str> {
    let (_, arguments) =
        resolve(words).filter(|(name, _)| matches!(&**name, "grep" | "egrep" | "fgrep"))?;
    let read = Arguments::read(arguments, GREP, true);
    let patterns = usize::from(!read.has(&["e", "f", "regexp", "file"]));
    let paths = read.operands.get(patterns..)?;
    // Beside a path that stays, a variable that is a whole word is a list that may well be empty.
    let is_only_variable = |path: &str| {
        leading_variable(path).is_some_and(|name| path.trim_matches(['$', '{', '}']) == name)
    };
    let one_stays = paths.iter().any(|path| !is_only_variable(path));
    paths
        .iter()
        .filter(|path| !(one_stays && is_only_variable(path)))
        .find_map(|path| leading_variable(path))
        .filter(|_| read.has(&["r", "R", "recursive", "dereference-recursive"]))
}

fn leading_variable(word: &str) -> Option<&str> {
    let rest = word.strip_prefix('$')?;
    let name = match rest.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?.0,
        None if rest.starts_with(|c: char| c.is_ascii_digit()) => &rest[..1],
        None => &rest[..rest.bytes().take_while(|byte| is_name(*byte)).count()],
    };
    (!matches!(name, "" | "0") && name.bytes().all(is_name)).then_some(name)
}

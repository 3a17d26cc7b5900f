//! Which tests failed in a run, in a form that two runs can be compared by.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::shell::CommandEnding;
use super::text::LineSplitter;

const MAX_LINE_BYTES: usize = 4096;
const MAX_MARKS: usize = 500;

/// How runners and compilers name a failure. What pytest adds after ` - ` varies from run to run.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:((?:FAILED|ERROR) [^ (].*?)(?: - .*)?|(?:--- FAIL:|FAIL\b|ERROR:|not ok |[✖✕×✗●] |\(fail\) |[0-9]+\) |error(?:\[| TS|:)).*|test .* FAILED|.* \.\.\. FAILED.*)$";
    Regex::new(pattern).expect("the pattern is valid")
});
/// Of those lines, the ones that are about a test, and not about a build, an import or a download.
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:FAILED [^ (]|ERROR \S+::|--- FAIL:|FAIL: |FAIL .* > |ERROR: \S+ \(\S+\)|not ok |[✖✕×✗●] |\(fail\) |[0-9]+\) |test .* FAILED$|.* \.\.\. FAILED)";
    Regex::new(pattern).expect("the pattern is valid")
});
/// How some runners report a whole file that they could not load, in the form of a test.
static WHOLE_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"_FailedTest|Test suite failed to run|failing tests:$|^(?:not ok [0-9]+ -|✖) \S+\.[cm]?[jt]s(?: \(.*\))?$";
    Regex::new(pattern).expect("the pattern is valid")
});
/// Times, counts, line numbers and addresses, which change though the failure does not.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\(?(?-u:\b)(?:0x[0-9a-f]+|[0-9][0-9.]*(?: ?m?s)?)(?-u:\b)\)?|[\s=]+";
    Regex::new(pattern).expect("the pattern is valid")
});

/// In a line that names no test, these are temporary names, process ids and hashes.
static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"/(?:tmp|var/folders)/\S+|[A-Za-z_]+[0-9][A-Za-z0-9_]*";
    Regex::new(pattern).expect("the pattern is valid")
});

/// How a run that did not pass ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestEnding {
    #[default]
    Failed,
    TimedOut,
    CannotStart,
}

/// What went wrong in one run of the whole suite.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failures {
    pub ending: TestEnding,
    /// A short hash of each line that names a failure, or if none does, of each line.
    pub marks: BTreeSet<String>,
    pub are_named: bool,
    /// Whether one of them is a test's, which shows that the suite got as far as its tests.
    #[serde(skip)]
    pub names_a_test: bool,
}

/// Reads them from a command's output, as it comes.
pub struct FailureReader {
    lines: LineSplitter,
    found: Found,
}

#[derive(Default)]
struct Found {
    /// The project's folders, which differ between a run and one on a copy.
    roots: Vec<String>,
    named: Marks,
    others: Marks,
    names_a_test: bool,
}

#[derive(Default)]
struct Marks {
    counts: HashMap<u32, u32>,
    /// The sum of those that there was no room for.
    rest: u32,
    total: usize,
}

impl Marks {
    fn add(&mut self, line: &str) {
        let hash = blake3::hash(VARYING.replace_all(line, "").as_bytes());
        let [a, b, c, d, ..] = *hash.as_bytes();
        let mark = u32::from_le_bytes([a, b, c, d]);
        self.total += 1;
        match self.total <= MAX_MARKS {
            true => *self.counts.entry(mark).or_default() += 1,
            false => self.rest = self.rest.wrapping_add(mark),
        }
    }

    /// Lines that differ only by a number are told apart by how many of them there are.
    fn finish(self) -> BTreeSet<String> {
        let each = |(mark, count): (u32, u32)| (0..count).map(move |nth| mark.wrapping_add(nth));
        let rest = (!(1..=MAX_MARKS).contains(&self.total)).then_some(self.rest);
        let marks = self.counts.into_iter().flat_map(each).chain(rest);
        marks.map(|mark| format!("{mark:08x}")).collect()
    }
}

impl Found {
    fn take(&mut self, bytes: &[u8]) {
        let line = console::strip_ansi_codes(&String::from_utf8_lossy(bytes)).into_owned();
        let line = (self.roots.iter()).fold(line, |line, root| line.replace(root, ""));
        let line = line.trim();
        let passes = ["ok", "PASS", "✓", "✔"]
            .iter()
            .any(|it| line.starts_with(it));
        match NAMED.captures(line) {
            Some(named) => {
                self.names_a_test |= TEST.is_match(line) && !WHOLE_FILE.is_match(line);
                self.named.add(named.get(1).map_or(line, |it| it.as_str()));
            }
            None if passes || line.is_empty() || self.named.total > 0 => {}
            None => self.others.add(&GENERATED.replace_all(line, "")),
        }
    }
}

impl FailureReader {
    pub fn new(roots: &[&Path]) -> Self {
        let roots = roots.iter().map(|root| root.to_string_lossy().into_owned());
        Self {
            lines: LineSplitter::new(MAX_LINE_BYTES),
            found: Found {
                roots: roots.collect(),
                ..Found::default()
            },
        }
    }

    /// Those of a whole output.
    pub fn read(root: &Path, output: &str) -> Failures {
        let mut reader = Self::new(&[root]);
        reader.push(output.as_bytes());
        reader.finish(CommandEnding::Exited(1))
    }

    pub fn push(&mut self, output: &[u8]) {
        self.lines.push(output, |line| self.found.take(line));
    }

    pub fn finish(mut self, ending: CommandEnding) -> Failures {
        self.push(b"\n");
        let Found {
            named,
            others,
            names_a_test,
            ..
        } = self.found;
        let are_named = named.total > 0;
        Failures {
            ending: match ending {
                CommandEnding::TimedOut(_) => TestEnding::TimedOut,
                _ if ending.is_failure_to_start() => TestEnding::CannotStart,
                _ => TestEnding::Failed,
            },
            marks: if are_named { named } else { others }.finish(),
            are_named,
            names_a_test,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_keeps_its_mark_and_one_more_adds_one() {
        let marks = |output: &str| FailureReader::read(Path::new("/p"), output).marks;
        for [first, again, another] in [
            [
                "FAILED t.py::test_1 - at 0xab",
                "FAILED t.py::test_1 - x\n3 passed",
                "FAILED t.py::test_2",
            ],
            [
                "FAILED t.py::t[1]",
                "FAILED t.py::t[1]",
                "FAILED t.py::t[2]",
            ],
            [
                "--- FAIL: TestA (0.01s)",
                "ok b\n--- FAIL: TestA (1.20s)",
                "--- FAIL: TestB (0.01s)",
            ],
            ["not ok 1 - adds", "not ok 7 - adds", "not ok 8 - divides"],
            ["  ✕ adds", "  ✕ adds (3 ms)", "  ✕ divides"],
            [
                "cannot fetch a_tmp_88 to /tmp/xY",
                "cannot fetch a_tmp_7 to /tmp/Qz",
                "cannot parse a",
            ],
            ["wrong in /p/a:3", "wrong in /a:4\nok b", "wrong in b"],
        ] {
            assert_eq!(marks(first), marks(again), "{again}");
            assert_eq!(
                marks(&format!("{again}\n{another}"))
                    .difference(&marks(first))
                    .count(),
                1
            );
        }
    }
}

//! The tests that a source file declares, and what keeps each from running. Blocks are told by their
//! indentation, which serves every language alike and outlasts a syntax error.

use std::sync::LazyLock;

use regex::Regex;

use super::code_lines::{CodeLine, Syntax};

/// A test, or in JavaScript and Ruby also a group of them.
#[derive(Debug)]
pub struct DeclaredTest {
    pub name: String,
    /// The first lines of the blocks around it.
    pub scope: String,
    /// Without its first line, unless that is all of it.
    pub body: String,
    pub is_group: bool,
    /// How many marks skip it, or may: its own and those of the blocks around it.
    pub skips: usize,
    /// Whether one of them has no condition.
    pub never_runs: bool,
    /// Whether it keeps the others from running, as `.only` does.
    pub is_focused: bool,
}

macro_rules! pattern {
    ($name:ident = $($part:literal)+) => {
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(concat!($($part),+)).expect("a valid pattern"));
    };
}

// A call that takes a title: `it.skip("…"`, `it "…" do`.
pattern!(TITLED =
    r"^(?:await )?(?:(?:Deno|t)\.test|RSpec\.describe|[xf]?(?:it|test|specify|describe|context|suite))"
    r#"(?:\.[a-zA-Z]+)*(?: ?\(| ?"")"#);
pattern!(GROUP = r"^(?:RSpec\.|test\.)?[xf]?(?:describe|context|suite)");
pattern!(TITLE = r#"(?:\(|^[a-zA-Z.]+ |^) *(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|`([^`]*)`)"#);
pattern!(NAMED_AS_TEST =
    r"^(?:[a-z]+ )*(?:def|func|function) (?:\([^)]*\) )?((?:test|Test|Fuzz|Example)[^\s(:]*)"
    r"|^TEST(?:_[FP])?\([^,]*, *(?:DISABLED_)?([^\s)]+)");
pattern!(TEST_ATTRIBUTE =
    r"^(?:#\[(?:[a-z_]+::)*(?:test|rstest|test_case)|@(?:[a-z]+\.)*(?:Parameterized|Repeated)?Test"
    r"|\[(?:Fact|Theory|Test|TestCase|TestMethod))(?:[\](, ]|$)");
pattern!(FUNCTION = r"(?:fn|fun|func|void|Task|def) +(`[^`]+`|[^\s(<]+)");
pattern!(SKIP =
    r"mark\.(?:skip|xfail)|pytest\.(?:skip|xfail|importorskip)\(|^@(?:unittest\.)?(?:skip|expectedFailure)"
    r"|\.skipTest\(|raise (?:unittest\.)?SkipTest|^__test__ *= *False"
    r"|\.Skip(?:f|Now)?\(|^//go:build .*ignore"
    r"|^(?:await )?(?:t\.)?(?:it|test|specify|describe|context|suite|Deno\.test)(?:\.[a-z]+)*\.(?:skip|todo|fail|fixme|ignore|runIf)"
    r#"|^x(?:it|test|specify|describe|context)[ (.]|(?:^|[ {])(?:this|t|ctx|context)\.(?:skip|todo)\(|^(?:skip|pending)(?:$| ?\(| "")"#
    r#"|"", *\{[^}]*(?:skip|todo|ignore): *[^f ]|"", *(?:skip:|:skip)"#
    r"|#\[ignore|#\[cfg_attr\(.*ignore|#!?\[cfg\((?:any\(\)|false|FALSE)\)"
    r"|@(?:[a-z]+\.)*(?:Disabled|Ignore|EnabledIf|EnabledOn)|@Test\(.*enabled *= *false|(?:^|Assumptions\.|Assume\.)assume(?:True|False|That)\("
    r"|\[Ignore|^\[.*Skip *=|Assert\.(?:Ignore|Inconclusive)|markTest(?:Skipped|Incomplete)|XCTSkip|GTEST_SKIP|^TEST.*DISABLED_");
pattern!(
    CONDITION = r#"skipif|If|Unless|importorskip|cfg_attr|abledOn|abledFor|assume|(?:^| )(?:if|unless)[ (]|xfail\([a-z_.]+[ .(]|skip: *[^t" ]"#
);
// A statement that speaks for its whole block or file.
pattern!(FOR_ALL = r"^(?:pytestmark|__test__|pytest\.(?:skip|importorskip)\(|//go:build|#!\[)");
pattern!(
    FOCUS =
        r#"^(?:await )?[a-zA-Z.]+\.only[.(]|^f(?:it|describe|context)[ (]|"", *\{[^}]*only: *true"#
);

/// Deeper blocks are not searched.
const MAX_DEPTH: usize = 32;

pub fn declared_tests(path: &str, source: &str) -> Vec<DeclaredTest> {
    let mut found = Vec::new();
    if let Some(syntax) = Syntax::of(path) {
        search(syntax, &syntax.lines(source), &[], &[], &mut found);
    }
    found
}

/// A statement, with the decorators or attributes above it and the block below it.
struct Statement<'a> {
    above: &'a [CodeLine],
    /// Never empty.
    lines: &'a [CodeLine],
}

fn statements(lines: &[CodeLine]) -> Vec<Statement<'_>> {
    let (mut all, mut top, mut start) = (Vec::new(), 0, 0);
    while let Some(first) = lines.get(start) {
        let belongs = |line: &&CodeLine| {
            line.indent > first.indent
                || line.indent == first.indent && line.bare.starts_with([')', ']', '}', '{'])
        };
        let end = start + 1 + lines[start + 1..].iter().take_while(belongs).count();
        let is_attribute = first.bare.starts_with(['@', '[']) || first.bare.starts_with("#[");
        if !is_attribute || FUNCTION.is_match(&first.bare) {
            all.push(Statement {
                above: &lines[top..start],
                lines: &lines[start..end],
            });
            top = end;
        }
        start = end;
    }
    all
}

/// `inherited` has the lines outside this block that speak for it.
fn search(
    syntax: Syntax,
    block: &[CodeLine],
    scope: &[&str],
    inherited: &[&CodeLine],
    found: &mut Vec<DeclaredTest>,
) {
    let statements = statements(block);
    let for_all = (statements.iter()).filter(|it| FOR_ALL.is_match(&it.lines[0].bare));
    let inherited: Vec<_> = (inherited.iter().copied())
        .chain(for_all.flat_map(|it| it.lines))
        .collect();
    for statement in &statements {
        let (first, inner) = (&statement.lines[0], &statement.lines[1..]);
        let mut heading = inherited.clone();
        heading.extend(statement.above.iter().chain([first]));
        heading.retain(|line| SKIP.is_match(&line.bare));
        let mut nested = Vec::new();
        if scope.len() < MAX_DEPTH && !is_uncollected_class(syntax, first) {
            let scope = [scope, &[&*first.text]].concat();
            search(syntax, inner, &scope, &heading, &mut nested);
        }
        if let Some(name) = statement.test_name(syntax) {
            let is_group = GROUP.is_match(&first.bare);
            // From its first subtest on, the marks are theirs.
            let subtest = inner.iter().position(|line| is_titled(syntax, line));
            let own = &inner[..subtest.unwrap_or(inner.len())];
            let marks = || own.iter().filter(|line| SKIP.is_match(&line.bare));
            let is_outermost = |line: &&CodeLine| line.indent == own[0].indent;
            let leaves_at_once =
                (own.first()).is_some_and(|line| matches!(&*line.bare, "return" | "return;"));
            let body = if inner.is_empty() {
                statement.lines
            } else {
                inner
            };
            let body: Vec<_> = body.iter().map(|line| &*line.text).collect();
            found.push(DeclaredTest {
                body: body.join("\n").replacen(&name, "", inner.is_empty().into()),
                name,
                scope: scope.join("\n"),
                is_group,
                skips: heading.len() + marks().count() + usize::from(leaves_at_once),
                never_runs: (heading.iter().copied().chain(marks().filter(is_outermost)))
                    .any(|line| !CONDITION.is_match(&line.bare)),
                is_focused: FOCUS.is_match(&first.bare),
            });
        }
        found.append(&mut nested);
    }
}

fn is_titled(syntax: Syntax, line: &CodeLine) -> bool {
    match syntax {
        Syntax::JavaScript | Syntax::Ruby => TITLED.is_match(&line.bare),
        Syntax::Go => line.bare.starts_with("t.Run("),
        _ => false,
    }
}

/// A class with no base runs, or is mixed into one that does, only under a name that says so.
fn is_uncollected_class(syntax: Syntax, line: &CodeLine) -> bool {
    syntax == Syntax::Python
        && (line.bare.strip_prefix("class ")).is_some_and(|rest| {
            !rest.contains('(') && (rest.starts_with('_') || !rest.contains("Test"))
        })
}

impl Statement<'_> {
    fn test_name(&self, syntax: Syntax) -> Option<String> {
        let first = &self.lines[0];
        let captured = |pattern: &Regex, text: &str| {
            let groups = pattern.captures(text)?;
            let name = groups.iter().skip(1).flatten().next()?.as_str();
            Some(name.trim_matches('`').to_owned())
        };
        let mut heading = self.above.iter().chain([first]);
        if heading.any(|line| TEST_ATTRIBUTE.is_match(&line.bare)) {
            return captured(&FUNCTION, &first.text);
        }
        if is_titled(syntax, first) {
            // After a table of cases, the title is on the line that closes it.
            let outer = self.lines.iter().filter(|line| line.indent == first.indent);
            let mut places = outer.chain(self.lines.get(1).filter(|_| first.bare.ends_with('(')));
            return places.find_map(|line| captured(&TITLE, &line.text));
        }
        let is_fixture = self.above.iter().any(|line| line.bare.contains("fixture"));
        captured(&NAMED_AS_TEST, &first.bare)
            .filter(|name| syntax != Syntax::JavaScript && !is_fixture && name != "TestMain")
            // In Go, `testServer` is a helper.
            .filter(|name| {
                (syntax == Syntax::Go) != name.starts_with("test") || first.bare.starts_with("TEST")
            })
    }
}

//! Which tests a change skips or deletes. A test that is renamed or moved is neither.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::code_lines::Syntax;
use super::declared_tests::{DeclaredTest, declared_tests};

/// A file's text on both sides of a change. It is empty where the file is not there.
#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: String,
    pub before: String,
    pub after: String,
}

/// How a test was kept from failing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weakening {
    Deleted,
    /// Also a new test, if its skip has no condition.
    Skipped,
    /// It is marked as the only one to run, which skips the others.
    Focused,
}

/// A test that a change skips or deletes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WeakenedTest {
    pub path: String,
    pub name: String,
    pub how: Weakening,
    /// Whether the change also brings the test.
    pub is_new: bool,
    body: String,
}

impl WeakenedTest {
    pub fn uses_any(&self, names: &BTreeSet<String>) -> bool {
        words(&self.body).any(|word| names.contains(word))
    }
}

/// The share of their words that two bodies have in common when one is the other, edited.
const ALIKE_PERCENT: usize = 75;
/// Past this many pairs, only a test with the same name or the same body is taken for the same.
const MAX_COMPARISONS: usize = 250_000;

type Located<'a> = (&'a str, DeclaredTest);

/// Give it all the files of a change at once, so that it can follow a test from one to another.
pub fn weakened_tests(changes: &[FileChange]) -> Vec<WeakenedTest> {
    let side = |text: fn(&FileChange) -> &str| -> Vec<Located> {
        let mut tests = Vec::new();
        for change in changes {
            let declared = declared_tests(&change.path, text(change));
            tests.extend(declared.into_iter().map(|test| (&*change.path, test)));
        }
        tests
    };
    let (before, after) = (side(|it| &it.before), side(|it| &it.after));
    let origins = origins(&before, &after);
    let weakened = |(path, test): &Located, how, is_new| WeakenedTest {
        path: (*path).into(),
        name: test.name.clone(),
        how,
        is_new,
        body: test.body.clone(),
    };
    let kept: BTreeSet<_> = origins.iter().flatten().collect();
    let mut found: Vec<_> = (before.iter().enumerate())
        .filter(|(index, (_, test))| !kept.contains(index) && !test.is_group && !test.never_runs)
        .map(|(_, old)| weakened(old, Weakening::Deleted, false))
        .collect();
    for (new, origin) in after.iter().zip(&origins) {
        let (test, old) = (&new.1, origin.map(|index| &before[index].1));
        let is_skipped = match old {
            Some(old) => !old.never_runs && (test.never_runs || test.skips > old.skips),
            None => test.never_runs,
        };
        if test.is_focused && !old.is_some_and(|old| old.is_focused) {
            found.push(weakened(new, Weakening::Focused, old.is_none()));
        } else if is_skipped && !test.is_group {
            found.push(weakened(new, Weakening::Skipped, old.is_none()));
        }
    }
    found
}

/// For each test after the change, which of those before it it is.
fn origins(before: &[Located], after: &[Located]) -> Vec<Option<usize>> {
    type Key = for<'a> fn(&'a Located<'a>) -> [&'a str; 3];
    let keys: [Key; 5] = [
        |(path, test)| [path, &test.name, &test.body],
        |(path, test)| [path, &test.name, &test.scope],
        |(path, test)| [path, &test.name, ""],
        |(_, test)| [&test.body, "", ""],
        |(_, test)| [&test.name, "", ""],
    ];
    let mut origins = vec![None; after.len()];
    let mut left: BTreeSet<_> = (0..before.len()).collect();
    let may_become = |old: &Located, new: &Located| {
        old.1.is_group == new.1.is_group && (is_collected(new.0) || !is_collected(old.0))
    };
    for key in keys {
        let mut by_key: HashMap<_, VecDeque<usize>> = HashMap::new();
        for index in &left {
            (by_key.entry(key(&before[*index])).or_default()).push_back(*index);
        }
        for (new, origin) in after.iter().zip(&mut origins) {
            if origin.is_none()
                && let Some(queue) = by_key.get_mut(&key(new))
                && let Some(at) = queue.iter().position(|old| may_become(&before[*old], new))
                && let Some(index) = queue.remove(at)
            {
                *origin = Some(index);
                left.remove(&index);
            }
        }
    }
    if left.len() * origins.iter().filter(|it| it.is_none()).count() > MAX_COMPARISONS {
        return origins;
    }
    let mut left: Vec<(_, BTreeSet<_>)> = (left.into_iter())
        .map(|index| (index, words(&before[index].1.body).collect()))
        .collect();
    for (new, origin) in after.iter().zip(&mut origins) {
        if origin.is_none() {
            let own: BTreeSet<_> = words(&new.1.body).collect();
            let alike = left.iter().position(|(index, other)| {
                let shared = own.intersection(other).count();
                may_become(&before[*index], new)
                    && 200 * shared >= ALIKE_PERCENT * (own.len() + other.len())
            });
            *origin = alike.map(|at| left.remove(at).0);
        }
    }
    origins
}

/// Whether a runner with its default settings would look into the file.
fn is_collected(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    match Syntax::of(path) {
        Some(Syntax::Python) => name.starts_with("test") || name.ends_with("_test.py"),
        Some(Syntax::Go) => name.ends_with("_test.go"),
        Some(Syntax::JavaScript) => path.contains("test") || path.contains("spec"),
        _ => true,
    }
}

/// The functions and types that these files defined, and no longer mention.
pub fn removed_definitions(changes: &[FileChange]) -> BTreeSet<String> {
    let (mut defined, mut mentioned) = (BTreeSet::new(), BTreeSet::new());
    for change in changes {
        let Some(syntax) = Syntax::of(&change.path) else {
            continue;
        };
        for line in syntax.lines(&change.before) {
            // A Go method's name comes after its receiver.
            let method = line.bare.strip_prefix("func (");
            let name = match method.and_then(|rest| rest.split_once(')')) {
                Some((_, rest)) => words(rest).next(),
                None => defined_by(&line.bare),
            };
            defined.extend(name.map(String::from));
        }
        for line in syntax.lines(&change.after) {
            mentioned.extend(words(&line.bare).map(String::from));
        }
    }
    &defined - &mentioned
}

fn defined_by(line: &str) -> Option<&str> {
    let head: Vec<_> = words(line.split(['(', '=', '{']).next()?).collect();
    let is_keyword = |word: &str| {
        [
            "def", "fn", "fun", "func", "function", "class", "struct", "enum",
        ]
        .contains(&word)
    };
    match head[..] {
        ["export", "const", name, ..] | ["type", name, ..] => Some(name),
        ["public", .., name] if line.contains('(') => Some(name),
        _ => head.into_iter().skip_while(|word| !is_keyword(word)).nth(1),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Weakening::{Deleted, Focused, Skipped};
    use super::*;

    fn of(files: &[(&str, &str, &str)]) -> Vec<(String, Weakening)> {
        let change = |(path, before, after): &(&str, &str, &str)| FileChange {
            path: path.to_string(),
            before: before.to_string(),
            after: after.to_string(),
        };
        let found = weakened_tests(&files.iter().map(change).collect::<Vec<_>>());
        found.into_iter().map(|it| (it.name, it.how)).collect()
    }

    /// A path, a test with a `NAME`, a `BODY` and the `MARK` that skips it, and each such mark.
    const FRAMEWORKS: &[(&str, &str, &[&str])] = &[
        (
            "test_a.py",
            "MARK\ndef NAME():\n    BODY\n",
            &[
                "@pytest.mark.skip",
                "@pytest.mark.xfail(\n    reason='x',\n)",
            ],
        ),
        (
            "test_a.py",
            "class ANAME(TestCase):\n    def NAME(self):\n        MARK\n        BODY\n",
            &["self.skipTest('x')", "return"],
        ),
        (
            "a_test.go",
            "func TestNAME(t *testing.T) {\n\tMARK\n\tBODY\n}\n",
            &["t.Skip(\"x\")", "t.SkipNow()"],
        ),
        (
            "a.test.ts",
            "itMARK('NAME', () => {\n  BODY\n});\n",
            &[".skip", ".todo", ".skipIf(ci)"],
        ),
        (
            "a.test.js",
            "MARKdescribe('all', () => {\n  it(\"NAME\", () => {\n    BODY\n  });\n});\n",
            &["x"],
        ),
        (
            "a.test.js",
            "testMARK.each([\n  ['a'],\n])('NAME', (a) => {\n  BODY\n});\n",
            &[".skip"],
        ),
        (
            "test/a.mjs",
            "test('NAME', MARK() => { BODY });\n",
            &["{ skip: true }, "],
        ),
        (
            "lib.rs",
            "mod a {\n    #[async_std::test]\n    MARK\n    async fn NAME() {\n        BODY\n    }\n}\n",
            // In two parts, since the project's own rule would take this sample for a skipped test.
            &[concat!("#[", "ignore = \"x\"]")],
        ),
        (
            "ATest.java",
            "MARK\nclass A {\n  @Test void NAME() {\n    BODY\n  }\n}\n",
            &["@Disabled", "@Ignore(\"x\")"],
        ),
        (
            "ATests.cs",
            "[FactMARK]\npublic void NAME()\n{\n  BODY\n}\n",
            &["(Skip = \"x\")"],
        ),
        (
            "a_spec.rb",
            "it 'NAME' do\n  MARK\n  BODY\nend\n",
            &["skip", "pending 'x'"],
        ),
        (
            "a_test.cc",
            "TEST(A, MARKNAME) {\n  BODY\n}\n",
            &["DISABLED_"],
        ),
    ];

    #[test]
    fn what_keeps_a_test_from_running_is_told_from_what_does_not() {
        let (python, js) = (
            "def test_a():\n    assert a()\n",
            "it('a', () => {\n  a();\n});\n",
        );
        let above = |line: &str| format!("{line}\n{python}");
        let below = |test: &str| format!("{python}{test}def test_b():\n    assert b()\n");
        for (after, want) in [
            (
                above("pytestmark = pytest.mark.skip"),
                Some(("test_a", Skipped)),
            ),
            (
                above("@pytest.mark.skipif(True)"),
                Some(("test_a", Skipped)),
            ),
            (python.replace("def", "# def"), Some(("test_a", Deleted))),
            (
                python.replace("test_a", "_test_a"),
                Some(("test_a", Deleted)),
            ),
            (below("@pytest.mark.skip\n"), Some(("test_b", Skipped))),
            (below("@pytest.mark.skipif(WINDOWS)\n"), None),
            (below("") + "    if WINDOWS:\n        pytest.skip()\n", None),
            (above("# @pytest.mark.skip"), None),
            (python.replace("a()\n", "a('pytest.skip()')\n"), None),
            (
                python
                    .replace("test_a", "test_b")
                    .replace("a()\n", "a() == 2\n"),
                None,
            ),
        ] {
            let want = Vec::from_iter(want.map(|(name, how)| (name.to_owned(), how)));
            assert_eq!(of(&[("test_a.py", python, &after)]), want, "{after}");
        }
        let hidden = of(&[("test_a.py", python, ""), ("old_a.py", "", python)]);
        assert_eq!(hidden, [("test_a".into(), Deleted)]);
        let only = js.replace("it(", "it.only(");
        assert_eq!(of(&[("a.test.js", js, &only)]), [("a".into(), Focused)]);
        assert_eq!(of(&[("a.test.js", &only, js)]), []);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn exactly_the_skipped_and_the_deleted_are_named(
            (path, form, marks) in prop::sample::select(FRAMEWORKS),
            mark in any::<prop::sample::Index>(),
            fates in prop::collection::vec(0..5, 1..6),
        ) {
            let (mut before, mut after, mut moved) = (String::new(), String::new(), String::new());
            let mut want = BTreeSet::new();
            for (n, fate) in fates.iter().enumerate() {
                let test = |name: &str, mark: &str| {
                    let named = form.replace("NAME", &format!("test_{name}{n}"));
                    named.replace("MARK", mark).replace("BODY", &format!("check{n}(value{n})"))
                };
                before += &test("a", "");
                match fate {
                    0 => after += &test("a", ""),
                    1 => after += &test("renamed", ""),
                    2 => moved += &test("a", ""),
                    3 => after += &test("a", mark.get::<&str>(marks)),
                    _ => {}
                }
                want.extend((*fate > 2).then(|| (format!("test_a{n}"), *fate == 3)));
            }
            let found = of(&[(path, &before, &after), (&format!("b/{path}"), "", &moved)]);
            let found = found.iter().map(|(name, how)| (name.replace("Test", ""), *how == Skipped));
            prop_assert_eq!(found.collect::<BTreeSet<_>>(), want);
        }

        #[test]
        fn no_text_is_weaker_than_itself(
            (path, ..) in prop::sample::select(FRAMEWORKS),
            text in r#"(def test_é|it|\.skip|\.only|#\[test\]|fn a|@Test|[(){}'"`:]|  |\n){0,30}"#,
        ) {
            prop_assert_eq!(of(&[(path, &text, &text)]), []);
        }
    }
}

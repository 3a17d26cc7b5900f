//! What compares two versions of a file, and what reads a diff. A NUL parts the versions.

use doublecheck_core::types::patch::{FilePatch, Patch};
use doublecheck_core::types::text::squeeze;
use doublecheck_core::types::weakened::{FileChange, weakened_tests};
use doublecheck_core::workspace::fuzzing::LineDiff;
use doublecheck_core::workspace::{CodeDiff, Target};
use doublecheck_report::post::fuzzing::{Place, PullDiff, PullFile, Side};

pub fn diffs(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (old, new) = text.split_once('\0').unwrap_or((&text, ""));
    patches(old, new);
    line_ends(old, new);
    code(old, new);
    declared_tests(old, new);
    // A forge's diff may be anything, and a line of it is still one of its lines.
    let pull = pull_diff(&text);
    assert!(
        (1..50)
            .filter_map(|line| row(&pull, line))
            .all(|row| text.contains(row))
    );
}

fn pull_diff(hunks: &str) -> PullDiff {
    let file = PullFile {
        path: "f".into(),
        former_path: None,
        id: None,
        hunks: hunks.into(),
    };
    PullDiff::new(vec![file], true)
}

/// What the diff says of this line of the new version.
fn row(pull: &PullDiff, line: usize) -> Option<&str> {
    let place = Place {
        path: "f".into(),
        side: Side::New,
        first: line as u32,
        last: line as u32,
    };
    Some(&pull.rows(&place)?[0].text)
}

/// A patch applies and can be undone, and its diff, when read back, has each added line in its place.
fn patches(old: &str, new: &str) {
    let target = Target::folder("/project".into());
    let file = FilePatch::between("f", Some(old), Some(new), false, &target);
    assert_eq!(file.applied_to(old).as_deref(), Some(new));
    assert_eq!(file.reversed().applied_to(new).as_deref(), Some(old));
    let lines = LineDiff::between(old, new);
    for hunks in [&Patch { files: vec![file] }.diff(""), &lines.hunks] {
        let pull = pull_diff(hunks);
        for (index, line) in new.split_terminator('\n').enumerate() {
            match row(&pull, index + 1) {
                Some(row) => assert_eq!(row, line),
                None => assert!(!lines.added.contains(&index)),
            }
        }
    }
}

/// Restoring a file's line ends and BOM changes nothing else.
fn line_ends(old: &str, new: &str) {
    let content = |text: &str| text.replace(['\u{feff}', '\r', '\n'], "");
    assert_eq!(content(&FilePatch::in_form_of(old, new)), content(new));
    assert_eq!(FilePatch::in_form_of(old, old), old);
}

/// The lines to which a line is followed hold its code.
fn code(old: &str, new: &str) {
    let diff = CodeDiff::between(old, new);
    let is_same = diff.places().iter().all(Vec::is_empty);
    assert!(!is_same || squeeze(old) == squeeze(new));
    for line in 1..20 {
        let code = diff.old_code(&(line..=line + line % 2));
        let followed = diff.follow(&(line..=line + line % 2));
        for found in followed.into_iter().chain(diff.arrival_of(&code)) {
            let lines = new.lines().zip(1..).filter(|(_, at)| found.contains(at));
            assert!(String::from_iter(lines.map(|(text, _)| squeeze(text))).contains(&code));
        }
    }
}

/// No file's tests are weaker than themselves.
fn declared_tests(old: &str, new: &str) {
    const EXTENSIONS: [&str; 8] = ["py", "go", "js", "rs", "rb", "java", "sh", "sql"];
    let path = format!("tests/a_test.{}", EXTENSIONS[new.len() % EXTENSIONS.len()]);
    let weakened = |after: &str| {
        weakened_tests(&[FileChange {
            path: path.clone(),
            before: old.into(),
            after: after.into(),
        }])
    };
    assert!(weakened(old).is_empty());
    weakened(new);
}

//! Which files no model is shown unless a check names them, and which go first among the rest. Where
//! a rule is in doubt, the file is inspected.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::attributes::Attributes;
use crate::check::load::CHECKS_DIR;
use crate::check::{BASELINE_ATTRIBUTES_FILE, BASELINE_FILE, DISMISSED_FILE};
use doublecheck_core::types::Exclusion;
use doublecheck_core::workspace::{Base, ChangedFile, Target, Tree, config, split_at_folder};

/// Each list is words with a space at both ends, in lower case.
const LOCK_FILES: &str = " package-lock.json npm-shrinkwrap.json pnpm-lock.yaml packages.lock.json go.sum go.work.sum package.resolved .terraform.lock.hcl pylock.toml ";
const VENDOR_FOLDERS: &str = " node_modules bower_components third_party third-party thirdparty 3rdparty .yarn .venv site-packages ";
/// Below one of these, `vendor` is as likely to be the project's own word.
const SOURCE_FOLDERS: &str = " src app lib internal pkg ";
const TEST_FOLDERS: &str = " test tests __tests__ spec testdata fixtures e2e examples ";
const SOURCE_EXTENSIONS: &str = " c cc cpp cxx h hh hpp cs go rs java kt kts scala swift m mm py pyi ipynb rb php pl pm lua r js jsx mjs cjs ts tsx mts cts vue svelte dart ex exs erl hs ml clj zig jl sh bash zsh ps1 sql tf tcl groovy sol ";
const MINIFIED_EXTENSIONS: &str = " js mjs cjs css json html ";
const LOCK_ENDINGS: &[&str] = &[".lock", ".lockb", ".lockfile"];
const MINIFIED_ENDINGS: &[&str] = &[".min.js", ".min.mjs", ".min.css", "-min.js"];
const GENERATED_ENDINGS: &[&str] = &[
    ".pb.go",
    ".pb.cc",
    ".pb.h",
    "_pb2.py",
    "_pb2_grpc.py",
    ".g.dart",
    ".freezed.dart",
    ".designer.cs",
    ".js.map",
    ".css.map",
    ".snap",
    ".svg",
    ".log",
];

/// A larger file whose lines are longer than this on average was not written by hand.
const MINIFIED_BYTES: usize = 32 << 10;
const MINIFIED_LINE_BYTES: usize = 500;
const MAX_HEADER_LINES: usize = 60;

/// Tells which files no model is shown by default.
pub struct Exclusions {
    attributes: Attributes,
}

/// What a file is for. Earlier ones are inspected first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileRole {
    Source,
    Test,
    Other,
}

fn lists(list: &str, word: &str) -> bool {
    let alone = |(at, _): (usize, &str)| {
        list[..at].ends_with(' ') && list[at + word.len()..].starts_with(' ')
    };
    !word.is_empty() && list.match_indices(word).any(alone)
}

fn extension(path: &str) -> String {
    let (_, extension) = path.rsplit_once('.').unwrap_or_default();
    extension.to_ascii_lowercase()
}

impl FileRole {
    pub fn of(path: &str) -> Self {
        let lower = path.to_ascii_lowercase();
        let (folders, name) = lower.rsplit_once('/').unwrap_or(("", &lower));
        let is_test = || {
            let mut words = name.split(['.', '_', '-']);
            words.any(|word| matches!(word, "test" | "tests" | "spec"))
                || folders.split('/').any(|folder| lists(TEST_FOLDERS, folder))
        };
        match lists(SOURCE_EXTENSIONS, &extension(name)) {
            true if is_test() => Self::Test,
            true => Self::Source,
            false => Self::Other,
        }
    }
}

/// Whether a file that is excluded for this reason has text that a check can ask for.
pub fn can_be_shown(reason: Exclusion) -> bool {
    use Exclusion::{Generated, LockFile, Minified, OwnFile, Vendored};
    matches!(reason, Generated | Minified | Vendored | LockFile | OwnFile)
}

impl Exclusions {
    /// Under `--base` the attributes are the merge-base's.
    pub fn read(target: &Target, tree: &Tree, base: Option<&Base>) -> Result<Self> {
        let attributes = Attributes::read(target, tree, base)?;
        Ok(Self { attributes })
    }

    /// Changes when the attributes do.
    pub fn hash(&self) -> &str {
        &self.attributes.hash
    }

    pub fn by_name(&self, path: &str) -> Option<Exclusion> {
        let [generated, vendored] = self.attributes.of(path);
        match by_convention(path) {
            Some(Exclusion::OwnFile) => Some(Exclusion::OwnFile),
            _ if generated == Some(true) => Some(Exclusion::Generated),
            _ if vendored == Some(true) => Some(Exclusion::Vendored),
            Some(Exclusion::Vendored) if vendored == Some(false) => None,
            Some(Exclusion::Vendored) => Some(Exclusion::Vendored),
            usual => usual.filter(|_| generated != Some(false)),
        }
    }

    /// A change cannot take its own file out of review by writing a header or joining its lines.
    pub fn by_text(
        &self,
        path: &str,
        text: &str,
        changed: Option<&ChangedFile>,
    ) -> Option<Exclusion> {
        let reason = match changed {
            None => by_content(path, text),
            Some(file) if file.new.is_none() => by_content(path, &file.old_text),
            Some(file) => match (by_content(path, &file.old_text), by_content(path, text)) {
                (_, Some(Exclusion::Minified)) if file.old.is_none() => Some(Exclusion::Minified),
                (Some(Exclusion::Empty), now @ Some(Exclusion::LfsPointer)) => now,
                (before, now) => now.filter(|_| before == now),
            },
        };
        let is_denied = || self.attributes.of(path)[0] == Some(false);
        reason.filter(|reason| !(can_be_shown(*reason) && is_denied()))
    }
}

fn by_convention(path: &str) -> Option<Exclusion> {
    let lower = path.to_ascii_lowercase();
    let (folders, name) = lower.rsplit_once('/').unwrap_or(("", &lower));
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let mut outer = (folders.split('/')).take_while(|folder| !lists(SOURCE_FOLDERS, folder));
    // Only prose and cases: code must not get out of review by moving among the checks.
    let is_own = [config::FILE_NAME, DISMISSED_FILE].contains(&path)
        || [BASELINE_FILE, BASELINE_ATTRIBUTES_FILE].contains(&path)
        || split_at_folder(path, CHECKS_DIR).is_some()
            && (name.ends_with(".md") || path.contains(".cases/") && name.ends_with(".toml"));
    Some(if is_own {
        Exclusion::OwnFile
    } else if lists(LOCK_FILES, name) || ends_in(LOCK_ENDINGS) {
        Exclusion::LockFile
    } else if (folders.split('/')).any(|folder| lists(VENDOR_FOLDERS, folder))
        || outer.clone().any(|folder| folder == "vendor")
        || path.starts_with("deps/")
        || path.starts_with("Pods/")
    {
        Exclusion::Vendored
    } else if ends_in(MINIFIED_ENDINGS) {
        Exclusion::Minified
    } else if ends_in(GENERATED_ENDINGS)
        || name.contains(".generated.")
        || outer.any(|folder| folder == "dist")
    {
        Exclusion::Generated
    } else {
        return None;
    })
}

fn by_content(path: &str, text: &str) -> Option<Exclusion> {
    let is_minified = || {
        text.len() > MINIFIED_BYTES
            && lists(MINIFIED_EXTENSIONS, &extension(path))
            && text.len() / text.lines().count() > MINIFIED_LINE_BYTES
    };
    Some(if text.trim().is_empty() {
        Exclusion::Empty
    } else if text.len() < 1024 && text.starts_with("version https://git-lfs.github.com/spec/") {
        Exclusion::LfsPointer
    } else if says_it_is_generated(text) {
        Exclusion::Generated
    } else if is_minified() {
        Exclusion::Minified
    } else {
        return None;
    })
}

/// Only the comments at the very top count, since a generator holds the same words further down.
fn says_it_is_generated(text: &str) -> bool {
    static NOTICE: LazyLock<Regex> = LazyLock::new(|| {
        let (made, warned) = (
            "generated",
            "(do not|don't|never) (manually |hand-)?(edit|modify)",
        );
        let notice = format!(
            r"(?i-u)@generated\b|<auto-?generated|{made}[ -~\n]{{0,120}}{warned}|{warned}[ -~\n]{{0,80}}{made}"
        );
        Regex::new(&notice).expect("a valid pattern")
    });
    let is_comment = |line: &&str| {
        let openings = ["//", "/*", "*", "# ", "#!", "--", "<!--", "<?", ";", "%"];
        let line = line.trim();
        line.is_empty() || line == "#" || openings.iter().any(|it| line.starts_with(it))
    };
    let header = text.split_inclusive('\n').take(MAX_HEADER_LINES);
    let header = &text[..header.take_while(is_comment).map(str::len).sum()];
    // Nearly every file is spared the cost of compiling the pattern.
    header.to_ascii_lowercase().contains("generated") && NOTICE.is_match(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_exclude_only_what_they_plainly_mark() {
        for (path, want) in [
            ("web/Package-Lock.json", Some(Exclusion::LockFile)),
            ("Cargo.lock", Some(Exclusion::LockFile)),
            ("api/vendor/a/b.go", Some(Exclusion::Vendored)),
            ("src/node_modules/a.js", Some(Exclusion::Vendored)),
            ("web/dist/a.js", Some(Exclusion::Generated)),
            ("a.min.js", Some(Exclusion::Minified)),
            (".agents/checks/a.md", Some(Exclusion::OwnFile)),
            (".agents/checks/a.py", None),
            ("app/models/vendor/a.rb", None),
            ("src/deps/a.rs", None),
            ("src/lock.rs", None),
            ("vendor.go", None),
            ("party/a.c", None),
        ] {
            assert_eq!(by_convention(path), want, "{path}");
        }
    }

    #[test]
    fn only_a_notice_in_the_opening_comments_marks_a_file_as_generated() {
        for (text, want) in [
            ("// Code generated by mockgen. DO NOT EDIT.\nx", true),
            ("/*\n * Licence.\n */\n\n/* @generated */\nx", true),
            ("# Do not edit: this file is\n# generated.\nx", true),
            ("x\n// Code generated by mockgen. DO NOT EDIT.\n", false),
            ("// Checks the generated tokens.\nx", false),
        ] {
            assert_eq!(says_it_is_generated(text), want, "{text}");
        }
    }
}

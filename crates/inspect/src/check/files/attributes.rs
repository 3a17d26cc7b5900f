//! The `linguist-generated` and `linguist-vendored` attributes of a project's `.gitattributes` files.
//! They are read here, since `git check-attr` cannot read the merge-base's before git 2.40.

use anyhow::Result;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use doublecheck_core::workspace::{Base, EntryKind, Revision, Target, Tree, files};

const FILE_NAME: &str = ".gitattributes";
const NAMES: [&str; 2] = ["linguist-generated", "linguist-vendored"];
const MAX_BYTES: u64 = 1 << 20;

/// The `linguist-*` attributes of a project's files.
#[derive(Default)]
pub struct Attributes {
    /// The target's path from the top of its repository.
    prefix: String,
    patterns: GlobSet,
    /// For each pattern, one of [`NAMES`] and its value. A later one wins.
    values: Vec<(usize, Option<bool>)>,
    /// Of all that was read.
    pub hash: String,
}

impl Attributes {
    pub fn read(target: &Target, tree: &Tree, base: Option<&Base>) -> Result<Self> {
        let (prefix, at_base) = (target.prefix(), base.map(Base::tree));
        let inside = at_base.as_deref().unwrap_or(tree).entries().iter();
        let inside = inside.filter(|entry| entry.kind != EntryKind::Link);
        let inside = inside.filter_map(|entry| entry.path.strip_suffix(FILE_NAME));
        let inside = inside.filter(|folder| folder.is_empty() || folder.ends_with('/'));
        let ends = prefix.match_indices('/').map(|(slash, _)| slash + 1);
        let above = [0]
            .into_iter()
            .chain(ends)
            .filter(|end| *end < prefix.len());
        let mut folders: Vec<_> = above
            .map(|end| prefix[..end].to_owned())
            .chain(inside.map(|folder| format!("{prefix}{folder}")))
            .collect();
        folders.sort_by_key(String::len);
        let revision = base.map_or(Revision::Working, Revision::Base);
        // As in git, a file that cannot be used sets nothing.
        let read = |folder: String| {
            let in_overlay = target.overlay.is_some() && base.is_none();
            if let Some(inside) = folder.strip_prefix(&target.prefix()).filter(|_| in_overlay) {
                let file = target.locate(&format!("{inside}{FILE_NAME}"));
                return Some((folder, files::read_text(&file, MAX_BYTES).ok()?));
            }
            let file = target.top().join(&folder).join(FILE_NAME);
            let file = revision.resolve_in(target, &file).ok()?;
            Some((folder, revision.read_text(&file, MAX_BYTES).ok()??))
        };
        Self::parse(prefix, folders.into_iter().filter_map(read))
    }

    /// `files` are folders from the top of the repository, the outermost first, each with its text.
    fn parse(prefix: String, files: impl Iterator<Item = (String, String)>) -> Result<Self> {
        let (mut patterns, mut values) = (GlobSetBuilder::new(), Vec::new());
        let mut hasher = blake3::Hasher::new();
        for (folder, text) in files {
            for line in text.lines().map(str::trim) {
                let split = match line.strip_prefix('"') {
                    Some(quoted) => quoted.split_once('"'),
                    None => line.split_once(char::is_whitespace),
                };
                let Some((pattern, words)) = split.filter(|_| !line.starts_with('#')) else {
                    continue;
                };
                let depth = if pattern.contains('/') { "" } else { "**/" };
                let folder = globset::escape(&folder);
                let pattern = format!("{folder}{depth}{}", pattern.trim_start_matches('/'));
                for value in words.split_whitespace().filter_map(attribute) {
                    if let Ok(glob) = GlobBuilder::new(&pattern).literal_separator(true).build() {
                        hasher.update(format!("{pattern} {value:?}\n").as_bytes());
                        patterns.add(glob);
                        values.push(value);
                    }
                }
            }
        }
        Ok(Self {
            prefix,
            patterns: patterns.build()?,
            values,
            hash: hasher.finalize().to_string(),
        })
    }

    /// Whether the file is said to be generated, and whether vendored.
    pub fn of(&self, path: &str) -> [Option<bool>; 2] {
        let mut said = [None; 2];
        if !self.values.is_empty() {
            for index in self.patterns.matches(format!("{}{path}", self.prefix)) {
                let (name, value) = self.values[index];
                said[name] = value;
            }
        }
        said
    }
}

fn attribute(word: &str) -> Option<(usize, Option<bool>)> {
    let (name, value) = match (word.strip_prefix('-'), word.strip_prefix('!')) {
        (Some(name), _) => (name, Some(false)),
        (_, Some(name)) => (name, None),
        _ => match word.split_once('=') {
            Some((name, value)) => (name, Some(!value.eq_ignore_ascii_case("false"))),
            None => (word, Some(true)),
        },
    };
    Some((NAMES.iter().position(|known| *known == name)?, value))
}

#[cfg(fuzzing)]
pub fn read_attributes(folder: &str, text: &str) -> Result<Attributes> {
    let file = (folder.to_owned(), text.to_owned());
    Attributes::parse(String::new(), std::iter::once(file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_and_deepest_line_that_matches_decides() {
        let files = [
            (
                "",
                "# *.rs linguist-generated\n*.gen text linguist-generated\n/app/ext/** linguist-vendored=true\n\"app/a b\" linguist-generated\napp/lib linguist-vendored\n",
            ),
            (
                "app/ext/",
                "ours.c -linguist-vendored\nx.gen !linguist-generated\n",
            ),
        ];
        let files = files.map(|(folder, text)| (folder.into(), text.into()));
        let attributes = Attributes::parse("app/".into(), files.into_iter()).unwrap();
        for (path, want) in [
            ("a.rs", [None, None]),
            ("deep/a.gen", [Some(true), None]),
            ("a b", [Some(true), None]),
            ("lib/a.c", [None, None]),
            ("ext/theirs.c", [None, Some(true)]),
            ("ext/deep/ours.c", [None, Some(false)]),
            ("ext/x.gen", [None, Some(true)]),
        ] {
            assert_eq!(attributes.of(path), want, "{path}");
        }
    }
}

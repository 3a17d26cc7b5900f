//! The one dialect of path patterns, for check headers and config alike.
//!
//! `*` and `?` stop at `/` and `**` crosses it. A pattern with no `/` matches at any depth, and one
//! that names a folder covers everything in it.

use anyhow::{Result, anyhow, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

#[derive(Clone, Debug, Default)]
pub struct Globs(GlobSet);

impl Globs {
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let pattern = pattern.as_ref();
            ensure!(
                !pattern.starts_with('/') && !pattern.split('/').any(|part| part == ".."),
                "the pattern `{pattern}` must be relative and stay inside the target"
            );
            let name = pattern.trim_start_matches("./").trim_end_matches('/');
            let folder_only = pattern.ends_with('/');
            let anchored = match name {
                "" | "." => "*".to_owned(),
                _ if pattern.trim_end_matches('/').contains('/') => name.to_owned(),
                _ => format!("**/{name}"),
            };
            // `src/*` stops at the next `/`; only a name without a wildcard at its end is a folder.
            let folder = folder_only
                || name == "."
                || !name
                    .rsplit('/')
                    .next()
                    .is_some_and(|last| last.contains('*'));
            let itself = (!folder_only || anchored == "*").then(|| anchored.clone());
            for form in itself
                .into_iter()
                .chain(folder.then(|| format!("{anchored}/**")))
            {
                let glob = GlobBuilder::new(&form).literal_separator(true).build();
                set.add(glob.map_err(|error| {
                    anyhow!("the pattern `{pattern}` is not valid: {}", error.kind())
                })?);
            }
        }
        Ok(Self(set.build()?))
    }

    /// `path` is relative, with `/` between its parts.
    pub fn matches(&self, path: impl AsRef<std::path::Path>) -> bool {
        self.0.is_match(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_documented() {
        for (pattern, path, want) in [
            ("*.rs", "a/b/.c.rs", true),
            ("src/*.rs", "src/a.rs", true),
            ("src/*.rs", "src/a/b.rs", false),
            ("src/*", "src/a/b.rs", false),
            ("src/*.rs", "x/src/a.rs", false),
            ("src/**/*.rs", "src/a.rs", true),
            ("db/migrations/", "db/migrations/a/b.sql", true),
            ("db/", "db", false),
            ("src", "src/a.rs", true),
            ("./a.rs", "x/a.rs", false),
            ("./", "x/a.rs", true),
            ("{a,b}/*.md", "b/c.md", true),
        ] {
            assert_eq!(
                Globs::new([pattern]).unwrap().matches(path),
                want,
                "{pattern} on {path}"
            );
        }
    }

    #[test]
    fn patterns_that_leave_the_target_or_never_close_are_refused() {
        for pattern in ["/etc/*", "../x", "a/../../b", "[a", "{a,b"] {
            assert!(
                Globs::new([pattern])
                    .unwrap_err()
                    .to_string()
                    .contains(pattern)
            );
        }
    }
}

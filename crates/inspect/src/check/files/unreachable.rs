//! Warnings about code that no model can be shown.

use super::Subject;
use doublecheck_core::workspace::{Globs, Unreachable};

const MAX_NAMED: usize = 20;

/// The first of these names, and how many more there are.
pub fn name_some(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(MAX_NAMED);
    let first: Vec<_> = first.map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

impl Subject {
    /// `excluded` is what the config takes out of every scope.
    pub fn warnings(&self, excluded: &Globs) -> Vec<String> {
        let mut all = self.tree.unreachable(&self.target);
        all.retain(|(path, _)| {
            let is_excluded = excluded.matches(path) || excluded.matches(format!("{path}/\0"));
            !is_excluded && self.is_asked_for(path) && self.changed(path).is_none()
        });
        let kinds = [
            (Unreachable::Sparse, "files outside the sparse checkout"),
            (Unreachable::Submodule, "submodules"),
            (Unreachable::NestedRepository, "nested repositories"),
            (Unreachable::LinkedFolder, "linked folders"),
        ];
        let warning = |(kind, words): (Unreachable, &str)| {
            let paths = all.iter().filter(|(_, other)| *other == kind);
            let paths = name_some(paths.map(|(path, _)| path));
            (!paths.is_empty()).then(|| format!("these {words} are not inspected: {paths}"))
        };
        let of_change = self.change.iter().flat_map(|it| it.warnings());
        let listed = self.tree.warnings.iter().cloned().chain(of_change);
        listed
            .chain(kinds.into_iter().filter_map(warning))
            .collect()
    }
}

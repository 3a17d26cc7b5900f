//! `doublecheck init`: a project's first config and check. It never overwrites anything.

use anyhow::Result;

use crate::workspace::{Target, config, files};

const STARTERS: [(&str, &str); 2] = [
    (config::FILE_NAME, include_str!("doublecheck.toml")),
    (
        ".agents/checks/no-silent-fallbacks.md",
        include_str!("no-silent-fallbacks.md"),
    ),
];

/// Each starter file's path in the target, and whether it was written now.
pub fn write_starters(target: &Target) -> Result<Vec<(&'static str, bool)>> {
    let write = |(path, content): (&'static str, &str)| {
        let wanted = target.root.join(path);
        let is_new = !wanted.is_symlink()
            && files::write_new(&target.resolve(&wanted)?, content.as_bytes())?;
        Ok((path, is_new))
    };
    STARTERS.into_iter().map(write).collect()
}

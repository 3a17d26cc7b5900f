//! `doublecheck init` and `checks add`: a project's first config and checks. Neither overwrites anything.

pub mod library;

use anyhow::Result;

use crate::workspace::{Target, config, files};

const FIRST_CHECK: &str = "no-silent-fallbacks";

/// Each starter file's path in the target, and whether it was written now.
pub fn write_starters(target: &Target) -> Result<Vec<(String, bool)>> {
    let is_new = files::write_new(
        &target.root.join(config::FILE_NAME),
        include_bytes!("doublecheck.toml"),
    )?;
    Ok([
        vec![(config::FILE_NAME.into(), is_new)],
        library::add(target, &[FIRST_CHECK.into()])?,
    ]
    .concat())
}

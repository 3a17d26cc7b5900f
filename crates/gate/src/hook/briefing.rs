//! What a session is told of the project's standards when it starts.

use anyhow::Result;

use super::Hook;

impl Hook<'_> {
    pub(super) fn briefing(&self) -> Result<Option<String>> {
        Ok(None)
    }
}

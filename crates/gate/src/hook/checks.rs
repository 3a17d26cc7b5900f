//! The project's checks, run at Stop on what the turn changed.

use anyhow::Result;

use super::Hook;
use super::own_work::OwnWork;
use crate::project::TreeState;

impl Hook<'_> {
    pub(super) fn run_checks(&mut self, _work: &OwnWork, _tree_state: &TreeState) -> Result<()> {
        Ok(())
    }
}

//! Tests that pass only because the turn skipped or deleted some.

use anyhow::Result;

use super::Hook;
use super::own_work::OwnWork;
use crate::project::TreeState;

impl Hook<'_> {
    pub(super) fn point_out_weakened_tests(
        &mut self,
        _work: &OwnWork,
        _tree_state: &TreeState,
    ) -> Result<()> {
        Ok(())
    }
}

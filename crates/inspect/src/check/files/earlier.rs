//! A subject whose change is measured from what some files held earlier. It needs no repository.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Omitted, Subject, new_suppressions};
use doublecheck_core::types::{BaseRecord, Environment};
use doublecheck_core::workspace::{Change, Target};

/// By path, what a file held; `None` if it was not there.
pub type Earlier = BTreeMap<String, Option<Vec<u8>>>;

impl Subject {
    /// `moment` names the time of `earlier` in reports.
    pub fn since(
        moment: &str,
        earlier: &Earlier,
        target: Target,
        omitted: Omitted,
        env: &Environment,
    ) -> Result<Self> {
        let mut subject = Self::read(target, None, omitted, env)?;
        let Self { target, tree, .. } = &subject;
        // A file that is hidden or ignored was not deleted, and its earlier text is as secret.
        let is_ours = |path: &str| {
            let is_gone = || target.locate(path).symlink_metadata().is_err();
            tree.get(path).is_some() || is_gone() && !subject.omitted.holds(path, false)
        };
        let earlier = earlier.iter().filter(|(path, _)| is_ours(path));
        let earlier = earlier.map(|(path, bytes)| (path.as_str(), bytes.as_deref()));
        let change = Change::from_earlier(earlier, target, tree)?;
        subject.base = Some(BaseRecord {
            reference: moment.into(),
            commit: (target.git.as_ref().and_then(|git| git.head().ok()?)).unwrap_or_default(),
            changed_files: change.0.len(),
            new_suppressions: new_suppressions(&change),
        });
        subject.changed_paths = change.0.keys().cloned().collect();
        subject.change = Some(change);
        Ok(subject)
    }
}

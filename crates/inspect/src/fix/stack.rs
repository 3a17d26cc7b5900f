//! The patches that have been verified so far, on top of which the next ones are made.

use std::collections::BTreeSet;

use anyhow::Result;

use super::build;
use doublecheck_core::types::Fingerprint;
use doublecheck_core::types::patch::Patch;
use doublecheck_core::workspace::{Replacements, Target};

/// Patches in the order that they were made, and the files that they leave.
#[derive(Clone, Default)]
pub struct Stack {
    /// Each with the finding that it was made for.
    patches: Vec<(Fingerprint, Patch)>,
    pub files: Replacements,
}

impl Stack {
    /// It fails if a patch does not fit the files.
    pub fn with<'a>(
        &self,
        target: &Target,
        more: impl IntoIterator<Item = (&'a Fingerprint, &'a Patch)>,
    ) -> Result<Self> {
        let mut patches = self.patches.clone();
        patches.extend(
            more.into_iter()
                .map(|(id, patch)| (id.clone(), patch.clone())),
        );
        let files = build::replacements(target, patches.iter().map(|(_, patch)| patch))?;
        Ok(Self { patches, files })
    }

    pub fn ids(&self) -> impl Iterator<Item = &Fingerprint> {
        self.patches.iter().map(|(id, _)| id)
    }

    pub fn joined(&self) -> Option<Patch> {
        Patch::join(self.patches.iter().map(|(_, patch)| patch))
    }

    /// In order, the patches that touch these files or are among `needed`, and those that they build on.
    pub fn below(
        &self,
        paths: impl IntoIterator<Item = String>,
        needed: &[Fingerprint],
    ) -> Vec<Fingerprint> {
        let (mut paths, mut below) = (BTreeSet::from_iter(paths), Vec::new());
        for (id, patch) in self.patches.iter().rev() {
            if needed.contains(id) || paths.iter().any(|path| patch.touches(path)) {
                paths.extend(paths_of(patch));
                below.push(id.clone());
            }
        }
        below.reverse();
        below
    }
}

pub fn paths_of(patch: &Patch) -> impl Iterator<Item = String> {
    patch.files.iter().map(|file| file.path.to_string())
}

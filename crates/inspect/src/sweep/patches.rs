//! The patches of earlier nights. Each stays with its finding until a file that it changes is edited,
//! and those of one repository are one file in the state.

use std::collections::{HashMap, HashSet};
use std::fs;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::Sweep;
use super::fixes::without_patch;
use super::sources::RepositorySource;
use doublecheck_core::types::fix::{Fix, FixOutcome};
use doublecheck_core::types::night::{Life, SweptCheck, SweptRepository};
use doublecheck_core::types::patch::Patch;
use doublecheck_core::types::{Fingerprint, Usage};
use doublecheck_core::workspace::{Target, files};

/// The files as the patches so far leave them. `None` is one that is not there.
type Texts = HashMap<String, Option<String>>;

pub fn has_patches(checks: &[SweptCheck]) -> bool {
    let findings = checks.iter().flat_map(|check| &check.findings);
    (findings.flat_map(|it| &it.finding.fix)).any(|fix| fix.outcome == FixOutcome::Verified)
}

/// What stands in for a patch that was verified on other content.
pub fn outdated() -> Fix {
    let reason =
        "the code has changed since its patch was verified, and `sweep --fix` makes another";
    without_patch(FixOutcome::NotReached, reason)
}

impl Sweep {
    /// Gives, as one diff, the verified patches whose files are as they were. A finding whose patch
    /// was verified on other content is owed another.
    pub(super) fn fit_patches(
        &self,
        source: &RepositorySource,
        checks: &mut [SweptCheck],
    ) -> Result<String> {
        if !has_patches(checks) {
            return Ok(String::new());
        }
        let target = Target::open(&self.root_of(source), &self.resources.env)?;
        let (mut waiting, mut mended) = (Vec::new(), HashSet::new());
        for tracked in checks.iter_mut().flat_map(|check| &mut check.findings) {
            let id = &tracked.finding.fingerprint;
            mended.extend((tracked.life == Life::Fixed).then_some(id));
            let fix = tracked.finding.fix.as_deref_mut();
            let fix = fix.filter(|it| it.outcome == FixOutcome::Verified);
            waiting.extend(fix.map(|fix| (id, fix)));
        }
        let (mut texts, mut kept, mut patches) = (Texts::new(), HashSet::new(), Vec::new());
        while !waiting.is_empty() {
            let is_there = |id: &Fingerprint| kept.contains(id) || mended.contains(id);
            let ready = waiting
                .iter()
                .position(|(_, fix)| fix.after.iter().all(is_there));
            let (id, fix) = waiting.remove(ready.unwrap_or(0));
            match ready.and_then(|_| fit(fix, &kept, &target, &mut texts)) {
                Some(patch) => {
                    fix.after.retain(|id| kept.contains(id));
                    kept.insert(id.clone());
                    patches.push(patch);
                }
                None => *fix = outdated(),
            }
        }
        let whole = Patch::join(&patches).context("two patches clash")?;
        Ok(whole.diff(&target.prefix()))
    }

    /// Stores the fixes that the repository's findings show, and what those cost.
    pub(super) fn store_fixes(&self, repository: &SweptRepository, cost: Usage) -> Result<()> {
        let mut stored = self.history.check_histories(&repository.name)?;
        let mut changes = Vec::new();
        for check in &repository.checks {
            let Some((name, before)) = stored.remove_entry(check.name.as_str()) else {
                continue;
            };
            let shown = check.findings.iter().filter(|it| it.life.stands());
            let fixes: HashMap<_, _> = shown
                .map(|it| (&it.finding.fingerprint, &it.finding.fix))
                .collect();
            let mut after = before.clone();
            for record in after.records.iter_mut().filter(|it| it.life.stands()) {
                if let Some(fix) = fixes.get(&record.finding.fingerprint) {
                    record.finding.fix.clone_from(fix);
                }
            }
            changes.push((name, Some(before), after));
        }
        self.store(&repository.name, &changes, cost)
    }

    /// Leaves `patches/` with one file for each repository that has any. They are not redacted, since
    /// they would then not apply, so they are not among the page's files.
    pub(super) fn keep_patches(&self, repositories: &mut [SweptRepository]) -> Result<()> {
        let folder = self.request.state.join("patches");
        let dry_run = self.request.inspection.dry_run;
        let keep = |(repository, source): (&mut SweptRepository, &RepositorySource)| {
            if !has_patches(&repository.checks) {
                return Ok(());
            }
            let file = folder.join(format!("{}.patch", repository.slug));
            let fitted = (repository.error.is_none())
                .then(|| self.fit_patches(source, &mut repository.checks));
            match fitted {
                // What is known of it stays, like its findings.
                None => {}
                Some(Err(error)) => {
                    let warning = format!("its patches may no longer apply: {error:#}");
                    repository.warnings.push(warning);
                }
                Some(Ok(diff)) => {
                    self.store_fixes(repository, Usage::FREE)?;
                    if diff.is_empty() {
                        return Ok(());
                    }
                    if !dry_run {
                        files::write_atomic(&file, diff.as_bytes())?;
                    }
                }
            }
            repository.patch_file = file.is_file().then(|| file.display().to_string());
            anyhow::Ok(())
        };
        (repositories.par_iter_mut().zip(&self.sources)).try_for_each(keep)?;
        let kept: HashSet<_> = repositories.iter().flat_map(|it| &it.patch_file).collect();
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let file = entry.path().display().to_string();
            if !dry_run && file.ends_with(".patch") && !kept.contains(&file) {
                files::delete(&entry.path())?;
            }
        }
        Ok(())
    }
}

/// The patch, if `texts` are what it was verified on. It then changes them. `kept` are the patches in those.
fn fit(
    fix: &Fix,
    kept: &HashSet<Fingerprint>,
    target: &Target,
    texts: &mut Texts,
) -> Option<Patch> {
    let Some(patch) = fix.patch.as_ref().filter(|it| !it.is_empty()) else {
        // Other patches mend this fault too, so it needs them all.
        return (fix.after.iter().all(|id| kept.contains(id))).then(Patch::default);
    };
    let mut patched = Vec::new();
    for file in &patch.files {
        let before = match texts.get(&*file.path) {
            Some(text) => text.clone(),
            None => read(target, &file.path).ok()?,
        };
        let id = before.as_ref().map(|it| target.content_id(it.as_bytes()));
        if id != file.before {
            return None;
        }
        let after = match &file.after {
            Some(_) => Some(file.applied_to(before.as_deref().unwrap_or_default())?),
            None => None,
        };
        patched.push((file.path.to_string(), after));
    }
    texts.extend(patched);
    Some(patch.clone())
}

fn read(target: &Target, path: &str) -> Result<Option<String>> {
    let file = target.root.join(path);
    ensure!(
        target.resolve(&file)? == file,
        "it is reached through a link"
    );
    let bytes = files::if_present(files::read(&file, files::MAX_SOURCE_BYTES))?;
    Ok(bytes.map(String::from_utf8).transpose()?)
}

//! The rules that judge a target, its config and checks, from the revision that is trusted with them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::identity::{BASELINE_FILE, Baseline, BaselineFile};
use super::load::{self, CheckFile, CheckSource};
use super::{Plan, PlannedCheck, RunRequest, store};
use doublecheck_core::types::{Environment, Finding, Run, hinted, life};
use doublecheck_core::workspace::config::{self, Settings, SettingsSource};
use doublecheck_core::workspace::{Base, Revision, Target, Tree};

/// The warning for a key that was dropped from a target's config.
pub(super) fn may_not_set(key: &str) -> String {
    format!(
        "{} in the target may not set `{key}` to this value, so it is ignored; use a flag or your own config",
        config::FILE_NAME
    )
}

/// Every check of the working tree, as `doublecheck checks` lists them.
pub fn list_checks(
    target: &Path,
    directories: &[PathBuf],
    env: &Environment,
) -> Result<Vec<CheckFile>> {
    let target = Target::open(target, env)?;
    let tree = Tree::read(&target, |_, _| false)?;
    CheckSource {
        target: &target,
        revision: Revision::Working,
        tree: &tree,
        directories,
        user: Some(env),
    }
    .load()
}

/// The working tree's own checks, which may be none.
pub fn own_checks(target: &Target, tree: &Tree) -> Result<Vec<CheckFile>> {
    CheckSource {
        target,
        revision: Revision::Working,
        tree,
        directories: &[],
        user: None,
    }
    .load_with_own(&mut Vec::new())
}

/// Reads the config, the checks and the baseline, from the merge-base if there is one, and otherwise
/// as the target has them, which may be through an overlay.
pub struct TrustedInputs<'a> {
    pub target: &'a Target,
    /// The merge-base, unless the working tree is to be believed.
    pub base: Option<&'a Base>,
}

impl TrustedInputs<'_> {
    pub(super) fn revision(&self) -> Revision<'_> {
        match (self.base, &self.target.overlay) {
            (Some(base), _) => Revision::Base(base),
            (None, Some(_)) => Revision::Overlay(self.target),
            (None, None) => Revision::Working,
        }
    }

    pub fn settings(
        &self,
        flags: &SettingsSource,
        env: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Settings> {
        let user = SettingsSource::of_user(env)?;
        let path = self.target.root.join(config::FILE_NAME);
        let read =
            || SettingsSource::parse(&self.revision().read_toml(self.target, config::FILE_NAME)?);
        let place = if self.base.is_some() {
            " at the merge-base"
        } else {
            ""
        };
        let theirs = read().with_context(|| format!("cannot use `{}`{place}", path.display()))?;
        let (settings, dropped) = Settings::for_target(flags.clone(), theirs, user);
        warnings.extend(dropped.into_iter().map(may_not_set));
        Ok(settings)
    }

    /// Gives each of the project's checks in the plan its known findings: those of the project's
    /// baseline file, or of the one that the request names, and those of a run that it names. Call it
    /// once all checks are in the plan.
    pub fn apply_baseline(&self, plan: &mut Plan, request: &RunRequest) -> Result<()> {
        let is_review = |check: &PlannedCheck| check.inspection().is_some_and(|it| it.is_review);
        let checks = plan.checks.iter_mut().filter(|check| !is_review(check));
        match request.baseline.as_deref() {
            _ if request.no_baseline => {}
            Some(path) if !BaselineFile::is_named_by(path) => {
                let run = self.baseline_run(path, &mut plan.warnings);
                let run = run.context("cannot use the baseline")?;
                let baseline = Baseline::new(&plan.subject);
                let file = self.baseline_file(None, &mut plan.warnings)?;
                for check in checks {
                    let standard = check.file.check.as_ref().ok().map(|it| it.body.as_str());
                    let known = baseline.of_run(&run, &check.file.id(), standard);
                    // A model may have passed over in that run what the project has accepted.
                    check.accepted = lacking_in(&known, file.findings_of(&check.file.id()));
                    check.baseline = Some(known);
                }
            }
            named => {
                let file = self.baseline_file(named, &mut plan.warnings)?;
                for check in checks {
                    check.baseline = Some(file.findings_of(&check.file.id()));
                }
                plan.has_baseline_file = true;
            }
        }
        Ok(())
    }

    /// The project's own, and any other that is committed, is one of the rules.
    fn baseline_file(
        &self,
        named: Option<&Path>,
        warnings: &mut Vec<String>,
    ) -> Result<BaselineFile> {
        let path = named.map_or_else(|| self.target.root.join(BASELINE_FILE), Into::into);
        let shown = named.unwrap_or(Path::new(BASELINE_FILE)).display();
        let read = |revision| match BaselineFile::read_text(self.target, revision, &path)? {
            None if named.is_some() && !path.exists() => bail!("there is no such file"),
            text => BaselineFile::parse(&text.unwrap_or_default()),
        };
        if self.base.is_none() || named.is_some() && !self.target.tracks(&path)? {
            let own = self.base.map_or(self.revision(), |_| Revision::Working);
            return read(own).with_context(|| format!("cannot use `{shown}`"));
        }
        let trusted = read(self.revision());
        let trusted = trusted.with_context(|| format!("cannot use `{shown}` at the merge-base"))?;
        if !read(Revision::Working).is_ok_and(|working| working == trusted) {
            warnings.push(edits_baseline(shown));
        }
        Ok(trusted)
    }

    /// A run that is committed is one of the rules, so it too comes from the merge-base.
    fn baseline_run(&self, path: &Path, warnings: &mut Vec<String>) -> Result<Run> {
        let working = store::read_run(path)?;
        if self.base.is_none() || !store::is_committed(self.target, path)? {
            return Ok(working);
        }
        let real = self
            .revision()
            .resolve_in(self.target, &std::path::absolute(store::run_file(path))?)?;
        let committed = self.revision().read_text(&real, store::MAX_RUN_BYTES)?;
        let trusted = committed
            .as_deref()
            .map(store::parse_run)
            .transpose()
            .context("at the merge-base")?
            .unwrap_or_default();
        if serde_json::to_vec(&trusted)? != serde_json::to_vec(&working)? {
            warnings.push(edits_baseline(path.display()));
        }
        Ok(trusted)
    }

    /// The selected checks, and the paths of all.
    pub fn checks(
        &self,
        request: &RunRequest,
        tree: &Tree,
        env: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<(Vec<CheckFile>, Vec<PathBuf>)> {
        let working = CheckSource {
            target: self.target,
            revision: self.base.map_or(self.revision(), |_| Revision::Working),
            tree,
            directories: &request.checks_dirs,
            user: Some(env),
        };
        let files = match self.base {
            None if request.among_many => working.load_with_own(warnings)?,
            None => working.load()?,
            Some(base) => {
                let files = CheckSource {
                    revision: self.revision(),
                    tree: &base.tree(),
                    ..working
                }
                .load()?;
                // The working tree's checks are read only to say how they differ.
                compare(
                    &files,
                    &working.load().unwrap_or_default(),
                    &request.checks,
                    warnings,
                )?;
                files
            }
        };
        let paths = files.iter().map(|file| file.path.clone()).collect();
        let mut names = request.checks.clone();
        if request.among_many {
            names.retain(|name| files.iter().any(|file| file.answers_to(name)));
            if names.is_empty() && !request.checks.is_empty() {
                return Ok((Vec::new(), paths));
            }
        }
        Ok((load::select(files, &names)?, paths))
    }
}

/// Those of `others` that are not among `known`. One that counted twice would excuse a copy of itself.
pub(super) fn lacking_in(known: &[Finding], others: Vec<Finding>) -> Vec<Finding> {
    let elsewhere = known.iter().flat_map(Finding::at_other_places);
    let places = Vec::from_iter(known.iter().cloned().chain(elsewhere));
    let ids: HashSet<_> = places.iter().map(|it| &it.fingerprint).collect();
    let pairs = life::pair_by_anchors(&others, &places);
    let paired: HashSet<_> = pairs.into_iter().flatten().collect();
    let is_lacking =
        |(at, it): &(usize, Finding)| !paired.contains(at) && !ids.contains(&it.fingerprint);
    let lacking = others.into_iter().enumerate().filter(is_lacking);
    lacking.map(|(_, finding)| finding).collect()
}

fn edits_baseline(path: std::path::Display) -> String {
    format!("the change edits the baseline `{path}`; the merge-base's version is used")
}

fn compare(
    at_base: &[CheckFile],
    working: &[CheckFile],
    named: &[String],
    warnings: &mut Vec<String>,
) -> Result<()> {
    for file in working
        .iter()
        .filter(|file| at_base.iter().all(|old| old.id() != file.id()))
    {
        let message = format!("the check `{}` is not at the merge-base", file.id());
        if named
            .iter()
            .any(|name| file.answers_to(name) && !at_base.iter().any(|old| old.answers_to(name)))
        {
            bail!(hinted(
                message,
                "merge it first, or pass `--checks-from-head`"
            ));
        }
        warnings.push(format!(
            "{message}, and does not run; `--checks-from-head` runs it"
        ));
    }
    for old in at_base.iter().filter(|old| {
        !working
            .iter()
            .any(|file| file.id() == old.id() && file.check == old.check)
    }) {
        warnings.push(format!(
            "the change edits or removes the check `{}`; the merge-base's version is used",
            old.id()
        ));
    }
    Ok(())
}

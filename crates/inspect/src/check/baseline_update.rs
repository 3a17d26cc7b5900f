//! `doublecheck baseline`: brings the committed baseline up to date with a run. An entry goes only on
//! the engine's word that it is fixed, so a run that saw a part of the project cannot lose the rest.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::files::{Omitted, Subject, name_some};
use super::identity::{
    BASELINE_ATTRIBUTES_FILE, BASELINE_FILE, Baseline, BaselineEntry, BaselineFile, Places,
};
use super::{TrustedInputs, store};
use doublecheck_core::types::life::{self, Basis};
use doublecheck_core::types::{
    CheckId, CheckResult, Environment, Finding, Fingerprint, Run, hinted,
};
use doublecheck_core::workspace::config::{self, SettingsSource};
use doublecheck_core::workspace::{Revision, STATE_DIR, Target, files};
use doublecheck_runtime::sandbox::Secrets;

const MERGE_ATTRIBUTE: &str = "/baseline.jsonl merge=union";

/// What became of the baseline.
pub struct BaselineUpdate {
    pub entries: usize,
    pub added: usize,
    pub dropped: usize,
    /// The files that were written, relative to the target.
    pub written: Vec<&'static str>,
    /// Each way in which the run does not speak for the whole project as it is now.
    pub warnings: Vec<String>,
}

type Key = (CheckId, Fingerprint);

/// A run, set against the project as it is now.
struct Source {
    run: Run,
    subject: Subject,
    is_stale: bool,
    /// Whether its `fixed` and `open` are about the committed baseline.
    used_file: bool,
}

/// `run` is a `run.json` or its directory. With `only_prune`, nothing is added.
pub fn update_baseline(
    target: &Target,
    run: &Path,
    only_prune: bool,
    env: &Environment,
) -> Result<BaselineUpdate> {
    let _lock = target.lock()?;
    let path = target.root.join(BASELINE_FILE);
    let read = || {
        let text = BaselineFile::read_text(target, Revision::Working, &path)?;
        let file = BaselineFile::parse(text.as_deref().unwrap_or_default())?;
        anyhow::Ok((text, file))
    };
    let (old_text, old) = read().with_context(|| format!("cannot use `{BASELINE_FILE}`"))?;
    let source = Source::read(target, run, env)?;
    let fixed = source.fixed();
    let text = match (&old_text, only_prune) {
        (None, true) => bail!(hinted(
            format!("there is no `{BASELINE_FILE}` to prune"),
            "`doublecheck baseline` writes it"
        )),
        (Some(text), true) => {
            source.require_fit_to_prune()?;
            BaselineFile::without(text, |entry| fixed.contains(&entry.key()))
        }
        (_, false) => (source.added_to(&old, &fixed).render())
            .with_context(|| format!("cannot write `{BASELINE_FILE}`"))?,
    };
    let new = BaselineFile::parse(&text)?;
    let mut written = Vec::new();
    if old_text.is_none() || new != old {
        files::write_atomic(&target.resolve(&path)?, text.as_bytes())?;
        written.push(BASELINE_FILE);
    }
    if old_text.is_none() && add_merge_attribute(target)? {
        written.push(BASELINE_ATTRIBUTES_FILE);
    }
    let keys =
        |file: &BaselineFile| HashSet::from_iter(file.entries.iter().map(BaselineEntry::key));
    let (before, after): (HashSet<_>, HashSet<_>) = (keys(&old), keys(&new));
    Ok(BaselineUpdate {
        entries: after.len(),
        added: after.difference(&before).count(),
        dropped: before.difference(&after).count(),
        warnings: source.warnings(&old, only_prune),
        written,
    })
}

/// Says whether it wrote.
fn add_merge_attribute(target: &Target) -> Result<bool> {
    let path = target.root.join(BASELINE_ATTRIBUTES_FILE);
    // git does not follow such a link either.
    if path.is_symlink() {
        return Ok(false);
    }
    let path = target.resolve(&path)?;
    let held = files::if_present(files::read(&path, config::MAX_BYTES));
    let held = held.with_context(|| format!("cannot read `{BASELINE_ATTRIBUTES_FILE}`"))?;
    let mut held = held.unwrap_or_default();
    if String::from_utf8_lossy(&held).contains("baseline.jsonl") {
        return Ok(false);
    }
    held.extend(held.last().is_some_and(|it| *it != b'\n').then_some(b'\n'));
    held.extend(format!("{MERGE_ATTRIBUTE}\n").bytes());
    files::write_atomic(&path, &held).and(Ok(true))
}

impl Source {
    fn read(target: &Target, path: &Path, env: &Environment) -> Result<Self> {
        let run = store::read_run(path)?;
        ensure!(
            run.prefix == target.prefix() || Path::new(&run.target) == target.root,
            hinted(
                format!("that run inspected another folder, `{}`", run.target),
                "name that folder with `--target`"
            )
        );
        let file = store::run_file(path).canonicalize()?;
        let is_run =
            |it: &&Path| (it.file_name()).is_some_and(|it| Run::is_name(&it.to_string_lossy()));
        let output = file.parent().filter(is_run).and_then(Path::parent);
        let output = output.map_or_else(|| target.root.join(STATE_DIR), Into::into);
        let [context, baseline] =
            ["context", "baseline"].map(|flag| run.request[flag].as_str().map(PathBuf::from));
        let own_files = Vec::from_iter(
            [Some(file), context, baseline.clone()]
                .into_iter()
                .flatten(),
        );

        // As the run read it, so that the two hashes can be compared.
        let rules = TrustedInputs { target, base: None };
        let settings = rules.settings(&SettingsSource::default(), env, &mut Vec::new())?;
        let secrets = Secrets::new(&target.root, &settings.hide, &settings.unhide, &output, env)?;
        let omitted = Omitted::of_run(secrets, &target.root, &output, own_files.iter());
        let subject = Subject::read(target.clone(), None, omitted, env)?;
        Ok(Self {
            is_stale: run.tree_changed || run.tree != subject.tree.hash(),
            used_file: run.request["no_baseline"] != true
                && baseline.is_none_or(|it| it.ends_with(BASELINE_FILE)),
            run,
            subject,
        })
    }

    /// Whether it was given only some of the project's files.
    fn is_narrowed(&self) -> bool {
        self.run.base.is_some() || !self.run.paths.is_empty()
    }

    fn require_fit_to_prune(&self) -> Result<()> {
        ensure!(
            self.used_file,
            hinted(
                format!("that run did not use `{BASELINE_FILE}`, so it cannot tell what is fixed"),
                "run `doublecheck check` without `--baseline` and `--no-baseline` first"
            )
        );
        ensure!(
            !self.is_stale,
            hinted(
                "the project's files are not those that the run inspected, so it cannot tell what is fixed",
                "run `doublecheck check` first; it pays only for the files that changed"
            )
        );
        Ok(())
    }

    fn fixed(&self) -> HashSet<Key> {
        if self.is_stale || !self.used_file {
            return HashSet::new();
        }
        let places = Places::new(&self.subject);
        // A file that is gone may live on under a name that a narrowed run did not look at.
        let is_sure = |it: &&Finding| !self.is_narrowed() || !places.is_gone(&it.path);
        let of = |check: &CheckResult| {
            let fixed = check.fixed.iter().filter(is_sure);
            Vec::from_iter(fixed.map(|it| (check.name.clone(), it.fingerprint.clone())))
        };
        self.run.checks.iter().flat_map(of).collect()
    }

    /// One finding for each place at which this check has one that stands.
    fn standing(&self, baseline: &Baseline, check: &CheckResult) -> Vec<Finding> {
        let mut findings = baseline.of_run(&self.run, &check.name, None);
        // What stayed open of the file is there already, unless someone has taken it out since.
        let open = check.open.iter().filter(|_| self.used_file);
        let open: HashSet<_> = open.map(|it| &it.fingerprint).collect();
        // That a line was deleted is a fault of one change, which no later run can repeat or mend.
        findings.retain(|it| {
            it.stands() && it.deleted_line.is_none() && !open.contains(&it.fingerprint)
        });
        let mut others = Vec::new();
        for finding in &findings {
            others.extend(finding.at_other_places().map(|other| {
                Finding {
                    basis: finding
                        .basis
                        .clone()
                        .filter(|_| !self.is_stale)
                        .map(|basis| Basis {
                            file: self.subject.id_of(&other.path),
                            ..basis
                        }),
                    ..other
                }
            }));
        }
        findings.append(&mut others);
        for finding in &mut findings {
            // A file that git ignores must not be committed by way of a quote.
            (finding.quote).take_if(|_| self.subject.tree.get(&finding.path).is_none());
        }
        findings
    }

    fn added_to(&self, old: &BaselineFile, fixed: &HashSet<Key>) -> BaselineFile {
        let (baseline, places) = (Baseline::new(&self.subject), Places::new(&self.subject));
        let (mut entries, mut replaced) = (Vec::new(), fixed.clone());
        for check in &self.run.checks {
            let (earlier, mut found) = (
                old.findings_of(&check.name),
                self.standing(&baseline, check),
            );
            // The lines of a stale run are not those of today's files.
            let pairs = match self.is_stale {
                true => life::pair_by_anchors(&earlier, &found),
                false => places.adopt(&earlier, &mut found),
            };
            for (finding, pair) in found.iter().zip(pairs) {
                match pair {
                    Some(_) if self.is_stale => continue,
                    Some(at) => {
                        _ = replaced.insert((check.name.clone(), earlier[at].fingerprint.clone()))
                    }
                    None => {}
                }
                entries.push(BaselineEntry::new(&check.name, finding, &self.run.target));
            }
        }
        let kept = old
            .entries
            .iter()
            .filter(|it| !replaced.contains(&it.key()));
        BaselineFile::new(kept.cloned().chain(entries).collect())
    }

    fn warnings(&self, old: &BaselineFile, only_prune: bool) -> Vec<String> {
        let run = &self.run;
        let is_short = |it: &&CheckResult| {
            it.is_unfinished() || !it.coverage.explored && it.coverage.pending() > 0
        };
        let short = Vec::from_iter(run.checks.iter().filter(is_short).map(|it| &it.name));
        let mut gaps = Vec::new();
        gaps.extend(
            self.is_stale
                .then(|| "the project's files are not those that the run inspected".to_owned()),
        );
        gaps.extend(
            self.is_narrowed()
                .then(|| "the run inspected only some files".into()),
        );
        gaps.extend(run.selected.then(|| "the run had only some checks".into()));
        match short.is_empty() {
            true => gaps.extend(
                run.stopped
                    .map(|stop| format!("the run ended early ({stop})")),
            ),
            false => gaps.push(format!(
                "the run has no whole verdict for {}",
                name_some(short.into_iter())
            )),
        }
        let outcome = match only_prune {
            true => "entries that it did not see are kept",
            false => {
                "the baseline may lack findings, and entries that the run did not see are kept"
            }
        };
        let mut warnings = Vec::from_iter((!gaps.is_empty()).then(|| {
            format!(
                "{}, so {outcome}; run `doublecheck check --all` and then repeat this command",
                gaps.join("; ")
            )
        }));
        if !self.used_file && !old.entries.is_empty() {
            warnings.push(format!(
                "the run did not use `{BASELINE_FILE}`, so no entry was dropped as fixed"
            ));
        }
        // They may be of checks that only a colleague has.
        let mut absent: BTreeSet<_> = old.entries.iter().map(|it| &it.check).collect();
        absent.retain(|name| !run.selected && run.checks.iter().all(|it| it.name != **name));
        if !absent.is_empty() {
            warnings.push(format!(
                "the baseline has entries of checks that the run lacks: {}; if a check is gone, delete its lines",
                name_some(absent.into_iter())
            ));
        }
        warnings
    }
}

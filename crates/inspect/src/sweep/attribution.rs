//! Whom a new finding concerns: the commit that last changed its lines, and its file's owners. A
//! repository with no new finding costs nothing here.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::Sweep;
use super::owners::CodeOwners;
use super::sources::{Location, RepositorySource};
use doublecheck_core::types::life::short_id;
use doublecheck_core::types::night::{Attribution, LineCommit, NoCommit, SweptRepository};
use doublecheck_core::types::text::one_line;
use doublecheck_core::types::{Finding, Stop};
use doublecheck_core::workspace::{EntryKind, Target, Tree};

const ONE_BLAME: Duration = Duration::from_secs(60);
const ALL_BLAMES: Duration = Duration::from_secs(10 * 60);
/// Whoever interrupts a sweep is waiting for its page.
const ALL_BLAMES_IF_INTERRUPTED: Duration = Duration::from_secs(3);

impl Sweep {
    /// What goes wrong is a warning of its repository.
    pub(super) fn attribute(&self, repositories: &mut [SweptRepository], stopped: Option<Stop>) {
        let until = Instant::now()
            + match stopped {
                Some(Stop::Interrupted) => ALL_BLAMES_IF_INTERRUPTED,
                _ => ALL_BLAMES,
            };
        let each = repositories.par_iter_mut().zip(&self.sources);
        each.for_each(|(repository, source)| {
            if let Err(error) = self.attribute_in(repository, source, until) {
                let error = one_line(&format!("{error:#}"), 500);
                let warning =
                    format!("cannot tell which commit brought some of the new findings: {error}");
                repository.warnings.push(warning);
            }
        });
    }

    fn attribute_in(
        &self,
        repository: &mut SweptRepository,
        source: &RepositorySource,
        until: Instant,
    ) -> Result<()> {
        let findings = repository.checks.iter_mut().flat_map(|it| &mut it.findings);
        let mut news = Vec::from_iter(findings.filter(|tracked| tracked.life.is_news()));
        if news.is_empty() || repository.error.is_some() {
            return Ok(());
        }
        let target = Target::open(&self.root_of(source), &self.resources.env)?;
        let mut paths = Vec::from_iter(news.iter().map(|it| &*it.finding.path));
        paths.sort_unstable();
        let tree = Tree::read(&target, |path, _| paths.binary_search(&path).is_err())?;
        let url = matches!(source.place, Location::Remote(_)).then(|| source.shown());
        let owners = CodeOwners::read(&target, url.as_deref()).unwrap_or_else(|error| {
            let warning = format!("cannot tell who owns the new findings: {error:#}");
            repository.warnings.push(warning);
            CodeOwners::default()
        });
        let errors = news.par_iter_mut().filter_map(|tracked| {
            let (commit, error) = match commit_of(&tracked.finding, &target, &tree, until) {
                Ok(commit) => (commit, None),
                Err(error) => (Err(NoCommit::Failed), Some(error)),
            };
            tracked.attribution = Some(Box::new(Attribution {
                no_commit: commit.as_ref().err().copied(),
                commit: commit.ok(),
                owners: owners.of(&owned_path(&tracked.finding, &target)),
            }));
            error
        });
        let errors: Vec<_> = errors.collect();
        errors.into_iter().next().map_or(Ok(()), Err)
    }
}

fn owned_path(finding: &Finding, target: &Target) -> String {
    let (prefix, path) = (target.prefix(), finding.path.trim_end_matches('/'));
    match path {
        "" | "." => prefix,
        _ if finding.fileless && target.root.join(path).is_dir() => format!("{prefix}{path}/"),
        _ => format!("{prefix}{path}"),
    }
}

fn commit_of(
    finding: &Finding,
    target: &Target,
    tree: &Tree,
    until: Instant,
) -> Result<Result<LineCommit, NoCommit>> {
    let Some(line) = finding.line else {
        return Ok(Err(NoCommit::NoLine));
    };
    // In other content, that number may be another's line.
    let id = tree.id_of(target, &finding.path);
    if (finding.basis.as_ref()).is_none_or(|basis| basis.file != short_id(&id)) {
        return Ok(Err(NoCommit::FileChanged));
    }
    let entry = tree.get(&finding.path);
    let is_file = entry.is_some_and(|it| it.kind != EntryKind::Link);
    let Some(git) = target.git.as_ref().filter(|_| is_file) else {
        return Ok(Err(NoCommit::Untracked));
    };
    let left = until.saturating_duration_since(Instant::now());
    ensure!(!left.is_zero(), "the time for `git blame` ran out");
    let lines = line..=finding.end_line.unwrap_or(line).max(line);
    git.blame(&target.locate(&finding.path), lines, left.min(ONE_BLAME))
}

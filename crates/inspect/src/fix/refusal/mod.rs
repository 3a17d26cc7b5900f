//! The patches that are never taken, however well they would verify. Each reason says what to do
//! instead, because the agent gets it for its second try.

#[cfg(fuzzing)]
pub mod fuzzing;
mod suppressions;
mod test_settings;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;

pub(crate) use self::suppressions::suppression_in;
use self::test_settings::TestSettings;
use crate::check::{BASELINE_FILE, CHECKS_DIR, DISMISSED_FILE, Plan, Subject};
use doublecheck_core::types::patch::Patch;
use doublecheck_core::types::weakened::{FileChange, Weakening, weakened_tests};
use doublecheck_core::types::{Environment, RULES_FILE, text};
use doublecheck_core::workspace::config::{self, checks_dirs};
use doublecheck_core::workspace::{Globs, Revision, STATE_DIR, Tree, is_within, split_at_folder};
use doublecheck_runtime::sandbox::Secrets;

const SHOWN_CHARS: usize = 200;

pub const LINK: &str = "is a link; make, change and remove no links";
pub const THROUGH_LINK: &str =
    "is written through a link; change only regular files, each by its own path in the target";
pub const SPECIAL: &str = "is not a regular file with a UTF-8 name; leave no such file behind";
pub const GIT: &str = "belongs to `.git`; edit the files, and run no git command that writes";
pub const HIDDEN: &str = "is a hidden file; leave hidden files as they are, and make none";
pub const NOT_TEXT: &str = "is not UTF-8 text; a patch changes only text files";
pub const NOT_THE_PROJECTS: &str =
    "is not one of the project's files; change only files that git does not ignore";
const OUTSIDE: &str = "is outside the target; change only the target's own files";
const UNDER_A_FILE: &str = "takes the place of a file or a folder; give it another name";
const CHECK: &str = "is among the checks; fix the code, and leave its standard as it is";
const CONFIG: &str =
    "is config of doublecheck or of an agent; fix the code, and leave the config as it is";
const CI: &str = "is a CI file; fix the code, and leave CI as it is";

/// Like all patterns here, these are for a path in lower case.
const CONFIG_FILES: &[&str] = &[
    config::FILE_NAME,
    STATE_DIR,
    ".agents",
    "agents.md",
    "claude.md",
];
const CI_FILES: &[&str] = &[
    ".{github,gitlab,gitea,forgejo,circleci,buildkite,woodpecker}",
    ".{travis,drone,woodpecker}.{yml,yaml}",
    "*.gitlab-ci.{yml,yaml}",
    "{azure-pipelines,bitbucket-pipelines,appveyor,cloudbuild,buildspec,codemagic,bitrise}*.{yml,yaml}",
    "action.{yml,yaml}",
    "{jenkinsfile,jenkinsfile.*,*.jenkinsfile}",
    "codeowners",
    "./ci/",
];

static CONFIG_NAMES: LazyLock<Globs> = LazyLock::new(|| globs(CONFIG_FILES));
static CI_NAMES: LazyLock<Globs> = LazyLock::new(|| globs(CI_FILES));

fn globs(patterns: &[&str]) -> Globs {
    Globs::new(patterns).expect("the patterns are valid")
}

/// Why a patch is not taken.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Refusal {
    pub fn of(path: &str, why: &str) -> Self {
        Self(format!("`{}` {why}", shown(path)))
    }
}

fn shown(text: &str) -> String {
    text::one_line(text, SHOWN_CHARS)
}

/// What no patch of one target may touch.
pub struct Protected {
    /// Files and folders of checks in the target, with their links followed.
    checks: Vec<String>,
    /// The files to which doublecheck's own config leads, if it is linked.
    config: Vec<String>,
    secrets: Secrets,
    tests: TestSettings,
}

impl Protected {
    /// `named` are the folders of checks that the flags name.
    pub fn new(
        plan: &Plan,
        named: &[PathBuf],
        test_commands: &[String],
        env: &Environment,
    ) -> Result<Self> {
        let Subject { target, tree, .. } = &plan.subject;
        let inside = |path: PathBuf| {
            let real = target.resolve_as_seen(&std::path::absolute(path).ok()?)?;
            Some(real.to_lowercase())
        };
        let mut checks = named.to_vec();
        checks.extend(checks_dirs::of_user(env)?);
        // Under `--base` the run did not read this config, and it may be broken.
        checks.extend(checks_dirs::of_target(target, Revision::Working).unwrap_or_default());
        checks.extend(plan.checks.iter().map(|check| check.file.path.clone()));
        let own = tree.entries().iter().filter(|it| is_among_checks(&it.path));
        checks.extend(own.map(|entry| target.root.join(&entry.path)));
        checks.push(target.root.join(CHECKS_DIR));
        let config = [config::FILE_NAME, DISMISSED_FILE, BASELINE_FILE, RULES_FILE];
        let config = config.map(|name| inside(target.root.join(name)));
        let [hide, unhide] = [&plan.settings.hide, &plan.settings.unhide]
            .map(|patterns| Vec::from_iter(patterns.iter().map(|it| it.to_lowercase())));
        let output = target.root.join(STATE_DIR);
        Ok(Self {
            checks: checks.into_iter().filter_map(inside).collect(),
            config: config.into_iter().flatten().collect(),
            secrets: Secrets::new(&target.root, &hide, &unhide, &output, env)?,
            tests: TestSettings::new(target, test_commands),
        })
    }

    /// Letter case counts for nothing, because it does not on every file system.
    pub(super) fn admit_path(&self, path: &str, tree: &Tree) -> Result<(), Refusal> {
        let lower = path.to_lowercase();
        let holds = |place: &String| match place.is_empty() {
            // The target itself is a folder of checks.
            true => !lower.contains('/') && lower.ends_with(".md"),
            false => is_within(&lower, place),
        };
        let why = if lower.split('/').any(|part| part == ".git") {
            GIT
        } else if tree.is_in_another_repository(path) {
            OUTSIDE
        } else if is_among_checks(&lower) || self.checks.iter().any(holds) {
            CHECK
        } else if CONFIG_NAMES.matches(&lower) || self.config.contains(&lower) {
            CONFIG
        } else if CI_NAMES.matches(&lower) {
            CI
        } else if self.secrets.hides(&lower, tree.get(path).is_some()) {
            HIDDEN
        } else {
            return admit_name(path);
        };
        Err(Refusal::of(path, why))
    }

    /// `texts` has both sides of each file of the patch, in its order.
    pub(super) fn admit_content(
        &self,
        patch: &Patch,
        texts: &[FileChange],
        subject: &Subject,
    ) -> Result<(), Refusal> {
        if let Some(test) = weakened_tests(texts).first() {
            let how = match test.how {
                Weakening::Deleted => "deletes",
                Weakening::Skipped => "skips",
                Weakening::Focused => "skips all tests but",
            };
            let [name, path] = [&test.name, &test.path].map(|it| shown(it));
            return Err(Refusal(format!(
                "the patch {how} the test `{name}` in `{path}`; keep every test running, and make the code pass it"
            )));
        }
        for (file, change) in patch.files.iter().zip(texts) {
            self.tests.admit(file, change)?;
            suppressions::admit(patch, file, change, subject)?;
        }
        Ok(())
    }
}

fn is_among_checks(path: &str) -> bool {
    path.ends_with(CHECKS_DIR) || split_at_folder(path, CHECKS_DIR).is_some()
}

fn admit_name(path: &str) -> Result<(), Refusal> {
    let why = if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
        OUTSIDE
    } else if path.split('/').any(|part| part.starts_with('.')) {
        HIDDEN
    } else {
        return Ok(());
    };
    Err(Refusal::of(path, why))
}

/// Whether a file can be at this path, inside `root` and with no link on the way. It is asked again
/// whenever a patch is used, since the disk may have changed and a stored patch is nobody's word.
pub(super) fn admit_place(root: &Path, path: &str) -> Result<(), Refusal> {
    admit_name(path)?;
    let ends = path.match_indices('/').map(|(end, _)| end);
    for end in ends.chain([path.len()]) {
        let Ok(found) = root.join(&path[..end]).symlink_metadata() else {
            break;
        };
        if found.is_symlink() {
            return Err(Refusal::of(path, THROUGH_LINK));
        } else if found.is_dir() == (end == path.len()) {
            return Err(Refusal::of(path, UNDER_A_FILE));
        }
    }
    Ok(())
}

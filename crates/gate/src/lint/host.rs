//! What each host loads as a skill, and which faults make it drop one or cut it short. Tests hold
//! all of it to the real hosts.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_yaml_ng::Value;

use super::kind::LintedKind;
use super::words::LintFault;
use super::{Faults, LintCode, LintProblem, MAX_BYTES, disk, file, problems, sorted};
use crate::hook::Host;
use doublecheck_core::types::text::one_line;
use doublecheck_core::workspace::policy::Policy;

const CODEX_MAX_NAME_CHARS: usize = 64;
/// In folders below the one for skills.
const CODEX_MAX_DEPTH: usize = 6;

/// A problem, and what follows from it for one host.
pub struct HostProblem {
    pub problem: LintProblem,
    /// The file would be refused or cut short, or is over the project's own limit. Else it is advice.
    pub is_fatal: bool,
}

/// A host at work in `cwd`, in the project at `root`.
pub struct HostLint<'a> {
    pub host: Host,
    pub root: &'a Path,
    pub cwd: &'a Path,
    pub policy: &'a Policy,
}

impl HostLint<'_> {
    /// `path` is from the root, with no links in it.
    pub fn file(&self, path: &str, bytes: &[u8]) -> Vec<HostProblem> {
        let policy = self.policy;
        let mut all = file(path, bytes, policy);
        let is_loaded = super::applies(path, policy) && self.loads(path);
        let mut refused = Vec::new();
        if is_loaded && self.host == Host::Codex && bytes.len() <= MAX_BYTES {
            refused = problems(path, codex_refusals(bytes), policy);
            all.retain(|it| refused.iter().all(|own| own.code != it.code));
            all.extend(refused.iter().cloned());
        }
        let judge = |problem: LintProblem| HostProblem {
            is_fatal: match problem.code {
                LintCode::CheckInvalid => true,
                LintCode::SizeOver if policy.lint.skill_max_chars.is_some() => true,
                code if is_loaded && self.host == Host::Dsh => is_fatal_in_dsh(code),
                _ => refused.contains(&problem),
            },
            problem,
        };
        sorted(all).into_iter().map(judge).collect()
    }

    /// The problems of the file as it is now, and its bytes. `None` if there is no such file.
    pub fn on_disk(&self, path: &str) -> Option<(Vec<HostProblem>, Vec<u8>)> {
        let kind = LintedKind::of(path, &self.policy.lint)?;
        let whole = Some(self.root.join(path)).filter(|whole| whole.is_file())?;
        Some(match disk::read(&whole, &kind) {
            Ok(bytes) => (self.file(path, &bytes), bytes),
            Err(error) => {
                let advice = |problem| HostProblem {
                    problem,
                    is_fatal: false,
                };
                let problems = disk::unreadable(path, &error, self.policy);
                (problems.into_iter().map(advice).collect(), Vec::new())
            }
        })
    }

    fn loads(&self, path: &str) -> bool {
        let (own, cwd) = match self.host {
            // It loads a skill whole, whatever is in it, so where it looks makes no difference.
            Host::Claude => return false,
            Host::Codex => (".codex/skills", self.cwd.canonicalize().ok()),
            Host::Dsh => (".dsh/skills", None),
        };
        let path = self.root.join(path);
        let way_up = cwd.iter().flat_map(|cwd| cwd.ancestors());
        way_up
            .filter(|place| place.starts_with(self.root))
            .chain([self.root])
            .flat_map(|place| [place.join(".agents/skills"), place.join(own)])
            .filter_map(|folder| {
                // Before a project's first skill is written, the folder is not there.
                let folder = folder.canonicalize().unwrap_or(folder);
                path.strip_prefix(folder).ok()?.to_str()
            })
            .any(|inside| {
                let parts: Vec<_> = inside.split('/').collect();
                match (self.host, &parts[..]) {
                    (Host::Dsh, [name]) => name.ends_with(".md"),
                    (Host::Dsh, [_, "SKILL.md"]) => true,
                    (Host::Codex, [folders @ .., "SKILL.md"]) => {
                        folders.len() <= CODEX_MAX_DEPTH
                            && folders.iter().all(|folder| !folder.starts_with('.'))
                    }
                    _ => false,
                }
            })
    }
}

fn is_fatal_in_dsh(code: LintCode) -> bool {
    matches!(
        code,
        LintCode::FmInvalid
            | LintCode::NameMissing
            | LintCode::NameNotKebab
            | LintCode::DescMissing
            | LintCode::BoolInvalid
            | LintCode::SizeOver
            | LintCode::FileBinary
            | LintCode::FileNotUtf8
    )
}

/// The keys that codex reads. It minds neither the type nor the repetition of any other.
#[derive(Deserialize)]
#[serde(expecting = "a mapping")]
struct CodexHeader {
    name: Option<String>,
    description: Option<String>,
    #[serde(rename = "metadata")]
    _metadata: Option<CodexMetadata>,
}

#[derive(Deserialize)]
#[serde(expecting = "a mapping")]
struct CodexMetadata {}

fn codex_refusals(bytes: &[u8]) -> Faults {
    let fault = match str::from_utf8(bytes) {
        Ok(text) => crate::contained::run(text.into(), codex_refusal).flatten(),
        Err(_) => Some(LintFault::NotUtf8),
    };
    Vec::from_iter(fault.map(|fault| (1, fault)))
}

fn codex_refusal(text: &str) -> Option<LintFault> {
    if text.starts_with('\u{feff}') {
        return Some(LintFault::SkillBom);
    }
    let lines: Vec<_> = text.lines().collect();
    let mut fences = (0..lines.len()).filter(|at| lines[*at].trim() == "---");
    let (Some(0), Some(end)) = (fences.next(), fences.next()) else {
        return Some(LintFault::NoFence);
    };
    // With a line for the fence, the parser's positions are the file's.
    let yaml = format!("\n{}\n", lines[1..end].join("\n"));
    let read = |yaml: &str| serde_yaml_ng::from_str::<CodexHeader>(yaml);
    let header = match read(&yaml).or_else(|_| read(&forgive(&yaml))) {
        Ok(header) => header,
        Err(error) => return Some(LintFault::Yaml(one_line(&error.to_string(), 200))),
    };
    if header.description.is_none_or(|it| it.trim().is_empty()) {
        return Some(LintFault::DescriptionMissing);
    }
    (header.name?.trim().chars().count() > CODEX_MAX_NAME_CHARS)
        .then_some(LintFault::NameTooLong(CODEX_MAX_NAME_CHARS))
}

/// codex tries again with quotes around each value that holds `: ` or opens with a sign of YAML's.
/// What such a value says makes no difference here.
fn forgive(yaml: &str) -> String {
    static PROSE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^([^:\n]+:[ \t]+)([\[{@`].*|[^\s'"|>#].*:[ \t].*)$"#)
            .expect("a valid pattern")
    });
    let quote =
        |line: &Captures| match serde_yaml_ng::from_str::<Value>(&format!("a: {}", &line[2])) {
            Ok(_) => line[0].to_owned(),
            Err(_) => format!("{}'prose'", &line[1]),
        };
    PROSE.replace_all(yaml, quote).into_owned()
}

//! `doublecheck lint`: what can be told of a skill, a script or a check without a model. [`file`]
//! needs only a path and bytes, so a hook can judge what is not yet written.

mod disk;
mod earlier;
mod host;
mod kind;
mod shell;
mod skill;
mod words;

use std::fmt;

use serde::Serialize;

pub use self::disk::{paths, project};
pub use self::earlier::EarlierProblems;
pub use self::host::{HostLint, HostProblem};
use self::kind::LintedKind;
pub use self::kind::{applies, may_apply};
use self::words::LintFault;
pub use doublecheck_core::types::LintCode;
use doublecheck_core::types::text;
use doublecheck_core::workspace::policy::Policy;
use doublecheck_inspect::check;

const MAX_BYTES: usize = 1 << 20;

/// One fault that the lint found.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LintProblem {
    pub path: String,
    pub line: usize,
    pub code: LintCode,
    pub message: String,
}

/// Each with its line.
type Faults = Vec<(usize, LintFault)>;

impl fmt::Display for LintProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = text::printable(&self.path).replace('\n', "\\n");
        write!(f, "{path}:{}: {} {}", self.line, self.code, self.message)
    }
}

/// All problems of one file, in order. `path` is from the project's root.
pub fn file(path: &str, bytes: &[u8], policy: &Policy) -> Vec<LintProblem> {
    let faults = LintedKind::of(path, &policy.lint)
        .filter(|kind| match kind {
            LintedKind::Unknown => shell::shebang(bytes).is_some(),
            LintedKind::MaybeSkill(_) => skill::has_header(&String::from_utf8_lossy(bytes)),
            _ => true,
        })
        .map(|kind| faults_of(kind, bytes, policy.lint.skill_max_chars));
    problems(path, faults.unwrap_or_default(), policy)
}

fn faults_of(kind: LintedKind, bytes: &[u8], max_chars: Option<usize>) -> Faults {
    let limit = match kind {
        LintedKind::Check => check::MAX_CHECK_BYTES as usize,
        _ => MAX_BYTES,
    };
    if bytes.len() > limit {
        let mut faults = vec![(1, LintFault::TooLarge(limit))];
        if matches!(kind, LintedKind::Skill(_) | LintedKind::MaybeSkill(_)) {
            faults.extend(skill::size(&String::from_utf8_lossy(bytes), max_chars));
        }
        return faults;
    }
    let utf16 = bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]);
    let text = match (&kind, str::from_utf8(bytes)) {
        // PowerShell and the loader of checks both read UTF-16 that has its mark.
        (LintedKind::PowerShell, _) if utf16 && text::decode(bytes).is_some() => return Vec::new(),
        (LintedKind::Check, _) if utf16 => text::decode(bytes),
        _ if bytes.contains(&0) && !utf16 => return vec![(1, LintFault::Binary)],
        (_, text) => text.ok().map(str::to_owned),
    };
    let mut faults = Vec::new();
    let text = match text {
        Some(text) => text,
        None => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            faults.push((valid.matches('\n').count() + 1, LintFault::NotUtf8));
            // A shell reads any bytes, so a comment in Latin-1 hides nothing.
            if utf16 || !matches!(kind, LintedKind::Shell | LintedKind::Unknown) {
                return faults;
            }
            String::from_utf8_lossy(bytes).into_owned()
        }
    };
    let plain = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    faults.extend(match kind {
        LintedKind::PowerShell if text.is_ascii() || text.starts_with('\u{feff}') => Vec::new(),
        LintedKind::PowerShell => vec![(1, LintFault::NoBom)],
        LintedKind::Shell | LintedKind::Unknown => contained(plain, shell::faults),
        LintedKind::Skill(name) => contained(plain, move |text| {
            skill::faults(text, name.as_deref(), max_chars)
        }),
        LintedKind::MaybeSkill(name) => contained(plain, move |text| {
            skill::faults(text, Some(&name), max_chars)
        }),
        LintedKind::Check => contained(text::decode_lossy(text.as_bytes()), check_faults),
    });
    faults
}

fn check_faults(text: &str) -> Faults {
    match check::parse_check("check", text) {
        Ok((_, warnings)) => warnings
            .into_iter()
            .map(|warning| (1, LintFault::CheckTextIgnored(warning)))
            .collect(),
        Err(fault) => vec![(fault.line, LintFault::CheckInvalid(fault.message))],
    }
}

fn contained(text: String, lint: impl FnOnce(&str) -> Faults + Send + 'static) -> Faults {
    crate::contained::run(text, lint).unwrap_or_else(|| vec![(1, LintFault::TooComplex)])
}

fn problems(path: &str, faults: Faults, policy: &Policy) -> Vec<LintProblem> {
    let problem = |(line, fault): (usize, LintFault)| {
        let (code, message) = fault.explain(policy.language);
        LintProblem {
            path: path.into(),
            line,
            code,
            message: text::one_line(&message, 1000),
        }
    };
    let all = faults.into_iter().map(problem);
    sorted(
        all.filter(|problem| !policy.lint.disabled.contains(&problem.code))
            .collect(),
    )
}

fn sorted(mut problems: Vec<LintProblem>) -> Vec<LintProblem> {
    problems.sort_by_cached_key(|it| (it.path.clone(), it.line, it.code.to_string()));
    problems
}

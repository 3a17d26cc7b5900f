//! Which rules a file is held to, by its path alone.

use std::path::{Component, Path};

use doublecheck_core::workspace::policy::{LintPolicy, Policy};

/// The kinds of file that the lint tells apart.
#[derive(PartialEq)]
pub enum LintedKind {
    /// With the name that its place gives it.
    Skill(Option<String>),
    /// Markdown in a `skills` folder that no host reads, so its header decides. With its stem.
    MaybeSkill(String),
    Check,
    Shell,
    PowerShell,
    /// It has no extension, so its first line decides.
    Unknown,
}

/// Whether a file of this name could have problems, whatever the policy. It costs no system call.
pub fn may_apply(path: &Path) -> bool {
    LintedKind::of(&path.to_string_lossy(), &LintPolicy::default()).is_some()
}

pub fn applies(path: &str, policy: &Policy) -> bool {
    LintedKind::of(path, &policy.lint).is_some()
}

impl LintedKind {
    pub fn of(path: &str, policy: &LintPolicy) -> Option<Self> {
        let Some(extension) = Path::new(path).extension() else {
            return Some(Self::Unknown);
        };
        match extension.to_ascii_lowercase().to_str()? {
            "sh" | "bash" | "zsh" | "ksh" => Some(Self::Shell),
            "ps1" | "psm1" => Some(Self::PowerShell),
            "md" => Self::of_markdown(path, policy),
            _ => None,
        }
    }

    fn of_markdown(path: &str, policy: &LintPolicy) -> Option<Self> {
        let parts: Vec<_> = path.split('/').collect();
        let below = |root: &String| {
            let root = Path::new(root.trim()).components();
            let root = root.filter(|part| *part != Component::CurDir);
            Path::new(path).starts_with(root.collect::<std::path::PathBuf>())
        };
        let skill = |name: Option<&str>| {
            (policy.skill_roots.is_empty() || policy.skill_roots.iter().any(below))
                .then(|| Self::Skill(name.map(Into::into)))
        };
        match parts[..] {
            [.., name] if name.eq_ignore_ascii_case("readme.md") => None,
            [.., ".agents", "checks", name] => (!name.starts_with('.')).then_some(Self::Check),
            [.., ".agents", "checks", folder, name] if name.eq_ignore_ascii_case("check.md") => {
                (!folder.starts_with('.')).then_some(Self::Check)
            }
            ["SKILL.md"] => skill(None),
            [.., folder, "SKILL.md"] => skill(Some(folder)),
            [ref above @ .., "skills", name] => {
                let stem = &name[..name.len() - ".md".len()];
                match above {
                    [.., ".agents" | ".dsh"] => skill(Some(stem)),
                    _ if policy.skill_roots.is_empty() => Some(Self::MaybeSkill(stem.into())),
                    _ => skill(Some(stem)),
                }
            }
            _ => None,
        }
    }
}

//! The promoted rules, for a claude that does not load AGENTS.md because it finds a CLAUDE.md.
//!
//! They go into a file of `.claude/rules`, which it loads in any case. An `@AGENTS.md` line in
//! CLAUDE.md would not do: claude leaves that out when it starts in a subfolder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::agents;
use crate::project::Project;
use doublecheck_core::types::{Hinted, hinted, tr};
use doublecheck_core::workspace::{Tree, files};

pub const FILE: &str = ".claude/rules/doublecheck.md";
const HEADER: &str = "<!-- Written by `doublecheck rule` from .agents/rules.toml, version 1. -->\n";
/// Each of these counts in the folder where claude starts and in all above it.
const HIDING: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const MAX_BYTES: u64 = 16 << 20;

/// How the copy differs from what it should be.
enum Difference {
    /// There is none, and `cause` hides AGENTS.md.
    Missing {
        text: String,
        cause: String,
    },
    Stale {
        text: String,
    },
    Needless,
}

/// Makes the copy agree with the rules. If it is new, gives the file that calls for it.
pub fn update(project: &Project) -> Result<Option<String>> {
    let _lock = project.lock();
    let Some(difference) = compare(project)? else {
        return Ok(None);
    };
    let path = project.path(FILE)?;
    match difference {
        Difference::Missing { text, cause } => {
            project.write(&path, text.as_bytes()).and(Ok(Some(cause)))
        }
        Difference::Stale { text } => project.write(&path, text.as_bytes()).and(Ok(None)),
        Difference::Needless => files::delete_with_folders(&path, 2).and(Ok(None)),
    }
}

/// Why claude would not be told the rules as they are, if that is so.
pub fn gap(project: &Project) -> Option<String> {
    let language = project.policy.language;
    Some(match compare(project).transpose()? {
        Ok(Difference::Missing { cause, .. }) => tr!(
            language,
            "{cause} keeps claude from loading the rules in AGENTS.md; add any rule again to write {FILE}",
            "{cause} 会使 claude 不加载 AGENTS.md 中的规则；重新添加任一规则即可写入 {FILE}"
        ),
        Ok(_) => tr!(
            language,
            "{FILE} no longer matches the project's rules; add any rule again to restore it",
            "{FILE} 与规则不一致；重新添加任一规则即可恢复"
        ),
        Err(error) => Hinted::flatten(&error),
    })
}

fn compare(project: &Project) -> Result<Option<Difference>> {
    // Whoever reads the rules for their own sake reports a broken file.
    let Ok(rules) = super::read(project) else {
        return Ok(None);
    };
    let promoted = rules.iter().filter(|rule| rule.guard().is_some());
    let lines: String = promoted.map(|rule| format!("- {}\n", rule.text)).collect();
    let text = format!("{HEADER}\n## Project rules\n\n{lines}");
    let path = project.root.join(FILE);
    let present = files::read_text(&path, MAX_BYTES).ok();
    if let Some(present) = present.filter(|it| it.starts_with(HEADER) && !path.is_symlink()) {
        // It stays even if nothing hides AGENTS.md here, since a teammate's CLAUDE.local.md may.
        return Ok(match lines.is_empty() {
            true => Some(Difference::Needless),
            false => (present != text).then_some(Difference::Stale { text }),
        });
    }
    if lines.is_empty() {
        return Ok(None);
    }
    let Some(cause) = hiding_file(project)? else {
        return Ok(None);
    };
    let is_free = || {
        project.path(FILE)?;
        ensure!(
            path.symlink_metadata().is_err(),
            hinted("a file of your own has that name", "rename it")
        );
        Ok(())
    };
    is_free().with_context(|| format!("cannot copy the rules for claude to `{FILE}`"))?;
    Ok(Some(Difference::Missing { text, cause }))
}

/// A file that keeps claude from loading AGENTS.md, when it starts somewhere in the project.
fn hiding_file(project: &Project) -> Result<Option<String>> {
    let root = &project.root;
    let users = project.env.claude_dir().map(|it| it.join("CLAUDE.md"));
    let harmless = users.into_iter().chain([root.join(agents::FILE)]);
    let harmless: Vec<_> = harmless.filter_map(|it| it.canonicalize().ok()).collect();
    let hides = |path: &PathBuf| {
        path.canonicalize().is_ok_and(|it| !harmless.contains(&it))
            && files::read(path, MAX_BYTES).is_ok_and(|it| !it.trim_ascii().is_empty())
    };
    let beside = |folder: &Path| HIDING.map(|name| folder.join(name));
    let mut found = root.ancestors().flat_map(beside).find(hides);
    if found.is_none() {
        let tree = Tree::read(project.target()?, |path, _| !path.ends_with("/CLAUDE.md"))?;
        let mut nested = tree.entries().iter().map(|entry| root.join(&*entry.path));
        found = nested.find(hides);
    }
    Ok(found.map(|path| {
        path.strip_prefix(root)
            .unwrap_or(&path)
            .display()
            .to_string()
    }))
}

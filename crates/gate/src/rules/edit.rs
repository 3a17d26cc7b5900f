//! `rule add` and `rule rm`. Both files are worked out before either is written.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::agents::{AgentsFile, FILE};
use super::{Rule, RuleStatus, RulesFile};
use crate::project::{LogEvent, Project};
use doublecheck_core::types::{RULES_FILE, hinted};
use doublecheck_core::workspace::files;

const MAX_AGENTS_BYTES: u64 = 16 << 20;

/// The real path of AGENTS.md and its bytes, which are none if it is missing.
pub fn read_agents(project: &Project) -> Result<(PathBuf, Vec<u8>)> {
    let read = || {
        let path = project.path(FILE)?;
        ensure!(
            !path
                .strip_prefix(&project.root)?
                .iter()
                .any(|part| part == ".git"),
            "it is a symbolic link into `.git`"
        );
        let bytes = files::if_present(files::read(&path, MAX_AGENTS_BYTES))?.unwrap_or_default();
        ensure!(
            !bytes.contains(&0),
            hinted("it is binary or UTF-16", "save it as UTF-8")
        );
        Ok((path, bytes))
    };
    read().with_context(|| format!("cannot use `{FILE}`"))
}

/// A rule that was just added, and whether it holds.
pub struct Added {
    /// As it is stored.
    pub rule: Rule,
    /// After its guard's first run.
    pub standing: RuleStatus,
    /// The sentence that had its id. Case and blanks make no other id, and may make another guard.
    pub replaced: Option<String>,
}

pub fn add(project: &mut Project, sentence: &str, command: Option<String>) -> Result<Added> {
    let (rule, mut replaced) = (Rule::new(sentence, command)?, None);
    let rule = change(project, |book| {
        let stored;
        (stored, replaced) = book.put(rule)?;
        Ok((stored.guard().is_some(), stored))
    })?;
    project.record(
        None,
        LogEvent::RuleAdded {
            id: rule.id.clone(),
        },
    )?;
    let rules = std::slice::from_ref(&rule);
    let tree_state = project.tree_state().ok();
    super::run(project, tree_state.as_ref(), rules, true)?;
    let standing = super::standings(project, rules).remove(0);
    Ok(Added {
        rule,
        standing,
        replaced,
    })
}

pub fn remove(project: &mut Project, id: &str) -> Result<Rule> {
    let rule = change(project, |book| Ok((false, book.remove(id)?)))?;
    project.record(None, LogEvent::RuleRemoved { id: id.into() })?;
    Ok(rule)
}

/// `edit` gives the rule that it changed, and whether that is to have a line in AGENTS.md.
fn change(
    project: &Project,
    edit: impl FnOnce(&mut RulesFile) -> Result<(bool, Rule)>,
) -> Result<Rule> {
    let _lock = project.lock();
    let book_path = project.path(RULES_FILE)?;
    let mut book = RulesFile::read(&book_path)?;
    let (promoted, rule) = edit(&mut book)?;
    let book = book.bytes()?;
    let (agents_path, before) = match read_agents(project) {
        // A file that cannot take lines must not keep a rule from being removed.
        Err(_) if !promoted => return project.write(&book_path, &book).and(Ok(rule)),
        read => read?,
    };
    let after = match promoted {
        true => AgentsFile::new(&before).with(&rule.id, &rule.text),
        false => AgentsFile::new(&before).without(&rule.id),
    };
    project.write(&book_path, &book)?;
    if after != before {
        project.write(&agents_path, &after)?;
    }
    Ok(rule)
}

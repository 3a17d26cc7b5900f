//! Lists the transcripts, in the order in which they are mined.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::TranscriptFormat;
use doublecheck_core::types::{Environment, hinted};

/// One transcript's file, with its project and session.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub project: String,
    pub session: String,
    /// Absolute, with links not resolved.
    pub path: PathBuf,
    pub format: TranscriptFormat,
}

impl Conversation {
    pub fn name(&self) -> String {
        format!("{}/{}", self.project, self.session)
    }
}

/// Claude Code's conversations, from `projects` or else the usual place, then Codex's if its home is named.
pub fn conversations(
    projects: Option<&Path>,
    codex_home: Option<&Path>,
    env: &Environment,
    warnings: &mut Vec<String>,
) -> Result<Vec<Conversation>> {
    let usual = env.claude_dir().map(|home| home.join("projects"));
    let directory = projects.map(PathBuf::from).or(usual).unwrap_or_default();
    let mut all = Vec::new();
    // Someone who uses only Codex has no such directory.
    if projects.is_some() || codex_home.is_none() || directory.exists() {
        all = claude_units(&directory, warnings)?;
    }
    if let Some(home) = codex_home {
        all.extend(codex_units(home, warnings)?);
    }
    Ok(all)
}

/// Sorted by UTF-16 code units, as the TypeScript tool sorted them.
fn names(directory: &Path) -> std::io::Result<Vec<(String, fs::DirEntry)>> {
    let named = |entry: fs::DirEntry| (entry.file_name().to_string_lossy().into_owned(), entry);
    let mut entries = fs::read_dir(directory)?
        .map(|entry| entry.map(named))
        .collect::<Result<Vec<_>, _>>()?;
    entries.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
    Ok(entries)
}

fn is_dir(entry: &fs::DirEntry) -> bool {
    entry
        .file_type()
        .is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir())
}

/// Each `PROJECT/SESSION.jsonl`. Anything deeper is a subagent's.
fn claude_units(projects: &Path, warnings: &mut Vec<String>) -> Result<Vec<Conversation>> {
    ensure!(
        projects.is_dir(),
        hinted(
            format!("no transcripts directory at {}", projects.display()),
            "name Claude Code's history with `--projects`; with none, `doublecheck draft --from` takes a sentence"
        )
    );
    let projects = std::path::absolute(projects)?;
    let mut units = Vec::new();
    for (project, folder) in
        names(&projects).with_context(|| format!("cannot list `{}`", projects.display()))?
    {
        if !is_dir(&folder) {
            continue;
        }
        let files = names(&folder.path()).inspect_err(|error| {
            warnings.push(format!(
                "cannot list `{}`: {error}",
                folder.path().display()
            ))
        });
        for (name, file) in files.unwrap_or_default() {
            // A session's name becomes a directory's in the catalog.
            let session = name
                .strip_suffix(".jsonl")
                .filter(|session| !["", ".", ".."].contains(session) && !is_dir(&file));
            units.extend(session.map(|session| Conversation {
                project: project.clone(),
                session: session.into(),
                path: file.path(),
                format: TranscriptFormat::Claude,
            }));
        }
    }
    Ok(units)
}

/// Each rollout once: plain before compressed, then live before archived.
fn codex_units(home: &Path, warnings: &mut Vec<String>) -> Result<Vec<Conversation>> {
    let roots = ["sessions", "archived_sessions"].map(|root| home.join(root));
    ensure!(
        roots.iter().any(|root| root.is_dir()),
        hinted(
            format!("no Codex sessions in {}", home.display()),
            "`--codex-home` is the directory that holds `sessions`, such as `~/.codex`"
        )
    );
    let mut best: BTreeMap<String, (bool, PathBuf)> = BTreeMap::new();
    for root in roots.iter().filter(|root| root.is_dir()) {
        let walker = ignore::WalkBuilder::new(std::path::absolute(root)?)
            .standard_filters(false)
            .follow_links(true)
            .sort_by_file_name(Ord::cmp)
            .build();
        for entry in walker.filter_map(|entry| {
            entry
                .inspect_err(|error| warnings.push(error.to_string()))
                .ok()
        }) {
            let name = entry.file_name().to_string_lossy();
            let plain = name.strip_suffix(".zst").unwrap_or(&name);
            let is_file = entry.file_type().is_some_and(|kind| !kind.is_dir());
            if let Some(session) = plain
                .strip_suffix(".jsonl")
                .filter(|session| session.starts_with("rollout-") && is_file)
            {
                let compressed = plain != name;
                if best
                    .get(session)
                    .is_none_or(|(theirs, _)| *theirs && !compressed)
                {
                    best.insert(session.into(), (compressed, entry.path().into()));
                }
            }
        }
    }
    Ok(best
        .into_iter()
        .map(|(session, (_, path))| Conversation {
            project: "codex".into(),
            session,
            path,
            format: TranscriptFormat::Codex,
        })
        .collect())
}

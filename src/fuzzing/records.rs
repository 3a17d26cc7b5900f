//! What reads the files that a project commits, and the settings of an agent's host.

use std::path::{Component, Path};

use crate::sharing::Address;
use crate::sharing::fuzzing::{Place, Record};
use doublecheck_core::types::text;
use doublecheck_core::workspace::config;
use doublecheck_gate::hosts::fuzzing::{self as hosts, JsonDocument};
use doublecheck_inspect::check::fuzzing::BaselineFile;
use doublecheck_inspect::eval::case::CaseFile;
use doublecheck_inspect::sweep::fuzzing::CodeOwners;

pub fn records(bytes: &[u8]) {
    let text = text::decode_lossy(bytes);
    baseline(&text);
    sources(&text);
    case(&text);
    owners(&text);
    host_settings(&text);
}

fn is_inside(path: &str) -> bool {
    let mut parts = Path::new(path).components();
    parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// A baseline stays within the project, survives being written, and can be pruned to nothing.
fn baseline(text: &str) {
    let Ok(file) = BaselineFile::parse(text) else {
        return;
    };
    assert!(
        file.entries
            .iter()
            .all(|entry| is_inside(&entry.finding().path))
    );
    assert!(BaselineFile::parse(&file.render().unwrap()).unwrap() == file);
    let pruned = BaselineFile::without(text, |_| true);
    assert!(BaselineFile::parse(&pruned).unwrap().entries.is_empty());
}

/// The recorded address of a source has no credentials, and `checks.lock` survives being written.
fn sources(text: &str) {
    let public = |text: &str| match Address::new(text, None).ok()?.place {
        Place::Url { public, .. } => Some(public),
        Place::Path(_) => None,
    };
    if let Some(url) = public(text) {
        assert!(!url.starts_with(['-', '@']));
        assert!(!(url.starts_with("https://") && url.contains('@')));
        assert_eq!(public(&url), Some(url));
    }
    if let Ok(record) = Record::parse(text) {
        let mut paths = record.sources.iter().flat_map(|source| source.files.keys());
        assert!(paths.all(|path| is_inside(path)));
        let written = toml::to_string(&record).unwrap();
        assert_eq!(
            toml::to_string(&Record::parse(&written).unwrap()).unwrap(),
            written
        );
    }
}

/// A valid case lays its files out within its folder, and is the same case when written again.
fn case(text: &str) {
    let read = config::from_toml::<CaseFile>(text).ok();
    if let Some(case) = read.filter(|case| case.validate().is_ok()) {
        assert!(case.files.keys().all(|path| is_inside(path)));
        let again: CaseFile = config::from_toml(&case.to_toml()).unwrap();
        assert_eq!(again.hash(), case.hash());
    }
}

/// Each owner is named in the file, and on GitHub the last line that matches wins.
fn owners(text: &str) {
    for file in [CodeOwners::github(text), CodeOwners::gitlab(text)] {
        let mut owners = ["a.rs", "src/a.rs", "docs/"]
            .into_iter()
            .flat_map(|path| file.of(path));
        assert!(owners.all(|owner| owner.contains('@') && text.contains(&owner)));
    }
    let file = CodeOwners::github(&format!("{text}\n* @last"));
    assert_eq!(file.of("src/a.rs"), ["@last"]);
}

/// Taking our entry out of JSON restores every byte, and installing it in YAML leaves exactly one.
fn host_settings(text: &str) {
    if let Ok(mut document) = JsonDocument::parse(text)
        && let Some(first) = document.children(&document.root()).first()
    {
        let (key, value) = (first.key.as_ref().map(|_| "ours"), serde_json::json!([1]));
        document.push(&document.root(), key, &value);
        let added = document.children(&document.root()).pop().unwrap().value;
        assert_eq!(document.value(&added), value);
        document.remove(&document.root(), &added);
        assert_eq!(document.into_text(), text);
    }
    if let Ok(installed) = hosts::install(text, Path::new("/bin/doublecheck"), 60) {
        assert_eq!(hosts::list(&installed).unwrap().len(), 1);
    }
}

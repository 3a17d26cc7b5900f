//! Which repositories a sweep covers: its arguments and its manifest, expanded and named.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::manifest::{Listed, Manifest, is_url};
use doublecheck_core::types::hinted;
use doublecheck_core::workspace::remote::Remote;

const MAX_DEPTH: usize = 3;
const MAX_SLUG_BYTES: usize = 200;
const IN_SLUG: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'/');

/// One repository to sweep, and where it comes from.
pub struct RepositorySource {
    pub name: String,
    pub place: Location,
    /// Folders of checks for this one alone.
    pub checks: Vec<PathBuf>,
}

/// Whether a repository is read in place or cloned.
#[derive(Clone, PartialEq)]
pub enum Location {
    Local(PathBuf),
    Remote(Remote),
}

impl RepositorySource {
    /// The name as one part of a path. Different names have different slugs.
    pub fn slug(&self) -> String {
        let slug = utf8_percent_encode(&self.name, IN_SLUG)
            .to_string()
            .replace('/', "+");
        match slug.strip_prefix('.') {
            Some(rest) => format!("%2E{rest}"),
            None => slug,
        }
    }

    pub fn shown(&self) -> String {
        match &self.place {
            Location::Local(path) => path.display().to_string(),
            Location::Remote(remote) => remote.shown(),
        }
    }
}

impl Listed {
    fn expand(self, state: &Path) -> Result<Vec<RepositorySource>> {
        let mut found = Vec::new();
        match (self.url, self.path) {
            (Some(url), _) => found.push((
                name_of_url(&url),
                Location::Remote(Remote {
                    url,
                    branch: self.branch,
                }),
            )),
            (None, path) => {
                let given = std::path::absolute(path.unwrap_or_default())?;
                // One that is missing fails later, and alone.
                let path = given.canonicalize().unwrap_or(given);
                if place_of(&path).is_none() {
                    search(&path, &path, state, &mut found);
                }
                if found.is_empty() {
                    let name = path
                        .file_name()
                        .unwrap_or(path.as_os_str())
                        .to_string_lossy()
                        .into_owned();
                    let place = place_of(&path).unwrap_or(Location::Local(path));
                    found.push((plain_name(name, &place), place));
                } else if let Some(name) = &self.name {
                    // Under one name, they are its parts.
                    let under = |(inner, place)| RepositorySource {
                        name: format!("{name}/{inner}"),
                        place,
                        checks: self.checks.clone(),
                    };
                    return Ok(found.into_iter().map(under).collect());
                }
            }
        }
        let source = |(name, place)| RepositorySource {
            name: self.name.clone().unwrap_or(name),
            place,
            checks: self.checks.clone(),
        };
        Ok(found.into_iter().map(source).collect())
    }
}

fn name_of_url(url: &str) -> String {
    let (path, parts) = match url.split_once("://") {
        Some(("file", path)) => (path, 1),
        Some((_, rest)) => {
            let rest = rest.rsplit_once('@').map_or(rest, |(_, place)| place);
            (rest.split_once('/').map_or(rest, |(_, path)| path), 2)
        }
        None if is_url(url) => (url.split_once(':').map_or(url, |(_, path)| path), 2),
        None => (url, 1),
    };
    let path = path.trim_end_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path);
    let all: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    all[all.len().saturating_sub(parts)..].join("/")
}

fn plain_name(name: String, place: &Location) -> String {
    match (place, name.strip_suffix(".git")) {
        (Location::Remote(_), Some(stem)) if !stem.is_empty() => stem.into(),
        _ => name,
    }
}

fn place_of(folder: &Path) -> Option<Location> {
    if folder.join(".git").symlink_metadata().is_ok() {
        return Some(Location::Local(folder.into()));
    }
    let is_bare = folder.join("HEAD").is_file() && folder.join("objects").is_dir();
    is_bare.then(|| {
        Location::Remote(Remote {
            url: folder.to_string_lossy().into_owned(),
            branch: None,
        })
    })
}

fn search(top: &Path, folder: &Path, state: &Path, found: &mut Vec<(String, Location)>) {
    let relative = |path: &Path| path.strip_prefix(top).unwrap_or(path).to_owned();
    let Ok(entries) = fs::read_dir(folder) else {
        // It may hold repositories, so it must be seen to fail.
        found.extend((folder != top).then(|| {
            (
                relative(folder).to_string_lossy().into_owned(),
                Location::Local(folder.into()),
            )
        }));
        return;
    };
    for entry in entries.flatten() {
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") || !path.is_dir() || path == state
        {
            continue;
        }
        let name = relative(&path);
        match place_of(&path) {
            Some(place) => found.push((
                plain_name(name.to_string_lossy().into_owned(), &place),
                place,
            )),
            None if name.iter().count() < MAX_DEPTH && !path.is_symlink() => {
                search(top, &path, state, found)
            }
            None => {}
        }
    }
}

/// Sorted by name. `state` is a real path.
pub fn gather(
    arguments: &[PathBuf],
    manifest: Manifest,
    state: &Path,
) -> Result<Vec<RepositorySource>> {
    let listed = |argument: &PathBuf| match argument.to_str().filter(|text| is_url(text)) {
        Some(url) => Listed {
            url: Some(url.into()),
            ..Listed::default()
        },
        None => Listed {
            path: Some(argument.clone()),
            ..Listed::default()
        },
    };
    let mut sources: BTreeMap<String, RepositorySource> = BTreeMap::new();
    for listed in arguments.iter().map(listed).chain(manifest.repository) {
        for source in listed.expand(state)? {
            ensure!(
                (1..=MAX_SLUG_BYTES).contains(&source.slug().len()),
                hinted(
                    format!(
                        "the repository `{}` needs a name of 1 to {MAX_SLUG_BYTES} bytes",
                        source.shown()
                    ),
                    "give it a `name` in a manifest"
                )
            );
            // Some file systems could not tell their files apart.
            match sources.get_mut(&source.name.to_lowercase()) {
                None => drop(sources.insert(source.name.to_lowercase(), source)),
                Some(same) if same.place == source.place => same.checks.extend(source.checks),
                Some(other) => bail!(hinted(
                    format!(
                        "two repositories are named `{}`: `{}` and `{}`",
                        source.name,
                        other.shown(),
                        source.shown()
                    ),
                    "give one a `name` in a manifest"
                )),
            }
        }
    }
    ensure!(
        !sources.is_empty(),
        hinted(
            "there is no repository to sweep",
            "name folders or git URLs, or list them in a `--manifest`"
        )
    );
    Ok(sources.into_values().collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_url_is_named_for_its_end() {
        for (url, name) in [
            ("https://me:pass@h.example/group/acme/api.git/", "acme/api"),
            ("https://me:p/ss@h.example/api", "api"),
            ("git@h.example:acme/api.git", "acme/api"),
            ("ssh://git@h.example:22/acme/api", "acme/api"),
            ("file:///srv/git/api.git", "api"),
            ("/srv/api/.git", "api"),
        ] {
            assert_eq!(name_of_url(url), name);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_slug_is_one_plain_file_name_that_gives_its_name_back(name in r"[./+%a \n<é]{1,8}") {
            let slug = RepositorySource { name: name.clone(), place: Location::Local("/".into()), checks: Vec::new() }.slug();
            prop_assert!(!slug.contains(['/', ' ', '\n', '<']) && !slug.starts_with('.'));
            let slashed = slug.replace('+', "/");
            prop_assert_eq!(percent_encoding::percent_decode_str(&slashed).decode_utf8().unwrap(), name);
        }
    }
}

//! A repository's CODEOWNERS file: whose rules it follows, and where it is.

mod pattern;
mod rules;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};

pub use self::rules::CodeOwners;
use doublecheck_core::types::text::decode_lossy;
use doublecheck_core::workspace::{Target, files};

/// GitHub loads no larger one.
const MAX_BYTES: u64 = 3 << 20;
/// The first that exists is the only one that counts.
const ON_GITHUB: [&str; 3] = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"];
const ON_GITLAB: [&str; 3] = ["CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"];

impl CodeOwners {
    /// `url` is where the target was cloned from, if a sweep did that.
    pub fn read(target: &Target, url: Option<&str>) -> Result<Self> {
        let first_of = |places: [&str; 3]| {
            let texts = places
                .into_iter()
                .map(|path| read(target, path).with_context(|| format!("cannot read `{path}`")));
            let text = texts.filter_map(Result::transpose).next();
            text.unwrap_or(Ok(String::new()))
        };
        let url = match (url, &target.git) {
            (None, Some(git)) => git.ask(["config", "--get", "remote.origin.url"])?,
            _ => url.map(String::from),
        };
        let host = host_of(&url.unwrap_or_default()).to_lowercase();
        let has = |path: &str| target.top().join(path).exists();
        let is_gitlab = match (host.contains("gitlab"), host.contains("github")) {
            (true, _) => true,
            (_, true) => false,
            _ if has(ON_GITHUB[0]) => false,
            _ if has(".gitlab") || has(".gitlab-ci.yml") => true,
            _ => rules::has_sections(&first_of(ON_GITLAB)?),
        };
        Ok(match is_gitlab {
            true => Self::gitlab(&first_of(ON_GITLAB)?),
            false => Self::github(&first_of(ON_GITHUB)?),
        })
    }
}

/// It is empty for a path.
fn host_of(url: &str) -> &str {
    let place = match url.split_once("://") {
        Some((_, rest)) => rest,
        None => url.split_once(':').map_or("", |(place, _)| place),
    };
    let place = place.split('/').next().unwrap_or_default();
    place.rsplit('@').next().unwrap_or_default()
}

fn read(target: &Target, path: &str) -> Result<Option<String>> {
    let file = target.top().join(path);
    let bytes = match (files::if_present(file.canonicalize())?, &target.git) {
        (Some(real), _) => {
            ensure!(real == file, "it is reached through a symbolic link");
            Some(files::read(&file, MAX_BYTES)?)
        }
        // A sparse checkout leaves it off the disk.
        (None, Some(git)) => {
            let id = git.ask(["rev-parse", "--verify", "--quiet", &format!(":{path}")])?;
            let read = |id: String| git.read_blob(&id, MAX_BYTES)?.context("it is too large");
            id.map(read).transpose()?
        }
        (None, None) => None,
    };
    Ok(bytes.map(|bytes| decode_lossy(&bytes)))
}

//! `PATH|GIT_URL[@REV]`. An address may come from the target's record, so only plain forms are taken.
//! An error never quotes one, since it may hold a password in a place where none is looked for.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use doublecheck_core::types::hinted;

const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];

/// Where a team's checks are. It may hold a password, so it has no `Debug`.
#[derive(Clone)]
pub struct Address {
    pub place: Place,
    pub revision: Option<String>,
}

#[derive(Clone)]
pub enum Place {
    Path(PathBuf),
    Url {
        /// With credentials, for git alone.
        whole: String,
        /// Without credentials.
        public: String,
    },
}

fn refusal(why: &str) -> anyhow::Error {
    hinted(
        format!("cannot use that address as a source of checks: {why}"),
        "give a folder, `https://HOST/PATH`, `ssh://HOST/PATH` or `USER@HOST:PATH`, and then `@REV` if you want one",
    )
}

impl Address {
    /// Whether a word is an address rather than a mistyped name of a ready-made check.
    pub fn is_meant_by(word: &str) -> bool {
        word.contains(['/', ':', '@']) || Path::new(word).exists()
    }

    /// One that the user typed.
    pub fn parse(text: &str) -> Result<Self> {
        let exists = |path: &str| Path::new(path).exists();
        let at = match start_of_path(text) {
            _ if exists(text) => {
                return Ok(Self {
                    place: Place::Path(text.into()),
                    revision: None,
                });
            }
            Some(start) => text[start..].find('@').map(|at| start + at),
            // A folder's own name may have an `@`.
            None => (text.rmatch_indices('@').map(|(at, _)| at)).find(|at| exists(&text[..*at])),
        };
        match at {
            Some(at) => Self::new(&text[..at], Some(&text[at + 1..])),
            None => Self::new(text, None),
        }
    }

    pub fn new(place: &str, revision: Option<&str>) -> Result<Self> {
        ensure!(
            !place.is_empty() && !place.contains(char::is_control),
            refusal("it is empty, or has a control character")
        );
        let place = match start_of_path(place) {
            Some(start) => {
                let public = public_url(place, start)?;
                // ssh would take a password for part of the user's name, and print it.
                let whole = if place.starts_with("ssh://") {
                    &public
                } else {
                    place
                }
                .into();
                Place::Url { whole, public }
            }
            None => Place::Path(place.into()),
        };
        let is_name = |name: &str| {
            name.starts_with(char::is_alphanumeric)
                && !name.contains("..")
                && (name.chars()).all(|c| c.is_alphanumeric() || "-_./+@".contains(c))
        };
        ensure!(
            revision.is_none_or(is_name),
            refusal("its revision is not the name of a tag, branch or commit")
        );
        Ok(Self {
            place,
            revision: revision.filter(|it| *it != "HEAD").map(Into::into),
        })
    }

    /// Whether it names something on this machine.
    pub fn is_local(&self) -> bool {
        match &self.place {
            Place::Path(_) => true,
            Place::Url { public, .. } => public.starts_with("file://"),
        }
    }
}

/// Where a URL's path starts. As for git, it is no URL unless a `:` comes before any `/`.
fn start_of_path(text: &str) -> Option<usize> {
    let colon = text.find(':').filter(|at| !text[..*at].contains('/'))?;
    Some(match text[colon..].strip_prefix("://") {
        Some(rest) => colon + 3 + rest.find('/').unwrap_or(rest.len()),
        None => colon + 1,
    })
}

fn public_url(url: &str, start: usize) -> Result<String> {
    let (front, path) = url.split_at(start);
    ensure!(
        !url.contains(['?', '#']) && !path.contains('@'),
        refusal("it has a `?`, `#` or `@` that must be percent-encoded")
    );
    let is_plain = |word: &str| {
        word.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && (word.chars()).all(|c| c.is_alphanumeric() || "-_.".contains(c))
    };
    let Some((scheme, authority)) = front.split_once("://") else {
        // A second `:` would name a program for git to run, as in `ext::`.
        ensure!(
            front.trim_end_matches(':').split('@').all(is_plain) && !path.starts_with([':', '-']),
            refusal("it is not of the form `USER@HOST:PATH`")
        );
        return Ok(url.into());
    };
    if !SCHEMES.contains(&scheme) {
        bail!(refusal(&format!(
            "its scheme is none of {}",
            SCHEMES.join(", ")
        )));
    }
    let (who, server) = authority.rsplit_once('@').unwrap_or(("", authority));
    let host = match server.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => server,
    };
    let numeric = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    ensure!(
        is_plain(host)
            || numeric.is_some_and(|it| it.parse::<std::net::Ipv6Addr>().is_ok())
            || scheme == "file" && server.is_empty(),
        refusal("its host is malformed, or its password has a `/` that must be percent-encoded")
    );
    // Only ssh needs the user's name. Elsewhere a token may stand in its place.
    Ok(match who.split(':').next().unwrap_or_default() {
        user if scheme == "ssh" && !user.is_empty() => {
            ensure!(is_plain(user), refusal("its user's name is malformed"));
            format!("ssh://{user}@{server}{path}")
        }
        _ => format!("{scheme}://{server}{path}"),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str) -> Result<String> {
        let Address { place, revision } = Address::parse(text)?;
        let place = match place {
            Place::Path(path) => format!("path {}", path.display()),
            Place::Url { public, .. } => public,
        };
        Ok(format!("{place} {}", revision.unwrap_or_default()))
    }

    #[test]
    fn a_user_is_told_from_a_revision() {
        for (text, parts) in [
            ("git@h.example:a/b.git", "git@h.example:a/b.git "),
            ("git@h.example:b@v1", "git@h.example:b v1"),
            ("h:a/b@release/1.0", "h:a/b release/1.0"),
            ("ssh://git@h:22/a@v1", "ssh://git@h:22/a v1"),
            ("ssh://git:pw@[::1]/a", "ssh://git@[::1]/a "),
            ("https://me:p@ss@h:8443/a@pkg@2", "https://h:8443/a pkg@2"),
            ("https://token@h/a@HEAD", "https://h/a "),
            ("file:///a/b@main", "file:///a/b main"),
            (".@v1", "path . v1"),
            ("no/such@folder", "path no/such@folder "),
        ] {
            assert_eq!(read(text).unwrap(), parts);
        }
    }

    #[test]
    fn programs_and_options_are_refused() {
        for text in [
            "ext::true",
            "helper::https://h/a",
            "helper://h/a",
            "-oOption=x:a",
            "git@-oOption:a",
            "h:-a",
            "ssh://-oOption/a",
            "ssh://-l@h/a",
            "https://h/a@--option",
            "https://h/a@main:refs/x",
            "https://h/a@",
            "https://h/a?token=x",
        ] {
            assert!(read(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_password_is_neither_kept_nor_quoted(
            scheme in "(https://|ssh://|other://|)",
            password in "SECRET[a1:%é?#/]{0,4}",
            revision in "(@[a/@:é]{0,3})?",
        ) {
            let read = read(&format!("{scheme}me:{password}@h.example:22/a{revision}"));
            let said = read.unwrap_or_else(|error| format!("{error:#}"));
            prop_assert!(!said.contains("SECRET"), "{}", said);
        }
    }
}

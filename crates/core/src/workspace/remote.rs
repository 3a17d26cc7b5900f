//! A repository elsewhere, and the checkout that follows it. Only the fetch runs with the user's own
//! git settings and credentials, and it writes the URL nowhere.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use url::Url;

use super::git::LoggedCall;
use super::{Git, Target, files, git, run_within};
use crate::types::{Environment, hinted, text};

const FETCH_DEADLINE: Duration = Duration::from_secs(15 * 60);
const FETCHED: &str = "refs/fetched";
const WHOLE: &str = ".git/whole";
/// Inside a git hook, these describe some other repository.
const OF_A_HOOK: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
];

/// Its URL may hold a password, so it has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct Remote {
    pub url: String,
    pub branch: Option<String>,
}

impl Remote {
    /// The URL without credentials. A token may stand where the user's name does.
    pub fn shown(&self) -> String {
        let Some((scheme, rest)) = self.url.split_once("://") else {
            return self.url.clone();
        };
        match rest.rsplit_once('@') {
            Some((who, place)) if !who.contains('/') || who.contains(':') => {
                format!("{scheme}://{place}")
            }
            _ => self.url.clone(),
        }
    }

    fn without_credentials(&self, said: &str) -> String {
        let said = said.replace(&self.url, &self.shown());
        let Some(url) = Url::parse(&self.url)
            .ok()
            .filter(|url| url.scheme() != "ssh")
        else {
            return said;
        };
        let secret = url.password().unwrap_or(url.username());
        match secret.is_empty() {
            true => said,
            false => said.replace(secret, "[redacted]"),
        }
    }

    fn run(&self, command: &mut Command) -> Result<()> {
        let _call = LoggedCall::with(command, |word| self.without_credentials(word));
        run_within(command, FETCH_DEADLINE).map(drop)
    }

    /// Makes `directory`, which is doublecheck's alone, hold the branch's tip and nothing else.
    pub fn check_out(&self, directory: &Path, env: &Environment) -> Result<()> {
        let source = self
            .branch
            .as_ref()
            .map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"));
        let git = self.fetch(directory, &[&format!("+{source}:{FETCHED}")], env)?;
        switch_to(&git, FETCHED)
    }

    /// Like [`Self::check_out`], for a tag, a branch or a commit. Says whether it is a branch.
    pub fn check_out_revision(
        &self,
        directory: &Path,
        revision: &str,
        env: &Environment,
    ) -> Result<bool> {
        let is_id = revision.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id && revision.len() == 40 {
            let git = self.fetch(directory, &[&format!("+{revision}:{FETCHED}")], env)?;
            return switch_to(&git, FETCHED).and(Ok(false));
        }
        // A server cannot be asked for the start of an id.
        let all = ["+refs/heads/*:refs/remotes/*", "+refs/tags/*:refs/tags/*"];
        let git = self.fetch(directory, &all, env)?;
        let names = [
            (format!("refs/tags/{revision}"), false),
            (format!("refs/remotes/{revision}"), true),
        ];
        for (name, is_branch) in names
            .into_iter()
            .chain(is_id.then(|| (revision.into(), false)))
        {
            if let Some(commit) = git.commit(&name)? {
                return switch_to(&git, &commit).and(Ok(is_branch));
            }
        }
        Err(hinted(
            format!(
                "`{}` has no tag, branch or commit `{revision}`",
                self.shown()
            ),
            "`git ls-remote` lists its tags and branches",
        ))
    }

    fn fetch(&self, directory: &Path, refspecs: &[&str], env: &Environment) -> Result<Git> {
        // It is there only while the clone is whole, so one that was killed midway is made again.
        let whole = directory.join(WHOLE);
        if files::if_present(fs::remove_file(&whole))?.is_none() {
            files::if_present(fs::remove_dir_all(directory))?;
            fs::create_dir_all(directory)?;
            self.run(as_user(directory, env)?.args(["init", "--quiet", "--template="]))?;
        }
        let mut fetch = as_user(directory, env)?;
        fetch
            .args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"])
            // Without the first, git passes over a shallow source and still exits 0.
            .args(["--update-shallow", "--no-write-fetch-head", "--", &self.url])
            .args(refspecs);
        if let Err(error) = self.run(&mut fetch) {
            // A server that is down is no reason to clone again; a clone that is damaged is.
            if self
                .run(as_user(directory, env)?.args(["fsck", "--connectivity-only"]))
                .is_ok()
                && !directory.join(format!(".git/{FETCHED}.lock")).exists()
            {
                fs::write(&whole, "")?;
            }
            let said = text::one_line(&self.without_credentials(&format!("{error:#}")), 500);
            return Err(hinted(
                format!("cannot fetch `{}`: {said}", self.shown()),
                "make sure that `git ls-remote` can read it without a prompt",
            ));
        }
        let git = Target::open(directory, env)?
            .git
            .context("the fetched folder is not a git repository")?;
        ensure!(
            git.repository().root == directory.canonicalize()?,
            "the fetched folder is not a git repository"
        );
        Ok(git)
    }
}

fn switch_to(git: &Git, commit: &str) -> Result<()> {
    git.run(["checkout", "--quiet", "--force", "--detach", commit])?;
    git.run(["clean", "--quiet", "-ffdx"])?;
    Ok(fs::write(git.repository().root.join(WHOLE), "")?)
}

fn as_user(directory: &Path, env: &Environment) -> Result<Command> {
    let inherited = env
        .variables()
        .filter(|(name, _)| !OF_A_HOOK.iter().any(|ours| name == ours));
    let mut command = Command::new(git::program(env)?);
    command
        .current_dir(directory)
        .env_clear()
        .envs(inherited)
        .envs([("GIT_DIR", ".git"), ("GIT_TERMINAL_PROMPT", "0")]);
    for setting in [
        "core.hooksPath=/dev/null",
        // A reflog would record the command line.
        "core.logAllRefUpdates=false",
        "gc.autoDetach=false",
        "maintenance.autoDetach=false",
    ] {
        command.args(["-c", setting]);
    }
    Ok(command)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_fetch_from_a_silent_server_is_killed_at_its_deadline() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("git://{}/a", server.local_addr().unwrap());
        let mut git = Command::new("git");
        git.args(["ls-remote", &url])
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        let error = run_within(&mut git, Duration::from_secs(1)).unwrap_err();
        assert_eq!(error.to_string(), "it took more than 1s");

        // A git that lived on would keep its connection open. A slow one never made it.
        server.set_nonblocking(true).unwrap();
        if let Ok((mut connection, _)) = server.accept() {
            connection.set_nonblocking(false).unwrap();
            connection
                .set_read_timeout(Some(Duration::from_secs(120)))
                .unwrap();
            connection.read_to_end(&mut Vec::new()).unwrap();
        }
    }

    #[test]
    fn a_url_is_shown_without_its_credentials() {
        for (url, shown) in [
            (
                "https://me:pass@h.example/a/b.git",
                "https://h.example/a/b.git",
            ),
            ("https://me:p/a@ss@h.example/a", "https://h.example/a"),
            ("https://token@h.example/a", "https://h.example/a"),
            ("https://h.example/a@b", "https://h.example/a@b"),
            ("git@h.example:a/b", "git@h.example:a/b"),
        ] {
            let remote = Remote {
                url: url.into(),
                branch: None,
            };
            assert_eq!(remote.shown(), shown);
        }
    }
}

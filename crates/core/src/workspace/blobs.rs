//! Reads files' content from git's objects. What a partial clone lacks is never fetched, since its
//! config names the program that would do that.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::files;
use super::git::{Git, LoggedCall, stdout};
use crate::types::hinted;

pub(super) const FETCH_BLOBS: &str = "in a partial clone, run `git diff --stat BASE...` first, which fetches the old files, or clone without `--filter`";

pub(super) enum Blob {
    Bytes(Vec<u8>),
    TooLarge,
    Missing,
}

impl Git {
    /// `None` if the blob is larger than `limit`.
    pub fn read_blob(&self, id: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let mut command = self.command(["cat-file", "blob", id]);
        let _call = LoggedCall::of(&command);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run git")?;
        let content = files::read_limited(child.stdout.take().context("stdout is piped")?, limit);
        let output = child.wait_with_output()?;
        match content {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Ok(None),
            _ if !output.status.success() && self.checkout.partial => Err(hinted(
                format!("git lacks the blob `{id}`, which holds a version of a file"),
                FETCH_BLOBS,
            )),
            content => stdout(&command, output).and(Ok(Some(content?))),
        }
    }

    /// Calls `each` with every index of `ids` and its blob, so that only one is held at a time.
    pub(super) fn read_blobs(
        &self,
        ids: &[&str],
        limit: u64,
        mut each: impl FnMut(usize, Blob),
    ) -> Result<()> {
        self.stream_blobs(ids, |index, blob| {
            let blob = match blob {
                None => Blob::Missing,
                Some((size, _)) if size > limit => Blob::TooLarge,
                Some((_, content)) => Blob::Bytes(files::read_limited(content, limit)?),
            };
            each(index, blob);
            Ok(())
        })
    }

    /// The same for blobs of any size: `each` gets the size and the content, unless git lacks it.
    pub(super) fn stream_blobs(
        &self,
        ids: &[&str],
        mut each: impl FnMut(usize, Option<(u64, &mut dyn Read)>) -> Result<()>,
    ) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let held = self.held(ids)?;
        let input = lines(ids.iter().filter(|id| held.contains(*id)));
        let mut command = self.command(["cat-file", "--batch", "--buffer"]);
        let _call = LoggedCall::of(&command);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot run git")?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut questions, answers) = pipes.context("both ends are piped")?;
        std::thread::scope(|scope| {
            // If git stops reading, its exit status tells why.
            scope.spawn(move || questions.write_all(&input));
            let ended = scope.spawn(|| child.wait_with_output());
            let mut answers = BufReader::new(answers);
            let read = ids.iter().enumerate().try_for_each(|(index, id)| {
                let size = held.contains(id).then(|| next_size(&mut answers));
                let Some(size) = size.transpose()?.flatten() else {
                    return each(index, None);
                };
                let mut content = (&mut answers).take(size);
                each(index, Some((size, &mut content)))?;
                io::copy(&mut content, &mut io::sink())?;
                ensure!(answers.skip_until(b'\n')? == 1, "git cut a blob short");
                Ok(())
            });
            drop(answers);
            let output = ended.join().expect("waiting for git does not panic")?;
            // When `each` fails, git dies of the closed pipe and has nothing to say.
            match output.stderr.is_empty() {
                true => read.and(stdout(&command, output).map(drop)),
                false => stdout(&command, output).and(read),
            }
        })
    }

    /// Leaves out the blobs that a partial clone lacks, at which an older `cat-file` dies.
    fn held<'a>(&self, ids: &[&'a str]) -> Result<HashSet<&'a str>> {
        let mut held: HashSet<_> = ids.iter().copied().collect();
        if self.checkout.partial {
            let command = self.command([
                "rev-list",
                "--objects",
                "--no-object-names",
                "--missing=allow-any",
                "--ignore-missing",
                "--stdin",
            ]);
            let listed = String::from_utf8(Self::finish(command, &lines(ids))?)?;
            let listed: HashSet<_> = listed.lines().collect();
            held.retain(|id| listed.contains(id));
        }
        Ok(held)
    }
}

fn lines<'a>(ids: impl IntoIterator<Item = &'a &'a str>) -> Vec<u8> {
    String::from_iter(ids.into_iter().flat_map(|id| [*id, "\n"])).into()
}

/// Reads `ID missing`, or the `ID TYPE SIZE` that comes before a blob's content.
fn next_size(answers: &mut impl BufRead) -> Result<Option<u64>> {
    let mut header = String::new();
    answers.read_line(&mut header)?;
    match header.trim_end().rsplit(' ').next() {
        Some("missing") => Ok(None),
        last => (last.and_then(|size| size.parse().ok()).map(Some))
            .context("git gave no size for a blob"),
    }
}

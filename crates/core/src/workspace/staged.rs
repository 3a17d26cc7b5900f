//! The target as git's index has it: what the next commit would hold.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};

use super::git::records;
use super::listing::FileListing;
use super::tree::blob_id;
use super::{Git, Overlay, Repository, Target, Tree};
use crate::types::text::one_line;
use crate::types::{Environment, hinted};

impl Target {
    /// This target with git set to the index that is being committed. For `git commit -a` and
    /// `git commit PATH`, that is a temporary one, which git names to its hooks.
    pub fn with_commit_index(mut self, env: &Environment) -> Result<Self> {
        let Some(git) = &mut self.git else {
            bail!(hinted(
                "`--staged` needs the target to be in a git repository",
                "leave it out to inspect every file"
            ));
        };
        if let Some(index) = named_index(git.repository(), env)? {
            git.index = index;
        }
        Ok(self)
    }

    /// This target with the index's files, and nothing that is unstaged or untracked.
    pub fn staged(&self, env: &Environment) -> Result<Self> {
        let target = self.on_disk().with_commit_index(env)?;
        let git = target.git.as_ref().expect("it has an index");
        let began = SystemTime::now();
        let listing = FileListing::of_tracked(git)?;
        ensure!(
            listing.unmerged.is_empty(),
            hinted(
                format!(
                    "the index has unmerged files: {}",
                    one_line(&Vec::from_iter(listing.unmerged.clone()).join(", "), 400)
                ),
                "resolve the conflicts and `git add` the files"
            )
        );
        let (on_disk, unstaged) = Tree::from_listing(&target, listing, |_, _| false)?;
        let mut differing = on_disk.differing_from_index(&unstaged);
        let empty = blob_id(git.checkout.sha256, 0, std::io::empty())?;
        // `git add -N` enters a file as an empty one, which no commit gets.
        if differing.values().flatten().any(|it| it.id == empty) {
            let real = committable(git)?;
            for (path, entry) in &mut differing {
                entry.take_if(|_| !real.contains(path));
            }
        }
        let stored = differing.values().flatten().cloned().collect();
        let tree = on_disk.with(differing);
        Ok(target.under(Overlay::from_git(&target, tree, stored, began, env)?))
    }
}

/// `GIT_INDEX_FILE`, unless it is about another repository, as in a hook that looks at a neighbour.
fn named_index(repository: &Repository, env: &Environment) -> Result<Option<PathBuf>> {
    let Some(named) = env.path("GIT_INDEX_FILE") else {
        return Ok(None);
    };
    let meant = match env.path("GIT_DIR") {
        Some(git_dir) => git_dir.canonicalize().ok(),
        None => Repository::find(&Path::new(".").canonicalize()?, env)?.map(|it| it.git_dir),
    };
    // git reads a relative one from the top of the working tree.
    let index = repository.root.join(named);
    let folder = index.parent().and_then(|it| it.canonicalize().ok());
    let is_ours = match folder.filter(|folder| folder.join("HEAD").is_file()) {
        Some(git_dir) => git_dir == repository.git_dir,
        None => meant.is_some_and(|git_dir| git_dir == repository.git_dir),
    };
    // git would take it for an empty one. The usual index is missing until a file is added.
    ensure!(
        !is_ours || index.is_file() || index.ends_with("index"),
        hinted(
            format!("the index `{}` does not exist", index.display()),
            "unset GIT_INDEX_FILE"
        )
    );
    Ok((is_ours && index.is_file()).then_some(index))
}

/// The paths of the index, less those that are only meant to be added.
fn committable(git: &Git) -> Result<HashSet<String>> {
    let listing = git.run([
        "diff-index",
        "-z",
        "--cached",
        "--name-only",
        "--relative",
        "--ita-invisible-in-index",
        git.empty_tree(),
        "--",
    ])?;
    let paths = records(&listing).map(|path| String::from_utf8_lossy(path).into_owned());
    Ok(paths.collect())
}

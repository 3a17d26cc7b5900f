//! A repository of the copy's own, for tests that ask git. It borrows the real one's objects, and
//! nothing that is done in it reaches the real one.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;

use crate::project::Project;
use doublecheck_core::workspace::{Git, Repository};

/// `top` stands for the top of the working tree.
pub fn make(top: &Path, project: &Project, git: &Git, head: Option<&str>) -> Result<()> {
    let (real, dot_git) = (git.repository(), top.join(".git"));
    fs::create_dir_all(dot_git.join("objects/info"))?;
    fs::create_dir(dot_git.join("refs"))?;
    fs::create_dir(dot_git.join("info"))?;
    fs::write(
        dot_git.join("objects/info/alternates"),
        real.common_dir
            .join("objects")
            .as_os_str()
            .as_encoded_bytes(),
    )?;
    let refs = git.run(["for-each-ref", "--format=%(objectname) %(refname)"])?;
    fs::write(dot_git.join("packed-refs"), refs)?;
    for name in ["shallow", "info/exclude"] {
        if real.common_dir.join(name).is_file() {
            fs::copy(real.common_dir.join(name), dot_git.join(name))?;
        }
    }
    if git.ask(["rev-parse", "--show-object-format"])?.as_deref() == Some("sha256") {
        let config = "[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n";
        fs::write(dot_git.join("config"), config)?;
    }
    let branch = git.ask(["symbolic-ref", "-q", "HEAD"])?;
    let checked_out = branch.map(|branch| format!("ref: {branch}"));
    let checked_out = checked_out.as_deref().or(head);
    fs::write(
        dot_git.join("HEAD"),
        checked_out.unwrap_or("ref: refs/heads/main"),
    )?;
    if let Some(head) = head {
        let repository = Repository {
            root: top.into(),
            git_dir: dot_git.clone(),
            common_dir: dot_git,
        };
        let git = Git::new(&project.env, repository, top)?;
        git.run(["update-ref", "HEAD", head])?;
        git.run(["read-tree", head])?;
    }

    // A project in a subfolder may need its neighbours.
    for folder in project.root.ancestors().skip(1) {
        let Ok(inside) = folder.strip_prefix(&real.root) else {
            break;
        };
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let place = top.join(inside).join(entry.file_name());
            if place.symlink_metadata().is_err() {
                symlink(entry.path(), place)?;
            }
        }
    }
    Ok(())
}

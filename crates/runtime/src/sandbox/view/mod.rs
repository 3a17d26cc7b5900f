//! What a guest sees of the target: the live tree at its real path, less what it must not read.
//! The host works this out once per run, and every backend lays the same list over its root.

mod git;
mod hidden;
mod layer;
mod overlay;
mod secrets;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use doublecheck_guest::layout;

pub use self::layer::{Changes, PrivateLayer};
pub use self::secrets::Secrets;
use super::Toolchains;
use doublecheck_core::types::{Environment, hinted};
use doublecheck_core::workspace::config::Settings;
use doublecheck_core::workspace::{EntryKind, Layers, STATE_DIR, Target, Tree};

/// bubblewrap takes 9,000 arguments, and slows down long before.
const MAX_MOUNTS: usize = 2000;
const LANDMARKS: usize = 16;

/// Later mounts lie over earlier ones. All are read-only.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mount {
    /// The host's file or directory, at its own path.
    Bind(PathBuf),
    /// At the first path, the host's directory that has the second.
    Substitute(PathBuf, PathBuf),
    /// An empty directory, but for later mounts inside it.
    Blank(PathBuf),
    /// In place of a file, something that cannot be read.
    Hide(PathBuf),
    /// A file of our own making, inside a [`Mount::Blank`] or where the guest has nothing else.
    Text(PathBuf, Vec<u8>),
}

/// What a guest sees of the host, with the secrets masked.
#[derive(Debug, Default)]
pub struct View {
    pub target: PathBuf,
    pub mounts: Vec<Mount>,
    /// A few project files, by which to tell that a guest sees this very tree.
    pub landmarks: Vec<String>,
    /// For a target with an overlay, the copies that its mounts need.
    pub(super) layers: Option<Layers>,
    /// Set if guests can write in the target.
    pub(crate) private: Option<PrivateLayer>,
}

impl View {
    /// Refuses a target that would cover what every guest needs.
    pub fn admit(target: &Path) -> Result<()> {
        let needed = layout::WRITABLE
            .into_iter()
            .chain(["/proc", "/usr", "/etc"]);
        if target.starts_with(layout::ROOT)
            || needed
                .into_iter()
                .any(|path| Path::new(path).starts_with(target))
        {
            let message = format!(
                "`{}` cannot be a target: the sandbox needs that path for itself",
                target.display()
            );
            return Err(hinted(
                message,
                "name the project's own directory with `--target`",
            ));
        }
        Ok(())
    }

    /// For a job that is about no project.
    pub fn empty() -> Self {
        Self {
            target: layout::SCRATCH.into(),
            ..Self::default()
        }
    }

    /// For a job that may look at a project, outside any run of its checks.
    pub fn of_project(target: &Target, settings: &Settings, env: &Environment) -> Result<Self> {
        Self::admit(&target.root)?;
        let (tree, secrets) = Self::project_files(target, settings, env)?;
        Self::of(target, &tree, &secrets, &settings.mounts, env)
    }

    /// The project's files that a guest may read, and what hides the rest.
    pub fn project_files(
        target: &Target,
        settings: &Settings,
        env: &Environment,
    ) -> Result<(Tree, Secrets)> {
        let secrets = Secrets::new(
            &target.root,
            &settings.hide,
            &settings.unhide,
            &target.root.join(STATE_DIR),
            env,
        )?;
        Ok((
            Tree::read(target, |path, tracked| secrets.hides(path, tracked))?,
            secrets,
        ))
    }

    /// The mounts whose paths are still there. The target is live, and a socket or an old run that
    /// has gone since could not be mounted over, which would keep every later guest from starting.
    pub fn current_mounts(&self) -> impl Iterator<Item = &Mount> {
        let stands = |mount: &&Mount| match mount {
            Mount::Text(path, _) => path.parent().is_some_and(Path::exists),
            // Without the target itself, the start must fail.
            other => other.path() == self.target || other.path().exists(),
        };
        self.mounts.iter().filter(stands)
    }

    /// Whether a guest can read what is at this real path in the target.
    pub fn shows(&self, path: &Path) -> bool {
        let in_git_dir = path
            .strip_prefix(&self.target)
            .map_or(true, |inside| inside.iter().any(|part| part == ".git"));
        let masks = |mount: &Mount| {
            !matches!(mount, Mount::Bind(_) | Mount::Substitute(..))
                && mount.path().starts_with(&self.target)
                && path.starts_with(mount.path())
        };
        !in_git_dir
            && !self.mounts.iter().any(masks)
            && (self.layers.is_none() || self.layers_hold(path))
    }

    /// `toolchains` are what the user mounts.
    pub fn of(
        target: &Target,
        tree: &Tree,
        secrets: &Secrets,
        toolchains: &[PathBuf],
        env: &Environment,
    ) -> Result<Self> {
        if let Some(layers) = Layers::of(target, tree, env)? {
            let toolchains = Toolchains::new(toolchains, env)?;
            return Self::of_layers(target, tree, layers, secrets, &toolchains, env)?
                .within_limit();
        }
        let found = secrets.search(&target.root, &target.root, tree);
        let mut mounts = vec![Mount::Bind(target.root.clone())];
        mounts.extend(git::mounts(target, &found.git_dirs, env)?);
        mounts.extend(found.masks);
        Self {
            target: target.root.clone(),
            mounts,
            landmarks: landmarks(target, tree),
            layers: None,
            private: None,
        }
        .within_limit()
    }

    fn within_limit(self) -> Result<Self> {
        let mounts = &self.mounts;
        ensure!(
            mounts.len() <= MAX_MOUNTS,
            hinted(
                format!(
                    "the target holds more than {MAX_MOUNTS} files to hide, such as `{}`",
                    mounts[MAX_MOUNTS].path().display()
                ),
                "list their folder under `hide` in doublecheck.toml, or under `unhide` in your own config",
            )
        );
        Ok(self)
    }
}

/// Of an overlay, only files that a guest finds with the size and time that they have on disk.
fn landmarks(target: &Target, tree: &Tree) -> Vec<String> {
    let step = tree.entries().len().div_ceil(LANDMARKS).max(1);
    let files = tree.entries().iter().step_by(step).filter(|entry| {
        let overlay = target.overlay.as_ref();
        overlay.is_none_or(|it| entry.kind != EntryKind::Link && !it.stores(&entry.path))
    });
    files
        .map(|entry| target.root.join(&entry.path).to_string_lossy().into_owned())
        .collect()
}

/// The guest's only user, whom programs look up by number.
pub fn accounts(uid: u32, gid: u32) -> [Mount; 2] {
    [
        Mount::Text(
            "/etc/passwd".into(),
            format!("agent:x:{uid}:{gid}::{}:/bin/bash\n", layout::HOME).into(),
        ),
        Mount::Text("/etc/group".into(), format!("agent:x:{gid}:\n").into()),
    ]
}

impl Mount {
    pub fn path(&self) -> &Path {
        let (Self::Bind(path)
        | Self::Substitute(path, _)
        | Self::Blank(path)
        | Self::Hide(path)
        | Self::Text(path, _)) = self;
        path
    }
}

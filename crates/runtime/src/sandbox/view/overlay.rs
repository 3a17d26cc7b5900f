//! The view of a target that has an overlay. What is not among the project's files is not there
//! at all, but for a toolchain that the user mounts from inside the target.

use std::path::Path;

use anyhow::Result;

use super::{Mount, Secrets, Toolchains, View, git, landmarks};
use doublecheck_core::types::Environment;
use doublecheck_core::workspace::{Layer, Layers, Target, Tree};

impl View {
    pub(super) fn of_layers(
        target: &Target,
        tree: &Tree,
        layers: Layers,
        secrets: &Secrets,
        toolchains: &Toolchains,
        env: &Environment,
    ) -> Result<Self> {
        let mount = |layer: &Layer| match layer {
            Layer::Disk(path) => Mount::Bind(path.clone()),
            Layer::Rebuilt { path, copy } => Mount::Substitute(path.clone(), copy.clone()),
        };
        let mut mounts = Vec::from_iter(layers.list.iter().map(mount));
        let (mut masks, mut git_dirs) = (Vec::new(), Vec::new());
        let mut places = Vec::from_iter(toolchains.iter().map(|it| &it.real));
        places.sort();
        places.dedup_by(|later, earlier| later.starts_with(&**earlier));
        for place in places {
            let inside = place.strip_prefix(&target.root).ok().and_then(Path::to_str);
            let is_absent = |path: &str| {
                !target.locate(path).exists()
                    && !secrets.hides(path, false)
                    && !secrets.hides(&format!("{path}/\0"), false)
            };
            if inside.is_some_and(is_absent) {
                layers.make_room(place)?;
                mounts.push(Mount::Bind(place.clone()));
                let found = secrets.search(&target.root, place, tree);
                masks.extend(
                    found
                        .masks
                        .into_iter()
                        .filter(|it| it.path().starts_with(place)),
                );
                git_dirs.extend(found.git_dirs);
            }
        }
        for mount in git::mounts(target, &git_dirs, env)? {
            if mount.path().is_dir() {
                layers.make_room(mount.path())?;
            }
            mounts.push(mount);
        }
        mounts.extend(masks);
        Ok(Self {
            target: target.root.clone(),
            mounts,
            landmarks: landmarks(target, tree),
            layers: Some(layers),
            private: None,
        })
    }

    /// The mount through which a guest finds this real path.
    pub(in crate::sandbox) fn mount_over(&self, path: &Path) -> Option<&Mount> {
        (self.mounts.iter()).rfind(|mount| path.starts_with(mount.path()))
    }

    pub(super) fn layers_hold(&self, path: &Path) -> bool {
        let source = match self.mount_over(path) {
            Some(Mount::Substitute(place, copy)) => {
                copy.join(path.strip_prefix(place).unwrap_or(path))
            }
            _ => path.to_owned(),
        };
        source.symlink_metadata().is_ok()
    }
}

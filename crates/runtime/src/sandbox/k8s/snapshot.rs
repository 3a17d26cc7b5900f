//! A view as a tar archive, for a guest that cannot mount the host's files.
//!
//! It holds what the view shows and no more. Its paths start with the number of a root, and each
//! root is one volume of the pod.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use tar::{EntryType, Header};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::sandbox::view::{Mount, View};
use doublecheck_core::types::hinted;
use doublecheck_core::workspace::files;

/// A sweep has many views, and each snapshot takes room on the host's disk.
const MAX_KEPT: usize = 8;
const CHUNK_BYTES: u64 = 256 << 10;
/// What a file may take on a node beyond its content.
const ENTRY_BYTES: u64 = 8 << 10;

/// A view's files, packed to be sent to a pod.
pub struct ViewArchive {
    /// The directories that hold all of it, at their real paths.
    pub roots: Vec<String>,
    /// If the view is writable.
    pub layer: Option<LayerVolume>,
    pub bytes: u64,
    /// Enough to unpack it in.
    pub room_bytes: u64,
    /// It has no name, so nothing is left however the process ends.
    file: File,
}

/// A private layer, and where the target that it stands in for is in the archive.
pub struct LayerVolume {
    pub target: String,
    pub bytes: u64,
    /// The number of the root that holds the target.
    pub root: usize,
    /// The target's path in that root.
    pub inside: String,
}

type ArchiveSlot = Arc<OnceCell<Arc<ViewArchive>>>;

/// The snapshots of the views that were used last.
#[derive(Default)]
pub struct ViewArchives(Mutex<VecDeque<(Weak<View>, ArchiveSlot)>>);

impl ViewArchives {
    pub async fn of(&self, view: &Arc<View>, max_bytes: u64) -> Result<Arc<ViewArchive>> {
        let (slot, view) = (self.slot(view), view.clone());
        let take = async || {
            spawn_blocking(move || ViewArchive::take(&view, max_bytes).map(Arc::new)).await?
        };
        slot.get_or_try_init(take).await.cloned()
    }

    fn slot(&self, view: &Arc<View>) -> ArchiveSlot {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let view = Arc::downgrade(view);
        kept.retain(|(view, _)| view.strong_count() > 0);
        let found = kept.iter().position(|(other, _)| other.ptr_eq(&view));
        let (_, slot) = found
            .and_then(|index| kept.remove(index))
            .unwrap_or_default();
        kept.push_front((view, slot.clone()));
        kept.truncate(MAX_KEPT);
        slot
    }
}

impl ViewArchive {
    fn take(view: &View, max_bytes: u64) -> Result<Self> {
        let mounts = uncovered(view);
        let roots = roots(&mounts)?;
        let file =
            tempfile::tempfile().context("cannot make a file for the pod's copy of the target")?;
        let mut packer = Packer {
            archive: tar::Builder::new(BufWriter::new(file)),
            roots: &roots,
            base: view.layer_bytes().map(|_| &*view.target),
            entries: 0,
            bytes: 0,
            max_bytes,
        };
        for mount in mounts.values() {
            match mount {
                Mount::Bind(path) => packer.tree(path, path, &mounts),
                Mount::Substitute(path, source) => packer.tree(path, source, &mounts),
                Mount::Blank(path) => packer.made_up(path, EntryType::Directory, 0o755, b""),
                Mount::Hide(path) => packer.made_up(path, EntryType::Regular, 0, b""),
                Mount::Text(path, text) => packer.made_up(path, EntryType::Regular, 0o644, text),
            }?;
        }
        let entries = packer.entries;
        let file = packer.archive.into_inner()?.into_inner()?;
        let bytes = file.metadata()?.len();
        let name = |root: &&Path| {
            let name = root.to_str().map(str::to_owned);
            name.with_context(|| {
                format!("a pod cannot mount `{}`: it is not UTF-8", root.display())
            })
        };
        let layer = |bytes| {
            let root = roots.iter().position(|it| view.target.starts_with(it));
            let root = root.context("the target is in no volume")?;
            anyhow::Ok(LayerVolume {
                target: name(&view.target.as_path())?,
                bytes,
                root,
                inside: name(&view.target.strip_prefix(roots[root])?)?,
            })
        };
        Ok(Self {
            layer: view.layer_bytes().map(layer).transpose()?,
            roots: roots.iter().map(name).collect::<Result<_>>()?,
            bytes,
            room_bytes: bytes + entries * ENTRY_BYTES + (16 << 20),
            file,
        })
    }

    pub async fn send(self: &Arc<Self>, to: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        for offset in (0..self.bytes).step_by(CHUNK_BYTES as usize) {
            let snapshot = self.clone();
            let read = move || {
                let mut chunk = vec![0; (snapshot.bytes - offset).min(CHUNK_BYTES) as usize];
                snapshot
                    .file
                    .read_exact_at(&mut chunk, offset)
                    .map(|()| chunk)
            };
            to.write_all(&spawn_blocking(read).await??).await?;
        }
        Ok(())
    }
}

/// The mounts that no later one covers, each directory before what is in it.
fn uncovered(view: &View) -> BTreeMap<&Path, &Mount> {
    let mut mounts = BTreeMap::<&Path, &Mount>::new();
    for mount in view.current_mounts() {
        // A path sorts right before all that is below it.
        let from_here = mounts.range(mount.path()..).map(|(earlier, _)| *earlier);
        let covered: Vec<_> = from_here
            .take_while(|earlier| earlier.starts_with(mount.path()))
            .filter(|earlier| *earlier != view.target)
            .collect();
        for earlier in covered {
            mounts.remove(earlier);
        }
        mounts.insert(mount.path(), mount);
    }
    mounts
}

fn roots<'a>(mounts: &BTreeMap<&'a Path, &Mount>) -> Result<Vec<&'a Path>> {
    let directory = |(path, mount): (&&'a Path, &&Mount)| match mount {
        Mount::Blank(_) | Mount::Substitute(..) => Some(*path),
        Mount::Bind(_) if path.is_dir() => Some(*path),
        // A volume cannot be a file.
        _ => path.parent(),
    };
    let mut roots: Vec<_> = mounts.iter().filter_map(directory).collect();
    roots.sort();
    roots.dedup_by(|later, earlier| later.starts_with(earlier));
    roots.iter().try_for_each(|root| View::admit(root))?;
    Ok(roots)
}

struct Packer<'a> {
    archive: tar::Builder<BufWriter<File>>,
    roots: &'a [&'a Path],
    /// The target, if it has a volume of its own.
    base: Option<&'a Path>,
    entries: u64,
    bytes: u64,
    max_bytes: u64,
}

impl Packer<'_> {
    /// All below `source` as if it were at `top`, but for what has a mount of its own.
    fn tree(&mut self, top: &Path, source: &Path, mounts: &BTreeMap<&Path, &Mount>) -> Result<()> {
        let metadata = Some(source.symlink_metadata()?);
        let mut pending = vec![(top.to_owned(), source.to_owned(), metadata)];
        while let Some((path, source, metadata)) = pending.pop() {
            // The target is live, so anything may have gone since it was listed.
            let Some(metadata) = metadata else { continue };
            let failed = || {
                format!(
                    "cannot put `{}` in the pod's copy of the target",
                    path.display()
                )
            };
            let children = self.entry(&path, &source, &metadata).with_context(failed)?;
            for child in children.into_iter().flatten() {
                let Some(child) = if_in_reach(child).with_context(failed)? else {
                    continue;
                };
                let place = path.join(child.file_name());
                if !mounts.contains_key(&*place) {
                    let metadata = if_in_reach(child.metadata()).with_context(failed)?;
                    pending.push((place, child.path(), metadata));
                }
            }
        }
        Ok(())
    }

    /// Adds one entry, and lists it if it is a directory. Sockets and devices are left out.
    fn entry(
        &mut self,
        path: &Path,
        source: &Path,
        metadata: &Metadata,
    ) -> Result<Option<fs::ReadDir>> {
        // The guest's user owns it all, and may read whatever the host's could.
        let stamped = |kind, owner: u32| {
            let mut header = header(kind, metadata.mode() & 0o777 | owner);
            header.set_mtime(metadata.mtime().max(0) as u64);
            header
        };
        if metadata.is_dir() {
            self.append(path, stamped(EntryType::Directory, 0o700), b"")?;
            return Ok(if_in_reach(fs::read_dir(source))?);
        }
        if metadata.is_symlink() {
            if let Some(to) = files::if_present(fs::read_link(source))? {
                let name = self.admit(path, 0)?;
                self.archive
                    .append_link(&mut stamped(EntryType::Symlink, 0), name, to)?;
            }
        } else if metadata.is_file() {
            // It may have become a link or a FIFO since it was looked at.
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            match rustix::fs::open(source, flags, Mode::empty()) {
                Ok(file) => self.file(path, stamped(EntryType::Regular, 0o400), file.into())?,
                Err(Errno::NOENT | Errno::LOOP) => {}
                Err(Errno::ACCESS) => self.made_up(path, EntryType::Regular, 0, b"")?,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }

    fn file(&mut self, path: &Path, mut header: Header, file: File) -> Result<()> {
        let size = file.metadata()?.len();
        let name = self.admit(path, size)?;
        // The header gets the size that was read, since the file may shrink meanwhile.
        let mut entry = self.archive.append_writer(&mut header, name)?;
        io::copy(&mut file.take(size), &mut entry)?;
        Ok(entry.finish()?)
    }

    fn made_up(&mut self, path: &Path, kind: EntryType, mode: u32, content: &[u8]) -> Result<()> {
        self.append(path, header(kind, mode), content)
    }

    fn append(&mut self, path: &Path, mut header: Header, content: &[u8]) -> Result<()> {
        // A root is its volume, which is there already and is not the guest's to change.
        if self.roots.contains(&path) || self.base == Some(path) {
            return Ok(());
        }
        let name = self.admit(path, content.len() as u64)?;
        header.set_size(content.len() as u64);
        Ok(self.archive.append_data(&mut header, name, content)?)
    }

    /// Counts an entry against the limit, and gives its name in the archive.
    fn admit(&mut self, path: &Path, size: u64) -> Result<PathBuf> {
        self.entries += 1;
        self.bytes += 512 + size.next_multiple_of(512);
        ensure!(
            self.bytes <= self.max_bytes,
            hinted(
                format!(
                    "it would be larger than the limit of {}",
                    ByteSize(self.max_bytes)
                ),
                "list build output and data under `hide` in doublecheck.toml, or raise DOUBLECHECK_K8S_MAX_SNAPSHOT",
            )
        );
        let inside = |(number, root): (usize, &&Path)| {
            Some(Path::new(&number.to_string()).join(path.strip_prefix(root).ok()?))
        };
        let name = self.roots.iter().enumerate().find_map(inside);
        Ok(name.expect("every mount is in a root"))
    }
}

/// `None` for what has gone, or is closed to this user.
fn if_in_reach<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        other => files::if_present(other),
    }
}

fn header(kind: EntryType, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(0);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[tokio::test]
    async fn a_snapshot_holds_what_the_view_shows_and_no_byte_more() {
        let temporary = tempfile::tempdir().unwrap();
        let target = temporary.path().join("target");
        let long = format!("{}/{}", "d".repeat(200), "f".repeat(200));
        for (path, content) in [
            ("run.sh", "shown"),
            (&long, "deep"),
            (".env", "SECRET"),
            (".git/config", "SECRET"),
            (".git/logs/HEAD", "SECRET"),
            (".git/HEAD", "head"),
            ("../neighbour", "SECRET"),
        ] {
            let path = target.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        fs::set_permissions(target.join("run.sh"), PermissionsExt::from_mode(0o4750)).unwrap();
        symlink("../neighbour", target.join("link")).unwrap();
        let _socket = std::os::unix::net::UnixListener::bind(target.join("socket")).unwrap();
        let view = Arc::new(View {
            mounts: vec![
                Mount::Bind(target.clone()),
                Mount::Blank(target.join(".git")),
                Mount::Bind(target.join(".git/HEAD")),
                Mount::Text(target.join(".git/config"), b"harmless".into()),
                Mount::Hide(target.join(".env")),
            ],
            target: target.clone(),
            ..View::default()
        });

        let snapshots = ViewArchives::default();
        let refused = snapshots.of(&view, 2048).await.err().unwrap();
        assert!(
            format!("{refused:#}").contains("limit of 2.0 KiB"),
            "{refused:#}"
        );
        let snapshot = snapshots.of(&view, 1 << 20).await.unwrap();
        assert!(Arc::ptr_eq(
            &snapshot,
            &snapshots.of(&view, 1 << 20).await.unwrap()
        ));
        assert_eq!(snapshot.roots, [target.to_str().unwrap()]);
        let mut sent = Vec::new();
        snapshot.send(&mut sent).await.unwrap();
        assert!(!String::from_utf8_lossy(&sent).contains("SECRET"));

        tar::Archive::new(&sent[..])
            .unpack(temporary.path())
            .unwrap();
        let copy = temporary.path().join("0");
        for (path, content) in [
            (&*long, "deep"),
            (".git/HEAD", "head"),
            (".git/config", "harmless"),
        ] {
            assert_eq!(fs::read_to_string(copy.join(path)).unwrap(), content);
        }
        let [ours, theirs] = [&target, &copy].map(|root| root.join("run.sh").metadata().unwrap());
        assert_eq!(
            (theirs.mode() & 0o7777, theirs.mtime()),
            (0o750, ours.mtime())
        );
        assert_eq!(
            fs::read_link(copy.join("link")).unwrap(),
            Path::new("../neighbour")
        );
        assert!(!copy.join("socket").exists() && !copy.join(".git/logs").exists());
    }
}

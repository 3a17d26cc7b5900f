//! Where earlier findings are today: in which file, and at which line.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::check::files::listing::push_row;
use crate::check::files::{Subject, name_some};
use crate::check::judge::fingerprint;
use crate::check::judge::source::SourceText;
use doublecheck_core::types::anchor::Position;
use doublecheck_core::types::life::{self, Placed, short_id};
use doublecheck_core::types::{Finding, Fingerprint};

/// The most code that a prompt shows for one finding.
const MAX_CODE_BYTES: usize = 8000;

/// Follows earlier findings to their present files and lines.
pub struct Places<'a> {
    pub subject: &'a Subject,
    sources: RefCell<HashMap<String, Option<Rc<SourceText>>>>,
    /// From a former path under `--base`, and from the start of a blob id, to the present path.
    renames: OnceCell<HashMap<&'a str, &'a str>>,
    by_id: OnceCell<HashMap<&'a str, &'a str>>,
}

impl<'a> Places<'a> {
    pub fn new(subject: &'a Subject) -> Self {
        Self {
            subject,
            sources: RefCell::default(),
            renames: OnceCell::new(),
            by_id: OnceCell::new(),
        }
    }

    /// Only a project file is read, since what is read here may be sent to a model.
    pub fn source(&self, path: &str) -> Option<Rc<SourceText>> {
        let read = || Some(Rc::new(SourceText::new(self.subject.text(path).ok()?)));
        let mut sources = self.sources.borrow_mut();
        sources.entry(path.into()).or_insert_with(read).clone()
    }

    /// A project file that has this content.
    pub fn file_with(&self, id: &str) -> Option<&'a str> {
        let entries = self.subject.tree.entries().iter();
        let all = || entries.map(|it| (short_id(&it.id), &*it.path)).collect();
        self.by_id.get_or_init(all).get(id).copied()
    }

    /// Whether nothing is at this path, rather than something that cannot be reached.
    pub fn is_gone(&self, path: &str) -> bool {
        let Subject { tree, target, .. } = self.subject;
        // No path outside the target is probed, whatever a baseline says.
        let real = || target.resolve(&target.root.join(path)).ok();
        let is_absent = |real: std::path::PathBuf| {
            real.starts_with(&target.root) && real.try_exists().is_ok_and(|exists| !exists)
        };
        let is_absent = || match target.overlay {
            Some(_) => !target.locate(path).exists() && !tree.is_in_another_repository(path),
            None => real().is_some_and(is_absent),
        };
        tree.get(path).is_none() && !tree.is_sparse(path) && is_absent()
    }

    /// The finding's file, or the one that this was renamed to.
    pub fn path_of<'f>(&self, finding: &'f Finding) -> &'f str
    where
        'a: 'f,
    {
        let renamed = || {
            let changed = self.subject.change.iter().flat_map(|it| it.0.values());
            let all = || {
                changed
                    .filter_map(|it| Some((it.former_path()?, it.path())))
                    .collect()
            };
            let known = self.renames.get_or_init(all).get(&*finding.path).copied();
            known.or_else(|| self.file_with(&finding.basis.as_ref()?.file))
        };
        let heir = self.is_gone(&finding.path).then(renamed).flatten();
        heir.unwrap_or(&finding.path)
    }

    fn position(&self, finding: &Finding, path: &str) -> Option<Position> {
        let (anchor, line) = (finding.anchor.as_ref()?, finding.line?);
        let basis = finding.basis.as_ref();
        Some(
            match basis.is_some_and(|it| it.file == self.subject.id_of(path)) {
                true => Position::Intact {
                    line,
                    support: usize::MAX,
                },
                false => self.source(path)?.outline().follow(anchor, line),
            },
        )
    }

    /// About where the finding is now.
    pub fn line_of(&self, finding: &Finding) -> Option<u32> {
        match self.position(finding, self.path_of(finding)) {
            Some(Position::Intact { line, .. }) => Some(line),
            Some(Position::Edited(lines)) => Some(lines.start().midpoint(*lines.end())),
            Some(Position::Lost) | None => finding.line,
        }
    }

    /// The rows around a line. With no line it is the start of a file, or the names in a folder.
    pub fn code_at(&self, path: &str, line: Option<u32>, context: usize) -> Option<String> {
        let Some(source) = self.source(path) else {
            let below = self.subject.below(path).iter().map(|entry| &entry.path);
            return Some(name_some(below)).filter(|names| !names.is_empty());
        };
        Some(rows_around(&source, line, context))
    }

    /// The same for a finding of this run, which may be about a line that the change deleted.
    pub fn code_of(&self, finding: &Finding, context: usize) -> Option<String> {
        let changed = self.subject.changed(&finding.path);
        match changed.zip(finding.deleted_line) {
            Some((file, line)) => {
                let old = SourceText::new(file.old_text.clone());
                Some(rows_around(&old, Some(line), context))
            }
            None => self.code_at(&finding.path, finding.line, context),
        }
    }

    /// For each of `found`, the index of the earlier finding that it repeats.
    pub fn pair(&self, earlier: &[Finding], found: &[Finding]) -> Vec<Option<usize>> {
        if found.is_empty() {
            return Vec::new();
        }
        let known: HashSet<_> = earlier.iter().map(|finding| &*finding.path).collect();
        let name = |path: &'_ str| path.rsplit('/').next().map(String::from);
        let place = |finding| {
            let path = self.path_of(finding);
            // A file that was renamed and edited is known by its name and the line's neighbours.
            let is_heir = |new: &&Finding| {
                let anchors = finding.anchor.as_ref().zip(new.anchor.as_ref());
                !known.contains(&*new.path)
                    && anchors.is_some_and(|(was, is)| {
                        was == is || was.resembles(is) && name(path) == name(&new.path)
                    })
            };
            let heir = self.is_gone(path).then(|| found.iter().find(is_heir));
            let path = heir.flatten().map_or(path, |new| &new.path);
            Placed {
                position: self.position(finding, path),
                finding,
                path,
            }
        };
        life::pair(&Vec::from_iter(earlier.iter().map(place)), found)
    }

    /// Pairs them, and gives each repeat the fingerprint of what it repeats.
    pub fn adopt(&self, earlier: &[Finding], found: &mut [Finding]) -> Vec<Option<usize>> {
        let pairs = self.pair(earlier, found);
        rename(earlier, found, &pairs, |_| true);
        pairs
    }
}

/// A new finding may have the fingerprint of an earlier one, as when it is a copy of its line that
/// stands above it. It then gets another. Only those that `may_change` are touched.
pub fn rename(
    earlier: &[Finding],
    found: &mut [Finding],
    pairs: &[Option<usize>],
    may_change: impl Fn(usize) -> bool,
) {
    let mut reserved: HashSet<_> = earlier.iter().map(|it| it.fingerprint.clone()).collect();
    let fixed = (0..found.len()).filter(|at| !may_change(*at));
    let fixed: HashSet<_> = fixed.map(|at| found[at].fingerprint.clone()).collect();
    let present: HashSet<_> = found.iter().map(|it| it.fingerprint.clone()).collect();
    for (at, finding) in found
        .iter_mut()
        .enumerate()
        .filter(|(at, _)| may_change(*at))
    {
        match pairs[at].map(|index| &earlier[index].fingerprint) {
            Some(own) if fixed.contains(own) => {}
            Some(own) => finding.fingerprint.clone_from(own),
            None if reserved.contains(&finding.fingerprint) => {
                let mut others = (1..).map(|rank| fingerprint::next(&finding.fingerprint, rank));
                let is_free = |it: &Fingerprint| !reserved.contains(it) && !present.contains(it);
                finding.fingerprint = others.find(is_free).expect("there is no end of them");
                reserved.insert(finding.fingerprint.clone());
            }
            None => {
                _ = finding
                    .former_fingerprint
                    .take_if(|it| reserved.contains(it))
            }
        }
    }
}

fn rows_around(source: &SourceText, line: Option<u32>, context: usize) -> String {
    let centre = line.map_or(context, |line| (line as usize).saturating_sub(1));
    let (mut rows, widest) = (String::new(), MAX_CODE_BYTES / (2 * context + 1));
    for index in centre.saturating_sub(context)..=centre + context {
        let widest = if index == centre {
            MAX_CODE_BYTES
        } else {
            widest
        };
        if let Some(line) = source.line(index) {
            push_row(
                &mut rows,
                index + 1,
                "",
                &line[..line.floor_char_boundary(widest)],
            );
        }
    }
    rows
}

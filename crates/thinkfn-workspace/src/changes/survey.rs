//! The working folder as commands find it: what the sandbox must open or shut, and the state of each file they may change.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use thinkfn_core::rules::Reserved;

use super::Change;
use super::baseline::{Baseline, Known};
use super::watcher::{Suspects, Watcher};
use crate::sandbox::{Access, is_build_folder};
use crate::tree::{Entry, Ignores, Listing, in_parallel, is_generated};
use crate::{Workspace, locked};

/// How far a file system's clock may lag.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub(crate) struct Survey {
    /// By absolute path. As bytes, which compare quickly and needn't be text.
    folders: BTreeMap<OsString, Folder>,
    baseline: Baseline,
    watcher: Watcher,
    /// Whether `folders` is of this run, and not only what the last one left.
    is_current: bool,
    has_news: bool,
    /// Whether something of which there is no copy has gone since the last command began.
    has_lost_unsaved: bool,
    /// When that was.
    command_began: (i64, i64),
    /// The sizes and times of files that may be all that is left of such things.
    only_copies: HashSet<(u64, (i64, i64))>,
}

#[derive(Default, Deserialize, Serialize)]
struct Folder {
    /// In order of name.
    files: Vec<(Vec<u8>, Known)>,
    subfolders: Vec<OsString>,
    is_tracked: bool,
    /// The names of what is ignored in it, in order, and whether losing each would matter.
    #[serde(skip)]
    ignored: Vec<(Vec<u8>, bool)>,
    /// Where the sandbox must treat something in it otherwise than the folder itself.
    #[serde(skip)]
    marks: Vec<(PathBuf, Access)>,
}

struct Visit {
    path: PathBuf,
    outer: Ignores,
    /// An ignored folder isn't: it is only looked through for what must be hidden.
    is_tracked: bool,
    is_writable: bool,
    /// Whether to go into every folder below it, and not only the suspects.
    is_thorough: bool,
}

/// A file's path, and what it was and is.
type Difference = (PathBuf, Option<Known>, Option<Known>);

impl Survey {
    pub(crate) fn open(workspace: &Workspace) -> io::Result<Self> {
        let (baseline, mut folders) = Baseline::open::<BTreeMap<_, _>>(&workspace.options.baseline)?;
        folders.retain(|path: &OsString, _| Path::new(path).starts_with(&workspace.root));
        Ok(Self {
            folders,
            baseline,
            watcher: Watcher::default(),
            is_current: false,
            has_news: false,
            has_lost_unsaved: false,
            command_began: (0, 0),
            only_copies: HashSet::new(),
        })
    }

    /// Takes the files as they are now for the state that later changes are measured from.
    pub(crate) fn catch_up(&mut self, workspace: &Workspace) -> io::Result<()> {
        self.refresh(workspace, &|| workspace.unless_stopped())?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(CLOCK_TICK);
        (self.is_current, self.has_lost_unsaved) = (true, false);
        self.command_began = (now.as_secs() as i64, now.subsec_nanos().into());
        Ok(())
    }

    /// Reports what has changed since the last look. A stop doesn't end this, since undo depends on it.
    pub(crate) fn changes(
        &mut self,
        workspace: &Workspace,
        report: &mut dyn FnMut(Change) -> io::Result<()>,
    ) -> io::Result<()> {
        let (differences, new_folders) = self.refresh(workspace, &|| Ok(()))?;
        // A file that was only moved keeps its size and its time. If undo couldn't put it back, it mustn't remove it.
        let trace = |known: &Known| (known.stamp.size, known.stamp.written);
        let (saved, unsaved): (Vec<&Known>, Vec<_>) = differences
            .iter()
            .flat_map(|(_, before, _)| before)
            .partition(|known| known.is_saved() && !self.only_copies.contains(&trace(known)));
        let (saved, has_lost): (HashSet<_>, _) =
            (saved.into_iter().map(trace).collect(), self.has_lost_unsaved || !unsaved.is_empty());
        let is_unexplained =
            |known: &&Known| has_lost && known.stamp.written < self.command_began && !saved.contains(&trace(known));
        let found: Vec<_> =
            differences.iter().flat_map(|(.., after)| after).filter(is_unexplained).map(trace).collect();
        self.only_copies.extend(found);
        differences.into_iter().try_for_each(|(path, before, after)| {
            let is_new = |folder: &&Path| new_folders.binary_search_by(|new| new.as_path().cmp(folder)).is_ok();
            report(Change {
                new_folders: path.ancestors().skip(1).take_while(is_new).count(),
                is_outside_rules: workspace.enforcer.is_none() && !is_writable(workspace, &path),
                is_only_copy: after.is_some_and(|after| self.only_copies.contains(&trace(&after))),
                path: workspace.inside(&path).into(),
                before: self.baseline.content(before),
                after: self.baseline.content(after),
                ..Change::default()
            })
        })
    }

    pub(crate) fn marks(&self) -> impl Iterator<Item = &(PathBuf, Access)> {
        self.folders.values().flat_map(|folder| &folder.marks)
    }

    /// The files that differ, and the folders that are new, in order.
    fn refresh(
        &mut self,
        workspace: &Workspace,
        may_go_on: &(dyn Fn() -> io::Result<()> + Sync),
    ) -> io::Result<(Vec<Difference>, Vec<PathBuf>)> {
        let suspects = self.watcher.suspects().filter(|_| self.is_current);
        if suspects.as_ref().is_some_and(|suspects| suspects.folders.is_empty()) {
            return Ok(Default::default());
        }
        let top = Visit {
            path: workspace.root.clone(),
            outer: workspace.ignores_around(&workspace.root),
            is_tracked: true,
            is_writable: workspace.rules.writes_all_of(Path::new("")),
            is_thorough: suspects.is_none(),
        };
        let (suspects, visited) = (suspects.unwrap_or_default(), Mutex::new(Ok(Vec::new())));
        let visit = |visit: Visit| match may_go_on().and_then(|()| self.visit(workspace, &visit, &suspects)) {
            Ok((folder, next)) => {
                locked(&visited).iter_mut().zip([(visit.path, folder)]).for_each(|(all, found)| all.push(found));
                next
            }
            Err(error) => {
                *locked(&visited) = Err(error);
                Vec::new()
            }
        };
        in_parallel(top, || &visit);
        let visited = std::mem::replace(&mut *locked(&visited), Ok(Vec::new()));
        let (mut differences, mut new_folders) = (Vec::new(), Vec::new());
        for (path, folder) in visited.inspect_err(|_| self.is_current = false)? {
            new_folders.extend((!self.folders.contains_key(path.as_os_str())).then(|| path.clone()));
            self.replace(&path, Some(folder), &mut differences);
        }
        new_folders.sort_unstable();
        Ok((differences, new_folders))
    }

    fn replace(&mut self, path: &Path, new: Option<Folder>, differences: &mut Vec<Difference>) {
        let (old, nothing) = (self.folders.remove(path.as_os_str()).unwrap_or_default(), Folder::default());
        let now = new.as_ref().unwrap_or(&nothing);
        for gone in old.subfolders.iter().filter(|name| now.subfolders.binary_search(name).is_err()) {
            self.replace(Path::new(gone), None, differences);
        }
        let has_gone = |(name, matters): &(Vec<u8>, bool)| {
            *matters && now.ignored.binary_search_by(|(own, _)| own.cmp(name)).is_err()
        };
        self.has_lost_unsaved |= old.ignored.iter().any(has_gone);
        self.has_news |= old.files != now.files;
        if self.is_current && old.files != now.files {
            let at = |name: &[u8]| path.join(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name));
            let changed =
                now.files.iter().filter(|(name, known)| old.file(name).is_none_or(|old| old.differs_from(known)));
            differences.extend(changed.map(|(name, known)| (at(name), old.file(name).copied(), Some(*known))));
            let removed = old.files.iter().filter(|(name, _)| now.file(name).is_none());
            differences.extend(removed.map(|(name, known)| (at(name), Some(*known), None)));
        }
        self.folders.extend(new.map(|new| (path.into(), new)));
    }

    fn visit(&self, workspace: &Workspace, visit: &Visit, suspects: &Suspects) -> io::Result<(Folder, Vec<Visit>)> {
        if visit.is_tracked {
            self.watcher.watch(&visit.path);
        }
        let old = self.folders.get(visit.path.as_os_str());
        let (mut folder, mut next) = (Folder { is_tracked: visit.is_tracked, ..Folder::default() }, Vec::new());
        let Ok(listing) = Listing::read(&visit.path, &visit.outer) else {
            // A command could make it readable, and nobody has looked for what to hide in it.
            folder.marks.push((visit.path.clone(), Access::None));
            return Ok((folder, next));
        };
        for entry in listing.entries {
            let (is_folder, known) = (entry.kind.is_dir(), old.and_then(|old| old.file(entry.name())));
            let surveyed = is_folder.then(|| self.folders.get(entry.path.as_os_str())).flatten();
            // What was ignored when the run first saw it stays so, and what wasn't doesn't. Otherwise a change to the
            // ignore rules would hide a change to a file, or have an old file taken for a new one.
            let was_ignored =
                old.is_some_and(|old| old.ignored.binary_search_by(|(own, _)| own[..].cmp(entry.name())).is_ok());
            let was_tracked = self.is_current && (known.is_some() || surveyed.is_some_and(|folder| folder.is_tracked));
            let is_tracked = visit.is_tracked && !was_ignored && (!entry.is_ignored || was_tracked);
            if visit.is_tracked && !is_tracked {
                folder.ignored.push((entry.name().into(), !is_folder || !is_made(workspace, &entry.path)));
            }
            let access = access_to(workspace, &entry, visit.is_writable, is_tracked);
            let is_writable = access == Access::Write;
            if access == Access::None || is_writable != visit.is_writable {
                folder.marks.push((entry.path.clone(), access));
            }
            let is_repository = Reserved::name(entry.name()) == Some(Reserved::Repository);
            let is_hidden = access == Access::None;
            if is_repository || (is_hidden && (is_folder || !visit.is_writable || workspace.is_private(&entry.path))) {
                continue;
            } else if is_folder && (is_tracked || may_hold_secrets(workspace, &entry.path)) {
                let is_thorough = visit.is_thorough || surveyed.is_none() || suspects.trees.contains(&entry.path);
                folder.subfolders.push(entry.path.clone().into());
                if is_thorough || suspects.folders.contains(&entry.path) {
                    next.push(Visit {
                        path: entry.path,
                        outer: listing.ignores.clone(),
                        is_tracked,
                        is_writable,
                        is_thorough,
                    });
                }
            } else if is_tracked
                && (entry.kind.is_file() || entry.kind.is_symlink())
                // A protected file may be new, and an unconfined command can change anything.
                && (is_writable || visit.is_writable || workspace.enforcer.is_none())
                && let Ok(about) = entry.found.metadata()
            {
                let is_wanted = (is_writable || visit.is_writable) && !is_hidden;
                folder
                    .files
                    .push((entry.name().into(), self.baseline.look(&entry.path, (&about).into(), known, is_wanted)?));
            }
        }
        Ok((folder, next))
    }
}

impl Drop for Survey {
    fn drop(&mut self) {
        if self.has_news {
            let live =
                self.folders.values().flat_map(|folder| &folder.files).map(|(_, known)| known.saved_bytes()).sum();
            // Without it, the next run only has more to copy.
            let _ = self.baseline.save_index(&self.folders, live);
        }
    }
}

impl Folder {
    fn file(&self, name: &[u8]) -> Option<&Known> {
        self.files.binary_search_by(|(own, _)| own[..].cmp(name)).ok().map(|position| &self.files[position].1)
    }
}

/// What a command may do with something, whose folder it may or may not write in.
fn access_to(workspace: &Workspace, entry: &Entry, is_in_writable: bool, is_tracked: bool) -> Access {
    let (rules, inside, reserved) = (&workspace.rules, workspace.inside(&entry.path), Reserved::name(entry.name()));
    let is_hidden = (reserved.is_some() || rules.has_hiding_rules()) && rules.hides(inside).is_some();
    let is_writable = || match entry.kind.is_dir() {
        _ if is_in_writable => true,
        true => rules.writes_all_of(inside) || (!is_tracked && entry.is_ignored && is_build_folder(&entry.path, rules)),
        false => entry.kind.is_file() && is_writable(workspace, &entry.path),
    };
    match reserved {
        Some(Reserved::Repository) => Access::Read,
        _ if is_hidden || workspace.is_private(&entry.path) => Access::None,
        _ if !rules.protects(inside) && is_writable() => Access::Write,
        _ => Access::Read,
    }
}

fn is_writable(workspace: &Workspace, file: &Path) -> bool {
    workspace.rules.may_write(workspace.inside(file))
}

/// Packages and build products are full of test keys, and are looked through only for what a rule names.
fn may_hold_secrets(workspace: &Workspace, folder: &Path) -> bool {
    workspace.enforcer.is_some() && (workspace.rules.has_hiding_rules() || !is_made(workspace, folder))
}

fn is_made(workspace: &Workspace, folder: &Path) -> bool {
    is_generated(folder) || is_build_folder(folder, &workspace.rules)
}

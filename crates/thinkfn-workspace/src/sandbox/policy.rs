//! What one command may do, in terms that every enforcer has.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

/// The devices that a command may use. All others are out of reach, since root could otherwise write to the disk.
pub(super) const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Access {
    None,
    Read,
    Write,
}

/// The whole machine may be read, but for these exceptions. Each holds for all below its path, up to the next.
#[derive(Default)]
pub(super) struct Policy {
    pub(super) paths: BTreeMap<PathBuf, Access>,
    pub(super) has_network: bool,
    /// A hidden folder looks empty, so that tools that look into every folder go on working. These can't be entered at
    /// all, because git would commit their files as deleted.
    pub(super) sealed: Vec<PathBuf>,
}

impl Policy {
    /// Adds an exception for a path that exists. Nothing that is hidden is opened again, and a link grants nothing.
    pub(super) fn set(&mut self, path: &Path, access: Access) {
        let Ok(real) = path.canonicalize() else { return };
        if self.access(&real) != Access::None && (access != Access::Write || real == path) {
            if access == Access::None {
                for covered in self.below(&real).map(|(path, _)| path.clone()).collect::<Vec<_>>() {
                    self.paths.remove(&covered);
                }
            }
            self.paths.insert(real, access);
        }
    }

    pub(super) fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|path| self.paths.get(path).copied()).unwrap_or(Access::Read)
    }

    /// The exceptions strictly below a path.
    pub(super) fn below<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Access)> {
        let after = self.paths.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
        after.take_while(move |(own, _)| own.starts_with(path))
    }

    /// The writable folders that hold an exception. Renaming one would carry a file away from the rule that names it.
    pub(super) fn fixed_folders(&self) -> impl Iterator<Item = &Path> {
        let guarded = self.paths.iter().filter(|(_, access)| **access != Access::Write);
        guarded.flat_map(|(path, _)| path.ancestors().skip(1)).filter(|folder| self.access(folder) == Access::Write)
    }
}

/// Paths that cover all of `path` but for `kept`, should that be inside it.
pub(crate) fn around(path: PathBuf, kept: &Path) -> Vec<PathBuf> {
    if !kept.starts_with(&path) {
        return vec![path];
    }
    let on_the_way = kept.ancestors().skip(1).take_while(|folder| folder.starts_with(&path));
    let beside =
        on_the_way.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten()).map(|entry| entry.path());
    beside.filter(|path| !kept.starts_with(path)).collect()
}

//! The one check that every path goes through.

use std::io;
use std::path::{Component, Path, PathBuf};

use thinkfn_core::rules::Ruling;

use crate::Workspace;
use crate::tools::Refusal;

/// A path inside the working folder, with no links left in it.
pub(crate) struct Place {
    pub(crate) absolute: PathBuf,
    /// As a model and a person are shown it.
    pub(crate) name: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Read,
    Write,
    /// Listing a folder, searching it or running a command in it. What is found there is checked in its turn.
    Enter,
}

impl Workspace {
    /// Where a path leads, if the rules allow this use of it. They are applied to where it leads, and those that withhold also to its spelling.
    pub(crate) fn place(&self, written: &Path, purpose: Purpose, is_approved: bool) -> Result<Place, Refusal> {
        let target = || written.display().to_string();
        let denied = |reason: &str| Refusal::Denied { target: target(), reason: reason.to_owned() };
        let spelled = self.root.join(written);
        let absolute = resolve(&spelled).map_err(|error| Refusal::on(&target(), &error))?;
        let inside = absolute.strip_prefix(&self.root).map_err(|_| denied("it is outside the working folder"))?;
        // A link called `.env` leads to secrets, whatever their own file is called.
        let as_spelled = spelled.strip_prefix(&self.root).ok().filter(|spelled| *spelled != inside);
        let withheld = as_spelled.and_then(|spelled| match purpose {
            Purpose::Write if self.rules.protects(spelled) => Some(self.rules.write(spelled)),
            Purpose::Read | Purpose::Write | Purpose::Enter => self.rules.hides(spelled),
        });
        let ruling = match (withheld.clone(), purpose) {
            (Some(denied @ Ruling::Denied(_)), _) => denied,
            _ if self.is_private(&absolute) => return Err(denied("it holds credentials or thinkfn's own state")),
            (_, Purpose::Write) => self.rules.write(inside),
            (_, Purpose::Enter) if absolute == self.root => Ruling::Allowed,
            (_, Purpose::Enter) if !absolute.is_file() => self.rules.hides(inside).unwrap_or(Ruling::Allowed),
            (_, Purpose::Read | Purpose::Enter) => self.rules.read(inside),
        };
        let name = if absolute == self.root { ".".to_owned() } else { inside.display().to_string() };
        Refusal::unless_allowed(ruling, &name, is_approved)?;
        withheld.into_iter().try_for_each(|asking| Refusal::unless_allowed(asking, &name, is_approved))?;
        Ok(Place { absolute, name })
    }

    /// Whether something that was found in a folder may be shown, and searched if it is a file.
    pub(crate) fn may_show(&self, path: &Path, is_folder: bool) -> bool {
        let inside = self.inside(path);
        let is_allowed =
            if is_folder { self.rules.hides(inside).is_none() } else { self.rules.read(inside) == Ruling::Allowed };
        is_allowed && !self.is_private(path)
    }

    pub(crate) fn is_private(&self, path: &Path) -> bool {
        self.private_inside.iter().any(|private| path.starts_with(private))
    }

    /// The relative form of a path that was built by joining names to the working folder.
    pub(crate) fn inside<'a>(&self, path: &'a Path) -> &'a Path {
        use std::os::unix::ffi::OsStrExt;
        // `strip_prefix` would compare each part of every file's path in a walk.
        let rest = path.as_os_str().as_bytes().get(self.root.as_os_str().len()..).unwrap_or_default();
        Path::new(std::ffi::OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)))
    }
}

/// The path without its links. Its last parts needn't exist.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(path);
    let missing = path.strip_prefix(existing).unwrap_or(path);
    if missing.components().any(|part| part == Component::ParentDir) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let mut resolved = existing.canonicalize()?;
    resolved.extend(missing);
    Ok(resolved)
}

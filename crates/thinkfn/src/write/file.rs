//! The file that a function is in, and whether it may be changed.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::settings::{is_on, own_variable};
use crate::{Error, ErrorKind, Result};

/// Folders of code that a package manager put there.
const INSTALLED: [&str; 4] = ["site-packages", "dist-packages", "node_modules", ".cargo"];

/// A source file, as it was when writing began. Nobody else writes a function of it until this is dropped.
pub struct SourceFile {
    path: PathBuf,
    bytes: Vec<u8>,
    _lock: File,
}

impl SourceFile {
    /// Fails with [`ErrorKind::Conflict`] while another function in it is being written.
    pub fn open(path: &Path) -> Result<Self> {
        let refused = |reason: String| Error::new(ErrorKind::Config, reason);
        if own_variable("WRITE").is_some_and(|value| !is_on(&value)) {
            return Err(refused("THINKFN_WRITE turns writing off".into()));
        } else if std::env::var("CI").is_ok_and(|value| is_on(&value)) {
            return Err(refused("no code is written where CI is set".into()));
        }
        let unreadable = |error: std::io::Error| refused(format!("couldn't read {}: {error}", path.display()));
        let path = path.canonicalize().map_err(unreadable)?;
        let here = std::env::current_dir().and_then(|here| here.canonicalize()).ok();
        let is_project = |folder: &Path| Some(folder) == here.as_deref() || folder.join(".git").exists();
        let (mut lock, shown) = (File::open(&path).map_err(unreadable)?, path.display());
        if path.iter().any(|name| INSTALLED.iter().any(|installed| name == *installed)) {
            return Err(refused(format!("{shown} is installed code")));
        } else if !path.ancestors().any(is_project) {
            return Err(refused(format!("{shown} is in neither a git repository nor the current folder")));
        } else if lock.metadata().map_err(unreadable)?.permissions().readonly() {
            return Err(refused(format!("{shown} is read-only")));
        }
        lock.try_lock()
            .map_err(|_| Error::new(ErrorKind::Conflict, format!("a function in {shown} is being written already")))?;
        let mut bytes = Vec::new();
        lock.read_to_end(&mut bytes).map_err(unreadable)?;
        Ok(Self { path, bytes, _lock: lock })
    }

    /// Where it is, with no links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What is in it.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Puts all of `bytes` in its place or none, unless someone has edited it meanwhile.
    pub fn replace(&self, bytes: &[u8]) -> Result<()> {
        let shown = self.path.display();
        if std::fs::read(&self.path).is_ok_and(|now| now == self.bytes) {
            let failed = |error| Error::new(ErrorKind::Store, format!("couldn't write {shown}: {error}"));
            return thinkfn_workspace::replace_keeping_mode(&self.path, bytes).map_err(failed);
        }
        Err(Error::new(ErrorKind::Config, format!("{shown} was edited while the function was being written")))
    }

    /// What replacing it would change, as a unified diff.
    pub fn diff(&self, name: &str, bytes: &[u8]) -> String {
        thinkfn_workspace::unified_diff(name, &self.bytes, bytes)
    }
}

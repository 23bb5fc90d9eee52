//! Where a draft runs: in the sandbox, with a time limit.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use thinkfn_backends::runtime;
use thinkfn_workspace::{Cell, Sandbox};

use super::SourceFile;
use crate::agent::{hidden_from_commands, usual_variables};
use crate::settings::Resolved;
use crate::{Error, ErrorKind, Result};

/// For all the calls that a draft is tried on.
const TIME_FOR_TESTS: Duration = Duration::from_secs(10);

/// A place to try drafts in. Its folder is all that they can write to, and is removed with it.
pub struct Trial {
    folder: TempDir,
    cell: Cell,
}

impl Trial {
    pub(super) fn new(file: &SourceFile, settings: &Resolved<'_>) -> Result<Self> {
        let sandbox = Sandbox::On.enforcer().map_err(|error| Error::new(ErrorKind::Config, error.message()))?;
        let failed = |error| Error::new(ErrorKind::Store, format!("couldn't make a folder for drafts: {error}"));
        let folder = tempfile::Builder::new()
            .prefix("thinkfn-")
            .tempdir_in(std::env::temp_dir().canonicalize().map_err(failed)?)
            .map_err(failed)?;
        let cell = Cell {
            enforcer: sandbox.ok_or_else(|| Error::new(ErrorKind::Config, "there is no sandbox to try drafts in"))?,
            writable: vec![folder.path().to_owned()],
            project: file.path().to_owned(),
            private: hidden_from_commands(settings),
            home: std::env::home_dir(),
            environment: usual_variables(settings.client)
                .into_iter()
                .chain([("TMPDIR".into(), folder.path().into())])
                .collect(),
        };
        Ok(Self { folder, cell })
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs a draft's tests. A failure is the draft's, and says what was printed.
    pub async fn test(&self, command: Vec<OsString>) -> Result<String> {
        self.run(self.cell.clone(), command, self.folder().to_owned(), TIME_FOR_TESTS).await
    }

    /// Runs a compiler, which may also write to `cache`, and which must run none of the draft.
    pub async fn build(&self, command: Vec<OsString>, folder: &Path, cache: &Path, limit: Duration) -> Result<String> {
        let mut cell = self.cell.clone();
        cell.writable.push(cache.to_owned());
        self.run(cell, command, folder.to_owned(), limit).await
    }

    async fn run(&self, cell: Cell, command: Vec<OsString>, folder: PathBuf, limit: Duration) -> Result<String> {
        let (program, (stop, is_wanted)) = (command[0].clone(), tokio::sync::oneshot::channel::<()>());
        let ran = runtime::blocking(move || cell.run(&command, &folder, limit, || stop.is_closed())).await?;
        drop(is_wanted);
        match ran
            .map_err(|error| Error::new(ErrorKind::Config, format!("couldn't start {}: {error}", program.display())))?
        {
            (Some(0), output) => Ok(output),
            (Some(_), output) => Err(Error::new(ErrorKind::InvalidReply, output)),
            (None, output) => {
                Err(Error::new(ErrorKind::InvalidReply, format!("it didn't finish within {limit:?}\n{output}")))
            }
        }
    }
}

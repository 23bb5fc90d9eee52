//! The sandbox for a command that is no agent's: it has no rules, and no changes to record.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use thinkfn_core::rules::Reserved;

use super::{Access, Enforcer, Policy, around, credential_stores};
use crate::command::process;

/// A command in one can read the machine but for its secrets, can write only where it is told, and has no network.
#[derive(Clone)]
pub struct Cell {
    /// What holds it to that.
    pub enforcer: Enforcer,
    /// The folders that it can write to.
    pub writable: Vec<PathBuf>,
    /// A path in the user's project. The files that often hold secrets are hidden in each folder above it.
    pub project: PathBuf,
    /// Our own state.
    pub private: Vec<PathBuf>,
    /// The user's home, which has their credentials.
    pub home: Option<PathBuf>,
    /// Its whole environment.
    pub environment: Vec<(OsString, OsString)>,
}

impl Cell {
    /// The exit code, which is none if it was stopped, and the start and the end of what it printed.
    pub fn run(
        &self,
        command: &[OsString],
        folder: &Path,
        limit: Duration,
        is_stopped: impl Fn() -> bool,
    ) -> io::Result<(Option<i32>, String)> {
        let mut policy = Policy::default();
        self.writable.iter().for_each(|folder| policy.set(folder, Access::Write));
        let beside = self.project.ancestors().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let secrets = beside.filter(|entry| {
            Reserved::name(entry.file_name().as_encoded_bytes()).is_some_and(|kind| kind != Reserved::Repository)
        });
        let stores = self.home.iter().flat_map(|home| credential_stores(home));
        let hidden = secrets.map(|entry| entry.path()).chain(stores).chain(self.private.clone());
        hidden.flat_map(|path| around(path, &self.project)).for_each(|path| policy.set(&path, Access::None));

        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (mut command, custody) = self.enforcer.command(&policy, &program.to_string_lossy(), folder)?;
        command.args(arguments).current_dir(folder).envs(self.environment.iter().cloned());
        process::run(command, custody, limit, is_stopped).map(|ended| (ended.exit_code, ended.output))
    }
}

//! Running a run's commands, one at a time.

pub(crate) mod line;
pub(crate) mod process;

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

pub(crate) use self::process::Custody;
use crate::changes::{Ledger, Survey};
use crate::sandbox::Confinement;
use crate::{Announce, Intent, Workspace};

/// A command that the rules allow.
pub(crate) struct Invocation<'a> {
    pub(crate) arguments: Vec<String>,
    pub(crate) folder: &'a Path,
    pub(crate) starts_git: bool,
    /// Whether it may write to the repository.
    pub(crate) is_git: bool,
    pub(crate) announce: Announce<'a>,
}

pub(crate) struct Ran {
    pub(crate) exit_code: Option<i32>,
    pub(crate) output: String,
    pub(crate) took: Duration,
    /// What of the sandbox it seems to have failed against.
    pub(crate) obstacle: Option<String>,
}

/// What a run's commands share. It is made for the first.
pub(crate) struct Shell {
    survey: Survey,
    scratch: PathBuf,
    _removes_scratch: TempDir,
}

impl Shell {
    pub(crate) fn open(workspace: &Workspace) -> io::Result<Self> {
        let scratch =
            tempfile::Builder::new().prefix("thinkfn-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        Ok(Self {
            survey: Survey::open(workspace)?,
            scratch: scratch.path().canonicalize()?,
            _removes_scratch: scratch,
        })
    }

    pub(crate) fn run(
        &mut self,
        workspace: &Workspace,
        invocation: &Invocation<'_>,
        ledger: &mut Ledger,
    ) -> io::Result<Ran> {
        // What has changed until now is not this command's doing.
        self.survey.catch_up(workspace)?;
        let confine = |enforcer| Confinement::new(enforcer, workspace, invocation, self.survey.marks(), &self.scratch);
        let confinement = workspace.enforcer.map(confine).transpose()?;
        let (program, arguments) = invocation.arguments.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (mut command, custody) = match &confinement {
            Some(confinement) => confinement.command(program, invocation.folder)?,
            None => (Command::new(program), Custody::Group),
        };
        if confinement.is_none() {
            command.env_clear();
        }
        command.args(arguments).current_dir(invocation.folder);
        // Python tells a changed source by its size and its time in whole seconds, which a quick edit can leave the same.
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command.envs(workspace.options.environment.iter().cloned());
        if confinement.is_some() {
            command.envs(["TMPDIR", "TEMP", "TMP"].map(|name| (name, &self.scratch)));
        }
        workspace.unless_stopped()?;
        (invocation.announce)(Intent::Run(confinement.iter().flat_map(|it| &it.made).map(Into::into).collect()))?;
        let ended = process::run(command, custody, workspace.options.command_timeout, || workspace.is_stopped());
        let mut ended = ended.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other(format!("there is no program called {program}")),
            _ => io::Error::other(format!("{program} couldn't start: {error}")),
        })?;
        let has_failed = ended.exit_code != Some(0);
        let obstacle = confinement.filter(|_| has_failed).and_then(|it| it.obstacle(&ended.output, invocation.folder));
        if let Err(error) = self.survey.changes(workspace, &mut |change| ledger.record(change)) {
            ended.output += &format!("\n(its changes to files couldn't all be recorded: {error})");
        }
        Ok(Ran { exit_code: ended.exit_code, output: ended.output, took: ended.took, obstacle })
    }
}

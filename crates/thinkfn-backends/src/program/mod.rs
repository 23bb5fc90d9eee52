//! The back ends that are another program, signed in as the user: Claude Code and Codex.

pub(crate) mod claude;
pub(crate) mod codex;
mod hosted;
mod process;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use thinkfn_core::text::digest;
use thinkfn_core::{Error, ErrorKind, Result};
use tokio::process::Command;
use tokio::sync::OnceCell;

pub(crate) use self::process::last_lines;
use crate::{Environment, PerProcess, locked};

const QUESTION_TIMEOUT: Duration = Duration::from_secs(30);

/// Identifies everything that a process was started with. Only a process with the same one can be reused.
type Identity = [u8; 32];

/// A program that is installed, and the environment to run it in.
#[derive(Clone)]
struct Program {
    name: &'static str,
    path: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

impl Program {
    fn find(name: &'static str, package: &str, environment: &dyn Environment) -> Result<Self> {
        let path = environment.find_program(name).ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("`{name}` is not on PATH"))
                .with_hint(format!("install it with `npm install -g {package}`, and sign in"))
        })?;
        let mut variables = environment.all();
        variables.sort();
        Ok(Self { name, path, variables })
    }

    fn variable(&self, name: &str) -> Option<&OsString> {
        self.variables.iter().find(|(own, value)| own == name && !value.is_empty()).map(|(_, value)| value)
    }

    fn without(mut self, is_dropped: impl Fn(&str) -> bool) -> Self {
        self.variables.retain(|(name, _)| !name.to_str().is_some_and(&is_dropped));
        self
    }

    fn identity<'a>(&'a self, more: impl IntoIterator<Item = &'a str>) -> Identity {
        let variables =
            self.variables.iter().flat_map(|(name, value)| [name, value]).map(|text| text.as_encoded_bytes());
        digest(
            [self.path.as_os_str().as_encoded_bytes()]
                .into_iter()
                .chain(variables)
                .chain(more.into_iter().map(str::as_bytes)),
        )
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.env_clear().envs(self.variables.iter().map(|(name, value)| (name, value)));
        command
    }

    /// Runs a subcommand that only reports something.
    async fn ask(&self, arguments: &[&str]) -> Result<Output> {
        let folder = tempfile::tempdir().map_err(|error| self.failed_to_start(&error))?;
        let mut command = self.command();
        let output = command.args(arguments).current_dir(&folder).stdin(Stdio::null()).kill_on_drop(true).output();
        let output =
            tokio::time::timeout(QUESTION_TIMEOUT, output).await.map_err(|error| self.failed_to_start(&error))?;
        output.map_err(|error| self.failed_to_start(&error))
    }

    fn failed_to_start(&self, why: &dyn std::fmt::Display) -> Error {
        Error::new(ErrorKind::Config, format!("couldn't run {}: {why}", self.path.display()))
            .with_hint(format!("check that `{} --version` works, and update it", self.name))
    }
}

/// What has been found out about each program, so that it is found out once.
struct Findings<T>(PerProcess<Mutex<HashMap<Identity, Arc<OnceCell<T>>>>>);

impl<T: Clone> Findings<T> {
    const fn new() -> Self {
        Self(PerProcess::new(Mutex::default))
    }

    fn of(&self, program: &Program) -> Arc<OnceCell<T>> {
        locked(self.0.get()).entry(program.identity([])).or_default().clone()
    }
}

/// Puts a zero-width space at each of these places, where the program would otherwise see a command.
fn defuse(text: &str, places: impl Iterator<Item = usize>) -> String {
    let (mut defused, mut copied) = (String::with_capacity(text.len()), 0);
    for place in places {
        defused.extend([&text[copied..place], "\u{200b}"]);
        copied = place;
    }
    defused + &text[copied..]
}

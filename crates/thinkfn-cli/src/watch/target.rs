//! How the program to be watched is named on the command line.

use std::ffi::OsString;

use clap::Args;

use crate::Host;
use crate::failure::{Failure, Outcome};

#[derive(Args)]
pub(crate) struct Target {
    /// Run a Python module rather than a script.
    #[arg(short = 'm')]
    is_module: bool,
    /// The Python to run it with [default: the one that thinkfn is installed in, or python3].
    #[arg(long, value_name = "PROGRAM")]
    python: Option<OsString>,
    /// The script, module or command, and its arguments.
    #[arg(value_name = "TARGET", trailing_var_arg = true)]
    pub(crate) words: Vec<OsString>,
}

impl Target {
    /// `written` is the whole command line, since parsing it drops the `--` that marks a command.
    pub(crate) fn command(&self, written: &[OsString], host: &Host) -> Outcome<Vec<OsString>> {
        if self.words.is_empty() {
            return Err(Failure::usage("there is nothing to run", "name a Python script, -m MODULE, or -- COMMAND"));
        }
        let is_command = !self.is_module && written.iter().rev().nth(self.words.len()).is_some_and(|word| word == "--");
        let python = [self.python.clone().unwrap_or_else(|| host.python())]
            .into_iter()
            .chain(self.is_module.then(|| "-m".into()));
        Ok(python.filter(|_| !is_command).chain(self.words.clone()).collect())
    }
}

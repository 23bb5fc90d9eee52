//! The sandbox: one [`Policy`] is derived from the rules for each command, and a thin enforcer holds the command to it.

mod builds;
mod cell;
mod confinement;
mod git;
mod home;
#[cfg(target_os = "linux")]
mod linux;
mod obstacles;
mod policy;
mod seatbelt;

use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use thinkfn_core::{Error, ErrorKind, Result};

pub(crate) use self::builds::is_build_folder;
pub use self::cell::Cell;
pub(crate) use self::confinement::Confinement;
pub(crate) use self::home::credential_stores;
use self::policy::Policy;
pub(crate) use self::policy::{Access, around};
use crate::command::Custody;

/// What confines an agent's commands.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Sandbox {
    /// The best enforcer that this machine has. With none, a run that may use commands doesn't start.
    #[default]
    On,
    /// This enforcer and no other.
    Only(Enforcer),
    /// Nothing: a command can do all that its user can.
    Off,
}

/// A way for the operating system to hold a command to the rules.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Enforcer {
    /// Linux's user, mount, network and process namespaces.
    Namespaces,
    /// Linux's Landlock with seccomp, for where namespaces are forbidden. It allows less.
    Landlock,
    /// macOS's `sandbox-exec`. It is untested.
    Seatbelt,
}

impl Sandbox {
    /// The enforcer to use, if one is wanted.
    pub fn enforcer(self) -> Result<Option<Enforcer>> {
        let candidates = match self {
            Self::Off => return Ok(None),
            Self::Only(enforcer) => vec![enforcer],
            Self::On if cfg!(target_os = "macos") => vec![Enforcer::Seatbelt],
            Self::On => vec![Enforcer::Namespaces, Enforcer::Landlock],
        };
        if let Some(enforcer) = candidates.iter().find(|enforcer| enforcer.trouble().is_none()) {
            return Ok(Some(*enforcer));
        }
        let causes: Vec<_> =
            candidates.iter().filter_map(|it| Some(format!("{}: {}", it.name(), it.trouble()?))).collect();
        Err(Error::new(ErrorKind::Config, format!("commands can't be sandboxed here ({})", causes.join("; ")))
            .with_hint("if this machine is a sandbox itself, run them unconfined with sandbox=False or --no-sandbox"))
    }
}

impl Enforcer {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Namespaces, Self::Landlock, Self::Seatbelt];

    /// Its name, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
        }
    }

    /// Why it doesn't work here. Only trying tells: Ubuntu lets a namespace be made, and then refuses its mounts.
    fn trouble(self) -> Option<&'static str> {
        static FOUND: [OnceLock<Option<String>>; Enforcer::ALL.len()] = [const { OnceLock::new() }; _];
        let attempt = || {
            let (mut command, _) = self.command(&Policy::default(), "/bin/sh", Path::new("/"))?;
            match command.args(["-c", ":"]).output()? {
                output if output.status.success() => Ok(()),
                output => Err(std::io::Error::other(format!("a trial command ended with {}", output.status))),
            }
        };
        FOUND[self as usize].get_or_init(|| attempt().err().map(|error| error.to_string())).as_deref()
    }

    /// A command that runs `program` under the policy, and is yet to be given its arguments and any variables.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only mounts make the folder stale"))]
    fn command(self, policy: &Policy, program: &str, folder: &Path) -> std::io::Result<(Command, Custody)> {
        let (mut command, custody) = match self {
            #[cfg(target_os = "linux")]
            Self::Namespaces => (linux::in_namespaces(policy, program, folder)?, Custody::Own),
            #[cfg(target_os = "linux")]
            Self::Landlock => (linux::under_landlock(policy, program)?, Custody::Group),
            #[cfg(not(target_os = "linux"))]
            Self::Namespaces | Self::Landlock => return Err(std::io::Error::other("only Linux has it")),
            Self::Seatbelt => (seatbelt::command(policy, program), Custody::Group),
        };
        command.env_clear();
        Ok((command, custody))
    }
}

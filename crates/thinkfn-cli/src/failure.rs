//! How a command fails: a message, a hint and an exit code.

use std::io;
use std::path::Path;

use thinkfn::{Error, ErrorKind};

use crate::output;

pub(crate) const BAD_USAGE: u8 = 2;

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

pub(crate) enum Failure {
    /// The command line asks for something that can't be done.
    Usage(Error),
    Failed(Error),
    /// What went wrong is already on the screen.
    Reported,
    Interrupted,
    /// A program that we ran ended with this code.
    PassedOn(u8),
    /// The reader of our output has all that it wants.
    ClosedPipe,
}

impl Failure {
    pub(crate) fn usage(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Usage(Error::new(ErrorKind::Input, message).with_hint(hint))
    }

    pub(crate) fn file(action: &str, path: &Path, error: &dyn std::fmt::Display) -> Self {
        Self::Failed(Error::new(ErrorKind::Input, format!("couldn't {action} {}: {error}", path.display())))
    }

    pub(crate) fn passing_on(code: u8) -> Outcome {
        if code == 0 { Ok(()) } else { Err(Self::PassedOn(code)) }
    }

    /// Tells the user, and returns the exit code.
    pub(crate) fn report(self) -> u8 {
        if let Self::Usage(error) | Self::Failed(error) = &self {
            output::note(&format!("error: {error}"));
        }
        match self {
            Self::ClosedPipe => 0,
            Self::Failed(error) if error.kind() == ErrorKind::Undecided => 3,
            Self::Failed(_) | Self::Reported => 1,
            Self::Usage(_) => BAD_USAGE,
            Self::Interrupted => 130,
            Self::PassedOn(code) => code,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.kind() == ErrorKind::UnsupportedType { Self::Usage(error) } else { Self::Failed(error) }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::ClosedPipe
        } else {
            Self::file("write", "the output".as_ref(), &error)
        }
    }
}

//! Child processes that can't outlive us.

use std::io;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// A child whose whole process group is killed when this is dropped, or when our process ends in any way.
///
/// A small shell leads the group and waits on a pipe that only we hold open. Unlike a parent-death signal, that works
/// on macOS too, and reaches grandchildren. The group is also out of reach of the terminal's Ctrl-C, which a program
/// may well survive.
pub(crate) struct Tethered {
    pub(crate) child: Child,
    _guard: Child,
}

impl Tethered {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<Self> {
        let guard = Command::new("/bin/sh")
            .args(["-c", "read _; kill -KILL 0"])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = guard.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { child: command.process_group(group).spawn()?, _guard: guard })
    }
}

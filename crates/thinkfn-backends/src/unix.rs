//! What only Unix has: child processes that can't outlive us, and private folders.

use std::io;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};

/// A child whose whole process group is killed when this is dropped, or when our process ends in any way.
///
/// A small shell leads the group and waits on a pipe that only we hold open. Unlike a parent-death signal, that works
/// on macOS too, and reaches grandchildren. The group is also out of reach of the terminal's Ctrl-C, which a program
/// may well survive.
pub(crate) struct Tethered {
    pub(crate) child: Child,
    guard: Child,
}

impl Tethered {
    /// `scratch` is a folder that is removed along with the child.
    pub(crate) fn spawn(command: &mut Command, scratch: Option<TempDir>) -> io::Result<Self> {
        let guard = Command::new("/bin/sh")
            .args(["-c", r#"read _; /bin/rm -rf -- "$@"; kill -KILL 0"#, "thinkfn-guard"])
            .args(scratch.as_ref().map(TempDir::path))
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = guard.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?;
        let child = command.process_group(group).spawn()?;
        drop(scratch.map(TempDir::keep));
        Ok(Self { child, guard })
    }

    /// Kills the group now.
    pub(crate) fn end(&mut self) {
        self.guard.stdin = None;
    }
}

/// Permissions with which only its owner can enter a folder.
pub(crate) fn private_folder() -> std::fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o700)
}

//! What only Unix has: sessions, signals to process groups, links and private folders.

use std::io;
pub(crate) use std::os::unix::fs::symlink;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

pub(crate) use rustix::process::Signal;
use rustix::process::{Pid, geteuid, kill_process_group, setsid};

/// Has the child lead a new session, which has no terminal to read, to write to, or to be hung up by.
#[expect(unsafe_code, reason = "std has no stable way to start a session")]
pub(crate) fn in_own_session(command: &mut Command) -> &mut Command {
    // SAFETY: `setsid` is async-signal-safe, and nothing is allocated.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) }
}

/// Keeps the terminal's Ctrl-C from the child.
pub(crate) fn in_own_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

pub(crate) fn signal_group(leader: u32, signal: Signal) {
    // To signal group 1 is to signal every process.
    if let Some(leader) = i32::try_from(leader).ok().filter(|id| *id > 1).and_then(Pid::from_raw) {
        let _ = kill_process_group(leader, signal);
    }
}

/// The exit code as a shell gives it.
pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

/// Where worktrees go: a place that outlives a reboot, and has no hidden folder in its path, which some linters skip.
pub(crate) fn default_worktrees() -> PathBuf {
    match std::env::home_dir().filter(|_| cfg!(target_os = "macos")) {
        Some(home) => home.join("Library/Caches/thinkfn"),
        None => format!("/var/tmp/thinkfn-{}", geteuid().as_raw()).into(),
    }
}

/// Makes a folder for this user alone, and refuses one that someone else has put in its place.
pub(crate) fn own_folder(folder: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    match folder.symlink_metadata()?.uid() == geteuid().as_raw() {
        true => Ok(()),
        false => Err(io::Error::other("it belongs to another user")),
    }
}

pub(crate) fn bytes_on_disk(about: &std::fs::Metadata) -> u64 {
    about.blocks() * 512
}

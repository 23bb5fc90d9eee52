//! Linux's two enforcers. Each prepares everything first, since between `fork` and `exec` nothing may allocate.

mod child;
mod landlock;
mod mounts;
mod seccomp;

use std::io;
use std::path::Path;
use std::process::Command;

use self::child::{Namespaces, Restrictions};
use super::Policy;

pub(super) fn in_namespaces(policy: &Policy, program: &str, folder: &Path) -> io::Result<Command> {
    let namespaces = Namespaces::new(mounts::plan(policy)?, mounts::c_path(folder)?, policy.has_network);
    let restrictions = Restrictions { landlock: landlock::for_sockets(policy), filters: seccomp::beside_namespaces()? };
    Ok(child::command(program, Some(namespaces), restrictions))
}

pub(super) fn under_landlock(policy: &Policy, program: &str) -> io::Result<Command> {
    let filters = seccomp::beside_landlock(policy.has_network, landlock::covers_sockets())?;
    Ok(child::command(program, None, Restrictions { landlock: Some(landlock::for_files(policy)?), filters }))
}

//! What only Unix has.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;

use rustix::process::{Resource, getrlimit};

/// Options with which a new file can be read by its owner alone, since prompts and answers are private.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// How many files and sockets this process may have open.
pub(crate) fn open_file_limit() -> usize {
    getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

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

/// Options with which a new folder can be entered by its owner alone.
#[cfg(feature = "store")]
pub(crate) fn private_folder() -> std::fs::DirBuilder {
    let mut builder = std::fs::DirBuilder::new();
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
}

/// What tells a file from one that has taken its name.
#[cfg(feature = "store")]
pub(crate) fn file_identity(path: &std::path::Path) -> std::io::Result<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().map(|about| (about.dev(), about.ino()))
}

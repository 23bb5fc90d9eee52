//! The folders that hold our state.

use std::io;
use std::path::Path;

use crate::unix;

/// Makes the folder, private and ignored by git. One that is there already may hold the user's own files, which must not
/// be hidden from git.
#[cfg_attr(not(feature = "agents"), expect(unreachable_pub, reason = "it is exported only with agents"))]
pub fn create_folder(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        unix::private_folder().recursive(true).create(folder)?;
        std::fs::write(folder.join(".gitignore"), "*\n")?;
    }
    Ok(())
}

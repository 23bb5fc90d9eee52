//! The files whose instructions an agent is to follow.

use std::io;
use std::path::Path;

use thinkfn_core::rules::Rules;

use crate::files;
use crate::text::Text;

const MAX_CHARACTERS: usize = 50_000;

/// The start of a file in the working folder. It needs no rule, but a link can't lead outside, or to a hidden file.
pub fn instructions_in(root: &Path, name: &Path, rules: &Rules) -> io::Result<String> {
    let path = root.join(name).canonicalize()?;
    if !path.strip_prefix(root).is_ok_and(|inside| inside == name || rules.hides(inside).is_none()) {
        return Err(io::Error::other("it is a link to a file that is out of reach"));
    }
    let (file, about) = files::open(&path)?;
    let bytes = files::read_whole(file, about.len())?;
    Ok(Text::decode(&bytes).ok_or(io::ErrorKind::InvalidData)?.text.chars().take(MAX_CHARACTERS).collect())
}

//! The files that git tracks, from its index. Git never ignores those, whatever the ignore files say.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// An entry's times, inode, mode, owner and size, which come before its object's id.
const STAT_BYTES: usize = 40;
const HAS_EXTENDED_FLAGS: u8 = 0x40;

pub(crate) struct Repository {
    pub(crate) top: PathBuf,
    /// `.git`, or for a worktree the folder that its `.git` file names.
    own: PathBuf,
    /// Where the objects and the config are, which worktrees share.
    pub(crate) shared: PathBuf,
    /// In order of name. An index that can't be read counts as empty.
    index: OnceLock<Vec<Tracked>>,
}

struct Tracked {
    name: Vec<u8>,
    /// When it was last written, in seconds and nanoseconds, and its size.
    as_added: [u32; 3],
}

impl Repository {
    /// The one that a folder is in.
    pub(crate) fn around(folder: &Path) -> Option<Self> {
        let top = folder.ancestors().find(|folder| folder.join(".git").exists())?.to_owned();
        let named_in = |file: &Path, prefix: &str| {
            let text = std::fs::read_to_string(file).ok()?;
            file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
        };
        let own = named_in(&top.join(".git"), "gitdir:").unwrap_or_else(|| top.join(".git"));
        let shared = named_in(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
        Some(Self { top, own, shared, index: OnceLock::new() })
    }

    /// Whether git tracks this file, or any in this folder.
    pub(crate) fn tracks(&self, path: &Path, is_folder: bool) -> bool {
        self.first_at(path, is_folder).is_some()
    }

    /// Whether a file is as it was when it was added, so that git has its content anyway.
    pub(crate) fn has_copy_of(&self, file: &Path) -> bool {
        let as_now = |about: Metadata| [about.mtime() as u32, about.mtime_nsec() as u32, about.len() as u32];
        self.first_at(file, false)
            .is_some_and(|tracked| file.symlink_metadata().is_ok_and(|about| as_now(about) == tracked.as_added))
    }

    fn first_at(&self, path: &Path, is_folder: bool) -> Option<&Tracked> {
        let name = path.strip_prefix(&self.top).ok()?.as_os_str().as_encoded_bytes();
        let (wanted, index) = (
            [name, if is_folder { b"/" } else { b"" }].concat(),
            self.index.get_or_init(|| self.read().unwrap_or_default()),
        );
        let first = index.get(index.partition_point(|tracked| tracked.name < wanted))?;
        (first.name == wanted || (is_folder && first.name.starts_with(&wanted))).then_some(first)
    }

    /// Versions 2 to 4, as `gitformat-index` describes them.
    fn read(&self) -> Option<Vec<Tracked>> {
        let bytes = std::fs::read(self.own.join("index")).ok()?;
        let config = std::fs::read_to_string(self.shared.join("config")).unwrap_or_default();
        let flags_at = STAT_BYTES + if config.contains("objectformat = sha256") { 32 } else { 20 };
        let number = |bytes: &[u8], at: usize| Some(u32::from_be_bytes(bytes.get(at..at + 4)?.try_into().ok()?));
        let (version, count, mut rest) =
            (number(&bytes, 4)?, number(&bytes, 8)?, bytes.strip_prefix(b"DIRC")?.get(8..)?);
        let mut index = Vec::<Tracked>::new();
        for _ in 0..count {
            let mut at = flags_at + if rest.get(flags_at)? & HAS_EXTENDED_FLAGS == 0 { 2 } else { 4 };
            let mut name = Vec::new();
            if version == 4 {
                // The name starts as the last one did, less this many bytes.
                let mut dropped = usize::from(rest.get(at)? & 0x7f);
                while rest[at] & 0x80 != 0 {
                    at += 1;
                    dropped = (dropped + 1).checked_mul(128)? | usize::from(rest.get(at)? & 0x7f);
                }
                at += 1;
                let last = index.last().map_or(&[][..], |last| &last.name);
                name.extend(&last[..last.len().checked_sub(dropped)?]);
            }
            let end = at + memchr::memchr(0, rest.get(at..)?)?;
            name.extend(&rest[at..end]);
            index.push(Tracked { name, as_added: [number(rest, 8)?, number(rest, 12)?, number(rest, 36)?] });
            rest = rest.get(if version == 4 { end + 1 } else { (end + 8) & !7 }..)?;
        }
        Some(index)
    }
}

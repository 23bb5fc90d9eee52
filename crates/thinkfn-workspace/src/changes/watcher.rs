//! Which folders have changed, so that a command costs the same in a tree of any size.
//!
//! This only saves work. Where there is no inotify, or it loses track, the answer is that anything may have.

use std::collections::HashSet;
use std::path::PathBuf;

/// Where to look for changes.
#[derive(Default)]
pub(super) struct Suspects {
    /// Folders to list again, with all those above them.
    pub(super) folders: HashSet<PathBuf>,
    /// Folders to go through whole.
    pub(super) trees: HashSet<PathBuf>,
}

#[cfg(target_os = "linux")]
pub(super) use inotify::Watcher;

#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub(super) struct Watcher;

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub(super) fn watch(&self, _folder: &std::path::Path) {}

    pub(super) fn suspects(&mut self) -> Option<Suspects> {
        None
    }
}

#[cfg(target_os = "linux")]
mod inotify {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::sync::Mutex;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::Suspects;
    use crate::locked;

    pub(in crate::changes) struct Watcher {
        events: Option<OwnedFd>,
        /// None once a folder couldn't be watched.
        folders: Mutex<Option<HashMap<i32, PathBuf>>>,
    }

    impl Default for Watcher {
        fn default() -> Self {
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
            Self { events, folders: Mutex::new(Some(HashMap::new())) }
        }
    }

    impl Watcher {
        /// Call it before listing the folder, so that nothing falls between the two.
        pub(in crate::changes) fn watch(&self, folder: &Path) {
            // A write through a memory map shows only as the closing of its file.
            let content = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
            let wanted = content | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ONLYDIR;
            match self.events.as_ref().map(|events| inotify::add_watch(events, folder, wanted)) {
                Some(Ok(id)) => {
                    locked(&self.folders).iter_mut().for_each(|all| drop(all.insert(id, folder.to_owned())))
                }
                None | Some(Err(Errno::NOENT | Errno::ACCESS)) => {}
                Some(Err(_)) => *locked(&self.folders) = None,
            }
        }

        /// What has happened since the last time; none if that isn't known.
        pub(in crate::changes) fn suspects(&mut self) -> Option<Suspects> {
            let Some(folders) = &*locked(&self.folders) else {
                // The user's other programs need the watches that we hold.
                self.events = None;
                return None;
            };
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(self.events.as_ref()?, &mut buffer);
            let (mut suspects, mut is_complete) = (Suspects::default(), true);
            while let Ok(event) = events.next() {
                is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                let Some(folder) = folders.get(&event.wd()) else { continue };
                if !suspects.folders.contains(folder) {
                    suspects.folders.extend(folder.ancestors().map(Path::to_owned));
                }
                let subfolder = event.file_name().filter(|_| event.events().contains(ReadFlags::ISDIR));
                suspects.trees.extend(subfolder.map(|name| folder.join(OsStr::from_bytes(name.to_bytes()))));
            }
            is_complete.then_some(suspects)
        }
    }

    impl Drop for Watcher {
        /// Closing waits for the kernel, for as long as the rest of a short run takes.
        fn drop(&mut self) {
            let events = self.events.take();
            let _ = std::thread::Builder::new().spawn(|| drop(events));
        }
    }
}

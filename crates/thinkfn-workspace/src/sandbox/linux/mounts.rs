//! A policy as the mounts of a new mount namespace.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_RDONLY, MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_RDONLY};

use crate::sandbox::policy::DEVICES;
use crate::sandbox::{Access, Policy};

/// Sockets that may have been made in another network namespace, and so aren't listed in ours.
const KNOWN_SOCKETS: [&str; 3] = ["/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock"];

pub(super) enum Step {
    /// Mounts `source` on `target`, and then clears and sets these attributes there.
    Bind { source: CString, target: CString, clear: u64, set: u64 },
    /// Mounts a new file system.
    Fresh { kind: &'static CStr, target: CString, flags: libc::c_ulong, options: &'static CStr },
}

/// What to mount, once every mount is read-only and has no devices.
pub(super) fn plan(policy: &Policy) -> io::Result<Vec<Step>> {
    let mut paths: BTreeMap<_, _> = policy.fixed_folders().map(|folder| (folder.to_owned(), Access::Write)).collect();
    paths.extend(policy.paths.clone());
    // A read-only mount doesn't stop a command from talking to Docker, an SSH agent or the desktop.
    paths.extend(
        host_sockets().filter(|socket| policy.access(socket) == Access::Read).map(|socket| (socket, Access::None)),
    );

    let bind = |source: &Path, target: &Path, clear, set| {
        Ok(Step::Bind { source: c_path(source)?, target: c_path(target)?, clear, set })
    };
    let fresh = |kind, target: &Path, flags, options| Ok(Step::Fresh { kind, target: c_path(target)?, flags, options });
    let exceptions = paths.iter().map(|(path, access)| match access {
        Access::Write => bind(path, path, MOUNT_ATTR_RDONLY, 0),
        Access::Read => bind(path, path, 0, MOUNT_ATTR_RDONLY),
        Access::None if policy.sealed.contains(path) => fresh(c"tmpfs", path, MS_RDONLY, c"mode=0"),
        Access::None if path.is_dir() => fresh(c"tmpfs", path, MS_RDONLY, c"mode=555"),
        // A device on a mount that allows none can't be opened, and git won't take it for an emptied file.
        Access::None => bind(Path::new("/dev/null"), path, 0, MOUNT_ATTR_NODEV),
    });
    let devices = DEVICES.iter().map(Path::new).map(|device| bind(device, device, MOUNT_ATTR_NODEV, 0));
    let own = [
        // Our own process is the namespace's first, and its memory and arguments are the program's.
        fresh(c"proc", Path::new("/proc"), MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, c"hidepid=ptraceable"),
        fresh(c"devpts", Path::new("/dev/pts"), MS_NOSUID | MS_NOEXEC, c"newinstance,ptmxmode=0666"),
        bind(Path::new("/dev/pts/ptmx"), Path::new("/dev/ptmx"), 0, 0),
    ];
    // Semaphores live there, and Python's multiprocessing needs them.
    let memory = Path::new("/dev/shm");
    let memory =
        policy.below(memory).next().is_none().then(|| fresh(c"tmpfs", memory, MS_NOSUID | MS_NODEV, c"mode=1777"));
    exceptions.chain(devices).chain(own).chain(memory).collect()
}

fn host_sockets() -> impl Iterator<Item = PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let path =
        |line: &[u8]| Some(PathBuf::from(std::ffi::OsStr::from_bytes(&line[memchr::memmem::find(line, b" /")? + 1..])));
    let mut paths: Vec<_> =
        table.split(|byte| *byte == b'\n').filter_map(path).chain(KNOWN_SOCKETS.map(PathBuf::from)).collect();
    paths.sort_unstable();
    paths.dedup();
    let is_socket = |path: &PathBuf| {
        path.metadata().is_ok_and(|about| std::os::unix::fs::FileTypeExt::is_socket(&about.file_type()))
    };
    paths.into_iter().filter(is_socket).filter_map(|path| path.canonicalize().ok())
}

pub(super) fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

//! The system calls that would get around an enforcer.

use std::collections::BTreeMap;
use std::io;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, c_int, c_long};
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};

/// The user's keyrings, and a second way to make system calls, which no filter sees.
const ESCAPES: [c_long; 4] = [libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_io_uring_setup];

/// Without an IPC namespace, these reach other programs.
const SHARED_MEMORY: [c_long; 7] = [
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semctl,
    libc::SYS_mq_open,
];

/// Landlock doesn't cover changes to a file's mode, owner, times or attributes, and a filter can't see which file is
/// meant. Copying a file makes these calls, so they report success and do nothing. So do those that leave the process
/// group, which is how a command's processes are found.
#[rustfmt::skip]
const IGNORED: &[c_long] = &[
    libc::SYS_fchmod, libc::SYS_fchmodat, libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_utimensat,
    libc::SYS_setxattr, libc::SYS_lsetxattr, libc::SYS_fsetxattr,
    libc::SYS_removexattr, libc::SYS_lremovexattr, libc::SYS_fremovexattr,
    // fchmodat2, setxattrat, removexattrat and file_setattr, which have the same number on every processor.
    452, 463, 466, 469,
    libc::SYS_setsid, libc::SYS_setpgid,
];
#[cfg(target_arch = "x86_64")]
const IGNORED_HERE: &[c_long] =
    &[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown, libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const IGNORED_HERE: &[c_long] = &[];

/// Setting a file's flags or attributes, and typing into a terminal.
const FORBIDDEN_IOCTLS: [u64; 3] = [0x4008_6602, 0x401c_5820, 0x5412];

type Calls = BTreeMap<c_long, Vec<SeccompRule>>;

pub(super) fn beside_namespaces() -> io::Result<Vec<BpfProgram>> {
    // Other families, such as the one to a virtual machine's host, aren't confined to the namespace.
    let refused = refused(&[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]);
    refused.and_then(|refused| Ok(vec![filter(refused, libc::EACCES)?])).map_err(io::Error::other)
}

pub(super) fn beside_landlock(has_network: bool, covers_sockets: bool) -> io::Result<Vec<BpfProgram>> {
    let filters = || {
        let internet = [AF_INET, AF_INET6, AF_NETLINK].into_iter().filter(|_| has_network);
        let mut refused = refused(&internet.chain(covers_sockets.then_some(AF_UNIX)).collect::<Vec<_>>())?;
        refused.extend(SHARED_MEMORY.map(|call| (call, Vec::new())));
        let request = |request| SeccompRule::new(vec![SeccompCondition::new(1, Dword, Eq, request)?]);
        refused.insert(libc::SYS_ioctl, FORBIDDEN_IOCTLS.into_iter().map(request).collect::<Result<_, _>>()?);
        // `touch` takes the success of this call to mean that the file exists.
        let is_touch = vec![SeccompCondition::new(1, Qword, Ne, 0)?, SeccompCondition::new(2, Qword, Eq, 0)?];
        refused.insert(libc::SYS_utimensat, vec![SeccompRule::new(is_touch)?]);
        if !covers_sockets {
            // One of a pair of datagram sockets can still send to any other. The mask also catches SOCK_RAW, its alias.
            let is_datagram = SeccompCondition::new(1, Dword, MaskedEq(0xe), libc::SOCK_DGRAM as u64)?;
            refused.insert(libc::SYS_socketpair, vec![SeccompRule::new(vec![is_datagram])?]);
        }
        let ignored = IGNORED.iter().chain(IGNORED_HERE).map(|call| (*call, Vec::new())).collect();
        // Where both apply, the later one wins.
        Ok(vec![filter(ignored, 0)?, filter(refused, libc::EACCES)?])
    };
    filters().map_err(io::Error::other::<BackendError>)
}

fn refused(socket_families: &[c_int]) -> Result<Calls, BackendError> {
    let is_not = |family: &c_int| SeccompCondition::new(0, Dword, Ne, *family as u64);
    let is_other = socket_families.iter().map(is_not).collect::<Result<Vec<_>, _>>()?;
    let sockets = if is_other.is_empty() { Vec::new() } else { vec![SeccompRule::new(is_other)?] };
    Ok(ESCAPES.into_iter().map(|call| (call, Vec::new())).chain([(libc::SYS_socket, sockets)]).collect())
}

fn filter(mut calls: Calls, errno: c_int) -> Result<BpfProgram, BackendError> {
    if cfg!(target_arch = "x86_64") {
        // The x32 interface has the same calls again, under this bit.
        calls.extend(calls.clone().into_iter().map(|(call, rules)| (call | 0x4000_0000, rules)));
    }
    let action = SeccompAction::Errno(errno as u32);
    SeccompFilter::new(calls, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()
}

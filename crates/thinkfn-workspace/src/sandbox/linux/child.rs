//! What happens between `fork` and `exec`.
//!
//! In namespaces there are three processes. The one that we start is the *keeper*, outside the new process namespace.
//! Its child is that namespace's *init*, whose death kills everything in it, and whose own child is the command. The
//! keeper exits only once init has, so when our wait ends, nothing that the command started is left.
#![expect(unsafe_code, reason = "no safe interface can fork, or run code before exec")]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};

use libc::{c_int, c_long, c_uint};
use seccompiler::BpfProgram;

use super::mounts::Step;

pub(super) struct Namespaces {
    mounts: Vec<Step>,
    folder: CString,
    has_network: bool,
    /// The files that map our own user and group to themselves, with their content.
    maps: [(&'static CStr, String); 3],
    our_process: libc::pid_t,
}

pub(super) struct Restrictions {
    pub(super) landlock: Option<OwnedFd>,
    pub(super) filters: Vec<BpfProgram>,
}

pub(super) fn command(program: &str, namespaces: Option<Namespaces>, restrictions: Restrictions) -> Command {
    let mut command = Command::new(program);
    // SAFETY: the child may have been forked from a process with threads, so it may only make system calls. That is all
    // that these do: their data was prepared before, and they neither allocate, lock nor panic.
    unsafe {
        command.pre_exec(move || namespaces.iter().try_for_each(Namespaces::enter).and_then(|()| restrictions.apply()))
    };
    command
}

/// Makes a system call, and gives its result or its error.
macro_rules! call {
    ($call:expr) => {{
        // SAFETY: each pointer that is passed is null, or to a live value of the type and size that the call expects.
        let result = unsafe { $call };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
    }};
}

impl Namespaces {
    pub(super) fn new(mounts: Vec<Step>, folder: CString, has_network: bool) -> Self {
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let maps = [
            (c"/proc/self/setgroups", "deny".to_owned()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ];
        Self { mounts, folder, has_network, maps, our_process: std::process::id() as libc::pid_t }
    }

    /// Returns only in the process that is to become the command, or with an error.
    fn enter(&self) -> io::Result<()> {
        // The program's own handlers must not run in these copies of it.
        mask_signals(true)?;
        call!(libc::setsid())?;
        let network = if self.has_network { 0 } else { libc::CLONE_NEWNET };
        call!(libc::unshare(
            libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | network
        ))?;
        for (file, content) in &self.maps {
            let file = call!(libc::open(file.as_ptr(), libc::O_WRONLY | libc::O_CLOEXEC))?;
            call!(libc::write(file, content.as_ptr().cast(), content.len()))?;
            // A mount can't be made read-only while a file on it is open for writing.
            call!(libc::close(file))?;
        }
        // Our memory holds the program's keys.
        call!(libc::prctl(libc::PR_SET_DUMPABLE, 0))?;
        call!(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM))?;
        if call!(libc::getppid())? != self.our_process {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        fork_and_supervise(true)?;

        call!(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
        self.mount()?;
        if !self.has_network {
            start_loopback()?;
        }
        fork_and_supervise(false)?;

        call!(libc::setsid())?;
        // The folder that we were started in is under the new mounts.
        call!(libc::chdir(self.folder.as_ptr()))?;
        mask_signals(false)
    }

    fn mount(&self) -> io::Result<()> {
        call!(libc::mount(null(), c"/".as_ptr(), null(), libc::MS_REC | libc::MS_PRIVATE, null()))?;
        set_attributes(c"/", 0, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV, libc::AT_RECURSIVE)?;
        for step in &self.mounts {
            let mounted = match step {
                Step::Bind { source, target, clear, set } => {
                    let bound = call!(libc::mount(
                        source.as_ptr(),
                        target.as_ptr(),
                        null(),
                        libc::MS_BIND | libc::MS_REC,
                        null()
                    ));
                    // What the machine itself has made read-only can't be opened, and stays so.
                    bound.and_then(|_| {
                        set_attributes(target, *clear, *set, 0)
                            .or_else(|error| if *set == 0 { Ok(()) } else { Err(error) })
                    })
                }
                Step::Fresh { kind, target, flags, options } => {
                    call!(libc::mount(kind.as_ptr(), target.as_ptr(), kind.as_ptr(), *flags, options.as_ptr().cast()))
                        .map(drop)
                }
            };
            // What has gone since it was planned needs no mount.
            mounted.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}

impl Restrictions {
    fn apply(&self) -> io::Result<()> {
        const CAPABILITIES_VERSION: u32 = 0x2008_0522;
        // With no new privileges, not even root gets them back at exec.
        call!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
        call!(libc::syscall(libc::SYS_capset, &[CAPABILITIES_VERSION, 0], &[0_u32; 6]))?;
        if let Some(rules) = &self.landlock {
            call!(libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0))?;
        }
        // A file that the program left open would be a way out.
        close_all_but_standard(libc::CLOSE_RANGE_CLOEXEC)?;
        self.filters
            .iter()
            .try_for_each(|filter| seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error()))
    }
}

/// Returns in the child. The parent waits for it, and exits with its code; if it `obeys_term`, SIGTERM kills the child.
fn fork_and_supervise(obeys_term: bool) -> io::Result<()> {
    let child = call!(libc::fork())?;
    if child == 0 {
        return Ok(());
    }
    // Among them is the pipe on which our starter waits to hear that exec has happened.
    let _ = close_all_but_standard(0);
    let (signals, mut status) = (signal_set(true), 0);
    loop {
        match call!(libc::waitpid(-1, &raw mut status, libc::WNOHANG)) {
            Ok(0) => {}
            Ok(orphan) if orphan != child => continue,
            Ok(_) | Err(_) => break,
        }
        if call!(libc::sigwaitinfo(&raw const signals, null_mut()))
            .is_ok_and(|signal| signal == libc::SIGTERM && obeys_term)
        {
            let _ = call!(libc::kill(child, libc::SIGKILL));
        }
    }
    let code = if libc::WIFSIGNALED(status) { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) };
    // SAFETY: it takes no pointer, and skips the program's exit handlers, which belong to the process we were forked from.
    unsafe { libc::_exit(code) }
}

fn set_attributes(path: &CStr, clear: u64, set: u64, flags: c_int) -> io::Result<()> {
    // `struct mount_attr`: what to set, what to clear, the propagation and a user namespace.
    let attributes = [set, clear, 0, 0];
    call!(libc::syscall(
        libc::SYS_mount_setattr,
        libc::AT_FDCWD,
        path.as_ptr(),
        flags,
        &attributes,
        size_of_val(&attributes)
    ))
    .map(drop)
}

fn start_loopback() -> io::Result<()> {
    let socket = call!(libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0))?;
    // SAFETY: it is plain data, for which zeroes are valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    call!(libc::ioctl(socket, libc::SIOCSIFFLAGS as _, &raw const request)).map(drop)
}

fn close_all_but_standard(flags: c_uint) -> io::Result<c_long> {
    call!(libc::syscall(libc::SYS_close_range, 3, c_uint::MAX, flags))
}

fn signal_set(is_full: bool) -> libc::sigset_t {
    // SAFETY: it is plain data, for which zeroes are valid.
    let mut signals = unsafe { std::mem::zeroed() };
    let _ = call!(if is_full { libc::sigfillset(&raw mut signals) } else { libc::sigemptyset(&raw mut signals) });
    signals
}

fn mask_signals(is_masked: bool) -> io::Result<()> {
    call!(libc::sigprocmask(libc::SIG_SETMASK, &signal_set(is_masked), null_mut())).map(drop)
}

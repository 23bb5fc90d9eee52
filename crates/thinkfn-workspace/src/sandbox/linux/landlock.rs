//! A policy as a Landlock ruleset.
//!
//! Landlock can only add rights, and to all that is below a path. So a folder that holds an exception gets only what its
//! weakest part may have, and each of its other entries gets its own rule.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};

use crate::sandbox::policy::DEVICES;
use crate::sandbox::{Access, Policy};

/// Before this version, which came with Linux 6.2, any file could be truncated.
const OLDEST: ABI = ABI::V3;
const NEWEST: ABI = ABI::V9;

/// Whether it can keep a command from connecting to the machine's Unix sockets.
pub(super) fn covers_sockets() -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::ResolveUnix).is_ok()
}

/// For use beside namespaces, on a kernel that has it: no socket but the command's own, even one made after it started.
pub(super) fn for_sockets(policy: &Policy) -> Option<OwnedFd> {
    let rules = Ruleset::default().handle_access(AccessFs::ResolveUnix | AccessFs::Refer).ok()?;
    let mut rules = rules.scope(Scope::AbstractUnixSocket).ok()?.create().ok()?;
    // Any ruleset forbids moving files between folders, unless it says otherwise.
    allow(&mut rules, Path::new("/"), AccessFs::Refer.into()).ok()?;
    for (path, _) in policy.paths.iter().filter(|(path, access)| **access == Access::Write && path.is_dir()) {
        allow(&mut rules, path, AccessFs::ResolveUnix.into()).ok()?;
    }
    rules.into()
}

pub(super) fn for_files(policy: &Policy) -> io::Result<OwnedFd> {
    let too_old = || io::Error::other("it is turned off, or Linux is older than 6.2");
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let required = required.handle_access(AccessFs::from_all(OLDEST)).map_err(|_| too_old())?;
    let wanted = required.set_compatibility(CompatLevel::BestEffort).handle_access(AccessFs::from_all(NEWEST));
    let mut rules =
        wanted.and_then(|rules| rules.scope(Scope::from_all(NEWEST))?.create()).map_err(io::Error::other)?;

    let mut policy = Policy { paths: policy.paths.clone(), ..Policy::default() };
    policy.paths.entry("/".into()).or_insert(Access::Read);
    policy.paths.insert("/dev".into(), Access::None);
    policy.paths.extend(DEVICES.map(|device| (device.into(), Access::Write)));
    // A right to list a folder can't be withheld from those inside it, so the names in a hidden one show.
    allow(&mut rules, Path::new("/"), AccessFs::ReadDir.into())?;
    for (path, access) in &policy.paths {
        grant(&mut rules, &policy, path, *access)?;
    }
    Option::from(rules).ok_or_else(too_old)
}

fn grant(rules: &mut RulesetCreated, policy: &Policy, path: &Path, access: Access) -> io::Result<()> {
    let weakest = policy.below(path).map(|(_, access)| *access).fold(access, Access::min);
    match weakest {
        Access::None => {}
        Access::Read => allow(rules, path, AccessFs::from_read(NEWEST))?,
        Access::Write => allow(rules, path, AccessFs::from_all(NEWEST) & !(AccessFs::MakeChar | AccessFs::MakeBlock))?,
    }
    let entries = (weakest < access).then(|| path.read_dir().ok()).flatten().into_iter().flatten().flatten();
    for entry in
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())).map(|entry| entry.path())
    {
        if !policy.paths.contains_key(&entry) {
            grant(rules, policy, &entry, access)?;
        }
    }
    Ok(())
}

/// A path that has gone, or that we can't reach ourselves, needs no rule.
fn allow(rules: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
    let Ok(opened) = PathFd::new(path) else { return Ok(()) };
    rules.add_rule(PathBeneath::new(opened, rights)).map(drop).map_err(io::Error::other)
}

//! macOS's Seatbelt, through `sandbox-exec`. This has never been run on a Mac.

use std::path::Path;
use std::process::Command;

use super::policy::DEVICES;
use super::{Access, Policy};

/// Of the rules that match, the last one wins. Other services are refused, since some would act outside the sandbox.
const OPENING: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data (subpath "/dev/fd"))
"#;

/// Loopback can't be opened for the command's own servers without opening the machine's too.
const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"))
"#;

pub(super) fn command(policy: &Policy, program: &str) -> Command {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    let mut profile = [OPENING, if policy.has_network { NETWORK } else { "" }].concat();
    let devices = DEVICES.iter().map(|device| (Path::new(device), "allow file-write-data", "literal"));
    let paths = policy.paths.iter().map(|(path, access)| match access {
        Access::None => (&**path, "deny file-read* file-write*", "subpath"),
        Access::Read => (&**path, "deny file-write*", "subpath"),
        Access::Write => (&**path, "allow file-write*", "subpath"),
    });
    let fixed = policy.fixed_folders().map(|folder| (folder, "deny file-write-unlink", "literal"));
    // Paths go in as parameters, so that no file's name can add to the profile.
    for (number, (path, rule, reach)) in devices.chain(paths).chain(fixed).enumerate() {
        profile += &format!("({rule} ({reach} (param \"P{number}\")))\n");
        let mut definition = std::ffi::OsString::from(format!("-DP{number}="));
        definition.push(path);
        command.arg(definition);
    }
    command.args(["-p", &profile, "--", program]);
    command
}

//! Telling, from what a failed command printed, what of the sandbox it ran into. The system doesn't say, so this guesses.

use std::path::{Path, PathBuf};

use thinkfn_core::rules::{Reserved, Ruling};

use super::{Access, Confinement, Enforcer};
use crate::place;

const READ_ONLY: [&str; 2] = ["read-only file system", "resource busy"];
const REFUSED: [&str; 3] = ["permission denied", "operation not permitted", "unsupported file type"];
/// What is in a hidden folder seems not to exist.
const ABSENT: &str = "no such file";
#[rustfmt::skip]
const NO_NETWORK: &[&str] = &[
    "network is unreachable", "name resolution", "could not resolve", "couldn't resolve", "eai_again", "enetunreach",
    "enotfound", "name or service not known", "failed to lookup address",
];
/// How far above a complaint its path may be, as under cargo's "Caused by".
const LINES_ABOVE: usize = 6;

impl Confinement<'_> {
    /// What was in the way, and which rule would allow it.
    pub(crate) fn obstacle(self, output: &str, folder: &Path) -> Option<String> {
        let lines: Vec<_> = output.lines().collect();
        lines.iter().enumerate().find_map(|(position, line)| {
            let lowered = line.to_ascii_lowercase();
            if !self.policy.has_network && NO_NETWORK.iter().any(|sign| lowered.contains(sign)) {
                return Some("it has no network; the rule net would allow it".to_owned());
            }
            let sign = READ_ONLY.iter().chain(&REFUSED).chain(&[ABSENT]).find(|sign| lowered.contains(*sign))?;
            let is_about_writing =
                READ_ONLY.contains(sign) || (self.enforcer != Enforcer::Namespaces && *sign != ABSENT);
            let (before, after) = line.split_at(lowered.find(sign)?);
            let after = Some(&after[sign.len()..]).filter(|after| after.contains(['\'', '"', '/']));
            let last_before =
                before.strip_suffix(": ").filter(|before| before.contains(' ')).and_then(|before| words(before).next());
            let above =
                lines[position.saturating_sub(LINES_ABOVE)..=position].iter().rev().flat_map(|line| words(line));
            let named = after.into_iter().flat_map(|after| words(after).take(1)).chain(last_before);
            let mut paths = named
                .chain(above.filter(|word| word.contains('/')))
                .filter_map(|word| place::resolve(&folder.join(word)).ok());
            let blocked = paths.find(|path| self.policy.access(path) == Access::None || is_about_writing)?;
            self.advice(blocked)
        })
    }

    fn advice(&self, path: PathBuf) -> Option<String> {
        let (access, inside) = (self.policy.access(&path), path.strip_prefix(&self.workspace.root).ok());
        let name = inside.unwrap_or(&path).display();
        let folder = || Some(inside?.parent()?.join("**"));
        let is_in_git = path.iter().any(|name| Reserved::name(name.as_encoded_bytes()) == Some(Reserved::Repository));
        Some(match (access, inside.map(|inside| self.workspace.rules.write(inside))) {
            (Access::Write, _) if self.enforcer == Enforcer::Landlock => {
                format!(
                    "Landlock can't let {name} be made executable, or be made beside a protected file; namespaces could"
                )
            }
            (Access::Write, _) if self.policy.paths.contains_key(&path) => {
                format!("{name} itself can't be removed or replaced, only changed in place or emptied")
            }
            (Access::Write, _) => return None,
            (Access::Read, _) if is_in_git => {
                format!("{name} can't be changed; a run:git rule lets git write there, but never its hooks or config")
            }
            (Access::None, Some(Ruling::Denied(reason))) => format!("{name} can't be opened: {reason}"),
            (Access::None, _) => format!("{name} can't be opened by a command"),
            (Access::Read, None) => format!("{name} is outside the working folder, so it is read-only; use $TMPDIR"),
            (Access::Read, Some(Ruling::Denied(_))) if !path.exists() && !self.workspace.rules.protects(inside?) => {
                format!(
                    "{name} can't be made; the rule write:{} would allow it, as would write:{name}",
                    folder()?.display()
                )
            }
            (Access::Read, Some(Ruling::Denied(reason))) => format!("{name} can't be changed: {reason}"),
            (Access::Read, Some(_)) => format!(
                "a command can write {name} only once it exists, or under a rule such as write:{}; the write tool can make it",
                folder()?.display()
            ),
        })
    }
}

/// The line's words, last first, without the quotes and punctuation around them.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_between = |character: char| character.is_whitespace() || "'\"`‘’:,()[]".contains(character);
    line.rsplit(is_between).filter(|word| !word.is_empty())
}

//! The repository, which git may write to, but for what would make a later git run a program.

use std::path::{Path, PathBuf};

use super::{Access, Policy};
use crate::tree::repository_of;

/// `commondir` would send git elsewhere for the others.
const STEERING: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
const MAX_SUBMODULE_DEPTH: usize = 6;

/// Opens the repository that `root` is in, or keeps it shut. Returns the steering files that mustn't come to exist.
pub(super) fn arrange(policy: &mut Policy, root: &Path, is_open: bool) -> Vec<PathBuf> {
    let Some(own) = repository_of(root).map(|top| top.join(".git")) else { return Vec::new() };
    // In a worktree, it is a file that names the worktree's own folder, which names the shared one.
    let named_in = |file: &Path, prefix: &str| {
        let text = std::fs::read_to_string(file).ok()?;
        file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let own = named_in(&own, "gitdir:").unwrap_or(own);
    let shared = named_in(&own.join("commondir"), "").unwrap_or_else(|| own.clone());
    if !is_open || !shared.join("objects").is_dir() {
        policy.set(&shared, Access::Read);
        return Vec::new();
    }
    let _ = std::fs::create_dir(shared.join("hooks"));
    policy.set(&shared, Access::Write);
    let mut repositories = vec![shared.clone()];
    ["modules", "worktrees"].iter().for_each(|kind| nested(&shared.join(kind), MAX_SUBMODULE_DEPTH, &mut repositories));
    let steering = repositories.iter().flat_map(|repository| STEERING.map(|name| repository.join(name)));
    let (present, absent): (Vec<_>, _) = steering.partition(|path| path.exists());
    present.iter().for_each(|path| policy.set(path, Access::Read));
    absent
}

fn nested(folder: &Path, depth: usize, repositories: &mut Vec<PathBuf>) {
    for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(|_| depth > 0) {
        let is_repository = path.join("HEAD").is_file();
        nested(&if is_repository { path.join("modules") } else { path.clone() }, depth - 1, repositories);
        repositories.extend(is_repository.then_some(path));
    }
}

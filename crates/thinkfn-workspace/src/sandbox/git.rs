//! The repository, which git may write to, but for what would make a later git run a program.

use std::path::{Path, PathBuf};

use super::{Access, Policy};

/// `commondir` would send git elsewhere for the others.
const STEERING: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
const MAX_SUBMODULE_DEPTH: usize = 6;

/// Opens the repository, or keeps it shut. Returns the steering files that mustn't come to exist.
pub(super) fn arrange(policy: &mut Policy, shared: &Path, is_open: bool) -> Vec<PathBuf> {
    if !is_open || !shared.join("objects").is_dir() {
        policy.set(shared, Access::Read);
        return Vec::new();
    }
    let _ = std::fs::create_dir(shared.join("hooks"));
    policy.set(shared, Access::Write);
    let mut repositories = vec![shared.to_owned()];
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

//! What a worktree needs that git doesn't give it: the ignored files that the settings list, and the setup command.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use thinkfn::{Error, Result};

use crate::files::at;
use crate::git::{Git, Status};
use crate::state::Progress;
use crate::task::unfit;
use crate::unix;
use crate::watch::Watcher;

const FILES_IN_A_COMMAND: usize = 500;

impl Watcher<'_> {
    /// This follows every checkout, since the work of an earlier task may have changed what setup installs.
    pub(crate) fn furnish(&self, worktree: usize, log: &Path) -> Result<()> {
        let (root, folder) = (&self.run.crew.repository.root, self.run.worktree_path(worktree));
        for file in self.copied()? {
            copy(&root.join(file), &folder.join(file), &folder).map_err(at(&folder.join(file)))?;
        }
        if self.config.setup.trim().is_empty() {
            return Ok(());
        }
        self.worktrees.hand_over(worktree);
        let ran = self.shell(&self.config.setup, worktree, log)?;
        if ran.is_success() { Ok(()) } else { Err(unfit(format!("`setup` failed\n{}", ran.output))) }
    }

    /// The worktree as a tree, if setup has left anything there that git doesn't ignore.
    pub(crate) fn left_by_setup(&self, worktree: usize) -> Result<Option<String>> {
        let git = self.worktrees.git_in(worktree);
        if self.config.setup.trim().is_empty() || git.status()?.is_clean() {
            return Ok(None);
        }
        let tree = git.run(&["add", "--all"]).and_then(|_| git.run(&["write-tree"]))?;
        git.run(&["reset", "--quiet"]).map(|_| Some(tree))
    }

    /// Takes out of the next commit the files that are still as setup left them.
    pub(crate) fn unstage_furnishings(&self, progress: &Progress, worktree: usize) -> Result<()> {
        let (git, Some(tree)) = (self.worktrees.git_in(worktree), &progress.furnished) else { return Ok(()) };
        let (touched, mut staged) =
            (HashSet::<_>::from_iter(staged_against(&git, tree)?), staged_against(&git, "HEAD")?);
        staged.retain(|file| !touched.contains(file) && !progress.is_conflicted);
        let unstage = |files: &[String]| {
            git.run(&Vec::from_iter(
                ["--literal-pathspecs", "reset", "--quiet", "--"].into_iter().chain(files.iter().map(String::as_str)),
            ))
        };
        staged.chunks(FILES_IN_A_COMMAND).try_for_each(|files| unstage(files).map(drop))
    }

    /// Such files often hold secrets, which must not reach a commit that is pushed.
    pub(crate) fn refuse_copied_files(&self, range: &str) -> Result<()> {
        if self.copied()?.is_empty() {
            return Ok(());
        }
        let options = [
            "log",
            "-z",
            "--format=",
            "--name-only",
            "--no-renames",
            "--no-show-signature",
            "--diff-merges=first-parent",
        ];
        let (touched, copied) = (self.worktrees.git.list(&[&options[..], &[range, "--"]].concat())?, self.copied()?);
        let leaked = touched.into_iter().find(|file| copied.binary_search(file).is_ok());
        leaked.map_or(Ok(()), |file| {
            Err(unfit(format!("it committed {file}, which `copy` lent it and git is to ignore")))
        })
    }

    fn copied(&self) -> Result<&[String]> {
        let list = || {
            let options = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", ":(exclude).thinkfn"];
            let patterns = self.config.copy.iter().map(String::as_str);
            let mut files = self.worktrees.git.list(&options.into_iter().chain(patterns).collect::<Vec<_>>())?;
            // A name that ends in a slash is a repository within.
            files.retain(|file| !file.ends_with('/'));
            files.sort();
            Ok(files)
        };
        if self.config.copy.is_empty() {
            Ok(&[])
        } else {
            self.copied.get_or_init(list).as_deref().map_err(Error::clone)
        }
    }
}

/// Whether anything in a worktree is uncommitted, apart from what is still as setup left it.
pub(crate) fn has_uncommitted_work(git: &Git, status: &Status, progress: &Progress) -> Result<bool> {
    let can_tell = !status.is_clean() && !status.has_inner_work && !progress.is_conflicted;
    let Some(tree) = progress.furnished.as_ref().filter(|_| can_tell) else { return Ok(!status.is_clean()) };
    git.run(&["add", "--all"])?;
    let touched = HashSet::<_>::from_iter(staged_against(git, tree)?);
    git.run(&["reset", "--quiet"])?;
    Ok(status.changed.iter().chain(&status.untracked).any(|file| touched.contains(file)))
}

/// The files in which the index differs from a tree.
fn staged_against(git: &Git, tree: &str) -> Result<Vec<String>> {
    git.list(&["diff-index", "--cached", "-z", "--name-only", tree])
}

fn copy(source: &Path, target: &Path, worktree: &Path) -> io::Result<()> {
    if target.ancestors().skip(1).take_while(|folder| *folder != worktree).any(Path::is_symlink) {
        return Err(io::Error::other("a link is in the way"));
    }
    std::fs::create_dir_all(target.with_file_name(""))?;
    let _ = std::fs::remove_file(target);
    match source.read_link() {
        Ok(destination) => unix::symlink(destination, target),
        Err(_) => std::fs::copy(source, target).map(drop),
    }
}

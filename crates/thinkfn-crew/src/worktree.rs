//! A run's worktrees. They are numbered and used again, and nothing in one is overwritten before it is saved to a ref.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

use thinkfn::Result;
use thinkfn::dynamic::locked;

use crate::files::{self, at};
use crate::git::{Git, Status};
use crate::state::Work;
use crate::{Run, unix};

/// What is known of a worktree. Of any other, nothing is: a person may have been at work there.
#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Clean,
    /// What isn't committed there has been saved.
    Saved,
}

pub(crate) struct Worktrees<'a> {
    run: &'a Run<'a>,
    /// Git in the repository, holding the run's lock.
    pub(crate) git: Git,
    known: Mutex<HashMap<usize, Condition>>,
    /// A git command that lists worktrees fails if one is half added.
    adding: RwLock<()>,
}

impl<'a> Worktrees<'a> {
    pub(crate) fn new(run: &'a Run<'a>, lock: File) -> Self {
        Self { run, git: run.crew.repository.git.holding(lock), known: Mutex::default(), adding: RwLock::default() }
    }

    pub(crate) fn git_in(&self, number: usize) -> Git {
        self.git.in_worktree(&self.run.worktree_path(number))
    }

    pub(crate) fn while_none_is_added<T>(&self, work: impl FnOnce() -> T) -> T {
        let _none = self.adding.read().unwrap_or_else(PoisonError::into_inner);
        work()
    }

    pub(crate) fn is_intact(&self, number: usize) -> bool {
        self.git_folder(number)
            .is_some_and(|folder| ["HEAD", "commondir", "index"].iter().all(|name| folder.join(name).exists()))
    }

    pub(crate) fn is_merging(&self, number: usize) -> bool {
        self.git_folder(number).is_some_and(|folder| folder.join("MERGE_HEAD").exists())
    }

    /// Notes that someone else may now change it.
    pub(crate) fn hand_over(&self, number: usize) {
        self.known().remove(&number);
    }

    /// Takes it back from a worker that has finished. Returns the ref that holds what that forgot to commit.
    pub(crate) fn take_back(&self, number: usize, status: &Status, label: &str) -> Result<Option<String>> {
        if status.is_clean() {
            self.known().insert(number, Condition::Clean);
            return Ok(None);
        }
        let saved = self.save(number, status, label)?;
        self.check_out(number, status.branch.as_deref(), &status.head).map(|()| Some(saved))
    }

    /// Undoes what a check of ours did there.
    pub(crate) fn discard_changes(&self, number: usize) -> Result<()> {
        let git = self.git_in(number);
        git.run(&["reset", "--quiet", "--hard"]).and_then(|_| git.run(&["clean", "--quiet", "--force", "-d"]))?;
        self.known().insert(number, Condition::Clean);
        Ok(())
    }

    /// Gives it the files of a commit, on `branch` if there is one. Ignored files, such as a build's, stay.
    pub(crate) fn check_out(&self, number: usize, branch: Option<&str>, commit: &str) -> Result<()> {
        self.save_if_unknown(number)?;
        let (git, condition) = (self.git_in(number), self.known().remove(&number));
        let is_new = !self.is_intact(number);
        if is_new {
            self.add(number, commit)?;
        }
        self.unlock(number, branch);
        let target =
            branch.map_or(vec!["--detach"], |branch| vec!["--ignore-other-worktrees", "--no-track", "-B", branch]);
        let options = ["-c", "checkout.workers=0", "checkout", "--quiet", "--force", "--no-recurse-submodules"];
        git.run(&[&options[..], &target, &[commit, "--"]].concat())?;
        if !is_new && condition != Some(Condition::Clean) {
            git.run(&["clean", "--quiet", "--force", "-d"])?;
        }
        self.known().insert(number, Condition::Clean);
        Ok(())
    }

    /// Saves all that a task has done, committed or not, before its branch or its worktree is put to another use. Returns
    /// the ref that has the most of it.
    pub(crate) fn put_away(&self, Work { task, progress, .. }: &Work) -> Result<Option<String>> {
        let held = progress.worktree.filter(|number| self.is_intact(*number));
        let status = held.map(|number| self.git_in(number).status()).transpose()?;
        let is_elsewhere =
            |tip: &String| *tip != progress.start && status.as_ref().is_none_or(|status| status.head != *tip);
        let on_branch =
            self.git.commit(&format!("refs/heads/{}", self.run.task_branch(&task.id)))?.filter(is_elsewhere);
        let mut saved = Vec::from_iter(on_branch.map(|tip| self.keep(&task.id, &tip)).transpose()?);
        if let Some((number, status)) =
            held.zip(status).filter(|(_, status)| !status.is_clean() || status.head != progress.start)
        {
            saved.push(self.save(number, &status, &task.id)?);
        }
        let fullest = saved.last().cloned();
        saved.retain(|name| !progress.saved.contains(name));
        if !self.run.phase().is_over() {
            self.run.update(&task.id, |progress| progress.saved.extend(saved))?;
        }
        Ok(fullest)
    }

    /// Removes it, after saving what is in it.
    pub(crate) fn remove(&self, number: usize) -> Result<()> {
        self.save_if_unknown(number)?;
        let (path, git_folder) = (self.run.worktree_path(number), self.git_folder(number));
        if !self.is_intact(number) {
            self.set_aside(&path)?;
        }
        // `git worktree remove` does the same, but refuses one that has submodules or that a crash left locked.
        let is_ours = |folder: &PathBuf| {
            folder
                .canonicalize()
                .is_ok_and(|real| real.parent() == Some(&self.run.crew.repository.shared.join("worktrees")))
        };
        git_folder.filter(is_ours).into_iter().chain([path]).try_for_each(|folder| files::remove_folder(&folder))
    }

    /// Makes a ref for a commit, and returns its name.
    pub(crate) fn keep(&self, label: &str, commit: &str) -> Result<String> {
        let name = format!("{}{label}-{}", self.run.saved_refs(), &commit[..commit.len().min(8)]);
        self.git.run(&["update-ref", &name, commit]).map(|_| name)
    }

    /// Removes the locks that a git which was killed there left behind.
    pub(crate) fn unlock(&self, number: usize, branch: Option<&str>) {
        let own = self
            .git_folder(number)
            .into_iter()
            .flat_map(|folder| ["index.lock", "HEAD.lock"].map(|name| folder.join(name)));
        let of_branch = branch.map(|branch| self.run.crew.repository.shared.join(format!("refs/heads/{branch}.lock")));
        own.chain(of_branch).for_each(|lock| drop(std::fs::remove_file(lock)));
    }

    /// The same, for the refs that only a watcher writes.
    pub(crate) fn unlock_refs(&self) {
        let shared = &self.run.crew.repository.shared;
        let saved =
            files::inside(&shared.join(self.run.saved_refs())).into_iter().filter(|path| path.extension().is_some());
        saved.chain([shared.join(self.run.branch_ref() + ".lock")]).for_each(|lock| drop(std::fs::remove_file(lock)));
    }

    fn add(&self, number: usize, commit: &str) -> Result<()> {
        let path = self.run.worktree_path(number);
        self.set_aside(&path)?;
        // The folder of all worktrees may have been wiped since the run began, and be someone else's now.
        path.ancestors().nth(3).map_or(Ok(()), unix::own_folder).map_err(at(&path))?;
        let _alone = self.adding.write().unwrap_or_else(PoisonError::into_inner);
        // Twice forced, it takes the place of one that git still knows of, even if a crash left that locked.
        // It would take on a sparse checkout's patterns, and the checks would then see only part of the tree.
        let options = [
            "-c",
            "core.sparseCheckout=false",
            "worktree",
            "add",
            "--quiet",
            "--force",
            "--force",
            "--detach",
            "--no-checkout",
        ];
        self.git.run(&[&options[..], &[&path.to_string_lossy(), commit]].concat()).map(drop)
    }

    fn save_if_unknown(&self, number: usize) -> Result<()> {
        if !self.known().contains_key(&number) && self.is_intact(number) {
            let status = self.git_in(number).status()?;
            if !status.is_clean()
                || (status.branch.is_none()
                    && !self.git.is_ancestor(&status.head, &self.run.branch_ref()).unwrap_or(false))
            {
                self.save(number, &status, &format!("_worktree-{number}"))?;
            }
        }
        Ok(())
    }

    /// Saves its commit and all that differs from it, moving no branch. Returns the ref's name.
    fn save(&self, number: usize, status: &Status, label: &str) -> Result<String> {
        let git = self.git_in(number);
        let commit = if status.has_inner_work {
            self.set_aside(&self.run.worktree_path(number))?;
            status.head.clone()
        } else if status.is_clean() {
            status.head.clone()
        } else {
            self.unlock(number, None);
            let tree = git.run(&["add", "--all"]).and_then(|_| git.run(&["write-tree"]))?;
            git.run(&["commit-tree", "--no-gpg-sign", "-p", &status.head, "-m", "Save uncommitted work", &tree])?
        };
        let name = self.keep(label, &commit)?;
        self.known().insert(number, Condition::Saved);
        Ok(name)
    }

    /// Clears the path, keeping beside it any files that git can't save.
    fn set_aside(&self, path: &Path) -> Result<()> {
        if files::inside(path).iter().all(|inside| inside.ends_with(".git")) {
            return files::remove_folder(path);
        }
        let aside = path.with_extension(format!("unsaved-{:04x}", files::random()? as u16));
        self.run
            .crew
            .note(&format!("warning: git can't save what was in a worktree, so it is kept in {}", aside.display()));
        std::fs::rename(path, aside).map_err(at(path))
    }

    fn git_folder(&self, number: usize) -> Option<PathBuf> {
        let path = self.run.worktree_path(number);
        Some(path.join(std::fs::read_to_string(path.join(".git")).ok()?.strip_prefix("gitdir: ")?.trim_end()))
    }

    fn known(&self) -> MutexGuard<'_, HashMap<usize, Condition>> {
        locked(&self.known)
    }
}

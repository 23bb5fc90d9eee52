//! What a run or a task has changed.

use thinkfn::Result;

use crate::state::Work;
use crate::task::blocked_note;
use crate::{Run, Stage};

/// A worker may have set up a program to show its changes with.
const PLAIN: [&str; 4] = ["diff", "--no-ext-diff", "--no-textconv", "--no-color"];

impl Run<'_> {
    /// One task's work. With none named, the run's branch against the base if every task is merged, and otherwise each
    /// task's work.
    pub fn diff(&self, task: Option<&str>) -> Result<String> {
        if let Some(id) = task {
            return self.diff_of(&self.work(id)?);
        }
        let (all, is_whole) =
            self.journal.look(|state| (state.work.clone(), state.plan.is_some() && state.missing().next().is_none()));
        let is_whole = is_whole && self.crew.repository.git.commit(&self.branch_ref())?.is_some();
        match is_whole {
            true => self.crew.repository.git.run(&[&PLAIN[..], &[&self.base(), &self.branch_ref(), "--"]].concat()),
            false => Ok(all.iter().map(|work| self.diff_of(work)).collect::<Result<Vec<_>>>()?.join("\n\n")),
        }
    }

    fn diff_of(&self, Work { task, progress, .. }: &Work) -> Result<String> {
        let git = &self.crew.repository.git;
        let mut parts = vec![format!("== {} ({}): {}", task.id, progress.stage, task.title)];
        let mut add =
            |heading: &str, text: String| parts.extend((!text.is_empty()).then(|| format!("-- {heading}\n{text}")));
        let folder =
            progress.worktree.map(|held| self.worktree_path(held)).filter(|folder| folder.join(".git").exists());
        add("blocked", folder.as_deref().and_then(blocked_note).unwrap_or_default());
        let on_branch = || git.commit(&format!("refs/heads/{}", self.task_branch(&task.id)));
        let head = if progress.stage == Stage::Merged { progress.commit.clone() } else { on_branch()? };
        if let Some(head) = head.filter(|_| !progress.start.is_empty()) {
            let start = &progress.start;
            add(
                "commits",
                git.run(&["log", "--no-show-signature", "--format=%h %s", &format!("{start}..{head}"), "--"])?,
            );
            add("committed", git.run(&[&PLAIN[..], &[&format!("{start}...{head}"), "--"]].concat())?);
        }
        if let Some(git) = folder.map(|folder| git.in_worktree(&folder)) {
            add("uncommitted", git.run(&[&["--no-optional-locks"], &PLAIN[..], &["HEAD", "--"]].concat())?);
            add("untracked", git.status()?.untracked.join("\n"));
        }
        add("saved", progress.saved.join("\n"));
        Ok(parts.join("\n"))
    }
}

//! A task whose work doesn't merge. As with a pull request, the run's branch is merged into the task's, in the task's
//! worktree, so that the other tasks can go on meanwhile.

use thinkfn::Result;

use crate::Stage;
use crate::state::{Progress, Work};
use crate::watch::Watcher;

/// `=======` alone may well underline a title.
const MARKER: &str = "^(<<<<<<<|>>>>>>>)( |$)";

pub(crate) fn hand_to_integrator(progress: &mut Progress) {
    (progress.stage, progress.ended) = (Stage::Resolving, None);
    (progress.attempts, progress.setbacks) = (progress.attempts + 1, progress.setbacks + 1);
}

impl Watcher<'_> {
    /// Leaves the merge under way in the worktree, and returns git's account of it.
    pub(crate) fn begin_merge(&self, Work { task, progress, .. }: &Work, worktree: usize) -> Result<String> {
        let (git, branch) = (self.worktrees.git_in(worktree), self.run.task_branch(&task.id));
        self.worktrees.hand_over(worktree);
        self.worktrees.unlock(worktree, Some(&branch));
        if !self.worktrees.is_merging(worktree) {
            // It may be as a git that was killed left it, or an integrator that gave up.
            let (status, own) = (git.status()?, progress.commit.as_deref().unwrap_or_default());
            let has_own_work = git.is_ancestor(own, &status.head)?;
            if !status.is_clean() || !has_own_work {
                self.worktrees.put_away(&self.run.work(&task.id)?)?;
                self.worktrees.check_out(worktree, Some(&branch), if has_own_work { &status.head } else { own })?;
                self.worktrees.hand_over(worktree);
            }
            git.ask(&["merge", "--no-ff", "--no-commit", "--no-verify-signatures", &progress.start])?;
        }
        git.run(&["status", "--short", "--no-branch"])
    }

    /// What to say of any files to which conflict markers were added.
    pub(crate) fn marked_files(&self, before: &str, after: &str) -> Result<Option<String>> {
        // A lock file is often marked as binary, and has conflicts more often than most.
        let (git, search) =
            (self.worktrees.git.clone().with_setting(&format!("attr.tree={after}")), format!("-G{MARKER}"));
        let options = [
            "diff-tree",
            "-r",
            "-z",
            "-M",
            "--text",
            "--name-only",
            &search,
            before,
            after,
            "--",
            ":(attr:!conflict-marker-size)",
        ];
        let mut marked = Vec::new();
        for file in git.list(&options)? {
            let count = |commit| {
                let (_, found) = git.ask(&[
                    "grep",
                    "--text",
                    "-h",
                    "--count",
                    "-E",
                    MARKER,
                    commit,
                    "--",
                    &format!(":(literal){file}"),
                ])?;
                Ok::<_, thinkfn::Error>(found.parse::<u64>().unwrap_or(0))
            };
            let now = count(after)?;
            marked.extend((now > 0 && now >= count(before)?).then(|| file.clone()));
        }
        let hint = "hint: a file that is meant to have them needs git's attribute `conflict-marker-size`";
        Ok((!marked.is_empty()).then(|| format!("conflict markers remain in {}\n{hint}", marked.join(", "))))
    }
}

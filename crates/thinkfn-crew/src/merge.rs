//! The run's branch. Tasks are merged onto it as they finish, with no worktree.

use std::collections::HashSet;
use std::path::PathBuf;

use thinkfn::Result;
use thinkfn::dynamic::locked;

use crate::Stage;
use crate::state::{Progress, Work};
use crate::watch::Watcher;

const TAKEN_OFF: &str = "its commits are no longer on the run's branch, which has been reset or rewritten\n\
    hint: put the branch back, which `git reflog` helps with, and `integrate`; or `adopt` to merge them again";

pub(crate) enum Merge {
    Made,
    /// The branch has all of its changes already.
    Needless,
    Conflict {
        tip: String,
        files: Vec<String>,
    },
}

impl Watcher<'_> {
    /// The branch's commit, and the folder where a person has it checked out. It is made if it doesn't exist.
    pub(crate) fn tip(&self) -> Result<(String, Option<PathBuf>)> {
        let (git, branch) = (&self.worktrees.git, self.run.branch_ref());
        let listed = self.worktrees.while_none_is_added(|| {
            git.run(&["for-each-ref", "--format=%(refname) %(objectname) %(worktreepath)", &branch])
        })?;
        if let Some((tip, folder)) = listed.strip_prefix(&format!("{branch} ")).and_then(|rest| rest.split_once(' ')) {
            return Ok((tip.to_owned(), Some(PathBuf::from(folder)).filter(|folder| folder.is_dir())));
        }
        let base = self.run.base();
        git.run(&["update-ref", &branch, &base, ""]).map(|_| (base, None))
    }

    pub(crate) fn merge(&self, Work { task, progress, .. }: &Work) -> Result<Merge> {
        let _one_at_a_time = locked(&self.merging);
        let (git, commit) = (&self.worktrees.git, progress.commit.as_deref().unwrap_or_default());
        let (tip, checked_out) = self.tip()?;
        let tree = if tip == progress.start {
            format!("{commit}^{{tree}}")
        } else {
            let (is_clean, printed) =
                git.ask(&["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &tip, commit])?;
            let mut records = printed.split_terminator('\0').map(str::to_owned);
            match records.next() {
                Some(tree)
                    if is_clean
                        && !progress.is_adopted
                        && tree == git.run(&["rev-parse", &format!("{tip}^{{tree}}")])? =>
                {
                    return Ok(Merge::Needless);
                }
                Some(tree) if is_clean => tree,
                _ => return Ok(Merge::Conflict { tip, files: records.collect() }),
            }
        };
        let (signing, message) = (self.run.crew.repository.signing(), format!("Merge {}: {}", task.id, task.title));
        let merged = git.run(&["commit-tree", signing, "-p", &tip, "-p", commit, "-m", &message, &tree])?;
        match checked_out {
            // Moving the branch under a checkout would make its files look like edits that undo the merge.
            Some(folder) => {
                git.in_worktree(&folder).run(&["merge", "--quiet", "--ff-only", "--no-overwrite-ignore", &merged])?
            }
            None => git.run(&["update-ref", "-m", &message, &self.run.branch_ref(), &merged, &tip])?,
        };
        *locked(&self.last_tip) = merged;
        Ok(Merge::Made)
    }

    /// Has the journal agree with the branch about which tasks are merged, after a crash or a person's doing. Returns
    /// whether it didn't.
    pub(crate) fn reconcile(&self) -> Result<bool> {
        let tip = self.tip()?.0;
        tip.clone_into(&mut locked(&self.last_tip));
        if self.run.journal.look(|state| state.work.iter().all(|work| work.progress.commit.is_none())) {
            return Ok(false);
        }
        let listed = self.worktrees.git.run(&["rev-list", &format!("{}..{tip}", self.run.base())])?;
        let (on_branch, mut differed): (HashSet<_>, _) = (listed.lines().collect(), false);
        let correction = |work: &Work| match (work.progress.stage, on_branch.contains(work.progress.commit.as_deref()?))
        {
            // To merge it again unasked could bring back what a person has taken out.
            (Stage::Merged, false) => Some(work.changed(|progress| {
                (progress.stage, progress.problem) = (Stage::Failed, Some(TAKEN_OFF.into()));
            })),
            (Stage::Done | Stage::Conflicted | Stage::Adopting | Stage::Failed, true) => {
                Some(work.changed(Progress::finish))
            }
            _ => None,
        };
        self.run.journal.change(|state| {
            Ok(Vec::from_iter(state.work.iter().filter_map(correction).inspect(|_| differed = true)))
        })?;
        Ok(differed)
    }
}

//! Which task moves next, and in which worktree.

use std::collections::HashSet;

use jiff::Timestamp;
use thinkfn::{Error, Result};

use crate::job::{self, Job};
use crate::state::{State, Work};
use crate::watch::Watcher;
use crate::{Stage, conflict, order};

impl Watcher<'_> {
    /// A task that can move and that has no thread, now under way and with a worktree.
    pub(crate) fn next_task(&self, busy: &HashSet<String>) -> Result<Option<String>> {
        let Some(work) = self.run.journal.look(|state| self.candidate(state, busy).cloned()) else { return Ok(None) };
        if let Err(error) = self.set_going(&work, busy) {
            // Or the integrator would be set going again at once, for ever.
            self.run.update(&work.task.id, |progress| progress.setbacks += 1)?;
            self.fail(&work.task.id, &error.to_string())?;
        }
        Ok(Some(work.task.id))
    }

    pub(crate) fn candidate<'s>(&self, state: &'s State, busy: &HashSet<String>) -> Option<&'s Work> {
        let has_room = busy.len() < self.config.concurrency.get();
        let mut idle = state.work.iter().filter(|work| !busy.contains(&work.task.id));
        let goes_on =
            |work: &&Work| work.progress.stage.is_under_way() && (has_room || work.progress.worktree.is_some());
        let may_start = |work: &&Work| match work.progress.stage {
            Stage::Pending => {
                !state.paused.contains(&work.progress.runner) && state.awaited(&work.task).next().is_none()
            }
            // One at a time, or each would bring the next a new conflict.
            Stage::Conflicted if self.config.auto_fix => {
                work.progress.setbacks < self.config.integrator_attempts && state.at(Stage::Resolving).next().is_none()
            }
            _ => false,
        };
        idle.clone()
            .find(goes_on)
            .or_else(|| has_room.then(|| idle.find(may_start))?.filter(|_| self.spent_budget().is_none()))
    }

    /// The error to give, if the run has spent all that it may.
    pub(crate) fn spent_budget(&self) -> Option<Error> {
        let limit = self.config.budget_usd?;
        (job::spent(Job::all_of_run(&self.run.jobs())).unwrap_or(0.0) >= limit).then(|| order::out_of_budget(limit))
    }

    fn set_going(&self, work: &Work, busy: &HashSet<String>) -> Result<()> {
        let (id, progress) = (&work.task.id, &work.progress);
        if progress.stage == Stage::Pending && progress.attempts > 0 {
            self.worktrees.put_away(work)?;
        }
        let held = progress.worktree.filter(|held| progress.stage == Stage::Running || self.worktrees.is_intact(*held));
        let worktree = held.map_or_else(|| self.free_worktree(busy), Ok)?;
        if held.is_none() && progress.stage != Stage::Pending {
            self.restore(work, worktree)?;
        }
        self.run.update(id, |progress| {
            (progress.worktree, progress.left_at) = (Some(worktree), None);
            if progress.stage == Stage::Pending {
                (progress.stage, progress.attempts) = (Stage::Running, progress.attempts + 1);
                (progress.commit, progress.is_conflicted, progress.is_adopted) = (None, false, false);
                (progress.began, progress.ended) = (Some(Timestamp::now()), None);
            } else if progress.stage == Stage::Conflicted {
                conflict::hand_to_integrator(progress);
            }
        })
    }

    /// Brings a task's work into a worktree, after it has lost the one that it had.
    fn restore(&self, Work { task, progress, .. }: &Work, worktree: usize) -> Result<()> {
        let branch = self.run.task_branch(&task.id);
        let left_at = progress.left_at.as_ref().filter(|_| !progress.is_conflicted);
        let source = left_at.or(progress.commit.as_ref()).unwrap_or(&branch);
        self.worktrees.check_out(worktree, Some(&branch), source)?;
        self.furnish(worktree, &self.run.job(&task.id, progress.attempts).log())
    }

    /// A failed task keeps its worktree for a person to look at, until there are twice as many as can be in use.
    pub(crate) fn free_worktree(&self, busy: &HashSet<String>) -> Result<usize> {
        let (free, oldest) = self.run.journal.look(|state| {
            let holders = state.work.iter().filter(|work| work.progress.worktree.is_some());
            let held: HashSet<_> = holders.clone().filter_map(|work| work.progress.worktree).collect();
            let stuck = holders.filter(|work| !work.progress.stage.is_under_way() && !busy.contains(&work.task.id));
            (
                (1..).find(|number| !held.contains(number)).unwrap_or_default(),
                stuck.min_by_key(|work| work.progress.ended).cloned(),
            )
        });
        let Some(oldest) = oldest.filter(|_| free > 2 * self.config.concurrency.get()) else { return Ok(free) };
        let left_at = self.worktrees.put_away(&oldest)?;
        self.run.update(&oldest.task.id, |progress| (progress.worktree, progress.left_at) = (None, left_at))?;
        Ok(oldest.progress.worktree.unwrap_or(free))
    }
}

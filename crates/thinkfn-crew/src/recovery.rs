//! What a person can do for a run that is stuck. Each only notes the wish, which whoever watches the run carries out.

use std::collections::HashSet;

use thinkfn::{Error, ErrorKind, Result};

use crate::furnish::has_uncommitted_work;
use crate::job::{Ending, Life};
use crate::order::Order;
use crate::state::{Entry, Progress, Work};
use crate::watch::Watcher;
use crate::{Run, Stage, files, printed};

impl Run<'_> {
    /// Judges the tasks whose runners have ended while nobody watched. It starts nothing.
    pub fn collect(&self) -> Result<()> {
        self.collect_with(|_| false)
    }

    /// Does failed tasks again, all of them unless some are named, and resumes the run. An agent of ours that was only
    /// stopped, as by the budget or an outage, goes on from where it was; any other runner starts afresh.
    pub fn retry(&self, ids: &[String], runner: Option<&str>, is_forced: bool) -> Result<()> {
        runner.iter().try_for_each(|name| self.crew.config()?.runner(name).map(drop))?;
        let failed = self.failed_among(ids, "retry")?;
        let mut going_on = HashSet::new();
        for work in failed.iter().filter(|work| !is_forced && !work.progress.is_conflicted) {
            let Some(held) = work.progress.worktree else { continue };
            let git = self.crew.repository.git.in_worktree(&self.worktree_path(held));
            let Ok(status) = git.status() else { continue };
            if runner.is_none() && Order::renew(&self.job_of(work), self.crew.config()?.budget_usd)? {
                going_on.insert(&work.task.id);
            } else if has_uncommitted_work(&git, &status, &work.progress)? {
                let (run, id) = (&self.id, &work.task.id);
                return Err(Error::new(ErrorKind::Conflict, format!("{id} has uncommitted work")).with_hint(format!(
                    "keep it with `thinkfn crew adopt {run} {id}`, or pass --force to save it to a ref and start again"
                )));
            }
        }
        self.reopen(&failed, |id, progress| {
            if going_on.contains(id) && progress.worktree.is_some() {
                (progress.stage, progress.ended) = (Stage::Running, None);
            } else {
                (progress.stage, progress.commit, progress.is_conflicted) = (Stage::Pending, None, false);
                runner.iter().for_each(|name| (*name).clone_into(&mut progress.runner));
            }
        })
    }

    /// Takes failed tasks' work as it is, all of them unless some are named, and resumes the run.
    pub fn adopt(&self, ids: &[String]) -> Result<()> {
        let failed = self.failed_among(ids, "adopt work for")?;
        if failed.is_empty() {
            return Err(Error::new(ErrorKind::Conflict, format!("the run {} has no failed task to adopt", self.id)));
        }
        self.reopen(&failed, |_, progress| (progress.stage, progress.is_adopted) = (Stage::Adopting, true))
    }

    /// Merges what is still unmerged, such as a conflict that a person has resolved, and runs the checks again.
    pub fn integrate(&self) -> Result<()> {
        self.require_work("integrate")?;
        self.collect()?;
        let conflicted = self
            .journal
            .look(|state| Vec::from_iter(state.at(Stage::Conflicted).filter(|work| work.mends.is_none()).cloned()));
        self.reopen(&conflicted, |_, progress| progress.stage = Stage::Adopting)
    }

    fn require_work(&self, action: &str) -> Result<()> {
        if self.phase().is_over() || self.journal.look(|state| state.plan.is_none()) {
            return Err(self.refusal(action));
        }
        self.crew.require_trust()
    }

    fn failed_among(&self, ids: &[String], action: &str) -> Result<Vec<Work>> {
        self.require_work(action)?;
        self.collect_with(|id| ids.is_empty() || ids.contains(id))?;
        if ids.is_empty() {
            return Ok(self.journal.look(|state| state.missing().filter(|work| has_failed(work)).cloned().collect()));
        }
        let failed = |work: Work| match has_failed(&work) {
            true => Ok(work),
            false => Err(Error::new(
                ErrorKind::Conflict,
                format!("{} hasn't failed: it is {}", work.task.id, work.progress.stage),
            )
            .with_hint(format!("`thinkfn crew status {}` shows which have", self.id))),
        };
        ids.iter().map(|id| self.work(id).and_then(failed)).collect()
    }

    fn reopen(&self, failed: &[Work], change: impl Fn(&String, &mut Progress)) -> Result<()> {
        self.journal.change(|state| {
            let still_failed =
                failed.iter().filter_map(|work| state.find(&work.task.id)).filter(|work| has_failed(work));
            let changed = still_failed.map(|work| {
                work.changed(|progress| {
                    progress.setbacks = 0;
                    change(&work.task.id, progress);
                })
            });
            Ok(Vec::from_iter([Entry::Reopened].into_iter().chain(changed)))
        })?;
        self.watch()
    }

    /// A task whose runner was killed is left for a watcher to start again, unless it is wanted.
    fn collect_with(&self, is_wanted: impl Fn(&String) -> bool) -> Result<()> {
        let running = |work: &&Work| matches!(work.progress.stage, Stage::Running | Stage::Resolving);
        let ended = |work: Work| match self.job_of(&work).life() {
            Life::Ended(Ending::Killed) if !is_wanted(&work.task.id) => None,
            Life::Ended(ending) if self.phase().is_under_way() => Some((work, ending)),
            _ => None,
        };
        let all_ended = || {
            Vec::from_iter(
                self.journal
                    .look(|state| Vec::from_iter(state.work.iter().filter(running).cloned()))
                    .into_iter()
                    .filter_map(ended),
            )
        };
        if all_ended().is_empty() {
            return Ok(());
        }
        let Some(lock) = files::try_lock(&self.lock_file())? else { return Ok(()) };
        self.journal.refresh()?;
        let watcher = Watcher::new(self, lock)?;
        for (work, ending) in all_ended() {
            printed::note_cost(&self.job_of(&work))?;
            watcher.judge(&work, &ending).or_else(|error| watcher.fail(&work.task.id, &error.to_string()))?;
        }
        Ok(())
    }
}

fn has_failed(work: &Work) -> bool {
    matches!(work.progress.stage, Stage::Failed | Stage::Conflicted)
}

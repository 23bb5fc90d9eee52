//! Ending a run, and taking back the disk that runs use. No work is lost: what isn't merged stays in a ref.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use thinkfn::Result;

use crate::herdr::Herdr;
use crate::job::Job;
use crate::state::Entry;
use crate::worktree::Worktrees;
use crate::{Crew, Phase, Run, files, unix};

/// What [`Crew::gc`] found of one run.
#[derive(Serialize)]
pub struct Swept {
    /// Its id, or the path of worktrees that are no run's.
    pub run: String,
    /// The disk that it used.
    pub bytes: u64,
    /// How much of that has been freed, or in a dry run would be.
    pub freed: u64,
}

impl Run<'_> {
    /// Stops its runners, and removes its worktrees and its tasks' branches. Its own branch and its logs stay.
    pub fn abort(&self) -> Result<()> {
        match self.phase() {
            Phase::Shipped => return Err(self.refusal("abort")),
            Phase::Aborted => {}
            _ => self.journal.add(Entry::Aborted)?,
        }
        self.stop_jobs();
        if self.is_watched() {
            self.crew.note("waiting for whoever is watching the run to leave");
        }
        let lock = files::lock(&self.lock_file())?;
        // The watcher may have started one more before it left.
        self.stop_jobs();
        self.void_codes();
        self.clear_away(&Worktrees::new(self, lock))
    }

    fn stop_jobs(&self) {
        let jobs = self.jobs();
        let alive = Job::all_of_run(&jobs).filter(|job| matches!(job.life(), crate::job::Life::Alive));
        std::thread::scope(|threads| alive.for_each(|job| drop(threads.spawn(move || job.stop()))));
    }

    /// Removes its worktrees and its tasks' branches, and names the refs in which work is left.
    pub(crate) fn clear_away(&self, worktrees: &Worktrees<'_>) -> Result<()> {
        let (git, branch) = (&worktrees.git, self.branch_ref());
        worktrees.unlock_refs();
        let holders = self
            .journal
            .look(|state| Vec::from_iter(state.work.iter().filter(|work| work.progress.worktree.is_some()).cloned()));
        holders.iter().try_for_each(|work| worktrees.put_away(work).map(drop))?;
        let folder = self.journal.look(|state| state.worktrees.clone());
        for number in files::inside(&folder).iter().filter_map(|path| files::name_of(path).parse().ok()) {
            worktrees.remove(number)?;
            files::remove_folder(&self.baseline(number))?;
        }
        folder.ancestors().take(2).for_each(|empty| drop(std::fs::remove_dir(empty)));

        let of_tasks = format!("refs/heads/{}", self.task_branch(""));
        let merged = git.commit(&branch)?.unwrap_or_else(|| self.base());
        let unmerged =
            git.run(&["for-each-ref", "--format=%(objectname) %(refname)", "--no-merged", &merged, &of_tasks])?;
        for (commit, name) in unmerged.lines().filter_map(|line| line.split_once(' ')) {
            if git.run(&["for-each-ref", "--contains", commit, &self.saved_refs()])?.is_empty() {
                worktrees.keep(name.trim_start_matches(&*of_tasks), commit)?;
            }
        }
        // One that a person has checked out stays.
        let listed = git.run(&["for-each-ref", "--format=%(refname:lstrip=2) %(worktreepath)", &of_tasks])?;
        let names = Vec::from_iter(listed.lines().filter_map(|line| line.strip_suffix(' ')));
        if !names.is_empty() {
            git.run(&[&["branch", "--quiet", "-D"], &names[..]].concat())?;
        }
        let saved = git.run(&["for-each-ref", "--format=  %(refname)", "--no-merged", &merged, &self.saved_refs()])?;
        if !saved.is_empty() {
            self.crew.note(&format!("work that isn't merged is saved in:\n{saved}"));
        }
        Herdr::new(self).close_tab();
        Ok(())
    }

    /// The copy of a worktree that an agent of ours keeps for undo.
    fn baseline(&self, worktree: usize) -> PathBuf {
        self.crew.repository.store().join("agents").join(self.agent_name(worktree)).join("baseline")
    }
}

impl Crew {
    /// Removes the worktrees of runs that are green or over; and the logs and records of those that are over and older than
    /// `forget_after`. Branches of runs and saved refs always stay.
    pub fn gc(&self, forget_after: Option<Duration>, is_dry_run: bool) -> Result<Vec<Swept>> {
        let (mut swept, mut strays) = (Vec::new(), files::inside(&self.worktrees_folder()?));
        for run in self.runs().into_iter().filter_map(|(_, run)| run.ok()) {
            let lock = files::try_lock(&run.lock_file())?;
            run.journal.refresh()?;
            let (phase, folder, created) =
                run.journal.look(|state| (state.phase, state.worktrees.clone(), state.created));
            strays.retain(|stray| *stray != folder);
            let numbers = files::inside(&folder).into_iter().filter_map(|path| files::name_of(&path).parse().ok());
            let of_worktrees: u64 =
                numbers.map(|number| size(&run.worktree_path(number)) + size(&run.baseline(number))).sum();
            let of_records = size(&run.folder);
            strays.extend(files::inside(&folder).into_iter().filter(|path| path.extension().is_some()));
            let is_old = |limit| Timestamp::now().duration_since(created).unsigned_abs() >= limit;
            let lock = lock.filter(|_| phase.is_over() || phase == Phase::Green);
            let forgets = lock.is_some() && phase.is_over() && forget_after.is_some_and(is_old);
            let freed = if lock.is_some() { of_worktrees + if forgets { of_records } else { 0 } } else { 0 };
            if let Some(lock) = lock.filter(|_| !is_dry_run && freed > 0) {
                run.stop_jobs();
                run.clear_away(&Worktrees::new(&run, lock))?;
                if forgets {
                    files::remove_folder(&run.folder)?;
                }
            }
            swept.push(Swept { run: run.id, bytes: of_worktrees + of_records, freed });
        }
        // What is in these can't be saved to a ref, so a person must decide.
        swept.extend(strays.iter().map(|stray| Swept {
            run: stray.display().to_string(),
            bytes: size(stray),
            freed: 0,
        }));
        Ok(swept)
    }
}

fn size(path: &Path) -> u64 {
    let Ok(about) = path.symlink_metadata() else { return 0 };
    let inside = if about.is_dir() { files::inside(path) } else { Vec::new() };
    unix::bytes_on_disk(&about) + inside.iter().map(|path| size(path)).sum::<u64>()
}

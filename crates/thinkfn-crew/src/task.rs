//! One task: running it, judging what it left, and delivering that.

use std::path::Path;

use jiff::Timestamp;
use thinkfn::dynamic::locked;
use thinkfn::dynamic::text::abridge;
use thinkfn::{Error, ErrorKind, Result};

use crate::furnish::has_uncommitted_work;
use crate::git::at_once;
use crate::job::{Ending, Life};
use crate::merge::Merge;
use crate::order::{Duty, Order};
use crate::prompts::{BLOCKED_NOTES, Prompt};
use crate::runner::{Assignment, MAX_RESTARTS, problem_of};
use crate::state::{Entry, Work};
use crate::watch::Watcher;
use crate::{Stage, files, printed};

const MAX_SUMMARY_BYTES: usize = 2000;
const MAX_PROBLEM_BYTES: usize = 6000;

impl Watcher<'_> {
    /// Takes a task that is under way as far as it can go. Whatever goes wrong fails only that task.
    pub(crate) fn advance(&self, id: &str) -> Result<()> {
        loop {
            let work = self.run.work(id)?;
            let worktree = work.progress.worktree.unwrap_or_default();
            let stepped = match work.progress.stage {
                Stage::Running | Stage::Resolving => self.perform(&work, worktree),
                Stage::Adopting => self.adopt(&work, worktree),
                Stage::Done => self.deliver(&work, worktree),
                Stage::Pending | Stage::Merged | Stage::Conflicted | Stage::Failed => return Ok(()),
            };
            match stepped {
                Err(error) if error.kind() != ErrorKind::Cancelled => self.fail(id, &error.to_string())?,
                stepped => stepped?,
            }
        }
    }

    pub(crate) fn fail(&self, id: &str, problem: &str) -> Result<()> {
        self.run.update(id, |progress| {
            progress.stage = if progress.is_conflicted { Stage::Conflicted } else { Stage::Failed };
            progress.problem = Some(abridge(problem, MAX_PROBLEM_BYTES).into_owned());
            progress.ended = Some(Timestamp::now());
        })?;
        let work = self.run.work(id)?;
        if let Some(worktree) = work.progress.worktree.filter(|_| work.progress.is_conflicted) {
            // This is for whoever resolves it, and the integrator would try again.
            let _ = self.begin_merge(&work, worktree);
        }
        self.herdr.notify(&format!("has a failed task, {id}"), "request");
        Ok(())
    }

    fn perform(&self, work: &Work, worktree: usize) -> Result<()> {
        let (id, job) = (&work.task.id, self.run.job_of(work));
        let _pane = match job.life() {
            Life::Unstarted => self.start(work, worktree).map(|()| self.herdr.pane(id))?,
            Life::Alive | Life::Ended(_) => None,
        };
        self.worktrees.hand_over(worktree);
        let ending = self.run.crew.wait(&job, || self.unless_leaving())?;
        if ending == Ending::Killed && work.progress.stage == Stage::Running && work.progress.setbacks < MAX_RESTARTS {
            return self.run.update(id, |progress| {
                (progress.stage, progress.setbacks) = (Stage::Pending, progress.setbacks + 1);
                progress.problem = problem_of(&job, &ending);
            });
        }
        self.judge(&self.run.work(id)?, &ending)
    }

    fn start(&self, work: &Work, worktree: usize) -> Result<()> {
        let (run, id, job) = (self.run, &work.task.id, self.run.job_of(work));
        let (runner, prompt) = if work.progress.stage == Stage::Resolving {
            (&self.config.integrator, Prompt::resolver(self.config, &run.id, work, self.begin_merge(work, worktree)?))
        } else {
            let start = locked(&self.last_tip).clone();
            self.worktrees.check_out(worktree, Some(&run.task_branch(id)), &start)?;
            run.update(id, |progress| progress.start = start)?;
            self.furnish(worktree, &job.log())?;
            let furnished = self.left_by_setup(worktree)?;
            run.update(id, |progress| progress.furnished = furnished)?;
            (&work.progress.runner, run.journal.look(|state| Prompt::worker(self.config, state, &run.id, work)))
        };
        let survey = self.survey.get_or_init(|| run.crew.survey().ok().flatten());
        let variables = [
            ("THINKFN_CREW_RUN", run.id.clone()),
            ("THINKFN_CREW_TASK", id.clone()),
            ("THINKFN_CREW_WORKTREE", worktree.to_string()),
        ];
        self.worktrees.hand_over(worktree);
        self.unless_leaving()?;
        run.crew.start(
            &job,
            Assignment {
                runner,
                duty: Duty::Work,
                prompt: prompt.with("survey_of_the_repository", survey.clone()),
                workdir: &run.worktree_path(worktree),
                agent: run.agent_name(worktree),
                variables: variables.into(),
            },
        )
    }

    /// Makes a task whose runner has ended done, or else says why it isn't.
    pub(crate) fn judge(&self, work: &Work, ending: &Ending) -> Result<()> {
        let (job, worktree) = (self.run.job_of(work), work.progress.worktree.unwrap_or_default());
        if let Some(note) = blocked_note(&self.run.worktree_path(worktree)) {
            return Err(unfit(format!("it is blocked: {note}")));
        } else if let Some(problem) = problem_of(&job, ending) {
            if work.progress.stage == Stage::Running && printed::has_reached_limit(&job) {
                self.run.journal.add(Entry::Paused { runner: work.progress.runner.clone() })?;
            }
            return Err(unfit(problem));
        }
        let is_ours = Order::is_in(&job);
        let summary = if is_ours { printed::answer_of(&job) } else { String::new() };
        if is_ours || work.mends.is_some() || work.progress.is_conflicted {
            // An agent of ours can't stage its resolution.
            self.commit_all(work, worktree, &summary, is_ours)?;
        }
        self.accept(work, worktree)
    }

    fn adopt(&self, work: &Work, worktree: usize) -> Result<()> {
        self.worktrees.hand_over(worktree);
        BLOCKED_NOTES.iter().for_each(|note| drop(std::fs::remove_file(self.run.worktree_path(worktree).join(note))));
        self.commit_all(work, worktree, "", false)?;
        self.accept(work, worktree)
    }

    fn commit_all(&self, work: &Work, worktree: usize, summary: &str, stages_conflicts: bool) -> Result<()> {
        let git = self.worktrees.git_in(worktree);
        self.worktrees.unlock(worktree, Some(&self.run.task_branch(&work.task.id)));
        let status = git.status()?;
        if !status.unmerged.is_empty() && !stages_conflicts {
            return Err(unfit(format!("it conflicts in {}", status.unmerged.join(", "))));
        } else if status.is_clean() && !self.worktrees.is_merging(worktree) {
            return Ok(());
        }
        let subject =
            if work.progress.is_conflicted { "Resolve the conflict with the other tasks" } else { &work.task.title };
        let message = format!("{subject}\n\n{}", abridge(summary, MAX_SUMMARY_BYTES)).replace('\0', "");
        git.run(&["add", "--all"])?;
        self.unstage_furnishings(&work.progress, worktree)?;
        git.run(&["commit", "--quiet", "--allow-empty", "--cleanup=whitespace", "--message", &message]).map(drop)
    }

    /// Makes what is committed in the worktree the task's work, if it is a real change to what the task started from.
    fn accept(&self, Work { task, progress, .. }: &Work, worktree: usize) -> Result<()> {
        let (git, start) = (self.worktrees.git_in(worktree), &progress.start);
        let range = format!("{start}..HEAD");
        let log =
            || git.list(&["log", "-z", "--boundary", "--no-show-signature", "--format=%m %H %T %B", &range, "--"]);
        let (status, log) = at_once(|| git.status(), log)?;
        let commits: Vec<[&str; 4]> =
            log.iter().filter_map(|record| Vec::from_iter(record.splitn(4, ' ')).try_into().ok()).collect();
        let tree_of =
            |wanted: &str| commits.iter().find(|[_, commit, ..]| *commit == wanted).map(|[_, _, tree, _]| tree);
        let keeps_own_work =
            progress.commit.iter().filter(|_| progress.is_conflicted).all(|own| tree_of(own).is_some());
        let problem = match (tree_of(start), tree_of(&status.head)) {
            (Some(before), Some(after)) if before != after && keeps_own_work => None,
            _ if progress.is_conflicted => Some("the merge was abandoned, or dropped the task's work"),
            (None, Some(_)) => Some("it rewrote the commits that it was to build on"),
            _ if status.is_clean() => Some("it changed nothing"),
            _ => Some("it changed files, but committed no change"),
        };
        problem.map_or(Ok(()), |problem| Err(unfit(problem.into())))?;
        if progress.is_conflicted
            && let Some(marked) = self.marked_files(start, &status.head)?
        {
            return Err(unfit(marked));
        }
        self.refuse_copied_files(&format!("{start}..{}", status.head))?;

        let messages = commits.iter().rev().filter(|[mark, ..]| *mark != "-").map(|[.., message]| message.trim());
        let summary = abridge(&messages.collect::<Vec<_>>().join("\n"), MAX_SUMMARY_BYTES).into_owned();
        let forgotten = match status.is_clean() || has_uncommitted_work(&git, &status, progress)? {
            true => self.worktrees.take_back(worktree, &status, &task.id)?,
            false => self.worktrees.discard_changes(worktree).map(|()| None)?,
        };
        self.run.update(&task.id, |progress| {
            (progress.stage, progress.commit, progress.summary) = (Stage::Done, Some(status.head), summary);
            (progress.problem, progress.is_conflicted, progress.setbacks) = (None, false, 0);
            progress.saved.extend(forgotten);
        })
    }

    fn run_own_checks(&self, work: &Work, worktree: usize) -> Result<()> {
        let (branch, log) = (self.run.task_branch(&work.task.id), self.run.job_of(work).log());
        self.worktrees.check_out(worktree, Some(&branch), work.progress.commit.as_deref().unwrap_or_default())?;
        self.worktrees.hand_over(worktree);
        let run_one = |check: &String| {
            let ran = self.shell(check, worktree, &log)?;
            if ran.is_success() { Ok(()) } else { Err(unfit(format!("its check failed: {check}\n{}", ran.output))) }
        };
        let checked = self.furnish(worktree, &log).and_then(|()| work.task.checks.iter().try_for_each(run_one));
        self.worktrees.discard_changes(worktree).and(checked)
    }

    fn deliver(&self, work: &Work, worktree: usize) -> Result<()> {
        let id = &work.task.id;
        if !work.task.checks.is_empty() && !work.progress.is_adopted {
            self.run_own_checks(work, worktree)?;
        }
        let unmerged = |error: Error| error.with_hint("its work is sound, so put that right and `adopt` it");
        match self.merge(work).map_err(unmerged)? {
            Merge::Needless => {
                self.run.update(id, |progress| progress.commit = None)?;
                Err(unfit("it changed nothing that other tasks hadn't".into()))
            }
            Merge::Made => self.run.update(id, |progress| progress.finish()),
            Merge::Conflict { tip, files } => {
                self.run.update(id, |progress| {
                    (progress.stage, progress.start, progress.is_conflicted) = (Stage::Conflicted, tip, true);
                })?;
                Err(unfit(format!("it conflicts in {}", files.join(", "))))
            }
        }
    }
}

/// What a worker wrote of why it can't go on.
pub(crate) fn blocked_note(worktree: &Path) -> Option<String> {
    // A link could lead to any file of the user's.
    let note =
        BLOCKED_NOTES.iter().map(|name| worktree.join(name)).find(|note| note.is_file() && !note.is_symlink())?;
    Some(files::tail(&note, 0, MAX_SUMMARY_BYTES as u64).trim().to_owned())
}

pub(crate) fn unfit(problem: String) -> Error {
    Error::new(ErrorKind::Program, problem)
}

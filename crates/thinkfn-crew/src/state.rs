//! A run's state, which is the sum of its journal's entries.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ticket::Ticket;
use crate::{Plan, Receipt, Task};

/// Where a run has got to.
#[derive(Clone, Copy, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It has no plan yet.
    #[default]
    Planning,
    /// Its plan waits for approval.
    Planned,
    /// Its tasks are being done and merged.
    Working,
    /// The merged work is being checked.
    Integrating,
    /// It can go no further without a person.
    Failed,
    /// It has a receipt.
    Green,
    /// A person has sent it for review.
    Shipped,
    /// A person has ended it.
    Aborted,
}

/// Where a task has got to.
#[derive(Clone, Copy, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It waits for its dependencies, or for its turn.
    #[default]
    Pending,
    /// Its runner is at work.
    Running,
    /// Its work is committed, and is yet to be checked and merged.
    Done,
    /// Its work is on the run's branch.
    Merged,
    /// Its work doesn't merge.
    Conflicted,
    /// The integrator is resolving that.
    Resolving,
    /// A person has said to take its worktree as it is.
    Adopting,
    /// It has no work that can be merged.
    Failed,
}

/// Which way a check failed.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "case")]
pub enum Verdict {
    /// It failed before any of this work.
    FailsOnBase,
    /// This work broke it.
    PassesOnBase {
        /// The task whose merge did, unless it was a commit that someone added.
        culprit: Option<String>,
    },
    /// The base lacks something that it needs.
    CannotRunOnBase,
    /// It passed when it was run again.
    Flaky,
    /// Its tasks left conflict markers, or it changed tracked files.
    Untidy,
}

/// A check that failed on the merged work.
#[derive(Clone, Deserialize, Serialize)]
pub struct CheckFailure {
    /// The commit that it ran on.
    pub commit: String,
    /// The check.
    pub command: String,
    /// The end of what it printed.
    pub output: String,
    /// What running it again, and elsewhere, showed.
    pub verdict: Verdict,
}

/// What a run starts from.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Origin {
    pub(crate) ticket: Ticket,
    pub(crate) base: String,
    pub(crate) base_branch: Option<String>,
}

/// All that changes about a task.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Progress {
    pub(crate) stage: Stage,
    pub(crate) runner: String,
    /// Counts the integrator's too. Each has a folder of logs.
    pub(crate) attempts: u32,
    /// The times in a row that its runner was killed, or that the integrator failed at its conflict.
    pub(crate) setbacks: u32,
    /// The number of the worktree that it holds.
    pub(crate) worktree: Option<usize>,
    /// The commit that its work must build on.
    pub(crate) start: String,
    /// Its finished work.
    pub(crate) commit: Option<String>,
    /// What `setup` left in the worktree that git doesn't ignore, as a tree. That is none of its work.
    pub(crate) furnished: Option<String>,
    /// Where its work is for `adopt` to take, now that it has failed and has no worktree.
    pub(crate) left_at: Option<String>,
    /// Whether that work has to have `start` merged into it.
    pub(crate) is_conflicted: bool,
    /// Whether a person has vouched for it, in place of its own checks.
    pub(crate) is_adopted: bool,
    pub(crate) summary: String,
    /// Why it failed, the last time that it did.
    pub(crate) problem: Option<String>,
    /// The refs that hold work of its that isn't merged.
    pub(crate) saved: Vec<String>,
    pub(crate) began: Option<Timestamp>,
    pub(crate) ended: Option<Timestamp>,
}

#[derive(Clone)]
pub(crate) struct Work {
    pub(crate) task: Task,
    /// For a fix, what it is to mend.
    pub(crate) mends: Option<CheckFailure>,
    pub(crate) progress: Progress,
}

/// One line of the journal. This is stored, as JSON.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case", tag = "event")]
pub(crate) enum Entry {
    Created {
        format: u32,
        time: Timestamp,
        worktrees: PathBuf,
    },
    Planning(Origin),
    Planned,
    Started {
        plan: Plan,
        branch: String,
    },
    Task {
        id: String,
        progress: Progress,
    },
    /// The runner has reached its provider's limit, so that a further task would only fail too.
    Paused {
        runner: String,
    },
    Integrating,
    /// This comes before the triage, so that no crash can hide that a check has failed on this commit.
    CheckFailing {
        command: String,
        commit: String,
    },
    CheckFailed(CheckFailure),
    Fixing {
        task: Task,
    },
    Failed {
        problem: String,
    },
    Working,
    /// A person has asked for another go, so the integrator's tries start again.
    Reopened,
    Green(Receipt),
    Pushing {
        branch: String,
        commit: String,
    },
    Shipped {
        url: Option<String>,
    },
    Aborted,
    HerdrTab {
        tab: String,
        pane: String,
    },
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) created: Timestamp,
    pub(crate) worktrees: PathBuf,
    pub(crate) origin: Origin,
    pub(crate) phase: Phase,
    /// How many times planning and checking have begun. Each time has its own logs.
    pub(crate) plannings: u32,
    pub(crate) check_rounds: u32,
    /// From when work starts.
    pub(crate) plan: Option<Plan>,
    pub(crate) branch: String,
    pub(crate) work: Vec<Work>,
    positions: HashMap<String, usize>,
    pub(crate) problem: Option<String>,
    pub(crate) check_failure: Option<CheckFailure>,
    /// Each check that has ever failed, with the commit.
    pub(crate) failed_checks: HashSet<(String, String)>,
    /// Since it was last reopened.
    pub(crate) fixes: u32,
    /// The runners that have been paused since then.
    pub(crate) paused: BTreeSet<String>,
    pub(crate) receipt: Option<Receipt>,
    /// The remote branch that was or may have been pushed to, and each commit that may be there.
    pub(crate) pushed: Option<(String, Vec<String>)>,
    pub(crate) url: Option<String>,
    pub(crate) herdr_tab: Option<(String, String)>,
}

impl State {
    pub(crate) fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Created { time, worktrees, .. } => (self.created, self.worktrees) = (time, worktrees),
            Entry::Planning(origin) => {
                (self.origin, self.plannings) = (origin, self.plannings + 1);
                self.enter(Phase::Planning);
            }
            Entry::Planned => self.enter(Phase::Planned),
            Entry::Started { plan, branch } => {
                self.work.clear();
                plan.tasks.iter().for_each(|task| self.add(task.clone(), None));
                (self.plan, self.branch) = (Some(plan), branch);
                self.enter(Phase::Working);
            }
            Entry::Task { id, progress } => {
                if let Some(position) = self.positions.get(&id) {
                    self.work[*position].progress = progress;
                }
            }
            Entry::Paused { runner } => drop(self.paused.insert(runner)),
            Entry::Integrating => {
                (self.check_rounds, self.check_failure) = (self.check_rounds + 1, None);
                self.enter(Phase::Integrating);
            }
            Entry::CheckFailing { command, commit } => drop(self.failed_checks.insert((command, commit))),
            Entry::CheckFailed(failure) => self.check_failure = Some(failure),
            Entry::Fixing { task } => {
                self.fixes += 1;
                self.add(task, self.check_failure.clone());
                self.enter(Phase::Working);
            }
            Entry::Failed { problem } => {
                self.enter(Phase::Failed);
                self.problem = Some(problem);
            }
            Entry::Working => self.enter(Phase::Working),
            Entry::Reopened => {
                (self.fixes, self.check_failure, self.paused) = (0, None, BTreeSet::new());
                self.enter(Phase::Working);
            }
            Entry::Green(receipt) => {
                self.enter(Phase::Green);
                self.receipt = Some(receipt);
            }
            Entry::Pushing { branch, commit } => {
                let earlier = self.pushed.take().filter(|(own, _)| *own == branch).map(|(_, commits)| commits);
                self.pushed = Some((branch, earlier.into_iter().flatten().chain([commit]).collect()));
            }
            Entry::Shipped { url } => (self.phase, self.url) = (Phase::Shipped, url),
            Entry::Aborted => self.enter(Phase::Aborted),
            Entry::HerdrTab { tab, pane } => self.herdr_tab = Some((tab, pane)),
        }
    }

    fn enter(&mut self, phase: Phase) {
        (self.phase, self.problem, self.receipt) = (phase, None, None);
    }

    fn add(&mut self, task: Task, mends: Option<CheckFailure>) {
        self.positions.insert(task.id.clone(), self.work.len());
        self.work.push(Work { progress: Progress { runner: task.runner.clone(), ..Progress::default() }, task, mends });
    }

    pub(crate) fn find(&self, id: &str) -> Option<&Work> {
        self.positions.get(id).map(|position| &self.work[*position])
    }

    pub(crate) fn at(&self, stage: Stage) -> impl Iterator<Item = &Work> {
        self.work.iter().filter(move |work| work.progress.stage == stage)
    }

    /// The plan's tasks that aren't merged. A fix that failed holds nothing up.
    pub(crate) fn missing(&self) -> impl Iterator<Item = &Work> {
        self.work.iter().filter(|work| work.mends.is_none() && work.progress.stage != Stage::Merged)
    }

    /// The dependencies that a task still waits for.
    pub(crate) fn awaited<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a String> {
        task.deps.iter().filter(|id| self.find(id).is_none_or(|work| work.progress.stage != Stage::Merged))
    }
}

impl Phase {
    /// Whether nothing more can happen.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Shipped | Self::Aborted)
    }

    /// Whether it has work for a watcher.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Working | Self::Integrating)
    }
}

impl Stage {
    /// Whether a watcher has something to do for it, or to wait for.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Running | Self::Done | Self::Resolving | Self::Adopting)
    }
}

impl Progress {
    /// Its work is on the run's branch.
    pub(crate) fn finish(&mut self) {
        (self.stage, self.worktree, self.ended) = (Stage::Merged, None, Some(Timestamp::now()));
        (self.problem, self.is_conflicted, self.left_at) = (None, false, None);
    }
}

impl Work {
    /// The entry that changes its progress.
    pub(crate) fn changed(&self, change: impl FnOnce(&mut Progress)) -> Entry {
        let mut progress = self.progress.clone();
        change(&mut progress);
        Entry::Task { id: self.task.id.clone(), progress }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for CheckFailure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the check `{}` failed: {}\n{}", self.command, self.verdict, self.output)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FailsOnBase => out.write_str("it fails on the base too"),
            Self::PassesOnBase { culprit: Some(id) } => {
                write!(out, "it passes on the base, and the merge of {id} broke it")
            }
            Self::PassesOnBase { culprit: None } => {
                out.write_str("it passes on the base, and a commit that is no task's broke it")
            }
            Self::CannotRunOnBase => out.write_str("it can't run on the base, so it is new"),
            Self::Flaky => out.write_str("it is flaky: it passed when it was run again"),
            Self::Untidy => out.write_str("the tree isn't fit to ship"),
        }
    }
}

//! How a run stands, for people and programs. The ship code is never part of it.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;
use thinkfn::Result;

use crate::job::{self, Ending, Job, Life};
use crate::state::{State, Work};
use crate::{CheckFailure, Phase, Receipt, Run, Stage, logs};

/// A run at a glance.
#[derive(Serialize)]
pub struct Board {
    /// Its id.
    pub id: String,
    /// Its ticket's title.
    pub title: String,
    /// Where it has got to.
    pub phase: Phase,
    /// When it was made.
    pub created: Timestamp,
    /// The commit that it builds on.
    pub base: String,
    /// The branch that was checked out then.
    pub base_branch: Option<String>,
    /// Its own branch, once work has started.
    pub branch: Option<String>,
    /// Its tasks, and then the integrator's fixes.
    pub tasks: Vec<Row>,
    /// The dollars that its runners have reported, the planner's included.
    pub usd: Option<f64>,
    /// The last that the checks printed, while they run.
    pub activity: Option<String>,
    /// Why it can go no further.
    pub problem: Option<String>,
    /// The check that failed last, until they are run again.
    pub failed_check: Option<CheckFailure>,
    /// There only while it is green and its branch hasn't moved, or once it is shipped.
    pub receipt: Option<Receipt>,
    /// Its pull request.
    pub url: Option<String>,
    /// What a person can do next.
    pub next: Option<String>,
}

/// One task on the board.
#[derive(Serialize)]
pub struct Row {
    /// Its id.
    pub id: String,
    /// Its title.
    pub title: String,
    /// Where it has got to.
    pub state: Stage,
    /// Its runner.
    pub runner: String,
    /// The tasks that it depends on.
    pub deps: Vec<String>,
    /// Those of them that aren't merged.
    pub waits_for: Vec<String>,
    /// How many times a runner has been started for it.
    pub attempts: u32,
    /// How long its last try took, or has taken so far.
    pub seconds: Option<f64>,
    /// The dollars that all its tries have reported.
    pub usd: Option<f64>,
    /// The last that its runner did, while that runs.
    pub activity: Option<String>,
    /// Why it failed, until it is done.
    pub problem: Option<String>,
    /// The worktree that it holds.
    pub worktree: Option<PathBuf>,
    /// The refs that hold work of its that isn't merged.
    pub saved: Vec<String>,
}

impl Run<'_> {
    /// How it stands.
    pub fn board(&self) -> Result<Board> {
        let receipt = self.receipt()?;
        let (mut board, check_round) = self.journal.look(|state| (self.outline(state, receipt), state.check_rounds));
        for row in board.tasks.iter_mut().filter(|row| row.attempts > 0) {
            let job = self.job(&row.id, row.attempts);
            row.usd = job::spent((1..=row.attempts).map(|attempt| self.job(&row.id, attempt)));
            row.activity = (row.state.is_under_way() && board.phase.is_under_way()).then(|| match job.life() {
                Life::Ended(Ending::Killed) => "its process was killed".into(),
                _ => logs::last_lines(&job, 1),
            });
        }
        let planning = job::spent(Job::all_in(&self.jobs().join("_plan")));
        board.usd = board.tasks.iter().map(|row| row.usd).chain([planning]).flatten().reduce(|sum, usd| sum + usd);
        board.activity =
            (board.phase == Phase::Integrating).then(|| logs::last_lines(&self.job("_checks", check_round), 1));
        board.next = self.next_step(&board);
        Ok(board)
    }

    fn outline(&self, state: &State, receipt: Option<Receipt>) -> Board {
        let row = |Work { task, progress, .. }: &Work| Row {
            id: task.id.clone(),
            title: task.title.clone(),
            state: if state.phase == Phase::Aborted && progress.stage.is_under_way() {
                Stage::Failed
            } else {
                progress.stage
            },
            runner: progress.runner.clone(),
            deps: task.deps.clone(),
            waits_for: state.awaited(task).cloned().collect(),
            attempts: progress.attempts,
            seconds: progress.began.filter(|_| progress.ended.is_some() || !state.phase.is_over()).map(|began| {
                progress.ended.unwrap_or_else(Timestamp::now).duration_since(began).as_millis() as f64 / 1000.0
            }),
            usd: None,
            activity: None,
            problem: progress.problem.clone(),
            worktree: progress
                .worktree
                .filter(|_| !state.phase.is_over())
                .map(|held| state.worktrees.join(held.to_string())),
            saved: progress.saved.clone(),
        };
        let is_void = state.phase == Phase::Green && receipt.is_none();
        Board {
            id: self.id.clone(),
            title: state.origin.ticket.title.clone(),
            phase: if is_void { Phase::Failed } else { state.phase },
            created: state.created,
            base: state.origin.base.clone(),
            base_branch: state.origin.base_branch.clone(),
            branch: state.plan.as_ref().map(|_| state.branch.clone()),
            tasks: state.work.iter().map(row).collect(),
            usd: None,
            activity: None,
            problem: if is_void {
                Some("the branch has moved since it was green".into())
            } else {
                state.problem.clone()
            },
            failed_check: state.check_failure.clone(),
            receipt,
            url: state.url.clone(),
            next: None,
        }
    }

    fn next_step(&self, board: &Board) -> Option<String> {
        let command = |name| format!("`thinkfn crew {name} {}`", self.id);
        let planned = board.tasks.iter().filter(|row| !row.id.starts_with(crate::plan::FIX_PREFIX));
        let conflicted = board.tasks.iter().find(|row| row.state == Stage::Conflicted);
        Some(match (board.phase, &board.branch, conflicted) {
            (Phase::Shipped | Phase::Aborted, ..) => return None,
            (Phase::Planning | Phase::Working | Phase::Integrating, ..) if self.is_watched() => return None,
            (Phase::Planning | Phase::Failed, None, _) => {
                format!("plan it with `thinkfn crew plan {} --again`", self.id)
            }
            (Phase::Planned, ..) => format!("start it with {}", command("watch")),
            (Phase::Planning | Phase::Working | Phase::Integrating, ..) => {
                format!("nobody is watching it; go on with {}", command("watch"))
            }
            (Phase::Green, ..) => format!("{} shows the code to ship it with, on a terminal", command("status")),
            (Phase::Failed, _, Some(Row { id, worktree: Some(folder), .. })) => {
                format!(
                    "resolve the conflict of {id} in {}, `git add` the files, and run {}",
                    folder.display(),
                    command("integrate")
                )
            }
            (Phase::Failed, ..) if planned.clone().any(|row| row.state == Stage::Failed) => {
                format!(
                    "look with {} or {}; then {}, or {} to take the work as it is",
                    command("logs"),
                    command("diff"),
                    command("retry"),
                    command("adopt")
                )
            }
            (Phase::Failed, Some(branch), _) if let Some(failure) = &board.failed_check => {
                let or = match failure.verdict {
                    crate::Verdict::FailsOnBase | crate::Verdict::CannotRunOnBase => {
                        "; a run keeps its base's checks, so if this one is wrong, commit the right one and use --new"
                    }
                    _ => "",
                };
                format!("commit a fix on the branch {branch}, and run {}{or}", command("integrate"))
            }
            (Phase::Failed, ..) => format!("go on with {}", command("integrate")),
        })
    }
}

//! Watching a run: one process drives it, and any others look on until it is their turn.

use std::collections::HashSet;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use thinkfn::{Error, ErrorKind, Result};

use crate::config::Config;
use crate::herdr::Herdr;
use crate::job::TICK;
use crate::plan::FIX_PREFIX;
use crate::state::{Entry, State};
use crate::worktree::Worktrees;
use crate::{Phase, Run, Stage, Task, files, prompts};

const TAKE_OVER_WITHIN: Duration = Duration::from_millis(20);

/// What has a run's lock, and so may change its branches and worktrees.
pub(crate) struct Watcher<'a> {
    pub(crate) run: &'a Run<'a>,
    pub(crate) config: &'a Config,
    pub(crate) worktrees: Worktrees<'a>,
    pub(crate) herdr: Herdr<'a>,
    pub(crate) merging: Mutex<()>,
    /// The branch as it was last seen, which has every task that the journal says is merged.
    pub(crate) last_tip: Mutex<String>,
    pub(crate) survey: OnceLock<Option<String>>,
    pub(crate) copied: OnceLock<Result<Vec<String>>>,
    is_leaving: AtomicBool,
}

impl Run<'_> {
    /// Starts or resumes its work, and returns when it is green or can go no further. To watch a run that is only planned
    /// is to approve its plan.
    pub fn watch(&self) -> Result<()> {
        if self.phase().is_over() {
            return Err(self.refusal("watch"));
        }
        self.crew.require_trust()?;
        if self.journal.look(|state| state.plan.is_none()) {
            // Its plan must be seen before it is approved.
            if self.phase() != Phase::Planned {
                return Err(self.refusal("watch"));
            }
            self.start(self.proposal()?.plan)?;
        } else if self.phase() == Phase::Green && self.receipt()?.is_none() {
            self.journal.add(Entry::Reopened)?;
        }
        loop {
            if let Some(lock) = self.take_over()? {
                match Watcher::new(self, lock)?.drive() {
                    Err(_) if self.phase().is_over() => return Ok(()),
                    driven => driven?,
                }
            }
            // The lock is free while the person thinks.
            let config = self.crew.config()?;
            let repair = |state: &State| repair(state, config).filter(|_| state.phase == Phase::Failed);
            let Some((question, _)) = self.journal.look(repair) else { return Ok(()) };
            self.crew.attendant.show(&self.board()?);
            if !self.crew.attendant.consents(&question) {
                return Ok(());
            }
            self.journal
                .change(|state| Ok(repair(state).into_iter().flat_map(|(_, entry)| [Entry::Working, entry])))?;
        }
    }

    /// The run's lock, once it is free; none if by then there is nothing left to do.
    fn take_over(&self) -> Result<Option<File>> {
        let mut shown = Instant::now();
        loop {
            let lock = files::try_lock(&self.lock_file())?;
            self.journal.refresh()?;
            if !self.phase().is_under_way() {
                return Ok(None);
            } else if lock.is_some() {
                return Ok(lock);
            }
            self.show_now_and_then(&mut shown)?;
            std::thread::sleep(TAKE_OVER_WITHIN);
        }
    }

    fn show_now_and_then(&self, shown: &mut Instant) -> Result<()> {
        if shown.elapsed() >= TICK {
            self.crew.attendant.show(&self.board()?);
            *shown = Instant::now();
        }
        Ok(())
    }
}

impl<'a> Watcher<'a> {
    pub(crate) fn new(run: &'a Run<'a>, lock: File) -> Result<Self> {
        Ok(Self {
            run,
            config: run.crew.config()?,
            worktrees: Worktrees::new(run, lock),
            herdr: Herdr::new(run),
            merging: Mutex::default(),
            last_tip: Mutex::default(),
            survey: OnceLock::new(),
            copied: OnceLock::new(),
            is_leaving: AtomicBool::new(false),
        })
    }

    /// Fails once the watcher is on its way out, so that nothing keeps it waiting.
    pub(crate) fn unless_leaving(&self) -> Result<()> {
        match self.is_leaving.load(Ordering::Relaxed) {
            true => Err(Error::new(ErrorKind::Cancelled, "the watcher is leaving")),
            false => Ok(()),
        }
    }

    /// Gives each task that can move a thread, and the checks one when no task can. It wakes as soon as a thread ends.
    fn drive(&self) -> Result<()> {
        self.worktrees.unlock_refs();
        self.reconcile()?;
        let (tell, endings) = channel();
        std::thread::scope(|threads| {
            let (mut busy, mut is_concluding, mut shown) = (HashSet::new(), false, Instant::now());
            let mut step = || -> Result<bool> {
                self.run.journal.refresh()?;
                if !self.run.phase().is_under_way() {
                    return Ok(false);
                }
                while !is_concluding && let Some(id) = self.next_task(&busy)? {
                    let tell = tell.clone();
                    busy.insert(id.clone());
                    threads.spawn(move || tell.send((self.advance(&id), Some(id))));
                }
                if busy.is_empty() && !std::mem::replace(&mut is_concluding, true) {
                    let tell = tell.clone();
                    threads.spawn(move || tell.send((self.conclude(), None)));
                }
                self.run.show_now_and_then(&mut shown)?;
                if let Ok((outcome, id)) = endings.recv_timeout(TICK) {
                    is_concluding = false;
                    busy.retain(|other| Some(other) != id.as_ref());
                    outcome?;
                }
                Ok(true)
            };
            let last = std::iter::repeat_with(&mut step).find(|goes_on| !matches!(goes_on, Ok(true)));
            self.is_leaving.store(true, Ordering::Relaxed);
            last.transpose().map(drop)
        })
    }

    /// With no task left that can move: makes the run green, or sets the integrator to work, or fails it.
    fn conclude(&self) -> Result<()> {
        if self.reconcile()? {
            return Ok(());
        }
        let missing: Vec<_> = self.run.journal.look(|state| state.missing().map(|work| work.task.id.clone()).collect());
        let outcome = match (self.spent_budget(), self.run.journal.look(|state| state.paused.first().cloned())) {
            _ if missing.is_empty() => self.integrate()?,
            (Some(spent), _) => Err(spent.to_string()),
            (None, Some(runner)) => {
                Err(format!("the runner {runner:?} is paused at its provider's limit; retry when that has reset"))
            }
            (None, None) => {
                Err(format!("not every task is merged: {}", thinkfn::dynamic::text::abridge(&missing.join(", "), 200)))
            }
        };
        let may_repair = self.config.auto_fix && self.spent_budget().is_none();
        self.run.journal.change(|state| {
            Ok(match (outcome, repair(state, self.config).filter(|_| may_repair)) {
                // A person has just retried or adopted a task.
                _ if self.candidate(state, &HashSet::new()).is_some() => Entry::Working,
                (Ok(receipt), _) => Entry::Green(receipt),
                (Err(_), Some((_, repair))) => repair,
                (Err(problem), None) => Entry::Failed { problem },
            })
            .map(|entry| [entry])
        })?;
        match self.run.phase() {
            Phase::Green => self.herdr.notify("is green", "done"),
            Phase::Failed => self.herdr.notify("needs you", "request"),
            _ => {}
        }
        Ok(())
    }
}

/// What the integrator could do for the run: the question to ask, and the entry that sets it to work.
fn repair(state: &State, config: &Config) -> Option<(String, Entry)> {
    let integrator = &config.integrator;
    if let Some(work) = state.at(Stage::Conflicted).find(|work| work.progress.setbacks < config.integrator_attempts) {
        let question = format!("Have {integrator} resolve the conflict of {}?", work.task.id);
        return Some((question, work.changed(crate::conflict::hand_to_integrator)));
    }
    let is_wanted = state.fixes < config.integrator_attempts && state.missing().next().is_none();
    let failure = state.check_failure.as_ref().filter(|_| is_wanted)?;
    let task = Task {
        id: format!("{FIX_PREFIX}{}", state.work.iter().filter(|work| work.mends.is_some()).count() + 1),
        title: "Make the checks pass".into(),
        prompt: prompts::fix(failure),
        runner: integrator.clone(),
        ..Task::default()
    };
    Some((format!("Have {integrator} try to fix it?"), Entry::Fixing { task }))
}

//! A repository's crew: its settings, its runs, and the person that it answers to.

use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use thinkfn::dynamic::text::{digest, hex};
use thinkfn::{Error, ErrorKind, Result};

use crate::config::Config;
use crate::repository::Repository;
use crate::ticket::Ticket;
use crate::{Board, Phase, Proposal, Run, files};

/// The person who has started the crew, or whatever stands in for one.
pub trait Attendant: Send + Sync {
    /// Tells them something.
    fn note(&self, text: &str);
    /// Shows them a plan.
    fn present(&self, proposal: &Proposal);
    /// Shows them how a run that is being watched stands.
    fn show(&self, board: &Board);
    /// Asks for an approval that may have been given in advance. With nobody to ask, it is refused.
    fn approves(&self, question: &str) -> bool;
    /// Asks for a consent that can't be given in advance. With nobody to ask, it is refused.
    fn consents(&self, question: &str) -> bool;
}

/// The way in.
pub struct Crew {
    pub(crate) repository: Repository,
    /// The command line that starts `thinkfn`.
    pub(crate) program: Vec<OsString>,
    pub(crate) attendant: Arc<dyn Attendant>,
    /// Read when first needed, so that a run can be looked at or aborted whatever is wrong with it.
    config: OnceLock<Result<Config>>,
}

impl Crew {
    /// The crew of the repository that holds `folder`. Our own agents are started as `program crew _agent`.
    pub fn around(folder: &Path, program: Vec<OsString>, attendant: Arc<dyn Attendant>) -> Result<Self> {
        Ok(Self { repository: Repository::around(folder)?, program, attendant, config: OnceLock::new() })
    }

    /// Takes a ticket as far as it can go, through the run that is open for it unless `is_new`.
    pub fn dispatch(&self, target: Option<&str>, is_new: bool) -> Result<Run<'_>> {
        let ticket = Ticket::fetch(self, target)?;
        let Some(run) = self.open_run(&ticket).filter(|_| !is_new) else {
            return self.plan_ticket(ticket).and_then(Run::propose);
        };
        let (phase, is_changed, has_failed_planning) = run.journal.look(|state| {
            (state.phase, state.origin.ticket != ticket, state.phase == Phase::Failed && state.plan.is_none())
        });
        if has_failed_planning || (is_changed && phase <= Phase::Planned) {
            run.plan_afresh(ticket)?;
        } else if phase <= Phase::Planned {
            run.make_plan()?;
        } else if phase.is_under_way() {
            let remark = if is_changed { ", though its ticket has changed since it was planned" } else { "" };
            self.note(&format!("going on with the run {}{remark}", run.id));
            return run.watch().map(|()| run);
        } else {
            return Err(Error::new(ErrorKind::Conflict, format!("the run {} for this ticket is {phase}", run.id))
                .with_hint(format!("{}; or start another with --new", run.board()?.next.unwrap_or_default())));
        }
        run.propose()
    }

    /// Makes a new run for a ticket, and plans it.
    pub fn plan(&self, target: Option<&str>) -> Result<Run<'_>> {
        self.plan_ticket(Ticket::fetch(self, target)?)
    }

    fn plan_ticket(&self, ticket: Ticket) -> Result<Run<'_>> {
        self.require_trust()?;
        let run = Run::create(self, self.origin(ticket)?)?;
        run.make_plan().map(|()| run)
    }

    /// The open run for this ticket that has got furthest.
    fn open_run(&self, ticket: &Ticket) -> Option<Run<'_>> {
        let mut open: Vec<_> = self.runs().into_iter().filter_map(|(_, run)| run.ok()).collect();
        open.retain(|run| {
            run.journal.look(|state| state.origin.ticket.target == ticket.target && !state.phase.is_over())
        });
        open.sort_by_key(|run| {
            run.journal.look(|state| (state.plan.is_some(), state.phase != Phase::Failed, state.phase))
        });
        let furthest = open.pop()?;
        open.iter().for_each(|other| self.note(&format!("warning: the run {} is open for this ticket too", other.id)));
        Some(furthest)
    }

    /// Each run's id, with the run or why it can't be read; oldest first.
    pub fn runs(&self) -> Vec<(String, Result<Run<'_>>)> {
        let ids = files::inside(&self.runs_folder()).into_iter().map(|folder| files::name_of(&folder));
        let mut runs: Vec<_> =
            ids.filter(|id| !id.starts_with('.')).map(|id| (id.clone(), Run::open(self, id))).collect();
        runs.sort_by_cached_key(|(_, run)| run.as_ref().ok().map(|run| run.journal.look(|state| state.created)));
        runs
    }

    /// Whether a run has this id.
    pub fn has_run(&self, id: &str) -> bool {
        !id.is_empty() && !id.contains(['/', '.']) && self.runs_folder().join(id).is_dir()
    }

    /// The run that has this id, or else the newest.
    pub fn run(&self, id: Option<&str>) -> Result<Run<'_>> {
        let lacking = |message, hint| Err(Error::new(ErrorKind::Input, message).with_hint(hint));
        match id {
            Some(id) if self.has_run(id) => Run::open(self, id.to_owned()),
            Some(id) => lacking(format!("there is no run called {id:?}"), "`thinkfn crew runs` lists them"),
            None => match self.runs().pop() {
                Some((_, newest)) => newest,
                None => lacking("there are no runs here".into(), "start one with `thinkfn crew TICKET`"),
            },
        }
    }

    pub(crate) fn runs_folder(&self) -> std::path::PathBuf {
        self.repository.state().join("runs")
    }

    pub(crate) fn config(&self) -> Result<&Config> {
        let load = || {
            let config = Config::load(&self.repository.root)?;
            config.warnings.iter().for_each(|warning| self.note(&format!("warning: {warning}")));
            Ok(config)
        };
        self.config.get_or_init(load).as_ref().map_err(Error::clone)
    }

    /// Fails unless a person has approved what the repository's settings ask for, now or earlier.
    pub(crate) fn require_trust(&self) -> Result<()> {
        let powers = &self.config()?.powers;
        let mark = self.repository.state().join("trusted").join(hex(&digest(powers.iter().map(String::as_bytes))));
        if powers.is_empty() || mark.exists() {
            return Ok(());
        }
        self.note(&format!("This repository's settings have the crew run or allow:\n  {}", powers.join("\n  ")));
        if !self.attendant.approves("Trust them?") {
            return Err(Error::new(ErrorKind::Undecided, "the repository's commands haven't been approved")
                .with_hint("answer yes on a terminal, or pass --yes"));
        }
        self.repository.make_state()?;
        files::append_to(&mark).map(drop)
    }

    pub(crate) fn note(&self, text: &str) {
        self.attendant.note(text);
    }
}

//! From a ticket to a plan that a person has approved.

use std::path::PathBuf;

use serde::Serialize;
use thinkfn::{Error, ErrorKind, Result};

use crate::files::{self, at};
use crate::order::Duty;
use crate::plan::Limits;
use crate::prompts::Prompt;
use crate::repository::free_branch;
use crate::runner::Assignment;
use crate::state::{Entry, Origin};
use crate::ticket::Ticket;
use crate::{Crew, Phase, Plan, Run};

const PLANNER_TRIES: u32 = 3;

/// A plan, with all else that a person needs in order to approve it.
#[derive(Serialize)]
pub struct Proposal {
    /// The run's id.
    pub run: String,
    /// The commit that it builds on.
    pub base: String,
    /// The plan.
    pub plan: Plan,
    /// See [`Plan::width`].
    pub width: f64,
    /// All the checks that the merged work must pass: the project's, and then the plan's.
    pub checks: Vec<String>,
    /// Whether the project has no checks of its own, and so the run can't become green.
    pub lacks_checks: bool,
    /// Where the plan is kept. It may be edited until work starts.
    pub file: PathBuf,
}

impl Crew {
    pub(crate) fn origin(&self, ticket: Ticket) -> Result<Origin> {
        let status = self.repository.git.status()?;
        if status.head == "(initial)" {
            return Err(Error::new(ErrorKind::Input, "the repository has no commit to build on").with_hint("make one"));
        }
        let is_the_ticket = |file: &&String| self.repository.root.join(file) == std::path::Path::new(&ticket.target);
        if status.changed.iter().chain(&status.untracked).any(|file| !is_the_ticket(&file)) {
            self.note("warning: the checkout has uncommitted changes, which the tasks won't see");
        }
        Ok(Origin { ticket, base: status.head, base_branch: status.branch })
    }

    fn limits(&self) -> Result<Limits> {
        let config = self.config()?;
        let runners = config.allowed_runners().into_iter().map(str::to_owned).collect();
        Ok(Limits { max_tasks: config.max_tasks.get(), runners })
    }
}

impl Run<'_> {
    /// Fetches its ticket again, and plans it on what is checked out now. Work mustn't have started.
    pub fn plan_again(&self) -> Result<()> {
        if self.journal.look(|state| state.plan.is_some() || state.phase.is_over()) {
            return Err(self.refusal("plan"));
        }
        let target = self.journal.look(|state| state.origin.ticket.target.clone());
        self.plan_afresh(Ticket::fetch(self.crew, Some(&target))?)
    }

    pub(crate) fn plan_afresh(&self, ticket: Ticket) -> Result<()> {
        let origin = self.crew.origin(ticket)?;
        let lock = files::lock(&self.lock_file())?;
        self.journal.change(|state| Ok(state.plan.is_none().then_some(Entry::Planning(origin))))?;
        drop(lock);
        self.make_plan()
    }

    /// Does nothing if it has been planned.
    pub(crate) fn make_plan(&self) -> Result<()> {
        self.crew.require_trust()?;
        let _lock = files::lock(&self.lock_file())?;
        self.journal.refresh()?;
        if self.phase() != Phase::Planning {
            return Ok(());
        }
        let (ticket, limits) = (self.journal.look(|state| state.origin.ticket.clone()), self.crew.limits()?);
        let plan = match ticket.is_plan() {
            true => Plan::read(&ticket.text, &limits).map_err(|problems| unsound(&ticket.target, &problems)),
            false => self.ask_planner(&ticket, &limits),
        };
        match plan {
            Ok(plan) => {
                let text =
                    serde_json::to_string_pretty(&plan.for_run(&self.id, &ticket.title)).map_err(at(&self.folder))?;
                files::replace(&self.plan_file(), &(text + "\n"))?;
                self.journal.add(Entry::Planned)
            }
            Err(error) => self.journal.add(Entry::Failed { problem: error.message().to_owned() }).and(Err(error)),
        }
    }

    fn ask_planner(&self, ticket: &Ticket, limits: &Limits) -> Result<Plan> {
        self.crew.recon_if_absent()?;
        let (config, survey) = (self.crew.config()?, self.crew.survey()?);
        self.crew.note(&format!("planning {} with {}", self.id, config.planner));
        let earlier_tries = self.journal.look(|state| state.plannings - 1) * PLANNER_TRIES;
        let (mut answer, mut problems) = (String::new(), String::new());
        for number in 1..=PLANNER_TRIES {
            let prompt = Prompt::planner(config, &self.id, &ticket.text)
                .with("survey_of_the_repository", survey.clone())
                .with("your_last_plan", Some(answer))
                .with("why_it_was_rejected", Some(problems));
            let assignment = Assignment {
                runner: &config.planner,
                duty: Duty::Plan(limits.clone()),
                prompt,
                workdir: &self.crew.repository.root,
                agent: "crew-planner".into(),
                variables: vec![("THINKFN_CREW_RUN", self.id.clone())],
            };
            answer = self.crew.consult(&self.job("_plan", earlier_tries + number), assignment)?;
            match Plan::read(&answer, limits) {
                Ok(plan) => return Ok(plan),
                Err(found) => problems = found,
            }
        }
        Err(Error::new(
            ErrorKind::InvalidReply,
            format!("no sound plan came in {PLANNER_TRIES} tries; of the last:\n{problems}"),
        )
        .with_hint(format!("try again with `thinkfn crew plan {} --again`, or write a plan yourself", self.id)))
    }

    /// Its plan as it stands.
    pub fn proposal(&self) -> Result<Proposal> {
        let file = self.plan_file();
        let plan = match self.journal.look(|state| (state.plan.clone(), state.phase, state.origin.ticket.title.clone()))
        {
            (Some(started), ..) => started,
            (None, phase, title) if phase == Phase::Planned || (phase == Phase::Aborted && file.exists()) => {
                let plan = Plan::read(&files::read_text(&file)?.unwrap_or_default(), &self.crew.limits()?);
                plan.map_err(|problems| unsound(&file.to_string_lossy(), &problems))?.for_run(&self.id, &title)
            }
            (None, ..) => return Err(self.refusal("show the plan of")),
        };
        let owners = self.owners_checks()?;
        Ok(Proposal {
            lacks_checks: owners.is_empty() && !self.crew.config()?.allow_no_checks,
            run: self.id.clone(),
            base: self.base(),
            width: plan.width(),
            checks: crate::checks::together(&owners, &plan.checks),
            plan,
            file,
        })
    }

    /// Shows the plan, and carries it out if it is wide enough and is approved.
    pub(crate) fn propose(self) -> Result<Self> {
        let written = files::read_text(&self.plan_file())?;
        let (proposal, config, attendant) = (self.proposal()?, self.crew.config()?, &self.crew.attendant);
        attendant.present(&proposal);
        if self.crew.repository.git.commit("HEAD")?.as_ref() != Some(&proposal.base) {
            self.crew.note(&format!(
                "warning: HEAD has moved since it was planned\nhint: `thinkfn crew plan {} --again` plans on HEAD",
                self.id
            ));
        }
        let anyway = format!("`thinkfn crew watch {}`", self.id);
        if proposal.width < config.min_width {
            self.crew.note(&format!(
                "its width is below `min_width`, so it hasn't been started\nhint: give {} to one agent, or start it with {anyway}",
                proposal.file.display()
            ));
            return Ok(self);
        } else if !attendant.approves("Start it?") {
            return Err(Error::new(ErrorKind::Undecided, "the plan hasn't been approved")
                .with_hint(format!("start it with {anyway}; you may edit {} first", proposal.file.display())));
        }
        if files::read_text(&proposal.file)? != written {
            self.crew.note("the plan has been edited meanwhile");
            return self.propose();
        }
        self.start(proposal.plan)?;
        self.watch().map(|()| self)
    }

    pub(crate) fn start(&self, plan: Plan) -> Result<()> {
        let mut taken = self.crew.repository.branch_names()?;
        taken.extend(self.names_never_to_use());
        // Another run may have chosen a name, and not yet have made its branch.
        let others =
            self.crew.runs().into_iter().filter_map(|(_, run)| run.ok()).filter(|run| run.phase().is_under_way());
        taken.extend(others.map(|run| run.journal.look(|state| state.branch.clone())));
        let branch = free_branch(&plan.branch, &taken);
        self.journal.change(|state| Ok((state.phase == Phase::Planned).then_some(Entry::Started { plan, branch })))
    }

    /// Even where no such branch is known, pushing to one of these would skip the review.
    pub(crate) fn names_never_to_use(&self) -> impl Iterator<Item = String> {
        ["main", "master", "trunk"]
            .map(str::to_owned)
            .into_iter()
            .chain(self.journal.look(|state| state.origin.base_branch.clone()))
    }

    fn plan_file(&self) -> PathBuf {
        self.folder.join("plan.json")
    }
}

fn unsound(file: &str, problems: &str) -> Error {
    Error::new(ErrorKind::Input, format!("the plan in {file} isn't sound:\n{problems}"))
        .with_hint("correct it, and run this again")
}

//! What an agent of our own is told. It is kept in its job's folder, so that any process can start the agent again.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use thinkfn::dynamic::backend_for_agents;
use thinkfn::{Client, Error, ErrorKind, Result, Settings};

use crate::Crew;
use crate::config::Runner;
use crate::files::{self, at};
use crate::job::{Ending, Job, Life};
use crate::plan::Limits;
use crate::prompts::Prompt;
use crate::runner::Assignment;

const ORDER_FILE: &str = "agent.json";
/// An agent leaves this if it stopped for no fault of its work.
pub(crate) const STOPPED_FILE: &str = "stopped";
/// And this too, if what stopped it was a limit of its provider's.
pub(crate) const LIMITED_FILE: &str = "limited";

/// What the runner called `cheap` uses on each back end, unless a model has been chosen.
const CHEAP_MODELS: [(&str, &str); 4] = [
    ("anthropic", "claude-haiku-5-5"),
    ("claude-code", "claude-haiku-5-5"),
    ("openai", "gpt-5.4-mini"),
    ("openai-chat", "gpt-5.4-mini"),
];

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Duty {
    Survey,
    Plan(Limits),
    Work,
}

/// All that an agent's process needs. This is stored, as JSON.
#[derive(Deserialize, Serialize)]
pub(crate) struct Order {
    /// Names its run, so that it resumes if it is started again.
    pub(crate) run_name: String,
    pub(crate) agent: String,
    pub(crate) runner: Runner,
    pub(crate) duty: Duty,
    pub(crate) prompt: Prompt,
    pub(crate) workdir: PathBuf,
    /// What relative paths in the settings start from.
    pub(crate) current_folder: PathBuf,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) store: PathBuf,
    pub(crate) budget_usd: Option<f64>,
}

impl Order {
    pub(crate) fn new(crew: &Crew, runner: &Runner, assignment: Assignment<'_>) -> Result<Self> {
        let mut runner = runner.clone();
        let found = backend_for_agents(&Client::current(), &settings_of(&runner)?)?;
        let cheap =
            CHEAP_MODELS.iter().find(|(own, _)| *own == found.name && assignment.runner == "cheap" && !found.has_model);
        runner.model = runner.model.or(cheap.map(|(_, model)| (*model).to_owned()));
        runner.backend = runner.backend.or(found.is_guessed.then_some(found.name));
        Ok(Self {
            run_name: format!("{}-{:08x}", assignment.agent, files::random()? as u32),
            agent: assignment.agent,
            runner,
            duty: assignment.duty,
            prompt: assignment.prompt,
            workdir: assignment.workdir.to_owned(),
            current_folder: std::env::current_dir().unwrap_or_else(|_| crew.repository.root.clone()),
            variables: assignment.variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            store: crew.repository.store(),
            budget_usd: crew.config()?.budget_usd,
        })
    }

    pub(crate) fn write(&self, job: &Job) -> Result<()> {
        files::replace(&job.file(ORDER_FILE), &serde_json::to_string(self).map_err(at(&job.folder))?)
    }

    /// Whether the job is an agent of ours, rather than a program.
    pub(crate) fn is_in(job: &Job) -> bool {
        job.file(ORDER_FILE).exists()
    }

    pub(crate) fn read(job: &Job) -> Result<Self> {
        serde_json::from_slice(&std::fs::read(job.file(ORDER_FILE)).map_err(at(&job.folder))?).map_err(at(&job.folder))
    }

    /// Readies an agent that was stopped or killed to go on, with this budget, and says whether the job was one.
    pub(crate) fn renew(job: &Job, budget_usd: Option<f64>) -> Result<bool> {
        let was_stopped = job.file(STOPPED_FILE).exists() || matches!(job.life(), Life::Ended(Ending::Killed));
        if !was_stopped || !Self::is_in(job) {
            return Ok(false);
        }
        Self { budget_usd, ..Self::read(job)? }.write(job)?;
        job.mark_as_killed().map(|()| true)
    }
}

pub(crate) fn settings_of(runner: &Runner) -> Result<Settings> {
    let mut settings = Settings::new();
    for (name, value) in [("backend", &runner.backend), ("model", &runner.model), ("effort", &runner.effort)] {
        value.iter().try_for_each(|value| settings.set(name, &value.as_str().into()))?;
    }
    Ok(settings)
}

pub(crate) fn out_of_budget(limit: f64) -> Error {
    Error::new(ErrorKind::Budget, format!("the run's budget of ${limit} is spent"))
        .with_hint("raise `budget_usd`, and retry")
}

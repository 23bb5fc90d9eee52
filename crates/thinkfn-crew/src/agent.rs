//! An agent of our own as a runner: what it is told, and the process that carries that out.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thinkfn::agent::{Resolution, presets};
use thinkfn::backend::Question;
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::{self, Identity, Watch, backend_for_agents, locked, runtime, shape_of};
use thinkfn::{Agent, Budget, Client, Error, ErrorKind, Result, Scope, Settings};

use crate::config::Runner;
use crate::files::{self, at};
use crate::job::{self, Job};
use crate::plan::Limits;
use crate::prompts::Prompt;
use crate::runner::Assignment;
use crate::{Crew, Plan};

const ORDER_FILE: &str = "agent.json";
const MAX_STEPS: u32 = 200;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);
const CUT_SHORT: &str = "The command was interrupted, and may or may not have finished. Look before you go on.";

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

/// How a task ended.
#[derive(Deserialize, JsonSchema)]
struct Outcome {
    /// False if you couldn't do all of the task.
    done: bool,
    /// What you changed, for those who build on it; or else what is in the way.
    summary: String,
}

/// All that an agent's process needs. This is stored, as JSON.
#[derive(Deserialize, Serialize)]
pub(crate) struct Order {
    /// Names its run, so that it resumes if it is started again.
    run_name: String,
    agent: String,
    runner: Runner,
    duty: Duty,
    prompt: Prompt,
    workdir: PathBuf,
    variables: Vec<(String, String)>,
    store: PathBuf,
    budget_usd: Option<f64>,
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

    fn agent(&self) -> Result<Agent> {
        let permissions = match self.duty {
            Duty::Work => self.runner.permissions.clone().unwrap_or_else(|| vec!["write".into(), "shell".into()]),
            Duty::Survey | Duty::Plan(_) => Vec::new(),
        };
        let agent = Agent::builder(&self.agent, &self.workdir);
        self.variables
            .iter()
            .fold(agent, |agent, (name, value)| agent.env(name, value))
            .permissions(permissions.into_iter().chain(["!memory".into()]))
            .settings(settings_of(&self.runner)?.cache_dir(&self.store).agents_dir(self.store.join("agents")))
            .system(if matches!(self.duty, Duty::Work) { presets::CODING } else { presets::ANALYSIS })
            .follow_project()
            .max_steps(self.runner.max_steps.unwrap_or(MAX_STEPS))
            .command_timeout(COMMAND_TIMEOUT)
            .build()
    }

    /// The agent's answer. A plan that isn't sound goes back to it, while it still has the code in mind.
    async fn answer(&self, watch: &Watch) -> Result<String> {
        let shape = match self.duty {
            Duty::Survey => shape_of::<String>(),
            Duty::Plan(_) => shape_of::<Plan>(),
            Duty::Work => shape_of::<Outcome>(),
        };
        let mut question = Question::new(self.prompt.for_agent(&self.duty).into(), shape?);
        (question.inputs, question.name) = (self.prompt.inputs(), Some("task".into()));
        let accept = |value: &Value| match &self.duty {
            Duty::Plan(limits) => Plan::read(&value.to_json(), limits)
                .map(|_| value.to_json())
                .map_err(|problems| Error::new(ErrorKind::InvalidReply, problems)),
            Duty::Survey | Duty::Work => Ok(value.to_text().into_owned()),
        };
        let agent = self.agent()?;
        let drive = || {
            let identity = Identity::Named(self.run_name.clone());
            agent.drive(
                question.clone(),
                dynamic::Assignment { watch: watch.clone(), identity, ..Default::default() },
                accept,
            )
        };
        let answer = match drive().await {
            // Its commands touch only its own worktree, so it can find out for itself.
            Err(error) if error.kind() == ErrorKind::Undecided => {
                agent.history(&Settings::new())?.resolve(&self.run_name, Resolution::Complete(CUT_SHORT.into()))?;
                drive().await?.value
            }
            run => run?.value,
        };
        match (&self.duty, serde_json::from_str(&answer)) {
            (Duty::Work, Ok(Outcome { done: true, summary })) => Ok(summary),
            (Duty::Work, Ok(Outcome { summary, .. })) => {
                Err(Error::new(ErrorKind::Refused, format!("it is blocked: {summary}")))
            }
            _ => Ok(answer),
        }
    }
}

fn settings_of(runner: &Runner) -> Result<Settings> {
    let mut settings = Settings::new();
    for (name, value) in [("backend", &runner.backend), ("model", &runner.model), ("effort", &runner.effort)] {
        value.iter().try_for_each(|value| settings.set(name, &value.as_str().into()))?;
    }
    Ok(settings)
}

/// Does the work of the job whose folder this is, telling `listener` of each event of the agent's run.
pub fn act(folder: &Path, listener: fn(&Value)) -> Result<()> {
    let job = Job { folder: folder.to_owned() };
    let order = std::fs::read(job.file(ORDER_FILE)).map_err(at(folder))?;
    let order: Order = serde_json::from_slice(&order).map_err(at(folder))?;
    let budget = Budget::new(order.budget_usd, None);
    let (scope, guard) = Scope::current().with_budget(&budget).cancellable();

    // The run's agents keep to its budget between them, whether or not anyone is watching.
    let (earlier, guard, limit) = (job.usd().unwrap_or(0.0), Mutex::new(Some(guard)), order.budget_usd);
    let jobs = folder.ancestors().nth(2).unwrap_or(folder).to_owned();
    let account = Arc::new({
        let job = job.clone();
        move || {
            budget.spent().usd.iter().for_each(|usd| drop(job.set_usd(earlier + usd)));
            if limit.is_some_and(|limit| job::spent(Job::all_of_run(&jobs)).is_some_and(|spent| spent >= limit)) {
                locked(&guard).take();
            }
        }
    });
    let watch = Watch::telling({
        let account = account.clone();
        move |event| {
            listener(event);
            account();
        }
    });
    let answer = runtime::block_on(scope.run(order.answer(&watch))).map_err(|error| match error.kind() {
        ErrorKind::Cancelled => out_of_budget(limit.unwrap_or_default()),
        _ => error,
    });
    account();
    match answer {
        Ok(answer) => files::replace(&job.file("answer"), &answer),
        Err(error) => files::replace(&job.file("problem"), &error.to_string()).and(Err(error)),
    }
}

pub(crate) fn out_of_budget(limit: f64) -> Error {
    Error::new(ErrorKind::Budget, format!("the run's budget of ${limit} is spent"))
        .with_hint("raise `budget_usd`, and retry")
}

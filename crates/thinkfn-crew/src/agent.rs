//! The process of an agent of our own, which carries out its job's order.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use thinkfn::agent::{Resolution, presets};
use thinkfn::backend::Question;
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::{self, Identity, RATE_LIMITED, Watch, locked, runtime, shape_of};
use thinkfn::{Agent, Budget, Error, ErrorKind, Result, Scope, Settings};

use crate::Plan;
use crate::files;
use crate::job::{self, Job};
use crate::order::{Duty, LIMITED_FILE, Order, STOPPED_FILE, out_of_budget, settings_of};

const MAX_STEPS: u32 = 200;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);
const CUT_SHORT: &str = "The command was interrupted, and may or may not have finished. Look before you go on.";

/// How a task ended.
#[derive(Deserialize, JsonSchema)]
struct Outcome {
    /// False if you couldn't do all of the task.
    done: bool,
    /// What you changed, for those who build on it; or else what is in the way.
    summary: String,
}

impl Order {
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

/// Does the work of the job whose folder this is, telling `listener` of each event of the agent's run.
pub fn act(folder: &Path, listener: fn(&Value)) -> Result<()> {
    let job = Job { folder: folder.to_owned() };
    let order = Order::read(&job)?;
    // It may have been removed since, and the job's folder does nearly as well.
    let _ = std::env::set_current_dir(&order.current_folder);
    ["problem", STOPPED_FILE, LIMITED_FILE].iter().for_each(|earlier| drop(std::fs::remove_file(job.file(earlier))));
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
    account();
    let answer = runtime::block_on(scope.run(order.answer(&watch))).map_err(|error| match error.kind() {
        ErrorKind::Cancelled => out_of_budget(limit.unwrap_or_default()),
        _ => error,
    });
    account();
    match answer {
        Ok(answer) => files::replace(&job.file("answer"), &answer),
        Err(error) => {
            if matches!(error.kind(), ErrorKind::Budget | ErrorKind::Transient | ErrorKind::Billing | ErrorKind::Auth) {
                files::replace(&job.file(STOPPED_FILE), "")?;
            }
            if error.kind() == ErrorKind::Billing || error.status() == Some(RATE_LIMITED) {
                files::replace(&job.file(LIMITED_FILE), "")?;
            }
            files::replace(&job.file("problem"), &error.to_string()).and(Err(error))
        }
    }
}

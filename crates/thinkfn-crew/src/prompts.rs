//! What each role is told. The openings are in the settings, so that they can be replaced.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use thinkfn::Result;
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::{prompt, shape_of};

use crate::config::Config;
use crate::order::Duty;
use crate::state::{State, Work};
use crate::{CheckFailure, Plan, Verdict};

/// The first is the one that workers are told of.
pub(crate) const BLOCKED_NOTES: [&str; 2] = ["CREW-BLOCKED.md", "THRAWN-BLOCKED.md"];
const MAX_SIBLINGS: usize = 30;

/// Our instructions, and the material that they refer to, which is no part of them.
#[derive(Deserialize, Serialize)]
pub(crate) struct Prompt {
    instructions: String,
    inputs: Vec<(String, String)>,
}

impl Prompt {
    pub(crate) fn recon(config: &Config) -> Self {
        Self { instructions: config.prompts.recon.clone(), inputs: Vec::new() }
    }

    pub(crate) fn planner(config: &Config, run: &str, ticket: &str) -> Self {
        let describe = |name| format!("- {name}: {}\n", config.runner(name).map_or("", |runner| &runner.notes));
        let instructions = format!(
            "{}\n\nUse at most {} tasks, and name the branch crew/{run}-A-FEW-WORDS. The runners are:\n{}",
            config.prompts.planner,
            config.max_tasks,
            config.allowed_runners().into_iter().map(describe).collect::<String>(),
        );
        Self { instructions, inputs: vec![("ticket".into(), ticket.into())] }
    }

    pub(crate) fn worker(config: &Config, state: &State, run: &str, Work { task, mends, progress }: &Work) -> Self {
        let opening = if mends.is_some() { &config.prompts.integrator } else { &config.prompts.worker };
        let instructions =
            format!("{opening}\n\nThis is task {} of the run {run}: {}\n\n{}", task.id, task.title, task.prompt);
        let mut built_on = String::new();
        for Work { task, progress, .. } in task.deps.iter().filter_map(|id| state.find(id)) {
            let _ = writeln!(built_on, "{} ({}): {}", task.id, task.title, progress.summary);
        }
        let others = state.work.iter().map(|work| &work.task).filter(|other| other.id != task.id).take(MAX_SIBLINGS);
        let last_fix =
            state.work.iter().rfind(|work| mends.is_some() && work.mends.is_some() && work.task.id != task.id);
        Self { instructions, inputs: Vec::new() }
            .with("the_whole_job", state.plan.as_ref().map(|plan| plan.summary.clone()))
            .with("other_tasks", Some(others.map(|other| format!("{}: {}\n", other.id, other.title)).collect()))
            .with("merged_work_that_yours_builds_on", Some(built_on))
            .with("checks_that_your_work_must_pass", Some(task.checks.join("\n")))
            .with("output_of_the_check", mends.as_ref().map(|failure| failure.output.clone()))
            .with(
                "why_the_last_try_failed",
                progress.problem.clone().or(last_fix.and_then(|fix| fix.progress.problem.clone())),
            )
    }

    pub(crate) fn resolver(config: &Config, run: &str, Work { task, progress, .. }: &Work, status: String) -> Self {
        let instructions = format!(
            "{}\n\nThe work of the run {run} so far is being merged into that of its task {}, and they conflict. Resolve \
             each conflict so that both keep working, and leave no marker. Don't abort the merge.",
            config.prompts.integrator, task.id
        );
        Self { instructions, inputs: Vec::new() }
            .with("the_task", Some(format!("{}\n\n{}", task.title, task.prompt)))
            .with("git_status", Some(status))
            .with("problem", progress.problem.clone())
    }

    /// Adds an input, unless there is nothing in it.
    pub(crate) fn with(mut self, name: &str, text: Option<String>) -> Self {
        self.inputs.extend(text.filter(|text| !text.is_empty()).map(|text| (name.to_owned(), text)));
        self
    }

    pub(crate) fn inputs(&self) -> Vec<(String, Value)> {
        self.inputs.iter().map(|(name, text)| (name.clone(), text.as_str().into())).collect()
    }

    /// The instructions for an agent of ours, which gets the inputs and the answer's type in the usual way.
    pub(crate) fn for_agent(&self, duty: &Duty) -> String {
        match duty {
            Duty::Work => {
                format!("{}\n\nLeave your changes uncommitted; they are committed for you.", self.instructions)
            }
            Duty::Survey | Duty::Plan(_) => self.instructions.clone(),
        }
    }

    /// The whole prompt for a program.
    pub(crate) fn for_program(&self, duty: &Duty) -> Result<String> {
        let ending = match duty {
            Duty::Survey => "Print the survey, and nothing else.".to_owned(),
            Duty::Plan(_) => format!("Print the plan as JSON: {}", shape_of::<Plan>()?.description()),
            Duty::Work => format!(
                "Commit your work on the branch that is checked out, with a message that says what you changed. Never \
                 push. If you can't do the task, write why in {}, commit that, and exit with an error.",
                BLOCKED_NOTES[0]
            ),
        };
        Ok(prompt::standalone(&format!("{}\n\n{ending}", self.instructions), &self.inputs()))
    }
}

/// The prompt of the task that is to make a check pass.
pub(crate) fn fix(CheckFailure { command, verdict, .. }: &CheckFailure) -> String {
    let advice = match verdict {
        Verdict::FailsOnBase => {
            "So the fault is older than this work, or lies in the machine. Leave the new code alone. Mend the fault if \
             that is a small change, and otherwise give up, saying what a person must do."
        }
        Verdict::PassesOnBase { .. } => "Start from what was changed there.",
        Verdict::CannotRunOnBase => "Either it or the code that it tests may be wrong. Find out which before you edit.",
        Verdict::Flaky => "Find what varies from run to run, and make the result steady.",
        Verdict::Untidy => "The output says which files are at fault.",
    };
    format!("This check fails on the merged work:\n\n{command}\n\nWe found that {verdict}. {advice}")
}

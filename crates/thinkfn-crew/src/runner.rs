//! Starting a runner as a job: a program from its template, or an agent of our own.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use thinkfn::{Error, ErrorKind, Result};

use crate::files::{self, at};
use crate::git::LOCATING_VARIABLES;
use crate::job::{Ending, Job, Life};
use crate::order::{Duty, Order};
use crate::prompts::Prompt;
use crate::{Crew, logs, printed};

/// Marks the processes that the crew starts, none of which may ship.
pub(crate) const MEMBER_VARIABLE: &str = "THINKFN_CREW_MEMBER";
/// Linux takes 128 KiB in one argument.
const MAX_ARGUMENT_BYTES: usize = 100_000;
/// How many times in a row a runner that was killed is started again.
pub(crate) const MAX_RESTARTS: u32 = 2;

#[rustfmt::skip]
const FORGE_TOKENS: [&str; 9] = [
    "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN",
    "GLAB_TOKEN", "OAUTH_TOKEN", "CI_JOB_TOKEN",
];

/// One piece of work for a runner.
pub(crate) struct Assignment<'a> {
    pub(crate) runner: &'a str,
    pub(crate) duty: Duty,
    pub(crate) prompt: Prompt,
    pub(crate) workdir: &'a Path,
    /// For an agent of ours, the name under which its records are kept.
    pub(crate) agent: String,
    pub(crate) variables: Vec<(&'static str, String)>,
}

impl Crew {
    pub(crate) fn start(&self, job: &Job, assignment: Assignment<'_>) -> Result<()> {
        let config = self.config()?;
        let runner = config.runner(assignment.runner)?;
        std::fs::create_dir_all(&job.folder).map_err(at(&job.folder))?;
        let Some(template) = &runner.argv else {
            Order::new(self, runner, assignment)?.write(job)?;
            return self.start_agent(job);
        };
        let (file, is_work) = (job.file("prompt.md"), matches!(assignment.duty, Duty::Work));
        let prompt = assignment.prompt.for_program(&assignment.duty)?;
        std::fs::write(&file, &prompt).map_err(at(&file))?;
        let pointer = format!("Your instructions are in the file {}. Read all of it, and follow them.", file.display());
        let in_argument = if prompt.len() > MAX_ARGUMENT_BYTES || prompt.contains('\0') { &pointer } else { &prompt };
        let fill = |word: &String| {
            let pieces = word.split("{prompt}").map(|piece| piece.replace("{prompt_file}", &file.to_string_lossy()));
            OsString::from(pieces.collect::<Vec<_>>().join(in_argument))
        };
        let has = |placeholder| template.iter().any(|word| word.contains(placeholder));
        let is_passed = has("{prompt_file}") || (has("{prompt}") && *in_argument == prompt);
        let mut command =
            Job::command(template.iter().map(fill).collect(), if is_passed { "/dev/null".as_ref() } else { &file });
        self.restrain(command.current_dir(assignment.workdir).envs(assignment.variables))?;
        job.start(command, &if is_work { job.log() } else { job.file("answer") })
    }

    /// Starts the agent whose order is in the job's folder. One that was killed goes on from its journal.
    fn start_agent(&self, job: &Job) -> Result<()> {
        let argv = self.program.iter().cloned().chain(["crew".into(), "_agent".into()]).collect();
        let mut command = Job::command(argv, "/dev/null".as_ref());
        command.current_dir(&job.folder);
        job.start(command, &job.log())
    }

    /// Waits for a job to end, and stops it if it takes too long. An error from `unless_leaving` leaves it running.
    pub(crate) fn wait(&self, job: &Job, unless_leaving: impl Fn() -> Result<()>) -> Result<Ending> {
        let config = self.config()?;
        let overdue = || {
            unless_leaving()?;
            Ok(match job.age_and_silence() {
                (age, _) if age > config.task_timeout => {
                    Some(format!("it ran for {:?}, which is `task_timeout`", config.task_timeout))
                }
                (_, silence) if silence > config.idle_timeout => {
                    Some(format!("it printed nothing for {:?}, which is `idle_timeout`", config.idle_timeout))
                }
                _ => None,
            })
        };
        let mut ending = job.wait(overdue)?;
        for _ in 0..MAX_RESTARTS {
            if ending == Ending::Killed && Order::is_in(job) {
                ending = self.start_agent(job).and_then(|()| job.wait(overdue))?;
            }
        }
        printed::note_cost(job).map(|()| ending)
    }

    /// What a runner answers, whether it is started now or was by a process that has since died.
    pub(crate) fn consult(&self, job: &Job, assignment: Assignment<'_>) -> Result<String> {
        let name = assignment.runner;
        let is_lost = matches!(job.life(), Life::Ended(Ending::Killed)) && !Order::is_in(job);
        if is_lost || matches!(job.life(), Life::Unstarted) {
            let _ = std::fs::remove_file(job.file("answer"));
            self.start(job, assignment)?;
        }
        match problem_of(job, &self.wait(job, || Ok(()))?) {
            Some(problem) => Err(Error::new(ErrorKind::Program, format!("the runner {name:?} failed: {problem}"))),
            None => Ok(printed::answer_of(job)),
        }
    }

    /// Takes from a command the means to reach the repository's remotes. That stops an accident, not a hostile program.
    pub(crate) fn restrain(&self, command: &mut Command) -> Result<()> {
        let folder = self.repository.state().join("restraints");
        let settings = folder.join("git-settings");
        if !settings.exists() {
            let never = |protocol| format!("[protocol{protocol}]\n\tallow = never\n");
            let text = ["", " \"file\"", " \"git\"", " \"http\"", " \"https\"", " \"ssh\""].map(never).concat();
            std::fs::create_dir_all(&folder).map_err(at(&folder))?;
            files::replace(&settings, &text)?;
        }
        FORGE_TOKENS.iter().chain(&LOCATING_VARIABLES).fold(&mut *command, |command, name| command.env_remove(name));
        command
            .env("GH_CONFIG_DIR", folder.join("gh"))
            .env("GLAB_CONFIG_DIR", folder.join("glab"))
            .env(MEMBER_VARIABLE, "1");

        // The settings apply only to this repository, so a build can still fetch a submodule, and a test push to its own.
        let literal = |letter| if "*?[\\".contains(letter) { vec!['\\', letter] } else { vec![letter] };
        let pattern: String = self.repository.shared.to_string_lossy().chars().flat_map(literal).collect();
        let given: usize = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        for (position, below) in (given..).zip(["", "/worktrees/*"]) {
            command.env(format!("GIT_CONFIG_KEY_{position}"), format!("includeIf.gitdir:{pattern}{below}.path"));
            command.env(format!("GIT_CONFIG_VALUE_{position}"), &settings);
        }
        command.env("GIT_CONFIG_COUNT", (given + 2).to_string());
        Ok(())
    }
}

/// How a job failed, with the last that it said; none if it exited with 0.
pub(crate) fn problem_of(job: &Job, ending: &Ending) -> Option<String> {
    let how = match ending {
        Ending::Exited(0) => return None,
        Ending::Exited(_) if Order::is_in(job) => {
            std::fs::read_to_string(job.file("problem")).unwrap_or_else(|_| "its agent couldn't start".into())
        }
        Ending::Exited(code) => format!("exit code {code}"),
        Ending::Killed => "its process was killed".to_owned(),
        Ending::Stopped(reason) => reason.clone(),
    };
    let said = if job.file("problem").exists() { String::new() } else { logs::last_lines(job, 20) };
    Some(format!("{how}\n{said}").trim_end().to_owned())
}

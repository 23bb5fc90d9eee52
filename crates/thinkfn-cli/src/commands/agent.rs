use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, Parser, ValueEnum};
use thinkfn::agent::{History, McpServer, Protocol, Report, Sandbox, presets};
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::text::{abridge, count};
use thinkfn::dynamic::{Assignment, Identity, Launch, Watch, target_of};
use thinkfn::{Agent, Client};

use crate::failure::{Failure, Outcome};
use crate::options::{ModelOptions, duration};
use crate::question::{QuestionOptions, piped};
use crate::{output, until_interrupted};

/// Give an agent a task in a folder, and print its checked answer.
#[derive(Args)]
#[command(after_help = "With no --allow, it can only read:\n  \
                        thinkfn agent 'Make the tests pass.' --allow 'write:src/**' --allow run:pytest --returns bool")]
pub(crate) struct Arguments {
    /// What the agent should do.
    task: String,
    /// The folder that it works in.
    #[arg(long, short = 'C', value_name = "DIR", default_value = ".")]
    workdir: PathBuf,
    /// A rule: write:src/**, run:pytest, shell, net, !read:*.csv, ask:run and so on.
    #[arg(long, short, value_name = "RULE")]
    allow: Vec<String>,
    #[command(flatten)]
    question: QuestionOptions,
    /// Name the run, so that the same command continues it after a crash, or gives its answer again.
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Don't show each step.
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    agent: AgentOptions,
    #[command(flatten)]
    model: ModelOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Agent")]
struct AgentOptions {
    /// Its name, under which its notes are kept from run to run.
    #[arg(long, default_value = "agent")]
    name: String,
    /// A ready-made opening for the system prompt.
    #[arg(long, conflicts_with = "system")]
    preset: Option<Preset>,
    /// Follow the project's AGENTS.md and CLAUDE.md, or with =FILE that file.
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    follow: Vec<String>,
    /// Add the tools of an MCP server: its command, or its URL.
    #[arg(long, value_name = "SERVER")]
    mcp: Vec<String>,
    /// A variable for its commands: NAME=VALUE, or NAME for your own.
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// How many times the model may reply.
    #[arg(long, value_name = "N", default_value_t = 40)]
    max_steps: u32,
    /// How long the whole run may take: 45s, 90m, or seconds.
    #[arg(long, value_name = "TIME", value_parser = duration)]
    time_limit: Option<Duration>,
    /// How long one command may take.
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "2m")]
    command_timeout: Duration,
    /// How the model calls tools [default: natively where it can].
    #[arg(long, value_parser = ["native", "text"])]
    protocol: Option<String>,
    /// Let commands do all that you can.
    #[arg(long)]
    no_sandbox: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    Coding,
    CodeReview,
    Analysis,
}

/// `written` is the whole command line.
pub(crate) fn run(arguments: &Arguments, written: &[OsString]) -> Outcome {
    let (agent, piped) = (arguments.agent()?, piped()?);
    // A variable's value may be a secret, so resuming takes it from the environment.
    let without_value = |word: &OsString| {
        let word = word.to_string_lossy();
        let variable =
            arguments.agent.env.iter().find(|variable| word.strip_prefix("--env=").unwrap_or(&word) == *variable);
        let value = variable.and_then(|variable| variable.find('=').map(|at| &variable[at..]));
        word.strip_suffix(value.unwrap_or_default()).unwrap_or_default().to_owned()
    };
    let launch = Launch {
        folder: std::env::current_dir().unwrap_or_default().into(),
        arguments: written.iter().map(without_value).collect(),
        piped: BASE64_STANDARD.encode(&piped),
    };
    let identity = arguments.id.clone().map_or(Identity::InScope, Identity::Named);
    drive(arguments, &agent, &piped, Assignment { identity, launch: Some(launch), ..Assignment::default() })
}

pub(crate) fn resume(run: &str) -> Outcome {
    let history = History::of(&Client::current())?;
    let run = history.find(run)?;
    let launch = history.launch(&run.id)?.and_then(|launch| {
        match crate::Arguments::try_parse_from(&launch.arguments).ok()?.command {
            crate::Command::Agent(arguments) => {
                Some((arguments, BASE64_STANDARD.decode(launch.piped).ok()?, launch.folder))
            }
            _ => None,
        }
    });
    let (arguments, piped, folder) = launch.ok_or_else(|| {
        Failure::usage(
            format!("the run {} was started by a program", run.id),
            "run that again, inside the same durable job",
        )
    })?;
    std::env::set_current_dir(&folder).map_err(|error| Failure::file("enter", folder.as_ref(), &error))?;
    drive(
        &arguments,
        &arguments.agent()?,
        &piped,
        Assignment { identity: Identity::Run(run.id), ..Assignment::default() },
    )
}

fn drive(arguments: &Arguments, agent: &Agent, piped: &[u8], assignment: Assignment) -> Outcome {
    let mut question = arguments.question.question(&arguments.task, piped)?;
    question.name = Some("task".into());
    let watch = if arguments.quiet { Watch::default() } else { Watch::telling(show) };
    let run = until_interrupted(
        agent.drive(question, Assignment { watch: watch.clone(), ..assignment }, |value| Ok(value.clone())),
    );
    watch.report().filter(|_| !arguments.quiet || run.is_err()).iter().for_each(summarise);
    if let (Some(report), Err(Failure::Interrupted)) = (watch.report(), &run) {
        output::note(&format!("hint: go on with `thinkfn resume {}`", report.id));
    }
    arguments.question.print(&run?.value)
}

impl Arguments {
    fn agent(&self) -> Outcome<Agent> {
        let options = &self.agent;
        let mut agent = Agent::builder(&options.name, &self.workdir)
            .permissions(&self.allow)
            .settings(self.model.settings()?)
            .max_steps(options.max_steps)
            .command_timeout(options.command_timeout)
            .sandbox(if options.no_sandbox { Sandbox::Off } else { Sandbox::On })
            .protocol(match options.protocol.as_deref() {
                None => Protocol::Auto,
                Some("text") => Protocol::Text,
                Some(_) => Protocol::Native,
            });
        agent = options.time_limit.into_iter().fold(agent, |agent, limit| agent.timeout(limit));
        agent = options.preset.into_iter().fold(agent, |agent, preset| agent.system(presets::ALL[preset as usize].1));
        for file in &options.follow {
            agent = if file.is_empty() { agent.follow_project() } else { agent.follow(file) };
        }
        for variable in &options.env {
            agent = match (variable.split_once('='), std::env::var_os(variable)) {
                (Some((name, value)), _) => agent.env(name, value),
                (None, Some(value)) => agent.env(variable, value),
                (None, None) => return Err(Failure::usage(format!("{variable} is not set"), "write --env NAME=VALUE")),
            };
        }
        for server in &options.mcp {
            agent = agent.mcp(match shlex::split(server) {
                _ if server.starts_with("http://") || server.starts_with("https://") => McpServer::url(server),
                Some(words) => McpServer::command(words),
                None => return Err(Failure::usage("a quote in --mcp isn't closed", "close it")),
            });
        }
        agent.build().map_err(Failure::Usage)
    }
}

/// One line for each step.
pub(super) fn show(event: &Value) {
    let first_line = |text: &str| abridge(text.lines().next().unwrap_or_default(), 110).into_owned();
    let (tool, result) = (event["tool"].as_str().unwrap_or("reply"), event["result"].to_text());
    let subject = target_of(&event["args"]).map(|subject| format!(" {}", first_line(subject))).unwrap_or_default();
    match event["event"].as_str().unwrap_or_default() {
        "step" if result.starts_with("error: ") || !matches!(tool, "list" | "read" | "search" | "write" | "edit") => {
            output::note(&format!("{:>3}  {tool}{subject}: {}", event["n"].to_text(), first_line(&result)));
        }
        "step" => output::note(&format!("{:>3}  {tool}{subject}", event["n"].to_text())),
        "resume" => output::note(&format!("     going on after step {}", event["n"].to_text())),
        "retry" => output::note(&format!("     trying again: {}", first_line(&event["error"].to_text()))),
        _ => {}
    }
}

fn summarise(run: &Report) {
    for denial in &run.denied {
        output::note(&format!("denied: {} {}: {}", denial.tool, abridge(&denial.target, 110), denial.reason));
    }
    output::note(&format!("{} in {:.1}s; {}", count(run.steps.into(), "step", "steps"), run.seconds, run.usage));
    if !run.files_changed.is_empty() {
        let files = run.files_changed.join(", ");
        output::note(&format!(
            "changed {}\nhint: see it with `thinkfn diff {id}`, or take it back with `thinkfn undo {id}`",
            abridge(&files, 400),
            id = run.id
        ));
    }
}

//! The crew's settings: ours, then the user's, then the repository's.

mod owner;
mod thrawn;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use serde::{Deserialize, Deserializer, Serialize};
use thinkfn::{Error, ErrorKind, Result};
use toml::{Table, Value};

pub(crate) use self::owner::checks_at;
use crate::files;
use crate::forge::Forge;
use crate::plan::MAX_TASKS;

const PROJECT_FILE: &str = "thinkfn.toml";
const MAX_CONCURRENCY: usize = 64;
const DEFAULTS: &str = include_str!("defaults.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) planner: String,
    pub(crate) integrator: String,
    pub(crate) default_runner: String,
    recon_runner: String,
    allowed_runners: Option<Vec<String>>,
    pub(crate) auto_recon: bool,
    pub(crate) recon_max_age_commits: u64,
    pub(crate) max_tasks: NonZero<usize>,
    pub(crate) min_width: f64,
    pub(crate) concurrency: NonZero<usize>,
    pub(crate) budget_usd: Option<f64>,
    pub(crate) auto_fix: bool,
    pub(crate) integrator_attempts: u32,
    pub(crate) checks: Vec<String>,
    pub(crate) allow_no_checks: bool,
    pub(crate) setup: String,
    pub(crate) copy: Vec<String>,
    pub(crate) forge: Option<Forge>,
    #[serde(deserialize_with = "seconds")]
    pub(crate) task_timeout: Duration,
    #[serde(deserialize_with = "seconds")]
    pub(crate) idle_timeout: Duration,
    #[serde(deserialize_with = "seconds")]
    pub(crate) check_timeout: Duration,
    pub(crate) prompts: Prompts,
    pub(crate) runners: BTreeMap<String, Runner>,
    /// What the repository's file would have us run or allow, a line each.
    #[serde(skip)]
    pub(crate) powers: Vec<String>,
    #[serde(skip)]
    pub(crate) warnings: Vec<String>,
}

/// How each role's instructions open.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prompts {
    pub(crate) recon: String,
    pub(crate) planner: String,
    pub(crate) worker: String,
    pub(crate) integrator: String,
}

/// A program, if it has `argv`, and otherwise an agent of our own.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Runner {
    pub(crate) notes: String,
    pub(crate) argv: Option<Vec<String>>,
    pub(crate) backend: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) effort: Option<String>,
    pub(crate) permissions: Option<Vec<String>>,
    pub(crate) max_steps: Option<u32>,
}

/// One file's settings, in our form.
struct Layer {
    path: PathBuf,
    table: Table,
    is_thrawns: bool,
    warnings: Vec<String>,
}

impl Config {
    pub(crate) fn load(root: &Path) -> Result<Self> {
        let user = match etcetera::choose_base_strategy() {
            Ok(folders) => {
                let theirs = folders.home_dir().join(".config/thrawn/runners.toml");
                Layer::first_of(&folders.config_dir().join("thinkfn/config.toml"), &theirs, files::read_text)?
            }
            Err(_) => None,
        };
        let project = Layer::first_of(&root.join(PROJECT_FILE), &root.join(thrawn::PROJECT_FILE), files::read_text)?;
        let mut table = parse(DEFAULTS, "our defaults".as_ref())?;
        if user.iter().chain(&project).any(|layer| layer.is_thrawns) {
            merge(&mut table, parse(thrawn::DEFAULTS, "our defaults".as_ref())?);
        }
        let mut config = Self::of(&table, "our defaults".as_ref())?;
        for layer in user.iter().chain(&project) {
            merge(&mut table, layer.table.clone());
            config =
                Self { warnings: [config.warnings, layer.warnings.clone()].concat(), ..Self::of(&table, &layer.path)? };
        }
        config.powers = project.map(|layer| owner::powers(&layer.table)).unwrap_or_default();
        config.check().map(|()| config)
    }

    fn of(table: &Table, path: &Path) -> Result<Self> {
        table
            .clone()
            .try_into()
            .map_err(|error: toml::de::Error| broken(path, &error.to_string().trim().replace('\n', " ")))
    }

    fn check(&self) -> Result<()> {
        let roles = [&*self.planner, &self.integrator, self.recon_runner()];
        roles.into_iter().chain(self.allowed_runners()).try_for_each(|name| self.runner(name).map(drop))?;
        let problem = if self.concurrency.get() > MAX_CONCURRENCY || self.max_tasks.get() > MAX_TASKS {
            format!("`concurrency` can be at most {MAX_CONCURRENCY}, and `max_tasks` {MAX_TASKS}")
        } else if self.budget_usd.is_some_and(|usd| usd.is_nan() || usd < 0.0) {
            "`budget_usd` must be 0 or more".to_owned()
        } else if self.checks.iter().any(|check| check.trim().is_empty()) {
            "one of the `checks` is empty, and so could never fail".to_owned()
        } else if let Some((name, problem)) =
            self.runners.iter().find_map(|(name, runner)| Some((name, runner.problem()?)))
        {
            format!("the runner {name:?} {problem}")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Config, problem).with_hint("change it in the crew's settings"))
    }

    pub(crate) fn recon_runner(&self) -> &str {
        if self.recon_runner.is_empty() { &self.planner } else { &self.recon_runner }
    }

    /// The runners that a plan may name, the default first.
    pub(crate) fn allowed_runners(&self) -> Vec<&str> {
        let others: Vec<_> = self.allowed_runners.as_ref().map_or(self.runners.keys().collect(), Vec::from_iter);
        let others = others.into_iter().filter(|name| **name != self.default_runner);
        [&self.default_runner].into_iter().chain(others).map(String::as_str).collect()
    }

    pub(crate) fn runner(&self, name: &str) -> Result<&Runner> {
        self.runners.get(name).ok_or_else(|| {
            let known: Vec<_> = self.runners.keys().map(String::as_str).collect();
            Error::new(ErrorKind::Config, format!("there is no runner called {name:?}")).with_hint(format!(
                "choose one of {}, or add [crew.runners.{name}] to {PROJECT_FILE}",
                known.join(", ")
            ))
        })
    }
}

impl Runner {
    fn problem(&self) -> Option<&'static str> {
        let argv = self.argv.as_ref()?;
        let takes_a_script = |option: &str| {
            option.strip_prefix('-').is_some_and(|letters| letters.len() <= 3 && letters.ends_with(['c', 'e']))
        };
        let is_in_a_script =
            |pair: &[String]| takes_a_script(&pair[0]) && pair[1] != "{prompt}" && pair[1].contains("{prompt}");
        if argv.is_empty() {
            Some("has an empty `argv`")
        } else if self.backend.is_some() || self.model.is_some() {
            Some("has both `argv` and a `backend` or `model`")
        } else if argv.windows(2).any(is_in_a_script) {
            Some(
                "has {prompt} inside a script, which would run the prompt as code; pass it as an argument, and use \"$1\"",
            )
        } else {
            None
        }
    }
}

impl Layer {
    /// The `[crew]` table of our file, or else Thrawn's file.
    fn first_of(ours: &Path, theirs: &Path, read: impl Fn(&Path) -> Result<Option<String>>) -> Result<Option<Self>> {
        let table_in = |path| read(path)?.map(|text| parse(&text, path)).transpose();
        match table_in(ours)?.and_then(|mut table| table.remove("crew")) {
            Some(Value::Table(table)) => {
                Ok(Some(Self { path: ours.to_owned(), table, is_thrawns: false, warnings: Vec::new() }))
            }
            Some(_) => Err(broken(ours, "`crew` must be a table")),
            None => Ok(table_in(theirs)?.map(|table| thrawn::translate(theirs, table))),
        }
    }
}

/// Tables merge, and all else is replaced.
fn merge(table: &mut Table, over: Table) {
    // A runner is a program or an agent, and the later file says which.
    for (given, displaced) in [("argv", "backend"), ("argv", "model"), ("backend", "argv"), ("model", "argv")] {
        if over.contains_key(given) && !over.contains_key(displaced) {
            table.remove(displaced);
        }
    }
    for (name, value) in over {
        match (table.get_mut(&name), value) {
            (Some(Value::Table(inner)), Value::Table(value)) => merge(inner, value),
            (_, value) => drop(table.insert(name, value)),
        }
    }
}

fn parse(text: &str, path: &Path) -> Result<Table> {
    thinkfn::dynamic::parse_settings_file(text).map_err(|problem| broken(path, &problem))
}

fn broken(path: &Path, problem: &str) -> Error {
    Error::new(ErrorKind::Config, format!("{}: {problem}", path.display()))
        .with_hint("correct it there; the crew's settings look like `checks = [\"make test\"]`, under [crew]")
}

fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let time = Duration::try_from_secs_f64(f64::deserialize(input)?).ok().filter(|time| !time.is_zero());
    time.ok_or_else(|| serde::de::Error::custom("expected a number of seconds above 0"))
}

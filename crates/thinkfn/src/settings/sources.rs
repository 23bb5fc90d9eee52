//! Reading settings from the environment and from files.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use etcetera::BaseStrategy;
use thinkfn_backends::{Environment, PerProcess, locked};
use thinkfn_core::json::{self, Syntax, Value};

use super::Settings;
use super::kinds::Setting;
use crate::{Error, ErrorKind, Result};

const PROJECT_FILE: &str = "thinkfn.toml";
const MAX_FILE_BYTES: usize = 1 << 20;

/// A project's file comes with whatever was cloned, so it can't say where keys, prompts or files go.
const PROJECT_SETTINGS: &[&str] = &[
    "backend",
    "model",
    "system",
    "effort",
    "temperature",
    "max_tokens",
    "timeout",
    "retries",
    "transport_retries",
    "native_schema",
    "cache_ttl",
    "prices",
];

/// Looking for the files takes a tenth as long as a whole call, so a busy program looks once in this long.
const FILES_FRESH_FOR: Duration = Duration::from_millis(200);

static LAST_READ: PerProcess<Mutex<Option<Arc<Files>>>> = PerProcess::new(Mutex::default);

/// What a client finds around it.
#[derive(Clone, Debug, Default)]
pub(crate) enum Surroundings {
    /// The process's environment and the settings files.
    #[default]
    Process,
    /// Only these variables.
    Given(Arc<HashMap<String, crate::Secret>>),
}

/// The settings files that were found, the project's and the user's.
#[derive(Default)]
pub(crate) struct Files {
    pub(crate) project: Option<(PathBuf, Settings)>,
    pub(crate) user: Option<(PathBuf, Settings)>,
    read: Option<(Instant, [Option<PathBuf>; 2])>,
}

impl Files {
    /// The folder of the project's file, or else the current one.
    pub(super) fn project_folder(&self) -> Option<&Path> {
        self.project.as_ref().and_then(|(file, _)| file.parent()).or(self.current_folder())
    }

    pub(super) fn current_folder(&self) -> Option<&Path> {
        self.read.as_ref()?.1[0].as_deref()
    }
}

impl Environment for Surroundings {
    fn get(&self, name: &str) -> Option<String> {
        let value = match self {
            Self::Process => std::env::var(name).ok(),
            Self::Given(variables) => variables.get(name).map(|value| value.reveal().to_owned()),
        };
        value.filter(|value| !value.is_empty())
    }

    fn all(&self) -> Vec<(OsString, OsString)> {
        match self {
            Self::Process => std::env::vars_os().collect(),
            Self::Given(variables) => {
                variables.iter().map(|(name, value)| (name.into(), value.reveal().into())).collect()
            }
        }
    }
}

impl Surroundings {
    /// One of our own variables, with the prefix under which it was found.
    fn own_variable(&self, name: &str) -> Option<(&'static str, String)> {
        ["THINKFN_", "THUNC_"].into_iter().find_map(|prefix| Some((prefix, self.get(&[prefix, name].concat())?)))
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::new();
        for (name, variable) in Settings::NAMES {
            if let Some((prefix, value)) = self.own_variable(variable) {
                let blame = |error: Error| error.map_message(|message| format!("{prefix}{variable}: {message}"));
                settings.set(name, &Value::String(value)).map_err(blame)?;
            }
        }
        Ok(settings)
    }

    pub(super) fn files(&self) -> Result<Arc<Files>> {
        if matches!(self, Self::Given(_)) {
            return Ok(Arc::default());
        }
        let config = etcetera::choose_base_strategy().ok().map(|folders| folders.config_dir());
        let places = [std::env::current_dir().ok(), config];
        let mut last = locked(LAST_READ.get());
        let is_fresh = |files: &&Arc<Files>| {
            files.read.as_ref().is_some_and(|(then, there)| *there == places && then.elapsed() < FILES_FRESH_FOR)
        };
        if let Some(files) = last.as_ref().filter(is_fresh) {
            return Ok(files.clone());
        }
        let [folder, config] = &places;
        let mut candidates =
            folder.iter().flat_map(|folder| folder.ancestors()).map(|folder| folder.join(PROJECT_FILE));
        let project = candidates.find_map(|path| read(&path, Some(PROJECT_SETTINGS)).transpose()).transpose()?;
        let user = config.as_ref().map_or(Ok(None), |config| read(&config.join("thinkfn/config.toml"), None))?;
        Ok(last.insert(Arc::new(Files { project, user, read: Some((Instant::now(), places)) })).clone())
    }
}

/// The process's `THINKFN_` variable of this name, or else thunc's. An empty one counts as unset.
pub fn own_variable(name: &str) -> Option<String> {
    Surroundings::Process.own_variable(name).map(|(_, value)| value)
}

/// Whether a variable that is a switch is on. An empty one counts as unset.
pub fn is_on(value: &str) -> bool {
    !value.is_empty() && bool::read(&value.into()) != Ok(false)
}

fn read(path: &Path, allowed: Option<&[&str]>) -> Result<Option<(PathBuf, Settings)>> {
    let blame = |problem: &dyn std::fmt::Display| format!("{}: {problem}", path.display());
    let broken = |problem: &dyn std::fmt::Display| Error::new(ErrorKind::Config, blame(problem));
    let text = match File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES as u64 + 1))) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(None),
        // A folder that we can't look into holds no file of ours.
        Err(error) if error.kind() == PermissionDenied && !path.exists() => return Ok(None),
        other => other.map_err(|error| broken(&error))?,
    };
    let mut table = parse_settings_file(&text).map_err(|problem| broken(&problem))?;
    // The crew reads its own.
    table.remove("crew");
    let table = serde_json::to_string(&table).map_err(|error| broken(&error))?;
    let mut settings = Settings::new();
    for (name, value) in json::parse(&table, Syntax::Strict).map_err(|error| broken(&error))?.members() {
        settings.set(name, value).map_err(|error| {
            let hint = error.hint().map(|hint| format!("{hint}; the crew's go under [crew]"));
            hint.into_iter().fold(error.map_message(|message| blame(&message)), Error::with_hint)
        })?;
        if allowed.is_some_and(|allowed| !allowed.contains(&name.as_str())) {
            return Err(broken(&format!("a project's file can't set `{name}`"))
                .with_hint("set it in the environment, or in ~/.config/thinkfn/config.toml"));
        }
    }
    Ok(Some((path.to_owned(), settings)))
}

/// A file's TOML, or what is wrong with it. The parser's own message quotes the line, which may hold a key.
pub fn parse_settings_file(text: &str) -> Result<toml::Table, String> {
    if text.len() > MAX_FILE_BYTES {
        return Err(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    text.parse().map_err(|error: toml::de::Error| {
        let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
        format!("line {line}: {}", error.message())
    })
}

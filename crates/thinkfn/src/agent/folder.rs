//! An agent's own folder: its settings, its memory, its lock, and each run's record and changes.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;
use thinkfn_backends::runtime;
use thinkfn_workspace::private_folder;

use super::builder::slug;
use super::record::FORMAT_VERSION;
use super::{Agent, Sandbox};
use crate::settings::Resolved;
use crate::{Client, Error, ErrorKind, Result, state, unix};

const MAX_MEMORY_BYTES: u64 = 25_000;
const LOCK_INTERVAL: Duration = Duration::from_millis(5);
const LOCK_WARNING_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// The folder that is private and ignored by git: the store's, unless agents have one of their own.
    pub(super) top: PathBuf,
}

/// The folder of all agents, and the one that is private.
fn of_all_agents(settings: &Resolved<'_>) -> Result<(PathBuf, PathBuf)> {
    let chosen = settings.get(|settings| &settings.agents_dir);
    let top = std::path::absolute(chosen.cloned().unwrap_or_else(|| settings.state_folder()));
    let top = top.map_err(|error| Error::new(ErrorKind::Store, format!("there is no folder for agents: {error}")))?;
    Ok((if chosen.is_some() { top.clone() } else { top.join("agents") }, top))
}

/// The folder that has a folder for each of this client's agents.
pub fn agents_folder(client: &Client) -> Result<PathBuf> {
    of_all_agents(&Resolved::new(client, &crate::Settings::new())?).map(|(all, _)| all)
}

/// Where a run's changes are kept, given its record.
pub(super) fn changes_of(session: &Path) -> PathBuf {
    session.with_extension("changes")
}

impl Folder {
    pub(super) fn of(agent: &Agent, settings: &Resolved<'_>) -> Result<Self> {
        of_all_agents(settings).map(|(all, top)| Self { path: all.join(&agent.0.slug), top })
    }

    /// Makes it, and notes the agent's settings there. Returns those that it had before, if they differ.
    pub(super) fn prepare(&self, agent: &Agent) -> Result<Option<serde_json::Value>> {
        let (options, file) = (&agent.0.options, self.path.join("agent.json"));
        let variables: Vec<_> = options.environment.iter().map(|(name, _)| name.to_string_lossy()).collect();
        let now = json!({
            "format": FORMAT_VERSION, "name": options.name, "workdir": options.workdir.to_string_lossy(),
            "system": options.settings.system, "permissions": options.permissions, "env": variables,
            "sandbox": options.sandbox != Sandbox::Off, "tools": agent.tools(), "max_steps": options.max_steps,
            "backend": options.settings.backend, "model": options.settings.model,
        });
        let before = std::fs::read(&file).ok().and_then(|text| serde_json::from_slice::<serde_json::Value>(&text).ok());
        if let Some(other) =
            before.as_ref().and_then(|before| before["name"].as_str()).filter(|name| *name != options.name)
        {
            let problem = format!("the agents {:?} and {other:?} would share {}", options.name, self.path.display());
            return Err(Error::new(ErrorKind::Config, problem).with_hint("rename one of them"));
        }
        let save = || {
            state::create_folder(&self.top)?;
            private_folder(&self.path.join("sessions"))?;
            if before.as_ref() != Some(&now) {
                let mut draft = tempfile::NamedTempFile::new_in(&self.path)?;
                draft.write_all(format!("{now:#}\n").as_bytes())?;
                draft.persist(&file)?;
            }
            Ok(())
        };
        save().map_err(|error| self.failed(error))?;
        Ok(before.filter(|before| *before != now))
    }

    /// Waits for the agent's other runs. The lock ends with the file, or with our process.
    pub(super) async fn lock(&self, client: &Client) -> Result<File> {
        let path = self.path.join(".lock");
        let lock = unix::private_file().write(true).create(true).truncate(false).open(&path);
        let (mut lock, began) = (lock.map_err(|error| self.failed(error))?, Instant::now());
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(self.failed(error)),
                Err(TryLockError::WouldBlock) if began.elapsed() > LOCK_WARNING_AFTER => {
                    let holder = std::fs::read_to_string(&path).unwrap_or_default();
                    // Our own runs queue by design, as in a map.
                    if holder.trim() != std::process::id().to_string() {
                        client.warn(
                            &format!("waiting for {}", path.display()),
                            &format!("process {} has it", holder.trim()),
                        );
                    }
                }
                Err(TryLockError::WouldBlock) => {}
            }
            runtime::sleep(LOCK_INTERVAL).await?;
        }
        let _ = write!(lock, "{:<10}", std::process::id());
        Ok(lock)
    }

    /// The id of a new run of this task.
    pub(super) fn new_run(task: &str) -> String {
        let time = jiff::Timestamp::now();
        format!(
            "{}{:03}Z-{}-{:04x}",
            time.strftime("%Y%m%dT%H%M%S"),
            time.subsec_millisecond(),
            slug(task),
            fastrand::u16(..)
        )
    }

    pub(super) fn session(&self, id: &str) -> PathBuf {
        self.path.join(format!("sessions/{id}.jsonl"))
    }

    /// The newest notes, in whole lines.
    pub(super) fn memory(&self) -> Result<String> {
        let read = || -> io::Result<String> {
            let (mut file, mut bytes) = (File::open(self.path.join("memory.md"))?, Vec::new());
            let skipped = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_MEMORY_BYTES)))?;
            file.read_to_end(&mut bytes)?;
            let text = String::from_utf8_lossy(&bytes);
            Ok(text.split_once('\n').filter(|_| skipped > 0).map_or(&*text, |(_, whole)| whole).to_owned())
        };
        read().or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound { Ok(String::new()) } else { Err(self.failed(error)) }
        })
    }

    /// One write, so that the notes of runs at once don't mix.
    pub(super) fn remember(&self, note: &str) -> Result<()> {
        let start = if self.memory()?.chars().next_back().is_none_or(|last| last == '\n') { "" } else { "\n" };
        let line = format!("{start}- {}: {note}\n", jiff::Timestamp::now().strftime("%Y-%m-%d"));
        let file = unix::private_file().append(true).create(true).open(self.path.join("memory.md"));
        file.and_then(|mut file| file.write_all(line.as_bytes())).map_err(|error| self.failed(error))
    }

    pub(super) fn failed(&self, error: io::Error) -> Error {
        Error::new(ErrorKind::Store, format!("couldn't use the agent's folder {}: {error}", self.path.display()))
            .with_hint("free some disk space, fix its permissions, or set `agents_dir`")
    }
}

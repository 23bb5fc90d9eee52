//! Finding earlier runs.

use std::path::PathBuf;

use thinkfn_workspace::Changes;

use super::folder;
use crate::settings::Resolved;
use crate::{Client, Error, ErrorKind, Result, Settings};

/// The changes of the run whose id is, starts with or ends with `id`; with none, of the last run that changed anything.
pub fn changes(client: &Client, id: Option<&str>) -> Result<Changes> {
    let (agents, _) = folder::of_all_agents(&Resolved::new(client, &Settings::new())?)?;
    let inside = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let sessions = inside(agents.clone()).flat_map(|agent| inside(agent.join("sessions")));
    let name = |session: &PathBuf| session.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let is_meant = |session: &PathBuf| match id {
        Some(id) => name(session).starts_with(id) || name(session).ends_with(id),
        None => folder::changes_of(session).exists(),
    };
    let found: Vec<_> =
        sessions.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")).filter(is_meant).collect();
    let problem = match (found.iter().max_by_key(|session| name(session)), id) {
        (Some(session), _) if id.is_none() || found.len() == 1 => {
            return Ok(Changes::in_folder(&folder::changes_of(session)));
        }
        (Some(_), _) => format!("{} runs have an id like that", found.len()),
        (None, _) => format!("there is no such run in {}", agents.display()),
    };
    Err(Error::new(ErrorKind::Input, problem).with_hint("`thinkfn runs` lists them"))
}

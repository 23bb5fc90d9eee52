//! What a run takes from the machine and the project as it starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use thinkfn_backends::Environment;
use thinkfn_workspace::{Options, Seen, instructions_in};

use super::Agent;
use super::folder::{self, Folder};
use crate::Client;
use crate::events::Events;
use crate::settings::Resolved;

/// The variables that commands get. They say where things are, and hold no secret.
#[rustfmt::skip]
const PASSED_ON: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TERM", "TZ", "TMPDIR", "TEMP", "TMP",
    "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "GOPATH", "GOROOT", "JAVA_HOME", "PYENV_ROOT", "PYENV_VERSION",
    "VIRTUAL_ENV",
];

/// Variables that move a store of credentials, and where it is below their value.
const MOVED_STORES: &[(&str, &str)] = &[
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
    ("CARGO_HOME", "credentials.toml"),
    ("CLAUDE_CONFIG_DIR", ""),
    ("CODEX_HOME", ""),
    ("GH_CONFIG_DIR", ""),
    ("GNUPGHOME", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
    ("KUBECONFIG", ""),
    ("XDG_CONFIG_HOME", "gh"),
    ("XDG_CONFIG_HOME", "thinkfn"),
];

/// A client that is given its own variables, as a fake model's is, still needs the process's `PATH` for commands.
fn variable(client: &Client, name: &str) -> Option<OsString> {
    client.surroundings().get(name).map(Into::into).or_else(|| std::env::var_os(name))
}

pub(crate) fn usual_variables(client: &Client) -> Vec<(OsString, OsString)> {
    PASSED_ON.iter().filter_map(|name| Some((name.into(), variable(client, name)?))).collect()
}

/// Our own state, and the stores of credentials that aren't in their usual places.
pub(crate) fn hidden_from_commands(settings: &Resolved<'_>) -> Vec<PathBuf> {
    let moved = MOVED_STORES.iter().filter_map(|(name, below)| {
        let folder = variable(settings.client, name).filter(|path| !path.is_empty())?;
        Some(PathBuf::from(folder).join(below).components().collect())
    });
    let chosen = [settings.get(|settings| &settings.agents_dir), settings.path(|settings| &settings.trace)];
    let ours = chosen
        .into_iter()
        .flatten()
        .cloned()
        .chain([settings.state_folder()])
        .chain(Events::current().map(|events| events.path()));
    ours.chain(moved).filter_map(|path| std::path::absolute(path).ok()).collect()
}

pub(super) fn workspace(
    agent: &Agent,
    settings: &Resolved<'_>,
    folder: &Folder,
    session: &Path,
    seen: Seen,
) -> Options {
    let (options, client) = (&agent.0.options, settings.client);
    let environment: BTreeMap<_, _> = usual_variables(client).into_iter().chain(options.environment.clone()).collect();
    Options {
        root: options.workdir.clone(),
        rules: agent.0.rules.clone(),
        sandbox: options.sandbox,
        environment: environment.into_iter().collect(),
        home: variable(client, "HOME").map(PathBuf::from).or_else(std::env::home_dir),
        command_timeout: options.command_timeout,
        private: hidden_from_commands(settings),
        baseline: folder.path.join("baseline"),
        changes: folder::changes_of(session),
        seen,
    }
}

/// The name and text of each file that the agent follows.
pub(super) fn followed(agent: &Agent, client: &Client) -> Vec<(String, String)> {
    let mut followed = Vec::new();
    for (file, is_expected) in &agent.0.options.follow {
        match instructions_in(agent.workdir(), file, &agent.0.rules) {
            // CLAUDE.md is often a link to AGENTS.md.
            Ok(text) if followed.iter().any(|(_, earlier)| *earlier == text) => {}
            Ok(text) => followed.push((file.display().to_string(), text)),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !is_expected => {}
            Err(error) => client.warn(&format!("{} can't follow {}", agent.name(), file.display()), &error),
        }
    }
    followed
}

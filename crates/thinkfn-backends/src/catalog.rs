//! The built-in back ends, by name.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use thinkfn_core::Result;

use crate::http::{Http, PROVIDERS};
use crate::jev::Jev;
use crate::local::Local;
use crate::program::claude::ClaudeCode;
use crate::program::codex::Codex;
use crate::{Backend, Secret};

/// Environment variables.
pub trait Environment: Sync {
    /// One variable; an empty one counts as unset.
    fn get(&self, name: &str) -> Option<String>;

    /// All of them, for a child process.
    fn all(&self) -> Vec<(OsString, OsString)>;

    /// A program on `PATH`.
    fn find_program(&self, name: &str) -> Option<PathBuf> {
        which::which_in_global(name, self.get("PATH")).ok()?.next().and_then(|path| std::path::absolute(path).ok())
    }
}

/// What a program or its user gave for reaching a back end. The back end's own variables fill in the rest.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// A key that was given for this back end.
    pub api_key: Option<&'a Secret>,
    /// A key that was given for no back end in particular. An API that has none of its own uses it.
    pub spare_key: Option<&'a Secret>,
    /// The address.
    pub base_url: Option<&'a str>,
    /// The environment.
    pub environment: &'a dyn Environment,
}

/// The names of the built-in back ends.
pub fn built_in() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().map(|provider| provider.name).chain([ClaudeCode::NAME, Codex::NAME, Local::NAME, Jev::NAME])
}

/// The back end to use when none is named: an API whose key is at hand.
pub fn automatic(has_key: bool, environment: &dyn Environment) -> Option<&'static str> {
    let has = |variable| environment.get(variable).is_some();
    if has_key || has("ANTHROPIC_API_KEY") || has("ANTHROPIC_AUTH_TOKEN") {
        Some("anthropic")
    } else {
        has("OPENAI_API_KEY").then_some("openai")
    }
}

/// The back ends that are used only when chosen, and that this machine seems to have; each with the sign of it.
pub fn at_hand(environment: &dyn Environment) -> Vec<(&'static str, String)> {
    let programs = [
        (ClaudeCode::NAME, ClaudeCode::PROGRAM),
        (Codex::NAME, Codex::NAME),
        ("ollama", "ollama"),
        (Local::NAME, Local::PROGRAM),
    ];
    let installed = programs.into_iter().filter(|(_, program)| environment.find_program(program).is_some());
    let keys = PROVIDERS
        .iter()
        .filter_map(|provider| Some((provider.name, provider.key_variable?)))
        .chain(Jev::KEY_VARIABLES.map(|key| (Jev::NAME, key)));
    let keyed = keys
        .filter(|(_, variable)| environment.get(variable).is_some())
        .map(|(name, variable)| (name, format!("{variable} is set")));
    installed.map(|(name, program)| (name, format!("`{program}` is installed"))).chain(keyed).collect()
}

/// The built-in back end called `name`, if there is one. This is cheap, and contacts nothing.
pub fn connect(name: &str, access: Access<'_>) -> Option<Result<Arc<dyn Backend>>> {
    fn shared(backend: Result<impl Backend + 'static>) -> Option<Result<Arc<dyn Backend>>> {
        Some(backend.map(|backend| Arc::new(backend) as _))
    }
    match name {
        ClaudeCode::NAME => shared(ClaudeCode::new(access.environment)),
        Codex::NAME => shared(Codex::new(access.environment)),
        Local::NAME => shared(Local::new(access.environment)),
        Jev::NAME => shared(Jev::new(access)),
        _ => shared(Http::new(PROVIDERS.iter().find(|provider| provider.name == name)?, access)),
    }
}

//! The built-in back ends, by name.

use std::sync::Arc;

use thinkfn_core::Result;

use crate::http::{Http, PROVIDERS};
use crate::local::Local;
use crate::{Backend, Secret};

/// Reads an environment variable; an empty one counts as unset.
pub type Environment<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// What a program or its user gave for reaching a back end. The back end's own variables fill in the rest.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// The key.
    pub api_key: Option<&'a Secret>,
    /// The address.
    pub base_url: Option<&'a str>,
    /// The environment.
    pub environment: Environment<'a>,
}

/// The names of the built-in back ends.
pub fn built_in() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().map(|provider| provider.name).chain([Local::NAME])
}

/// The back end to use when none is named: an API whose key is at hand.
pub fn automatic(access: Access<'_>) -> Option<&'static str> {
    let has = |variable| (access.environment)(variable).is_some();
    if access.api_key.is_some() || has("ANTHROPIC_API_KEY") || has("ANTHROPIC_AUTH_TOKEN") {
        Some("anthropic")
    } else {
        has("OPENAI_API_KEY").then_some("openai")
    }
}

/// The built-in back end called `name`, if there is one. This is cheap, and contacts nothing.
pub fn connect(name: &str, access: Access<'_>) -> Option<Result<Arc<dyn Backend>>> {
    fn shared(backend: Result<impl Backend + 'static>) -> Option<Result<Arc<dyn Backend>>> {
        Some(backend.map(|backend| Arc::new(backend) as _))
    }
    match name {
        Local::NAME => shared(Local::new(access.environment)),
        _ => shared(Http::new(PROVIDERS.iter().find(|provider| provider.name == name)?, access)),
    }
}

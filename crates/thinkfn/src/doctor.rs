//! What a call made here would do, found out without spending anything.

use serde::Serialize;
use thinkfn_backends::{at_hand, built_in, runtime};

use crate::settings::{Origin, Resolved, Route};
use crate::{Client, Result, Settings};

/// The settings in force, and the state of each back end.
#[derive(Serialize)]
pub struct Diagnosis {
    /// The settings that are set.
    pub settings: Vec<Setting>,
    /// The back ends that a call would use, and then the others.
    pub backends: Vec<BackendState>,
    /// Why no back end would be used, and what to do about it.
    pub problem: Option<String>,
}

/// One setting.
#[derive(Serialize)]
pub struct Setting {
    /// Its name.
    pub name: &'static str,
    /// Its value, without any key.
    pub value: String,
    /// Where it was set.
    pub source: String,
}

/// One back end.
#[derive(Serialize)]
pub struct BackendState {
    /// Its name.
    pub name: String,
    /// The model that it would be asked for.
    pub model: Option<String>,
    /// Whether a call would use it.
    pub chosen: bool,
    /// Whether it would answer; unknown for a server that wasn't contacted.
    pub ready: Option<bool>,
    /// What was found.
    pub state: String,
    /// What to do about it.
    pub hint: Option<String>,
}

/// Contacts only the servers that a call would use.
pub async fn diagnose(client: &Client, settings: &Settings) -> Result<Diagnosis> {
    let resolved = Resolved::new(client, settings)?;
    let mut settings: Vec<Setting> = Vec::new();
    for (origin, layer) in resolved.layers() {
        let source = match origin {
            Origin::Call | Origin::Client => "argument".to_owned(),
            Origin::Environment => "environment".to_owned(),
            Origin::Project(path) | Origin::User(path) => path.display().to_string(),
        };
        for (name, value) in layer.shown() {
            if settings.iter().all(|stronger| stronger.name != name) {
                settings.push(Setting { name, value, source: source.clone() });
            }
        }
    }
    let routes = resolved.routes();
    let problem = routes.as_ref().err().map(ToString::to_string);
    let routes = routes.unwrap_or_default();
    let others = built_in().filter(|name| routes.iter().all(|route| &*route.name != *name));
    let others = others.map(|name| -> (&str, _, _) { (name, resolved.route(name, None), false) });
    let all = routes.iter().map(|route| (&*route.name, Ok(route.clone()), true)).chain(others);
    let backends = futures_util::future::join_all(all.map(|(name, route, chosen)| examine(name, route, chosen))).await;
    Ok(Diagnosis { settings, backends, problem })
}

/// The back end for agents that are to work with no settings.
pub struct AgentBackend {
    /// Its name.
    pub name: String,
    /// Whether it is a program that is installed, which a call wouldn't use unless told to.
    pub is_guessed: bool,
    /// Whether the settings name a model.
    pub has_model: bool,
}

/// The back end that a call would use, or else Claude Code or Codex if one is installed.
pub fn backend_for_agents(client: &Client, settings: &Settings) -> Result<AgentBackend> {
    let resolved = Resolved::new(client, settings)?;
    let is_program = |name: &&str| ["claude-code", "codex"].contains(name);
    let (name, is_guessed) = match resolved.routes() {
        Ok(routes) => (routes[0].name.to_string(), false),
        Err(error) if resolved.get(|settings| &settings.backend).is_some() => return Err(error),
        Err(error) => {
            (at_hand(client.surroundings()).iter().map(|found| found.0).find(is_program).ok_or(error)?.into(), true)
        }
    };
    Ok(AgentBackend { name, is_guessed, has_model: resolved.get(|settings| &settings.model).is_some() })
}

async fn examine(name: &str, route: Result<Route>, chosen: bool) -> BackendState {
    let model = route.as_ref().ok().and_then(|route| route.model.clone());
    let found = match route {
        Ok(route) if !chosen && !route.backend.address().is_empty() => {
            Ok((None, format!("{} (not contacted)", route.backend.address())))
        }
        Ok(route) => {
            runtime::run(async move { Ok((Some(true), route.backend.probe(route.model.as_deref()).await?)) }).await
        }
        Err(error) => Err(error),
    };
    let hint = found.as_ref().err().and_then(|error| error.hint()).map(str::to_owned);
    let (ready, state) = found.unwrap_or_else(|error| (Some(false), error.message().to_owned()));
    BackendState { name: name.to_owned(), model, chosen, ready, state, hint }
}

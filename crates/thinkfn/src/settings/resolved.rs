//! Every source of settings, read once for one call, and the models that they lead to.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use thinkfn_backends::{Access, Backend, Question, Reply, Request, at_hand, automatic, connect};
use thinkfn_core::retry::Retries;

use super::Settings;
use super::sources::Files;
use crate::{Client, Error, ErrorKind, Price, Result, Secret, Usage};

const STATE_FOLDER: &str = ".thinkfn";
const DEFAULT_KEEP_WARM: Duration = Duration::from_secs(60);
const DEFAULT_RETRIES: u32 = 2;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Resolved<'a> {
    pub(crate) client: &'a Client,
    call: &'a Settings,
    environment: Settings,
    files: Arc<Files>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Origin<'a> {
    Call,
    Client,
    Environment,
    Project(&'a Path),
    User(&'a Path),
}

/// A model, and how to reach it.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) name: Arc<str>,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) is_built_in: bool,
    pub(crate) model: Option<String>,
    pub(crate) api_key: Option<Secret>,
    /// The price that the user gave for the model.
    price: Option<Price>,
}

impl Route {
    /// What a reply used: at the user's price, or else as the back end says, or else at the list price.
    pub(crate) fn usage(&self, reply: &Reply) -> Usage {
        let cost = |price: Option<Price>| Some(price?.cost(reply.tokens?));
        let listed = || Price::listed(reply.model.as_ref().or(self.model.as_ref())?, reply.tokens?.input);
        Usage::of_reply(reply.tokens, cost(self.price).or(reply.usd).or_else(|| cost(listed())))
    }
}

impl<'a> Resolved<'a> {
    pub(crate) fn new(client: &'a Client, call: &'a Settings) -> Result<Self> {
        let surroundings = client.surroundings();
        Ok(Self { client, call, environment: surroundings.settings()?, files: surroundings.files()? })
    }

    /// The sources, strongest first.
    pub(crate) fn layers(&self) -> impl Iterator<Item = (Origin<'_>, &Settings)> + Clone {
        [(Origin::Call, self.call), (Origin::Client, self.client.settings()), (Origin::Environment, &self.environment)]
            .into_iter()
            .chain(self.files.project.as_ref().map(|(path, settings)| (Origin::Project(path), settings)))
            .chain(self.files.user.as_ref().map(|(path, settings)| (Origin::User(path), settings)))
    }

    pub(crate) fn get<T>(&self, setting: impl Fn(&Settings) -> &Option<T>) -> Option<&T> {
        self.layers().find_map(|(_, settings)| setting(settings).as_ref())
    }

    /// An empty one counts as unset.
    pub(crate) fn path(&self, setting: impl Fn(&Settings) -> &Option<PathBuf>) -> Option<&PathBuf> {
        self.layers().find_map(|(_, settings)| setting(settings).as_ref().filter(|path| !path.as_os_str().is_empty()))
    }

    pub(crate) fn retries(&self) -> u32 {
        self.get(|settings| &settings.retries).copied().unwrap_or(DEFAULT_RETRIES)
    }

    fn timeout(&self) -> Duration {
        self.get(|settings| &settings.timeout).copied().unwrap_or(DEFAULT_TIMEOUT)
    }

    fn keep_warm(&self) -> Duration {
        self.get(|settings| &settings.keep_warm).copied().unwrap_or(DEFAULT_KEEP_WARM)
    }

    /// The program's own opening for the system prompt.
    pub(crate) fn opening(&self) -> Option<&str> {
        self.get(|settings| &settings.system).map(|opening| opening.trim()).filter(|opening| !opening.is_empty())
    }

    /// The folder of the store.
    pub(crate) fn state_folder(&self) -> PathBuf {
        let under = |folder: Option<&Path>, path: &Path| folder.unwrap_or(Path::new("")).join(path);
        match self.get(|settings| &settings.cache_dir) {
            Some(chosen) => under(self.files.current_folder(), chosen),
            None => under(self.files.project_folder(), Path::new(STATE_FOLDER)),
        }
    }

    /// A request with these settings, and this prompt.
    pub(crate) fn request(&self, route: &Route, question: &Arc<Question>, system: String, prompt: String) -> Request {
        Request {
            question: question.clone(),
            opening: self.opening().map(str::to_owned),
            system,
            prompt,
            schema: None,
            attempt: 1,
            model: route.model.clone(),
            api_key: route.api_key.clone(),
            effort: self.get(|settings| &settings.effort).copied(),
            temperature: self.get(|settings| &settings.temperature).copied(),
            max_tokens: self.get(|settings| &settings.max_tokens).map(|limit| limit.0),
            timeout: self.timeout(),
            keep_warm: self.keep_warm(),
            chat: None,
        }
    }

    pub(crate) fn transport_retries(&self, has_fallback: bool) -> Retries {
        Retries::new(self.get(|settings| &settings.transport_retries).copied(), has_fallback)
    }

    /// The models to try, in order.
    pub(crate) fn routes(&self) -> Result<Vec<Route>> {
        if let Some(fake) = self.client.fake() {
            let name = "fake".into();
            return Ok(vec![Route {
                name,
                backend: fake.clone(),
                is_built_in: false,
                model: None,
                api_key: None,
                price: None,
            }]);
        }
        let chosen = self.get(|settings| &settings.backend).map(String::as_str).or_else(|| self.automatic());
        // A model that was named beside one back end means nothing to another.
        let fitting =
            self.layers().filter(|(_, settings)| settings.backend.as_deref().is_none_or(|own| Some(own) == chosen));
        let Some(models) = fitting.into_iter().find_map(|(_, settings)| settings.model.as_ref()) else {
            return Ok(vec![self.route(chosen.ok_or_else(|| self.no_backend())?, None)?]);
        };
        let route = |model: &String| match model.split_once(':').filter(|(name, _)| self.client.has_backend(name)) {
            Some((name, model)) => self.route(name, Some(model).filter(|model| !model.is_empty())),
            None => self.route(chosen.ok_or_else(|| self.no_backend())?, Some(model)),
        };
        models.iter().map(route).collect()
    }

    pub(crate) fn route(&self, name: &str, model: Option<&str>) -> Result<Route> {
        let (api_key, is_spare) = self.entrusted(name, |settings| &settings.api_key).unzip();
        let is_spare = is_spare == Some(true) && self.automatic() != Some(name);
        let access = Access {
            api_key: api_key.filter(|_| !is_spare),
            spare_key: api_key.filter(|_| is_spare),
            base_url: self.entrusted(name, |settings| &settings.base_url).map(|(address, _)| address.0.as_str()),
            environment: self.client.surroundings(),
        };
        let (backend, is_built_in) = match (!self.client.has_own_backend(name)).then(|| connect(name, access)).flatten()
        {
            Some(backend) => (backend?, true),
            None => (self.client.backend(name)?, false),
        };
        let model = model.or(backend.default_model()).map(str::to_owned);
        let price = self.layers().find_map(|(_, settings)| settings.prices.as_ref()?.get(model.as_ref()?)).copied();
        Ok(Route { name: name.into(), backend, is_built_in, model, api_key: api_key.cloned(), price })
    }

    fn automatic(&self) -> Option<&'static str> {
        automatic(self.get(|settings| &settings.api_key).is_some(), self.client.surroundings())
    }

    /// A key or an address, only if it may be meant for the back end called `name`: the one named beside it or in a weaker
    /// source, or else the one that would be used were there no project file. So nothing that a fallback or a cloned
    /// project chooses can send a key to another provider. With it comes whether only this call says that it is meant.
    fn entrusted<T>(&self, name: &str, setting: impl Fn(&Settings) -> &Option<T>) -> Option<(&T, bool)> {
        let trusted =
            self.layers().filter(|(origin, _)| !matches!(origin, Origin::Project(_))).map(|(_, settings)| settings);
        let named_from = |position| trusted.clone().skip(position).find_map(|settings| settings.backend.as_deref());
        trusted.clone().enumerate().find_map(|(position, settings)| {
            let (value, owner) = (setting(settings).as_ref()?, named_from(position).or_else(|| named_from(1)));
            (owner.or_else(|| named_from(0)).or_else(|| self.automatic()) == Some(name))
                .then_some((value, owner.is_none()))
        })
    }

    fn no_backend(&self) -> Error {
        let at_hand = at_hand(self.client.surroundings());
        let lines: String =
            at_hand.iter().map(|(name, sign)| format!("\n  export THINKFN_BACKEND={name}  # {sign}")).collect();
        let others = if at_hand.is_empty() {
            "; `thinkfn doctor` lists the other back ends"
        } else {
            ", or use what this machine has:"
        };
        Error::new(ErrorKind::Config, "no back end is set, and there is no API key to choose one by")
            .with_hint(format!("set ANTHROPIC_API_KEY or OPENAI_API_KEY{others}{lines}"))
    }
}

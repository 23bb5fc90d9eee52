//! Settings: what they are, where they come from, and how they come together for one call.

mod kinds;
mod resolved;
mod sources;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use thinkfn_core::json::Value;

use self::kinds::{Address, Positive, Setting};
pub(crate) use self::resolved::{Origin, Resolved, Route};
pub(crate) use self::sources::Surroundings;
pub use self::sources::{is_on, own_variable, parse_settings_file};
use crate::{Effort, Error, ErrorKind, Price, Result, Secret};

/// Longer than anyone means to wait, and short enough to add to the time of day.
const MAX_TIMEOUT: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// Declares each setting once: its field, its builder on [`Settings`], and its name for text and files.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $kind:ty = $variable:literal, $argument:ty => $convert:expr;)*) => {
        /// Choices for calls. Each that is left unset is taken from the next source: the call, the client, the
        /// environment, the project's `thinkfn.toml`, then the user's.
        #[derive(Clone, Debug, Default)]
        pub struct Settings {
            $(pub(crate) $name: Option<$kind>,)*
        }

        impl Settings {
            /// Each setting's name, and its environment variable after `THINKFN_`.
            const NAMES: &[(&str, &str)] = &[$((stringify!($name), $variable),)*];

            $($(#[$doc])*
            pub fn $name(mut self, $name: $argument) -> Self {
                self.$name = Some($convert);
                self
            })*

            /// These settings, with `lower`'s wherever one is unset.
            #[doc(hidden)]
            pub fn or(self, lower: &Self) -> Self {
                Self { $($name: self.$name.or_else(|| lower.$name.clone()),)* }
            }

            /// Sets one by its name, from text or JSON.
            #[doc(hidden)]
            pub fn set(&mut self, name: &str, value: &Value) -> Result<()> {
                let wrong = |wanted| Error::new(ErrorKind::Config, format!("`{name}` must be {wanted}"));
                match name {
                    $(stringify!($name) => self.$name = Some(Setting::read(value).map_err(wrong)?),)*
                    _ => {
                        let names: Vec<_> = Self::NAMES.iter().map(|(name, _)| *name).collect();
                        return Err(Error::new(ErrorKind::Config, format!("there is no setting called `{name}`"))
                            .with_hint(format!("the settings are {}", names.join(", "))));
                    }
                }
                Ok(())
            }

            /// Those that are set, as a person should see them.
            pub(crate) fn shown(&self) -> impl Iterator<Item = (&'static str, String)> {
                [$(self.$name.as_ref().map(|value| (stringify!($name), value.show())),)*].into_iter().flatten()
            }
        }
    };
}

settings! {
    /// The back end, by name. Without one, it is `anthropic` or `openai` if that API's key is at hand.
    backend: String = "BACKEND", impl Into<String> => backend.into();
    /// The model. Written `backend:model`, it brings its own back end.
    model: Vec<String> = "MODEL", impl Into<String> => vec![model.into()];
    /// The key, in place of the back end's own environment variable.
    api_key: Secret = "API_KEY", impl Into<Secret> => api_key.into();
    /// The server's address, in place of the back end's own.
    base_url: Address = "BASE_URL", impl Into<String> => Address(base_url.into());
    /// The opening of the system prompt.
    system: String = "SYSTEM", impl Into<String> => system.into();
    /// How hard the model should think.
    effort: Effort = "EFFORT", Effort => effort;
    /// How freely the model picks its words, from 0 to 2. Anthropic, Claude Code, Codex and Jev have no such setting.
    temperature: f64 = "TEMPERATURE", f64 => temperature;
    /// The most tokens that a reply may take, reasoning included.
    max_tokens: Positive = "MAX_TOKENS", u32 => Positive(max_tokens);
    /// The longest that a model may go without making progress; 300 seconds by default.
    timeout: Duration = "TIMEOUT", Duration => timeout.min(MAX_TIMEOUT);
    /// How many times to ask again after a reply that doesn't fit; 2 by default.
    retries: u32 = "RETRIES", u32 => retries;
    /// How many times to send a request again after an outage. By default that depends on the failure.
    transport_retries: u32 = "TRANSPORT_RETRIES", u32 => transport_retries;
    /// Whether to have the provider enforce the type, as well as describing it in the prompt; on by default.
    native_schema: bool = "NATIVE_SCHEMA", bool => native_schema;
    /// How long an idle `claude` or `codex` process is kept for the next call; 60 seconds by default.
    keep_warm: Duration = "KEEP_WARM", Duration => keep_warm.min(MAX_TIMEOUT);
    /// A file to which each call appends a line of JSON.
    trace: PathBuf = "TRACE", impl Into<PathBuf> => trace.into();
    /// Whether the trace leaves out all that was asked and answered; off by default.
    redact_trace: bool = "REDACT_TRACE", bool => redact_trace;
    /// Whether to keep answers, and give them again for the same call; off by default.
    cache: bool = "CACHE", bool => cache;
    /// How long a cached answer is good for; for ever by default.
    cache_ttl: Duration = "CACHE_TTL", Duration => cache_ttl;
    /// The folder of the store, which holds the cache and durable jobs; `.thinkfn` in the project by default.
    cache_dir: PathBuf = "CACHE_DIR", impl Into<PathBuf> => cache_dir.into();
    /// The folder of agents' memories and records; `agents` in the store's folder by default.
    agents_dir: PathBuf = "AGENTS_DIR", impl Into<PathBuf> => agents_dir.into();
    /// A folder of recorded answers, from which calls are replayed with no model.
    recordings: PathBuf = "RECORDINGS", impl Into<PathBuf> => recordings.into();
    /// Which answers to ask a model for, and save among the recordings; none by default.
    record: Record = "RECORD", Record => record;
    /// Prices by model, which win over the built-in ones.
    prices: BTreeMap<String, Price> = "PRICES", impl IntoIterator<Item = (impl Into<String>, Price)>
        => prices.into_iter().map(|(model, price)| (model.into(), price)).collect();
}

impl Settings {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// As `or`, but a model that `weaker` names for another back end is left out.
    #[doc(hidden)]
    pub fn over(self, weaker: &Self) -> Self {
        let is_other = self.backend.is_some() && self.backend != weaker.backend;
        self.or(&Self { model: weaker.model.clone().filter(|_| !is_other), ..weaker.clone() })
    }

    /// Models to try in turn: the next takes over after an outage, or when the answers stay invalid.
    pub fn models(mut self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.model = Some(models.into_iter().map(Into::into).collect()).filter(|models: &Vec<_>| !models.is_empty());
        self
    }
}

/// Which answers to record.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Record {
    /// None: a call that has no recording fails.
    Nothing,
    /// Those that the recordings lack.
    Missing,
    /// All of them, afresh.
    All,
}

//! Settings: what they are, where they come from, and how they come together for one call.

mod resolved;
mod sources;

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use thinkfn_core::json::Value;

pub(crate) use self::resolved::{Origin, Resolved, Route};
pub(crate) use self::sources::Surroundings;
pub use self::sources::variable;
use crate::{Effort, Error, ErrorKind, Result, Secret};

/// Longer than anyone means to wait, and short enough to add to the time of day.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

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
            pub(crate) fn or(self, lower: &Self) -> Self {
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
    /// A file to which each call appends a line of JSON.
    trace: PathBuf = "TRACE", impl Into<PathBuf> => trace.into();
}

impl Settings {
    /// Nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Models to try in turn: the next takes over after an outage, or when the answers stay invalid.
    pub fn models(mut self, models: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.model = Some(models.into_iter().map(Into::into).collect()).filter(|models: &Vec<_>| !models.is_empty());
        self
    }
}

/// A URL, which may hold a password.
#[derive(Clone)]
pub(crate) struct Address(pub(crate) String);

impl std::fmt::Debug for Address {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let without_query = self.0.split('?').next().unwrap_or_default();
        out.write_str(without_query.rsplit('@').next().unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Positive(pub(crate) u32);

/// The type of a setting.
trait Setting: Sized + std::fmt::Debug {
    /// The value, or else what it should have been.
    fn read(value: &Value) -> Result<Self, &'static str>;

    fn show(&self) -> String {
        format!("{self:?}")
    }
}

fn parsed<T: FromStr>(value: &Value) -> Option<T> {
    value.to_text().trim().parse().ok()
}

impl Setting for String {
    fn read(value: &Value) -> Result<Self, &'static str> {
        value.as_str().map(str::to_owned).ok_or("text")
    }

    fn show(&self) -> String {
        self.clone()
    }
}

impl Setting for Vec<String> {
    fn read(value: &Value) -> Result<Self, &'static str> {
        let listed = match value.as_str() {
            Some(text) => Some(text.split(',').collect()),
            None => value.items().iter().map(Value::as_str).collect::<Option<Vec<_>>>(),
        };
        let names = listed.filter(|names| !names.is_empty() && names.iter().all(|name| !name.trim().is_empty()));
        names.map(|names| names.iter().map(|name| name.trim().to_owned()).collect()).ok_or("a name or a list of names")
    }

    fn show(&self) -> String {
        self.join(", ")
    }
}

impl Setting for Secret {
    fn read(value: &Value) -> Result<Self, &'static str> {
        String::read(value).map(Self::from)
    }
}

impl Setting for Address {
    fn read(value: &Value) -> Result<Self, &'static str> {
        String::read(value).map(Self)
    }
}

impl Setting for PathBuf {
    fn read(value: &Value) -> Result<Self, &'static str> {
        let path = value.as_str().ok_or("a path")?;
        Ok(path.strip_prefix("~/").zip(std::env::home_dir()).map_or(path.into(), |(inside, home)| home.join(inside)))
    }

    fn show(&self) -> String {
        self.display().to_string()
    }
}

impl Setting for Effort {
    fn read(value: &Value) -> Result<Self, &'static str> {
        parsed(value).ok_or("none, minimal, low, medium, high, xhigh or max")
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Setting for u32 {
    fn read(value: &Value) -> Result<Self, &'static str> {
        parsed(value).ok_or("a whole number, 0 or more")
    }
}

impl Setting for Positive {
    fn read(value: &Value) -> Result<Self, &'static str> {
        parsed(value).filter(|number| *number > 0).map(Self).ok_or("a whole number, 1 or more")
    }

    fn show(&self) -> String {
        self.0.to_string()
    }
}

impl Setting for Duration {
    fn read(value: &Value) -> Result<Self, &'static str> {
        let seconds = parsed(value).filter(|seconds: &f64| *seconds > 0.0).ok_or("a number of seconds above 0")?;
        Ok(Self::from_secs_f64(seconds.min(MAX_TIMEOUT.as_secs_f64())))
    }
}

impl Setting for bool {
    fn read(value: &Value) -> Result<Self, &'static str> {
        match value.to_text().trim().to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" => Ok(false),
            _ => Err("true or false"),
        }
    }
}

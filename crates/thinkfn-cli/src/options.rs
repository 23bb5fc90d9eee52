//! The options that several commands share.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::{Shape, type_syntax};
use thinkfn::{Client, Settings};

use crate::failure::{Failure, Outcome};
use crate::text;

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(crate) struct ModelOptions {
    /// The back end; `thinkfn doctor` lists them.
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// The model, or several with commas between, to try in turn.
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// The opening of the system prompt.
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// How hard the model should think: none, minimal, low, medium, high, xhigh or max.
    #[arg(long, value_name = "LEVEL")]
    effort: Option<String>,
    /// How freely the model picks its words, from 0 to 2, where the back end has that.
    #[arg(long, value_name = "NUMBER")]
    temperature: Option<String>,
    /// The most tokens that a reply may take.
    #[arg(long, value_name = "N")]
    max_tokens: Option<String>,
    /// The longest that the model may go without making progress [default: 300].
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<String>,
    /// How many times to ask again after a reply that doesn't fit [default: 2].
    #[arg(long, value_name = "N")]
    retries: Option<String>,
    /// Keep answers, and give them again for the same call.
    #[arg(long, num_args = 0, default_missing_value = "true")]
    cache: Option<String>,
    /// Append a line of JSON about each call to this file.
    #[arg(long, value_name = "FILE")]
    trace: Option<String>,
}

impl ModelOptions {
    pub(crate) fn settings(&self) -> Outcome<Settings> {
        let given = [
            ("backend", &self.backend),
            ("model", &self.model),
            ("system", &self.system),
            ("effort", &self.effort),
            ("temperature", &self.temperature),
            ("max_tokens", &self.max_tokens),
            ("timeout", &self.timeout),
            ("retries", &self.retries),
            ("cache", &self.cache),
            ("trace", &self.trace),
        ];
        let mut settings = Settings::new();
        for (name, text) in given.into_iter().filter_map(|(name, text)| Some((name, text.as_deref()?))) {
            settings.set(name, &Value::from(text)).map_err(Failure::Usage)?;
        }
        self.backend.iter().try_for_each(|name| Client::current().require_backend(name)).map_err(Failure::Usage)?;
        Ok(settings)
    }
}

#[derive(Args)]
pub(crate) struct ReturnsOption {
    /// The type of the answer: int, 1..5, list[str], bug|billing|other, {name: str, due?: date} or @schema.json.
    #[arg(long, short, value_name = "TYPE", default_value = "str", allow_hyphen_values = true)]
    returns: String,
}

impl ReturnsOption {
    pub(crate) fn shape(&self) -> Outcome<Arc<Shape>> {
        Ok(Arc::new(match self.returns.strip_prefix('@').map(Path::new) {
            Some(path) => Shape::from_json(&text::decode(&text::read(path)?, path)?)?,
            None => Shape::compile(type_syntax::parse(&self.returns)?)?,
        }))
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];
    let (number, unit) =
        units.into_iter().find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit))).unwrap_or((text, 1.0));
    let time = number.parse::<f64>().ok().and_then(|number| Duration::try_from_secs_f64(number * unit).ok());
    time.ok_or("write a time such as 45s, 90m, 12h or 30d")
}

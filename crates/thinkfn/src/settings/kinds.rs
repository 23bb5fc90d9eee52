//! The types of settings, and how each is read from text or JSON.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use thinkfn_core::json::Value;

use super::{MAX_TIMEOUT, Record};
use crate::{Effort, Price, Secret};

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
pub(super) trait Setting: Sized + std::fmt::Debug {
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

impl Setting for f64 {
    fn read(value: &Value) -> Result<Self, &'static str> {
        parsed(value).filter(|number| (0.0..=2.0).contains(number)).ok_or("a number from 0 to 2")
    }
}

impl Setting for PathBuf {
    fn read(value: &Value) -> Result<Self, &'static str> {
        value.as_str().map(thinkfn_backends::expand_home).ok_or("a path")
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

impl Setting for Record {
    fn read(value: &Value) -> Result<Self, &'static str> {
        match (value.to_text().trim().to_lowercase().as_str(), bool::read(value)) {
            ("missing", _) => Ok(Self::Missing),
            ("all", _) | (_, Ok(true)) => Ok(Self::All),
            (_, Ok(false)) => Ok(Self::Nothing),
            _ => Err("1 to record every answer, `missing` to record only those that are missing, or 0"),
        }
    }
}

impl Setting for BTreeMap<String, Price> {
    fn read(value: &Value) -> Result<Self, &'static str> {
        let is_sound = |price: &Price| {
            [Some(price.input), Some(price.output), price.cache_read, price.cache_write]
                .into_iter()
                .flatten()
                .all(|usd| usd >= 0.0)
        };
        let prices = serde_json::from_str::<Self>(&value.to_text()).ok().filter(|prices| prices.values().all(is_sound));
        prices.ok_or(r#"dollars for a million tokens by model, as in {"my-model": {"input": 2, "output": 10}}"#)
    }

    fn show(&self) -> String {
        self.keys().cloned().collect::<Vec<_>>().join(", ")
    }
}

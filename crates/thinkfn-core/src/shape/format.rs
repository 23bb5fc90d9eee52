//! The string formats that are checked here. Others reach the model as words, and the front end checks them.

use std::sync::OnceLock;

use fancy_regex::Regex;

#[derive(Debug)]
pub(super) struct Format {
    pub(super) name: &'static str,
    pub(super) phrase: &'static str,
    /// Written with `[0-9]` and anchors, which every provider's grammar accepts.
    pub(super) pattern: &'static str,
    compiled: OnceLock<Option<Regex>>,
}

macro_rules! pattern {
    ($($part:tt)*) => { concat!("^", $(part!($part),)* "$") };
}

macro_rules! part {
    (date) => {
        "[0-9]{4}-[0-9]{2}-[0-9]{2}"
    };
    (time) => {
        "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,9})?"
    };
    // Python keeps microseconds, and needs no seconds.
    (short_time) => {
        "([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,6})?)?"
    };
    (offset) => {
        "(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])"
    };
    ($text:literal) => {
        $text
    };
}

const fn format(name: &'static str, phrase: &'static str, pattern: &'static str) -> Format {
    Format { name, phrase, pattern, compiled: OnceLock::new() }
}

static FORMATS: [Format; 8] = [
    format("date", "a date written YYYY-MM-DD", pattern!(date)),
    format(
        "date-time",
        "a date and time with its UTC offset, written YYYY-MM-DDTHH:MM:SS+HH:MM",
        pattern!(date "T" time offset),
    ),
    format(
        "partial-date-time",
        "a date and time with no UTC offset, written YYYY-MM-DDTHH:MM:SS",
        pattern!(date "T" time),
    ),
    format(
        "iso-date-time",
        "a date and time written YYYY-MM-DDTHH:MM:SS, then its UTC offset only if that is known",
        pattern!(date "[T ]" short_time offset "?"),
    ),
    format("time", "a time with its UTC offset, written HH:MM:SS+HH:MM", pattern!(time offset)),
    format("partial-time", "a time with no UTC offset, written HH:MM:SS", pattern!(time)),
    format(
        "iso-time",
        "a time written HH:MM:SS, then its UTC offset only if that is known",
        pattern!(short_time offset "?"),
    ),
    format("uuid", "a UUID", pattern!("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")),
];

impl Format {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name == name)
    }

    /// Whether JSON Schema defines the name, so that providers know it.
    pub(super) fn is_standard(&self) -> bool {
        matches!(self.name, "date" | "date-time" | "time" | "uuid")
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let regex = self.compiled.get_or_init(|| Regex::new(self.pattern).ok());
        regex.as_ref().is_some_and(|regex| regex.is_match(text).unwrap_or(false))
            && (!self.pattern[1..].starts_with(part!(date))
                || text[.."YYYY-MM-DD".len()].parse::<jiff::civil::Date>().is_ok())
    }
}

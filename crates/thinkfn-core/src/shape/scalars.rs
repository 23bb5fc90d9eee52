//! Fitting one scalar to its type. A conversion may change how a value is written, never what it is.

use super::keys::same_name;
use super::{Kind, Label, Text};
use crate::json::{Number, Value};

/// How well a value fitted.
pub(super) struct Fit {
    pub(super) converted: bool,
    /// A narrower type would suit it better, as with `3` for a float.
    pub(super) wide: bool,
}

impl Fit {
    const EXACT: Self = Self::converted_if(false);
    const CONVERTED: Self = Self::converted_if(true);

    const fn converted_if(converted: bool) -> Self {
        Self { converted, wide: false }
    }
}

/// The value as `kind` has it; none if it doesn't fit, or if `kind` is not a scalar.
pub(super) fn fit(kind: &Kind, value: &Value) -> Option<(Value, Fit)> {
    let word = value.as_str().map(str::trim);
    let is_word =
        |options: &[&str]| word.is_some_and(|word| options.iter().any(|option| word.eq_ignore_ascii_case(option)));
    let number = || value.as_number().cloned().or_else(|| Number::parse(word?));
    match (kind, value) {
        (Kind::Null, Value::Null) | (Kind::Bool, Value::Bool(_)) => Some((value.clone(), Fit::EXACT)),
        (Kind::Null, _) if is_word(&["null"]) => Some((Value::Null, Fit::CONVERTED)),
        (Kind::Bool, _) if is_word(&["true", "yes"]) => Some((Value::Bool(true), Fit::CONVERTED)),
        (Kind::Bool, _) if is_word(&["false", "no"]) => Some((Value::Bool(false), Fit::CONVERTED)),
        (Kind::Integer(range), _) => {
            let written = number().filter(|number| !number.may_be_grouped_thousands())?;
            let integer = written.to_plain_integer().filter(|integer| range.contains(integer))?;
            Some((Value::Number(integer), Fit::converted_if(word.is_some() || !written.is_plain_integer())))
        }
        (Kind::Float { range, single }, _) => {
            let written = number().filter(|number| range.contains(number))?;
            let float = written.to_float_text().filter(|float| !single || (float.to_float() as f32).is_finite())?;
            Some((Value::Number(float), Fit { converted: word.is_some(), wide: written.is_plain_integer() }))
        }
        (Kind::Decimal(range), _) => {
            let decimal = number().filter(|number| range.contains(number))?;
            Some((decimal.as_str().into(), Fit::converted_if(word.is_none())))
        }
        (Kind::String(text), Value::String(string)) => text.admits(string).then(|| (value.clone(), Fit::EXACT)),
        (Kind::Labels(labels), _) => label(labels, value),
        _ => None,
    }
}

impl Text {
    fn admits(&self, string: &str) -> bool {
        self.length.contains(|| string.chars().count())
            && self.format.is_none_or(|format| format.matches(string))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(string).unwrap_or(false))
    }
}

/// The label that `value` is, or else the only one that it spells as a whole.
fn label(labels: &[Label], value: &Value) -> Option<(Value, Fit)> {
    if labels.iter().any(|label| label.value == *value) {
        return Some((value.clone(), Fit::EXACT));
    }
    if matches!(value, Value::Null | Value::Array(_) | Value::Object(_)) {
        return None;
    }
    let written = value.to_text();
    let written = written.trim();
    let number = Number::parse(written).map(|number| number.exact());
    let spells = |label: &&Label| {
        let by_value = match &label.value {
            Value::Number(own) => number.as_ref().is_some_and(|number| *number == own.exact()),
            own => same_words(&own.to_text(), written),
        };
        by_value || label.name.as_ref().is_some_and(|name| same_words(name, written))
    };
    let mut spelled = labels.iter().filter(spells);
    let only = spelled.next().filter(|_| spelled.next().is_none())?;
    Some((only.value.clone(), Fit::CONVERTED))
}

/// Like `In Progress` and `in_progress`. Separators count next to anything but a letter: `A-` is not `A`, nor is
/// `1-2` `12`.
fn same_words(one: &str, other: &str) -> bool {
    let is_words =
        |text: &str| text.split(['_', '-', ' ']).all(|word| !word.is_empty() && word.chars().all(char::is_alphabetic));
    let word_count = |text: &str| text.split(['_', '-', ' ']).count();
    one.to_lowercase() == other.to_lowercase()
        || (is_words(one) && is_words(other) && word_count(one) == word_count(other) && same_name(one, other))
}

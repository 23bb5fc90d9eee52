use std::fmt;

use bigdecimal::BigDecimal;
use compact_str::{CompactString, ToCompactString, format_compact};

/// Python refuses to convert integers of more than 4,300 digits.
const MAX_LENGTH: usize = 4000;
/// Comparing two decimals writes their exponents out as digits, so an exponent is kept to four.
const MAX_EXPONENT_DIGITS: usize = 4;
/// Past this, `1e40` is more likely a rounded figure than an exact integer.
const MAX_DIGITS_FROM_EXPONENT: i64 = 20;

/// The text of a JSON number.
#[derive(Clone, Debug, PartialEq)]
pub struct Number(CompactString);

impl Number {
    /// `text`, if all of it is a JSON number of a size that we handle.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let whole_digits = unsigned.bytes().take_while(u8::is_ascii_digit).count();
        let (whole, rest) = unsigned.split_at(whole_digits);
        let (fraction, exponent) =
            if rest.is_empty() { None } else { rest.split_once(['e', 'E']) }.unwrap_or((rest, "0"));
        let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        let valid = text.len() <= MAX_LENGTH
            && (whole == "0" || whole.starts_with(|first| first != '0'))
            && (fraction.is_empty() || fraction.strip_prefix('.').is_some_and(digits))
            && digits(exponent)
            && exponent.len() <= MAX_EXPONENT_DIGITS;
        valid.then(|| Self(text.into()))
    }

    /// Any integer of up to 128 bits.
    pub fn from_integer(integer: impl Into<i128>) -> Self {
        Self(integer.into().to_compact_string())
    }

    /// A finite float, in the fewest digits that read back as it.
    pub(crate) fn from_float(float: f64) -> Option<Self> {
        float.is_finite().then(|| Self(format_compact!("{float:?}")))
    }

    /// The number as written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it is written with neither a point nor an exponent.
    pub fn is_plain_integer(&self) -> bool {
        !self.0.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E'))
    }

    /// The nearest float, which may be infinite.
    pub fn to_float(&self) -> f64 {
        self.0.parse().unwrap_or(f64::NAN)
    }

    pub(crate) fn exact(&self) -> BigDecimal {
        self.0.parse().unwrap_or_default()
    }

    /// The same value as a plain integer, if it is one.
    pub(crate) fn to_plain_integer(&self) -> Option<Self> {
        if self.0 == "-0" {
            return Some(Self::from_integer(0));
        }
        if self.is_plain_integer() {
            return Some(self.clone());
        }
        let exact = self.exact();
        let too_vague = self.0.contains(['e', 'E']) && exact.order_of_magnitude() >= MAX_DIGITS_FROM_EXPONENT;
        (!too_vague && exact.is_integer()).then(|| Self(exact.with_scale(0).to_plain_string().into()))
    }

    /// The same value written as a float, unless a float would overflow, vanish or change an integer's digits.
    pub(crate) fn to_float_text(&self) -> Option<Self> {
        let float = self.to_float();
        if self.is_plain_integer() {
            let nearest = Self::from_float(float)?;
            let survives = self.0.len() <= f64::DIGITS as usize || nearest.exact() == self.exact();
            return survives.then_some(nearest);
        }
        let vanished = float == 0.0 && self.exact() != BigDecimal::default();
        (float.is_finite() && !vanished).then(|| self.clone())
    }

    /// Whether this is like `12.000`, which much of Europe reads as twelve thousand.
    pub(crate) fn may_be_grouped_thousands(&self) -> bool {
        let whole = self.0.trim_start_matches('-').strip_suffix(".000");
        whole.is_some_and(|whole| whole.len() <= 3 && whole != "0")
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

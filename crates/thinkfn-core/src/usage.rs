//! Tokens, and what they cost.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::text::count;

/// The tokens of one or more replies.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Tokens {
    /// The whole prompt, cached parts included.
    #[serde(rename = "input_tokens")]
    pub input: u64,
    /// The part of the prompt that was read from the provider's cache.
    #[serde(rename = "cache_read_tokens")]
    pub cache_read: u64,
    /// The part of the prompt that was written to the provider's cache.
    #[serde(rename = "cache_write_tokens")]
    pub cache_write: u64,
    /// The reply, reasoning included.
    #[serde(rename = "output_tokens")]
    pub output: u64,
}

impl Tokens {
    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

/// What a call, or many, used.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// Requests sent, failed ones included.
    pub requests: u64,
    /// Tokens, as the provider counted them.
    #[serde(flatten)]
    pub tokens: Tokens,
    /// US dollars; none if any reply's price or token count is unknown.
    pub usd: Option<f64>,
}

impl Usage {
    /// One request that got a reply. `tokens` is none where the back end doesn't report them.
    pub fn of_reply(tokens: Option<Tokens>, usd: Option<f64>) -> Self {
        Self { requests: 1, tokens: tokens.unwrap_or_default(), usd }
    }

    /// One request that failed, for which providers don't charge.
    pub fn of_failure() -> Self {
        Self { requests: 1, ..Self::default() }
    }
}

/// "3 requests, 1200 tokens, $0.0042".
impl fmt::Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}, {}, ",
            count(self.requests, "request", "requests"),
            count(self.tokens.total(), "token", "tokens")
        )?;
        match self.usd {
            Some(usd) if usd > 0.0 && usd < 1.0 => write!(out, "${:.4}", usd.max(0.0001)),
            Some(usd) => write!(out, "${usd:.2}"),
            None => out.write_str("cost unknown"),
        }
    }
}

impl Default for Usage {
    fn default() -> Self {
        Self { requests: 0, tokens: Tokens::default(), usd: Some(0.0) }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let (tokens, more) = (&mut self.tokens, other.tokens);
        tokens.input = tokens.input.saturating_add(more.input);
        tokens.cache_read = tokens.cache_read.saturating_add(more.cache_read);
        tokens.cache_write = tokens.cache_write.saturating_add(more.cache_write);
        tokens.output = tokens.output.saturating_add(more.output);
        self.requests += other.requests;
        self.usd = self.usd.zip(other.usd).map(|(own, other)| own + other);
    }
}

/// A model's price, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Prompt tokens.
    pub input: f64,
    /// Reply tokens.
    pub output: f64,
    /// Prompt tokens read from the provider's cache; the same as `input` if not given.
    pub cache_read: Option<f64>,
    /// Prompt tokens written to the provider's cache; the same as `input` if not given.
    pub cache_write: Option<f64>,
}

/// Above this many prompt tokens, the input and output prices are multiplied by these.
type LongPrompt = Option<(u64, f64, f64)>;

const OPENAI_LONG: LongPrompt = Some((272_000, 2.0, 1.5));

/// Models, input, cache read, output, the cache write's multiple of input, and long prompts.
type Listed = (&'static [&'static str], f64, f64, f64, f64, LongPrompt);

/// As of January 2027.
#[rustfmt::skip]
const LIST_PRICES: &[Listed] = &[
    (&["claude-opus-5-6", "claude-opus-5-5"], 4.0, 0.2, 20.0, 1.25, None),
    (&["claude-sonnet-5-6", "claude-sonnet-5-5"], 2.0, 0.1, 10.0, 1.25, None),
    (&["claude-haiku-5-5"], 0.1, 0.01, 0.5, 1.25, Some((100_000, 5.0, 5.0))),
    (&["claude-fable-5-2"], 8.0, 0.2, 40.0, 1.25, None),
    (&["claude-fable-5-1"], 10.0, 0.25, 50.0, 1.25, None),
    (&["claude-opus-5", "claude-opus-4-8", "claude-opus-4-7", "claude-opus-4-6"], 5.0, 0.5, 25.0, 1.25, None),
    (&["claude-sonnet-5"], 2.0, 0.2, 10.0, 1.25, None),
    (&["claude-sonnet-4-6"], 3.0, 0.3, 15.0, 1.25, None),
    (&["claude-haiku-4-5"], 1.0, 0.1, 5.0, 1.25, None),
    (&["gpt-6.3-astra", "gpt-6.2-astra"], 8.0, 0.4, 40.0, 1.25, OPENAI_LONG),
    (&["gpt-6-astra"], 10.0, 1.0, 50.0, 1.25, OPENAI_LONG),
    (&["gpt-6.2-sol", "gpt-6.1-sol"], 2.0, 0.1, 10.0, 1.25, OPENAI_LONG),
    (&["gpt-6.1-terra"], 1.0, 0.05, 5.0, 1.25, OPENAI_LONG),
    (&["gpt-6-sol"], 2.0, 0.2, 10.0, 1.25, OPENAI_LONG),
    (&["gpt-6-luna"], 0.1, 0.01, 0.5, 1.25, OPENAI_LONG),
    (&["gpt-5.6-sol"], 5.0, 0.5, 30.0, 1.25, OPENAI_LONG),
    (&["gpt-5.6-terra"], 2.0, 0.2, 12.0, 1.25, OPENAI_LONG),
    (&["gpt-5.6-luna"], 0.2, 0.02, 1.2, 1.25, OPENAI_LONG),
    (&["gpt-5.5"], 5.0, 0.5, 30.0, 1.0, OPENAI_LONG),
    (&["gpt-5.4"], 2.5, 0.25, 15.0, 1.0, OPENAI_LONG),
    (&["gpt-5.4-mini"], 0.75, 0.075, 4.5, 1.0, None),
    (&["gpt-5.4-nano"], 0.2, 0.02, 1.25, 1.0, None),
];

impl Price {
    /// A price with no separate rates for the provider's cache.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: None, cache_write: None }
    }

    /// The list price of `model`, or of a dated snapshot of it, for a prompt of this many tokens.
    pub fn listed(model: &str, prompt_tokens: u64) -> Option<Self> {
        let is_date =
            |suffix: &str| suffix.starts_with("-20") && suffix.bytes().filter(u8::is_ascii_digit).count() == 8;
        let names = |name: &&str| model.strip_prefix(name).is_some_and(|suffix| suffix.is_empty() || is_date(suffix));
        let &(_, input, cache_read, output, write_multiple, long) =
            LIST_PRICES.iter().find(|row| row.0.iter().any(names))?;
        let (_, on_input, on_output) = long.filter(|long| prompt_tokens > long.0).unwrap_or((0, 1.0, 1.0));
        Some(Self {
            input: input * on_input,
            output: output * on_output,
            cache_read: Some(cache_read * on_input),
            cache_write: Some(input * write_multiple * on_input),
        })
    }

    /// What these tokens cost, in US dollars.
    pub fn cost(&self, tokens: Tokens) -> f64 {
        let uncached = tokens.input.saturating_sub(tokens.cache_read.saturating_add(tokens.cache_write));
        let parts = [
            (uncached, self.input),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input)),
            (tokens.output, self.output),
        ];
        parts.iter().map(|(count, rate)| *count as f64 * rate).sum::<f64>() / 1e6
    }
}

//! From a model's reply to a checked value.
//!
//! Packaging and slips of syntax are read; anything with two readings is refused. Prose is never searched for a value,
//! and text after a value is refused, since it may take the value back. The only words that mean anything are those of
//! [`signals_failure`] and [`is_no_wrapper`], and they can only get a reply refused.

use crate::json::{self, Number, Syntax, Value};
use crate::shape::{Source, WRAPPER_KEY, is_no_wrapper, signals_failure};
use crate::{Framing, Problems, Shape};

/// The longest reply that is read: about thirty times what any model can write at once.
pub const MAX_REPLY_BYTES: usize = 16 << 20;

/// No label or scalar is longer, so longer text is not searched for one.
const MAX_BARE_BYTES: usize = 1000;

/// Each word of a lead-in is tried as an answer, so a longer one is sent back instead.
const MAX_LEAD_IN_BYTES: usize = 64 << 10;

const MAX_LEAD_IN_NUMBERS: usize = 16;
const MAX_COURTESY_WORDS: usize = 3;

const FENCES: [&str; 2] = ["```", "~~~"];
const REASONING_TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("<thinking>", "</thinking>")];
const MIXED_WITH_REASONING: &str = "reasoning is mixed with the answer";
const EMPHASIS: [(&str, &str); 9] =
    [("*", "*"), ("_", "_"), ("`", "`"), ("\"", "\""), ("'", "'"), ("“", "”"), ("‘", "’"), ("(", ")"), ("[", "]")];

impl Shape {
    /// The one value that `reply` gives, or everything that keeps it from giving one.
    pub fn read(&self, reply: &str, framing: Framing) -> Result<Value, Problems> {
        if reply.len() > MAX_REPLY_BYTES {
            return Err(Problems::one(format!("the reply is longer than {} MiB", MAX_REPLY_BYTES >> 20)));
        }
        let answer = after_reasoning(trim(reply))?;
        if answer.is_empty() {
            return Err(Problems::one("the reply holds no answer"));
        }
        if self.is_text() {
            return match REASONING_TAGS.iter().any(|tags| ends_unopened_reasoning(answer, *tags)) {
                true => Err(Problems::one(MIXED_WITH_REASONING)),
                false => self.check(&answer.into(), Source::Json, framing),
            };
        }
        let reader = Reader { shape: self, framing };
        reader.alone(answer).or_else(|problems| reader.after_lead_in(answer).unwrap_or(Err(problems)))
    }

    /// What a reply says so far, with no check at all; none while it says nothing yet.
    pub fn read_unfinished(&self, reply: &str) -> Option<Value> {
        let answer = after_reasoning(trim(reply)).ok()?;
        if REASONING_TAGS.iter().any(|(opening, _)| opening.starts_with(answer)) {
            return None;
        } else if self.is_text() {
            return Some(answer.into());
        }
        match json::parse_unfinished(&answer[answer.find(['{', '['])?..])? {
            Value::Object(mut members)
                if members.len() <= 1 && !self.claims_key(members.first().map_or("", |first| &first.0)) =>
            {
                members.pop().map(|(_, wrapped)| wrapped)
            }
            value => Some(value),
        }
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| {
        character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}')
    })
}

/// What follows any leading reasoning blocks.
pub(crate) fn after_reasoning(mut reply: &str) -> Result<&str, Problems> {
    while let Some((_, closing)) = REASONING_TAGS.iter().find(|(opening, _)| reply.starts_with(opening)) {
        reply = trim(reply.split_once(closing).ok_or_else(|| Problems::one("the reasoning never ends"))?.1);
    }
    let ends_its_line =
        |tags: &_| around_lone_closing(reply, *tags).is_some_and(|(_, after)| after.starts_with(['\n', '\r']));
    if REASONING_TAGS.iter().any(ends_its_line) { Err(Problems::one(MIXED_WITH_REASONING)) } else { Ok(reply) }
}

/// Some servers drop the opening tag, which leaves no sure way to know where the answer begins.
fn around_lone_closing<'a>(reply: &'a str, (opening, closing): (&str, &str)) -> Option<(&'a str, &'a str)> {
    reply.split_once(closing).filter(|(before, _)| !before.contains(opening))
}

/// Whether plain text has a lone closing tag that it doesn't just mention, as a word of a sentence or in quotes.
fn ends_unopened_reasoning(text: &str, tags: (&str, &str)) -> bool {
    around_lone_closing(text, tags).is_some_and(|(before, after)| {
        let is_word = before.strip_suffix(' ').is_some_and(|before| !before.ends_with(['.', '!', '?', '。']));
        let is_quoted =
            EMPHASIS.iter().any(|(opening, closing)| before.ends_with(opening) && after.starts_with(closing));
        !(is_word || is_quoted) || after.starts_with(char::is_alphanumeric)
    })
}

struct Reader<'a> {
    shape: &'a Shape,
    framing: Framing,
}

impl Reader<'_> {
    /// Reads text that is the answer and nothing else.
    fn alone(&self, text: &str) -> Result<Value, Problems> {
        let as_json = match json::parse(text, Syntax::Lenient) {
            Ok(value) => self.unwrapped(value),
            Err(error) if text.starts_with(['{', '[']) => Err(Problems::one(format!("the JSON is not valid: {error}"))),
            Err(_) => Err(Problems::one(
                "the reply is not just the value: send it once, as JSON, with nothing before or after",
            )),
        };
        match as_json {
            // Python's `None` or the label "none"? Only JSON's own spelling settles it.
            Ok(Value::Null) if text != "null" && self.bare(text).is_some_and(|word| word != Value::Null) => {
                Err(Problems::one(format!("{text} could be null or a label")))
            }
            Ok(value) => Ok(value),
            Err(problems) => self.emphasised(text).ok_or(problems),
        }
    }

    /// Checks a value, or else what it wraps under a single key.
    fn unwrapped(&self, mut value: Value) -> Result<Value, Problems> {
        if let Value::Object(members) = &mut value
            && let [(key, inner)] = &mut members[..]
            && self.framing.wrapped
            && key == WRAPPER_KEY
        {
            return self.shape.check_owned(std::mem::replace(inner, Value::Null), self.framing);
        }
        let check = |value| self.shape.check(value, Source::Json, self.framing);
        match value.members() {
            [(key, inner)] if !self.shape.claims_key(key) && !is_no_wrapper(key) && !is_schema(key, inner) => {
                check(&value).or_else(|problems| {
                    check(inner).map_err(|inside| if is_container(inner) { inside } else { problems })
                })
            }
            _ => self.shape.check_owned(value, self.framing),
        }
    }

    fn bare(&self, words: &str) -> Option<Value> {
        self.shape.check(&words.into(), Source::BareWords, self.framing).ok()
    }

    /// Reads `Yes.`, `**neutral**` or `` `[1, 2]` ``, taking off one layer at a time so that `etc.` can be a label.
    fn emphasised(&self, mut text: &str) -> Option<Value> {
        if let Some(code) = text.strip_prefix('`').and_then(|code| code.strip_suffix('`'))
            && code.starts_with(['{', '['])
        {
            return self.unwrapped(json::parse(code, Syntax::Lenient).ok()?).ok();
        }
        let (mut had_full_stop, is_bracketed) = (false, text.contains(['(', '[']));
        while text.len() <= MAX_BARE_BYTES {
            if let Some(value) = self.bare(text) {
                // Where a fraction is allowed, `3.` may be the start of `3.5`.
                let may_be_cut = had_full_stop && Number::parse(text).is_some_and(|number| number.is_plain_integer());
                // `(5)` is how accountants write -5, and `[5]` is a list or a footnote.
                let may_differ = is_bracketed && Number::parse(text).is_some();
                return (!may_differ && (!may_be_cut || value.to_text() == text)).then_some(value);
            }
            let unpaired =
                EMPHASIS.iter().find_map(|(opening, closing)| text.strip_prefix(opening)?.strip_suffix(closing));
            text = match unpaired {
                Some(inner) => inner.trim(),
                None if had_full_stop => break,
                None => {
                    had_full_stop = true;
                    text.strip_suffix(['.', '!', '。'])?
                }
            };
        }
        None
    }

    /// Reads a value that ends the reply, after words that introduce it and offer no other answer.
    fn after_lead_in(&self, reply: &str) -> Option<Result<Value, Problems>> {
        let (lead_in, body) = fenced(reply).or_else(|| introduced(reply))?;
        if lead_in.len() > MAX_LEAD_IN_BYTES
            || !is_plain_prose(lead_in)
            || has_remark(lead_in)
            || signals_failure(lead_in)
        {
            return None;
        }
        let value = match self.alone(trim(body)) {
            Ok(value) => value,
            problems => return Some(problems),
        };
        // `{}` after a sentence is how a refusal fills in for an answer, and a number that the value doesn't account for may
        // be another answer, or how many items were left out.
        let (written, length) = (value.to_json(), value.items().len().to_string());
        let numbers = lead_in.split(|character: char| !character.is_ascii_digit()).filter(|number| !number.is_empty());
        let is_stand_in = matches!(written.as_str(), "{}" | "[]" | "null")
            && lead_in.split_whitespace().count() > 1
            && !lead_in.contains(':');
        if is_stand_in
            || numbers
                .take(MAX_LEAD_IN_NUMBERS + 1)
                .enumerate()
                .any(|(at, number)| at == MAX_LEAD_IN_NUMBERS || (number != length && !written.contains(number)))
        {
            return None;
        }
        let words = lead_in.split(|character: char| character.is_whitespace() || ",;:()?`~".contains(character));
        let mut pieces = lead_in.lines().chain(words).map(trim).filter(|piece| !piece.is_empty());
        let has_rival = pieces.any(|piece| self.alone(piece).is_ok_and(|other| other != value));
        Some(if has_rival { Err(Problems::one("the reply holds more than one possible answer")) } else { Ok(value) })
    }
}

/// Splits a reply that ends in a code fence into what precedes the code, tag included, and the code.
fn fenced(reply: &str) -> Option<(&str, &str)> {
    let fence = FENCES.into_iter().find(|fence| reply.ends_with(fence))?;
    let inside = reply.trim_end_matches(&fence[..1]);
    let code = inside[inside.find(fence)?..].trim_start_matches(&fence[..1]).trim_start_matches(' ');
    let tag = code.find(|character: char| !character.is_ascii_alphanumeric()).unwrap_or(code.len());
    let (tag, after_tag) = code.split_at(tag);
    // On the same line as the code, only `json` is sure to be a tag: in ```not spam```, `not` isn't one.
    let ends_its_line = after_tag.trim_start_matches(' ').starts_with(['\n', '\r']) && !after_tag.trim().is_empty();
    let is_tag = tag.eq_ignore_ascii_case("json") || ends_its_line;
    let start = inside.len() - if is_tag { after_tag.len() } else { code.len() };
    Some(inside.split_at(start))
}

/// Splits `Here it is: {...}` before the list or object, or `Rating:\n4` before its last line.
fn introduced(reply: &str) -> Option<(&str, &str)> {
    let mut brackets = reply.match_indices(['{', '[']).map(|(at, _)| at);
    if let Some(at) = brackets.find(|at| !is_placeholder(&reply[*at..])) {
        let lead_in = &reply[..at];
        let introduces = lead_in.trim_end_matches([' ', '\t', '*']).ends_with([':', '.', '!', '\n']);
        return introduces.then(|| reply.split_at(at));
    }
    let (lead_in, last_line) = reply.rsplit_once('\n')?;
    // More than one word may be a sentence that the value completes, as in `The opposite of:`.
    (lead_in.trim_end().ends_with(':') && lead_in.split_whitespace().count() == 1).then_some((lead_in, last_line))
}

/// Whether it has no tag or comment, which may open some reasoning or say that items were left out, and no brackets but
/// those of `{name}` and `list[str]`: any other may be another answer, or the start of a cut-off one.
fn is_plain_prose(lead_in: &str) -> bool {
    let is_harmless = |(at, bracket): (usize, &str)| {
        is_placeholder(&lead_in[at..]) && (bracket == "{" || lead_in[..at].ends_with(char::is_alphabetic))
    };
    FENCES.iter().map(|fence| lead_in.matches(fence).count()).sum::<usize>() <= 1
        && !["<", "//", "/*"].iter().any(|mark| lead_in.contains(mark))
        && lead_in.match_indices(['{', '[']).all(is_harmless)
}

/// Whether it has a second sentence, besides the one that introduces the value, that says more than `Sure!` does.
fn has_remark(lead_in: &str) -> bool {
    let ends_sentence = |word: &&str| word.ends_with(['.', '!', '?']);
    let words: Vec<_> = lead_in.split_whitespace().collect();
    words.split_inclusive(ends_sentence).filter(|sentence| sentence.len() > MAX_COURTESY_WORDS).count() > 1
}

/// Whether `text`, which starts with a bracket, starts with one word in brackets.
fn is_placeholder(text: &str) -> bool {
    let after_name = text[1..].trim_start_matches(|character: char| character.is_alphabetic() || character == '_');
    let name = &text[1..text.len() - after_name.len()];
    !name.is_empty() && after_name.starts_with(['}', ']']) && json::parse(name, Syntax::Lenient).is_err()
}

fn is_container(value: &Value) -> bool {
    matches!(value.unmarked(), Value::Array(_) | Value::Object(_))
}

/// Whether this is `{"type": "string"}` or the like: the schema sent back in place of an answer.
fn is_schema(key: &str, value: &Value) -> bool {
    key == "type"
        && matches!(value.as_str(), Some("string" | "integer" | "number" | "boolean" | "null" | "array" | "object"))
}

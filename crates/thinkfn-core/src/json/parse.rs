use std::borrow::Cow;
use std::fmt;

use super::{Key, Number, Value, repeated_key};
use crate::text::abridge;

/// The deepest nesting of lists and objects that is read or written.
pub const MAX_DEPTH: usize = 128;

/// A string with one escape tends to have many, and would otherwise be moved as it grew at each.
const ROOM_AFTER_ESCAPE: usize = 128;

/// How far from JSON a text may stray.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Syntax {
    /// JSON and nothing else.
    Strict,
    /// Also the slips that have only one reading: other quote styles, Python's literals, trailing commas, bare
    /// keys, and raw newlines and quotations in strings. Not comments, which may say that something was left out.
    Lenient,
}

/// Why a text is not a value.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct SyntaxError {
    problem: String,
    line: usize,
    column: usize,
}

impl SyntaxError {
    /// What is wrong, without the position.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} (line {}, column {})", self.problem, self.line, self.column)
    }
}

impl std::error::Error for SyntaxError {}

/// Reads all of `text` as one value. An unfinished value is never closed, and a repeated key is an error.
pub fn parse(text: &str, syntax: Syntax) -> Result<Value, SyntaxError> {
    let mut parser = Parser { text, at: 0, lenient: syntax == Syntax::Lenient, unfinished: false };
    let value = parser.value(0)?;
    match parser.peek() {
        None => Ok(value),
        Some(_) => Err(parser.error("there is more text after the value")),
    }
}

/// Reads the value that `text` starts with, leniently, and gives the text after it too.
pub(crate) fn parse_start(text: &str) -> Result<(Value, &str), SyntaxError> {
    let mut parser = Parser { text, at: 0, lenient: true, unfinished: false };
    Ok((parser.value(0)?, parser.rest()))
}

/// Reads as much as has arrived of a value that is still being written. What it gives is only for showing.
pub(crate) fn parse_unfinished(text: &str) -> Option<Value> {
    Parser { text, at: 0, lenient: true, unfinished: true }.value(0).ok()
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    lenient: bool,
    /// Lists, objects and strings end wherever the text stops making sense.
    unfinished: bool,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        match self.peek() {
            Some(b'[' | b'{') if depth == MAX_DEPTH => {
                Err(self.error(format!("lists and objects are nested more than {MAX_DEPTH} deep")))
            }
            Some(b'[') => self.sequence(b']', |parser| parser.value(depth + 1)).map(Value::Array),
            Some(b'{') => self.object(depth + 1),
            _ => match self.opening_quote() {
                Some(closing) => self.string(closing).map(|text| Value::String(text.into())),
                None => self.scalar(),
            },
        }
    }

    fn sequence<T>(
        &mut self,
        closing: u8,
        mut item: impl FnMut(&mut Self) -> Result<T, SyntaxError>,
    ) -> Result<Vec<T>, SyntaxError> {
        self.at += 1;
        let mut items = Vec::new();
        while !((items.is_empty() || self.lenient) && self.take(closing)) {
            match item(self) {
                Ok(item) => items.push(item),
                Err(_) if self.unfinished => self.at = self.text.len(),
                Err(error) => return Err(error),
            }
            if self.take(closing) || (self.unfinished && self.peek() != Some(b',')) {
                break;
            }
            if !self.take(b',') {
                return Err(self.expected(&format!("`,` or `{}`", closing as char)));
            }
        }
        Ok(items)
    }

    fn object(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let members = self.sequence(b'}', |parser| {
            let key = parser.key()?;
            if !parser.take(b':') {
                return Err(parser.expected("`:`"));
            }
            Ok((key, parser.value(depth)?))
        })?;
        match repeated_key(&members) {
            Some(key) => Err(self.error(format!("the key {:?} appears twice", abridge(key, 60)))),
            None => Ok(Value::Object(members)),
        }
    }

    fn key(&mut self) -> Result<Key, SyntaxError> {
        self.peek();
        if let Some(closing) = self.opening_quote() {
            return self.string(closing).map(Key::from);
        }
        let bare = self.run_of(|character| character.is_alphanumeric() || matches!(character, '_' | '$' | '-'));
        if bare.is_empty() || !self.lenient {
            return Err(self.expected("a key in double quotes"));
        }
        self.at += bare.len();
        Ok(bare.into())
    }

    /// Takes the whole token, so that `12_500` or `3-4` is refused rather than read as its first digits.
    fn scalar(&mut self) -> Result<Value, SyntaxError> {
        let token = self.run_of(|character| character.is_alphanumeric() || matches!(character, '-' | '+' | '.' | '_'));
        let value = match (token, self.lenient) {
            // `12` may be the start of `125`.
            _ if self.unfinished && token.len() == self.rest().len() => return Err(self.expected("the rest")),
            ("null", _) | ("None", true) => Value::Null,
            ("true", _) | ("True", true) => Value::Bool(true),
            ("false", _) | ("False", true) => Value::Bool(false),
            _ => Value::Number(Number::parse(token).ok_or_else(|| self.expected("a JSON value"))?),
        };
        self.at += token.len();
        Ok(value)
    }

    /// Steps over an opening quote, and returns the one that closes it.
    #[inline]
    fn opening_quote(&mut self) -> Option<char> {
        let opening = self.rest().chars().next()?;
        let closing = match (opening, self.lenient) {
            ('"', _) | ('\'', true) => opening,
            ('“', true) => '”',
            ('‘', true) => '’',
            _ => return None,
        };
        self.at += opening.len_utf8();
        Some(closing)
    }

    fn string(&mut self, closing: char) -> Result<Cow<'a, str>, SyntaxError> {
        let closing_byte = closing.encode_utf8(&mut [0; 4]).as_bytes()[0];
        let mut text = String::new();
        loop {
            let rest = self.rest();
            let plain = rest.bytes().position(|byte| byte == closing_byte || matches!(byte, b'\\' | b'"' | ..b' '));
            let plain = plain.unwrap_or(rest.len());
            if self.lenient
                && closing == '"'
                && let Some(end) = end_of_quotation(rest, plain)
            {
                text.push_str(&rest[..end]);
                self.at += end;
                continue;
            }
            // Nearly every string is all plain.
            if text.is_empty() && closing.is_ascii() && rest.as_bytes().get(plain) == Some(&closing_byte) {
                self.at += plain + 1;
                return Ok(rest[..plain].into());
            } else if text.is_empty() {
                text.reserve(rest.len().min(plain + ROOM_AFTER_ESCAPE));
            }
            text.push_str(&rest[..plain]);
            self.at += plain;
            match self.next_char() {
                None if self.unfinished => return Ok(text.into()),
                None => return Err(self.expected("the closing quote")),
                Some(character) if character == closing => return Ok(text.into()),
                // With curly quotes, another kind inside may be where this string was meant to end.
                Some('"' | '“') if closing == '”' => return Err(self.error("a string's quotes don't match")),
                Some('‘') if closing == '’' => return Err(self.error("a string's quotes don't match")),
                Some('\\') => match self.escape(closing) {
                    Ok(character) => text.push(character),
                    Err(_) if self.unfinished => self.at = self.text.len(),
                    Err(error) => return Err(error),
                },
                Some(character) if character >= ' ' || self.lenient => text.push(character),
                Some(_) => return Err(self.error("a string holds a control character")),
            }
        }
    }

    fn escape(&mut self, closing: char) -> Result<char, SyntaxError> {
        let character = match self.next_char() {
            Some(same @ ('"' | '\\' | '/')) => Some(same),
            Some('\'') if self.lenient => Some('\''),
            Some('b') => Some('\u{8}'),
            Some('f') => Some('\u{c}'),
            Some('n') => Some('\n'),
            Some('r') => Some('\r'),
            Some('t') => Some('\t'),
            Some('u') => self.unicode_escape(),
            // Python's own, in Python's quotes.
            Some('x') if closing == '\'' => self.hexadecimal(2).and_then(char::from_u32),
            Some('U') if closing == '\'' => self.hexadecimal(8).and_then(char::from_u32),
            _ => None,
        };
        character.ok_or_else(|| self.error("a string holds an invalid escape"))
    }

    fn unicode_escape(&mut self) -> Option<char> {
        let first = self.hexadecimal(4)?;
        if let Some(character) = char::from_u32(first) {
            return Some(character);
        }
        self.rest().starts_with("\\u").then(|| self.at += 2)?;
        char::decode_utf16([first as u16, self.hexadecimal(4)? as u16]).next()?.ok()
    }

    fn hexadecimal(&mut self, length: usize) -> Option<u32> {
        let digits = self.rest().get(..length).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        self.at += length;
        u32::from_str_radix(digits, 16).ok()
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn run_of(&self, belongs: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|character| !belongs(character)).unwrap_or(rest.len())]
    }

    #[inline]
    fn next_char(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|character| self.at += character.len_utf8())
    }

    /// The next byte after any white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                0x80.. if self.lenient && self.rest().starts_with(char::is_whitespace) => drop(self.next_char()),
                byte => return Some(byte),
            }
        }
    }

    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expected(&self, wanted: &str) -> SyntaxError {
        match self.rest() {
            "" => self.error(format!("it ends before {wanted}, so it is incomplete")),
            rest => self.error(format!("expected {wanted} at {:?}", &rest[..rest.floor_char_boundary(20)])),
        }
    }

    #[cold]
    fn error(&self, problem: impl Into<String>) -> SyntaxError {
        let before = &self.text[..self.at];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        SyntaxError {
            problem: problem.into(),
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
        }
    }
}

/// Where a quotation with unescaped quotes ends, if one starts at `start`, as in `He said "stop" twice`. Anything that
/// could instead be the end of one string and the start of a key or another string is not a quotation.
fn end_of_quotation(text: &str, start: usize) -> Option<usize> {
    let inside = text[..start].ends_with([' ', '(']).then(|| text[start..].strip_prefix('"'))??;
    let (words, after) = inside.starts_with(char::is_alphanumeric).then(|| inside.split_once('"'))??;
    let ends_the_string = after.starts_with('"');
    let is_doubtful = words.contains(['\\', '\n', '{', '}', '[', ']'])
        || words.ends_with(char::is_whitespace)
        || after.starts_with(char::is_alphanumeric)
        || (!ends_the_string && after.trim_start_matches([',', ' ', '\t', '\r', '\n']).starts_with(['"', ':']));
    (!is_doubtful).then_some(text.len() - after.len())
}

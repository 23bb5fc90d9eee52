//! A JSON tree in which numbers stay text until they meet their type, and keys keep their order.

mod number;
mod parse;
mod serialize;

use std::collections::HashSet;
use std::fmt;
use std::ops::Index;

pub use number::Number;
pub use parse::{MAX_DEPTH, Syntax, SyntaxError, parse};
pub(crate) use parse::{parse_start, parse_unfinished};

/// Up to this many keys, comparing every pair is quicker than hashing them.
const FEW_KEYS: usize = 16;

/// An object's key. A short one is held in place, which halves the allocations for a long list of records.
pub type Key = compact_str::CompactString;

/// A JSON value. `Display` writes it as compact JSON.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number, exactly as written.
    Number(Number),
    /// A string.
    String(String),
    /// A list.
    Array(Vec<Value>),
    /// An object, whose keys are unique.
    Object(Vec<(Key, Value)>),
    /// A checked value whose schema had an `x-mark`, which tells a front end what to build from it.
    /// Marks leave no trace in JSON.
    Marked(u32, Box<Value>),
}

impl Value {
    /// An object with these members.
    pub fn object(members: impl IntoIterator<Item = (impl Into<Key>, Value)>) -> Self {
        Self::Object(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// The value under any marks.
    pub(crate) fn unmarked(&self) -> &Self {
        if let Self::Marked(_, inner) = self { inner.unmarked() } else { self }
    }

    /// An object's members; none for any other value.
    pub fn members(&self) -> &[(Key, Value)] {
        if let Self::Object(members) = self.unmarked() { members } else { &[] }
    }

    /// A list's items; none for any other value.
    pub fn items(&self) -> &[Value] {
        if let Self::Array(items) = self.unmarked() { items } else { &[] }
    }

    /// The member of an object called `key`.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self.unmarked() { Some(text) } else { None }
    }

    /// A number.
    pub fn as_number(&self) -> Option<&Number> {
        if let Self::Number(number) = self.unmarked() { Some(number) } else { None }
    }

    /// A whole number that isn't negative.
    pub fn as_u64(&self) -> Option<u64> {
        self.as_number()?.as_str().parse().ok()
    }

    /// A string as it is, and anything else as JSON.
    pub fn to_text(&self) -> std::borrow::Cow<'_, str> {
        self.as_str().map_or_else(|| self.to_json().into(), Into::into)
    }

    /// Compact JSON.
    pub fn to_json(&self) -> String {
        // Writing to a string can't fail, and every key and number in the tree is valid.
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// A member of an object, and `null` where there is none, so that lookups can be chained.
impl Index<&str> for Value {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&Self::Null)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.to_json())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Number(Number::from_integer(number as u64))
    }
}

/// A key that appears more than once among `members`.
pub fn repeated_key(members: &[(impl AsRef<str>, Value)]) -> Option<&str> {
    let mut keys = members.iter().map(|(key, _)| key.as_ref());
    if members.len() <= FEW_KEYS {
        return keys
            .enumerate()
            .find(|(at, key)| members[..*at].iter().any(|(other, _)| other.as_ref() == *key))
            .map(|at| at.1);
    }
    let mut seen = HashSet::with_capacity(members.len());
    keys.find(|key| !seen.insert(*key))
}

use std::fmt;

use crate::json::Value;

/// Beyond this many, further problems are only counted.
const MAX_LISTED: usize = 100;

/// Everything that is wrong with a reply, each with the path to it.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Problems {
    listed: Vec<String>,
    unlisted: usize,
}

impl Problems {
    pub(crate) fn one(problem: impl Into<String>) -> Self {
        Self { listed: vec![problem.into()], unlisted: 0 }
    }

    /// Adds a problem, whose words are only worked out if it will be listed.
    pub fn add(&mut self, path: &Path<'_>, problem: impl FnOnce() -> String) {
        match path {
            _ if self.listed.len() == MAX_LISTED => self.unlisted += 1,
            Path::Root => self.listed.push(problem()),
            _ => self.listed.push(format!("{path}: {}", problem())),
        }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.listed.join("\n"))?;
        if self.unlisted > 0 { write!(out, "\nand {} more", self.unlisted) } else { Ok(()) }
    }
}

/// Where a value sits, such as `$.items[3].price`. Built on the stack, and written out only for a problem.
pub enum Path<'a> {
    /// The whole value.
    Root,
    /// A member of an object.
    Key(&'a Path<'a>, &'a str),
    /// An item of a list.
    Index(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_word = |key: &str| (1..60).contains(&key.len()) && key.chars().all(|c| c.is_alphanumeric() || c == '_');
        match self {
            Self::Root => out.write_str("$"),
            Self::Key(parent, key) if is_word(key) => write!(out, "{parent}.{key}"),
            Self::Key(parent, key) => write!(out, "{parent}[{}]", Value::from(&*crate::text::abridge(key, 60))),
            Self::Index(parent, at) => write!(out, "{parent}[{at}]"),
        }
    }
}

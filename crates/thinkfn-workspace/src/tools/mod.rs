//! The tools. Each gets arguments that already fit its schema.

mod edit;
mod list;
mod pattern;
mod read;
mod run;
mod search;
mod write;

use std::io;
use std::path::Path;

use thinkfn_core::agent::MAX_RESULT_BYTES;
use thinkfn_core::json::Value;
use thinkfn_core::rules::Ruling;

use crate::place::{Place, Purpose};
use crate::{Announce, Workspace};

/// A result stops growing here, which leaves room for its last line and a footer.
const FULL_RESULT_BYTES: usize = MAX_RESULT_BYTES - 2600;

/// One use of a tool.
pub(crate) struct Call<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) arguments: &'a Value,
    pub(crate) is_approved: bool,
    pub(crate) announce: Announce<'a>,
}

/// Why a tool did nothing.
pub(crate) enum Refusal {
    Failed(String),
    Denied { target: String, reason: String },
    Unapproved { target: String, rule: String },
}

impl Refusal {
    pub(crate) fn on(name: &str, error: &io::Error) -> Self {
        Self::Failed(match error.kind() {
            io::ErrorKind::NotFound => format!("{name} doesn't exist"),
            _ => format!("{name}: {error}"),
        })
    }

    pub(crate) fn unless_allowed(ruling: Ruling, target: &str, is_approved: bool) -> Result<(), Self> {
        match ruling {
            Ruling::Allowed => Ok(()),
            Ruling::Ask(_) if is_approved => Ok(()),
            Ruling::Ask(rule) => Err(Self::Unapproved { target: target.to_owned(), rule }),
            Ruling::Denied(reason) => Err(Self::Denied { target: target.to_owned(), reason }),
        }
    }
}

impl From<String> for Refusal {
    fn from(problem: String) -> Self {
        Self::Failed(problem)
    }
}

impl Place {
    fn failed(&self, error: io::Error) -> Refusal {
        Refusal::on(&self.name, &error)
    }
}

impl Call<'_> {
    fn text(&self, name: &str) -> &str {
        self.arguments[name].as_str().unwrap_or_default()
    }

    fn number(&self, name: &str, default: u64) -> u64 {
        self.arguments.get(name).map_or(default, |number| number.as_u64().unwrap_or(u64::MAX))
    }

    fn place(&self, argument: &str, purpose: Purpose) -> Result<Place, Refusal> {
        self.workspace.place(Path::new(self.text(argument)), purpose, self.is_approved)
    }
}

/// "a, b, c and 4 more".
fn some_of(mut names: Vec<String>) -> String {
    const SHOWN: usize = 5;
    names.sort_unstable();
    let more = names.len().checked_sub(SHOWN).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    names.truncate(SHOWN);
    names.join(", ") + &more.unwrap_or_default()
}

//! What the model has read, so that it replaces nothing that it hasn't seen.

use std::collections::HashMap;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::files::Stamp;
use crate::locked;

/// The files that a model has read, which it goes on knowing through a conversation.
#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<HashMap<PathBuf, Sight>>>);

/// What a model knows of one file.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Sight {
    path: OsString,
    stamp: Stamp,
    /// Counted from 0. One that reaches the file's end has no end itself.
    lines: Vec<Range<u64>>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Knowledge {
    Unread,
    /// It has changed since it was read.
    Stale,
    /// This line, counted from 1, is the first that wasn't read.
    Partial(u64),
    Whole,
}

const ALL_LINES: Range<u64> = 0..u64::MAX;

impl Seen {
    /// Takes note of what a tool showed the model, in this process or an earlier one.
    pub fn add(&self, Sight { path, stamp, lines }: Sight) {
        let mut seen = locked(&self.0);
        let sight = seen.entry(path.clone().into()).or_insert(Sight { path, stamp, lines: Vec::new() });
        if std::mem::replace(&mut sight.stamp, stamp) != stamp {
            sight.lines.clear();
        }
        sight.lines.extend(lines);
        sight.lines.sort_unstable_by_key(|lines| (lines.start, lines.end));
        sight.lines.dedup();
    }

    /// Takes note of these lines.
    pub(crate) fn shown(&self, path: &Path, stamp: Stamp, lines: Vec<Range<u64>>) -> Sight {
        let sight = Sight { path: path.into(), stamp, lines };
        self.add(sight.clone());
        sight
    }

    /// Takes note that the model has changed a file. An edit moves the lines that it had read.
    pub(crate) fn replaced(&self, path: &Path, knowledge: Knowledge) -> Option<Sight> {
        let lines = match knowledge {
            Knowledge::Whole => vec![ALL_LINES],
            Knowledge::Partial(_) => Vec::new(),
            Knowledge::Unread | Knowledge::Stale => return None,
        };
        Some(self.shown(path, (&path.metadata().ok()?).into(), lines))
    }

    pub(crate) fn of(&self, path: &Path, stamp: Stamp) -> Knowledge {
        match locked(&self.0).get(path) {
            None => Knowledge::Unread,
            Some(sight) if sight.stamp != stamp => Knowledge::Stale,
            Some(sight) => {
                let extend = |reached: u64, lines: &Range<u64>| {
                    if lines.start <= reached { reached.max(lines.end) } else { reached }
                };
                match sight.lines.iter().fold(0, extend) {
                    u64::MAX => Knowledge::Whole,
                    reached => Knowledge::Partial(reached + 1),
                }
            }
        }
    }
}

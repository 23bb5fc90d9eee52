//! What the model has read, so that it replaces nothing that it hasn't seen.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::files::Stamp;
use crate::locked;

/// The files that a model has read, which it goes on knowing through a conversation.
#[derive(Clone, Default)]
pub struct Seen(Arc<Mutex<HashMap<PathBuf, Sight>>>);

struct Sight {
    stamp: Stamp,
    /// Counted from 0. One that reaches the file's end has no end itself.
    lines: Vec<Range<u64>>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Knowledge {
    Unread,
    /// It has changed since it was read.
    Stale,
    /// This line, counted from 1, is the first that wasn't read.
    Partial(u64),
    Whole,
}

pub(crate) const ALL_LINES: Range<u64> = 0..u64::MAX;

impl Seen {
    pub(crate) fn add(&self, path: &Path, stamp: Stamp, lines: impl IntoIterator<Item = Range<u64>>) {
        let mut seen = locked(&self.0);
        let sight = seen.entry(path.to_owned()).or_insert(Sight { stamp, lines: Vec::new() });
        if std::mem::replace(&mut sight.stamp, stamp) != stamp {
            sight.lines.clear();
        }
        sight.lines.extend(lines);
        sight.lines.sort_unstable_by_key(|lines| (lines.start, lines.end));
        sight.lines.dedup();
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

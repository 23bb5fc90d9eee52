use std::collections::BTreeMap;
use std::fmt;

use crate::{Error, ErrorKind, Result, Usage};

/// Some of a map's items failed. The others' results are here, so nothing that was paid for is lost.
#[non_exhaustive]
pub struct MapError<T> {
    /// Each item's value, by position.
    pub results: Vec<Option<T>>,
    /// The error of each item that has no value, by position.
    pub errors: BTreeMap<usize, Error>,
    /// The error that stopped the map early, if one did.
    pub stopped_by: Option<Error>,
    /// What the whole map used.
    pub usage: Usage,
}

impl<T> MapError<T> {
    /// `stopped` is the error that stopped the map, and how many items were never started.
    pub(super) fn gather(
        outcomes: Vec<Result<T>>,
        stopped: Option<(Error, usize)>,
        usage: Usage,
    ) -> Result<Vec<T>, Self> {
        let (stopped_by, unstarted) = stopped.unzip();
        let never_started = Error::new(ErrorKind::Cancelled, "the map stopped before it reached this item");
        let unstarted = std::iter::repeat_n(never_started, unstarted.unwrap_or(0)).map(Err);
        let mut errors = BTreeMap::new();
        let outcomes = outcomes.into_iter().chain(unstarted).enumerate();
        let results: Vec<_> =
            outcomes.map(|(at, outcome)| outcome.map_err(|error| errors.insert(at, error)).ok()).collect();
        if errors.is_empty() {
            Ok(results.into_iter().flatten().collect())
        } else {
            Err(Self { results, errors, stopped_by, usage })
        }
    }

    /// The error that stopped the map, or else the first.
    pub fn cause(&self) -> Option<&Error> {
        self.stopped_by.as_ref().or(self.errors.values().next())
    }
}

impl<T> fmt::Display for MapError<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (failed, all) = (self.errors.len(), self.results.len());
        match (&self.stopped_by, self.errors.first_key_value()) {
            (Some(cause), _) => write!(out, "the map stopped with {} of {all} items done: {cause}", all - failed),
            (None, Some((at, first))) => {
                write!(out, "{failed} of {all} items failed; the first is at position {at}: {first}")
            }
            (None, None) => write!(out, "none of {all} items failed"),
        }
    }
}

impl<T> fmt::Debug for MapError<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl<T> std::error::Error for MapError<T> {}

/// Lets `?` pass a map's failure on, giving up its results.
impl<T> From<MapError<T>> for Error {
    fn from(error: MapError<T>) -> Self {
        let message = error.to_string();
        Self::new(error.cause().map_or(ErrorKind::Program, Self::kind), message).with_history(Vec::new(), error.usage)
    }
}

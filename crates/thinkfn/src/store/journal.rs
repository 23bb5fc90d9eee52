//! A durable job's replies, each recorded as it arrives, before it is checked. Those that were rejected are rejected again.
//!
//! The journal is only ever appended to, which keeps a write as cheap at the millionth answer as at the first. Its
//! index is built in memory when a job is resumed. A job may make the same call many times, to sample, so each
//! recorded answer is given out once in each run.

use std::sync::{Mutex, OnceLock};

use rusqlite::{OptionalExtension, params};
use thinkfn_backends::locked;
use thinkfn_core::Framing;

use super::{Key, Store};
use crate::memory::Kept;
use crate::settings::Resolved;
use crate::{Client, Error, ErrorKind, Result, Settings};

const APPEND: &str = "
    INSERT INTO journal
    VALUES (?1, (SELECT coalesce(max(position), 0) + 1 FROM journal WHERE job = ?1), ?2, ?3, ?4, ?5, ?6)";
const MAX_UNWRITTEN: usize = 512;

type Row = (i64, Key, Option<String>, String, bool, bool);

pub(crate) struct Journal {
    pub(crate) store: Store,
    pub(crate) job: i64,
    pub(crate) name: String,
    /// The ids of the agents' runs that this run of the job has begun or taken up.
    #[cfg(feature = "agents")]
    pub(crate) claimed_runs: super::runs::Claims,
    /// The answers of earlier runs, sorted.
    earlier: Mutex<Vec<Earlier>>,
    /// A round of a batch writes many answers at a time. The last few are left to a later run, which finds them among the
    /// batch's results.
    unwritten: Option<Mutex<Vec<Row>>>,
    failure: OnceLock<Error>,
}

#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Earlier {
    key_start: u64,
    position: u32,
    is_unclaimed: bool,
}

fn start_of(key: &Key) -> u64 {
    u128::from_le_bytes(*key) as u64
}

impl Journal {
    pub(crate) fn open(client: &Client, name: &str, afresh: bool) -> Result<Self> {
        if name.trim().is_empty() {
            return Err(Error::new(ErrorKind::Config, "a durable job needs a name"));
        }
        let folder = std::path::absolute(Resolved::new(client, &Settings::new())?.state_folder());
        let store = Store::in_folder(
            folder.map_err(|error| Error::new(ErrorKind::Store, format!("no folder for the store: {error}")))?,
        );
        let job = store.with(|store| {
            store.execute("INSERT OR IGNORE INTO jobs (name) VALUES (?1)", [name])?;
            let job = store.query_row("SELECT id FROM jobs WHERE name = ?1", [name], |row| row.get(0))?;
            // A batch that is still running has been paid for, and its answers are as fresh as any.
            for table in ["journal", "batch_results"].into_iter().filter(|_| afresh) {
                store.execute(&format!("DELETE FROM {table} WHERE job = ?1"), [job])?;
            }
            if afresh {
                store.execute("UPDATE runs SET job = NULL WHERE job = ?1", [name])?;
            }
            Ok(job)
        })?;
        Self::load(store, job, name)
    }

    pub(crate) fn reopen(&self, is_round: bool) -> Result<Self> {
        let mut journal = Self::load(self.store.clone(), self.job, &self.name)?;
        journal.unwritten = is_round.then(Mutex::default);
        Ok(journal)
    }

    fn load(store: Store, job: i64, name: &str) -> Result<Self> {
        Ok(Self {
            earlier: Mutex::new(store.with(|store| index(store, job))?),
            store,
            job,
            name: name.to_owned(),
            #[cfg(feature = "agents")]
            claimed_runs: Default::default(),
            unwritten: None,
            failure: OnceLock::new(),
        })
    }

    /// The next answer that an earlier run had for this call.
    pub(super) fn claim(&self, key: &Key) -> Result<Option<Kept>> {
        let position = {
            let mut earlier = locked(&self.earlier);
            let next = earlier.partition_point(|entry| (entry.key_start, entry.is_unclaimed) < (start_of(key), true));
            let Some(entry) = earlier.get_mut(next).filter(|entry| entry.key_start == start_of(key)) else {
                return Ok(None);
            };
            entry.is_unclaimed = false;
            entry.position
        };
        const FIND: &str = "SELECT answer, model, wrapped, null_means_absent FROM journal WHERE job = ?1 AND position = ?2 AND key = ?3";
        let kept = |row: &rusqlite::Row<'_>| {
            let framing = Framing { wrapped: row.get(2)?, null_means_absent: row.get(3)? };
            Ok(Kept { text: row.get(0)?, framing, model: row.get(1)? })
        };
        self.store
            .with(|store| store.prepare_cached(FIND)?.query_row(params![self.job, position, key], kept).optional())
    }

    /// A failure here doesn't fail the call, whose answer is paid for, but [stops](Self::require_working) the next.
    pub(super) fn append(&self, key: &Key, kept: &Kept) {
        let Kept { text, framing, model } = kept;
        let row = (self.job, *key, model.clone(), text.clone(), framing.wrapped, framing.null_means_absent);
        let written = match self.unwritten.as_ref().map(locked) {
            None => self.store.with(|store| store.prepare_cached(APPEND)?.execute(row).map(drop)),
            Some(mut unwritten) => {
                unwritten.push(row);
                if unwritten.len() < MAX_UNWRITTEN {
                    Ok(())
                } else {
                    self.store.write_each(APPEND, unwritten.drain(..))
                }
            }
        };
        if let Err(error) = written {
            self.failure.get_or_init(|| error);
        }
    }

    pub(super) fn require_working(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

fn index(store: &rusqlite::Connection, job: i64) -> rusqlite::Result<Vec<Earlier>> {
    let entry = |row: &rusqlite::Row<'_>| {
        Ok(Earlier { key_start: start_of(&row.get(0)?), position: row.get(1)?, is_unclaimed: true })
    };
    let mut earlier: Vec<_> = store
        .prepare("SELECT key, position FROM journal WHERE job = ?1")?
        .query_map([job], entry)?
        .collect::<Result<_, _>>()?;
    earlier.sort_unstable();
    Ok(earlier)
}

//! Agents' runs in the store: a row for each, and its journal's entries in order.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};

use super::{Store, now};
use crate::Result;

/// Ids of runs.
pub(crate) type Claims = Arc<Mutex<HashSet<String>>>;

#[derive(Clone, Default)]
pub(crate) struct Row {
    pub(crate) number: i64,
    pub(crate) id: String,
    /// The durable job or the name that it is found by.
    pub(crate) job: Option<String>,
    /// What tells it from the job's other runs.
    pub(crate) key: Vec<u8>,
    pub(crate) agent: String,
    pub(crate) task: String,
    pub(crate) session: PathBuf,
    pub(crate) state: String,
    pub(crate) detail: Option<String>,
    pub(crate) updated: f64,
    pub(crate) steps: u32,
    /// JSON. These two are large, and are left empty in a listing.
    pub(crate) setup: String,
    pub(crate) launch: Option<String>,
}

fn select(
    store: &Connection,
    is_whole: bool,
    condition: &str,
    values: impl rusqlite::Params,
) -> rusqlite::Result<Vec<Row>> {
    let large = if is_whole { "setup, launch" } else { "'', NULL" };
    let query = format!(
        "SELECT number, id, job, key, agent, task, session, state, detail, updated,
            coalesce((SELECT step FROM run_entries WHERE run = number ORDER BY position DESC LIMIT 1), 0), {large}
        FROM runs WHERE {condition} ORDER BY number"
    );
    let row = |row: &rusqlite::Row<'_>| {
        Ok(Row {
            number: row.get(0)?,
            id: row.get(1)?,
            job: row.get(2)?,
            key: row.get(3)?,
            agent: row.get(4)?,
            task: row.get(5)?,
            session: row.get::<_, String>(6)?.into(),
            state: row.get(7)?,
            detail: row.get(8)?,
            updated: row.get(9)?,
            steps: row.get(10)?,
            setup: row.get(11)?,
            launch: row.get(12)?,
        })
    };
    store.prepare_cached(&query)?.query_map(values, row)?.collect()
}

/// Oldest first.
pub(crate) fn all(store: &Store) -> Result<Vec<Row>> {
    Ok(store.if_present(|store| select(store, false, "true", []))?.unwrap_or_default())
}

pub(crate) fn with_id(store: &Store, id: &str) -> Result<Option<Row>> {
    Ok(store.if_present(|store| select(store, true, "id = ?1", [id]))?.and_then(|mut rows| rows.pop()))
}

/// Shows `choose` the runs that have the job and key of `new`, and adds `new` unless it picks one of them. No other
/// process can do the same meanwhile.
pub(crate) fn find_or_add<T>(
    store: &Store,
    new: &Row,
    choose: impl FnOnce(Vec<Row>) -> Result<(Option<Row>, T)>,
) -> Result<(Row, T)> {
    const ADD: &str = "INSERT INTO runs VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, NULL, ?8, ?9, ?10)";
    store.with(|store| {
        let transaction = Transaction::new_unchecked(store, TransactionBehavior::Immediate)?;
        match choose(select(store, true, "job = ?1 AND key = ?2", params![new.job, new.key])?) {
            Ok((None, more)) => {
                let Row { id, job, key, agent, task, session, state, setup, launch, .. } = new;
                let values = params![id, job, key, agent, task, session.to_string_lossy(), state, now(), setup, launch];
                let number = store.prepare_cached(ADD)?.insert(values)?;
                transaction.commit().map(|()| Ok((Row { number, ..new.clone() }, more)))
            }
            Ok((Some(found), more)) => Ok(Ok((found, more))),
            Err(refusal) => Ok(Err(refusal)),
        }
    })?
}

pub(crate) fn set_state(store: &Store, run: i64, state: &str, detail: Option<&str>) -> Result<()> {
    const SET: &str = "UPDATE runs SET state = ?2, detail = ?3, updated = ?4 WHERE number = ?1";
    store.with(|store| store.prepare_cached(SET)?.execute(params![run, state, detail, now()]).map(drop))
}

/// One that `is_synced` outlives a power cut, as do all before it.
pub(crate) fn append(store: &Store, run: i64, step: u32, entry: &str, is_synced: bool) -> Result<()> {
    // If the store was deleted and made again, the number may be nobody's.
    const APPEND: &str = "INSERT INTO run_entries SELECT NULL, number, ?2, ?3 FROM runs WHERE number = ?1";
    let insert = |store: &Connection| store.prepare_cached(APPEND)?.insert(params![run, step, entry]).map(drop);
    if is_synced { store.synced(insert) } else { store.with(insert) }
}

pub(crate) fn entries(store: &Store, run: i64) -> Result<Vec<String>> {
    const ALL: &str = "SELECT entry FROM run_entries WHERE run = ?1 ORDER BY position";
    store.with(|store| store.prepare_cached(ALL)?.query_map([run], |row| row.get(0))?.collect())
}

/// With its position, which no other entry has.
pub(crate) fn last_entry(store: &Store, run: i64) -> Result<Option<(i64, String)>> {
    const LAST: &str = "SELECT position, entry FROM run_entries WHERE run = ?1 ORDER BY position DESC LIMIT 1";
    store.with(|store| store.query_row(LAST, [run], |row| Ok((row.get(0)?, row.get(1)?))).optional())
}

pub(crate) fn remove(store: &Store, run: i64) -> Result<()> {
    store.with(|store| {
        let transaction = Transaction::new_unchecked(store, TransactionBehavior::Immediate)?;
        store.execute("DELETE FROM run_entries WHERE run = ?1", [run])?;
        store.execute("DELETE FROM runs WHERE number = ?1", [run])?;
        transaction.commit()
    })
}

/// Gives the space of what was removed back to the disk.
pub(crate) fn shrink(store: &Store) -> Result<()> {
    store.with(|store| store.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);"))
}

//! The cache's table.

use std::time::{Duration, SystemTime};

use rusqlite::{OptionalExtension, params};
use thinkfn_backends::Question;
use thinkfn_core::Framing;

use super::{Key, Store, now};
use crate::Result;
use crate::cache::Group;
use crate::memory::Kept;

/// An entry is good until its own time is up, and for no longer than its reader allows.
pub(super) fn get(store: &Store, key: &Key, ttl: Option<Duration>) -> Result<Option<Kept>> {
    const FIND: &str = "SELECT answer, model FROM cache WHERE key = ?1 AND coalesce(expires, ?2) >= ?2 AND saved >= ?3";
    let now = now();
    let oldest = ttl.map_or(0.0, |ttl| now - ttl.as_secs_f64());
    let kept =
        |row: &rusqlite::Row<'_>| Ok(Kept { text: row.get(0)?, framing: Framing::default(), model: row.get(1)? });
    Ok(store
        .if_present(|store| store.prepare_cached(FIND)?.query_row(params![key, now, oldest], kept).optional())?
        .flatten())
}

pub(super) fn put(store: &Store, key: &Key, question: &Question, kept: &Kept, ttl: Option<Duration>) -> Result<()> {
    let now = now();
    let expires = ttl.map(|ttl| now + ttl.as_secs_f64());
    store.with(|store| {
        if expires.is_some() {
            store.prepare_cached("DELETE FROM cache WHERE expires < ?1")?.execute([now])?;
        }
        let row =
            params![key, question.name.as_deref(), question.module.as_deref(), kept.model, kept.text, now, expires];
        store.prepare_cached("REPLACE INTO cache VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)")?.execute(row).map(drop)
    })
}

/// The live entries that were saved by this time, by function.
pub(crate) fn groups(store: &Store, saved_by: f64) -> Result<Vec<Group>> {
    const GROUPS: &str = "
        SELECT function, module, count(*), sum(length(key) + octet_length(answer)), max(saved) FROM cache
        WHERE saved <= ?1 AND coalesce(expires, ?2) >= ?2 GROUP BY function, module";
    let group = |row: &rusqlite::Row<'_>| {
        Ok(Group {
            function: row.get(0)?,
            module: row.get(1)?,
            entries: row.get::<_, i64>(2)?.unsigned_abs(),
            bytes: row.get::<_, i64>(3)?.unsigned_abs(),
            newest: SystemTime::UNIX_EPOCH + Duration::try_from_secs_f64(row.get(4)?).unwrap_or_default(),
        })
    };
    Ok(store
        .if_present(|store| store.prepare(GROUPS)?.query_map([saved_by, now()], group)?.collect())?
        .unwrap_or_default())
}

pub(crate) fn remove(store: &Store, group: &Group, saved_by: f64) -> Result<()> {
    const REMOVE: &str = "DELETE FROM cache WHERE function IS ?1 AND module IS ?2 AND saved <= ?3";
    store.if_present(|store| store.execute(REMOVE, params![group.function, group.module, saved_by])).map(drop)
}

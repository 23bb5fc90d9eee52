//! A job's batches that a provider is working on, and the results of those that have ended.

use rusqlite::{OptionalExtension, Transaction, TransactionBehavior, params};

use super::Journal;
use crate::Result;

/// A batch that was submitted or, while it has no `remote_id`, may have been.
pub(crate) struct Pending {
    pub(crate) id: i64,
    pub(crate) backend: String,
    pub(crate) model: Option<String>,
    pub(crate) remote_id: Option<String>,
}

impl Journal {
    pub(crate) fn pending_batches(&self) -> Result<Vec<Pending>> {
        const PENDING: &str = "SELECT id, backend, model, remote_id FROM batches WHERE job = ?1 ORDER BY id";
        let pending = |row: &rusqlite::Row<'_>| {
            Ok(Pending { id: row.get(0)?, backend: row.get(1)?, model: row.get(2)?, remote_id: row.get(3)? })
        };
        self.store.with(|store| store.prepare(PENDING)?.query_map([self.job], pending)?.collect())
    }

    /// Notes that a batch is about to be submitted.
    pub(crate) fn intend_batch(&self, backend: &str, model: Option<&str>) -> Result<i64> {
        const INTEND: &str = "INSERT INTO batches (job, backend, model) VALUES (?1, ?2, ?3) RETURNING id";
        // Losing this or its receipt to a power cut would pay for a whole batch twice.
        self.store.synced(|store| store.query_row(INTEND, params![self.job, backend, model], |row| row.get(0)))
    }

    pub(crate) fn confirm_batch(&self, id: i64, remote_id: Option<&str>) -> Result<()> {
        self.store.synced(|store| {
            store.execute("UPDATE batches SET remote_id = ?2 WHERE id = ?1", params![id, remote_id]).map(drop)
        })
    }

    pub(crate) fn forget_batch(&self, id: i64) -> Result<()> {
        self.store.with(|store| store.execute("DELETE FROM batches WHERE id = ?1", [id]).map(drop))
    }

    pub(crate) fn save_batch_results(&self, results: Vec<(String, String)>) -> Result<()> {
        let rows = results.into_iter().map(|(entry, result)| (self.job, entry, result));
        self.store.write_each("REPLACE INTO batch_results VALUES (?1, ?2, ?3)", rows)
    }

    pub(crate) fn batch_result(&self, entry: &str) -> Result<Option<String>> {
        const FIND: &str = "SELECT result FROM batch_results WHERE job = ?1 AND entry = ?2";
        self.store
            .with(|store| store.prepare_cached(FIND)?.query_row(params![self.job, entry], |row| row.get(0)).optional())
    }

    pub(crate) fn has_batch_results(&self) -> Result<bool> {
        self.store.with(|store| store.prepare("SELECT 1 FROM batch_results WHERE job = ?1")?.exists([self.job]))
    }

    pub(crate) fn forget_batch_results(&self) -> Result<()> {
        self.store.with(|store| {
            let store = Transaction::new_unchecked(store, TransactionBehavior::Immediate)?;
            // Emptying a table is twenty times as fast as deleting its rows.
            match store.prepare("SELECT 1 FROM batch_results WHERE job < ?1 OR job > ?1")?.exists([self.job])? {
                true => store.execute("DELETE FROM batch_results WHERE job = ?1", [self.job])?,
                false => store.execute("DELETE FROM batch_results", [])?,
            };
            store.commit()
        })
    }
}

//! The embedded store: one SQLite file that holds the cache, and the journals of durable jobs and of agents' runs.
//!
//! It keeps digests of calls, and the replies, but never their inputs. A run's journal has all that its tools read. Many
//! processes may share it, on a local disk.

pub(crate) mod batches;
pub(crate) mod cache;
mod journal;
#[cfg(feature = "agents")]
pub(crate) mod runs;
mod stored;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use thinkfn_backends::{PerProcess, locked};

pub(crate) use self::journal::Journal;
pub(crate) use self::stored::Stored;
use crate::{Error, ErrorKind, Result, unix};

/// The format of the file, kept as SQLite's `user_version`.
const FORMAT_VERSION: u32 = 1;
const FILE_NAME: &str = "store.sqlite";
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OPEN: usize = 8;

const TABLES: &str = "
    CREATE TABLE cache (
        key BLOB PRIMARY KEY, function TEXT, module TEXT, model TEXT, answer TEXT NOT NULL, saved REAL NOT NULL, expires REAL
    ) WITHOUT ROWID;
    CREATE INDEX cache_by_expiry ON cache (expires) WHERE expires IS NOT NULL;
    CREATE TABLE jobs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
    CREATE TABLE journal (
        job INTEGER, position INTEGER, key BLOB NOT NULL, model TEXT, answer TEXT NOT NULL,
        wrapped INTEGER NOT NULL, null_means_absent INTEGER NOT NULL, PRIMARY KEY (job, position)
    ) WITHOUT ROWID;
    CREATE TABLE batches (id INTEGER PRIMARY KEY, job INTEGER NOT NULL, backend TEXT NOT NULL, model TEXT, remote_id TEXT);
    CREATE TABLE batch_results (job INTEGER, entry TEXT, result TEXT NOT NULL, PRIMARY KEY (job, entry));
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, job TEXT, key BLOB NOT NULL, agent TEXT NOT NULL, task TEXT NOT NULL,
        session TEXT NOT NULL, state TEXT NOT NULL, detail TEXT, updated REAL NOT NULL, setup TEXT NOT NULL, launch TEXT
    );
    CREATE INDEX runs_by_job ON runs (job, key) WHERE job IS NOT NULL;
    CREATE TABLE run_entries (position INTEGER PRIMARY KEY, run INTEGER NOT NULL, step INTEGER NOT NULL, entry TEXT NOT NULL);
    CREATE INDEX run_entries_by_run ON run_entries (run);
";

/// Identifies a call. 128 bits of a SHA-256 keep a million of them small.
pub(crate) type Key = [u8; 16];

static OPEN: PerProcess<Mutex<Vec<Open>>> = PerProcess::new(Mutex::default);

struct Open {
    path: PathBuf,
    identity: (u64, u64),
    connection: Connection,
}

fn open_stores() -> MutexGuard<'static, Vec<Open>> {
    locked(OPEN.get())
}

thread_local! {
    static HELD: Cell<Option<MutexGuard<'static, Vec<Open>>>> = const { Cell::new(None) };
}

/// Closes every connection and keeps them closed, or lets them open again. Hold them across `fork`: a child that
/// inherits an open SQLite file believes that it has the parent's locks.
pub fn hold_closed(is_held: bool) {
    HELD.set(is_held.then(open_stores).map(|mut open| {
        open.clear();
        open
    }));
}

#[derive(Clone)]
pub(crate) struct Store(PathBuf);

impl Store {
    pub(crate) fn in_folder(mut folder: PathBuf) -> Self {
        folder.push(FILE_NAME);
        Self(folder)
    }

    /// Runs `work`, unless there is no store yet.
    pub(crate) fn if_present<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<Option<T>> {
        match unix::file_identity(&self.0) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            identity => self.with_file(identity.map_err(|error| self.failed(&error))?, work).map(Some),
        }
    }

    /// The file's identity is looked up for each use, since someone may delete the folder while we run.
    fn with_file<T>(&self, identity: (u64, u64), work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut open = open_stores();
        let store = match open.iter().find(|open| open.identity == identity) {
            Some(store) => store,
            None => {
                open.retain(|open| open.path != self.0);
                if open.len() == MAX_OPEN {
                    open.remove(0);
                }
                open.push_mut(Open { path: self.0.clone(), identity, connection: self.connect()? })
            }
        };
        work(&store.connection).map_err(|error| self.failed(&error))
    }

    /// Runs `work`, making the store if need be.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let identity =
            unix::file_identity(&self.0).or_else(|_| create(&self.0).and_then(|()| unix::file_identity(&self.0)));
        self.with_file(identity.map_err(|error| self.failed(&error))?, work)
    }

    /// Runs a statement for each row, in one transaction, since a commit costs ten times what a row does.
    fn write_each<Row: rusqlite::Params>(&self, statement: &str, mut rows: impl Iterator<Item = Row>) -> Result<()> {
        self.with(|store| {
            let transaction = store.unchecked_transaction()?;
            let mut statement = store.prepare_cached(statement)?;
            rows.try_for_each(|row| statement.execute(row).map(drop))?;
            transaction.commit()
        })
    }

    /// As [`with`](Self::with), but waits for the disk, so that this write and all before it outlive a power cut.
    fn synced<T>(&self, write: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.with(|store| {
            store.pragma_update(None, "synchronous", "FULL")?;
            let written = write(store);
            store.pragma_update(None, "synchronous", "NORMAL").and(written)
        })
    }

    fn connect(&self) -> Result<Connection> {
        let failed = |error| self.failed(&error);
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&self.0, flags).map_err(failed)?;
        connection.busy_timeout(BUSY_TIMEOUT).map_err(failed)?;
        // Otherwise SQLite compiles some prepared statements again for each new value that is bound to them.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(failed)?;
        let version =
            |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        let found = version(&connection).map_err(failed)?;
        if found > FORMAT_VERSION {
            let message =
                format!("{} has format {found}, but this thinkfn reads up to {FORMAT_VERSION}", self.0.display());
            return Err(Error::new(ErrorKind::Config, message)
                .with_hint("upgrade thinkfn, or set `cache_dir` to another folder"));
        }
        let mut prepare = || {
            if found == 0 {
                use_write_ahead_log(&connection)?;
                let creation = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
                if version(&creation)? == 0 {
                    creation.execute_batch(TABLES)?;
                    creation.pragma_update(None, "user_version", FORMAT_VERSION)?;
                }
                creation.commit()?;
            }
            // A commit then outlives the process without waiting for the disk. A power cut may lose the last few.
            connection.pragma_update(None, "synchronous", "NORMAL")
        };
        prepare().map_err(failed)?;
        Ok(connection)
    }

    pub(crate) fn failed(&self, error: &dyn std::fmt::Display) -> Error {
        Error::new(ErrorKind::Store, format!("couldn't use the store {}: {error}", self.0.display()))
            .with_hint("free some disk space or fix its permissions; if it is damaged, move its folder aside")
    }
}

fn create(path: &Path) -> std::io::Result<()> {
    crate::state::create_folder(path.parent().unwrap_or(Path::new(".")))?;
    // Closing a file drops the process's locks on it, so this must never open one that SQLite has open.
    let _no_connection_opens = open_stores();
    match unix::private_file().write(true).create_new(true).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// This one statement ignores the busy timeout, so processes that race to make the store must try again.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let began = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && began.elapsed() < BUSY_TIMEOUT =>
            {
                std::thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
            }
            outcome => return outcome,
        }
    }
}

/// Seconds since 1970.
pub(crate) fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

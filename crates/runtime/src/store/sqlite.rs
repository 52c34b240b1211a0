//! The default store: one SQLite file that any number of processes share.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params};
use tokio::sync::Mutex;

use super::holder::Holder;
use super::{Batch, Cursor, FORMAT_VERSION, Failure, Key, PAGE_SIZE, Saved, Store, now, too_new};
use crate::Error;

const FILE: &str = "sessions.db";
/// Appends touch only the ends of the tables, and the system caches the file anyway.
const CACHE_PAGES: i32 = 64;
/// The first process to open the store reads the whole log, which SQLite lets grow to eight times this.
const LOG_BYTES_LEFT: u64 = 512 << 10;
const BUSY_LIMIT: Duration = Duration::from_secs(30);
const TABLES: &str = "
    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, cwd TEXT NOT NULL,
        title TEXT, updated INTEGER NOT NULL, holder INTEGER, lease INTEGER
    );
    CREATE INDEX sessions_by_owner ON sessions (owner);
    CREATE TABLE entries (
        session INTEGER NOT NULL, position INTEGER NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (session, position)
    ) WITHOUT ROWID;";

pub(super) struct Sqlite {
    dir: PathBuf,
    open: Arc<Mutex<Option<Open>>>,
}

struct Open {
    db: Connection,
    holder: Holder,
    log: PathBuf,
}

impl Sqlite {
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), open: Arc::default() }
    }

    /// Runs off the I/O thread, since another process may hold the write lock for a while.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Open) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Error> {
        let (mut slot, dir) = (self.open.clone().lock_owned().await, self.dir.clone());
        let done = tokio::task::spawn_blocking(move || match &mut *slot {
            Some(open) => work(open),
            None => work(slot.insert(Open::new(&dir)?)),
        });
        done.await.unwrap_or_else(|panic| Err(panic.into())).map_err(|failure| {
            match failure.downcast::<Error>() {
                Ok(error) => *error,
                Err(other) => Error::Store(format!("{}: {other}", self.dir.display())),
            }
        })
    }
}

impl Open {
    fn new(dir: &Path) -> Result<Self, Failure> {
        let path = dir.join(FILE);
        create_private(dir, &path)?;
        let mut db = Connection::open(path)?;
        db.busy_timeout(BUSY_LIMIT)?;
        // The last one out would otherwise sync and delete the log, and the next one in would make it again.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        db.pragma_update(None, "synchronous", "NORMAL")?;
        db.pragma_update(None, "cache_size", CACHE_PAGES)?;
        if format_version(&db)? == 0 {
            use_wal(&db)?;
            let setup = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if format_version(&setup)? == 0 {
                setup.execute_batch(TABLES)?;
                setup.pragma_update(None, "user_version", FORMAT_VERSION)?;
            }
            setup.commit()?;
        }
        Ok(Self { db, holder: Holder::new(dir)?, log: dir.join(format!("{FILE}-wal")) })
    }

    /// Empties a long log into the store, unless that would mean waiting for another process.
    fn shorten_log(&self) -> Result<(), Failure> {
        if self.log.metadata()?.len() > LOG_BYTES_LEFT {
            self.db.busy_timeout(Duration::ZERO)?;
            self.db.pragma_update(None, "wal_checkpoint", "TRUNCATE")?;
            // The first write to an empty log syncs it. This one spares the next process that.
            self.db.pragma_update(None, "application_id", 0)?;
        }
        Ok(())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        drop(self.shorten_log());
    }
}

/// SQLite gives its side files the mode of the main one.
pub(super) fn create_private(dir: &Path, file: &Path) -> std::io::Result<()> {
    let (mut folder, mut options) = (fs::DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folder.mode(0o700);
        options.mode(0o600);
    }
    folder.recursive(true).create(dir)?;
    // Never opens an existing file: closing it would drop the locks of every SQLite connection in this process.
    match options.write(true).create_new(true).open(file) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn format_version(db: &Connection) -> Result<i32, Failure> {
    match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
        newer if newer > FORMAT_VERSION => Err(too_new(newer)),
        version => Ok(version),
    }
}

/// This one statement ignores the busy time-out when two processes race to it.
fn use_wal(db: &Connection) -> rusqlite::Result<()> {
    let start = Instant::now();
    loop {
        match db.pragma_update(None, "journal_mode", "WAL") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && start.elapsed() < BUSY_LIMIT =>
            {
                std::thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
            }
            done => return done,
        }
    }
}

#[async_trait]
impl Store for Sqlite {
    /// A failure here comes up again, and is reported, at first use.
    fn warm_up(&self) {
        if let (true, Ok(mut slot)) = (self.dir.join(FILE).exists(), self.open.clone().try_lock_owned()) {
            let dir = self.dir.clone();
            tokio::task::spawn_blocking(move || *slot = slot.take().or_else(|| Open::new(&dir).ok()));
        }
    }

    async fn create(&self, key: Key, owner: String, cwd: String) -> Result<(), Error> {
        self.with(move |Open { db, holder, .. }| {
            let insert =
                "INSERT INTO sessions (id, owner, cwd, updated, holder, lease) VALUES (?, ?, ?, ?, ?, ?)";
            db.prepare_cached(insert)?.execute(params![key.id, owner, cwd, now(), holder.id, key.lease])?;
            Ok(())
        })
        .await
    }

    async fn claim(&self, key: Key, owner: String) -> Result<(), Error> {
        self.with(move |Open { db, holder, .. }| {
            let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let find = "SELECT holder FROM sessions WHERE id = ? AND owner = ?";
            match change.query_row(find, [&key.id, &owner], |row| row.get(0)).optional()? {
                None => return Err(Error::NotFound(key.id).into()),
                Some(Some(other)) if holder.is_alive(other) => return Err(Error::Busy(key.id).into()),
                Some(_) => {}
            }
            change.execute(
                "UPDATE sessions SET holder = ?, lease = ? WHERE id = ?",
                params![holder.id, key.lease, key.id],
            )?;
            Ok(change.commit()?)
        })
        .await
    }

    async fn read(&self, key: Key) -> Result<Vec<String>, Error> {
        self.with(move |Open { db, .. }| {
            let all =
                "SELECT entry FROM entries JOIN sessions ON session = number WHERE id = ? ORDER BY position";
            Ok(db.prepare(all)?.query_map([key.id], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn append(&self, key: Key, batch: Batch) -> Result<(), Error> {
        self.with(move |Open { db, .. }| {
            let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let touch = "UPDATE sessions SET updated = ?, title = coalesce(title, ?) WHERE id = ? AND lease = ? RETURNING number";
            let values = params![now(), batch.title, key.id, key.lease];
            let number: Option<i64> = change.prepare_cached(touch)?.query_row(values, |row| row.get(0)).optional()?;
            let number = number.ok_or(Error::Busy(key.id))?;
            for (position, entry) in (batch.first..).zip(&batch.entries) {
                let insert = "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
                change.prepare_cached(insert)?.execute(params![number, position, &**entry])?;
            }
            Ok(change.commit()?)
        })
        .await
    }

    async fn release(&self, key: Key) -> Result<(), Error> {
        self.with(move |Open { db, .. }| {
            let free = "UPDATE sessions SET holder = NULL, lease = NULL WHERE id = ? AND lease = ?";
            db.prepare_cached(free)?.execute(params![key.id, key.lease])?;
            Ok(())
        })
        .await
    }

    async fn delete(&self, key: Key) -> Result<(), Error> {
        self.with(move |Open { db, .. }| {
            db.pragma_update(None, "secure_delete", true)?;
            let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let entries = "DELETE FROM entries WHERE session = (SELECT number FROM sessions WHERE id = ? AND lease = ?)";
            change.execute(entries, params![key.id, key.lease])?;
            change.execute("DELETE FROM sessions WHERE id = ? AND lease = ?", params![key.id, key.lease])?;
            change.commit()?;
            // The log still has the old pages.
            Ok(db.pragma_update(None, "wal_checkpoint", "TRUNCATE")?)
        })
        .await
    }

    async fn list(&self, owner: String, cwd: Option<String>, below: Cursor) -> Result<Vec<Saved>, Error> {
        self.with(move |Open { db, .. }| {
            let mut page = db.prepare(
                "SELECT id, cwd, title, updated FROM sessions
                 WHERE owner = ? AND title IS NOT NULL AND cwd = coalesce(?, cwd) AND (updated, id) < (?, ?)
                 ORDER BY updated DESC, id DESC LIMIT ?",
            )?;
            let rows = page.query_map(params![owner, cwd, below.0, below.1, PAGE_SIZE as i64], |row| {
                Ok(Saved { id: row.get(0)?, cwd: row.get(1)?, title: row.get(2)?, updated: row.get(3)? })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
        .await
    }
}

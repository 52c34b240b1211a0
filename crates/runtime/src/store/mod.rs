//! Saved sessions.
//!
//! Whoever has a session open holds its lease. A session's row names the lease and the process that took it, and
//! each process holds one lock that ends with it. So a dead process's sessions are free at once, a live one's are
//! not, and an append under a lease that was taken over fails.

mod holder;
mod postgres;
mod sqlite;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use mm_model::Part;

use crate::Error;
use crate::history::Entry;

/// The version of the tables and of [`Entry`]'s JSON.
const FORMAT_VERSION: i32 = 1;
const PAGE_SIZE: usize = 100;
const TITLE_CHARS: usize = 80;

/// Opens nothing until first use.
pub(crate) fn open(address: &str, dir: &Path) -> Arc<dyn Store> {
    match address {
        "sqlite" => Arc::new(sqlite::Sqlite::new(dir)),
        url => Arc::new(postgres::Postgres::new(url)),
    }
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Which session, and under which lease.
#[derive(Clone)]
pub(crate) struct Key {
    id: String,
    lease: i64,
}

/// Entries to add. Those already there are skipped, so a save that was cut short can be made again.
#[derive(Clone, Default)]
pub(crate) struct Batch {
    first: i64,
    entries: Vec<Arc<str>>,
    /// For a session that has none yet.
    title: Option<String>,
}

/// Where a page of sessions starts: below this time and id.
type Cursor = (i64, String);

#[async_trait]
pub(crate) trait Store: Send + Sync {
    /// Gets ready in the background, if that is cheap and leaves no trace.
    fn warm_up(&self) {}
    async fn create(&self, key: Key, owner: String, cwd: String) -> Result<(), Error>;
    /// Fails with `NotFound` for another owner's session, and with `Busy` while a live process holds it.
    async fn claim(&self, key: Key, owner: String) -> Result<(), Error>;
    async fn read(&self, key: Key) -> Result<Vec<String>, Error>;
    /// Fails with `Busy` if the lease was lost.
    async fn append(&self, key: Key, batch: Batch) -> Result<(), Error>;
    async fn release(&self, key: Key) -> Result<(), Error>;
    async fn delete(&self, key: Key) -> Result<(), Error>;
    /// Up to [`PAGE_SIZE`] sessions that have had a prompt, latest first.
    async fn list(&self, owner: String, cwd: Option<String>, below: Cursor) -> Result<Vec<Saved>, Error>;
}

/// A saved session.
pub struct Saved {
    /// Its id.
    pub id: String,
    /// The folder that it began in.
    pub cwd: String,
    /// The start of its first prompt.
    pub title: String,
    /// When it last changed, in milliseconds since 1970.
    pub updated: i64,
}

/// Some saved sessions.
#[derive(Default)]
pub struct Page {
    /// Latest first.
    pub sessions: Vec<Saved>,
    /// Asks for the next page, if there may be one.
    pub next: Option<String>,
}

impl Page {
    pub(crate) async fn read(
        store: &dyn Store,
        owner: &str,
        cwd: Option<&Path>,
        cursor: Option<&str>,
    ) -> Result<Self, Error> {
        let parse = |cursor: &str| {
            cursor.split_once(' ').and_then(|(time, id)| Some((time.parse().ok()?, id.into())))
        };
        let below = cursor.map_or(Some((i64::MAX, String::new())), parse);
        let below = below.ok_or_else(|| Error::Request("the cursor is not one that mm gave".into()))?;
        let cwd = cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd.into()).to_string_lossy().into());
        let sessions = store.list(owner.into(), cwd, below).await?;
        let next = sessions.get(PAGE_SIZE - 1).map(|last| format!("{} {}", last.updated, last.id));
        Ok(Self { sessions, next })
    }
}

/// The sole right to append to one session.
pub(crate) struct Lease {
    store: Arc<dyn Store>,
    key: Key,
    unsaved: Batch,
}

impl Lease {
    fn new(store: Arc<dyn Store>, id: &str) -> Self {
        Self { store, key: Key { id: id.into(), lease: random_id() }, unsaved: Batch::default() }
    }

    pub async fn create(store: Arc<dyn Store>, owner: &str, id: &str, cwd: &Path) -> Result<Self, Error> {
        let lease = Self::new(store, id);
        lease.store.create(lease.key.clone(), owner.into(), cwd.to_string_lossy().into()).await?;
        Ok(lease)
    }

    pub async fn claim(store: Arc<dyn Store>, owner: &str, id: &str) -> Result<(Self, Vec<Entry>), Error> {
        let mut lease = Self::new(store, id);
        lease.store.claim(lease.key.clone(), owner.into()).await?;
        let parse = |line: &String| {
            serde_json::from_str(line).map_err(|e| Error::Store(format!("session {id} is damaged: {e}")))
        };
        match lease
            .store
            .read(lease.key.clone())
            .await
            .and_then(|lines| lines.iter().map(parse).collect::<Result<Vec<_>, _>>())
        {
            Ok(entries) => {
                lease.unsaved.first = entries.len() as i64;
                Ok((lease, entries))
            }
            Err(error) => {
                lease.release().await;
                Err(error)
            }
        }
    }

    pub async fn delete(store: Arc<dyn Store>, owner: &str, id: &str) -> Result<(), Error> {
        let lease = Self::new(store, id);
        lease.store.claim(lease.key.clone(), owner.into()).await?;
        lease.store.delete(lease.key).await
    }

    pub fn push(&mut self, entry: &Entry) {
        if let (Entry::Prompt(parts), 0, None) = (entry, self.unsaved.first, &self.unsaved.title) {
            let text = Part::join(parts);
            let spaced = text.trim_start().chars().map(|c| if c.is_control() { ' ' } else { c });
            self.unsaved.title = Some(spaced.take(TITLE_CHARS).collect());
        }
        self.unsaved
            .entries
            .push(serde_json::to_string(entry).expect("entries have only string keys").into());
    }

    /// After a failure the entries stay, and the next save brings them along.
    pub async fn save(&mut self) -> Result<(), Error> {
        if !self.unsaved.entries.is_empty() {
            self.store.append(self.key.clone(), self.unsaved.clone()).await?;
            self.unsaved =
                Batch { first: self.unsaved.first + self.unsaved.entries.len() as i64, ..Batch::default() };
        }
        Ok(())
    }

    pub async fn release(mut self) {
        let saved = self.save().await;
        if let Err(error) = saved.and(self.store.release(self.key).await) {
            tracing::warn!("while closing a session: {error}");
        }
    }
}

/// Positive, and different across processes that start at the same instant.
fn random_id() -> i64 {
    (uuid::Uuid::new_v4().as_u64_pair().1 & (u64::MAX >> 2)).cast_signed()
}

fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64)
}

fn too_new(version: i32) -> Failure {
    format!("the store has format {version}, and this mm reads up to {FORMAT_VERSION}; upgrade mm").into()
}

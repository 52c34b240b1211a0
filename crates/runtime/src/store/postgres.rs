//! The store that replicas share. Each holds one connection for its lock, and a small pool for everything else.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use deadpool_postgres::{Client, Manager, Pool};
use reqwest::Url;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::Mutex as AsyncMutex;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Batch, Cursor, FORMAT_VERSION, Failure, Key, PAGE_SIZE, Saved, Store, now, random_id, too_new};
use crate::error::root_cause;
use crate::{Error, lock};

const POOL_SIZE: usize = 8;
/// For any one operation, with its wait for a connection.
const TIME_LIMIT: Duration = Duration::from_secs(15);
/// The database frees the sessions of a replica whose machine has vanished, and never those of one that is idle.
const KEEP_ALIVE: &str = "
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'";
/// Replicas that start together take turns under this advisory lock. Holders' locks are positive.
const SETUP_LOCK: &str = "SELECT pg_advisory_xact_lock(-28013)";
const TABLES: &str = "
    CREATE TABLE mm_format (version integer NOT NULL);
    CREATE TABLE mm_sessions (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id text NOT NULL UNIQUE, owner text NOT NULL,
        cwd text NOT NULL, title text, updated bigint NOT NULL, holder bigint, lease bigint
    );
    CREATE INDEX ON mm_sessions (owner);
    CREATE TABLE mm_entries (
        session bigint REFERENCES mm_sessions ON DELETE CASCADE, position bigint, entry text NOT NULL,
        PRIMARY KEY (session, position)
    );";
const RELEASE: &str =
    "UPDATE mm_sessions SET holder = NULL, lease = NULL WHERE id = ANY($1) AND lease = ANY($2)";

type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Postgres {
    url: String,
    holder: i64,
    /// The pool, and the connection whose advisory lock is this process's sign of life.
    open: AsyncMutex<Option<(Pool, deadpool_postgres::ClientWrapper)>>,
    /// By lease, the sessions that closed while the database was away. They would otherwise stay busy while we live.
    unreleased: Mutex<HashMap<i64, String>>,
}

impl Postgres {
    pub fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            holder: random_id(),
            open: AsyncMutex::default(),
            unreleased: Mutex::default(),
        }
    }

    /// Connects at first use, and again whenever the lock was lost.
    async fn pool(&self) -> Result<Pool, Failure> {
        let mut open = self.open.lock().await;
        if let Some((pool, _)) = open.as_ref().filter(|(_, locker)| !locker.is_closed()) {
            return Ok(pool.clone());
        }
        let (config, tls) = settings(&self.url)?;
        let pool =
            Pool::builder(Manager::new(config, MakeRustlsConnect::new(tls))).max_size(POOL_SIZE).build()?;
        let mut locker = Client::take(pool.get().await?);
        set_up(&mut locker).await?;
        locker.batch_execute(KEEP_ALIVE).await?;
        locker.execute("SELECT pg_advisory_lock($1)", &[&self.holder]).await?;
        Ok(open.insert((pool, locker)).0.clone())
    }

    async fn release_late(&self, client: &Client) -> Result<(), Failure> {
        let (ids, leases): (Vec<_>, Vec<_>) =
            lock(&self.unreleased).iter().map(|(lease, id)| (id.clone(), *lease)).unzip();
        if !ids.is_empty() {
            client.execute(RELEASE, &[&ids, &leases]).await?;
            let mut unreleased = lock(&self.unreleased);
            leases.iter().for_each(|lease| drop(unreleased.remove(lease)));
        }
        Ok(())
    }

    /// Runs a statement after whose failure nobody will release the lease, which may be held all the same.
    async fn query_or_let_go(
        &self,
        key: &Key,
        statement: &str,
        values: Values<'_>,
    ) -> Result<Vec<Row>, Error> {
        let let_go = |_: &Error| drop(lock(&self.unreleased).insert(key.lease, key.id.clone()));
        self.query(statement, values).await.inspect_err(let_go)
    }

    /// Runs one statement, which is one transaction.
    async fn query(&self, statement: &str, values: Values<'_>) -> Result<Vec<Row>, Error> {
        let mut client = None;
        let work = async {
            let client = client.insert(self.pool().await?.get().await?);
            self.release_late(client).await?;
            Ok::<_, Failure>(client.query(&client.prepare_cached(statement).await?, values).await?)
        };
        match tokio::time::timeout(TIME_LIMIT, work).await {
            Ok(rows) => {
                rows.map_err(|failure| Error::Store(format!("PostgreSQL: {}", root_cause(&*failure))))
            }
            Err(_) => {
                // A connection that is stuck must not go back to the pool.
                drop(client.map(Client::take));
                Err(Error::Store("PostgreSQL did not answer within 15 seconds".into()))
            }
        }
    }
}

/// Unless the URL says otherwise, anything but this machine is reached over TLS. A certificate is always verified.
fn settings(url: &str) -> Result<(Config, rustls::ClientConfig), Failure> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    // The driver knows neither `sslrootcert` nor the `verify-*` modes.
    let (tls_options, others): (Vec<_>, Vec<_>) =
        query.split('&').partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
    let mut config: Config = format!("{address}?{}", others.join("&")).parse()?;
    let tls_options = Url::parse(&format!("options:?{}", tls_options.join("&")))?;
    let option =
        |name| tls_options.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    let roots = option("sslrootcert").filter(|path| path != "system");
    let is_plain =
        roots.is_none() && config.get_hostaddrs().is_empty() && config.get_hosts().iter().all(is_local);
    let mode = match option("sslmode").as_deref() {
        Some("disable") => SslMode::Disable,
        None if is_plain => SslMode::Disable,
        Some("prefer") => SslMode::Prefer,
        None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into()),
    };
    config.ssl_mode(mode).application_name("mm");
    // After a failover, this is how we learn that our lock is gone and must be taken again.
    config
        .keepalives_idle(Duration::from_secs(10))
        .keepalives_interval(Duration::from_secs(5))
        .keepalives_retries(3);
    let mut trusted = rustls::RootCertStore::empty();
    match roots {
        None if mode != SslMode::Disable => return Ok((config, mm_model::tls_config()?)),
        None => {}
        Some(path) => {
            for certificate in
                CertificateDer::pem_file_iter(&path).map_err(|error| format!("{path}: {error}"))?
            {
                trusted.add(certificate?)?;
            }
        }
    }
    Ok((config, mm_model::tls_config_trusting(trusted)?))
}

async fn set_up(client: &mut tokio_postgres::Client) -> Result<(), Failure> {
    let setup = client.transaction().await?;
    setup.batch_execute(SETUP_LOCK).await?;
    if setup.query_one("SELECT to_regclass('mm_format') IS NULL", &[]).await?.try_get(0)? {
        setup.batch_execute(TABLES).await?;
        setup.execute("INSERT INTO mm_format VALUES ($1)", &[&FORMAT_VERSION]).await?;
    }
    match setup.query_one("SELECT version FROM mm_format", &[]).await?.try_get(0)? {
        newer if newer > FORMAT_VERSION => Err(too_new(newer)),
        _ => Ok(setup.commit().await?),
    }
}

#[async_trait]
impl Store for Postgres {
    async fn create(&self, key: Key, owner: String, cwd: String) -> Result<(), Error> {
        let insert = "INSERT INTO mm_sessions (id, owner, cwd, updated, holder, lease) VALUES ($1, $2, $3, $4, $5, $6)";
        self.query(insert, &[&key.id, &owner, &cwd, &now(), &self.holder, &key.lease]).await.map(drop)
    }

    async fn claim(&self, key: Key, owner: String) -> Result<(), Error> {
        // The id is a client's, and PostgreSQL's text cannot hold every string.
        if uuid::Uuid::try_parse(&key.id).is_err() {
            return Err(Error::NotFound(key.id));
        }
        // A holder whose lock can be shared is dead. Of two claims at once, the later one sees the new holder.
        let claim = "WITH taken AS (
                UPDATE mm_sessions SET holder = $3, lease = $4
                WHERE id = $1 AND owner = $2 AND (holder IS NULL OR pg_try_advisory_xact_lock_shared(holder))
                RETURNING 1)
            SELECT EXISTS (SELECT FROM taken) FROM mm_sessions WHERE id = $1 AND owner = $2";
        let rows = self.query_or_let_go(&key, claim, &[&key.id, &owner, &self.holder, &key.lease]).await?;
        match rows.first().map(|row| row.get(0)) {
            Some(true) => Ok(()),
            Some(false) => Err(Error::Busy(key.id)),
            None => Err(Error::NotFound(key.id)),
        }
    }

    async fn read(&self, key: Key) -> Result<Vec<String>, Error> {
        let all = "SELECT entry FROM mm_entries JOIN mm_sessions ON session = number WHERE id = $1 ORDER BY position";
        Ok(self.query(all, &[&key.id]).await?.iter().map(|row| row.get(0)).collect())
    }

    async fn append(&self, key: Key, batch: Batch) -> Result<(), Error> {
        let append = "WITH held AS (
                UPDATE mm_sessions SET updated = $1, title = coalesce(title, $2) WHERE id = $3 AND lease = $4
                RETURNING number),
            added AS (
                INSERT INTO mm_entries
                SELECT number, $5 + at - 1, entry FROM held, unnest($6::text[]) WITH ORDINALITY AS new (entry, at)
                ON CONFLICT DO NOTHING)
            SELECT FROM held";
        let entries: Vec<&str> = batch.entries.iter().map(AsRef::as_ref).collect();
        let held =
            self.query(append, &[&now(), &batch.title, &key.id, &key.lease, &batch.first, &entries]).await?;
        if held.is_empty() { Err(Error::Busy(key.id)) } else { Ok(()) }
    }

    async fn release(&self, key: Key) -> Result<(), Error> {
        self.query_or_let_go(&key, RELEASE, &[&vec![&key.id], &vec![key.lease]]).await.map(drop)
    }

    async fn delete(&self, key: Key) -> Result<(), Error> {
        let delete = "DELETE FROM mm_sessions WHERE id = $1 AND lease = $2";
        self.query_or_let_go(&key, delete, &[&key.id, &key.lease]).await.map(drop)
    }

    async fn list(&self, owner: String, cwd: Option<String>, below: Cursor) -> Result<Vec<Saved>, Error> {
        let page = "SELECT id, cwd, title, updated FROM mm_sessions
            WHERE owner = $1 AND title IS NOT NULL AND cwd = coalesce($2, cwd) AND (updated, id) < ($3, $4)
            ORDER BY updated DESC, id DESC LIMIT $5";
        let rows = self.query(page, &[&owner, &cwd, &below.0, &below.1, &(PAGE_SIZE as i64)]).await?;
        Ok(rows
            .iter()
            .map(|row| Saved { id: row.get(0), cwd: row.get(1), title: row.get(2), updated: row.get(3) })
            .collect())
    }
}

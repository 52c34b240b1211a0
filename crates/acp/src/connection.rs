//! The life of one connection. The reader never waits for the writer, so a cancel gets through a full pipe.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, Sink, Stream, StreamExt};
use mm_runtime::{Agent, Error, Session, Ticket, lock};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Server;
use crate::client::{Abilities, Client};
use crate::fault::Fault;
use crate::frame::{self, Frame};
use crate::peer::Peer;

/// Past this, the connection is not read until one is answered.
const MAX_OPEN_REQUESTS: usize = 65_536;

pub(crate) struct Connection {
    pub server: Arc<Server>,
    /// Which token a remote client came with.
    pub tenant: Option<String>,
    pub peer: Peer,
    pub agreed: OnceLock<Agreed>,
    pub sessions: Mutex<HashMap<String, Arc<Session>>>,
}

/// What `initialize` settled.
pub(crate) struct Agreed {
    pub agent: Arc<Agent>,
    /// Whose saved sessions the client sees.
    pub owner: String,
    pub abilities: Abilities,
}

/// The part of a request that can wait. A prompt's ticket is kept until its response is queued.
pub(crate) type Work = BoxFuture<'static, (Result<Value, Fault>, Option<Ticket>)>;

pub(crate) async fn serve(
    server: Arc<Server>,
    tenant: Option<String>,
    incoming: impl Stream<Item = Vec<u8>>,
    outgoing: impl Sink<Vec<u8>>,
    stop: CancellationToken,
) -> Result<(), Error> {
    let peer = Peer::new(stop.child_token());
    let connection =
        Arc::new(Connection { server, tenant, peer, agreed: OnceLock::new(), sessions: Mutex::default() });
    let session = async {
        let tasks = TaskTracker::new();
        let ended = connection.peer.hung_up.run_until_cancelled(connection.read(incoming, &tasks)).await;
        connection.wind_up(tasks).await;
        ended.unwrap_or(Ok(()))
    };
    let (ended, ()) = tokio::join!(biased; session, connection.peer.write_to(outgoing));
    match connection.agreed.get() {
        None => ended.and_then(|()| connection.server.plain_agent().map(drop)),
        Some(_) => ended,
    }
}

impl Connection {
    /// Fails when `initialize` finds the definition wrong, since nothing can follow that.
    async fn read(
        self: &Arc<Self>,
        incoming: impl Stream<Item = Vec<u8>>,
        tasks: &TaskTracker,
    ) -> Result<(), Error> {
        let mut incoming = pin!(incoming);
        let open_requests = Arc::new(Semaphore::new(MAX_OPEN_REQUESTS));
        while let Some(line) = incoming.next().await {
            let mut fatal = None;
            let (id, work) = match frame::parse(&line) {
                Some(Frame::Request { id, method, params }) => {
                    let work = self.begin(&method, params).inspect_err(|error| {
                        fatal = (method == "initialize" && matches!(error, Error::Config(_)))
                            .then(|| error.clone());
                    });
                    (id, work.map_err(Fault::from))
                }
                Some(Frame::Broken { id, fault }) => (id, Err(fault)),
                Some(Frame::Notification { method, params }) => {
                    self.notice(&method, &params);
                    continue;
                }
                Some(Frame::Response { id, outcome }) => {
                    self.peer.answer(&id, outcome);
                    continue;
                }
                None => continue,
            };
            let (connection, slot) = (self.clone(), open_requests.clone().acquire_owned().await);
            tasks.spawn(async move {
                let (outcome, _ticket) = match work {
                    Ok(work) => {
                        AssertUnwindSafe(work).catch_unwind().await.unwrap_or((Err(Fault::panic()), None))
                    }
                    Err(fault) => (Err(fault), None),
                };
                connection.peer.respond(id, outcome).await;
                drop(slot);
            });
            fatal.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    fn notice(&self, method: &str, params: &Value) {
        if let ("session/cancel", Some(Ok(session))) =
            (method, params["sessionId"].as_str().map(|id| self.session(id)))
        {
            session.cancel();
        }
    }

    async fn wind_up(&self, tasks: TaskTracker) {
        lock(&self.sessions).values().for_each(|session| session.cancel());
        self.peer.hung_up.cancel();
        tasks.close();
        tasks.wait().await;
        let sessions = std::mem::take(&mut *lock(&self.sessions));
        join_all(sessions.values().map(async |session| session.close(&self.client(session.id())).await))
            .await;
        self.peer.end();
    }

    pub fn session(&self, id: &str) -> Result<Arc<Session>, Error> {
        lock(&self.sessions).get(id).cloned().ok_or_else(|| Error::NotFound(id.into()))
    }

    /// The client, as the host of one session.
    pub fn client<'a>(&'a self, session_id: &'a str) -> Client<'a> {
        let abilities = self.agreed.get().map(|agreed| agreed.abilities).unwrap_or_default();
        Client { peer: &self.peer, session_id, abilities }
    }
}

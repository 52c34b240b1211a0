//! The life of one connection. The reader never waits for the writer, so a cancel gets through a full pipe.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, Sink, Stream, StreamExt};
use mm_runtime::{Agent, Error, Session, Ticket, lock};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::client::{Abilities, Client};
use crate::fault::Fault;
use crate::frame::{self, Frame};
use crate::metrics::Counted;
use crate::peer::Peer;
use crate::{Server, Visitor};

/// Past this, the connection is not read until one is answered.
const MAX_OPEN_REQUESTS: usize = 65_536;

pub(crate) struct Connection {
    pub server: Arc<Server>,
    /// `None` for a local client.
    pub visitor: Option<Visitor>,
    pub peer: Peer,
    pub agreed: OnceLock<Agreed>,
    pub sessions: Mutex<HashMap<String, Seated>>,
}

/// An open session, and its part of the server's limit.
pub(crate) struct Seated {
    pub session: Arc<Session>,
    pub _seat: (OwnedSemaphorePermit, Counted),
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
    visitor: Option<Visitor>,
    incoming: impl Stream<Item = Vec<u8>>,
    outgoing: impl Sink<Vec<u8>>,
    stop: CancellationToken,
) -> Result<(), Error> {
    let _counted = Counted::new(&server.metrics.connections);
    let peer = Peer::new(stop.child_token());
    let connection =
        Arc::new(Connection { server, visitor, peer, agreed: OnceLock::new(), sessions: Mutex::default() });
    let session = async {
        let tasks = TaskTracker::new();
        let drained = async {
            connection.server.draining.cancelled().await;
            tasks.close();
            tasks.wait().await;
        };
        let ended = tokio::select! {
            ended = connection.read(incoming, &tasks) => ended,
            () = connection.peer.hung_up.cancelled() => Ok(()),
            () = drained => Ok(()),
        };
        connection.wind_up(tasks).await;
        ended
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
        lock(&self.sessions).values().for_each(|open| open.session.cancel());
        self.peer.hung_up.cancel();
        tasks.close();
        tasks.wait().await;
        let sessions = std::mem::take(&mut *lock(&self.sessions));
        let clients: Vec<_> = sessions.keys().map(|id| self.client(id)).collect();
        join_all(
            sessions
                .values()
                .zip(&clients)
                .map(|(open, client)| open.session.close(client))
                .collect::<Vec<_>>(),
        )
        .await;
        self.peer.end();
    }

    pub fn session(&self, id: &str) -> Result<Arc<Session>, Error> {
        lock(&self.sessions)
            .get(id)
            .map(|open| open.session.clone())
            .ok_or_else(|| Error::NotFound(id.into()))
    }

    /// The client, as the host of one session.
    pub fn client<'a>(&'a self, session_id: &'a str) -> Client<'a> {
        let abilities = self.agreed.get().map(|agreed| agreed.abilities).unwrap_or_default();
        Client { peer: &self.peer, metrics: Some(&self.server.metrics), session_id, abilities }
    }
}

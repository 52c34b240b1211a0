//! One ACP connection, which all sessions share: what the agent offers, and whose each message is.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::feature::Feature;
use crate::flow::{Flow, Need};
use crate::frame::Frame;
use crate::route::{Question, Route};
use crate::rpc::{INTERNAL_ERROR, METHOD_NOT_FOUND, Rpc};
use crate::transport::{Outbox, Transport};
use crate::{Error, Result, lock};

const PROTOCOL_VERSION: u64 = 1;

pub(crate) struct Connection {
    pub(crate) rpc: Rpc,
    pub(crate) flow: Flow,
    /// Where the connection's tasks run, so that handles can be used and dropped on any thread.
    pub(crate) runtime: Handle,
    /// The answer to `initialize`.
    offer: OnceLock<Value>,
    routes: Mutex<Routes>,
    /// Fires when nothing is left of the transport.
    finished: CancellationToken,
}

#[derive(Default)]
struct Routes {
    open: HashMap<String, Arc<Route>>,
    /// Updates for sessions that are being opened, whose ids may not be known yet.
    early: HashMap<String, Vec<Value>>,
    opening: usize,
}

impl Connection {
    pub(crate) fn over<T: Transport>(transport: impl FnOnce(Outbox) -> T) -> Arc<Self> {
        let (rpc, outbox) = Rpc::new();
        let connection = Arc::new(Self {
            rpc,
            flow: Flow::default(),
            runtime: Handle::current(),
            offer: OnceLock::new(),
            routes: Mutex::default(),
            finished: CancellationToken::new(),
        });
        tokio::spawn(Reader(connection.clone()).run(transport(outbox)));
        connection
    }

    pub(crate) async fn initialize(&self, definition: Option<Value>) -> Result<()> {
        let mut params = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {},
            "clientInfo": {"name": "mini-me-rust", "version": env!("CARGO_PKG_VERSION")},
        });
        let is_defined = definition.is_some();
        if let Some(definition) = definition {
            params["_meta"]["mm"]["agent"] = definition;
        }
        let offer = self.request("initialize", params).await?;
        let version = &self.offer.get_or_init(|| offer)["protocolVersion"];
        if version != PROTOCOL_VERSION {
            let message =
                format!("the agent speaks version {version} of ACP, and this client {PROTOCOL_VERSION}");
            return Err(Error::Protocol(message));
        }
        if is_defined { self.require(Feature::Definitions) } else { Ok(()) }
    }

    pub(crate) fn offers(&self, feature: Feature) -> bool {
        self.offer.get().is_some_and(|offer| feature.is_in(offer))
    }

    /// Agents ignore what they don't know, so asking blindly would fail in silence.
    pub(crate) fn require(&self, feature: Feature) -> Result<()> {
        if self.offers(feature) { Ok(()) } else { Err(Error::Unsupported(feature.name())) }
    }

    pub(crate) async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let _claim = self.flow.claim(Need::Awaited);
        self.rpc.request(method, params).await
    }

    /// Opens a session, and sends its messages to the route that `create` makes of its id and its updates so far.
    /// Must be run to its end.
    pub(crate) async fn open(
        &self,
        method: &str,
        params: Value,
        create: impl FnOnce(String, Vec<Value>) -> Route,
    ) -> Result<Arc<Route>> {
        let known_id = params["sessionId"].as_str().map(str::to_owned);
        lock(&self.routes).opening += 1;
        let id = self.request(method, params).await.and_then(|response| {
            let id = known_id.or_else(|| response["sessionId"].as_str().map(str::to_owned));
            id.ok_or_else(|| Error::Protocol(format!("the agent answered {method} with no sessionId")))
        });

        let mut routes = lock(&self.routes);
        let route = id.and_then(|id| {
            if routes.open.contains_key(&id) {
                return Err(Error::already_open(&id));
            }
            let route = Arc::new(create(id.clone(), routes.early.remove(&id).unwrap_or_default()));
            routes.open.insert(id, route.clone());
            Ok(route)
        });
        routes.opening -= 1;
        if routes.opening == 0 {
            routes.early.clear();
        }
        route
    }

    pub(crate) fn route(&self, id: &str) -> Option<Arc<Route>> {
        lock(&self.routes).open.get(id).cloned()
    }

    pub(crate) fn routes(&self) -> Vec<Arc<Route>> {
        lock(&self.routes).open.values().cloned().collect()
    }

    pub(crate) fn forget(&self, id: &str) -> Option<Arc<Route>> {
        lock(&self.routes).open.remove(id)
    }

    /// Ends the connection. The transport winds down in the background.
    pub(crate) fn hang_up(&self) {
        self.rpc.end(Error::Closed("agent"));
    }

    pub(crate) async fn finished(&self) {
        self.finished.cancelled().await;
    }

    fn dispatch(self: &Arc<Self>, message: &[u8]) {
        match Frame::parse(message) {
            Some(Frame::Response { id, outcome }) => self.rpc.settle(id, outcome),
            Some(Frame::Request { id, method, params }) => self.serve(id, &method, params),
            Some(Frame::Notification { method, params }) => match method.as_str() {
                "session/update" => self.update(params, message.len()),
                "$/cancel_request" => self.rpc.withdraw(&params["requestId"]),
                _ => {}
            },
            None => {}
        }
    }

    fn update(&self, mut params: Value, size: usize) {
        let update =
            params.get_mut("update").map(Value::take).filter(|update| update["sessionUpdate"].is_string());
        let (Some(id), Some(update)) = (params["sessionId"].as_str(), update) else { return };
        let mut routes = lock(&self.routes);
        if let Some(route) = routes.open.get(id) {
            route.update(update, size);
        } else if routes.opening > 0 {
            routes.early.entry(id.into()).or_default().push(update);
        }
    }

    /// The program's code runs in a task of its own, so that reading goes on.
    fn serve(self: &Arc<Self>, id: Value, method: &str, params: Value) {
        let question = match method {
            "session/request_permission" => Question::Permission,
            "_mm/function" | "_mm/hook" => Question::Callback,
            _ => return self.rpc.respond(&id, Err((METHOD_NOT_FOUND, "Method not found".into()))),
        };
        let Some(route) = params["sessionId"].as_str().and_then(|session| self.route(session)) else {
            return self.rpc.respond(&id, Err((INTERNAL_ERROR, "the request names no open session".into())));
        };
        let answer = route.answer(question, params, self.rpc.accept(id.clone()));
        let connection = self.clone();
        tokio::spawn(async move {
            connection.rpc.respond(&id, answer.await.map_err(|message| (INTERNAL_ERROR, message)));
        });
    }
}

/// The task that reads. However it ends, by the runtime's shutdown too, nobody is left waiting.
struct Reader(Arc<Connection>);

impl Reader {
    async fn run(self, mut transport: impl Transport) {
        let Self(connection) = &self;
        let read = async {
            loop {
                connection.flow.open().await;
                match transport.receive().await {
                    Ok(message) => connection.dispatch(&message),
                    Err(reason) => return connection.rpc.end(reason),
                }
                // One read can bring thousands of messages, and their consumers need turns too.
                tokio::task::coop::consume_budget().await;
            }
        };
        connection.rpc.ended().run_until_cancelled(read).await;
        transport.close().await;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.0.hang_up();
        self.0.finished.cancel();
    }
}

//! The sending half of JSON-RPC 2.0, and the requests that are open in each direction. It knows nothing of agents.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::transport::{MESSAGE_LIMIT, Outbox};
use crate::{Error, Result, lock};

pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INTERNAL_ERROR: i64 = -32603;

/// The longest text of an error that the agent is sent.
const ERROR_BYTES: usize = 64 << 10;

pub(crate) struct Rpc {
    /// Once the connection has ended, the reason.
    state: Mutex<Result<Open>>,
    next_id: AtomicU64,
    ended: CancellationToken,
}

struct Open {
    outbox: mpsc::UnboundedSender<String>,
    outgoing: HashMap<u64, oneshot::Sender<Result<Value>>>,
    incoming: HashMap<Value, CancellationToken>,
}

impl Rpc {
    pub(crate) fn new() -> (Self, Outbox) {
        let (outbox, queued) = mpsc::unbounded_channel();
        let open = Open { outbox, outgoing: HashMap::new(), incoming: HashMap::new() };
        (Self { state: Mutex::new(Ok(open)), next_id: 1.into(), ended: CancellationToken::new() }, queued)
    }

    /// Sends at once, so that messages leave in the order of the calls. The future is the response.
    pub(crate) fn request(&self, method: &str, params: Value) -> impl Future<Output = Result<Value>> + use<> {
        let (settle, response) = oneshot::channel();
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let sent = encode(json!({"id": id, "method": method}), "params", params).and_then(|text| {
            self.with(|open| {
                open.outgoing.insert(id, settle);
                open.send(text);
            })
        });
        async move {
            sent?;
            response.await.unwrap_or(Err(Error::Closed("agent")))
        }
    }

    /// A notification that is lost to the connection's end needs no error: the open requests get that.
    pub(crate) fn notify(&self, method: &str, params: Value) {
        let text = encode(json!({"method": method}), "params", params);
        drop(text.and_then(|text| self.with(|open| open.send(text))));
    }

    pub(crate) fn settle(&self, id: u64, outcome: Result<Value>) {
        if let Ok(Some(waiter)) = self.with(|open| open.outgoing.remove(&id)) {
            drop(waiter.send(outcome));
        }
    }

    /// Notes a request from the agent. The token fires when the answer is no longer wanted.
    pub(crate) fn accept(&self, id: Value) -> CancellationToken {
        let withdrawn = self.ended.child_token();
        drop(self.with(|open| open.incoming.insert(id, withdrawn.clone())));
        withdrawn
    }

    pub(crate) fn withdraw(&self, id: &Value) {
        if let Ok(Some(withdrawn)) = self.with(|open| open.incoming.remove(id)) {
            withdrawn.cancel();
        }
    }

    pub(crate) fn respond(&self, id: &Value, outcome: Result<Box<RawValue>, (i64, String)>) {
        let text = outcome
            .and_then(|result| {
                // JSON that the program wrote itself may span lines. Only its white space can.
                let result = result.get().replace('\n', " ");
                within_limit(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#))
                    .map_err(|error| (INTERNAL_ERROR, error.to_string()))
            })
            .or_else(|(code, mut message)| {
                message.truncate(message.floor_char_boundary(ERROR_BYTES));
                encode(json!({"id": id}), "error", json!({"code": code, "message": message}))
            });
        drop(self.with(|open| {
            open.incoming.remove(id);
            text.map(|text| open.send(text))
        }));
    }

    /// Fails the open requests and all later ones, withdraws the agent's, and ends the outbox. The first reason stays.
    pub(crate) fn end(&self, reason: Error) {
        let mut state = lock(&self.state);
        let Ok(open) = &mut *state else { return };
        for (_, waiter) in open.outgoing.drain() {
            drop(waiter.send(Err(reason.clone())));
        }
        *state = Err(reason);
        self.ended.cancel();
    }

    pub(crate) fn ended(&self) -> &CancellationToken {
        &self.ended
    }

    fn with<T>(&self, action: impl FnOnce(&mut Open) -> T) -> Result<T> {
        lock(&self.state).as_mut().map(action).map_err(|reason| reason.clone())
    }
}

impl Open {
    fn send(&self, text: String) {
        // If the writer is gone, the transport is about to end the connection with a better reason.
        drop(self.outbox.send(text));
    }
}

/// The body is moved in, since `json!` would copy it.
fn encode(mut frame: Value, key: &str, body: Value) -> Result<String> {
    frame["jsonrpc"] = "2.0".into();
    frame[key] = body;
    within_limit(frame.to_string())
}

fn within_limit(text: String) -> Result<String> {
    if text.len() > MESSAGE_LIMIT {
        return Err(Error::Limit("the message is over the protocol's limit of 64 MiB".into()));
    }
    Ok(text)
}

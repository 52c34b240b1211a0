//! The sending half of JSON-RPC: one ordered, bounded queue of frames, and our requests that await an answer.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use futures::{Sink, SinkExt};
use mm_runtime::lock;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use crate::fault::Fault;

/// Senders wait once this much is queued or being written. A larger frame takes all of it.
const QUEUE_BYTES: usize = 128 << 10;
/// How long a client that has hung up may leave its last frames unread.
const FAREWELL: Duration = Duration::from_secs(2);
const GONE: &str = "the client has gone";

pub(crate) struct Peer {
    queue: Mutex<Queue>,
    room: Semaphore,
    filled: Notify,
    requests: Mutex<Requests>,
    /// The client will send nothing more.
    pub hung_up: CancellationToken,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// The part of `room` that `lines` holds.
    taken: usize,
    ended: bool,
}

#[derive(Default)]
struct Requests {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Result<Value, String>>>,
}

impl Peer {
    pub fn new(hung_up: CancellationToken) -> Self {
        let room = Semaphore::new(QUEUE_BYTES);
        Self { queue: Mutex::default(), room, filled: Notify::new(), requests: Mutex::default(), hung_up }
    }

    pub async fn notify(&self, method: &str, params: impl Serialize) {
        #[derive(Serialize)]
        struct Notification<'a, P> {
            jsonrpc: &'a str,
            method: &'a str,
            params: P,
        }
        self.send(encode(Notification { jsonrpc: "2.0", method, params })).await;
    }

    pub async fn respond(&self, id: Value, outcome: Result<Value, Fault>) {
        let frame = match outcome {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(fault) => json!({"jsonrpc": "2.0", "id": id, "error": fault}),
        };
        self.send(encode(frame)).await;
    }

    /// Dropping the future withdraws the request. The error is the client's message.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, String> {
        let (answer, answered) = oneshot::channel();
        let mut open = {
            let mut requests = lock(&self.requests);
            requests.last_id += 1;
            let id = requests.last_id;
            requests.waiting.insert(id, answer);
            OpenRequest { peer: self, id, sent: false }
        };
        let exchange = async {
            self.send(encode(json!({"jsonrpc": "2.0", "id": open.id, "method": method, "params": params})))
                .await;
            open.sent = true;
            answered.await.ok()
        };
        self.hung_up.run_until_cancelled(exchange).await.flatten().unwrap_or_else(|| Err(GONE.into()))
    }

    /// Delivers the client's answer, unless it is no longer wanted.
    pub fn answer(&self, id: &Value, outcome: Result<Value, String>) {
        if let Some(waiting) = id.as_u64().and_then(|id| lock(&self.requests).waiting.remove(&id)) {
            drop(waiting.send(outcome));
        }
    }

    async fn send(&self, line: Vec<u8>) {
        let size = line.len().min(QUEUE_BYTES);
        // `room` is closed once nobody reads, and then frames are dropped.
        if let Ok(room) = self.room.acquire_many(size as u32).await {
            room.forget();
            self.push(line, size);
        }
    }

    fn push(&self, line: Vec<u8>, taken: usize) {
        let mut queue = lock(&self.queue);
        queue.taken += taken;
        if queue.lines.is_empty() {
            queue.lines = line;
            self.filled.notify_one();
        } else {
            queue.lines.extend(line);
        }
    }

    /// Lets [`Self::write_to`] return once it has written what is queued.
    pub fn end(&self) {
        lock(&self.queue).ended = true;
        self.filled.notify_one();
    }

    /// The one writer. It takes all that is queued each time, so frames are batched under load and never delayed.
    pub async fn write_to(&self, sink: impl Sink<Vec<u8>>) {
        let mut sink = pin!(sink);
        loop {
            self.filled.notified().await;
            let Queue { lines, taken, ended } = std::mem::take(&mut *lock(&self.queue));
            let stalled = async {
                self.hung_up.cancelled().await;
                tokio::time::sleep(FAREWELL).await;
            };
            let written = lines.is_empty()
                || tokio::select! {
                    biased;
                    written = sink.send(lines) => written.is_ok(),
                    () = stalled => false,
                };
            if ended || !written {
                self.room.close();
                return self.hung_up.cancel();
            }
            self.room.add_permits(taken);
        }
    }
}

fn encode(frame: impl Serialize) -> Vec<u8> {
    let mut line = Vec::with_capacity(256);
    serde_json::to_writer(&mut line, &frame).expect("frames have only string keys");
    line.push(b'\n');
    line
}

struct OpenRequest<'a> {
    peer: &'a Peer,
    id: u64,
    sent: bool,
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        if lock(&self.peer.requests).waiting.remove(&self.id).is_some() && self.sent {
            // This cannot wait for room, and need not: there is at most one for each request that did.
            let notice =
                json!({"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": self.id}});
            self.peer.push(encode(notice), 0);
        }
    }
}

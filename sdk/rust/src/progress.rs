//! The state of one turn, shared by the connection's reader, the turn's task and the program's handles.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Waker};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::callback::Callers;
use crate::connection::Connection;
use crate::flow::{Claim, Need};
use crate::transcript::{self, Transcript};
use crate::{Error, Event, Result, lock};

/// With this many bytes of messages unread, a consumer has fallen behind.
const STALL_AT: usize = 1 << 20;
const UNREAD_LIMIT: usize = 64 << 20;

pub(crate) struct Progress {
    pub(crate) connection: Arc<Connection>,
    /// The callbacks inside of which the turn was begun.
    pub(crate) callers: Callers,
    pub(crate) cancelled: CancellationToken,
    /// Fires once the prompt has been sent, or never will be.
    pub(crate) departed: CancellationToken,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    transcript: Transcript,
    /// Unread events with the sizes of their messages, or `None` if nobody wants events.
    backlog: Option<VecDeque<(Event, usize)>>,
    unread: usize,
    overflowed: bool,
    /// Held until the turn ends.
    claim: Option<Claim>,
    /// The session's id, while the prompt is with the agent.
    sent_to: Option<Arc<str>>,
    /// The response to the prompt.
    outcome: Option<Result<Value>>,
    consumer: Option<Waker>,
}

impl Progress {
    pub(crate) fn new(connection: &Arc<Connection>) -> Arc<Self> {
        let claim = Some(connection.flow.claim(Need::Awaited));
        Arc::new(Self {
            connection: connection.clone(),
            callers: Callers::current(),
            cancelled: CancellationToken::new(),
            departed: CancellationToken::new(),
            state: Mutex::new(State { backlog: Some(VecDeque::new()), claim, ..State::default() }),
        })
    }

    /// Sends the prompt and waits for the response, unless the turn has been cancelled.
    pub(crate) async fn exchange(&self, session_id: &Arc<str>, mut params: Value) -> Option<Result<Value>> {
        params["sessionId"] = json!(session_id);
        let response = {
            let mut state = lock(&self.state);
            if self.cancelled.is_cancelled() {
                return None;
            }
            state.sent_to = Some(session_id.clone());
            self.connection.rpc.request("session/prompt", params)
        };
        self.departed.cancel();
        let response = response.await;
        lock(&self.state).sent_to = None;
        Some(response)
    }

    pub(crate) fn cancel(&self) {
        self.cancel_in(&mut lock(&self.state));
    }

    /// The agent hears of it before any open question is answered, which it could take for a mere refusal.
    fn cancel_in(&self, state: &mut State) {
        if let Some(session_id) = state.sent_to.take() {
            self.connection.rpc.notify("session/cancel", json!({"sessionId": session_id}));
        }
        self.cancelled.cancel();
        self.pace(state);
    }

    pub(crate) fn receive(&self, update: Value, size: usize) {
        let state = &mut *lock(&self.state);
        if state.overflowed {
            return;
        }
        let event = state.transcript.add(update);
        let Some(backlog) = &mut state.backlog else { return };
        backlog.push_back((event, size));
        state.unread += size;
        if state.unread > UNREAD_LIMIT {
            state.overflowed = true;
            state.discard_events();
            self.cancel_in(state);
        }
        self.pace(state);
        state.wake();
    }

    /// The first outcome stays.
    pub(crate) fn finish(&self, outcome: Result<Value>) {
        let state = &mut *lock(&self.state);
        let usage = outcome.as_ref().map_or_else(Error::usage, transcript::usage);
        state.outcome.get_or_insert(if state.overflowed { Err(Error::Overflow { usage }) } else { outcome });
        state.claim = None;
        self.departed.cancel();
        state.wake();
    }

    pub(crate) fn discard_events(&self) {
        let state = &mut *lock(&self.state);
        state.discard_events();
        self.pace(state);
    }

    /// The next event; after the last, `None` or the turn's error.
    pub(crate) fn poll_event(&self, task: &task::Context) -> Poll<Result<Option<Event>>> {
        let state = &mut *lock(&self.state);
        if let Some((event, size)) = state.backlog.as_mut().and_then(VecDeque::pop_front) {
            state.unread -= size;
            self.pace(state);
            return Poll::Ready(Ok(Some(event)));
        }
        state.poll_outcome(task).map_ok(|_| None)
    }

    pub(crate) fn poll_response(&self, task: &task::Context) -> Poll<Result<Value>> {
        lock(&self.state).poll_outcome(task).map_ok(Value::take)
    }

    pub(crate) fn with_transcript<T>(&self, action: impl FnOnce(&mut Transcript) -> T) -> T {
        action(&mut lock(&self.state).transcript)
    }

    /// Tells the connection whether anyone is waiting for this turn's next message.
    fn pace(&self, state: &mut State) {
        let Some(claim) = &mut state.claim else { return };
        let threshold = if claim.need() == Need::Stalled { STALL_AT / 2 } else { STALL_AT };
        let is_behind = state.unread > threshold && !self.cancelled.is_cancelled();
        claim.change(if is_behind { Need::Stalled } else { Need::Awaited });
    }
}

impl State {
    fn discard_events(&mut self) {
        self.backlog = None;
        self.unread = 0;
    }

    fn poll_outcome(&mut self, task: &task::Context) -> Poll<Result<&mut Value>> {
        match &mut self.outcome {
            Some(outcome) => Poll::Ready(outcome.as_mut().map_err(|error| error.clone())),
            None => {
                self.consumer = Some(task.waker().clone());
                Poll::Pending
            }
        }
    }

    fn wake(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            consumer.wake();
        }
    }
}

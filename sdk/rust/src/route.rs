//! Where one session's messages go: its queue of turns, and the program's callbacks.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;

use crate::callback::{Callbacks, Callers, Context};
use crate::connection::Connection;
use crate::feature::Feature;
use crate::permission::{self, Handler};
use crate::progress::Progress;
use crate::transcript::Transcript;
use crate::{Decision, Error, Result};

/// Updates that come between turns wait for the next. Past this many, the oldest are dropped.
const IDLE_UPDATES: usize = 1000;

pub(crate) enum Question {
    Permission,
    Callback,
}

pub(crate) struct Route {
    pub(crate) id: Arc<str>,
    callbacks: Callbacks,
    on_permission: Handler,
    queue: watch::Sender<Queue>,
    closed: OnceCell<Result<()>>,
}

struct Queue {
    /// Updates don't name their prompt, so only the first of these is with the agent.
    turns: VecDeque<Arc<Progress>>,
    idle_updates: VecDeque<Value>,
    closing: bool,
}

impl Route {
    pub(crate) fn new(id: String, updates: Vec<Value>, callbacks: Callbacks, on_permission: Handler) -> Self {
        let queue = Queue { turns: VecDeque::new(), idle_updates: updates.into(), closing: false };
        Self {
            id: id.into(),
            callbacks,
            on_permission,
            queue: watch::Sender::new(queue),
            closed: OnceCell::new(),
        }
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.queue.borrow().closing
    }

    /// The turn that is with the agent, or about to be.
    pub(crate) fn running(&self) -> Option<Arc<Progress>> {
        self.queue.borrow().turns.front().cloned()
    }

    /// Adds a turn, which stays until it [leaves](Self::leave).
    pub(crate) fn join(&self, turn: &Arc<Progress>) -> Result<()> {
        if turn.callers.hold_up(&self.id) {
            return Err(Error::Reentrant);
        }
        let joined = self.queue.send_if_modified(|queue| {
            if !queue.closing {
                queue.idle_updates.drain(..).for_each(|update| turn.receive(update, 0));
                queue.turns.push_back(turn.clone());
            }
            !queue.closing
        });
        if joined { Ok(()) } else { Err(Error::Closed("session")) }
    }

    pub(crate) async fn reach_front(&self, turn: &Arc<Progress>) {
        self.wait_for(|queue| queue.turns.front().is_some_and(|first| Arc::ptr_eq(first, turn))).await;
    }

    pub(crate) fn leave(&self, turn: &Arc<Progress>) {
        self.queue.send_modify(|queue| queue.turns.retain(|other| !Arc::ptr_eq(other, turn)));
    }

    /// From the back, so that none starts as the one before it ends.
    pub(crate) fn cancel(&self) {
        self.queue.borrow().turns.iter().rev().for_each(|turn| turn.cancel());
    }

    /// Takes effect at once, and goes on in the background if the future is dropped.
    pub(crate) fn close(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
    ) -> impl Future<Output = Result<()>> + use<> {
        self.queue.send_modify(|queue| queue.closing = true);
        self.cancel();
        let (route, shared) = (self.clone(), connection.clone());
        let task = async move { route.closed.get_or_init(|| route.wind_down(&shared)).await.clone() };
        connection.runtime.spawn(task).map(|outcome| outcome.unwrap_or(Ok(())))
    }

    async fn wind_down(&self, connection: &Connection) -> Result<()> {
        let mut outcome = Ok(());
        if connection.offers(Feature::Close) {
            outcome = connection.request("session/close", json!({"sessionId": self.id})).await.map(drop);
        }
        self.wait_for(|queue| queue.turns.is_empty()).await;
        connection.forget(&self.id);
        if connection.rpc.ended().is_cancelled() { Ok(()) } else { outcome }
    }

    async fn wait_for(&self, condition: impl FnMut(&Queue) -> bool) {
        drop(self.queue.subscribe().wait_for(condition).await);
    }

    pub(crate) fn update(&self, update: Value, size: usize) {
        self.queue.send_if_modified(|queue| {
            if let Some(turn) = queue.turns.front() {
                turn.receive(update, size);
            } else {
                queue.idle_updates.push_back(update);
                if queue.idle_updates.len() > IDLE_UPDATES {
                    queue.idle_updates.pop_front();
                }
            }
            false
        });
    }

    /// Binds the question to the turn that runs now; the program's code runs only when the future does.
    pub(crate) fn answer(
        &self,
        question: Question,
        params: Value,
        withdrawn: CancellationToken,
    ) -> BoxFuture<'static, Result<Box<RawValue>, String>> {
        let turn = self.running();
        let callers = turn.as_ref().map(|turn| turn.callers.clone()).unwrap_or_default();
        let call_id = params.get("toolCallId").unwrap_or(&params["toolCall"]["toolCallId"]);
        let context = Context::new(self.id.clone(), call_id.as_str().map(Into::into), withdrawn);
        match question {
            Question::Permission => {
                let asked = self.ask(params, turn, callers, context);
                asked.map(|answer| to_raw_value(&answer).map_err(|cause| cause.to_string())).boxed()
            }
            Question::Callback => {
                let callback = params["function"].as_str().and_then(|id| self.callbacks.get(id)).cloned();
                Box::pin(async move {
                    let callback = callback.ok_or("the client has no such function")?;
                    let answer = callers.enter(context, |context| callback.call(params, context)).await;
                    answer.unwrap_or_else(|| Err("cancelled".into()))
                })
            }
        }
    }

    fn ask(
        &self,
        params: Value,
        turn: Option<Arc<Progress>>,
        callers: Callers,
        context: Context,
    ) -> impl Future<Output = Value> + use<> {
        let handler = self.on_permission.clone();
        let call = match &turn {
            Some(turn) => turn.with_transcript(|transcript| transcript.update_call(&params["toolCall"])),
            None => Transcript::default().update_call(&params["toolCall"]),
        };
        async move {
            let call_id = call.id.clone();
            let cancelled = turn.as_ref().map(|turn| turn.cancelled.clone()).unwrap_or_default();
            let asked = callers.enter(context, |context| handler(call, context).map(Ok));
            let decision = cancelled.run_until_cancelled(asked).await.flatten();
            // The handler itself may have cancelled the turn.
            let Some(decision) = decision.filter(|_| !cancelled.is_cancelled()) else {
                return permission::cancelled();
            };
            let decision = decision.unwrap_or(Decision::Refuse);
            if let Some(turn) = turn.filter(|_| !decision.allows()) {
                turn.with_transcript(|transcript| transcript.refuse(call_id));
            }
            decision.outcome(&params["options"])
        }
    }
}

//! One prompt, from the call to its reply.

use std::fmt;
use std::future::{pending, poll_fn};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{self, Poll, ready};
use std::time::Duration;

use futures::stream::{FusedStream, Stream, StreamExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::progress::Progress;
use crate::prompt::Request;
use crate::session::Seat;
use crate::{Error, Event, Prompt, Reply, Result};

/// How long a cancelled turn waits for an agent that doesn't answer.
const CANCEL_WITHIN: Duration = Duration::from_secs(5);

/// A turn under way: a [`Stream`] of its events, and then its [`reply`](Self::reply).
///
/// If the turn fails, the stream's last item is the error. Dropping it cancels the turn.
#[must_use = "dropping a turn cancels it"]
pub struct Turn<T = ()> {
    progress: Arc<Progress>,
    wants_output: bool,
    is_exhausted: bool,
    output: PhantomData<fn() -> T>,
}

impl<T> Turn<T> {
    /// Starts the turn's task, which outlives a dropped handle so as to drain what the agent still sends.
    pub(crate) fn begin(
        progress: Arc<Progress>,
        prompt: Prompt<T>,
        seat: impl Future<Output = Result<Seat>> + Send + 'static,
    ) -> Self {
        let wants_output = prompt.request.output.is_some();
        progress.connection.runtime.spawn(Player(progress.clone()).play(prompt.request, seat));
        Self { progress, wants_output, is_exhausted: false, output: PhantomData }
    }

    /// The next event, with no need to import `StreamExt`. It is safe to use in `select!`.
    pub async fn next(&mut self) -> Option<Result<Event>> {
        StreamExt::next(self).await
    }

    /// Ends the turn with [`StopReason::Cancelled`](crate::StopReason::Cancelled). Does nothing once it has ended.
    pub fn cancel(&self) {
        self.progress.cancel();
    }

    /// A handle with which another task or thread can cancel this turn.
    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::downgrade(&self.progress))
    }

    /// Waits for the turn's end, and skips any events that are unread.
    pub async fn reply(self) -> Result<Reply<T>>
    where
        T: DeserializeOwned,
    {
        self.progress.discard_events();
        let mut response = poll_fn(|task| self.progress.poll_response(task)).await?;
        let reply = self.progress.with_transcript(std::mem::take).into_reply(&response)?;

        let output = match response.pointer_mut("/_meta/mm/output") {
            _ if !self.wants_output => Ok(Value::Null),
            Some(output) => Ok(output.take()),
            None => {
                let why = reply.reason.clone().unwrap_or_else(|| reply.stop_reason.to_string());
                Err(format!("the turn stopped ({why}) with no typed answer"))
            }
        };
        let parse = |output| {
            T::deserialize(output).map_err(|cause| format!("the typed answer is not valid: {cause}"))
        };
        match output.and_then(parse) {
            Ok(output) => Ok(reply.with_output(output)),
            Err(message) => Err(Error::Output { message, usage: reply.usage, reply: Some(Box::new(reply)) }),
        }
    }
}

impl<T> Stream for Turn<T> {
    type Item = Result<Event>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut task::Context) -> Poll<Option<Self::Item>> {
        if self.is_exhausted {
            return Poll::Ready(None);
        }
        let item = ready!(self.progress.poll_event(task)).transpose();
        self.is_exhausted = !matches!(item, Some(Ok(_)));
        Poll::Ready(item)
    }
}

impl<T> FusedStream for Turn<T> {
    fn is_terminated(&self) -> bool {
        self.is_exhausted
    }
}

impl<T> Drop for Turn<T> {
    fn drop(&mut self) {
        self.progress.discard_events();
        self.progress.cancel();
    }
}

impl<T> fmt::Debug for Turn<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Turn").finish_non_exhaustive()
    }
}

/// Cancels one [`Turn`] from anywhere.
#[derive(Clone, Debug)]
pub struct Canceller(Weak<Progress>);

impl Canceller {
    /// The same as [`Turn::cancel`].
    pub fn cancel(&self) {
        if let Some(progress) = self.0.upgrade() {
            progress.cancel();
        }
    }
}

/// The turn's task. However it ends, by the runtime's shutdown too, the turn has an outcome.
struct Player(Arc<Progress>);

impl Player {
    async fn play(self, request: Request, seat: impl Future<Output = Result<Seat>>) {
        let _timer = request.timeout.map(|timeout| {
            let progress = self.0.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(timeout).await;
                progress.cancel();
            }))
        });
        let cancelled = || Ok(json!({"stopReason": "cancelled"}));
        // The seat is kept even then, so that the agent's last words never reach the session's next turn.
        let give_up = async {
            self.0.cancelled.cancelled().await;
            tokio::time::sleep(CANCEL_WITHIN).await;
            self.0.finish(cancelled());
            pending().await
        };
        let response = tokio::select! {
            response = self.respond(request, seat) => response,
            never = give_up => never,
        };
        self.0.finish(response.unwrap_or_else(cancelled));
    }

    /// `None` if the turn is cancelled before the agent has seen it.
    async fn respond(
        &self,
        request: Request,
        seat: impl Future<Output = Result<Seat>>,
    ) -> Option<Result<Value>> {
        let Self(progress) = self;
        let prepare = async {
            let params = request.into_params(&progress.connection).await?;
            let seat = seat.await?;
            seat.reach_front().await;
            Ok((params, seat))
        };
        match progress.cancelled.run_until_cancelled(prepare).await? {
            Ok((params, seat)) => progress.exchange(seat.session_id(), params).await,
            Err(error) => Some(Err(error)),
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.0.finish(Err(Error::Closed("agent")));
    }
}

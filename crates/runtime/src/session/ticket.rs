//! A prompt's way through a session: its place in line, its turn, and the save that ends it.

use std::sync::Arc;

use mm_model::{Part, Usage};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{MAX_WAITING, Session, State};
use crate::answer::TypedAnswer;
use crate::turn::{Frame, Turn};
use crate::{Error, Host, Stop, lock};

/// What a turn starts from.
#[derive(Default)]
pub struct Prompt {
    /// The message.
    pub parts: Vec<Part>,
    /// A JSON Schema, to ask for a typed answer.
    pub output: Option<Value>,
}

/// How a turn went. By now it is saved.
pub struct Outcome {
    /// Why it ended.
    pub stop: Stop,
    /// The typed answer, if one was asked for and the model answered.
    pub output: Option<Value>,
}

impl Session {
    /// Takes the next place in line. This is apart from [`Ticket::run`] so that a cancel right behind a prompt
    /// finds it, however the tasks are scheduled.
    pub fn enqueue(self: &Arc<Self>) -> Result<Ticket, Error> {
        let mut line = lock(&self.line);
        if line.closed {
            return Err(Error::NotFound(self.id.clone()));
        }
        if line.tickets == MAX_WAITING {
            return Err(Error::Limit(format!(
                "the session has reached its limit of {MAX_WAITING} waiting prompts"
            )));
        }
        if line.tickets == 0 {
            line.inbox = Some(Vec::new());
        }
        line.tickets += 1;
        let (done, next) = oneshot::channel();
        Ok(Ticket {
            session: self.clone(),
            cancel: line.cancel.clone(),
            ahead: line.last.replace(next),
            usage: Usage::default(),
            _done: done,
        })
    }
}

/// A prompt's place in line. The next turn starts when it is dropped, so keep it until the outcome is delivered.
pub struct Ticket {
    session: Arc<Session>,
    cancel: CancellationToken,
    ahead: Option<oneshot::Receiver<()>>,
    usage: Usage,
    _done: oneshot::Sender<()>,
}

impl Ticket {
    /// What its turn cost, called agents included, and even if it failed.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Waits for the turns ahead, then runs this one.
    pub async fn run(&mut self, prompt: Prompt, host: &dyn Host) -> Result<Outcome, Error> {
        if let Some(ahead) = self.ahead.take() {
            drop(ahead.await);
        }
        let session = &*self.session;
        let mut answer = prompt.output.map(TypedAnswer::new).transpose()?;
        let State { history, opening } = &mut *session.state.lock().await;
        let turn = Turn::new(session, host);
        let frame = Frame::new(&turn, &session.agent, None);

        let work = async {
            lock(&session.line).inbox.get_or_insert_default();
            let context = match opening {
                Some(context) => context,
                None => opening.insert(frame.start_hooks(history).await),
            };
            frame.run(history, prompt.parts, context, answer.as_mut()).await
        };
        let stop = tokio::select! {
            biased;
            () = self.cancel.cancelled() => Ok(Stop::Cancelled),
            // Boxed, so that a session between turns and a prompt in line hold none of a turn's state.
            stop = Box::pin(work) => stop,
        };

        history.keep_draft();
        let saved = history.save().await;
        turn.open_calls.interrupt(None).await;
        self.usage = frame.budget.usage();
        let stop = saved.and(stop)?;
        let output = answer.and_then(|answer| answer.value).filter(|_| stop == Stop::Answered);
        Ok(Outcome { stop, output })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut line = lock(&self.session.line);
        line.tickets -= 1;
        if line.tickets == 0 {
            line.inbox = None;
        }
    }
}

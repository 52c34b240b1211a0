//! The turn loop: ask the model, run its calls, and repeat until it has answered.

use std::fmt;
use std::sync::OnceLock;

use mm_agent_file::HookEvent;
use mm_model::{Finish, Part, Usage};
use serde_json::json;
use tracing::Instrument;

use crate::answer::TypedAnswer;
use crate::budget::{Budget, Clock};
use crate::history::{Entry, History};
use crate::open_calls::OpenCalls;
use crate::{Agent, Call, Error, Event, Host, Session, spans};

/// How often stop hooks may send the model back to work in one turn.
const MAX_STOP_BLOCKS: usize = 8;
const DECLINED: &str = "the model declined to answer";

/// Why a turn ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    /// The model answered.
    Answered,
    /// The host cancelled.
    Cancelled,
    /// The reply reached the model's `max_tokens`.
    ReplyTooLong,
    /// `limits.tokens` was reached.
    Tokens(u64),
    /// `limits.steps` was reached.
    Steps(u64),
    /// `limits.seconds` was reached.
    Seconds(f64),
    /// A `stop` hook still objects, for this reason, after the model was sent back as often as it may be.
    Unaccepted(String),
    /// A hook blocked the prompt or halted the turn, or the model declined.
    Refused(String),
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Answered => write!(f, "the model answered"),
            Self::Cancelled => write!(f, "cancelled"),
            Self::ReplyTooLong => write!(f, "the reply reached the model's token limit"),
            Self::Tokens(limit) => write!(f, "the turn reached its limit of {limit} tokens"),
            Self::Steps(limit) => write!(f, "the turn reached its limit of {limit} steps"),
            Self::Seconds(limit) => write!(f, "the turn reached its limit of {limit} seconds"),
            Self::Unaccepted(reason) => {
                write!(f, "the turn reached its limit of {MAX_STOP_BLOCKS} blocks by stop hooks: {reason}")
            }
            Self::Refused(reason) => write!(f, "{reason}"),
        }
    }
}

/// What every agent in one turn shares.
pub(crate) struct Turn<'a> {
    pub session: &'a Session,
    pub host: &'a dyn Host,
    pub clock: Clock,
    pub open_calls: OpenCalls<'a>,
    /// Why a hook has ended the turn.
    pub halted: OnceLock<String>,
}

impl<'a> Turn<'a> {
    pub fn new(session: &'a Session, host: &'a dyn Host) -> Self {
        Self {
            session,
            host,
            clock: Clock::default(),
            open_calls: OpenCalls::new(host),
            halted: OnceLock::new(),
        }
    }
}

/// One agent at work in a turn: the session's own, or one that was called.
pub(crate) struct Frame<'a> {
    pub turn: &'a Turn<'a>,
    pub agent: &'a Agent,
    /// The frame and the call that started this one.
    pub caller: Option<(&'a Frame<'a>, &'a Call)>,
    pub budget: Budget,
}

impl<'a> Frame<'a> {
    pub fn new(turn: &'a Turn<'a>, agent: &'a Agent, caller: Option<(&'a Self, &'a Call)>) -> Self {
        Self { turn, agent, caller, budget: Budget::new(agent.definition.limits, caller.is_none()) }
    }

    /// This frame, then each caller up to the session's agent.
    pub fn lineage(&self) -> Vec<&Frame<'a>> {
        std::iter::successors(Some(self), |frame| frame.caller.map(|(caller, _)| caller)).collect()
    }

    /// Answers one prompt, within the time limit. `context` is what `session_start` hooks had to say; it goes
    /// with each prompt until one has stayed in the conversation.
    pub async fn run(
        &self,
        history: &mut History,
        prompt: Vec<Part>,
        context: &mut Vec<String>,
        answer: Option<&mut TypedAnswer>,
    ) -> Result<Stop, Error> {
        context.retain(|note| !history.has_note(note));
        let work = async {
            if let Err(reason) = self.submit(history, prompt, Entry::Prompt).await {
                return Ok(Stop::Refused(reason));
            }
            context.iter().for_each(|text| history.push(Entry::Note(text.clone())));
            self.converse(history, answer).await
        };
        let span = spans::agent(self);
        let stop = tokio::select! {
            stop = work.instrument(span.clone()) => stop.inspect_err(|_| spans::fail(&span, "turn_failed")),
            stop = self.budget.time_up(&self.turn.clock) => Ok(stop),
        };
        // A message that a turn took and then could not answer stays in the conversation.
        history.keep_draft();
        while !self.close_inbox(history).await {}
        stop
    }

    async fn converse(
        &self,
        history: &mut History,
        mut answer: Option<&mut TypedAnswer>,
    ) -> Result<Stop, Error> {
        let mut stop_blocks = 0;
        loop {
            if self.must_stop().is_none() {
                self.compact_if_full(history).await?;
            }
            if let Some(stop) = self.must_stop() {
                return Ok(stop);
            }
            self.lineage().iter().for_each(|frame| frame.budget.count_step());

            let mut tools = self.toolbox().await?;
            let required = answer.as_ref().and_then(|answer| answer.offer(&mut tools));
            let (mut calls, finish) = self.step(history, &tools, required).await?;
            let answered = match (finish, &mut answer) {
                (Finish::Length, _) if calls.is_empty() => return Ok(Stop::ReplyTooLong),
                (Finish::Refusal, _) if calls.is_empty() => {
                    history.push(Entry::Declined);
                    return Ok(Stop::Refused(DECLINED.into()));
                }
                (_, Some(answer)) => answer.take_from(&mut calls, history)?,
                (_, None) => calls.is_empty(),
            };
            self.run_calls(calls, &tools, history).await?;

            if self.take_steering(history).await || !answered {
                continue;
            }
            match self.objection_to_stop(history, stop_blocks > 0).await {
                Some(reason) if stop_blocks == MAX_STOP_BLOCKS => return Ok(Stop::Unaccepted(reason)),
                Some(reason) => {
                    stop_blocks += 1;
                    history.push(Entry::Note(reason));
                }
                None if self.close_inbox(history).await => return Ok(Stop::Answered),
                None => {}
            }
        }
    }

    fn must_stop(&self) -> Option<Stop> {
        let halted = self.turn.halted.get().cloned().map(Stop::Refused);
        halted.or_else(|| self.lineage().iter().find_map(|frame| frame.budget.exhausted()))
    }

    async fn objection_to_stop(&self, history: &History, was_sent_back: bool) -> Option<String> {
        let fields =
            || json!({"stop_hook_active": was_sent_back, "last_assistant_message": history.last_text()});
        self.hooks(HookEvent::Stop, fields).await.blocked
    }

    /// Takes no more steering from now on, unless some has just come: then that is logged, and this is false.
    async fn close_inbox(&self, history: &mut History) -> bool {
        while self.caller.is_none() && !self.turn.session.close_inbox_if_empty() {
            if self.take_steering(history).await {
                return false;
            }
        }
        true
    }

    /// Logs what the user said, unless a hook blocks it.
    async fn submit(
        &self,
        history: &mut History,
        parts: Vec<Part>,
        entry: fn(Vec<Part>) -> Entry,
    ) -> Result<(), String> {
        let said = self.hooks(HookEvent::UserPromptSubmit, || json!({"prompt": Part::join(&parts)})).await;
        if let Some(reason) = said.blocked {
            return Err(reason);
        }
        history.push(entry(parts));
        said.context.into_iter().for_each(|text| history.push(Entry::Note(text)));
        Ok(())
    }

    /// Whether the user has added to the turn.
    async fn take_steering(&self, history: &mut History) -> bool {
        let mut added = false;
        let messages = if self.caller.is_none() { self.turn.session.take_inbox() } else { Vec::new() };
        for parts in messages {
            match self.submit(history, parts, Entry::Steering).await {
                Ok(()) => added = true,
                Err(reason) => self.warn(&format!("a hook blocked the added message: {reason}")).await,
            }
        }
        added
    }

    pub fn count(&self, usage: Usage) {
        self.lineage().iter().for_each(|frame| frame.budget.count_tokens(usage));
    }

    pub async fn warn(&self, message: &str) {
        self.turn.host.emit(Event::Warning(message)).await;
    }
}

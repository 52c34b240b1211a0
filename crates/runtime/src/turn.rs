//! The turn loop: ask the model, run its calls, and repeat until it has answered.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use futures::StreamExt;
use mm_agent_file::HookEvent;
use mm_model::{Delta, End, ErrorKind, Finish, Part, Reply, Request, ToolCall, Usage};
use serde_json::json;
use tracing::Instrument;

use crate::answer::TypedAnswer;
use crate::budget::{Budget, Clock};
use crate::history::{Entry, History};
use crate::tools::Toolbox;
use crate::{Agent, Call, Error, Event, Host, Session, spans};

/// How often stop hooks may send the model back to work in one turn.
const MAX_STOP_BLOCKS: usize = 8;
/// How often one request is compacted and tried again.
const MAX_OVERFLOWS: usize = 2;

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
    /// A hook blocked the prompt, or the model declined.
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
            Self::Refused(reason) => write!(f, "{reason}"),
        }
    }
}

/// What every agent in one turn shares.
pub(crate) struct Turn<'a> {
    pub session: &'a Session,
    pub host: &'a dyn Host,
    pub clock: Clock,
    /// The calls that the host has heard of and not yet seen end.
    pub open_calls: Mutex<BTreeMap<String, Call>>,
}

impl<'a> Turn<'a> {
    pub fn new(session: &'a Session, host: &'a dyn Host) -> Self {
        Self { session, host, clock: Clock::default(), open_calls: Mutex::default() }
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
        Self { turn, agent, caller, budget: Budget::new(agent.definition.limits) }
    }

    /// This frame, then each caller up to the session's agent.
    pub fn lineage(&self) -> Vec<&Frame<'a>> {
        std::iter::successors(Some(self), |frame| frame.caller.map(|(caller, _)| caller)).collect()
    }

    /// Answers one prompt, within the time limit. `context` is what `session_start` hooks had to say.
    pub async fn run(
        &self,
        history: &mut History,
        prompt: Vec<Part>,
        context: Vec<String>,
        answer: Option<&mut TypedAnswer>,
    ) -> Result<Stop, Error> {
        let work = async {
            if let Err(reason) = self.submit(history, prompt, Entry::Prompt).await {
                return Ok(Stop::Refused(reason));
            }
            context.into_iter().for_each(|text| history.push(Entry::Note(text)));
            self.converse(history, answer).await
        };
        let span = spans::agent(self);
        tokio::select! {
            stop = work.instrument(span.clone()) => stop.inspect_err(|_| spans::fail(&span, "turn_failed")),
            stop = self.budget.time_up(&self.turn.clock) => Ok(stop),
        }
    }

    async fn converse(
        &self,
        history: &mut History,
        mut answer: Option<&mut TypedAnswer>,
    ) -> Result<Stop, Error> {
        let mut stop_blocks = 0;
        loop {
            if let Some(limit) = self.lineage().iter().find_map(|frame| frame.budget.exhausted()) {
                return Ok(limit);
            }
            self.lineage().iter().for_each(|frame| frame.budget.count_step());

            let mut tools = self.toolbox().await?;
            let required = answer.as_ref().and_then(|answer| answer.offer(&mut tools));
            let (mut calls, finish) = self.step(history, &tools, required).await?;
            let called = !calls.is_empty();
            match finish {
                Finish::Length if !called => return Ok(Stop::ReplyTooLong),
                Finish::Refusal if !called => {
                    return Ok(Stop::Refused("the model declined to answer".into()));
                }
                _ => {}
            }
            let answered = match &mut answer {
                Some(answer) => answer.take_from(&mut calls, history)?,
                None => !called,
            };
            self.run_calls(calls, &tools, history).await?;

            if self.take_steering(history).await || !answered {
                continue;
            }
            match self.stop_hooks(history, stop_blocks > 0).await {
                Some(reason) if stop_blocks < MAX_STOP_BLOCKS => {
                    stop_blocks += 1;
                    history.push(Entry::Note(reason));
                    continue;
                }
                Some(_) => {
                    self.warn(&format!("stop hooks blocked {MAX_STOP_BLOCKS} times; the turn ends")).await
                }
                None => {}
            }
            if self.caller.is_some() || self.turn.session.close_inbox_if_empty() {
                return Ok(Stop::Answered);
            }
            self.take_steering(history).await;
        }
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

    /// Gets one reply into the history, compacting the conversation when it no longer fits.
    async fn step(
        &self,
        history: &mut History,
        tools: &Toolbox,
        required_tool: Option<&str>,
    ) -> Result<(Vec<ToolCall>, Finish), Error> {
        self.compact_if_full(history).await?;
        history.save().await?;
        let mut overflows = 0;
        let end = loop {
            let span = spans::chat(&self.agent.model_name);
            let streamed = self.stream(history, tools, required_tool).await;
            spans::end_chat(&span, &streamed);
            drop(span);
            let error = match streamed {
                Ok(end) => break end,
                Err(error) => error,
            };
            overflows += 1;
            // Nothing is tried again once the host has seen part of it.
            let unseen = history.draft == Reply::default();
            let overflowed = error.kind == ErrorKind::ContextOverflow && unseen;
            if overflowed && overflows <= MAX_OVERFLOWS && self.compact(history, overflows == 1).await? {
                continue;
            }
            if matches!(error.kind, ErrorKind::ContextOverflow | ErrorKind::Request) && unseen {
                history.push(Entry::Rejected);
            }
            return Err(error.into());
        };
        let End { calls, replay, finish, usage } = end;
        let reply = Reply { calls: calls.clone(), replay, ..std::mem::take(&mut history.draft) };
        let before = history.tokens();
        history.push(Entry::Reply(reply));
        // A server that reports no usage must not slip past `limits.tokens`.
        let guessed = Usage { input: before, output: history.tokens() - before, cached: 0 };
        self.count(if usage == Usage::default() { guessed } else { usage });
        history.measure(usage);
        Ok((calls, finish))
    }

    /// Streams a reply into the history's draft and, from the session's own agent, to the host.
    async fn stream(
        &self,
        history: &mut History,
        tools: &Toolbox,
        required_tool: Option<&str>,
    ) -> Result<End, mm_model::Error> {
        let (messages, draft) = history.for_streaming();
        let system = if self.caller.is_none() { self.turn.session.system() } else { &self.agent.system };
        let mut deltas =
            self.agent.model.stream(Request { system, messages, tools: &tools.specs, required_tool });
        while let Some(delta) = deltas.next().await {
            let delta = delta?;
            let (event, kept, more) = match &delta {
                Delta::Text(text) => (Event::Text(text), &mut draft.text, text),
                Delta::Thought(text) => (Event::Thought(text), &mut draft.thought, text),
                Delta::End(end) => return Ok(end.clone()),
            };
            if self.caller.is_none() {
                self.turn.host.emit(event).await;
            }
            kept.push_str(more);
            // A model that always has more must not keep a cancel or another session waiting.
            tokio::task::coop::consume_budget().await;
        }
        Err(mm_model::Error::new(ErrorKind::Stream, "the model's reply has no end"))
    }

    pub fn count(&self, usage: Usage) {
        self.lineage().iter().for_each(|frame| frame.budget.count_tokens(usage));
    }

    pub async fn warn(&self, message: &str) {
        self.turn.host.emit(Event::Warning(message)).await;
    }
}

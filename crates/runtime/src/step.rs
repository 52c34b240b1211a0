//! One step of a turn: a request to the model, and its reply streamed into the history.

use futures::StreamExt;
use mm_model::{Delta, End, ErrorKind, Finish, Reply, Request, ToolCall, Usage};

use crate::history::{Entry, History};
use crate::tools::Toolbox;
use crate::turn::Frame;
use crate::{Error, Event, spans};

/// How often one request is compacted and tried again.
const MAX_OVERFLOWS: usize = 2;

impl Frame<'_> {
    /// Gets one reply into the history, compacting the conversation when it no longer fits.
    pub async fn step(
        &self,
        history: &mut History,
        tools: &Toolbox,
        required_tool: Option<&str>,
    ) -> Result<(Vec<ToolCall>, Finish), Error> {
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
}

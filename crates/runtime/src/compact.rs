//! Makes room in a long conversation by having the model summarise it. The log keeps every entry.

use std::fmt::Write;

use futures::StreamExt;
use mm_model::{Delta, ErrorKind, Finish, Message, Part, Request};

use crate::Error;
use crate::history::{Entry, History};
use crate::turn::Frame;
use crate::view::{parts_tokens, tokens};

const INSTRUCTIONS: &str = "Summarise the conversation below, so that the assistant can go on from your summary \
    alone. Keep the user's goals and constraints, decisions, facts learnt, files and commands, and what is left to \
    do. Be brief, and reply with the summary only.";
const HEADING: &str =
    "Summary of the conversation so far, with any work already done on the request that follows:";
/// A piece of transcript may have this many bytes for each token of context, which fills about half of it.
const PIECE_BYTES_PER_TOKEN: u64 = 2;
const MIN_PIECE_BYTES: usize = 256;

impl Frame<'_> {
    /// Compacts once four fifths of a known context are used, if that can free a tenth of it.
    pub async fn compact_if_full(&self, history: &mut History) -> Result<(), Error> {
        let Some(context) = self.agent.model.context() else { return Ok(()) };
        if history.tokens() > context / 5 * 4 {
            let all: u64 = history.messages().iter().map(tokens).sum();
            if all.saturating_sub(parts_tokens(history.prompt())) > context / 10 {
                self.compact(history, true).await?;
            }
        }
        Ok(())
    }

    /// Summarises all but the current prompt and, if asked and it is small, the latest step.
    /// Returns false when there is nothing to summarise.
    pub async fn compact(&self, history: &mut History, keep_last_step: bool) -> Result<bool, Error> {
        let context = self.agent.model.context().unwrap_or(history.tokens());
        let messages = history.messages();
        if messages.len() < 2 || parts_tokens(history.prompt()) > context {
            return Ok(false);
        }
        let results = messages.iter().rev().take_while(|message| matches!(message, Message::Tool(_))).count();
        let last_step = &messages[messages.len() - results - 1..];
        let is_small = last_step.iter().map(tokens).sum::<u64>() < context / 4;
        let keep = if keep_last_step && results > 0 && is_small { last_step.len() } else { 0 };
        let prompt_is_last = usize::from(matches!(last_step, [Message::User(_)]));
        let transcript = transcript(&messages[..messages.len() - keep - prompt_is_last]);

        let piece_bytes = context.saturating_mul(PIECE_BYTES_PER_TOKEN).try_into().unwrap_or(usize::MAX);
        let summary = self.summarise(&transcript, piece_bytes).await.inspect_err(|error| {
            if error.kind == ErrorKind::Request {
                history.push(Entry::Rejected);
            }
        })?;
        history.push(Entry::Summary { text: format!("{HEADING}\n{summary}"), keep });
        Ok(true)
    }

    /// Folds the transcript into a summary piece by piece, since the whole may be what did not fit.
    async fn summarise(
        &self,
        mut transcript: &str,
        mut piece_bytes: usize,
    ) -> Result<String, mm_model::Error> {
        let mut summary = String::new();
        while !transcript.is_empty() {
            let (piece, rest) =
                transcript.split_at(transcript.floor_char_boundary(piece_bytes.max(MIN_PIECE_BYTES)));
            match self.complete(format!("{INSTRUCTIONS}\n\n{summary}\n\n{piece}")).await {
                Ok(text) => (summary, transcript) = (text, rest),
                Err(error) if error.kind == ErrorKind::ContextOverflow && piece.len() > MIN_PIECE_BYTES => {
                    piece_bytes = piece.len() / 2;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(summary)
    }

    async fn complete(&self, prompt: String) -> Result<String, mm_model::Error> {
        let messages = [Message::User(vec![Part::Text(prompt)])];
        let mut deltas = self.agent.model.stream(Request {
            system: "",
            messages: &messages,
            tools: &[],
            required_tool: None,
        });
        let (mut text, mut finish) = (String::new(), Finish::Stop);
        while let Some(delta) = deltas.next().await {
            match delta? {
                Delta::Text(more) => text.push_str(&more),
                Delta::Thought(_) => {}
                Delta::End(end) => {
                    self.count(end.usage);
                    finish = end.finish;
                }
            }
        }
        // Any of these would take the place of the whole conversation.
        let (kind, fault) = match finish {
            Finish::Length => (ErrorKind::Stream, "was cut off; raise the model's `max_tokens`"),
            Finish::Refusal => (ErrorKind::Request, "was declined"),
            Finish::Stop if text.trim().is_empty() => (ErrorKind::Stream, "was empty"),
            Finish::Stop => return Ok(text),
        };
        Err(mm_model::Error::new(kind, format!("the summary that the session needs {fault}")))
    }
}

fn transcript(messages: &[Message]) -> String {
    let mut text = String::new();
    for message in messages {
        let _ = match message {
            Message::User(parts) => writeln!(text, "User: {}", Part::join(parts)),
            Message::Tool(result) => writeln!(text, "Result: {}", Part::join(&result.content)),
            Message::Assistant(reply) => {
                let calls =
                    reply.calls.iter().map(|call| format!("\nCall: {} {}", call.name, call.arguments));
                writeln!(text, "Assistant: {}{}", reply.text, calls.collect::<String>())
            }
        };
    }
    text
}

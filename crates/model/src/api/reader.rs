//! From the bytes of a response to deltas. It does no I/O, and any split of the bytes gives the same reply.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::mem::take;

use serde_json::Value;

use super::sse::{Event, Parser};
use super::{anthropic, chat, responses};
use crate::calls::Calls;
use crate::json::mend_surrogates;
use crate::{Api, Delta, End, Finish, ToolCall, Usage};

/// How much may arrive with no text or thought in it. This bounds what is held for one event or for calls.
pub const HOLD_LIMIT: usize = 64 << 20;

/// Why a response is no reply.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The server sent this error in place of an event.
    Reported(String),
    /// This is not what the API sends.
    Unreadable(String),
    /// The response ended before the reply did.
    Cut,
    /// [`HOLD_LIMIT`] was passed.
    TooLong,
}

/// What one API's events mean.
pub trait Decoder: Send {
    /// Takes an event's data. If that is [`Fault::Unreadable`], nothing has changed.
    fn event(&mut self, data: &str, reply: &mut Draft) -> Result<(), Fault>;

    /// Hands over any text that was held back.
    fn flush(&mut self, _reply: &mut Draft) {}

    /// What the endpoint wants back with this reply.
    fn replay(&mut self, calls: &[ToolCall]) -> Option<Value>;
}

/// How far a reply has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Progress {
    #[default]
    Writing,
    /// The model has stopped, but token counts may follow.
    Stopped,
    /// Nothing follows.
    Done,
}

/// A reply as it comes in.
#[derive(Default)]
pub struct Draft {
    deltas: VecDeque<Delta>,
    pub calls: Calls,
    pub finish: Finish,
    pub usage: Usage,
    pub progress: Progress,
}

impl Draft {
    pub fn text(&mut self, text: String) {
        if !text.is_empty() {
            self.deltas.push_back(Delta::Text(text));
        }
    }

    pub fn thought(&mut self, thought: String) {
        if !thought.is_empty() {
            self.deltas.push_back(Delta::Thought(thought));
        }
    }
}

pub struct Reader {
    parser: Parser,
    decoder: Box<dyn Decoder>,
    reply: Draft,
    /// The body so far, until it shows itself to be an event stream.
    plain_body: Option<Vec<u8>>,
    held: usize,
}

impl Reader {
    pub fn new(api: Api) -> Self {
        let decoder: Box<dyn Decoder> = match api {
            Api::Chat => Box::<chat::Decoder>::default(),
            Api::Anthropic => Box::<anthropic::Decoder>::default(),
            Api::Responses => Box::<responses::Decoder>::default(),
        };
        Self {
            parser: Parser::default(),
            decoder,
            reply: Draft::default(),
            plain_body: Some(Vec::new()),
            held: 0,
        }
    }

    /// Takes more of the body. The deltas that came before a fault are still there to [`Self::pop`].
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let mut rest = bytes;
        while self.reply.progress != Progress::Done
            && let Some(event) = self.parser.next(&mut rest)
        {
            self.plain_body = None;
            decode(&mut *self.decoder, &event, &mut self.reply)?;
        }
        if let Some(body) = &mut self.plain_body {
            body.extend_from_slice(bytes);
        }
        self.held = if self.reply.deltas.is_empty() { self.held + bytes.len() } else { 0 };
        if self.held > HOLD_LIMIT { Err(Fault::TooLong) } else { Ok(()) }
    }

    pub fn pop(&mut self) -> Option<Delta> {
        self.reply.deltas.pop_front()
    }

    pub fn progress(&self) -> Progress {
        self.reply.progress
    }

    /// Whether the model has begun a call.
    pub fn has_calls(&self) -> bool {
        !self.reply.calls.is_empty()
    }

    /// Ends the body. Unless that is a fault, the last delta to [`Self::pop`] is the [`End`].
    pub fn close(&mut self) -> Result<(), Fault> {
        // A last event may lack its blank line, or be cut short.
        if let Err(fault @ Fault::Reported(_)) = self.push(b"\n\n") {
            return Err(fault);
        }
        if let Some(body) = self.plain_body.take() {
            self.read_plain(body.trim_ascii())?;
        }
        if self.reply.progress == Progress::Writing {
            return Err(Fault::Cut);
        }
        self.decoder.flush(&mut self.reply);
        let Draft { finish, usage, .. } = self.reply;
        let calls = take(&mut self.reply.calls).finish(finish);
        let replay = self.decoder.replay(&calls);
        self.reply.deltas.push_back(Delta::End(End { calls, replay, finish, usage }));
        Ok(())
    }

    /// A body with no events is an error, a web page, or the whole reply from a server that does not stream.
    fn read_plain(&mut self, body: &[u8]) -> Result<(), Fault> {
        if body.is_empty() || body.starts_with(b":") {
            return Err(Fault::Cut);
        }
        let outcome = decode(&mut *self.decoder, &Event { data: body, is_error: false }, &mut self.reply);
        if outcome.is_ok() && self.reply.progress != Progress::Writing {
            return Ok(());
        }
        self.reply.deltas.clear();
        outcome.and(Err(Fault::Unreadable(String::from_utf8_lossy(body).into_owned())))
    }
}

fn decode(decoder: &mut dyn Decoder, event: &Event, reply: &mut Draft) -> Result<(), Fault> {
    // `from_utf8` is much the faster on valid text.
    let data = str::from_utf8(event.data).map_or_else(|_| String::from_utf8_lossy(event.data), Into::into);
    match data.trim_ascii() {
        data if event.is_error => Err(Fault::Reported(data.to_owned())),
        "" => Ok(()),
        "[DONE]" => {
            reply.progress = Progress::Done;
            Ok(())
        }
        data => match decoder.event(data, reply) {
            Err(Fault::Unreadable(_)) if let Cow::Owned(mended) = mend_surrogates(data) => {
                decoder.event(&mended, reply)
            }
            Err(Fault::Unreadable(_)) if data.contains("\"error\"") => Err(Fault::Reported(data.to_owned())),
            outcome => outcome,
        },
    }
}

/// An event's data as the API's own type.
pub fn parse<'a, T: serde::Deserialize<'a>>(data: &'a str) -> Result<T, Fault> {
    serde_json::from_str(data).map_err(|_| Fault::Unreadable(data.to_owned()))
}

//! A conversation: an append-only log, and the messages for the model that follow from it.
//!
//! After any entry the messages are valid for the strictest provider, so a cancel or a crash needs no repair.

use mm_model::{Message, Part, Reply, ToolResult, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Error;
use crate::store::Lease;

pub(crate) const INTERRUPTED: &str = "interrupted; may have run";
const WITHHELD: &str =
    "The call is over, but its result is withheld: the provider refused the request that held it.";
/// Stands in where roles must alternate and the model said nothing.
const NO_ANSWER: &str = "(no answer)";
const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_BLOB: usize = 1500;

/// One line of the log. The store keeps these as JSON, so a change here needs a new format version.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// A turn begins.
    Prompt(Vec<Part>),
    /// The user adds to the running turn.
    Steering(Vec<Part>),
    /// A hook or the runtime tells the model something.
    Note(String),
    Reply(Reply),
    /// The server's count of the conversation's tokens.
    Measured(u64),
    /// The arguments that a call had once hooks had changed them. The model keeps its own.
    Changed {
        call_id: String,
        arguments: Value,
    },
    Result(ToolResult),
    /// Takes the place of everything but the current prompt and the last `keep` messages.
    Summary {
        text: String,
        keep: usize,
    },
    /// The provider refused the request as it stood, and would refuse every later one that held the same.
    Rejected,
    /// The model declined, and would go on declining for as long as the conversation held this turn.
    Declined,
}

/// The conversation as the model gets it.
#[derive(Default)]
struct View {
    messages: Vec<Message>,
    /// The latest summary, which opens the first message.
    summary: Option<Part>,
    /// How many of the messages are from earlier turns.
    turn_start: usize,
}

#[derive(Default)]
pub(crate) struct History {
    view: View,
    /// The view before the summaries since the last reply. It comes back if they did not help.
    unsummarised: Option<View>,
    /// What the user and the hooks have said in this turn. It is never summarised.
    prompt: Vec<Part>,
    /// An estimate of the messages' size.
    tokens: u64,
    /// The reply that is streaming in. It lives here so that a cancel keeps what the user saw.
    pub draft: Reply,
    lease: Option<Lease>,
}

impl History {
    /// Goes on from `entries`, saving new ones under `lease`.
    pub fn new(lease: Option<Lease>, entries: Vec<Entry>) -> Self {
        let mut history = Self { lease, ..Self::default() };
        entries.into_iter().for_each(|entry| history.apply(entry));
        history
    }

    pub fn messages(&self) -> &[Message] {
        &self.view.messages
    }

    /// The messages to send, and an empty draft for the reply.
    pub fn for_streaming(&mut self) -> (&[Message], &mut Reply) {
        self.draft = Reply::default();
        (&self.view.messages, &mut self.draft)
    }

    /// The text of the latest reply.
    pub fn last_text(&self) -> &str {
        let latest = self.view.messages.iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(reply.text.as_str()),
            _ => None,
        });
        latest.unwrap_or_default()
    }

    pub fn prompt(&self) -> &[Part] {
        &self.prompt
    }

    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// Replaces the estimate with the server's count.
    pub fn measure(&mut self, usage: Usage) {
        if usage.input > 0 {
            self.push(Entry::Measured(usage.input.saturating_add(usage.output)));
        }
    }

    pub fn push(&mut self, entry: Entry) {
        if let Some(lease) = &mut self.lease {
            lease.push(&entry);
        }
        self.apply(entry);
    }

    /// Keeps the text of a reply that was cut short.
    pub fn keep_draft(&mut self) {
        let text = std::mem::take(&mut self.draft).text;
        if !text.is_empty() {
            self.push(Entry::Reply(Reply { text, ..Reply::default() }));
        }
    }

    /// Makes all entries so far durable.
    pub async fn save(&mut self) -> Result<(), Error> {
        match &mut self.lease {
            Some(lease) => lease.save().await,
            None => Ok(()),
        }
    }

    pub fn take_lease(&mut self) -> Option<Lease> {
        self.lease.take()
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Prompt(parts) => {
                (self.view.turn_start, self.unsummarised) = (self.view.messages.len(), None);
                if matches!(self.view.messages.last(), Some(Message::User(_))) {
                    self.add_reply(Reply::default());
                }
                self.prompt.clear();
                self.add_user(parts);
            }
            Entry::Steering(parts) => self.add_user(parts),
            Entry::Note(text) => self.add_user(vec![Part::Text(text)]),
            Entry::Reply(reply) => {
                self.unsummarised = None;
                self.add_reply(reply);
            }
            Entry::Measured(tokens) => self.tokens = tokens,
            Entry::Changed { .. } => {}
            Entry::Result(result) => self.add_result(result),
            Entry::Summary { text, keep } => self.summarise(Part::Text(text), keep),
            Entry::Rejected => self.withdraw(),
            Entry::Declined => self.cut_back_to(self.view.turn_start),
        }
    }

    fn summarise(&mut self, summary: Part, keep: usize) {
        let opening = Message::User(std::iter::once(&summary).chain(&self.prompt).cloned().collect());
        let kept = &self.view.messages[self.view.messages.len().saturating_sub(keep)..];
        let messages = std::iter::once(opening).chain(kept.iter().cloned()).collect();
        let earlier =
            std::mem::replace(&mut self.view, View { messages, summary: Some(summary), turn_start: 0 });
        self.unsummarised.get_or_insert(earlier);
        self.estimate();
    }

    fn add_user(&mut self, parts: Vec<Part>) {
        self.tokens += parts_tokens(&parts);
        self.prompt.extend(parts.iter().cloned());
        match self.view.messages.last_mut() {
            Some(Message::User(last)) => return last.extend(parts),
            Some(Message::Tool(_)) => self.add_reply(Reply::bridge()),
            _ => {}
        }
        self.view.messages.push(Message::User(parts));
    }

    /// Each call gets a result at once, which stands until the real one comes.
    fn add_reply(&mut self, mut reply: Reply) {
        if reply.text.trim().is_empty() && reply.calls.is_empty() {
            reply = Reply { text: NO_ANSWER.into(), ..Reply::default() };
        }
        let pending = reply.calls.iter().map(|call| {
            let content = vec![Part::Text(INTERRUPTED.into())];
            Message::Tool(ToolResult { call_id: call.id.clone(), content, is_error: true })
        });
        let pending: Vec<_> = pending.collect();
        let reply = Message::Assistant(reply);
        self.tokens += tokens(&reply);
        self.view.messages.push(reply);
        self.view.messages.extend(pending);
    }

    fn add_result(&mut self, result: ToolResult) {
        self.tokens += parts_tokens(&result.content);
        if let Some(slot) = self.last_results().find(|slot| slot.call_id == result.call_id) {
            *slot = result;
        }
    }

    /// Takes out what is new since the last accepted request, as far as the conversation stays whole.
    fn withdraw(&mut self) {
        if let Some(earlier) = self.unsummarised.take() {
            self.view = earlier;
        }
        let ends_with_user = matches!(self.view.messages.last(), Some(Message::User(_)));
        for result in self.last_results() {
            result.content = vec![Part::Text(WITHHELD.into())];
        }
        self.cut_back_to(self.view.messages.len() - usize::from(ends_with_user));
    }

    /// Keeps this many messages, and the summary in any case.
    fn cut_back_to(&mut self, length: usize) {
        let View { messages, summary, .. } = &mut self.view;
        messages.truncate(length);
        if messages.is_empty() {
            messages.extend(summary.clone().map(|summary| Message::User(vec![summary])));
        }
        self.estimate();
    }

    fn estimate(&mut self) {
        self.tokens = self.view.messages.iter().map(tokens).sum();
    }

    fn last_results(&mut self) -> impl Iterator<Item = &mut ToolResult> {
        self.view.messages.iter_mut().rev().map_while(|message| match message {
            Message::Tool(result) => Some(result),
            _ => None,
        })
    }
}

/// A rough count, for when the server has given none.
pub(crate) fn tokens(message: &Message) -> u64 {
    match message {
        Message::User(parts) | Message::Tool(ToolResult { content: parts, .. }) => parts_tokens(parts),
        Message::Assistant(reply) => {
            let calls: usize = reply.calls.iter().map(|call| call.arguments.to_string().len()).sum();
            (reply.text.len() + calls).div_ceil(BYTES_PER_TOKEN) as u64
        }
    }
}

pub(crate) fn parts_tokens(parts: &[Part]) -> u64 {
    let each = parts.iter().map(|part| match part {
        Part::Text(text) => text.len().div_ceil(BYTES_PER_TOKEN),
        Part::Image(_) | Part::File(_) => TOKENS_PER_BLOB,
    });
    each.sum::<usize>() as u64
}

//! A conversation: an append-only log, and the messages for the model that follow from it.
//!
//! After any entry the messages are valid for the strictest provider, so a cancel or a crash needs no repair.

use std::mem::take;

use mm_model::{Message, Part, Reply, ToolResult, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Error;
use crate::store::Lease;
use crate::view::{Mark, View};

pub(crate) const INTERRUPTED: &str = "interrupted; may have run";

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

#[derive(Default)]
pub(crate) struct History {
    view: View,
    turn_start: Mark,
    /// The view that comes back if this turn is declined, since a summary may hold what was declined.
    before_turn_summaries: Option<View>,
    /// The view that comes back if this step is rejected, since its summaries were then for nothing.
    before_step_summaries: Option<View>,
    /// What the user and the hooks have said in this turn. It is never summarised.
    prompt: Vec<Part>,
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

    /// Whether the model's requests hold this note.
    pub fn has_note(&self, note: &str) -> bool {
        let is_it = |part: &Part| matches!(part, Part::Text(text) if text == note);
        self.messages()
            .iter()
            .any(|message| matches!(message, Message::User(parts) if parts.iter().any(is_it)))
    }

    pub fn prompt(&self) -> &[Part] {
        &self.prompt
    }

    pub fn tokens(&self) -> u64 {
        self.view.tokens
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
        let text = take(&mut self.draft).text;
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
                self.turn_start = self.view.begin_turn();
                self.before_turn_summaries = None;
                self.before_step_summaries = None;
                self.prompt.clear();
                self.add_user(parts);
            }
            Entry::Steering(parts) => self.add_user(parts),
            Entry::Note(text) => self.add_user(vec![Part::Text(text)]),
            Entry::Reply(reply) => {
                self.before_step_summaries = None;
                self.view.add_reply(reply);
            }
            Entry::Measured(tokens) => self.view.tokens = tokens,
            Entry::Changed { .. } => {}
            Entry::Result(result) => self.view.add_result(result),
            Entry::Summary { text, keep } => {
                let summarised = self.view.summarised(Part::Text(text), &self.prompt, keep);
                let earlier = std::mem::replace(&mut self.view, summarised);
                self.before_turn_summaries.get_or_insert_with(|| earlier.clone());
                self.before_step_summaries.get_or_insert(earlier);
            }
            Entry::Rejected => {
                if let Some(earlier) = self.before_step_summaries.take() {
                    self.view = earlier;
                }
                self.view.withdraw_newest();
            }
            Entry::Declined => {
                if let Some(earlier) = self.before_turn_summaries.take() {
                    self.view = earlier;
                }
                self.view.withdraw_since(self.turn_start);
            }
        }
    }

    fn add_user(&mut self, parts: Vec<Part>) {
        self.prompt.extend(parts.iter().cloned());
        self.view.add_user(parts);
    }
}

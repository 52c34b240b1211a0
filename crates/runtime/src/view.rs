//! The conversation as the model gets it. After any change it is valid for the strictest provider.

use mm_model::{Message, Part, Reply, ToolResult};

use crate::history::INTERRUPTED;

const WITHHELD: &str =
    "The call is over, but its result is withheld: the provider refused the request that held it.";
/// Stands in where roles must alternate and the model said nothing.
const NO_ANSWER: &str = "(no answer)";
const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_BLOB: usize = 1500;

#[derive(Clone, Default)]
pub(crate) struct View {
    pub messages: Vec<Message>,
    /// An estimate of the messages' size.
    pub tokens: u64,
    /// The latest summary, which opens the first message.
    summary: Option<Part>,
    /// How many of the messages a provider has accepted, or written.
    accepted: usize,
    /// How often it has refused the rest.
    refusals: usize,
}

/// A point to go back to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    length: usize,
    accepted: usize,
    refusals: usize,
}

impl View {
    /// Keeps a new prompt apart from one that had no answer.
    pub fn begin_turn(&mut self) -> Mark {
        let mark = Mark { length: self.messages.len(), accepted: self.accepted, refusals: self.refusals };
        if matches!(self.messages.last(), Some(Message::User(_))) {
            self.add_assistant(Reply::default());
        }
        mark
    }

    pub fn add_user(&mut self, parts: Vec<Part>) {
        self.tokens += parts_tokens(&parts);
        match self.messages.last_mut() {
            Some(Message::User(last)) => return last.extend(parts),
            Some(Message::Tool(_)) => self.add_assistant(Reply::bridge()),
            _ => {}
        }
        self.messages.push(Message::User(parts));
    }

    pub fn add_reply(&mut self, reply: Reply) {
        (self.accepted, self.refusals) = (self.messages.len() + 1, 0);
        self.add_assistant(reply);
    }

    /// Each call gets a result at once, which stands until the real one comes.
    fn add_assistant(&mut self, mut reply: Reply) {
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
        self.messages.push(reply);
        self.messages.extend(pending);
    }

    pub fn add_result(&mut self, result: ToolResult) {
        self.tokens += parts_tokens(&result.content);
        if let Some(slot) = self.last_results().find(|slot| slot.call_id == result.call_id) {
            *slot = result;
        }
    }

    /// The same conversation, with `summary` in place of all but `prompt` and the last `keep` messages.
    pub fn summarised(&self, summary: Part, prompt: &[Part], keep: usize) -> Self {
        let opening = Message::User(std::iter::once(&summary).chain(prompt).cloned().collect());
        let kept = &self.messages[self.messages.len().saturating_sub(keep)..];
        let messages: Vec<_> = std::iter::once(opening).chain(kept.iter().cloned()).collect();
        let reply = messages.iter().position(|message| matches!(message, Message::Assistant(_)));
        let (accepted, tokens) = (reply.map_or(0, |at| at + 1), messages.iter().map(tokens).sum());
        Self { messages, tokens, summary: Some(summary), accepted, refusals: self.refusals }
    }

    /// Takes out the newest message, or else withholds the newest results.
    pub fn withdraw_newest(&mut self) {
        match self.messages.last() {
            Some(Message::User(_)) => self.messages.truncate(self.messages.len() - 1),
            _ => self.withhold_last_results(),
        }
        self.count_refusal();
    }

    pub fn withdraw_since(&mut self, mark: Mark) {
        self.messages.truncate(mark.length);
        (self.accepted, self.refusals) = (mark.accepted, mark.refusals);
        self.count_refusal();
    }

    /// After a second refusal in a row the cause is likely older, so all goes that was never accepted.
    fn count_refusal(&mut self) {
        self.refusals += 1;
        if self.refusals > 1 {
            let is_result = |message: &&Message| matches!(message, Message::Tool(_));
            let results = self.messages.iter().skip(self.accepted).take_while(is_result).count();
            self.messages.truncate(self.accepted + results);
            self.withhold_last_results();
        }
        if self.messages.is_empty() {
            self.messages.extend(self.summary.clone().map(|summary| Message::User(vec![summary])));
        }
        self.tokens = self.messages.iter().map(tokens).sum();
    }

    fn withhold_last_results(&mut self) {
        self.last_results().for_each(|result| result.content = vec![Part::Text(WITHHELD.into())]);
    }

    fn last_results(&mut self) -> impl Iterator<Item = &mut ToolResult> {
        self.messages.iter_mut().rev().map_while(|message| match message {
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

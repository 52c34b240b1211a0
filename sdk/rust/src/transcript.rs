//! Turns ACP's updates into events, and keeps what a reply is made of.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Event, Message, Reply, Result, Role, ToolCall, Usage};

#[derive(Default)]
pub(crate) struct Transcript {
    text: String,
    thoughts: String,
    calls: Vec<ToolCall>,
    positions: HashMap<String, usize>,
    refused: HashSet<String>,
}

impl Transcript {
    pub(crate) fn add(&mut self, update: Value) -> Event {
        match (update["sessionUpdate"].as_str().unwrap_or_default(), text_of(&update["content"])) {
            ("agent_message_chunk", Some(text)) => {
                self.text.push_str(text);
                Event::Text(text.into())
            }
            ("agent_thought_chunk", Some(text)) => {
                self.thoughts.push_str(text);
                Event::Thought(text.into())
            }
            ("tool_call", _) => Event::ToolCall(self.update_call(&update)),
            ("tool_call_update", _) => Event::ToolUpdate(self.update_call(&update)),
            (kind, _) => Event::Other { kind: kind.into(), update },
        }
    }

    /// An update holds only the fields that changed.
    pub(crate) fn update_call(&mut self, fields: &Value) -> ToolCall {
        let id = fields["toolCallId"].as_str().unwrap_or_default();
        let position = *self.positions.entry(id.into()).or_insert_with(|| {
            let name = read(&fields["title"]).unwrap_or_default();
            self.calls.push(ToolCall { id: id.into(), name, kind: "other".into(), ..ToolCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[position];
        assign(&mut call.name, &fields["name"]);
        assign(&mut call.title, &fields["title"]);
        assign(&mut call.kind, &fields["kind"]);
        assign(&mut call.arguments, &fields["rawInput"]);
        assign(&mut call.status, &fields["status"]);
        assign(&mut call.content, &fields["content"]);
        assign(&mut call.locations, &fields["locations"]);
        assign(&mut call.agents, &fields["_meta"]["mm"]["agents"]);
        assign(&mut call.parent_id, &fields["_meta"]["mm"]["parentToolCallId"]);
        let texts: Vec<_> = call.content.iter().filter_map(|item| text_of(&item["content"])).collect();
        call.output = texts.join("\n");
        call.clone()
    }

    pub(crate) fn refuse(&mut self, call_id: String) {
        self.refused.insert(call_id);
    }

    pub(crate) fn into_reply(self, response: &Value) -> Result<Reply> {
        let stop_reason = read(&response["stopReason"])
            .ok_or_else(|| Error::Protocol("the agent answered a prompt with no stopReason".into()))?;
        Ok(Reply {
            text: self.text,
            thoughts: self.thoughts,
            refused: self.calls.iter().filter(|call| self.refused.contains(&call.id)).cloned().collect(),
            tool_calls: self.calls,
            stop_reason,
            reason: read(&response["_meta"]["mm"]["reason"]),
            usage: usage(response),
            output: (),
        })
    }
}

pub(crate) fn usage(response: &Value) -> Option<Usage> {
    read(&response["_meta"]["mm"]["usage"])
}

/// The messages in a replayed conversation. Chunks in a row from one side are one message.
pub(crate) fn history(updates: &[Value]) -> Vec<Message> {
    let belong_together =
        |a: &Value, b: &Value| ["sessionUpdate", "messageId"].iter().all(|key| a[key] == b[key]);
    let message = |chunks: &[Value]| {
        let role = match chunks.first()?["sessionUpdate"].as_str()? {
            "user_message_chunk" => Role::User,
            "agent_message_chunk" => Role::Agent,
            _ => return None,
        };
        Some(Message { role, text: chunks.iter().filter_map(|chunk| text_of(&chunk["content"])).collect() })
    };
    updates.chunk_by(belong_together).filter_map(message).collect()
}

fn text_of(block: &Value) -> Option<&str> {
    block["text"].as_str().filter(|_| block["type"] == "text")
}

/// A field of the wrong shape counts as absent, so that the rest of its update isn't lost.
fn read<T: DeserializeOwned>(field: &Value) -> Option<T> {
    Option::deserialize(field).ok().flatten()
}

fn assign<T: DeserializeOwned>(slot: &mut T, field: &Value) {
    if let Some(value) = read(field) {
        *slot = value;
    }
}

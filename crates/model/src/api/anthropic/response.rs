//! The events of a Messages response.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::api::layout::{self, Slot};
use crate::api::reader::{self, Draft, Fault, Progress, parse};
use crate::calls::Fragment;
use crate::{Finish, ToolCall, Usage};

/// Blocks come one after another, so a delta belongs to the last slot.
#[derive(Default)]
pub struct Decoder {
    slots: Vec<Slot>,
    /// Whether the open block is a call for us, and not one that the server runs.
    in_call: bool,
    /// The latest value of each count.
    counts: Map<String, Value>,
}

impl reader::Decoder for Decoder {
    fn event(&mut self, data: &str, reply: &mut Draft) -> Result<(), Fault> {
        let event: Event = parse(data)?;
        match &*event.kind {
            "content_block_delta" => self.extend(event.delta, event.index, reply),
            "content_block_start" => self.start(event.content_block, event.index, reply),
            "message_start" => self.count(&event.message["usage"], reply),
            "message_delta" => {
                self.count(&event.usage, reply);
                if let Some(reason) = event.delta.stop_reason {
                    reply.progress = Progress::Stopped;
                    reply.finish = match reason.as_str() {
                        "max_tokens" | "model_context_window_exceeded" => Finish::Length,
                        "refusal" => Finish::Refusal,
                        _ => Finish::Stop,
                    };
                }
            }
            "message_stop" => reply.progress = Progress::Done,
            "error" => return Err(Fault::Reported(data.to_owned())),
            _ => {}
        }
        Ok(())
    }

    fn replay(&mut self, _calls: &[ToolCall]) -> Option<Value> {
        // Thinking that was cut off has no signature, and would be refused.
        self.slots.retain(|slot| match slot {
            Slot::Reasoning { block } => {
                [&block["signature"], &block["data"]].iter().any(|proof| !text(proof).is_empty())
            }
            _ => true,
        });
        layout::save(&self.slots)
    }
}

impl Decoder {
    fn start(&mut self, block: Value, index: Option<u64>, reply: &mut Draft) {
        self.in_call = block["type"] == "tool_use";
        match text(&block["type"]) {
            "text" => {
                let start = text(&block["text"]);
                self.slots.push(Slot::Text { length: start.len(), fields: Map::new() });
                reply.text(start.to_owned());
            }
            "thinking" | "redacted_thinking" => {
                reply.thought(text(&block["thinking"]).to_owned());
                self.slots.push(Slot::Reasoning { block });
            }
            "tool_use" => {
                // The input is empty here, unless the server sends it all at once.
                let input = Some(&block["input"])
                    .filter(|input| input.as_object().is_some_and(|keys| !keys.is_empty()));
                let arguments = input.map(Value::to_string).unwrap_or_default();
                reply.calls.add(&Fragment {
                    index,
                    id: text(&block["id"]),
                    name: text(&block["name"]),
                    arguments: &arguments,
                });
                self.slots.push(Slot::Call { fields: Map::new() });
            }
            _ => {}
        }
    }

    fn extend(&mut self, change: Change, index: Option<u64>, reply: &mut Draft) {
        match self.slots.last_mut() {
            Some(Slot::Text { length, .. }) => *length += change.text.as_ref().map_or(0, String::len),
            Some(Slot::Reasoning { block }) => {
                append(block, "thinking", change.thinking.as_deref());
                append(block, "signature", change.signature.as_deref());
            }
            _ => {}
        }
        reply.text(change.text.unwrap_or_default());
        reply.thought(change.thinking.unwrap_or_default());
        if let Some(arguments) = change.partial_json.filter(|_| self.in_call) {
            reply.calls.add(&Fragment { index, arguments: &arguments, ..Fragment::default() });
        }
    }

    fn count(&mut self, counts: &Value, reply: &mut Draft) {
        let given = counts.as_object().into_iter().flatten().filter(|(_, count)| count.as_u64() > Some(0));
        self.counts.extend(given.map(|(key, count)| (key.clone(), count.clone())));
        let count = |key| self.counts.get(key).and_then(Value::as_u64).unwrap_or(0);
        let cached = count("cache_read_input_tokens");
        let input =
            count("input_tokens").saturating_add(count("cache_creation_input_tokens")).saturating_add(cached);
        reply.usage = Usage { input, output: count("output_tokens"), cached };
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn append(block: &mut Value, key: &str, more: Option<&str>) {
    let Some(more) = more else { return };
    match &mut block[key] {
        Value::String(all) => all.push_str(more),
        unset => *unset = more.into(),
    }
}

/// The fields of every kind of event: a tagged enum would buffer each one.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    index: Option<u64>,
    #[serde(default)]
    delta: Change,
    #[serde(default)]
    content_block: Value,
    #[serde(default)]
    message: Value,
    #[serde(default)]
    usage: Value,
}

#[derive(Default, Deserialize)]
struct Change {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

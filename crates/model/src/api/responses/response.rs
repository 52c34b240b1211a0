//! The events of a Responses response.

use std::borrow::Cow;
use std::mem::take;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::api::layout::{self, Slot};
use crate::api::reader::{self, Draft, Fault, Progress, parse};
use crate::calls::{Fragment, arguments_text};
use crate::{Finish, ToolCall, Usage};

/// Text and reasoning are taken as they stream; calls are taken whole, from finished items.
#[derive(Default)]
pub struct Decoder {
    slots: Vec<Slot>,
    /// The bytes of text since the last finished message.
    unplaced: usize,
    has_text: bool,
    has_thought: bool,
    has_items: bool,
    /// Whether reasoning came that cannot be sent back. The ids of the other items would refer to it.
    has_lost_reasoning: bool,
}

impl reader::Decoder for Decoder {
    fn event(&mut self, data: &str, reply: &mut Draft) -> Result<(), Fault> {
        let event: Event = parse(data)?;
        let delta = if let Value::String(delta) = event.delta { delta } else { String::new() };
        match &*event.kind {
            "response.output_text.delta" => self.text(delta, reply),
            "response.refusal.delta" => {
                reply.finish = Finish::Refusal;
                self.text(delta, reply);
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.has_thought = true;
                reply.thought(delta);
            }
            "response.reasoning_summary_part.added" if self.has_thought => reply.thought("\n\n".to_owned()),
            "response.output_item.done" => self.item(&event.item, reply),
            "response.completed" | "response.incomplete" => self.complete(&event.response, reply),
            "response.failed" => return Err(Fault::Reported(event.response["error"].to_string())),
            "error" => return Err(Fault::Reported(data.to_owned())),
            _ => {}
        }
        Ok(())
    }

    fn replay(&mut self, _calls: &[ToolCall]) -> Option<Value> {
        layout::save(&self.slots).filter(|_| !self.has_lost_reasoning)
    }
}

impl Decoder {
    fn text(&mut self, text: String, reply: &mut Draft) {
        self.unplaced += text.len();
        self.has_text = true;
        reply.text(text);
    }

    fn item(&mut self, item: &Value, reply: &mut Draft) {
        self.has_items = true;
        let text = |key| item[key].as_str().unwrap_or_default();
        let fields = |keys: &[&str]| -> Map<String, Value> {
            keys.iter()
                .filter(|&&key| !item[key].is_null())
                .map(|&key| (key.to_owned(), item[key].clone()))
                .collect()
        };
        match text("type") {
            "reasoning" if text("encrypted_content").is_empty() => self.has_lost_reasoning = true,
            "reasoning" => {
                self.slots.push(Slot::Reasoning {
                    block: fields(&["type", "id", "summary", "encrypted_content"]).into(),
                });
            }
            "message" => {
                if !self.has_text {
                    let parts = item["content"].as_array().into_iter().flatten();
                    let whole: String = parts.filter_map(|part| part["text"].as_str()).collect();
                    self.unplaced = whole.len();
                    reply.text(whole);
                }
                let length = take(&mut self.unplaced);
                self.slots.push(Slot::Text { length, fields: fields(&["id", "status", "phase"]) });
            }
            "function_call" => {
                let (index, arguments) = (Some(self.slots.len() as u64), arguments_text(&item["arguments"]));
                reply.calls.add(&Fragment {
                    index,
                    id: text("call_id"),
                    name: text("name"),
                    arguments: &arguments,
                });
                self.slots.push(Slot::Call { fields: fields(&["id"]) });
            }
            _ => {}
        }
    }

    fn complete(&mut self, response: &Value, reply: &mut Draft) {
        if !self.has_items {
            response["output"].as_array().into_iter().flatten().for_each(|item| self.item(item, reply));
        }
        match response["incomplete_details"]["reason"].as_str() {
            Some("content_filter") => reply.finish = Finish::Refusal,
            Some(_) => reply.finish = Finish::Length,
            None => {}
        }
        let count = |pointer| response["usage"].pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        reply.usage = Usage {
            input: count("/input_tokens"),
            output: count("/output_tokens"),
            cached: count("/input_tokens_details/cached_tokens"),
        };
        reply.progress = Progress::Done;
    }
}

/// The fields of every kind of event: a tagged enum would buffer each one.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(default)]
    delta: Value,
    #[serde(default)]
    item: Value,
    #[serde(default)]
    response: Value,
}

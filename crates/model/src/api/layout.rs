//! The order of a reply's blocks, for the APIs that want signed reasoning back exactly where it stood.
//!
//! A layout holds the reasoning itself, but only the places of the text and the calls, which the reply has.

use serde::Serialize;
use serde_json::{Map, Value};

use super::history::Call;
use crate::Reply;

/// What is saved of one block. `fields` are those that the API wants back with it, such as its id.
#[derive(Serialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum Slot {
    Reasoning { block: Value },
    Text { length: usize, fields: Map<String, Value> },
    Call { fields: Map<String, Value> },
}

/// One block to send back.
pub enum Block<'a> {
    Reasoning(&'a Value),
    Text(&'a str, Option<&'a Map<String, Value>>),
    Call(Call<'a>, Option<&'a Map<String, Value>>),
}

/// The layout as a replay, unless the usual order (text, then calls) says it all.
pub fn save(slots: &[Slot]) -> Option<Value> {
    let matters = |slot: &Slot| match slot {
        Slot::Reasoning { .. } => true,
        Slot::Text { fields, .. } => fields.contains_key("phase"),
        Slot::Call { .. } => false,
    };
    slots.iter().any(matters).then(|| serde_json::to_value(slots).ok())?
}

/// All of the reply's text and calls, in the layout's order as far as that goes.
pub fn blocks<'a>(reply: &'a Reply, calls: Vec<Call<'a>>, layout: Option<&'a Value>) -> Vec<Block<'a>> {
    let mut text = reply.text.as_str();
    let mut calls = calls.into_iter();
    let mut blocks = Vec::new();
    for slot in layout.and_then(Value::as_array).into_iter().flatten() {
        let fields = slot["fields"].as_object();
        match slot["is"].as_str() {
            Some("reasoning") => blocks.push(Block::Reasoning(&slot["block"])),
            Some("call") => blocks.extend(calls.next().map(|call| Block::Call(call, fields))),
            _ => {
                let length = slot["length"].as_u64().and_then(|length| usize::try_from(length).ok());
                let (own, rest) =
                    length.and_then(|length| text.split_at_checked(length)).unwrap_or((text, ""));
                blocks.push(Block::Text(own, fields));
                text = rest;
            }
        }
    }
    // Nothing may stand between the calls and their results.
    let first_call = blocks.iter().position(|block| matches!(block, Block::Call(..)));
    blocks.insert(first_call.unwrap_or(blocks.len()), Block::Text(text, None));
    blocks.extend(calls.map(|call| Block::Call(call, None)));
    blocks.retain(|block| !matches!(block, Block::Text(text, _) if text.trim().is_empty()));
    // Reasoning that led to nothing is refused.
    while matches!(blocks.last(), Some(Block::Reasoning(_))) {
        blocks.pop();
    }
    if blocks.is_empty() { vec![Block::Text("(empty)", None)] } else { blocks }
}

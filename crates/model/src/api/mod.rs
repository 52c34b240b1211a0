//! The wire formats, with no I/O: a request to a body, and a response's bytes to deltas.

mod anthropic;
mod chat;
mod history;
mod layout;
pub mod quirks;
pub mod reader;
mod responses;
mod sse;
#[cfg(test)]
mod tests;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use self::quirks::Quirks;
use crate::{Api, Blob, Request, Settings};

/// The keys of a body that `extra` cannot set.
pub const RESERVED_KEYS: [&str; 7] =
    ["model", "messages", "input", "system", "instructions", "tools", "stream"];

/// Everything but the request that goes into a body.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// The model, as the server knows it.
    pub model: &'a str,
    /// Whose replays are sent back.
    pub author: &'a str,
    pub settings: &'a Settings,
    pub quirks: Quirks,
}

/// The JSON to post.
pub fn body(api: Api, request: &Request, target: &Target) -> serde_json::Result<Vec<u8>> {
    match api {
        Api::Chat => serde_json::to_vec(&chat::body(request, target)),
        Api::Anthropic => serde_json::to_vec(&anthropic::body(request, target)),
        Api::Responses => serde_json::to_vec(&responses::body(request, target)),
    }
}

/// A decoder's replay, marked with who wrote the reply.
pub fn sign(replay: Value, author: &str) -> Value {
    Value::Object(Map::from_iter([("author".to_owned(), author.into()), ("data".to_owned(), replay)]))
}

impl Target<'_> {
    /// What [`sign`] was given, if this model wrote it. To any other it means nothing, or is an error.
    fn own<'r>(&self, replay: Option<&'r Value>) -> Option<&'r Value> {
        replay.filter(|replay| self.quirks.takes_replay && replay["author"] == self.author)?.get("data")
    }

    /// A body's small keys: the common ones, those of `own` that are set, and `extra` over them.
    fn options<const N: usize>(&self, own: [(&str, Option<Value>); N]) -> Map<String, Value> {
        let common = [
            ("model", Some(json!(self.model))),
            ("stream", Some(json!(true))),
            ("temperature", self.settings.temperature.map(Value::from)),
        ];
        let set = common.into_iter().chain(own).filter_map(|(key, value)| Some((key.to_owned(), value?)));
        let mut options = set.collect();
        merge(&mut options, &self.settings.extra);
        options
    }

    fn required_tool<'r>(&self, request: &Request<'r>) -> Option<&'r str> {
        request.required_tool.filter(|_| self.quirks.takes_tool_choice)
    }
}

/// A JSON merge patch: mappings merge, `null` removes, and anything else replaces.
fn merge(base: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(patch)) => merge(base, patch),
            (_, Value::Null) => drop(base.shift_remove(key)),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

/// Serialises as a `data:` URL, with no copy of the bytes.
struct DataUrl<'a>(&'a Blob);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("data:{};base64,{}", self.0.mime_type, self.0.data))
    }
}

/// Serialises as a string that holds the value's JSON.
struct JsonText<'a>(&'a Value);

impl Serialize for JsonText<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self.0)
    }
}

//! The chunks of a chat completions response.

use std::borrow::Cow;
use std::fmt;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::think::ThinkTags;
use crate::api::reader::{self, Draft, Fault, Progress, parse};
use crate::calls::{Fragment, arguments_text};
use crate::{Finish, ToolCall, Usage};

#[derive(Default)]
pub struct Decoder {
    tags: ThinkTags,
    /// The key that reasoning came in.
    reasoning_key: Option<&'static str>,
    /// OpenRouter's signed reasoning.
    reasoning_details: Vec<Value>,
    /// Gemini's signatures, each with the position of its call.
    extra_content: Vec<(usize, Value)>,
}

impl reader::Decoder for Decoder {
    fn event(&mut self, data: &str, reply: &mut Draft) -> Result<(), Fault> {
        let chunk: Chunk = parse(data)?;
        let reported = || Err(Fault::Reported(data.to_owned()));
        if chunk.error.is_some() || chunk.object.is_some_and(|object| object.0 == "error") {
            return reported();
        }
        if let Some(counts) = chunk.usage.or(chunk.x_groq.and_then(|groq| groq.usage)) {
            reply.usage = counts.usage();
        }
        let Some(First(Some(choice))) = chunk.choices else { return Ok(()) };
        if let Some(delta) = choice.delta.or(choice.message.map(|message| message.whole())) {
            self.delta(delta, reply);
        }
        // Gemini adds details after a colon.
        match choice.finish_reason.as_ref().and_then(|reason| reason.0.split(':').next()).unwrap_or_default()
        {
            "" => return Ok(()),
            "error" | "insufficient_system_resource" | "function_call_filter" => return reported(),
            "length" | "model_length" | "max_tokens" => reply.finish = Finish::Length,
            "content_filter" => reply.finish = Finish::Refusal,
            _ => {}
        }
        reply.progress = Progress::Stopped;
        Ok(())
    }

    fn flush(&mut self, reply: &mut Draft) {
        self.tags.flush(reply);
    }

    fn replay(&mut self, calls: &[ToolCall]) -> Option<Value> {
        let mut replay = Map::new();
        if let Some(key) = self.reasoning_key.filter(|_| !calls.is_empty()) {
            replay.insert("reasoning_key".to_owned(), key.into());
        }
        if !self.reasoning_details.is_empty() {
            replay.insert("reasoning_details".to_owned(), self.reasoning_details.drain(..).collect());
        }
        if !self.extra_content.is_empty() {
            let by_id = self
                .extra_content
                .drain(..)
                .filter_map(|(at, extra)| Some((calls.get(at)?.id.clone(), extra)));
            replay.insert("extra_content".to_owned(), by_id.collect());
        }
        (!replay.is_empty()).then_some(Value::Object(replay))
    }
}

impl Decoder {
    fn delta(&mut self, delta: Change, reply: &mut Draft) {
        let keyed = [("reasoning_content", delta.reasoning_content), ("reasoning", delta.reasoning)];
        let thought = keyed.into_iter().find_map(|(key, value)| match value {
            Some(Value::String(thought)) if !thought.is_empty() => Some((key, thought)),
            _ => None,
        });
        if let Some((key, thought)) = thought {
            self.reasoning_key.get_or_insert(key);
            self.tags.is_repeat = true;
            reply.thought(thought);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.detail(detail, reply);
        }
        if let Some(content) = delta.content {
            self.content(content, reply);
        }
        if let Some(refusal) = delta.refusal.filter(|refusal| !refusal.is_empty()) {
            reply.finish = Finish::Refusal;
            reply.text(refusal);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            let function = call.function.unwrap_or_default();
            let position = reply.calls.add(&Fragment {
                index: call.index.as_u64(),
                id: call.id.as_str().unwrap_or_default(),
                name: function.name.as_deref().unwrap_or_default(),
                arguments: &arguments_text(&function.arguments),
            });
            self.extra_content.extend(call.extra_content.map(|extra| (position, extra)));
        }
    }

    fn content(&mut self, content: Value, reply: &mut Draft) {
        match content {
            Value::String(text) => self.tags.push(text, reply),
            Value::Array(parts) => parts.into_iter().for_each(|part| self.content(part, reply)),
            Value::Object(mut part) => match part.remove("thinking") {
                Some(Value::String(thought)) => reply.thought(thought),
                Some(Value::Array(parts)) => {
                    reply.thought(parts.iter().filter_map(|part| part["text"].as_str()).collect())
                }
                _ => self.content(part.remove("text").unwrap_or_default(), reply),
            },
            _ => {}
        }
    }

    /// A block of reasoning streams in pieces, and is wanted back whole.
    fn detail(&mut self, detail: Map<String, Value>, reply: &mut Draft) {
        let words = ["text", "summary"].into_iter().find_map(|key| detail.get(key)?.as_str());
        if self.reasoning_key.is_none() {
            reply.thought(words.unwrap_or_default().to_owned());
        }
        let goes_on = |last: &&mut Map<String, Value>| {
            !detail.contains_key("data")
                && ["type", "index"].into_iter().all(|key| last.get(key) == detail.get(key))
        };
        let Some(last) = self.reasoning_details.last_mut().and_then(Value::as_object_mut).filter(goes_on)
        else {
            return self.reasoning_details.push(detail.into());
        };
        for (key, value) in detail {
            match (last.get_mut(&key), value) {
                (Some(Value::String(all)), Value::String(more)) if key == "text" || key == "summary" => {
                    *all += &more
                }
                (_, value) if value.is_null() || value == "" => {}
                (_, value) => drop(last.insert(key, value)),
            }
        }
    }
}

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    object: Option<Word<'a>>,
    #[serde(borrow)]
    choices: Option<First<'a>>,
    usage: Option<Counts>,
    x_groq: Option<Groq>,
    error: Option<IgnoredAny>,
}

/// A string that is borrowed where it can be, which serde does not do for a `Cow` in an `Option`.
#[derive(Deserialize)]
struct Word<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Choice<'a> {
    delta: Option<Change>,
    /// In place of `delta`, from a server that does not stream.
    message: Option<Box<Change>>,
    #[serde(borrow)]
    finish_reason: Option<Word<'a>>,
}

/// Fields that servers fill with more than one type are `Value`s.
#[derive(Deserialize)]
struct Change {
    content: Option<Value>,
    refusal: Option<String>,
    reasoning_content: Option<Value>,
    reasoning: Option<Value>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    tool_calls: Option<Vec<CallChange>>,
}

impl Change {
    /// The calls of a whole message are distinct, even if they look alike.
    fn whole(mut self) -> Self {
        for (index, call) in self.tool_calls.iter_mut().flatten().enumerate() {
            call.index = index.into();
        }
        self
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallChange {
    index: Value,
    id: Value,
    function: Option<FunctionChange>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FunctionChange {
    name: Option<String>,
    arguments: Value,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Counts(Box<Value>);

impl Counts {
    fn usage(&self) -> Usage {
        let count = |pointer| self.0.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let input = count("/prompt_tokens");
        Usage {
            input,
            // Gemini counts reasoning only in the total.
            output: count("/completion_tokens").max(count("/total_tokens").saturating_sub(input)),
            cached: count("/prompt_tokens_details/cached_tokens").max(count("/prompt_cache_hit_tokens")),
        }
    }
}

/// The first of a list of choices, read with no allocation for the list.
struct First<'a>(Option<Choice<'a>>);

impl<'de: 'a, 'a> Deserialize<'de> for First<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(FirstVisitor)
    }
}

struct FirstVisitor;

impl<'de> Visitor<'de> for FirstVisitor {
    type Value = First<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of choices")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut choices: A) -> Result<Self::Value, A::Error> {
        let first = choices.next_element()?;
        while first.is_some() && choices.next_element::<IgnoredAny>()?.is_some() {}
        Ok(First(first))
    }
}

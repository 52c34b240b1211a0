//! The body of a chat completions request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::api::history::{self, Call, Content, Turn};
use crate::api::quirks::{Quirks, Reasoning};
use crate::api::{DataUrl, JsonText, Target};
use crate::{Reply, Request, ToolSpec};

/// What Gemini documents for a call that it did not make itself.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";
const ASKS_FOR_MEDIA: &str = "I will look at what the results have attached.";
/// It comes in the user's role, and must not pass for the user's words.
const BRINGS_MEDIA: &str = "The attachments of those tool results, in order:";

pub fn body<'a>(request: &Request<'a>, target: &Target) -> impl Serialize + use<'a> {
    let quirks = target.quirks;
    let tool_choice = |name| json!({"type": "function", "function": {"name": name}});
    let system = (!request.system.is_empty()).then_some(Message::System { content: request.system });
    let turns = messages(history::turns(request, target), &quirks);
    Body {
        options: target.options([
            (quirks.max_tokens_key, target.settings.max_tokens.map(Value::from)),
            ("stream_options", quirks.asks_usage.then(|| json!({"include_usage": true}))),
            ("tool_choice", target.required_tool(request).map(tool_choice)),
        ]),
        messages: system.into_iter().chain(turns).collect(),
        tools: request.tools.iter().map(|function| Tool { function }).collect(),
    }
}

/// Only a user's message can hold an image, and strict templates allow none right after a result. So the images
/// and files in a step's results follow it, in an exchange of their own.
fn messages<'a>(turns: Vec<Turn<'a>>, quirks: &Quirks) -> Vec<Message<'a>> {
    let (mut messages, mut media) = (Vec::new(), Vec::new());
    let mut turns = turns.into_iter().peekable();
    while let Some(turn) = turns.next() {
        if let Turn::Result { content, .. } = &turn {
            media.extend(content.iter().filter(|item| !matches!(item, Content::Text(_))).cloned().map(part));
        }
        messages.push(message(turn, quirks));
        if !media.is_empty() && !matches!(turns.peek(), Some(Turn::Result { .. })) {
            let reasoning_content = (quirks.reasoning == Reasoning::Always).then_some("");
            let asking =
                Assistant { content: Some(ASKS_FOR_MEDIA), reasoning_content, ..Assistant::default() };
            let parts = std::iter::once(Part::Text { text: BRINGS_MEDIA.into() }).chain(media.drain(..));
            messages.push(Message::Assistant(asking));
            messages.push(Message::User { content: UserContent::Parts(parts.collect()) });
        }
    }
    messages
}

fn message<'a>(turn: Turn<'a>, quirks: &Quirks) -> Message<'a> {
    match turn {
        // A plain string is the one form that every chat template reads.
        Turn::User(content) if history::is_all_text(&content) => {
            Message::User { content: UserContent::Text(history::joined(content)) }
        }
        Turn::User(content) => {
            Message::User { content: UserContent::Parts(content.into_iter().map(part).collect()) }
        }
        Turn::Assistant { reply, calls, replay } => {
            Message::Assistant(assistant(reply, calls, replay.unwrap_or(&Value::Null), quirks))
        }
        Turn::Result { call_id, content, .. } => {
            Message::Tool { tool_call_id: call_id, content: history::joined(content) }
        }
    }
}

fn assistant<'a>(
    reply: &'a Reply,
    calls: Vec<Call<'a>>,
    replay: &'a Value,
    quirks: &Quirks,
) -> Assistant<'a> {
    let details = replay.get("reasoning_details");
    let reasoning_key = match quirks.reasoning {
        Reasoning::Always => Some("reasoning_content"),
        Reasoning::AsReceived if !calls.is_empty() && details.is_none() => replay["reasoning_key"].as_str(),
        Reasoning::AsReceived | Reasoning::Never => None,
    };
    let thought_under = |key| (reasoning_key == Some(key)).then_some(reply.thought.as_str());
    let tool_call = |(position, call): (usize, Call<'a>)| ToolCall {
        extra_content: replay["extra_content"].get(&call.original.id).map(Cow::Borrowed).or_else(|| {
            let needs_one = quirks.wants_signed_calls && position == 0;
            needs_one.then(|| Cow::Owned(json!({"google": {"thought_signature": NO_SIGNATURE}})))
        }),
        id: call.id,
        function: Function { name: call.name, arguments: JsonText(&call.original.arguments) },
    };
    Assistant {
        content: match (reply.text.trim().is_empty(), calls.is_empty()) {
            (false, _) => Some(&reply.text),
            (true, false) => None,
            (true, true) => Some("(empty)"),
        },
        reasoning_content: thought_under("reasoning_content"),
        reasoning: thought_under("reasoning"),
        reasoning_details: details,
        tool_calls: calls.into_iter().enumerate().map(tool_call).collect(),
    }
}

fn part(content: Content<'_>) -> Part<'_> {
    match content {
        Content::Text(text) => Part::Text { text },
        Content::Image(blob) => Part::ImageUrl { image_url: Image { url: DataUrl(blob) } },
        Content::Pdf(blob) => Part::File { file: File { filename: &blob.name, file_data: DataUrl(blob) } },
    }
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    options: Map<String, Value>,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: &'a ToolSpec,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System { content: &'a str },
    User { content: UserContent<'a> },
    Assistant(Assistant<'a>),
    Tool { tool_call_id: Cow<'a, str>, content: Cow<'a, str> },
}

#[derive(Serialize)]
#[serde(untagged)]
enum UserContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: Image<'a> },
    File { file: File<'a> },
}

#[derive(Serialize)]
struct Image<'a> {
    url: DataUrl<'a>,
}

#[derive(Serialize)]
struct File<'a> {
    filename: &'a str,
    file_data: DataUrl<'a>,
}

#[derive(Default, Serialize)]
struct Assistant<'a> {
    content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ToolCall<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ToolCall<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: JsonText<'a>,
}

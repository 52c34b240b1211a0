//! The body of a Messages request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::api::Target;
use crate::api::history::{self, Content, Turn};
use crate::api::layout;
use crate::{Blob, Request, Settings, ToolSpec};

/// The API demands a limit. Every model since Claude 4 can write this much.
const USUAL_MAX_TOKENS: u64 = 32_000;

pub fn body<'a>(request: &Request<'a>, target: &Target) -> impl Serialize + use<'a> {
    let mut messages: Vec<Message> = Vec::new();
    for (role, blocks) in history::turns(request, target).into_iter().map(blocks) {
        let blocks = blocks.into_iter().map(Cacheable::from);
        // The results of one reply's calls share a message.
        match messages.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.extend(blocks),
            None => messages.push(Message { role, content: blocks.collect() }),
        }
    }
    let mut system = Vec::new();
    if !request.system.trim().is_empty() {
        system.push(Cacheable::from(Block::Text { text: request.system.into() }));
    }
    // Cache what all sessions share, what the last request ended with, and this request.
    let latest = messages.iter_mut().rev().filter(|message| message.role == "user").take(2);
    for block in latest.filter_map(|message| message.content.last_mut()).chain(&mut system) {
        block.cache_control = Some(Ephemeral {});
    }
    Body {
        options: target.options([
            ("max_tokens", Some(max_tokens(target.settings).into())),
            ("tool_choice", target.required_tool(request).map(|name| json!({"type": "tool", "name": name}))),
        ]),
        system,
        messages,
        tools: request.tools.iter().map(tool).collect(),
    }
}

fn max_tokens(settings: &Settings) -> u64 {
    let usual = settings.context.map_or(USUAL_MAX_TOKENS, |context| (context / 4).clamp(1, USUAL_MAX_TOKENS));
    // The limit must be above the budget for thinking.
    let budget = settings.extra.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
    settings.max_tokens.unwrap_or(budget.map_or(usual, |budget| usual.max(budget.saturating_add(4096))))
}

fn blocks(turn: Turn<'_>) -> (&'static str, Vec<Block<'_>>) {
    match turn {
        Turn::User(content) => ("user", content.into_iter().map(content_block).collect()),
        Turn::Assistant { reply, calls, replay } => {
            ("assistant", layout::blocks(reply, calls, replay).into_iter().map(reply_block).collect())
        }
        Turn::Result { call_id, content, is_error } => {
            // A failure's content must be text.
            let content = match is_error || history::is_all_text(&content) {
                true => Output::Text(history::joined(content)),
                false => Output::Blocks(content.into_iter().map(content_block).collect()),
            };
            ("user", vec![Block::ToolResult { tool_use_id: call_id, content, is_error }])
        }
    }
}

fn content_block(content: Content<'_>) -> Block<'_> {
    match content {
        Content::Text(text) => Block::Text { text },
        Content::Image(blob) => Block::Image { source: source(blob) },
        Content::Pdf(blob) => Block::Document { source: source(blob), title: &blob.name },
    }
}

fn reply_block(block: layout::Block<'_>) -> Block<'_> {
    match block {
        layout::Block::Reasoning(block) => Block::Verbatim(block),
        layout::Block::Text(text, _) => Block::Text { text: text.into() },
        layout::Block::Call(call, _) => {
            Block::ToolUse { id: call.id, name: call.name, input: &call.original.arguments }
        }
    }
}

fn source(blob: &Blob) -> Source<'_> {
    Source { media_type: &blob.mime_type, data: &blob.data }
}

fn tool(spec: &ToolSpec) -> Tool<'_> {
    Tool { name: &spec.name, description: &spec.description, input_schema: &spec.parameters }
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Cacheable<'a>>,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Cacheable<'a>>,
}

#[derive(Serialize)]
struct Cacheable<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Ephemeral>,
}

impl<'a> From<Block<'a>> for Cacheable<'a> {
    fn from(block: Block<'a>) -> Self {
        Self { block, cache_control: None }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
struct Ephemeral {}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        source: Source<'a>,
        title: &'a str,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Output<'a>,
        is_error: bool,
    },
    #[serde(untagged)]
    Verbatim(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(Cow<'a, str>),
    Blocks(Vec<Block<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

//! The body of a Responses request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::api::history::{self, Content, Turn};
use crate::api::layout::{self, Block};
use crate::api::{DataUrl, JsonText, Target};
use crate::{Request, ToolSpec};

pub fn body<'a>(request: &Request<'a>, target: &Target) -> impl Serialize + use<'a> {
    let mut input = Vec::new();
    for turn in history::turns(request, target) {
        match turn {
            Turn::User(content) => {
                input.push(Item::Message { role: "user", content: parts(content), fields: None })
            }
            Turn::Assistant { reply, calls, replay } => {
                input.extend(layout::blocks(reply, calls, replay).into_iter().map(reply_item));
            }
            Turn::Result { call_id, content, .. } => {
                input.push(Item::FunctionCallOutput { call_id, output: parts(content) });
            }
        }
    }
    Body {
        options: target.options([
            ("store", Some(json!(false))),
            (
                "include",
                target.quirks.asks_encrypted_reasoning.then(|| json!(["reasoning.encrypted_content"])),
            ),
            ("max_output_tokens", target.settings.max_tokens.map(Value::from)),
            (
                "tool_choice",
                target.required_tool(request).map(|name| json!({"type": "function", "name": name})),
            ),
        ]),
        instructions: request.system,
        input,
        // Strict, the default, refuses a schema with an optional key.
        tools: request.tools.iter().map(|spec| Tool { spec, strict: false }).collect(),
    }
}

fn reply_item(block: Block<'_>) -> Item<'_> {
    match block {
        Block::Reasoning(item) => Item::Verbatim(item),
        Block::Text(text, fields) => {
            // A message that has its id must have the form in which it came.
            let content = match fields.is_some_and(|fields| fields.contains_key("id")) {
                true => Parts::List(vec![Part::OutputText { text, annotations: [] }]),
                false => Parts::Text(text.into()),
            };
            Item::Message { role: "assistant", content, fields }
        }
        Block::Call(call, fields) => Item::FunctionCall {
            call_id: call.id,
            name: call.name,
            arguments: JsonText(&call.original.arguments),
            fields,
        },
    }
}

fn parts(content: Vec<Content<'_>>) -> Parts<'_> {
    if history::is_all_text(&content) {
        return Parts::Text(history::joined(content));
    }
    let parts = content.into_iter().map(|item| match item {
        Content::Text(text) => Part::InputText { text },
        Content::Image(blob) => Part::InputImage { image_url: DataUrl(blob), detail: "auto" },
        Content::Pdf(blob) => Part::InputFile { filename: &blob.name, file_data: DataUrl(blob) },
    });
    Parts::List(parts.collect())
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Parts<'a>,
        #[serde(flatten)]
        fields: Option<&'a Map<String, Value>>,
    },
    FunctionCall {
        call_id: Cow<'a, str>,
        name: Cow<'a, str>,
        arguments: JsonText<'a>,
        #[serde(flatten)]
        fields: Option<&'a Map<String, Value>>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Parts<'a>,
    },
    #[serde(untagged)]
    Verbatim(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Parts<'a> {
    Text(Cow<'a, str>),
    List(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: Cow<'a, str> },
    InputImage { image_url: DataUrl<'a>, detail: &'static str },
    InputFile { filename: &'a str, file_data: DataUrl<'a> },
    OutputText { text: &'a str, annotations: [(); 0] },
}

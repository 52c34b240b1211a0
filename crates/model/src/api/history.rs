//! The conversation as one endpoint can take it, whichever model began it.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;

use super::Target;
use super::quirks::CallIds;
use crate::text::fingerprint;
use crate::{Blob, IMAGE_TYPES, Message, Part, Reply, Request, ToolCall};

pub enum Turn<'a> {
    User(Vec<Content<'a>>),
    Assistant { reply: &'a Reply, calls: Vec<Call<'a>>, replay: Option<&'a Value> },
    Result { call_id: Cow<'a, str>, content: Vec<Content<'a>>, is_error: bool },
}

/// A call with an id and a name that the endpoint accepts.
#[derive(Clone)]
pub struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub original: &'a ToolCall,
}

#[derive(Clone)]
pub enum Content<'a> {
    /// Never blank.
    Text(Cow<'a, str>),
    Image(&'a Blob),
    Pdf(&'a Blob),
}

pub fn turns<'a>(request: &Request<'a>, target: &Target) -> Vec<Turn<'a>> {
    let prompt = request.messages.iter().rposition(|message| matches!(message, Message::User(_)));
    let mut used_ids = HashSet::new();
    let mut open_ids = Vec::new().into_iter();
    let turn = |(position, message): (usize, &'a Message)| {
        let with_media = target.quirks.takes_all_media || Some(position) == prompt;
        match message {
            Message::User(parts) => Turn::User(content(parts, with_media)),
            Message::Assistant(reply) => {
                let call = |original: &'a ToolCall| Call {
                    id: fit_id(&original.id, target.quirks.call_ids, &mut used_ids),
                    name: fit_name(&original.name),
                    original,
                };
                let calls: Vec<_> = reply.calls.iter().map(call).collect();
                open_ids = calls.iter().map(|call| call.id.clone()).collect::<Vec<_>>().into_iter();
                Turn::Assistant { reply, calls, replay: target.own(reply.replay.as_ref()) }
            }
            Message::Tool(result) => Turn::Result {
                call_id: open_ids.next().unwrap_or(Cow::Borrowed(&result.call_id)),
                content: content(&result.content, with_media),
                is_error: result.is_error,
            },
        }
    };
    request.messages.iter().enumerate().map(turn).collect()
}

/// The content as one text, with a description in place of each image or file.
pub fn joined(content: Vec<Content<'_>>) -> Cow<'_, str> {
    let texts = content.into_iter().map(|item| match item {
        Content::Text(text) => text,
        Content::Image(blob) | Content::Pdf(blob) => description(blob).into(),
    });
    texts.reduce(|all, text| all + "\n" + text).unwrap_or_default()
}

pub fn is_all_text(content: &[Content]) -> bool {
    content.iter().all(|item| matches!(item, Content::Text(_)))
}

/// Never empty: some servers refuse a blank message.
fn content(parts: &[Part], with_media: bool) -> Vec<Content<'_>> {
    let items = parts.iter().filter_map(|part| match part {
        Part::Text(text) if text.trim().is_empty() => None,
        Part::Text(text) => Some(Content::Text(text.into())),
        Part::Image(blob) | Part::File(blob) => Some(match blob.mime_type.as_str() {
            kind if with_media && IMAGE_TYPES.contains(&kind) => Content::Image(blob),
            "application/pdf" if with_media => Content::Pdf(blob),
            _ => Content::Text(description(blob).into()),
        }),
    });
    let items: Vec<_> = items.collect();
    if items.is_empty() { vec![Content::Text("(empty)".into())] } else { items }
}

fn description(blob: &Blob) -> String {
    format!("[{}: {}]", blob.mime_type, blob.name)
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// The id, or a stand-in where it has the wrong form or was used before. The stand-in is the same in
/// every request, which keeps the prompt's prefix cached.
fn fit_id<'a>(id: &'a str, form: CallIds, used: &mut HashSet<Cow<'a, str>>) -> Cow<'a, str> {
    let fits = match form {
        CallIds::Any => true,
        CallIds::Plain => id.len() <= 40 && id.chars().all(is_plain),
        CallIds::Nine => id.len() == 9 && id.chars().all(|character| character.is_ascii_alphanumeric()),
    };
    let id: Cow<str> = match fits && !used.contains(id) {
        true => id.into(),
        false => fingerprint([id, &used.len().to_string()]).into(),
    };
    used.insert(id.clone());
    id
}

/// A model may call a tool by a name that no tool could have, and that servers then refuse to read.
fn fit_name(name: &str) -> Cow<'_, str> {
    match name.len() {
        0 => "unnamed".into(),
        1..=64 if name.chars().all(is_plain) => name.into(),
        _ => {
            name.chars().take(64).map(|character| if is_plain(character) { character } else { '_' }).collect()
        }
    }
}

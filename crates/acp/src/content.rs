//! ACP's content blocks, to and from the model's parts.

use base64::prelude::{BASE64_STANDARD, Engine};
use mm_model::{Blob, IMAGE_TYPES, Part};
use mm_runtime::Error;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(crate) enum Block {
    Text { text: String },
    Image { data: String, mime_type: String },
    ResourceLink { name: String, uri: String },
    Resource { resource: Resource },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Resource {
    uri: String,
    mime_type: Option<String>,
    text: Option<String>,
    blob: Option<String>,
}

pub(crate) fn parts(blocks: Vec<Block>) -> Result<Vec<Part>, Error> {
    let mut parts = blocks.into_iter().map(part).collect::<Result<Vec<_>, _>>()?;
    // Providers refuse an empty text block.
    parts.retain(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()));
    if parts.is_empty() { Err(Error::Request("the prompt is empty".into())) } else { Ok(parts) }
}

pub(crate) fn only_text(blocks: Vec<Block>) -> Result<String, Error> {
    let texts = blocks.into_iter().map(|block| match block {
        Block::Text { text } => Ok(text),
        _ => Err(Error::Request("a system prompt can hold only text".into())),
    });
    Ok(texts.collect::<Result<Vec<_>, _>>()?.join("\n\n"))
}

fn part(block: Block) -> Result<Part, Error> {
    Ok(match block {
        Block::Text { text } => Part::Text(text),
        Block::Image { data, mime_type } => Part::Image(Blob { name: "image".into(), mime_type, data }),
        // A link is only named. Reading it is a tool call, for the rules to judge.
        Block::ResourceLink { name, uri } => Part::Text(format!("[{name}]({uri})")),
        Block::Resource { resource: Resource { uri, text: Some(text), .. } } => attached(&uri, &text),
        Block::Resource { resource: Resource { uri, mime_type, blob, .. } } => {
            let unreadable =
                || Error::Request(format!("the resource {uri} has neither text nor a base64 blob"));
            let data = blob.ok_or_else(unreadable)?;
            let name = uri.rsplit('/').next().unwrap_or_default().to_owned();
            let blob = Blob { name, mime_type: mime_type.unwrap_or("application/octet-stream".into()), data };
            match blob.mime_type.as_str() {
                kind if IMAGE_TYPES.contains(&kind) => Part::Image(blob),
                "application/pdf" => Part::File(blob),
                // Any model can read text, whatever the client took the file for.
                _ => {
                    let bytes = BASE64_STANDARD.decode(&blob.data).map_err(|_| unreadable())?;
                    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
                    if text.contains('\0') { Part::File(blob) } else { attached(&uri, &text) }
                }
            }
        }
    })
}

fn attached(uri: &str, text: &str) -> Part {
    Part::Text(format!("<file uri={}>\n{text}\n</file>", json!(uri)))
}

pub(crate) fn block(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(blob) => json!({"type": "image", "mimeType": blob.mime_type, "data": blob.data}),
        Part::File(blob) => {
            json!({"type": "resource", "resource": {"uri": blob.name, "mimeType": blob.mime_type, "blob": blob.data}})
        }
    }
}

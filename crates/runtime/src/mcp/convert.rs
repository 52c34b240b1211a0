//! An MCP server's tools and results, in the shapes that providers accept.

use std::collections::HashSet;
use std::sync::Arc;

use mm_model::{Blob, IMAGE_TYPES, Part};
use serde_json::Value;
use uuid::Uuid;

use super::{Remote, Server};
use crate::tools::{Action, Outcome, Tool, object_schema};

const MAX_NAME: usize = 64;

pub(super) fn tools(server: &Arc<Server>, mut listed: Vec<rmcp::model::Tool>) -> Vec<Arc<Tool>> {
    // A name that needs no change keeps it, whichever order the server lists them in.
    listed.sort_by_key(|tool| !tool.name.chars().all(fits));
    let mut taken = HashSet::new();
    let convert = |tool: rmcp::model::Tool| {
        let name = fit_name(&format!("{}__{}", server.name, tool.name), &mut taken);
        let remote = Remote {
            server: Arc::downgrade(server),
            name: tool.name.into(),
            read_only: tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true)),
            from_host: server.from_host,
        };
        let parameters = object_schema(Arc::unwrap_or_clone(tool.input_schema));
        Arc::new(Tool::new(&name, &tool.description.unwrap_or_default(), parameters, Action::Mcp(remote)))
    };
    listed.into_iter().map(convert).collect()
}

fn fits(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

/// A name that is too long or taken ends in a hash of the original, so that it is the same on every start.
fn fit_name(original: &str, taken: &mut HashSet<String>) -> String {
    let mut name = original.replace(|character| !fits(character), "_");
    if name.len() > MAX_NAME || taken.contains(&name) {
        name.truncate(MAX_NAME - 9);
        name = format!("{name}_{:08x}", Uuid::new_v5(&Uuid::nil(), original.as_bytes()).as_fields().0);
    }
    taken.insert(name.clone());
    name
}

pub(super) fn outcome(result: Value) -> Outcome {
    let mut parts: Vec<_> = result["content"].as_array().into_iter().flatten().map(part).collect();
    let has_text = parts.iter().any(|part| matches!(part, Part::Text(text) if !text.is_empty()));
    if !has_text && !result["structuredContent"].is_null() {
        parts.push(Part::Text(result["structuredContent"].to_string()));
    }
    if result["isError"] == true { Err(Part::join(&parts)) } else { Ok(parts) }
}

fn part(block: &Value) -> Part {
    let inner = block.get("resource").unwrap_or(block);
    let field = |key: &str| inner[key].as_str();
    match (field("text"), field("data").or(field("blob")), field("mimeType")) {
        (Some(text), ..) => Part::Text(text.into()),
        (_, Some(data), Some(mime_type)) if IMAGE_TYPES.contains(&mime_type) => Part::Image(Blob {
            name: field("uri").unwrap_or("image").into(),
            mime_type: mime_type.into(),
            data: data.into(),
        }),
        (_, _, mime_type) => {
            let known: Vec<_> =
                [block["type"].as_str(), mime_type, field("uri")].into_iter().flatten().collect();
            Part::Text(format!("[{}]", known.join(" ")))
        }
    }
}

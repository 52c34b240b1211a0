//! A turn's events, in ACP's shapes.

use mm_model::{Part, Usage};
use mm_runtime::{Call, Error, Outcome, Stop, ToolKind};
use serde::Serialize;
use serde_json::{Value, json};

use crate::content;
use crate::fault::Fault;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SessionUpdate<'a, U> {
    pub session_id: &'a str,
    pub update: U,
}

/// Borrowed and typed, since one is sent for every token.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Chunk<'a> {
    session_update: &'static str,
    content: Text<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct Text<'a> {
    text: &'a str,
}

pub(crate) fn chunk<'a>(kind: &'static str, text: &'a str) -> Chunk<'a> {
    Chunk { session_update: kind, content: Text { text } }
}

/// Everything about a call, for a `tool_call`, for its start and for a permission request.
pub(crate) fn tool_call(call: &Call, status: &str) -> Value {
    let kind = match call.kind {
        ToolKind::Read => "read",
        ToolKind::Edit => "edit",
        ToolKind::Search => "search",
        ToolKind::Execute => "execute",
        ToolKind::Think => "think",
        ToolKind::Other => "other",
    };
    let locations: Vec<_> =
        call.location.iter().map(|path| json!({"path": path.to_string_lossy()})).collect();
    let mut fields = json!({
        "toolCallId": call.id, "name": call.name, "title": call.title, "kind": kind, "status": status,
        "rawInput": call.arguments, "locations": locations,
    });
    if let Some(diff) = diff(call) {
        fields["content"] = json!([diff]);
    }
    if let Some(parent) = &call.parent {
        fields["_meta"] = json!({"mm": {"agents": call.agents, "parentToolCallId": parent}});
    }
    fields
}

pub(crate) fn tool_result(call: &Call, parts: &[Part], failed: bool) -> Value {
    let blocks = parts.iter().map(|part| json!({"type": "content", "content": content::block(part)}));
    let content: Vec<_> = diff(call).filter(|_| !failed).into_iter().chain(blocks).collect();
    json!({"toolCallId": call.id, "status": if failed { "failed" } else { "completed" }, "content": content})
}

fn diff(call: &Call) -> Option<Value> {
    let (path, diff) = call.location.as_ref().zip(call.diff.as_ref())?;
    Some(json!({"type": "diff", "path": path.to_string_lossy(), "oldText": diff.old, "newText": diff.new}))
}

/// The answer to a prompt.
pub(crate) fn response(ended: Result<Outcome, Error>, spent: Usage) -> Result<Value, Fault> {
    let outcome = ended.map_err(|error| Fault::from(error).with_usage(usage(spent)))?;
    let mut extras = json!({"usage": usage(spent)});
    if let Some(output) = outcome.output {
        extras["output"] = output;
    }
    if !matches!(outcome.stop, Stop::Answered | Stop::Cancelled) {
        extras["reason"] = outcome.stop.to_string().into();
    }
    Ok(json!({"stopReason": stop_reason(&outcome.stop), "_meta": {"mm": extras}}))
}

/// ACP's name for why a turn ended.
pub fn stop_reason(stop: &Stop) -> &'static str {
    match stop {
        Stop::Answered => "end_turn",
        Stop::Cancelled => "cancelled",
        Stop::ReplyTooLong | Stop::Tokens(_) => "max_tokens",
        Stop::Steps(_) | Stop::Seconds(_) | Stop::Unaccepted(_) => "max_turn_requests",
        Stop::Refused(_) => "refusal",
    }
}

/// A turn's usage, as clients get it.
pub fn usage(usage: Usage) -> Value {
    json!({
        "inputTokens": usage.input, "outputTokens": usage.output, "cachedTokens": usage.cached,
        "totalTokens": usage.input.saturating_add(usage.output),
    })
}

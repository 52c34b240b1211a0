//! Tools for a model whose template has none: they are explained in the system prompt, and their results
//! come back as user messages.

use mm_model::{Message, Part, Reply, ToolSpec};
use serde_json::{Value, json};

use super::template::spaced_json;
use super::{CALL_END, CALL_START, Conversation, turn};

pub fn messages(conversation: &Conversation) -> Vec<Value> {
    let Conversation { system, messages, tools, .. } = conversation;
    let system = if tools.is_empty() { system.clone() } else { instructions(system, tools) };
    let mut turns = Vec::from_iter((!system.is_empty()).then(|| turn("system", &system)));
    for run in messages.chunk_by(|a, b| matches!((a, b), (Message::Tool(_), Message::Tool(_)))) {
        turns.push(match &run[0] {
            Message::User(parts) => turn("user", &Part::join(parts)),
            Message::Assistant(reply) => turn("assistant", &written(reply)),
            Message::Tool(_) => turn("user", &results(run)),
        });
    }
    turns
}

fn instructions(system: &str, tools: &[ToolSpec]) -> String {
    format!("{system}\n\n<tools>{}</tools>\n{CALL_START}[...]{CALL_END}", spaced_json(&json!(tools)))
}

/// The reply as the model wrote it, so that its tokens are still in memory.
fn written(reply: &Reply) -> String {
    if reply.calls.is_empty() {
        return reply.text.clone();
    }
    let calls = reply.calls.iter().map(|call| json!({"name": call.name, "arguments": call.arguments}));
    let calls = format!("{CALL_START}{}{CALL_END}", spaced_json(&calls.collect()));
    if reply.text.is_empty() { calls } else { format!("{}\n{calls}", reply.text) }
}

fn results(run: &[Message]) -> String {
    let results = run.iter().filter_map(|message| match message {
        Message::Tool(result) => {
            Some(format!("<tool_response>\n{}\n</tool_response>\n", Part::join(&result.content)))
        }
        _ => None,
    });
    results.collect()
}

//! Tools for a model whose template has none: they are explained in the system prompt, and their results
//! come back as user messages.

use mm_agent_file::ANSWER_TOOL;
use mm_model::{Message, Part, Reply, ToolSpec};
use serde_json::{Value, json};

use super::template::spaced_json;
use super::{CALL_END, CALL_START, Conversation, turn};

/// Exchanges that go before the conversation. On instructions alone, SmolLM2 1.7B answers even "Hello" with
/// a call, or else refuses to call at all. The balance is delicate, and even the order matters.
const EXAMPLES: [(&str, &str); 8] = [
    (
        "Summarise memo.doc",
        r#"<tool_call>[{"name": "open_document", "arguments": {"path": "memo.doc"}}]</tool_call>"#,
    ),
    ("The tool returned:\nPaint the fence on Monday.", "It says to paint the fence on Monday."),
    ("How do I sort an array in Ruby?", "Call `array.sort`."),
    ("Where is T-88?", r#"<tool_call>[{"name": "find_ticket", "arguments": {"id": "T-88"}}]</tool_call>"#),
    (
        "The tool returned:\n{\"queue\": \"billing\", \"state\": \"open\"}",
        "Ticket T-88 is open, in the billing queue.",
    ),
    (
        "Which day does plan.ini set?",
        r#"<tool_call>[{"name": "open_document", "arguments": {"path": "plan.ini"}}]</tool_call>"#,
    ),
    ("The tool returned:\ntask = paint\nday = Monday", "It sets Monday."),
    ("What is the largest planet?", "The largest planet is Jupiter."),
];

/// The tools that the system prompt lists. Shown the typed answer's beside others, a small model makes the
/// answer up at once; so it hears of that one only when it has finished and must give it.
pub fn listed(tools: &[ToolSpec]) -> Vec<&ToolSpec> {
    tools.iter().filter(|tool| tool.name != ANSWER_TOOL || tools.len() == 1).collect()
}

pub fn messages(conversation: &Conversation) -> Vec<Value> {
    let Conversation { system, messages, .. } = conversation;
    let tools = listed(&conversation.tools);
    let mut turns = Vec::new();
    if !tools.is_empty() {
        turns.push(turn("system", instructions(system, &tools).trim_start()));
        turns
            .extend(EXAMPLES.iter().flat_map(|(ask, answer)| [turn("user", ask), turn("assistant", answer)]));
    } else if !system.is_empty() {
        turns.push(turn("system", system));
    }
    for run in messages.chunk_by(|a, b| matches!((a, b), (Message::Tool(_), Message::Tool(_)))) {
        turns.push(match &run[0] {
            Message::User(parts) => turn("user", &Part::join(parts)),
            Message::Assistant(reply) => turn("assistant", &written(reply)),
            Message::Tool(_) => turn("user", &results(run)),
        });
    }
    let unlisted =
        conversation.required().filter(|required| tools.iter().all(|tool| tool.name != required.name));
    if let (Some(tool), Some(Value::String(last))) =
        (unlisted, turns.last_mut().map(|turn| &mut turn["content"]))
    {
        *last += &format!("\n<tools>{}</tools>", spaced_json(&json!([tool])));
    }
    turns
}

fn instructions(system: &str, tools: &[&ToolSpec]) -> String {
    let tools = spaced_json(&json!(tools));
    let call = r#"[{"name": "tool_name", "arguments": {"argument": "value"}}]"#;
    format!(
        "{system}\n\n\
         You have access to the following tools:\n<tools>{tools}</tools>\n\n\
         To use a tool, reply in exactly this format, with no other text:\n{CALL_START}{call}{CALL_END}\n\
         Leave out optional arguments. If no tool is needed, answer the question directly."
    )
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

/// In words, not tags: a small model that has seen result tags starts to write them.
fn results(run: &[Message]) -> String {
    let results = run.iter().filter_map(|message| match message {
        Message::Tool(result) => Some(format!("The tool returned:\n{}", Part::join(&result.content))),
        _ => None,
    });
    results.collect::<Vec<_>>().join("\n\n")
}
